//! Tells which of a turn's changes have been committed since it began.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use consort_git::Repository;

use crate::db::Db;
use crate::error::Result;
use crate::history::Step;
use crate::state::{Id, State, bytes_of};
use crate::{Settings, git};

const NO_COMMIT: &str = "none";

/// The commit of `HEAD`, mostly without starting git.
pub(crate) fn head(settings: &Settings) -> Option<String> {
    let repository = Repository::containing(&settings.root)?;
    repository
        .loose_head()
        .or_else(|| git::commit(settings, "HEAD"))
}

/// Notes the commit at which the turn with this key began, unless that is known.
pub(crate) fn note_start(db: &Db, key: &str, head: Option<&str>) -> Result<()> {
    // Those of turns that were pruned, or that changed nothing.
    let sql = "SELECT substr(name, 6) FROM meta WHERE name > 'head:' AND name < 'head;'
               AND substr(name, 6) NOT IN (SELECT key FROM turns UNION SELECT key FROM commands)";
    for unused in db.rows::<String, Vec<_>>(sql, (), |row| row.get(0))? {
        if !db.is_running(&unused) {
            db.unset(&format!("head:{unused}"))?;
        }
    }
    let row = (format!("head:{key}"), head.unwrap_or(NO_COMMIT));
    db.run("INSERT OR IGNORE INTO meta VALUES (?, ?)", row)
        .map(drop)
}

/// The files that commits have changed since a turn began.
#[derive(Default)]
pub(crate) struct Commits {
    /// What `HEAD` has for each: git's id, or `None` if it was deleted.
    changed: HashMap<PathBuf, Option<String>>,
    /// If not, every file of `HEAD` is listed.
    is_start_known: bool,
}

impl Commits {
    pub fn since_start_of(settings: &Settings, db: &Db, key: &str) -> Result<Self> {
        let start: String = db.get(&format!("head:{key}"))?;
        let Some(head) = head(settings).filter(|head| *head != start) else {
            return Ok(Self::default());
        };
        let start = Some(start.as_str()).filter(|start| !["", NO_COMMIT].contains(start));
        let since_start = start.and_then(|start| git::changed_files(settings, Some(start), &head));
        Ok(Self {
            is_start_known: since_start.is_some(),
            changed: since_start
                .or_else(|| git::changed_files(settings, None, &head))
                .unwrap_or_default(),
        })
    }

    /// Whether the move takes back something that is committed.
    pub fn are_reverted_by(&self, path: &Path, step: &Step) -> bool {
        let Some(committed) = self.changed.get(path) else {
            return false;
        };
        if self.is_start_known && !step.before.same_content(&step.after) {
            *committed != git_id(&step.after)
        } else {
            *committed == git_id(&step.before)
        }
    }
}

fn git_id(state: &State) -> Option<String> {
    match state {
        State::File(id, _) => Some(id.hex()),
        State::Link(target) => Some(Id::of(bytes_of(target)).hex()),
        _ => None,
    }
}
