//! Which other files an edit may have broken.
//!
//! Checking a whole project takes minutes if it is large, and most servers check only open files. So a check opens the
//! files that mention what the edit touched, those with the rarest names first.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
    path::{Path, PathBuf},
};

use aho_corasick::AhoCorasick;

use crate::{client::Symbol, compare::diff_lines, read_text};

/// How many files a check opens besides the edited ones.
const MAX_RELATED: usize = 30;
/// A file with one of these names is known by its folder's.
const FOLDER_MODULES: [&str; 3] = ["__init__", "index", "mod"];

/// The names by which other files would use what changed between two texts. `symbols` are those of the new text.
pub(crate) fn touched_names(
    path: &Path,
    old: &str,
    new: &str,
    symbols: &[Symbol],
) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    names.extend(module_name(path));
    let diff = diff_lines(old, new);
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new.split_inclusive('\n').collect();
    for change in diff.iter().filter(|op| op.tag() != similar::DiffTag::Equal) {
        let lines = change.new_range();
        let added: HashSet<_> = words(&new_lines[lines.clone()]).collect();
        let removed = words(&old_lines[change.old_range()]);
        names.extend(removed.filter(|word| !added.contains(word)));

        // Removed lines lay between two that remain, and may have belonged to either.
        let (first, last) = if lines.is_empty() {
            (lines.start.saturating_sub(1), lines.start)
        } else {
            (lines.start, lines.end - 1)
        };
        let mut is_in_symbol = false;
        for symbol in symbols {
            if *symbol.lines.start() <= last && first <= *symbol.lines.end() {
                names.extend(words(&[&symbol.name]));
                is_in_symbol = true;
            }
        }
        if !is_in_symbol {
            names.extend(added);
        }
    }
    names.into_iter().map(str::to_owned).collect()
}

/// Whether a text has the name by which the file at `path` is imported.
pub(crate) fn names_module(text: &str, path: &Path) -> bool {
    let Some(name) = module_name(path) else {
        return false;
    };
    text.match_indices(name)
        .any(|(start, _)| stands_alone(text, start..start + name.len()))
}

fn stands_alone(text: &str, range: Range<usize>) -> bool {
    !text[..range.start].ends_with(is_in_word) && !text[range.end..].starts_with(is_in_word)
}

fn module_name(path: &Path) -> Option<&str> {
    let stem = path.file_stem()?.to_str()?;
    if FOLDER_MODULES.contains(&stem) {
        return path.parent()?.file_name()?.to_str();
    }
    Some(stem)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words<'a>(lines: &[&'a str]) -> std::vec::IntoIter<&'a str> {
    let mut words = Vec::new();
    for line in lines {
        words.extend(line.split(|character| !is_in_word(character)));
    }
    words.retain(|word| word.starts_with(|first: char| !first.is_numeric()));
    words.into_iter()
}

/// The files to check, and how many more mention one of the names. It reads every candidate, and so blocks.
pub(crate) fn choose<'a>(
    names: &BTreeSet<String>,
    candidates: impl Iterator<Item = &'a PathBuf>,
) -> (Vec<PathBuf>, usize) {
    let Ok(searcher) = AhoCorasick::new(names) else {
        return (Vec::new(), 0);
    };
    let mut files_with_name = vec![0_u32; names.len()];
    let mut mentions = Vec::new();
    for path in candidates {
        let Ok(Some(text)) = read_text(path) else {
            continue;
        };
        let mut found = BTreeSet::new();
        for hit in searcher.find_overlapping_iter(&text) {
            if stands_alone(&text, hit.range()) {
                found.insert(hit.pattern().as_usize());
            }
        }
        for &name in &found {
            files_with_name[name] += 1;
        }
        if !found.is_empty() {
            mentions.push((path, found));
        }
    }

    let mut ranked = Vec::new();
    for (path, found) in mentions {
        let weights = found.iter().map(|&it| 1.0 / f64::from(files_with_name[it]));
        ranked.push((weights.sum::<f64>(), path));
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let left_out = ranked.len().saturating_sub(MAX_RELATED);
    let chosen = ranked.into_iter().take(MAX_RELATED);
    (chosen.map(|(_, path)| path.clone()).collect(), left_out)
}
