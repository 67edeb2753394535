//! Finds secret files that were made since the project was walked, without walking it again.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use consort_undo::{is_build_output, is_cache};

use super::files::Files;
use super::survey::Survey;

/// Each costs a system call before every command. The shallowest are kept, because secrets are seldom deep.
const MAX_FOLDERS: usize = 256;
const MAX_ENTRIES_PER_FOLDER: usize = 2_000;
/// The clock of file systems runs a little behind.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub struct Recent {
    folders: Vec<PathBuf>,
    listed_at: Option<SystemTime>,
}

impl Recent {
    pub fn new(mut folders: Vec<PathBuf>, listed_at: SystemTime) -> Recent {
        folders.sort_by_cached_key(|folder| folder.components().count());
        folders.truncate(MAX_FOLDERS);
        Recent {
            folders,
            listed_at: Some(listed_at),
        }
    }

    /// The secrets in the folders that have changed since the last look, and in new folders below them.
    pub fn secrets(&mut self, files: Files) -> Survey {
        let mut found = Survey::default();
        let Some(listed_at) = self.listed_at.replace(SystemTime::now()) else {
            return found;
        };
        let since = listed_at - CLOCK_SLACK;
        let has_changed = |folder: &PathBuf| {
            let changed_at = folder.symlink_metadata().and_then(|it| it.modified());
            changed_at.is_ok_and(|time| time >= since)
        };
        let mut index = 0;
        while let Some(folder) = self.folders.get(index) {
            index += 1;
            if !has_changed(folder) {
                continue;
            }
            let is_own = folder.ends_with(".git") || files.settings.private.contains(folder);
            let is_root = *folder == files.settings.root;
            if is_own || !is_root && (is_cache(folder) || is_build_output(folder)) {
                continue;
            }
            let (inner, _) = found.list(folder, MAX_ENTRIES_PER_FOLDER, files);
            for folder in inner {
                let has_room = self.folders.len() < 2 * MAX_FOLDERS;
                if has_room && has_changed(&folder) && !self.folders.contains(&folder) {
                    self.folders.push(folder);
                }
            }
        }
        Survey {
            secrets: found.secrets,
            templates: found.templates,
            links: found.links,
            ..Survey::default()
        }
    }
}
