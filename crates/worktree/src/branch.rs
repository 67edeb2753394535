//! Landing work as commits on a new branch, in place of the user's files.
//!
//! The branch then takes the place of the user's files: a snapshot is its tip without hidden files. A commit is made by
//! applying the difference between two snapshots to the tip, so hidden files stay in the history.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::change::Change;
use crate::disk;
use crate::error::Result;

use crate::landing::Landing;
use crate::objects::{Entry, TreeEdits};
use crate::repo::Repo;
use crate::snapshot::Snapshot;
use crate::worktrees::{Merge, Worktrees};

/// A delivery under way: `BRANCH TIP`, then `DELIVERED NAME BASE COMMIT TREE` for each change.
pub(crate) const DELIVERY: &str = "delivery";
/// Holds, under the commit of each change that was delivered, the commit on the branch.
const DELIVERED: &str = "delivered";
const HEADS: &str = "refs/heads/";

/// Why work cannot be delivered to a branch.
#[derive(Debug, thiserror::Error)]
pub enum BranchError {
    /// Git would not take the name.
    #[error("{0:?} is not a valid name for a branch")]
    BadName(String),
    /// Somebody else made it.
    #[error(
        "the branch {0} already exists, and consort adds only to one that the conversation made"
    )]
    Exists(String),
    /// One of the names is a folder of the other.
    #[error("git cannot have a branch {0} beside the branch {1}")]
    Clashes(String, String),
    /// There is nothing to start from.
    #[error("a branch starts at HEAD, and this repository has no commit yet")]
    NoCommits,
    /// To move it would change the user's `HEAD`.
    #[error(
        "the branch {0} is checked out in {1}, so consort cannot add to it; switch to another there"
    )]
    CheckedOut(String, String),
    /// The file, relative to the root, would be committed without passing through the filter of this name.
    #[error(
        "git must pass {} through the filter `{filter}`, and consort runs no filter, so the change is kept off the branch; \
         the user can take it with `consort work apply`, and commit it",
        path.display()
    )]
    Filtered {
        /// The first such file.
        path: PathBuf,
        /// The value of its `filter` attribute.
        filter: String,
    },
}

#[derive(Clone)]
pub(crate) struct Branch {
    name: String,
    owner: String,
}

impl Worktrees {
    /// The same trees, but snapshots are of the branch `name`, and landings are commits on it. Until
    /// [`start_branch`](Self::start_branch) or a landing makes it, it counts as being at `HEAD`.
    ///
    /// The branch must not exist, unless the same `owner` made it.
    pub fn delivering_to(mut self, name: &str, owner: &str) -> Result<Self> {
        let branch = Branch {
            name: name.to_owned(),
            owner: owner.to_owned(),
        };
        branch.check_name(&self.repo)?;
        branch.check_is_free(&self.repo)?;
        branch.tip_or_head(&self.repo)?;
        self.branch = Some(branch);
        Ok(self)
    }

    /// Makes the branch at `HEAD`, and says whether that was still to do.
    pub fn start_branch(&self) -> Result<bool> {
        let user = self.lock_user_files()?;
        match &self.branch {
            Some(branch) => branch.start(&self.repo, &user.tracker.lock),
            None => Ok(false),
        }
    }

    /// The commit on a branch that the change with this [id](Change::id) became.
    pub fn delivered_as(&self, change_id: &str) -> Result<Option<String>> {
        disk::read_text(&self.repo.dir.join(DELIVERED).join(change_id))
    }

    /// Adds a commit for each change. The last has the files of `to`, which are those that were checked.
    pub(crate) fn deliver(
        &self,
        branch: &Branch,
        from: &Snapshot,
        to: &Snapshot,
        changes: &[Change],
    ) -> Result<Landing> {
        let repo = &*self.repo;
        let user = self.lock_user_files()?;
        branch.start(repo, &user.tracker.lock)?;
        branch.check_is_free(repo)?;
        let old_tip = branch.tip_or_head(repo)?;

        let mut due = repo.differing_paths(&from.tree, &to.tree)?;
        let lacking: HashSet<_> = repo
            .differing_paths(&old_tip.tree, &to.tree)?
            .into_iter()
            .collect();
        due.retain(|path| lacking.contains(path));
        // The user, or an earlier landing, may have committed to the branch since `from`.
        let mut stale = repo.differing_paths(&from.tree, &old_tip.tree)?;
        stale.retain(|path| due.contains(path));
        if !stale.is_empty() {
            return Ok(Landing::Stale {
                files: repo.all_relative_to_root(&stale),
            });
        }

        let mut tip = old_tip.clone();
        let mut reached = from.clone();
        let mut record = String::new();
        // Of every commit, since a file that a later one removes is still in the history.
        let mut written = BTreeSet::new();
        for (index, change) in changes.iter().enumerate() {
            let next = if index + 1 == changes.len() {
                to.clone()
            } else if let Merge::Merged(next) = self.merge(&reached, change)? {
                next
            } else {
                // It merged in some other order. Its edits are in `to`, and so in the last commit.
                reached.clone()
            };
            if !due.is_empty() {
                let mut edits = TreeEdits::new();
                for difference in repo.differences(&reached.tree, &next.tree)? {
                    if difference.new.as_ref().is_some_and(Entry::is_regular_file) {
                        written.insert(difference.path.clone());
                    }
                    edits.insert(difference.path, difference.new);
                }
                tip = commit_step(repo, tip, &edits, change)?;
            }
            reached = next;
            record += &format!("{} {}\n", tip.commit, change.encode());
        }

        let mut filters = repo.filters_of(&written, &[&old_tip.tree, &tip.tree])?;
        if let Some((path, filter)) = filters.pop_first() {
            let path = repo.relative_to_root(&path);
            return Err(BranchError::Filtered { path, filter }.into());
        }

        let heading = format!("{} {}", branch.reference(), tip.commit);
        disk::write(&repo.dir.join(DELIVERY), format!("{heading}\n{record}"))?;
        let moved = branch.compare_and_swap(repo, &old_tip.commit, &tip.commit, &user.tracker.lock);
        self.finish_delivery()?;
        moved?;
        Ok(Landing::Landed {
            files: repo.all_relative_to_root(&due),
        })
    }

    /// Marks the changes of a delivery as landed if its branch has moved, and otherwise leaves them unmerged. The caller holds
    /// the lock on the user's files, which a git that outlived a kill would still have.
    pub(crate) fn finish_delivery(&self) -> Result<()> {
        let path = self.repo.dir.join(DELIVERY);
        let Some(record) = disk::read_text(&path)? else {
            return Ok(());
        };
        let mut lines = record.lines().filter_map(|line| line.split_once(' '));
        if let Some((reference, tip)) = lines.next()
            && has_moved(&self.repo, reference, tip)?
        {
            for (commit, change) in lines {
                let change_id = change.split(' ').nth(2).unwrap_or_default();
                // A repeated landing adds no commit, and must not forget those of the first.
                if self.delivered_as(change_id)?.is_none() {
                    disk::write(&self.repo.dir.join(DELIVERED).join(change_id), commit)?;
                }
                self.mark_landed(change)?;
            }
        }
        disk::remove(&path)
    }
}

impl Branch {
    fn reference(&self) -> String {
        format!("{HEADS}{}", self.name)
    }

    /// No part of a ref starts with a dot, so no other branch's folder can take this place.
    fn owner_file(&self, repo: &Repo) -> PathBuf {
        repo.dir.join("branches").join(&self.name).join(".owner")
    }

    fn check_name(&self, repo: &Repo) -> Result<()> {
        // `git branch` refuses these too, or other commands would take them for something else.
        let is_confusing = matches!(self.name.as_str(), "HEAD" | "@")
            || self.name.starts_with('-')
            || self.name.starts_with("refs/")
            || self.name.contains('\0');
        let arguments = ["check-ref-format", &self.reference()];
        if is_confusing || !repo.user_git().output(&arguments)?.status.success() {
            return Err(BranchError::BadName(self.name.clone()).into());
        }
        Ok(())
    }

    fn check_is_free(&self, repo: &Repo) -> Result<()> {
        // This comes first so that somebody else's branch is reported as such, even if it is checked out.
        self.tip(repo)?;
        let format = "--format=%(refname:lstrip=2) %(worktreepath)";
        let listing = repo.user_git().run(&["for-each-ref", format, HEADS])?;
        for line in String::from_utf8_lossy(&listing).lines() {
            let (other, folder) = line.split_once(' ').unwrap_or((line, ""));
            let name = self.name.clone();
            if other == name {
                if !folder.is_empty() {
                    return Err(BranchError::CheckedOut(name, folder.to_owned()).into());
                }
            } else if Path::new(other).starts_with(&name) || Path::new(&name).starts_with(other) {
                return Err(BranchError::Clashes(name, other.to_owned()).into());
            }
        }
        Ok(())
    }

    /// `None` if the branch does not exist.
    fn tip(&self, repo: &Repo) -> Result<Option<Snapshot>> {
        let Some(tip) = commit_at(repo, &self.reference())? else {
            return Ok(None);
        };
        let owner = disk::read_text(&self.owner_file(repo))?;
        if owner.as_ref() != Some(&self.owner) {
            return Err(BranchError::Exists(self.name.clone()).into());
        }
        Ok(Some(tip))
    }

    fn tip_or_head(&self, repo: &Repo) -> Result<Snapshot> {
        match self.tip(repo)? {
            Some(tip) => Ok(tip),
            None => Ok(commit_at(repo, "HEAD")?.ok_or(BranchError::NoCommits)?),
        }
    }

    fn start(&self, repo: &Repo, lock: &File) -> Result<bool> {
        if self.tip(repo)?.is_some() {
            return Ok(false);
        }
        let head = self.tip_or_head(repo)?;
        // The owner is noted first, so that a kill cannot leave the branch looking like somebody else's.
        let owner_file = self.owner_file(repo);
        disk::write(&owner_file, &self.owner)?;
        let heading = format!("{} {}\n", self.reference(), head.commit);
        disk::write(&repo.dir.join(DELIVERY), heading)?;
        let made = self.compare_and_swap(repo, "", &head.commit, lock);
        disk::remove(&repo.dir.join(DELIVERY))?;
        if let Err(error) = made {
            disk::remove(&owner_file)?;
            return Err(error);
        }
        Ok(true)
    }

    /// Moves the branch only if it is at `old`, or with an empty `old` does not exist.
    fn compare_and_swap(&self, repo: &Repo, old: &str, new: &str, lock: &File) -> Result<()> {
        let reference = self.reference();
        let arguments = [
            "update-ref",
            "--no-deref",
            "-m",
            "consort",
            &reference,
            new,
            old,
        ];
        repo.user_git().holding(lock).run(&arguments).map(drop)
    }

    pub fn snapshot(&self, repo: &Repo) -> Result<Snapshot> {
        let tip = self.tip_or_head(repo)?;
        let mut removals = TreeEdits::new();
        for (path, _) in repo.entries(&tip.tree, |path| repo.is_hidden(path))? {
            removals.insert(path, None);
        }
        if removals.is_empty() {
            return Ok(tip);
        }
        let tree = repo.edit_tree(&tip.tree, &removals)?;
        let commit = repo.commit(&tree, Some(&tip.commit), "Without hidden files")?;
        Ok(Snapshot { commit, tree })
    }
}

/// Whether a delivery got as far as moving the branch to `tip`. Removes the lock of a git that was killed on the way.
fn has_moved(repo: &Repo, reference: &str, tip: &str) -> Result<bool> {
    // The lock is ours if it holds no other commit than ours.
    let lock = repo.common_dir.join(reference).with_added_extension("lock");
    if disk::read_text(&lock)?.is_some_and(|text| tip.starts_with(text.trim())) {
        disk::remove(&lock)?;
    }
    let arguments = ["merge-base", "--is-ancestor", tip, reference];
    Ok(repo.user_git().output(&arguments)?.status.success())
}

fn commit_at(repo: &Repo, revision: &str) -> Result<Option<Snapshot>> {
    let [Some(commit)] = repo.resolve([revision])? else {
        return Ok(None);
    };
    let [tree] = repo.resolve([&format!("{commit}^{{tree}}")])?;
    Ok(tree.map(|tree| Snapshot { commit, tree }))
}

/// Commits `edits` on top of `tip`, unless they change nothing there.
fn commit_step(repo: &Repo, tip: Snapshot, edits: &TreeEdits, change: &Change) -> Result<Snapshot> {
    let tree = repo.edit_tree(&tip.tree, edits)?;
    if tree == tip.tree {
        return Ok(tip);
    }
    let message = match &change.message {
        Some(message) => message.clone(),
        None => change.details()?.subject,
    };
    let message = format!("{}\n", message.replace('\0', "").trim_end());
    let mut git = repo.plumbing().input(message.as_bytes());
    for (variable, value) in identity(repo)? {
        git = git.env(&variable, value);
    }
    let commit = git.line(&["commit-tree", &tree, "-p", &tip.commit])?;
    Ok(Snapshot { commit, tree })
}

/// Git's variables for as much of an identity as the user has set, looked for in git's own order.
fn identity(repo: &Repo) -> Result<Vec<(String, String)>> {
    let pattern = r"^(user|author|committer)\.(name|email)$";
    let arguments = ["config", "-z", "--get-regexp", pattern];
    let listing = repo.user_git().output(&arguments)?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    // Where a key is set twice, the later value stays.
    let settings: HashMap<_, _> = listing
        .split('\0')
        .filter_map(|it| it.split_once('\n'))
        .collect();
    let setting = |key: String| settings.get(key.as_str()).map(ToString::to_string);
    let variable = |name: &str| Some(repo.variable(name)?.to_string_lossy().into_owned());

    let mut identity = Vec::new();
    for role in ["author", "committer"] {
        for part in ["name", "email"] {
            let name = format!("GIT_{role}_{part}").to_uppercase();
            let mut candidates = vec![
                variable(&name),
                setting(format!("{role}.{part}")),
                setting(format!("user.{part}")),
            ];
            if part == "email" {
                candidates.push(variable("EMAIL"));
            }
            let mut given = candidates.into_iter().flatten();
            if let Some(value) = given.find(|value| !value.trim().is_empty()) {
                identity.push((name, value));
            }
        }
    }
    Ok(identity)
}
