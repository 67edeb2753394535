//! Bringing what git ignores, and tests need, into a tree.
//!
//! Everything is copied, so no command can reach the user's files through a tree, sandboxed or not. Links and
//! launchers that name the user's project are made to name the tree.

mod cargo;
mod changes;
mod commands;
mod copy;
mod managed;
mod python;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub(crate) use cargo::is_target as is_cargo_target;
pub(crate) use changes::{content, differs_from_users, ignored_files};
pub use commands::Commands;
use copy::{Copier, Style};

use crate::disk::{self, name_of};
use crate::error::Result;
use crate::tracker::Tracker;

const PACKAGE_FOLDERS: [&str; 8] = [
    "node_modules",
    "vendor",
    "bower_components",
    "Pods",
    ".yarn",
    ".bundle",
    "third_party",
    "deps",
];
/// These are of no use in another folder, or are tied to the original's sources.
const SKIPPED: [&str; 5] = [
    "__pycache__",
    ".tox",
    ".nox",
    ".DS_Store",
    ".consort-landing",
];
const SKIPPED_MARKS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "build.ninja"];
/// How much is copied of each other ignored file or folder, and of all of them. An entry counts as at least one block.
const MAX_ITEM_BYTES: u64 = 64 << 20;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 4096;

pub(crate) fn holds_packages(path: &Path) -> bool {
    (PACKAGE_FOLDERS.contains(&name_of(path)) && path.is_dir()) || python::is_environment(path)
}

/// Whether an ignored path is worth keeping for a folder's next owner.
pub(crate) fn is_installed(path: &Path) -> bool {
    (holds_packages(path) || cargo::is_target(path)) && !path.is_symlink()
}

/// Copies the user's `ignored` paths into the tree, and returns those left out.
pub(crate) fn provide(tree: &Tracker, ignored: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let repo = tree.repo;
    let status = tree.status()?;
    // Packages that an earlier owner installed would hide that the project lacks them.
    for path in &status.ignored {
        if holds_packages(&tree.folder.join(path)) && !repo.top.join(path).exists() {
            disk::remove(&tree.folder.join(path))?;
        }
    }

    managed::provide_hatch(repo, &tree.folder)?;

    let mut missing = Vec::new();
    let mut budget = MAX_TOTAL_BYTES;
    let wanted = still_ignored(tree, ignored)?;
    for path in ignored.iter().filter(|path| !repo.is_hidden(path)) {
        let source = repo.top.join(path);
        let copier = |style| Copier {
            repo,
            origin: &repo.top,
            top: &tree.folder,
            tree: &tree.folder,
            style,
        };
        if !wanted.contains(path) {
            if tree.folder.join(path).symlink_metadata().is_err() {
                missing.push(path.clone());
            }
        } else if cargo::is_target(&source) {
            cargo::provide(&copier(Style::Packages), path)?;
        } else if holds_packages(&source) {
            copier(Style::Packages).folder(path)?;
        } else if !is_in_skipped(&repo.top, path) {
            match size_within(&source, budget.min(MAX_ITEM_BYTES)) {
                Some(size) => {
                    budget -= size;
                    copier(Style::Generated).entry(path)?;
                }
                None => missing.push(path.clone()),
            }
        }
    }
    Ok(missing)
}

/// Leaves out what the tree tracks or does not ignore, since a copy would replace work or pass for it.
fn still_ignored(tree: &Tracker, ignored: &[PathBuf]) -> Result<HashSet<PathBuf>> {
    let repo = tree.repo;
    let tracked = disk::paths_in(&tree.git().run(&["ls-files", "-z"])?);
    let tracked: HashSet<_> = tracked.iter().flat_map(|path| path.ancestors()).collect();
    let mut wanted = HashSet::new();
    let mut asked = Vec::new();
    for path in ignored {
        let is_under_a_file = path
            .ancestors()
            .skip(1)
            .any(|parent| tree.folder.join(parent).is_file());
        if tracked.contains(path.as_path())
            || is_under_a_file
            || disk::is_behind_link(&tree.folder, path)
        {
            continue;
        }
        let source = repo.top.join(path);
        if python::is_environment(&source) || cargo::is_target(&source) {
            wanted.insert(path.clone());
            continue;
        }
        // `./` keeps a leading colon literal, and a final `/` lets a rule for folders match one that is not there yet.
        let mut spelled = Path::new(".").join(path);
        if source.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            spelled.push("");
        }
        asked.push(spelled);
    }
    let input = disk::nul_separated(&asked);
    let arguments = ["check-ignore", "--no-index", "-z", "--stdin"];
    let matched = tree.git().input(&input).output(&arguments)?.stdout;
    for path in disk::paths_in(&matched) {
        wanted.insert(path.components().skip(1).collect());
    }
    Ok(wanted)
}

fn is_skipped(path: &Path) -> bool {
    SKIPPED.contains(&name_of(path)) || SKIPPED_MARKS.iter().any(|mark| path.join(mark).exists())
}

/// Git lists the files of a folder that ignores itself, as Meson's does, one by one. So the folders above count too.
fn is_in_skipped(top: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().filter(|it| !it.as_os_str().is_empty());
    folders.any(|folder| is_skipped(&top.join(folder)))
}

/// The size of a file or folder, or `None` as soon as it is known to pass `limit`.
fn size_within(path: &Path, limit: u64) -> Option<u64> {
    let Ok(found) = path.symlink_metadata() else {
        return Some(0);
    };
    let mut size = found.len().max(BLOCK_BYTES);
    if size > limit {
        return None;
    }
    if found.is_dir() {
        for child in disk::children(path) {
            size += size_within(&child, limit - size)?;
        }
    }
    Some(size)
}

pub(crate) fn drop_shared_copies(dir: &Path) -> Result<()> {
    let _lock = disk::lock_in(dir, copy::SHARED)?;
    disk::remove(&dir.join(copy::SHARED))
}
