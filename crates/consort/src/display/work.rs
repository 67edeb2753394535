//! Unmerged work, in words.

use consort_common::text::one_line;

use crate::{AppliedWork, Work};

const MOST_FILES: usize = 3;
const DESCRIPTION_WIDTH: usize = 60;

/// What an empty list says.
pub const NO_WORK: &str = "There is no unmerged work.";

/// A row of a list: the id, the description and the files.
pub fn work_row(work: &Work) -> [String; 3] {
    let mut description = one_line(&work.description, DESCRIPTION_WIDTH);
    if work.running {
        description += " (running)";
    }
    [work.id.clone(), description, some_files(&work.files)]
}

/// What goes above a piece of work's diff.
pub fn work_heading(work: &Work) -> String {
    format!(
        "{}\nBy {} in conversation {}, at {}.\nKept at {}.",
        work.description, work.agent, work.conversation, work.time, work.reference
    )
}

/// What came of applying work.
pub fn applied(applied: &AppliedWork) -> String {
    let id = &applied.work.id;
    if applied.written.is_empty() {
        return format!("Your files already hold {id}, so it is no longer listed.");
    }
    let mut text = format!("Applied {id} to {}.\n", applied.written.join(", "));
    if !applied.marked.is_empty() {
        text += &format!(
            "Its worker left conflict markers in {}.\n",
            applied.marked.join(", ")
        );
    }
    text + "No check was run. `consort undo` takes it back."
}

/// What came of dropping work.
pub fn dropped(work: &Work) -> String {
    format!(
        "Dropped {}. Until `git gc` removes the commit, this brings it back:\n  git update-ref {} {}",
        work.id, work.reference, work.commit
    )
}

/// The first few names, and how many more there are.
pub(super) fn some_files(files: &[String]) -> String {
    let shown = files.len().min(MOST_FILES);
    let names = one_line(&files[..shown].join(", "), usize::MAX);
    match files.len() - shown {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
