use std::sync::OnceLock;

use unicode_normalization::UnicodeNormalization;

use super::Settings;
use crate::rule::{Kind, PathMatcher, Rule};

/// Nobody reviews more rules than this in one prompt.
const MAX_SUGGESTIONS: usize = 12;

/// The allow rules or the deny rules. Path patterns are compiled on first use.
#[derive(Debug)]
pub struct Rules {
    list: Vec<Rule>,
    deny: bool,
    paths: OnceLock<Vec<PathRule>>,
}

#[derive(Debug)]
pub struct PathRule {
    pub rule: Rule,
    pub matcher: PathMatcher,
    /// `Edit` rather than `Read`.
    pub edit: bool,
}

impl Rules {
    pub fn new(mut list: Vec<Rule>, deny: bool) -> Rules {
        // `é` is one character or two, by where the name was typed, and a deny rule means both.
        let accented = list
            .iter()
            .filter(|_| deny)
            .map(Rule::to_string)
            .filter(|text| !text.is_ascii());
        let forms: Vec<String> = accented
            .flat_map(|text| [text.nfc().collect(), text.nfd().collect()])
            .collect();
        for rule in forms.iter().filter_map(|text| text.parse().ok()) {
            if !list.contains(&rule) {
                list.push(rule);
            }
        }
        if deny {
            let implied: Vec<_> = list.iter().flat_map(Rule::implied).collect();
            list.extend(implied);
        }
        Rules {
            list,
            deny,
            paths: OnceLock::new(),
        }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Rule> {
        self.list.iter()
    }

    pub fn paths(&self, settings: &Settings) -> &[PathRule] {
        self.paths.get_or_init(|| {
            let place = |rule: &Rule| {
                let (Kind::Read(pattern) | Kind::Edit(pattern)) = &rule.kind else {
                    return None;
                };
                let edit = matches!(rule.kind, Kind::Edit(_));
                Some(PathRule {
                    rule: rule.clone(),
                    matcher: pattern.place(settings, self.deny),
                    edit,
                })
            };
            self.iter().filter_map(place).collect()
        })
    }
}

/// `suggestions` with `rule`, or nothing when they have become too many.
pub fn extended(mut suggestions: Vec<Rule>, rule: Rule) -> Option<Vec<Rule>> {
    if !suggestions.contains(&rule) {
        suggestions.push(rule);
    }
    (suggestions.len() <= MAX_SUGGESTIONS).then_some(suggestions)
}
