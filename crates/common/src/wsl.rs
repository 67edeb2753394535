//! Finds the Windows profiles that WSL shows to Linux.

use std::fs;
use std::path::{Path, PathBuf};

/// The folders such as `/mnt/c/Users/NAME`, given the text of `/proc/mounts`.
pub(crate) fn windows_profiles(mounts: &str) -> Vec<PathBuf> {
    let mut profiles = Vec::new();
    for line in mounts.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        let [source, folder, kind, options, ..] = fields[..] else {
            continue;
        };
        // The driver is named in a different field for each of WSL's transports.
        if !source.starts_with("drvfs") && kind != "drvfs" && !options.contains("aname=drvfs") {
            continue;
        }
        let users = Path::new(&folder.replace(r"\040", " ")).join("Users");
        for entry in fs::read_dir(users).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                profiles.push(entry.path());
            }
        }
    }
    profiles
}
