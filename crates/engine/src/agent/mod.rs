//! One agent's loop.
//!
//! Every function here looks at the state to see what is left to do, so a run that was restored from the journal needs
//! no code path of its own.

mod aside;
mod background;
mod begin;
mod calls;
mod extensions;
mod host;
mod inner_calls;
mod model;
mod payment;
mod prepared_call;
mod program;
mod prune;
mod recording;
mod restore;
mod scope;
mod template;

use std::sync::Arc;

pub use aside::Aside;
pub(crate) use aside::answer_aside;
pub(crate) use begin::NewRun;
use consort_models::ModelError;
use consort_protocol::{AgentId, AgentOutput, Message, Role, tags};
pub use inner_calls::InnerCalls;
pub(crate) use scope::AgentScope;

use crate::{
    handle::MailKind,
    prompts,
    record::{Record, RunEnd},
    state::State,
    store::BlobId,
};

/// How often in a row the same calls may fail before the model is warned, and before the agent is stopped.
const FAILURES_BEFORE_WARNING: u32 = 3;
const FAILURES_BEFORE_STOP: u32 = 5;
/// How many replies in a row may be empty or cut off.
const MOST_EMPTY_STEPS: u32 = 3;

pub(crate) struct Agent {
    pub scope: Arc<AgentScope>,
    pub state: State,
    program: Option<program::RunningProgram>,
    background: background::BackgroundTasks,
    pruning: prune::Pruning,
    /// Counted from when the run was begun or resumed, so that a run which stopped at the limit can go on.
    steps_taken: u32,
    steps_allowed: u32,
}

/// Why an agent cannot go on. A tool's failure is never one of these: it is a result for the model.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    /// It was cancelled, or the turn was halted.
    #[error("the agent was stopped")]
    Stopped,
    /// Its model could not be reached, or gave an error.
    #[error("{message}")]
    Model {
        message: String,
        status: Option<u16>,
    },
    /// It met a limit of its own, or is getting nowhere. The message is for its parent or the user.
    #[error("{0}")]
    Failed(String),
    /// Its program raised an error.
    #[error("{0}")]
    Program(String),
}

impl From<ModelError> for RunError {
    fn from(error: ModelError) -> Self {
        Self::Model {
            message: error.message,
            status: error.status,
        }
    }
}

impl Agent {
    fn new(scope: Arc<AgentScope>, state: State) -> Self {
        Self {
            steps_taken: 0,
            steps_allowed: scope.shared().limits.settings.steps(),
            scope,
            state,
            program: None,
            background: background::BackgroundTasks::default(),
            pruning: prune::Pruning::default(),
        }
    }

    pub fn id(&self) -> &AgentId {
        &self.scope.handle.id
    }

    /// What the agent gives back, once it has ended.
    pub fn output(&self) -> AgentOutput {
        self.state.output(self.scope.spec.definition.output_mode)
    }

    /// Runs the agent until it has nothing left to do. The caller passes the result to [`end`](Self::end).
    pub async fn run(&mut self) -> Result<(), RunError> {
        // This is done for a run that has ended too, as consort may have been killed before the turn's result was stored.
        self.notify_turn_start().await;
        if self.state.end.is_some() {
            return Ok(());
        }
        self.resume_background_calls();
        match self.program.take() {
            Some(program) => {
                self.run_program(program).await?;
                self.notify_program_end().await
            }
            None => self.run_model().await,
        }
    }

    /// The loop of an agent that has no program.
    async fn run_model(&mut self) -> Result<(), RunError> {
        loop {
            self.step_until_done().await?;
            if !self.has_more_to_do().await? {
                return Ok(());
            }
        }
    }

    /// Takes steps until the model ends its turn.
    async fn step_until_done(&mut self) -> Result<(), RunError> {
        while self.needs_step() {
            self.step().await?;
        }
        Ok(())
    }

    /// Gets one reply from the model, and runs its calls.
    async fn step(&mut self) -> Result<(), RunError> {
        // A resumed run may have its reply already.
        if self.state.open_reply.is_none() {
            self.check_limits().await?;
            let mail = self.take_mail().await?;
            let input = self.prune_for_request(mail).await?;
            self.ask_model(input).await?;
        }
        self.run_calls().await
    }

    fn needs_step(&mut self) -> bool {
        if self.state.open_reply.is_some() {
            return true;
        }
        if self.state.successor.is_some() {
            return false;
        }
        let has_ended_turn = self.state.instruction.has_closed_reply && self.state.model_ended_turn;
        if !has_ended_turn {
            return true;
        }
        self.remind_of_missing_output();
        self.has_unanswered_message()
    }

    /// The model has ended its turn. Waits for any background work, and returns whether the model must go on.
    async fn has_more_to_do(&mut self) -> Result<bool, RunError> {
        if self.state.successor.is_some() {
            return Ok(false);
        }
        if !self.state.background_calls.is_empty() {
            self.wait_for_background_or_mail().await?;
            return Ok(true);
        }
        if self.is_stop_blocked().await? || self.is_finish_blocked().await? {
            return Ok(true);
        }
        Ok(!self.scope.handle.try_close_mailbox())
    }

    /// An agent with an output schema is reminded once if it would end without an output.
    fn remind_of_missing_output(&mut self) {
        let needs_output = self.scope.spec.definition.output_schema.is_some();
        if needs_output
            && self.state.notes.output.is_none()
            && self.count_tagged(tags::OUTPUT_REMINDER) == 0
        {
            self.append(prompts::reminder(prompts::SET_OUTPUT).tagged(tags::OUTPUT_REMINDER));
        }
    }

    fn has_unanswered_message(&self) -> bool {
        // A message that a program added has no tag, and needs no answer.
        let last = self.state.history.last();
        let ends_in_request =
            last.is_some_and(|message| message.role == Role::User && !message.tags.is_empty());
        ends_in_request
            || !self.state.held_mail.is_empty()
            || self.scope.handle.has_unanswered_mail()
    }

    /// Counts the coming step, unless the agent is stuck or has met a limit.
    async fn check_limits(&mut self) -> Result<(), RunError> {
        // A run that was stopped for being stuck gets another try when it is resumed.
        if self.steps_taken > 0 {
            self.check_not_stuck()?;
        }
        if let Some(most) = self.scope.spec.definition.max_steps
            && self.state.steps >= most
        {
            return Err(RunError::Failed(format!(
                "Stopped at its limit of {most} steps."
            )));
        }
        if self.steps_taken >= self.steps_allowed {
            self.scope.ask_for_more_steps(self.steps_taken).await?;
            self.steps_allowed = self
                .steps_taken
                .saturating_add(self.scope.shared().limits.settings.steps());
        }
        self.steps_taken += 1;
        self.scope.check_not_stopped()
    }

    fn check_not_stuck(&self) -> Result<(), RunError> {
        let recent = &self.state.recent_steps;
        if recent.failures_in_a_row >= FAILURES_BEFORE_STOP {
            return Err(RunError::Failed(format!(
                "Stopped, because the same call failed {FAILURES_BEFORE_STOP} times in a row."
            )));
        }
        if recent.empty_in_a_row >= MOST_EMPTY_STEPS && !self.scope.ends_explicitly() {
            return Err(RunError::Failed(format!(
                "The model gave no whole answer in {MOST_EMPTY_STEPS} replies in a row."
            )));
        }
        Ok(())
    }

    /// Adds the mail that has arrived to the history, with any reminders, and returns the mail's ids.
    async fn take_mail(&mut self) -> Result<Vec<BlobId>, RunError> {
        let keeps_failing = self.state.recent_steps.failures_in_a_row == FAILURES_BEFORE_WARNING;
        if keeps_failing && self.last_role() == Some(Role::Tool) {
            self.append(prompts::reminder(prompts::STOP_REPEATING));
        }
        self.post_news();
        let mail = self.due_mail().await?;
        for message in &mail {
            self.commit(Record::Appended(message.id));
        }
        self.prompt_for_step().await;
        Ok(mail.iter().map(|message| message.id).collect())
    }

    fn post_news(&self) {
        let store = self.scope.store();
        for extension in &self.scope.shared().extensions {
            if let Some(text) = extension.take_news(self.id()) {
                let message = store.put(Message::user(text).tagged(tags::CONTEXT));
                self.scope.handle.post(store, message, MailKind::Context);
            }
        }
    }

    /// Adds the definition's step prompt, or else a nudge if the history ends in nothing that a model can answer.
    async fn prompt_for_step(&mut self) {
        let step_prompt = &self.scope.spec.definition.step_prompt;
        let last = self.state.history.last();
        let has_step_prompt = last.is_some_and(|message| message.has_tag(tags::STEP_PROMPT));
        if !step_prompt.trim().is_empty() && !has_step_prompt {
            let template = template::Template {
                shared: self.scope.shared(),
                site: &self.scope.site,
                agent: &self.scope.spec.definition,
                prompt: &self.state.start.prompt,
                new_request: None,
                history: self.state.history.messages(),
                steps_left: self.steps_allowed - self.steps_taken,
            };
            let text = template.expand(step_prompt).await;
            // It stays in the history afterwards. Removing it would change the prefix that providers cache and sign.
            self.append(prompts::reminder(&text).tagged(tags::STEP_PROMPT));
        } else if matches!(self.last_role(), None | Some(Role::Assistant)) {
            let nudge = if self.state.recent_steps.was_cut_off {
                prompts::GO_ON_AFTER_CUT
            } else if self.scope.ends_explicitly() {
                prompts::END_EXPLICITLY
            } else {
                prompts::GO_ON
            };
            self.append(prompts::reminder(nudge).tagged(tags::NUDGE));
        }
    }

    /// Records how the run ended. A run in a halted turn stays open, so that it can be resumed.
    pub async fn end(&mut self, mut result: Result<(), RunError>) {
        if self.state.end.is_some() {
            return;
        }
        if result.is_ok() {
            result = self.finish_background().await;
        }
        let end = self.end_for(result);
        match end.as_ref().and_then(RunEnd::reason) {
            Some(reason) => self.cancel_open_work(reason).await,
            None => self.drain_background().await,
        }
        let left_mail_unread = self.scope.handle.close_mailbox();
        if left_mail_unread && self.state.successor.is_none() {
            let id = self.id();
            self.scope.turn.notice(&format!(
                "`{id}` stopped before it read a message. It gets it if it runs again."
            ));
        }
        if let Some(RunEnd::Crashed(error)) = &end {
            self.append(Message::assistant(error));
        }
        if let Some(end) = end {
            self.commit(Record::Ended(end));
        }
        self.scope.store_pending_charges();
    }

    /// Returns `None` if the run stays open.
    fn end_for(&self, result: Result<(), RunError>) -> Option<RunEnd> {
        let Err(error) = result else {
            return Some(RunEnd::Completed);
        };
        if let Some(reason) = self.scope.handle.cancel_reason() {
            return Some(RunEnd::Cancelled(reason.clone()));
        }
        match error {
            RunError::Stopped => None,
            RunError::Model { message, status } => Some(RunEnd::Failed { message, status }),
            RunError::Failed(message) => Some(RunEnd::Failed {
                message,
                status: None,
            }),
            RunError::Program(message) => Some(RunEnd::Crashed(message)),
        }
    }

    /// Gives each open call its result without running it, and ends the agent's processes.
    async fn cancel_open_work(&mut self, reason: &str) {
        self.scope.handle.cancel(reason.to_owned());
        self.resume_background_calls();
        // The only error is that the agent was stopped, which it just has been.
        self.run_calls().await.ok();
        self.drain_background().await;
        self.scope
            .turn
            .end_processes(&self.scope.site, self.id())
            .await;
    }

    fn last_role(&self) -> Option<Role> {
        self.state.history.last().map(|message| message.role)
    }

    /// How many of this run's messages have `tag`.
    fn count_tagged(&self, tag: &str) -> usize {
        let own = self.state.own_messages().iter();
        own.filter(|message| message.has_tag(tag)).count()
    }

    fn append(&mut self, message: Message) {
        let stored = self.scope.store().put(message);
        self.commit(Record::Appended(stored.id));
    }

    /// The only way in which an agent changes.
    fn commit(&mut self, record: Record) {
        self.scope.journal(&record);
        self.apply(record);
    }

    /// Applies a record that the journal has already.
    fn apply(&mut self, record: Record) {
        self.state.apply(record, self.scope.store());
        if self.state.prefix != self.scope.prefix_id {
            self.scope = self.scope.with_prefix_of(&self.state);
        }
    }
}
