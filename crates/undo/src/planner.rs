//! Decides, path by path, what reverting a turn, or several as one, would do.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::arrange::{Moves, arrange};
use crate::commits::Commits;
use crate::coverage::Coverage;
use crate::database::{self, Database, Verdict};
use crate::db::Db;
use crate::error::Result;
use crate::history::{Doubt, Kind, Step, Steps, TurnRow};
use crate::plan::shorten;
use crate::revert::{self, printable};
use crate::state::State;
use crate::{Direction, Overlap, Plan, Settings, dot_git, git};

/// Further files that cannot be restored are counted by folder.
const MAX_LOST_NAMED: usize = 20;
/// A folder of build output with more paths to report gets one note.
const MAX_OUTPUT_NAMED: usize = 3;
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
    commits: Commits,
    /// The overlaps so far, each with its reason.
    reasons: Vec<(PathBuf, String)>,
    /// What was changed and has no copy.
    lost: Vec<PathBuf>,
    /// The files that commands created, and that the plan deletes.
    made_by_commands: Vec<PathBuf>,
    /// Build output that was removed and has no copy.
    unrestored_output: Vec<PathBuf>,
    /// Build output that would need a question, and is left as it is instead.
    kept_output: Vec<PathBuf>,
}

impl<'a> Planner<'a> {
    /// `earlier` are the turns to undo together with `turn`, oldest first.
    pub fn run(
        settings: &'a Settings,
        db: &'a Db,
        direction: Direction,
        turn: &TurnRow,
        earlier: &[TurnRow],
    ) -> Result<Self> {
        let mut steps = Steps::new();
        for row in earlier.iter().chain([turn]) {
            let own = match direction {
                Direction::Undo => db.steps(row.id, Kind::Edit, Kind::Command)?,
                Direction::Redo => db.steps(row.id, Kind::Undo, Kind::Undo)?,
            };
            for (path, own) in own {
                steps.entry(path).or_default().extend(own);
            }
        }
        let first = earlier.first().unwrap_or(turn);
        let commits = match direction {
            Direction::Undo => Commits::since_start_of(settings, db, &first.key, &steps)?,
            Direction::Redo => Commits::default(),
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
                group: earlier.iter().map(|row| row.id).collect(),
                was_cut_short: false,
                lost: 0,
                safe: Moves::new(),
                risky: Moves::new(),
                merged: HashSet::new(),
                output_folders: output_folders(settings, db, &steps)?,
            },
            had_effect: false,
            is_in_files: false,
            commits,
            reasons: Vec::new(),
            lost: Vec::new(),
            made_by_commands: Vec::new(),
            unrestored_output: Vec::new(),
            kept_output: Vec::new(),
        };
        planner.take_unfinished(&mut steps)?;
        planner.take_repositories(&mut steps);
        for database in database::take(db, &mut steps)? {
            planner.add_database(database);
        }
        for (path, steps) in steps {
            planner.add_path(path, steps)?;
        }
        planner.add_losses();
        planner.add_output_notes();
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
        self.plan.was_cut_short = !pending.is_empty();
        if self.plan.was_cut_short {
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
        // One that the turn made and then removed stays gone.
        let mut temporary = HashSet::new();
        for (path, steps) in steps.iter() {
            let was_absent = steps
                .first()
                .is_some_and(|(_, step)| step.before == State::Absent);
            if was_absent && path.ends_with(".git") {
                temporary.insert(path.clone());
            }
        }
        dot_git::leave_out(steps, |dot_git| temporary.contains(dot_git));
    }

    fn add_database(&mut self, database: Database) {
        let Database {
            main,
            verdict,
            is_output,
        } = database;
        let (mut moves, objection) = match verdict {
            Verdict::Unchanged => return,
            Verdict::LeftInPlace => {
                self.note(&main, LEFT_IN_PLACE);
                return;
            }
            Verdict::Lost if is_output => {
                self.unrestored_output.push(main);
                return;
            }
            Verdict::Lost => {
                self.had_effect = true;
                self.lost.push(main);
                return;
            }
            Verdict::Revert(moves, objection) => (moves, objection),
        };
        self.had_effect |= !is_output;
        moves.retain(|_, step| !step.before.matches(&step.after));
        if moves.keys().all(|path| database::is_index(path)) {
            return;
        }
        let is_committed = moves
            .iter()
            .any(|(path, step)| self.commits.are_reverted_by(path, step));
        let Some(reason) = objection.or(is_committed.then_some(COMMITTED)) else {
            self.is_in_files = true;
            self.plan.safe.append(&mut moves);
            return;
        };
        if is_output {
            self.kept_output.push(main);
        } else {
            self.reasons.push((
                main,
                format!("{reason}; its files are reverted only together"),
            ));
        }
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
        if removed_generated(&steps) {
            if path.symlink_metadata().is_err() {
                self.unrestored_output.push(path);
            }
            return Ok(());
        }
        let is_output = revert::are_output(&steps);
        self.had_effect |= !is_output && revert::have_effect(&steps);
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
        let is_as_left = left == reverted.now.content();
        self.is_in_files |= is_as_left && left.is_some();

        let mut objection = reverted.objection();
        if is_output && reverted.conflict.is_none() && reverted.doubt == Doubt::Unnamed {
            // Builds are slow and name nothing, yet one may have overwritten a file that was written by hand.
            objection = None;
        }
        let step = Step {
            // A file that replaced the turn's may be a hard link to any other.
            is_same_file: reverted.is_same_file && (is_as_left || objection.is_none()),
            is_output,
            ..Step::new(reverted.now, reverted.target)
        };
        // That a file is committed matters more than who may have saved it.
        let is_only_in_doubt = reverted.conflict.is_none() && reverted.doubt == Doubt::Unnamed;
        if (objection.is_none() || is_only_in_doubt) && self.commits.are_reverted_by(&path, &step) {
            objection = Some(COMMITTED);
        }
        if let Some(reason) = objection {
            return self.add_objection(path, step, reason);
        }

        if !is_output
            && reverted.doubt != Doubt::Unnamed
            && let Some(reason) = reverted.doubt.reason()
        {
            self.note(&path, reason);
        }
        if reverted.is_merged {
            self.plan.merged.insert(path.clone());
        }
        if is_commands_work && step.before.content().is_some() && step.after == State::Absent {
            self.made_by_commands.push(path.clone());
        }
        self.plan.safe.insert(path, step);
        Ok(())
    }

    /// Keeps a move back until the user overwrites. They are asked about it, unless it is in build output.
    fn add_objection(&mut self, path: PathBuf, step: Step, reason: &str) -> Result<()> {
        if step.is_output {
            self.kept_output.push(path.clone());
        } else {
            let preview = revert::preview(self.db, &path, &step.before, &step.after)?;
            self.reasons
                .push((path.clone(), format!("{reason}{preview}")));
        }
        self.add_risky(path, step);
        Ok(())
    }

    fn add_output_notes(&mut self) {
        let unrestored = std::mem::take(&mut self.unrestored_output);
        self.note_by_output_folder(
            unrestored,
            "not restored, because it is build output or a cache",
        );
        let kept = std::mem::take(&mut self.kept_output);
        self.note_by_output_folder(
            kept,
            "left as it is, because it is build output that may have changed since",
        );
    }

    fn note_by_output_folder(&mut self, paths: Vec<PathBuf>, text: &str) {
        let mut by_folder = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
        for path in paths {
            let folder = self.plan.output_folders.get(&path).unwrap_or(&path);
            by_folder.entry(folder.clone()).or_default().push(path);
        }
        for (folder, paths) in by_folder {
            if paths.len() > MAX_OUTPUT_NAMED {
                self.note(
                    &folder,
                    &format!("each of {} paths in it is {text}", paths.len()),
                );
                continue;
            }
            for path in paths {
                self.note(&path, text);
            }
        }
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

    /// Fits the moves together, and checks that every saved copy which they need is whole.
    fn finish(&mut self) -> Result<()> {
        let mut moves = self.plan.safe.clone();
        let mut reasons = std::mem::take(&mut self.reasons);
        for (path, reason) in arrange(self.db, &mut moves, false)? {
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
        let is_idle = plan.files.is_empty() && plan.overlaps.is_empty() && !plan.was_cut_short;
        plan.is_moot = is_idle && (self.had_effect || plan.notes.is_empty());
        Ok(())
    }
}

/// Whether the steps begin by removing something that a tool made and that has no copy.
fn removed_generated(steps: &[(i64, Step)]) -> bool {
    steps
        .first()
        .is_some_and(|(_, step)| step.doubt == Doubt::Generated)
}

/// For each path in build output, the outermost ignored folder around it, by which the user knows that output.
fn output_folders(
    settings: &Settings,
    db: &Db,
    steps: &Steps,
) -> Result<HashMap<PathBuf, PathBuf>> {
    let mut is_ignored = HashMap::new();
    let mut folders = HashMap::new();
    for (path, own) in steps {
        if !revert::are_output(own) && !removed_generated(own) {
            continue;
        }
        let mut outermost = path.as_path();
        for folder in path.ancestors().skip(1) {
            let Ok(relative) = folder.strip_prefix(&settings.root) else {
                break;
            };
            if !is_ignored.contains_key(folder) {
                // A folder that was removed is no longer in the catalog.
                let was_output = steps
                    .get(folder)
                    .is_some_and(|steps| revert::are_output(steps));
                let coverage = db
                    .entry(relative)?
                    .map_or(Coverage::Whole, |entry| entry.coverage);
                is_ignored.insert(folder, was_output || coverage != Coverage::Whole);
            }
            if is_ignored[folder] {
                outermost = folder;
            }
        }
        folders.insert(path.clone(), outermost.to_owned());
    }
    Ok(folders)
}
