//! A copy of a project on a machine that lacks its repository.
//!
//! The mirror's index holds what both sides agree on, and only the project's [`Parcel`]s change it. Whatever differs
//! from it in the folder is news for the project, or is undone when the mirror starts afresh.

mod ignored;
mod setup;
mod watch;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::disk::{self, name_of, nul_separated};
use crate::error::{At, Result};
use crate::objects::TreeEdits;
use crate::parcel::{self, Parcel};
use crate::repo::Repo;
use crate::slot::Slot;
use crate::snapshot::{MAX_UNTRACKED_BYTES, Snapshot};
use crate::tracker::Tracker;

/// A folder that follows a project's [parcels](crate::Worktrees::parcel), and reports what commands change in it.
pub struct Mirror {
    repo: Repo,
    /// What has been reported, and not confirmed. The project may ignore or refuse a change.
    reported: TreeEdits,
    /// Files that are never reported.
    lent: HashSet<PathBuf>,
    setup: setup::Setup,
}

impl Mirror {
    /// For the folder `top`, with its records in the existing folder `dir`. `env` is git's environment.
    pub fn new(
        top: PathBuf,
        dir: PathBuf,
        env: Vec<(OsString, OsString)>,
        object_format: &str,
    ) -> Result<Self> {
        fs::create_dir_all(&top).at(&top)?;
        Ok(Self {
            repo: Repo::standalone(top, dir, env, object_format)?,
            reported: TreeEdits::new(),
            lent: HashSet::new(),
            setup: setup::Setup::default(),
        })
    }

    /// Takes in the project's changes. Other files stay as they are.
    pub fn write(&mut self, parcel: &Parcel) -> Result<()> {
        let changed = parcel::decode(&parcel.changed)?;
        let confirmed = parcel::decode(&parcel.confirmed)?;
        self.reported
            .retain(|path, _| !changed.contains_key(path) && !confirmed.contains_key(path));
        let tracker = self.tracker()?;
        if !confirmed.is_empty() {
            let noting = tracker.git().input(&parcel.confirmed);
            noting.run(&parcel::UPDATE_INDEX)?;
        }
        let git = || tracker.git();
        parcel::write(&self.repo, &git, &self.repo.top, &changed, &parcel.pack)
    }

    /// Undoes every change that the project does not have, and gives the folder a new repository with one commit of its
    /// files. Ignored files stay.
    pub fn start_afresh(&mut self) -> Result<()> {
        self.reported.clear();
        self.lent.clear();
        let tracker = self.tracker()?;
        let tree = tracker.write_tree()?;
        let commit = self.repo.commit(&tree, None, "The project's files")?;
        tracker.set_head(&commit)?;
        tracker.reset(&tree)?;
        // Python trusts bytecode if its source has the same size and was written in the same second.
        tracker.sweep(|path| name_of(path) != "__pycache__")?;
        disk::remove(&self.repo.top.join(".git"))?;
        let slot = Slot {
            name: "mirror",
            dir: self.repo.dir.clone(),
            tracker,
        };
        slot.make_workers_repository(&Snapshot { commit, tree })
    }

    /// Adds a file that is no part of the project's work, such as one with secrets.
    pub fn lend(&mut self, path: PathBuf, content: &[u8]) -> Result<()> {
        disk::write(&self.repo.top.join(&path), content)?;
        self.lent.insert(path);
        Ok(())
    }

    /// The changes since the last call, and the changed files that are too large to travel.
    pub fn changes(&mut self) -> Result<(Parcel, Vec<PathBuf>)> {
        let tracker = self.tracker()?;
        let top = &self.repo.top;
        let mut paths = self.differing(&tracker)?;
        paths.extend(self.reported.keys().cloned());
        let too_large = paths.extract_if(.., |path| is_too_large(&top.join(path)));
        let too_large = too_large.collect();
        let mut edits = current_entries(&tracker, paths)?;
        edits.retain(|path, entry| self.reported.get(path) != Some(entry));
        let parcel = Parcel {
            changed: parcel::encode(&self.repo, &edits),
            confirmed: Vec::new(),
            pack: parcel::pack(&self.repo, &edits, None)?,
        };
        self.reported.extend(edits);
        Ok((parcel, too_large))
    }

    /// The paths at which the folder differs from the index.
    fn differing(&self, tracker: &Tracker) -> Result<BTreeSet<PathBuf>> {
        let status = tracker.quick_status()?;
        let mut paths = BTreeSet::from_iter(tracker.flatten(status.untracked)?);
        paths.extend(status.changed);
        paths.extend(status.deleted);
        paths.retain(|path| !self.lent.contains(path));
        Ok(paths)
    }

    fn tracker(&self) -> Result<Tracker<'_>> {
        let repo = &self.repo;
        let lock = repo.lock("mirror")?;
        Tracker::new(repo, repo.dir.join("git"), repo.top.clone(), lock)
    }
}

fn is_too_large(path: &Path) -> bool {
    let found = path.symlink_metadata();
    found.is_ok_and(|found| found.len() > MAX_UNTRACKED_BYTES)
}

/// What the folder holds at these paths. The contents are stored as objects.
fn current_entries(tracker: &Tracker, paths: BTreeSet<PathBuf>) -> Result<TreeEdits> {
    let mut files = paths.clone();
    files.retain(|path| parcel::is_file(&tracker.folder, path));
    let mut edits: TreeEdits = paths.into_iter().map(|path| (path, None)).collect();
    if files.is_empty() {
        return Ok(edits);
    }
    let index = tracker.git_dir.join("index-of-changes");
    disk::remove(&index)?;
    let git = || tracker.git().env("GIT_INDEX_FILE", &index);
    // With `--remove`, a file that a job deletes meanwhile is no error.
    let adding = ["update-index", "--add", "--remove", "-z", "--stdin"];
    git().input(&nul_separated(&files)).run(&adding)?;
    edits.extend(parcel::decode(&git().run(&["ls-files", "-z", "--stage"])?)?);
    Ok(edits)
}
