//! The few lines that a model is told.

use std::{fmt::Write, path::Path};

use consort_common::text::{count, one_line};
use consort_secrets::Redactor;

use crate::{Diagnostic, Findings};

const OPENING: &str = "\n<new_errors>\n";
const CLOSING: &str = "</new_errors>";

const MAX_MESSAGES: usize = 5;
const MAX_PLACES: usize = 4;
const MESSAGE_WIDTH: usize = 200;
const PATH_WIDTH: usize = 200;
/// A shorter word before an ellipsis gives nothing away.
const MIN_CUT_LITERAL: usize = 12;
/// No further message is added once the text has this many bytes.
const ENOUGH_BYTES: usize = 800;

/// The text to append to a result, or `None` if there are no new errors. Equal messages are given once.
pub fn report(findings: &[Findings], root: &Path, redactor: &Redactor) -> Option<String> {
    let errors: Vec<_> = findings.iter().flat_map(|it| &it.errors).collect();
    if errors.is_empty() {
        return None;
    }
    let mut text = OPENING.to_owned();
    let mut shown = 0;
    for group in first_groups(&errors) {
        if text.len() >= ENOUGH_BYTES {
            break;
        }
        let mut places: Vec<_> = group.iter().map(|error| place(error, root)).collect();
        places.dedup();
        // A secret that has been cut short would no longer be recognised.
        let message = without_cut_literals(&redactor.redact(&group[0].message));
        let message = one_line(&message, MESSAGE_WIDTH);
        writeln!(text, "{}: {message}", places.join(", ")).ok();
        shown += group.len();
    }
    if shown < errors.len() {
        writeln!(text, "And {} more.", errors.len() - shown).ok();
    }
    let unchecked = findings.iter().map(|it| it.unchecked).sum();
    if unchecked > 0 {
        writeln!(text, "Not checked: {}.", count(unchecked, "more file")).ok();
    }
    Some(text + CLOSING)
}

/// A result's text without the report at its end.
pub fn without_report(text: &str) -> &str {
    match text.rsplit_once(OPENING) {
        Some((rest, report)) if report.ends_with(CLOSING) => rest,
        _ => text,
    }
}

/// Servers shorten a long literal, as in `Literal['abc…']`. What is left of a secret cannot be recognised, so it goes.
fn without_cut_literals(message: &str) -> String {
    let mut kept = String::new();
    for character in message.chars() {
        kept.push(character);
        let Some(before) = kept.strip_suffix('…').or(kept.strip_suffix("...")) else {
            continue;
        };
        let is_in_literal = |it: char| !it.is_whitespace() && !"'\"`…([{<".contains(it);
        let start = before.trim_end_matches(is_in_literal).len();
        if before.len() - start >= MIN_CUT_LITERAL {
            kept.replace_range(start.., "…");
        }
    }
    kept
}

fn first_groups<'a>(errors: &[&'a Diagnostic]) -> Vec<Vec<&'a Diagnostic>> {
    let mut groups: Vec<Vec<&Diagnostic>> = Vec::new();
    for error in errors {
        match groups.iter().position(|it| it[0].message == error.message) {
            Some(index) if groups[index].len() < MAX_PLACES => groups[index].push(error),
            None if groups.len() < MAX_MESSAGES => groups.push(vec![error]),
            _ => {}
        }
    }
    groups
}

fn place(error: &Diagnostic, root: &Path) -> String {
    let path = error.path.strip_prefix(root).unwrap_or(&error.path);
    let path = one_line(&path.to_string_lossy(), PATH_WIDTH);
    format!("{path}:{}", error.line.saturating_add(1))
}
