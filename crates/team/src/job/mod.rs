//! One worker's way from a prompt to a verdict.
//!
//! Every step is keyed and remembered, so that when the call is run again after a crash it passes through the finished
//! steps without doing them twice.

mod in_place;
mod introduction;
mod isolated;
mod outcome;

use std::collections::BTreeSet;

use consort_engine::{Assignment, Context, Report, Setup, Target, ToolError};
use consort_protocol::{AgentStatus, ChangeState, Phase, TaskStatus};
pub(crate) use outcome::Outcome;
use outcome::RoundResult;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Team,
    board::{BoardError, is_owned},
    crew::MemberGuard,
    sites::TESTING,
};

/// How often a conflict or a failed check goes back to the worker.
pub(crate) const MAX_RETURNS: u32 = 2;
/// Marks a task that its owner has finished, but whose change has not been merged.
pub(crate) const AWAITS_MERGE: &str = "awaits_merge";

/// What a worker is for. It is kept with the worker, for when it is woken.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct WorkerSpec {
    pub description: String,
    pub phase: Phase,
    pub isolated: bool,
    /// Its changes may remove or rewrite tests.
    #[serde(default)]
    pub allow_test_changes: bool,
}

/// One assignment of one worker or teammate.
pub(crate) struct Job<'a> {
    pub team: &'a Team,
    pub context: &'a Context,
    pub member: &'a MemberGuard<'a>,
    pub agent_type: String,
    pub spec: WorkerSpec,
    pub setup: Setup,
    /// A teammate keeps its tree from one task to the next.
    pub keeps_tree: bool,
}

impl Job<'_> {
    /// Runs the worker on `prompt` and settles its change, then closes its tasks on the board.
    pub async fn run(
        &self,
        key: &str,
        prompt: String,
        task: Option<&str>,
    ) -> Result<Outcome, ToolError> {
        let working = async {
            let outcome = match self.rounds(key, prompt).await {
                Ok(outcome) => outcome,
                Err(ToolError::Failed(reason)) => self.cut_short(&reason).await,
                Err(ToolError::Stopped) if self.context.is_cancelled() => {
                    self.cut_short("It was cut short.").await
                }
                Err(ToolError::Stopped) => {
                    // The turn may never be carried on.
                    self.keep().await;
                    return Err(ToolError::Stopped);
                }
            };
            tracing::debug!(agent = %self.member.id, summary = outcome.summary, "a job ended");
            self.close_tasks(task, &outcome)?;
            Ok(outcome)
        };
        self.context
            .remember(&format!("{key}/outcome"), working)
            .await
    }

    /// Runs the worker, and again each time that its change is sent back.
    async fn rounds(&self, key: &str, mut prompt: String) -> Result<Outcome, ToolError> {
        let Self { team, context, .. } = *self;
        let is_writer = self.spec.phase == Phase::Implementation;
        let writes_in_place = is_writer && !self.spec.isolated;
        let _write_lock = if writes_in_place {
            let locking = context.wait(team.write_lock.lock());
            self.member.dismissed.run_until_cancelled(locking).await
        } else {
            None
        };
        let mut at_work = None;
        if is_writer
            && self.spec.isolated
            && let Some(gate) = team.gate()
        {
            at_work = Some(gate.at_work());
            gate.expect_change(&self.member.id).await?;
        }
        if !context.has_begun(&format!("{key}/0")) {
            self.may_begin()?;
            prompt += &self.prepare().await?;
            if self.spec.isolated {
                prompt += &team.set_up_worker(&self.member.id, context).await?;
            }
        }
        let mut start = None;
        if writes_in_place {
            let starting = async {
                let started = context.wait(self.start_in_place()).await;
                started.ok_or(ToolError::Stopped)?
            };
            start = context.remember(&format!("{key}/start"), starting).await?;
        }

        let mut round = 0;
        let mut edited = BTreeSet::new();
        let mut said = String::new();
        loop {
            let key = format!("{key}/{round}");
            let mut report = self.run_worker(&key, prompt).await?;
            if writes_in_place {
                edited.extend(report.changed.iter().cloned());
            }
            let settling = async {
                if self.spec.isolated {
                    self.settle(&key, &report, round, &mut at_work).await
                } else if writes_in_place {
                    self.settle_in_place(&report, start.as_ref(), round < MAX_RETURNS)
                        .await
                } else {
                    Ok(RoundResult::NothingToMerge)
                }
            };
            let verdict = context
                .remember(&format!("{key}/verdict"), settling)
                .await?;
            let RoundResult::Returned(next) = verdict else {
                report.changed = Vec::from_iter(edited);
                return Ok(self.outcome(&said, report, verdict));
            };
            // Its later reports tell only of the fix.
            said += &format!(
                "{}\n\nIts change was sent back to it. Then it said:\n",
                report.output.text()
            );
            prompt = next;
            round += 1;
        }
    }

    fn may_begin(&self) -> Result<(), ToolError> {
        if self.context.stop().is_cancelled() {
            return Err(ToolError::Stopped);
        }
        if self.member.dismissed.is_cancelled() {
            return Err(ToolError::Failed("It was stopped.".to_owned()));
        }
        Ok(())
    }

    /// Readies the worker's place, and returns what it must know about it.
    async fn prepare(&self) -> Result<String, Error> {
        let team = self.team;
        let id = &self.member.id;
        let is_new = self.context.child(id).await.is_none();
        let scratchpad = &team.settings.scratchpad;
        std::fs::create_dir_all(scratchpad).map_err(|source| Error::Scratchpad {
            path: scratchpad.clone(),
            source,
        })?;
        // A briefing that was given holds the introduction already.
        let mut notes = if is_new && self.setup.briefing.is_none() {
            team.introduction(&self.spec)
        } else {
            Vec::new()
        };
        if self.spec.isolated {
            let conflict = team.catch_up(id).await?;
            if let Some(site) = team.site_named(&team.tree_site(id)).await.transpose()?
                && !is_new
            {
                let root = site.environment.root().display();
                notes.push(format!("Your copy, at {root}, now holds the latest files."));
            }
            if let Some(conflict) = conflict {
                notes.push(format!(
                    "Your earlier work conflicts with them. {}\n{}",
                    isolated::RESOLVE,
                    conflict.text
                ));
            }
        }
        if notes.is_empty() {
            return Ok(String::new());
        }
        Ok(format!("\n\n{}", notes.join("\n")))
    }

    fn may_change_tests(&self) -> bool {
        self.team.may_change_tests(&self.spec)
    }

    async fn run_worker(&self, key: &str, prompt: String) -> Result<Report, ToolError> {
        let context = self.context;
        let id = &self.member.id;
        let WorkerSpec {
            phase, isolated, ..
        } = self.spec;
        if !context.has_begun(key) {
            self.may_begin()?;
        }
        let may_test = phase == Phase::Verification && !context.is_read_only();
        let site = if isolated {
            Some(self.team.tree_site(id))
        } else if may_test {
            Some(TESTING.to_owned())
        } else {
            None
        };
        // In a copy that is never merged, a verifier may build as it likes.
        let may_write = phase == Phase::Implementation || (isolated && may_test);
        let setup = Setup {
            site,
            read_only: !may_write,
            label: serde_json::json!(self.spec),
            ..self.setup.clone()
        };
        let target = Target::Chosen {
            id: id.clone(),
            agent_type: self.agent_type.clone(),
            setup: Box::new(setup),
        };
        let children = context
            .begin(key, vec![Assignment::new(target, prompt)])
            .await;
        let stopping = async {
            self.member.dismissed.cancelled().await;
            let reason = self.team.member(id).and_then(|member| member.why_dismissed);
            let reason = reason.as_deref().unwrap_or("It was stopped.");
            // A worker that is being restored cannot be cancelled until it runs, so this is tried until it works.
            self.team
                .wait_until(context, || context.cancel(id, reason).is_ok())
                .await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = stopping => never,
            reports = children.finish() => Ok(reports?.remove(0)?),
        }
    }

    /// Says where the worker's unmerged work is, if it has any.
    async fn keep(&self) -> String {
        if !self.spec.isolated {
            return String::new();
        }
        if !self.keeps_tree {
            self.team.vacate(&self.member.id).await;
        }
        self.team.keep(&self.member.id).await
    }

    /// As [`keep`](Self::keep), and lists the work in the turn's result. If it is left out on purpose, the turn can still
    /// be complete.
    async fn keep_unmerged(&self, reason: &str, is_on_purpose: bool) -> String {
        let kept = self.keep().await;
        let state = if is_on_purpose || self.member.dismissed.is_cancelled() {
            ChangeState::Dropped
        } else {
            ChangeState::Unmerged
        };
        let is_listed = self.team.mark(&self.member.id, state, reason);
        // The lines under the turn name each listed change, so only other work needs a notice.
        if !is_listed && !kept.is_empty() {
            self.context.notice(&format!(
                "The change of {} was not merged. {kept}",
                self.member.id
            ));
        }
        kept
    }

    async fn cut_short(&self, reason: &str) -> Outcome {
        let kept = self
            .keep_unmerged(reason, self.context.is_cancelled())
            .await;
        let text = format!("{reason} {kept}").trim_end().to_owned();
        if self.context.is_cancelled() || self.member.dismissed.is_cancelled() {
            Outcome::new(AgentStatus::Cancelled, "stopped", text)
        } else {
            Outcome::new(AgentStatus::Failed, "could not run", text)
        }
    }

    /// Closes `task`, and those that the worker has finished by itself, as its outcome says.
    fn close_tasks(&self, task: Option<&str>, outcome: &Outcome) -> Result<(), BoardError> {
        let status = match outcome.status {
            AgentStatus::Completed => TaskStatus::Completed,
            _ => TaskStatus::Failed,
        };
        self.team.change_board(self.context, |tasks| {
            for own in tasks.all_mut() {
                if !is_owned(own, &self.member.id, TaskStatus::InProgress) {
                    continue;
                }
                let awaited_merge = own.metadata.shift_remove(AWAITS_MERGE).is_some();
                if awaited_merge || task == Some(&own.id) {
                    own.status = status;
                    own.output = Some(outcome.text.clone());
                }
            }
            Ok(())
        })
    }
}
