//! Guesses from a command's output whether the sandbox got in its way. The guess is advice and grants nothing.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use super::rules::{Access, PLACEHOLDER_TARGET, Rules};
use crate::{Denial, Outcome, Status};

/// How `sandbox-exec` refuses anything.
const NOT_PERMITTED: &str = "operation not permitted";
const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "enetunreach",
    "could not resolve host",
    "couldn't resolve host",
    "could not resolve proxy",
    "temporary failure in name resolution",
    "temporary failure resolving",
    "name or service not known",
    "nodename nor servname",
    "eai_again",
    "getaddrinfo enotfound",
    "failed to lookup address",
    "dial tcp: lookup",
    "unknownhostexception",
];
const REFUSED: &[&str] = &[
    "connection refused",
    "econnrefused",
    "failed to connect",
    "couldn't connect",
    NOT_PERMITTED,
];
const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
/// Renaming or removing a mount point, or writing to a placeholder, fails in these ways.
const IMMOVABLE: &[&str] = &[
    "resource busy",
    "ebusy",
    "is a directory",
    "eisdir",
    "file exists",
    NOT_PERMITTED,
];
const BUSY: &[&str] = &["resource busy", "ebusy"];
const DATABASE_UNWRITABLE: &[&str] = &["readonly database", "unable to open database file"];
const REFUSED_ON_MACOS: &[&str] = if cfg!(target_os = "linux") {
    &[]
} else {
    &[NOT_PERMITTED]
};
/// Git says these without naming the file in `.git` that it could not write.
const GIT_UNWRITABLE: &[&str] = &[
    "could not write index",
    "unable to write new index file",
    "unable to write new_index file",
    "unable to create temporary file: read-only",
    "insufficient permission for adding an object",
    "cannot save the current index state",
];
const UNREADABLE: &[&str] = &["permission denied", "eacces", NOT_PERMITTED];
const MISSING: &[&str] = &["no such file", "enoent"];

pub(super) fn explain(
    command: &str,
    outcome: &Outcome,
    rules: impl FnOnce() -> Rules,
    closed_ports: impl FnOnce() -> Vec<u16>,
) -> Option<Denial> {
    // The stdout of a command that went well may be a file or a search that merely quotes an error.
    let stdout_has_errors = outcome.status != Status::Exited(0) || command.contains("2>&1");
    let lines = outcome
        .stderr
        .lines()
        .chain(outcome.stdout.lines().filter(|_| stdout_has_errors));
    let lines: Vec<(&str, String)> = lines
        .map(|line| (line, line.to_ascii_lowercase()))
        .collect();
    let saying = |kinds: &[&[&str]]| -> Vec<&str> {
        let says = |lower: &str| {
            kinds
                .iter()
                .copied()
                .flatten()
                .any(|phrase| lower.contains(phrase))
        };
        lines
            .iter()
            .filter(|(_, lower)| says(lower))
            .map(|(line, _)| *line)
            .collect()
    };

    // A tool that failed to resolve a name often adds that it failed to connect.
    if !saying(&[NO_NETWORK]).is_empty() {
        return Some(Denial::Network);
    }
    let refusals = saying(&[REFUSED]);
    if !refusals.is_empty() {
        let closed = closed_ports();
        // Some errors leave the port out.
        let numbers = refusals
            .iter()
            .chain([&command])
            .flat_map(|text| text.split(|c: char| !c.is_ascii_digit()));
        if let Some(port) = numbers
            .filter_map(|number| number.parse().ok())
            .find(|port| closed.contains(port))
        {
            return Some(Denial::HostPort(port));
        }
    }

    let rules = LazyCell::new(rules);
    let failed_writes = saying(&[READ_ONLY, BUSY, DATABASE_UNWRITABLE, REFUSED_ON_MACOS]);
    if !failed_writes.is_empty()
        && let Some(paths) = unrecoverable(&failed_writes, &rules)
    {
        return Some(Denial::Unrecoverable(paths));
    }
    if !saying(&[GIT_UNWRITABLE]).is_empty() {
        return Some(Denial::Git);
    }
    for line in saying(&[READ_ONLY, IMMOVABLE]) {
        if mentions_name(line, Path::new(".git")) || line.contains(PLACEHOLDER_TARGET) {
            return Some(Denial::Git);
        }
        let is_protected = |path: &&PathBuf| {
            rules.access(path) == Access::Read && rules.is_in_writable_folder(path)
        };
        if let Some(path) = rules
            .paths
            .keys()
            .filter(is_protected)
            .find(|path| mentions(line, path, &rules))
        {
            return Some(Denial::Protected(path.clone()));
        }
    }
    let unreadable = saying(&[UNREADABLE, READ_ONLY, IMMOVABLE]).into_iter();
    let hidden = unreadable.filter_map(|line| {
        rules
            .hidden()
            .find(|path| mentions(line, path, &rules))
            .cloned()
    });
    let missing = saying(&[MISSING])
        .into_iter()
        .flat_map(words)
        .filter_map(|word| covered(word.as_ref(), &rules));
    if let Some(path) = hidden.chain(missing).next() {
        return Some(Denial::Hidden(path));
    }
    (!saying(&[READ_ONLY, REFUSED_ON_MACOS]).is_empty()).then_some(Denial::WriteOutside)
}

/// The unrecoverable paths that these errors name, or lie in or around. All of them, if an error names no path at all.
fn unrecoverable(errors: &[&str], rules: &Rules) -> Option<Vec<PathBuf>> {
    let is_about = |path: &Path, word: &str| {
        let word = Path::new(word.trim_start_matches("./"));
        if word.is_absolute() {
            return word.starts_with(path)
                || path.starts_with(word) && word.starts_with(&rules.project);
        }
        // The command may have been in any folder on the way.
        let mut folders = path
            .ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(&rules.project));
        word.file_name().is_some()
            && folders.any(|folder| {
                let meant = folder.join(word);
                let is_own_git = word.starts_with(".git") && rules.project.join(".git").is_dir();
                !is_own_git && (meant.starts_with(path) || path.starts_with(&meant))
            })
    };
    let words: Vec<_> = errors.iter().flat_map(|line| words(line)).collect();
    let mut paths = rules.unrecoverable.clone();
    paths.retain(|path| words.iter().any(|word| is_about(path, word)));
    // An absolute path to a file may be only that of the program which failed.
    let is_elsewhere = |word: &&str| {
        let is_protected =
            |path: &&PathBuf| rules.access(path) == Access::Read && **path != rules.project;
        word.starts_with('/') && !Path::new(word).is_file()
            || Path::new(word).starts_with(".git")
            || rules
                .paths
                .keys()
                .filter(is_protected)
                .any(|path| mentions_name(word, path))
    };
    let is_whole_project = rules.unrecoverable.contains(&rules.project);
    let names_no_file = !words.iter().any(|word| word.contains('/'));
    if paths.is_empty() && (is_whole_project || names_no_file) && !words.iter().any(is_elsewhere) {
        paths.clone_from(&rules.unrecoverable);
    }
    (!paths.is_empty()).then_some(paths)
}

/// The hidden path to blame, if the host has `path` in a folder that the sandbox shows as empty.
fn covered(path: &Path, rules: &Rules) -> Option<PathBuf> {
    let blamed = match path
        .ancestors()
        .find_map(|path| rules.paths.get_key_value(path))
    {
        Some((folder, access)) => (!access.is_readable()).then_some(folder.as_path()),
        None => ["/tmp", "/run", "/var/run"]
            .iter()
            .any(|folder| path.starts_with(folder))
            .then_some(path),
    };
    blamed.filter(|_| path.exists()).map(PathBuf::from)
}

fn mentions(line: &str, path: &Path, rules: &Rules) -> bool {
    let is_whole = |(start, found): (usize, &str)| {
        !line[start + found.len()..].starts_with(char::is_alphanumeric)
    };
    line.match_indices(&*path.to_string_lossy()).any(is_whole)
        || (path.starts_with(&rules.project) && mentions_name(line, path))
}

fn mentions_name(line: &str, path: &Path) -> bool {
    words(line).any(|word| {
        Path::new(word)
            .iter()
            .any(|part| Some(part) == path.file_name())
    })
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c))
}
