//! How far each folder is followed.
//!
//! An ignored folder may hold the only copy of its files whatever it is called, so it is copied if it fits. Being build
//! output decides only what happens to the part that does not fit: what a tool made stays writable instead of becoming read-only.

use std::path::Path;

use crate::Settings;
use crate::ignored::{
    has_build_marker, has_cache_tag, is_build_output, is_cache, is_package_store,
};
use crate::rules::Rules;
use crate::usage::Usage;

/// An ignored folder with more entries is not copied whole.
const MAX_FOLDER_ENTRIES: u64 = 10_000;
/// Once this many entries have been measured, only folders up to [`MODEST_FOLDER_ENTRIES`] are added.
const MAX_TOTAL_ENTRIES: u64 = 30_000;
const MODEST_FOLDER_ENTRIES: u64 = 2_000;
/// In large output, a folder with up to this many entries may be one that a person added, such as `build/keys`.
const HANDMADE_FOLDER_ENTRIES: u64 = 200;
/// Output that has grown to this many entries in all takes on no further folder.
const MAX_OUTPUT_ENTRIES: u64 = 200_000;

/// How the files in a folder are followed. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// It is not ignored.
    Whole = 0,
    /// It belongs to a tool, and is entered only for the committed files in it.
    Committed = 1,
    /// It is ignored, and its files are copied.
    Copied = 2,
    /// It is ignored and bulky. Its small files are copied, and a change to another is noticed.
    SmallFiles = 3,
    /// It has too much to follow, or cannot be read. It is entered only for committed files.
    TooLarge = 4,
    /// It is build output, and is copied.
    Output = 5,
    /// It is build output that is too large to copy. Its own files are copied, and each folder in it is measured.
    LargeOutput = 6,
    /// It is build output of which only its own files are copied, and none of its folders.
    OutputFiles = 7,
}

impl Coverage {
    pub fn from_stored(number: u8) -> Self {
        match number {
            0 => Self::Whole,
            2 => Self::Copied,
            3 => Self::SmallFiles,
            4 => Self::TooLarge,
            5 => Self::Output,
            6 => Self::LargeOutput,
            7 => Self::OutputFiles,
            _ => Self::Committed,
        }
    }

    pub fn is_committed_only(self) -> bool {
        matches!(self, Self::Committed | Self::TooLarge)
    }

    pub fn is_output(self) -> bool {
        matches!(self, Self::Output | Self::LargeOutput | Self::OutputFiles)
    }

    /// Whether the folder is ignored and followed, and is not known to be build output.
    pub fn is_ignored_data(self) -> bool {
        matches!(self, Self::Copied | Self::SmallFiles)
    }
}

/// A folder whose coverage is to be chosen.
pub(crate) struct Folder<'a> {
    pub path: &'a Path,
    /// The coverage and the ignore rules of the folder that holds it.
    pub parent: Coverage,
    pub rules: &'a Rules,
}

pub(crate) fn choose(settings: &Settings, usage: &Usage, folder: &Folder) -> Coverage {
    let Folder { path, parent, .. } = *folder;
    if parent.is_committed_only() || parent == Coverage::OutputFiles || is_package_store(path) {
        return Coverage::Committed;
    }
    if has_cache_tag(path) {
        return own_files_of(path);
    }
    // A folder that fitted when it was measured may have grown since, so the totals still bound what is added to it.
    match parent {
        Coverage::Whole if !folder.rules.ignore(path, true) => Coverage::Whole,
        Coverage::Whole if is_build_output(path) => for_output(settings, usage, path),
        Coverage::Whole => for_ignored(settings, usage, folder),
        Coverage::LargeOutput => for_part_of_output(settings, usage, path),
        Coverage::Output if usage.generated_entries.get() > MAX_OUTPUT_ENTRIES => {
            Coverage::Committed
        }
        Coverage::Output => Coverage::Output,
        _ if has_build_marker(path) => for_output(settings, usage, path),
        _ if usage.ignored_entries.get() > 2 * MAX_TOTAL_ENTRIES => Coverage::TooLarge,
        _ => parent,
    }
}

/// Whether undo would copy all of an ignored folder that is not build output.
pub(crate) fn is_copied_whole(settings: &Settings, folder: &Path) -> bool {
    let size = measure(settings, folder, MAX_FOLDER_ENTRIES);
    size.fits && size.bulk_bytes <= settings.max_bulk_bytes
}

fn for_ignored(settings: &Settings, usage: &Usage, folder: &Folder) -> Coverage {
    let size = measure(
        settings,
        folder.path,
        entry_limit(usage.measured_ignored.get()),
    );
    usage.measured_ignored.add(size.entries);
    if size.fits && size.bulk_bytes > settings.max_bulk_bytes {
        Coverage::SmallFiles
    } else if size.fits {
        Coverage::Copied
    } else {
        Coverage::TooLarge
    }
}

fn for_output(settings: &Settings, usage: &Usage, folder: &Path) -> Coverage {
    let size = measure(settings, folder, entry_limit(usage.measured_output.get()));
    if size.fits {
        usage.measured_output.add(size.entries);
        Coverage::Output
    } else if has_more_own_entries(folder, MAX_TOTAL_ENTRIES) {
        Coverage::Committed
    } else {
        Coverage::LargeOutput
    }
}

fn for_part_of_output(settings: &Settings, usage: &Usage, folder: &Path) -> Coverage {
    if usage.measured_output.get() >= MAX_TOTAL_ENTRIES
        || own_files_of(folder) == Coverage::Committed
    {
        return Coverage::Committed;
    }
    let size = measure(settings, folder, HANDMADE_FOLDER_ENTRIES);
    usage.measured_output.add(size.entries);
    if size.fits {
        Coverage::Output
    } else {
        Coverage::OutputFiles
    }
}

fn own_files_of(folder: &Path) -> Coverage {
    if has_more_own_entries(folder, HANDMADE_FOLDER_ENTRIES) {
        Coverage::Committed
    } else {
        Coverage::OutputFiles
    }
}

fn entry_limit(measured_so_far: u64) -> u64 {
    if measured_so_far < MAX_TOTAL_ENTRIES {
        MAX_FOLDER_ENTRIES
    } else {
        MODEST_FOLDER_ENTRIES
    }
}

#[derive(Default)]
struct Size {
    /// If not, the other figures are those at which measuring stopped.
    fits: bool,
    entries: u64,
    bulk_bytes: u64,
}

/// Measures what lies below `folder`, apart from caches.
fn measure(settings: &Settings, folder: &Path, max_entries: u64) -> Size {
    let mut size = Size::default();
    let mut small_bytes = 0;
    let mut waiting = vec![folder.to_owned()];
    while let Some(folder) = waiting.pop() {
        for item in folder.read_dir().into_iter().flatten().flatten() {
            size.entries += 1;
            match item.metadata() {
                Ok(meta) if meta.is_dir() && is_cache(&item.path()) => {}
                Ok(meta) if meta.is_dir() => waiting.push(item.path()),
                Ok(meta) if meta.len() <= settings.small_file_bytes => small_bytes += meta.len(),
                Ok(meta) => size.bulk_bytes += meta.len(),
                Err(_) => {}
            }
            if size.entries > max_entries || small_bytes > settings.max_ignored_folder_bytes {
                return size;
            }
        }
    }
    Size { fits: true, ..size }
}

fn has_more_own_entries(folder: &Path, limit: u64) -> bool {
    folder
        .read_dir()
        .is_ok_and(|mut items| items.nth(limit as usize).is_some())
}
