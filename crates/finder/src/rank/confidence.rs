//! Scores are relative, so something always comes first. This asks whether a request is about a file at all.

use super::{
    Candidate,
    evidence::{Evidence, TermStats, rarity},
    request::Form,
};
use crate::{
    index::{PASSAGES, Posting, mark},
    words::words,
};

/// So many opening sentences may state the subject.
const SENTENCES: usize = 4;
/// The share of a sentence's words, by rarity, that one passage must hold, and that names must hold.
const LEAST_HELD: f32 = 0.55;
const LEAST_NAMED: f32 = 0.25;
/// The share that a whole file must hold to be plausible. The words for what is wrong or missing are not in the code.
const LEAST_HELD_IF_PLAUSIBLE: f32 = 0.25;
/// So many phrases of a request among a file's names are no coincidence, however much else the request says.
const TELLING_PHRASES: usize = 3;
/// Words for talking to an assistant, whatever the project.
const CHATTER: &str = "add ahead anything awesome bug bye change check code codebase commit continue cool day done \
    everything explain file find fine fix give go good got great help idea know look lot make many mind morning never \
    new next nice nothing perfect problem project question repo repository right run say see show something sorry \
    sound start stop tell today try understand update wait work write wrong";

/// How sure it is that a request is about a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Confidence {
    None,
    /// Enough for a conversation's first request, which is nearly always about the project.
    Plausible,
    Convincing,
}

pub(super) struct ConfidenceCheck<'a> {
    evidence: &'a Evidence<'a>,
    /// For each clue, what it says about the subject.
    worth: Vec<f32>,
    /// A bit for each sentence with chatter. One word can be the subject of "explain the parser".
    instructions: u32,
}

impl<'a> ConfidenceCheck<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let chatter = words(CHATTER);
        // A word that the project lacks would otherwise outweigh all others in a small project.
        let most = rarity(1, evidence.files);
        let worth = |clue: &TermStats| {
            f32::from(clue.wanted.form == Form::Word && !chatter.contains(&clue.wanted.term))
                * clue.content.min(most)
        };
        let said = evidence
            .clues
            .iter()
            .filter(|clue| chatter.contains(&clue.wanted.term));
        let instructions = said.fold(0, |sentences, clue| sentences | clue.wanted.sentences);
        Self {
            evidence,
            instructions,
            worth: evidence.clues.iter().map(worth).collect(),
        }
    }

    pub fn judge(&self, candidate: &Candidate) -> Confidence {
        let is_named = candidate.matches.iter().any(|(clue, posting)| {
            let wanted = self.evidence.clues[*clue].wanted;
            wanted.form == Form::Identifier
                && posting.marks & (mark::DEFINED | mark::WHOLE_NAME) != 0
        });
        let is_telling = |(clue, posting): &&(usize, Posting)| {
            self.evidence.clues[*clue].wanted.form == Form::Phrase && posting.marks != 0
        };
        if is_named
            || candidate.matches.iter().filter(is_telling).count() >= TELLING_PHRASES
            || candidate.signals.file_named > 0.0
        {
            return Confidence::Convincing;
        }
        let by_sentence = (0..SENTENCES).map(|sentence| self.judge_sentence(candidate, sentence));
        by_sentence.max().unwrap_or(Confidence::None)
    }

    fn judge_sentence(&self, candidate: &Candidate, sentence: usize) -> Confidence {
        let counts = |clue: usize| {
            self.worth[clue] > 0.0
                && self.evidence.clues[clue].wanted.sentences >> sentence & 1 != 0
        };
        let wanted: f32 = (0..self.worth.len())
            .filter(|&clue| counts(clue))
            .map(|clue| self.worth[clue])
            .sum();
        let mut held = [0.0; PASSAGES];
        let mut held_anywhere = 0.0;
        let mut named = 0.0;
        let mut matched = 0;
        let mut is_its_name = false;
        let mut is_defined = false;
        for &(clue, posting) in candidate.matches.iter().filter(|(clue, _)| counts(*clue)) {
            let in_path = posting.marks & (mark::IN_NAME | mark::IN_FOLDER) != 0;
            for (passage, held) in held.iter_mut().enumerate() {
                *held +=
                    f32::from(in_path || posting.passages >> passage & 1 != 0) * self.worth[clue];
            }
            named += f32::from(posting.marks != 0) * self.worth[clue];
            is_its_name |= posting.marks & mark::WHOLE_NAME != 0;
            is_defined |= posting.marks & mark::DEFINED != 0;
            held_anywhere += self.worth[clue];
            matched += 1;
        }
        let is_instruction = self.instructions >> sentence & 1 != 0;
        let has_subject = matched > 1 || is_its_name && is_instruction;
        let is_in_one_passage = held.iter().any(|&held| held >= LEAST_HELD * wanted);
        if has_subject && named >= LEAST_NAMED * wanted && is_in_one_passage {
            return Confidence::Convincing;
        }
        let may_have_subject =
            has_subject && (named > 0.0 || matched > 2) || is_defined && is_instruction;
        if may_have_subject && held_anywhere >= LEAST_HELD_IF_PLAUSIBLE * wanted {
            Confidence::Plausible
        } else {
            Confidence::None
        }
    }
}
