//! Carries out a plan: checks it, records the intent, changes the files, then records the outcome.

use std::fs::File;

use crate::db::{self, Db};
use crate::error::{At, Error, Result};
use crate::history::{Doubt, Kind, Standing};
use crate::layout::{self, Moves};
use crate::revert::printable;
use crate::state::bytes_of;
use crate::store::Shared;
use crate::{Direction, FilePlan, Overlap, Plan, restore};

/// What to do about a plan's overlaps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum OnOverlap {
    /// Change nothing, and return [`Error::Overlaps`].
    #[default]
    Refuse,
    /// Leave those paths as they are, and do the rest.
    Skip,
    /// Revert them too, except those with no copy. Going the other way brings back what was overwritten.
    Overwrite,
}

/// What was done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    /// The turn's label.
    pub label: String,
    /// The paths that changed.
    pub files: Vec<FilePlan>,
    /// The overlaps that were left alone.
    pub skipped: Vec<Overlap>,
}

pub(crate) fn apply(shared: &Shared, mut plan: Plan, on_overlap: OnOverlap) -> Result<Report> {
    if on_overlap == OnOverlap::Refuse && !plan.overlaps.is_empty() {
        return Err(Error::Overlaps(plan.overlaps));
    }
    let force = on_overlap == OnOverlap::Overwrite;
    let mut moves = std::mem::take(&mut plan.safe);
    if force {
        moves.append(&mut plan.risky);
    }
    let mut exclusive = shared.exclusive()?;
    let commands_running = shared.has_commands()?;
    if commands_running {
        exclusive.scanner.scan(shared, true)?;
    }

    let db = shared.begin()?;
    if db.value("SELECT position FROM turns WHERE id = ?", [plan.turn])? != Some(plan.position) {
        return Err(Error::Stale(shared.settings().root.clone()));
    }
    layout::arrange(&db, &mut moves, force)?;
    moves.retain(|_, step| !step.before.matches(&step.after));
    if db.is_running(&plan.key) {
        return Err(Error::Running(printable(&plan.label)));
    }
    let first_seq = db.get::<i64>("seq")?;
    record_intent(&db, plan.turn, &moves)?;
    db.commit()?;
    flush(shared, &moves)?;

    let db = shared.begin()?;
    let files = plan.describe(&shared.settings().root, &moves);
    let outcome = restore::run(&db, &moves);
    match &outcome {
        Ok(()) => {
            record_outcome(&db, &plan)?;
            if !files.is_empty() {
                db.add_reversal(&plan.key, plan.direction, &plan.label, &files)?;
            }
        }
        Err(Error::Interrupted(_)) => {}
        Err(_) => drop(db.run(
            "DELETE FROM steps WHERE turn = ? AND kind = 3 AND seq > ?",
            (plan.turn, first_seq),
        )?),
    }
    db.commit()?;
    if commands_running {
        // So that these changes are not taken for a command's. Were that to fail, they would be shown as doubtful.
        let _ = exclusive.scanner.scan(shared, false);
    }
    outcome?;

    if force {
        plan.overlaps.truncate(plan.lost);
    }
    Ok(Report {
        files,
        label: plan.label,
        skipped: plan.overlaps,
    })
}

/// Checks that the files are as planned and that both versions of each are saved.
fn record_intent(db: &Db, turn: i64, moves: &Moves) -> Result<()> {
    for (path, step) in moves {
        if db.capture(path)? != step.before {
            return Err(Error::Stale(path.clone()));
        }
        step.after
            .content()
            .map(|id| db.load(id, path))
            .transpose()?;
        db.put_step(db.next_seq()?, turn, Kind::Pending, path, step)?;
    }
    Ok(())
}

/// The store is about to hold the only copy of what is replaced, so here it does wait for the disk.
fn flush(shared: &Shared, moves: &Moves) -> Result<()> {
    let db = shared.begin()?;
    let objects = moves
        .values()
        .filter_map(|step| step.before.content())
        .map(|id| db.object_file(id));
    for path in objects
        .chain([db.dir.join(format!("{}-wal", db::FILE_NAME))])
        .filter(|path| path.exists())
    {
        File::open(&path)
            .and_then(|file| file.sync_data())
            .at(&path)?;
    }
    Ok(())
}

fn record_outcome(db: &Db, plan: &Plan) -> Result<()> {
    let done = db.steps(plan.turn, Kind::Pending, Kind::Pending)?;
    db.run(
        "DELETE FROM steps WHERE turn = ? AND kind >= ?",
        (plan.turn, Kind::Undo as u8),
    )?;
    for (path, attempts) in done {
        // After a crash there are two. If the second only finished the first, the first knows what was there.
        let Some((_, last)) = attempts.last() else {
            continue;
        };
        let step = attempts
            .iter()
            .map(|(_, step)| step)
            .find(|step| step.after == last.after)
            .unwrap_or(last);
        match plan.direction {
            Direction::Undo => db.put_step(
                db.next_seq()?,
                plan.turn,
                Kind::Undo,
                &path,
                &step.clone().with(Doubt::None),
            )?,
            Direction::Redo if step.doubt == Doubt::Overwrote => {
                db.run(
                    "DELETE FROM steps WHERE turn = ? AND path = ?",
                    (plan.turn, bytes_of(&path)),
                )?;
                let step = step.clone().with(Doubt::None);
                db.put_step(db.next_seq()?, plan.turn, Kind::Command, &path, &step)?;
            }
            Direction::Redo => {}
        }
    }
    let (standing, position) = match plan.direction {
        Direction::Undo if plan.is_moot => (Standing::Passed, plan.position),
        Direction::Undo => (Standing::Undone, db.next_seq()?),
        Direction::Redo => (Standing::InEffect, db.next_seq()?),
    };
    let sql = "UPDATE turns SET undone = ?, position = ? WHERE id = ?";
    db.run(sql, (standing as u8, position, plan.turn))?;
    for turn in &plan.passed {
        db.run(
            "UPDATE turns SET undone = ? WHERE id = ?",
            (Standing::Passed as u8, turn),
        )?;
    }
    Ok(())
}
