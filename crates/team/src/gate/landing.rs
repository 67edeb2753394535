//! Writing a batch that has passed into the user's files.

use std::path::Path;

use consort_common::LogError;
use consort_engine::ToolError;
use consort_protocol::{AgentId, ChangeState, MergeState, TaskStatus};
use consort_toolchains::unchecked_parts;
use consort_worktree::{Change, FileChange, Landing};

use super::{
    Gate, Submission, Verdict,
    ledger::Record,
    proof::Step,
    queue::Batch,
    submission::Entry,
    verdict::{TestChange, summarise},
};
use crate::{
    Error, blocking,
    board::is_owned,
    lock, off_thread,
    text::{bullets, list},
    work::names,
};

const UNCHECKED: &str = "It is unchecked, because no test command was found or given.";

pub(super) enum Landed {
    /// With what to tell each change's agent.
    Done(String),
    /// The user has edited these files since they were merged.
    Stale(String),
    /// A change was withdrawn, or the user has checked out another branch.
    Outdated,
}

impl Gate {
    /// The caller holds the landing lock.
    pub(super) async fn land(
        &self,
        batch: &Batch,
        verdict: Option<&Verdict>,
    ) -> Result<Landed, ToolError> {
        if self.root().stop().is_cancelled() {
            return Err(ToolError::Stopped);
        }
        if self.checked_out_branch().await? != batch.branch
            || !batch.entries.iter().all(Entry::is_wanted)
        {
            return Ok(Landed::Outdated);
        }
        let submissions = batch.submissions();
        let mut note = verdict.map_or_else(|| UNCHECKED.to_owned(), Verdict::describe);
        if let Some(verdict) = verdict
            && !verdict.test_changes.is_empty()
        {
            note += &format!(
                "\nChanges to the tests have landed:\n{}",
                bullets(&verdict.test_changes)
            );
            // They are stored first, so that no crash can leave them landed and unlisted.
            self.record_test_changes(&submissions, verdict);
            self.team.settings.log.flush().await.map_err(Error::from)?;
        }
        let mut check = verdict.map(|verdict| summarise(&verdict.command, &verdict.after.report));
        let mut left_out = None;
        if let Some(check) = &mut check {
            left_out = self.describe_unchecked_parts(&submissions).await?;
            if let Some(left_out) = &left_out {
                check.summary += &format!("; {left_out}");
                note += &format!(" But {left_out}.");
            }
        }
        let changes = self.with_messages(&submissions, check.as_ref()).await?;
        if let Landing::Stale { files } = self.write(batch, changes).await? {
            let files: Vec<_> = files.iter().map(|file| file.display()).collect();
            return Ok(Landed::Stale(list(&files)));
        }
        tracing::debug!(
            changes = submissions.len(),
            files = batch.merged.content_id(),
            "landed a batch"
        );
        if let Some(left_out) = left_out {
            self.root().notice(&format!(
                "The check passed, but {left_out}. Install that part, or name a command with --check."
            ));
        }
        for submission in &submissions {
            self.ledger
                .mark(&submission.agent, ChangeState::Merged, &note);
        }
        self.after_commits(&submissions).await;
        let is_leads_own = submissions.iter().all(|it| it.agent.is_root());
        if is_leads_own && self.proof().await.edits > 0 {
            // Its copy is as it was, so what the lead has run there since its last edit still counts.
            if let Some(check) = check {
                self.note_check(check);
            }
            return Ok(Landed::Done(note));
        }
        self.ledger.record(Record::Step(Step::Landing {
            files: submissions
                .iter()
                .flat_map(|it| names(&it.change))
                .collect(),
            check,
        }));
        Ok(Landed::Done(note))
    }

    /// Says which parts of the project the changes touch, and the detected check has no tests for.
    async fn describe_unchecked_parts(
        &self,
        submissions: &[Submission],
    ) -> Result<Option<String>, ToolError> {
        if lock(&self.team.check).is_some() {
            return Ok(None);
        }
        let root = self.team.settings.workspace.project.root().to_owned();
        let files: Vec<_> = submissions
            .iter()
            .flat_map(|it| it.change.files().to_vec())
            .collect();
        let parts = off_thread(move || unchecked_parts(&root, &files)).await?;
        if parts.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!(
            "it runs no tests of {}, so the change there is unchecked",
            list(&parts)
        )))
    }

    async fn write(&self, batch: &Batch, changes: Vec<Change>) -> Result<Landing, Error> {
        let trees = self.team.require_trees().await?;
        self.team.note_landing(&batch.base, &batch.merged).await?;
        let workspace = self.team.users_workspace().clone();
        let base = batch.base.clone();
        let merged = batch.merged.clone();
        blocking(move || {
            let mut approval = workspace.shell.guards().approve(&[]);
            trees.land(&base, &merged, &changes, |file: &FileChange| {
                approval.add(&[&file.path]);
                workspace.before_landing(&file.path, file.states())
            })
        })
        .await
    }

    /// Lists each change to the tests under the change that edits its file or, failing that, under all that may.
    fn record_test_changes(&self, submissions: &[Submission], verdict: &Verdict) {
        let edits = |submission: &Submission, found: &TestChange| {
            let files = submission.change.files();
            files.iter().any(|file| file == Path::new(&found.place))
        };
        let allowed: Vec<_> = submissions
            .iter()
            .filter(|it| it.allowed.is_some())
            .collect();
        for submission in &allowed {
            let mut found = verdict.test_changes.clone();
            found.retain(|one| edits(submission, one) || !allowed.iter().any(|it| edits(it, one)));
            if !found.is_empty() {
                self.ledger.record(Record::TestChanges {
                    agent: submission.agent.clone(),
                    found,
                    accepted: submission.allowed.clone(),
                });
            }
        }
    }

    /// Finishes a change that waited and has landed with later ones, and tells the lead.
    pub(super) async fn finish_late(&self, agent: &AgentId, note: &str) {
        self.inform(&format!(
            "The check: the change of {agent} has now been merged too. {note}"
        ));
        self.close_job(agent, note).await;
    }

    /// Does for a change that has landed after its agent ended what its job would have done.
    pub async fn close_job(&self, agent: &AgentId, note: &str) {
        let root = self.root();
        self.announce(agent, MergeState::Merged, note);
        if agent.is_root() {
            // The lead has no job, and goes on using its copy.
            return;
        }
        let closing = self.team.change_board(&root, |tasks| {
            let mut latest_first = tasks.all_mut().iter_mut().rev();
            let failed = latest_first.find(|task| is_owned(task, agent, TaskStatus::Failed));
            if let Some(task) = failed {
                task.status = TaskStatus::Completed;
                task.output = Some(format!("Merged. {note}"));
            }
            Ok(())
        });
        closing.log_error("complete a task");
        if let Err(error) = self.team.release(agent).await {
            root.notice(&format!(
                "The copy of {agent} was not cleared away: {error}"
            ));
        }
    }

    pub(super) async fn checked_out_branch(&self) -> Result<Option<String>, ToolError> {
        if let Some(branch) = &self.team.settings.branch {
            return Ok(Some(branch.clone()));
        }
        let trees = self.team.require_trees().await?;
        Ok(blocking(move || trees.checked_out_branch()).await?)
    }

    /// Takes out, with the reason, the entries that were begun on another branch, unless the user wants them here.
    pub(super) async fn take_misplaced(
        &self,
        entries: &mut Vec<Entry>,
        branch: Option<&str>,
    ) -> Result<Vec<(Entry, String)>, ToolError> {
        let begun_on = |entry: &Entry| {
            let facts = self.ledger.facts();
            let begun = facts.branches.get(&entry.submission.agent).cloned();
            begun.filter(|begun| begun.as_deref() != branch)
        };
        let Some(earlier) = entries.iter().find_map(begun_on) else {
            return Ok(Vec::new());
        };
        let name = |branch: Option<&str>| match branch {
            Some(branch) => format!("branch {branch}"),
            None => "a detached HEAD".to_owned(),
        };
        let then = name(earlier.as_deref());
        let now = name(branch);
        let answered = lock(&self.branch_answers).get(&now).copied();
        let is_wanted = match answered {
            Some(answer) => answer,
            None => {
                let action = format!("merge the workers' changes into {now}");
                let reason = format!("The work was begun on {then}, and you are now on {now}.");
                self.root().confirm(action, reason).await?
            }
        };
        lock(&self.branch_answers).insert(now.clone(), is_wanted);
        if is_wanted {
            return Ok(Vec::new());
        }
        let reason = format!("It was begun on {then}, and the user is now on {now}.");
        let misplaced = entries.extract_if(.., |entry| begun_on(entry).is_some());
        Ok(misplaced.map(|entry| (entry, reason.clone())).collect())
    }
}
