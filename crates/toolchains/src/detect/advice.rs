//! Test commands for a model to type: quiet ones, with a form that runs a single test.

use std::path::{Path, PathBuf};

use super::{Folder, detect_check, node};

/// Each runner's words in a detected command, how they are best typed, and what follows those to run one test.
const RUNNERS: [(&str, &str, &str); 8] = [
    ("cargo test", "cargo test -q", "NAME"),
    ("-m pytest", "-m pytest -q", "FILE -k NAME"),
    ("-m unittest discover", "-m unittest discover", "-k NAME"),
    ("manage.py test", "manage.py test", "-k NAME"),
    ("go test", "go test", "-run NAME"),
    (
        "gradlew cleanTest test",
        "gradlew cleanTest test",
        "--tests NAME",
    ),
    ("mvn -B test", "mvn -B test", "-Dtest=CLASS#NAME"),
    ("exec rspec", "exec rspec", "FILE -e NAME"),
];

/// How to run a project's tests from its root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestCommands {
    /// All of them.
    pub all: String,
    /// One of them, with `FILE` and `NAME` to fill in. `None` for an unknown runner, and where there are several.
    pub one: Option<String>,
}

/// The commands for the project at `root`, from [`detect_check`]. Nothing is run to find them.
pub fn detect_test_commands(root: &Path) -> Option<TestCommands> {
    let mut all = detect_check(root)?;
    let mut one = None;
    let is_simple = !all.contains([';', '(']);
    for (words, quiet, selection) in RUNNERS {
        if all.contains(words) {
            all = all.replace(words, quiet);
            one = Some(format!("{all} {selection}"));
            // `cargo test` also holds the words of `go test`.
            break;
        }
    }
    if all.ends_with(" run test") {
        let top = Folder {
            root,
            path: PathBuf::new(),
        };
        one = node::one_test(&top, &all);
    }
    if !is_simple {
        one = None;
    }
    Some(TestCommands { all, one })
}
