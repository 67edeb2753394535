//! Tools that speak to the user.

use consort_engine::{Context, Flow, Lane, ToolOutput, ToolResult, TypedTool};
use consort_protocol::{Action, Answer, Event, Followup, Question, Todo, ToolInfo, ToolKind};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::lenient;

pub(crate) struct AskUser;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct AskInput {
    #[serde(deserialize_with = "lenient::list")]
    #[schemars(schema_with = "questions_schema")]
    questions: Vec<Question>,
}

/// The common fields only. Scripts may use them all.
fn questions_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "array", "items": { "type": "object", "required": ["question", "options"], "properties": {
        "question": { "type": "string" },
        "options": { "type": "array", "items": { "type": "string" } },
        "multiSelect": { "type": "boolean" },
    } } })
}

impl TypedTool for AskUser {
    type Input = AskInput;
    const NAME: &'static str = "ask_user";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Ask)
        .verb("Ask")
        .foreign_names(&["AskUserQuestion", "question"]);
    const DESCRIPTION: &'static str = "Ask the user to make a choice that the code cannot settle. Put the option that you recommend first; they can also type their own.";

    fn lane(&self, _: &AskInput, _: &Context) -> Lane {
        Lane::Change
    }

    fn summary(&self, input: &AskInput) -> String {
        input
            .questions
            .iter()
            .map(|question| question.question.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    async fn run(&self, input: AskInput, context: Context) -> ToolResult {
        if input.questions.is_empty() {
            return Err("Give at least one question.".into());
        }
        let Some(answers) = context.ask_user(input.questions.clone()).await? else {
            return Ok(unanswered(
                "Nobody is there to answer, now or later in this run.",
            ));
        };
        if answers.is_empty() {
            return Ok(unanswered("The user skipped the questions."));
        }
        let mut lines = Vec::new();
        for (index, question) in input.questions.iter().enumerate() {
            let answer = match answers.iter().find(|answer| answer.question_index == index) {
                Some(answer) => spell_out(answer),
                None => "(skipped)".to_owned(),
            };
            lines.push(format!("{}\n> {answer}", question.question));
        }
        let text = lines.join("\n");
        let key = format!("pin:answers:{}", input.questions[0].question);
        let pin = format!("The user answered:\n{text}");
        let mut output = ToolOutput::new(json!({ "answers": answers }), text);
        output.effects.facts.knowledge.insert(key, pin.into());
        Ok(output)
    }
}

fn unanswered(why: &str) -> ToolOutput {
    let text =
        format!("{why} Take the most reasonable option, and say in your answer what you assumed.");
    ToolOutput::new(json!({ "skipped": true }), text)
}

fn spell_out(answer: &Answer) -> String {
    let parts = answer
        .selected_option
        .iter()
        .chain(&answer.selected_options)
        .chain(&answer.other_text);
    parts.map(String::as_str).collect::<Vec<_>>().join("; ")
}

pub(crate) struct WriteTodos;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct TodosInput {
    #[serde(deserialize_with = "lenient::list")]
    todos: Vec<Todo>,
}

impl TypedTool for WriteTodos {
    type Input = TodosInput;
    const NAME: &'static str = "write_todos";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Plan)
        .foreign_names(&["TodoWrite"])
        .quiet();
    const DESCRIPTION: &'static str = "Show the user your whole plan, for work of several steps. Send it beside other calls, never as a step of its own. Your final answer needs no update.";

    fn lane(&self, _: &TodosInput, _: &Context) -> Lane {
        Lane::Consult
    }

    fn action(&self, input: TodosInput) -> Option<Action> {
        Some(Action::Plan { todos: input.todos })
    }

    async fn run(&self, TodosInput { todos }: TodosInput, context: Context) -> ToolResult {
        let text = format!(
            "{} of {} done.",
            todos.iter().filter(|todo| todo.completed).count(),
            todos.len()
        );
        let open: String = todos
            .iter()
            .filter(|todo| !todo.completed)
            .map(|todo| format!("\n- {}", todo.task))
            .collect();
        context.emit(Event::Todos {
            agent_id: context.agent_id().clone(),
            todos,
        });
        // Beside a final answer, it must not cost a step that could only repeat that answer.
        let toolbox = &context.site().toolbox;
        let is_final = context.history().last().is_some_and(|reply| {
            reply.calls().any(|call| {
                toolbox.describe(&call.tool_name, &call.input).kind == ToolKind::Suggest
            })
        });
        let flow = if is_final {
            Flow::Quiet
        } else {
            Flow::Continue
        };
        let pin = if open.is_empty() {
            Value::Null
        } else {
            format!("Still to do:{open}").into()
        };
        let mut output = ToolOutput::message(text).with_flow(flow);
        output
            .effects
            .facts
            .knowledge
            .insert("pin:todos".into(), pin);
        Ok(output)
    }
}

pub(crate) struct SuggestFollowups;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct FollowupsInput {
    #[serde(deserialize_with = "lenient::list")]
    followups: Vec<Followup>,
}

impl TypedTool for SuggestFollowups {
    type Input = FollowupsInput;
    const NAME: &'static str = "suggest_followups";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Suggest).quiet();
    const DESCRIPTION: &'static str = "Offer up to three requests that the user might make next. Optional; call it in the same reply as your final answer.";

    fn lane(&self, _: &FollowupsInput, _: &Context) -> Lane {
        Lane::Consult
    }

    async fn run(
        &self,
        FollowupsInput { followups }: FollowupsInput,
        context: Context,
    ) -> ToolResult {
        context.emit(Event::Followups {
            agent_id: context.agent_id().clone(),
            followups,
        });
        // Ending the turn on a reply with no words would leave the user without an answer.
        let has_no_answer = context.is_model_call()
            && context
                .history()
                .last()
                .is_some_and(|reply| reply.text().trim().is_empty());
        if has_no_answer {
            return Ok(ToolOutput::message("Shown. Now give your answer."));
        }
        Ok(ToolOutput::message("Shown.").with_flow(Flow::Quiet))
    }
}
