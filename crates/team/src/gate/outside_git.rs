//! What a turn has done to the tests of a project that is not in git.
//!
//! There is no copy in which the old tests could run, but undo knows what each changed file held. Tests that only gained
//! lines count as they were, and any other edit to them counts as a change.

use std::{fs, path::Path};

use consort_engine::ToolError;
use consort_toolchains::{FileEdit, Report, TestEdits, review_edits};

use super::{Gate, verdict::TestChange};
use crate::off_thread;

impl Gate {
    /// The review of the turn's edits, and the files whose tests were rewritten. `before` is the check's first report.
    pub(super) async fn review_outside_git(
        &self,
        command: &str,
        before: &Report,
    ) -> Result<(TestEdits, Vec<TestChange>), ToolError> {
        let workspace = self.team.users_workspace();
        let Some(turn) = workspace.turn() else {
            return Ok(Default::default());
        };
        let root = workspace.project.root().to_owned();
        let command = command.to_owned();
        let before = before.clone();
        let reviewing = off_thread(move || -> Result<_, consort_undo::Error> {
            let mut edits = Vec::new();
            for change in turn.changes()? {
                if let Ok(path) = change.path.strip_prefix(&root) {
                    edits.push(FileEdit {
                        path: path.to_owned(),
                        old: change.before,
                        new: change.after,
                    });
                }
            }
            let read = |path: &Path| {
                let path = root.join(path);
                // Reading a pipe would never end.
                if path.is_file() {
                    fs::read(path).ok()
                } else {
                    None
                }
            };
            let review = review_edits(&command, &edits, &before, &read);
            let rewritten = rewritten_files(&review, &edits);
            Ok((review, rewritten))
        });
        reviewing.await?.map_err(ToolError::failed)
    }
}

fn rewritten_files(review: &TestEdits, edits: &[FileEdit]) -> Vec<TestChange> {
    let mut found = Vec::new();
    for (path, with_old_tests) in &review.old_tests {
        let edit = edits.iter().find(|edit| edit.path == *path);
        // The reports show which tests went with a deleted file.
        if let Some(old) = with_old_tests
            && let Some(new) = edit.and_then(|edit| edit.new.as_ref())
            && !has_every_line(new, old)
        {
            found.push(TestChange {
                place: path.to_string_lossy().into_owned(),
                what: "edited, and outside git it cannot be run as it was".to_owned(),
            });
        }
    }
    found
}

/// Whether the lines of `old` are all in `new`, in their order.
fn has_every_line(new: &[u8], old: &[u8]) -> bool {
    let new = String::from_utf8_lossy(new);
    let mut new_lines = new.lines();
    String::from_utf8_lossy(old)
        .lines()
        .filter(|line| !line.trim().is_empty())
        .all(|line| new_lines.any(|other| other == line))
}
