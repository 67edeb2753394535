//! Ranking in two stages: a rough score shortlists files, and a fitted sum of signals orders them.

mod confidence;
mod context;
mod evidence;
mod matching;
mod request;
mod signals;

use std::{io, path::Path};

pub(crate) use confidence::Confidence;
use confidence::ConfidenceCheck;
use evidence::{Evidence, TermStats, role_weight};
pub(crate) use request::Request;
use rustc_hash::{FxHashMap, FxHashSet};
use signals::Signals;

use crate::{
    index::{Document, Index, Posting, mark, passage_bytes},
    role::{Role, is_code, stem, tested},
    words::Term,
};

const SHORTLIST: usize = 200;
/// One of so many best files has to be convincing.
const JUDGED: usize = 3;
/// Files with less than this part of the best one's share are not worth a look.
const LEAST_RELATIVE_SHARE: f32 = 0.02;
/// A name that more files define points to none of them.
const MAX_DEFINERS: usize = 3;

struct Candidate<'a> {
    id: usize,
    path: &'a str,
    document: &'a Document,
    /// Each with its clue's place.
    matches: Vec<(usize, Posting)>,
    signals: Signals,
    passage: usize,
    /// For being what the request asks for outright. It is not fitted.
    bonus: f32,
}

pub(crate) struct Ranked {
    pub path: String,
    pub role: Role,
    pub signals: Signals,
    pub share: f32,
    /// Whether it is one of the few to define a name that the request writes as code.
    pub defines_a_name: bool,
    passage: usize,
    confidence: Confidence,
}

impl Ranked {
    /// Whether a file among the tests is one, and not their data or a helper.
    pub fn is_test_code(&self) -> bool {
        is_code(self.path.as_ref()) && tested(stem(&self.path)).is_some()
    }

    /// Where the best passage starts in a text of this length.
    pub fn passage_start(&self, length: usize) -> usize {
        self.passage * passage_bytes(length)
    }
}

#[derive(Default)]
pub(crate) struct Ranking {
    /// Best first.
    pub files: Vec<Ranked>,
    /// What each of the request's terms is worth.
    pub importance: FxHashMap<Term, f32>,
    /// The terms of the request's first sentence.
    pub title_terms: FxHashSet<Term>,
    /// The terms that the request writes as code.
    pub code_terms: FxHashSet<Term>,
}

impl Ranking {
    pub fn new(
        index: &Index,
        request: &Request,
        folders: &[&Path],
        limit: usize,
    ) -> io::Result<Self> {
        let evidence = Evidence::gather(index, request)?;
        let rough = evidence.rough_scores(index, folders);
        let mut candidates = shortlist(index, &evidence, &rough, SHORTLIST.max(limit));
        matching::score(&evidence, request, &mut candidates);
        context::score_history(&index.history, &evidence, &mut candidates);
        context::score_neighbours(index, &evidence, &rough, &mut candidates)?;
        let mut signals: Vec<_> = candidates.iter_mut().map(|it| &mut it.signals).collect();
        Signals::normalise(&mut signals);

        let check = ConfidenceCheck::new(&evidence);
        let is_defined = |posting: &Posting| posting.marks & mark::DEFINED != 0;
        let is_rare_name = |clue: &TermStats| {
            let definers = clue
                .postings
                .iter()
                .filter(|(_, posting)| is_defined(posting));
            clue.wanted.as_code && definers.count() <= MAX_DEFINERS
        };
        let rare_names: Vec<bool> = evidence.clues.iter().map(is_rare_name).collect();
        let rank = |candidate: Candidate| Ranked {
            defines_a_name: candidate
                .matches
                .iter()
                .any(|(clue, posting)| rare_names[*clue] && is_defined(posting)),
            confidence: if request.is_vague {
                Confidence::None
            } else {
                check.judge(&candidate)
            },
            share: (candidate.signals.score() + candidate.bonus).exp(),
            path: candidate.path.into(),
            role: candidate.document.role,
            passage: candidate.passage,
            signals: candidate.signals,
        };
        let mut files: Vec<_> = candidates.into_iter().map(rank).collect();
        files.sort_by(|a, b| {
            b.share
                .total_cmp(&a.share)
                .then_with(|| a.path.cmp(&b.path))
        });
        let total: f32 = files.iter().map(|file| file.share).sum();
        for file in &mut files {
            file.share /= total;
        }
        let wanted = request.wanted.iter();
        Ok(Self {
            files,
            title_terms: wanted
                .clone()
                .filter(|it| it.in_title)
                .map(|it| it.term)
                .collect(),
            code_terms: wanted.filter(|it| it.as_code).map(|it| it.term).collect(),
            importance: evidence
                .clues
                .iter()
                .map(|clue| (clue.wanted.term, clue.weight * clue.content))
                .collect(),
        })
    }

    /// How sure it is that the request is about one of the best files.
    pub fn confidence(&self) -> Confidence {
        let best = self.files.iter().take(JUDGED);
        best.map(|file| file.confidence)
            .max()
            .unwrap_or(Confidence::None)
    }

    /// The files that are not far behind the best one.
    pub fn contenders(&self) -> impl Iterator<Item = &Ranked> {
        let least = self
            .files
            .first()
            .map_or(0.0, |best| best.share * LEAST_RELATIVE_SHARE);
        self.files
            .iter()
            .take_while(move |file| file.share >= least)
    }
}

/// The best `count` files by their rough scores, best first.
fn shortlist<'a>(
    index: &'a Index,
    evidence: &Evidence,
    rough: &[f32],
    count: usize,
) -> Vec<Candidate<'a>> {
    let matched = rough.iter().enumerate().filter(|(_, score)| **score > 0.0);
    let mut best: Vec<_> = matched
        .map(|(id, score)| (score * role_weight(index.documents[id].role), id))
        .collect();
    let order = |a: &(f32, usize), b: &(f32, usize)| {
        b.0.total_cmp(&a.0)
            .then_with(|| index.path(a.1).cmp(index.path(b.1)))
    };
    if best.len() > count {
        best.select_nth_unstable_by(count, order);
        best.truncate(count);
    }
    best.sort_unstable_by(order);
    let mut places = vec![u32::MAX; rough.len()];
    let mut candidates = Vec::new();
    for (_, id) in best {
        places[id] = candidates.len() as u32;

        candidates.push(Candidate {
            id,
            path: index.path(id),
            document: &index.documents[id],
            matches: Vec::new(),
            signals: Signals::default(),
            passage: 0,
            bonus: 0.0,
        });
    }
    for (place, clue) in evidence.clues.iter().enumerate() {
        for &(id, posting) in &clue.postings {
            if let Some(candidate) = candidates.get_mut(places[id as usize] as usize) {
                candidate.matches.push((place, posting));
            }
        }
    }
    candidates
}
