//! Undo for single files outside the project that commands may write, such as the lockfile of a workspace around it.
//!
//! No catalog knows such a file. Its content is kept in memory while a command runs, and is stored only if it changes.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use consort_disk::open_plain;

use crate::Settings;
use crate::db::Db;
use crate::error::{At, Result};
use crate::history::{Doubt, Kind, Step};
use crate::state::{State, mode_of};
use crate::store::Shared;

type Bytes = consort_disk::State<Vec<u8>>;

/// A file as a command found it.
pub(crate) struct OutsideFile {
    path: PathBuf,
    before: Bytes,
}

impl OutsideFile {
    /// Fails if no copy can be kept.
    pub fn read(settings: &Settings, path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            before: read(settings, path).at(path)?,
        })
    }

    /// Records any change as a step of the running `command`.
    pub fn record(self, shared: &Shared, command: i64) -> Result<()> {
        let after = read(shared.settings(), &self.path).at(&self.path)?;
        if after == self.before {
            return Ok(());
        }
        let db = shared.begin()?;
        let sql = "SELECT key, label, position, detached FROM commands WHERE id = ?";
        let rows: Vec<(String, String, i64, bool)> =
            db.rows(sql, [command], |row| row.try_into())?;
        let Some((key, label, since, is_detached)) = rows.into_iter().next() else {
            return Ok(());
        };
        let save = |state: Bytes| state.try_map(|bytes| db.save_bytes(&bytes));
        let before = match latest_state(&db, &self.path, since)? {
            Some(state) => state,
            None => save(self.before)?,
        };
        let after = save(after)?;
        if !before.matches(&after) {
            let doubt = if is_detached {
                Doubt::Background
            } else {
                Doubt::None
            };
            let is_same_file = before.content().is_some() && after.content().is_some();
            let step = Step::new(before, after).on_same_file(is_same_file);
            let turn = db.open_turn(&key, &label, db.owner, since)?;
            let seq = db.next_seq()?;
            db.put_step(seq, turn, Kind::Command, &self.path, &step.with(doubt))?;
        }
        db.commit()
    }
}

/// What other commands and edits have made of the file since the sequence number `since`, if they changed it.
fn latest_state(db: &Db, path: &Path, since: i64) -> Result<Option<State>> {
    let mut steps = Vec::new();
    for kind in [Kind::Edit, Kind::Command] {
        let mut by_path = db.steps_since(since, kind)?;
        steps.extend(by_path.remove(path).unwrap_or_default());
    }
    let latest = steps.into_iter().max_by_key(|(seq, _)| *seq);
    Ok(latest.map(|(_, step)| step.after))
}

fn read(settings: &Settings, path: &Path) -> io::Result<Bytes> {
    let mut file = match open_plain(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Bytes::Absent),
        opened => opened?,
    };
    let meta = file.metadata()?;
    if meta.len() > settings.max_file_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Bytes::File(bytes, mode_of(&meta)))
}
