//! Saved content: small in the database, large in files beside it.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use consort_common::paths::is_absent;
use rustix::fs::OFlags;
use tempfile::{NamedTempFile, TempPath};

use crate::db::Db;
use crate::error::{At, Error, Result};
use crate::state::{Id, State, mode_of};

pub(crate) const MAX_INLINE: u64 = 128 << 10;

/// Content on its way into the store.
pub(crate) struct Content {
    pub id: Id,
    pub size: u64,
    data: Data,
}

enum Data {
    Inline(Vec<u8>),
    Staged(TempPath),
}

impl Content {
    /// Reads `source`, which should hold about `size` bytes. The id is of what was read, even if the file is changing.
    pub fn read(mut source: impl Read, size: u64, store: &Path) -> io::Result<Self> {
        if size <= MAX_INLINE {
            let mut bytes = Vec::with_capacity(size as usize);
            source.take(size).read_to_end(&mut bytes)?;
            return Ok(Self {
                id: Id::of(&bytes),
                size: bytes.len() as u64,
                data: Data::Inline(bytes),
            });
        }
        let (mut copy, path) = NamedTempFile::new_in(store.join("staging"))?.into_parts();
        let size = io::copy(&mut source.by_ref().take(size), &mut copy)?;
        copy.rewind()?;
        Ok(Self {
            id: Id::of_stream(copy, size)?,
            size,
            data: Data::Staged(path),
        })
    }
}

/// Opens a file without following a link or waiting on a pipe that has just replaced it.
pub(crate) fn open_plain(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed())
        .open(path)
}

/// Also opens a file of ours from which a command took the right to read.
fn open_regardless(path: &Path, meta: &Metadata) -> io::Result<File> {
    open_plain(path).or_else(|error| {
        if error.kind() != io::ErrorKind::PermissionDenied {
            return Err(error);
        }
        fs::set_permissions(
            path,
            Permissions::from_mode(meta.permissions().mode() | 0o400),
        )?;
        let file = open_plain(path);
        fs::set_permissions(path, meta.permissions()).and(file)
    })
}

/// What is at `path`, if anything. Nothing counts as there when the way to it leads through a link.
pub(crate) fn metadata(path: &Path) -> Result<Option<Metadata>> {
    let direct = |parent: &Path| fs::canonicalize(parent).is_ok_and(|real| real == parent);
    match fs::symlink_metadata(path) {
        Ok(meta) => Ok(path.parent().is_none_or(direct).then_some(meta)),
        Err(error)
            if is_absent(&error)
                || error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) =>
        {
            Ok(None)
        }
        Err(error) => Err(error).at(path),
    }
}

impl Db {
    pub fn object_file(&self, id: Id) -> PathBuf {
        self.dir.join("objects").join(id.hex())
    }

    pub fn has(&self, id: Id) -> Result<bool> {
        Ok(self
            .value::<i64>("SELECT 1 FROM objects WHERE id = ?", [id.0])?
            .is_some())
    }

    pub fn save(&self, Content { id, size, data }: Content) -> Result<Id> {
        let insert = |data: Option<&[u8]>| {
            self.run(
                "INSERT OR IGNORE INTO objects VALUES (?, ?, ?)",
                (id.0, size.cast_signed(), data),
            )
        };
        match data {
            Data::Inline(bytes) => drop(insert(Some(&bytes))?),
            Data::Staged(staged) => {
                let path = self.object_file(id);
                staged.persist(&path).map_err(io::Error::from).at(&path)?;
                if insert(None)? > 0 {
                    self.add("file_bytes", size.cast_signed())?;
                }
            }
        }
        Ok(id)
    }

    pub fn save_bytes(&self, bytes: &[u8]) -> Result<Id> {
        self.save(Content::read(bytes, bytes.len() as u64, &self.dir).at(&self.dir)?)
    }

    /// The state of `path` now, with its content saved.
    pub fn capture(&self, path: &Path) -> Result<State> {
        let Some(meta) = metadata(path)? else {
            return Ok(State::Absent);
        };
        Ok(if meta.is_dir() {
            State::Folder(mode_of(&meta))
        } else if meta.is_symlink() {
            State::Link(fs::read_link(path).at(path)?)
        } else if meta.is_file() {
            let content = open_regardless(path, &meta)
                .and_then(|file| Content::read(file, meta.len(), &self.dir))
                .at(path)?;
            State::File(self.save(content)?, mode_of(&meta))
        } else {
            State::Uncovered
        })
    }

    /// Saved content, checked against its id. `path` is the file that it belongs to.
    pub fn load(&self, id: Id, path: &Path) -> Result<Vec<u8>> {
        let inline = self.value("SELECT data FROM objects WHERE id = ?", [id.0])?;
        let bytes = inline.or_else(|| fs::read(self.object_file(id)).ok());
        bytes
            .filter(|bytes| Id::of(bytes) == id)
            .ok_or_else(|| Error::Missing(path.to_owned()))
    }
}
