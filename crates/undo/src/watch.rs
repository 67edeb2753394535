//! The checkpoint around one command.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use consort_common::LogError;

use crate::db::Db;
use crate::error::{Error, Result};
use crate::history::{Kind, Step, Steps};
use crate::outside::OutsideFile;
use crate::state::State;
use crate::store::Shared;
use crate::{FileChange, changes, dot_git, revert};

const SMALL_FILE_BYTES: u32 = 1 << 20;

/// A command in progress. Dropping it finishes it.
#[must_use = "the command is covered only while this lives"]
pub struct Watch {
    shared: Arc<Shared>,
    /// Its row in `commands`, until it has ended.
    command: Option<i64>,
    /// The sequence number at which it began.
    since: i64,
    unrecoverable: Vec<PathBuf>,
    /// The same command in the stores of added folders.
    added: Vec<Watch>,
    outside: Vec<OutsideFile>,
}

impl Watch {
    pub(crate) fn new(
        shared: Arc<Shared>,
        command: i64,
        since: i64,
        unrecoverable: Vec<PathBuf>,
    ) -> Self {
        Self {
            shared,
            command: Some(command),
            since,
            unrecoverable,
            added: Vec::new(),
            outside: Vec::new(),
        }
    }

    /// Makes the watch of an added folder a part of this one.
    pub(crate) fn include(&mut self, mut added: Watch) {
        self.unrecoverable.append(&mut added.unrecoverable);
        self.unrecoverable.sort();
        self.added.push(added);
    }

    /// Covers the file at this real path too, unless it lies in a folder that is covered. Call before the command starts.
    pub fn cover_file(&mut self, path: &Path) {
        let is_covered = |watch: &Watch| path.starts_with(&watch.shared.settings().root);
        if is_covered(self) || self.added.iter().any(is_covered) {
            return;
        }
        match OutsideFile::read(self.shared.settings(), path).log_error("copy a file for undo") {
            Some(file) => self.outside.push(file),
            None => self.protect(path),
        }
    }

    /// Notes an added folder or a file of which no snapshot can be taken.
    pub(crate) fn protect(&mut self, path: &Path) {
        self.unrecoverable.push(path.to_owned());
        self.unrecoverable.sort();
    }

    /// The real paths in the project and the added folders that undo could not restore if the command changed them, sorted. It leaves out
    /// what builds made, caches, whatever this turn made, and the project's own `.git`.
    pub fn unrecoverable(&self) -> &[PathBuf] {
        &self.unrecoverable
    }

    /// Call when the command goes on in the background. The user may be editing meanwhile, so what changes from now
    /// on, outside other commands and edits, is reverted only with their consent.
    pub fn detach(&self) -> Result<()> {
        for added in &self.added {
            added.detach()?;
        }
        let _exclusive = self.shared.scan()?;
        let db = self.shared.begin()?;
        db.run(
            "UPDATE commands SET detached = 1 WHERE id = ?",
            [self.command],
        )?;
        db.commit()
    }

    /// Call once the command has ended. Returns the real paths of the files and links that it, or a command beside it,
    /// changed, apart from build output.
    pub fn finish(self) -> Result<Vec<PathBuf>> {
        let (paths, _) = self.finish_with_contents(0)?;
        Ok(paths)
    }

    /// As [`finish`](Self::finish), with the contents of up to `count` of the changed files that are small.
    pub fn finish_with_contents(mut self, count: usize) -> Result<(Vec<PathBuf>, Vec<FileChange>)> {
        self.end()?;
        let db = self.shared.begin()?;
        let mut steps = db.steps_since(self.since, Kind::Command)?;
        dot_git::leave_out(&mut steps, |_| true);
        steps.retain(|_, steps| {
            !revert::are_output(steps) && steps.iter().any(|(_, step)| changes_a_file(step))
        });
        let paths = steps.keys().cloned().collect();
        let mut wanted = Steps::new();
        for (path, steps) in steps {
            if wanted.len() < count && is_small(&db, &path, &steps)? {
                wanted.insert(path, steps);
            }
        }
        if wanted.is_empty() {
            return Ok((paths, Vec::new()));
        }
        let changes = changes::of_steps(self.shared.settings(), &db, wanted);
        let changes = changes.log_error("read what a command changed");
        db.commit()?;
        Ok((paths, changes.unwrap_or_default()))
    }

    fn end(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        if let Some(command) = self.command {
            for file in std::mem::take(&mut self.outside) {
                outcome = outcome.and(file.record(&self.shared, command));
            }
        }
        outcome = outcome.and(self.end_in_project());
        for mut added in std::mem::take(&mut self.added) {
            let ended = added.end();
            let taken = self.shared.take_steps_of(&added.shared);
            outcome = outcome.and(ended).and(taken);
        }
        outcome
    }

    fn end_in_project(&mut self) -> Result<()> {
        let Some(command) = self.command.take() else {
            return Ok(());
        };
        let scanned = self.shared.scan();
        let sql = match &scanned {
            Ok(_) | Err(Error::TooLarge(_)) => "DELETE FROM commands WHERE id = ?",
            // It is left as if its process had died, for the next snapshot that succeeds.
            Err(_) => "UPDATE commands SET owner = 0 WHERE id = ?",
        };
        let db = self.shared.begin()?;
        db.run(sql, [command])?;
        db.commit()?;
        scanned?;
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.end().log_error("record what a command changed");
    }
}

fn changes_a_file(step: &Step) -> bool {
    let is_file = |state: &State| matches!(state, State::File(..) | State::Link(_));
    step.before != step.after && (is_file(&step.before) || is_file(&step.after))
}

/// Whether the file is small now, and so is each version of it that the store holds.
fn is_small(db: &Db, path: &Path, steps: &[(i64, Step)]) -> Result<bool> {
    let size_now = path.symlink_metadata().map_or(0, |meta| meta.len());
    if size_now > u64::from(SMALL_FILE_BYTES) {
        return Ok(false);
    }
    for id in steps.iter().flat_map(|(_, step)| step.ids()) {
        let size: Option<i64> = db.value("SELECT size FROM objects WHERE id = ?", [id.0])?;
        if size.is_some_and(|size| size > i64::from(SMALL_FILE_BYTES)) {
            return Ok(false);
        }
    }
    Ok(true)
}
