//! What all agents of one turn share.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicU32, Ordering},
    },
};

use consort_journal::Charge;
use consort_protocol::{AgentId, Command, Event, Message, TurnStatus, Usage, tags};
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc::UnboundedSender};
use tokio_util::sync::CancellationToken;

use crate::{
    CommandError, Player, Recorder, Site, SpawnError, StoreError,
    approvals::{ApprovalQueue, Ruling, UserReply},
    budget::Budget,
    conversation::Shared,
    handle::{AgentHandle, MailKind},
    limits, lock, prompts,
    registry::AgentRegistry,
};

pub(crate) struct RunningTurn {
    pub shared: Arc<Shared>,
    pub approvals: ApprovalQueue,
    pub budget: Budget,
    /// A permit is held for a model request only, never while an agent waits, so parents cannot starve their children.
    pub request_slots: Semaphore,
    /// Fires when the turn must stop at once.
    pub interrupt: CancellationToken,
    /// Set before the turn runs, if it is recorded or replayed.
    pub recorder: OnceLock<Arc<dyn Recorder>>,
    /// What the user has typed in the conversation.
    pub user_messages: Mutex<Vec<Arc<Message>>>,
    number: AtomicU32,
    events: UnboundedSender<Event>,
    halt: OnceLock<Halt>,
    children_started: AtomicU32,
    /// See [`Context::expect_agents`](crate::Context::expect_agents).
    pub children_expected: AtomicU32,
    agents: Mutex<AgentRegistry>,
    notices_given: Mutex<HashSet<String>>,
}

/// Why a turn stops before its root agent has ended.
pub(crate) struct Halt {
    pub status: TurnStatus,
    pub message: String,
    pub http_status: Option<u16>,
}

impl RunningTurn {
    pub fn new(shared: Arc<Shared>, events: UnboundedSender<Event>) -> Self {
        Self {
            approvals: ApprovalQueue::new(events.clone()),
            budget: Budget::new(shared.limits.settings.budget_usd()),
            request_slots: Semaphore::new(
                shared
                    .limits
                    .settings
                    .parallel()
                    .clamp(1, Semaphore::MAX_PERMITS),
            ),
            interrupt: CancellationToken::new(),
            recorder: OnceLock::new(),
            user_messages: Mutex::default(),
            number: AtomicU32::new(0),
            events,
            halt: OnceLock::new(),
            children_started: AtomicU32::new(0),
            children_expected: AtomicU32::new(0),
            agents: Mutex::default(),
            notices_given: Mutex::default(),
            shared,
        }
    }

    /// The number of the root's run with which the turn began.
    pub fn number(&self) -> u32 {
        self.number.load(Ordering::Relaxed)
    }

    pub fn set_number(&self, number: u32) {
        self.number.store(number, Ordering::Relaxed);
    }

    pub fn agents(&self) -> MutexGuard<'_, AgentRegistry> {
        lock(&self.agents)
    }

    /// Set if the turn is a replay.
    pub fn player(&self) -> Option<&dyn Player> {
        self.recorder.get()?.player()
    }

    pub fn emit(&self, event: Event) {
        for extension in &self.shared.extensions {
            extension.observe(&event);
        }
        // A front end that has dropped its receiver has interrupted the turn already.
        self.events.send(event).ok();
    }

    pub fn emit_error(&self, agent: &AgentId, message: &str) {
        self.emit(Event::Error {
            agent_id: Some(agent.clone()),
            message: message.to_owned(),
        });
    }

    /// Tells the user something once a turn, however many agents meet it.
    pub fn notice(&self, message: &str) {
        let is_new = lock(&self.notices_given).insert(message.to_owned());
        if is_new {
            self.emit(Event::Notice {
                message: message.to_owned(),
            });
        }
    }

    pub fn forward_extension_notices(&self) {
        for extension in &self.shared.extensions {
            for notice in extension.take_notices() {
                self.notice(&notice);
            }
        }
    }

    /// Carries out a front end's command.
    pub fn execute(&self, command: Command) -> Result<(), CommandError> {
        match command {
            Command::Steer { agent_id, text } => {
                self.steer(&agent_id.unwrap_or_else(AgentId::root), &text)
            }
            Command::Cancel { agent_id: Some(id) } if !id.is_root() => {
                self.running_agent(&id)?
                    .cancel(prompts::STOPPED_BY_USER.to_owned());
                Ok(())
            }
            Command::Cancel { .. } => {
                self.abort(TurnStatus::Interrupted, "Interrupted.".to_owned());
                Ok(())
            }
            Command::Answer {
                request_id,
                answers,
            } => self
                .approvals
                .reply(request_id, UserReply::Answers(answers)),
            Command::Approve {
                request_id,
                decision,
            } => self
                .approvals
                .reply(request_id, UserReply::Ruling(Ruling::plain(decision))),
            Command::Refuse { request_id, text } => {
                // The refusal must not be lost because its text is too long.
                let checked = limits::check_size(&text, &Value::Null);
                let ruling = Ruling::refusal(if checked.is_ok() { &text } else { "" });
                self.approvals
                    .reply(request_id, UserReply::Ruling(ruling))?;
                Ok(checked?)
            }
        }
    }

    /// Puts a message in a running agent's next request, and returns it as it was stored.
    pub fn deliver(&self, to: &AgentId, message: Message) -> Result<Arc<Message>, CommandError> {
        let agent = self.running_agent(to)?;
        let store = &self.shared.store;
        let stored = store.put(message);
        if !agent.post(store, stored.clone(), MailKind::NeedsAnswer) {
            return Err(CommandError::Finished(to.clone()));
        }
        Ok(stored.message)
    }

    /// Puts the user's words in a running agent's next request.
    pub fn steer(&self, to: &AgentId, text: &str) -> Result<(), CommandError> {
        limits::check_size(text, &Value::Null)?;
        if to.is_root() {
            self.post_context_for_steering(text)?;
        }
        let message = self.deliver(to, prompts::steering(text, to))?;
        lock(&self.user_messages).push(message);
        Ok(())
    }

    fn post_context_for_steering(&self, text: &str) -> Result<(), CommandError> {
        let store = &self.shared.store;
        for extension in &self.shared.extensions {
            if let Some(context) = extension.before_steering(text) {
                let root = self.running_agent(&AgentId::root())?;
                let message = store.put(Message::user(context).tagged(tags::CONTEXT));
                root.post(store, message, MailKind::Context);
            }
        }
        Ok(())
    }

    pub fn running_agent(&self, id: &AgentId) -> Result<Arc<AgentHandle>, CommandError> {
        let agents = self.agents();
        agents.running(id).ok_or_else(|| CommandError::NotRunning {
            id: id.clone(),
            running: agents
                .all_running()
                .iter()
                .map(|agent| agent.id.clone())
                .collect(),
        })
    }

    /// Makes a handle for a run of the root agent, and lists it as running.
    pub fn register_root(&self, agent_type: &str) -> Arc<AgentHandle> {
        let handle = AgentHandle::new(AgentId::root(), None, self.interrupt.child_token());
        self.agents().register(&handle, agent_type);
        handle
    }

    /// Counts a new child against the turn's limit on agents.
    pub fn count_child(&self) -> Result<(), SpawnError> {
        let settings = &self.shared.limits.settings;
        let mut limit = settings.agents();
        if settings.agents.is_none() {
            limit = limit.max(self.children_expected.load(Ordering::Relaxed));
        }
        let count_one = |started| (started < limit).then(|| started + 1);
        match self
            .children_started
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, count_one)
        {
            Ok(_) => Ok(()),
            Err(_) => Err(SpawnError::TooMany(limit)),
        }
    }

    /// Lets work in flight finish, and starts no new model request. The first reason stays.
    pub fn halt(&self, status: TurnStatus, message: String, http_status: Option<u16>) {
        self.halt.get_or_init(|| Halt {
            status,
            message,
            http_status,
        });
    }

    /// Stops every agent at once.
    pub fn abort(&self, status: TurnStatus, message: String) {
        self.halt(status, message, None);
        self.interrupt.cancel();
    }

    pub fn halted(&self) -> Option<&Halt> {
        self.halt.get()
    }

    /// Waits until the journal has stored everything so far. If it has failed, this aborts the turn.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.shared
            .store
            .flush()
            .await
            .inspect_err(|error| self.journal_failed(error))
    }

    /// Aborts the turn, because nothing may be done that the journal does not know of.
    pub fn journal_failed(&self, error: &StoreError) {
        tracing::warn!(%error, "the journal failed, so the turn stops");
        self.abort(TurnStatus::Failed, format!("Stopped, because {error}."));
    }

    /// Counts a model call, and tells the front end the new totals. The `assumed` cost counts toward budgets only.
    pub fn charge(
        &self,
        agent: &AgentHandle,
        agent_type: &str,
        model: &str,
        usage: Usage,
        assumed: f64,
    ) {
        let log = &self.shared.store.log;
        self.budget
            .charge_turn(log, self.number(), usage.known_cost, assumed);
        for (owner, budget) in agent.budgets() {
            let run = owner.run.get().copied().unwrap_or_default();
            budget.charge_agent(log, &owner.id, run, usage.known_cost, assumed);
        }
        lock(&agent.pending_charges).push(charge_for(agent_type, model, usage));
        // The event is sent under the lock, so that totals never go down from one event to the next.
        let mut agents = self.agents();
        agents.add_usage(&agent.id, usage);
        self.emit(Event::Usage {
            agent_id: agent.id.clone(),
            model: model.to_owned(),
            usage: agents.usage_of(&agent.id),
            total: agents.total_usage(),
            context_tokens: usage.input_tokens.saturating_add(usage.output_tokens),
        });
    }

    /// Counts a side question toward the budget and the journal's charges. It is no part of the turn's own totals.
    pub fn charge_aside(&self, model: &str, usage: Usage, assumed: f64) {
        let log = &self.shared.store.log;
        self.budget
            .charge_turn(log, self.number(), usage.known_cost, assumed);
        log.charge(charge_for("btw", model, usage));
    }

    /// Ends the processes that an agent and its descendants started at `site`.
    pub async fn end_processes(&self, site: &Site, agent: &AgentId) {
        let subtree = self.agents().subtree(agent);
        site.environment.end_processes(subtree).await;
    }
}

fn charge_for(agent_type: &str, model: &str, usage: Usage) -> Charge {
    let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    Charge {
        agent_type: agent_type.to_owned(),
        model: model.to_owned(),
        requests: narrow(usage.requests),
        input_tokens: narrow(usage.input_tokens),
        cache_read_tokens: narrow(usage.cache_read_tokens),
        cache_write_tokens: narrow(usage.cache_write_tokens),
        output_tokens: narrow(usage.output_tokens),
        cost: usage.cost(),
    }
}
