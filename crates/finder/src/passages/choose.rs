//! Which pieces are worth their bytes.

use std::ops::Range;

use super::{File, Passage, Piece, cut};

/// A kilobyte in the first request costs about a twentieth of the read that it may save, with its model call.
const LEAST_CHANCE_PER_BYTE: f32 = 0.03 / 1000.0;
/// What a passage's heading takes besides its path.
pub(super) const HEADING_BYTES: usize = 70;
/// A shorter gap between two passages is shown too.
const MAX_GAP_BYTES: usize = 200;
/// A function is shown whole if little of it would be missing, as is one that the request names and that is not long.
const MAX_REST_BYTES: usize = 1200;
const MAX_NAMED_BYTES: usize = 3500;
/// So many frames, and so many names in the title, are shown whatever their chance.
const MAX_POINTED: usize = 2;
/// A name with more definitions points to none of them.
const MAX_NAMESAKES: usize = 2;
const MAX_OTHERS: usize = 8;
const LEAST_CHANCE_OF_OTHERS: f32 = 0.01;

struct Choice<'a> {
    files: &'a [File<'a>],
    pieces: &'a [Piece],
    max_bytes: usize,
    /// The places of the chosen pieces, in order.
    chosen: Vec<usize>,
}

pub(super) struct Chosen {
    /// To show.
    pub passages: Vec<Passage>,
    /// To name.
    pub others: Vec<Passage>,
    /// What the passages take with their headings.
    pub bytes: usize,
}

pub(super) fn choose(files: &[File], pieces: &[Piece], max_bytes: usize) -> Chosen {
    let mut choice = Choice {
        files,
        pieces,
        max_bytes,
        chosen: Vec::new(),
    };
    let mut by_chance: Vec<usize> = (0..pieces.len()).collect();
    by_chance.sort_by(|a, b| pieces[*b].chance.total_cmp(&pieces[*a].chance));

    choice.take_traced();
    choice.take_named(&by_chance);
    let mut by_worth = by_chance.clone();
    by_worth.retain(|&at| choice.worth(at) >= LEAST_CHANCE_PER_BYTE);
    by_worth.sort_by(|a, b| choice.worth(*b).total_cmp(&choice.worth(*a)));
    for at in by_worth {
        choice.take(at..at + 1);
    }
    choice.complete_functions(&by_chance);

    let shown = choice.ranges(&choice.chosen);
    let is_shown = |piece: &Piece| {
        shown
            .iter()
            .any(|(file, range)| *file == piece.file && range.contains(&piece.range.start))
    };
    let others = by_chance
        .iter()
        .map(|&at| &pieces[at])
        .filter(|piece| piece.chance >= LEAST_CHANCE_OF_OTHERS && !is_shown(piece))
        .take(MAX_OTHERS)
        .map(|piece| files[piece.file].passage(piece.range.clone()))
        .collect();
    let passages = shown
        .into_iter()
        .map(|(file, range)| files[file].passage(range))
        .collect();
    Chosen {
        passages,
        others,
        bytes: choice.bytes_of(&choice.chosen),
    }
}

impl Choice<'_> {
    fn worth(&self, at: usize) -> f32 {
        let piece = &self.pieces[at];
        piece.chance / (piece.bytes + self.heading_bytes(piece.file)) as f32
    }

    fn heading_bytes(&self, file: usize) -> usize {
        self.files[file].source.path.len() + HEADING_BYTES
    }

    /// Adds these pieces, if they all fit.
    fn take(&mut self, places: Range<usize>) -> bool {
        let mut chosen = self.chosen.clone();
        chosen.extend(places);
        chosen.sort_unstable();
        chosen.dedup();
        let fits = self.bytes_of(&chosen) <= self.max_bytes;
        if fits {
            self.chosen = chosen;
        }
        fits
    }

    fn bytes_of(&self, places: &[usize]) -> usize {
        let mut bytes = 0;
        for (file, range) in self.ranges(places) {
            bytes += self.heading_bytes(file) + cut::size(&self.files[file].lines[range]);
        }
        bytes
    }

    /// The file and the lines of each passage that these pieces make.
    fn ranges(&self, places: &[usize]) -> Vec<(usize, Range<usize>)> {
        let mut ranges: Vec<(usize, Range<usize>)> = Vec::new();
        for &at in places {
            let piece = &self.pieces[at];
            let lines = &self.files[piece.file].lines;
            if let Some((file, last)) = ranges.last_mut()
                && *file == piece.file
                && cut::size(&lines[last.end..piece.range.start]) <= MAX_GAP_BYTES
            {
                last.end = piece.range.end;
            } else {
                ranges.push((piece.file, piece.range.clone()));
            }
        }
        ranges
    }

    /// The places of all pieces of the same function.
    fn function_of(&self, at: usize) -> Range<usize> {
        let is_same = |other: &&Piece| self.pieces[at].shares_function_with(other);
        let before = self.pieces[..at].iter().rev().take_while(is_same).count();
        let after = self.pieces[at + 1..].iter().take_while(is_same).count();
        at - before..at + 1 + after
    }

    fn missing_bytes(&self, places: Range<usize>) -> usize {
        let missing = places.filter(|at| !self.chosen.contains(at));
        missing.map(|at| self.pieces[at].bytes).sum()
    }

    fn take_traced(&mut self) {
        let mut traced: Vec<_> = (0..self.pieces.len())
            .filter(|&at| self.pieces[at].frame.is_some())
            .collect();
        traced.sort_by_key(|&at| self.pieces[at].frame);
        for at in traced.into_iter().take(MAX_POINTED) {
            self.take(at..at + 1);
        }
    }

    fn take_named(&mut self, by_chance: &[usize]) {
        let mut definitions = Vec::new();
        for &at in by_chance
            .iter()
            .filter(|&&at| self.pieces[at].is_named_in_title)
        {
            let piece = &self.pieces[at];
            let Some(owner) = self.files[piece.file].owner(piece) else {
                continue;
            };
            let key = (piece.file, owner.line);
            if !definitions.iter().any(|(known, _, _)| *known == key) {
                definitions.push((key, &owner.name, at));
            }
        }
        let is_distinct = |name: &String| {
            definitions
                .iter()
                .filter(|(_, other, _)| *other == name)
                .count()
                <= MAX_NAMESAKES
        };
        let distinct = definitions.iter().filter(|(_, name, _)| is_distinct(name));
        for &(_, _, at) in distinct.take(MAX_POINTED) {
            let function = self.function_of(at);
            if self.missing_bytes(function.clone()) > MAX_NAMED_BYTES || !self.take(function) {
                self.take(at..at + 1);
            }
        }
    }

    fn complete_functions(&mut self, by_chance: &[usize]) {
        for &at in by_chance {
            if self.chosen.contains(&at)
                && self.missing_bytes(self.function_of(at)) <= MAX_REST_BYTES
            {
                self.take(self.function_of(at));
            }
        }
    }
}
