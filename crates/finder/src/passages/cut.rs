//! Cuts a file into pieces that can be shown alone: small definitions whole, and the rest at blank lines.

use std::ops::Range;

use crate::symbols::{Definitions, SymbolKind};

/// A function of up to so many bytes is never cut.
const WHOLE_FUNCTION_BYTES: usize = 2000;
const WHOLE_TYPE_BYTES: usize = 800;
/// About the size of the pieces of anything longer.
const PIECE_BYTES: usize = 1100;
/// Shorter values stay with their neighbours.
const LEAST_VALUE_LINES: usize = 4;

/// The bytes of these lines, with their line breaks.
pub(super) fn size(lines: &[&str]) -> usize {
    lines.iter().map(|line| line.len() + 1).sum()
}

/// The pieces in order, as ranges of `lines`. None starts or ends with a blank line.
pub(super) fn pieces(lines: &[&str], definitions: &Definitions) -> Vec<Range<usize>> {
    let mut cuts = vec![0, lines.len()];
    let mut whole_until = 0;
    for symbol in definitions.all() {
        let range = symbol.lines.start() - 1..*symbol.lines.end();
        let is_minor = matches!(symbol.kind, SymbolKind::Value | SymbolKind::Macro)
            && range.len() < LEAST_VALUE_LINES;
        if symbol.line <= whole_until || is_minor {
            continue;
        }
        let most = match symbol.kind {
            SymbolKind::Type => WHOLE_TYPE_BYTES,
            _ => WHOLE_FUNCTION_BYTES,
        };
        if size(&lines[range.clone()]) <= most {
            whole_until = range.end;
        }
        cuts.extend([range.start, range.end]);
    }
    cuts.sort_unstable();
    cuts.dedup();

    let mut pieces = Vec::new();
    for pair in cuts.windows(2) {
        split(lines, pair[0]..pair[1], &mut pieces);
    }
    for piece in &mut pieces {
        let is_blank = |line: &&&str| line.trim_ascii().is_empty();
        piece.start += lines[piece.clone()].iter().take_while(is_blank).count();
        piece.end -= lines[piece.clone()]
            .iter()
            .rev()
            .take_while(is_blank)
            .count();
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

fn split(lines: &[&str], range: Range<usize>, pieces: &mut Vec<Range<usize>>) {
    let mut left = size(&lines[range.clone()]);
    let mut start = range.start;
    if left > WHOLE_FUNCTION_BYTES {
        let mut bytes = 0;
        for at in range.clone() {
            let is_blank = lines[at].trim_ascii().is_empty();
            let is_full = bytes > PIECE_BYTES * 3 / 2 || is_blank && bytes > PIECE_BYTES * 3 / 4;
            if is_full && left > PIECE_BYTES / 3 {
                pieces.push(start..at);
                start = at;
                bytes = 0;
            }
            bytes += lines[at].len() + 1;
            left -= lines[at].len() + 1;
        }
    }
    pieces.push(start..range.end);
}
