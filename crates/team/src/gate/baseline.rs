//! The check on the files as they are before any change. It runs beside the workers, so that trouble shows early.

use std::{path::PathBuf, sync::Arc};

use consort_common::{
    LogError,
    text::{count, one_line},
};
use consort_engine::ToolError;
use consort_exec::Denial;
use consort_policy::Access;
use consort_protocol::AgentId;
use consort_toolchains::Report;

use super::{
    Gate,
    check::{Baseline, Check},
    ledger::Record,
    runs::Run,
    verdict::{Standing, describe_failure, standing},
};
use crate::{lock, off_thread, text::list};

const CAUSE_CHARS: usize = 300;

impl Gate {
    /// Tells a root agent that has workers how their changes are checked, and starts the baseline.
    pub(super) async fn brief_coordinator(self: &Arc<Self>) {
        let root = self.root();
        let tools = &root.definition().tool_names;
        if root.is_read_only() || !tools.iter().any(|name| name == "Task") {
            return;
        }
        self.choose_check().await;
        let Some(command) = self.team.check_command() else {
            self.inform("The check: there is none, so changes are merged unchecked.");
            return;
        };
        self.inform(&format!("The check is `{command}`."));
        // If the check needs approval, the question waits until there is a worker.
        let gate = self.clone();
        self.spawn(async move {
            if gate.unasked_confinement(&command, &root).is_some() {
                gate.baseline().await;
            }
        });
    }

    /// An agent is about to make a change in a copy.
    pub async fn expect_change(self: &Arc<Self>, agent: &AgentId) -> Result<(), ToolError> {
        self.retract(agent).await;
        self.detect().await;
        self.start_baseline_soon();
        let is_first = self.ledger.facts().branches.is_empty();
        let is_named = lock(&self.team.check).is_some();
        if is_first && !is_named && self.team.check_command().is_none() {
            self.root().notice(
                "No test command was found, so changes will land unchecked. Name one with --check or /check.",
            );
        }
        if !self.ledger.facts().branches.contains_key(agent) {
            let branch = self.checked_out_branch().await?;
            self.ledger.record(Record::Branch(agent.clone(), branch));
        }
        Ok(())
    }

    pub(super) fn start_baseline_soon(self: &Arc<Self>) {
        let gate = self.clone();
        self.spawn(async move { gate.baseline().await });
    }

    /// Runs the baseline once. If it cannot run, the first change to be judged meets the same error, and reports it.
    async fn baseline(&self) {
        if !matches!(self.team.trees().await, Ok(Some(_))) {
            return;
        }
        let Ok(Some(check)) = self.check().await else {
            return;
        };
        {
            let mut baseline = lock(&check.baseline);
            if *baseline != Baseline::Due {
                return;
            }
            *baseline = Baseline::Running;
        }
        if let Err(error) = self.run_baseline(&check).await {
            tracing::debug!(?error, "the baseline did not run");
        }
        *lock(&check.baseline) = Baseline::Done;
        self.inbox.wake();
    }

    async fn run_baseline(&self, check: &Arc<Check>) -> Result<(), ToolError> {
        let files = self.snapshot().await?;
        let first = self.run_on(check, &files).await?;
        let granted = first
            .asked_ports
            .iter()
            .filter(|(_, is_granted)| *is_granted);
        let granted: Vec<u16> = granted.map(|(port, _)| *port).collect();
        if !granted.is_empty() {
            // Runs that began meanwhile were refused the port.
            lock(&self.checks.ports).extend(granted);
            self.team.recheck();
            return Ok(());
        }
        if let Some(Denial::HostPort(port)) = first.denial
            && !first.asked_ports.contains(&(port, false))
            && self.team.runner().is_none()
            && !first.report.is_green()
            && self.is_current(Some(check))
            && !lock(&self.checks.ports).contains(&port)
        {
            self.root().notice(&format!(
                "`{}` fails before any change. It seems to need port {port} of this machine.",
                check.command
            ));
            if self.root().permit(&Access::Port(port)).await.is_ok() {
                lock(&self.checks.ports).push(port);
                self.team.recheck();
                return Ok(());
            }
        }
        let run = self.confirmed_on(check, &files, &Report::default()).await?;
        if !self.is_current(Some(check)) {
            return Ok(());
        }
        self.forget_fixed(&run.report);
        let command = &check.command;
        tracing::debug!(
            is_green = run.report.is_green(),
            tests = run.report.tests.len(),
            "the baseline has run"
        );
        if run.report.is_green() {
            self.inform(&format!("The check `{command}` passes before any change."));
            return Ok(());
        }
        self.inform(&format!(
            "The check `{command}` fails before any change. Changes that leave these failures wait, and land \
             together once it passes, or once the user accepts the failures.\n{}",
            describe_failure(&run, None)
        ));
        let notice = self.explain(command, &run).await;
        self.root().notice(&notice);
        Ok(())
    }

    /// Explains to the user why the check fails before any change.
    async fn explain(&self, command: &str, run: &Run) -> String {
        let report = &run.report;
        let failing: Vec<_> = report.failures().map(|(id, _)| id.clone()).collect();
        let mut lines = vec![if failing.is_empty() {
            format!("`{command}` fails before any change.")
        } else {
            format!(
                "`{command}` fails before any change, in {} of {}: {}.",
                failing.len(),
                count(report.tests.len(), "test"),
                list(&failing)
            )
        }];
        if let Some(reason) = &report.unfinished {
            lines.push(one_line(reason, CAUSE_CHARS));
        }
        if let Some((_, message)) = report.failures().next() {
            lines.push(format!(
                "The first says: {}",
                one_line(message, CAUSE_CHARS)
            ));
        } else if let Some(last) = run.tail.lines().last() {
            lines.push(format!("It ends: {}", one_line(last, CAUSE_CHARS)));
        }
        if let Some(cause) = self.likely_cause(run).await {
            lines.push(cause);
        }
        let is_accepted = matches!(standing(report, report), Standing::StillRed(_))
            && self.are_accepted(&failing);
        lines.push(if is_accepted {
            "You have accepted these failures.".to_owned()
        } else {
            "To check with another command, use /check or --check.".to_owned()
        });
        lines.join("\n")
    }

    async fn likely_cause(&self, run: &Run) -> Option<String> {
        let project = &self.team.settings.workspace.project;
        let grant = |rule: String| format!("Grant it with /allow {rule}, or --allow '{rule}'.");
        if run.denial.is_none()
            && let Some(endpoint) = run.refused.first()
        {
            return Some(format!(
                "Likely cause: the sandbox refused a connection to {endpoint}. {}",
                grant(format!("Network({endpoint})"))
            ));
        }
        match &run.denial {
            Some(Denial::HostPort(port)) => {
                return Some(format!(
                    "Likely cause: the sandbox closes port {port} of this machine. {}",
                    grant(format!("Port({port})"))
                ));
            }
            Some(Denial::Network) => {
                return Some("Likely cause: the sandbox has no direct network.".to_owned());
            }
            Some(Denial::HostTmp) => {
                return Some("Likely cause: the basic sandbox has no /tmp.".to_owned());
            }
            Some(
                Denial::WriteOutside | Denial::Git | Denial::Protected(_) | Denial::Immovable(_),
            ) => {
                return Some("Likely cause: the sandbox refused a write.".to_owned());
            }
            Some(Denial::Unrecoverable(paths)) => {
                let name = project.display(paths.first()?);
                let rule = format!("Edit(./{})", if name == "." { "" } else { &name });
                return Some(format!(
                    "Likely cause: the sandbox refused a change to {name}, which undo could not restore. {}",
                    grant(rule)
                ));
            }
            Some(Denial::Hidden(_)) | None => {}
        }
        let policy = self.team.settings.workspace.policy.clone();
        let hidden = off_thread(move || policy.sandbox_paths().hidden);
        let hidden: Vec<PathBuf> = hidden.await.log_error("list the hidden files")?;
        let names: Vec<_> = hidden
            .iter()
            .filter(|path| path.starts_with(project.root()) && path.is_file())
            .map(|path| project.display(path))
            .collect();
        let first = names.first()?;
        Some(format!(
            "Possible cause: checks are not given the secrets in {}. {}",
            list(&names),
            grant(format!("Read({first})"))
        ))
    }

    /// Adds a fact to the root agent's next request.
    pub(super) fn inform(&self, text: &str) {
        self.root()
            .inform(&format!("<context>\n{text}\n</context>"));
    }
}
