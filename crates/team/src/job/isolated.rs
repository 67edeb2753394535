//! What becomes of the work in a worker's tree.

use consort_engine::{Report, ToolError};
use consort_protocol::{AgentStatus, Event, MergeState, Phase};

use super::{Job, Verdict};
use crate::{
    queue::Ruling,
    work::{leftovers, names},
};

pub(super) const RESOLVE: &str =
    "Keep what both sides meant, remove any conflict markers, and test.";

impl Job<'_> {
    pub(super) async fn settle(
        &self,
        key: &str,
        report: &Report,
        may_return: bool,
    ) -> Result<Verdict, ToolError> {
        let (team, context, id) = (self.team, self.context, &self.shift.id);
        let committed = team.commit(id, &self.charter.description).await;
        let listing = async { Ok(committed.iter().flatten().flat_map(names).collect()) };
        let files: Vec<String> = context.remember(&format!("{key}/files"), listing).await?;
        if files.is_empty() && matches!(committed, Ok(None)) {
            return self.finish_with(Verdict::NothingToMerge).await;
        }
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
                    team.submit(id, change.clone(), &self.shift.dismissed, context)
                        .await?
                }
                Err(reason) => Ruling::Faulty(format!("It could not be committed: {reason}")),
            })
        };
        // Once the tree has caught up, a conflict that takes no markers would merge cleanly over the other side.
        let ruling = context
            .remember(&format!("{key}/ruling"), submitting)
            .await?;
        let announce = |state, text: &str| {
            let detail = text
                .lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches(':')
                .to_owned();
            context.emit(Event::Merge {
                agent_id: id.clone(),
                state,
                detail,
            });
        };
        match ruling {
            Ruling::Merged(note) => {
                announce(MergeState::Merged, &note);
                self.finish_with(Verdict::Merged { files, note }).await
            }
            Ruling::Faulty(reason) if may_return && !self.shift.dismissed.is_cancelled() => {
                announce(MergeState::Returned, &reason);
                let conflict = if committed.is_ok() {
                    team.catch_up(id).await?
                } else {
                    None
                };
                let next = match conflict {
                    Some(conflict) if !reason.contains(&conflict.text) => {
                        format!("They conflict with yours. {RESOLVE}\n{}", conflict.text)
                    }
                    None if committed.is_ok() => "Mend the cause, and test.".to_owned(),
                    _ => RESOLVE.to_owned(),
                };
                let reason = reason.trim_end();
                Ok(Verdict::Returned(format!(
                    "Your change was not merged. {reason}\n\nYour copy now holds the latest files. {next}"
                )))
            }
            Ruling::Faulty(reason) | Ruling::Refused(reason) => {
                announce(MergeState::Refused, &reason);
                let (reason, kept) = (reason.trim_end(), self.keep_for_good().await);
                Ok(Verdict::Unmerged(format!(
                    "{reason}\n{kept}\nIf {id} can mend this, SendMessage has it carry on from there."
                )))
            }
        }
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
