//! The results of a check: keeping them, and running it again before anyone is blamed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use consort_engine::ToolError;
use consort_exec::Denial;
use consort_toolchains::{Report, TestId, TestResult};
use consort_tools::Workspace;
use consort_worktree::Snapshot;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{Gate, check::Check, execute::TimeLimit, slots::Slots};
use crate::lock;

/// One run of a check, or what several runs on the same files showed together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    pub report: Report,
    /// The end of its output.
    pub tail: String,
    /// What failed once, and then passed on the same files.
    pub flakes: Vec<String>,
    /// Whether another run would tell no more.
    pub is_confirmed: bool,
    #[serde(skip)]
    pub time: Duration,
    #[serde(skip)]
    pub denial: Option<Denial>,
    #[serde(skip)]
    pub refused: Vec<consort_exec::Endpoint>,
    /// The ports that the user was asked about during the run, each with whether they agreed.
    #[serde(skip)]
    pub asked_ports: Vec<(u16, bool)>,
}

/// The runs of one check.
#[derive(Default)]
pub(super) struct Runs {
    /// By the files' content. A change that lands is the next one's baseline, which therefore needs no run of its own.
    results: Mutex<HashMap<String, Arc<OnceCell<Arc<Run>>>>>,
    /// Held while a result is being confirmed, so that two who need it do not both run it.
    pub confirming: tokio::sync::Mutex<()>,
    pub time_limit: TimeLimit,
    pub slots: Slots,
}

/// What a check runs on.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// A copy that holds these files.
    Copy(&'a Snapshot),
    /// The user's own files.
    Project,
    /// A worker's copy as it is.
    Worker(&'a Arc<dyn Workspace>),
}

impl Runs {
    /// Has these files checked anew, so that one bad run is not held against a change twice.
    pub fn forget(&self, snapshot: &Snapshot) {
        lock(&self.results).remove(snapshot.content_id());
    }

    fn cell(&self, key: String) -> Arc<OnceCell<Arc<Run>>> {
        lock(&self.results).entry(key).or_default().clone()
    }

    fn store(&self, snapshot: &Snapshot, run: Arc<Run>) {
        let cell = Arc::new(OnceCell::from(run));
        lock(&self.results).insert(snapshot.content_id().to_owned(), cell);
    }
}

impl Gate {
    /// The whole check on these files. It runs once, however many ask.
    pub(super) async fn run_on(
        &self,
        check: &Check,
        snapshot: &Snapshot,
    ) -> Result<Arc<Run>, ToolError> {
        let key = snapshot.content_id().to_owned();
        self.run_once(check, snapshot, key).await
    }

    /// A run besides that of [`run_on`](Self::run_on), to compare it with.
    pub(super) async fn second_run_on(
        &self,
        check: &Check,
        snapshot: &Snapshot,
    ) -> Result<Arc<Run>, ToolError> {
        let key = format!("{} again", snapshot.content_id());
        self.run_once(check, snapshot, key).await
    }

    async fn run_once(
        &self,
        check: &Check,
        snapshot: &Snapshot,
        key: String,
    ) -> Result<Arc<Run>, ToolError> {
        let cell = check.runs.cell(key);
        let running = cell.get_or_try_init(async || {
            let run = self.run(check, Subject::Copy(snapshot), &[], false).await;
            run.map(Arc::new)
        });
        running.await.cloned()
    }

    /// Runs again what failed in `first` and not in `known`. Only what fails twice stays failed.
    ///
    /// The second run has the machine to itself, in case checks that ran side by side got in each other's way.
    pub(super) async fn confirm(
        &self,
        check: &Check,
        subject: Subject<'_>,
        first: Arc<Run>,
        known: &Report,
    ) -> Result<Arc<Run>, ToolError> {
        if first.report.is_green() || first.is_confirmed {
            return Ok(first);
        }
        let suspects: Vec<TestId> = first
            .report
            .failures()
            .map(|(id, _)| id.clone())
            .filter(|id| !fails(known, id))
            .collect();
        let mut again = self.run(check, subject, &suspects, true).await?;
        let is_partial = !suspects.is_empty() && ran(&again.report) < ran(&first.report);
        let mut run = if is_partial && suspects.iter().all(|id| fails(&again.report, id)) {
            Run::clone(&first)
        } else {
            // A test that passes alone may still fail after the others, which only a whole run can show.
            if is_partial {
                again = self.run(check, subject, &[], true).await?;
            }
            combine(&first, again)
        };
        run.is_confirmed = true;
        if !run.flakes.is_empty() {
            self.root().notice(&format!(
                "Flaky in `{}`: {}. That failed and then passed on the same files.",
                check.command,
                crate::text::list(&run.flakes)
            ));
        }
        let run = Arc::new(run);
        if let Subject::Copy(snapshot) = subject {
            check.runs.store(snapshot, run.clone());
        }
        Ok(run)
    }
}

pub(super) fn fails(report: &Report, id: &TestId) -> bool {
    matches!(report.tests.get(id), Some(TestResult::Failed(_)))
}

/// How many tests were not skipped.
fn ran(report: &Report) -> usize {
    report.passes().count() + report.failures().count()
}

/// Two whole runs on the same files as one, in which a test that passed in either has passed.
fn combine(first: &Run, mut second: Run) -> Run {
    if second.report.unfinished.is_some() {
        let is_first_whole = first.report.unfinished.is_none();
        return if is_first_whole {
            first.clone()
        } else {
            second
        };
    }
    for (id, result) in &mut second.report.tests {
        match (first.report.tests.get(id), &*result) {
            (Some(TestResult::Failed(_)), TestResult::Passed) => second.flakes.push(id.to_string()),
            (Some(TestResult::Passed), TestResult::Failed(_)) => {
                second.flakes.push(id.to_string());
                *result = TestResult::Passed;
            }
            _ => {}
        }
    }
    if first.report.unfinished.is_some() && second.flakes.is_empty() {
        second.flakes.push("the command as a whole".to_owned());
    }
    second
}
