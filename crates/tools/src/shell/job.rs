//! The tool that follows a command that has become a job.

use std::{sync::Arc, time::Duration};

use consort_engine::{AgentSpec, Lane, ToolError, ToolResult};
use consort_exec::{JobId, Status};
use consort_protocol::{ToolInfo, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{RunTerminalCommand, outcome};
use crate::{CallContext, LocalWorkspace, lenient, workspace_tool::WorkspaceTool};

pub(crate) struct BackgroundJob;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct JobInput {
    #[serde(alias = "processId")]
    pub(super) id: JobId,
    /// Wait up to this long for it to end
    pub(super) wait_seconds: Option<f64>,
    #[serde(default, deserialize_with = "lenient::nullable")]
    pub(super) stop: bool,
}

impl WorkspaceTool for BackgroundJob {
    type Input = JobInput;
    const NAME: &'static str = "background_job";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Command).verb("Job");
    const DESCRIPTION: &'static str = "Read a job's new output, or stop it.";

    fn lane(input: &JobInput) -> Lane {
        if input.stop { Lane::Run } else { Lane::Look }
    }

    fn summary(input: &JobInput) -> String {
        let verb = if input.stop { "stop" } else { "read" };
        format!("{verb} {}", input.id)
    }

    /// Any command can become a job, so whoever runs commands can follow them.
    fn implied_by(agent: &AgentSpec) -> bool {
        let listed = &agent.definition.tool_names;
        listed.iter().any(|name| name == RunTerminalCommand::NAME)
    }

    async fn run(
        input: JobInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        let shell = workspace.used_shell().unwrap_or(&workspace.shell);
        let outcome = if input.stop {
            shell.stop_job(input.id).await
        } else {
            let wait = input
                .wait_seconds
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let reading = call
                .stop()
                .run_until_cancelled(shell.read_job(input.id, wait));
            reading.await.ok_or(ToolError::Stopped)?
        };
        let outcome = outcome.map_err(ToolError::failed)?;
        let watch = match outcome.status {
            Status::Running => None,
            _ => workspace.take_job_watch(input.id),
        };
        let mut output = outcome::report(workspace, call, &outcome, watch).await?;
        // A job that was told to stop has not failed by stopping.
        if input.stop {
            output.is_error = false;
        }
        Ok(output)
    }
}
