//! Turns rules and secrets into the sandbox's lists.

use std::path::{Path, PathBuf};

use super::files::FilePolicy;
use super::inventory::{Inventory, Link};
use crate::paths::{CONFIG_NAMES, real};
use crate::rule::Kind;
use crate::{Mode, Policy, Remedy, SandboxPaths};

impl Policy {
    /// Whether the sandbox hides the real `path` whatever the user consents to. Does not search the project.
    pub fn is_always_hidden(&self, path: &Path) -> bool {
        let allowed = self.allowed();
        self.credential_places().contains(path)
            || self.files(&allowed).private_folder(path).is_some()
    }

    /// What would let a command read the real `path`, which the sandbox has hidden from it. It may block.
    pub fn remedy(&self, path: &Path) -> Remedy {
        if let Some(original) = self.original_of(path) {
            return original.remedy(path);
        }
        let allowed = self.allowed();
        let files = self.files(&allowed);
        let inventory = self.inventory.known(files);
        if files.denial(path, &inventory.links, false).is_some() {
            Remedy::None
        } else if inventory.secrets.iter().any(|it| it == path) && !self.is_always_hidden(path) {
            Remedy::Consent
        } else {
            Remedy::Unsandboxed
        }
    }
}

pub fn paths(files: FilePolicy) -> SandboxPaths {
    files.policy.inventory.catch_up(files);
    let inventory = files.policy.inventory.current(files);
    let mut paths = SandboxPaths {
        hidden: hidden(files, &inventory),
        protected: protected(files, &inventory),
        ..SandboxPaths::default()
    };
    super::views::add(files, &inventory, &mut paths);
    // A worker's commands can read the original project too.
    if let Some(original) = &files.policy.original {
        let outer = original.sandbox_paths();
        paths.hidden.extend(outer.hidden);
        paths.views.extend(outer.views);
    }
    paths.hidden.sort();
    paths.hidden.dedup();
    if files.policy.mode() == Mode::ReadOnly {
        return paths;
    }
    paths.also_writable = also_writable(files, &inventory.links);
    paths.host_ports = host_ports(files);
    // A worker may never write to the original project, although a rule opens a folder around it.
    let originals = files.policy.originals();
    for root in originals.flat_map(|original| original.settings.roots()) {
        if paths
            .also_writable
            .iter()
            .any(|folder| root.starts_with(folder))
        {
            paths.protected.push(root.clone());
        }
    }
    paths.protected.sort();
    paths
}

fn hidden(files: FilePolicy, inventory: &Inventory) -> Vec<PathBuf> {
    let secrets = inventory
        .secrets
        .iter()
        .filter(|path| files.hides(path, &inventory.links));
    let (around_project, denied): (Vec<_>, Vec<_>) = inventory
        .denied
        .iter()
        .filter(|path| files.denial(path, &inventory.links, false).is_some())
        .partition(|path| spares_project(files, path, &inventory.links, false));
    let mut hidden = outermost(secrets.chain(denied).cloned());
    hidden.extend(around_project.into_iter().cloned());
    // These are not merged with the others: the project, and so its secrets, may lie inside one.
    hidden.extend_from_slice(&files.settings.private);
    hidden
}

fn protected(files: FilePolicy, inventory: &Inventory) -> Vec<PathBuf> {
    let mut paths = inventory.configuring.clone();
    paths.extend(files.policy.untracked_hooks());
    for name in CONFIG_NAMES {
        // The sandbox puts a folder in a missing path's place, which would break commands on `*.json`. If the file
        // exists, the walk has found it.
        if name != ".mcp.json" || files.policy.trusts_unseen {
            paths.extend(files.settings.roots().map(|root| real(&root.join(name))));
        }
    }
    // The sandbox guards the repository of every writable folder, but keeps only the project from getting one.
    let git_dirs = files.settings.added.iter().map(|it| it.join(".git"));
    paths.extend(git_dirs.filter(|path| !path.exists()));
    paths.retain(|path| files.is_protected(path, &inventory.links));
    let links = &inventory.links;
    let mut around_project = Vec::new();
    for path in &inventory.denied {
        let is_read_only =
            files.denial(path, links, false).is_none() && files.denial(path, links, true).is_some();
        if !is_read_only {
            continue;
        }
        if spares_project(files, path, links, true) {
            around_project.push(path.clone());
        } else {
            paths.push(path.clone());
        }
    }
    let mut protected = outermost(paths.into_iter());
    protected.extend(around_project);
    protected
}

/// A denied folder that holds a worker's copy does not bind the copy, so it must not absorb the paths inside that.
fn spares_project(files: FilePolicy, denied: &Path, links: &[Link], writes: bool) -> bool {
    let root = &files.settings.root;
    root.starts_with(denied) && files.denial(root, links, writes).is_none()
}

fn also_writable(files: FilePolicy, links: &[Link]) -> Vec<PathBuf> {
    let mut paths = files.settings.added.clone();
    for rule in files.allow_rules() {
        if !rule.edit || rule.matcher.has_glob() {
            continue;
        }
        let outside = rule
            .matcher
            .bases
            .iter()
            .filter(|base| !files.in_project(base));
        paths.extend(outside.map(|base| real(base)));
    }
    paths.retain(|path| files.write(path, links, false).is_none());
    outermost(paths.into_iter())
}

pub fn host_ports(files: FilePolicy) -> Vec<u16> {
    let mut ports = Vec::new();
    for rule in files.allowed.iter() {
        if let Kind::Port(Some(port)) = rule.kind
            && files.policy.port(port, false).is_none()
        {
            ports.push(port);
        }
    }
    ports.sort_unstable();
    ports.dedup();
    ports
}

/// Sorted, without the paths that lie inside another.
fn outermost(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    paths.dedup_by(|later, kept| later.starts_with(kept));
    paths
}
