//! What each event does to the tree.

use std::time::{Duration, Instant};

use consort_protocol::{
    AgentId, AgentStatus, Event, Finish, ResultView, ToolKind, TurnStatus, Usage,
    summarise_assignment,
};
use consort_session::{
    Tone,
    display::{self, units},
};

use super::{Agent, Edits, ROOT, State, Tree};
use crate::{
    render::text::{dotted, span},
    theme::DIM,
    transcript::{Content, Stream, Tool},
};

/// This agent gets no row. It runs before every step, and a `Compaction` event tells when it did anything.
const PRUNER: &str = "context-pruner";

impl Tree {
    pub fn fold(&mut self, event: Event, now: Instant) {
        self.totals.fold(&event);
        match event {
            Event::Start { .. } if !self.is_running() => self.begin_turn(now),
            Event::SubagentStart {
                agent_id,
                agent_type,
                parent_agent_id,
                prompt,
                params,
                ..
            } if agent_type != PRUNER => {
                self.begin_child(
                    &agent_id,
                    &parent_agent_id,
                    summarise_assignment(&prompt, &params),
                    now,
                );
            }
            Event::SubagentFinish {
                agent_id,
                status,
                usage,
                ..
            } => self.end_child(&agent_id, status, usage, now),
            Event::Followups {
                agent_id,
                followups,
            } if agent_id.is_root() => self.followups = followups,
            Event::Handover { agent_type } => self
                .main()
                .note(Tone::Quiet, format!("Going on as {agent_type}.")),
            Event::RequestWithdrawn { .. } => self.end_asking(),
            Event::Notice { message } => self.main().note(Tone::Warning, message),
            Event::Error {
                agent_id: Some(id),
                message,
            } if !id.is_root() => {
                self.main().note(Tone::Error, format!("{id}: {message}"));
                if let Some(agent) = self.heard_from(&id) {
                    agent.transcript.note(Tone::Error, message);
                }
            }
            Event::Error { message, .. } => self.main().note(Tone::Error, message),
            Event::Finish(finish) => self.finish(&finish, now),
            Event::Log { level, .. } if level == "debug" => {}
            Event::Text { ref agent_id, .. }
            | Event::ReasoningDelta {
                run_id: ref agent_id,
                ..
            }
            | Event::Retry { ref agent_id, .. }
            | Event::ToolCall { ref agent_id, .. }
            | Event::ToolProgress { ref agent_id, .. }
            | Event::ToolResult { ref agent_id, .. }
            | Event::Usage { ref agent_id, .. }
            | Event::Idle { ref agent_id, .. }
            | Event::Todos { ref agent_id, .. }
            | Event::Compaction { ref agent_id, .. }
            | Event::Question { ref agent_id, .. }
            | Event::ApprovalRequest { ref agent_id, .. }
            | Event::Log { ref agent_id, .. } => {
                if let Event::Usage { model, .. } = &event
                    && agent_id.is_root()
                {
                    self.model = Some(model.clone());
                }
                if let Some(agent) = self.heard_from(agent_id) {
                    agent.fold(event);
                }
            }
            Event::Start { .. }
            | Event::SubagentStart { .. }
            | Event::Followups { .. }
            | Event::Phase { .. }
            | Event::Task { .. }
            | Event::Merge { .. } => {}
        }
    }

    /// The agent that an event is from. Whatever it was said to wait on is over.
    fn heard_from(&mut self, id: &AgentId) -> Option<&mut Agent> {
        let agent = self.agent(id)?;
        agent.remark = None;
        Some(agent)
    }

    /// The whole tree asks one thing at a time, so an answer frees whoever was asking.
    pub fn end_asking(&mut self) {
        for agent in &mut self.agents {
            if agent.state == State::Asking {
                agent.state = State::Running;
            }
        }
    }

    pub fn begin_turn(&mut self, now: Instant) {
        self.turn += 1;
        self.totals.begin_turn();
        self.followups.clear();
        self.agents[ROOT].todos.clear();
        self.begin(ROOT, now);
    }

    fn begin(&mut self, index: usize, now: Instant) {
        let agent = &mut self.agents[index];
        agent.state = State::Running;
        agent.began = now;
        agent.turn = self.turn;
        agent.usage = Usage::default();
        agent.remark = None;
        agent.edits = Edits::default();
    }

    fn begin_child(&mut self, id: &AgentId, parent: &AgentId, task: String, now: Instant) {
        let index = self.find_or_add(id, Some(parent), now);
        // A worker whose change is sent back begins again, and is still known by its assignment.
        let child = &self.agents[index];
        let is_assigned = child.turn == self.turn && !child.task.is_empty();
        self.begin(index, now);
        let child = &mut self.agents[index];
        if !task.is_empty() && task != child.task && !child.has_unread_past {
            child.transcript.push(Content::Prompt(task.clone()));
        }
        if !is_assigned {
            child.task = task;
        }
        let parent = child.parent.unwrap_or(ROOT);
        let placeholder = child.as_row();
        let mut row = self.agents[parent].transcript.push(placeholder);
        // Siblings with higher numbers that began a moment sooner move down a row.
        let siblings = self.agents[parent].children.iter().copied();
        let later_siblings: Vec<_> = siblings
            .rev()
            .take_while(|sibling| *sibling != index)
            .collect();
        for sibling in later_siblings {
            let is_just_above = self.agents[sibling].row.is_some_and(|own| own + 1 == row);
            if is_just_above {
                self.agents[sibling].row = Some(row);
                self.rewrite_row(sibling);
                row -= 1;
            }
        }
        self.agents[index].row = Some(row);
        self.rewrite_row(index);
    }

    /// Brings an agent's row in its parent's transcript up to date.
    fn rewrite_row(&mut self, index: usize) {
        let agent = &self.agents[index];
        let fresh = agent.as_row();
        if let Some(parent) = agent.parent
            && let Some(row) = agent.row
            && let Some(content) = self.agents[parent].transcript.edit(row)
        {
            *content = fresh;
        }
    }

    fn end_child(&mut self, id: &AgentId, status: AgentStatus, usage: Usage, now: Instant) {
        let Some(index) = self.index_of(id) else {
            return;
        };
        let state = match status {
            AgentStatus::Completed => State::Done,
            AgentStatus::Failed => State::Failed,
            AgentStatus::Cancelled => State::Stopped,
            AgentStatus::Suspended => State::Paused,
        };
        self.agents[index].usage = usage;
        self.end(index, state, now);
    }

    pub fn end(&mut self, index: usize, state: State, now: Instant) {
        let agent = &mut self.agents[index];
        agent.state = state;
        agent.took = now.saturating_duration_since(agent.began);
        agent.transcript.settle();
        self.rewrite_row(index);
    }

    fn finish(&mut self, finish: &Finish, now: Instant) {
        for index in 1..self.agents.len() {
            if self.agents[index].state.is_live() {
                self.end(index, State::Paused, now);
            }
        }
        let state = match finish.status {
            TurnStatus::Completed | TurnStatus::Incomplete => State::Done,
            TurnStatus::Failed => State::Failed,
            TurnStatus::Limit | TurnStatus::Interrupted => State::Paused,
        };
        self.end(ROOT, state, now);
        for finding in display::findings(finish) {
            let tone = if finding.is_warning {
                Tone::Warning
            } else {
                Tone::Quiet
            };
            self.main().note(tone, finding.text);
        }
        match finish.status {
            TurnStatus::Completed | TurnStatus::Incomplete => self.sum_up(&finish.usage),
            TurnStatus::Failed => self.main().note(Tone::Quiet, "/continue tries again."),
            TurnStatus::Limit | TurnStatus::Interrupted => {
                self.main().note(
                    Tone::Warning,
                    format!("{} /continue carries on.", finish.output.text()),
                );
            }
        }
    }

    /// Adds a line with the turn's time and cost, if it called a model.
    fn sum_up(&mut self, usage: &Usage) {
        if usage.requests == 0 {
            return;
        }
        let mut facts = vec![units::time(self.agents[ROOT].took)];
        let agents = self
            .agents
            .iter()
            .filter(|agent| agent.turn == self.turn)
            .count();
        if agents > 1 {
            facts.push(units::count(agents, "agent"));
        }
        facts.push(format!("{} tokens", units::all_tokens(usage)));
        facts.push(units::cost(usage));
        let line = dotted(facts.into_iter().map(|fact| span(fact, DIM)));
        self.main().push(Content::Styled(vec![line]));
    }
}

impl Agent {
    /// Takes in an event that concerns only this agent.
    fn fold(&mut self, event: Event) {
        let transcript = &mut self.transcript;
        match event {
            Event::Text { text, .. } => transcript.stream(Stream::Reply, &text),
            Event::ReasoningDelta { text, .. } => transcript.stream(Stream::Thought, &text),
            Event::Retry {
                attempt,
                delay_ms,
                message,
                ..
            } => {
                let text = format!(
                    "Retry {attempt} in {:.1} s: {message}",
                    delay_ms as f64 / 1000.0
                );
                transcript.discard_streamed();
                transcript.note(Tone::Warning, &text);
                self.remark = Some(text);
            }
            Event::ToolCall {
                tool_call_id,
                description,
                ..
            } => transcript.begin_call(&tool_call_id, Tool::new(&description)),
            Event::ToolProgress {
                tool_call_id, text, ..
            } => {
                if let Some(tool) = transcript.call(&tool_call_id) {
                    tool.append(&text);
                }
            }
            Event::ToolResult {
                tool_call_id,
                kind,
                output,
                is_error,
                ..
            } => {
                if kind == ToolKind::Edit {
                    self.edits.add(ResultView::new(&output));
                }
                transcript.finish_call(&tool_call_id, &output, is_error);
            }
            Event::Usage { usage, .. } => {
                self.usage = usage;
                transcript.seal();
            }
            Event::Idle {
                activity,
                idle_seconds,
                ..
            } => {
                let time = units::time(Duration::from_secs(idle_seconds));
                self.remark = Some(format!("Silent for {time}: {activity}"));
            }
            Event::Todos { todos, .. } => self.todos = todos,
            Event::Compaction { before, after, .. } => {
                let text = format!(
                    "Pruned the context from {} to {} tokens.",
                    units::tokens(before),
                    units::tokens(after)
                );
                transcript.note(Tone::Quiet, text);
            }
            Event::Question { .. } | Event::ApprovalRequest { .. } => self.state = State::Asking,
            Event::Log { level, text, .. } if level == "info" => transcript.note(Tone::Quiet, text),
            Event::Log { level, text, .. } => {
                transcript.note(Tone::Warning, &text);
                if level == "waiting" {
                    self.remark = Some(text);
                }
            }
            _ => {}
        }
    }
}
