//! What the queue does once no more changes can come: it has held changes reviewed, and decides on those that wait.

use std::time::Duration;

use consort_common::text::count;
use consort_engine::ToolError;
use consort_protocol::{ChangeState, MergeState};
use futures_util::future::try_join_all;

use super::{
    Gate, Ruling, Standing, Submission, Verdict,
    judge::Rigor,
    ledger::Record,
    queue::{Batch, Queue, Waiting},
    submission::Entry,
};
use crate::{
    blocking,
    text::{bullets, headline, list},
};

/// How much of each held change's diff is shown.
const DIFF_BYTES: usize = 8000;
/// A teammate is not at work between the end of one task and its claim of the next.
const TIME_TO_CLAIM: Duration = Duration::from_millis(250);

impl Queue {
    pub fn hold(&mut self, entry: Entry, verdict: Verdict) {
        let agent = &entry.submission.agent;
        let summary = format!("It changes the tests: {}", list(&verdict.test_changes));
        self.gate.announce(agent, MergeState::Held, &summary);
        let ledger = &self.gate.ledger;
        ledger.note_held(&entry.submission.change);
        ledger.mark(agent, ChangeState::Held, "It changes the tests.");
        ledger.record(Record::TestChanges {
            agent: agent.clone(),
            found: verdict.test_changes.clone(),
            accepted: None,
        });
        self.held.push((entry, verdict));
    }

    /// Takes one step. False if there was nothing to do.
    pub async fn settle(&mut self) -> bool {
        let gate = self.gate.clone();
        let is_awaited = |waiting: &Waiting| {
            let mut entries = waiting.batch.entries.iter();
            entries.any(|entry| entry.reply.is_some())
        };
        let must_answer = !self.held.is_empty() || self.waiting.as_ref().is_some_and(is_awaited);
        let is_last_chance = gate.inbox.is_draining() && self.waiting.is_some();
        if !must_answer && !is_last_chance {
            if !self.blocked.is_empty() {
                self.requeue(Vec::new());
                return true;
            }
            gate.inbox.finish_draining();
            return false;
        }
        if gate.team.has_teammates() {
            tokio::time::sleep(TIME_TO_CLAIM).await;
            if !gate.inbox.is_quiet() {
                return true;
            }
        }
        let settled = if gate.root().is_halted() {
            Err(ToolError::Stopped)
        } else if self.held.is_empty() {
            self.decide_on_waiting().await
        } else {
            self.review_held().await
        };
        if let Err(error) = settled {
            let mut entries: Vec<_> = self.held.drain(..).map(|(entry, _)| entry).collect();
            entries.append(&mut self.take_waiting());
            self.fail(entries, error);
        }
        true
    }

    /// Hands the held changes to the lead in one batch or, where there is none, to the user.
    async fn review_held(&mut self) -> Result<(), ToolError> {
        self.check_ahead().await?;
        let mut texts = Vec::new();
        for (entry, verdict) in &self.held {
            let text = self.gate.describe_held(&entry.submission, verdict);
            texts.push(text.await?);
        }
        let mut for_user = Vec::new();
        for ((entry, _), text) in self.held.iter().zip(&texts) {
            if !entry.submission.has_lead {
                for_user.push(format!("{}: {text}", entry.submission.agent));
            }
        }
        let mut is_accepted = false;
        if !for_user.is_empty() {
            let action = format!("merge {} to the tests", count(for_user.len(), "change"));
            let root = self.gate.root();
            is_accepted = root.confirm(action, for_user.join("\n\n")).await?;
        }
        let mut accepted = Vec::new();
        let mut is_with_lead = false;
        for ((mut entry, _), text) in std::mem::take(&mut self.held).into_iter().zip(texts) {
            if is_accepted && !entry.submission.has_lead {
                entry.submission.allowed = Some("The user accepted it.".to_owned());
                accepted.push(entry);
            } else if entry.reply.is_some() {
                is_with_lead |= entry.submission.has_lead;
                self.rule(entry, Ruling::Held(text), None);
            }
        }
        // The held changes may be what makes the check pass, so the user is not asked about its failures yet.
        if is_with_lead {
            self.release_waiting();
        }
        self.requeue(accepted);
        Ok(())
    }

    /// Checks the files as they will be if every held change is accepted, which then needs no further check.
    async fn check_ahead(&self) -> Result<(), ToolError> {
        let gate = &self.gate;
        let Some(check) = gate.check().await? else {
            return Ok(());
        };
        let held = self.held.iter().map(|(entry, _)| entry.submission.clone());
        let mut all: Vec<_> = held.collect();
        if let Some(waiting) = &self.waiting {
            all.extend(waiting.batch.submissions());
        }
        let base = gate.snapshot().await?;
        let (merged, _) = gate.merge_all(&base, &all).await?;
        gate.judge(&check, &base, &merged, Rigor::FirstLook).await?;
        Ok(())
    }

    /// Asks the user to accept old failures, or looks for a change that passes alone. Otherwise the changes stay unmerged.
    async fn decide_on_waiting(&mut self) -> Result<(), ToolError> {
        let Some(Waiting { batch, verdict }) = &self.waiting else {
            return Ok(());
        };
        let gate = self.gate.clone();
        let green = match &verdict.standing {
            Standing::StillRed(failing) if !self.has_asked => {
                self.has_asked = true;
                let action = format!("merge while {} still fail", count(failing.len(), "test"));
                let reason = format!(
                    "These fail in `{}` with and without the changes, and all that passed before passes still: {}.\n\
                     If you accept them, that is remembered for this project until they pass.",
                    verdict.command,
                    list(failing)
                );
                if gate.root().confirm(action, reason).await? {
                    gate.accept(failing);
                    let entries = self.take_waiting();
                    self.requeue(entries);
                    return Ok(());
                }
                None
            }
            Standing::Unproven if batch.entries.len() > 1 => gate.green_alone(batch).await?,
            _ => None,
        };
        if let Some(index) = green {
            let mut entries = self.take_waiting();
            self.apart.push_back(vec![entries.remove(index)]);
            self.requeue(entries);
            return Ok(());
        }
        self.release_waiting();
        // The lead may yet go on, as `--until` has it do, but these have had their last chance.
        if gate.inbox.is_draining() {
            self.waiting = None;
        }
        self.requeue(Vec::new());
        Ok(())
    }

    /// Tells the agents of waiting changes that they are not merged. The changes stay, in case later ones help.
    fn release_waiting(&mut self) {
        let Some(Waiting { batch, verdict }) = &mut self.waiting else {
            return;
        };
        let next = match verdict.standing {
            Standing::StillRed(_) => {
                "It lands once other changes of this turn make the check pass. Only the user can accept the failures, \
                 when asked or with --accept-failing."
            }
            _ => {
                "It lands once other changes of this turn make the check pass. The user can grant what the check \
                 lacks, or name another with --check."
            }
        };
        let reason = format!("{}\n{next}", verdict.describe());
        for entry in &mut batch.entries {
            if let Some(reply) = entry.reply.take() {
                self.gate.inbox.linger(entry);
                let Submission { agent, allowed, .. } = entry.submission.clone();
                self.gate.ledger.record(Record::Lingers(agent, allowed));
                let decision = self.gate.decide(Ruling::Refused(reason.clone()), None);
                if reply.send(decision).is_err() {
                    entry.submission.withdrawn.cancel();
                }
            }
        }
    }
}

impl Gate {
    /// A change that makes the check pass by itself. In the batch, another may have hidden that.
    async fn green_alone(&self, batch: &Batch) -> Result<Option<usize>, ToolError> {
        let Some(check) = &batch.check else {
            return Ok(None);
        };
        let alone = async |submission: Submission| {
            let (merged, _) = self.merge_all(&batch.base, &[submission]).await?;
            self.run_on(check, &merged).await
        };
        let runs = try_join_all(batch.submissions().into_iter().map(alone)).await?;
        Ok(runs.iter().position(|run| run.report.is_green()))
    }

    /// What a change does to the tests, with those parts of its diff.
    async fn describe_held(
        &self,
        submission: &Submission,
        verdict: &Verdict,
    ) -> Result<String, ToolError> {
        let change = submission.change.clone();
        let files = verdict.test_files.clone();
        let diff = blocking(move || change.diff_of(&files, DIFF_BYTES)).await?;
        let root = self.root();
        let text = format!(
            "It changes the tests:\n{}\n{}\n<diff>\n{diff}</diff>",
            bullets(&verdict.test_changes),
            headline(&verdict.describe())
        );
        Ok(root.redactor().redact(&text).into_owned())
    }
}
