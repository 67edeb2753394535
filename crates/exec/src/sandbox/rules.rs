//! What a sandboxed command may do with each path.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git::Repository;
use super::{credentials, toolchains};
use crate::{Sandbox, Settings};

/// The mode that tells a placeholder folder from one of the user's: sticky, yet not shared.
pub(super) const PLACEHOLDER_MODE: u32 = 0o1755;
/// Where a placeholder link points: to nothing on the host, and to an empty read-only folder in the sandbox.
pub(super) const PLACEHOLDER_TARGET: &str = "/dev/.consort-placeholder";

/// Whether `path` only keeps sandboxed commands from creating a protected path, and should count as missing.
///
/// On Linux such an empty folder, or for `.git` a dangling link, is there while sandboxed processes run.
pub fn is_placeholder(path: &Path) -> bool {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            has_placeholder_mode(&found)
                && fs::read_dir(path).is_ok_and(|mut dir| dir.next().is_none())
        }
        Ok(found) => {
            found.is_symlink()
                && fs::read_link(path).is_ok_and(|target| target == *PLACEHOLDER_TARGET)
        }
        Err(_) => false,
    }
}

/// Looks only at the bits that a umask leaves alone.
pub(super) fn has_placeholder_mode(folder: &fs::Metadata) -> bool {
    folder.mode() & 0o1022 == PLACEHOLDER_MODE & 0o1022
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    /// Hidden, from tools that would fail if they could not open it.
    Blank,
    Hidden,
}

impl Access {
    pub fn is_readable(self) -> bool {
        matches!(self, Self::Read | Self::Write)
    }
}

#[derive(Clone, Default)]
pub(super) struct Rules {
    /// By real path, so folders come before their contents. The deepest rule decides; with none, a path is read-only.
    pub paths: BTreeMap<PathBuf, Access>,
    /// Symbolic links on the way to those paths, which a command must not redirect.
    pub links: Vec<PathBuf>,
    pub project: PathBuf,
    /// The read-only paths that are so only because undo could not restore them.
    pub unrecoverable: Vec<PathBuf>,
    pub repositories: Vec<Repository>,
}

impl Rules {
    pub fn new(settings: &Settings, sandbox: &Sandbox) -> Self {
        let mut rules = Self::default();
        let in_project = |path: &PathBuf| settings.project.join(path);
        let project_access = if sandbox.project_writable {
            Access::Write
        } else {
            Access::Read
        };
        rules.project = rules.set(&settings.project, project_access);
        let mut roots = vec![rules.project.clone()];
        roots.extend(
            sandbox
                .also_writable
                .iter()
                .map(|path| rules.set(&in_project(path), Access::Write)),
        );
        rules.set(&settings.scratch, Access::Write);
        rules.set(&toolchains::stand_in_root(settings, sandbox), Access::Write);

        for (path, access) in credentials::existing(settings) {
            let real = rules.set(&path, access);
            // A command would copy the stand-in for one of the project's own files, and take it for the content.
            if access == Access::Blank && real.starts_with(&rules.project) {
                rules.paths.insert(real, Access::Hidden);
                if let Some((folder, name)) = path.parent().zip(path.file_name())
                    && let link = resolve(folder, &mut rules.links).join(name)
                    && !link.starts_with(&rules.project)
                {
                    rules.paths.insert(link, Access::Blank);
                }
            }
        }
        for path in sandbox.hidden.iter().chain([&settings.state]) {
            rules.set(&in_project(path), Access::Hidden);
        }

        rules.repositories = roots
            .iter()
            .filter_map(|root| Repository::containing(root))
            .collect();
        let mut protected: Vec<_> = rules
            .repositories
            .iter()
            .flat_map(Repository::control_paths)
            .collect();
        protected.push(rules.project.join(".git"));
        protected.extend(sandbox.protected.iter().map(in_project));
        for path in &mut protected {
            *path = resolve(path, &mut rules.links);
        }
        // First, because a missing path inside one of these needs no placeholder, and could be given none.
        for path in &sandbox.unrecoverable {
            let is_protected = protected.iter().any(|it| path.starts_with(it));
            if !is_protected
                && rules.access(path) == Access::Write
                && path.symlink_metadata().is_ok()
            {
                rules.paths.insert(path.clone(), Access::Read);
                rules.unrecoverable.push(path.clone());
            }
        }
        for path in protected {
            if rules.access(&path) == Access::Write {
                rules.paths.insert(path, Access::Read);
            }
        }
        rules
    }

    /// Replaces any rule for the same real path, which it returns.
    pub fn set(&mut self, path: &Path, access: Access) -> PathBuf {
        let path = resolve(path, &mut self.links);
        self.paths.insert(path.clone(), access);
        path
    }

    pub fn access(&self, real_path: &Path) -> Access {
        real_path
            .ancestors()
            .find_map(|path| self.paths.get(path).copied())
            .unwrap_or(Access::Read)
    }

    pub fn is_in_writable_folder(&self, real_path: &Path) -> bool {
        real_path
            .parent()
            .is_some_and(|parent| self.access(parent) == Access::Write)
    }

    pub fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths
            .iter()
            .filter(|(_, access)| !access.is_readable())
            .map(|(path, _)| path)
    }
}

/// The real path, even if its end does not exist yet. Adds the links that it followed to `links`.
pub(super) fn resolve(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    consort_common::paths::resolve(path, |step| {
        let target = fs::read_link(&step)
            .ok()
            .filter(|target| *target != *PLACEHOLDER_TARGET);
        target.inspect(|_| links.push(step.clone()))
    })
}
