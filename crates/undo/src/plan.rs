//! Works out what undo or redo would do.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::history::Standing;
use crate::layout::Moves;
use crate::planner::Planner;
use crate::revert::printable;
use crate::state::State;
use crate::store::Shared;
use crate::{conversation, dot_git};

/// Which way to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Revert the latest turn that is in effect.
    Undo,
    /// Revert the latest undo.
    Redo,
}

/// What happens to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// It is missing, and comes back.
    Create,
    /// It is removed.
    Delete,
    /// It gets its other content, kind or mode.
    Restore,
    /// The change is taken out, and later edits to other lines stay.
    Merge,
}

/// One line of a plan or report. Displays as, for instance, `restore src/main.rs`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FilePlan {
    /// Relative to the project if it is inside.
    pub path: PathBuf,
    /// What happens to it.
    pub action: Action,
    /// Whether it is a folder.
    pub is_folder: bool,
}

impl fmt::Display for FilePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.action {
            Action::Create => "create",
            Action::Delete => "delete",
            Action::Restore => "restore",
            Action::Merge => "merge",
        };
        write!(
            f,
            "{verb} {}{}",
            printable(&self.path.to_string_lossy()),
            if self.is_folder { "/" } else { "" }
        )
    }
}

/// A path about which the user must decide: reverting it risks their work or takes back a commit, or it has no copy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overlap {
    /// Relative to the project if it is inside.
    pub path: PathBuf,
    /// Ready to print: the path, the reason, and a diff of what overwriting would do.
    pub text: String,
}

/// What undo or redo would do to the files as they were when it was made.
#[derive(Debug)]
pub struct Plan {
    /// Which way it goes.
    pub direction: Direction,
    /// The turn's label.
    pub label: String,
    /// What can be done safely.
    pub files: Vec<FilePlan>,
    /// What cannot.
    pub overlaps: Vec<Overlap>,
    /// Ready to print: what is left as it is, and what is not surely the agents' work.
    pub notes: Vec<String>,
    /// The files already are as it would make them, as after `git stash`. Applying it only moves on to the next turn.
    pub is_moot: bool,
    pub(crate) key: String,
    pub(crate) turn: i64,
    pub(crate) position: i64,
    /// Later turns that changed nothing.
    pub(crate) passed: Vec<i64>,
    /// How many of the overlaps, which come first, have no copy.
    pub(crate) lost: usize,
    pub(crate) safe: Moves,
    /// The overlapping paths' moves.
    pub(crate) risky: Moves,
    pub(crate) merged: HashSet<PathBuf>,
}

/// For the latest turn of the project or, if one is given, of the conversation.
pub(crate) fn make(
    shared: &Shared,
    direction: Direction,
    conversation: Option<&str>,
) -> Result<Option<Plan>> {
    shared.catch_up()?;
    let db = shared.begin()?;
    let lineage = conversation.map(|id| db.lineage(id)).transpose()?;
    let mut passed = Vec::new();
    let mut notes = Vec::new();
    for turn in db.turns()? {
        let owner = conversation::of_key(&turn.key);
        let is_wanted = (turn.standing == Standing::Undone) == (direction == Direction::Redo)
            && lineage
                .as_ref()
                .is_none_or(|ids| ids.iter().any(|id| id == owner));
        if !is_wanted {
            continue;
        }
        let label = printable(&turn.label);
        if db.is_running(&turn.key) {
            return Err(Error::Running(label));
        }
        let planner = Planner::run(shared.settings(), &db, direction, &turn)?;
        let mut plan = planner.plan;
        if turn.standing == Standing::Passed && !planner.is_in_files {
            continue;
        }
        if plan.is_moot && direction == Direction::Undo && !planner.had_effect {
            passed.push(turn.id);
            notes.push(format!("passed over \"{label}\", which changed no file"));
            continue;
        }
        plan.passed = passed;
        plan.notes.append(&mut notes);
        return db.commit().map(|()| Some(plan));
    }
    db.commit().map(|()| None)
}

pub(crate) fn shorten(root: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(root)
        .ok()
        .filter(|_| path != root)
        .unwrap_or(path)
        .to_owned()
}

impl Plan {
    /// A line for each move, but only one for a whole `.git`.
    pub(crate) fn describe(&self, root: &Path, moves: &Moves) -> Vec<FilePlan> {
        let is_detail = |path: &Path| {
            dot_git::enclosing(path).is_some_and(|top| top != path && moves.contains_key(top))
        };
        let lines = moves
            .iter()
            .filter(|(path, _)| !is_detail(path))
            .map(|(path, step)| {
                let (action, subject) = match (&step.before, &step.after) {
                    (State::Absent, after) => (Action::Create, after),
                    (before, State::Absent) => (Action::Delete, before),
                    (_, after) if self.merged.contains(path) => (Action::Merge, after),
                    (_, after) => (Action::Restore, after),
                };
                FilePlan {
                    path: shorten(root, path),
                    action,
                    is_folder: subject.is_folder(),
                }
            });
        lines.collect()
    }
}
