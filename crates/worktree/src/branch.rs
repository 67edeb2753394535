//! Landing work as commits on a new branch, in place of the user's files.
//!
//! The branch's files then stand wherever the user's would: a snapshot is its tip without hidden files. A commit is
//! made by applying the difference between two snapshots to the tip, so those files stay in the history.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::change::Change;
use crate::disk::{self, fields};
use crate::error::Result;
use crate::git::{index_entry, split_entry};
use crate::landing::Landing;
use crate::merge::with_entries;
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
        branch.start_or_tip(&self.repo)?;
        self.branch = Some(branch);
        Ok(self)
    }

    /// Makes the branch at `HEAD`, and says whether that was still to do.
    pub fn start_branch(&self) -> Result<bool> {
        let user = self.user_files()?;
        match &self.branch {
            Some(branch) => branch.start(&self.repo, &user.0.lock),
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
        let user = self.user_files()?;
        branch.start(repo, &user.0.lock)?;
        branch.check_is_free(repo)?;
        let old_tip = branch.start_or_tip(repo)?;

        let mut due = differing(repo, &from.tree, &to.tree)?;
        let lacking: HashSet<_> = differing(repo, &old_tip.tree, &to.tree)?
            .into_iter()
            .collect();
        due.retain(|path| lacking.contains(path));
        // The user, or an earlier landing, may have committed to the branch since `from`.
        let mut stale = differing(repo, &from.tree, &old_tip.tree)?;
        stale.retain(|path| due.contains(path));
        if !stale.is_empty() {
            return Ok(Landing::Stale {
                files: relative(repo, &stale),
            });
        }

        let mut tip = old_tip.clone();
        let mut reached = from.clone();
        let mut record = String::new();
        for (place, change) in changes.iter().enumerate() {
            let next = if place + 1 == changes.len() {
                to.clone()
            } else if let Merge::Merged(next) = self.merge(&reached, change)? {
                next
            } else {
                // It merged in some other order. Its edits are in `to`, and so in the last commit.
                reached.clone()
            };
            if !due.is_empty() {
                tip = commit_step(repo, tip, &reached, &next, change)?;
            }
            reached = next;
            record += &format!(
                "{} {} {} {}\n",
                tip.commit,
                change.name,
                change.base,
                change.result.encode()
            );
        }

        let heading = format!("{} {}", branch.reference(), tip.commit);
        disk::write(&repo.dir.join(DELIVERY), format!("{heading}\n{record}"))?;
        let moved = branch.swap(repo, &old_tip.commit, &tip.commit, &user.0.lock);
        self.finish_delivery()?;
        moved?;
        Ok(Landing::Landed {
            files: relative(repo, &due),
        })
    }

    /// Settles the changes of a delivery if its branch has moved, and otherwise leaves them unmerged. The caller holds
    /// the lock on the user's files, which a git that outlived a kill would still have.
    pub(crate) fn finish_delivery(&self) -> Result<()> {
        let repo = &*self.repo;
        let Some(record) = disk::read_text(&repo.dir.join(DELIVERY))? else {
            return Ok(());
        };
        let mut lines = record.lines().filter_map(|line| line.split_once(' '));
        if let Some((reference, tip)) = lines.next() {
            // Git was killed too if its lock on the branch holds no other commit than ours.
            let lock = repo.common_dir.join(reference).with_added_extension("lock");
            if disk::read_text(&lock)?.is_some_and(|text| tip.starts_with(text.trim())) {
                disk::remove(&lock)?;
            }
            let arguments = ["merge-base", "--is-ancestor", tip, reference];
            if repo.user_git().output(&arguments)?.status.success() {
                for (delivered, landed) in lines {
                    let change_id = landed.split(' ').nth(2).unwrap_or_default();
                    // A repeated landing adds no commit, and must not forget those of the first.
                    if self.delivered_as(change_id)?.is_none() {
                        disk::write(&repo.dir.join(DELIVERED).join(change_id), delivered)?;
                    }
                    self.settle(landed)?;
                }
            }
        }
        disk::remove(&repo.dir.join(DELIVERY))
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
        // Another's branch is reported as that, even if it is checked out.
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
        let tip = commit_at(repo, &self.reference())?;
        if tip.is_some() && disk::read_text(&self.owner_file(repo))?.as_ref() != Some(&self.owner) {
            return Err(BranchError::Exists(self.name.clone()).into());
        }
        Ok(tip)
    }

    fn start_or_tip(&self, repo: &Repo) -> Result<Snapshot> {
        match self.tip(repo)? {
            Some(tip) => Ok(tip),
            None => Ok(commit_at(repo, "HEAD")?.ok_or(BranchError::NoCommits)?),
        }
    }

    fn start(&self, repo: &Repo, lock: &File) -> Result<bool> {
        if self.tip(repo)?.is_some() {
            return Ok(false);
        }
        let head = self.start_or_tip(repo)?;
        // The owner is noted first, so that a kill cannot leave the branch looking like somebody else's.
        let owner_file = self.owner_file(repo);
        disk::write(&owner_file, &self.owner)?;
        let heading = format!("{} {}\n", self.reference(), head.commit);
        disk::write(&repo.dir.join(DELIVERY), heading)?;
        let made = self.swap(repo, "", &head.commit, lock);
        disk::remove(&repo.dir.join(DELIVERY))?;
        if let Err(error) = made {
            disk::remove(&owner_file)?;
            return Err(error);
        }
        Ok(true)
    }

    /// Moves the branch only if it is at `old`, or with an empty `old` does not exist.
    fn swap(&self, repo: &Repo, old: &str, new: &str, lock: &File) -> Result<()> {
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
        let tip = self.start_or_tip(repo)?;
        let listing = repo.plumbing().run(&["ls-tree", "-r", "-z", &tip.tree])?;
        let mut removals = Vec::new();
        for (words, path) in fields(&listing).filter_map(split_entry) {
            if repo.is_hidden(path) {
                removals.extend(index_entry("0", words[2], path));
            }
        }
        if removals.is_empty() {
            return Ok(tip);
        }
        let tree = with_entries(repo, &tip.tree, &removals)?;
        let commit = repo.commit(&tree, Some(&tip.commit), "Without hidden files")?;
        Ok(Snapshot { commit, tree })
    }
}

fn commit_at(repo: &Repo, revision: &str) -> Result<Option<Snapshot>> {
    let [Some(commit)] = repo.resolve([revision])? else {
        return Ok(None);
    };
    let [tree] = repo.resolve([&format!("{commit}^{{tree}}")])?;
    Ok(tree.map(|tree| Snapshot { commit, tree }))
}

/// Commits the difference between `from` and `to` on top of `tip`, unless it changes nothing there.
fn commit_step(
    repo: &Repo,
    tip: Snapshot,
    from: &Snapshot,
    to: &Snapshot,
    change: &Change,
) -> Result<Snapshot> {
    let mut differences = repo.differences(&from.tree, &to.tree)?;
    // Deletions come first, since they may make room for a folder or a file.
    differences.sort_by_key(|difference| difference.new.mode != "000000");
    let mut entries = Vec::new();
    for difference in differences {
        let new = &difference.new;
        entries.extend(index_entry(&new.mode, &new.id, &difference.path));
    }
    let tree = with_entries(repo, &tip.tree, &entries)?;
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
    let setting = |key: String| {
        let settings = listing.rsplit('\0').filter_map(|it| it.split_once('\n'));
        let mut values = settings.filter(|(name, _)| *name == key);
        values.next().map(|(_, value)| value.to_owned())
    };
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

fn differing(repo: &Repo, from: &str, to: &str) -> Result<Vec<PathBuf>> {
    let differences = repo.differences(from, to)?;
    Ok(differences.into_iter().map(|it| it.path).collect())
}

fn relative(repo: &Repo, paths: &[PathBuf]) -> Vec<PathBuf> {
    paths
        .iter()
        .map(|path| repo.relative_to_root(path))
        .collect()
}
