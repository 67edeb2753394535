//! The entry point: a project's snapshots, trees, merges and landings.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use consort_common::claim::Claim;
use consort_common::lock;

use crate::branch::{self, Branch};
use crate::change::{self, Change};
use crate::disk::{self, name_of};
use crate::error::{At, Error, Result};
use crate::git::split_entry;
use crate::landing::{self, FileChange, Landing, Progress};
use crate::merge::{self, Conflict};
use crate::pool;
use crate::repo::{Repo, Settings};
use crate::slot::{Name, Slot};
use crate::snapshot::{self, RuleTimes, Snapshot, UserFiles};
use crate::tree::{self, Kept, Tree};

/// A landing under way: `FROM TO`, then `NAME BASE COMMIT TREE` for each change.
const LANDING: &str = "landing";

/// The result of [`Worktrees::merge`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Both sides' edits. The next change can be merged onto it.
    Merged(Snapshot),
    /// They disagree.
    Conflict(Conflict),
}

/// The trees of one project. Clones share their state, and any number of threads and processes may use one `dir`.
#[derive(Clone)]
pub struct Worktrees {
    pub(crate) repo: Arc<Repo>,
    scans: Arc<Mutex<Scans>>,
    is_done: Arc<AtomicBool>,
    /// Where work lands, if not in the user's files.
    pub(crate) branch: Option<Branch>,
}

#[derive(Default)]
struct Scans {
    /// When the last one began, and what it found.
    last: Option<(Instant, Snapshot)>,
    rules: Option<RuleTimes>,
}

impl Worktrees {
    /// `None` if the project is not in a git repository, or is in one that ignores it or spans the user's home.
    ///
    /// A landing that was interrupted is finished, so that its changes no longer count as unmerged.
    pub fn open(settings: Settings) -> Result<Option<Self>> {
        let Some(repo) = Repo::find(settings)? else {
            return Ok(None);
        };
        let trees = Self {
            repo: Arc::new(repo),
            scans: Arc::default(),
            is_done: Arc::default(),
            branch: None,
        };
        if trees.repo.dir.join(LANDING).exists() || trees.repo.dir.join(branch::DELIVERY).exists() {
            trees.user_files()?;
        }
        Ok(Some(trees))
    }

    /// The user's files as they are now, with uncommitted and untracked work, without ignored and hidden files.
    ///
    /// A landing that was interrupted is finished first.
    pub fn snapshot(&self) -> Result<Snapshot> {
        if let Some(branch) = &self.branch {
            let _user = self.user_files()?;
            return branch.snapshot(&self.repo);
        }
        let asked = Instant::now();
        let mut scans = lock(&self.scans);
        // Callers that waited together share one scan.
        if let Some((_, snapshot)) = scans.last.as_ref().filter(|(began, _)| *began > asked) {
            return Ok(snapshot.clone());
        }
        let user = self.user_files()?;
        let began = Instant::now();
        let snapshot = user.snapshot(&mut scans.rules)?;
        scans.last = Some((began, snapshot.clone()));
        Ok(snapshot)
    }

    /// The top of the user's repository.
    pub fn top(&self) -> &Path {
        &self.repo.top
    }

    /// The project's root, from [`top`](Self::top).
    pub fn prefix(&self) -> &Path {
        &self.repo.prefix
    }

    /// The text of the files that `wanted` picks, by their paths from [`top`](Self::top).
    pub fn read_texts(
        &self,
        snapshot: &Snapshot,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<BTreeMap<PathBuf, String>> {
        let listing = self
            .repo
            .plumbing()
            .run(&["ls-tree", "-r", "-z", &snapshot.tree])?;
        let mut paths = Vec::new();
        let mut ids = Vec::new();
        for (words, path) in disk::fields(&listing).filter_map(split_entry) {
            if let ["100644" | "100755", _, id] = words[..]
                && wanted(path)
            {
                paths.push(path.to_owned());
                ids.push(id);
            }
        }
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        let blobs = self.repo.blobs(&ids)?;
        let texts = blobs
            .iter()
            .map(|blob| String::from_utf8_lossy(blob).into());
        Ok(paths.into_iter().zip(texts).collect())
    }

    /// Whether two snapshots differ in a file that `wanted` picks by its path from [`top`](Self::top).
    pub fn differ_in(
        &self,
        one: &Snapshot,
        other: &Snapshot,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<bool> {
        if one == other {
            return Ok(false);
        }
        let differences = self.repo.differences(&one.tree, &other.tree)?;
        Ok(differences
            .iter()
            .any(|difference| wanted(&difference.path)))
    }

    /// A new tree with the user's current files. The name must be unique in the repository.
    pub fn create(&self, name: &str) -> Result<Tree> {
        self.create_from(checked(name)?, &self.snapshot()?)
    }

    /// A new tree with the files of `base`.
    pub fn create_from(&self, name: &str, base: &Snapshot) -> Result<Tree> {
        let locked = Name::lock(&self.repo, checked(name)?)?;
        let has_tree = locked
            .slot()?
            .map(|slot| slot.base())
            .transpose()?
            .flatten()
            .is_some();
        if has_tree || self.change(name)?.is_some() {
            return Err(Error::NameTaken(name.into()));
        }
        let slot = locked.claim(true)?;
        slot.start(base, crate::dependencies::is_installed)?;
        Ok(Tree::new(&self.repo, &slot, None))
    }

    /// The tree of that name, if it was created in full and has not been released.
    pub fn get(&self, name: &str) -> Result<Option<Tree>> {
        let Some(slot) = Name::lock(&self.repo, checked(name)?)?.slot()? else {
            return Ok(None);
        };
        Ok(slot.base()?.map(|_| Tree::new(&self.repo, &slot, None)))
    }

    /// The last commit under that name, unless it has landed. It outlives its tree.
    pub fn change(&self, name: &str) -> Result<Option<Change>> {
        Change::find(&self.repo, checked(name)?)
    }

    /// The names that have a tree or unmerged work.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let refs = self.repo.user_git().line(&[
            "for-each-ref",
            "--format=%(refname:lstrip=2)",
            change::REFS,
        ])?;
        let links = disk::children(&self.repo.dir.join("names"));
        let names = refs.lines().chain(links.iter().map(|link| name_of(link)));
        Ok(names
            .filter(|name| checked(name).is_ok())
            .map(String::from)
            .collect())
    }

    /// Commits what is left in the tree and returns its folder to the pool. End the tree's processes first.
    pub fn release(&self, name: &str) -> Result<Kept> {
        drop(self.user_files()?);
        let locked = Name::lock(&self.repo, checked(name)?)?;
        if let Some(slot) = locked.slot()? {
            Tree::new(&self.repo, &slot, None).release(&slot)?;
        }
        let folder = Some(tree::kept_folder(&self.repo, name)).filter(|folder| folder.exists());
        Ok(Kept {
            change: self.change(name)?,
            folder,
        })
    }

    /// Fills the pool to `count` folders, dependencies included, so that as many trees cost only what changes until then.
    pub fn prepare(&self, count: usize) -> Result<()> {
        let _lock = self.repo.lock(pool::LOCK)?;
        let free = disk::children(&self.repo.dir.join("free")).len();
        for _ in (free..count).take_while(|_| !self.is_done.load(Ordering::Relaxed)) {
            let base = self.snapshot()?;
            self.start_own(pool::SPARE, &base, false, None)?
                .commands()?;
            Name::lock(&self.repo, pool::SPARE)?.claim(false)?.free()?;
        }
        Ok(())
    }

    /// A tree with exactly the files of `snapshot`, and the build caches of earlier checks.
    ///
    /// It is the caller's until the handle and its clones are dropped, and needs no release.
    pub fn check_tree(&self, snapshot: &Snapshot) -> Result<Tree> {
        let mut number = 0;
        loop {
            let name = format!("{}{number}", pool::CHECK);
            if let Some(lease) = pool::lease(&self.repo.dir, &name)? {
                return self.start_own(&name, snapshot, true, Some(lease));
            }
            number += 1;
        }
    }

    fn start_own(
        &self,
        name: &str,
        base: &Snapshot,
        reuse: bool,
        lease: Option<Claim>,
    ) -> Result<Tree> {
        let slot = Name::lock(&self.repo, name)?.claim(reuse)?;
        // Python trusts bytecode if its source has the same size and was written in the same second.
        slot.start(base, |path: &Path| name_of(path) != "__pycache__")?;
        Ok(Tree::new(&self.repo, &slot, lease))
    }

    /// Merges a change onto a snapshot. No file is touched.
    pub fn merge(&self, onto: &Snapshot, change: &Change) -> Result<Merge> {
        let outcome = merge::merge(&self.repo, &change.base, change.id(), &onto.tree)?;
        if let Some(conflict) = outcome.conflict {
            return Ok(Merge::Conflict(conflict));
        }
        let commit = self.repo.commit(
            &outcome.tree,
            Some(&onto.commit),
            &format!("Merge {}", change.name),
        )?;
        Ok(Merge::Merged(Snapshot {
            commit,
            tree: outcome.tree,
        }))
    }

    /// What turning the user's files from `from` into `to` would write.
    pub fn landing(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<FileChange>> {
        landing::plan(&self.repo, &from.tree, &to.tree)
    }

    /// Writes the difference between two snapshots into the user's files, as uncommitted changes: all or nothing.
    ///
    /// `changes` are those merged into `to`. Their refs go, and their trees' next commits hold only later work.
    /// `before_write` sees every file before any is written. It may refuse, and must not call this crate.
    /// After a crash the next snapshot, release or landing finishes the job, and repeating the call does no harm.
    pub fn land(
        &self,
        from: &Snapshot,
        to: &Snapshot,
        changes: &[Change],
        mut before_write: impl FnMut(&FileChange) -> io::Result<()>,
    ) -> Result<Landing> {
        if let Some(branch) = &self.branch {
            return self.deliver(branch, from, to, changes);
        }
        let repo = &*self.repo;
        let _user = self.user_files()?;
        let mut progress = self.progress(&from.tree, &to.tree)?;
        if progress.stale.is_empty() {
            progress
                .due
                .iter()
                .try_for_each(|change| before_write(change).at(&change.path))?;
            progress = landing::progress(repo, progress.due)?;
        }
        if !progress.stale.is_empty() {
            return Ok(Landing::Stale {
                files: progress.stale,
            });
        }

        let landed = changes.iter().map(|change| {
            format!(
                "{} {} {}\n",
                change.name,
                change.base,
                change.result.encode()
            )
        });
        let landed: String = landed.collect();
        disk::write(
            &repo.dir.join(LANDING),
            format!("{} {}\n{landed}", from.tree, to.tree),
        )?;
        self.write_landing(&progress, &landed)?;
        let files = progress
            .due
            .iter()
            .map(|change| landing::shown(repo, &change.path))
            .collect();
        Ok(Landing::Landed { files })
    }

    fn progress(&self, from: &str, to: &str) -> Result<Progress> {
        landing::progress(&self.repo, landing::plan(&self.repo, from, to)?)
    }

    fn write_landing(&self, progress: &Progress, landed: &str) -> Result<()> {
        let written = landing::apply(&self.repo, &progress.due);
        // If the user has edited a file since a crash, it may lack its part, so the work stays on its refs.
        if written.is_ok() && progress.stale.is_empty() {
            landed.lines().try_for_each(|line| self.settle(line))?;
        }
        disk::remove(&self.repo.dir.join(LANDING))?;
        written
    }

    pub(crate) fn settle(&self, landed: &str) -> Result<()> {
        let [name, base, commit, tree] = landed.split(' ').collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        let locked = Name::lock(&self.repo, name)?;
        if let Some(slot) = locked.slot()?
            && slot.base()?.is_some_and(|current| current.commit == base)
        {
            slot.set_base(&Snapshot {
                commit: commit.into(),
                tree: tree.into(),
            })?;
        }
        let reference = change::reference(name);
        if self.repo.resolve([&reference])? == [Some(commit.into())] {
            self.repo.set_ref(&reference, None, &locked.lock)?;
        }
        Ok(())
    }

    /// Locks the user's files, and finishes a landing that was interrupted.
    pub(crate) fn user_files(&self) -> Result<UserFiles<'_>> {
        let user = UserFiles::lock(&self.repo)?;
        self.finish_delivery()?;
        let record = disk::read_text(&self.repo.dir.join(LANDING))?.unwrap_or_default();
        if let Some((trees, landed)) = record.split_once('\n')
            && let Some((from, to)) = trees.split_once(' ')
        {
            let progress = self
                .progress(from, to)
                .inspect_err(|_| _ = disk::remove(&self.repo.dir.join(LANDING)))?;
            self.write_landing(&progress, landed)?;
        }
        Ok(user)
    }

    /// For when the caller is done: leaves `folders` in the pool and one check tree, and pins nothing that is idle.
    ///
    /// Workers' trees stay, but for those whose work the user has dropped. [`prepare`](Self::prepare) does no more.
    pub fn clean_up(&self, folders: usize) -> Result<()> {
        let repo = &*self.repo;
        self.is_done.store(true, Ordering::Relaxed);
        drop(self.user_files()?);
        for link in disk::children(&repo.dir.join("names"))
            .iter()
            .filter(|link| checked(name_of(link)).is_ok())
        {
            if let Some(slot) = Name::lock(repo, name_of(link))?.slot()? {
                Tree::new(&self.repo, &slot, None).release_if_dropped(&slot)?;
            }
        }

        let _lock = repo.lock(pool::LOCK)?;
        Name::lock(repo, pool::SPARE)?
            .slot()?
            .iter()
            .try_for_each(Slot::free)?;
        for name in pool::check_names(&repo.dir) {
            if let Some(_lease) = pool::lease(&repo.dir, &name)? {
                repo.set_ref(&repo.pin(&name), None, &Name::lock(repo, &name)?.lock)?;
            }
        }
        repo.set_ref(&repo.pin(snapshot::PIN), None, &self.user_files()?.0.lock)?;
        pool::shrink(&repo.dir, folders, 1)?;
        pool::mark_used(&repo.dir)
    }
}

/// Our own trees have a dot in their names, so no caller can reach them.
pub(crate) fn checked(name: &str) -> Result<&str> {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=100).contains(&name.len()) {
        Ok(name)
    } else {
        Err(Error::BadName(name.into()))
    }
}
