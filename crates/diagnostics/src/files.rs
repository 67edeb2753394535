//! The project's files in one server's language, and how they have changed since it was last asked.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use consort_disk::Walker;
use consort_toolchains::is_python_environment;

use crate::{Installation, Site};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// A walk ends after this many files and folders.
const MAX_ENTRIES: usize = 200_000;

/// A file is too large to check, and was probably generated.
#[derive(Debug, thiserror::Error)]
#[error("the file has more than {MAX_FILE_BYTES} bytes")]
pub struct TooLarge;

/// The text of a file as an editor would show it, or `None` if there is no regular file to read.
pub fn read_text(path: &Path) -> Result<Option<String>, TooLarge> {
    let Ok(file) = consort_disk::open_plain(path) else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    match file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes) {
        Ok(count) if count as u64 > MAX_FILE_BYTES => Err(TooLarge),
        Ok(_) => {
            let text = String::from_utf8_lossy(&bytes);
            Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
        }
        Err(_) => Ok(None),
    }
}

/// With the protocol's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileChange {
    Created = 1,
    Changed = 2,
    Deleted = 3,
}

/// Differs after any write to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Snapshot {
    sources: BTreeMap<PathBuf, Stamp>,
    /// The project's settings, and the folders of its packages.
    setup: BTreeMap<PathBuf, Stamp>,
}

impl Snapshot {
    /// Walks the project, and so blocks.
    pub fn take(installation: &Installation, site: &dyn Site) -> Self {
        let definition = &installation.definition;
        let root = site.root();
        let mut walker = Walker::new(root, consort_git::top_of, &|_| false);
        // Not every project ignores its installed packages.
        walker.skip = &|path, is_folder| {
            is_folder && (path.ends_with("node_modules") || is_python_environment(path))
        };
        let mut snapshot = Self::default();
        for entry in walker.descend(root, MAX_ENTRIES).take(MAX_ENTRIES) {
            let path = entry.path;
            if !entry.kind.is_file() {
                continue;
            }
            if definition.project_files.iter().any(|it| path.ends_with(it)) {
                add(&mut snapshot.setup, path);
            } else if definition.handles(&path) && !site.hides(&path) {
                add(&mut snapshot.sources, path);
            }
        }
        for folder in installation.package_folders(root) {
            add(&mut snapshot.setup, folder);
        }
        snapshot
    }

    pub fn sources(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.keys()
    }

    pub fn has_same_setup(&self, earlier: &Self) -> bool {
        self.setup == earlier.setup
    }

    pub fn changes_since(&self, earlier: &Self) -> Vec<(PathBuf, FileChange)> {
        let mut changes = Vec::new();
        for (path, stamp) in &self.sources {
            match earlier.sources.get(path) {
                None => changes.push((path.clone(), FileChange::Created)),
                Some(old) if old != stamp => changes.push((path.clone(), FileChange::Changed)),
                Some(_) => {}
            }
        }
        for path in earlier.sources() {
            if !self.sources.contains_key(path) {
                changes.push((path.clone(), FileChange::Deleted));
            }
        }
        changes
    }
}

fn add(stamps: &mut BTreeMap<PathBuf, Stamp>, path: PathBuf) {
    if let Ok(found) = fs::symlink_metadata(&path) {
        let stamp = Stamp {
            inode: found.ino(),
            size: found.size(),
            changed: (found.ctime(), found.ctime_nsec()),
        };
        stamps.insert(path, stamp);
    }
}
