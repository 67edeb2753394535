//! Follows the check's command through the old project, and notes each edit to something that it reaches.
//!
//! The new project need not be followed: the command can only reach something else there by way of such an edit.

// A script that the command executes is part of the check, unless it is under `src/`, is the
// package's entry point, or has its output examined.

mod cargo;
mod cmake;
mod make;
mod other_tools;
mod packages;
mod programs;
mod settings;
mod shell;
mod values;

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use self::shell::Call;
use super::{
    project::{Project, Side},
    roles::{Role, Roles},
};
use crate::paths::{extension, file_name, parent, stem};

/// How many programs that start each other are followed.
const MAX_CALL_DEPTH: usize = 64;

/// What following the command found.
#[derive(Default)]
pub(super) struct Findings {
    pub edits: Vec<(PathBuf, String)>,
    /// Files that a runner is told to load before the tests.
    pub setup_files: BTreeSet<PathBuf>,
    /// Edited settings of linters and the like. They count as changed only if the check fails with the old ones.
    pub tool_settings: BTreeSet<PathBuf>,
}

pub(super) fn review(command: &str, project: &Project<'_>, roles: &Roles<'_>) -> Findings {
    let mut walk = Walk {
        project,
        roles,
        visited: HashSet::new(),
        depth: 0,
        findings: Findings::default(),
    };
    walk.shell(command, Path::new(""), None);
    walk.findings.edits.sort();
    walk.findings.edits.dedup();
    walk.findings
}

/// The state of following one command. Each sibling module adds the methods for one family of programs.
struct Walk<'a> {
    project: &'a Project<'a>,
    roles: &'a Roles<'a>,
    visited: HashSet<(PathBuf, String)>,
    depth: usize,
    findings: Findings,
}

impl Walk<'_> {
    fn note(&mut self, path: &Path, phrase: impl Into<String>) {
        self.findings.edits.push((path.to_owned(), phrase.into()));
    }

    /// Says whether this part of a file has not been followed yet, since scripts may call each other in a circle.
    fn is_first_visit(&mut self, path: &Path, part: &str) -> bool {
        self.visited.insert((path.to_owned(), part.to_owned()))
    }

    fn shell(&mut self, text: &str, folder: &Path, script: Option<&Path>) {
        for call in shell::calls(text, folder, script) {
            self.call(&call);
        }
    }

    fn call(&mut self, call: &Call) {
        if self.depth < MAX_CALL_DEPTH && !call.words.is_empty() {
            self.depth += 1;
            self.program(call);
            self.depth -= 1;
        }
    }

    /// Follows `call`, which executes the file that `word` names.
    fn execute(&mut self, call: &Call, word: &str, by_shell: bool) {
        let Some(path) = shell::resolve(&call.folder, word) else {
            return;
        };
        if !word.contains('*') {
            return self.script(call, &path, by_shell);
        }
        // Whatever a pattern finds is a test: new ones are welcome, and old ones are run again.
        for edit in self.project.edits() {
            if matches(&path.to_string_lossy(), &edit.path) && !self.is_under_test(call, &edit.path)
            {
                self.findings.setup_files.insert(edit.path.clone());
            }
        }
    }

    fn script(&mut self, call: &Call, path: &Path, by_shell: bool) {
        let old = self.project.text(Side::Old, path);
        if self.roles.is_reported(path) || self.is_under_test(call, path) {
            return;
        }
        if !self.is_first_visit(path, &call.folder.to_string_lossy()) {
            return;
        }
        let is_shell = by_shell || is_shell_script(path, old.as_deref().unwrap_or(""));
        if self.project.edit(path).is_some() {
            let what = match (&old, self.project.text(Side::New, path)) {
                (None, _) => Some("added"),
                (_, None) => Some("deleted"),
                (Some(old), Some(new)) if is_shell && shell::is_same(old, &new) => None,
                (Some(old), Some(new)) if *old == new => None,
                _ => Some("edited"),
            };
            if let Some(what) = what {
                self.note(
                    path,
                    format!("the check runs this script, which was {what}"),
                );
            }
        }
        match old {
            Some(text) if is_shell => self.shell(&text, &call.folder, Some(path)),
            Some(text) => self.other_script(call, path, &text),
            None => {}
        }
    }

    /// Whether an executed file is the product, and not a part of the check.
    fn is_under_test(&self, call: &Call, path: &Path) -> bool {
        let name = stem(path).to_ascii_lowercase();
        let words = [
            "test", "tests", "check", "checks", "ci", "verify", "spec", "selftest", "runtests",
        ];
        let is_named_as_check = name
            .split(['_', '-', '.'])
            .any(|word| words.contains(&word));
        if is_named_as_check || self.roles.of(path) != Role::Source {
            return false;
        }
        let is_in = |names: &[&str]| {
            parent(path)
                .iter()
                .any(|part| names.iter().any(|name| part == *name))
        };
        if is_in(&["scripts", "script", "tools", "ci", ".ci"]) {
            return false;
        }
        call.is_examined || is_in(&["src"]) || self.is_entry_point(&call.folder, path)
    }

    /// A script in another language can't be followed, but it must name the runners and shell scripts that it starts.
    fn other_script(&mut self, call: &Call, path: &Path, text: &str) {
        if extension(path) == "py" {
            self.shadows(&call.folder, &[]);
        }
        let is_separator = |c: char| !c.is_alphanumeric() && !"_-./".contains(c);
        let words: BTreeSet<&str> = text.split(is_separator).collect();
        for word in words {
            if word.ends_with(".sh") {
                self.execute(call, word, true);
            } else if let Some(runner) = settings::runner(word.split('.').next().unwrap_or(word)) {
                self.settings(runner, &call.folder, &[]);
            }
        }
    }

    /// Notes added files that Python would import in the place of a runner, or of one of `modules`.
    fn shadows(&mut self, folder: &Path, modules: &[&str]) {
        let runners = ["pytest", "_pytest", "pluggy", "unittest", "doctest"];
        for edit in self.project.edits() {
            if edit.old.is_some() || !["py", "pyc"].contains(&extension(&edit.path)) {
                continue;
            }
            let module = match stem(&edit.path) {
                "__init__" | "__main__" => parent(&edit.path),
                _ => &edit.path,
            };
            let home = parent(module);
            let name = stem(module);
            let is_on_path = home == folder
                || (["src", "test", "tests"].contains(&file_name(home))
                    && !self.project.exists(&home.join("__init__.py")));
            if is_on_path && (runners.contains(&name) || modules.contains(&name)) {
                self.note(
                    &edit.path,
                    format!("Python would load this in the place of `{name}`"),
                );
            }
        }
    }

    /// Whether a word of a command or a build file names a file that the change adds, or a program built from one.
    fn names_added_file(&self, word: &str) -> bool {
        let name = stem(Path::new(word.trim_matches(['"', '\'', ';', ')'])));
        let mut added = self.project.edits().filter(|edit| edit.old.is_none());
        !name.is_empty()
            && !word.starts_with('-')
            && !["true", "exit", "echo"].contains(&name)
            && added.any(|edit| stem(&edit.path) == name)
    }

    /// Whether `new` is the command `old`, with at most some added files listed after others of their kind.
    fn only_lists_more(&self, old: &str, new: &str) -> bool {
        let mut old_words = old.split_whitespace().peekable();
        let mut previous = "";
        for word in new.split_whitespace() {
            let is_kept = old_words.next_if_eq(&word).is_some();
            let kind = extension(Path::new(word));
            let is_listed = !previous.is_empty() && kind == extension(Path::new(previous));
            if !(is_kept || (is_listed && self.names_added_file(word))) {
                return false;
            }
            previous = word;
        }
        old_words.next().is_none() && old.lines().count() == new.lines().count()
    }
}

fn is_shell_script(path: &Path, text: &str) -> bool {
    match text.lines().next().and_then(|line| line.strip_prefix("#!")) {
        Some(line) => line.split([' ', '/']).any(programs::is_shell),
        None => ["", "sh", "bash"].contains(&extension(path)),
    }
}

fn matches(pattern: &str, path: &Path) -> bool {
    let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
    let glob = globset::GlobBuilder::new(pattern)
        .literal_separator(true)
        .build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
}

/// The values of an option, given as `--name value` or `--name=value`.
fn option_values<'w>(words: &'w [String], names: &[&str]) -> Vec<&'w str> {
    let mut values = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => values.push(value),
            None if names.contains(&word.as_str()) => {
                if let Some(value) = words.get(index + 1) {
                    values.push(value);
                }
            }
            _ => {}
        }
    }
    values
}

/// The words that are neither options nor the values of those in `with_values`.
fn operands<'w>(words: &'w [String], with_values: &[&str]) -> Vec<&'w str> {
    let mut found = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        if with_values.contains(&word.as_str()) {
            words.next();
        } else if !word.starts_with('-') {
            found.push(word.as_str());
        }
    }
    found
}

/// The folder that one of these options moves a program to.
fn folder_of(call: &Call, options: &[&str]) -> PathBuf {
    let named = option_values(&call.words, options).pop();
    let folder = named.and_then(|word| shell::resolve(&call.folder, word));
    folder.unwrap_or_else(|| call.folder.clone())
}
