use std::sync::{Arc, Mutex, OnceLock};

use consort_journal::Charge;
use consort_protocol::AgentId;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    budget::Budget,
    lock,
    record::Record,
    store::{Store, Stored},
};

/// The side of a running agent that others can reach: its mailbox, its stop switch and its signs of life.
pub(crate) struct Handle {
    pub id: AgentId,
    pub parent: Option<Arc<Handle>>,
    /// Fires when this agent or an ancestor is cancelled, or when the turn is interrupted.
    pub stop: CancellationToken,
    cancelled: OnceLock<String>,
    /// Set once the run has its first record.
    pub run: OnceLock<u32>,
    /// Charges that wait to be stored with the record of what they paid for.
    pub unbooked: Mutex<Vec<Charge>>,
    /// Set if it and its descendants have a budget of their own, within the turn's.
    pub budget: OnceLock<Budget>,
    /// Told of urgent mail.
    pub bell: Notify,
    mailbox: Mutex<Mailbox>,
    activity: Mutex<Activity>,
}

#[derive(Default)]
struct Mailbox {
    messages: Vec<Stored>,
    /// Whether some message must be answered before the agent ends.
    urgent: bool,
    closed: bool,
}

struct Activity {
    what: String,
    since: Instant,
    /// Waits on children, the user or a queue, none of which is this agent's silence.
    waits: usize,
}

/// While this lives, the agent does not count as silent.
pub(crate) struct Waiting<'a>(&'a Handle);

impl Handle {
    pub fn new(id: AgentId, parent: Option<Arc<Self>>, stop: CancellationToken) -> Arc<Self> {
        let activity = Mutex::new(Activity {
            what: String::new(),
            since: Instant::now(),
            waits: 0,
        });
        Arc::new(Self {
            id,
            parent,
            stop,
            cancelled: OnceLock::new(),
            run: OnceLock::new(),
            budget: OnceLock::new(),
            bell: Notify::new(),
            unbooked: Mutex::default(),
            mailbox: Mutex::default(),
            activity,
        })
    }

    pub fn child(self: &Arc<Self>, id: AgentId) -> Arc<Self> {
        Self::new(id, Some(self.clone()), self.stop.child_token())
    }

    /// The parent first, the root last.
    pub fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.parent.as_deref(), |handle| handle.parent.as_deref())
    }

    /// The budgets that bind this agent besides the turn's, the innermost first, each with whose it is.
    pub fn budgets(&self) -> impl Iterator<Item = (&Self, &Budget)> {
        std::iter::once(self)
            .chain(self.ancestors())
            .filter_map(|handle| Some((handle, handle.budget.get()?)))
    }

    pub fn cancel(&self, reason: String) {
        let _ = self.cancelled.set(reason);
        self.stop.cancel();
    }

    /// Why this agent must end for good, if it must.
    pub fn cancellation(&self) -> Option<&String> {
        std::iter::once(self)
            .chain(self.ancestors())
            .find_map(|handle| handle.cancelled.get())
    }

    /// Returns false if the agent will read no more mail. Urgent mail is journaled, so that it survives a crash.
    pub fn post(&self, store: &Store, message: Stored, urgent: bool) -> bool {
        let mut mailbox = lock(&self.mailbox);
        if mailbox.closed {
            return false;
        }
        if urgent {
            self.run
                .get()
                .inspect(|run| store.append(&self.id, **run, &Record::Held(message.id)));
            self.bell.notify_one();
        }
        mailbox.messages.push(message);
        mailbox.urgent |= urgent;
        true
    }

    pub fn take_mail(&self) -> Vec<Stored> {
        let mut mailbox = lock(&self.mailbox);
        mailbox.urgent = false;
        std::mem::take(&mut mailbox.messages)
    }

    /// Whether mail awaits an answer. If none does and `close` is set, no more is accepted.
    pub fn has_urgent_mail(&self, close: bool) -> bool {
        let mut mailbox = lock(&self.mailbox);
        mailbox.closed |= close && !mailbox.urgent;
        mailbox.urgent
    }

    /// Returns whether urgent mail was left unread.
    pub fn close_mailbox(&self) -> bool {
        let mut mailbox = lock(&self.mailbox);
        mailbox.closed = true;
        mailbox.messages.clear();
        std::mem::take(&mut mailbox.urgent)
    }

    pub fn doing(&self, what: &str) {
        let mut activity = lock(&self.activity);
        what.clone_into(&mut activity.what);
        activity.since = Instant::now();
    }

    pub fn touch(&self) {
        lock(&self.activity).since = Instant::now();
    }

    pub fn waiting(&self) -> Waiting<'_> {
        lock(&self.activity).waits += 1;
        Waiting(self)
    }

    /// What the agent is doing, and since when it has shown no sign of life.
    pub fn silence(&self) -> Option<(String, Instant)> {
        let activity = lock(&self.activity);
        (activity.waits == 0).then(|| (activity.what.clone(), activity.since))
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        lock(&self.0.activity).waits -= 1;
        self.0.touch();
    }
}
