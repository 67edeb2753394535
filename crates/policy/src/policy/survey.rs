//! Finds the project's secret, denied and configuring files.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use super::files::Files;
use super::recent::Recent;
use super::walk::walk;
use super::{lock, sweep};
use crate::paths::{self, file_name, is_control_name};
use crate::secrets::{holds_secrets, is_template, may_hold_secrets};

/// A symbolic link whose name is secret, denied or configuring.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

/// Real paths, found without regard to allow rules, which change.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub secrets: Vec<PathBuf>,
    /// Secrets in build output. They are redacted but not hidden, since a hidden file cannot be cleaned away.
    pub built: Vec<PathBuf>,
    pub templates: Vec<PathBuf>,
    pub denied: Vec<PathBuf>,
    pub configuring: Vec<PathBuf>,
    pub links: Vec<Link>,
}

#[derive(Debug, Default)]
pub struct Surveyor {
    latest: Mutex<Arc<Survey>>,
    is_fresh: AtomicBool,
    /// Held during a walk, so that `latest` stays available.
    walking: Mutex<()>,
    /// What commands have named, which may lie where the walk does not go.
    named: Mutex<Survey>,
    recent: Mutex<Recent>,
    above: OnceLock<Vec<PathBuf>>,
}

impl Surveyor {
    pub fn expire(&self) {
        self.is_fresh.store(false, Ordering::SeqCst);
    }

    /// The walk's result, walking first if it has expired.
    pub fn project(&self, files: Files) -> Arc<Survey> {
        let _walking = lock(&self.walking);
        if !self.is_fresh.swap(true, Ordering::SeqCst) {
            let began = SystemTime::now();
            let (survey, folders) = walk(files, self.above(files));
            *lock(&self.recent) = Recent::new(folders, began);
            *lock(&self.latest) = Arc::new(survey);
        }
        lock(&self.latest).clone()
    }

    /// Adds the secret files that have been made since the walk.
    pub fn catch_up(&self, files: Files) {
        let _walking = lock(&self.walking);
        let found = lock(&self.recent).secrets(files);
        if !found.secrets.is_empty() {
            let mut latest = lock(&self.latest);
            let mut survey = Survey::clone(&latest);
            survey.absorb(found);
            *latest = Arc::new(survey.sorted());
        }
    }

    /// The folders above the project, up to the top of its repository.
    pub fn above(&self, files: Files) -> &[PathBuf] {
        self.above
            .get_or_init(|| sweep::folders_above(files.settings))
    }

    /// The latest walk, however old, with the root folder and those above it in the repository as they are now.
    pub fn known(&self, files: Files) -> Survey {
        let mut survey = Survey::clone(&lock(&self.latest));
        survey.absorb(lock(&self.named).clone());
        for folder in self.above(files).iter().chain([&files.settings.root]) {
            survey.list(folder, usize::MAX, files);
        }
        survey.sorted()
    }

    pub fn current(&self, files: Files) -> Survey {
        self.project(files);
        self.known(files)
    }

    /// Remembers an existing file that a command names.
    pub fn notice(&self, path: &Path, files: Files) {
        let mut named = lock(&self.named);
        named.inspect(path.to_owned(), path.is_symlink(), files);
        *named = std::mem::take(&mut *named).sorted();
    }
}

impl Survey {
    pub fn absorb(&mut self, other: Survey) {
        self.secrets.extend(other.secrets);
        self.built.extend(other.built);
        self.templates.extend(other.templates);
        self.denied.extend(other.denied);
        self.configuring.extend(other.configuring);
        self.links.extend(other.links);
    }

    pub fn sorted(mut self) -> Survey {
        for list in [
            &mut self.secrets,
            &mut self.built,
            &mut self.templates,
            &mut self.denied,
            &mut self.configuring,
        ] {
            list.sort();
            list.dedup();
        }
        self.links.sort();
        self.links.dedup();
        self
    }

    /// Looks at one folder, ignored files included, as secrets usually are.
    /// Returns the folders in it, and how many entries it looked at.
    pub fn list(&mut self, folder: &Path, most: usize, files: Files) -> (Vec<PathBuf>, usize) {
        let (mut inner, mut entries) = (Vec::new(), 0);
        for entry in folder.read_dir().into_iter().flatten().flatten().take(most) {
            let kind = entry.file_type().ok();
            inner.extend(kind.filter(|kind| kind.is_dir()).map(|_| entry.path()));
            self.inspect(
                entry.path(),
                kind.is_some_and(|kind| kind.is_symlink()),
                files,
            );
            entries += 1;
        }
        (inner, entries)
    }

    pub fn inspect(&mut self, path: PathBuf, is_link: bool, files: Files) {
        let name = file_name(&path);
        if is_template(name) && !is_link {
            self.templates.push(path.clone());
        }
        let secret = may_hold_secrets(name) && holds_secrets(&path, &files.settings.root);
        let configuring = is_control_name(name) && name != ".git";
        let denied = files.denial(&path, &[], true).is_some();
        if !(secret || configuring || denied) {
            return;
        }
        let target = if is_link {
            paths::real(&path)
        } else {
            path.clone()
        };
        if is_link && (is_template(file_name(&target)) || target.starts_with("/dev")) {
            return;
        }
        for (list, belongs) in [
            (&mut self.secrets, secret),
            (&mut self.configuring, configuring),
            (&mut self.denied, denied),
        ] {
            list.extend(belongs.then(|| target.clone()));
        }
        self.links.extend(is_link.then_some(Link { path, target }));
    }
}
