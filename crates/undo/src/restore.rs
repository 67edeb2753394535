//! Writes moves to disk. Each file is replaced in one rename, and a failure puts everything back.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use crate::db::Db;
use crate::error::{At, Error, Result};
use crate::layout::Moves;
use crate::objects::metadata;
use crate::state::{State, mode_of};

/// Fixed, so that running again after a crash clears it away.
pub(crate) const TEMPORARY_NAME: &str = ".consort-undo.tmp";

pub(crate) fn run(db: &Db, moves: &Moves) -> Result<()> {
    let mut writer = Writer {
        db,
        touched: Vec::new(),
        folder_modes: BTreeMap::new(),
    };
    let Err(error) = writer.reach(
        moves
            .iter()
            .map(|(path, step)| (path.as_path(), &step.after))
            .collect(),
    ) else {
        return Ok(());
    };
    let back = std::mem::take(&mut writer.touched)
        .into_iter()
        .map(|path| (path, &moves[path].before))
        .collect();
    Err(if writer.reach(back).is_ok() {
        error
    } else {
        Error::Interrupted(Box::new(error))
    })
}

struct Writer<'a> {
    db: &'a Db,
    touched: Vec<&'a Path>,
    /// Set last, because a read-only folder cannot be filled.
    folder_modes: BTreeMap<PathBuf, u16>,
}

impl<'a> Writer<'a> {
    fn reach(&mut self, targets: BTreeMap<&'a Path, &State>) -> Result<()> {
        for (&path, target) in targets.iter().rev() {
            let Some(meta) = metadata(path)? else {
                continue;
            };
            if **target == State::Absent || meta.is_dir() != target.is_folder() {
                self.unlock_parent(path)?;
                if meta.is_dir() {
                    fs::remove_dir(path)
                } else {
                    fs::remove_file(path)
                }
                .at(path)?;
                self.folder_modes.remove(path);
                self.touched.push(path);
            }
        }
        for (&path, target) in targets
            .iter()
            .filter(|(_, target)| !matches!(target, State::Absent | State::Uncovered))
        {
            self.unlock_parent(path)?;
            self.create(path, target)?;
            self.touched.push(path);
        }
        while let Some((folder, mode)) = self.folder_modes.pop_last() {
            fs::set_permissions(&folder, Permissions::from_mode(mode.into())).at(&folder)?;
        }
        Ok(())
    }

    fn unlock_parent(&mut self, path: &Path) -> Result<()> {
        let parent = path.parent().unwrap_or(path);
        let mode = mode_of(&fs::metadata(parent).at(parent)?).unwrap_or_default();
        // In somebody else's folder this fails, and the write itself decides.
        if mode & 0o300 != 0o300
            && fs::set_permissions(parent, Permissions::from_mode((mode | 0o300).into())).is_ok()
        {
            self.folder_modes.entry(parent.to_owned()).or_insert(mode);
        }
        Ok(())
    }

    fn create(&mut self, path: &Path, target: &State) -> Result<()> {
        let temporary = path.with_file_name(TEMPORARY_NAME);
        let _ = fs::remove_file(&temporary);
        let made = match target {
            State::File(id, mode) => write(&temporary, path, &self.db.load(*id, path)?, *mode),
            State::Link(destination) => {
                symlink(destination, &temporary).map(|()| keep_owner(&temporary, path))
            }
            _ => {
                if !path.is_dir() {
                    fs::create_dir(path).at(path)?;
                    keep_owner(path, path.parent().unwrap_or(path));
                }
                self.folder_modes
                    .extend(target.mode().map(|mode| (path.to_owned(), mode)));
                return Ok(());
            }
        };
        made.and_then(|()| fs::rename(&temporary, path))
            .inspect_err(|_| drop(fs::remove_file(&temporary)))
            .at(path)
    }
}

fn write(temporary: &Path, path: &Path, bytes: &[u8], mode: Option<u16>) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(mode.map_or(0o666, |_| 0o600))
        .open(temporary)?;
    file.write_all(bytes)?;
    keep_owner(temporary, path);
    mode.map_or(Ok(()), |mode| {
        file.set_permissions(Permissions::from_mode(mode.into()))
    })
}

/// So that root, as in a container, does not take over the user's files. Others may lack the right, and lose nothing.
fn keep_owner(new: &Path, like: &Path) {
    if let Some(meta) = like
        .ancestors()
        .find_map(|path| path.symlink_metadata().ok())
    {
        let _ = lchown(new, Some(meta.uid()), Some(meta.gid()));
    }
}
