//! A workspace whose files are on this machine, and whose commands run on a runner.
//!
//! The lead permits a command and journals its beginning as it would for one of its own. Only then does the command
//! travel, so the runner asks no question but about connections, and is trusted with no answer.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex},
};

use async_trait::async_trait;
use consort_common::LogError;
use consort_engine::{Site, ToolError, ToolResult, lock};
use consort_exec::{Network, Outcome, Status};
use consort_policy::{Access, Confinement};
use consort_protocol::AgentId;
use consort_runner::{
    Approval, Caller, Collected, Command, Error, FailedSetup, Lease, RemoteCopy, Tests,
};
use consort_toolchains::{Report, setup::lacks_network};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{CallContext, Check, CheckOutcome, LocalWorkspace, OnRunner, SetupCommand, Workspace};
use crate::{
    describe_outcome,
    network::NetworkGate,
    overrides::parse,
    shell::{BackgroundJob, RunTerminalCommand, on_runner},
    workspace_tool::{BoundTool, WorkspaceTool},
};

const SHELL_TOOLS: [&str; 2] = [RunTerminalCommand::NAME, BackgroundJob::NAME];
const SETUP_TAIL_BYTES: usize = 2000;
/// The shell's status for a program that it cannot find.
const NOT_FOUND: Status = Status::Exited(127);

/// Files on this machine, with commands on a runner.
pub struct RunnerWorkspace {
    pub(crate) local: Arc<LocalWorkspace>,
    copy: Arc<RemoteCopy>,
    /// For read-only agents. Whatever their commands change stays in its pod.
    onlookers_copy: RemoteCopy,
    onlookers: Mutex<HashSet<AgentId>>,
}

impl RunnerWorkspace {
    /// `local` must be at the files of `copy`, unless those are a snapshot.
    pub fn new(local: Arc<LocalWorkspace>, copy: Arc<RemoteCopy>) -> Arc<Self> {
        Arc::new(Self {
            local,
            onlookers_copy: copy.twin(),
            copy,
            onlookers: Mutex::default(),
        })
    }

    /// Makes the commands of `site` run here.
    pub fn bind(self: &Arc<Self>, site: &mut Site) {
        site.environment = Arc::new(OnRunner(site.environment.clone()));
        for definition in SHELL_TOOLS.into_iter().filter_map(crate::workspace_tool) {
            site.toolbox.add(Arc::new(BoundTool {
                definition,
                workspace: self.clone(),
            }));
        }
    }

    /// Waits for a pod that is ready for a check. While the lease is held, nobody else gets that pod.
    pub async fn reserve(&self, call: &CallContext) -> Result<Lease<'_>, ToolError> {
        self.lease(&self.copy, call).await
    }

    /// The copy for a command that has been `allowed` this much. Its agent's jobs are there too from now on.
    pub(crate) fn choose_copy(&self, allowed: Confinement, call: &CallContext) -> &RemoteCopy {
        if allowed == Confinement::ReadOnly {
            lock(&self.onlookers).insert(call.agent_id().clone());
        } else {
            lock(&self.onlookers).remove(call.agent_id());
        }
        self.copy_of(call)
    }

    pub(crate) fn copy_of(&self, call: &CallContext) -> &RemoteCopy {
        if lock(&self.onlookers).contains(call.agent_id()) {
            &self.onlookers_copy
        } else {
            &self.copy
        }
    }

    /// However long this takes, the agent does not count as silent.
    pub(crate) async fn lease<'a>(
        &self,
        copy: &'a RemoteCopy,
        call: &CallContext,
    ) -> Result<Lease<'a>, ToolError> {
        let caller = self.caller(call, false);
        let asking = caller.gate.ask_through(call);
        let leased = call.wait(copy.lease(&caller)).await;
        asking.finish().await;
        let leased = leased.ok_or(ToolError::Stopped)?;
        leased.map_err(|error| self.not_run(error))
    }

    pub(crate) fn caller<'a>(&'a self, call: &'a CallContext, shows_output: bool) -> Waiter<'a> {
        Waiter {
            workspace: self,
            call,
            gate: NetworkGate::new(&self.local),
            shows_output,
        }
    }

    /// Brings back what commands have changed, but for what the sandbox would have protected from them.
    pub(crate) async fn collect(
        &self,
        lease: &Lease<'_>,
        is_confined: bool,
    ) -> Result<Collected, Error> {
        if !lease.is_of(&self.copy) {
            return Ok(Collected::default());
        }
        let policy = self.local.policy.clone();
        let top = self.copy.top().to_owned();
        let protected = LazyLock::new(move || {
            let mut protected: Vec<PathBuf> = policy.sandbox_paths().protected;
            protected.retain(|path| path.starts_with(&top));
            protected
        });
        // A file or a link in a folder's place would replace what is in it.
        let is_protected = move |path: &Path| {
            let mut protected = protected.iter();
            protected.any(|other| path.starts_with(other) || other.starts_with(path))
        };
        lease
            .collect(move |path| is_confined && is_protected(path))
            .await
    }

    pub(crate) fn runner_name(&self) -> &str {
        self.copy.runner_name()
    }

    /// For a failure before a command has started.
    pub(crate) fn not_run(&self, error: Error) -> ToolError {
        if matches!(error, Error::Stopped) {
            return ToolError::Stopped;
        }
        let name = self.runner_name();
        format!("Nothing was run on the runner `{name}`: {error}.").into()
    }

    /// A check whose pod could not be set up has failed, unless the runner is at fault.
    fn judge_setup(
        &self,
        failed: FailedSetup,
        call: &CallContext,
    ) -> Result<CheckOutcome, ToolError> {
        let reason = describe_setup(&failed, call);
        let outcome = failed.outcome;
        let is_cut_off = !outcome.refused.is_empty() || lacks_network(&reason);
        if is_cut_off || outcome.status == NOT_FOUND {
            return Err(format!("On the runner `{}`: {reason}", self.runner_name()).into());
        }
        Ok(CheckOutcome {
            // A check that is still running or was stopped would mean something else to the gate.
            status: Status::Exited(1),
            report: Report {
                unfinished: Some(reason),
                ..Report::default()
            },
            output: String::new(),
            denial: outcome.denial,
            refused: Vec::new(),
            time: std::time::Duration::ZERO,
            processor_time: None,
        })
    }
}

/// What to tell a model of a set-up that has failed, without secrets.
pub(crate) fn describe_setup(failed: &FailedSetup, call: &CallContext) -> String {
    let mut outcome = failed.outcome.clone();
    outcome.spill = None;
    if outcome.status == Status::Running {
        outcome.status = Status::Stopped;
    }
    // Cutting first could leave part of a secret, which the redactor would not know.
    let text = describe_outcome(&outcome).text;
    let text = call.redactor().redact(&text);
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(SETUP_TAIL_BYTES))..];
    format!("The set-up command `{}` failed:\n{tail}", failed.script)
}

#[async_trait]
impl Workspace for RunnerWorkspace {
    async fn call_tool(self: Arc<Self>, name: &str, input: Value, call: CallContext) -> ToolResult {
        if name == RunTerminalCommand::NAME {
            Box::pin(on_runner::run_command(parse(&input)?, &self, &call)).await
        } else if name == BackgroundJob::NAME {
            Box::pin(on_runner::follow_job(parse(&input)?, &self, &call)).await
        } else {
            self.local.clone().call_tool(name, input, call).await
        }
    }

    async fn run_check(
        self: Arc<Self>,
        check: Check,
        call: CallContext,
    ) -> Result<CheckOutcome, ToolError> {
        let caller = self.caller(&call, false);
        let command = Command {
            confinement: check.confinement,
            network: Some(NetworkGate::new(&self.local).network_for_tests()),
            tests: Some(Tests {
                only: check.only,
                keep_going: check.keep_going,
            }),
            ..Command::new(check.command)
        };
        let ran = match self.copy.run_repeatable(&command, &caller).await {
            Ok(Ok(ran)) => ran,
            Ok(Err(failed)) => return self.judge_setup(failed, &call),
            Err(Error::Lost(reason)) => {
                let name = self.runner_name();
                return Err(format!(
                    "The check has no outcome, because the runner `{name}` lost its pod again and again: {reason}."
                )
                .into());
            }
            Err(error) => return Err(self.not_run(error)),
        };
        // Otherwise, what the tests have left behind would arrive with a worker's next command.
        if let Some(lease) = self.copy.last_lease().await {
            let collected = self.collect(&lease, true).await;
            collected.log_error("bring back a check's files");
        }
        let outcome = ran.outcome;
        Ok(CheckOutcome {
            status: outcome.status,
            report: ran.report,
            output: format!("{}\n{}", outcome.stdout.trim_end(), outcome.stderr),
            denial: outcome.denial,
            refused: outcome.refused.into_iter().map(|it| it.endpoint).collect(),
            time: ran.time,
            processor_time: None,
        })
    }

    async fn run_setup(
        self: Arc<Self>,
        _: SetupCommand,
        _: CallContext,
    ) -> Result<Outcome, ToolError> {
        Err("A runner sets up each of its pods by itself.".into())
    }

    async fn close(&self) {
        self.copy.release();
        self.onlookers_copy.release();
    }
}

/// A call that waits for a runner.
pub(crate) struct Waiter<'a> {
    workspace: &'a RunnerWorkspace,
    call: &'a CallContext,
    /// For set-up.
    gate: Arc<NetworkGate>,
    shows_output: bool,
}

impl Caller for Waiter<'_> {
    fn stop(&self) -> &CancellationToken {
        self.call.stop()
    }

    fn output(&self, text: &str) {
        if self.shows_output {
            self.call.progress(text);
        }
    }

    fn waiting(&self, reason: Option<&str>) {
        let name = self.workspace.runner_name();
        match reason {
            Some(reason) => {
                let text = format!("Waiting for a pod on `{name}`: {reason}");
                self.call.log("waiting", &text);
            }
            None => self
                .call
                .log("info", &format!("No longer waiting for `{name}`")),
        }
    }

    fn repeating(&self, reason: &str) {
        let name = self.workspace.runner_name();
        self.call.notice(&format!(
            "The runner `{name}` lost a check's pod ({reason}), so the check runs again in a new one."
        ));
    }

    fn approve_setup<'a>(&'a self, script: &'a str) -> Approval<'a> {
        Box::pin(async move {
            let access = Access::Command {
                command: script.to_owned(),
                cwd: self.workspace.local.project.root().to_owned(),
                unsandboxed: false,
            };
            match self.call.permit(access).await {
                Ok(_) => Ok(()),
                Err(ToolError::Stopped) => Err(Error::Stopped),
                Err(ToolError::Failed(reason)) => Err(Error::refused_setup(script, &reason)),
            }
        })
    }

    fn setup_network(&self) -> Option<Network> {
        Some(Network {
            may_wait: true,
            installs: true,
            ..self.gate.network()
        })
    }
}
