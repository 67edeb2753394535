//! Decides whose work a difference is. With no command running it is the user's, and leaves no step.

use std::collections::HashSet;

use crate::db::Db;
use crate::error::Result;
use crate::history::{Doubt, Kind, Step};
use crate::state::State;
use crate::survey::{CLOCK_TICK, Difference};
use crate::{Settings, dot_git, git};

/// The turn that answers for changes since the last snapshot.
pub(crate) struct Suspect {
    key: String,
    label: String,
    owner: i64,
    turn_began: i64,
    position: i64,
    doubt: Doubt,
}

/// The latest command in the foreground, failing that the latest of any kind.
pub(crate) fn suspect(db: &Db) -> Result<Option<Suspect>> {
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
        })
    })?;
    all.sort_by_key(|suspect| suspect.doubt as u8);
    if all.get(1).is_some_and(|second| second.doubt == Doubt::None) {
        all[0].doubt = Doubt::OtherConversation;
    }
    Ok(all.into_iter().next())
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
        let appeared_uncovered = old.state == State::Absent && new.state == State::Uncovered;
        if spoiled && !is_gits_own && !edits.contains_key(&settings.root.join(&path)) {
            found.push((
                None,
                settings.root.join(path),
                Step::new(State::Uncovered, new.state).with(suspect.doubt),
            ));
            continue;
        }
        if adopted && new.state != State::Absent || appeared_uncovered || is_gits_own {
            continue;
        }
        let path = settings.root.join(path);
        let is_same_file = old.inode != 0 && old.inode == new.inode;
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
            gap(Some(seq - 1), &states, edit.before.clone(), suspect.doubt);
            states = vec![edit.before, edit.after];
        }
        let moved_in = born.is_some_and(|born| born < suspect.turn_began - CLOCK_TICK)
            && !departed.inodes.contains(&new.inode);
        gap(
            None,
            &states,
            new.state,
            if moved_in {
                Doubt::MovedIn
            } else {
                suspect.doubt
            },
        );
    }
    if found.is_empty() {
        return Ok(());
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

/// Ends a snapshot: edits so far are accounted for, and so are the commands of dead processes.
pub(crate) fn settle(db: &Db) -> Result<()> {
    let owners: Vec<i64> = db.rows("SELECT DISTINCT owner FROM commands", (), |row| row.get(0))?;
    for owner in owners.into_iter().filter(|&owner| !db.is_alive(owner)) {
        db.run("DELETE FROM commands WHERE owner = ?", [owner])?;
    }
    db.set("scanned_seq", db.get::<i64>("seq")?)
}
