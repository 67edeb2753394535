//! What becomes of the work in a worker's tree.

use std::time::Duration;

use consort_engine::{Report, ToolError};
use consort_protocol::{AgentStatus, ChangeState, MergeState, Phase, TaskStatus};
use consort_worktree::Change;

use super::{Job, RoundResult};
use crate::{
    board::is_owned,
    gate::{self, ExpectedChange, Ruling, Submission},
    work::{leftovers, names},
};

pub(super) const RESOLVE: &str =
    "Keep what both sides meant, remove any conflict markers, and test.";
const MEND: &str = "Mend the cause, and test.";
/// What failed in the check is tried in the worker's own copy too, at once if that takes less than this.
const QUICK_RUN: Duration = Duration::from_secs(3);

impl Job<'_> {
    /// Commits the worker's tree and takes it through the gate. `at_work` is given up while the change is in the queue.
    pub(super) async fn settle(
        &self,
        key: &str,
        report: &Report,
        round: u32,
        at_work: &mut Option<ExpectedChange>,
    ) -> Result<RoundResult, ToolError> {
        let Self { team, context, .. } = *self;
        let id = &self.member.id;
        let committed = team.commit(id, &self.spec.description).await;
        let listing = async { Ok(committed.iter().flatten().flat_map(names).collect()) };
        let files: Vec<String> = context.remember(&format!("{key}/files"), listing).await?;
        if files.is_empty() && matches!(committed, Ok(None)) {
            team.mark(id, ChangeState::Dropped, "Its worker took it back.");
            return self.finish_with(RoundResult::NothingToMerge).await;
        }
        self.summarise(report);
        let mut checked = None;
        let submitting = async {
            Ok(match &committed {
                Ok(None) => Ruling::Merged("It was merged just before an interruption.".to_owned()),
                _ if self.spec.phase != Phase::Implementation => Ruling::Refused(format!(
                    "A {} worker's edits never reach the project.",
                    self.spec.phase.name()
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
        let may_return = round < super::MAX_RETURNS && !self.member.dismissed.is_cancelled();
        match ruling {
            Ruling::Merged(note) => {
                team.mark(id, ChangeState::Merged, &note);
                self.announce(MergeState::Merged, &note);
                self.finish_with(RoundResult::Merged { files, note }).await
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
                Ok(RoundResult::Returned(format!(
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
                Ok(RoundResult::Held(format!("{text}\n{kept}\n{next}")))
            }
            Ruling::Faulty(reason) | Ruling::Refused(reason) => {
                self.announce(MergeState::Refused, &reason);
                let is_on_purpose =
                    self.spec.phase != Phase::Implementation || report.was_stopped_by_user();
                let kept = self.keep_unmerged(&reason, is_on_purpose).await;
                let mut text = format!("{}\n{kept}", reason.trim_end());
                if self.has_lead() {
                    text += &format!(
                        "\nIf {id} can mend this, SendMessage has it carry on from there."
                    );
                }
                Ok(RoundResult::Unmerged(text))
            }
        }
    }

    /// A teammate's description is the same for all its tasks, so the board's or its own words say more.
    fn summarise(&self, report: &Report) {
        let id = &self.member.id;
        let said = report.output.text();
        let mut subject = self.spec.description.clone();
        if self.keeps_tree {
            let mut tasks = self.team.tasks().into_iter();
            let own = tasks.find(|task| is_owned(task, id, TaskStatus::InProgress));
            subject = own.map_or_else(|| said.clone(), |task| task.subject);
        }
        self.team
            .summarise_change(id, &subject, &said, self.context);
    }

    fn submission(&self, change: Change) -> Submission {
        let mut allowed = None;
        if self.spec.allow_test_changes {
            allowed = Some("Its assignment allowed it.".to_owned());
        }
        Submission {
            agent: self.member.id.clone(),
            change,
            allowed,
            has_lead: self.has_lead(),
            withdrawn: self.member.dismissed.clone(),
        }
    }

    fn has_lead(&self) -> bool {
        self.context.is_on_behalf_of_model()
    }

    fn announce(&self, state: MergeState, text: &str) {
        if let Some(gate) = self.team.gate() {
            gate.announce(&self.member.id, state, text);
        }
    }

    /// Brings the latest files into the worker's tree, and says what it should do there.
    async fn next_move(
        &self,
        reason: &str,
        checked: Option<gate::Verdict>,
        round: u32,
    ) -> Result<String, ToolError> {
        let id = &self.member.id;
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

    /// Releases the worker's tree unless it keeps it, and adds to the verdict whatever was left there.
    async fn finish_with(&self, verdict: RoundResult) -> Result<RoundResult, ToolError> {
        if self.keeps_tree {
            return Ok(verdict);
        }
        let Some(left) = leftovers(&self.team.release(&self.member.id).await?) else {
            return Ok(verdict);
        };
        Ok(match verdict {
            RoundResult::Merged { files, note } => RoundResult::Merged {
                files,
                note: format!("{note} {left}"),
            },
            _ => RoundResult::Unmerged(left),
        })
    }
}
