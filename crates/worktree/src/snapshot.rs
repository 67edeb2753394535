//! The user's current files as a commit.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use consort_common::LogError;

use crate::disk::{self, fields, paths_in};
use crate::error::{At, Result};
use crate::git::split_entry;
use crate::objects::mode;
use crate::repo::Repo;
use crate::tracker::{Status, Tracker, is_ignore_file};

/// A larger untracked file counts as ignored, so that a stray data set does not enter the repository.
pub(crate) const MAX_UNTRACKED_BYTES: u64 = 50 << 20;
/// How far the times of files can lag behind the clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The name of the ref that pins the latest snapshot.
pub(crate) const PIN: &str = "user.snapshot";

/// The project's files at one moment, or after a merge. Two are equal if their files are.
#[derive(Clone, Debug, Eq, serde::Serialize, serde::Deserialize)]
pub struct Snapshot {
    pub(crate) commit: String,
    pub(crate) tree: String,
}

impl Snapshot {
    /// The commit.
    pub fn id(&self) -> &str {
        &self.commit
    }

    /// Depends on the files alone, so it can key the result of a check.
    pub fn content_id(&self) -> &str {
        &self.tree
    }

    pub(crate) fn encode(&self) -> String {
        format!("{} {}", self.commit, self.tree)
    }

    pub(crate) fn decode(text: &str) -> Option<Self> {
        text.split_once(' ').map(|(commit, tree)| Self {
            commit: commit.into(),
            tree: tree.into(),
        })
    }
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        self.tree == other.tree
    }
}

/// When the user's index and exclude file last changed. They decide which files belong.
pub(crate) type RuleTimes = [Option<SystemTime>; 2];

/// The user's working tree, locked against our other threads and processes.
pub(crate) struct UserFiles<'a> {
    pub tracker: Tracker<'a>,
}

impl<'a> UserFiles<'a> {
    pub fn lock(repo: &'a Repo) -> Result<Self> {
        let lock = repo.lock("user")?;
        let tracker = Tracker::new(repo, repo.dir.join("user"), repo.top.clone(), lock)?;
        Ok(Self { tracker })
    }

    /// `seen` holds the times as of the caller's last snapshot.
    pub fn snapshot(&self, seen: &mut Option<RuleTimes>) -> Result<Snapshot> {
        let repo = self.tracker.repo;
        let rules = [
            repo.git_dir.join("index"),
            repo.common_dir.join("info/exclude"),
        ];
        let times = rules.map(|path| path.metadata().and_then(|found| found.modified()).ok());
        let began = SystemTime::now() - CLOCK_TICK;
        let snapshot = self.scan_with_retries(*seen != Some(times))?;
        *seen = Some(times);
        // Git may compare whole seconds, and trusts its listing of a folder that is older than the index. A file that
        // was made during this scan must not pass for seen.
        let index = self.tracker.git_dir.join("index");
        let backdate = |file: File| file.set_modified(file.metadata()?.modified()?.min(began));
        disk::if_present(File::open(&index).and_then(backdate)).at(&index)?;
        Ok(snapshot)
    }

    fn scan_with_retries(&self, rules_changed: bool) -> Result<Snapshot> {
        if let Some(snapshot) = self.scan(rules_changed).log_error("take a snapshot") {
            return Ok(snapshot);
        }
        // A file may have changed while git read it.
        if let Some(snapshot) = self.scan(true).log_error("take a snapshot again") {
            return Ok(snapshot);
        }
        // Our index may have outlived its objects, so it is made anew.
        disk::remove(&self.seeded_mark())?;
        self.scan(true)
    }

    pub fn ignored(&self) -> Result<Vec<PathBuf>> {
        Ok(self
            .ignoring_unrecordable(self.tracker.passive_status()?)
            .ignored)
    }

    /// Counts untracked files that are unreadable or too large as ignored.
    fn ignoring_unrecordable(&self, mut status: Status) -> Status {
        let fits = |path: &PathBuf| {
            let path = self.tracker.folder.join(path);
            let size = || {
                File::open(&path)
                    .and_then(|file| file.metadata())
                    .map(|found| found.len())
            };
            path.is_symlink() || size().is_ok_and(|size| size <= MAX_UNTRACKED_BYTES)
        };
        status
            .ignored
            .extend(status.untracked.extract_if(.., |path| !fits(path)));
        status
    }

    fn seeded_mark(&self) -> PathBuf {
        self.tracker.git_dir.join("seeded")
    }

    fn scan(&self, rules_changed: bool) -> Result<Snapshot> {
        let tracker = &self.tracker;
        let repo = tracker.repo;
        let pin = repo.pin(PIN);
        let [head, commit, tree, parent] =
            repo.resolve(["HEAD", &pin, &format!("{pin}^{{tree}}"), &format!("{pin}^")])?;
        let mut last = None;
        if let Some(commit) = commit
            && let Some(tree) = tree
            && self.seeded_mark().exists()
        {
            last = Some(Snapshot { commit, tree });
        }
        match &last {
            Some(last) => tracker.set_head(&last.commit)?,
            None => self.seed()?,
        }

        let Status {
            is_staged,
            changed,
            deleted,
            untracked,
            ..
        } = self.ignoring_unrecordable(tracker.quick_status()?);
        let mut added = tracker.flatten([changed, untracked].concat())?;
        added.retain(|path| !repo.is_hidden(path));
        tracker.stage(&deleted, &added)?;
        let mut is_dirty = is_staged || !added.is_empty() || !deleted.is_empty();
        let touches_rules = added
            .iter()
            .chain(&deleted)
            .any(|path| is_ignore_file(path));
        if last.is_some() && (rules_changed || touches_rules) {
            is_dirty |= self.apply_rules()?;
        }

        let tree = match &last {
            Some(last) if !is_dirty => last.tree.clone(),
            _ => tracker.write_tree()?,
        };
        if let Some(last) = last
            && last.tree == tree
            && parent == head
        {
            return Ok(last);
        }
        let commit = repo.commit(&tree, head.as_deref(), "Uncommitted work")?;
        repo.set_ref(&pin, Some(&commit), &tracker.lock)?;
        tracker.set_head(&commit)?;
        disk::write(&self.seeded_mark(), "")?;
        Ok(Snapshot { commit, tree })
    }

    /// Follows files that have become hidden, ignored, or tracked in spite of being ignored. Says if any had.
    fn apply_rules(&self) -> Result<bool> {
        let tracker = &self.tracker;
        let repo = tracker.repo;
        let listed = repo.user_git().run(&["ls-files", "-z"])?;
        let ours = tracker.git().run(&["ls-files", "-z"])?;
        let users: HashSet<_> = fields(&listed).collect();
        let held: HashSet<_> = fields(&ours).collect();

        let is_nested = |path: &Path| {
            path.ancestors()
                .skip(1)
                .any(|dir| dir != Path::new("") && repo.top.join(dir).join(".git").exists())
        };
        let mut removed = tracker.tracked_yet_ignored()?;
        removed.retain(|path| !users.contains(disk::bytes_of(path)) && !is_nested(path));
        removed.extend(
            paths_in(&ours)
                .into_iter()
                .filter(|path| repo.is_hidden(path)),
        );
        let mut lacking: Vec<_> = users
            .difference(&held)
            .map(|path| disk::path_from(path))
            .collect();
        lacking.retain(|path| !repo.top.join(path).join(".git").exists());
        let added = self.recordable(lacking)?;
        tracker.stage(&removed, &added)?;
        Ok(!removed.is_empty() || !added.is_empty())
    }

    fn recordable(&self, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut files = self.tracker.flatten(paths)?;
        files.retain(|path| {
            !self.tracker.repo.is_hidden(path) && !disk::is_behind_link(&self.tracker.folder, path)
        });
        Ok(files)
    }

    /// Starts from a copy of the user's index, so that only files whose blobs may differ from them are read.
    fn seed(&self) -> Result<()> {
        let tracker = &self.tracker;
        let index = tracker.git_dir.join("index");
        disk::remove(&self.seeded_mark())?;
        disk::remove(&index)?;
        disk::write(&tracker.git_dir.join("HEAD"), "ref: refs/heads/work\n")?;
        let borrowed = disk::copy_with_time(&tracker.repo.git_dir.join("index"), &index).at(&index);
        let borrowed = borrowed.and_then(|()| self.doubtful_entries());
        if let Ok(doubtful) = borrowed {
            return tracker.stage(&doubtful, &self.recordable(doubtful.clone())?);
        }
        // There is no index, or it is split over files.
        disk::remove(&index)?;
        let tracked = paths_in(&tracker.repo.user_git().run(&["ls-files", "-z"])?);
        tracker.stage(&[], &self.recordable(tracked)?)
    }

    /// Entries that are hidden, flagged, unmerged, submodules, filtered, or of another size than their file.
    fn doubtful_entries(&self) -> Result<Vec<PathBuf>> {
        let tracker = &self.tracker;
        let repo = tracker.repo;
        let listing = tracker.git().run(&["ls-files", "-z", "-s", "-v"])?;
        let entries: Vec<_> = fields(&listing).filter_map(split_entry).collect();
        let ids: String = entries
            .iter()
            .flat_map(|(words, _)| [words[2], "\n"])
            .collect();
        let sizes = repo.plumbing().input(ids.as_bytes());
        let sizes = sizes.line(&["cat-file", "--buffer", "--batch-check=%(objectsize)"])?;

        let filtered = ["ls-files", "-z", ":(exclude,attr:!filter)"];
        let mut doubtful = paths_in(&repo.user_git().run(&filtered)?);
        for ((words, path), size) in entries.iter().zip(sizes.lines()) {
            // The words are the flag, the mode, the id and the merge stage.
            let is_plain = words[0] == "H" && words[1] != mode::SUBMODULE && words[3] == "0";
            let is_whole = || {
                repo.top
                    .join(path)
                    .symlink_metadata()
                    .is_ok_and(|found| size.parse() == Ok(found.len()))
            };
            if !is_plain || !is_whole() || repo.is_hidden(path) {
                doubtful.push(path.into());
            }
        }
        Ok(doubtful)
    }
}
