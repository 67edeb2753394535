//! Folders that git ignores. One that no tool can make again may be the only copy of its files, so it is kept if it is
//! small, and otherwise followed as far as is cheap.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use consort_disk::open_plain;

use crate::{Settings, dot_git, rules};

const SMALL_FOLDER_ENTRIES: u64 = 2_000;
const MAX_FOLDER_ENTRIES: u64 = 10_000;
/// Past this many entries in all ignored folders together, only small ones are taken on.
pub(crate) const MAX_TOTAL_ENTRIES: u64 = 30_000;
/// How far a folder that is to be removed is searched for ignored ones.
const MAX_SEARCHED_ENTRIES: usize = 20_000;
const OUTPUT_NAMES: &str = "build dist target obj coverage htmlcov bower_components Pods .build .cache .dart_tool .gradle \
    .next .nuxt .parcel-cache .svelte-kit .tox .turbo .venv .zig-cache .angular .docusaurus .nox .nx .nyc_output .output .stack-work \
    .vite _build _site DerivedData dist-newstyle jspm_packages storybook-static zig-out";
/// What build tools leave in a folder of their making, whatever it is called.
const OUTPUT_MARKERS: [&str; 6] = [
    "CMakeCache.txt",
    "build.ninja",
    ".ninja_log",
    "config.status",
    "composer/installed.json",
    ".doctrees",
];

/// How the files in a folder are followed. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cover {
    /// It is not ignored.
    Whole = 0,
    /// It is generated, and entered only for the committed files in it.
    Committed = 1,
    /// Ignored and small: its files are copied.
    Copies = 2,
    /// Ignored and larger: its small files are copied, and a change to another is noticed.
    Names = 3,
    /// As `Committed`, because it has too much to follow, or cannot be read.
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
    let mut names = OUTPUT_NAMES.split_ascii_whitespace();
    names.any(|name| folder.ends_with(name))
        || OUTPUT_MARKERS
            .iter()
            .any(|marker| folder.join(marker).exists())
}

/// Whether the file, given that git ignores it, is a compiler's output: ELF, Mach-O, WebAssembly or a static library.
pub(crate) fn is_compiled(path: &Path) -> bool {
    let mut start = [0; 4];
    let read = open_plain(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\0asm", b"!<ar"].contains(&&start)
}

/// The cover for an ignored folder, and how many entries were counted. Without `has_room`, only a small one is followed.
pub(crate) fn measure(settings: &Settings, folder: &Path, has_room: bool) -> (Cover, u64) {
    if is_build_output(folder) || is_cache(folder) {
        return (Cover::Committed, 0);
    }
    let most = if has_room {
        MAX_FOLDER_ENTRIES
    } else {
        SMALL_FOLDER_ENTRIES
    };
    let mut waiting = vec![folder.to_owned()];
    let mut entries = 0;
    let mut small_bytes = 0;
    let mut bulk_bytes = 0;
    while let Some(folder) = waiting.pop() {
        for item in folder.read_dir().into_iter().flatten().flatten() {
            entries += 1;
            match item.metadata() {
                Ok(meta) if meta.is_dir() => {
                    waiting.extend(Some(item.path()).filter(|inner| !is_cache(inner)))
                }
                Ok(meta) if meta.len() <= settings.small_file_bytes => small_bytes += meta.len(),
                Ok(meta) => bulk_bytes += meta.len(),
                Err(_) => {}
            }
            if entries > most || small_bytes > settings.max_ignored_folder_bytes {
                return (Cover::TooLarge, entries);
            }
        }
    }
    if bulk_bytes > settings.max_bulk_bytes {
        (Cover::Names, entries)
    } else {
        (Cover::Copies, entries)
    }
}

/// The files, ignored folders and nested repositories, too large to copy and not generated, that would lose something
/// for good if the real paths `removed` were removed. Sorted. It is an estimate that needs no store.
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
            if !whole && !on_the_way.contains(path.as_path()) {
                continue;
            }
            let Ok(meta) = item.metadata() else { continue };
            if !meta.is_dir() {
                found.extend((meta.len() > settings.max_file_bytes).then_some(path));
            } else if path.ends_with(".git") {
                found.extend((!dot_git::is_small(&path, settings.max_git_bytes)).then_some(path));
            } else if (rules.ignore(&path, true) || is_cache(&path))
                && measure(settings, &path, true).0 != Cover::Copies
            {
                let is_generated = is_build_output(&path) || is_cache(&path);
                found.extend((!is_generated).then_some(path));
            } else {
                let whole = whole || removed.contains(path.as_path());
                waiting.push_back((path, rules.enter(Path::new(&item.file_name())), whole));
            }
        }
    }
    found.sort();
    found
}
