//! Where a repository keeps its files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_SMALL_FILE_BYTES: u64 = 1_000_000;

/// Whether `folder` is the top of a working tree.
pub fn is_top(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// The top of the working tree that holds `path`.
pub fn top_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| is_top(folder))
}

/// A working tree and its git folders. The folders' paths are as git's files give them, so they may hold `..` or links.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// The top of the working tree.
    pub top: PathBuf,
    /// Holds this working tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Holds the configuration, hooks and refs. For a linked worktree, it is the main one's.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The innermost repository that holds `path`.
    pub fn containing(path: &Path) -> Option<Self> {
        let top = top_of(path)?;
        let git_dir = follow(top, ".git", "gitdir:").unwrap_or_else(|| top.join(".git"));
        let common_dir = follow(&git_dir, "commondir", "").unwrap_or_else(|| git_dir.clone());
        Some(Self {
            top: top.to_owned(),
            git_dir,
            common_dir,
        })
    }

    /// The repository that holds `folder`, with real paths, if it is the project's own, one of its submodules or
    /// linked worktrees, or one that lies wholly inside it. Both arguments are real paths.
    ///
    /// A command can put a `.git` file in any folder of the project, and have it name any other repository.
    pub fn of_project(folder: &Path, project: &Path) -> Option<Self> {
        let found = Self::containing(folder)?.with_real_paths()?;
        let own = Self::containing(project).and_then(Self::with_real_paths);
        if own.as_ref() == Some(&found) {
            return Some(found);
        }
        let has_own_files = found.git_dir == found.common_dir
            && found.git_dir.join("config").is_file()
            && found.git_dir.join("HEAD").is_file();
        let is_nested = has_own_files && found.git_dir == found.top.join(".git");
        let belongs_to_own = own.is_some_and(|own| {
            let is_submodule =
                has_own_files && found.git_dir.starts_with(own.git_dir.join("modules"));
            let is_linked = found.common_dir == own.common_dir
                && found.git_dir.parent() == Some(&own.common_dir.join("worktrees"));
            is_submodule || is_linked
        });
        (found.top.starts_with(project) && (is_nested || belongs_to_own)).then_some(found)
    }

    fn with_real_paths(self) -> Option<Self> {
        Some(Self {
            top: self.top,
            git_dir: self.git_dir.canonicalize().ok()?,
            common_dir: self.common_dir.canonicalize().ok()?,
        })
    }

    /// The commit of `HEAD`, if a plain file has it. Only git can tell for a packed ref or a reftable.
    pub fn loose_head(&self) -> Option<String> {
        let mut text = read_small(&self.git_dir.join("HEAD"))?;
        if let Some(name) = text.strip_prefix(b"ref:") {
            text = read_small(&self.common_dir.join(OsStr::from_bytes(name.trim_ascii())))?;
        }
        let id = str::from_utf8(text.trim_ascii()).ok()?;
        let is_id = id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| id.to_owned())
    }
}

/// The path that the file `name` in `folder` gives after `prefix`.
fn follow(folder: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    let text = read_small(&folder.join(name))?;
    let target = text.strip_prefix(prefix.as_bytes())?.trim_ascii();
    Some(folder.join(OsStr::from_bytes(target)))
}

/// The start of one of git's own small files, such as `HEAD` or `.gitmodules`, if it is a regular file.
pub fn read_small(path: &Path) -> Option<Vec<u8>> {
    // Opening a pipe would wait.
    if !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    let file = File::open(path).ok()?;
    file.take(MAX_SMALL_FILE_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}
