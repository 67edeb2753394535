//! What a change does to a project's tests, and to how its check runs.

mod check;
mod inline;
mod lost;
mod project;
mod restore;
mod roles;
mod syntax;

use std::path::{Path, PathBuf};

use crate::paths::extension;
pub use lost::{LostTest, lost_tests};
use project::Project;
pub use roles::is_code;
pub(crate) use roles::is_javascript;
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
    let findings = check::review(command, &project, &roles);
    let inline = inline::review(&project, &roles);

    let mut files = inline.files;
    let mut is_affected = inline.is_affected;
    let mut overlay = restore::Overlay::new();
    for (path, text) in inline.restored {
        overlay.insert(path, Some(text.into_bytes()));
    }
    for edit in project.edits() {
        let path = &edit.path;
        let is_settings = findings.tool_settings.contains(path);
        if roles.of(path) == Role::Source && !findings.setup_files.contains(path) && !is_settings {
            continue;
        }
        files.push(path.clone());
        // Rust's test modules were put back together with the source that declares them.
        if extension(path) == "rs" && roles.test_folder(path).is_none() {
            continue;
        }
        is_affected |= edit.old.is_some() || is_settings || roles.loads_itself(path);
        overlay.insert(path.clone(), edit.old.clone());
    }
    files.sort();
    files.dedup();
    if is_affected {
        restore::fix_lists(&project, &roles, &mut overlay);
    } else {
        overlay.clear();
    }

    let mut check = findings.edits;
    for path in inline.unreadable {
        check.push((
            path,
            "it holds tests that were edited, and does not parse".to_owned(),
        ));
    }
    TestEdits {
        check,
        deleted: restore::deleted(&project, &roles, &files),
        files,
        old_tests: overlay.into_iter().collect(),
    }
}
