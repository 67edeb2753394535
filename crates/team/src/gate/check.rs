//! Which command is the turn's check, and how it may run.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use consort_common::LogError;
use consort_engine::{Context, ToolError};
use consort_policy::{Access, Confinement, Host, Mode, Verdict};
use consort_toolchains::detect_check;
use consort_tools::OnRunner;
use tokio::sync::OnceCell;

use super::{Gate, ledger::Record, runs::Runs};
use crate::{Team, lock, off_thread};

/// A command that may be run, with its results in this turn.
pub(crate) struct Check {
    pub command: String,
    /// How it is confined on this machine. With a runner, that is settled only if it has to run here.
    confinement_here: OnceCell<Confinement>,
    /// How it is confined on the runner, if there is one.
    pub(super) confinement_in_pods: Option<Confinement>,
    pub(super) runs: Runs,
    pub(super) baseline: Mutex<Baseline>,
    has_asked: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Baseline {
    Due,
    Running,
    Done,
}

impl Check {
    pub(super) fn is_baseline_running(&self) -> bool {
        *lock(&self.baseline) == Baseline::Running
    }

    /// The baseline's run asks for a service as it connects, since a suite without its database can take minutes to fail.
    /// No other run does, so the user is asked once.
    pub(super) fn take_right_to_ask(&self) -> bool {
        self.is_baseline_running() && !self.has_asked.swap(true, Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Checks {
    /// Set once the project's files have been searched for a test command.
    is_chosen: OnceCell<()>,
    current: Mutex<Option<Arc<Check>>>,
    /// Ports of this machine that the user has granted to the turn's checks.
    pub ports: Mutex<Vec<u16>>,
    /// Held while the user is asked, so that they are asked once. It keeps their last refusal.
    refusal: tokio::sync::Mutex<Option<Refusal>>,
}

struct Refusal {
    command: String,
    reason: String,
}

impl Team {
    /// The command that changes are checked with: the user's, or else the project's test command.
    pub fn check_command(&self) -> Option<String> {
        let detected = || match self.gate() {
            Some(gate) => gate.ledger.facts().detected.clone(),
            None => detect_check(self.settings.workspace.project.root()),
        };
        let given = lock(&self.check).clone();
        given
            .or_else(detected)
            .filter(|command| !command.trim().is_empty())
    }

    /// Names another check, for the running turn too. An empty one turns checking off.
    pub fn set_check(&self, command: String) {
        *lock(&self.check) = Some(command);
        self.recheck();
    }

    /// Forgets the results so far and checks again what waits, as is due after the user has granted something.
    pub fn recheck(&self) {
        let Some(gate) = self.gate() else { return };
        let was_in_use = lock(&gate.checks.current).take().is_some();
        if was_in_use {
            gate.start_baseline_soon();
        }
        gate.inbox.wake();
    }
}

impl Gate {
    /// Looks for the test command while the first request is under way.
    pub(super) fn choose_check_soon(self: &Arc<Self>) {
        let gate = self.clone();
        self.spawn(async move { gate.choose_check().await });
    }

    /// Returns once the check has been chosen. No tool runs before that, so no edit of this turn can choose it.
    pub async fn choose_check(&self) {
        self.checks.is_chosen.get_or_init(|| self.detect()).await;
    }

    /// Looks for a test command, unless there is a check. A project may get its first tests in the course of a turn.
    pub(super) async fn detect(&self) {
        if lock(&self.team.check).is_some() || self.ledger.facts().detected.is_some() {
            return;
        }
        let root = self.team.settings.workspace.project.root().to_owned();
        let found = off_thread(move || detect_check(&root)).await;
        if let Some(Some(command)) = found.log_error("look for a test command") {
            tracing::debug!(command, "found a test command");
            self.ledger.record(Record::Detected(command));
        }
    }

    /// The turn's check, which may have to be approved first. `None` if there is none.
    pub async fn check(&self) -> Result<Option<Arc<Check>>, ToolError> {
        self.choose_check().await;
        let mut refusal = self.checks.refusal.lock().await;
        let Some(command) = self.team.check_command() else {
            return Ok(None);
        };
        if let Some(check) = self.current_check()
            && check.command == command
        {
            return Ok(Some(check));
        }
        let root = self.root();
        if let Some(earlier) = &*refusal
            && earlier.command == command
            && self.unasked_confinement(&command, &root).is_none()
        {
            return Err(ToolError::Failed(earlier.reason.clone()));
        }
        match self.permit(&command, &root).await {
            Ok(check) => {
                *lock(&self.checks.current) = Some(check.clone());
                Ok(Some(check))
            }
            Err(ToolError::Failed(reason)) => {
                let reason = format!("The check `{command}` may not run. {reason}");
                *refusal = Some(Refusal {
                    command,
                    reason: reason.clone(),
                });
                Err(ToolError::Failed(reason))
            }
            Err(ToolError::Stopped) => Err(ToolError::Stopped),
        }
    }

    pub(super) fn current_check(&self) -> Option<Arc<Check>> {
        lock(&self.checks.current).clone()
    }

    /// Whether results of `check` still count: the user has neither named another nor granted it more.
    pub(super) fn is_current(&self, check: Option<&Arc<Check>>) -> bool {
        match (check, self.current_check()) {
            (Some(check), Some(current)) => Arc::ptr_eq(check, &current),
            (Some(_), None) => false,
            (None, _) => self.team.check_command().is_none(),
        }
    }

    /// Makes a check of the command, and asks the user first if the policy wants that.
    pub(super) async fn permit(
        &self,
        command: &str,
        root: &Context,
    ) -> Result<Arc<Check>, ToolError> {
        let mut check = Check {
            command: command.to_owned(),
            confinement_here: OnceCell::new(),
            confinement_in_pods: None,
            runs: Runs::default(),
            baseline: Mutex::new(Baseline::Due),
            has_asked: AtomicBool::new(false),
        };
        let Some(runner) = self.team.runner() else {
            self.confinement_here(&check, root).await?;
            return Ok(Arc::new(check));
        };
        check.runs.slots.set_width(runner.parallel());
        let confinement = match self.unasked_confinement(command, root) {
            Some(confinement) => confinement,
            None => self.confinement_here(&check, root).await?,
        };
        check.confinement_in_pods = Some(confinement);
        Ok(Arc::new(check))
    }

    /// How the check runs on this machine. The first call asks the user, if the policy wants that.
    pub(super) async fn confinement_here(
        &self,
        check: &Check,
        root: &Context,
    ) -> Result<Confinement, ToolError> {
        let command = &check.command;
        let permitting = async {
            root.offer_basic_sandbox().await?;
            match self.unasked_on(&*root.site().environment, command, root) {
                Some(confinement) => {
                    root.tell_if_unconfined(confinement);
                    Ok(confinement)
                }
                None => root.permit(&self.access(command)).await,
            }
        };
        let settled = check
            .confinement_here
            .get_or_try_init(|| Box::pin(permitting));
        settled.await.copied()
    }

    /// How the command runs on a copy, if it can without a question.
    pub(super) fn unasked_confinement(&self, command: &str, root: &Context) -> Option<Confinement> {
        let here = &root.site().environment;
        match self.team.runner() {
            Some(_) => self.unasked_on(&OnRunner(here.clone()), command, root),
            None => self.unasked_on(&**here, command, root),
        }
    }

    fn unasked_on(&self, host: &dyn Host, command: &str, root: &Context) -> Option<Confinement> {
        let policy = &root.site().policy;
        match policy.judge(&self.access(command), root.is_read_only(), host) {
            Verdict::Allow(confinement) => Some(confinement),
            // Naming a command is consent to run it, though not to run it unconfined.
            Verdict::Ask(_)
                if self.is_named(command)
                    && policy.mode() == Mode::Ask
                    && host.sandbox().is_ok() =>
            {
                Some(Confinement::Project)
            }
            Verdict::Ask(_) | Verdict::Deny(_) => None,
        }
    }

    fn is_named(&self, command: &str) -> bool {
        [&self.team.check, &self.team.until]
            .iter()
            .any(|named| lock(named).as_deref() == Some(command))
    }

    fn access(&self, command: &str) -> Access {
        Access::Command {
            command: command.to_owned(),
            cwd: self.team.settings.workspace.project.root().to_owned(),
            unsandboxed: false,
        }
    }
}
