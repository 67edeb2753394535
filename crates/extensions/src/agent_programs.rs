//! The step programs of built-in agents. They exist to do local work without a model call.

use std::sync::Arc;

use async_trait::async_trait;
use consort_protocol::{
    AgentOutput, Error, Instruction, Part, ProgramFactory, ProgramInput, Resumption, Role,
    StepProgram, tags,
};
use serde::Deserialize;
use serde_json::{Value, json};

/// Shorter output costs a parent less to read than a summary costs to make.
const LONG_OUTPUT_BYTES: usize = 3000;
const COMMANDER_TIMEOUT_SECONDS: u32 = 300;
const FILES_LISTED: usize = 12;
const PICKER_TREE_TOKENS: usize = 600;

/// The program of the built-in agent with this id, if it has one.
pub fn agent_program(id: &str) -> Option<ProgramFactory> {
    match id {
        "commander" | "read-only-commander" => Some(staged(commander)),
        consort_team::sweep::NAME => Some(consort_team::sweep::program()),
        "thinker" => Some(staged(thinker)),
        "file-explorer" => Some(staged(|stage, input, last| {
            one_each("file-picker", "results", stage, input, last)
        })),
        "file-picker" => Some(staged(file_picker)),
        "editor-multi-prompt" => Some(staged(best_of_n)),
        "code-reviewer-multi-prompt" => Some(staged(|stage, input, last| {
            one_each("code-reviewer", "reviews", stage, input, last)
        })),
        "file-lister" => Some(staged(file_lister)),
        "code-searcher" => Some(Arc::new(|input| {
            Box::new(Batch::new(&input, "code_search", "searchQueries", true))
        })),
        "glob-matcher" => Some(Arc::new(|input| {
            Box::new(Batch::new(&input, "glob", "patterns", false))
        })),
        "directory-lister" => Some(Arc::new(|input| {
            Box::new(Batch::new(&input, "list_directory", "directories", false))
        })),
        _ => None,
    }
}

/// Gives a program's instruction for each stage, from 0.
type Stages = fn(usize, &ProgramInput, &Resumption<'_>) -> Option<Instruction>;

struct Staged {
    stages: Stages,
    input: ProgramInput,
    next: usize,
}

fn staged(stages: Stages) -> ProgramFactory {
    Arc::new(move |input| {
        Box::new(Staged {
            stages,
            input,
            next: 0,
        })
    })
}

#[async_trait]
impl StepProgram for Staged {
    async fn next(&mut self, resumption: Resumption<'_>) -> Result<Option<Instruction>, Error> {
        self.next += 1;
        Ok((self.stages)(self.next - 1, &self.input, &resumption))
    }
}

fn commander(stage: usize, input: &ProgramInput, last: &Resumption<'_>) -> Option<Instruction> {
    let params = &input.params;
    match stage {
        0 => {
            let timeout = params
                .get("timeout_seconds")
                .cloned()
                .unwrap_or(COMMANDER_TIMEOUT_SECONDS.into());
            let call = json!({ "command": params["command"], "cwd": params["cwd"], "timeout_seconds": timeout });
            Some(Instruction::call("run_terminal_command", call))
        }
        1 if params["rawOutput"] != true && last.text().len() > LONG_OUTPUT_BYTES => {
            Some(Instruction::Step)
        }
        _ => None,
    }
}

fn best_of_n(stage: usize, input: &ProgramInput, last: &Resumption<'_>) -> Option<Instruction> {
    match stage {
        0 => Some(Instruction::hidden_call(
            "best_of_n",
            json!({ "prompts": input.params["prompts"] }),
        )),
        1 => Some(Instruction::hidden_call("set_output", last.value().clone())),
        _ => None,
    }
}

/// Spawns one agent for each of `params.prompts`, or for the prompt, and gives their answers back under `field`.
fn one_each(
    agent: &str,
    field: &str,
    stage: usize,
    input: &ProgramInput,
    last: &Resumption<'_>,
) -> Option<Instruction> {
    match stage {
        0 => {
            let prompts = match input.params["prompts"].as_array() {
                Some(prompts) if !prompts.is_empty() => prompts.clone(),
                _ => vec![input.prompt.as_str().into()],
            };
            let agents: Value = prompts
                .iter()
                .map(|prompt| json!({ "agent_type": agent, "prompt": prompt }))
                .collect();
            Some(Instruction::hidden_call(
                "spawn_agents",
                json!({ "agents": agents }),
            ))
        }
        1 => {
            let reports = last.value().as_array().into_iter().flatten();
            let answers: Value = reports.map(answer_of).collect();
            Some(Instruction::hidden_call(
                "set_output",
                json!({ field: answers }),
            ))
        }
        _ => None,
    }
}

/// The text of a child's output or, if it is no agent's output, the value itself.
fn answer_of(report: &Value) -> Value {
    match AgentOutput::deserialize(&report["value"]) {
        Ok(output) => output.text().into(),
        Err(_) => report["value"].clone(),
    }
}

fn thinker(stage: usize, _: &ProgramInput, last: &Resumption<'_>) -> Option<Instruction> {
    match stage {
        0 => Some(Instruction::StepAll),
        1 => {
            // An answer that was cut off and continued is several replies.
            let closing = last.agent.history.iter().rev().take_while(|message| {
                message.role == Role::Assistant || message.has_tag(tags::NUDGE)
            });
            let mut replies: Vec<_> = closing
                .filter(|message| message.role == Role::Assistant)
                .map(|reply| reply.text())
                .collect();
            replies.reverse();
            let said = replies.concat();
            let answer = said
                .rsplit_once("</think>")
                .map_or(said.as_str(), |(_, answer)| answer);
            Some(Instruction::hidden_call(
                "set_output",
                json!({ "message": answer.trim() }),
            ))
        }
        _ => None,
    }
}

fn shortlist(input: &ProgramInput, limit: Option<usize>) -> Value {
    json!({ "query": input.prompt, "directories": input.params["directories"], "limit": limit })
}

/// The findings reach the model as plain messages. Shown as calls, they would tempt a small model to write more calls.
fn file_picker(stage: usize, input: &ProgramInput, last: &Resumption<'_>) -> Option<Instruction> {
    let tell = |content: String| {
        Some(Instruction::hidden_call(
            "add_message",
            json!({ "role": "user", "content": content }),
        ))
    };
    match stage {
        0 => Some(Instruction::hidden_call(
            "read_subtree",
            json!({ "paths": input.params["directories"], "maxTokens": PICKER_TREE_TOKENS }),
        )),
        1 => tell(format!("<tree>\n{}</tree>", last.text())),
        2 => Some(Instruction::hidden_call(
            "shortlist_files",
            shortlist(input, None),
        )),
        3 => tell(format!(
            "<shortlist>\n{}</shortlist>\nNow pick the files for the request.",
            last.text()
        )),
        4 => Some(Instruction::StepAll),
        _ => None,
    }
}

fn file_lister(stage: usize, input: &ProgramInput, last: &Resumption<'_>) -> Option<Instruction> {
    match stage {
        0 => Some(Instruction::hidden_call(
            "shortlist_files",
            shortlist(input, Some(FILES_LISTED)),
        )),
        1 => {
            let files = last.value()["files"].as_array().into_iter().flatten();
            let paths: Vec<_> = files.filter_map(|file| file["path"].as_str()).collect();
            let content = if paths.is_empty() {
                last.text()
            } else {
                paths.join("\n")
            };
            Some(Instruction::hidden_call(
                "add_message",
                json!({ "role": "assistant", "content": content }),
            ))
        }
        _ => None,
    }
}

/// Calls one tool for each entry of a list in the params, and gives the values back as `results`.
struct Batch {
    tool: &'static str,
    param: &'static str,
    /// The queries that have yet to run, last first.
    queries: Vec<Value>,
    /// Whether the model must work out the queries, because none were given.
    must_ask_model: bool,
    results: Vec<Value>,
    done: bool,
}

impl Batch {
    fn new(
        input: &ProgramInput,
        tool: &'static str,
        param: &'static str,
        may_ask_model: bool,
    ) -> Self {
        let given: Vec<_> = input.params[param]
            .as_array()
            .into_iter()
            .flatten()
            .rev()
            .cloned()
            .collect();
        Self {
            tool,
            param,
            must_ask_model: may_ask_model && given.is_empty(),
            queries: given,
            results: Vec::new(),
            done: false,
        }
    }
}

#[async_trait]
impl StepProgram for Batch {
    async fn next(&mut self, last: Resumption<'_>) -> Result<Option<Instruction>, Error> {
        if std::mem::take(&mut self.must_ask_model) {
            return Ok(Some(Instruction::Step));
        }
        if self.done {
            return Ok(None);
        }
        // The model's searches are in the history; ours are hidden from it.
        let history = last.agent.history;
        let by_model = history
            .iter()
            .rev()
            .take_while(|message| message.role == Role::Tool)
            .count();
        for result in last
            .results
            .iter()
            .chain(&history[history.len() - by_model..])
        {
            for part in &result.content {
                if let Part::Json { value } = part {
                    self.results.push(value.clone());
                }
            }
        }
        if let Some(query) = self.queries.pop() {
            return Ok(Some(Instruction::hidden_call(self.tool, query)));
        }
        if self.results.is_empty() {
            return Err(Error::failed(format!(
                "No search could be worked out. Give `{}`.",
                self.param
            )));
        }
        self.done = true;
        Ok(Some(Instruction::hidden_call(
            "set_output",
            json!({ "results": self.results }),
        )))
    }
}
