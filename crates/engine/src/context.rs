//! A tool call's view of its agent, and the services that the engine offers it.
//!
//! More of [`Context`]'s methods are in `permissions.rs` and `spawn.rs`.

use std::{
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use consort_models::Model;
use consort_policy::{Mode, Redactor, Rule};
use consort_protocol::{
    AgentDefinition, AgentId, CallDescription, Event, Message, ToolInfo, Usage, tags,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    CommandError, History, Lane, Roster, Site, ToolError, ToolOutput,
    agent::{AgentScope, RunError},
    handle::MailKind,
    lock, prompts,
    record::{CallNote, CallRef, Record, ReplySource, TokenCount},
    state::{CallProgress, Notes, State},
    toolbox::AcceptedCall,
};

/// What one tool call can see of the agent that made it, and ask of the engine.
#[derive(Clone)]
pub struct Context {
    pub(crate) scope: Arc<AgentScope>,
    pub(crate) history: Arc<History>,
    pub(crate) count: TokenCount,
    pub(crate) notes: Arc<Notes>,
    pub(crate) source: ReplySource,
    pub(crate) lane: Lane,
    pub(crate) call: CallRef,
    /// Its number, if it is an inner call of `call`.
    pub(crate) inner: Option<u32>,
    pub(crate) call_id: String,
    /// `None` until the call runs.
    pub(crate) accepted: Option<Arc<AcceptedCall>>,
    pub(crate) progress: Arc<CallProgress>,
    pub(crate) live: Arc<LiveCall>,
}

/// What changes while a call runs. Every clone of its context shares it.
#[derive(Default)]
pub(crate) struct LiveCall {
    pub effect_begun: AtomicBool,
    /// See [`Context::consents`].
    pub consents: Mutex<Vec<Rule>>,
    /// The types of agent that the call has been permitted to start.
    pub permitted_agents: Mutex<Vec<String>>,
    /// Takes the result of a call that goes on in the background.
    pub detach: Mutex<Option<oneshot::Sender<ToolOutput>>>,
}

impl Context {
    /// A context that belongs to no call.
    pub(crate) fn new(scope: &Arc<AgentScope>, state: &State) -> Self {
        Self {
            scope: scope.clone(),
            history: state.history.clone(),
            count: state.count,
            notes: state.notes.clone(),
            source: ReplySource::Hidden,
            lane: Lane::Look,
            call: CallRef::default(),
            inner: None,
            call_id: String::new(),
            accepted: None,
            progress: Arc::default(),
            live: Arc::default(),
        }
    }

    /// The id of this call, as events give it.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// The agent that calls.
    pub fn agent_id(&self) -> &AgentId {
        &self.scope.handle.id
    }

    /// Its parent.
    pub fn parent_id(&self) -> Option<&AgentId> {
        self.scope.handle.parent.as_ref().map(|parent| &parent.id)
    }

    /// Its definition.
    pub fn definition(&self) -> &AgentDefinition {
        &self.scope.spec.definition
    }

    /// Whether its model made the call and reads the result, rather than its program or a script.
    pub fn is_model_call(&self) -> bool {
        self.is_on_behalf_of_model() && self.inner.is_none()
    }

    /// Whether its model made the call, or wrote the script that did.
    pub fn is_on_behalf_of_model(&self) -> bool {
        self.source == ReplySource::Model
    }

    /// What the running call may do, as its tool declared.
    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// The running call, as its tool describes it.
    pub fn description(&self) -> Option<&CallDescription> {
        Some(&self.accepted.as_ref()?.description)
    }

    /// What the running call's tool says about itself.
    pub fn tool_info(&self) -> ToolInfo {
        let info = self.accepted.as_ref().map(|call| call.tool.info());
        info.unwrap_or_default()
    }

    /// Its history, which for a model's call ends with the reply that holds the call.
    pub fn history(&self) -> &[Arc<Message>] {
        self.history.messages()
    }

    /// The latest request in its history, as it was given.
    pub fn latest_request(&self) -> String {
        prompts::latest_request(self.history())
    }

    /// Makes a history for [`Effects::history`](crate::Effects::history). Unchanged messages are not stored again.
    pub fn history_of(&self, messages: Vec<Message>) -> History {
        self.history.rewritten(messages, self.scope.store())
    }

    /// A note from [`Facts::knowledge`](crate::Facts::knowledge).
    pub fn knowledge(&self, key: &str) -> Option<&Value> {
        self.notes.knowledge.get(key)
    }

    /// All of those notes.
    pub fn all_knowledge(&self) -> &serde_json::Map<String, Value> {
        &self.notes.knowledge
    }

    /// A note from [`Facts::scratch`](crate::Facts::scratch).
    pub fn scratch(&self, key: &str) -> Option<&Value> {
        self.notes.scratch.get(key)
    }

    /// All of those notes.
    pub fn all_scratch(&self) -> &serde_json::Map<String, Value> {
        &self.notes.scratch
    }

    /// The agents that the conversation knows.
    pub fn roster(&self) -> &Roster {
        &self.scope.turn.shared.roster
    }

    /// What hides secrets from the model. The engine applies it to every result.
    pub fn redactor(&self) -> Redactor {
        self.scope.turn.shared.redactor_with(&self.consents())
    }

    /// The rules that hold for this call alone, because the user approved reading a secret once.
    pub fn consents(&self) -> Vec<Rule> {
        lock(&self.live.consents).clone()
    }

    /// Fires when the call should give up.
    pub fn stop(&self) -> &CancellationToken {
        &self.scope.handle.stop
    }

    /// Sends an event to the front end.
    pub fn emit(&self, event: Event) {
        self.scope.turn.emit(event);
    }

    /// Tells the user something, once a turn.
    pub fn notice(&self, message: &str) {
        self.scope.turn.notice(message);
    }

    /// Restarts the agent's idle timeout.
    pub fn touch(&self) {
        self.scope.handle.reset_idle_timer();
    }

    /// Shows output while the call runs, and restarts the agent's idle timeout.
    pub fn progress(&self, text: &str) {
        self.scope.handle.reset_idle_timer();
        let text = self.redactor().redact(text).into_owned();
        self.emit(Event::ToolProgress {
            agent_id: self.agent_id().clone(),
            tool_call_id: self.call_id.clone(),
            text,
        });
    }

    /// Journals that the call is about to do something that must not be done twice, and waits until that is stored.
    pub async fn begin_effect(&self) -> Result<(), ToolError> {
        if self.stop().is_cancelled() {
            return Err(ToolError::Stopped);
        }
        self.live.effect_begun.store(true, Ordering::Relaxed);
        self.note(CallNote::Effect);
        self.flush().await
    }

    /// Gives the call `output` as its result now, and lets it go on in the background. The text of its final output
    /// reaches the agent as a message, and the agent does not end before that.
    pub async fn detach(&self, output: ToolOutput) {
        let Some(sender) = lock(&self.live.detach).take() else {
            return;
        };
        if sender.send(output).is_ok() {
            // This lets the agent take the result before the call goes on.
            tokio::task::yield_now().await;
        }
    }

    /// Computes a value once. If the call is run again after an interruption, it gets the same value for the same key.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T, ToolError>>,
    ) -> impl Future<Output = Result<T, ToolError>> {
        // Remembered work nests deeply, and each level would otherwise hold the next twice, until the stack overflows.
        self.remember_boxed(key, Box::pin(work))
    }

    async fn remember_boxed<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: Pin<Box<impl Future<Output = Result<T, ToolError>>>>,
    ) -> Result<T, ToolError> {
        if let Some(memo) = self.progress.memos.get(key)
            && let Ok(value) = T::deserialize(memo)
        {
            return Ok(value);
        }
        let value = work.await?;
        let mut memo = serde_json::json!(value);
        self.scope.turn.shared.redactor().redact_json(&mut memo);
        self.note(CallNote::Memo(key.to_owned(), memo));
        self.flush().await?;
        Ok(value)
    }

    /// Whether the call is being ended for good, rather than left for when the turn is resumed.
    pub fn is_cancelled(&self) -> bool {
        self.scope.handle.is_cancelled()
    }

    /// Whether the turn starts no more model requests.
    pub fn is_halted(&self) -> bool {
        self.scope.check_not_stopped().is_err()
    }

    /// Whether the agent is barred from changing anything.
    pub fn is_read_only(&self) -> bool {
        self.scope.read_only || self.site().policy.mode() == Mode::ReadOnly
    }

    /// Where the agent works.
    pub fn site(&self) -> &Arc<Site> {
        &self.scope.site
    }

    /// Waits without counting toward the agent's idle timeout. `None` if the call should give up.
    pub async fn wait<T>(&self, event: impl Future<Output = T>) -> Option<T> {
        let _paused = self.scope.handle.pause_idle_timer();
        self.stop().run_until_cancelled(event).await
    }

    /// Makes a model call of the tool's own, within the turn's limits, and books what it cost.
    pub async fn paid_call<T>(
        &self,
        model: &Model,
        input_tokens: u64,
        call: impl Future<Output = (Usage, T)>,
    ) -> Result<T, ToolError> {
        let cap = self.scope.shared().models.limits(model).max_output;
        match self.scope.pay_for(model, input_tokens, cap, |_| call).await {
            Ok(value) => Ok(value),
            Err(RunError::Failed(reason)) => Err(ToolError::Failed(reason)),
            Err(_) => Err(ToolError::Stopped),
        }
    }

    /// Everything that the user has typed in this conversation.
    pub fn user_texts(&self) -> Vec<String> {
        lock(&self.scope.turn.user_messages)
            .iter()
            .map(|message| message.text())
            .collect()
    }

    /// The text of a message that pruning has left a handle for.
    pub async fn recall(&self, handle: u32) -> Option<Message> {
        self.scope.store().recall(handle).await
    }

    /// Puts a text in the next request of a running agent.
    pub fn send(&self, to: &AgentId, text: String) -> Result<(), CommandError> {
        let turn = &self.scope.turn;
        let recipient = turn.running_agent(to)?;
        let mut message = Message::user(text).tagged(tags::NOTIFICATION);
        if recipient
            .parent
            .as_ref()
            .is_some_and(|parent| parent.id == *self.agent_id())
        {
            message = message.tagged(tags::FROM_PARENT);
        }
        turn.deliver(to, message)?;
        Ok(())
    }

    /// Adds a fact about the project to this agent's next request. Unlike a message, it is no reason for a request.
    pub fn inform(&self, text: &str) {
        let message = Message::user(text).tagged(tags::CONTEXT);
        let store = self.scope.store();
        self.scope
            .handle
            .post(store, store.put(message), MailKind::Context);
    }

    /// The number of the user's turn. It is the same when an interrupted turn is resumed.
    pub fn turn(&self) -> u32 {
        self.scope.turn.number()
    }

    /// Puts words that the user has typed in the next request of a running agent.
    pub fn steer(&self, to: &AgentId, text: &str) -> Result<(), CommandError> {
        self.scope.turn.steer(to, text)
    }

    /// Stops a running descendant of this agent.
    pub fn cancel(&self, agent: &AgentId, reason: &str) -> Result<(), CommandError> {
        let handle = self.scope.turn.running_agent(agent)?;
        if !handle.descends_from(self.agent_id()) {
            return Err(CommandError::NotDescendant(agent.clone()));
        }
        handle.cancel(reason.to_owned());
        Ok(())
    }

    /// Whether the turn is a replay that has no further reply for this agent.
    pub fn is_at_end_of_replay(&self) -> bool {
        let player = self.scope.turn.player();
        player.is_some_and(|player| player.has_ended(self.agent_id()))
    }

    /// Marks a point at which agents race, such as joining a queue. In a replay they pass it in the recorded order,
    /// each once the one before has dropped the value returned. Without a recording it does nothing.
    pub async fn in_order(&self, agent: &AgentId, what: &str) -> impl Send + use<> {
        match self.scope.turn.recorder.get() {
            Some(recorder) => self.wait(recorder.in_order(agent, what)).await,
            None => None,
        }
    }

    /// In a replay, waits until the agent's next such [point](Self::in_order) is due, and does not pass it. This is for
    /// a race in which an agent learns only afterwards that it has won.
    pub async fn await_order(&self, agent: &AgentId, what: &str) {
        if let Some(recorder) = self.scope.turn.recorder.get() {
            self.wait(recorder.await_order(agent, what)).await;
        }
    }

    async fn flush(&self) -> Result<(), ToolError> {
        // A failure has aborted the turn, which reports the cause.
        self.scope
            .turn
            .flush()
            .await
            .map_err(|_| ToolError::Stopped)
    }

    pub(crate) fn note(&self, mut note: CallNote) {
        if let Some(number) = self.inner {
            note = CallNote::Inner(number, Box::new(note));
        }
        self.scope.journal(&Record::Noted {
            call: self.call,
            note,
        });
    }
}
