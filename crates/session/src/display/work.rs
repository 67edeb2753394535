//! Unmerged work, in words.

use consort::{AppliedWork, Work};

/// What an empty list says.
pub const NO_WORK: &str = "There is no unmerged work.";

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
    text += "No check was run. `consort undo` takes it back. To list the work again after that:\n";
    text + &format!(
        "  git update-ref {} {}",
        applied.work.reference, applied.work.commit
    )
}

/// What came of dropping work.
pub fn dropped(work: &Work) -> String {
    format!(
        "Dropped {}. Until `git gc` removes the commit, this brings it back:\n  git update-ref {} {}",
        work.id, work.reference, work.commit
    )
}
