//! The code that a request is most likely about.
//!
//! The best files are cut into pieces, and each piece gets a chance of being the one that must change. What the request
//! points to is taken first, and then the pieces whose chance is worth their bytes.

mod choose;
mod cut;
mod frames;
mod signals;
mod test_sample;

use std::{
    ops::{Range, RangeInclusive},
    path::Path,
};

use choose::Chosen;
use consort_files::Hidden;
use frames::{Frame, frames};
use serde::Serialize;
use signals::Signals;
use test_sample::test_sample;

use crate::{
    Finder, Query,
    index::{read_limit, read_text},
    rank::{Confidence, Ranking, Request},
    role::{Role, is_source},
    symbols::{Definitions, Symbol, SymbolKind},
};

/// So many of the best files are read, and so many more for a name or a frame in the request.
const BEST_FILES: usize = 5;
const POINTED_FILES: usize = 4;
/// Reading stops after so much, since a first request waits for it.
const MAX_READ_BYTES: usize = 600 << 10;

/// A user's request, for which code is wanted.
#[derive(Debug, Clone, Copy)]
pub struct CodeQuery<'a> {
    /// What the user asks.
    pub text: &'a str,
    /// For all passages, with a heading each.
    pub max_bytes: usize,
    /// Whether the conversation has begun. A later request is often about what was said, so it must match better.
    pub is_follow_up: bool,
}

impl<'a> CodeQuery<'a> {
    /// The first request of a conversation.
    pub fn new(text: &'a str, max_bytes: usize) -> Self {
        Self {
            text,
            max_bytes,
            is_follow_up: false,
        }
    }
}

/// What the finder would show for a request, unasked.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Suggestion {
    /// The files that the request seems to be about, best first. Like all paths here, they start at the project's root.
    pub files: Vec<String>,
    /// The code that is worth showing: the best file's first, in order within a file, and last a sample of the tests.
    pub passages: Vec<Passage>,
    /// The next best places, which are worth naming, best first.
    pub others: Vec<Passage>,
    /// The best-matching file of tests.
    pub tests: Option<String>,
}

/// Some lines of a file.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Passage {
    /// From the project's root.
    pub path: String,
    /// From 1.
    pub lines: RangeInclusive<usize>,
    /// The definitions around its first line, outermost first.
    pub within: Vec<Symbol>,
}

/// Why a piece of a file is rated as it is.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PassageExplanation {
    /// The piece.
    pub passage: Passage,
    /// Its size.
    pub bytes: usize,
    /// The name and unweighted value of each signal.
    pub signals: Vec<(&'static str, f32)>,
}

/// A file that has been read.
struct Source {
    path: String,
    /// Its share in the ranking, or 0 if it is not there.
    share: f32,
    text: String,
    /// The frames that point into it, each with its place among those that point into the project.
    frames: Vec<(usize, Frame)>,
}

/// A [`Source`], taken apart.
struct File<'a> {
    source: &'a Source,
    lines: Vec<&'a str>,
    in_docstring: Vec<bool>,
    /// Where a Rust file's own tests begin.
    tests_start: Option<usize>,
    definitions: Definitions,
}

struct Piece {
    /// Its file's place in the list.
    file: usize,
    /// Its lines, from 0.
    range: Range<usize>,
    bytes: usize,
    /// The place of the innermost definition around it among the file's.
    owner: Option<usize>,
    is_in_function: bool,
    /// The innermost frame that points into it.
    frame: Option<usize>,
    is_named_in_title: bool,
    signals: Signals,
    chance: f32,
}

impl Finder {
    /// The code that a request is about. It uses the index as it stands, and is empty unless the
    /// request seems to be about the project's files. With no index, only a stack trace gives anything.
    pub fn suggest(&self, query: &CodeQuery, hidden: Hidden) -> Suggestion {
        let CodeQuery {
            text,
            max_bytes,
            is_follow_up,
        } = *query;
        let least = if is_follow_up {
            Confidence::Convincing
        } else {
            Confidence::Plausible
        };
        let request = Request::parse(text);
        let ranking = self
            .rank_request(&request, &Query::new(text, 0))
            .unwrap_or_default();
        let sources = self.read_sources(&request, &ranking, least, hidden);
        if sources.is_empty() {
            return Suggestion::default();
        }
        let files: Vec<_> = sources.iter().map(File::new).collect();
        let pieces = rated_pieces(&files, &ranking, &request);
        let Chosen {
            mut passages,
            others,
            bytes,
        } = choose::choose(&files, &pieces, max_bytes);

        let tests = self.best_tests(&ranking, hidden);
        let is_shown = |path: &String| passages.iter().any(|passage| passage.path == *path);
        // A fix comes with a test, whose place would otherwise cost the call that the code has saved.
        if let Some(path) = &tests
            && passages.iter().any(|passage| is_source(&passage.path))
            && !is_shown(path)
        {
            passages.extend(self.sample_of_tests(path, &ranking, &request, max_bytes - bytes));
        }
        Suggestion {
            files: sources.iter().map(|source| source.path.clone()).collect(),
            passages,
            others,
            tests,
        }
    }

    fn best_tests(&self, ranking: &Ranking, hidden: Hidden) -> Option<String> {
        let project = self.project();
        let mut reachable = project.reachable(hidden);
        let mut tests = ranking
            .files
            .iter()
            .filter(|file| file.role == Role::Test && file.is_test_code());
        let best = tests.find(|file| reachable(&project.root().join(&file.path)))?;
        Some(best.path.clone())
    }

    fn sample_of_tests(
        &self,
        path: &str,
        ranking: &Ranking,
        request: &Request,
        max_bytes: usize,
    ) -> Vec<Passage> {
        let text = read_text(&self.project().root().join(path), read_limit(Role::Test));
        let source = Source {
            path: path.to_owned(),
            share: 1.0,
            text: text.unwrap_or_default(),
            frames: Vec::new(),
        };
        let files = [File::new(&source)];
        test_sample(
            &files[0],
            &rated_pieces(&files, ranking, request),
            max_bytes,
        )
    }

    /// The signals of all pieces that [`suggest`](Self::suggest) chooses from, for fitting their weights.
    pub fn explain_passages(&self, text: &str, hidden: Hidden) -> Vec<PassageExplanation> {
        let request = Request::parse(text);
        let ranking = self
            .rank_request(&request, &Query::new(text, 0))
            .unwrap_or_default();
        let sources = self.read_sources(&request, &ranking, Confidence::Plausible, hidden);
        let files: Vec<_> = sources.iter().map(File::new).collect();
        let explain = |piece: Piece| PassageExplanation {
            passage: files[piece.file].passage(piece.range),
            bytes: piece.bytes,
            signals: piece.signals.named(),
        };
        rated_pieces(&files, &ranking, &request)
            .into_iter()
            .map(explain)
            .collect()
    }

    /// The best files, then those that define a name of the request, then those that its frames point to.
    fn read_sources(
        &self,
        request: &Request,
        ranking: &Ranking,
        least: Confidence,
        hidden: Hidden,
    ) -> Vec<Source> {
        let root = self.project().root();
        let mut is_reachable = self.project().reachable(hidden);
        let mut reachable = |path: &str| is_reachable(&root.join(path));

        let mut traced = Vec::new();
        for frame in frames(&request.text) {
            let ranked = ranking.files.iter().map(|file| file.path.clone());
            let found = frame
                .endings()
                .chain(ranked.filter(|path| frame.may_mean(path)))
                .find(|path| reachable(path));
            if let Some(path) = found {
                traced.push((path, frame));
            }
        }
        if ranking.confidence() < least && traced.is_empty() {
            return Vec::new();
        }

        let mut paths = Vec::new();
        let best = ranking.contenders().filter(|file| reachable(&file.path));
        paths.extend(best.take(BEST_FILES).map(|file| file.path.clone()));
        let defining = ranking.files.iter().filter(|file| file.defines_a_name);
        let traced_paths = traced.iter().map(|(path, _)| path);
        let most = paths.len() + POINTED_FILES;
        for path in traced_paths
            .take(POINTED_FILES)
            .chain(defining.map(|file| &file.path))
        {
            if paths.len() < most && !paths.contains(path) && reachable(path) {
                paths.push(path.clone());
            }
        }

        let mut sources = Vec::new();
        let mut read_bytes = 0;
        for path in paths {
            let ranked = ranking.files.iter().find(|file| file.path == path);
            let role = ranked.map_or_else(|| Role::of(&path), |file| file.role);
            let is_traced = traced.iter().any(|(traced, _)| *traced == path);
            let mut text = String::new();
            if !matches!(role, Role::Generated | Role::Data)
                && (read_bytes < MAX_READ_BYTES || is_traced)
            {
                text = read_text(&root.join(&path), read_limit(role)).unwrap_or_default();
            }
            read_bytes += text.len();
            sources.push(Source {
                share: ranked.map_or(0.0, |file| file.share),
                path,
                text,
                frames: Vec::new(),
            });
        }
        for (place, (path, frame)) in traced.into_iter().enumerate() {
            if let Some(source) = sources.iter_mut().find(|source| source.path == path) {
                source.frames.push((place, frame));
            }
        }
        sources
    }
}

fn rated_pieces(files: &[File], ranking: &Ranking, request: &Request) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (number, file) in files.iter().enumerate() {
        let traced = file.traced_lines();
        for range in cut::pieces(&file.lines, &file.definitions) {
            let all = file.definitions.all();
            let owner = all
                .iter()
                .rposition(|symbol| symbol.lines.contains(&(range.start + 1)));
            let frame = traced.iter().find(|(_, line)| range.contains(&(line - 1)));
            pieces.push(Piece {
                file: number,
                bytes: cut::size(&file.lines[range.clone()]),
                owner,
                is_in_function: owner.is_some_and(|owner| all[owner].kind == SymbolKind::Function),
                frame: frame.map(|(place, _)| *place),
                range,
                is_named_in_title: false,
                signals: Signals::default(),
                chance: 0.0,
            });
        }
    }
    signals::rate(files, &mut pieces, ranking, &request.text);
    pieces
}

impl<'a> File<'a> {
    fn new(source: &'a Source) -> Self {
        let lines: Vec<_> = source.text.lines().collect();
        let mut in_docstring = Vec::new();
        let mut is_open = false;
        for line in &lines {
            let quotes = line.matches("\"\"\"").count();
            in_docstring.push(is_open || quotes > 0);
            is_open ^= quotes % 2 == 1;
        }
        let starts_tests = |pair: &[&str]| pair[0] == "#[cfg(test)]" && pair[1].ends_with('{');
        Self {
            source,
            in_docstring,
            tests_start: lines.windows(2).position(starts_tests),
            definitions: Definitions::scanned(Path::new(&source.path), &source.text),
            lines,
        }
    }

    fn owner(&self, piece: &Piece) -> Option<&Symbol> {
        self.definitions.all().get(piece.owner?)
    }

    /// Each frame's place and line. A trace may be of another version, so the function that it names counts for more.
    fn traced_lines(&self) -> Vec<(usize, usize)> {
        let mut traced = Vec::new();
        for (place, frame) in &self.source.frames {
            let named = self
                .definitions
                .named(frame.function.as_deref().unwrap_or_default());
            let nearest = named
                .iter()
                .min_by_key(|symbol| symbol.line.abs_diff(frame.line));
            let mut line = frame.line;
            if !named.iter().any(|symbol| symbol.lines.contains(&line))
                && let Some(symbol) = nearest
            {
                line = line.clamp(symbol.line, *symbol.lines.end());
            }
            traced.push((*place, line));
        }
        traced
    }

    fn passage(&self, range: Range<usize>) -> Passage {
        Passage {
            path: self.source.path.clone(),
            lines: range.start + 1..=range.end,
            within: self.definitions.around(range.start + 1).cloned().collect(),
        }
    }
}

impl Piece {
    fn shares_function_with(&self, other: &Self) -> bool {
        self.is_in_function && self.file == other.file && self.owner == other.owner
    }
}
