//! Reading snapshots, and deriving one from another, without a folder.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::git;
use crate::merge;
use crate::repo::Entry;
use crate::snapshot::Snapshot;
use crate::worktrees::Worktrees;

const ABSENT: &str = "000000";

/// A file that differs between two snapshots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// Relative to the project's root.
    pub path: PathBuf,
    /// `None` if the file is new.
    pub old: Option<Vec<u8>>,
    /// `None` if the file is deleted.
    pub new: Option<Vec<u8>>,
}

impl Worktrees {
    /// The files that differ between two snapshots.
    pub fn edits(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<Edit>> {
        let differences = self.repo.differences(&from.tree, &to.tree)?;
        let mut ids = Vec::new();
        for difference in &differences {
            for entry in [&difference.old, &difference.new] {
                if entry.mode != ABSENT {
                    ids.push(entry.id.as_str());
                }
            }
        }
        let mut blobs = self.repo.blobs(&ids)?.into_iter();
        let mut content = |entry: &Entry| {
            if entry.mode == ABSENT {
                None
            } else {
                blobs.next()
            }
        };
        let edits = differences.iter().map(|difference| Edit {
            path: self.repo.relative_to_root(&difference.path),
            old: content(&difference.old),
            new: content(&difference.new),
        });
        Ok(edits.collect())
    }

    /// One file of a snapshot, by its path from the project's root. `None` if there is no such file.
    pub fn read(&self, snapshot: &Snapshot, path: &Path) -> Result<Option<Vec<u8>>> {
        let path = self.repo.prefix.join(path);
        let name = format!("{}:{}", snapshot.tree, path.display());
        let output = self.repo.plumbing().output(&["cat-file", "blob", &name])?;
        Ok(output.status.success().then_some(output.stdout))
    }

    /// `to`, with other contents for some of the files in which it differs from `from`. `None` removes a file.
    pub fn amend(
        &self,
        from: &Snapshot,
        to: &Snapshot,
        files: &[(PathBuf, Option<Vec<u8>>)],
    ) -> Result<Snapshot> {
        let repo = &self.repo;
        let mut entries = Vec::new();
        for difference in repo.differences(&from.tree, &to.tree)? {
            let shown = repo.relative_to_root(&difference.path);
            let Some((_, content)) = files.iter().find(|(path, _)| *path == shown) else {
                continue;
            };
            let entry = match content {
                None => git::index_entry(
                    ABSENT,
                    &"0".repeat(difference.old.id.len()),
                    &difference.path,
                ),
                Some(content) => {
                    let mode = if difference.old.mode == ABSENT {
                        &difference.new.mode
                    } else {
                        &difference.old.mode
                    };
                    let hashing = repo.plumbing().input(content);
                    let blob = hashing.line(&["hash-object", "-w", "--stdin"])?;
                    git::index_entry(mode, &blob, &difference.path)
                }
            };
            entries.extend(entry);
        }
        let tree = merge::with_entries(repo, &to.tree, &entries)?;
        let commit = repo.commit(&tree, Some(&to.commit), "Amended")?;
        Ok(Snapshot { commit, tree })
    }

    /// The branch that the user has checked out. `None` if `HEAD` is detached.
    pub fn checked_out_branch(&self) -> Result<Option<String>> {
        let arguments = ["symbolic-ref", "--quiet", "--short", "HEAD"];
        let output = self.repo.user_git().output(&arguments)?;
        let name = String::from_utf8_lossy(output.stdout.trim_ascii());
        Ok(output.status.success().then(|| name.into_owned()))
    }
}
