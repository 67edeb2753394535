//! The last known state of every covered path, kept on disk and shared between processes.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rusqlite::Row;

use crate::db::Db;
use crate::error::Result;
use crate::ignored::Cover;
use crate::state::{State, bytes_of, decode, encode, path_of};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entry {
    pub state: State,
    /// A digest of the file's metadata; zero when that cannot vouch for the content. For a file with no copy, it
    /// only tells that the file changed.
    pub stamp: i64,
    pub inode: i64,
    /// The content is in git's objects, not in the store.
    pub borrowed: bool,
    /// For a folder, how what is in it is followed.
    pub cover: Cover,
}

impl Entry {
    pub fn of(state: State) -> Self {
        Self {
            state,
            stamp: 0,
            inode: 0,
            borrowed: false,
            cover: Cover::Whole,
        }
    }

    /// Whether it has no copy, although no tool would make it again.
    pub fn is_unrecoverable(&self) -> bool {
        self.state == State::Uncovered && (self.stamp != 0 || self.cover == Cover::TooLarge)
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            state: decode(row, 2)?,
            stamp: row.get(3)?,
            inode: row.get(4)?,
            borrowed: row.get(5)?,
            cover: Cover::from_stored(row.get(6)?),
        })
    }
}

fn key(folder: &Path) -> Vec<u8> {
    folder
        .iter()
        .flat_map(|name| [name.as_bytes(), b"/"])
        .flatten()
        .copied()
        .collect()
}

fn split(path: &Path) -> (Vec<u8>, &[u8]) {
    (
        key(path.parent().unwrap_or(path)),
        path.file_name().map_or(bytes_of(path), OsStr::as_bytes),
    )
}

pub(crate) fn path_in(row: &Row) -> rusqlite::Result<PathBuf> {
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
        for place in path.ancestors().filter(|place| *place != Path::new("")) {
            match self.entry(place)? {
                Some(entry) if entry.state == State::Uncovered || entry.cover != Cover::Whole => {
                    return Ok(None);
                }
                Some(entry) if place == path => return Ok(Some(entry)),
                Some(_) => break,
                None => {}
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
            [Cover::TooLarge as u8],
            path_in,
        )
    }

    pub fn put_entry(&self, path: &Path, entry: &Entry) -> Result<()> {
        let (folder, name) = split(path);
        if entry.state == State::Absent {
            return self
                .run(
                    "DELETE FROM catalog WHERE folder = ? AND name = ?",
                    (folder, name),
                )
                .map(drop);
        }
        let row = (
            folder,
            name,
            encode(&entry.state),
            entry.stamp,
            entry.inode,
            entry.borrowed,
            entry.cover as u8,
        );
        self.run("REPLACE INTO catalog VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    /// Removes and returns everything below `folder`.
    pub fn take_entries_below(&self, folder: &Path) -> Result<Vec<(PathBuf, Entry)>> {
        // '0' is the byte after '/'.
        let range = (key(folder), [bytes_of(folder), b"0"].concat());
        self.rows(
            "DELETE FROM catalog WHERE folder >= ? AND folder < ? RETURNING *",
            range,
            |row| Ok((path_in(row)?, Entry::read(row)?)),
        )
    }
}
