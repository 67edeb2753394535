//! Folders that git ignores. One that no tool can make again may be the only copy of its files, so it is kept if it is
//! small, and otherwise followed as far as is cheap.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::Settings;
use crate::rules;

const MAX_COPIED_ENTRIES: u64 = 2_000;
pub(crate) const MAX_NAMED_ENTRIES: u64 = 10_000;
/// Past this many entries in all ignored folders together, only small ones are taken on.
pub(crate) const MAX_TOTAL_ENTRIES: u64 = 30_000;
/// How far a folder that is to be removed is searched for ignored ones.
const MAX_SEARCHED_ENTRIES: usize = 20_000;
const OUTPUT_NAMES: &str = "build dist target obj coverage htmlcov bower_components Pods .build .cache .dart_tool .gradle \
    .next .nuxt .parcel-cache .svelte-kit .tox .turbo .venv .zig-cache";

/// How the files in a folder are followed. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cover {
    /// It is not ignored.
    Whole = 0,
    /// It is generated, and entered only for the committed files in it.
    Committed = 1,
    /// Ignored and small: its files are copied.
    Copies = 2,
    /// Ignored and larger: a change to a file is noticed, but cannot be reverted.
    Names = 3,
    /// As `Committed`, because it has too many entries to list.
    TooLarge = 4,
}

impl Cover {
    pub fn from_stored(number: u8) -> Self {
        let all = [Self::Whole, Self::Copies, Self::Names, Self::TooLarge];
        all.into_iter()
            .find(|cover| *cover as u8 == number)
            .unwrap_or(Self::Committed)
    }

    pub fn only_committed(self) -> bool {
        matches!(self, Self::Committed | Self::TooLarge)
    }

    pub fn is_ignored_but_listed(self) -> bool {
        matches!(self, Self::Copies | Self::Names)
    }
}

/// Whether `folder` is a store of packages or a cache, ignored or not.
pub fn is_cache(folder: &Path) -> bool {
    ["node_modules", "__pycache__"]
        .iter()
        .any(|name| folder.ends_with(name))
        || ["CACHEDIR.TAG", "pyvenv.cfg"]
            .iter()
            .any(|marker| folder.join(marker).exists())
}

/// Whether `folder`, given that git ignores it, is one that builds make anew.
pub fn is_build_output(folder: &Path) -> bool {
    OUTPUT_NAMES
        .split_ascii_whitespace()
        .any(|name| folder.ends_with(name))
}

/// The cover for an ignored folder, and how many entries were counted. Without `may_name`, it is copied or left out.
pub(crate) fn measure(settings: &Settings, folder: &Path, may_name: bool) -> (Cover, u64) {
    if is_build_output(folder) || is_cache(folder) {
        return (Cover::Committed, 0);
    }
    let (mut waiting, mut entries, mut bytes) = (vec![folder.to_owned()], 0, 0);
    let is_small = |entries: u64, bytes: u64| {
        entries <= MAX_COPIED_ENTRIES && bytes <= settings.max_ignored_folder_bytes
    };
    while let Some(folder) = waiting.pop() {
        for item in folder.read_dir().into_iter().flatten().flatten() {
            entries += 1;
            if item.file_type().is_ok_and(|kind| kind.is_dir()) {
                waiting.extend(Some(item.path()).filter(|inner| !is_cache(inner)));
            } else if is_small(entries, bytes) {
                bytes += item.metadata().map_or(0, |meta| meta.len());
            }
            if entries > MAX_NAMED_ENTRIES || !may_name && !is_small(entries, bytes) {
                return (Cover::TooLarge, entries);
            }
        }
    }
    (
        if is_small(entries, bytes) {
            Cover::Copies
        } else {
            Cover::Names
        },
        entries,
    )
}

/// The files and ignored folders, too large to copy and not generated, that would lose something for good if the real
/// paths `removed` were removed. Sorted.
pub fn irreplaceable(settings: &Settings, removed: &[PathBuf]) -> Vec<PathBuf> {
    let on_the_way: HashSet<&Path> = removed.iter().flat_map(|path| path.ancestors()).collect();
    let removed: HashSet<&Path> = removed.iter().map(PathBuf::as_path).collect();
    let root = &settings.root;
    let whole = root.ancestors().any(|folder| removed.contains(folder));
    let mut waiting =
        std::collections::VecDeque::from([(root.clone(), rules::of_root(settings), whole)]);
    let (mut found, mut searched) = (Vec::new(), 0);
    while let Some((folder, rules, whole)) = waiting.pop_front() {
        for item in folder.read_dir().into_iter().flatten().flatten() {
            let path = item.path();
            searched += usize::from(whole);
            if whole && searched > MAX_SEARCHED_ENTRIES {
                break;
            }
            if !whole && !on_the_way.contains(path.as_path()) || path.ends_with(".git") {
                continue;
            }
            let Ok(meta) = item.metadata() else { continue };
            if !meta.is_dir() {
                let bulky =
                    meta.len() > settings.max_ignored_file_bytes && rules.ignore(&path, false);
                found.extend((bulky || meta.len() > settings.max_file_bytes).then_some(path));
            } else if rules.ignore(&path, true) || is_cache(&path) {
                found
                    .extend((measure(settings, &path, false).0 == Cover::TooLarge).then_some(path));
            } else {
                let whole = whole || removed.contains(path.as_path());
                waiting.push_back((path, rules.enter(Path::new(&item.file_name())), whole));
            }
        }
    }
    found.sort();
    found
}
