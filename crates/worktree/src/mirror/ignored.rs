//! A mirror's ignored files at one moment, so that what came later can be found and removed.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::dependencies::is_cargo_target;
use crate::disk::{self, name_of};
use crate::error::Result;
use crate::tracker::Tracker;

#[derive(Clone, Default)]
pub(super) struct IgnoredFiles {
    /// By path from the top.
    stamps: BTreeMap<PathBuf, Stamp>,
    /// Cargo finds out by itself what is out of date in these, and they take long to make.
    cargo_targets: Vec<PathBuf>,
}

#[derive(Clone, PartialEq)]
enum Stamp {
    Folder,
    /// No program can set `changed` back.
    File {
        inode: u64,
        size: u64,
        changed: (i64, i64),
    },
}

impl Stamp {
    fn of(found: &Metadata) -> Self {
        if found.is_dir() {
            return Self::Folder;
        }
        Self::File {
            inode: found.ino(),
            size: found.len(),
            changed: (found.ctime(), found.ctime_nsec()),
        }
    }
}

impl IgnoredFiles {
    /// Leaves out Python's bytecode, and the `lent` files with the folders that hold them.
    pub fn list(tracker: &Tracker, lent: &HashSet<PathBuf>) -> Result<Self> {
        let top = &tracker.folder;
        let mut pending = tracker.status()?.ignored;
        let mut cargo_targets = pending.clone();
        cargo_targets.retain(|path| is_cargo_target(&top.join(path)));
        let mut stamps = BTreeMap::new();
        while let Some(path) = pending.pop() {
            let full = top.join(&path);
            let Ok(found) = full.symlink_metadata() else {
                continue;
            };
            if name_of(&path) == "__pycache__" {
                continue;
            }
            if found.is_dir() {
                for child in disk::children(&full) {
                    pending.push(path.join(child.file_name().unwrap_or_default()));
                }
            }
            if !lent.iter().any(|file| file.starts_with(&path)) {
                stamps.insert(path, Stamp::of(&found));
            }
        }
        Ok(Self {
            stamps,
            cargo_targets,
        })
    }

    /// Whether every one of the `earlier` files is still as it was.
    pub fn has_all_of(&self, earlier: &Self) -> bool {
        let mut files = earlier.stamps.iter();
        files.all(|(path, stamp)| self.stamps.get(path) == Some(stamp))
    }

    /// Removes from the folder `top` what is not among the `earlier` files.
    pub fn remove_added(&self, earlier: &Self, top: &Path) -> Result<()> {
        let mut removed: Option<&Path> = None;
        for path in self.stamps.keys() {
            let is_gone = removed.is_some_and(|folder| path.starts_with(folder));
            let is_cargos = self.cargo_targets.iter().any(|it| path.starts_with(it));
            if !is_gone && !is_cargos && !earlier.stamps.contains_key(path) {
                disk::remove(&top.join(path))?;
                removed = Some(path);
            }
        }
        Ok(())
    }
}
