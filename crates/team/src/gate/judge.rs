//! Judging one set of files against another: by the check, and by what became of the tests.

use std::{collections::HashSet, path::Path, sync::Arc};

use consort_common::LogError;
use consort_engine::ToolError;
use consort_toolchains::{FileEdit, LostTest, Report, TestEdits, TestId, lost_tests, review_edits};
use consort_worktree::Snapshot;

use super::{
    Gate,
    check::Check,
    runs::{Run, Subject, fails},
    verdict::{Standing, TestChange, Verdict, standing},
};
use crate::{blocking, text::headline};

/// Whether a failure is run again before it counts. A search runs its failures again anyway.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rigor {
    Confirmed,
    FirstLook,
}

/// What the edits do to the tests, and how the tests as they were end on the new code.
struct Review {
    edits: TestEdits,
    old_tests: OldTests,
}

enum OldTests {
    Unaffected,
    Ran {
        /// The new code with the old tests.
        files: Snapshot,
        run: Arc<Run>,
        /// The files as they are after the edits.
        edited: Snapshot,
    },
    /// Outside git they cannot run. These files have lost lines of them.
    Edited(Vec<TestChange>),
}

impl Gate {
    /// Judges `merged` against `base`, each in a copy of its own.
    pub async fn judge(
        &self,
        check: &Check,
        base: &Snapshot,
        merged: &Snapshot,
        rigor: Rigor,
    ) -> Result<Verdict, ToolError> {
        let reviewing = async {
            let before = self.run_on(check, base).await?;
            let review = self.review(check, base, merged, &before.report).await?;
            Ok((before, review))
        };
        let (mut after, (mut before, review)) =
            tokio::try_join!(self.run_on(check, merged), reviewing)?;
        if !after.report.is_green() {
            // A flake in the baseline would excuse a real failure of the same test.
            before = self.confirmed_on(check, base, &Report::default()).await?;
        }
        let is_broken = matches!(standing(&before.report, &after.report), Standing::Broken(_));
        if is_broken && rigor == Rigor::Confirmed {
            after = self.confirmed_on(check, merged, &before.report).await?;
        }
        self.conclude(check, Some(base), &before, after, review)
            .await
    }

    /// Judges the user's files, on which the check has just given `after`. `start` has them as they were, in git.
    pub(super) async fn judge_in_place(
        &self,
        check: &Check,
        start: Option<&Snapshot>,
        before: &Run,
        after: Arc<Run>,
    ) -> Result<Verdict, ToolError> {
        let review = match start {
            Some(start) => {
                let now = match &self.team.leads_copy {
                    Some(copy) => {
                        let home = copy.home.clone();
                        blocking(move || home.snapshot()).await?
                    }
                    None => self.snapshot().await?,
                };
                self.review(check, start, &now, &before.report).await?
            }
            None => {
                let reviewing = self.review_outside_git(&check.command, &before.report);
                let (edits, rewritten) = reviewing.await?;
                let old_tests = OldTests::Edited(rewritten);
                Review { edits, old_tests }
            }
        };
        self.conclude(check, start, before, after, review).await
    }

    /// The check on these files, with each failure that is not in `known` run a second time.
    pub(super) async fn confirmed_on(
        &self,
        check: &Check,
        snapshot: &Snapshot,
        known: &Report,
    ) -> Result<Arc<Run>, ToolError> {
        let _one_at_a_time = check.runs.confirming.lock().await;
        let first = self.run_on(check, snapshot).await?;
        self.confirm(check, Subject::Copy(snapshot), first, known)
            .await
    }

    pub async fn snapshot(&self) -> Result<Snapshot, ToolError> {
        let trees = self.team.require_trees().await?;
        Ok(blocking(move || trees.snapshot()).await?)
    }

    async fn review(
        &self,
        check: &Check,
        base: &Snapshot,
        merged: &Snapshot,
        before: &Report,
    ) -> Result<Review, ToolError> {
        let trees = self.team.require_trees().await?;
        let command = check.command.clone();
        let edited = merged.clone();
        let base = base.clone();
        let merged = merged.clone();
        let before = before.clone();
        let (edits, old_tests) = blocking(move || -> consort_worktree::Result<_> {
            let edits = trees
                .edits(&base, &merged)?
                .into_iter()
                .map(|edit| FileEdit {
                    path: edit.path,
                    old: edit.old,
                    new: edit.new,
                });
            let read = |path: &Path| {
                trees
                    .read(&base, path)
                    .log_error("read a file of a snapshot")
                    .flatten()
            };
            let edits = review_edits(&command, &edits.collect::<Vec<_>>(), &before, &read);
            if edits.old_tests.is_empty() {
                return Ok((edits, None));
            }
            let old_tests = trees.amend(&base, &merged, &edits.old_tests)?;
            Ok((edits, Some(old_tests)))
        })
        .await?;
        let old_tests = match old_tests {
            Some(files) => {
                let run = self.run_on(check, &files).await?;
                OldTests::Ran { files, run, edited }
            }
            None => OldTests::Unaffected,
        };
        Ok(Review { edits, old_tests })
    }

    /// Puts the two runs and the review together. A change that breaks the check is not searched for changes to tests.
    async fn conclude(
        &self,
        check: &Check,
        base: Option<&Snapshot>,
        before: &Run,
        after: Arc<Run>,
        review: Review,
    ) -> Result<Verdict, ToolError> {
        let mut verdict = Verdict {
            command: check.command.clone(),
            standing: standing(&before.report, &after.report),
            test_changes: Vec::new(),
            test_files: Vec::new(),
            after,
        };
        tracing::debug!(
            standing = verdict.standing.name(),
            tests = verdict.after.report.tests.len(),
            failures = verdict.after.report.failures().count(),
            "judged a change"
        );
        if verdict.is_broken() {
            return Ok(verdict);
        }
        let after = &verdict.after.report;
        let mut found = Vec::new();
        let Review { edits, old_tests } = review;
        verdict.test_files.clone_from(&edits.files);
        for (path, what) in &edits.check {
            verdict.test_files.push(path.clone());
            found.push(TestChange {
                place: path.to_string_lossy().into_owned(),
                what: format!("changes how the check runs: {what}"),
            });
        }
        // Without a report, only the files can show that tests are gone.
        if before.report.tests.is_empty() {
            found.extend(edits.deleted.iter().map(|path| TestChange {
                place: path.to_string_lossy().into_owned(),
                what: "deleted".to_owned(),
            }));
        }
        // From a run that broke off, tests are missing anyway. It cannot land as it is.
        if after.unfinished.is_none() {
            let lost = self.lost_tests(check, base, before, after).await?;
            let (skipped, gone): (Vec<_>, Vec<_>) = lost.iter().partition(|test| test.is_skipped);
            found.extend(TestChange::by_place(
                "gone",
                gone.iter().map(|test| &test.id),
            ));
            found.extend(TestChange::by_place(
                "now skipped",
                skipped.iter().map(|test| &test.id),
            ));
            let lost: Vec<_> = lost.into_iter().map(|test| test.id).collect();
            found.extend(self.rewritten_tests(check, &lost, old_tests).await?);
        }
        verdict.test_changes = found;
        Ok(verdict)
    }

    /// Tests that are gone, or skipped.
    async fn lost_tests(
        &self,
        check: &Check,
        base: Option<&Snapshot>,
        before: &Run,
        after: &Report,
    ) -> Result<Vec<LostTest>, ToolError> {
        let mut lost = lost_tests(&before.report, after);
        // Some tests have the time or a random value in their names. A second look at the old files tells which.
        let renewed: HashSet<&str> = after
            .tests
            .keys()
            .filter(|id| !before.report.tests.contains_key(id))
            .map(|id| id.place.as_str())
            .collect();
        if let Some(base) = base
            && lost
                .iter()
                .any(|test| renewed.contains(test.id.place.as_str()))
        {
            let again = self.second_run_on(check, base).await?;
            if again.report.unfinished.is_none() {
                lost.retain(|test| again.report.tests.contains_key(&test.id));
            }
        }
        Ok(lost)
    }

    /// Tests that pass only because they were rewritten. Those that are `lost` have been listed already.
    async fn rewritten_tests(
        &self,
        check: &Check,
        lost: &[TestId],
        old_tests: OldTests,
    ) -> Result<Vec<TestChange>, ToolError> {
        let (snapshot, mut run, edited) = match old_tests {
            OldTests::Ran { files, run, edited } if !run.report.is_green() => (files, run, edited),
            OldTests::Ran { .. } | OldTests::Unaffected => return Ok(Vec::new()),
            OldTests::Edited(found) => return Ok(found),
        };
        // Both sides are run in copies, since a test may pass in the user's own files and in no copy.
        let after = self.run_on(check, &edited).await?;
        let after = &after.report;
        let rewritten = |run: &Run| -> Vec<TestId> {
            let failures = run.report.failures().map(|(id, _)| id.clone());
            failures.filter(|id| !fails(after, id)).collect()
        };
        if run.report.unfinished.is_some() || !rewritten(&run).is_empty() {
            run = self.confirmed_on(check, &snapshot, after).await?;
        }
        let mut edited = rewritten(&run);
        edited.retain(|id| !lost.contains(id));
        let mut found = TestChange::by_place("whose old version fails on the new code", &edited);
        if let Some(reason) = &run.report.unfinished {
            found.push(TestChange {
                place: String::new(),
                what: format!(
                    "with the tests as they were, the check fails on this code. {}",
                    headline(reason)
                ),
            });
        }
        Ok(found)
    }
}
