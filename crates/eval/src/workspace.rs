//! The temporary folder of one run.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use consort_worktree::ClaimedFolder;
pub(crate) use consort_worktree::TemporaryFolder as Folder;

const PREFIX: &str = "consort-eval-";

/// Has a slot for each attempt that runs at one time, so that the others can be hidden from it by name.
pub(crate) struct Workspace {
    pub folder: ClaimedFolder,
    pub slots: Vec<PathBuf>,
}

impl Workspace {
    pub fn new(temporary: &Path, slots: usize) -> io::Result<Self> {
        let folder = ClaimedFolder::new(temporary, PREFIX)?;
        let slots: Vec<_> = (0..slots)
            .map(|slot| folder.path().join(slot.to_string()))
            .collect();
        for slot in &slots {
            fs::create_dir(slot)?;
        }
        Ok(Self { folder, slots })
    }
}
