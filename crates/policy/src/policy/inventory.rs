//! Finds the project's secret, denied and configuring files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use super::files::FilePolicy;
use super::hooks::HooksCache;
use super::recent::Recent;
use super::walk::walk;
use super::{lock, sweep};
use crate::paths::{self, file_name, is_control_name};
use crate::secrets::{is_template, may_hold_secrets, with_secret_settings};

/// A symbolic link whose name is secret, denied or configuring.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

/// Real paths, found without regard to allow rules, which change.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub secrets: Vec<PathBuf>,
    /// Secrets in build output. They are redacted but not hidden, since a hidden file cannot be cleaned away.
    pub built: Vec<PathBuf>,
    /// Other files that git ignores, and that have secret-sounding settings. They too are only redacted.
    pub local_configs: Vec<PathBuf>,
    /// Files such as `.env.example`, whose values are meant to be seen.
    pub templates: Vec<PathBuf>,
    pub denied: Vec<PathBuf>,
    /// Files and folders that configure consort.
    pub configuring: Vec<PathBuf>,
    pub links: Vec<Link>,
}

/// What one folder holds.
#[derive(Default)]
pub struct Listing {
    pub folders: Vec<PathBuf>,
    /// The regular files.
    pub files: Vec<PathBuf>,
    /// How many entries were read, of any kind.
    pub entries: usize,
}

/// Holds the result of the latest walk of a project, and what has been found since.
#[derive(Debug, Default)]
pub struct InventoryCache {
    latest: Mutex<Arc<Inventory>>,
    is_fresh: AtomicBool,
    /// Held during a walk, so that `latest` stays available.
    walking: Mutex<()>,
    /// What commands have named, which may lie where the walk does not go.
    named: Mutex<Inventory>,
    /// The folders outside the project that have been swept since the latest walk expired.
    seen_folders: Mutex<BTreeSet<PathBuf>>,
    pub hooks: HooksCache,
    recent: Mutex<Recent>,
    above: OnceLock<Vec<PathBuf>>,
}

impl InventoryCache {
    pub fn expire(&self) {
        self.is_fresh.store(false, Ordering::SeqCst);
        lock(&self.seen_folders).clear();
        self.hooks.expire();
    }

    /// The walk's result, walking first if it has expired.
    pub fn project(&self, files: FilePolicy) -> Arc<Inventory> {
        let _walking = lock(&self.walking);
        if !self.is_fresh.swap(true, Ordering::SeqCst) {
            let began = SystemTime::now();
            let (inventory, folders) = walk(files, self.above(files));
            tracing::debug!(folders = folders.len(), secret_files = inventory.secrets.len(), local_configs = inventory.local_configs.len(), elapsed = ?began.elapsed().unwrap_or_default(), "walked the project for secrets");
            *lock(&self.recent) = Recent::new(folders, began);
            *lock(&self.latest) = Arc::new(inventory);
        }
        lock(&self.latest).clone()
    }

    /// Adds the secret files that have been made since the walk.
    pub fn catch_up(&self, files: FilePolicy) {
        let _walking = lock(&self.walking);
        let found = lock(&self.recent).secrets(files);
        if !found.secrets.is_empty() || !found.local_configs.is_empty() {
            let mut latest = lock(&self.latest);
            let mut inventory = Inventory::clone(&latest);
            inventory.absorb(found);
            *latest = Arc::new(inventory.sorted());
        }
    }

    /// The folders above the project, up to the top of its repository.
    pub fn above(&self, files: FilePolicy) -> &[PathBuf] {
        self.above
            .get_or_init(|| sweep::folders_above(files.settings))
    }

    /// The latest walk, however old, with the root folder, those above it in the repository and the added ones as they are now.
    pub fn known(&self, files: FilePolicy) -> Inventory {
        let mut inventory = Inventory::clone(&lock(&self.latest));
        inventory.absorb(lock(&self.named).clone());
        for folder in self.above(files).iter().chain(files.settings.roots()) {
            inventory.list(folder, usize::MAX, files);
        }
        inventory.sorted()
    }

    /// As [`known`](Self::known), walking first if the walk has expired.
    pub fn current(&self, files: FilePolicy) -> Inventory {
        self.project(files);
        self.known(files)
    }

    /// Remembers an existing file that a command names.
    pub fn notice(&self, path: &Path, files: FilePolicy) {
        let mut found = Inventory::default();
        found.inspect(path, path.is_symlink(), files);
        self.remember(found);
    }

    /// Keeps what was found where the walk does not go.
    pub fn remember(&self, found: Inventory) {
        let mut named = lock(&self.named);
        named.absorb(found);
        *named = std::mem::take(&mut *named).sorted();
    }

    /// Those of `folders` that have not been passed here since the walk last expired.
    pub fn take_unseen(&self, folders: BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let mut seen = lock(&self.seen_folders);
        let mut folders = Vec::from_iter(folders);
        folders.retain(|folder| seen.insert(folder.clone()));
        folders
    }

    /// Looks again at a file that is about to be read, if git ignores it. It may have got a secret since the walk.
    pub fn notice_if_ignored(&self, path: &Path) {
        if !lock(&self.recent).is_ignored(path) {
            return;
        }
        for path in with_secret_settings(vec![path.to_owned()]) {
            let mut named = lock(&self.named);
            if !named.local_configs.contains(&path) {
                named.local_configs.push(path);
            }
        }
    }
}

impl Inventory {
    pub fn absorb(&mut self, other: Inventory) {
        self.secrets.extend(other.secrets);
        self.built.extend(other.built);
        self.local_configs.extend(other.local_configs);
        self.templates.extend(other.templates);
        self.denied.extend(other.denied);
        self.configuring.extend(other.configuring);
        self.links.extend(other.links);
    }

    pub fn sorted(mut self) -> Inventory {
        for list in [
            &mut self.secrets,
            &mut self.built,
            &mut self.local_configs,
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
    pub fn list(&mut self, folder: &Path, most: usize, files: FilePolicy) -> Listing {
        let mut listing = Listing::default();
        let Ok(entries) = folder.read_dir() else {
            return listing;
        };
        for entry in entries.flatten().take(most) {
            listing.entries += 1;
            let path = entry.path();
            let kind = entry.file_type().ok();
            self.inspect(&path, kind.is_some_and(|kind| kind.is_symlink()), files);
            match kind {
                Some(kind) if kind.is_dir() => listing.folders.push(path),
                Some(kind) if kind.is_file() => listing.files.push(path),
                _ => {}
            }
        }
        listing
    }

    /// Adds `path` to the lists that its name puts it in.
    pub fn inspect(&mut self, path: &Path, is_link: bool, files: FilePolicy) {
        let name = file_name(path);
        if !is_link && is_template(name) {
            self.templates.push(path.to_owned());
        }
        let is_secret = may_hold_secrets(name) && files.holds_secrets(path);
        let is_configuring = is_control_name(name) && name != ".git";
        let is_denied = files.denial(path, &[], true).is_some();
        if !is_secret && !is_configuring && !is_denied {
            return;
        }
        let mut target = path.to_owned();
        if is_link {
            target = paths::real(path);
            if is_template(file_name(&target)) || target.starts_with("/dev") {
                return;
            }
            self.links.push(Link {
                path: path.to_owned(),
                target: target.clone(),
            });
        }
        if is_secret {
            self.secrets.push(target.clone());
        }
        if is_configuring {
            self.configuring.push(target.clone());
        }
        if is_denied {
            self.denied.push(target);
        }
    }
}
