//! Looks for secrets in the folders outside the project that a command is about to read, so that the sandbox and the
//! redactor know them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use consort_undo::is_cache;

use super::Objection;
use super::files::FilePolicy;
use super::sweep::{self, Bounds};
use crate::Mode;
use crate::shell::Reach;

/// The command itself will read all of these entries, which takes far longer than to list them.
const FOR_A_SEARCH: Bounds = Bounds {
    entries: 200_000,
    entries_per_folder: 200_000,
};
/// The kernel's own, which hold no files of the user's.
const VIRTUAL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// The folders that one command names, by their real paths.
#[derive(Default)]
pub struct OtherFolders {
    /// It reads all that is in these.
    searched: BTreeSet<PathBuf>,
    /// It gives these to a program that may do so.
    given: BTreeSet<PathBuf>,
}

impl OtherFolders {
    /// Notes the real `path`, if it is a folder of which the project's walk knows nothing.
    pub fn add(&mut self, files: FilePolicy, path: &Path, reach: Reach) {
        if reach == Reach::Named || files.in_workspace(path) || !path.is_dir() {
            return;
        }
        if !is_worth_entering(files, path) || path.ancestors().any(is_cache) {
            return;
        }
        if reach == Reach::Everything {
            self.searched.insert(path.to_owned());
        } else if path != Path::new("/") && path != Path::new("/tmp") {
            // Most programs take those two for a separator and a place to write.
            self.given.insert(path.to_owned());
        }
    }

    /// Adds their secrets to the inventory. Objects to a search of more than could be looked through.
    pub fn inspect(self, files: FilePolicy) -> Option<Objection> {
        let inventory = &files.policy.inventory;
        let enters = |folder: &Path| is_worth_entering(files, folder);
        let given = inventory.take_unseen(self.given);
        if !given.is_empty() {
            let found = sweep::elsewhere(files, given, sweep::USUAL_BOUNDS, &enters);
            inventory.remember(found.inventory);
        }
        if self.searched.is_empty() {
            return None;
        }
        let starts = Vec::from_iter(self.searched.iter().cloned());
        let found = sweep::elsewhere(files, starts, FOR_A_SEARCH, &enters);
        inventory.remember(found.inventory);

        if files.policy.mode() == Mode::Full {
            return None;
        }
        let unread = found.unread?;
        let folder = self.searched.iter().find(|it| unread.starts_with(it))?;
        if files.grants(folder, false).next().is_some() {
            return None;
        }
        let why = "is outside the project, and too large to check for secret files";
        Some(files.ask(folder, false, why))
    }
}

/// False for a folder whose secrets are known or hidden already, or that has none.
fn is_worth_entering(files: FilePolicy, folder: &Path) -> bool {
    let is_covered = files.in_workspace(folder)
        || files.in_scratch(folder)
        || files.private_folder(folder).is_some()
        || files.policy.original_of(folder).is_some()
        || files.policy.credential_places().contains(folder);
    !is_covered && !VIRTUAL_FOLDERS.iter().any(|it| folder.starts_with(it))
}
