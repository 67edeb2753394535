//! A command's state as a tool's result.

use std::{io::Read, sync::Arc};

use consort_engine::{ToolOutput, ToolResult};
use consort_exec::{MAX_SPILL_BYTES, Outcome, Status};
use consort_toolchains::{TestCounts, looks_like_test_run};
use consort_undo::Watch;
use serde_json::json;

use crate::{CallContext, LocalWorkspace, network, stand_ins, workspace::Purpose};

/// Describes a command's state, and closes its checkpoint or leaves it open for the job.
pub(super) async fn report(
    workspace: &Arc<LocalWorkspace>,
    call: &CallContext,
    outcome: &Outcome,
    watch: Option<Watch>,
) -> ToolResult {
    let running_job = match outcome.status {
        Status::Running => outcome.job,
        _ => None,
    };
    for port in &outcome.ports {
        call.notice(&network::describe_port(port));
    }
    let mut output = describe_outcome(outcome);
    // This comes before the checkpoint closes, which is then not to see those changes.
    for report in workspace.take_put_back() {
        warn_user_and_model(call, &mut output, &report);
    }
    workspace.note_job(outcome, call.agent_id());
    let edits = Purpose::Command
        .finish(workspace, call, watch, running_job)
        .await?;
    // The model is sent only the result's text, so these cost no tokens.
    if edits.count > edits.diffs.len() {
        output.value["moreEdits"] = (edits.count - edits.diffs.len()).into();
    }
    if !edits.diffs.is_empty() {
        let describe = |(file, diff)| json!({ "file": file, "unifiedDiff": diff });
        output.value["edits"] = edits.diffs.into_iter().map(describe).collect();
    }
    output.effects.facts.changed = edits.files;
    let changed = output.effects.facts.changed.clone();
    if !changed.is_empty() {
        let searching = workspace.blocking(call, move |scope| {
            Ok(stand_ins::describe_copies(scope.workspace, &changed))
        });
        if let Some(warning) = searching.await? {
            warn_user_and_model(call, &mut output, &warning);
        }
    }
    if let Some(advice) = stand_ins::advise(workspace, outcome) {
        output.text += &format!("\n{advice}");
    }
    Ok(output)
}

pub(super) fn warn_user_and_model(call: &CallContext, output: &mut ToolOutput, warning: &str) {
    call.notice(warning);
    output.text += &format!("\n{warning}");
}

/// What the test runners in a command that has ended have counted.
pub(super) async fn test_counts(command: &str, outcome: &Outcome) -> Option<TestCounts> {
    if outcome.job.is_some() {
        return None;
    }
    let Some(spill) = outcome.spill.clone() else {
        return TestCounts::in_output(&format!("{}\n{}", outcome.stdout, outcome.stderr));
    };
    // Some summaries may be in the part that was cut, and only a test run is worth reading whole.
    if !looks_like_test_run(command) {
        return None;
    }
    let read = move || {
        let mut output = String::new();
        let file = consort_disk::open_plain(&spill).ok()?;
        let limit = MAX_SPILL_BYTES as u64;
        let length = file.take(limit).read_to_string(&mut output).ok()?;
        if length == MAX_SPILL_BYTES {
            return None;
        }
        TestCounts::in_output(&output)
    };
    tokio::task::spawn_blocking(read).await.ok()?
}

/// A command's state as a tool's result.
pub fn describe_outcome(outcome: &Outcome) -> ToolOutput {
    let message = match outcome.status {
        Status::Running => {
            let job = outcome.job.unwrap_or_default();
            format!("Running as job {job}: use background_job to read or stop it.")
        }
        Status::Exited(code) => format!("Exit code {code}."),
        Status::Signalled(signal) => format!("Killed by signal {signal}."),
        Status::Stopped => "Stopped before it finished.".to_owned(),
    };
    let mut value =
        json!({ "stdout": outcome.stdout, "stderr": outcome.stderr, "message": message });
    match outcome.status {
        Status::Exited(code) => value["exitCode"] = code.into(),
        Status::Signalled(signal) => value["exitCode"] = (128 + signal).into(),
        Status::Running | Status::Stopped => {}
    }
    if let Some(job) = outcome.job {
        let status = match outcome.status {
            Status::Running => "running",
            Status::Exited(0) => "completed",
            _ => "error",
        };
        value["processId"] = job.into();
        value["backgroundProcessStatus"] = status.into();
    }
    ToolOutput {
        is_error: !matches!(outcome.status, Status::Exited(0) | Status::Running),
        ..ToolOutput::new(value, text_for_model(outcome, &message))
    }
}

fn text_for_model(outcome: &Outcome, message: &str) -> String {
    let stdout = outcome.stdout.trim_end();
    let stderr = outcome.stderr.trim_end();
    let mut text = String::new();
    if !stdout.is_empty() {
        text.extend([stdout, "\n"]);
    }
    if !stdout.is_empty() && !stderr.is_empty() {
        text += "[stderr]\n";
    }
    if !stderr.is_empty() {
        text.extend([stderr, "\n"]);
    }
    if let Some(path) = &outcome.spill {
        text += &format!("The full output is in {}\n", path.display());
    }
    for line in network::describe(outcome) {
        text.extend([&line, "\n"]);
    }
    text + message
}
