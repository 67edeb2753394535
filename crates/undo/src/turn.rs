//! Recording: what a turn's tools and commands change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use consort_common::lock;

use crate::conversation::Running;
use crate::db::Db;
use crate::error::{Error, Result};
use crate::history::{Doubt, Kind, Step};
use crate::revert::{self, Reverted};
use crate::state::{Id, State, bytes_of, mode_of, real_parent, real_path};
use crate::store::Shared;
use crate::survey::nanos;
use crate::{attribute, commits, dot_git, git, prune, unrecoverable};

type Bytes<'a> = consort_disk::State<&'a [u8]>;

/// Records one turn's changes. Shared by all of the turn's agents.
#[derive(Clone)]
pub struct Turn {
    shared: Arc<Shared>,
    key: String,
    label: String,
    began: i64,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    has_recorded: bool,
    is_running: bool,
    /// Tells other processes. It is made with the first record, since a turn that only reads needs no store.
    marker: Option<Running>,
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
            progress: Arc::default(),
        }
    }

    /// Keeps undo, in every process, away from the turn until it [ends](Self::end) or is dropped. Does no I/O.
    #[must_use]
    pub fn running(self) -> Self {
        lock(&self.progress).is_running = true;
        self
    }

    /// Lets the turn be undone.
    pub fn end(&self) {
        let mut progress = lock(&self.progress);
        progress.is_running = false;
        progress.marker = None;
    }

    /// Comes before each record.
    fn prepare(&self, db: &Db) -> Result<()> {
        let mut progress = lock(&self.progress);
        if progress.is_running && progress.marker.is_none() {
            progress.marker = db.mark_running(&self.key)?;
        }
        if !std::mem::replace(&mut progress.has_recorded, true) {
            let head = commits::head(self.shared.settings());
            commits::note_start(db, &self.key, head.as_deref())?;
        }
        self.detach_earlier_turns(db)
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
        self.prepare(&db)?;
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
        self.before_command_naming(&[])
    }

    /// As [`before_command`](Self::before_command), for a command that names these absolute paths. Undo reverts them
    /// unasked. If the command is slow it asks about other files, which the user may have saved meanwhile.
    pub fn before_command_naming(&self, named: &[PathBuf]) -> Result<Watch> {
        let mut real = Vec::new();
        for path in named {
            real.push(real_parent(path));
            if path.is_symlink() {
                real.push(real_path(path));
            }
        }
        let db = self.shared.begin()?;
        self.prepare(&db)?;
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
        let unrecoverable =
            unrecoverable::list(self.shared.settings(), &db, &self.key, self.began)?;
        attribute::note_command(&db, command, &real)?;
        db.commit()?;
        Ok(Watch {
            shared: self.shared.clone(),
            command: Some(command),
            since,
            unrecoverable,
        })
    }

    /// Takes a snapshot, and gives what [`Watch::unrecoverable`] would for a command that began now.
    pub fn unrecoverable(&self) -> Result<Vec<PathBuf>> {
        let _exclusive = self.shared.scan()?;
        let db = self.shared.begin()?;
        let paths = unrecoverable::list(self.shared.settings(), &db, &self.key, self.began)?;
        db.commit().map(|()| paths)
    }

    /// Whether agents gave the file at a real path this `content`, as far as can be told.
    pub fn is_agents_work(&self, path: &Path, content: &[u8]) -> Result<bool> {
        if self.shared.is_empty() {
            return Ok(false);
        }
        self.shared.catch_up()?;
        let steps = self.shared.begin()?.steps_of(path)?;
        Ok(steps.first().is_some_and(|latest| {
            latest.after.content() == Some(Id::of(content))
                && (latest.doubt == Doubt::None || latest.before == State::Absent)
        }))
    }

    /// As [`Store::versions_before`](crate::Store::versions_before).
    pub fn versions_before(
        &self,
        path: &Path,
        content: &[u8],
        most: usize,
    ) -> Result<Vec<Vec<u8>>> {
        self.shared.versions_before(path, content, most)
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
    unrecoverable: Vec<PathBuf>,
}

impl Watch {
    /// The real paths in the project that undo could not restore if the command changed them, sorted. Build output,
    /// caches and what this turn made are left out, and so is the project's own `.git`.
    pub fn unrecoverable(&self) -> &[PathBuf] {
        &self.unrecoverable
    }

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
                .any(|(_, s)| s.before != s.after && (is_file(&s.before) || is_file(&s.after)))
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
