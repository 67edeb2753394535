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

pub(crate) fn is_target(path: &Path) -> bool {
    let has_cargos_marks = path.join(".rustc_info.json").exists() && path.join(MARK).exists();
    if has_cargos_marks {
        return true;
    }
    name_of(path) == "target" && path.with_file_name("Cargo.toml").exists() && path.is_dir()
}

/// Adds the builds of outside packages that the tree lacks. The tree's own builds stay.
pub(super) fn provide(copier: &Copier, target: &Path) -> Result<()> {
    let users_top = &copier.repo.top;
    let lock =
        disk::read_text(&users_top.join(target).with_file_name("Cargo.lock"))?.unwrap_or_default();
    let outside = outside_packages(&lock);

    // An earlier command may have left links here, through which we would write outside the tree.
    if copier.top.join(target).is_symlink() {
        disk::remove(&copier.top.join(target))?;
    }
    // The mark keeps the folder out of commits even where no rule ignores it.
    disk::write(
        &copier.top.join(target).join(MARK),
        "Signature: 8a477f597d28d172789f06886806bc55\n",
    )?;
    for child in entries_of(users_top, target) {
        // The profiles of a cross build lie one level down, under the platform's name.
        for profile in entries_of(users_top, &child) {
            provide_profile(copier, &profile, &outside)?;
        }
        provide_profile(copier, &child, &outside)?;
    }
    Ok(())
}

fn provide_profile(copier: &Copier, profile: &Path, outside: &HashSet<&str>) -> Result<()> {
    let users_top = &copier.repo.top;
    let mut fingerprints = entries_of(users_top, &profile.join(".fingerprint"));
    fingerprints.retain(|path| {
        let (package, _) = name_and_hash(path);
        outside.contains(package) && !copier.top.join(path).exists()
    });
    let hashes: HashSet<_> = fingerprints
        .iter()
        .map(|path| name_and_hash(path).1)
        .collect();
    let mut products = entries_of(users_top, &profile.join("deps"));
    products.extend(entries_of(users_top, &profile.join("build")));
    products.retain(|product| hashes.contains(name_and_hash(product).1));
    // Fingerprints come last, so that an interrupted copy is built again rather than trusted.
    for path in products.iter().chain(&fingerprints) {
        if !disk::is_behind_link(copier.top, path) {
            copier.entry(path)?;
        }
    }
    Ok(())
}

/// The entries of `folder`. Both it and they are relative to `top`.
fn entries_of(top: &Path, folder: &Path) -> Vec<PathBuf> {
    let children = disk::children(&top.join(folder));
    children
        .iter()
        .filter_map(|child| Some(folder.join(child.file_name()?)))
        .collect()
}

/// The parts of `NAME-HASH.EXTENSION`.
fn name_and_hash(path: &Path) -> (&str, &str) {
    name_of(path)
        .split('.')
        .next()
        .and_then(|stem| stem.rsplit_once('-'))
        .unwrap_or_default()
}

/// The packages of a `Cargo.lock` that have a source, and whose name no local package shares.
fn outside_packages(lock: &str) -> HashSet<&str> {
    let mut outside = HashSet::new();
    let mut local = HashSet::new();
    for package in lock.split("[[package]]") {
        let Some((_, rest)) = package.split_once("name = \"") else {
            continue;
        };
        let name = rest.split('"').next().unwrap_or_default();
        if package.contains("\nsource = ") {
            outside.insert(name);
        } else {
            local.insert(name);
        }
    }
    &outside - &local
}
