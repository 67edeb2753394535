//! The side of a running agent that others can reach: its mailbox, its cancellation and its idle timer.

use std::sync::{Arc, Mutex, OnceLock};

use consort_journal::Charge;
use consort_policy::{Access, AgentLimits, Policy};
use consort_protocol::AgentId;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    budget::Budget,
    lock,
    record::Record,
    store::{Store, StoredMessage},
};

pub(crate) struct AgentHandle {
    pub id: AgentId,
    pub parent: Option<Arc<AgentHandle>>,
    /// Fires when this agent or an ancestor is cancelled, or when the turn is interrupted.
    pub stop: CancellationToken,
    cancel_reason: OnceLock<String>,
    /// The number of its run, once that has its first record.
    pub run: OnceLock<u32>,
    /// Charges that wait to be stored together with the record of what they paid for.
    pub pending_charges: Mutex<Vec<Charge>>,
    /// Set if it and its descendants have a budget of their own, within the turn's.
    pub budget: OnceLock<Budget>,
    /// Set if its file puts limits on it and its descendants.
    pub limits: OnceLock<Arc<AgentLimits>>,
    /// Notified when mail arrives that needs an answer.
    pub mail_arrived: Notify,
    mailbox: Mutex<Mailbox>,
    idle_timer: Mutex<IdleTimer>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MailKind {
    /// The agent does not end before its model has read it. It is journaled at once, so that it survives a crash.
    NeedsAnswer,
    /// It joins the next request, if there is one.
    Context,
}

#[derive(Default)]
struct Mailbox {
    messages: Vec<StoredMessage>,
    needs_answer: bool,
    is_closed: bool,
}

struct IdleTimer {
    activity: Activity,
    /// How many waits for children, the user or a queue are under way.
    pauses: usize,
}

/// What an agent is doing, and when it last showed progress.
#[derive(Clone)]
pub(crate) struct Activity {
    pub description: String,
    pub since: Instant,
}

/// While this lives, the agent does not count as idle.
pub(crate) struct IdlePause<'a>(&'a AgentHandle);

impl AgentHandle {
    pub fn new(id: AgentId, parent: Option<Arc<Self>>, stop: CancellationToken) -> Arc<Self> {
        let activity = Activity {
            description: String::new(),
            since: Instant::now(),
        };
        Arc::new(Self {
            id,
            parent,
            stop,
            cancel_reason: OnceLock::new(),
            run: OnceLock::new(),
            pending_charges: Mutex::default(),
            budget: OnceLock::new(),
            limits: OnceLock::new(),
            mail_arrived: Notify::new(),
            mailbox: Mutex::default(),
            idle_timer: Mutex::new(IdleTimer {
                activity,
                pauses: 0,
            }),
        })
    }

    pub fn child(self: &Arc<Self>, id: AgentId) -> Arc<Self> {
        Self::new(id, Some(self.clone()), self.stop.child_token())
    }

    /// The parent first, the root last.
    pub fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.parent.as_deref(), |handle| handle.parent.as_deref())
    }

    pub fn descends_from(&self, id: &AgentId) -> bool {
        self.ancestors().any(|ancestor| ancestor.id == *id)
    }

    fn self_and_ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.ancestors())
    }

    /// The budgets that bind this agent besides the turn's, the innermost first, each with its owner.
    pub fn budgets(&self) -> impl Iterator<Item = (&Self, &Budget)> {
        self.self_and_ancestors()
            .filter_map(|handle| Some((handle, handle.budget.get()?)))
    }

    /// Why the limits of this agent or of an ancestor refuse an access, if they do.
    pub fn refusal(&self, policy: &Policy, access: &Access) -> Option<String> {
        self.self_and_ancestors()
            .find_map(|handle| policy.refusal_by(handle.limits.get()?, access))
    }

    /// Ends the agent and its descendants for good. The first reason stays.
    pub fn cancel(&self, reason: String) {
        self.cancel_reason.get_or_init(|| reason);
        self.stop.cancel();
    }

    /// Why this agent must end for good. An interrupted turn gives no reason, because its agents can be resumed.
    pub fn cancel_reason(&self) -> Option<&String> {
        self.self_and_ancestors()
            .find_map(|handle| handle.cancel_reason.get())
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel_reason().is_some()
    }

    /// Returns false if the agent will read no more mail.
    pub fn post(&self, store: &Store, message: StoredMessage, kind: MailKind) -> bool {
        let mut mailbox = lock(&self.mailbox);
        if mailbox.is_closed {
            return false;
        }
        if kind == MailKind::NeedsAnswer {
            if let Some(run) = self.run.get() {
                store.append(&self.id, *run, &Record::Held(message.id));
            }
            mailbox.needs_answer = true;
            self.mail_arrived.notify_one();
        }
        mailbox.messages.push(message);
        true
    }

    pub fn take_mail(&self) -> Vec<StoredMessage> {
        let mut mailbox = lock(&self.mailbox);
        mailbox.needs_answer = false;
        std::mem::take(&mut mailbox.messages)
    }

    pub fn has_unanswered_mail(&self) -> bool {
        lock(&self.mailbox).needs_answer
    }

    /// Closes the mailbox unless some mail needs an answer, and returns whether it did. Both happen under one lock, so
    /// that no message is accepted and then left unread.
    pub fn try_close_mailbox(&self) -> bool {
        let mut mailbox = lock(&self.mailbox);
        if mailbox.needs_answer {
            return false;
        }
        mailbox.is_closed = true;
        true
    }

    /// Returns whether mail that needed an answer was left unread.
    pub fn close_mailbox(&self) -> bool {
        let mut mailbox = lock(&self.mailbox);
        mailbox.is_closed = true;
        mailbox.messages.clear();
        std::mem::take(&mut mailbox.needs_answer)
    }

    /// Notes what the agent does now, and restarts its idle timer.
    pub fn set_activity(&self, description: &str) {
        let activity = &mut lock(&self.idle_timer).activity;
        description.clone_into(&mut activity.description);
        activity.since = Instant::now();
    }

    pub fn reset_idle_timer(&self) {
        lock(&self.idle_timer).activity.since = Instant::now();
    }

    pub fn pause_idle_timer(&self) -> IdlePause<'_> {
        lock(&self.idle_timer).pauses += 1;
        IdlePause(self)
    }

    /// `None` while the agent waits for a child, the user or a queue.
    pub fn activity(&self) -> Option<Activity> {
        let timer = lock(&self.idle_timer);
        if timer.pauses > 0 {
            return None;
        }
        Some(timer.activity.clone())
    }
}

impl Drop for IdlePause<'_> {
    fn drop(&mut self) {
        let mut timer = lock(&self.0.idle_timer);
        timer.pauses -= 1;
        timer.activity.since = Instant::now();
    }
}
