//! Temporary folders in which commands run, which must go whatever those commands have done.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use consort_common::{LogError, claim::Claim};

/// A folder whose mark is not claimed was left by a kill.
const MARK: &str = "in-use";

/// A folder that is removed on drop.
pub struct TemporaryFolder(pub PathBuf);

impl TemporaryFolder {
    /// A new one that only the user can enter, by its real path.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        let made = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        made.keep().canonicalize().map(Self)
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.0).is_err() {
            // Some package managers make their folders read-only.
            make_writable(&self.0);
            fs::remove_dir_all(&self.0).log_error("remove a temporary folder");
        }
    }
}

fn make_writable(folder: &Path) {
    fs::set_permissions(folder, Permissions::from_mode(0o700)).log_error("make a folder writable");
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}

/// A temporary folder that, after a kill, goes when the next one with the same parent and prefix is made.
pub struct ClaimedFolder {
    folder: TemporaryFolder,
    _claim: Claim,
}

impl ClaimedFolder {
    /// Removes the abandoned ones, and makes a new one.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(prefix)
                && entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_ours && Claim::take_over(&entry.path().join(MARK)).is_some() {
                drop(TemporaryFolder(entry.path()));
            }
        }
        let folder = TemporaryFolder::new(parent, prefix)?;
        let claim = Claim::create(&folder.0.join(MARK))?;
        Ok(Self {
            folder,
            _claim: claim,
        })
    }

    /// Its real path.
    pub fn path(&self) -> &Path {
        &self.folder.0
    }
}
