//! Finds the files that decide what git runs, without running git.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::rules::resolve;

const MAX_POINTER_FILE_BYTES: u64 = 1_000_000;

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
            git_dir: resolve(&found.git_dir, &mut Vec::new()),
            common_dir: resolve(&found.common_dir, &mut Vec::new()),
        })
    }

    /// Includes each submodule's `.git`, since `git status` runs git in there.
    pub fn control_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![
            self.root.join(".git"),
            self.git_dir.clone(),
            self.common_dir.clone(),
        ];
        add_submodules(&self.root, &mut paths, 4);
        paths
    }

    /// The git folders that it reads: its own, and those whose objects it borrows, as a worker's copy does.
    #[cfg(target_os = "linux")]
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = vec![self.git_dir.clone(), self.common_dir.clone()];
        add_lenders(&self.common_dir, &mut dirs, 6);
        dirs
    }
}

#[cfg(target_os = "linux")]
fn add_lenders(git_dir: &Path, dirs: &mut Vec<PathBuf>, depth: u32) {
    if depth == 0 {
        return;
    }
    let objects = git_dir.join("objects");
    let alternates = read_small(&objects.join("info/alternates")).unwrap_or_default();
    for line in alternates.lines() {
        let borrowed = resolve(&objects.join(line.to_path_lossy()), &mut Vec::new());
        if let Some(lender) = borrowed.parent()
            && !dirs.iter().any(|known| known == lender)
        {
            dirs.push(lender.to_owned());
            add_lenders(lender, dirs, depth - 1);
        }
    }
}

fn add_submodules(root: &Path, paths: &mut Vec<PathBuf>, depth: u32) {
    let list = root.join(".gitmodules");
    let Some(text) = read_small(&list).filter(|_| depth > 0) else {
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

fn read_small(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(Some(path).filter(|path| path.is_file())?)
        .ok()?
        .take(MAX_POINTER_FILE_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}
