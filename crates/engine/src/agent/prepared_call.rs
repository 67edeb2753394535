//! Running one tool call: the permission check, the extensions around it, and what happens when it is stopped.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use consort_policy::Access;
use consort_protocol::{CallDescription, ToolCall};
use futures_util::{FutureExt, future::BoxFuture};

use super::AgentScope;
use crate::{
    Context, Prepared, ToolError, ToolResult, prompts, record::ReplySource, toolbox::AcceptedCall,
};

/// How long a stopped call may take to give up by itself.
const GRACE: Duration = Duration::from_secs(5);
/// The same for a call with children, whose own calls must give up first.
const GRACE_WITH_CHILDREN: Duration = Duration::from_secs(20);

/// A call whose input its tool has read.
pub(super) enum PreparedCall {
    Accepted(Arc<AcceptedCall>, Prepared),
    /// It cannot run, and this text for the model is its result.
    Rejected(String),
}

impl PreparedCall {
    pub fn new(call: &ToolCall, context: &Context) -> Self {
        if context.progress.effect_begun {
            return Self::Rejected(prompts::OUTCOME_UNKNOWN.to_owned());
        }
        let scope = &context.scope;
        let prepared = match context.source {
            ReplySource::Model => scope.tools.prepare(call, context),
            // A program may call tools that its definition does not list.
            ReplySource::Program | ReplySource::Hidden => scope
                .site
                .toolbox
                .with(&scope.extension_tools.tools)
                .prepare(call, context),
        };
        match prepared {
            Ok((accepted, prepared)) => Self::Accepted(accepted, prepared),
            Err(reason) => Self::Rejected(reason),
        }
    }

    pub fn description(&self, call: &ToolCall, scope: &AgentScope) -> Arc<CallDescription> {
        match self {
            Self::Accepted(accepted, _) => accepted.description.clone(),
            Self::Rejected(_) => {
                Arc::new(scope.site.toolbox.describe(&call.tool_name, &call.input))
            }
        }
    }

    pub fn run(self, mut context: Context) -> BoxFuture<'static, ToolResult> {
        Box::pin(async move {
            let (call, prepared) = match self {
                Self::Accepted(call, prepared) => (call, prepared),
                Self::Rejected(reason) => {
                    tracing::debug!(agent = %context.agent_id(), call = context.call_id, "tool call rejected");
                    return Err(ToolError::Failed(reason));
                }
            };
            context.lane = prepared.lane;
            context.accepted = Some(call.clone());
            let began = Instant::now();
            let caught = AssertUnwindSafe(run_with_extensions(&call, prepared, &context))
                .catch_unwind()
                .await;
            let effect_begun = context.live.effect_begun.load(Ordering::Relaxed);
            let (outcome, result) = match caught {
                Ok(Ok(output)) if output.is_error => ("failed", Ok(output)),
                Ok(Ok(output)) => ("succeeded", Ok(output)),
                Ok(Err(ToolError::Stopped)) if effect_begun => (
                    "cut short",
                    Err(ToolError::Failed(prompts::OUTCOME_UNKNOWN.to_owned())),
                ),
                Ok(Err(ToolError::Stopped)) => ("stopped", Err(ToolError::Stopped)),
                Ok(Err(error)) => ("failed", Err(error)),
                Err(_) => (
                    "panicked",
                    Err(ToolError::Failed(
                        "The tool met an internal error.".to_owned(),
                    )),
                ),
            };
            tracing::debug!(
                agent = %context.agent_id(),
                call = context.call_id,
                tool = call.tool.name(),
                duration_ms = began.elapsed().as_millis(),
                outcome,
                "tool call finished"
            );
            result
        })
    }
}

async fn run_with_extensions(
    call: &AcceptedCall,
    prepared: Prepared,
    context: &Context,
) -> ToolResult {
    // A call that had begun children or inner calls runs even when stopped, to end them or to leave them suspended.
    let had_children = !context.progress.children.is_empty() || !context.progress.inner.is_empty();
    if !had_children {
        check_permission(call, context).await?;
    }

    let has_children = had_children || prepared.lane.has_children();
    let grace = if has_children {
        GRACE_WITH_CHILDREN
    } else {
        GRACE
    };
    let overdue = async {
        context.stop().cancelled().await;
        tokio::time::sleep(grace).await;
    };
    let mut output = tokio::select! {
        biased;
        result = (prepared.run)(context.clone()) => result?,
        () = overdue => return Err(ToolError::Stopped),
    };

    let turn = &context.scope.turn;
    for extension in &turn.shared.extensions {
        let reviewing = extension.after_tool(call.tool.name(), &call.input, &mut output, context);
        context.stop().run_until_cancelled(reviewing).await;
    }
    turn.forward_extension_notices();
    Ok(output)
}

/// Lets the policy, and then each extension, refuse the call.
async fn check_permission(call: &AcceptedCall, context: &Context) -> Result<(), ToolError> {
    if context.stop().is_cancelled() {
        return Err(ToolError::Stopped);
    }
    let tool = call.tool.name();
    context.permit(&Access::Tool(tool.to_owned())).await?;
    let turn = &context.scope.turn;
    for extension in &turn.shared.extensions {
        let asking = extension.before_tool(tool, &call.input, context);
        let verdict = context.stop().run_until_cancelled(asking).await;
        turn.forward_extension_notices();
        verdict.ok_or(ToolError::Stopped)??;
    }
    Ok(())
}
