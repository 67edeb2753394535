//! A folder with an index of our own, through which its files become a git tree and back.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::disk::{self, bytes_of, fields, name_of, nul_separated, path_from, paths_in};
use crate::error::{At, Result};
use crate::git::{Git, index_entry};
use crate::objects::{Difference, mode};
use crate::repo::Repo;

/// Files that mark their folder as a virtual environment or a cache.
const GENERATED_MARKS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];
/// Git compares each path in the index with each of them.
const MAX_PATHSPECS: usize = 20;

pub(crate) struct Tracker<'a> {
    pub repo: &'a Repo,
    pub git_dir: PathBuf,
    pub folder: PathBuf,
    pub lock: File,
}

/// How a folder differs from its index.
#[derive(Default)]
pub(crate) struct Status {
    /// Whether the index differs from `HEAD`.
    pub is_staged: bool,
    pub changed: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
    /// Files, and nested repositories.
    pub untracked: Vec<PathBuf>,
    /// Files and whole folders.
    pub ignored: Vec<PathBuf>,
}

impl<'a> Tracker<'a> {
    pub fn new(repo: &'a Repo, git_dir: PathBuf, folder: PathBuf, lock: File) -> Result<Self> {
        repo.make_git_dir(&git_dir)?;
        // Whoever left this file held the lock that we hold now, so it is no longer running.
        disk::remove(&git_dir.join("index.lock"))?;
        Ok(Self {
            repo,
            git_dir,
            folder,
            lock,
        })
    }

    pub fn git(&self) -> Git<'_> {
        self.repo
            .own_git(&self.git_dir, &self.folder)
            .holding(&self.lock)
    }

    pub fn set_head(&self, commit: &str) -> Result<()> {
        disk::write(&self.git_dir.join("HEAD"), format!("{commit}\n"))
    }

    pub fn status(&self) -> Result<Status> {
        self.read_status(self.git(), "--ignored=matching", &[])
    }

    /// Does not list what the rules ignore, which lets git skip folders whose entries have not changed.
    pub fn quick_status(&self) -> Result<Status> {
        self.read_status(self.git(), "--ignored=no", &[])
    }

    /// As [`quick_status`](Self::quick_status). It looks only at these paths, unless they are many.
    pub fn status_of(&self, paths: &[PathBuf]) -> Result<Status> {
        let literal = |path: &PathBuf| Some(format!(":(literal){}", path.to_str()?));
        match paths.iter().map(literal).collect::<Option<Vec<_>>>() {
            Some(only) if only.len() <= MAX_PATHSPECS => {
                self.read_status(self.git(), "--ignored=no", &only)
            }
            _ => self.quick_status(),
        }
    }

    /// Leaves the index, and so its time, alone.
    pub fn passive_status(&self) -> Result<Status> {
        self.read_status(self.git().read_only(), "--ignored=matching", &[])
    }

    fn read_status(&self, git: Git, ignored: &str, only: &[String]) -> Result<Status> {
        let mut arguments = vec![
            "status",
            "--porcelain",
            "-z",
            ignored,
            "--no-renames",
            "--ignore-submodules",
        ];
        if !only.is_empty() {
            arguments.push("--");
            arguments.extend(only.iter().map(String::as_str));
        }
        let mut status = Status::default();
        for line in fields(&git.run(&arguments)?) {
            let [staged, state, _, path @ ..] = line else {
                continue;
            };
            status.is_staged |= staged.is_ascii_alphabetic();
            let path = path_from(path.strip_suffix(b"/").unwrap_or(path));
            match state {
                b' ' => {}
                b'?' => status.untracked.push(path),
                b'!' => status.ignored.push(path),
                b'D' => status.deleted.push(path),
                _ => status.changed.push(path),
            }
        }

        let marks = status
            .untracked
            .iter()
            .filter(|path| GENERATED_MARKS.contains(&name_of(path)));
        let folders = marks
            .filter_map(|mark| mark.parent())
            .filter(|folder| !self.repo.prefix.starts_with(folder));
        let generated: BTreeSet<_> = folders.map(PathBuf::from).collect();
        for paths in [&mut status.untracked, &mut status.ignored] {
            paths.retain(|path| !path.ancestors().any(|folder| generated.contains(folder)));
        }
        status.ignored.extend(generated);
        Ok(status)
    }

    /// Replaces each nested repository by its files, which from then on are tracked like any others.
    pub fn flatten(&self, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in paths {
            let full = self.folder.join(&path);
            let Ok(found) = full.symlink_metadata() else {
                continue;
            };
            if found.is_file() || found.is_symlink() {
                files.push(path);
            } else if full.join(".git").exists() {
                let git = Git::new(&self.repo.env, &full)
                    .env("GIT_DIR", full.join(".git"))
                    .env("GIT_WORK_TREE", &full);
                let listed =
                    paths_in(&git.run(&["ls-files", "-z", "-co", "--exclude-standard"])?);
                files.extend(self.flatten(listed.iter().map(|file| path.join(file)).collect())?);
            }
        }
        Ok(files)
    }

    /// Drops `removed` from the index, then reads `added` into it.
    pub fn stage(&self, removed: &[PathBuf], added: &[PathBuf]) -> Result<()> {
        if !removed.is_empty() {
            self.git().input(&nul_separated(removed)).run(&[
                "update-index",
                "--force-remove",
                "-z",
                "--stdin",
            ])?;
        }
        if !added.is_empty() {
            let arguments = [
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
            ];
            self.git().input(&nul_separated(added)).run(&arguments)?;
        }
        Ok(())
    }

    /// Files in the index that the ignore rules match.
    pub fn tracked_yet_ignored(&self) -> Result<Vec<PathBuf>> {
        Ok(paths_in(&self.git().run(&[
            "ls-files",
            "-z",
            "-ci",
            "--exclude-standard",
        ])?))
    }

    pub fn write_tree(&self) -> Result<String> {
        self.git().line(&["write-tree"])
    }

    /// Makes the tracked files those of `tree`, whatever state they are in. Files that are right keep their times.
    pub fn reset(&self, tree: &str) -> Result<()> {
        fs::create_dir_all(&self.folder).at(&self.folder)?;
        self.git()
            .run(&["read-tree", "--reset", "-u", tree])
            .map(drop)
    }

    /// Takes a folder that matches the tree `from` to `to`. Unlike a reset, it looks only at the files that differ.
    pub fn advance(&self, from: &str, to: &str) -> Result<()> {
        let mut entries = Vec::new();
        let mut written = Vec::new();
        for Difference { path, old, new } in self.repo.differences(from, to)? {
            if let Some(new) = new {
                entries.extend(index_entry(&new.mode, &new.id, &path));
                written.push(path);
            } else if let Some(old) = old {
                entries.extend(index_entry(mode::ABSENT, &old.id, &path));
                disk::remove(&self.folder.join(&path))?;
                disk::prune_parents(&self.folder, &path);
            }
        }
        self.git()
            .input(&entries)
            .run(&["update-index", "-z", "--index-info"])?;
        self.git()
            .input(&nul_separated(&written))
            .run(&["checkout-index", "-fu", "-z", "--stdin"])
            .map(drop)
    }

    /// Removes all that is not tracked, except the ignored paths that `keep` picks.
    pub fn sweep(&self, keep: impl Fn(&Path) -> bool) -> Result<()> {
        let Status {
            untracked,
            mut ignored,
            ..
        } = self.status()?;
        ignored.retain(|path| !keep(&self.folder.join(path)));
        for path in untracked
            .iter()
            .chain(&ignored)
            .filter(|path| !bytes_of(path).is_empty())
        {
            disk::remove(&self.folder.join(path))?;
            disk::prune_parents(&self.folder, path);
        }
        Ok(())
    }
}

pub(crate) fn is_ignore_file(path: &Path) -> bool {
    name_of(path) == ".gitignore"
}
