//! Enough of a file of tests to add one: how it begins, and the test that is closest to the request.

use std::ops::Range;

use super::{File, Passage, Piece, choose::HEADING_BYTES, cut};
use crate::symbols::is_comment;

const IMPORTS_BYTES: usize = 300;
const TEST_BYTES: usize = 700;

/// The passages in order, as far as they fit with their headings. `pieces` are those of `file`.
pub(super) fn test_sample(file: &File, pieces: &[Piece], max_bytes: usize) -> Vec<Passage> {
    let lines = &file.lines;
    let is_preamble = |at: &usize| {
        file.in_docstring[*at] || is_comment(lines[*at]) || lines[*at].trim_ascii().is_empty()
    };
    let first = (0..lines.len()).take_while(is_preamble).count();
    let best = pieces.iter().max_by(|a, b| a.chance.total_cmp(&b.chance));
    let Some(best) = best.filter(|best| best.range.end > first) else {
        return Vec::new();
    };
    let test = start_of(
        lines,
        best.range.start.max(first)..best.range.end,
        TEST_BYTES,
    );
    let first_definition = pieces.iter().find(|piece| piece.owner.is_some());
    let imports_end =
        first_definition.map_or(test.start, |piece| piece.range.start.min(test.start));
    let imports = start_of(lines, first..imports_end.max(first), IMPORTS_BYTES);

    let mut passages = Vec::new();
    let mut bytes = 0;
    for range in [test, imports] {
        bytes += cut::size(&lines[range.clone()]) + file.source.path.len() + HEADING_BYTES;
        if range.is_empty() || bytes > max_bytes {
            break;
        }
        passages.insert(0, file.passage(range));
    }
    passages
}

/// As many of these lines as fit, without blank ones at the end.
fn start_of(lines: &[&str], range: Range<usize>, max_bytes: usize) -> Range<usize> {
    let mut end = range.start;
    let mut bytes = 0;
    for at in range.clone() {
        bytes += lines[at].len() + 1;
        if bytes > max_bytes {
            break;
        }
        if !lines[at].trim_ascii().is_empty() {
            end = at + 1;
        }
    }
    range.start..end
}
