//! Writing a merged result into the user's files.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use crate::disk::{self, bytes_of, if_present, path_from};
use crate::error::{At, Result};
use crate::repo::{Difference, Entry, Repo};

/// Where a file is written before it takes its place.
const DRAFT: &str = ".consort-landing";

/// What sort of file it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An ordinary file.
    File,
    /// One that can be run.
    Executable,
    /// A symbolic link, whose bytes are its target.
    Symlink,
}

/// One version of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    /// The exact bytes.
    pub bytes: Vec<u8>,
    /// The sort of file.
    pub kind: Kind,
}

/// What landing does to one of the user's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    /// The absolute path.
    pub path: PathBuf,
    /// `None` if the file is new.
    pub old: Option<Content>,
    /// `None` if the file is deleted.
    pub new: Option<Content>,
}

/// How [`Worktrees::land`](crate::Worktrees::land) ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Landing {
    /// The user's files hold the result.
    Landed {
        /// Those written or deleted by this call, relative to the project's root.
        files: Vec<PathBuf>,
    },
    /// Nothing was written, because the user's edits or ignored files are in the way.
    Stale {
        /// Those files, relative to the project's root.
        files: Vec<PathBuf>,
    },
}

/// Deletions come first, since they may make room for a folder or a file.
pub(crate) fn plan(repo: &Repo, from: &str, to: &str) -> Result<Vec<FileChange>> {
    let kind = |entry: &Entry| match entry.mode.as_str() {
        "100644" => Some(Kind::File),
        "100755" => Some(Kind::Executable),
        "120000" => Some(Kind::Symlink),
        _ => None,
    };
    let differences = repo.differences(from, to)?;
    let entries = differences
        .iter()
        .flat_map(|difference| [&difference.old, &difference.new]);
    let ids: Vec<_> = entries
        .filter(|entry| kind(entry).is_some())
        .map(|entry| entry.id.as_str())
        .collect();
    let mut blobs = repo.blobs(&ids)?.into_iter();
    let mut changes = Vec::new();
    for Difference { path, old, new } in differences {
        let [old, new] = [old, new].map(|entry| {
            Some(Content {
                kind: kind(&entry)?,
                bytes: blobs.next()?,
            })
        });
        changes.push(FileChange {
            path: repo.top.join(path),
            old,
            new,
        });
    }
    changes.sort_by_key(|change| change.new.is_some());
    Ok(changes)
}

/// Changes sorted by what is on disk. Those that are already made are left out.
#[derive(Default)]
pub(crate) struct Progress {
    pub due: Vec<FileChange>,
    /// Files that are neither old nor new, relative to the project's root.
    pub stale: Vec<PathBuf>,
}

pub(crate) fn progress(repo: &Repo, changes: Vec<FileChange>) -> Result<Progress> {
    let mut progress = Progress::default();
    for change in changes {
        let found = read(repo, &change.path).at(&change.path)?;
        if found == change.new {
            continue;
        }
        // Some file systems have no executable bit, and a user's own `chmod` is no reason to refuse.
        if found.as_ref().map(Content::without_mode)
            == change.old.as_ref().map(Content::without_mode)
        {
            progress.due.push(change);
        } else {
            progress.stale.push(shown(repo, &change.path));
        }
    }
    Ok(progress)
}

impl Content {
    fn without_mode(&self) -> (&[u8], bool) {
        (&self.bytes, self.kind == Kind::Symlink)
    }
}

pub(crate) fn shown(repo: &Repo, path: &Path) -> PathBuf {
    repo.relative_to_root(within(repo, path))
}

fn within<'a>(repo: &Repo, path: &'a Path) -> &'a Path {
    path.strip_prefix(&repo.top).unwrap_or(path)
}

fn read(repo: &Repo, path: &Path) -> io::Result<Option<Content>> {
    let found = if_present(path.symlink_metadata())?
        .filter(|_| !disk::is_behind_link(&repo.top, within(repo, path)));
    Ok(match found {
        Some(found) if found.is_symlink() => Some(Content {
            bytes: bytes_of(&path.read_link()?).into(),
            kind: Kind::Symlink,
        }),
        Some(found) if found.is_file() => {
            let kind = if found.mode() & 0o100 == 0 {
                Kind::File
            } else {
                Kind::Executable
            };
            Some(Content {
                bytes: fs::read(path)?,
                kind,
            })
        }
        _ => None,
    })
}

/// Makes every change, or takes back those made.
pub(crate) fn apply(repo: &Repo, changes: &[FileChange]) -> Result<()> {
    for (index, change) in changes.iter().enumerate() {
        if let Err(error) = replace(repo, &change.path, change.old.as_ref(), change.new.as_ref()) {
            for made in changes[..index].iter().rev() {
                replace(repo, &made.path, made.new.as_ref(), made.old.as_ref())?;
            }
            return Err(error);
        }
    }
    Ok(())
}

fn replace(repo: &Repo, path: &Path, old: Option<&Content>, new: Option<&Content>) -> Result<()> {
    let relative = within(repo, path);
    if disk::is_behind_link(&repo.top, relative) {
        return Err(io::Error::other("a folder on the way is a symbolic link")).at(path);
    }
    let Some(new) = new else {
        fs::remove_file(path).at(path)?;
        let root = repo.top.join(&repo.prefix);
        disk::prune_parents(&root, path.strip_prefix(&root).unwrap_or(Path::new("")));
        return Ok(());
    };
    disk::make_parent(path)?;
    let draft = path.with_file_name(DRAFT);
    disk::remove(&draft)?;
    let written = write_draft(&draft, path, old, new).and_then(|()| {
        if path.is_dir() && !path.is_symlink() {
            fs::remove_dir(path)?;
        }
        fs::rename(&draft, path)
    });
    written
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .at(path)
}

fn write_draft(draft: &Path, path: &Path, old: Option<&Content>, new: &Content) -> io::Result<()> {
    if new.kind == Kind::Symlink {
        return symlink(path_from(&new.bytes), draft);
    }
    let is_executable = new.kind == Kind::Executable;
    let mode = if is_executable { 0o777 } else { 0o666 };
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(draft)?;
    if let Some(found) = path.symlink_metadata().ok().filter(|found| found.is_file()) {
        _ = fchown(&file, Some(found.uid()), Some(found.gid()));
        let mode = match found.mode() {
            mode if old.is_some_and(|old| old.kind == new.kind) => mode,
            mode if is_executable => mode | (mode & 0o444) >> 2,
            mode => mode & !0o111,
        };
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.write_all(&new.bytes)
}
