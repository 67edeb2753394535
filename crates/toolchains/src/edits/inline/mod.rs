//! Tests that live in source files, and how to put the old ones into the new source.

mod javascript;
mod python;
mod rust;
mod rust_items;

use std::path::PathBuf;

pub(super) use rust_items::is_test_module;

use super::{project::Project, roles::Roles};

/// The edits to inline tests.
#[derive(Default)]
pub(super) struct InlineEdits {
    /// Files whose tests were edited.
    pub files: Vec<PathBuf>,
    /// Source files with their old tests put back.
    pub restored: Vec<(PathBuf, String)>,
    /// Whether an old test can have been affected.
    pub is_affected: bool,
    /// Files with tests that no longer parse, so that nothing can be put back.
    pub unreadable: Vec<PathBuf>,
}

pub(super) fn review(project: &Project<'_>, roles: &Roles<'_>) -> InlineEdits {
    let mut edits = InlineEdits::default();
    rust::review(project, roles, &mut edits);
    python::review(project, roles, &mut edits);
    javascript::review(project, roles, &mut edits);
    edits
}
