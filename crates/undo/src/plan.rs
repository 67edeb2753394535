//! Works out what undo or redo would do.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use crate::db::Db;
use crate::error::Result;
use crate::history::{Doubt, Kind, Step};
use crate::layout::{self, Moves};
use crate::revert::{self, Reverted, printable};
use crate::state::State;
use crate::store::Shared;
use crate::{Settings, dot_git, git};

/// Further files that cannot be restored are counted by folder.
const MAX_UNKEPT_NOTES: usize = 20;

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

/// A path that cannot be reverted without risking the user's work.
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
    /// Ready to print: what cannot be brought back, and what is not surely the agents' work.
    pub notes: Vec<String>,
    pub(crate) turn: i64,
    pub(crate) position: i64,
    /// Later turns with nothing left to revert.
    pub(crate) spent: Vec<i64>,
    pub(crate) safe: Moves,
    /// The overlapping paths' moves.
    pub(crate) risky: Moves,
    merged: HashSet<PathBuf>,
}

pub(crate) fn make(shared: &Shared, direction: Direction) -> Result<Option<Plan>> {
    shared.catch_up()?;
    let db = shared.begin()?;
    let sql = "SELECT id, label, position FROM turns WHERE undone = ? ORDER BY position DESC";
    let turns: Vec<(i64, String, i64)> =
        db.rows(sql, [direction == Direction::Redo], |row| row.try_into())?;
    let mut spent = Vec::new();
    for (turn, label, position) in turns {
        let mut plan = Plan {
            direction,
            label,
            files: Vec::new(),
            overlaps: Vec::new(),
            notes: Vec::new(),
            turn,
            position,
            spent: spent.clone(),
            safe: Moves::new(),
            risky: Moves::new(),
            merged: HashSet::new(),
        };
        if plan.fill(shared.settings(), &db)? {
            return db.commit().map(|()| Some(plan));
        }
        spent.push(turn);
    }
    db.commit().map(|()| None)
}

fn shorten(root: &Path, path: &Path) -> PathBuf {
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

    /// Returns whether there is anything to do or to tell.
    fn fill(&mut self, settings: &Settings, db: &Db) -> Result<bool> {
        let root = &settings.root;
        let mut steps = match self.direction {
            Direction::Undo => db.steps(self.turn, Kind::Edit, Kind::Command)?,
            Direction::Redo => db.steps(self.turn, Kind::Undo, Kind::Undo)?,
        };
        git::fetch(settings, db, revert::ids(&steps))?;
        let line = |path: &Path, text: &str| {
            format!(
                "{}: {text}",
                printable(&shorten(root, path).to_string_lossy())
            )
        };

        let pending = db.steps(self.turn, Kind::Pending, Kind::Pending)?;
        self.notes.extend(
            (!pending.is_empty())
                .then(|| "an earlier attempt was cut short; this finishes it".to_owned()),
        );
        for (path, (_, step)) in pending
            .into_iter()
            .filter_map(|(path, mut steps)| Some((path, steps.pop()?)))
        {
            // Between a removal and the creation that follows it, nothing is there.
            let now = db.capture(&path)?;
            if now == State::Absent
                || now.same_content(&step.before)
                || now.same_content(&step.after)
            {
                steps.remove(&path);
                self.safe.insert(
                    path,
                    Step {
                        before: now,
                        ..step
                    },
                );
            }
        }

        for dot_git in dot_git::leave_out(&mut steps, |dot_git| dot_git.symlink_metadata().is_ok())
        {
            self.notes.push(line(
                &dot_git,
                "left as it is, because a repository that exists is never changed",
            ));
        }

        let (mut reasons, mut unkept) = (Vec::new(), Vec::new());
        for (path, steps) in steps {
            let Some(Reverted {
                now,
                target,
                merged,
                overlap,
                doubt,
                is_same_file,
            }) = revert::revert(db, &path, steps)?
            else {
                continue;
            };
            if target == State::Uncovered {
                unkept.push(path);
            } else if let Some(reason) = overlap.filter(|_| !now.matches(&target)) {
                reasons.push((
                    path.clone(),
                    reason + &revert::preview(db, &path, &now, &target)?,
                ));
                self.risky
                    .insert(path, Step::new(now, target).with(Doubt::Overwrote));
            } else if !now.matches(&target) {
                self.notes.extend(doubt.map(|reason| line(&path, reason)));
                self.merged.extend(merged.then(|| path.clone()));
                self.safe
                    .insert(path, Step::new(now, target).on_same_file(is_same_file));
            }
        }

        let why = "not restored, because it was ignored or too large, so no copy was kept";
        self.notes.extend(
            unkept
                .iter()
                .take(MAX_UNKEPT_NOTES)
                .map(|path| line(path, why)),
        );
        let mut more = BTreeMap::<&Path, usize>::new();
        for folder in unkept
            .iter()
            .skip(MAX_UNKEPT_NOTES)
            .filter_map(|path| path.parent())
        {
            *more.entry(folder).or_default() += 1;
        }
        self.notes.extend(
            more.into_iter()
                .map(|(folder, count)| line(folder, &format!("{count} more not restored"))),
        );

        let mut moves = self.safe.clone();
        reasons.extend(
            layout::arrange(db, &mut moves, false)?
                .into_iter()
                .map(|(path, why)| (path, why.to_owned())),
        );
        reasons.sort();
        for (path, reason) in reasons {
            self.overlaps.push(Overlap {
                path: shorten(root, &path),
                text: line(&path, &reason),
            });
        }
        moves.retain(|_, step| !step.before.matches(&step.after));
        for (path, step) in &moves {
            step.after
                .content()
                .map(|id| db.load(id, path))
                .transpose()?;
        }
        self.files = self.describe(root, &moves);
        if self.files.is_empty() && self.overlaps.is_empty() && self.notes.is_empty() {
            return Ok(false);
        }
        if self.direction == Direction::Undo {
            let why =
                "ignored and too large to follow, so anything that commands changed in it stays";
            self.notes.extend(
                db.unlisted_folders()?
                    .iter()
                    .map(|folder| line(folder, why)),
            );
        }
        Ok(true)
    }
}
