//! What is shown of a file that ranked well. It is read afresh, since the index holds no text.

use std::path::Path;

use consort_files::clip;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    index::{read_limit, read_text},
    rank::Ranked,
    symbols::{Symbol, SymbolKind, outline_within},
    words::{Term, identifiers, terms},
};

/// The most that [`hints`] gives.
pub const MAX_HINT_BYTES: usize = 3000;
const HINTED_FILES: usize = 6;
const MAX_SYMBOLS: usize = 12;
const MAX_LINES: usize = 3;
const LINE_BYTES: usize = 160;
/// Lines are sought in so much of a file, from its best passage on.
const PASSAGE_BYTES: usize = 24 << 10;

/// A file that may be relevant.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Hit {
    /// Relative to the project's root.
    pub path: String,
    /// From 0 to 1: the file's share of the evidence among the candidates.
    pub score: f32,
    /// The 12 definitions closest to the query, in file order.
    pub symbols: Vec<Symbol>,
    /// The 3 best matching lines, in file order.
    pub lines: Vec<Line>,
}

/// A line of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Line {
    /// From 1.
    pub number: usize,
    /// Trimmed, and cut to about 160 bytes.
    pub text: String,
}

impl Hit {
    pub(crate) fn read(
        root: &Path,
        file: &Ranked,
        importance: &FxHashMap<Term, f32>,
        parse_budget: &mut usize,
    ) -> Self {
        let path = root.join(&file.path);
        let text = read_text(&path, read_limit(file.role)).unwrap_or_default();
        let mut seen = Vec::new();
        let mut relevance = |text: &str| {
            seen.clear();
            identifiers(text, |_, words| {
                seen.extend(terms(words).filter(|term| importance.contains_key(term)))
            });
            seen.sort_unstable();
            seen.dedup();
            seen.iter().map(|term| importance[term]).sum::<f32>()
        };
        let symbols = outline_within(&path, &text, parse_budget)
            .into_iter()
            .map(|symbol| {
                let prominence = match symbol.kind {
                    SymbolKind::Type => 0.5,
                    SymbolKind::Function | SymbolKind::Macro => 0.0,
                    SymbolKind::Value => -0.5,
                };
                (relevance(&symbol.name) + prominence, symbol)
            });
        let symbols = best(symbols.collect(), MAX_SYMBOLS);

        let from = file
            .passage_start(text.len())
            .min(text.len().saturating_sub(PASSAGE_BYTES));
        let (mut at, mut lines) = (0, Vec::new());
        for (index, line) in text.split_inclusive('\n').enumerate() {
            at += line.len();
            if at > from {
                let shown = line.trim();
                lines.push((
                    relevance(&shown[..shown.floor_char_boundary(LINE_BYTES)]),
                    (index + 1, shown),
                ));
            }
            if at > from + PASSAGE_BYTES {
                break;
            }
        }
        lines.retain(|(relevance, _)| *relevance > 0.0);
        let line = |(number, text): (usize, &str)| Line {
            number,
            text: clip(text.as_bytes(), 0, LINE_BYTES),
        };
        let lines = best(lines, MAX_LINES).into_iter().map(line).collect();
        Self {
            path: file.path.clone(),
            score: file.share,
            symbols,
            lines,
        }
    }
}

/// The `count` highest rated, in their first order.
fn best<T>(rated: Vec<(f32, T)>, count: usize) -> Vec<T> {
    let mut rated: Vec<_> = rated.into_iter().enumerate().collect();
    rated.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    rated.truncate(count);
    rated.sort_by_key(|(place, _)| *place);
    rated.into_iter().map(|(_, (_, item))| item).collect()
}

/// The best few files, one a line as `path: name:line name:line`, in at most `max_bytes` and [`MAX_HINT_BYTES`].
pub fn hints(hits: &[Hit], max_bytes: usize) -> String {
    let mut room = max_bytes.min(MAX_HINT_BYTES);
    let mut lines = Vec::new();
    for hit in hits.iter().take(HINTED_FILES) {
        let path = hit.path.replace(char::is_control, "?");
        let Some(left) = room.checked_sub(path.len() + 1) else {
            break;
        };
        room = left;
        lines.push(path);
    }
    let count = lines.len();
    for (index, (line, hit)) in lines.iter_mut().zip(hits).enumerate() {
        let (start, share) = (line.len(), room / (count - index));
        for Symbol {
            name, line: number, ..
        } in &hit.symbols
        {
            let entry = format!(
                "{} {name}:{number}",
                if line.len() == start { ":" } else { "" }
            );
            if line.len() - start + entry.len() <= share {
                *line += &entry;
            }
        }
        room -= line.len() - start;
        line.push('\n');
    }
    lines.concat()
}
