//! Decides, path by path, what reverting one turn would do.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::commits::Commits;
use crate::database::{self, Verdict};
use crate::db::Db;
use crate::error::Result;
use crate::history::{Doubt, Kind, Step, Steps, TurnRow};
use crate::layout::{self, Moves};
use crate::plan::shorten;
use crate::revert::{self, printable};
use crate::state::State;
use crate::{Direction, Overlap, Plan, Settings, dot_git, git};

/// Further files that cannot be restored are counted by folder.
const MAX_LOST_NAMED: usize = 20;
const COMMITTED: &str = "the change has been committed since";
const LEFT_IN_PLACE: &str = "left in place, because it is too large to keep a copy of";

pub(crate) struct Planner<'a> {
    settings: &'a Settings,
    db: &'a Db,
    pub plan: Plan,
    /// Whether the turn changed anything, whatever has become of that.
    pub had_effect: bool,
    /// Whether a file is still as the turn left it.
    pub is_in_files: bool,
    was_cut_short: bool,
    commits: Commits,
    reasons: Vec<(PathBuf, String)>,
    lost: Vec<PathBuf>,
    made_by_commands: Vec<PathBuf>,
}

impl<'a> Planner<'a> {
    pub fn run(
        settings: &'a Settings,
        db: &'a Db,
        direction: Direction,
        turn: &TurnRow,
    ) -> Result<Self> {
        let (mut steps, commits) = match direction {
            Direction::Undo => (
                db.steps(turn.id, Kind::Edit, Kind::Command)?,
                Commits::since_start_of(settings, db, &turn.key)?,
            ),
            Direction::Redo => (
                db.steps(turn.id, Kind::Undo, Kind::Undo)?,
                Commits::default(),
            ),
        };
        git::fetch(settings, db, revert::ids(&steps))?;
        let ran_commands = steps.values().flatten().any(|(_, step)| !step.is_edit);
        let mut planner = Self {
            settings,
            db,
            plan: Plan {
                direction,
                label: turn.label.clone(),
                files: Vec::new(),
                overlaps: Vec::new(),
                notes: Vec::new(),
                is_moot: false,
                key: turn.key.clone(),
                turn: turn.id,
                position: turn.position,
                passed: Vec::new(),
                lost: 0,
                safe: Moves::new(),
                risky: Moves::new(),
                merged: HashSet::new(),
            },
            had_effect: false,
            is_in_files: false,
            was_cut_short: false,
            commits,
            reasons: Vec::new(),
            lost: Vec::new(),
            made_by_commands: Vec::new(),
        };
        planner.take_unfinished(&mut steps)?;
        planner.take_repositories(&mut steps);
        for (main, verdict) in database::take(db, &mut steps)? {
            planner.add_database(main, verdict);
        }
        for (path, steps) in steps {
            planner.add_path(path, steps)?;
        }
        planner.add_losses();
        planner.finish()?;
        if direction == Direction::Undo && ran_commands && !planner.plan.is_moot {
            for folder in db.unlisted_folders()? {
                let why = "ignored and too large to follow, so anything that commands changed in it stays";
                planner.note(&folder, why);
            }
        }
        Ok(planner)
    }

    fn line(&self, path: &Path, text: &str) -> String {
        let name = shorten(&self.settings.root, path);
        format!("{}: {text}", printable(&name.to_string_lossy()))
    }

    fn note(&mut self, path: &Path, text: &str) {
        self.plan.notes.push(self.line(path, text));
    }

    fn add_overlap(&mut self, path: &Path, reason: &str) {
        self.plan.overlaps.push(Overlap {
            path: shorten(&self.settings.root, path),
            text: self.line(path, reason),
        });
    }

    fn add_risky(&mut self, path: PathBuf, step: Step) {
        let step = step.with(Doubt::Overwrote);
        self.plan.risky.insert(path, step);
    }

    /// Carries on with an undo or redo that was killed.
    fn take_unfinished(&mut self, steps: &mut Steps) -> Result<()> {
        let pending = self
            .db
            .steps(self.plan.turn, Kind::Pending, Kind::Pending)?;
        self.was_cut_short = !pending.is_empty();
        if self.was_cut_short {
            let note = "an earlier attempt was cut short; this finishes it";
            self.plan.notes.push(note.to_owned());
        }
        for (path, mut attempts) in pending {
            let Some((_, step)) = attempts.pop() else {
                continue;
            };
            // Between a removal and the creation that follows it, nothing is there.
            let now = self.db.capture(&path)?;
            if now == State::Absent
                || now.same_content(&step.before)
                || now.same_content(&step.after)
            {
                steps.remove(&path);
                self.plan.safe.insert(
                    path,
                    Step {
                        before: now,
                        ..step
                    },
                );
            }
        }
        Ok(())
    }

    /// Only a repository that was there before and is now gone is restored.
    fn take_repositories(&mut self, steps: &mut Steps) {
        let exists = |dot_git: &Path| dot_git.symlink_metadata().is_ok();
        for dot_git in dot_git::leave_out(steps, exists) {
            self.note(
                &dot_git,
                "left as it is, because a repository that exists is never changed",
            );
        }
        let mut temporary = HashSet::new();
        for (path, steps) in steps.iter() {
            if path.ends_with(".git")
                && steps
                    .first()
                    .is_some_and(|(_, it)| it.before == State::Absent)
            {
                temporary.insert(path.clone());
            }
        }
        dot_git::leave_out(steps, |dot_git| temporary.contains(dot_git));
    }

    fn add_database(&mut self, main: PathBuf, verdict: Verdict) {
        self.had_effect |= matches!(verdict, Verdict::Lost | Verdict::Revert(..));
        let (mut moves, objection) = match verdict {
            Verdict::Unchanged => return,
            Verdict::LeftInPlace => return self.note(&main, LEFT_IN_PLACE),
            Verdict::Lost => return self.lost.push(main),
            Verdict::Revert(moves, objection) => (moves, objection),
        };
        moves.retain(|_, step| !step.before.matches(&step.after));
        if moves.keys().all(|path| database::is_index(path)) {
            return;
        }
        let is_committed = moves
            .iter()
            .any(|(path, step)| self.commits.are_reverted_by(path, step));
        let Some(reason) = objection.or(is_committed.then_some(COMMITTED)) else {
            self.is_in_files = true;
            return self.plan.safe.append(&mut moves);
        };
        self.reasons.push((
            main,
            format!("{reason}; its files are reverted only together"),
        ));
        for (path, step) in moves {
            self.add_risky(path, step);
        }
    }

    fn add_path(&mut self, path: PathBuf, steps: Vec<(i64, Step)>) -> Result<()> {
        if revert::made_uncovered(&steps) {
            if path.symlink_metadata().is_ok() {
                self.note(&path, LEFT_IN_PLACE);
            }
            return Ok(());
        }
        if steps
            .first()
            .is_some_and(|(_, step)| step.doubt == Doubt::Generated)
        {
            if path.symlink_metadata().is_err() {
                self.note(&path, "not restored, because it is build output or a cache");
            }
            return Ok(());
        }
        self.had_effect |= revert::have_effect(&steps);
        let is_commands_work = steps.iter().all(|(_, step)| !step.is_edit);
        let left = steps.last().and_then(|(_, step)| step.after.content());
        let Some(reverted) = revert::revert(self.db, &path, steps)? else {
            return Ok(());
        };
        if reverted.target == State::Uncovered {
            self.lost.push(path);
            return Ok(());
        }
        if reverted.now.matches(&reverted.target) {
            return Ok(());
        }
        self.is_in_files |= left.is_some() && left == reverted.now.content();

        // A file that replaced the turn's may be a hard link to any other.
        let is_same_file =
            reverted.is_same_file && (left == reverted.now.content() || reverted.overlap.is_none());
        let step = Step::new(reverted.now, reverted.target).on_same_file(is_same_file);
        let is_committed = self.commits.are_reverted_by(&path, &step);
        if let Some(reason) = reverted
            .overlap
            .or(is_committed.then(|| COMMITTED.to_owned()))
        {
            let preview = revert::preview(self.db, &path, &step.before, &step.after)?;
            self.reasons.push((path.clone(), reason + &preview));
            self.add_risky(path, step);
            return Ok(());
        }
        if reverted.doubt != Doubt::Unnamed
            && let Some(reason) = reverted.doubt.reason()
        {
            self.note(&path, reason);
        }
        if reverted.merged {
            self.plan.merged.insert(path.clone());
        }
        if is_commands_work && step.before.content().is_some() && step.after == State::Absent {
            self.made_by_commands.push(path.clone());
        }
        self.plan.safe.insert(path, step);
        Ok(())
    }

    fn add_losses(&mut self) {
        let mut lost = std::mem::take(&mut self.lost);
        if lost.is_empty() {
            return;
        }
        lost.sort();
        let mut more = BTreeMap::<&Path, usize>::new();
        for (number, path) in lost.iter().enumerate() {
            if number < MAX_LOST_NAMED {
                self.add_overlap(
                    path,
                    "not restored, because it was too large to keep a copy of",
                );
            } else {
                *more.entry(path.parent().unwrap_or(path)).or_default() += 1;
            }
        }
        for (folder, count) in more {
            self.add_overlap(folder, &format!("{count} more not restored"));
        }
        self.plan.lost = self.plan.overlaps.len();

        // As after `gzip`, what is lost may live on in a new file.
        for path in std::mem::take(&mut self.made_by_commands) {
            if let Some(step) = self.plan.safe.remove(&path) {
                let reason = "it may hold the only copy of what cannot be restored";
                self.reasons.push((path.clone(), reason.to_owned()));
                self.add_risky(path, step);
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        let mut moves = self.plan.safe.clone();
        let mut reasons = std::mem::take(&mut self.reasons);
        for (path, reason) in layout::arrange(self.db, &mut moves, false)? {
            reasons.push((path, reason.to_owned()));
        }
        reasons.sort();
        for (path, reason) in reasons {
            self.add_overlap(&path, &reason);
        }
        moves.retain(|_, step| !step.before.matches(&step.after));
        for (path, step) in &moves {
            if let Some(id) = step.after.content() {
                self.db.load(id, path)?;
            }
        }
        let plan = &mut self.plan;
        plan.files = plan.describe(&self.settings.root, &moves);
        // A turn with only notes, such as one that removed a cache, is undone by giving them.
        let is_idle = plan.files.is_empty() && plan.overlaps.is_empty() && !self.was_cut_short;
        plan.is_moot = is_idle && (self.had_effect || plan.notes.is_empty());
        Ok(())
    }
}
