//! Cargo writes beside the workspace's manifest, which may lie above the project.

use std::fs;
use std::path::{Path, PathBuf};

/// The Cargo workspace or package that a project is a part of.
#[derive(Debug)]
pub struct CargoWorkspace {
    target: PathBuf,
    lock: PathBuf,
}

impl CargoWorkspace {
    /// Looks no further up than the top of the repository. `None` if Cargo would write inside `project`.
    pub fn around(project: &Path) -> Option<Self> {
        let top = project.ancestors().position(consort_git::is_top)?;
        let manifests = || {
            project
                .ancestors()
                .take(top + 1)
                .map(|it| it.join("Cargo.toml"))
                .filter(|it| it.is_file())
        };
        let is_workspace = |manifest: &PathBuf| {
            let text = fs::read_to_string(manifest).unwrap_or_default();
            let mut tables = text
                .lines()
                .filter_map(|line| line.trim_start_matches('\u{feff}').trim().strip_prefix('['));
            tables.any(|table| {
                table
                    .split(['.', ']'])
                    .next()
                    .is_some_and(|name| name.trim() == "workspace")
            })
        };
        let manifest = manifests()
            .find(is_workspace)
            .or_else(|| manifests().next())?;
        let folder = manifest.parent().filter(|folder| *folder != project)?;
        Some(Self {
            target: folder.join("target"),
            lock: folder.join("Cargo.lock"),
        })
    }

    /// Creates the build folder and the lock file, which Cargo cannot do in a read-only folder. It takes an empty lock
    /// file for a missing one. If this fails, Cargo says what is wrong.
    pub fn prepare(&self) {
        if fs::create_dir(&self.target).is_ok() {
            let _ = fs::write(
                self.target.join("CACHEDIR.TAG"),
                "Signature: 8a477f597d28d172789f06886806bc55\n",
            );
        }
        let _ = fs::File::create_new(&self.lock);
    }

    /// Those of the two that exist. Links are left out, since a repository can point them anywhere.
    pub fn writable(&self) -> Vec<PathBuf> {
        let is_plain = |path: &&PathBuf| {
            path.symlink_metadata()
                .is_ok_and(|found| !found.is_symlink())
        };
        [&self.target, &self.lock]
            .into_iter()
            .filter(is_plain)
            .cloned()
            .collect()
    }
}
