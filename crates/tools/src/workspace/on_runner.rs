//! A workspace whose files are on this machine, and whose commands run on a runner.
//!
//! The lead permits a command and journals its beginning as it would for one of its own. Only then does the command
//! travel, so the runner asks no question but about connections, and is trusted with no answer.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex},
};

use async_trait::async_trait;
use consort_common::LogError;
use consort_engine::{Site, ToolError, ToolResult, lock};
use consort_exec::{Outcome, Status};
use consort_policy::Confinement;
use consort_protocol::AgentId;
use consort_runner::{Collected, Command, Error, FailedSetup, Lease, RemoteCopy, Tests};
use consort_toolchains::{Report, setup::lacks_network};
use serde_json::Value;

use super::{
    CallContext, Check, CheckOutcome, LocalWorkspace, SetupCommand, Workspace,
    runner_site::RunnerSite,
};
use crate::{
    describe_outcome,
    network::NetworkGate,
    overrides::parse,
    shell::{BackgroundJob, RunTerminalCommand, on_runner},
    workspace_tool::WorkspaceTool,
};

const SHELL_TOOLS: [&str; 2] = [RunTerminalCommand::NAME, BackgroundJob::NAME];
const SETUP_TAIL_BYTES: usize = 2000;
/// The shell's status for a program that it cannot find.
const NOT_FOUND: Status = Status::Exited(127);

/// Files on this machine, with commands on a runner.
pub struct RunnerWorkspace {
    pub(crate) local: Arc<LocalWorkspace>,
    copy: Arc<RemoteCopy>,
    /// Each read-only agent's own copy. Whatever its commands change stays in that pod.
    onlookers: Mutex<HashMap<AgentId, Onlooker>>,
}

struct Onlooker {
    copy: Arc<RemoteCopy>,
    /// False if the agent's last command was allowed to write.
    is_current: bool,
}

impl RunnerWorkspace {
    /// `local` must be at the files of `copy`, unless those are a snapshot.
    pub fn new(local: Arc<LocalWorkspace>, copy: Arc<RemoteCopy>) -> Arc<Self> {
        Arc::new(Self {
            local,
            copy,
            onlookers: Mutex::default(),
        })
    }

    /// Makes the commands of `site` run here.
    pub fn bind(self: &Arc<Self>, site: &mut Site) {
        site.environment = Arc::new(RunnerSite {
            here: site.environment.clone(),
            workspace: self.clone(),
        });
        for definition in SHELL_TOOLS.into_iter().filter_map(crate::workspace_tool) {
            crate::bind_tool(&mut site.toolbox, definition, self.clone());
        }
    }

    /// Frees the pod of a read-only agent that has finished.
    pub fn see_off(&self, agent: &AgentId) {
        let onlooker = lock(&self.onlookers).remove(agent);
        drop(onlooker);
    }

    /// Ends what these agents' commands have left running.
    pub(super) fn end_processes(&self, agents: &[AgentId]) {
        for agent in agents {
            self.see_off(agent);
        }
        self.copy
            .end_processes(agents.iter().map(AgentId::to_string).collect());
    }

    /// The copy for a command that has been `allowed` this much. Its agent's jobs are there too from now on.
    pub(crate) fn choose_copy(&self, allowed: Confinement, call: &CallContext) -> Arc<RemoteCopy> {
        let is_read_only = allowed == Confinement::ReadOnly;
        let mut onlookers = lock(&self.onlookers);
        if let Some(onlooker) = onlookers.get_mut(call.agent_id()) {
            onlooker.is_current = is_read_only;
        } else if is_read_only {
            let onlooker = Onlooker {
                copy: Arc::new(self.copy.twin()),
                is_current: true,
            };
            onlookers.insert(call.agent_id().clone(), onlooker);
        }
        drop(onlookers);
        self.copy_of(call)
    }

    pub(crate) fn copy_of(&self, call: &CallContext) -> Arc<RemoteCopy> {
        match lock(&self.onlookers).get(call.agent_id()) {
            Some(onlooker) if onlooker.is_current => onlooker.copy.clone(),
            _ => self.copy.clone(),
        }
    }

    /// However long this takes, the agent does not count as silent.
    pub(crate) async fn lease<'a>(
        &self,
        copy: &'a RemoteCopy,
        call: &CallContext,
    ) -> Result<Lease<'a>, ToolError> {
        let caller = self.caller(call);
        let asking = caller.gate.ask_through(call);
        let leased = call.wait(copy.lease(&caller)).await;
        asking.finish().await;
        let leased = leased.ok_or(ToolError::Stopped)?;
        leased.map_err(|error| self.not_run(error))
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
            Vec::from_iter(protected.iter().map(|path| without_case(path)))
        });
        // A file or a link in a folder's place would replace what is in it.
        let is_protected = move |path: &Path| {
            let path = without_case(path);
            let mut protected = protected.iter();
            protected.any(|other| path.starts_with(other) || other.starts_with(&path))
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
            asked_ports: Vec::new(),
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

/// The lead's file system may take names that differ only in case for the same, although the runner's does not.
fn without_case(path: &Path) -> PathBuf {
    path.to_string_lossy().to_uppercase().to_lowercase().into()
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
        let caller = self.caller(&call);
        let command = Command {
            confinement: check.confinement,
            network: Some(NetworkGate::new(&self.local).network_for_tests()),
            tests: Some(Tests {
                only: check.only,
                keep_going: check.keep_going,
            }),
            ..Command::new(check.command)
        };
        let asking = caller.gate.ask_through(&call);
        let ran = self.copy.run_repeatable(&command, &caller).await;
        asking.finish().await;
        let ran = match ran {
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
            asked_ports: Vec::new(),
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
        lock(&self.onlookers).clear();
    }
}
