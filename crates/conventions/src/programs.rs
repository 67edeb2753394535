//! Which files a command would run, as far as its words tell.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

const SCRIPT_EXTENSIONS: [&str; 17] = [
    "sh", "bash", "zsh", "fish", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua",
    "awk", "jq", "go",
];
const ROOT_VARIABLES: [&str; 5] = [
    "${CLAUDE_PROJECT_DIR}",
    "$CLAUDE_PROJECT_DIR",
    "${CLAUDE_PROJECT_DIR:-.}",
    "${PWD}",
    "$PWD",
];

/// The scripts and executables under `root` that a shell command names. It is taken to start in `root`.
pub fn programs_of(command: &str, root: &Path) -> Vec<PathBuf> {
    let command = ROOT_VARIABLES
        .iter()
        .fold(command.to_owned(), |command, variable| {
            command.replace(variable, ".")
        });
    let words = shlex::split(&command).unwrap_or_default();
    // A word may itself be a command, as after `sh -c`, or touch an operator.
    let plain = command.replace(['"', '\''], "");
    let pieces = plain.split(|c: char| c.is_whitespace() || ";|&()<`=".contains(c));
    programs_among(words.iter().map(String::as_str).chain(pieces), root)
}

/// The scripts and executables under `root` that these words name, sorted. Logs and data change, and are left out.
pub fn programs_among<'a>(words: impl IntoIterator<Item = &'a str>, root: &Path) -> Vec<PathBuf> {
    let is_program = |path: &PathBuf| {
        let is_script = || {
            path.extension()
                .is_some_and(|found| SCRIPT_EXTENSIONS.iter().any(|known| found == *known))
        };
        let is_runnable = |mode: u32| mode & 0o111 != 0 && path.extension().is_none();
        path.metadata().is_ok_and(|file| {
            file.is_file() && (is_script() || is_runnable(file.permissions().mode()))
        })
    };
    let paths = words
        .into_iter()
        .map(|word| root.join(word).components().collect::<PathBuf>());
    let mut programs: Vec<_> = paths
        .filter(|path| path.starts_with(root))
        .filter(is_program)
        .collect();
    programs.sort();
    programs.dedup();
    programs
}
