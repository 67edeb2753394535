//! Diffs, with line numbers and the changed words marked.

use std::time::Duration;

use ratatui::text::Line;
use similar::{Algorithm, DiffOp, TextDiff};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    Lines, Spans,
    text::{Break, hang, span},
};
use crate::theme::{ADDED, ADDED_WORD, BOLD, DIM, FAINT, PLAIN, REMOVED, REMOVED_WORD};

const LONGEST_COMPARED_LINE: usize = 500;
const PARTNERS_TRIED: usize = 4;

#[derive(Clone, Copy)]
enum Row<'a> {
    File(&'a str),
    Skip,
    Text {
        sign: char,
        number: Option<usize>,
        text: &'a str,
    },
}

/// The diff of two texts, without line numbers.
pub fn between(old: &str, new: &str) -> String {
    let diff = TextDiff::configure()
        .timeout(Duration::from_millis(50))
        .diff_lines(old, new);
    let lines = diff
        .iter_all_changes()
        .map(|line| format!("{}{}\n", line.tag(), line.value().trim_end_matches('\n')));
    lines.collect()
}

/// Lines added and removed.
pub fn tally(diff: &str) -> (usize, usize) {
    let rows = parse(diff);
    (
        rows.iter().filter(|row| has_sign(row, '+')).count(),
        rows.iter().filter(|row| has_sign(row, '-')).count(),
    )
}

/// Lays out at most `most` rows of a unified diff or a patch. Returns them, and how many were left out.
pub fn render(diff: &str, name_files: bool, most: usize, width: usize) -> (Lines, usize) {
    let mut rows = parse(diff);
    rows.retain(|row| name_files || !matches!(row, Row::File(_)));
    let largest = rows
        .iter()
        .filter_map(|row| {
            if let Row::Text { number, .. } = row {
                *number
            } else {
                None
            }
        })
        .max();
    let digits = largest.map_or(1, |number| number.to_string().len() + 2);
    let (partners, mut lines) = (partners(&rows[..rows.len().min(most)]), Lines::new());
    for (row, partner) in rows.iter().zip(partners).take(most) {
        match *row {
            Row::File(name) => lines.extend(hang(
                vec![span("  ", PLAIN)],
                &[span(name, BOLD)],
                width,
                Break::Anywhere,
            )),
            Row::Skip => lines.push(Line::from(span(format!("{:>digits$}", "⋮"), FAINT))),
            Row::Text { sign, number, text } => {
                let number = number.map(|number| number.to_string()).unwrap_or_default();
                let (ground, ink) = match sign {
                    '+' => (ADDED, PLAIN),
                    '-' => (REMOVED, PLAIN),
                    _ => (PLAIN, DIM),
                };
                let lead = vec![span(format!("{number:>digits$} {sign} "), ink)];
                let body = partner.and_then(|other| mark_words(text, other, sign));
                let body = body.unwrap_or_else(|| vec![span(text, ink)]);
                lines.extend(
                    hang(lead, &body, width, Break::Anywhere)
                        .into_iter()
                        .map(|line| line.style(ground)),
                );
            }
        }
    }
    (lines, rows.len().saturating_sub(most))
}

fn has_sign(row: &Row, wanted: char) -> bool {
    matches!(row, Row::Text { sign, .. } if *sign == wanted)
}

fn parse(diff: &str) -> Vec<Row<'_>> {
    let (mut rows, mut lines) = (Vec::new(), diff.lines().peekable());
    // The next line number of each side, and how many lines the hunk still has.
    let mut sides: [Option<(usize, usize)>; 2] = [None, None];
    let has_headers = diff.starts_with("--- ") || diff.contains("\n@@ -");
    while let Some(line) = lines.next() {
        let in_header = has_headers && sides.iter().flatten().all(|(_, left)| *left == 0);
        let names_next =
            |next: &&str| in_header && line.starts_with("--- ") && next.starts_with("+++ ");
        if let Some(next) = lines.next_if(names_next) {
            let name = if next == "+++ /dev/null" {
                &line[4..]
            } else {
                &next[4..]
            };
            rows.push(Row::File(
                name.strip_prefix("b/")
                    .or(name.strip_prefix("a/"))
                    .unwrap_or(name),
            ));
        } else if let Some(header) = line.strip_prefix("@@") {
            let mut ranges = header.split_whitespace().map(|range| {
                let range = range.get(1..)?;
                let (start, length) = range.split_once(',').unwrap_or((range, "1"));
                Some((start.parse().ok()?, length.parse().ok()?))
            });
            sides = [ranges.next().flatten(), ranges.next().flatten()];
            rows.extend(matches!(rows.last(), Some(Row::Text { .. })).then_some(Row::Skip));
        } else if let Some(sign @ ('+' | '-' | ' ')) = line.chars().next() {
            let mut number = None;
            for (side, other_sign) in sides.iter_mut().zip(['+', '-']) {
                if let Some((next, left)) = side.as_mut().filter(|_| sign != other_sign) {
                    number = Some(*next);
                    (*next, *left) = (next.saturating_add(1), left.saturating_sub(1));
                }
            }
            rows.push(Row::Text {
                sign,
                number,
                text: &line[1..],
            });
        } else if !line.is_empty()
            && ![
                "diff --git",
                "index ",
                "new file",
                "\\",
                "*** Begin",
                "*** End",
            ]
            .iter()
            .any(|s| line.starts_with(s))
        {
            rows.push(Row::File(line.trim_start_matches("*** ")));
        }
    }
    rows
}

/// For each line of a replacement, the line that it replaces or that replaces it.
fn partners<'a>(rows: &[Row<'a>]) -> Vec<Option<&'a str>> {
    let text = |at: usize| {
        if let Row::Text { text, .. } = rows[at] {
            text
        } else {
            ""
        }
    };
    let run = |from: usize, sign| {
        rows[from..]
            .iter()
            .take_while(|row| has_sign(row, sign))
            .count()
    };
    let (mut partners, mut at) = (vec![None; rows.len()], 0);
    while at < rows.len() {
        let removed = run(at, '-');
        let added = run(at + removed, '+');
        let (mut next, end) = (at + removed, at + removed + added);
        for old in at..at + removed {
            let is_alike = |new: &usize| mark_words(text(old), text(*new), '-').is_some();
            if let Some(new) = (next..end).take(PARTNERS_TRIED).find(is_alike) {
                (partners[old], partners[new], next) = (Some(text(new)), Some(text(old)), new + 1);
            }
        }
        at += (removed + added).max(1);
    }
    partners
}

/// `None` if the lines have too little in common for marks to help.
fn mark_words(text: &str, other: &str, sign: char) -> Option<Spans> {
    if text.len().max(other.len()) > LONGEST_COMPARED_LINE {
        return None;
    }
    let [own, others] = [text, other].map(|line| line.split_word_bounds().collect::<Vec<_>>());
    let (mut spans, mut shared) = (Spans::new(), 0);
    for step in similar::capture_diff_slices(Algorithm::Myers, &own, &others) {
        let words = own[step.old_range()].concat();
        let is_same = matches!(step, DiffOp::Equal { .. });
        shared += if is_same { words.trim().len() } else { 0 };
        let mark = if sign == '+' {
            ADDED_WORD
        } else {
            REMOVED_WORD
        };
        spans.push(span(words, if is_same { PLAIN } else { mark }));
    }
    (shared * 2 >= text.trim().len().max(other.trim().len())).then_some(spans)
}
