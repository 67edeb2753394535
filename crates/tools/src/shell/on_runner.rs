//! The shell tools, for a workspace whose commands run on a runner.

use std::{fs, io::Write, os::unix::fs::DirBuilderExt, path::PathBuf, time::Duration};

use consort_common::LogError;
use consort_engine::{ToolError, ToolOutput, ToolResult};
use consort_exec::Denial;
use consort_policy::{Confinement, Mode};
use consort_runner::{Command, Error, Lease, Ran};

use super::{
    command::{CommandInput, Ended, permit},
    job::JobInput,
    outcome,
};
use crate::{
    CallContext, RunnerWorkspace,
    files::freshness,
    network::{GRANT_PREFIX, NetworkGate},
    workspace::describe_setup,
};

const FILES_NAMED: usize = 10;
const GONE: &str = "jobs and ignored files from earlier commands are gone";

pub(crate) async fn run_command(
    input: CommandInput,
    workspace: &RunnerWorkspace,
    call: &CallContext,
) -> ToolResult {
    let local = &workspace.local;
    let is_for_host = |grant: &serde_json::Value| {
        grant
            .as_str()
            .is_some_and(|it| it.starts_with(GRANT_PREFIX))
    };
    if !input.grant.iter().all(is_for_host) {
        return Err(
            "The command did not run. It would run on another machine, which the user's ports and secret files do not \
             reach. Call again without that grant, or say what the user must name in the runner's settings."
                .into(),
        );
    }
    let cwd = local.resolve_or_root(input.cwd.as_deref())?;
    let gate = NetworkGate::new(local);
    let launch = permit(&input, &cwd, &gate, local, call).await?;
    let allowed = launch.confinement;
    let notes = freshness::first_look(local, call);
    let copy = workspace.choose_copy(allowed, call);
    let lease = workspace.lease(&copy, call).await?;
    call.begin_effect().await?;

    let timeout = input.timeout_seconds();
    let may_ask = launch.network.is_some() && !input.is_background();
    let command = Command {
        cwd: cwd.clone(),
        timeout: Duration::try_from_secs_f64(timeout).ok(),
        background: input.is_background(),
        agent: Some(call.agent_id().to_string()),
        confinement: allowed,
        network: launch.network,
        wants_whole_output: true,
        ..Command::new(&input.command)
    };
    let asking = may_ask.then(|| gate.ask_through(call));
    let caller = workspace.caller(call).showing_output();
    let ran = lease.run(command, &caller).await;
    caller.show_rest();
    let was_answered_late = match asking {
        Some(asking) => asking.finish().await,
        None => false,
    };
    let mut ran = ran.map_err(|error| failure(workspace, call, error))?;
    let is_confined = allowed != Confinement::None;
    let mut output = report(workspace, call, &lease, &mut ran, is_confined).await?;
    output.effects.facts.knowledge = notes;

    // The other denials are about the runner's own files and ports, which no grant opens.
    let outcome = &mut ran.outcome;
    if !matches!(
        outcome.denial,
        Some(Denial::WriteOutside | Denial::Git | Denial::Network)
    ) {
        outcome.denial = None;
    }
    let ended = Ended {
        input: &input,
        cwd: &cwd,
        allowed,
        may_write: launch.may_write,
        outcome,
        was_answered_late,
    };
    let mut output = ended.conclude(output, local, call).await;
    if lease.has_moved {
        output.text += &format!("\nThis ran in a new pod, so {GONE}.");
    }
    if let Some(failed) = &lease.failed_setup {
        let reason = describe_setup(failed, call);
        output.text += &format!("\nYour copy is not fully set up. {reason}");
    }
    Ok(output)
}

pub(crate) async fn follow_job(
    input: JobInput,
    workspace: &RunnerWorkspace,
    call: &CallContext,
) -> ToolResult {
    let copy = workspace.copy_of(call);
    let Some(lease) = copy.last_lease().await else {
        return Err(format!(
            "There is no job {}: your commands have no pod now, so {GONE}.",
            input.id
        )
        .into());
    };
    let caller = workspace.caller(call);
    let ran = if input.stop {
        lease.stop_job(input.id, &caller).await
    } else {
        let wait = input.wait_seconds;
        let wait = wait.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        lease.read_job(input.id, wait, &caller).await
    };
    let mut ran = ran.map_err(|error| match error {
        Error::Refused(reason) => reason.into(),
        error => failure(workspace, call, error),
    })?;
    let is_confined = workspace.local.policy.mode() != Mode::Full;
    let mut output = report(workspace, call, &lease, &mut ran, is_confined).await?;
    // A job that was told to stop has not failed by stopping.
    if input.stop {
        output.is_error = false;
    }
    Ok(output)
}

/// For a failure once a command has been sent.
fn failure(workspace: &RunnerWorkspace, call: &CallContext, error: Error) -> ToolError {
    let Error::Lost(reason) = error else {
        return workspace.not_run(error);
    };
    let name = workspace.runner_name();
    call.notice(&format!(
        "The runner `{name}` lost a pod ({reason}). The work goes on in a new one."
    ));
    format!(
        "The link to the runner was lost, with this command's outcome unknown: {reason}. Your files are as they were \
         before it. The next command gets a new pod, where {GONE}."
    )
    .into()
}

/// Brings back the command's changes, and describes its state.
async fn report(
    workspace: &RunnerWorkspace,
    call: &CallContext,
    lease: &Lease<'_>,
    ran: &mut Ran,
    is_confined: bool,
) -> Result<ToolOutput, ToolError> {
    let collected = match workspace.collect(lease, is_confined).await {
        Ok(collected) => collected,
        Err(error @ Error::Lost(_)) => return Err(failure(workspace, call, error)),
        Err(error) => {
            return Err(format!(
                "The command ran, but its changes could not all be brought back: {error}."
            )
            .into());
        }
    };
    if let Some(there) = ran.outcome.spill.take()
        && let Some(text) = ran.whole_output.take()
    {
        ran.outcome.spill = keep_whole_output(workspace, call, text).await;
        if let Some(here) = &ran.outcome.spill {
            workspace.copy_of(call).alias(here, &there);
        }
    }
    let mut output = outcome::describe_outcome(&ran.outcome);
    for (paths, why) in [
        (&collected.refused, "commands may not change them"),
        (&collected.too_large, "they are over 50 MiB"),
    ] {
        if paths.is_empty() {
            continue;
        }
        let named = paths.iter().take(FILES_NAMED);
        let names: Vec<_> = named
            .map(|it| workspace.local.project.display(it))
            .collect();
        let more = if paths.len() > FILES_NAMED {
            " and more"
        } else {
            ""
        };
        output.text += &format!(
            "\nThese files' changes were left on the runner, because {why}: {}{more}.",
            names.join(", ")
        );
    }
    Ok(output)
}

/// Saves it without secrets, where the file tools can read it.
async fn keep_whole_output(
    workspace: &RunnerWorkspace,
    call: &CallContext,
    text: String,
) -> Option<PathBuf> {
    let folder = workspace.local.shell.settings().scratch.clone();
    let redactor = call.redactor();
    let saving = tokio::task::spawn_blocking(move || {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        let mut file = tempfile::NamedTempFile::with_prefix_in("output-", folder)?;
        file.write_all(redactor.redact(&text).as_bytes())?;
        std::io::Result::Ok(file.keep()?.1)
    });
    saving
        .await
        .ok()?
        .log_error("keep a command's whole output")
}
