//! From a query's text to weighted terms.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::words::{Term, identifiers, whole, words};

/// Of a longer text, the start and the end are read: the request is seldom inside a pasted log.
const HEAD_BYTES: usize = 12_000;
const TAIL_BYTES: usize = 3000;
const MAX_TITLE_BYTES: usize = 300;
const EARLY_BYTES: f32 = 300.0;
const MAX_PATH_SEGMENTS: usize = 8;
pub(super) const SENTENCES: usize = u32::BITS as usize;
const COMMON_WORDS: &str = "a about after again all also am an and any are as at be because been before being both but by \
    can cannot could did didn do does doesn doing don each eg etc for from had has have having he hello her here hey hi \
    him his how however i if in instead into is isn it its just let like ll may maybe me might more most much must my \
    need no nor not now of ok okay on one only or other our please rather re really same seem she should since so some \
    still such sure than thank that the their them then there these they thing think this those through thus to too us \
    use used using ve very via want was way we well were what when where whether which while who why will with within \
    without would yes yet you your http https www com org github ensure currently expected actual describe reproduce";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    /// Neighbouring words, which code may spell as one identifier.
    Phrase,
    Word,
    /// Several words written as one.
    Identifier,
}

#[derive(Debug, Clone)]
pub(super) struct QueryTerm {
    pub term: Term,
    pub form: Form,
    count: u32,
    /// Where it first appears.
    offset: usize,
    pub in_title: bool,
    /// Outside code blocks and links.
    pub in_prose: bool,
    /// Written as code: quoted, called, after a dot, or a compound.
    pub as_code: bool,
    /// A bit for each sentence of prose that holds it.
    pub sentences: u32,
}

impl QueryTerm {
    /// How much it counts. Repeats and an early place help, but only a little.
    pub fn weight(&self) -> f32 {
        let early = EARLY_BYTES / (EARLY_BYTES + self.offset as f32);
        (self.repeats() * early).powf(0.25) * self.reliability()
    }

    /// How much it counts towards the shortlist, which has no separate signals for the title.
    pub fn rough_weight(&self) -> f32 {
        self.repeats() * self.reliability() * if self.in_title { 2.0 } else { 1.0 }
    }

    fn repeats(&self) -> f32 {
        1.0 + (self.count as f32).ln()
    }

    fn reliability(&self) -> f32 {
        (if self.in_prose { 1.0 } else { 0.5 }) * if self.form == Form::Phrase { 0.5 } else { 1.0 }
    }
}

pub(crate) struct Request {
    /// The part of the text that is read.
    pub text: String,
    pub(super) wanted: Vec<QueryTerm>,
    /// Every run of segments in anything like a path or a module's name, in lower case and joined by `/`.
    pub(super) paths: FxHashSet<String>,
    /// Whether it has nothing but common words.
    pub(super) is_vague: bool,
}

impl Request {
    pub fn parse(text: &str) -> Self {
        let text = text.trim_start_matches('\u{FEFF}').trim();
        let (head, rest) = text.split_at(text.floor_char_boundary(HEAD_BYTES));
        let tail = &rest[rest.floor_char_boundary(rest.len().saturating_sub(TAIL_BYTES))..];
        let text = without_comments(&[head, tail].concat().replace('\r', ""));
        let mut wanted = TermCollector::collect(&text, words(COMMON_WORDS).into_iter().collect());
        let is_vague = wanted.is_empty();
        if is_vague {
            wanted = TermCollector::collect(&text, FxHashSet::default());
        }
        Self {
            wanted,
            paths: paths(&text),
            is_vague,
            text,
        }
    }

    pub(super) fn title_has(&self, text: &str) -> bool {
        let terms = words(text);
        self.wanted
            .iter()
            .any(|wanted| wanted.in_title && terms.contains(&wanted.term))
    }
}

/// Issue templates keep their instructions in HTML comments.
fn without_comments(text: &str) -> String {
    let mut pieces = text.split("<!--");
    let first = pieces.next().into_iter();
    first
        .chain(pieces.map(|piece| piece.split_once("-->").map_or(piece, |(_, after)| after)))
        .collect()
}

/// Collects the terms of a text, a sentence at a time.
#[derive(Default)]
struct TermCollector {
    /// Words that count only as part of an identifier.
    common: FxHashSet<Term>,
    all: Vec<QueryTerm>,
    /// Each term's place in `all`.
    places: FxHashMap<Term, usize>,
    /// How many bytes and how many sentences of prose have been read.
    offset: usize,
    sentence: usize,
}

/// Where an identifier stands in the text.
#[derive(Clone, Copy)]
struct Occurrence {
    offset: usize,
    in_prose: bool,
}

impl TermCollector {
    fn collect(text: &str, common: FxHashSet<Term>) -> Vec<QueryTerm> {
        let mut collector = Self {
            common,
            ..Self::default()
        };
        let mut fenced = false;
        for line in text.split_inclusive('\n') {
            let is_fence = line.trim_start().starts_with("```") && line.matches("```").count() == 1;
            fenced ^= is_fence;
            let is_checklist =
                collector.offset > 0 && (line.starts_with("- [x]") || line.starts_with("- [X]"));
            if is_fence || is_checklist {
                continue;
            }
            let is_prose = !fenced && !line.starts_with("    ") && !line.starts_with(">>>");
            for sentence in line.split_inclusive(". ") {
                collector.read_sentence(sentence, is_prose);
            }
        }
        collector.all
    }

    fn read_sentence(&mut self, text: &str, is_prose: bool) {
        let mut phrase = Vec::new();
        let mut last_end = 0;
        identifiers(text, |place, words| {
            let between = &text[last_end..place.start];
            if between.len() > 2 || between.contains([',', ';', '(', ')']) {
                phrase.clear();
            }
            last_end = place.end;
            let before = &text[..place.start];
            let in_link = before
                .rsplit(' ')
                .next()
                .is_some_and(|token| token.starts_with("http"));
            let at = Occurrence {
                offset: self.offset + place.start,
                in_prose: is_prose && !in_link,
            };
            let is_marked_as_code =
                before.ends_with(['`', '.', ':', '#']) || text[place.end..].starts_with(['`', '(']);
            self.add_identifier(words, at, is_marked_as_code, &mut phrase);
        });
        self.offset += text.len();
        // A greeting is no title.
        if is_prose && last_end > 0 && !self.all.is_empty() {
            self.sentence += 1;
        }
    }

    /// `phrase` holds the words that lead up to this identifier.
    fn add_identifier(
        &mut self,
        words: &[Term],
        at: Occurrence,
        is_marked_as_code: bool,
        phrase: &mut Vec<Term>,
    ) {
        let is_compound = words.len() > 1;
        for &word in words {
            if !self.common.contains(&word) {
                self.add(word, Form::Word, is_marked_as_code && !is_compound, at);
            } else if !is_compound {
                phrase.clear();
                continue;
            }
            phrase.push(word);
            for length in [2, 3] {
                if let Some(start) = phrase.len().checked_sub(length) {
                    self.add(whole(&phrase[start..]), Form::Phrase, false, at);
                }
            }
        }
        if is_compound {
            self.add(whole(words), Form::Identifier, true, at);
        }
    }

    fn add(&mut self, term: Term, form: Form, as_code: bool, at: Occurrence) {
        let Occurrence { offset, in_prose } = at;
        let place = *self.places.entry(term).or_insert(self.all.len());
        if place == self.all.len() {
            let in_title = self.sentence == 0 && offset < MAX_TITLE_BYTES;
            self.all.push(QueryTerm {
                term,
                form,
                count: 0,
                offset,
                in_title,
                in_prose,
                as_code,
                sentences: 0,
            });
        }
        let wanted = &mut self.all[place];
        wanted.count += 1;
        wanted.form = wanted.form.max(form);
        wanted.in_prose |= in_prose;
        wanted.as_code |= as_code;
        if in_prose && self.sentence < SENTENCES {
            wanted.sentences |= 1 << self.sentence;
        }
    }
}

fn paths(text: &str) -> FxHashSet<String> {
    let mut paths = FxHashSet::default();
    let is_separator = |c: char| matches!(c, '/' | '\\' | '.' | ':');
    for token in
        text.split(|c: char| !(c.is_alphanumeric() || is_separator(c) || matches!(c, '_' | '-')))
    {
        let segments: Vec<_> = token
            .split(is_separator)
            .filter(|segment| !segment.is_empty())
            .collect();
        for length in 2..=MAX_PATH_SEGMENTS {
            paths.extend(
                segments
                    .windows(length)
                    .map(|run| run.join("/").to_lowercase()),
            );
        }
    }
    paths
}
