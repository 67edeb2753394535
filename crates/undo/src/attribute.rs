//! Turns the differences that appeared while commands ran into steps of their turn.
//!
//! With no command running, a difference is the user's and leaves no step.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use consort_common::placeholder;

use crate::author::Author;
use crate::compare::Difference;
use crate::db::Db;
use crate::error::Result;
use crate::history::{Doubt, Kind, Step, Steps};
use crate::ignored::has_build_marker;
use crate::state::State;
use crate::{Settings, database, dot_git, git};

/// The copied files that changed or left their paths in one turn. A snapshot that overlaps a rename can see the old
/// name go, and only the next one see the new name.
#[derive(Default)]
pub(crate) struct Departed {
    turn_began: i64,
    inodes: HashSet<i64>,
}

impl Departed {
    fn add(&mut self, turn_began: i64, differences: &[Difference]) {
        if self.turn_began != turn_began {
            self.turn_began = turn_began;
            self.inodes.clear();
        }
        for Difference { old, .. } in differences {
            if old.state.content().is_some() {
                self.inodes.insert(old.inode);
            }
        }
    }
}

/// Records `differences` as the author's steps, leaving out the part of each that announced edits explain.
pub(crate) fn record(
    settings: &Settings,
    db: &Db,
    author: &Author,
    departed: &mut Departed,
    mut differences: Vec<Difference>,
) -> Result<()> {
    let edits = db.steps_since(db.get("scanned_seq")?, Kind::Edit)?;
    add_edited_paths(settings, db, &edits, &mut differences)?;
    departed.add(author.turn_began, &differences);

    let mut attribution = Attribution::new(settings, author, departed, edits, &differences);
    for difference in differences {
        attribution.add(difference);
    }
    let mut found = attribution.found;
    if found.is_empty() {
        return Ok(());
    }
    found.extend(unchanged_database_parts(settings, db, &found)?);

    let turn = db.open_turn(&author.key, &author.label, author.owner, author.position)?;
    for Found { seq, path, step } in &found {
        let seq = match seq {
            Some(seq) => *seq,
            None => db.next_seq()?,
        };
        db.put_step(seq, turn, Kind::Command, path, step)?;
    }
    // From here on the steps do not depend on what git keeps.
    git::fetch(
        settings,
        db,
        found.iter().flat_map(|found| found.step.ids()),
    )
}

/// An edited file that looks unchanged is still examined: a command may have changed it before the edit, and back after.
fn add_edited_paths(
    settings: &Settings,
    db: &Db,
    edits: &Steps,
    differences: &mut Vec<Difference>,
) -> Result<()> {
    let differing: HashSet<_> = differences.iter().map(|it| it.path.clone()).collect();
    for path in edits.keys() {
        if let Ok(path) = path.strip_prefix(&settings.root)
            && !differing.contains(path)
            && let Some(entry) = db.covered_entry(path)?
        {
            differences.push(Difference::new(path.to_owned(), entry.clone(), entry));
        }
    }
    Ok(())
}

/// A step that has yet to be stored.
struct Found {
    /// Set if it came before an edit. Otherwise it comes after all steps so far.
    seq: Option<i64>,
    path: PathBuf,
    step: Step,
}

/// How undo treats a change.
#[derive(PartialEq)]
enum Treatment {
    Ordinary,
    /// It is reverted if that needs no question, and is otherwise left alone.
    Output,
    /// A tool made or remade its own file, which undo has no reason to take back.
    Rebuilt,
}

struct Attribution<'a> {
    settings: &'a Settings,
    author: &'a Author,
    departed: &'a Departed,
    /// The edits since the last snapshot that no difference has been matched with yet.
    edits: Steps,
    /// Relative to the project.
    removed_repositories: HashSet<PathBuf>,
    /// Real paths.
    new_folders: HashSet<PathBuf>,
    /// The folders of build output that have gained a file, relative to the project.
    grown_output: HashSet<PathBuf>,
    found: Vec<Found>,
}

impl<'a> Attribution<'a> {
    fn new(
        settings: &'a Settings,
        author: &'a Author,
        departed: &'a Departed,
        edits: Steps,
        differences: &[Difference],
    ) -> Self {
        let mut removed_repositories = HashSet::new();
        let mut new_folders = HashSet::new();
        let mut grown_output = HashSet::new();
        for Difference { path, old, new, .. } in differences {
            if path.ends_with(".git") && new.state == State::Absent {
                removed_repositories.insert(path.clone());
            }
            if new.state.is_folder() && !old.state.is_folder() {
                new_folders.insert(settings.root.join(path));
            }
            if old.state == State::Absent && new.coverage.is_output() {
                grown_output.extend(path.parent().map(Path::to_owned));
            }
        }
        Self {
            settings,
            author,
            departed,
            edits,
            removed_repositories,
            new_folders,
            grown_output,
            found: Vec::new(),
        }
    }

    fn add(&mut self, difference: Difference) {
        let path = self.settings.root.join(&difference.path);
        let edits = self.edits.remove(&path).unwrap_or_default();
        if difference.lost_content && edits.is_empty() && !self.is_gits_own(&difference.path) {
            let step = Step::new(State::Uncovered, difference.new.state).with(self.author.doubt);
            self.found.push(Found {
                seq: None,
                path,
                step,
            });
            return;
        }
        if !self.is_worth_a_step(&difference) {
            return;
        }
        let doubt = self.author.doubt_about(&path, &self.new_folders);
        let mut treatment = treatment(&path, &difference, doubt);
        if treatment == Treatment::Output && self.is_rewritten_by_build(&path, &difference) {
            treatment = Treatment::Rebuilt;
        }
        if treatment == Treatment::Rebuilt && edits.is_empty() {
            return;
        }

        let Difference {
            old,
            new,
            is_old_arrival,
            ..
        } = difference;
        let is_gits_folder = path.ends_with(".git");
        let was_generated = old.state == State::Uncovered
            && (old.origin.is_known() || !old.is_unrecoverable() && !is_gits_folder);
        let doubt = if was_generated {
            Doubt::Generated
        } else if new.state.is_folder() {
            // Only an empty folder is ever removed, so reverting one loses nothing.
            self.author.doubt
        } else {
            doubt
        };
        let template = Step {
            doubt,
            is_same_file: old.state.content().is_some()
                && new.state.content().is_some()
                && old.inode == new.inode,
            is_output: treatment != Treatment::Ordinary,
            ..Step::new(State::Absent, State::Absent)
        };
        // An edit may never have happened, so the file can be in either of its states.
        let mut possible = vec![old.state];
        for (seq, edit) in edits {
            self.add_gap(
                Some(seq - 1),
                &path,
                &possible,
                Step {
                    after: edit.before.clone(),
                    ..template.clone()
                },
            );
            possible = vec![edit.before, edit.after];
        }
        let is_moved_in = is_old_arrival && !self.departed.inodes.contains(&new.inode);
        let doubt = if is_moved_in { Doubt::MovedIn } else { doubt };
        self.add_gap(
            None,
            &path,
            &possible,
            Step {
                after: new.state,
                doubt,
                ..template
            },
        );
    }

    /// Whether a build tool has overwritten this file in its own folder, and added others beside it. Those stay, so
    /// taking this one back would leave a state that the tool never wrote. CMake would then miss changes to headers.
    fn is_rewritten_by_build(&self, path: &Path, difference: &Difference) -> bool {
        let mut folders = difference.path.ancestors().skip(1);
        difference.new.state != State::Absent
            && difference
                .path
                .parent()
                .is_some_and(|folder| self.grown_output.contains(folder))
            && !self.author.names(path)
            && !database::is_part_of_one(path)
            && folders.any(|folder| has_build_marker(&self.settings.root.join(folder)))
    }

    /// Adds `step`, starting from the last of the `possible` states, unless one of those already is its result.
    fn add_gap(&mut self, seq: Option<i64>, path: &Path, possible: &[State], step: Step) {
        if let Some(before) = possible.last()
            && !possible.iter().any(|state| state.matches(&step.after))
        {
            let step = Step {
                before: before.clone(),
                ..step
            };
            self.found.push(Found {
                seq,
                path: path.to_owned(),
                step,
            });
        }
    }

    /// Whether the path lies in a `.git` that still exists, which undo never changes.
    fn is_gits_own(&self, path: &Path) -> bool {
        dot_git::enclosing(path).is_some_and(|dot_git| !self.removed_repositories.contains(dot_git))
    }

    fn is_worth_a_step(&self, difference: &Difference) -> bool {
        let Difference { path, old, new, .. } = difference;
        if difference.is_newly_covered && new.state != State::Absent {
            return false;
        }
        if only_concerns_a_placeholder(&old.state, &new.state) {
            return false;
        }
        // A new protected path gets a step, so that the turn's later commands may change it and undo can say that it stays.
        let has_appeared = old.state == State::Absent && new.state != State::Absent;
        if self.is_gits_own(path) {
            let is_nested_repository =
                dot_git::enclosing(path) == Some(path) && path != Path::new(".git");
            return has_appeared && is_nested_repository && !new.origin.is_known();
        }
        let is_new_without_copy = has_appeared && new.state == State::Uncovered;
        !is_new_without_copy || new.is_unrecoverable()
    }
}

/// The sandbox's placeholders are nobody's change, and removing one would lift a running job's protection.
fn only_concerns_a_placeholder(old: &State, new: &State) -> bool {
    let has_come = *old == State::Absent && is_placeholder(new);
    // It becomes an ordinary folder if the user has put something in it.
    let has_gone = is_placeholder(old) && (*new == State::Absent || new.is_folder());
    has_come || has_gone
}

fn is_placeholder(state: &State) -> bool {
    match state {
        State::Folder(Some(mode)) => placeholder::is_its_mode(u32::from(*mode)),
        State::Link(target) => target == Path::new(placeholder::TARGET),
        _ => false,
    }
}

fn treatment(path: &Path, difference: &Difference, doubt: Doubt) -> Treatment {
    let Difference { old, new, .. } = difference;
    let is_in_doubt = doubt != Doubt::None;
    let is_output = old.coverage.is_output() || new.coverage.is_output();
    let is_commands_own = old.origin.is_command() || new.origin.is_command();
    let is_generated = is_output || is_in_doubt && is_commands_own;
    if !is_generated || dot_git::enclosing(&difference.path).is_some() {
        return Treatment::Ordinary;
    }
    // Every change to a database is recorded, or undo could put an old log beside a newer file.
    if database::is_part_of_one(path) {
        return if is_output {
            Treatment::Output
        } else {
            Treatment::Ordinary
        };
    }
    // However quick the tool was: taking back only the copied part of a new cache would leave it without its tag.
    if is_output && old.state == State::Absent && new.origin.is_command() {
        return Treatment::Rebuilt;
    }
    let is_rebuilt = match (&old.state, &new.state) {
        (State::Absent | State::Uncovered, _) => true,
        // A file that the user saved during a command can pass for the command's, so its removal is always recorded.
        (_, State::Absent) => false,
        _ => is_output && old.origin.is_command(),
    };
    if is_in_doubt && is_rebuilt {
        Treatment::Rebuilt
    } else {
        Treatment::Output
    }
}

/// Steps that change nothing, for the other files of the databases that were changed. Undo must know what they were.
fn unchanged_database_parts(settings: &Settings, db: &Db, found: &[Found]) -> Result<Vec<Found>> {
    let changed: HashSet<_> = found.iter().map(|found| &found.path).collect();
    let mains: HashSet<_> = changed
        .iter()
        .map(|path| database::main_file(path))
        .collect();
    let mut parts = Vec::new();
    for main in mains {
        for path in database::companions(&main)
            .into_iter()
            .chain([main.clone()])
        {
            if !changed.contains(&path)
                && let Some(entry) = db.entry(path.strip_prefix(&settings.root).unwrap_or(&path))?
                && (path != main || entry.state.content().is_some())
            {
                let step = Step::new(entry.state.clone(), entry.state).on_same_file(true);
                parts.push(Found {
                    seq: None,
                    path,
                    step,
                });
            }
        }
    }
    Ok(parts)
}
