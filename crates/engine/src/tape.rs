//! The seam at which a turn's model calls are recorded, or answered from a recording.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use consort_models::{Limits, Model, ModelError, Progress, Reply};
use consort_protocol::{
    AgentDefinition, AgentId, AgentOutput, Command, Message, Prompt, ToolSpec, TurnStatus,
};
use tokio::sync::OwnedMutexGuard;

use crate::{Context, conversation::obey, tree::Tree};

/// Records one turn, replays it, or both. An [`Extension`](crate::Extension) supplies it.
#[async_trait]
pub trait Tape: Send + Sync {
    /// Whether replies come from [`reply`](Self::reply) and [`summary`](Self::summary), and no model is called.
    fn is_replay(&self) -> bool;

    /// Seeds programs' random numbers, in place of the conversation's id.
    fn seed(&self) -> &str;

    /// The id for a new child. `fresh` is the next free one, which depends on the order that agents run in.
    fn name(&self, caller: &Context, kind: &str, fresh: AgentId) -> AgentId;

    /// The front end has sent a command.
    fn commanded(&self, command: &Command);

    /// See [`Context::await_order`].
    async fn await_order(&self, agent: &AgentId, what: &str);

    /// See [`Context::in_order`].
    async fn in_order(&self, agent: &AgentId, what: &str) -> OwnedMutexGuard<()>;

    /// Which of the messages that wait join the agent's next request, in order. `None` has it wait for more.
    fn due_mail(
        &self,
        agent: &AgentId,
        waiting: &[&Message],
        has_background_work: bool,
    ) -> Option<Vec<usize>>;

    /// Whether the recorded run pruned the agent's history before its next request.
    fn was_pruned(&self, agent: &AgentId) -> bool;

    /// Whether this is a replay, and the recorded agent made no further request.
    fn has_ended(&self, agent: &AgentId) -> bool;

    /// An agent needs a reply. Returns the number of that step.
    fn ask(&self, asking: Asking<'_>) -> u32;

    /// The recorded outcome of a step. `None` if the turn has stopped instead.
    async fn reply(
        &self,
        agent: &AgentId,
        step: u32,
        show: &mut (dyn for<'a> FnMut(Progress<'a>) + Send),
    ) -> Option<Result<Reply, ModelError>>;

    /// A step has its outcome.
    fn answered(&self, agent: &AgentId, step: u32, outcome: Result<&Reply, &ModelError>);

    /// The model that was used for `wanted`, which is a role's name or the model that an agent names.
    fn served_by(&self, wanted: &str, model: &Model, limits: Limits);

    /// The agent's next recorded summary of its history.
    fn summary(&self, agent: &AgentId) -> Option<String>;

    /// An agent's history has been summarised.
    fn summarised(&self, agent: &AgentId, text: &str);

    /// The turn has ended. An error makes it a failure.
    fn finish(&self, status: TurnStatus, output: &AgentOutput) -> Result<(), String>;
}

/// A turn that has passed its checks, and is about to run.
pub struct TurnStart<'a> {
    /// The root agent's definition's id.
    pub agent_type: &'a str,
    /// `None` if the last turn is carried on.
    pub prompt: Option<&'a Prompt>,
    /// Whether the conversation has had a turn before.
    pub is_continued: bool,
    /// The way to act on the turn.
    pub stage: Stage,
}

/// A request for a reply, as far as it is new.
pub struct Asking<'a> {
    /// Who asks.
    pub agent: &'a AgentId,
    /// Its definition and the tools that it is shown, until it has taken a step.
    pub introduction: Option<(&'a AgentDefinition, &'a [ToolSpec])>,
    /// What no earlier request held, as it was before any pruning.
    pub news: &'a [News],
    /// For an agent whose program may rewrite its history, the messages that are not news.
    pub earlier: Option<&'a [Arc<Message>]>,
    /// The whole history, if it has just been pruned.
    pub pruned: Option<&'a [Arc<Message>]>,
}

/// A message that is new to a model.
pub struct News {
    /// The message.
    pub message: Arc<Message>,
    /// Whether it came from outside the agent, at a time of its own.
    pub is_mail: bool,
}

/// What a [`Tape`] can see of its turn, and do to it. It does nothing once the turn is over.
#[derive(Clone)]
pub struct Stage(pub(crate) Weak<Tree>);

impl Stage {
    /// Does what the user once did. A command that was refused then is refused again, in silence.
    pub fn repeat(&self, command: Command) {
        self.0.upgrade().map(|tree| obey(&tree, command));
    }

    /// Stops every agent at once.
    pub fn abort(&self, status: TurnStatus, message: String) {
        self.0.upgrade().inspect(|tree| tree.abort(status, message));
    }

    /// Whether the turn starts no more model requests.
    pub fn is_halted(&self) -> bool {
        self.0.upgrade().is_none_or(|tree| tree.halted().is_some())
    }

    /// Whether every agent waits for another, for the user or for a queue.
    pub fn is_quiet(&self) -> bool {
        self.0.upgrade().is_none_or(|tree| {
            tree.live_agents()
                .iter()
                .all(|agent| agent.silence().is_none())
        })
    }
}

impl Context {
    /// Whether the turn is a replay that has no further reply for this agent.
    pub fn is_at_end_of_replay(&self) -> bool {
        let tape = self.frame.tree.tape.get();
        tape.is_some_and(|tape| tape.has_ended(self.agent_id()))
    }

    /// The id of this call, as events give it.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// In a replay, waits until the agent's next such [point](Self::in_order) is due, and does not pass it. It is for a
    /// race that is known to be won only afterwards.
    pub async fn await_order(&self, agent: &AgentId, what: &str) {
        if let Some(tape) = self.frame.tree.tape.get() {
            self.wait(tape.await_order(agent, what)).await;
        }
    }

    /// Marks a point at which agents race, such as joining a queue. In a replay they pass it in the recorded order,
    /// each once the one before has dropped the value returned. Without a recording it does nothing.
    pub async fn in_order(&self, agent: &AgentId, what: &str) -> impl Send + use<> {
        match self.frame.tree.tape.get() {
            Some(tape) => self.wait(tape.in_order(agent, what)).await,
            None => None,
        }
    }
}
