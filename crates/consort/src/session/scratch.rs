//! A conversation's folders outside the project.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::Folders;

/// How long a conversation's temporary files, and a project's pool of trees, outlive their last use.
const TEMPORARY_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Its temporary files, and the scratchpad that its workers share.
pub(super) fn folders(folders: &Folders, conversation: &str) -> Vec<PathBuf> {
    vec![
        folders.scratch().join(conversation),
        scratchpad(folders, conversation),
    ]
}

pub(crate) fn scratchpad(folders: &Folders, conversation: &str) -> PathBuf {
    folders.data.join("scratchpads").join(conversation)
}

/// If this conversation has temporary files, marks them as used and removes what has long been idle.
pub(super) async fn tidy(folders: &Folders, conversation: &str) {
    let (all, folders) = (folders.scratch(), folders.clone());
    if fs::File::open(all.join(conversation))
        .and_then(|own| own.set_modified(SystemTime::now()))
        .is_ok()
    {
        let tidying = move || {
            remove_stale(&all);
            folders
                .trees_of_all_projects()
                .for_each(|dir| _ = consort_team::drop_idle_pool(&dir, TEMPORARY_LIFE));
        };
        let _ = tokio::task::spawn_blocking(tidying).await;
    }
}

fn remove_stale(all: &Path) {
    let is_stale = |entry: &fs::DirEntry| {
        let modified = entry.metadata().and_then(|found| found.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > TEMPORARY_LIFE))
    };
    for entry in fs::read_dir(all)
        .into_iter()
        .flatten()
        .flatten()
        .filter(is_stale)
    {
        let _ = fs::remove_dir_all(entry.path());
    }
}
