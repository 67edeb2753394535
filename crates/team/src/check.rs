//! The command that decides whether a change may be merged.

use std::{
    collections::{BTreeSet, HashMap},
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use consort_engine::{Context, ToolError};
use consort_exec::{Invocation, Status};
use consort_policy::{Access, Confinement, Mode};
use consort_tools::{Workbench, describe_outcome, sandbox};
use consort_worktree::{Snapshot, detect_check, failures};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::{Team, blocking, lock};

const LONGEST_CHECK: Duration = Duration::from_secs(30 * 60);
const OUTPUT_BYTES: usize = 6000;

#[derive(Default)]
pub(crate) struct Checks {
    /// How each command may run, once that has been settled with the user.
    allowed: tokio::sync::Mutex<HashMap<String, Confinement>>,
    /// By command and content. A change that lands is the next one's baseline, which so costs nothing.
    results: Mutex<HashMap<(String, String), SharedRun>>,
}

type SharedRun = Arc<OnceCell<Run>>;

#[derive(Clone)]
pub(crate) struct Check {
    pub command: String,
    confinement: Confinement,
}

/// One run of a check.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub passed: bool,
    failures: Option<BTreeSet<String>>,
    output: String,
}

/// What a check says of a change. The texts are for a model.
#[derive(Clone)]
pub(crate) enum Judgement {
    Good(String),
    Bad(String),
    /// The check failed before the change too, and the two failures cannot be compared.
    Unclear(String),
}

impl Team {
    /// The user's check, else the project's test command.
    pub(crate) fn check_command(&self) -> Option<String> {
        let command = self
            .settings
            .check
            .clone()
            .or_else(|| detect_check(self.settings.bench.project.root()));
        command.filter(|command| !command.trim().is_empty())
    }

    /// `None` if there is no check. An error means that it may not be run.
    pub(crate) async fn check(&self, context: &Context) -> Result<Option<Check>, ToolError> {
        let (bench, given) = (&self.settings.bench, &self.settings.check);
        let Some(command) = self.check_command() else {
            return Ok(None);
        };
        let mut allowed = self.checks.allowed.lock().await;
        let confinement = match allowed.get(&command) {
            Some(confinement) => *confinement,
            // Naming a check is consent to run it, though not to run it unconfined.
            None if given.is_some()
                && bench.policy.mode() == Mode::Ask
                && bench.shell.sandbox_support().is_ok() =>
            {
                Confinement::Project
            }
            None => {
                context
                    .permit(&Access::Command {
                        command: command.clone(),
                        cwd: bench.project.root().to_owned(),
                        unsandboxed: false,
                    })
                    .await?
            }
        };
        allowed.insert(command.clone(), confinement);
        Ok(Some(Check {
            command,
            confinement,
        }))
    }

    /// Judges the files of `merged` against those of `base`, each in a tree of its own.
    pub(crate) async fn judge(
        &self,
        check: Option<&Check>,
        base: &Snapshot,
        merged: &Snapshot,
        context: &Context,
    ) -> Result<Judgement, ToolError> {
        let Some(check) = check else {
            return Ok(Judgement::Good(
                "It is unchecked, because the project has no test command and none was given."
                    .to_owned(),
            ));
        };
        let after = self.run_on(check, merged, context).await?;
        let before = if after.passed {
            None
        } else {
            Some(self.run_on(check, base, context).await?)
        };
        Ok(check.compare(before.as_ref(), &after))
    }

    async fn run_on(
        &self,
        check: &Check,
        snapshot: &Snapshot,
        context: &Context,
    ) -> Result<Run, ToolError> {
        let cell = lock(&self.checks.results)
            .entry((check.command.clone(), snapshot.content_id().to_owned()))
            .or_default()
            .clone();
        let running = cell.get_or_try_init(async || {
            let (trees, snapshot) = (self.require_trees().await?, snapshot.clone());
            let tree = blocking(move || trees.check_tree(&snapshot)).await?;
            let bench = Arc::new(self.bench_in(&tree)?);
            let run = check.run(&bench, context).await;
            bench.close().await;
            run
        });
        running.await.cloned()
    }

    /// Results depend on installed dependencies too, which may have changed since.
    pub(crate) fn forget_checks(&self) {
        lock(&self.checks.results).clear();
    }
}

impl Check {
    pub async fn run(&self, bench: &Arc<Workbench>, context: &Context) -> Result<Run, ToolError> {
        let (site, allowed) = (bench.clone(), self.confinement);
        let (shell, confinement) = blocking(move || sandbox(&site, allowed, Vec::new())).await?;
        let (command, cwd, owner) = (
            self.command.clone(),
            bench.project.root().to_owned(),
            "#check".to_owned(),
        );
        let invocation = Invocation {
            command,
            cwd,
            owner,
            timeout: Some(LONGEST_CHECK),
            background: false,
            environment: consort_exec::Environment::Unattended,
            confinement,
        };
        // A check that prints nothing is no silence of the agent that waits for it.
        let waiting = async {
            context.wait(pending::<()>()).await;
            pending().await
        };
        let outcome = tokio::select! {
            outcome = shell.run(invocation, context.stop(), |_, _| {}) => outcome,
            never = waiting => never,
        };
        let outcome = outcome.map_err(|error| format!("The check did not run: {error}"))?;
        shell.end_owner("#check").await;
        let text = match outcome.status {
            Status::Stopped => return Err(ToolError::Stopped),
            Status::Running => format!(
                "{}\n{}\nStopped after {} minutes.",
                outcome.stdout,
                outcome.stderr,
                LONGEST_CHECK.as_secs() / 60
            ),
            Status::Exited(_) | Status::Signalled(_) => describe_outcome(&outcome).text,
        };
        let spilled = outcome
            .spill
            .as_ref()
            .and_then(|path| std::fs::read(path).ok());
        let whole = spilled.map_or_else(
            || format!("{}\n{}", outcome.stdout, outcome.stderr),
            |bytes| String::from_utf8_lossy(&bytes).into_owned(),
        );
        let output =
            text[text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_BYTES))..].to_owned();
        Ok(Run {
            passed: outcome.status == Status::Exited(0),
            failures: failures(&whole).filter(|_| outcome.status != Status::Running),
            output,
        })
    }

    /// `before` is needed only if `after` failed.
    pub fn compare(&self, before: Option<&Run>, after: &Run) -> Judgement {
        let (command, output) = (&self.command, &after.output);
        let names = |names: &mut dyn Iterator<Item = &String>| {
            names.take(20).cloned().collect::<Vec<_>>().join(", ")
        };
        let earlier = match before.filter(|before| !before.passed) {
            _ if after.passed => return Judgement::Good(format!("`{command}` passes.")),
            None => {
                // The end of a long output need not name them.
                let failing = after
                    .failures
                    .as_ref()
                    .map(|all| format!("\nFailing: {}.", names(&mut all.iter())));
                let failing = failing.unwrap_or_default();
                return Judgement::Bad(format!(
                    "`{command}` fails with this change, and passes without it:\n{output}{failing}"
                ));
            }
            Some(before) => &before.failures,
        };
        match (earlier, &after.failures) {
            (Some(old), Some(new)) if new.is_subset(old) => Judgement::Good(format!(
                "`{command}` has no new failure. These failed before too: {}.",
                names(&mut new.iter())
            )),
            (Some(old), Some(new)) => Judgement::Bad(format!(
                "`{command}` has new failures with this change: {}.\n{output}",
                names(&mut new.difference(old))
            )),
            (Some(_), None) => Judgement::Bad(format!(
                "With this change `{command}` no longer runs to its end:\n{output}"
            )),
            (None, _) => Judgement::Unclear(format!(
                "`{command}` fails with and without this change, and the failures cannot be compared:\n{output}"
            )),
        }
    }
}
