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
pub(super) struct Wanted {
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

impl Wanted {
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
    pub(super) wanted: Vec<Wanted>,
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
        let telling = wanted(&text, &words(COMMON_WORDS).into_iter().collect());
        let is_vague = telling.is_empty();
        Self {
            wanted: if is_vague {
                wanted(&text, &FxHashSet::default())
            } else {
                telling
            },
            paths: paths(&text),
            is_vague,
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

fn wanted(text: &str, common: &FxHashSet<Term>) -> Vec<Wanted> {
    let (mut all, mut places) = (Vec::<Wanted>::new(), FxHashMap::default());
    let (mut offset, mut sentence, mut fenced) = (0, 0, false);
    for line in text.split_inclusive('\n') {
        let is_fence = line.trim_start().starts_with("```") && line.matches("```").count() == 1;
        fenced ^= is_fence;
        let is_checklist = offset > 0
            && ["- [x]", "- [X]"]
                .iter()
                .any(|start| line.starts_with(start));
        for piece in line
            .split_inclusive(". ")
            .filter(|_| !is_fence && !is_checklist)
        {
            let is_prose = !fenced && !line.starts_with("    ") && !line.starts_with(">>>");
            let (mut recent, mut last_end) = (Vec::new(), 0);
            identifiers(piece, |place, words| {
                let (before, after) = (&piece[..place.start], &piece[place.end..]);
                let in_link = before
                    .rsplit(' ')
                    .next()
                    .is_some_and(|token| token.starts_with("http"));
                let as_code = words.len() > 1
                    || before.ends_with(['`', '.', ':', '#'])
                    || after.starts_with(['`', '(']);
                let mut add = |term, form, as_code| {
                    let offset = offset + place.start;
                    let (in_title, in_prose) = (
                        sentence == 0 && offset < MAX_TITLE_BYTES,
                        is_prose && !in_link,
                    );
                    let place = *places.entry(term).or_insert(all.len());
                    if place == all.len() {
                        all.push(Wanted {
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
                    let wanted = &mut all[place];
                    wanted.count += 1;
                    wanted.form = wanted.form.max(form);
                    wanted.in_prose |= in_prose;
                    wanted.as_code |= as_code;
                    wanted.sentences |=
                        u32::from(in_prose && sentence < SENTENCES) << (sentence % SENTENCES);
                };
                if place.start > last_end + 2
                    || piece[last_end..place.start].contains([',', ';', '(', ')'])
                {
                    recent.clear();
                }
                last_end = place.end;
                for &word in words {
                    if common.contains(&word) && words.len() == 1 {
                        recent.clear();
                        continue;
                    }
                    if !common.contains(&word) {
                        add(word, Form::Word, as_code && words.len() == 1);
                    }
                    recent.push(word);
                    for phrase in [2, 3]
                        .into_iter()
                        .filter_map(|length| recent.get(recent.len().checked_sub(length)?..))
                    {
                        add(whole(phrase), Form::Phrase, false);
                    }
                }
                if words.len() > 1 {
                    add(whole(words), Form::Identifier, true);
                }
            });
            offset += piece.len();
            // A greeting is no title.
            sentence += usize::from(is_prose && last_end > 0 && !all.is_empty());
        }
    }
    all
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
