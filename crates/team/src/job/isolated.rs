//! What becomes of the work in a worker's tree.

use std::time::Duration;

use consort_engine::{Report, ToolError};
use consort_protocol::{AgentStatus, ChangeState, MergeState, Phase, TaskStatus};
use consort_worktree::Change;

use super::{Job, Verdict};
use crate::{
    gate::{self, AtWork, Ruling, Submission},
    work::{leftovers, names},
};

pub(super) const RESOLVE: &str =
    "Keep what both sides meant, remove any conflict markers, and test.";
const MEND: &str = "Mend the cause, and test.";
/// What failed in the check is tried in the worker's own copy too, at once if that takes less than this.
const QUICK_RUN: Duration = Duration::from_secs(3);

impl Job<'_> {
    /// `at_work` is given up while the change is in the queue.
    pub(super) async fn settle(
        &self,
        key: &str,
        report: &Report,
        round: u32,
        at_work: &mut Option<AtWork>,
    ) -> Result<Verdict, ToolError> {
        let (team, context, id) = (self.team, self.context, &self.shift.id);
        let committed = team.commit(id, &self.charter.description).await;
        let listing = async { Ok(committed.iter().flatten().flat_map(names).collect()) };
        let files: Vec<String> = context.remember(&format!("{key}/files"), listing).await?;
        if files.is_empty() && matches!(committed, Ok(None)) {
            team.mark(id, ChangeState::Dropped, "Its worker took it back.");
            return self.finish_with(Verdict::NothingToMerge).await;
        }
        self.summarise(report);
        let mut checked = None;
        let submitting = async {
            Ok(match &committed {
                Ok(None) => Ruling::Merged("It was merged just before an interruption.".to_owned()),
                _ if self.charter.phase != Phase::Implementation => Ruling::Refused(format!(
                    "A {} worker's edits never reach the project.",
                    self.charter.phase.name()
                )),
                _ if report.status != AgentStatus::Completed => {
                    Ruling::Refused("Its worker did not finish.".to_owned())
                }
                Ok(Some(change)) => {
                    let submission = self.submission(change.clone());
                    let gate = team.require_gate()?;
                    let decision = gate.submit(submission, at_work.take(), context).await?;
                    *at_work = Some(decision.at_work);
                    checked = decision.verdict;
                    decision.ruling
                }
                Err(reason) => Ruling::Faulty(format!("It could not be committed: {reason}")),
            })
        };
        // Once the tree has caught up, a conflict that takes no markers would merge cleanly over the other side.
        let ruling = context
            .remember(&format!("{key}/ruling"), submitting)
            .await?;
        let may_return = round < super::RETURNS && !self.shift.dismissed.is_cancelled();
        match ruling {
            Ruling::Merged(note) => {
                team.mark(id, ChangeState::Merged, &note);
                self.announce(MergeState::Merged, &note);
                self.finish_with(Verdict::Merged { files, note }).await
            }
            Ruling::Faulty(reason) if may_return => {
                team.mark(id, ChangeState::Unmerged, &reason);
                self.announce(MergeState::Returned, &reason);
                let next = match &committed {
                    Ok(_) => {
                        let next = self.next_move(&reason, checked, round).await?;
                        format!("Your copy now holds the latest files. {next}")
                    }
                    // The error says what to do.
                    Err(_) => MEND.to_owned(),
                };
                Ok(Verdict::Returned(format!(
                    "Your change was not merged. {}\n\n{next}",
                    reason.trim_end()
                )))
            }
            Ruling::Held(text) => {
                let kept = self.keep().await;
                let next = if self.has_lead() {
                    "If the request calls for these changes, accept them with AcceptTestChanges. If not, SendMessage \
                     has the worker put the tests back and mend the code."
                } else {
                    "Only the user can accept these changes."
                };
                Ok(Verdict::Held(format!("{text}\n{kept}\n{next}")))
            }
            Ruling::Faulty(reason) | Ruling::Refused(reason) => {
                self.announce(MergeState::Refused, &reason);
                let is_on_purpose =
                    self.charter.phase != Phase::Implementation || report.was_stopped_by_user();
                let kept = self.keep_for_good(&reason, is_on_purpose).await;
                Ok(Verdict::Unmerged(format!(
                    "{}\n{kept}\nIf {id} can mend this, SendMessage has it carry on from there.",
                    reason.trim_end()
                )))
            }
        }
    }

    /// A teammate's description is the same for all its tasks, so the board's or its own words say more.
    fn summarise(&self, report: &Report) {
        let id = &self.shift.id;
        let said = report.output.text();
        let mut subject = self.charter.description.clone();
        if self.keeps_tree {
            let mut tasks = self.team.tasks().into_iter();
            let own = tasks.find(|task| {
                task.status == TaskStatus::InProgress && task.owner.as_deref() == Some(id.as_str())
            });
            subject = own.map_or_else(|| said.clone(), |task| task.subject);
        }
        self.team
            .summarise_change(id, &subject, &said, self.context);
    }

    fn submission(&self, change: Change) -> Submission {
        let by_assignment = || "Its assignment allowed it.".to_owned();
        Submission {
            agent: self.shift.id.clone(),
            change,
            allowed: self.charter.allow_test_changes.then(by_assignment),
            has_lead: self.has_lead(),
            withdrawn: self.shift.dismissed.clone(),
        }
    }

    fn has_lead(&self) -> bool {
        self.context.is_model_call()
    }

    fn announce(&self, state: MergeState, text: &str) {
        if let Some(gate) = self.team.gate() {
            gate.announce(&self.shift.id, state, text);
        }
    }

    /// Brings the latest files into the worker's tree, and says what it should do there.
    async fn next_move(
        &self,
        reason: &str,
        checked: Option<gate::Verdict>,
        round: u32,
    ) -> Result<String, ToolError> {
        let id = &self.shift.id;
        match self.team.catch_up(id).await? {
            Some(conflict) if reason.contains(&conflict.text) => return Ok(RESOLVE.to_owned()),
            Some(conflict) => {
                return Ok(format!(
                    "They conflict with yours. {RESOLVE}\n{}",
                    conflict.text
                ));
            }
            None => {}
        }
        let trouble = self.team.set_up_worker(id, self.context).await?;
        if !trouble.is_empty() {
            return Ok(format!("{MEND}{trouble}"));
        }
        let Some(checked) = checked else {
            return Ok(MEND.to_owned());
        };
        let is_worth_trying = round > 0
            || checked.after.time < QUICK_RUN
            || !self.team.ignored_changes(id).await?.is_empty();
        if !is_worth_trying {
            return Ok(MEND.to_owned());
        }
        let gate = self.team.require_gate()?;
        let trying = self.context.wait(gate.passes_in_own_copy(id, &checked));
        if !trying.await.ok_or(ToolError::Stopped)?? {
            return Ok(MEND.to_owned());
        }
        self.team.explain_copies(id, self.context).await
    }

    async fn finish_with(&self, verdict: Verdict) -> Result<Verdict, ToolError> {
        let left = if self.keeps_tree {
            None
        } else {
            leftovers(&self.team.release(&self.shift.id).await?)
        };
        Ok(match (verdict, left) {
            (verdict, None) => verdict,
            (Verdict::Merged { files, note }, Some(left)) => Verdict::Merged {
                files,
                note: format!("{note} {left}"),
            },
            (_, Some(left)) => Verdict::Unmerged(left),
        })
    }
}
