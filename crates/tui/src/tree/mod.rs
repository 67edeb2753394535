//! The conversation's agents, folded from the engine's events.

mod board;
mod edits;
mod fold;
mod pane;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

pub use board::Board;
use consort::protocol::{AgentId, Followup, Todo, Usage};
use ratatui::{style::Style, text::Span};

use crate::{
    render::text::span,
    theme::{ACCENT, BAD, BOLD, DIM, GOOD, WARN, agent_ink},
    transcript::{Content, Transcript},
};

pub const ROOT: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    /// It waits for the user.
    Asking,
    Done,
    Failed,
    Stopped,
    Paused,
}

impl State {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Asking)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Asking => "needs you",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Paused => "paused",
        }
    }

    pub fn style(self) -> Style {
        match self {
            Self::Running => ACCENT,
            Self::Asking => WARN,
            Self::Done => GOOD,
            Self::Failed => BAD,
            Self::Stopped | Self::Paused => DIM,
        }
    }
}

pub struct Agent {
    pub id: AgentId,
    pub ink: Style,
    pub state: State,
    pub transcript: Transcript,
    /// Whether it did things before this screen opened, which only the journal knows.
    pub has_unread_past: bool,
    pub todos: Vec<Todo>,
    parent: Option<usize>,
    children: Vec<usize>,
    /// Its row in its parent's transcript.
    row: Option<usize>,
    /// The latest turn in which it ran.
    turn: usize,
    began: Instant,
    took: Duration,
    usage: Usage,
    task: String,
    edits: edits::Edits,
    /// What it waits on, when that is neither a tool nor a reply.
    remark: Option<String>,
}

impl Agent {
    fn new(id: AgentId, parent: Option<usize>, ink: Style, now: Instant) -> Self {
        Self {
            id,
            ink,
            state: State::Done,
            transcript: Transcript::default(),
            has_unread_past: false,
            todos: Vec::new(),
            parent,
            children: Vec::new(),
            row: None,
            turn: 0,
            began: now,
            took: Duration::ZERO,
            usage: Usage::default(),
            task: String::new(),
            edits: edits::Edits::default(),
            remark: None,
        }
    }

    pub fn name(&self) -> Span<'static> {
        span(self.id.as_str(), self.ink.patch(BOLD))
    }

    fn as_row(&self) -> Content {
        let state = match self.state {
            State::Running | State::Asking | State::Done => String::new(),
            state => format!("{} ", state.name()),
        };
        let mark = span(
            if self.state == State::Done {
                "◆ "
            } else {
                "◇ "
            },
            self.ink,
        );
        let heading = vec![
            mark,
            self.name(),
            span(format!(" {state}"), self.state.style()),
        ];
        Content::Child {
            heading: [heading, self.edits.tally()].concat(),
            task: self.task.clone(),
        }
    }
}

pub struct Tree {
    pub agents: Vec<Agent>,
    places: HashMap<AgentId, usize>,
    turn: usize,
    pub board: Board,
    pub followups: Vec<Followup>,
    /// The root's model and the size of its context, as of its last call.
    pub model: Option<String>,
    pub context_tokens: u64,
    earlier_spend: Usage,
    turn_spend: Usage,
}

impl Tree {
    pub fn new(now: Instant) -> Self {
        Self {
            agents: vec![Agent::new(AgentId::root(), None, ACCENT, now)],
            places: [(AgentId::root(), ROOT)].into(),
            turn: 0,
            board: Board::default(),
            followups: Vec::new(),
            model: None,
            context_tokens: 0,
            earlier_spend: Usage::default(),
            turn_spend: Usage::default(),
        }
    }

    pub fn place(&self, id: &AgentId) -> Option<usize> {
        self.places.get(id).copied()
    }

    pub fn agent(&mut self, id: &AgentId) -> Option<&mut Agent> {
        self.place(id).map(|place| &mut self.agents[place])
    }

    pub fn main(&mut self) -> &mut Transcript {
        &mut self.agents[ROOT].transcript
    }

    pub fn is_running(&self) -> bool {
        self.agents[ROOT].state.is_live()
    }

    /// What has been spent since the conversation was opened.
    pub fn spend(&self) -> Usage {
        [self.earlier_spend, self.turn_spend].into_iter().sum()
    }

    /// The agent's place, after adding it if it is new.
    pub fn admit(&mut self, id: &AgentId, parent: Option<&AgentId>, now: Instant) -> usize {
        self.place(id).unwrap_or_else(|| {
            let (place, parent) = (
                self.agents.len(),
                parent.and_then(|id| self.place(id)).unwrap_or(ROOT),
            );
            self.agents.push(Agent::new(
                id.clone(),
                Some(parent),
                agent_ink(number(id)),
                now,
            ));
            // Siblings begin in any order.
            let at = self.agents[parent]
                .children
                .partition_point(|other| number(&self.agents[*other].id) <= number(id));
            self.agents[parent].children.insert(at, place);
            self.places.insert(id.clone(), place);
            place
        })
    }

    /// The agents' places, each parent before its children.
    pub fn order(&self) -> Vec<usize> {
        let (mut order, mut stack) = (Vec::new(), vec![ROOT]);
        while let Some(place) = stack.pop() {
            order.push(place);
            stack.extend(self.agents[place].children.iter().rev());
        }
        order
    }
}

/// The 3 of `editor-3`.
fn number(id: &AgentId) -> usize {
    id.as_str()
        .rsplit('-')
        .next()
        .and_then(|digits| digits.parse().ok())
        .unwrap_or(0)
}
