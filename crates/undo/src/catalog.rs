//! The last known state of every covered path, kept on disk and shared between processes.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rusqlite::Row;

use crate::coverage::Coverage;
use crate::db::Db;
use crate::error::Result;
use crate::state::{State, bytes_of, decode, encode, path_of};

/// The column `ignored` has an entry's coverage in its low bits, and its origin above them.
const ORIGIN_SHIFT: u8 = 4;

/// Selects a `.git`, an uncovered file of unknown origin, or a folder that is too large to list. It has its own index.
const TO_PROTECT: &str =
    "name = x'2e676974' OR (state = x'3fffff' AND stamp <> 0 AND ignored < 16) OR ignored = 4";

/// Who gave an ignored file its present content. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// It may be the user's own work.
    Unknown = 0,
    /// It has no copy, and is taken for a tool's because it is compiled or lies in a tool's output.
    Presumed = 1,
    /// A snapshot saw a command make it, and it has since changed only under commands.
    Command = 2,
}

impl Origin {
    fn from_stored(number: u8) -> Self {
        match number {
            1 => Self::Presumed,
            2 => Self::Command,
            _ => Self::Unknown,
        }
    }

    pub fn is_known(self) -> bool {
        self != Self::Unknown
    }

    pub fn is_command(self) -> bool {
        self == Self::Command
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entry {
    pub state: State,
    /// A digest of the metadata, or zero: the `content_stamp` of what has a copy, and otherwise the `write_stamp`.
    pub stamp: i64,
    pub inode: i64,
    /// The content is in git's objects, not in the store.
    pub is_borrowed: bool,
    /// For a folder, how what is in it is followed. For a file, [`Coverage::Output`] if it lies in build output.
    pub coverage: Coverage,
    pub origin: Origin,
}

impl Entry {
    pub fn of(state: State) -> Self {
        Self {
            state,
            stamp: 0,
            inode: 0,
            is_borrowed: false,
            coverage: Coverage::Whole,
            origin: Origin::Unknown,
        }
    }

    /// Whether it has no copy, although no tool would make it again.
    pub fn is_unrecoverable(&self) -> bool {
        self.is_unrecoverable_file()
            || self.state == State::Uncovered && self.coverage == Coverage::TooLarge
    }

    pub fn is_unrecoverable_file(&self) -> bool {
        self.state == State::Uncovered && self.stamp != 0 && !self.origin.is_known()
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        let flags: u8 = row.get(6)?;
        Ok(Self {
            state: decode(row, 2)?,
            stamp: row.get(3)?,
            inode: row.get(4)?,
            is_borrowed: row.get(5)?,
            coverage: Coverage::from_stored(flags % (1 << ORIGIN_SHIFT)),
            origin: Origin::from_stored(flags >> ORIGIN_SHIFT),
        })
    }

    fn read_with_path(row: &Row) -> rusqlite::Result<(PathBuf, Self)> {
        Ok((path_in(row)?, Self::read(row)?))
    }
}

/// A folder as the column `folder` has it.
fn key(folder: &Path) -> Vec<u8> {
    folder
        .iter()
        .flat_map(|name| [name.as_bytes(), b"/"])
        .flatten()
        .copied()
        .collect()
}

/// A path as the columns `folder` and `name` have it.
fn split(path: &Path) -> (Vec<u8>, &[u8]) {
    (
        key(path.parent().unwrap_or(path)),
        path.file_name().map_or(bytes_of(path), OsStr::as_bytes),
    )
}

fn path_in(row: &Row) -> rusqlite::Result<PathBuf> {
    Ok(path_of(&[row.get::<_, Vec<u8>>(0)?, row.get(1)?].concat()))
}

impl Db {
    pub fn entry(&self, path: &Path) -> Result<Option<Entry>> {
        let found: Vec<_> = self.rows(
            "SELECT * FROM catalog WHERE folder = ? AND name = ?",
            split(path),
            Entry::read,
        )?;
        Ok(found.into_iter().next())
    }

    /// The entry, absent or not, of a path whose state snapshots would notice.
    pub fn covered_entry(&self, path: &Path) -> Result<Option<Entry>> {
        if let Some(entry) = self.entry(path)? {
            let is_covered = entry.state != State::Uncovered && entry.coverage == Coverage::Whole;
            return Ok(is_covered.then_some(entry));
        }
        for folder in path.ancestors().skip(1) {
            if let Some(entry) = self.entry(folder)? {
                if entry.state == State::Uncovered || entry.coverage != Coverage::Whole {
                    return Ok(None);
                }
                break;
            }
        }
        Ok(path.file_name().map(|_| Entry::of(State::Absent)))
    }

    pub fn entries_in(&self, folder: &Path) -> Result<HashMap<OsString, Entry>> {
        self.rows(
            "SELECT * FROM catalog WHERE folder = ?",
            [key(folder)],
            |row| Ok((OsString::from_vec(row.get(1)?), Entry::read(row)?)),
        )
    }

    /// The ignored folders in which changes go unnoticed, although they are not generated.
    pub fn unlisted_folders(&self) -> Result<Vec<PathBuf>> {
        self.rows(
            "SELECT folder, name FROM catalog WHERE ignored = ?",
            [Coverage::TooLarge as u8],
            path_in,
        )
    }

    /// The entries that commands may have to be kept from changing, with every `.git` among them.
    pub fn entries_to_protect(&self) -> Result<Vec<(PathBuf, Entry)>> {
        self.run(
            &format!(
                "CREATE INDEX IF NOT EXISTS to_protect ON catalog (folder, name) WHERE {TO_PROTECT}"
            ),
            (),
        )?;
        let sql = format!("SELECT * FROM catalog INDEXED BY to_protect WHERE {TO_PROTECT}");
        self.rows(&sql, (), Entry::read_with_path)
    }

    pub fn put_entry(&self, path: &Path, entry: &Entry) -> Result<()> {
        let (folder, name) = split(path);
        if entry.state == State::Absent {
            return self.run(
                "DELETE FROM catalog WHERE folder = ? AND name = ?",
                (folder, name),
            );
        }
        let flags = entry.coverage as u8 | (entry.origin as u8) << ORIGIN_SHIFT;
        let row = (
            folder,
            name,
            encode(&entry.state),
            entry.stamp,
            entry.inode,
            entry.is_borrowed,
            flags,
        );
        self.run("REPLACE INTO catalog VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    }

    /// Removes and returns everything below `folder`.
    pub fn take_entries_below(&self, folder: &Path) -> Result<Vec<(PathBuf, Entry)>> {
        // '0' is the byte after '/'.
        let range = (key(folder), [bytes_of(folder), b"0"].concat());
        self.rows(
            "DELETE FROM catalog WHERE folder >= ? AND folder < ? RETURNING *",
            range,
            Entry::read_with_path,
        )
    }
}
