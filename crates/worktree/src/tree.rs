//! One worker's copy of the project.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use consort_common::claim::Claim;

use crate::change::{self, Change};
use crate::dependencies::{self, Commands};
use crate::disk::{self, nul_separated, paths_in};
use crate::error::{At, Error, Result};
use crate::merge::lines::{CLOSING, OPENING};
use crate::merge::{self, Conflict, MergedTree};
use crate::moves::{self, IgnoredMove};
use crate::pool;
use crate::repo::Repo;
use crate::slot::{COMMITTED, LockedName, PREPARED, Slot};
use crate::snapshot::{Snapshot, UserFiles};
use crate::stand_ins;
use crate::tracker::{Status, is_ignore_file};

/// An update under way: the merged tree, then the new base.
const UPDATING: &str = "updating";
/// The last tree that an update wrote markers into.
const MARKED: &str = "marked";
/// The paths whose edits the last capture left out.
const WITHHELD: &str = "withheld";
/// Written once dependencies are in place.
const PROVIDED: &str = "provided";

/// A folder with the project's files, apart from the user's. The handle is cheap to clone, and dropping it removes nothing.
#[derive(Clone)]
pub struct Tree {
    repo: Arc<Repo>,
    name: String,
    top: PathBuf,
    root: PathBuf,
    /// Keeps other checks out of a check tree.
    _lease: Option<Arc<Claim>>,
}

/// What outlives a released tree.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    /// Work that has not landed.
    pub change: Option<Change>,
    /// A folder with what could not be committed: [withheld](Tree::withheld) files, and the worker's repository if it
    /// had a stash or branches.
    pub folder: Option<PathBuf>,
}

impl Tree {
    pub(crate) fn new(repo: &Arc<Repo>, slot: &Slot, lease: Option<Claim>) -> Self {
        let top = slot.tracker.folder.clone();
        let root = top.join(&repo.prefix).components().collect();
        Self {
            repo: repo.clone(),
            name: slot.name.into(),
            top,
            root,
            _lease: lease.map(Arc::new),
        }
    }

    /// The name that it was created with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The counterpart of the project's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The counterpart of the top of the user's repository.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Call this before a set-up command runs here. The next check in this folder then gets none of what it wrote.
    pub fn expect_setup(&self) -> Result<()> {
        self.locked(|slot, _| disk::write(&slot.dir.join(PREPARED), ""))
    }

    /// An empty folder beside the tree, which no command can write to unless it is told of it. One that a crash has
    /// left goes when the next is made, so a tree has one at a time.
    pub fn temporary_folder(&self) -> Result<tempfile::TempDir> {
        let parent = self.top.with_file_name("temporary");
        disk::remove(&parent)?;
        fs::create_dir(&parent).at(&parent)?;
        tempfile::tempdir_in(&parent).at(&parent)
    }

    /// Ignored files that the user lacks or has other contents in, relative to the root. Caches, installed packages
    /// and secrets do not count.
    pub fn ignored_changes(&self) -> Result<Vec<PathBuf>> {
        self.locked(|slot, _| {
            let mut changed = Vec::new();
            for (entry, files) in dependencies::ignored_files(&slot.tracker)? {
                if !dependencies::holds_packages(&self.top.join(entry)) {
                    changed.extend(files);
                }
            }
            changed.retain(|path| dependencies::differs_from_users(&slot.tracker, path));
            Ok(self.repo.all_relative_to_root(&changed))
        })
    }

    /// What commands need in order to run here. Call it before the first one.
    ///
    /// The first call brings in the installed dependencies, which takes as long as copying those that the folder lacks.
    /// It can run in the background while the worker reads and edits.
    pub fn commands(&self) -> Result<Commands> {
        self.commands_in(self.repo.env.clone())
    }

    /// As [`commands`](Self::commands), for commands whose environment is no longer that of the settings.
    pub fn commands_in(
        &self,
        env: Vec<(std::ffi::OsString, std::ffi::OsString)>,
    ) -> Result<Commands> {
        let mut repo = (*self.repo).clone();
        repo.env = env;
        let provided = self.locked(|slot, _| disk::read(&slot.record(PROVIDED)))?;
        // To avoid a deadlock, the user's files are never locked while a name is.
        let ignored = if provided.is_none() {
            UserFiles::lock(&self.repo)?.ignored()?
        } else {
            Vec::new()
        };
        self.locked(|slot, _| {
            let missing = match disk::read(&slot.record(PROVIDED))? {
                Some(missing) => paths_in(&missing),
                None => {
                    let missing = dependencies::provide(&slot.tracker, &ignored)?;
                    disk::write(&slot.record(PROVIDED), nul_separated(&missing))?;
                    missing
                }
            };
            let is_check = self.name.starts_with(pool::CHECK);
            Ok(Commands::new(&repo, &self.top, &missing, is_check))
        })
    }

    /// Commits the files as they are, whatever the worker did with git. `None` if nothing is left to land.
    ///
    /// Fails with [`Error::Markers`] while a conflict from [`update`](Self::update) is unresolved. Fails with
    /// [`Error::MovedToIgnored`] if a file would be lost; the tree's ref then holds the work with that file.
    pub fn commit(&self, message: &str) -> Result<Option<Change>> {
        self.locked(|slot, base| {
            let tree = capture(slot, base)?;
            if slot.record(MARKED).exists() {
                let marked = marked_files(&self.repo, &base.tree, &tree)?;
                if !marked.is_empty() {
                    return Err(Error::Markers(self.repo.all_relative_to_root(&marked)));
                }
            }
            stand_ins::refuse(&slot.tracker, &base.tree, &tree)?;
            let (tree, mut moves) = with_moved_files(slot, base, tree)?;
            let change = self.record(slot, base, tree, message)?;
            if moves.is_empty() {
                return Ok(change);
            }
            for moved in &mut moves {
                moved.from = self.repo.relative_to_root(&moved.from);
                moved.to = self.repo.relative_to_root(&moved.to);
            }
            Err(Error::MovedToIgnored(moves))
        })
    }

    /// The files as they are, whether or not they could be committed.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.locked(|slot, base| {
            let tree = capture(slot, base)?;
            let commit = self.repo.commit(&tree, Some(&base.commit), "Work so far")?;
            Ok(Snapshot { commit, tree })
        })
    }

    /// A unified diff from `from` to the files as they are. Past `max_bytes` it is cut.
    pub fn diff_from(&self, from: &Snapshot, max_bytes: usize) -> Result<String> {
        let tree = self.locked(capture)?;
        change::diff(&self.repo, &from.tree, &tree, &[], max_bytes)
    }

    /// Notes the files as they are, for [`rewind`](Self::rewind).
    pub fn mark(&self) -> Result<String> {
        self.locked(capture)
    }

    /// The snapshot that the tree's work is measured against, and a [mark](Self::mark).
    pub fn base_and_mark(&self) -> Result<(Snapshot, String)> {
        self.locked(|slot, base| Ok((base.clone(), capture(slot, base)?)))
    }

    /// A [mark](Self::mark) that has the changes to these `paths`, which start at the top. It may lack others since the
    /// last mark, and so takes little time in a large tree.
    pub fn mark_paths(&self, paths: &[PathBuf]) -> Result<String> {
        self.locked(|slot, base| Ok(stage(slot, base, slot.tracker.status_of(paths)?)?.0))
    }

    /// The files, relative to the root, that differ between two [marks](Self::mark).
    pub fn files_between(&self, earlier: &str, later: &str) -> Result<Vec<PathBuf>> {
        let paths = self.repo.differing_paths(earlier, later)?;
        Ok(self.repo.all_relative_to_root(&paths))
    }

    /// Takes back every edit since the `mark` that a commit would hold.
    pub fn rewind(&self, mark: &str) -> Result<()> {
        self.locked(|slot, base| {
            if capture(slot, base)? != mark {
                slot.tracker.reset(mark)?;
            }
            Ok(())
        })
    }

    /// Edits that the last commit left out, relative to the root: hidden files, and files outside the root.
    pub fn withheld(&self) -> Result<Vec<PathBuf>> {
        self.locked(|slot, _| Ok(self.repo.all_relative_to_root(&withheld(slot)?)))
    }

    /// Moves the tree on to `onto` and keeps the worker's edits, so that its next commit merges there cleanly.
    ///
    /// Conflicts are marked in the files. Where they cannot be, the worker's version stays. `onto` should hold only
    /// work that has landed: what it shares with the worker's edits no longer counts as the worker's.
    pub fn update(&self, onto: &Snapshot) -> Result<Option<Conflict>> {
        self.locked(|slot, base| {
            // Moved files stay where they are, ignored, so that the next commit still reports them.
            let MergedTree { tree, conflict } = match self.save(slot, base, capture(slot, base)?)? {
                Some(change) => merge::merge(&change, onto)?,
                None => MergedTree {
                    tree: onto.tree.clone(),
                    conflict: None,
                },
            };
            if conflict.is_some() {
                disk::write(&slot.record(MARKED), &tree)?;
            }
            disk::write(&slot.record(UPDATING), format!("{tree} {}", onto.encode()))?;
            finish_update(slot)?;
            Ok(conflict)
        })
    }

    /// Commits the files as they are, with any conflict markers, and changes none of them.
    pub(crate) fn preserve(&self) -> Result<Option<Change>> {
        self.locked(|slot, base| self.save(slot, base, capture_all(slot, base)?))
    }

    /// Makes the current files the base, so that they no longer count as work. The next [`update`](Self::update) takes the edits out.
    pub(crate) fn discard_work(&self) -> Result<()> {
        self.locked(|slot, base| {
            let tree = capture(slot, base)?;
            let commit = self
                .repo
                .commit(&tree, Some(&base.commit), "Dropped work")?;
            disk::remove(&slot.record(MARKED))?;
            slot.set_base(&Snapshot { commit, tree })
        })
    }

    /// Saves all work and frees the slot.
    pub(crate) fn release(&self, slot: &Slot) -> Result<()> {
        finish_update(slot)?;
        if let Some(base) = slot.base()?
            && self.top.exists()
        {
            self.save(slot, &base, capture_all(slot, &base)?)?;
            let git_dir = self.top.join(".git");
            let has_stash = git_dir.join("refs/stash").exists();
            let has_branches = disk::children(&git_dir.join("refs/heads")).len() > 1;
            if has_stash || has_branches {
                let kept = kept_folder(&self.repo, &self.name);
                let kept = kept.join(format!("{}.git", disk::children(&kept).len()));
                disk::make_parent(&kept)?;
                fs::rename(&git_dir, &kept).at(&kept)?;
            }
        }
        slot.free()
    }

    /// Frees the slot if the user has deleted the ref of its work, and it holds nothing besides that work.
    pub(crate) fn release_if_dropped(&self, slot: &Slot) -> Result<()> {
        let record = disk::read_text(&slot.record(COMMITTED))?.unwrap_or_default();
        let Some(committed) = Snapshot::decode(&record) else {
            return Ok(());
        };
        let Some(base) = slot.base()? else {
            return Ok(());
        };
        let is_dropped = self.top.exists() && Change::find(&self.repo, &self.name)?.is_none();
        let is_held = pool::lease(&self.repo.dir, &self.name)?.is_none();
        if !is_dropped || is_held || slot.record(UPDATING).exists() {
            return Ok(());
        }
        if capture_all(slot, &base)? == committed.tree {
            slot.set_base(&committed)?;
            self.release(slot)?;
        }
        Ok(())
    }

    /// Runs `action` on the tree's slot and base, with its name locked.
    fn locked<T>(&self, action: impl FnOnce(&Slot, &Snapshot) -> Result<T>) -> Result<T> {
        let released = || Error::Released(self.name.clone());
        let slot = LockedName::lock(&self.repo, &self.name)?.slot()?;
        let slot = slot
            .filter(|slot| slot.tracker.folder == self.top)
            .ok_or_else(released)?;
        finish_update(&slot)?;
        action(&slot, &slot.base()?.ok_or_else(released)?)
    }

    /// Commits the captured `tree` even if it has markers, and copies withheld files aside, so that a reset loses nothing.
    fn save(&self, slot: &Slot, base: &Snapshot, tree: String) -> Result<Option<Change>> {
        for path in withheld(slot)?
            .iter()
            .filter(|path| !self.top.join(path).is_symlink())
        {
            let copy = kept_folder(&self.repo, &self.name).join(path);
            disk::make_parent(&copy)?;
            disk::remove(&copy)?;
            disk::if_present(fs::copy(self.top.join(path), &copy)).at(&copy)?;
        }
        // The commit from before the markers is of more use than they are.
        if disk::read_text(&slot.record(MARKED))?.is_some_and(|marked| marked == tree)
            && let Some(change) = Change::find(&self.repo, &self.name)?
        {
            return Ok(Some(change));
        }
        self.record(
            slot,
            base,
            tree,
            &format!("Unfinished work of {}", self.name),
        )
    }

    /// Points the tree's ref at a commit of `tree`, or deletes it if `tree` holds no work.
    fn record(
        &self,
        slot: &Slot,
        base: &Snapshot,
        tree: String,
        message: &str,
    ) -> Result<Option<Change>> {
        let last = Change::find(&self.repo, &self.name)?;
        let set_ref = |commit: Option<&str>| {
            self.repo
                .set_ref(&change::reference(&self.name), commit, &slot.tracker.lock)
        };
        if tree == base.tree {
            disk::remove(&slot.record(COMMITTED))?;
            if last.is_some() {
                set_ref(None)?;
            }
            return Ok(None);
        }
        if let Some(last) = last
            && last.result.tree == tree
            && last.base == base.commit
        {
            // An update to the same base has taken this record away.
            disk::write(&slot.record(COMMITTED), last.result.encode())?;
            return Ok(Some(last));
        }
        let commit = self.repo.commit(&tree, Some(&base.commit), message)?;
        set_ref(Some(&commit))?;
        let result = Snapshot { commit, tree };
        disk::write(&slot.record(COMMITTED), result.encode())?;
        Change::new(&self.repo, &self.name, base.commit.clone(), result).map(Some)
    }
}

/// The files in which two trees differ by conflict markers.
pub(crate) fn marked_files(repo: &Repo, from: &str, to: &str) -> Result<Vec<PathBuf>> {
    let marker = format!("-G^({OPENING}|{CLOSING})");
    let arguments = ["diff-tree", "-r", "-z", "--name-only", &marker, from, to];
    Ok(paths_in(&repo.plumbing().run(&arguments)?))
}

pub(crate) fn kept_folder(repo: &Repo, name: &str) -> PathBuf {
    repo.dir.join("kept").join(name)
}

fn withheld(slot: &Slot) -> Result<Vec<PathBuf>> {
    Ok(paths_in(
        &disk::read(&slot.record(WITHHELD))?.unwrap_or_default(),
    ))
}

/// The git tree of the worker's files.
fn capture(slot: &Slot, base: &Snapshot) -> Result<String> {
    let (tree, withheld) = stage(slot, base, slot.tracker.status()?)?;
    disk::write(&slot.record(WITHHELD), nul_separated(&withheld))?;
    Ok(tree)
}

/// Takes the changes in `status` into the index. Returns its git tree, and the paths that were left out.
fn stage(slot: &Slot, base: &Snapshot, status: Status) -> Result<(String, Vec<PathBuf>)> {
    let tracker = &slot.tracker;
    let repo = tracker.repo;
    let Status {
        changed,
        mut deleted,
        untracked,
        ..
    } = status;
    let mut untracked = tracker.flatten(untracked)?;
    untracked.retain(|path| !stand_ins::is_copy(tracker, path));
    let mut added = [tracker.flatten(changed)?, untracked].concat();
    let is_withheld = |path: &mut PathBuf| !path.starts_with(&repo.prefix) || repo.is_hidden(path);
    let mut withheld: Vec<_> = added.extract_if(.., is_withheld).collect();
    withheld.extend(deleted.extract_if(.., is_withheld));
    tracker.stage(&deleted, &added)?;

    if added.iter().any(|path| is_ignore_file(path)) {
        // An earlier commit may have taken files that the worker has since ignored.
        let arguments = [
            "diff-index",
            "--cached",
            "-z",
            "--name-only",
            "--diff-filter=A",
            &base.tree,
        ];
        let mut new = paths_in(&tracker.git().run(&arguments)?);
        let ignored: HashSet<_> = tracker.tracked_yet_ignored()?.into_iter().collect();
        new.retain(|path| ignored.contains(path));
        tracker.stage(&new, &[])?;
    }
    Ok((tracker.write_tree()?, withheld))
}

/// As [`capture`], with the files that were moved to ignored paths.
fn capture_all(slot: &Slot, base: &Snapshot) -> Result<String> {
    Ok(with_moved_files(slot, base, capture(slot, base)?)?.0)
}

/// The captured `tree` with the files that were moved to ignored paths, and those moves.
fn with_moved_files(
    slot: &Slot,
    base: &Snapshot,
    tree: String,
) -> Result<(String, Vec<IgnoredMove>)> {
    let tracker = &slot.tracker;
    let moves = moves::find(tracker, &base.tree, &tree)?;
    if moves.is_empty() {
        return Ok((tree, moves));
    }
    // In an index of its own, since what the tree's index holds counts as tracked from then on.
    let index = tracker.git_dir.join("index-with-moves");
    disk::remove(&index.with_added_extension("lock"))?;
    let git = || tracker.git().env("GIT_INDEX_FILE", &index);
    git().run(&["read-tree", &tree])?;
    let paths = nul_separated(moves.iter().map(|moved| &moved.to));
    let adding = ["update-index", "--add", "--replace", "-z", "--stdin"];
    git().input(&paths).run(&adding)?;
    let tree = git().line(&["write-tree"])?;
    disk::remove(&index)?;
    Ok((tree, moves))
}

/// Carries out the update that the slot has a record of, if any. After a crash it can simply be done again.
fn finish_update(slot: &Slot) -> Result<()> {
    let record = disk::read_text(&slot.record(UPDATING))?.unwrap_or_default();
    let Some((tree, onto)) = record.split_once(' ') else {
        return Ok(());
    };
    let Some(onto) = Snapshot::decode(onto) else {
        return Ok(());
    };
    slot.tracker.reset(tree)?;
    // The worker's `git diff` is to show its own edits alone.
    slot.tracker
        .git()
        .run(&["read-tree", "--reset", &onto.tree])?;
    slot.make_workers_repository(&onto)?;
    slot.tracker.git().run(&["read-tree", "--reset", tree])?;
    slot.set_base(&onto)?;
    disk::remove(&slot.record(UPDATING))
}
