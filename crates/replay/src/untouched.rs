//! Finds a difference that comes from a project file which the replay has not written, and so is no value that varies.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
};

use crate::compare::is_redaction_of;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The first line of a file tool's `live` result that `recorded` lacks, and that stands in a file which the result
/// names and which has not changed since `began_ms`. It comes with that file's name.
pub(super) fn first_difference<'a>(
    recorded: &str,
    live: &'a str,
    root: &Path,
    began_ms: u64,
) -> Option<(&'a str, &'a str)> {
    let old: HashSet<_> = recorded.lines().collect();
    let is_new =
        |line: &&str| !old.contains(line) && !old.iter().any(|old| is_redaction_of(old, line));
    let new: Vec<_> = live.lines().filter(is_new).collect();
    if new.is_empty() {
        return None;
    }
    for name in possible_names(live) {
        let Some(text) = read_if_untouched(&root.join(name), began_ms) else {
            continue;
        };
        let own: HashSet<_> = text.lines().map(str::trim).collect();
        let is_own = |line: &&&str| {
            let mut texts = [line.trim(), without_margin(line)].into_iter();
            texts.any(|text| !text.is_empty() && own.contains(text))
        };
        if let Some(line) = new.iter().find(is_own) {
            return Some((name, line));
        }
    }
    None
}

/// Each line and each word, without the marks that tools put around a path in the project.
fn possible_names(text: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for piece in text.lines().chain(text.split_whitespace()) {
        let name = piece.trim_matches([' ', '=', '<', '>', '`', ':', ',']);
        names.insert(name.strip_prefix("⟦project⟧/").unwrap_or(name));
    }
    names.retain(|name| !name.starts_with('/') && !name.contains(".."));
    names
}

/// The line without the number that a search puts before it.
fn without_margin(line: &str) -> &str {
    let rest = line
        .trim_start()
        .trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix([':', '-']).unwrap_or(line).trim()
}

fn read_if_untouched(path: &Path, began_ms: u64) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    // Unlike the time of modification, this one cannot be set back, as `cp -p` and `tar` do.
    let changed_ms = metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES || changed_ms > began_ms as i64 {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}
