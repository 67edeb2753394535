//! What undo could not bring back, and a sandboxed command must therefore be kept from changing.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use crate::catalog::path_in;
use crate::db::Db;
use crate::error::Result;
use crate::state::{State, decode, path_of};
use crate::survey::{CLOCK_TICK, nanos};
use crate::{Settings, database, dot_git};

/// A file with no copy that is not generated, a folder that is too large to list, or a `.git`.
const CANDIDATE: &str = "(state = x'3fffff' AND stamp <> 0) OR ignored = 4 OR name = x'2e676974'";
/// Each path costs the sandbox a mount. Past this many, an ignored folder stands for those in it.
const MAX_IN_IGNORED_FOLDER: usize = 32;
/// The same for any other folder, whose covered files then become unwritable too.
const MAX_IN_FOLDER: usize = 500;

/// Real paths, sorted, of which none lies in another. What the turn with this `key` made since `began` is left out.
pub(crate) fn list(settings: &Settings, db: &Db, key: &str, began: i64) -> Result<Vec<PathBuf>> {
    db.run(
        &format!(
            "CREATE INDEX IF NOT EXISTS unrecoverable ON catalog (folder, name) WHERE {CANDIDATE}"
        ),
        (),
    )?;
    let sql =
        format!("SELECT folder, name FROM catalog INDEXED BY unrecoverable WHERE {CANDIDATE}");
    let mut candidates: Vec<PathBuf> = db.rows(&sql, (), path_in)?;
    // The sandbox protects the project's own repository in any case.
    candidates
        .retain(|path| !path.starts_with(".git") && !settings.excludes(&settings.root.join(path)));
    if candidates.is_empty() {
        return Ok(candidates);
    }

    let uncovered_by_turn = uncovered_by_turn(db, key)?;
    let mut groups = BTreeMap::<Group, Vec<PathBuf>>::new();
    let mut group_of_folder = HashMap::new();
    for relative in &candidates {
        let path = settings
            .root
            .join(dot_git::enclosing(relative).unwrap_or(relative));
        let is_turns_own = match uncovered_by_turn.get(&path) {
            // It may have been moved here.
            Some(State::Absent) => was_made_since(&path, began),
            Some(_) => true,
            None => false,
        };
        let folder = relative.parent().unwrap_or(relative);
        if !group_of_folder.contains_key(folder) {
            group_of_folder.insert(folder, group(db, folder)?);
        }
        if !is_turns_own && let Some(group) = &group_of_folder[folder] {
            groups.entry(group.clone()).or_default().push(path);
        }
    }

    let mut found = Vec::new();
    for (group, paths) in groups {
        if paths.len() > group.most {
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

/// The folder that stands for its paths if they are more than `most`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    folder: PathBuf,
    most: usize,
}

/// `None` in a folder that is generated, or is protected whole.
fn group(db: &Db, folder: &Path) -> Result<Option<Group>> {
    let mut group = Group {
        folder: folder.to_owned(),
        most: MAX_IN_FOLDER,
    };
    for ancestor in folder.ancestors() {
        match db.entry(ancestor)? {
            Some(entry) if entry.cover.only_committed() => return Ok(None),
            Some(entry) if entry.cover.is_ignored_but_listed() => {
                group.folder = ancestor.to_owned();
                group.most = MAX_IN_IGNORED_FOLDER;
            }
            _ => {}
        }
    }
    Ok(Some(group))
}

/// The paths that the turn made or enlarged past their cover, with what they were before. Undo has that.
fn uncovered_by_turn(db: &Db, key: &str) -> Result<HashMap<PathBuf, State>> {
    let sql = "SELECT path, before FROM steps WHERE turn = ? AND before <> x'3fffff'
               AND (after = x'3fffff' OR before = x'2dffff' AND substr(path, -5) = CAST('/.git' AS BLOB))";
    db.rows(sql, [db.find_turn(key)?], |row| {
        Ok((path_of(&row.get::<_, Vec<u8>>(0)?), decode(row, 1)?))
    })
}

fn was_made_since(path: &Path, began: i64) -> bool {
    let made = path.symlink_metadata().and_then(|meta| meta.created());
    made.is_ok_and(|made| nanos(made) >= began - CLOCK_TICK)
}

/// If `path` is part of a database, all the parts that hold data. Copies of only some would restore nothing.
fn rest_of_database(path: &Path) -> Vec<PathBuf> {
    let main = database::main_file(path);
    let mut parts = Vec::from(database::companions(&main));
    parts.retain(|part| !database::is_index(part) && part.metadata().is_ok_and(|it| it.len() > 0));
    if parts.is_empty() || !database::is_database_now(&main) {
        return Vec::new();
    }
    parts.push(main);
    parts
}
