//! The pool of folders.
//!
//! `slots/N` holds a tree and its records. It never moves, since build caches hold absolute paths. One link to it lies
//! in `names/` or in `free/`, and renaming that link hands the slot over. It is ready while its `base` record exists.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::dependencies;
use crate::disk::{self, if_present};
use crate::error::{At, Result};
use crate::repo::Repo;
use crate::snapshot::Snapshot;
use crate::tracker::Tracker;

/// The snapshot that the tree's work is measured against.
const BASE: &str = "base";
/// In a free slot, the git tree that its files match.
const CLEAN: &str = "clean";
/// Set-up has run in the tree, so its ignored files are not only caches.
pub(crate) const PREPARED: &str = "prepared";
/// Records that end with their owner.
const STATE: &str = "state";
/// The last commit of work on top of the base.
pub(crate) const COMMITTED: &str = "committed";

/// A name, locked against our other threads and processes.
pub(crate) struct Name<'a> {
    repo: &'a Repo,
    name: &'a str,
    pub lock: File,
}

/// A slot that belongs to a locked name.
pub(crate) struct Slot<'a> {
    pub name: &'a str,
    pub dir: PathBuf,
    pub tracker: Tracker<'a>,
}

impl<'a> Name<'a> {
    pub fn lock(repo: &'a Repo, name: &'a str) -> Result<Self> {
        Ok(Self {
            repo,
            name,
            lock: disk::lock(&repo.dir.join("locks/names").join(name))?,
        })
    }

    pub fn slot(&self) -> Result<Option<Slot<'a>>> {
        let link = link(self.repo, self.name);
        if_present(link.read_link())
            .at(&link)?
            .map(|number| self.open(&number))
            .transpose()
    }

    /// The name's slot, a free one if `reuse` allows, or a new one.
    pub fn claim(&self, reuse: bool) -> Result<Slot<'a>> {
        let link = link(self.repo, self.name);
        disk::make_parent(&link)?;
        if reuse && !link.is_symlink() {
            disk::children(&self.repo.dir.join("free"))
                .iter()
                .any(|free| fs::rename(free, &link).is_ok());
        }
        if let Some(slot) = self.slot()? {
            return Ok(slot);
        }
        let _lock = self.repo.lock("pool")?;
        let slots = self.repo.dir.join("slots");
        let number = (0..u32::MAX)
            .map(|number| number.to_string())
            .find(|number| !slots.join(number).exists());
        let number = number.unwrap_or_default();
        fs::create_dir_all(slots.join(&number))
            .and_then(|()| symlink(&number, &link))
            .at(&link)?;
        self.open(Path::new(&number))
    }

    fn open(&self, number: &Path) -> Result<Slot<'a>> {
        let dir = self.repo.dir.join("slots").join(number);
        let lock = self.lock.try_clone().at(&dir)?;
        let tracker = Tracker::new(self.repo, dir.join("git"), dir.join("tree"), lock)?;
        Ok(Slot {
            name: self.name,
            dir,
            tracker,
        })
    }
}

fn link(repo: &Repo, name: &str) -> PathBuf {
    repo.dir.join("names").join(name)
}

impl Slot<'_> {
    pub fn record(&self, name: &str) -> PathBuf {
        self.dir.join(STATE).join(name)
    }

    /// `None` if the slot was left half made or half released.
    pub fn base(&self) -> Result<Option<Snapshot>> {
        Ok(disk::read_text(&self.record(BASE))?
            .as_deref()
            .and_then(Snapshot::decode))
    }

    pub fn set_base(&self, base: &Snapshot) -> Result<()> {
        let repo = self.tracker.repo;
        repo.set_ref(&repo.pin(self.name), Some(&base.commit), &self.tracker.lock)?;
        self.tracker.set_head(&base.commit)?;
        disk::remove(&self.record(COMMITTED))?;
        disk::write(&self.record(BASE), base.encode())
    }

    fn end_state(&self) -> Result<()> {
        disk::remove(&self.record(BASE))?;
        disk::remove(&self.dir.join(STATE))
    }

    /// Fills the tree with `base`. If it was used before, `keep` picks the ignored paths that stay.
    pub fn start(&self, base: &Snapshot, keep: impl Fn(&Path) -> bool) -> Result<()> {
        let tracker = &self.tracker;
        let clean = disk::read_text(&self.dir.join(CLEAN))?;
        disk::remove(&self.dir.join(CLEAN))?;
        self.end_state()?;
        let is_prepared = self.dir.join(PREPARED).exists();
        // Installed packages are made the user's again before the first command.
        let keep = |path: &Path| keep(path) && (!is_prepared || dependencies::is_installed(path));
        if !tracker.folder.exists() {
            tracker.reset(&base.tree)?;
        } else if !clean
            .is_some_and(|old| old == base.tree || tracker.advance(&old, &base.tree).is_ok())
        {
            self.restore(base, keep)?;
        }
        disk::remove(&self.dir.join(PREPARED))?;
        let root = tracker.folder.join(&tracker.repo.prefix);
        fs::create_dir_all(&root).at(&root)?;
        disk::remove(&tracker.folder.join(".git"))?;
        self.show_to_git(base)?;
        self.set_base(base)
    }

    fn restore(&self, base: &Snapshot, keep: impl Fn(&Path) -> bool) -> Result<()> {
        self.tracker.set_head(&base.commit)?;
        self.tracker.reset(&base.tree)?;
        self.tracker.sweep(keep)
    }

    /// Gives the tree a repository of its own, at `base`, which our index must hold.
    ///
    /// We never read that repository, so nothing that a worker does to it can mislead us or reach the user's.
    pub fn show_to_git(&self, base: &Snapshot) -> Result<()> {
        let Tracker {
            repo,
            git_dir,
            folder,
            ..
        } = &self.tracker;
        let shown = folder.join(".git");
        if shown.is_symlink() || shown.is_file() {
            disk::remove(&shown)?;
        }
        repo.make_git_dir(&shown)?;
        disk::write(&shown.join("HEAD"), "ref: refs/heads/work\n")?;
        disk::write(&shown.join("refs/heads/work"), format!("{}\n", base.commit))?;
        if let Some(shallow) = disk::read(&repo.common_dir.join("shallow"))? {
            disk::write(&shown.join("shallow"), shallow)?;
        }
        disk::remove(&shown.join("index"))?;
        disk::copy_with_time(&git_dir.join("index"), &shown.join("index")).at(&shown)
    }

    /// Cleans the tree now, so that its next owner need not, and puts it in the pool.
    pub fn free(&self) -> Result<()> {
        let repo = self.tracker.repo;
        let base = self.base()?;
        self.end_state()?;
        if let Some(base) =
            base.filter(|base| self.restore(base, dependencies::is_installed).is_ok())
        {
            disk::write(&self.dir.join(CLEAN), base.tree)?;
        }
        repo.set_ref(&repo.pin(self.name), None, &self.tracker.lock)?;
        let free = repo.dir.join("free").join(disk::name_of(&self.dir));
        disk::make_parent(&free)?;
        fs::rename(link(repo, self.name), &free).at(&free)
    }
}
