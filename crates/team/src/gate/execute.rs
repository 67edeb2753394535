//! One run of a check: in a fresh copy here or on a runner, in a worker's copy, or in the user's files.

use std::{sync::Arc, time::Duration};

use consort_engine::ToolError;
use consort_exec::Status;
use consort_policy::Redactor;
use consort_runner::{Files, Role, Runner};
use consort_toolchains::{TestId, TestResult, without_passing_lines};
use consort_tools::{CallContext, CheckOutcome, RunnerWorkspace, Workspace};
use consort_worktree::Snapshot;
use tokio::{sync::watch, time::Instant};

use super::{
    Gate,
    check::Check,
    runs::{Run, Subject},
    slots::Meter,
};
use crate::{blocking, lock, off_thread, setup::SetupError};

const MAX_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const MIN_TIME_LIMIT: Duration = Duration::from_secs(5 * 60);
/// Once the suite's length is known, a change that makes it hang is stopped after this many lengths.
const TIME_LIMIT_IN_LENGTHS: u32 = 10;
const TAIL_BYTES: usize = 3000;

/// How long a run of one check may take, judged by the longest run that came to its end.
#[derive(Default)]
pub(super) struct TimeLimit {
    longest: watch::Sender<Option<Duration>>,
}

impl TimeLimit {
    fn learn(&self, time: Duration) {
        self.longest
            .send_modify(|longest| *longest = (*longest).max(Some(time)));
    }

    /// Returns once a run has taken too long. Its time starts anew whenever it has had to wait for a pod.
    async fn passed(&self, mut is_preparing: watch::Receiver<bool>) {
        loop {
            let is_running = !*is_preparing.borrow_and_update();
            tokio::select! {
                biased;
                Ok(()) = is_preparing.changed() => {}
                () = self.passed_from_now(), if is_running => return,
                else => return std::future::pending().await,
            }
        }
    }

    /// Another run that ends meanwhile can bring this forward.
    async fn passed_from_now(&self) {
        let began = Instant::now();
        let mut longest = self.longest.subscribe();
        loop {
            let limit = match *longest.borrow_and_update() {
                Some(longest) => {
                    (longest * TIME_LIMIT_IN_LENGTHS).clamp(MIN_TIME_LIMIT, MAX_TIME_LIMIT)
                }
                None => MAX_TIME_LIMIT,
            };
            let waiting = tokio::time::timeout_at(began + limit, longest.changed());
            if waiting.await.is_err() {
                return;
            }
        }
    }
}

/// Where a check runs.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// In a copy, which is on the runner if there is one.
    Copy,
    Project,
    /// In the project's own pod, as in an evaluation.
    ProjectOnRunner,
}

struct Measured {
    run: Run,
    /// `None` unless it was a whole run that came to its end.
    processor_time: Option<Duration>,
}

impl Gate {
    /// One run. If `only` is not empty, the other tests may be left out.
    pub(super) async fn run(
        &self,
        check: &Check,
        subject: Subject<'_>,
        only: &[TestId],
        is_exclusive: bool,
    ) -> Result<Run, ToolError> {
        let home = &self.team.settings.workspace;
        // A server on the user's machine, such as a database, is the same one for every copy.
        let has_ports =
            !home.policy.host_ports().is_empty() || !lock(&self.checks.ports).is_empty();
        if has_ports && self.team.runner().is_none() {
            check.runs.slots.serialise();
        }
        let _slot = check.runs.slots.take(is_exclusive).await;
        let measured = match subject {
            Subject::Copy(snapshot) => {
                return match self.team.runner() {
                    Some(runner) => Box::pin(self.run_in_pod(runner, check, snapshot, only)).await,
                    None => Box::pin(self.run_in_copy(check, snapshot, only)).await,
                };
            }
            Subject::Worker(workspace) => {
                self.execute(check, workspace.clone(), only, Place::Copy)
                    .await?
            }
            Subject::Project => match self.team.settings.remote_copy.clone() {
                Some(copy) => {
                    let workspace = RunnerWorkspace::new(home.clone(), copy);
                    self.execute(check, workspace, only, Place::ProjectOnRunner)
                        .await?
                }
                None => {
                    self.execute(check, home.clone(), only, Place::Project)
                        .await?
                }
            },
        };
        Ok(measured.run)
    }

    async fn run_in_pod(
        &self,
        runner: &Runner,
        check: &Check,
        snapshot: &Snapshot,
        only: &[TestId],
    ) -> Result<Run, ToolError> {
        let team = &self.team;
        let home = team.settings.workspace.clone();
        let files = Files::Snapshot(snapshot.clone());
        let workspace = team.workspace_on(runner, home, files, Role::Check).await?;
        let measured = self.execute(check, workspace, only, Place::Copy).await?;
        Ok(measured.run)
    }

    async fn run_in_copy(
        &self,
        check: &Check,
        snapshot: &Snapshot,
        only: &[TestId],
    ) -> Result<Run, ToolError> {
        let meter = Meter::start();
        let trees = self.team.require_trees().await?;
        let files = snapshot.clone();
        let tree = blocking(move || trees.check_tree(&files)).await?;
        let workspace = Arc::new(self.team.workspace_in(&tree)?);
        let root = self.root();
        let result = match self
            .team
            .set_up_check(&tree, &workspace, snapshot, &root)
            .await
        {
            Ok(()) => {
                self.execute(check, workspace.clone(), only, Place::Copy)
                    .await
            }
            Err(SetupError::Broken(reason)) => {
                let mut run = Run::default();
                run.report.unfinished = Some(root.redactor().redact(&reason).into_owned());
                Ok(Measured {
                    run,
                    processor_time: None,
                })
            }
            Err(SetupError::Unavailable(reason)) => Err(reason.into()),
            Err(SetupError::Stopped) => Err(ToolError::Stopped),
        };
        workspace.close().await;
        let Measured {
            run,
            processor_time,
        } = result?;
        if let Some(processor_time) = processor_time {
            // Making a copy ready is work for the machine too.
            let preparation = meter.elapsed().saturating_sub(run.time);
            check.runs.slots.learn(&meter, processor_time + preparation);
        }
        Ok(run)
    }

    /// In a copy, failing tests do not stop the command's later steps. In the user's files, such a step may do something
    /// that must wait for green tests.
    async fn execute(
        &self,
        check: &Check,
        workspace: Arc<dyn Workspace>,
        only: &[TestId],
        place: Place,
    ) -> Result<Measured, ToolError> {
        let root = self.root();
        let confinement = match check.confinement_in_pods {
            Some(confinement) if place != Place::Project => confinement,
            _ => self.confinement_here(check, &root).await?,
        };
        let request = consort_tools::Check {
            command: check.command.clone(),
            only: only.to_vec(),
            keep_going: place == Place::Copy,
            confinement,
            ports: lock(&self.checks.ports).clone(),
            may_ask: check.take_right_to_ask(),
        };
        let stop = root.stop().child_token();
        let mut call = CallContext::from(root.clone()).with_stop(stop.clone());
        let is_preparing = call.watch_preparing();
        let mut running = workspace.run_check(request, call);
        let mut has_hung = false;
        let outcome = tokio::select! {
            outcome = &mut running => outcome?,
            () = check.runs.time_limit.passed(is_preparing) => {
                has_hung = true;
                stop.cancel();
                running.await?
            }
        };
        tracing::debug!(status = ?outcome.status, time = ?outcome.time, has_hung, "a check has ended");
        let was_interrupted = root.stop().is_cancelled() || !has_hung;
        if outcome.status == Status::Stopped && was_interrupted {
            return Err(ToolError::Stopped);
        }

        // The timeline shows the command itself, without the checkpoint or the set-up before it.
        let began_ms = consort_common::now_ms().saturating_sub(outcome.time.as_millis() as u64);
        let processor_time = outcome.processor_time;
        let context = root.clone();
        let run = off_thread(move || redacted_run(outcome, &context.redactor())).await?;
        root.time_check(&check.command, began_ms, run.report.is_green());
        let is_whole = only.is_empty() && run.report.unfinished.is_none();
        if !is_whole {
            return Ok(Measured {
                run,
                processor_time: None,
            });
        }
        check.runs.time_limit.learn(run.time);
        Ok(Measured {
            run,
            processor_time,
        })
    }
}

/// What a run showed, without secrets. One that was stopped has passed its time limit.
fn redacted_run(outcome: CheckOutcome, redactor: &Redactor) -> Run {
    let mut report = outcome.report;
    let has_hung = outcome.status == Status::Stopped;
    if has_hung {
        let minutes = outcome.time.as_secs() / 60;
        report.unfinished = Some(format!("It was stopped after {minutes} minutes."));
    }
    for result in report.tests.values_mut() {
        if let TestResult::Failed(message) = result {
            redactor.redact_in_place(message);
        }
    }
    if let Some(reason) = &mut report.unfinished {
        redactor.redact_in_place(reason);
    }
    // Cutting first could leave part of a secret, which the redactor would not know.
    let output = redactor.redact(outcome.output.trim());
    let output = without_passing_lines(&output).map_or(output, Into::into);
    let start = output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES));
    let tail = match output[start..].split_once('\n') {
        Some((_, whole_lines)) if start > 0 => whole_lines,
        _ => &output[start..],
    };
    Run {
        report,
        tail: tail.to_owned(),
        flakes: Vec::new(),
        is_confirmed: has_hung,
        time: outcome.time,
        denial: outcome.denial,
        refused: outcome.refused,
        asked_ports: outcome.asked_ports,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn waiting_for_a_pod_does_not_count_toward_the_time_limit() {
        let wait = MAX_TIME_LIMIT * 3;
        let before_the_loss = MAX_TIME_LIMIT / 2;
        let (preparing, is_preparing) = watch::channel(false);
        let run = async {
            tokio::time::sleep(before_the_loss).await;
            preparing.send_replace(true);
            tokio::time::sleep(wait).await;
            preparing.send_replace(false);
        };
        let began = Instant::now();

        let limit = TimeLimit::default();
        let passed = async {
            limit.passed(is_preparing).await;
            began.elapsed()
        };
        let ((), time) = tokio::join!(run, passed);

        assert_eq!(
            time.as_secs(),
            (before_the_loss + wait + MAX_TIME_LIMIT).as_secs()
        );
    }
}
