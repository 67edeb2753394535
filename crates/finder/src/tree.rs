//! File trees that follow a request, or name what each file defines.

use std::path::{Path, PathBuf};

use consort_files::{BYTES_PER_TOKEN, Hidden, Interest, Project, Result, Tree};

use crate::{
    index::read_text,
    role::{is_code, is_side_folder},
    symbols::{Symbol, SymbolKind, outline_within},
};

/// Room for two or three names. When files are too many for that, the less prominent get none.
const LEAST_SHARE_BYTES: usize = 48;
/// Bytes of a file that are read for each byte of its share, and at most.
const READ_PER_BYTE: usize = 200;
const MAX_READ_BYTES: usize = 1 << 20;
const PARSE_BYTES_PER_TOKEN: usize = 2;

/// The project's tree in about `max_tokens`. The real paths in `focus` and their neighbours come first, and examples,
/// documents and the like come last.
pub fn tree_around(
    project: &Project,
    focus: &[PathBuf],
    max_tokens: usize,
    hidden: Hidden,
) -> Result<Tree> {
    let interest = |path: &Path, is_folder: bool| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if focus.iter().any(|wanted| wanted.starts_with(path)) {
            Interest::High
        } else if is_folder && is_side_folder(&name) {
            Interest::Low
        } else {
            Interest::Usual
        }
    };
    project.tree_by_interest(&[], max_tokens, hidden, &interest)
}

/// As [`Project::tree`], with lines like `cart.py: Cart add_item …`, in at most `max_tokens`.
///
/// A complete tree comes before symbols. If none fits, symbols get a third of the budget.
pub fn tree_with_symbols(
    project: &Project,
    paths: &[PathBuf],
    max_tokens: usize,
    hidden: Hidden,
) -> Result<Tree> {
    let mut tree = project.tree(paths, max_tokens, hidden)?;
    if !tree.complete && tree.files.iter().any(|(_, path)| is_code(path)) {
        tree = project.tree(paths, max_tokens - max_tokens / 3, hidden)?;
    }
    let max_bytes = max_tokens.saturating_mul(BYTES_PER_TOKEN);
    let mut room = max_bytes.saturating_sub(tree.text.len());
    let mut parse_budget = max_tokens.saturating_mul(PARSE_BYTES_PER_TOKEN);
    let code = tree
        .files
        .iter()
        .filter(|(_, path)| is_code(path))
        .take(room / LEAST_SHARE_BYTES);
    let limit = (room / code.clone().count().max(1))
        .saturating_mul(READ_PER_BYTE)
        .min(MAX_READ_BYTES);
    let mut outlines: Vec<_> = code
        .map(|(line, path)| {
            let text = read_text(path, limit as u64).unwrap_or_default();
            // Part of a file would not parse.
            let parse_budget = if text.len() < limit {
                &mut parse_budget
            } else {
                &mut 0
            };
            (*line, names(outline_within(path, &text, parse_budget)))
        })
        .collect();
    // The short lists go first, and leave the rest of their shares to the long ones.
    outlines
        .sort_by_cached_key(|(_, names)| names.iter().map(|name| name.len() + 1).sum::<usize>());
    let mut lines: Vec<_> = tree.text.lines().map(String::from).collect();
    for (index, (line, names)) in outlines.iter().enumerate() {
        let list = list(names, room / (outlines.len() - index));
        room -= list.len();
        lines[*line] += &list;
    }
    tree.text.clear();
    for (index, line) in lines.iter().enumerate() {
        // The paths that were asked for may not fit by themselves.
        if tree.text.len() + line.len() >= max_bytes {
            tree.complete = false;
            tree.files.retain(|(line, _)| *line < index);
            break;
        }
        tree.text.extend([line, "\n"]);
    }
    tree.tokens = tree.text.len().div_ceil(BYTES_PER_TOKEN);
    Ok(tree)
}

/// Each name once, the most telling first.
fn names(mut symbols: Vec<Symbol>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    symbols.sort_by_key(|Symbol { name, kind, .. }| {
        (
            name.starts_with('_'),
            *kind == SymbolKind::Value,
            *kind != SymbolKind::Type,
        )
    });
    symbols
        .into_iter()
        .map(|symbol| symbol.name)
        .filter(|name| seen.insert(name.clone()))
        .collect()
}

fn list(names: &[String], max_bytes: usize) -> String {
    const MORE: &str = " …";
    let mut text = String::new();
    for (index, name) in names.iter().enumerate() {
        let separator = if index == 0 { ": " } else { " " };
        let reserved = if index + 1 < names.len() {
            MORE.len()
        } else {
            0
        };
        if text.len() + separator.len() + name.len() + reserved > max_bytes {
            return if text.is_empty() { text } else { text + MORE };
        }
        text.extend([separator, name]);
    }
    text
}
