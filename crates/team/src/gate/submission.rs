//! The way into the merge queue, and out of it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use consort_engine::{Context, ToolError};
use consort_policy::{Access, Mode};
use consort_protocol::{AgentId, Event, MergeState};
use consort_worktree::Change;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Gate, Verdict, queue::Queue};
use crate::{lock, text::headline, work::names};

/// A change that asks to be merged.
#[derive(Clone)]
pub(crate) struct Submission {
    pub agent: AgentId,
    pub change: Change,
    /// Why it may remove or rewrite tests, if it may. Only an assignment, the lead or the user can say so.
    pub allowed: Option<String>,
    /// Whether a model above its agent can review changes to tests. If not, the user is asked.
    pub has_lead: bool,
    /// Fires when it is no longer wanted.
    pub withdrawn: CancellationToken,
}

/// What became of a change. The texts are for a model.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ruling {
    Merged(String),
    /// Its worker may be able to mend it.
    Faulty(String),
    /// It changes tests or the check, which the lead must review.
    Held(String),
    /// Its worker cannot help.
    Refused(String),
}

/// The queue's reply.
pub(crate) struct Decision {
    pub ruling: Ruling,
    /// What the check said, if that is why.
    pub verdict: Option<Verdict>,
    /// Its agent counts as at work again from the moment of the ruling.
    pub at_work: ExpectedChange,
}

/// While this lives, the queue knows that another change may come.
pub(crate) struct ExpectedChange {
    activity: Arc<Activity>,
    /// The change is about to come, so the queue starts no batch without it.
    is_imminent: bool,
}

#[derive(Default)]
struct Activity {
    at_work: AtomicUsize,
    imminent: AtomicUsize,
    changed: Notify,
}

/// A submission in the queue.
pub(super) struct Entry {
    pub submission: Submission,
    /// `None` once its agent has been told that it is not merged. It can still land with later changes.
    pub reply: Option<oneshot::Sender<Decision>>,
    /// How often the user's edits have been in its way.
    pub retries: u32,
}

#[derive(Default)]
pub(super) struct Inbox {
    arrivals: Mutex<Vec<Entry>>,
    activity: Arc<Activity>,
    started: OnceLock<()>,
    /// Withdraws each entry that nobody waits for any more.
    lingering: Mutex<HashMap<AgentId, CancellationToken>>,
    /// Who waits for the queue to be done.
    drained: Mutex<Option<oneshot::Sender<()>>>,
}

impl Drop for ExpectedChange {
    fn drop(&mut self) {
        let activity = &self.activity;
        activity
            .imminent
            .fetch_sub(self.is_imminent.into(), Ordering::SeqCst);
        activity.at_work.fetch_sub(1, Ordering::SeqCst);
        activity.changed.notify_one();
    }
}

impl Inbox {
    pub fn wake(&self) {
        self.activity.changed.notify_one();
    }

    pub async fn woken(&self) {
        self.activity.changed.notified().await;
    }

    /// The new entries, and whether more may follow.
    pub fn take(&self) -> (Vec<Entry>, bool) {
        // In this order, since an agent adds its entry before it stops counting.
        let expects_more = self.activity.at_work.load(Ordering::SeqCst) > 0;
        let mut arrivals = lock(&self.arrivals);
        if self.activity.imminent.load(Ordering::SeqCst) > 0 {
            return (Vec::new(), true);
        }
        (std::mem::take(&mut *arrivals), expects_more)
    }

    /// Whether nothing has come since the last [`take`](Self::take), and nothing can.
    pub fn is_quiet(&self) -> bool {
        self.activity.at_work.load(Ordering::SeqCst) == 0 && lock(&self.arrivals).is_empty()
    }

    pub fn is_draining(&self) -> bool {
        lock(&self.drained).is_some()
    }

    pub fn finish_draining(&self) {
        lock(&self.drained).take();
    }

    /// Keeps an entry in the queue after its agent has ended.
    pub fn linger(&self, entry: &mut Entry) {
        let token = CancellationToken::new();
        entry.submission.withdrawn = token.clone();
        lock(&self.lingering).insert(entry.submission.agent.clone(), token);
    }
}

impl Entry {
    pub fn is_wanted(&self) -> bool {
        let is_abandoned = self.reply.as_ref().is_some_and(oneshot::Sender::is_closed);
        !is_abandoned && !self.submission.withdrawn.is_cancelled()
    }
}

impl Gate {
    pub fn at_work(&self) -> ExpectedChange {
        self.expect(false)
    }

    /// For one of several changes that must share a batch.
    pub fn about_to_submit(&self) -> ExpectedChange {
        self.expect(true)
    }

    fn expect(&self, is_imminent: bool) -> ExpectedChange {
        let activity = self.inbox.activity.clone();
        activity.at_work.fetch_add(1, Ordering::SeqCst);
        activity
            .imminent
            .fetch_add(is_imminent.into(), Ordering::SeqCst);
        ExpectedChange {
            activity,
            is_imminent,
        }
    }

    /// Queues a change, and waits for the ruling. `at_work` is its agent's, who now only waits.
    pub async fn submit(
        self: &Arc<Self>,
        mut submission: Submission,
        at_work: Option<ExpectedChange>,
        context: &Context,
    ) -> Result<Decision, ToolError> {
        let agent = submission.agent.clone();
        self.ledger.open(&agent, &submission.change);
        match self.may_land(&submission.change, context).await {
            Ok(()) => {}
            Err(ToolError::Failed(reason)) => return Ok(self.decide(Ruling::Refused(reason), None)),
            Err(ToolError::Stopped) => return Err(ToolError::Stopped),
        }
        if self.team.leniency().allow_test_changes {
            let by_user = || "Allowed by --allow-test-changes.".to_owned();
            submission.allowed.get_or_insert_with(by_user);
        }
        self.start_queue();

        // A replay keeps the order in which changes joined the queue.
        let order = context.in_order(&agent, "merge").await;
        let files = names(&submission.change).join(", ");
        self.announce(&agent, MergeState::Queued, &files);
        let withdrawn = submission.withdrawn.clone();
        let (reply, mut decision) = oneshot::channel();
        lock(&self.inbox.arrivals).push(Entry {
            submission,
            reply: Some(reply),
            retries: 0,
        });
        self.inbox.wake();
        drop(at_work);
        drop(order);

        let waiting = withdrawn.run_until_cancelled(&mut decision);
        if let Some(Some(decided)) = context.wait(waiting).await {
            return decided.map_err(|_| ToolError::Stopped);
        }
        // It may be landing at this very moment.
        let _landing = self.landing.lock().await;
        decision.close();
        self.inbox.wake();
        match decision.try_recv() {
            Ok(decision) => Ok(decision),
            Err(_) if context.stop().is_cancelled() => Err(ToolError::Stopped),
            Err(_) => Ok(self.decide(Ruling::Refused("It was stopped.".to_owned()), None)),
        }
    }

    fn start_queue(self: &Arc<Self>) {
        let start = || self.spawn(Queue::new(self.clone()).run());
        self.inbox.started.get_or_init(start);
    }

    /// Puts back the changes that were waiting for others when the turn was interrupted.
    pub(super) async fn requeue_lingering(self: &Arc<Self>) {
        for (agent, allowed) in self.ledger.lingering() {
            let Ok(Some(change)) = self.team.last_change(&agent).await else {
                continue;
            };
            let submission = Submission {
                agent,
                change,
                allowed,
                has_lead: true,
                withdrawn: CancellationToken::new(),
            };
            let mut entry = Entry {
                submission,
                reply: None,
                retries: 0,
            };
            self.inbox.linger(&mut entry);
            lock(&self.inbox.arrivals).push(entry);
            self.start_queue();
        }
    }

    /// Takes an agent's earlier change out of the queue, if it is still there.
    pub async fn retract(&self, agent: &AgentId) {
        let Some(token) = lock(&self.inbox.lingering).remove(agent) else {
            return;
        };
        let _landing = self.landing.lock().await;
        token.cancel();
    }

    /// Returns once the queue has done all that it can.
    pub async fn drain(&self) {
        if self.inbox.started.get().is_none() {
            return;
        }
        let (done, drained) = oneshot::channel();
        *lock(&self.inbox.drained) = Some(done);
        self.inbox.wake();
        // The queue answers by dropping the sender.
        drained.await.ok();
    }

    pub(super) fn decide(&self, ruling: Ruling, verdict: Option<Verdict>) -> Decision {
        Decision {
            ruling,
            verdict,
            at_work: self.at_work(),
        }
    }

    /// Tells the front end where a change stands.
    pub fn announce(&self, agent: &AgentId, state: MergeState, text: &str) {
        tracing::debug!(%agent, ?state, "a change moved in the merge queue");
        self.root().emit(Event::Merge {
            agent_id: agent.clone(),
            state,
            detail: headline(text),
        });
    }

    /// Asks the policy about each file of a change, since a command in a tree can change a file that the worker could not have edited in the user's project.
    async fn may_land(&self, change: &Change, context: &Context) -> Result<(), ToolError> {
        let site = context.site();
        let root = self.team.settings.workspace.project.root();
        for file in change.files() {
            let access = Access::Write(root.join(file));
            let verdict = site
                .policy
                .judge(&access, context.is_read_only(), &*site.environment);
            // In `ask` mode the user has approved each edit and command already.
            let is_approved = site.policy.mode() == Mode::Ask
                && matches!(verdict, consort_policy::Verdict::Ask(_));
            if !is_approved {
                context.permit(&access).await?;
            }
        }
        Ok(())
    }
}
