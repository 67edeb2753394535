//! What a sandboxed command may do with each path.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use consort_common::placeholder;

use super::git::Repository;
use super::git_data::{self, OpenRepository, SAME_FOLDER};
use super::{credentials, toolchains};
use crate::{Sandbox, Settings};

/// Whether `path` only keeps sandboxed commands from creating a protected path, and should count as missing.
///
/// On Linux such an empty folder, or for `.git` a dangling link, is there while sandboxed processes run. Among git's
/// settings it is a file that sets nothing.
pub fn is_placeholder(path: &Path) -> bool {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            has_placeholder_mode(&found)
                && fs::read_dir(path).is_ok_and(|mut dir| dir.next().is_none())
        }
        Ok(found) if found.is_file() => has_placeholder_mode(&found) && sets_nothing(path, &found),
        Ok(found) => {
            found.is_symlink()
                && fs::read_link(path).is_ok_and(|target| target == *placeholder::TARGET)
        }
        Err(_) => false,
    }
}

/// Whether a regular file holds no more than a placeholder does. Git keeps a file's mode when it rewrites it.
pub(super) fn sets_nothing(path: &Path, file: &fs::Metadata) -> bool {
    file.len() == 0
        || file.len() == SAME_FOLDER.len() as u64
            && fs::read(path).is_ok_and(|text| text == SAME_FOLDER.as_bytes())
}

pub(super) fn has_placeholder_mode(folder: &fs::Metadata) -> bool {
    placeholder::is_its_mode(folder.mode())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    /// Hidden behind a comment line, for tools that would fail if they could not open the file.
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
    /// Those whose data the command may write.
    pub open_repositories: Vec<OpenRepository>,
    /// The protected paths whose placeholder must be a file, each with its content.
    pub placeholder_files: BTreeMap<PathBuf, &'static str>,
}

impl Rules {
    pub fn new(settings: &Settings, sandbox: &Sandbox) -> Self {
        let mut rules = Self::default();
        let roots = rules.add_writable_places(settings, sandbox);
        rules.hide_credentials(settings);
        for path in sandbox.hidden.iter().chain([&settings.state]) {
            rules.set(&settings.project.join(path), Access::Hidden);
        }

        rules.repositories = roots
            .iter()
            .filter_map(|root| Repository::containing(root))
            .collect();
        let mut git_paths = rules.git_paths();
        let protected = sandbox.protected.iter();
        let mut protected: Vec<_> = protected.map(|path| settings.project.join(path)).collect();
        for path in git_paths.iter_mut().chain(&mut protected) {
            *path = resolve(path, &mut rules.links);
        }
        // These come first, because a missing protected path inside one needs no placeholder, and could be given none.
        for path in &sandbox.unrecoverable {
            let mut all_protected = git_paths.iter().chain(&protected);
            let is_protected = all_protected.any(|it| path.starts_with(it));
            if !is_protected && path.symlink_metadata().is_ok() && rules.make_read_only(path) {
                rules.unrecoverable.push(path.clone());
            }
        }
        for path in git_paths {
            rules.make_read_only(&path);
        }
        git_data::open(&mut rules, settings, sandbox, &protected);
        for path in protected {
            rules.make_read_only(&path);
        }
        rules
    }

    /// Returns the real paths of the project and of the other folders in which the command works.
    fn add_writable_places(&mut self, settings: &Settings, sandbox: &Sandbox) -> Vec<PathBuf> {
        let project_access = if sandbox.project_writable {
            Access::Write
        } else {
            Access::Read
        };
        self.project = self.set(&settings.project, project_access);
        let mut roots = vec![self.project.clone()];
        for path in &sandbox.also_writable {
            roots.push(self.set(&settings.project.join(path), Access::Write));
        }
        self.set(&settings.scratch, Access::Write);
        self.set(&toolchains::stand_in_root(settings, sandbox), Access::Write);
        roots
    }

    fn hide_credentials(&mut self, settings: &Settings) {
        for (path, access) in credentials::existing(settings) {
            let real = self.set(&path, access);
            if access != Access::Blank || !real.starts_with(&self.project) {
                continue;
            }
            // A command would copy the stand-in for one of the project's own files, and take it for the content. So the
            // file is hidden, and only a link to it from outside reads as blank.
            self.paths.insert(real, Access::Hidden);
            if let Some(folder) = path.parent()
                && let Some(name) = path.file_name()
            {
                let link = resolve(folder, &mut self.links).join(name);
                if !link.starts_with(&self.project) {
                    self.paths.insert(link, Access::Blank);
                }
            }
        }
    }

    /// What a command may not change of git's files. That includes a `.git` which the project does not have yet.
    fn git_paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self
            .repositories
            .iter()
            .flat_map(Repository::control_paths)
            .collect();
        paths.push(self.project.join(".git"));
        paths
    }

    /// Keeps `path` from being changed or created. Returns its real path.
    pub fn protect(&mut self, path: &Path) -> PathBuf {
        let real = resolve(path, &mut self.links);
        self.make_read_only(&real);
        real
    }

    /// As [`protect`](Self::protect), for a file. If it is missing, its placeholder has this `content`.
    pub fn protect_file(&mut self, path: &Path, content: &'static str) {
        let real = self.protect(path);
        self.placeholder_files.insert(real, content);
    }

    /// Returns whether the path was writable.
    fn make_read_only(&mut self, real_path: &Path) -> bool {
        let was_writable = self.access(real_path) == Access::Write;
        if was_writable {
            self.paths.insert(real_path.to_owned(), Access::Read);
        }
        was_writable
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

    /// Whether the path is read-only although its folder is writable.
    pub fn is_protected(&self, real_path: &Path) -> bool {
        self.access(real_path) == Access::Read && self.is_in_writable_folder(real_path)
    }

    pub fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths
            .iter()
            .filter(|(_, access)| !access.is_readable())
            .map(|(path, _)| path)
    }
}

/// The real path, even if its end does not exist yet.
pub(super) fn real_path(path: &Path) -> PathBuf {
    resolve(path, &mut Vec::new())
}

/// As [`real_path`], and adds the links that it followed to `links`.
fn resolve(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    consort_common::paths::resolve(path, |step| {
        let target = fs::read_link(&step).ok()?;
        if target == *placeholder::TARGET {
            return None;
        }
        links.push(step.clone());
        Some(target)
    })
}
