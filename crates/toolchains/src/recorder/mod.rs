//! Wraps a test command so that its runners report each test, and reads what they left.
//!
//! The command itself is not parsed, since runners hide behind package scripts, `make` and shell scripts. Hooks reach
//! them through the environment instead (see `assets`), and append to one event log.

// Tried with pytest 9.2 (with and without xdist), Python 3.11, Django 5.2, Vitest 2.1, 3.2 and 4.1,
// Jest 30.5, Mocha 10.4 and 12.0, Node.js 20 and 22, Cargo 1.95, nextest 0.9, Go 1.26 and CTest
// 4.4. Maven, Gradle and TAP have been tried only on model-written samples.
// A rerun can be narrowed to files for the JavaScript runners, and to tests for pytest (not under
// xdist), unittest (not under Django's `--parallel`), Cargo, nextest, Go (top-level) and CTest.
// Tests run in the runner's process, so code that sets out to forge a report can do so.

mod events;
mod findings;
mod go;
mod install;
mod junit;
mod libtest;
mod tap;

use std::{
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{Report, TestId};
use events::{Log, Run};
use findings::{Findings, error_excerpt, last_error};

/// What to run, and where.
#[derive(Clone, Copy, Debug)]
pub struct RecorderSettings<'a> {
    /// Any bash text, to be run by `bash -c` at `root`.
    pub command: &'a str,
    /// The project, or a copy of it.
    pub root: &'a Path,
    /// An empty private folder outside the project, which the command can write at this same path.
    pub folder: &'a Path,
    /// Makes known runners run all their tests and then exit with 0, so that the command's later steps run too. The
    /// whole command still fails. Without this, it behaves as it was written, and any failure leaves it unfinished.
    pub keep_going: bool,
    /// If not empty, a hint to run only these tests or their files. More may run.
    pub only: &'a [TestId],
}

/// Records one run of a test command. It runs nothing itself.
///
/// ```no_run
/// # use consort_toolchains::{Recorder, RecorderSettings};
/// # let root = std::path::Path::new(".");
/// # let folder = std::path::Path::new("/tmp/empty");
/// let settings = RecorderSettings { command: "npm test", root, folder, keep_going: true, only: &[] };
/// let recorder = Recorder::new(settings)?;
/// let ran = std::process::Command::new("bash").args(["-c", recorder.command()]).current_dir(root).output()?;
/// let report = recorder.finish(ran.status.code(), &String::from_utf8_lossy(&ran.stdout));
/// println!("{} tests passed", report.passes().count());
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct Recorder {
    command: String,
    root: PathBuf,
    folder: PathBuf,
    keep_going: bool,
    /// By the file system's clock, which lags the system's.
    started: SystemTime,
}

impl Recorder {
    /// Writes the hooks into the settings' folder.
    pub fn new(settings: RecorderSettings<'_>) -> io::Result<Self> {
        Ok(Self {
            command: install::install(&settings)?,
            root: settings.root.to_owned(),
            folder: settings.folder.to_owned(),
            keep_going: settings.keep_going,
            started: settings.folder.metadata()?.modified()?,
        })
    }

    /// Bash text to run in place of the user's command.
    pub fn command(&self) -> &str {
        &self.command
    }

    /// Reads the results. `exit_code` is `None` if the command was killed or timed out, and `output` is both of its
    /// streams, without escape codes.
    pub fn finish(self, exit_code: Option<i32>, output: &str) -> Report {
        let mut findings = Findings::new(&self.root);
        if exit_code.is_none() {
            findings.problem("the command was stopped before its end");
        }
        let log = Log::read(&self.folder);
        for run in &log.runs {
            self.read_run(run, &log, output, &mut findings);
        }
        let has_files = junit::read_written(&self.root, self.started, &mut findings);
        // Beside a real report, TAP is either a second copy of it or something that a test printed.
        if log.runs.is_empty() && !has_files {
            tap::read(output, &mut findings);
        }
        if let Some(exit_code) = exit_code {
            check_exit(exit_code, &log, output, &mut findings);
        }
        findings.into_report()
    }

    fn read_run(&self, run: &Run, log: &Log, output: &str, findings: &mut Findings) {
        let before = findings.mark();
        match run.runner.as_str() {
            "libtest" => libtest::read_binary(run, findings),
            "rustdoc" => libtest::read_doctests(run, findings),
            "go test" => go::read(run, output, findings),
            "ctest" => junit::read_ctest(run, findings),
            "meson" => junit::read_meson(run, findings),
            "nextest" => junit::read_nextest(run, findings),
            _ => run.read_events(findings),
        }
        let runner = &run.runner;
        if findings.has_problem_since(before) {
            return;
        }
        let Some(status) = run.status else {
            findings.problem(format!(
                "{runner} started, and exited before its end\n{}",
                last_error(output)
            ));
            return;
        };
        if status == 0 {
            return;
        }
        let has_failed_part = log
            .runs
            .iter()
            .any(|part| part.status != Some(0) && part.file("parent").trim() == run.id);
        if !has_failed_part && !findings.has_failure_since(before) {
            let excerpt = error_excerpt(output);
            findings.problem(format!(
                "{runner} exited with status {status}, though no test failed: {excerpt}"
            ));
        } else if !self.keep_going && log.status == Some(0) {
            // The user's command hides the status, as `pytest | tail` does.
            findings.problem(format!("{runner} failed, and may have stopped early"));
        }
    }
}

/// Only a command whose own status is 0 is known to have run all of its steps.
fn check_exit(exit_code: i32, log: &Log, output: &str, findings: &mut Findings) {
    let status = log.status.unwrap_or(exit_code);
    if status != 0 {
        findings.problem(format!(
            "the command exited with status {status}\n{}",
            last_error(output)
        ));
    } else if log.status.is_none() || log.is_damaged {
        findings.problem("the record of the tests was lost or damaged");
    } else if exit_code != 0 && findings.is_green() {
        findings.problem("a test runner failed, and reported no failing test");
    }
}
