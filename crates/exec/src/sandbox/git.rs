//! Finds the files that decide what git runs, without running git.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use consort_git::read_small;

use super::rules::real_path;

const MAX_SUBMODULE_DEPTH: u32 = 4;
/// As far as git follows them.
#[cfg(target_os = "linux")]
const MAX_ALTERNATES_DEPTH: u32 = 6;

#[derive(Clone)]
pub(super) struct Repository {
    /// The top of the working tree.
    pub root: PathBuf,
    /// Holds this working tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Holds the configuration and hooks; for a linked worktree, the main one's.
    pub common_dir: PathBuf,
}

impl Repository {
    pub fn containing(path: &Path) -> Option<Self> {
        let found = consort_git::Repository::containing(path)?;
        Some(Self {
            root: found.top,
            git_dir: real_path(&found.git_dir),
            common_dir: real_path(&found.common_dir),
        })
    }

    /// The paths that decide what git runs. Each submodule's `.git` is one, since `git status` runs git in there.
    pub fn control_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![
            self.root.join(".git"),
            self.git_dir.clone(),
            self.common_dir.clone(),
        ];
        add_submodules(&self.root, &mut paths, MAX_SUBMODULE_DEPTH);
        paths
    }

    /// The submodules that are checked out, at any depth.
    pub fn submodules(&self) -> Vec<Self> {
        let mut paths = Vec::new();
        add_submodules(&self.root, &mut paths, MAX_SUBMODULE_DEPTH);
        let pointers = paths.iter().filter(|path| path.ends_with(".git"));
        pointers
            .filter_map(|pointer| Self::containing(pointer.parent()?))
            .collect()
    }

    /// The git folders that it reads: its own, and those whose objects it borrows, as a worker's copy does.
    #[cfg(target_os = "linux")]
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = vec![self.git_dir.clone(), self.common_dir.clone()];
        add_alternates(&self.common_dir, &mut dirs, MAX_ALTERNATES_DEPTH);
        dirs
    }
}

#[cfg(target_os = "linux")]
fn add_alternates(git_dir: &Path, dirs: &mut Vec<PathBuf>, depth: u32) {
    if depth == 0 {
        return;
    }
    let objects = git_dir.join("objects");
    let alternates = read_small(&objects.join("info/alternates")).unwrap_or_default();
    for line in alternates.lines() {
        let borrowed = real_path(&objects.join(line.to_path_lossy()));
        if let Some(lender) = borrowed.parent()
            && !dirs.iter().any(|known| known == lender)
        {
            dirs.push(lender.to_owned());
            add_alternates(lender, dirs, depth - 1);
        }
    }
}

fn add_submodules(root: &Path, paths: &mut Vec<PathBuf>, depth: u32) {
    if depth == 0 {
        return;
    }
    let list = root.join(".gitmodules");
    let Some(text) = read_small(&list) else {
        return;
    };
    paths.push(list);
    for (key, value) in text
        .to_str_lossy()
        .lines()
        .filter_map(|line| line.split_once('='))
    {
        let module = root.join(value.trim().trim_matches('"'));
        let pointer = module.join(".git");
        if key.trim() == "path" && pointer.exists() && !paths.contains(&pointer) {
            paths.push(pointer);
            add_submodules(&module, paths, depth - 1);
        }
    }
}
