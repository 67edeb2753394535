//! Estimates, with no store, what a removal would destroy for good. It serves commands that run outside the sandbox.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use crate::ignored::{is_compiled, is_tools_own};
use crate::rules::{self, Rules};
use crate::{Settings, coverage, dot_git, is_build_output, is_cache};

/// How far the folders that are to be removed are searched.
const MAX_SEARCHED_ENTRIES: usize = 20_000;

struct Folder {
    path: PathBuf,
    rules: Rules,
    /// If not, it only leads to something that is removed.
    is_removed: bool,
    is_output: bool,
}

/// The files, ignored folders and nested repositories that are too large to copy, were not made by a build, and would go if
/// the real paths `removed` were removed. They are sorted.
pub fn irreplaceable(settings: &Settings, removed: &[PathBuf]) -> Vec<PathBuf> {
    let on_the_way: HashSet<&Path> = removed.iter().flat_map(|path| path.ancestors()).collect();
    let removed: HashSet<&Path> = removed.iter().map(PathBuf::as_path).collect();
    let mut waiting = VecDeque::from([Folder {
        path: settings.root.clone(),
        rules: rules::of_root(settings),
        is_removed: settings.root.ancestors().any(|it| removed.contains(it)),
        is_output: false,
    }]);
    let mut found = Vec::new();
    let mut searched = 0;
    while let Some(folder) = waiting.pop_front() {
        for item in folder.path.read_dir().into_iter().flatten().flatten() {
            let path = item.path();
            if folder.is_removed {
                searched += 1;
                if searched > MAX_SEARCHED_ENTRIES {
                    break;
                }
            } else if !on_the_way.contains(path.as_path()) {
                continue;
            }
            let Ok(meta) = item.metadata() else { continue };
            let mut is_output = folder.is_output;
            let is_lost = if !meta.is_dir() {
                meta.len() > settings.max_file_bytes && !(is_output && is_compiled(&path))
            } else if path.ends_with(".git") {
                !is_output && !dot_git::is_small(&path, settings.max_git_bytes)
            } else {
                let is_ignored = folder.rules.ignore(&path, true);
                is_output |= is_ignored && is_build_output(&path);
                if is_cache(&path) || is_output && is_tools_own(&settings.root, &path) {
                    continue;
                }
                is_ignored && !is_output && !coverage::is_copied_whole(settings, &path)
            };
            if is_lost {
                found.push(path);
            } else if meta.is_dir() && !path.ends_with(".git") {
                waiting.push_back(Folder {
                    rules: folder.rules.enter(Path::new(&item.file_name())),
                    is_removed: folder.is_removed || removed.contains(path.as_path()),
                    is_output,
                    path,
                });
            }
        }
    }
    found.sort();
    found
}
