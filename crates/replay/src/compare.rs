//! Compares a text with the recorded one, and shows where they differ.

use std::sync::LazyLock;

use regex::Regex;

use super::volatile::{Pairs, alike, has_volatile};

const LINES_SHOWN: usize = 4;
const LINE_CHARS: usize = 160;
/// Pairing lines in any order takes quadratic time.
const MOST_LINES_PAIRED: usize = 200;

static REDACTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[redacted [^\]]*\]").expect("the pattern is valid"));

static TIME_OF_TEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" \([0-9.]+ ?ms\)$").expect("the pattern is valid"));

/// How much may differ.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerance {
    /// Nothing but line endings.
    Exact,
    /// Durations, dates, ids and the like.
    Volatile,
}

/// Returns the first lines that differ, if any do.
pub(super) fn diff(
    recorded: &str,
    live: &str,
    tolerance: Tolerance,
    pairs: &mut Pairs,
) -> Option<String> {
    let mut old: Vec<&str> = recorded.trim_end().lines().collect();
    let mut new: Vec<&str> = live.trim_end().lines().collect();
    if tolerance == Tolerance::Volatile {
        remove_noise(&mut old);
        remove_noise(&mut new);
        align_truncation(&mut old, &mut new);
    }
    let mut is_same = |(old, new): &(&&str, &&str)| {
        let matches = match tolerance {
            Tolerance::Exact => old == new,
            Tolerance::Volatile => alike(old, new, pairs),
        };
        matches || is_redaction_of(old, new) || is_redaction_of(new, old)
    };
    let start = old.iter().zip(&new).take_while(&mut is_same).count();
    if start == old.len() && start == new.len() {
        return None;
    }
    let backwards = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = backwards.take_while(&mut is_same).count();
    Some(show(
        &old[start..old.len() - end],
        &new[start..new.len() - end],
    ))
}

/// Finds what it can of the values that have changed, in texts that need not be alike.
pub(super) fn pair_up(recorded: &str, live: &str, pairs: &mut Pairs) {
    let mut unpaired = volatile_lines(recorded);
    for line in volatile_lines(live) {
        if let Some(index) = unpaired.iter().position(|old| alike(old, line, pairs)) {
            unpaired.remove(index);
        }
    }
}

fn volatile_lines(text: &str) -> Vec<&str> {
    let lines = text.lines().filter(|line| has_volatile(line));
    lines.take(MOST_LINES_PAIRED).collect()
}

/// A secret may be known, and so redacted, in only one of the two runs.
pub(super) fn is_redaction_of(redacted: &str, plain: &str) -> bool {
    if !redacted.contains("[redacted ") {
        return false;
    }
    let pieces: Vec<_> = REDACTED.split(redacted).collect();
    let [first, middle @ .., last] = &pieces[..] else {
        return false;
    };
    let Some(mut rest) = plain
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last))
    else {
        return false;
    };
    for piece in middle {
        let Some((_, after)) = rest.split_once(piece) else {
            return false;
        };
        rest = after;
    }
    true
}

/// Drops what a build prints only when its cache is cold and what a test prints only when it is slow, and sorts the
/// lines of tests that run in parallel.
fn remove_noise(lines: &mut Vec<&str>) {
    const PROGRESS: [&str; 7] = [
        "Compiling ",
        "Checking ",
        "Downloading ",
        "Downloaded ",
        "Updating ",
        "Locking ",
        "Blocking waiting",
    ];
    let is_progress = |line: &str| {
        line.starts_with("  ")
            && PROGRESS
                .iter()
                .any(|word| line.trim_start().starts_with(word))
    };
    lines.retain(|line| !is_progress(line));
    for line in lines.iter_mut() {
        if let Some(time) = TIME_OF_TEST.find(line) {
            *line = &line[..time.start()];
        }
    }
    let is_test = |line: &str| line.starts_with("test ") && line.contains(" ... ");
    for tests in lines.chunk_by_mut(|one, next| is_test(one) && is_test(next)) {
        tests.sort_unstable();
    }
}

/// Long output is cut by bytes, so just where depends on the length of its paths and durations. This keeps of both
/// texts the lines that neither has lost.
fn align_truncation<'a>(old: &mut Vec<&'a str>, new: &mut Vec<&'a str>) {
    let gap = |lines: &[&str], from: usize| {
        let is_gap =
            |line: &&str| line.starts_with("[... ") && line.ends_with(" bytes left out ...]");
        lines
            .iter()
            .skip(from)
            .position(is_gap)
            .map(|place| place + from)
    };
    let Some(old_gap) = gap(old, 0) else { return };
    let Some(new_gap) = gap(new, 0) else { return };
    let head = old_gap.min(new_gap).saturating_sub(1);
    let last_gap = |lines: &[&str], first: usize| gap(lines, first + 1).unwrap_or(first);
    let tail = (old.len() - last_gap(old, old_gap))
        .min(new.len() - last_gap(new, new_gap))
        .saturating_sub(2);
    for lines in [old, new] {
        lines.drain(head..lines.len() - tail);
    }
}

fn show(old: &[&str], new: &[&str]) -> String {
    // Where two long lines start alike, most of that start is left out.
    let mut skipped = 0;
    if let Some(old) = old.first()
        && let Some(new) = new.first()
    {
        let shared = old
            .chars()
            .zip(new.chars())
            .take_while(|(old, new)| old == new)
            .count();
        if shared > LINE_CHARS / 2 {
            skipped = shared - LINE_CHARS / 4;
        }
    }
    show_side("recorded", old, skipped) + &show_side("now", new, skipped)
}

fn show_side(label: &str, lines: &[&str], skipped_of_first: usize) -> String {
    let mut rows = Vec::new();
    for line in lines.iter().take(LINES_SHOWN) {
        let skipped = if rows.is_empty() { skipped_of_first } else { 0 };
        rows.push(clip(line, skipped));
    }
    if lines.len() > LINES_SHOWN {
        rows.push(format!("[{} more lines]", lines.len() - LINES_SHOWN));
    }
    if lines.is_empty() {
        rows.push("[nothing]".to_owned());
    }
    rows.iter()
        .map(|row| format!("\n  {label:>8}: {row}"))
        .collect()
}

/// The start of a text, for a message.
pub(super) fn excerpt(text: &str) -> String {
    text.lines()
        .take(LINES_SHOWN)
        .map(|line| format!("\n  {}", clip(line, 0)))
        .collect()
}

fn clip(line: &str, skipped: usize) -> String {
    let mut rest = line.chars().skip(skipped);
    let kept: String = rest.by_ref().take(LINE_CHARS).collect();
    format!(
        "{}{kept}{}",
        if skipped > 0 { "…" } else { "" },
        if rest.next().is_some() { "…" } else { "" }
    )
}
