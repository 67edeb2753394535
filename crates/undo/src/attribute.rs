//! Decides whose work a difference is. With no command running it is the user's, and leaves no step.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::db::Db;
use crate::error::Result;
use crate::history::{Doubt, Kind, Step};
use crate::state::{State, bytes_of, path_of};
use crate::survey::{CLOCK_TICK, Difference, nanos};
use crate::{Settings, database, dot_git, git};

/// The turn that answers for changes since the last snapshot.
pub(crate) struct Suspect {
    key: String,
    label: String,
    owner: i64,
    turn_began: i64,
    position: i64,
    doubt: Doubt,
    /// The paths that its running commands name.
    named: HashSet<PathBuf>,
    /// Whether they began so lately that the user can hardly have saved a file since.
    is_quick: bool,
}

/// Notes when a command began and which real paths it names, for whichever process takes the next snapshot.
pub(crate) fn note_command(db: &Db, command: i64, named: &[PathBuf]) -> Result<()> {
    let mut note = nanos(SystemTime::now()).to_be_bytes().to_vec();
    for path in named {
        note.extend(bytes_of(path));
        note.push(0);
    }
    db.set(&format!("command:{command}"), note)
}

impl Suspect {
    fn read_notes(&mut self, settings: &Settings, db: &Db) -> Result<()> {
        let sql = "SELECT value FROM commands LEFT JOIN meta ON name = 'command:' || id
                   WHERE key = ? AND owner = ? AND NOT detached";
        let notes: Vec<Option<Vec<u8>>> =
            db.rows(sql, (&self.key, self.owner), |row| row.get(0))?;
        let now = nanos(SystemTime::now());
        for note in &notes {
            let Some((began, named)) = note.as_deref().and_then(<[u8]>::split_first_chunk) else {
                self.is_quick = false;
                continue;
            };
            let age = u128::try_from(now - i64::from_be_bytes(*began));
            self.is_quick &= age.is_ok_and(|age| age < settings.quick_command.as_nanos());
            self.named
                .extend(named.split(|&byte| byte == 0).map(path_of));
        }
        Ok(())
    }

    /// Naming a folder is no claim on the files in it, as `pytest tests` shows, unless the command made the folder.
    fn doubt_about(&self, path: &Path, new_folders: &HashSet<PathBuf>) -> Doubt {
        let is_named = |place: &Path| {
            self.named.contains(place) && (place == path || new_folders.contains(place))
        };
        match self.doubt {
            Doubt::None if !self.is_quick && !path.ancestors().any(is_named) => Doubt::Unnamed,
            doubt => doubt,
        }
    }
}

/// The latest command in the foreground, failing that the latest of any kind.
pub(crate) fn suspect(settings: &Settings, db: &Db) -> Result<Option<Suspect>> {
    let sql =
        "SELECT key, label, owner, turn_began, detached, max(position) AS latest FROM commands
               GROUP BY key, owner, detached ORDER BY latest DESC";
    let mut all: Vec<_> = db.rows(sql, (), |row| {
        let (owner, detached) = (row.get(2)?, row.get(4)?);
        let doubt = match db.is_alive(owner) {
            false => Doubt::Killed,
            true if detached => Doubt::Background,
            true => Doubt::None,
        };
        Ok(Suspect {
            key: row.get(0)?,
            label: row.get(1)?,
            owner,
            turn_began: row.get(3)?,
            position: row.get(5)?,
            doubt,
            named: HashSet::new(),
            is_quick: true,
        })
    })?;
    all.sort_by_key(|suspect| suspect.doubt as u8);
    if all.get(1).is_some_and(|second| second.doubt == Doubt::None) {
        all[0].doubt = Doubt::OtherConversation;
    }
    let Some(mut suspect) = all.into_iter().next() else {
        return Ok(None);
    };
    suspect.read_notes(settings, db)?;
    Ok(Some(suspect))
}

/// The covered files that changed or left their paths in one turn. A snapshot that overlaps a rename can see the old
/// name go, and only the next one see the new name.
#[derive(Default)]
pub(crate) struct Departed {
    turn_began: i64,
    inodes: HashSet<i64>,
}

/// Turns differences into steps, leaving out the part of each that announced edits explain.
pub(crate) fn charge(
    settings: &Settings,
    db: &Db,
    suspect: &Suspect,
    departed: &mut Departed,
    mut differences: Vec<Difference>,
) -> Result<()> {
    let mut edits = db.steps_since(db.get("scanned_seq")?, Kind::Edit)?;
    // A command may have changed an edited file before the edit and changed it back after.
    let differing: HashSet<_> = differences
        .iter()
        .map(|difference| difference.path.clone())
        .collect();
    for path in edits
        .keys()
        .filter_map(|path| path.strip_prefix(&settings.root).ok())
    {
        if !differing.contains(path)
            && let Some(entry) = db.covered_entry(path)?
        {
            differences.push(Difference {
                new: entry.clone(),
                ..Difference::gone(path.to_owned(), entry)
            });
        }
    }
    if departed.turn_began != suspect.turn_began {
        *departed = Departed {
            turn_began: suspect.turn_began,
            inodes: HashSet::new(),
        };
    }
    departed
        .inodes
        .extend(differences.iter().map(|difference| difference.old.inode));
    let removed = differences
        .iter()
        .filter(|d| d.path.ends_with(".git") && d.new.state == State::Absent);
    let removed_repositories: HashSet<_> =
        removed.map(|difference| difference.path.clone()).collect();
    let mut new_folders = HashSet::new();
    for Difference { path, old, new, .. } in &differences {
        if new.state.is_folder() && !old.state.is_folder() {
            new_folders.insert(settings.root.join(path));
        }
    }
    let mut found = Vec::new();
    for Difference {
        path,
        old,
        new,
        adopted,
        spoiled,
        born,
        ..
    } in differences
    {
        let is_gits_own = dot_git::enclosing(&path)
            .is_some_and(|dot_git| !removed_repositories.contains(dot_git));
        let appeared = old.state == State::Absent && new.state != State::Absent;
        let is_nested_repository =
            dot_git::enclosing(&path) == Some(&path) && path != Path::new(".git");
        // Noted so that the turn's later commands may change it, and so that undo can say that it stays.
        let is_new_and_precious =
            appeared && (is_nested_repository || !is_gits_own && new.is_unrecoverable());
        if spoiled && !is_gits_own && !edits.contains_key(&settings.root.join(&path)) {
            found.push((
                None,
                settings.root.join(path),
                Step::new(State::Uncovered, new.state).with(suspect.doubt),
            ));
            continue;
        }
        let is_untracked = appeared && new.state == State::Uncovered || is_gits_own;
        if adopted && new.state != State::Absent || is_untracked && !is_new_and_precious {
            continue;
        }
        let path = settings.root.join(path);
        let is_same_file = old.inode != 0 && old.inode == new.inode;
        let doubt = if old.state == State::Uncovered
            && !old.is_unrecoverable()
            && !path.ends_with(".git")
        {
            Doubt::Generated
        } else if new.state.is_folder() {
            // Only an empty folder is ever removed, so reverting one loses nothing.
            suspect.doubt
        } else {
            suspect.doubt_about(&path, &new_folders)
        };
        let mut states = vec![old.state];
        let mut gap = |seq, states: &[State], after: State, doubt| {
            // An edit that never happened leaves the state from before it.
            if let Some(before) = states
                .last()
                .filter(|_| !states.iter().any(|state| state.matches(&after)))
            {
                found.push((
                    seq,
                    path.clone(),
                    Step::new(before.clone(), after)
                        .with(doubt)
                        .on_same_file(is_same_file),
                ));
            }
        };
        for (seq, edit) in edits.remove(&path).unwrap_or_default() {
            gap(Some(seq - 1), &states, edit.before.clone(), doubt);
            states = vec![edit.before, edit.after];
        }
        let moved_in = born.is_some_and(|born| born < suspect.turn_began - CLOCK_TICK)
            && !departed.inodes.contains(&new.inode);
        gap(
            None,
            &states,
            new.state,
            if moved_in { Doubt::MovedIn } else { doubt },
        );
    }
    if found.is_empty() {
        return Ok(());
    }
    for (path, state) in unchanged_database_parts(
        settings,
        db,
        found.iter().map(|(_, path, _)| path).collect(),
    )? {
        found.push((
            None,
            path,
            Step::new(state.clone(), state).on_same_file(true),
        ));
    }
    let turn = db.open_turn(
        &suspect.key,
        &suspect.label,
        suspect.owner,
        suspect.position,
    )?;
    for (seq, path, step) in &found {
        db.put_step(
            seq.map_or_else(|| db.next_seq(), Ok)?,
            turn,
            Kind::Command,
            path,
            step,
        )?;
    }
    // From here on the steps do not depend on what git keeps.
    git::fetch(
        settings,
        db,
        found
            .iter()
            .flat_map(|(_, _, step)| [step.before.content(), step.after.content()])
            .flatten(),
    )
}

/// The other files of the databases that `changed` paths may belong to. Undo must know what they were at the time.
fn unchanged_database_parts(
    settings: &Settings,
    db: &Db,
    changed: HashSet<&PathBuf>,
) -> Result<Vec<(PathBuf, State)>> {
    let state_of = |path: &Path| -> Result<Option<State>> {
        let entry = db.entry(path.strip_prefix(&settings.root).unwrap_or(path))?;
        Ok(entry.map(|entry| entry.state))
    };
    let mains: HashSet<_> = changed
        .iter()
        .map(|path| database::main_file(path))
        .collect();
    let mut parts = Vec::new();
    for main in mains {
        for path in database::companions(&main) {
            if !changed.contains(&path)
                && let Some(state) = state_of(&path)?
            {
                parts.push((path, state));
            }
        }
        if !changed.contains(&main)
            && let Some(state @ State::File(..)) = state_of(&main)?
        {
            parts.push((main, state));
        }
    }
    Ok(parts)
}

/// Ends a snapshot: edits so far are accounted for, and so are the commands of dead processes.
pub(crate) fn settle(db: &Db) -> Result<()> {
    let owners: Vec<i64> = db.rows("SELECT DISTINCT owner FROM commands", (), |row| row.get(0))?;
    for owner in owners.into_iter().filter(|&owner| !db.is_alive(owner)) {
        db.run("DELETE FROM commands WHERE owner = ?", [owner])?;
    }
    let sql = "DELETE FROM meta WHERE name > 'command:' AND name < 'command;'
               AND CAST(substr(name, 9) AS INTEGER) NOT IN (SELECT id FROM commands)";
    db.run(sql, ())?;
    db.set("scanned_seq", db.get::<i64>("seq")?)
}
