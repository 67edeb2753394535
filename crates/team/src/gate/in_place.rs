//! Checks in files that an agent edits directly: the user's own, or a worker's copy.

use std::sync::Arc;

use consort_engine::ToolError;
use consort_protocol::AgentId;
use consort_worktree::Snapshot;
use serde::{Deserialize, Serialize};

use super::{
    Gate, Run, Standing, Verdict,
    runs::{Subject, fails},
    verdict::{note_test_changes, standing, summarise},
};
use crate::blocking;

/// The user's files before a worker edits them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    run: Run,
    /// `None` outside git.
    files: Option<Snapshot>,
}

impl Gate {
    /// `None` if there is no check, or it may not run.
    pub async fn start_in_place(&self) -> Result<Option<Start>, ToolError> {
        self.detect().await;
        let check = match self.check().await {
            Ok(Some(check)) => check,
            Ok(None) | Err(ToolError::Failed(_)) => return Ok(None),
            Err(ToolError::Stopped) => return Err(ToolError::Stopped),
        };
        let run = self.run(&check, Subject::Project, &[], false).await?;
        let files = self.snapshot_in_git().await?;
        Ok(Some(Start { run, files }))
    }

    /// Judges what has been done to the user's files since `start`.
    pub async fn judge_since(
        &self,
        start: &Start,
        may_change_tests: bool,
    ) -> Result<Option<Verdict>, ToolError> {
        let Some(check) = self.check().await? else {
            return Ok(None);
        };
        let before = &start.run.report;
        let mut after = Arc::new(self.run(&check, Subject::Project, &[], false).await?);
        if matches!(standing(before, &after.report), Standing::Broken(_)) {
            after = self
                .confirm(&check, Subject::Project, after, before)
                .await?;
        }
        let judging = self.judge_in_place(&check, start.files.as_ref(), &start.run, after);
        let verdict = judging.await?;
        let mut report = summarise(&check.command, &verdict.after.report);
        if !verdict.test_changes.is_empty() {
            note_test_changes(&mut report, &verdict.test_changes, may_change_tests);
        }
        self.note_check(report);
        Ok(Some(verdict))
    }

    pub(super) async fn snapshot_in_git(&self) -> Result<Option<Snapshot>, ToolError> {
        match self.team.trees().await? {
            Some(_) => self.snapshot().await.map(Some),
            None => Ok(None),
        }
    }

    /// Whether what failed in the check's copy passes in the agent's own, which holds the same tracked files.
    pub async fn passes_in_own_copy(
        &self,
        agent: &AgentId,
        verdict: &Verdict,
    ) -> Result<bool, ToolError> {
        let (Standing::Broken(failing), Some(check)) = (&verdict.standing, self.current_check())
        else {
            return Ok(false);
        };
        let (Some(tree), Some(bench)) =
            (self.team.tree_of(agent).await?, self.team.bench_of(agent))
        else {
            return Ok(false);
        };
        let files = blocking({
            let tree = tree.clone();
            move || tree.mark()
        });
        let files = files.await?;
        let run = self
            .run(&check, Subject::Bench(&bench), failing, false)
            .await;
        // What the tests leave behind is no part of the agent's change.
        blocking(move || tree.rewind(&files)).await?;
        let report = run?.report;
        if failing.is_empty() {
            return Ok(report.is_green());
        }
        let passes = |id| report.tests.contains_key(id) && !fails(&report, id);
        Ok(failing.iter().all(passes))
    }
}
