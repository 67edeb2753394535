//! A small project on which a command is run under a recorder.

use std::{fs, path::Path, process::Command};

use consort_toolchains::{Recorder, RecorderSettings, Report, TestId, TestResult};
use tempfile::TempDir;

pub struct Sample {
    root: TempDir,
}

impl Sample {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let sample = Self {
            root: TempDir::new().unwrap(),
        };
        for (path, text) in files {
            sample.write(path, text);
        }
        sample
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn run(&self, command: &str) -> Report {
        self.run_with(command, true, &[])
    }

    /// Runs only the tests with these ids, each written as `place::name`.
    pub fn run_only(&self, command: &str, ids: &[&str]) -> Report {
        let mut only = Vec::new();
        for id in ids {
            let (place, name) = id.split_once("::").unwrap();
            only.push(TestId {
                place: place.into(),
                name: name.into(),
            });
        }
        self.run_with(command, true, &only)
    }

    pub fn run_with(&self, command: &str, keep_going: bool, only: &[TestId]) -> Report {
        // The folder's name has to survive the shell, NODE_OPTIONS and TOML.
        let folder = TempDir::with_prefix("it's a record").unwrap();
        let recorder = Recorder::new(RecorderSettings {
            command,
            root: self.root(),
            folder: folder.path(),
            keep_going,
            only,
        })
        .unwrap();
        let ran = Command::new("bash")
            .args(["-c", &format!("exec 2>&1; {}", recorder.command())])
            .current_dir(self.root())
            .env_remove("CARGO_TARGET_DIR")
            .output()
            .unwrap();
        let output = String::from_utf8_lossy(&ran.stdout);
        println!("$ {command}\n{output}");
        let report = recorder.finish(ran.status.code(), &output);
        if report.is_green() {
            assert!(ran.status.success(), "a failed command read as green");
        }
        report
    }
}

/// A line for each test, such as `pass tests/test_a.py::test_sum`.
pub fn results(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for (id, result) in &report.tests {
        let word = match result {
            TestResult::Passed => "pass",
            TestResult::Failed(_) => "FAIL",
            TestResult::Skipped => "skip",
        };
        lines.push(format!("{word} {id}"));
    }
    lines
}

#[track_caller]
pub fn assert_whole(report: &Report, expected: &[&str]) {
    assert_eq!(report.unfinished, None);
    assert_eq!(results(report), expected);
}

#[track_caller]
pub fn assert_unfinished(report: &Report, cause: &str) {
    let reason = report.unfinished.as_deref().unwrap_or("it ran to its end");
    assert!(reason.contains(cause), "expected {cause:?}, but: {reason}");
}

/// Checks the message of the failing test with this name.
#[track_caller]
pub fn assert_message(report: &Report, name: &str, parts: &[&str]) {
    let (_, message) = report.failures().find(|(id, _)| id.name == name).unwrap();
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
    let temporary = std::env::temp_dir().join(".tmp");
    assert!(!message.contains(temporary.to_str().unwrap()), "{message}");
    assert!(message.len() <= 1500, "{message}");
}
