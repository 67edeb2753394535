//! Undoing or redoing a turn, and saying what came of it.

use consort_common::text::inert;
use consort_protocol::Error;
use consort_toolchains::setup::is_dependency_file;
use consort_undo::{Direction, OnOverlap, Overlap, Plan, Store};

use crate::failed;

/// The heading over an undo's or a redo's overlaps.
pub const OVERLAPS_TITLE: &str = "These changes may be yours, are committed or have no copy";

/// What came of an undo or a redo.
#[derive(Debug)]
pub enum Reverted {
    /// There was nothing to do, in words.
    Nothing(String),
    /// No file was changed, because the user must decide about these.
    Overlaps {
        /// The turn's label.
        label: String,
        /// The paths, each with the reason.
        overlaps: Vec<Overlap>,
    },
    /// What was done, a line for each file.
    Done(String),
}

/// Undoes or redoes the file changes of the latest turn: the conversation's if one is given, else the project's. It blocks.
pub fn revert(
    undo: &Store,
    conversation: Option<&str>,
    direction: Direction,
    on_overlap: OnOverlap,
) -> Result<Reverted, Error> {
    let (verb, done) = match direction {
        Direction::Undo => ("undo", "Undid"),
        Direction::Redo => ("redo", "Redid"),
    };
    let (opposite, unfinished) = match direction {
        Direction::Undo => (Direction::Redo, "redo"),
        Direction::Redo => (Direction::Undo, "undo"),
    };
    // Its files are half written. Should it not be plannable, that is no reason to stop this.
    if let Ok(Some(other)) = undo.plan_in(conversation, opposite)
        && other.was_cut_short
    {
        return Ok(Reverted::Nothing(format!(
            "The last {unfinished} was cut short. Run `consort {unfinished}` to finish it first."
        )));
    }
    let Some(plan) = undo.plan_in(conversation, direction).map_err(failed)? else {
        let place = if conversation.is_some() {
            " in this conversation"
        } else {
            ""
        };
        return Ok(Reverted::Nothing(format!(
            "There is nothing to {verb}{place}."
        )));
    };
    if on_overlap == OnOverlap::Refuse && !plan.overlaps.is_empty() {
        return Ok(Reverted::Overlaps {
            label: plan.label,
            overlaps: plan.overlaps,
        });
    }
    let label = inert(&plan.label);
    let mut lines = vec![match direction {
        _ if !plan.is_moot => format!("{done}: {label}"),
        Direction::Undo => format!(
            "No file was changed: the changes made for \"{label}\" are no longer in the files. \
             Undo again to go to the turn before it."
        ),
        Direction::Redo => {
            format!("No file was changed: the files already have the changes made for \"{label}\".")
        }
    }];
    lines.extend(carry_out(undo, plan, on_overlap).map_err(failed)?);
    Ok(Reverted::Done(lines.join("\n")))
}

/// Applies a plan, and gives a line for each file and each note. It blocks.
pub(crate) fn carry_out(
    undo: &Store,
    plan: Plan,
    on_overlap: OnOverlap,
) -> consort_undo::Result<Vec<String>> {
    let notes = plan.notes.clone();
    let report = undo.apply(plan, on_overlap)?;
    let mut lines = Vec::new();
    for file in &report.files {
        lines.push(file.to_string());
    }
    for overlap in &report.skipped {
        lines.push(format!(
            "skip {}",
            overlap.text.lines().next().unwrap_or_default()
        ));
    }
    lines.extend(notes);
    if report
        .files
        .iter()
        .any(|file| is_dependency_file(&file.path))
    {
        lines.push(
            "Installed packages were not changed. Run your installer to match the files."
                .to_owned(),
        );
    }
    Ok(lines)
}
