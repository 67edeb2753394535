//! Looks for secrets where the project's walk does not go: in ignored folders, and around the project.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use consort_undo::{is_build_output, is_cache};

use super::Settings;
use super::files::FilePolicy;
use super::inventory::Inventory;
use crate::paths::file_name;
use crate::secrets::{holds_secrets, may_hold_secrets};

/// For each of the sweeps of a walk.
pub const USUAL_BOUNDS: Bounds = Bounds {
    entries: 20_000,
    entries_per_folder: 2_000,
};
/// Looked for by name in folders that are not listed in full.
const USUAL_NAMES: [&str; 3] = [".env", ".env.local", ".envrc"];

/// How far a sweep goes.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub entries: usize,
    /// So that one folder of data does not use them all up.
    pub entries_per_folder: usize,
}

/// What a sweep found.
#[derive(Default)]
pub struct Swept {
    pub inventory: Inventory,
    /// The files that it met.
    files: Vec<PathBuf>,
    /// A folder that the bounds kept it from reading in full.
    pub unread: Option<PathBuf>,
}

/// The folders above the project, up to the top of its repository. A repository of dotfiles does not count.
pub fn folders_above(settings: &Settings) -> Vec<PathBuf> {
    let top = settings.root.ancestors().position(consort_git::is_top);
    let above = settings.root.ancestors().skip(1).take(top.unwrap_or(0));
    let holds_home = |folder: &Path| {
        settings
            .home
            .as_ref()
            .is_some_and(|home| home.starts_with(folder))
    };
    above
        .take_while(|folder| !holds_home(folder))
        .map(Path::to_owned)
        .collect()
}

/// What lies in the project's `ignored` folders, in the rest of its repository, and directly above it.
///
/// The files of the ignored folders, apart from build output and caches, are added to `ignored_files`.
pub fn beyond_the_walk(
    files: FilePolicy,
    ignored: Vec<PathBuf>,
    above: &[PathBuf],
    ignored_files: &mut Vec<PathBuf>,
) -> Inventory {
    let root = &files.settings.root;
    let (built, ignored): (Vec<_>, Vec<_>) = ignored
        .into_iter()
        .partition(|folder| is_build_output(folder));
    let enters = |folder: &Path| !root.starts_with(folder);
    let in_ignored = sweep(files, ignored, USUAL_BOUNDS, &enters);
    let mut inventory = in_ignored.inventory;
    ignored_files.extend(in_ignored.files);
    inventory.built = sweep(files, built, USUAL_BOUNDS, &enters).inventory.secrets;
    if !above.is_empty() {
        let around = elsewhere(files, above.to_vec(), USUAL_BOUNDS, &enters);
        inventory.absorb(around.inventory);
    }
    // Loaders of `.env` search upwards, repository or not.
    for folder in root.ancestors().skip(1) {
        probe(&mut inventory, folder, files);
    }
    // Nothing there configures this project, and a mount would keep its folder from being removed.
    inventory.configuring.clear();
    inventory
}

/// Sweeps folders that are no part of the project.
pub fn elsewhere(
    files: FilePolicy,
    starts: Vec<PathBuf>,
    bounds: Bounds,
    enters: &dyn Fn(&Path) -> bool,
) -> Swept {
    let mut swept = sweep(files, starts.clone(), bounds, enters);
    // The tests of other packages need their keys too.
    swept.inventory.secrets.retain(|path| {
        let outermost = starts.iter().filter(|it| path.starts_with(it)).min();
        !may_hold_secrets(file_name(path)) || outermost.is_none_or(|top| holds_secrets(path, top))
    });
    swept.inventory.configuring.clear();
    swept
}

/// Searches breadth first, because secrets are seldom deep. Below `starts`, it keeps to the folders that it `enters`.
fn sweep(
    files: FilePolicy,
    starts: Vec<PathBuf>,
    bounds: Bounds,
    enters: &dyn Fn(&Path) -> bool,
) -> Swept {
    let private = &files.settings.private;
    let mut swept = Swept::default();
    let mut waiting = VecDeque::from(starts);
    let mut left = bounds.entries;
    while left > 0
        && let Some(folder) = waiting.pop_front()
    {
        left -= 1;
        if folder.ends_with(".git") || private.contains(&folder) || is_cache(&folder) {
            continue;
        }
        let most = bounds.entries_per_folder;
        let listing = swept.inventory.list(&folder, most, files);
        if listing.entries == most {
            probe(&mut swept.inventory, &folder, files);
            swept.unread = Some(folder);
        }
        left = left.saturating_sub(listing.entries);
        swept.files.extend(listing.files);
        waiting.extend(listing.folders.into_iter().filter(|inner| enters(inner)));
    }
    for folder in waiting.iter().take(USUAL_BOUNDS.entries_per_folder) {
        probe(&mut swept.inventory, folder, files);
    }
    swept.unread = swept.unread.or(waiting.pop_front());
    swept
}

fn probe(inventory: &mut Inventory, folder: &Path, files: FilePolicy) {
    for path in USUAL_NAMES.map(|name| folder.join(name)) {
        if let Ok(found) = path.symlink_metadata() {
            inventory.inspect(&path, found.is_symlink(), files);
        }
    }
}
