use consort_undo::{Direction, OnOverlap, Overlap};

use crate::{Client, Error};

/// What came of an undo or a redo.
#[derive(Debug)]
pub enum Reverted {
    /// There was nothing to do, in words.
    Nothing(String),
    /// No file was changed, because these hold changes that may be the user's.
    Overlaps(Vec<Overlap>),
    /// What was done, a line for each file.
    Done(String),
}

/// Undoes or redoes the latest turn's file changes. It blocks.
pub fn revert(
    client: &Client,
    direction: Direction,
    on_overlap: OnOverlap,
) -> Result<Reverted, Error> {
    let failed = |error: consort_undo::Error| Error::Failed(error.to_string());
    let (verb, done) = if direction == Direction::Undo {
        ("undo", "Undid")
    } else {
        ("redo", "Redid")
    };
    let Some(plan) = client.undo().plan(direction).map_err(failed)? else {
        return Ok(Reverted::Nothing(format!("There is nothing to {verb}.")));
    };
    if on_overlap == OnOverlap::Refuse && !plan.overlaps.is_empty() {
        return Ok(Reverted::Overlaps(plan.overlaps.clone()));
    }
    let notes = plan.notes.clone();
    let report = client.undo().apply(plan, on_overlap).map_err(failed)?;
    let files = report.files.iter().map(ToString::to_string);
    let skipped = report
        .skipped
        .iter()
        .map(|overlap| format!("skip {}", overlap.path.display()));
    let lines: Vec<_> = [format!("{done}: {}", report.label)]
        .into_iter()
        .chain(files)
        .chain(skipped)
        .chain(notes)
        .collect();
    Ok(Reverted::Done(lines.join("\n")))
}
