//! Tools that read and change the task board.

use std::{fmt::Write, sync::Arc};

use consort_engine::{Context, Lane, ToolOutput, ToolResult, TypedTool};
use consort_protocol::{Task, TaskStatus, ToolCall};
use consort_tools::lenient;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Team, board::Draft, job::AWAITS_MERGE};

const MOST_TASKS: usize = 2000;

pub(super) struct TaskCreate(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateInput {
    subject: String,
    /// The whole spec
    #[serde(default, deserialize_with = "lenient::nullable")]
    description: String,
    /// Ids of tasks that must be completed first
    #[serde(
        default,
        alias = "blockedBy",
        alias = "addBlockedBy",
        deserialize_with = "lenient::list"
    )]
    blocked_by: Vec<String>,
    metadata: Option<Map<String, Value>>,
}

impl TypedTool for TaskCreate {
    type Input = CreateInput;
    const NAME: &'static str = "TaskCreate";
    const DESCRIPTION: &'static str = "Put a task on the board, which the user and teammates see.";

    fn lane(&self, _: &CreateInput, _: &Context) -> Lane {
        Lane::Change
    }

    fn summary(&self, input: &CreateInput) -> String {
        input.subject.clone()
    }

    async fn run(
        &self,
        CreateInput {
            subject,
            description,
            blocked_by,
            metadata,
        }: CreateInput,
        context: Context,
    ) -> ToolResult {
        let random = || {
            uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes())
                .into_uuid()
                .to_string()
        };
        let id: String = context.remember("id", async { Ok(random()) }).await?;
        let task = Task {
            id: id.clone(),
            subject: subject.clone(),
            description,
            metadata: metadata.unwrap_or_default(),
            ..Task::default()
        };
        self.0.change_board(&context, |draft| {
            if subject.trim().is_empty() || draft.all().len() >= MOST_TASKS {
                return Err(format!(
                    "A task needs a subject, and the board holds at most {MOST_TASKS}."
                ));
            }
            draft.add(task);
            blocked_by
                .iter()
                .try_for_each(|first| draft.order(first, &id))
        })?;
        Ok(ToolOutput::new(
            json!({ "task_id": id, "subject": subject }),
            format!("Created {id}: {subject}"),
        ))
    }
}

pub(super) struct TaskGet(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct GetInput {
    #[serde(alias = "taskId")]
    task_id: String,
}

impl TypedTool for TaskGet {
    type Input = GetInput;
    const NAME: &'static str = "TaskGet";
    const DESCRIPTION: &'static str = "Read one task, with its spec and result.";

    fn lane(&self, _: &GetInput, _: &Context) -> Lane {
        Lane::Consult
    }

    async fn run(&self, input: GetInput, _: Context) -> ToolResult {
        let board = self.0.board.tasks();
        Ok(match board.get(&input.task_id) {
            Ok(task) => ToolOutput::new(json!(task), spell_out(&board, task)),
            Err(reason) => ToolOutput::new(Value::Null, reason),
        })
    }
}

pub(super) struct TaskList(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListInput {
    /// Only tasks in this state
    status: Option<TaskStatus>,
    #[schemars(skip)]
    include_completed: Option<bool>,
}

impl TypedTool for TaskList {
    type Input = ListInput;
    const NAME: &'static str = "TaskList";
    const DESCRIPTION: &'static str = "List the board's tasks, and who is at work.";

    fn lane(&self, _: &ListInput, _: &Context) -> Lane {
        Lane::Consult
    }

    fn adopt(&self, call: &ToolCall, _: &Context) -> Option<Value> {
        (call.tool_name == "monitor" && call.input["action"] == "list").then(|| json!({}))
    }

    async fn run(
        &self,
        ListInput {
            status,
            include_completed,
        }: ListInput,
        _: Context,
    ) -> ToolResult {
        let board = self.0.board.tasks();
        let wanted = |task: &&Task| {
            status.map_or(
                include_completed != Some(false) || task.status != TaskStatus::Completed,
                |status| task.status == status,
            )
        };
        let tasks: Vec<_> = board.all().iter().filter(wanted).collect();
        let mut lines: Vec<_> = tasks.iter().map(|task| headline(&board, task)).collect();
        lines.extend(tasks.is_empty().then(|| "No tasks.".to_owned()));
        let at_work = self
            .0
            .members()
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        lines.extend((!at_work.is_empty()).then(|| format!("At work: {at_work}")));
        let row = |task: &&Task| json!({ "id": task.id, "subject": task.subject, "status": task.status, "owner": task.owner, "blocked_by": task.blocked_by });
        Ok(ToolOutput::new(
            tasks.iter().map(row).collect(),
            lines.join("\n"),
        ))
    }
}

pub(super) struct TaskUpdate(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(super) struct UpdateInput {
    #[serde(alias = "taskId")]
    task_id: String,
    subject: Option<String>,
    description: Option<String>,
    /// in_progress claims it
    status: Option<TaskStatus>,
    owner: Option<String>,
    #[serde(
        default,
        rename = "addBlocks",
        alias = "add_blocks",
        deserialize_with = "lenient::list"
    )]
    blocks: Vec<String>,
    #[serde(
        default,
        rename = "addBlockedBy",
        alias = "add_blocked_by",
        deserialize_with = "lenient::list"
    )]
    blocked_by: Vec<String>,
    metadata: Option<Map<String, Value>>,
    output: Option<String>,
}

impl TypedTool for TaskUpdate {
    type Input = UpdateInput;
    const NAME: &'static str = "TaskUpdate";
    const DESCRIPTION: &'static str =
        "Change a task. One that a worker has claimed is closed for it when its change is merged.";

    fn lane(&self, _: &UpdateInput, _: &Context) -> Lane {
        Lane::Change
    }

    fn summary(&self, input: &UpdateInput) -> String {
        format!(
            "{} {}",
            input.task_id,
            input.status.map_or("", TaskStatus::name)
        )
    }

    async fn run(&self, input: UpdateInput, context: Context) -> ToolResult {
        let (before, after, text) = self.0.change_board(&context, |draft| {
            let before = draft.get(&input.task_id)?.clone();
            let note = self.update(draft, &before, input, &context)?;
            let after = draft.get(&before.id)?.clone();
            Ok((json!(before), json!(after), headline(draft, &after) + note))
        })?;
        let fields: Vec<_> = after
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, value)| before[name] != **value)
            .map(|(name, _)| name)
            .collect();
        Ok(ToolOutput::new(
            json!({ "success": true, "task_id": after["id"], "updated_fields": fields }),
            text,
        ))
    }
}

impl TaskUpdate {
    /// Returns a remark for the model.
    fn update(
        &self,
        draft: &mut Draft,
        before: &Task,
        input: UpdateInput,
        context: &Context,
    ) -> Result<&'static str, String> {
        let (id, me) = (before.id.as_str(), context.agent_id().as_str());
        input
            .blocks
            .iter()
            .try_for_each(|later| draft.order(id, later))?;
        input
            .blocked_by
            .iter()
            .try_for_each(|first| draft.order(first, id))?;
        let task = draft.get_mut(id)?;
        input
            .subject
            .into_iter()
            .for_each(|subject| task.subject = subject);
        input
            .description
            .into_iter()
            .for_each(|description| task.description = description);
        task.metadata.extend(input.metadata.unwrap_or_default());
        task.metadata.retain(|_, value| !value.is_null());
        task.output = input.output.or(task.output.take());

        // A teammate goes by its short name too.
        let owner = input.owner.map(|owner| {
            if me.split('@').next() == Some(&owner) {
                me.to_owned()
            } else {
                owner
            }
        });
        let holder = before
            .owner
            .as_deref()
            .filter(|_| before.status == TaskStatus::InProgress);
        let working = holder.filter(|holder| self.0.member(&(*holder).into()).is_some());
        let is_member = self.0.member(context.agent_id()).is_some();
        match (input.status, working) {
            (Some(TaskStatus::InProgress), _) => {
                drop(draft.claim(id, owner.as_deref().unwrap_or(me))?)
            }
            (Some(_), Some(other)) if other != me => {
                return Err(format!(
                    "{other} is working on it. Wait for it, or stop it with TaskStop."
                ));
            }
            (Some(TaskStatus::Completed), _)
                if is_member && before.status != TaskStatus::Completed =>
            {
                task.metadata.insert(AWAITS_MERGE.to_owned(), true.into());
                draft.claim(id, me)?;
                return Ok("\nIt is completed once your change is merged, when you end your turn.");
            }
            (Some(TaskStatus::Deleted), _) => draft.delete(id)?,
            (Some(status), _) => {
                (task.status, task.owner) = (
                    status,
                    owner.or(task.owner.take().filter(|_| status != TaskStatus::Pending)),
                );
                if status == TaskStatus::Completed {
                    draft.check_unblocked(id)?;
                }
            }
            (None, _) => match (owner, before.owner.as_deref()) {
                (Some(new), Some(old))
                    if new != old && (holder.is_some() || !context.agent_id().is_root()) =>
                {
                    return Err(format!("It is already claimed by {old}."));
                }
                (Some(new), _) => task.owner = Some(new).filter(|new| !new.is_empty()),
                (None, _) => {}
            },
        }
        Ok("")
    }
}

fn headline(board: &Draft, task: &Task) -> String {
    let mut line = format!("{} [{}] {}", task.id, task.status.name(), task.subject);
    task.owner
        .iter()
        .for_each(|owner| _ = write!(line, " (owner: {owner})"));
    board
        .blockers(task)
        .for_each(|first| _ = write!(line, " (waits for {})", first.id));
    line
}

pub(super) fn spell_out(board: &Draft, task: &Task) -> String {
    let metadata =
        (!task.metadata.is_empty()).then(|| format!("Metadata: {}", json!(task.metadata)));
    let parts = [
        Some(headline(board, task)),
        Some(task.description.clone()),
        metadata,
        task.output
            .as_ref()
            .map(|output| format!("Result: {output}")),
    ];
    parts
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
