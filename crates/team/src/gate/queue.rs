//! The merge queue. One task owns it, so that no change waits for another change's agent.
//!
//! Changes that wait together are merged and checked as one batch. Where the machine has room, a further batch is
//! checked on top of the one before, in the hope that that one lands.

use std::{collections::VecDeque, sync::Arc};

use consort_engine::ToolError;
use consort_protocol::{ChangeState, MergeState};
use consort_worktree::{Merge, Snapshot};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Gate, Ruling, Standing, Submission, Verdict, check::Check, judge::Rigor, landing::Landed,
    search::Assessment, submission::Entry,
};
use crate::{Error, blocking};

/// How often a change is merged and checked afresh because the user edited its files during the check.
const STALE_RETRIES: u32 = 2;

pub(super) struct Queue {
    pub gate: Arc<Gate>,
    /// Entries that go into the next batch.
    pub ready: Vec<Entry>,
    /// Batches that must not be joined with others. They go first.
    pub apart: VecDeque<Vec<Entry>>,
    /// Entries that conflict with another which may yet fail.
    pub blocked: Vec<Entry>,
    /// Entries that break nothing, while the check still fails as it did before them.
    pub waiting: Option<Waiting>,
    /// Entries that change tests, each with what the check said of it alone.
    pub held: Vec<(Entry, Verdict)>,
    /// Whether the user has been asked to accept the failing tests.
    pub has_asked: bool,
    /// Batches being checked. Each is on top of the one before.
    train: VecDeque<(Batch, Judging)>,
}

pub(super) struct Waiting {
    pub batch: Batch,
    pub verdict: Verdict,
}

/// Changes, merged onto `base`.
pub(super) struct Batch {
    pub entries: Vec<Entry>,
    pub base: Snapshot,
    pub merged: Snapshot,
    pub check: Option<Arc<Check>>,
    /// The user's branch as it was merged.
    pub branch: Option<String>,
}

/// The task that judges a batch. It gives `None` if there is no check.
type Judging = AbortOnDropHandle<Result<Option<Assessment>, ToolError>>;

impl Batch {
    pub fn submissions(&self) -> Vec<Submission> {
        let entries = self.entries.iter();
        entries.map(|entry| entry.submission.clone()).collect()
    }
}

impl Queue {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self {
            gate,
            ready: Vec::new(),
            apart: VecDeque::new(),
            blocked: Vec::new(),
            waiting: None,
            held: Vec::new(),
            has_asked: false,
            train: VecDeque::new(),
        }
    }

    pub async fn run(mut self) {
        let gate = self.gate.clone();
        loop {
            let (arrivals, expects_more) = gate.inbox.take();
            self.ready.extend(arrivals);
            self.reconsider();
            if self.can_start(expects_more) {
                self.start_batch().await;
                continue;
            }
            let Some((_, judging)) = self.train.front_mut() else {
                if expects_more || !self.settle().await {
                    gate.inbox.woken().await;
                }
                continue;
            };
            let judged = tokio::select! {
                judged = judging => judged,
                () = gate.inbox.woken() => continue,
            };
            let judged = judged.unwrap_or_else(|panic| Err(Error::from(panic).into()));
            if let Some((batch, _)) = self.train.pop_front() {
                self.resolve(batch, judged).await;
            }
        }
    }

    /// Starts again on whatever holds a change that was withdrawn, or was judged by an earlier check.
    fn reconsider(&mut self) {
        let gate = self.gate.clone();
        let is_outdated = |batch: &Batch| {
            !gate.is_current(batch.check.as_ref()) || !batch.entries.iter().all(Entry::is_wanted)
        };
        if self.train.iter().any(|(batch, _)| is_outdated(batch)) {
            self.abandon_train();
        }
        if let Some(waiting) = self.waiting.take_if(|waiting| is_outdated(&waiting.batch)) {
            self.requeue(waiting.batch.entries);
        }
        self.ready.retain(Entry::is_wanted);
        self.held.retain(|(entry, _)| entry.is_wanted());
    }

    /// Whether to start another batch now. `expects_more` says that some worker may still submit a change.
    fn can_start(&self, expects_more: bool) -> bool {
        if !self.apart.is_empty() {
            return self.train.is_empty();
        }
        if self.ready.is_empty() {
            return false;
        }
        let Some(check) = self.gate.current_check() else {
            return self.train.is_empty();
        };
        if self.train.is_empty() {
            // No verdict can come before the baseline's, so until then the batch may as well grow.
            return !expects_more || !check.is_baseline_running();
        }
        !expects_more && self.waiting.is_none() && check.runs.slots.has_room()
    }

    /// A batch that must stay apart, or else all that is ready together with all that waits for the check to pass.
    fn take_next_entries(&mut self) -> Vec<Entry> {
        if let Some(entries) = self.apart.pop_front() {
            return entries;
        }
        let mut entries = self.take_waiting();
        entries.append(&mut self.ready);
        entries
    }

    pub fn take_waiting(&mut self) -> Vec<Entry> {
        match self.waiting.take() {
            Some(waiting) => waiting.batch.entries,
            None => Vec::new(),
        }
    }

    async fn start_batch(&mut self) {
        let mut entries = self.take_next_entries();
        entries.retain(Entry::is_wanted);
        // If two conflict, the one that somebody waits for goes ahead.
        entries.sort_by_key(|entry| entry.reply.is_none());
        let batch = match self.assemble(&mut entries).await {
            Ok(batch) if batch.entries.is_empty() => return,
            Ok(batch) => batch,
            Err(error) => return self.fail(entries, error),
        };
        let gate = self.gate.clone();
        let check = batch.check.clone();
        let base = batch.base.clone();
        let merged = batch.merged.clone();
        let submissions = batch.submissions();
        tracing::debug!(
            changes = submissions.len(),
            ahead = self.train.len(),
            "checking a batch"
        );
        let judging = self.gate.tasks.spawn(async move {
            let Some(check) = check else { return Ok(None) };
            for submission in &submissions {
                gate.announce(&submission.agent, MergeState::Checking, &check.command);
            }
            let rigor = match submissions.len() {
                1 => Rigor::Confirmed,
                _ => Rigor::FirstLook,
            };
            let assessing = gate.assess(&check, &base, &merged, &submissions, rigor);
            assessing.await.map(Some)
        });
        self.train
            .push_back((batch, AbortOnDropHandle::new(judging)));
    }

    /// Merges the entries onto the latest files, and rules on those that cannot be. After an error they are left.
    async fn assemble(&mut self, entries: &mut Vec<Entry>) -> Result<Batch, ToolError> {
        let gate = self.gate.clone();
        let check = gate.check().await?;
        let branch = gate.checked_out_branch().await?;
        for (entry, reason) in gate.take_misplaced(entries, branch.as_deref()).await? {
            self.rule(entry, Ruling::Refused(reason), None);
        }
        let base = match self.train.back() {
            Some((before, _)) => before.merged.clone(),
            None => gate.snapshot().await?,
        };
        let submissions: Vec<_> = entries
            .iter()
            .map(|entry| entry.submission.clone())
            .collect();
        let (merged, conflicts) = gate.merge_all(&base, &submissions).await?;
        let mut merging = Vec::new();
        for (entry, conflict) in entries.drain(..).zip(conflicts) {
            match conflict {
                None => merging.push(entry),
                Some(_) if entry.reply.is_none() => {}
                Some(text) if merging.is_empty() && self.train.is_empty() => {
                    let reason = format!("It conflicts with changes made since it began:\n{text}");
                    self.rule(entry, Ruling::Faulty(reason), None);
                }
                Some(_) => self.blocked.push(entry),
            }
        }
        Ok(Batch {
            entries: merging,
            base,
            merged,
            check,
            branch,
        })
    }

    async fn resolve(&mut self, batch: Batch, judged: Result<Option<Assessment>, ToolError>) {
        if !self.gate.is_current(batch.check.as_ref()) {
            self.abandon_train();
            return self.requeue(batch.entries);
        }
        match judged {
            Ok(None) => self.land(batch, None).await,
            Ok(Some(assessment)) if assessment.is_suspect => {
                self.abandon_train();
                self.find_culprits(batch, assessment.verdict).await;
            }
            Ok(Some(assessment)) => self.land_or_wait(batch, assessment.verdict).await,
            Err(error) => {
                self.abandon_train();
                self.split_or_fail(batch.entries, error);
            }
        }
    }

    /// A check or a landing that could not be done may be one change's doing, as when its new dependency may not be fetched.
    pub fn split_or_fail(&mut self, mut entries: Vec<Entry>, error: ToolError) {
        if entries.len() < 2 || matches!(error, ToolError::Stopped) {
            return self.fail(entries, error);
        }
        let second = entries.split_off(entries.len() / 2);
        self.apart.push_front(second);
        self.apart.push_front(entries);
    }

    pub async fn land_or_wait(&mut self, mut batch: Batch, verdict: Verdict) {
        if self.gate.may_merge(&verdict) {
            return self.land(batch, Some(verdict)).await;
        }
        self.abandon_train();
        for entry in &batch.entries {
            let agent = &entry.submission.agent;
            let reason = verdict.describe();
            self.gate.announce(agent, MergeState::Waiting, &reason);
            self.gate.ledger.mark(agent, ChangeState::Unmerged, &reason);
        }
        match self.waiting.take() {
            // Together they may be green.
            Some(earlier) => {
                batch.entries.extend(earlier.batch.entries);
                self.requeue(batch.entries);
            }
            None => self.waiting = Some(Waiting { batch, verdict }),
        }
    }

    async fn land(&mut self, mut batch: Batch, verdict: Option<Verdict>) {
        let gate = self.gate.clone();
        let landing = gate.landing.lock().await;
        let outcome = gate.land(&batch, verdict.as_ref()).await;
        if let Ok(Landed::Done(note)) = &outcome {
            for entry in batch.entries {
                if entry.reply.is_none() {
                    gate.finish_late(&entry.submission.agent, note).await;
                }
                self.rule(entry, Ruling::Merged(note.clone()), None);
            }
            // What the waiting changes were judged on is no longer what the user has.
            let waiting = self.take_waiting();
            return self.requeue(waiting);
        }
        drop(landing);
        self.abandon_train();
        let may_retry = |entry: &Entry| entry.retries < STALE_RETRIES;
        match outcome {
            Ok(Landed::Stale(_)) if batch.entries.iter().any(may_retry) => {
                // One by one, so that only the change that is in the user's way is refused.
                for mut entry in batch.entries.drain(..) {
                    entry.retries += 1;
                    self.apart.push_back(vec![entry]);
                }
            }
            Ok(Landed::Stale(files)) => {
                let reason = format!("The user is editing {files}, or has ignored files there.");
                self.fail(batch.entries, reason.into());
            }
            Ok(Landed::Outdated | Landed::Done(_)) => self.requeue(batch.entries),
            Err(error) => self.split_or_fail(batch.entries, error),
        }
    }

    /// Puts entries at the head of the next batch. Those that they blocked get another try too.
    pub fn requeue(&mut self, mut entries: Vec<Entry>) {
        entries.append(&mut self.blocked);
        entries.append(&mut self.ready);
        self.ready = entries;
    }

    /// Gives up the batches that were built on one that will not land.
    fn abandon_train(&mut self) {
        let batches = self.train.drain(..);
        let entries: Vec<_> = batches.flat_map(|(batch, _)| batch.entries).collect();
        if !entries.is_empty() {
            self.requeue(entries);
        }
    }

    /// Tells an entry's agent what became of it or, if that agent has ended, the ledger.
    pub fn rule(&self, entry: Entry, ruling: Ruling, verdict: Option<Verdict>) {
        match (entry.reply, &ruling) {
            (Some(reply), _) => {
                // Its agent may have been stopped meanwhile.
                reply.send(self.gate.decide(ruling, verdict)).ok();
            }
            (None, Ruling::Merged(_)) => {}
            (None, Ruling::Faulty(reason) | Ruling::Held(reason) | Ruling::Refused(reason)) => {
                let agent = &entry.submission.agent;
                self.gate.ledger.mark(agent, ChangeState::Unmerged, reason);
            }
        }
    }

    /// Entries of a turn that has stopped are dropped unanswered, and come again when it is carried on.
    pub fn fail(&mut self, entries: Vec<Entry>, error: ToolError) {
        if let ToolError::Failed(reason) = error {
            for entry in entries {
                self.rule(entry, Ruling::Refused(reason.clone()), None);
            }
        }
        self.requeue(Vec::new());
    }
}

impl Gate {
    /// Whether the check's result lets a change land.
    pub fn may_merge(&self, verdict: &Verdict) -> bool {
        match &verdict.standing {
            Standing::Green => true,
            Standing::StillRed(failing) => self.are_accepted(failing),
            Standing::Unproven | Standing::Broken(_) => false,
        }
    }

    /// Merges changes one after another, leaving out those that conflict. Gives each one's conflict too.
    pub(super) async fn merge_all(
        &self,
        base: &Snapshot,
        submissions: &[Submission],
    ) -> Result<(Snapshot, Vec<Option<String>>), ToolError> {
        let trees = self.team.require_trees().await?;
        let changes: Vec<_> = submissions.iter().map(|one| one.change.clone()).collect();
        let mut merged = base.clone();
        let merging = blocking(move || -> consort_worktree::Result<_> {
            let mut conflicts = Vec::new();
            for change in &changes {
                match trees.merge(&merged, change)? {
                    Merge::Merged(next) => {
                        merged = next;
                        conflicts.push(None);
                    }
                    Merge::Conflict(conflict) => conflicts.push(Some(conflict.text)),
                }
            }
            Ok((merged, conflicts))
        });
        Ok(merging.await?)
    }
}
