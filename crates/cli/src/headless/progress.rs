//! What a headless run shows on standard error: a line for each thing that any agent does, under that agent's id.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
};

use consort::{
    display,
    protocol::{
        AgentId, AgentStatus, Event, Finish, Part, ToolKind, TurnStatus, Usage,
        summarise_assignment,
    },
};

use crate::text::{count, inert, one_line, table};

const WIDTH: usize = 160;
/// Only one line of what an agent says is shown, and a character takes at most four bytes.
const MAX_KEPT_BYTES: usize = 4 * WIDTH;

#[derive(Default)]
pub struct Progress {
    /// What has not been written yet.
    buffer: String,
    /// What each agent has said since its last call. The root's last words are the answer, and go to standard output.
    said: HashMap<AgentId, String>,
    total: Usage,
    /// Whether the conversation is thrown away afterwards, so that nobody could go on with it.
    pub is_temporary: bool,
}

impl Progress {
    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Text { agent_id, text } => {
                let said = self.said.entry(agent_id.clone()).or_default();
                if said.len() <= MAX_KEPT_BYTES {
                    said.push_str(text);
                }
            }
            // These come with the answer, which standard output has.
            Event::ToolCall { description, .. } if description.kind == ToolKind::Suggest => return,
            Event::ToolCall { agent_id, .. } | Event::SubagentFinish { agent_id, .. } => {
                self.show_what_was_said(agent_id);
            }
            Event::Retry { agent_id, .. } => {
                self.said.remove(agent_id);
            }
            Event::Usage { total, .. } => self.total = *total,
            Event::Todos { agent_id, todos } => {
                for todo in todos {
                    let mark = if todo.completed { 'x' } else { '-' };
                    self.agent_line(agent_id, &format!("[{mark}] {}", todo.task));
                }
            }
            Event::Followups {
                agent_id,
                followups,
            } => {
                for followup in followups {
                    self.agent_line(agent_id, &format!("you could ask: {}", followup.prompt));
                }
            }
            Event::Handover { agent_type } => {
                self.agent_line(&AgentId::root(), &format!("goes on as {agent_type}"));
            }
            Event::Phase { phase } => self.line(&format!("phase: {}", phase.name())),
            Event::Task { task } => {
                let subject = one_line(&task.subject, WIDTH);
                self.line(&format!("task {}: {subject}", task.status.name()));
            }
            Event::Notice { message } => self.line(&format!("note: {message}")),
            Event::Error { agent_id, message } => match agent_id {
                Some(id) if !id.is_root() => self.line(&format!("[{id}] error: {message}")),
                _ => self.line(&format!("error: {message}")),
            },
            Event::Finish(finish) => self.sum_up(finish),
            _ => {}
        }
        if let Some((agent, text)) = self.describe_activity(event) {
            self.agent_line(agent, &text);
        }
    }

    /// The one line for an event that tells what an agent is doing.
    fn describe_activity<'a>(&self, event: &'a Event) -> Option<(&'a AgentId, String)> {
        match event {
            Event::ToolCall {
                agent_id,
                tool_name,
                summary,
                ..
            } => Some((agent_id, format!("{tool_name} {summary}"))),
            Event::ToolResult {
                agent_id,
                tool_name,
                output,
                is_error: true,
                ..
            } => Some((agent_id, format!("{tool_name} failed: {}", cause(output)))),
            Event::SubagentStart {
                agent_id,
                prompt,
                params,
                ..
            } => {
                let task = summarise_assignment(prompt, params);
                let first_paragraph = task.trim_start().split("\n\n").next().unwrap_or_default();
                Some((agent_id, format!("started. {first_paragraph}")))
            }
            Event::SubagentFinish {
                agent_id,
                status,
                usage,
                ..
            } => Some((agent_id, self.describe_finish(*status, usage))),
            Event::Retry {
                agent_id,
                attempt,
                delay_ms,
                message,
            } => {
                let seconds = *delay_ms as f64 / 1000.0;
                let text = format!("retry {attempt} in {seconds:.1} s: {message}");
                Some((agent_id, text))
            }
            Event::Idle {
                agent_id,
                activity,
                idle_seconds,
                usage,
            } => {
                let cost = usage.cost_text();
                let text = format!("silent for {idle_seconds} s ({cost}): {activity}");
                Some((agent_id, text))
            }
            Event::Log {
                agent_id,
                level,
                text,
            } if level != "debug" => Some((agent_id, format!("{level}: {text}"))),
            Event::Compaction {
                agent_id,
                before,
                after,
            } => {
                let text = format!("pruned its context from {before} to {after} tokens");
                Some((agent_id, text))
            }
            Event::Merge {
                agent_id,
                state,
                detail,
            } => Some((agent_id, format!("change {}: {detail}", state.name()))),
            _ => None,
        }
    }

    fn describe_finish(&self, status: AgentStatus, usage: &Usage) -> String {
        let verb = match status {
            AgentStatus::Completed => "done",
            AgentStatus::Failed => "failed",
            AgentStatus::Cancelled => "cancelled",
            AgentStatus::Suspended => "paused",
        };
        if usage.requests == 0 {
            format!("{verb} (no model call)")
        } else if self.total.known_cost == 0.0 {
            format!("{verb} ({usage})")
        } else {
            format!("{verb} ({usage}; all agents: {})", self.total.cost_text())
        }
    }

    pub fn flush(&mut self) {
        // Work goes on when nobody reads the progress.
        io::stderr().write_all(self.buffer.as_bytes()).ok();
        self.buffer.clear();
    }

    fn show_what_was_said(&mut self, agent: &AgentId) {
        if let Some(words) = self.said.remove(agent)
            && !words.trim().is_empty()
        {
            self.agent_line(agent, &words);
        }
    }

    fn agent_line(&mut self, agent: &AgentId, text: &str) {
        self.line(&format!("[{agent}] {}", one_line(text, WIDTH)));
    }

    fn line(&mut self, text: &str) {
        self.buffer.push_str(&inert(text));
        self.buffer.push('\n');
    }

    fn sum_up(&mut self, finish: &Finish) {
        self.buffer.push_str(&usage_table(finish));
        for finding in display::findings(finish) {
            self.line(&finding.text);
        }
        if matches!(finish.status, TurnStatus::Limit | TurnStatus::Interrupted) {
            self.line(&finish.output.text());
        }
        let is_stored = !finish.conversation_id.is_empty() && !self.is_temporary;
        if is_stored && !finish.status.is_finished() {
            let id = &finish.conversation_id;
            self.line(&format!("To go on: consort -p -r {id}"));
        }
    }
}

/// A row for each kind of agent that called a model.
pub fn usage_table(finish: &Finish) -> String {
    let mut by_type: BTreeMap<&str, (usize, Usage)> = BTreeMap::new();
    for agent in &finish.agents {
        if agent.usage.requests > 0 {
            let (agents, usage) = by_type.entry(&agent.agent_type).or_default();
            *agents += 1;
            *usage += agent.usage;
        }
    }
    let row = |name: String, usage: Usage| {
        let calls = count(usage.requests as usize, "call");
        vec![name, format!("{calls}, {usage}")]
    };
    let mut rows = Vec::new();
    for (agent_type, (agents, usage)) in by_type {
        let name = match agents {
            1 => agent_type.to_owned(),
            _ => format!("{agent_type} × {agents}"),
        };
        rows.push(row(name, usage));
    }
    if rows.len() > 1 {
        rows.push(row("total".to_owned(), finish.usage));
    }
    table(&rows)
}

/// Why a call failed. Of a result with several parts, such as one for each file, the first part's reason.
fn cause(output: &[Part]) -> &str {
    let Some(Part::Json { value }) = output.first() else {
        return "";
    };
    let first = value.get(0).unwrap_or(value);
    let places = [
        &first["errorMessage"],
        &first["value"]["errorMessage"],
        &first["message"],
        &first["content"],
    ];
    let text = places.into_iter().find_map(|place| place.as_str());
    text.unwrap_or_default()
}
