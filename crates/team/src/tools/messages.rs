//! Tools that reach a worker: speak to it, stop it, wait for it.

use std::{sync::Arc, time::Duration};

use consort_common::text::escape_markup;
use consort_engine::{Context, Lane, Setup, ToolError, ToolOutput, ToolResult, TypedTool};
use consort_protocol::{AgentId, ChangeState, TaskStatus, ToolCall, did_you_mean};
use consort_tools::lenient;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{board::spell_out, task};
use crate::{
    Team,
    job::{Charter, Job, Outcome},
};

pub(super) struct SendMessage(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct MessageInput {
    /// A worker's id, a teammate's name, `team-lead`, or `*` for all at work
    to: String,
    message: String,
}

impl TypedTool for SendMessage {
    type Input = MessageInput;
    const NAME: &'static str = "SendMessage";
    const DESCRIPTION: &'static str = "Steer a running agent, or wake a finished worker of yours with its context intact. A woken worker reports by task-notification.";

    fn lane(&self, _: &MessageInput, _: &Context) -> Lane {
        Lane::Delegate
    }

    fn summary(&self, input: &MessageInput) -> String {
        format!("{}: {}", input.to, input.message)
    }

    async fn run(
        &self,
        MessageInput { to, message }: MessageInput,
        context: Context,
    ) -> ToolResult {
        let (team, me) = (&*self.0, context.agent_id());
        let letter = format!(
            "<message from=\"{me}\">{}</message>",
            escape_markup(&message)
        );
        let sending = async {
            let everyone = team.members().into_iter().filter(|id| id != me);
            let wanted: Vec<_> = if to == "*" {
                everyone.collect()
            } else {
                vec![team.identify(&to, &context)]
            };
            for id in &wanted {
                team.await_resumed(id, &context).await;
                let is_ready = || {
                    team.member(id)
                        .is_none_or(|member| member.is_teammate || member.has_run)
                };
                if !team.wait_until(&context, is_ready).await {
                    return Err(ToolError::Stopped);
                }
            }
            let reached: Vec<_> = wanted
                .iter()
                .filter(|id| *id != me && team.post(id, &letter, &context))
                .cloned()
                .collect();
            Ok((wanted.into_iter().next(), reached))
        };
        let (first, reached): (Option<AgentId>, Vec<AgentId>) =
            context.remember("sent", sending).await?;
        if !reached.is_empty() {
            let names = reached
                .iter()
                .map(AgentId::as_str)
                .collect::<Vec<_>>()
                .join(", ");
            return Ok(ToolOutput::new(
                json!({ "from": me, "to": reached, "content": message }),
                format!("Sent to {names}."),
            ));
        }
        let id = first
            .filter(|_| to != "*")
            .ok_or_else(|| "Nobody else is at work, so nothing was sent.".to_owned())?;
        let worker = context.child(&id).await.and_then(|(agent_type, setup)| {
            Some((agent_type, Charter::deserialize(setup.label).ok()?))
        });
        let Some((agent_type, charter)) = worker else {
            let known = team.members();
            let hint = did_you_mean(&to, known.iter().map(AgentId::as_str));
            return Err(format!(
                "Nothing was sent: `{to}` is not at work, and is no finished worker of yours.{hint}"
            )
            .into());
        };
        task::can_isolate(team, charter.phase, &context).await?;
        team.detach(&id, task::running(&id, &charter), &context)
            .await;
        // Its last change may still be in the merge queue, and another message may be waking it too.
        let shift = loop {
            match team.start_shift(&id, charter.phase, false, &context) {
                Ok(shift) => break shift,
                Err(_)
                    if team
                        .wait_until(&context, || team.member(&id).is_none())
                        .await => {}
                Err(_) => return Err(ToolError::Stopped),
            }
        };
        let reopening = async {
            Ok(team.change_board(&context, |draft| {
                let failed = draft.all().iter().rev().find(|task| {
                    task.status == TaskStatus::Failed && task.owner.as_deref() == Some(id.as_str())
                });
                Ok(failed
                    .map(|task| task.id.clone())
                    .filter(|task| draft.claim(task, id.as_str()).is_ok()))
            })?)
        };
        let task: Option<String> = context.remember("claim", reopening).await?;
        let job = Job {
            team,
            context: &context,
            shift: &shift,
            agent_type,
            charter: charter.clone(),
            setup: Setup::default(),
            keeps_tree: false,
        };
        let outcome = job.run("", message, task.as_deref()).await?;
        shift.end(Some(&outcome), &context);
        Ok(task::report(&id, &charter, outcome, true))
    }
}

impl Team {
    /// The agent that a name means: the lead, a teammate by its short name, the owner of a task, or itself.
    pub(super) fn identify(&self, name: &str, context: &Context) -> AgentId {
        if matches!(
            name.split('@').next(),
            Some("team-lead" | "lead" | "coordinator")
        ) {
            return context.parent_id().unwrap_or(context.agent_id()).clone();
        }
        let is_named = |id: &AgentId| {
            id.as_str()
                .split_once('@')
                .is_some_and(|(short, _)| short == name)
        };
        let former = self.board.teams().into_values().flatten().flatten().rev();
        let teammate = self.members().into_iter().chain(former).find(is_named);
        let owner = || {
            self.board
                .tasks()
                .get(name)
                .ok()?
                .owner
                .as_deref()
                .map(AgentId::from)
        };
        teammate.or_else(owner).unwrap_or_else(|| name.into())
    }

    /// Drops the unmerged change of a worker that has ended. False if it has none in this turn.
    async fn give_up(&self, id: &AgentId, context: &Context) -> bool {
        let Some(gate) = self.gate() else {
            return false;
        };
        if !context.agent_id().is_root() && context.child(id).await.is_none() {
            return false;
        }
        gate.retract(id).await;
        gate.ledger
            .mark(id, ChangeState::Dropped, "The lead gave it up.")
    }

    /// False if the agent will not read it without being woken.
    pub(crate) fn post(&self, to: &AgentId, letter: &str, context: &Context) -> bool {
        let idle_teammate = || {
            self.member(to)
                .is_some_and(|member| member.is_teammate && !member.dismissed.is_cancelled())
        };
        context.send(to, letter.to_owned()).is_ok()
            || idle_teammate()
                .then(|| self.board.update_mail(to, &[], Some(letter.to_owned())))
                .is_some()
    }
}

pub(super) struct TaskStop(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct StopInput {
    /// A task's id or a worker's
    #[serde(alias = "taskId", alias = "shell_id", alias = "agent_id")]
    task_id: String,
}

impl TypedTool for TaskStop {
    type Input = StopInput;
    const NAME: &'static str = "TaskStop";
    const DESCRIPTION: &'static str = "Stop a worker and its processes, or give up a finished one's unmerged change. The work is kept, unmerged.";

    fn lane(&self, _: &StopInput, _: &Context) -> Lane {
        Lane::Consult
    }

    fn summary(&self, input: &StopInput) -> String {
        input.task_id.clone()
    }

    fn adopt(&self, call: &ToolCall, _: &Context) -> Option<Value> {
        (call.tool_name == "monitor" && call.input["action"] == "cancel")
            .then(|| call.input.clone())
    }

    async fn run(&self, StopInput { task_id }: StopInput, context: Context) -> ToolResult {
        let (team, id) = (&*self.0, self.0.identify(&task_id, &context));
        team.await_resumed(&id, &context).await;
        let message = if team.dismiss(&id, "The coordinator stopped it.", &context) {
            team.wait_until(&context, || team.member(&id).is_none())
                .await
                .then(|| format!("{id} has stopped."))
                .ok_or(ToolError::Stopped)?
        } else if team.give_up(&id, &context).await {
            format!("The change of {id} is dropped. It stays on its ref.")
        } else {
            team.change_board(&context, |draft| match draft.get_mut(&task_id) {
                Ok(task) if task.status == TaskStatus::InProgress => {
                    (task.status, task.output) = (TaskStatus::Failed, Some("Stopped.".to_owned()));
                    Ok(format!(
                        "`{}` had no running worker, and is now marked as failed.",
                        task.subject
                    ))
                }
                Ok(task) => Err(format!(
                    "`{}` is {}, so there is nothing to stop.",
                    task.subject,
                    task.status.name()
                )),
                Err(_) => Err(format!(
                    "`{task_id}` is neither a running worker nor a task."
                )),
            })?
        };
        Ok(ToolOutput::new(
            json!({ "message": message, "task_id": task_id }),
            message,
        ))
    }
}

pub(super) struct TaskOutput(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct OutputInput {
    /// A task's id or a worker's
    #[serde(alias = "taskId", alias = "agent_id")]
    task_id: String,
    /// Wait for it; default true
    block: Option<bool>,
    /// Milliseconds
    #[serde(default, deserialize_with = "lenient::nullable")]
    #[schemars(skip)]
    timeout: u64,
}

impl TypedTool for TaskOutput {
    type Input = OutputInput;
    const NAME: &'static str = "TaskOutput";
    const DESCRIPTION: &'static str =
        "Get the result of a task or worker. Background workers report without this.";

    fn lane(&self, _: &OutputInput, _: &Context) -> Lane {
        Lane::Consult
    }

    fn summary(&self, input: &OutputInput) -> String {
        input.task_id.clone()
    }

    fn adopt(&self, call: &ToolCall, _: &Context) -> Option<Value> {
        let looks = call.tool_name == "monitor"
            && matches!(call.input["action"].as_str(), Some("status" | "output"));
        looks.then(|| json!({ "task_id": call.input["task_id"], "block": false }))
    }

    async fn run(
        &self,
        OutputInput {
            task_id,
            block,
            timeout,
        }: OutputInput,
        context: Context,
    ) -> ToolResult {
        let team = &*self.0;
        team.await_resumed(&team.identify(&task_id, &context), &context)
            .await;
        let task = || team.board.tasks().get(&task_id).ok().cloned();
        let is_open = || {
            task().is_none_or(|task| {
                matches!(task.status, TaskStatus::Pending | TaskStatus::InProgress)
            })
        };
        // Waiting for what nobody is working on would never end.
        let is_worked_on = || {
            let may_be_claimed = task().is_some_and(|task| task.owner.is_none())
                && team
                    .members()
                    .iter()
                    .any(|id| team.member(id).is_some_and(|member| member.is_teammate));
            is_open()
                && (may_be_claimed || team.member(&team.identify(&task_id, &context)).is_some())
        };
        if block.unwrap_or(true) {
            let patience = if timeout == 0 {
                Duration::MAX
            } else {
                Duration::from_millis(timeout)
            };
            let waited =
                tokio::time::timeout(patience, team.wait_until(&context, || !is_worked_on())).await;
            if waited == Ok(false) || context.is_halted() {
                return Err(ToolError::Stopped);
            }
        }
        let id = team.identify(&task_id, &context);
        let (ready, task, text) = match (task(), team.result_of(&id)) {
            (Some(task), _) => (
                !is_open(),
                json!(task),
                spell_out(&team.board.tasks(), &task),
            ),
            (None, _) if team.member(&id).is_some() => (
                false,
                json!({ "id": id, "status": "running" }),
                format!("{id} is still running."),
            ),
            (None, Some(Outcome { status, text, .. })) => (
                true,
                json!({ "id": id, "status": status, "output": text }),
                text,
            ),
            (None, None) => {
                return Err(
                    format!("`{task_id}` is neither a task nor a worker of this run.").into(),
                );
            }
        };
        Ok(ToolOutput::new(
            json!({ "retrieval_status": if ready { "success" } else { "not_ready" }, "task": task }),
            text,
        ))
    }
}
