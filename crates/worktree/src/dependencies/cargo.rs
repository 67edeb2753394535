//! Cargo's `target` folder.
//!
//! Cargo judges a local package by file times, and gives it the same fingerprint in any copy of the workspace, so the
//! user's build of it could pass for the worker's. Only packages from registries and git are brought along.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::copy::Copier;
use crate::disk::{self, name_of};
use crate::error::Result;

const MARK: &str = "CACHEDIR.TAG";

pub(super) fn is_target(path: &Path) -> bool {
    path.join(".rustc_info.json").exists() && path.join(MARK).exists()
        || name_of(path) == "target" && path.with_file_name("Cargo.toml").exists() && path.is_dir()
}

/// Adds the builds of outside packages that the tree lacks. The tree's own builds stay.
pub(super) fn provide(copier: &Copier, target: &Path) -> Result<()> {
    let top = &copier.repo.top;
    let lock = disk::read_text(&top.join(target).with_file_name("Cargo.lock"))?.unwrap_or_default();
    let outside = outside_packages(&lock);
    let children = |dir: &Path| -> Vec<PathBuf> {
        disk::children(&top.join(dir))
            .iter()
            .filter_map(|child| Some(dir.join(child.file_name()?)))
            .collect()
    };
    // An earlier command may have left links here, through which we would write outside the tree.
    if copier.top.join(target).is_symlink() {
        disk::remove(&copier.top.join(target))?;
    }
    // The mark keeps the folder out of commits even where no rule ignores it.
    disk::write(
        &copier.top.join(target).join(MARK),
        "Signature: 8a477f597d28d172789f06886806bc55\n",
    )?;
    for profile in children(target)
        .into_iter()
        .flat_map(|child| [children(&child), vec![child]].concat())
    {
        let mut units = children(&profile.join(".fingerprint"));
        units.retain(|unit| outside.contains(split(unit).0) && !copier.top.join(unit).exists());
        let hashes: HashSet<_> = units.iter().map(|unit| split(unit).1).collect();
        let mut products = [
            children(&profile.join("deps")),
            children(&profile.join("build")),
        ]
        .concat();
        products.retain(|product| hashes.contains(split(product).1));
        // Fingerprints come last, so that an interrupted copy is built again rather than trusted.
        let paths = products.iter().chain(&units);
        paths
            .filter(|path| !disk::is_behind_link(copier.top, path))
            .try_for_each(|path| copier.entry(path))?;
    }
    Ok(())
}

/// The parts of `NAME-HASH.EXTENSION`.
fn split(path: &Path) -> (&str, &str) {
    name_of(path)
        .split('.')
        .next()
        .and_then(|stem| stem.rsplit_once('-'))
        .unwrap_or_default()
}

fn outside_packages(lock: &str) -> HashSet<&str> {
    let names = |is_outside: bool| -> HashSet<_> {
        let packages = lock
            .split("[[package]]")
            .filter(|package| package.contains("\nsource = ") == is_outside);
        packages
            .filter_map(|package| package.split_once("name = \"")?.1.split('"').next())
            .collect()
    };
    &names(true) - &names(false)
}
