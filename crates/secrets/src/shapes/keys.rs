//! Private keys in PEM, OpenSSH and PGP armour.
//!
//! The lines may be quoted, numbered, indented, in a diff or joined by `\n`, and either end may have been cut off.

// The middle lines of a key, shown with neither end, have no shape and are not found here.

use std::ops::Range;

use bstr::ByteSlice;

use crate::random::is_random;
use crate::scan::{run_end, run_start};
use crate::{Evidence, Finding};

pub(crate) const LABEL: &str = "private key";
/// More than the largest usual key, even with a path before each line.
pub(crate) const MAX_KEY_BYTES: usize = 16 * 1024;
/// Headers such as `DEK-Info` and an empty line may stand before the key's first line.
const MAX_LINES_BETWEEN: usize = 4;
const MAX_BYTES_BETWEEN: usize = 400;

/// `at` is where `KEY` may stand in a line of armour.
pub(crate) fn find(text: &[u8], at: usize, found: &mut Vec<Finding<'_>>) {
    let rest = &text[at..];
    let is_armour = text[..at].ends_with(b"PRIVATE ")
        && (rest.starts_with(b"KEY---") || rest.starts_with(b"KEY BLOCK---"));
    if !is_armour {
        return;
    }
    let words_start = run_start(text, at, 40, |byte| {
        byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' '
    });
    let words = text[words_start..at].trim_start();
    let armour_start = run_start(text, words_start, 5, |byte| byte == b'-');
    let is_added = text[..armour_start].ends_with(b"+");
    let lines = if words.starts_with(b"BEGIN") {
        after_header(text, at, is_added)
    } else if words.starts_with(b"END") {
        before_footer(text, armour_start, is_added)
    } else {
        return;
    };
    for line in lines {
        found.push(Finding::new(line, LABEL, Evidence::Certain));
    }
}

fn after_header(text: &[u8], at: usize, is_added: bool) -> Vec<Range<usize>> {
    let start = at + text[at..].find("---").unwrap_or(0);
    let mut end = text.len().min(start + MAX_KEY_BYTES);
    let next_armour = ["---END", "---BEGIN"].map(|armour| text[start..end].find(armour));
    if let Some(offset) = next_armour.into_iter().flatten().min() {
        end = start + offset;
    }
    let runs = base64_runs(text, start..end, is_added);
    let mut lines = Vec::new();
    let mut done = start;
    for run in &runs {
        if is_far(&text[done..run.start]) {
            break;
        }
        if is_key_line(&text[run.clone()]) {
            done = run.end;
            lines.push(run.clone());
        }
    }
    if let Some(last) = short_last_line(text, &lines, &runs) {
        lines.push(last);
    }
    lines
}

fn before_footer(text: &[u8], footer: usize, is_added: bool) -> Vec<Range<usize>> {
    let mut start = footer.saturating_sub(MAX_KEY_BYTES);
    if let Some(offset) = text[start..footer].rfind("-----") {
        start += offset;
    }
    let runs = base64_runs(text, start..footer, is_added);
    let mut lines = Vec::new();
    let mut done = footer;
    for run in runs.iter().rev() {
        if is_far(&text[run.end..done]) {
            break;
        }
        if is_key_line(&text[run.clone()]) {
            done = run.start;
            lines.push(run.clone());
        }
    }
    lines.reverse();
    if let Some(last) = short_last_line(text, &lines, &runs) {
        lines.push(last);
    }
    lines
}

/// A key's last line can be too short to look random. It is what ends the line after a full one.
fn short_last_line(
    text: &[u8],
    lines: &[Range<usize>],
    runs: &[Range<usize>],
) -> Option<Range<usize>> {
    let full = lines.last().filter(|line| line.len() >= 60)?;
    let breaks_before = |run: &Range<usize>| line_breaks(&text[full.end..run.start]);
    let last = runs
        .iter()
        .filter(|run| run.start > full.end && run.len() > 1)
        .take_while(|run| run.start < full.end + MAX_BYTES_BETWEEN)
        .filter(|run| breaks_before(run) == 1)
        .last()?;
    // Base64 comes in fours, which tells it from most words. OpenSSH's lines have 70 bytes.
    let total: usize = lines.iter().map(Range::len).sum();
    let is_complete = last.len() % 4 == 0 || (total + last.len()).is_multiple_of(4);
    let ends_line = matches!(
        text.get(last.end),
        None | Some(b'\n' | b'\r' | b'\\' | b'"' | b'\'')
    );
    (is_complete && ends_line).then(|| last.clone())
}

fn is_key_line(run: &[u8]) -> bool {
    run.len() >= 16 && is_random(run) || run.len() >= 60 && !run.contains(&b'/')
}

/// A line of a string in source code may end in both a real one and `\n`.
fn line_breaks(text: &[u8]) -> usize {
    let real = text.find_iter("\n").count();
    real.max(text.find_iter("\\n").count())
}

fn is_far(between: &[u8]) -> bool {
    between.len() > MAX_BYTES_BETWEEN || line_breaks(between) > MAX_LINES_BETWEEN
}

/// In the added lines of a diff, the first `+` is no part of the key.
fn base64_runs(text: &[u8], within: Range<usize>, is_added: bool) -> Vec<Range<usize>> {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=');
    let mut runs = Vec::new();
    let mut at = within.start;
    while at < within.end {
        let is_escaped = at > 0 && text[at - 1] == b'\\' && matches!(text[at], b'n' | b'r');
        let is_sign = is_added && text[at] == b'+' && (at == 0 || text[at - 1] == b'\n');
        if is_escaped || is_sign || !is_base64(text[at]) {
            at += 1;
            continue;
        }
        let end = run_end(text, at, within.end - at, is_base64);
        runs.push(at..end);
        at = end;
    }
    runs
}

/// Where the armour of a key that has not ended yet begins.
pub(crate) fn open_header(text: &[u8]) -> Option<usize> {
    let start = text.len().saturating_sub(MAX_KEY_BYTES);
    let words = start + text[start..].find_iter("PRIVATE KEY").last()?;
    let near = words.saturating_sub(32);
    Some(near + text[near..words].find("---BEGIN")?)
}
