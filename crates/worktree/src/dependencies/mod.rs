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

pub(crate) use changes::{content, differs_from_users, ignored_files};
pub use commands::Commands;
use copy::{Copier, Style};
pub use python::python_environment;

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
/// Of no use elsewhere, or tied to the original's sources.
const SKIPPED: [&str; 5] = [
    "__pycache__",
    ".tox",
    ".nox",
    ".DS_Store",
    ".consort-landing",
];
const SKIPPED_MARKS: [&str; 2] = ["CACHEDIR.TAG", "CMakeCache.txt"];
/// For each other ignored file or folder, and for all of them. An entry counts as at least one block.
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

    let (mut missing, mut budget) = (Vec::new(), MAX_TOTAL_BYTES);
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
            missing.extend(
                tree.folder
                    .join(path)
                    .symlink_metadata()
                    .is_err()
                    .then(|| path.clone()),
            );
        } else if cargo::is_target(&source) {
            cargo::provide(&copier(Style::Packages), path)?;
        } else if holds_packages(&source) {
            copier(Style::Packages).folder(path)?;
        } else if !is_skipped(&source) {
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
    let is_free = |path: &&PathBuf| {
        let is_blocked = path
            .ancestors()
            .skip(1)
            .any(|parent| tree.folder.join(parent).is_file());
        !tracked.contains(path.as_path())
            && !is_blocked
            && !disk::is_behind_link(&tree.folder, path)
    };
    let candidates = ignored.iter().filter(is_free);
    let (mut paths, others): (HashSet<_>, HashSet<_>) = candidates.cloned().partition(|path| {
        let source = repo.top.join(path);
        python::is_environment(&source) || cargo::is_target(&source)
    });
    // `./` keeps a leading colon literal, and a final `/` lets a rule for folders match one that is not there yet.
    let spell = |path: &PathBuf| match repo
        .top
        .join(path)
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir())
    {
        true => Path::new(".").join(path).join(""),
        false => Path::new(".").join(path),
    };
    let input = disk::nul_separated(&others.iter().map(spell).collect::<Vec<_>>());
    let matched = tree
        .git()
        .input(&input)
        .output(&["check-ignore", "--no-index", "-z", "--stdin"])?
        .stdout;
    paths.extend(
        disk::paths_in(&matched)
            .iter()
            .map(|path| path.components().skip(1).collect::<PathBuf>()),
    );
    Ok(paths)
}

fn is_skipped(path: &Path) -> bool {
    SKIPPED.contains(&name_of(path)) || SKIPPED_MARKS.iter().any(|mark| path.join(mark).exists())
}

fn size_within(path: &Path, limit: u64) -> Option<u64> {
    let Ok(found) = path.symlink_metadata() else {
        return Some(0);
    };
    let own = Some(found.len().max(BLOCK_BYTES)).filter(|size| *size <= limit)?;
    let children = if found.is_dir() {
        disk::children(path)
    } else {
        Vec::new()
    };
    children.iter().try_fold(own, |used, child| {
        Some(used + size_within(child, limit - used)?)
    })
}

pub(crate) fn drop_shared_copies(dir: &Path) -> Result<()> {
    let _lock = disk::lock_in(dir, copy::SHARED)?;
    disk::remove(&dir.join(copy::SHARED))
}
