//! Guesses from a command's output whether the sandbox got in its way. The guess is advice and grants nothing.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use consort_common::placeholder;

use super::rules::{Access, Rules, real_path};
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
/// How Go, Node.js and bash report an address that `sandbox-exec` refuses.
const CONNECTION_NOT_PERMITTED: &[&str] = &["connect: operation not permitted", "connect eperm"];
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
/// Git says these of a hidden file that it has been told to leave alone, and names the file on another line.
const GIT_LEAVES_ALONE: &[&str] = &[
    "sparse-checkout definition",
    "would be overwritten by",
    "paths are ignored by",
];
const UNREADABLE: &[&str] = &["permission denied", "eacces", NOT_PERMITTED];
const MISSING: &[&str] = &["no such file", "enoent"];

pub(super) fn explain(
    command: &str,
    outcome: &Outcome,
    rules: impl FnOnce() -> Rules,
    closed_ports: impl FnOnce() -> Vec<u16>,
) -> Option<Denial> {
    let errors = Errors::of(command, outcome);
    // This comes first, because a tool that failed to resolve a name often adds that it failed to connect.
    if errors.mention(&[NO_NETWORK]) {
        // A name that was refused is not found, and the refusal says more.
        return outcome.refused.is_empty().then_some(Denial::Network);
    }
    if let Some(port) = refused_port(command, &errors, closed_ports) {
        return Some(Denial::HostPort(port));
    }

    if errors.mention(&[CONNECTION_NOT_PERMITTED]) {
        return Some(Denial::Network);
    }

    // Making the rules reads the disk, and most commands have no error that needs them.
    let rules = LazyCell::new(rules);
    let failed_writes = errors.saying(&[READ_ONLY, BUSY, DATABASE_UNWRITABLE, REFUSED_ON_MACOS]);
    if !failed_writes.is_empty()
        && let Some(paths) = unrecoverable(&failed_writes, &rules)
    {
        return Some(Denial::Unrecoverable(paths));
    }
    if errors.mention(&[GIT_LEAVES_ALONE]) && !rules.open_repositories.is_empty() {
        let is_named = |path: &&PathBuf| errors.0.iter().any(|it| mentions(it.0, path, &rules));
        if let Some(path) = rules.hidden().find(is_named) {
            return Some(Denial::Hidden(path.clone()));
        }
    }
    if errors.mention(&[GIT_UNWRITABLE]) {
        return Some(Denial::Git);
    }
    for line in errors.saying(&[READ_ONLY, IMMOVABLE]) {
        if mentions_name(line, Path::new(".git")) || line.contains(placeholder::TARGET) {
            return Some(Denial::Git);
        }
        let mut protected = rules.paths.keys().filter(|path| rules.is_protected(path));
        if let Some(path) = protected.find(|path| mentions(line, path, &rules)) {
            return Some(Denial::Protected(path.clone()));
        }
    }
    if let Some(paths) = immovable(command, &errors, &rules) {
        return Some(Denial::Immovable(paths));
    }
    for line in errors.saying(&[UNREADABLE, READ_ONLY, IMMOVABLE]) {
        if let Some(path) = rules.hidden().find(|path| mentions(line, path, &rules)) {
            return Some(Denial::Hidden(path.clone()));
        }
    }
    for word in errors.saying(&[MISSING]).into_iter().flat_map(words) {
        if let Some(path) = covered(word.as_ref(), &rules) {
            return Some(Denial::Hidden(path));
        }
    }
    errors
        .mention(&[READ_ONLY, REFUSED_ON_MACOS])
        .then_some(Denial::WriteOutside)
}

/// Landlock refuses reads and writes in the same words as a file's mode does, so only the path tells the cause.
pub(super) fn explain_basic(
    command: &str,
    outcome: &Outcome,
    enforced: impl FnOnce() -> Rules,
    closed_ports: impl FnOnce() -> Vec<u16>,
) -> Option<Denial> {
    let errors = Errors::of(command, outcome);
    if errors.mention(&[NO_NETWORK]) {
        return Some(Denial::Network);
    }
    if let Some(port) = refused_port(command, &errors, closed_ports) {
        return Some(Denial::HostPort(port));
    }
    let refusals = errors.saying(&[UNREADABLE, DATABASE_UNWRITABLE]);
    if refusals.is_empty() {
        return None;
    }
    let rules = enforced();
    let mut names_outside = false;
    // The first word may be the path of the program that failed.
    for word in refusals.iter().flat_map(|line| words(line).skip(1)) {
        if !word.starts_with('/') {
            continue;
        }
        let path = real_path(word.as_ref());
        match path
            .ancestors()
            .find_map(|it| rules.paths.get_key_value(it))
        {
            Some((rule, Access::Hidden)) if rule == "/tmp" => return Some(Denial::HostTmp),
            Some((rule, access)) if !access.is_readable() => {
                return Some(Denial::Hidden(rule.clone()));
            }
            Some((_, Access::Write)) => {}
            _ => names_outside |= !path.starts_with(&rules.project),
        }
    }
    let is_project_closed = rules.access(&rules.project) != Access::Write;
    if !names_outside && rules.unrecoverable.contains(&rules.project) {
        return Some(Denial::Unrecoverable(vec![rules.project]));
    }
    let climbs = refusals.iter().any(|line| line.contains("../"));
    (names_outside || climbs || is_project_closed).then_some(Denial::WriteOutside)
}

/// The lines of a command's output that may be errors, each with its lower-case form.
struct Errors<'a>(Vec<(&'a str, String)>);

impl<'a> Errors<'a> {
    fn of(command: &str, outcome: &'a Outcome) -> Self {
        let mut lines: Vec<_> = outcome.stderr.lines().collect();
        // The stdout of a command that went well may be a file or a search that merely quotes an error.
        if outcome.status != Status::Exited(0) || command.contains("2>&1") {
            lines.extend(outcome.stdout.lines());
        }
        Self(
            lines
                .into_iter()
                .map(|line| (line, line.to_ascii_lowercase()))
                .collect(),
        )
    }

    /// The lines that hold a phrase from one of these lists.
    fn saying(&self, lists: &[&[&str]]) -> Vec<&'a str> {
        let mut found = Vec::new();
        for (line, lower) in &self.0 {
            if lists
                .iter()
                .copied()
                .flatten()
                .any(|phrase| lower.contains(phrase))
            {
                found.push(*line);
            }
        }
        found
    }

    fn mention(&self, lists: &[&[&str]]) -> bool {
        !self.saying(lists).is_empty()
    }
}

/// A port of the host that a refused connection was meant for.
fn refused_port(
    command: &str,
    errors: &Errors,
    closed_ports: impl FnOnce() -> Vec<u16>,
) -> Option<u16> {
    let mut texts = errors.saying(&[REFUSED]);
    if texts.is_empty() {
        return None;
    }
    // Some errors leave the port out.
    texts.push(command);
    let closed = closed_ports();
    let numbers = texts
        .iter()
        .flat_map(|text| text.split(|c: char| !c.is_ascii_digit()));
    numbers
        .filter_map(|number| number.parse().ok())
        .find(|port| closed.contains(port))
}

/// The unrecoverable paths that these errors name, or lie in or around. All of them, if an error names no path at all.
fn unrecoverable(errors: &[&str], rules: &Rules) -> Option<Vec<PathBuf>> {
    let words: Vec<_> = errors.iter().flat_map(|line| words(line)).collect();
    let mut paths = rules.unrecoverable.clone();
    paths.retain(|path| words.iter().any(|word| is_in_or_around(word, path, rules)));

    let is_whole_project = rules.unrecoverable.contains(&rules.project);
    let names_no_file = !words.iter().any(|word| word.contains('/'));
    if paths.is_empty()
        && (is_whole_project || names_no_file)
        && !words.iter().any(|word| names_other_cause(word, rules))
    {
        paths.clone_from(&rules.unrecoverable);
    }
    (!paths.is_empty()).then_some(paths)
}

/// The project's hidden files that a failed change names, or whose folder it names.
fn immovable(
    command: &str,
    errors: &Errors,
    rules: &LazyCell<Rules, impl FnOnce() -> Rules>,
) -> Option<Vec<PathBuf>> {
    let mut texts = errors.saying(&[READ_ONLY, BUSY]);
    // `sed -i` names only its temporary file.
    if errors.mention(&[BUSY]) {
        texts.push(command);
    }
    for text in texts {
        let mut paths: Vec<PathBuf> = rules.hidden().cloned().collect();
        paths.retain(|path| {
            path.starts_with(&rules.project)
                && words(text).any(|word| is_in_or_around(word, path, rules))
        });
        let is_from_root = |path: &PathBuf| {
            words(text).any(|it| !it.is_empty() && path.starts_with(rules.project.join(it)))
        };
        if paths.iter().any(is_from_root) {
            paths.retain(is_from_root);
        }
        if !paths.is_empty() {
            return Some(paths);
        }
    }
    None
}

/// Whether a word of an error can mean `path`, something in it, or a folder of the project around it.
fn is_in_or_around(word: &str, path: &Path, rules: &Rules) -> bool {
    let word = Path::new(word.trim_start_matches("./"));
    if word.is_absolute() {
        return word.starts_with(path)
            || path.starts_with(word) && word.starts_with(&rules.project);
    }
    let is_projects_git = word.starts_with(".git") && rules.project.join(".git").is_dir();
    if word.file_name().is_none() || is_projects_git {
        return false;
    }
    // The command may have been in any folder on the way.
    let mut folders = path
        .ancestors()
        .skip(1)
        .take_while(|it| it.starts_with(&rules.project));
    folders.any(|folder| {
        let meant = folder.join(word);
        meant.starts_with(path) || path.starts_with(&meant)
    })
}

/// Whether a word of an error names a place that is read-only for another reason than undo.
fn names_other_cause(word: &str, rules: &Rules) -> bool {
    // An absolute path to a file may be only that of the program which failed.
    let is_outside = word.starts_with('/') && !Path::new(word).is_file();
    let mut read_only = rules
        .paths
        .keys()
        .filter(|path| rules.access(path) == Access::Read && **path != rules.project);
    is_outside
        || Path::new(word).starts_with(".git")
        || read_only.any(|path| mentions_name(word, path))
}

/// The hidden path to blame, if the host has `path` in a folder that the sandbox shows as empty.
fn covered(path: &Path, rules: &Rules) -> Option<PathBuf> {
    let rule = path
        .ancestors()
        .find_map(|path| rules.paths.get_key_value(path));
    let is_in_replaced_folder = ["/tmp", "/run", "/var/run"]
        .iter()
        .any(|folder| path.starts_with(folder));
    let blamed = match rule {
        Some((folder, access)) if !access.is_readable() => folder,
        None if is_in_replaced_folder => path,
        _ => return None,
    };
    path.exists().then(|| blamed.to_owned())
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
