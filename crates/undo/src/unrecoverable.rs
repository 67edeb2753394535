//! What undo could not bring back, and a sandboxed command must therefore be kept from changing.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use crate::catalog::Entry;
use crate::db::Db;
use crate::error::Result;
use crate::stamp::{was_created_since, write_stamp};
use crate::state::{State, decode, path_of};
use crate::{Settings, database, dot_git};

/// Each path costs the sandbox a mount. Past this many, an ignored folder stands for those in it.
const MAX_IN_IGNORED_FOLDER: usize = 32;
/// The same for any other folder, whose covered files then become unwritable too.
const MAX_IN_FOLDER: usize = 500;

/// Chooses among the catalog's `candidates`. The result has real paths, sorted, of which none lies in another.
///
/// What the turn with this `key` made since `began` is left out.
pub(crate) fn list(
    settings: &Settings,
    db: &Db,
    mut candidates: Vec<(PathBuf, Entry)>,
    key: &str,
    began: i64,
) -> Result<Vec<PathBuf>> {
    // The sandbox protects the project's own repository in any case.
    candidates.retain(|(path, _)| {
        !path.starts_with(".git") && !settings.excludes(&settings.root.join(path))
    });
    if candidates.is_empty() {
        return Ok(Vec::new());
    }

    let uncovered_by_turn = uncovered_by_turn(db, key)?;
    let mut groups = BTreeMap::<Group, Vec<PathBuf>>::new();
    let mut group_of_folder = HashMap::new();
    for (relative, entry) in &candidates {
        let folder = relative.parent().unwrap_or(relative);
        if !group_of_folder.contains_key(folder) {
            group_of_folder.insert(folder, group_of(db, folder)?);
        }
        let Some(group) = &group_of_folder[folder] else {
            continue;
        };
        // In build output, snapshots have picked out the files that may be the user's.
        if group.is_output && !(entry.coverage.is_output() && entry.is_unrecoverable_file()) {
            continue;
        }
        let dot_git = dot_git::enclosing(relative);
        let path = settings.root.join(dot_git.unwrap_or(relative));
        let is_turns_own = match uncovered_by_turn.get(&path) {
            // It may have been moved here.
            Some(State::Absent) => path
                .symlink_metadata()
                .is_ok_and(|meta| was_created_since(&meta, began) == Some(true)),
            Some(_) => true,
            None => false,
        };
        let is_dependency =
            group.is_ignored && dot_git == Some(relative) && is_fetched_repository(&path, entry);
        if !is_turns_own && !is_dependency {
            groups.entry(group.clone()).or_default().push(path);
        }
    }

    let mut found = Vec::new();
    for (group, paths) in groups {
        let limit = if group.is_ignored {
            MAX_IN_IGNORED_FOLDER
        } else {
            MAX_IN_FOLDER
        };
        if paths.len() > limit {
            found.push(settings.root.join(group.folder).components().collect());
            continue;
        }
        for path in paths {
            found.extend(rest_of_database(&path));
            found.push(path);
        }
    }
    found.sort();
    found.dedup_by(|later, kept| later.starts_with(kept));
    Ok(found)
}

/// The folder that stands for its protected paths if they are too many.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    folder: PathBuf,
    is_ignored: bool,
    is_output: bool,
}

/// `None` in a folder that stays writable, or is protected whole.
fn group_of(db: &Db, folder: &Path) -> Result<Option<Group>> {
    let mut group = Group {
        folder: folder.to_owned(),
        is_ignored: false,
        is_output: false,
    };
    for ancestor in folder.ancestors() {
        let Some(Entry { coverage, .. }) = db.entry(ancestor)? else {
            continue;
        };
        if coverage.is_committed_only() {
            return Ok(None);
        }
        group.is_output |= coverage.is_output();
        if coverage.is_ignored_data() && !group.is_output {
            group.folder = ancestor.to_owned();
            group.is_ignored = true;
        }
    }
    Ok(Some(group))
}

/// Whether a `.git` in an ignored folder holds nobody's work, like those that CMake fetches into `_deps`.
fn is_fetched_repository(dot_git: &Path, entry: &Entry) -> bool {
    let is_as_a_command_left_it = entry.origin.is_command()
        && dot_git
            .symlink_metadata()
            .is_ok_and(|meta| write_stamp(&meta) == entry.stamp);
    let has_copy = entry.state.is_folder();
    is_as_a_command_left_it || has_copy && dot_git::is_untouched_clone(dot_git)
}

/// The paths that the turn made, or enlarged past what is copied, each with the state that undo has from before.
fn uncovered_by_turn(db: &Db, key: &str) -> Result<HashMap<PathBuf, State>> {
    // x'3fffff' is an uncovered state, and x'2dffff' an absent one.
    let sql = "SELECT path, before FROM steps WHERE turn = ? AND before <> x'3fffff'
               AND (after = x'3fffff' OR before = x'2dffff' AND substr(path, -5) = CAST('/.git' AS BLOB))";
    db.rows(sql, [db.find_turn(key)?], |row| {
        Ok((path_of(&row.get::<_, Vec<u8>>(0)?), decode(row, 1)?))
    })
}

/// If `path` is part of a database, all the parts that hold data. Copies of only some would restore nothing.
fn rest_of_database(path: &Path) -> Vec<PathBuf> {
    let main = database::main_file(path);
    let mut parts = Vec::from(database::companions(&main));
    parts.retain(|part| !database::is_index(part) && part.metadata().is_ok_and(|it| it.len() > 0));
    if parts.is_empty() || !database::is_part_of_one(&main) {
        return Vec::new();
    }
    parts.push(main);
    parts
}
