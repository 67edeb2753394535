//! What a change does to a project's tests, and to how its check runs.

mod lost;
mod project;
mod roles;

use std::path::{Path, PathBuf};

pub use lost::{LostTest, lost_tests};
use project::Project;
pub use roles::is_code;
use roles::{Role, Roles};

use crate::Report;

/// One file of a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileEdit {
    /// Relative to the project's root.
    pub path: PathBuf,
    /// What it held, or `None` if the change adds it.
    pub old: Option<Vec<u8>>,
    /// What it holds now, or `None` if the change deletes it.
    pub new: Option<Vec<u8>>,
}

/// What a change does to the tests and the check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestEdits {
    /// Edits to how the check runs: the file, and a short phrase such as "the `test` script went from `mocha` to
    /// `echo skipped`".
    pub check: Vec<(PathBuf, String)>,
    /// Test files that were deleted, not counting those that only moved.
    pub deleted: Vec<PathBuf>,
    /// Every edited file that holds tests or supports them, for showing diffs.
    pub files: Vec<PathBuf>,
    /// Files to write (`None`: to remove) over the changed project so that it has its new code and all of its old
    /// tests. Empty if no old test can have been affected, as when the change only adds test files or touches no test.
    pub old_tests: Vec<(PathBuf, Option<Vec<u8>>)>,
}

/// Says what `edits` do to the tests that `command` runs, and to how it runs them.
///
/// `read` gives any file of the project as it was before the change. `before` is the check's report from before the
/// change: the `place` of a test there is evidence that a file holds tests.
pub fn review_edits(
    command: &str,
    edits: &[FileEdit],
    before: &Report,
    read: &dyn Fn(&Path) -> Option<Vec<u8>>,
) -> TestEdits {
    let project = Project::new(edits, read);
    let roles = Roles::new(&project, before);
    let mut review = TestEdits::default();
    // First version: only the files that the command names directly, and the `test` script.
    for word in command
        .split_whitespace()
        .skip_while(|word| *word == "sh")
        .take(1)
    {
        if let Some(edit) =
            project::resolve(Path::new(""), word).and_then(|path| project.edit(&path))
        {
            review
                .check
                .push((edit.path.clone(), "the check runs this script".into()));
        }
    }
    if let Some(edit) = project.edit(Path::new("package.json")) {
        let script = |side| {
            let json: serde_json::Value =
                serde_json::from_str(&project.text(side, &edit.path)?).ok()?;
            Some(json["scripts"]["test"].as_str()?.to_owned())
        };
        if let Some(old) = script(project::Side::Old) {
            let new = script(project::Side::New).unwrap_or_default();
            if old != new {
                review.check.push((
                    edit.path.clone(),
                    format!("the `test` script went from `{old}` to `{new}`"),
                ));
            }
        }
    }
    let mut is_affected = false;
    for edit in project.edits() {
        let role = roles.of(&edit.path);
        let loads_itself = edit.old.is_none() && roles.loads_itself(&edit.path);
        if (role == Role::Source && !loads_itself) || roles::is_build_file(&edit.path) {
            continue;
        }
        is_affected |= edit.old.is_some() || loads_itself;
        if role == Role::Tests
            && edit.new.is_none()
            && !project.edits().any(|other| other.new == edit.old)
        {
            review.deleted.push(edit.path.clone());
        }
        review.files.push(edit.path.clone());
        review.old_tests.push((edit.path.clone(), edit.old.clone()));
    }
    if !is_affected {
        review.old_tests.clear();
    }
    review
}
