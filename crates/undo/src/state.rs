//! What can be at a path, and how that is stored.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use sha1::{Digest, Sha1};

/// Content's name. It is git's name for the same bytes, so a match proves that git holds them unfiltered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Id(pub [u8; 20]);

impl Id {
    pub fn of(bytes: &[u8]) -> Self {
        Self(
            Self::hasher(bytes.len() as u64)
                .chain_update(bytes)
                .finalize()
                .into(),
        )
    }

    pub fn of_stream(reader: impl Read, len: u64) -> io::Result<Self> {
        let mut hasher = Self::hasher(len);
        io::copy(&mut reader.take(len), &mut hasher)?;
        Ok(Self(hasher.finalize().into()))
    }

    fn hasher(len: u64) -> Sha1 {
        Sha1::new_with_prefix(format!("blob {len}\0"))
    }

    pub fn hex(self) -> String {
        self.0
            .iter()
            .flat_map(|byte| [byte >> 4, byte & 15])
            .filter_map(|n| char::from_digit(n.into(), 16))
            .collect()
    }
}

/// Permission bits. Unknown for something that an edit is about to create.
pub(crate) type Mode = Option<u16>;

pub(crate) fn mode_of(meta: &Metadata) -> Mode {
    Some((meta.mode() & 0o7777) as u16)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum State {
    Absent,
    Folder(Mode),
    File(Id, Mode),
    Link(PathBuf),
    /// Something is there, but no copy is kept: an ignored folder, a huge file, a socket.
    Uncovered,
}

impl State {
    /// Equality, where an unknown mode matches any.
    pub fn matches(&self, other: &Self) -> bool {
        self.same_content(other) && self.mode().zip(other.mode()).is_none_or(|(a, b)| a == b)
    }

    pub fn same_content(&self, other: &Self) -> bool {
        self.with_mode(None) == other.with_mode(None)
    }

    pub fn mode(&self) -> Mode {
        match self {
            Self::Folder(mode) | Self::File(_, mode) => *mode,
            _ => None,
        }
    }

    pub fn with_mode(&self, mode: Mode) -> Self {
        match self {
            Self::Folder(_) => Self::Folder(mode),
            Self::File(id, _) => Self::File(*id, mode),
            other => other.clone(),
        }
    }

    pub fn id(&self) -> Option<Id> {
        if let Self::File(id, _) = self {
            Some(*id)
        } else {
            None
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }
}

/// Stored as a tag, two bytes of mode, then the id or the link's target.
impl ToSql for State {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let (tag, rest): (u8, &[u8]) = match self {
            Self::Absent => (b'-', &[]),
            Self::Folder(_) => (b'd', &[]),
            Self::File(id, _) => (b'f', &id.0),
            Self::Link(target) => (b'l', bytes_of(target)),
            Self::Uncovered => (b'?', &[]),
        };
        Ok([
            &[tag][..],
            &self.mode().unwrap_or(u16::MAX).to_be_bytes(),
            rest,
        ]
        .concat()
        .into())
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let [tag, high, low, rest @ ..] = value.as_blob()? else {
            return Err(FromSqlError::InvalidType);
        };
        let mode = Some(u16::from_be_bytes([*high, *low])).filter(|&mode| mode != u16::MAX);
        Ok(match tag {
            b'-' => Self::Absent,
            b'd' => Self::Folder(mode),
            b'f' => Self::File(
                Id(rest.try_into().map_err(|_| FromSqlError::InvalidType)?),
                mode,
            ),
            b'l' => Self::Link(path_of(rest)),
            b'?' => Self::Uncovered,
            _ => return Err(FromSqlError::InvalidType),
        })
    }
}

pub(crate) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(crate) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Resolves links in the part of `path` that exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| real_parent(path))
}

/// Like [`real_path`], but a link at the end stays a link.
pub(crate) fn real_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.to_owned(),
    }
}
