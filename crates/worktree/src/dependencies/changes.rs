//! What a tree's commands have written among its ignored files.

use std::fs;
use std::path::{Path, PathBuf};

use super::copy::redirect;
use super::{MAX_ITEM_BYTES, cargo, is_skipped, python};
use crate::disk::{self, bytes_of, name_of};
use crate::error::Result;
use crate::tracker::Tracker;

/// Ignored files of a tree, by the entry of git's status that holds them. Secrets, caches and the folders that
/// installers fill are left out.
pub(crate) fn ignored_files(tree: &Tracker) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
    let mut groups = Vec::new();
    for entry in tree.status()?.ignored {
        let mut files = Vec::new();
        collect(tree, &entry, &mut files);
        groups.push((entry, files));
    }
    Ok(groups)
}

fn collect(tree: &Tracker, path: &Path, files: &mut Vec<PathBuf>) {
    let full = tree.folder.join(path);
    let Ok(found) = full.symlink_metadata() else {
        return;
    };
    let name = name_of(path);
    let is_made_by_tools = matches!(name, "node_modules" | ".git" | ".cache")
        || name.ends_with(".egg-info")
        || is_skipped(&full)
        || python::is_environment(&full)
        || cargo::is_target(&full);
    if is_made_by_tools || tree.repo.is_hidden(path) {
        return;
    }
    if found.is_dir() {
        for child in disk::children(&full) {
            collect(
                tree,
                &path.join(child.file_name().unwrap_or_default()),
                files,
            );
        }
    } else if (found.is_file() || found.is_symlink()) && found.len() <= MAX_ITEM_BYTES {
        files.push(path.to_owned());
    }
}

/// Whether the user lacks this file of the tree, or has other contents in it.
pub(crate) fn differs_from_users(tree: &Tracker, path: &Path) -> bool {
    let own = content(&tree.folder.join(path));
    let Some(users) = content(&tree.repo.top.join(path)) else {
        return own.is_some();
    };
    // Launchers and links were made to name the tree as they were copied.
    own.is_some_and(|own| own != users && own != redirect(&users, &tree.repo.top, &tree.folder))
}

/// A file's bytes or a link's target, as git would store it.
pub(crate) fn content(path: &Path) -> Option<Vec<u8>> {
    match path.read_link() {
        Ok(target) => Some(bytes_of(&target).to_vec()),
        Err(_) if path.is_file() => fs::read(path).ok(),
        Err(_) => None,
    }
}
