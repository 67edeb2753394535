//! A file that is written out of sight, and then takes its place in one step.
//!
//! On Linux a draft has no name while it is written, so a kill leaves nothing behind. Replacing a file takes a name for
//! a moment, and that name is in the spool, outside the project, if the two share a file system.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = ".consort-draft-";

/// The name of a draft of `path`. It is always the same, so the next write clears away what a kill left.
pub fn draft_name(path: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    format!("{PREFIX}{:016x}", hasher.finish())
}

/// Whether `name` is a draft's, which no listing or checkpoint should take in.
pub fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

pub(crate) struct Draft {
    pub file: File,
    /// Removed with the draft.
    name: Option<PathBuf>,
}

impl Draft {
    /// A draft of `path` in the existing `folder`, which is on its way.
    pub fn new(path: &Path, folder: &Path, mode: u32) -> io::Result<Self> {
        if let Some(file) = unnamed::create(folder, mode) {
            return Ok(Self { file, name: None });
        }
        let name = folder.join(draft_name(path));
        let _ = fs::remove_file(&name);
        let mut options = File::options();
        let file = options
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&name)?;
        Ok(Self {
            file,
            name: Some(name),
        })
    }

    /// Fails if something is at `path`.
    pub fn create(self, path: &Path) -> io::Result<()> {
        if self.name.is_none() {
            return unnamed::link(&self.file, path);
        }
        if path.symlink_metadata().is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.replace(path, None)
    }

    pub fn replace(mut self, path: &Path, spool: Option<&Path>) -> io::Result<()> {
        match &self.name {
            Some(name) => fs::rename(name, path)?,
            None => replace_with(path, spool, |name| unnamed::link(&self.file, name))?,
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = fs::remove_file(name);
        }
    }
}

/// Has `make` create something under a draft's name, and renames that to `path`.
pub(crate) fn replace_with(
    path: &Path,
    spool: Option<&Path>,
    make: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let make_in = |folder: &Path| {
        let name = folder.join(draft_name(path));
        let _ = fs::remove_file(&name);
        make(&name).map(|()| name)
    };
    let spooled = spool.and_then(|spool| {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(spool);
        made.and_then(|()| make_in(spool)).ok()
    });
    let name = match spooled {
        Some(name) => name,
        None => make_in(path.parent().unwrap_or(path))?,
    };
    fs::rename(&name, path).inspect_err(|_| _ = fs::remove_file(&name))
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// `None` if the file system has no such files, or `/proc` is missing.
    pub fn create(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?;
        let file = File::from(file);
        Path::new(&in_proc(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        let follow = AtFlags::SYMLINK_FOLLOW;
        Ok(rustix::fs::linkat(CWD, in_proc(file), CWD, path, follow)?)
    }

    fn in_proc(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create(_folder: &Path, _mode: u32) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
