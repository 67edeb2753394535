//! The loop of an agent that a step program drives: get the next instruction, journal it, and carry it out.

use std::sync::Arc;

use consort_protocol::{
    AgentView, Event, Instruction, Message, Part, ProgramHost, ProgramInput, Resumption, Role,
    StepProgram, ToolCall,
};
use serde_json::{Map, Value, json};

use super::{Agent, AgentScope, RunError, host::Host};
use crate::{
    limits,
    record::{HostAnswer, Record, ReplySource, RunStart},
    state::State,
    store::{digest, encode},
};

const MAX_GENERATIONS: usize = 64;

/// The most instructions in one run. It ends a program that loops without ever taking a step.
const MAX_INSTRUCTIONS: u32 = 100_000;

const PROGRAM_CHANGED: &str =
    "The agent's program no longer does what it did before the interruption, so it cannot go on.";

/// A step program and where it stands.
pub(super) struct RunningProgram {
    program: Box<dyn StepProgram>,
    host: Arc<Host>,
    /// Keeps the host working after pruning has replaced the agent's scope.
    _scope: Arc<AgentScope>,
    /// After a resume, the instruction that was under way, or why the program did not get there.
    replayed: Option<Result<Instruction, RunError>>,
    instructions: u32,
}

impl RunningProgram {
    /// Returns `None` if the agent has no program.
    pub fn start(scope: &Arc<AgentScope>, start: &RunStart) -> Option<Self> {
        let factory = scope.spec.program.as_ref()?;
        let definition = &scope.spec.definition;
        let chosen = scope
            .shared()
            .models
            .choose(definition.model.as_deref(), definition.role);
        let program = factory(ProgramInput {
            prompt: start.prompt.clone(),
            params: start.params.clone(),
            model: chosen.ok().map(|chosen| chosen.model.name().to_owned()),
            seed: scope.seed(&scope.run.to_string()),
        });
        Some(Self {
            program,
            host: Host::new(scope),
            _scope: scope.clone(),
            replayed: None,
            instructions: 0,
        })
    }

    /// Moves the program on by one instruction, which must have the digest that the journal holds.
    pub async fn replay(
        &mut self,
        scope: &AgentScope,
        state: &State,
        recorded: &str,
        answers: &[HostAnswer],
    ) {
        if matches!(self.replayed, Some(Err(_))) {
            return;
        }
        self.host.replay(answers);
        let next = self.next(scope, state).await;
        self.host.take_answers();
        self.replayed = Some(match next {
            Ok(Some(instruction)) if digest(&encode(&instruction)) == recorded => Ok(instruction),
            Ok(_) => Err(RunError::Program(PROGRAM_CHANGED.to_owned())),
            Err(error) => Err(error),
        });
    }

    /// Returns `None` once the program has returned.
    async fn next(
        &mut self,
        scope: &AgentScope,
        state: &State,
    ) -> Result<Option<Instruction>, RunError> {
        self.instructions += 1;
        if self.instructions > MAX_INSTRUCTIONS {
            return Err(RunError::Program(format!(
                "The agent's program passed the limit of {MAX_INSTRUCTIONS} instructions."
            )));
        }
        let host: Arc<dyn ProgramHost> = self.host.clone();
        let resumption = Resumption {
            agent: AgentView {
                id: &scope.handle.id,
                parent_id: state.start.parent.as_ref(),
                history: state.history.messages(),
                output: state.notes.output.as_ref(),
                system_prompt: &scope.prefix.system,
                tools: &scope.prefix.tools,
                context_tokens: state.next_request_tokens(&scope.prefix),
            },
            results: &state.instruction.results,
            steps_complete: state.model_ended_turn,
            responses: &state.instruction.responses,
            host: &host,
        };
        self.program
            .next(resumption)
            .await
            .map_err(|error| RunError::Program(error.to_string()))
    }
}

impl Agent {
    pub(super) async fn run_program(
        &mut self,
        mut program: RunningProgram,
    ) -> Result<(), RunError> {
        while self.state.successor.is_none() {
            let Some(instruction) = self.next_instruction(&mut program).await? else {
                break;
            };
            let call_id = format!(
                "step_{}_{}_{}",
                self.id(),
                self.state.run,
                program.instructions
            );
            self.collect_finished_background();
            match instruction {
                // The step was taken before the run was interrupted.
                Instruction::Step if self.state.instruction.has_closed_reply => {}
                Instruction::Step => self.step().await?,
                Instruction::StepAll => self.step_until_done().await?,
                Instruction::GenerateN(count @ 1..=MAX_GENERATIONS) => self.generate(count).await?,
                Instruction::GenerateN(count) => {
                    return Err(RunError::Program(format!(
                        "GENERATE_N takes 1 to {MAX_GENERATIONS} replies, not {count}."
                    )));
                }
                Instruction::StepText(text) => {
                    self.reply_with(parse_step_text(&text, &call_id), ReplySource::Program)
                        .await?;
                }
                Instruction::Call {
                    tool_name,
                    input,
                    include_tool_call,
                } => {
                    let source = if include_tool_call {
                        ReplySource::Program
                    } else {
                        ReplySource::Hidden
                    };
                    let call = checked_call(call_id, tool_name, input);
                    self.reply_with(vec![Part::ToolCall(call)], source).await?;
                    if self.state.instruction.wants_pruning {
                        self.prune_if_needed().await?;
                    }
                    if self.state.instruction.ends_turn {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    async fn next_instruction(
        &mut self,
        program: &mut RunningProgram,
    ) -> Result<Option<Instruction>, RunError> {
        if let Some(replayed) = program.replayed.take() {
            return replayed.map(Some);
        }
        let next = self
            .scope
            .until_stopped(program.next(&self.scope, &self.state))
            .await??;
        if let Some(instruction) = &next {
            self.commit(Record::Yielded {
                digest: digest(&encode(instruction)),
                answers: program.host.take_answers(),
            });
        }
        Ok(next)
    }

    /// Takes `content` as the agent's reply, and runs its calls in order.
    async fn reply_with(
        &mut self,
        content: Vec<Part>,
        source: ReplySource,
    ) -> Result<(), RunError> {
        let was_opened_before =
            self.state.open_reply.is_some() || self.state.instruction.has_closed_reply;
        if !was_opened_before {
            let storable = content
                .iter()
                .map(|part| self.without_bulky_input(part))
                .collect();
            let reply = self.scope.store().put(assistant_message(storable));
            self.commit(Record::Opened {
                reply: reply.id,
                source,
                context_tokens: 0,
                unfinished: false,
            });
            let text = reply.message.text();
            if !text.is_empty() {
                self.scope.turn.emit(Event::Text {
                    agent_id: self.id().clone(),
                    text,
                });
            }
        }
        self.run_calls_of(Arc::new(assistant_message(content)))
            .await
    }

    /// See [`Tool::has_bulky_input`](crate::Tool::has_bulky_input).
    fn without_bulky_input(&self, part: &Part) -> Part {
        if let Part::ToolCall(call) = part
            && let Some(tool) = self.scope.site.toolbox.get(&call.tool_name)
            && tool.has_bulky_input()
        {
            let id = call.tool_call_id.clone();
            return Part::ToolCall(new_call(id, call.tool_name.clone(), json!({}), None));
        }
        part.clone()
    }
}

fn assistant_message(content: Vec<Part>) -> Message {
    Message {
        role: Role::Assistant,
        content,
        ..Message::default()
    }
}

/// A call with this input, or with a defect if no tool could take the input.
pub(super) fn checked_call(id: String, tool_name: String, input: Value) -> ToolCall {
    let defect = match limits::check_size("", &input) {
        Ok(()) if input.is_object() => return new_call(id, tool_name, input, None),
        Ok(()) => "A tool's input must be an object.".to_owned(),
        Err(error) => error.to_string(),
    };
    new_call(id, tool_name, json!({}), Some(defect))
}

fn new_call(
    tool_call_id: String,
    tool_name: String,
    input: Value,
    defect: Option<String>,
) -> ToolCall {
    ToolCall {
        tool_call_id,
        tool_name,
        input,
        defect,
        seal: None,
    }
}

/// Splits the text of a `STEP_TEXT` into prose and calls.
fn parse_step_text(text: &str, id_prefix: &str) -> Vec<Part> {
    const OPEN: &str = "<codebuff_tool_call>";
    const CLOSE: &str = "</codebuff_tool_call>";
    const UNNAMED: &str = "unnamed";
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some((prose, block)) = rest.split_once(OPEN) {
        if !prose.trim().is_empty() {
            parts.push(Part::text(prose));
        }
        // The JSON is read first, since a string inside it may hold the closing tag.
        let mut values =
            serde_json::Deserializer::from_str(block).into_iter::<Map<String, Value>>();
        let parsed = values.next().unwrap_or_else(|| Ok(Map::new()));
        rest = block[values.byte_offset()..]
            .split_once(CLOSE)
            .map_or("", |(_, after)| after);

        let id = format!("{id_prefix}_{}", parts.len());
        let call = match parsed {
            Ok(mut fields) => {
                fields.shift_remove("cb_easp");
                let name = fields.shift_remove("cb_tool_name").unwrap_or_default();
                checked_call(
                    id,
                    name.as_str().unwrap_or(UNNAMED).to_owned(),
                    Value::Object(fields),
                )
            }
            Err(error) => {
                let defect = format!("The call is not valid JSON, so it was not run: {error}");
                new_call(id, UNNAMED.to_owned(), json!({}), Some(defect))
            }
        };
        parts.push(Part::ToolCall(call));
    }
    if !rest.trim().is_empty() {
        parts.push(Part::text(rest));
    }
    parts
}
