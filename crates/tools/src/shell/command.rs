//! The tool that runs a command.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use consort_engine::{Lane, ToolError, ToolOutput, ToolResult};
use consort_exec::{Environment, Invocation, Network, Outcome, Status};
use consort_policy::{Access, Confinement, NamedPaths, is_read_only};
use consort_protocol::{Action, ToolInfo, ToolKind};
use consort_secrets::MARKER_START;
use consort_toolchains::{
    looks_like_install, looks_like_test_run, setup::files_of_installers, without_passing_lines,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{failures, grants, outcome};
use crate::{
    CallContext, LocalWorkspace,
    files::freshness,
    lenient,
    network::NetworkGate,
    overrides::{Override, RunOverride, parse},
    workspace::{Launch, Purpose, Scope},
    workspace_tool::WorkspaceTool,
};

const DEFAULT_TIMEOUT_SECONDS: f64 = 120.0;
/// A test run that became a job would cost a model call only to wait for it.
const TEST_TIMEOUT_SECONDS: f64 = 300.0;

pub(crate) struct RunTerminalCommand;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct CommandInput {
    pub(super) command: String,
    pub(super) cwd: Option<String>,
    /// Default 120, tests 300; -1 for none
    timeout_seconds: Option<f64>,
    process_type: Option<ProcessType>,
    /// Ask to leave the sandbox
    #[serde(default, deserialize_with = "lenient::nullable")]
    unsandboxed: bool,
    /// Blocked host ports, network:HOST or secret files to ask for
    #[serde(default, deserialize_with = "lenient::list")]
    #[schemars(with = "Vec<String>")]
    pub(super) grant: Vec<Value>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum ProcessType {
    #[serde(alias = "sync")]
    Sync,
    #[serde(alias = "background")]
    Background,
}

impl CommandInput {
    pub(super) fn is_background(&self) -> bool {
        self.process_type == Some(ProcessType::Background)
    }

    /// A negative number means no limit.
    pub(super) fn timeout_seconds(&self) -> f64 {
        match self.timeout_seconds {
            Some(seconds) if seconds != 0.0 => seconds,
            _ if looks_like_test_run(&self.command) => TEST_TIMEOUT_SECONDS,
            _ => DEFAULT_TIMEOUT_SECONDS,
        }
    }

    /// A test run's or a job's connections are mostly telemetry, which is worth no question.
    fn network(&self, gate: &Arc<NetworkGate>, call: &CallContext) -> Network {
        let installs = looks_like_install(&self.command);
        let is_test_run = !installs && looks_like_test_run(&self.command);
        let usual = if is_test_run {
            gate.network_for_tests()
        } else {
            gate.network()
        };
        Network {
            may_wait: !self.is_background() && !is_test_run,
            installs,
            publishes_ports: call.agent_id().is_root(),
            ..usual
        }
    }

    fn access(&self, cwd: &Path) -> Access {
        Access::Command {
            command: self.command.clone(),
            cwd: cwd.to_owned(),
            unsandboxed: self.unsandboxed,
        }
    }
}

impl WorkspaceTool for RunTerminalCommand {
    type Input = CommandInput;
    const NAME: &'static str = "run_terminal_command";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Command)
        .verb("Run")
        .foreign_names(&["Bash", "shell"]);
    const DESCRIPTION: &'static str = "Run bash in a fresh shell at the project root, with no stdin. Long output is cut in the middle; piping to tail hides the exit code. At its timeout, or with BACKGROUND (for servers), it goes on as a job. The sandbox writes only to the project and $TMPDIR, and to .git in all-git lines. Installs ask the user for hosts; tests and jobs need a grant.";
    const OVERRIDE: Option<RunOverride> = Some(|input, over| Box::pin(run_override(input, over)));

    fn lane(input: &CommandInput) -> Lane {
        if is_read_only(&input.command) {
            Lane::Look
        } else {
            Lane::Run
        }
    }

    fn summary(input: &CommandInput) -> String {
        input.command.clone()
    }

    fn action(input: CommandInput) -> Option<Action> {
        Some(Action::Command {
            background: input.is_background(),
            command: input.command,
        })
    }

    async fn run(
        input: CommandInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        let command = &input.command;
        let cwd = workspace.resolve_or_root(input.cwd.as_deref())?;
        let gate = NetworkGate::new(workspace);
        let launch = permit(&input, &cwd, &gate, workspace, call).await?;
        let may_ask = launch.network.is_some() && !input.is_background();
        let allowed = launch.confinement;
        let may_write = launch.may_write;
        let first_look = freshness::first_look(workspace, call);
        let preparing = workspace.blocking(call, {
            let command = command.clone();
            let cwd = cwd.clone();
            move |scope| {
                prepare_outer_workspaces(scope, &launch, &command);
                let named = named_paths(scope, &command, &cwd);
                let launch = Launch {
                    named_files: named.written,
                    ..launch
                };
                Ok((launch.prepare(scope)?, named.read))
            }
        });
        let (ready, files_read) = preparing.await?;
        call.begin_effect().await?;

        let timeout = input.timeout_seconds();
        let invocation = Invocation {
            command: command.clone(),
            cwd: cwd.clone(),
            owner: call.agent_id().to_string(),
            timeout: Duration::try_from_secs_f64(timeout).ok(),
            background: input.is_background(),
            environment: Environment::Unattended,
            confinement: ready.confinement,
        };
        let asking = if may_ask {
            Some(gate.ask_through(call))
        } else {
            None
        };
        let redactor = Some(call.redactor());
        let running = ready
            .shell
            .run_redacted(invocation, redactor, call.stop(), |_, text| {
                call.progress(text);
            });
        let outcome = running
            .await
            .map_err(|error| Purpose::Command.did_not_run(error))?;
        let was_answered_late = match asking {
            Some(asking) => asking.finish().await,
            None => false,
        };

        let mut output = outcome::report(workspace, call, &outcome, ready.watch).await?;
        if allowed == Confinement::None && !ready.stand_ins.is_empty() {
            let warning = crate::stand_ins::describe_tree(&ready.stand_ins);
            outcome::warn_user_and_model(call, &mut output, &warning);
        }
        let mut notes = first_look;
        if !files_read.is_empty() {
            let stdout = outcome.stdout.clone();
            let looking = workspace.blocking(call, move |_| {
                Ok(freshness::shown_whole(&files_read, &stdout))
            });
            notes.extend(looking.await?);
        }
        output.effects.facts.knowledge = notes;
        let ended = Ended {
            input: &input,
            cwd: &cwd,
            allowed,
            may_write,
            outcome: &outcome,
            was_answered_late,
        };
        Ok(ended.conclude(output, workspace, call).await)
    }
}

/// A command that has ended or become a job, here or on a runner.
pub(super) struct Ended<'a> {
    pub input: &'a CommandInput,
    pub cwd: &'a Path,
    pub allowed: Confinement,
    pub may_write: bool,
    pub outcome: &'a Outcome,
    /// Whether the user was still being asked about one of its connections.
    pub was_answered_late: bool,
}

impl Ended<'_> {
    /// Makes the tool's result from the description of the outcome.
    pub async fn conclude(
        self,
        mut output: ToolOutput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolOutput {
        let Self { input, outcome, .. } = self;
        let command = &input.command;
        if looks_like_test_run(command)
            && let Some(shorter) = without_passing_lines(&output.text)
        {
            output.text = shorter;
        }
        if outcome.status == Status::Running && !input.is_background() {
            output.text += &format!(" It passed its timeout of {} s.", input.timeout_seconds());
        }
        if self.was_answered_late && output.is_error {
            output.text +=
                "\nIt ended while the user was being asked about a connection. Run it again.";
        }
        if let Some(denial) = &outcome.denial
            && let Ok(advice) = grants::advise(workspace, call, denial, self.allowed).await
        {
            output.text += &format!("\n{advice}");
        }
        if !is_read_only(command)
            && let Some(counts) = outcome::test_counts(command, outcome).await
        {
            output.value["tests"] = counts.to_string().into();
        }
        if self.may_write {
            let pinned = failures::pin_latest(command, &output, call);
            output.effects.facts.knowledge.extend(pinned);
        }
        output.value["command"] = command.as_str().into();
        output.value["startingCwd"] = self.cwd.to_string_lossy().into();
        output
    }
}

/// Gets permission for the command, and for each grant that it asks for.
pub(super) async fn permit(
    input: &CommandInput,
    cwd: &Path,
    gate: &Arc<NetworkGate>,
    workspace: &Arc<LocalWorkspace>,
    call: &CallContext,
) -> Result<Launch, ToolError> {
    let command = &input.command;
    if command.contains(MARKER_START) && !is_read_only(command) {
        let checked = call.redactor().refuse_markers(command);
        checked.map_err(|error| Purpose::Command.did_not_run(error))?;
    }
    let allowed = call.permit(input.access(cwd)).await?;
    let mut launch = Launch::new(Purpose::Command, allowed);
    if allowed != Confinement::None {
        grants::ask(workspace, call, command, &input.grant, gate, &mut launch).await?;
        launch.network = Some(input.network(gate, call));
    }
    if allowed == Confinement::Git {
        grants::open_git(workspace, call, command, cwd, &mut launch).await?;
    }
    let means_to_write = !launch.overwritable.is_empty() || !is_read_only(command);
    launch.may_write = allowed != Confinement::ReadOnly && means_to_write;
    Ok(launch)
}

/// The sandbox can open only those of a workspace's files above the project that exist.
fn prepare_outer_workspaces(scope: &Scope<'_>, launch: &Launch, command: &str) {
    if launch.confinement == Confinement::Project && launch.may_write {
        for workspace in scope.workspace.outer_workspaces() {
            workspace.prepare_for(command);
        }
    }
}

/// The files that a command's text names. They matter only where undo covers the workspace.
fn named_paths(scope: &Scope<'_>, command: &str, cwd: &Path) -> NamedPaths {
    if scope.workspace.turn().is_none() {
        return NamedPaths::default();
    }
    let mut named = scope.workspace.policy.named_paths(command, cwd);
    if looks_like_install(command) {
        // An installer finds its files without being told: where it starts, above that, or where `cd` took it.
        let root = scope.workspace.project.root();
        let mut folders: Vec<_> = cwd
            .ancestors()
            .filter(|folder| folder.starts_with(root))
            .collect();
        let paths = named.read.iter().chain(&named.written);
        folders.extend(paths.filter(|path| path.is_dir()).map(PathBuf::as_path));
        let files: Vec<_> = folders.into_iter().flat_map(files_of_installers).collect();
        named.written.extend(files);
    }
    named
}

async fn run_override(json: Value, over: Override) -> ToolResult {
    let input: CommandInput = parse(&json)?;
    let cwd = over.workspace.resolve_or_root(input.cwd.as_deref())?;
    let allowed = over.context.permit(&input.access(&cwd)).await?;
    // The sandbox is what would keep such a command from writing, and the handler runs outside it.
    if allowed == Confinement::ReadOnly && !is_read_only(&input.command) {
        return Err("Refused: you may not change anything, and this command might.".into());
    }
    over.context.begin_effect().await?;
    over.hand_over(json).await
}
