//! Recording: what a turn's tools and commands change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::db::Db;
use crate::error::{Error, Result};
use crate::history::{Kind, Step};
use crate::revert::{self, Reverted};
use crate::state::{State, bytes_of, mode_of, real_parent, real_path};
use crate::store::Shared;
use crate::survey::nanos;
use crate::{dot_git, git, prune};

type Bytes<'a> = consort_disk::State<&'a [u8]>;

/// Records one turn's changes. Shared by all of the turn's agents.
#[derive(Clone)]
pub struct Turn {
    shared: Arc<Shared>,
    key: String,
    label: String,
    began: i64,
}

/// The net change to one file. A link's content is its target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    /// The file's real path.
    pub path: PathBuf,
    /// The content without the turn's changes; `None` if it made the file.
    pub before: Option<Vec<u8>>,
    /// The content now; `None` if the file is gone.
    pub after: Option<Vec<u8>>,
}

impl Turn {
    pub(crate) fn new(shared: Arc<Shared>, key: &str, label: &str) -> Self {
        Self {
            shared,
            key: key.to_owned(),
            label: label.to_owned(),
            began: nanos(SystemTime::now()),
        }
    }

    /// Call just before a tool changes the file from `old` to `new`, where `None` means no file. The write may then
    /// fail or never happen. A relative `path` starts at the project's root.
    pub fn edit(
        &self,
        path: impl AsRef<Path>,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let settings = self.shared.settings();
        let path = settings.root.join(path);
        let path = if new.is_some() {
            real_path(&path)
        } else {
            real_parent(&path)
        };
        let mode = path
            .symlink_metadata()
            .ok()
            .filter(|meta| meta.is_file())
            .and_then(|meta| mode_of(&meta));
        let state = |content| Bytes::of_content(content).with_mode(mode);
        let before = path.read_link().map_or_else(|_| state(old), Bytes::Link);
        self.record(&path, before, state(new), |folder| {
            folder.symlink_metadata().is_err()
        })
    }

    /// As [`edit`](Self::edit), for any change to the real `path` itself: a link there is not followed. A file in the
    /// place of one of its folders must have been announced as removed.
    pub fn replace(&self, path: &Path, before: Bytes, after: Bytes) -> Result<()> {
        self.record(
            path,
            before,
            after,
            |folder| !matches!(consort_disk::metadata(folder), Ok(Some(found)) if found.is_dir()),
        )
    }

    fn record(
        &self,
        path: &Path,
        before: Bytes,
        after: Bytes,
        is_missing: fn(&Path) -> bool,
    ) -> Result<()> {
        let db = self.shared.begin()?;
        self.detach_earlier_turns(&db)?;
        let turn = db.open_turn(&self.key, &self.label, db.owner, db.next_seq()?)?;
        let put = |path: &Path, step| db.put_step(db.next_seq()?, turn, Kind::Edit, path, &step);
        for folder in path
            .ancestors()
            .skip(1)
            .take_while(|folder| is_missing(folder))
        {
            put(folder, Step::new(State::Absent, State::Folder(None)))?;
        }
        let is_same_file = before.content().is_some() && after.content().is_some();
        let save = |state: Bytes| state.try_map(|bytes| db.save_bytes(bytes));
        put(
            path,
            Step::new(save(before)?, save(after)?).on_same_file(is_same_file),
        )?;
        prune::keep_to_cap(&db, self.shared.settings().max_bytes)?;
        db.commit()
    }

    /// Call before starting a command that may write. Whatever changes until the watch ends counts as this turn's.
    pub fn before_command(&self) -> Result<Watch> {
        let db = self.shared.begin()?;
        self.detach_earlier_turns(&db)?;
        db.commit()?;
        let _exclusive = self.shared.scan()?;
        let db = self.shared.begin()?;
        let since = db.next_seq()?;
        let row = (&self.key, &self.label, db.owner, self.began, since);
        db.run(
            "INSERT INTO commands (key, label, owner, turn_began, position) VALUES (?, ?, ?, ?, ?)",
            row,
        )?;
        let command = db.sql.last_insert_rowid();
        db.commit()?;
        Ok(Watch {
            shared: self.shared.clone(),
            command: Some(command),
            since,
        })
    }

    /// A command that outlives its turn is a background job, whether or not anyone said so.
    fn detach_earlier_turns(&self, db: &Db) -> Result<()> {
        let sql = "UPDATE commands SET detached = 1 WHERE owner = ? AND key <> ? AND turn_began < ? AND NOT detached";
        db.run(sql, (db.owner, &self.key, self.began)).map(drop)
    }

    /// The turn's net changes to content so far, sorted by path. The user's edits show on both sides, where they can.
    pub fn changes(&self) -> Result<Vec<FileChange>> {
        if self.shared.is_empty() {
            return Ok(Vec::new());
        }
        self.shared.catch_up()?;
        let db = self.shared.begin()?;
        let Some(turn) = db.find_turn(&self.key)? else {
            return Ok(Vec::new());
        };
        let mut steps = db.steps(turn, Kind::Edit, Kind::Command)?;
        dot_git::leave_out(&mut steps, |_| true);
        git::fetch(self.shared.settings(), &db, revert::ids(&steps))?;
        let mut changes = Vec::new();
        for (path, steps) in steps {
            let Some(Reverted { now, target, .. }) = revert::revert(&db, &path, steps)? else {
                continue;
            };
            let content = |state: State| match state {
                State::File(id, _) => db.load(id, &path).map(Some),
                State::Link(target) => Ok(Some(bytes_of(&target).to_vec())),
                _ => Ok(None),
            };
            if target != State::Uncovered {
                let (before, after) = (content(target)?, content(now)?);
                changes.extend((before != after).then_some(FileChange {
                    path,
                    before,
                    after,
                }));
            }
        }
        db.commit().map(|()| changes)
    }
}

/// A command in progress. Dropping it finishes it, ignoring errors.
#[must_use = "the command is covered only while this lives"]
pub struct Watch {
    shared: Arc<Shared>,
    command: Option<i64>,
    since: i64,
}

impl Watch {
    /// Call when the command goes on in the background. The user may be editing meanwhile, so what changes from now
    /// on, outside other commands and edits, is reverted only with their consent.
    pub fn detach(&self) -> Result<()> {
        let _exclusive = self.shared.scan()?;
        let db = self.shared.begin()?;
        db.run(
            "UPDATE commands SET detached = 1 WHERE id = ?",
            [self.command],
        )?;
        db.commit()
    }

    /// Call once the command has ended. Returns the real paths of the files and links that it, or a command beside it,
    /// changed.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        self.end()?;
        let mut steps = self
            .shared
            .begin()?
            .steps_since(self.since, Kind::Command)?;
        dot_git::leave_out(&mut steps, |_| true);
        let is_file = |state: &State| matches!(state, State::File(..) | State::Link(_));
        let changed = steps.into_iter().filter(|(_, steps)| {
            steps
                .iter()
                .any(|(_, s)| is_file(&s.before) || is_file(&s.after))
        });
        Ok(changed.map(|(path, _)| path).collect())
    }

    fn end(&mut self) -> Result<()> {
        let Some(command) = self.command.take() else {
            return Ok(());
        };
        let scanned = self.shared.scan();
        let db = self.shared.begin()?;
        match &scanned {
            Ok(_) | Err(Error::TooLarge(_)) => {
                db.run("DELETE FROM commands WHERE id = ?", [command])?
            }
            // Left as if its process had died, for the next snapshot that succeeds.
            Err(_) => db.run("UPDATE commands SET owner = 0 WHERE id = ?", [command])?,
        };
        db.commit().and(scanned.map(drop))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
