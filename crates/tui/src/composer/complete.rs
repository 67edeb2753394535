//! Fuzzy completion of `/commands` and `@files`.

use std::{cmp::Reverse, ops::Range};

use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};

use super::Editor;
use crate::{
    commands::BUILTINS,
    messages::Profile,
    render::{
        Lines,
        text::{cells, fit, one_line, span, spread},
    },
    theme::{ACCENT, DIM, PLAIN, SELECTED},
};

const MOST_OFFERS: usize = 100;

/// The places of the texts that match, best first.
pub fn rank<'a>(query: &str, texts: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let pattern = Pattern::new(
        query,
        CaseMatching::Ignore,
        Normalization::Smart,
        AtomKind::Fuzzy,
    );
    let (mut matcher, mut scratch) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let score = |(place, text): (usize, &str)| {
        let score = pattern.score(Utf32Str::new(text, &mut scratch), &mut matcher)?;
        Some((text != query, Reverse(score), place))
    };
    let mut scored: Vec<_> = texts.enumerate().filter_map(score).collect();
    scored.sort_unstable();
    scored.into_iter().map(|(.., place)| place).collect()
}

#[derive(Default)]
pub struct Completion {
    /// The word being completed, with its `/` or `@`.
    word: String,
    range: Range<usize>,
    /// What would replace it, and a description.
    offers: Vec<(String, String)>,
    at: usize,
    /// `None` until the backend has listed them.
    files: Option<Vec<String>>,
}

impl Completion {
    pub fn set_files(&mut self, files: Option<Vec<String>>) {
        self.files = files;
        self.word.clear();
    }

    /// Follows the draft. Returns whether the project's files must be listed.
    pub fn follow(&mut self, editor: &Editor, profile: &Profile) -> bool {
        let before = &editor.text()[..editor.cursor()];
        let word = before
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        self.range = before.len() - word.len()..before.len();
        let is_command = word.starts_with('/') && self.range.start == 0;
        let word = if is_command || word.starts_with('@') {
            word
        } else {
            ""
        };
        if word == self.word && !word.is_empty() {
            return false;
        }
        let needs_files = word.starts_with('@') && self.files.is_none();
        if needs_files {
            self.files = Some(Vec::new());
        }
        (self.word, self.at) = (word.to_owned(), 0);
        let Some((sigil, query)) = word.split_at_checked(1) else {
            self.offers.clear();
            return false;
        };
        let mut known: Vec<(&str, &str)> = Vec::new();
        if is_command {
            for builtin in BUILTINS {
                let is_meant = |alias: &&&str| !query.is_empty() && alias.starts_with(query);
                let exact = builtin.names.iter().find(|name| **name == query);
                known.push((
                    exact
                        .or(builtin.names.iter().find(is_meant))
                        .unwrap_or(&builtin.names[0]),
                    builtin.about,
                ));
            }
            known.extend(
                profile
                    .commands
                    .iter()
                    .map(|(name, about)| (name.as_str(), about.as_str())),
            );
        } else {
            known.extend(self.files.iter().flatten().map(|path| (path.as_str(), "")));
            known.extend(profile.agent_ids.iter().map(|id| (id.as_str(), "agent")));
        }
        let mut best = rank(query, known.iter().map(|(name, _)| *name));
        if is_command {
            let is_alias = |place: usize| {
                BUILTINS
                    .get(place)
                    .is_some_and(|builtin| builtin.names[0] != known[place].0)
            };
            best.sort_by_key(|&place| {
                (
                    known[place].0 != query,
                    !known[place].0.starts_with(query),
                    is_alias(place),
                )
            });
        }
        let offer = |place: usize| {
            (
                format!("{sigil}{}", known[place].0),
                one_line(known[place].1),
            )
        };
        self.offers = best.into_iter().take(MOST_OFFERS).map(offer).collect();
        needs_files
    }

    pub fn is_open(&self) -> bool {
        !self.offers.is_empty()
    }

    /// Until the word changes.
    pub fn close(&mut self) {
        self.offers.clear();
    }

    pub fn step(&mut self, by: isize) {
        self.at = (self.at + self.offers.len()).saturating_add_signed(by) % self.offers.len();
    }

    /// Puts the selected offer in the draft. Returns whether the draft is then ready to send.
    pub fn accept(&mut self, editor: &mut Editor) -> bool {
        let offer = &self.offers[self.at].0;
        // A command that only resembles what was typed is not run unseen.
        let is_ready =
            *offer == self.word || (offer.starts_with('/') && offer.starts_with(&self.word));
        let text = if offer.contains(' ') {
            format!("@\"{}\" ", &offer[1..])
        } else {
            format!("{offer} ")
        };
        editor.replace(self.range.clone(), &text);
        self.close();
        is_ready
    }

    pub fn lines(&self, most: usize, width: usize) -> Lines {
        let first = (self.at + 1).saturating_sub(most);
        let shown = self.offers.iter().enumerate().skip(first).take(most);
        let column = shown
            .clone()
            .map(|(_, (name, _))| cells(name))
            .max()
            .unwrap_or(0)
            .max(14);
        let line = |(place, (name, about)): (usize, &(String, String))| {
            let is_selected = place == self.at;
            let name = span(name, if is_selected { ACCENT } else { PLAIN });
            let mut spans = fit(
                vec![
                    span(if is_selected { "  ❯ " } else { "    " }, ACCENT),
                    name,
                ],
                column + 6,
            );
            spans.push(span(about, DIM));
            spread(spans, Vec::new(), width).style(if is_selected { SELECTED } else { PLAIN })
        };
        shown.map(line).collect()
    }
}
