//! The tools that make the lead a coordinator, and that start one worker.

use std::sync::Arc;

use consort_engine::{Context, Flow, Lane, Setup, ToolError, ToolOutput, ToolResult, TypedTool};
use consort_protocol::{
    Action, AgentId, AgentStatus, ModelRole, Phase, ToolCall, ToolInfo, ToolKind,
};
use consort_tools::lenient;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::names::own_names;
use crate::{
    Team,
    crew::background_key,
    job::{Job, Outcome, WorkerSpec},
};

pub(crate) const WORKER: &str = "worker";
const COORDINATOR: &str = "coordinator";

pub(super) struct Coordinate;

#[derive(Deserialize, JsonSchema)]
pub(super) struct NoInput {}

impl TypedTool for Coordinate {
    type Input = NoInput;
    const NAME: &'static str = "coordinate";
    const DESCRIPTION: &'static str = "Become the coordinator of isolated parallel workers, whose changes are merged only when the tests pass. Call it once you see that the work splits into several sizeable, independent parts. You give up editing and the shell.";

    fn lane(&self, _: &NoInput, _: &Context) -> Lane {
        Lane::Change
    }

    async fn run(&self, _: NoInput, context: Context) -> ToolResult {
        if !context.agent_id().is_root() || context.definition().read_only {
            return Err(
                "Only the lead can become the coordinator, and not in plan mode."
                    .to_owned()
                    .into(),
            );
        }
        let mut output =
            ToolOutput::message("You are now the coordinator.").with_flow(Flow::EndTurn);
        output.effects.facts.successor = Some(COORDINATOR.to_owned());
        Ok(output)
    }
}

pub(super) struct StartTask(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskInput {
    /// A few words
    description: String,
    /// The whole assignment. The worker sees nothing else
    prompt: String,
    /// Default implementation
    phase: Option<WorkerPhase>,
    /// A task on the board, which the worker claims and closes
    task_id: Option<String>,
    /// Default worktree for implementation, else none
    isolation: Option<Isolation>,
    /// Return at once; a task-notification brings the result
    #[serde(default, deserialize_with = "lenient::nullable")]
    run_in_background: bool,
    /// The task calls for removing or rewriting tests, so do not hold its change for that
    #[serde(default, deserialize_with = "lenient::nullable")]
    allow_test_changes: bool,
    /// The only tools that it gets
    tools: Option<Vec<String>>,
    system_prompt: Option<String>,
    /// Research runs on a cheap model, unless this is "inherit"
    model: Option<String>,
    max_turns: Option<u32>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum WorkerPhase {
    Research,
    Implementation,
    Verification,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Isolation {
    Worktree,
    None,
}

impl TypedTool for StartTask {
    type Input = TaskInput;
    const NAME: &'static str = "Task";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Spawn);
    const DESCRIPTION: &'static str = "Give one assignment to a fresh worker. Calls in one reply run in parallel. Returns its report and, for implementation, whether its change was merged.";

    fn lane(&self, _: &TaskInput, _: &Context) -> Lane {
        Lane::Delegate
    }

    fn summary(&self, input: &TaskInput) -> String {
        input.description.clone()
    }

    fn adopt(&self, call: &ToolCall, _: &Context) -> Option<Value> {
        if call.tool_name != "Agent" {
            return None;
        }
        Some(call.input.clone())
    }

    fn action(&self, input: TaskInput) -> Option<Action> {
        Some(Action::spawn(WORKER, input.prompt))
    }

    async fn run(&self, input: TaskInput, context: Context) -> ToolResult {
        let team = &*self.0;
        let phase = match input.phase {
            Some(WorkerPhase::Research) => Phase::Research,
            Some(WorkerPhase::Verification) => Phase::Verification,
            Some(WorkerPhase::Implementation) | None => Phase::Implementation,
        };
        context.permit_agent(WORKER).await?;
        let tools = own_names(input.tools.as_deref(), WORKER, &context)?;
        let asks_for_tree = match input.isolation {
            Some(isolation) => isolation == Isolation::Worktree,
            None => phase == Phase::Implementation,
        };
        // On a branch each task is a commit, and a verifier's builds must not end up in the lead's change.
        let needs_tree = team.has_leads_copy() && phase != Phase::Research;
        let wants_tree = asks_for_tree || needs_tree;
        let isolated = can_isolate(team, phase, &context).await? && wants_tree;
        if phase == Phase::Research && !context.is_read_only() {
            team.expect_writers().await;
        }
        let id: AgentId = context
            .remember("id", async { Ok(context.name_agent(WORKER)) })
            .await?;
        let claiming = async {
            let Some(task) = input.task_id.as_ref().filter(|task| !task.is_empty()) else {
                return Ok(None);
            };
            let claimed = team.change_board(&context, |tasks| tasks.claim(task, id.as_str()))?;
            Ok(Some(claimed.id))
        };
        let task: Option<String> = context.remember("claim", claiming).await?;
        let given =
            |text: Option<String>| text.filter(|text| !text.trim().is_empty() && text != "inherit");
        let mut role = None;
        if phase == Phase::Research && input.model.as_deref() != Some("inherit") {
            role = Some(ModelRole::Fast);
        }
        let setup = Setup {
            tools,
            role,
            system_prompt: given(input.system_prompt),
            model: given(input.model),
            max_steps: input.max_turns.filter(|turns| *turns > 0),
            ..Setup::default()
        };
        let spec = WorkerSpec {
            description: input.description,
            phase,
            isolated,
            allow_test_changes: input.allow_test_changes,
        };
        let member = team.add_member(&id, phase, false, &context)?;
        if input.run_in_background {
            team.detach(&id, running(&id, &spec), &context).await;
        }
        let job = Job {
            team,
            context: &context,
            member: &member,
            agent_type: WORKER.to_owned(),
            spec: spec.clone(),
            setup,
            keeps_tree: false,
        };
        let outcome = job.run("", input.prompt, task.as_deref()).await?;
        member.end(Some(&outcome), &context);
        Ok(report(&id, &spec, outcome, input.run_in_background))
    }
}

/// False outside git, where writers take turns instead.
pub(crate) async fn can_isolate(
    team: &Team,
    phase: Phase,
    context: &Context,
) -> Result<bool, ToolError> {
    if phase == Phase::Implementation && context.is_read_only() {
        return Err(
            "Refused: this run is read-only, so only research and verification are possible."
                .to_owned()
                .into(),
        );
    }
    Ok(!context.is_read_only() && team.trees().await?.is_some())
}

/// The key of what the lead must still know of a worker after its history is pruned.
pub(super) fn pin_key(id: &AgentId) -> String {
    format!("pin:worker:{id}")
}

/// The result of a call whose worker goes on in the background.
pub(super) fn running(id: &AgentId, spec: &WorkerSpec) -> ToolOutput {
    let message = format!(
        "{id} is running. Its result will come as a task-notification; to wait for it, end your reply without a call."
    );
    let mut output = ToolOutput::new(
        json!({ "agent_id": id, "status": "running", "message": message }),
        message,
    );
    output.effects.facts.knowledge.insert(
        pin_key(id),
        format!(
            "{id} is running in the background, and has not yet reported: {}",
            spec.description
        )
        .into(),
    );
    output
}

/// The result of a call whose worker has ended.
pub(super) fn report(
    id: &AgentId,
    spec: &WorkerSpec,
    outcome: Outcome,
    in_background: bool,
) -> ToolOutput {
    let text = if in_background {
        outcome.notification(id, &spec.description)
    } else {
        format!("## {id}: {}\n{}", outcome.summary, outcome.text)
    };
    let mut output = ToolOutput::new(
        json!({ "agent_id": id, "status": outcome.status, "message": outcome.summary, "result": outcome.text }),
        text,
    );
    output.is_error = outcome.status != AgentStatus::Completed;
    // A failure stays pinned until the worker is woken, or its change is accepted.
    let mut pinned = Value::Null;
    if output.is_error {
        pinned = format!(
            "{id} ({}): {}\n{}",
            spec.description, outcome.summary, outcome.text
        )
        .into();
    }
    output.effects.facts.knowledge.insert(pin_key(id), pinned);
    if in_background {
        output
            .effects
            .facts
            .scratch
            .insert(background_key(id.as_str()), false.into());
    }
    output.effects.facts.changed = outcome.changed;
    output
}
