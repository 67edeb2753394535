//! The log to which every hook appends, one JSON object a line.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::findings::Findings;
use crate::{TestResult, report::SUBTEST};

const LOG: &str = "events.jsonl";

/// The log's first line. A log without it was deleted or emptied, and has lost events.
const HEADER: &str = "consort test events\n";

pub(super) fn create_log(folder: &Path) -> io::Result<()> {
    fs::write(folder.join(LOG), HEADER)
}

#[derive(Deserialize)]
struct Line {
    run: String,
    #[serde(flatten)]
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    Start {
        runner: String,
    },
    Test(Test),
    Problem {
        message: String,
    },
    /// `status` is the runner's own, before any masking.
    End {
        status: i32,
        #[serde(default)]
        tests: usize,
    },
    /// The whole command ended.
    Exit {
        status: i32,
    },
}

#[derive(Deserialize)]
struct Test {
    file: PathBuf,
    name: String,
    result: Verdict,
    message: String,
    /// The numbers of its subtests that failed.
    #[serde(default)]
    subtests: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

/// One start of one runner.
pub(super) struct Run {
    pub id: String,
    pub runner: String,
    /// `None` if it never reported its end.
    pub status: Option<i32>,
    folder: PathBuf,
    tests: Vec<Test>,
    problems: Vec<String>,
}

impl Run {
    /// One of the files that a shim kept for this run, or nothing.
    pub fn file(&self, name: &str) -> String {
        let bytes = fs::read(self.folder.join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Where a shim was started.
    pub fn directory(&self) -> PathBuf {
        PathBuf::from(self.file("directory").trim_end_matches('\n'))
    }

    pub fn read_events(&self, findings: &mut Findings) {
        for test in &self.tests {
            let result = match test.result {
                Verdict::Passed => TestResult::Passed,
                Verdict::Failed => TestResult::Failed(test.message.clone()),
                Verdict::Skipped => TestResult::Skipped,
            };
            findings.test(findings.place(&test.file), &test.name, result);
            // Named apart, so that an old failure of one does not excuse a new failure of another.
            for number in &test.subtests {
                let name = format!("{}{SUBTEST}{number}", test.name);
                let result = TestResult::Failed(test.message.clone());
                findings.test(findings.place(&test.file), &name, result);
            }
        }
        for problem in &self.problems {
            findings.problem(problem);
        }
    }
}

#[derive(Default)]
pub(super) struct Log {
    /// In the order of their starts.
    pub runs: Vec<Run>,
    /// The exit status of the user's command.
    pub status: Option<i32>,
    pub is_damaged: bool,
}

impl Log {
    pub fn read(folder: &Path) -> Self {
        let bytes = fs::read(folder.join(LOG)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let mut log = Self::default();
        let Some(lines) = text.strip_prefix(HEADER) else {
            log.is_damaged = true;
            return log;
        };
        let mut positions = HashMap::new();
        for line in lines.lines() {
            let Ok(Line { run: id, event }) = serde_json::from_str(line) else {
                log.is_damaged = true;
                continue;
            };
            let run = positions.get(&id).and_then(|&at| log.runs.get_mut(at));
            match (event, run) {
                (Event::Exit { status }, None) => log.status = Some(status),
                (Event::Start { runner }, None) => {
                    positions.insert(id.clone(), log.runs.len());
                    log.runs.push(Run {
                        folder: folder.join("runs").join(&id),
                        id,
                        runner,
                        status: None,
                        tests: Vec::new(),
                        problems: Vec::new(),
                    });
                }
                (Event::Test(test), Some(run)) => run.tests.push(test),
                (Event::Problem { message }, Some(run)) => run.problems.push(message),
                (Event::End { status, tests }, Some(run)) => {
                    run.status = Some(status);
                    log.is_damaged |= tests != run.tests.len();
                }
                _ => log.is_damaged = true,
            }
        }
        log
    }
}
