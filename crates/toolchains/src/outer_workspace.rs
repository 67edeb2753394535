//! Cargo, uv and npm write beside a workspace's manifest, which may lie above the project.
//!
//! pnpm renames a new lockfile over the old one, which needs the workspace's whole folder. So does uv 0.14, which can
//! therefore sync from a member but not add to it.

use std::fs;
use std::path::{Path, PathBuf};

use consort_common::LogError;

use crate::looks_like_install;

const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// The names that a tool uses in a workspace's folder.
#[derive(Debug, PartialEq)]
struct Layout {
    program: &'static str,
    manifest: &'static str,
    lockfile: &'static str,
    /// Holds what it builds or installs.
    output: &'static str,
}

const CARGO: Layout = Layout {
    program: "cargo",
    manifest: "Cargo.toml",
    lockfile: "Cargo.lock",
    output: "target",
};
const UV: Layout = Layout {
    program: "uv",
    manifest: "pyproject.toml",
    lockfile: "uv.lock",
    output: ".venv",
};
const NPM: Layout = Layout {
    program: "npm",
    manifest: "package.json",
    lockfile: "package-lock.json",
    output: "node_modules",
};

/// A workspace or a Cargo package that a project is a part of.
#[derive(Debug)]
pub struct OuterWorkspace {
    layout: &'static Layout,
    folder: PathBuf,
}

impl OuterWorkspace {
    /// Those whose tools would write outside `project`. Looks no further up than the top of the repository.
    pub fn around(project: &Path) -> Vec<Self> {
        let Some(top) = project.ancestors().position(consort_git::is_top) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for layout in [&CARGO, &UV, &NPM] {
            let mut folders: Vec<_> = project.ancestors().take(top + 1).collect();
            folders.retain(|folder| folder.join(layout.manifest).is_file());
            if folders.iter().any(|folder| *folder != project)
                && let Some(folder) = layout.workspace_among(&folders)
                && folder != project
            {
                let folder = folder.to_owned();
                found.push(Self { layout, folder });
            }
        }
        found
    }

    /// Creates what `command` is likely to need, and could not create in a read-only folder. If this fails, the tool
    /// says what is wrong.
    pub fn prepare_for(&self, command: &str) {
        if !command.contains(self.layout.program) {
            return;
        }
        let output = self.folder.join(self.layout.output);
        if *self.layout != CARGO {
            if looks_like_install(command) && output.symlink_metadata().is_err() {
                fs::create_dir(&output).log_error("create a workspace's folder of packages");
            }
            return;
        }
        if fs::create_dir(&output).is_ok() {
            fs::write(output.join("CACHEDIR.TAG"), CACHE_TAG).log_error("tag Cargo's build folder");
        }
        // Cargo takes an empty lockfile for a missing one.
        let lockfile = self.folder.join(self.layout.lockfile);
        if lockfile.symlink_metadata().is_err() {
            fs::File::create_new(&lockfile).log_error("create Cargo's lock file");
        }
    }

    /// The lockfile, if it exists and is no link.
    pub fn lockfile(&self) -> Option<PathBuf> {
        self.existing(self.layout.lockfile)
    }

    /// The lockfile and the folder of output, on the same terms.
    pub fn writable(&self) -> Vec<PathBuf> {
        let paths = [self.existing(self.layout.output), self.lockfile()];
        paths.into_iter().flatten().collect()
    }

    /// Links are left out, since a repository can point them anywhere.
    fn existing(&self, name: &str) -> Option<PathBuf> {
        let path = self.folder.join(name);
        let is_plain = path.symlink_metadata().is_ok_and(|it| !it.is_symlink());
        is_plain.then_some(path)
    }
}

impl Layout {
    /// Where the tool writes, given the folders with its manifest from the project upwards.
    fn workspace_among<'a>(&self, folders: &[&'a Path]) -> Option<&'a Path> {
        let mut outwards = folders.iter().copied();
        if *self == CARGO {
            let workspace = outwards.find(|folder| self.declares_workspace(folder));
            return workspace.or(folders.first().copied());
        }
        // A package with a lockfile of its own is no member. With none at all, another tool may manage the workspace.
        let locked = outwards.find(|folder| folder.join(self.lockfile).exists())?;
        self.declares_workspace(locked).then_some(locked)
    }

    fn declares_workspace(&self, folder: &Path) -> bool {
        let text = fs::read_to_string(folder.join(self.manifest)).unwrap_or_default();
        let text = text.trim_start_matches('\u{feff}');
        if *self == NPM {
            let manifest = serde_json::from_str::<serde_json::Value>(text);
            return manifest.is_ok_and(|it| it.get("workspaces").is_some());
        }
        let Ok(manifest) = text.parse::<toml::Table>() else {
            return false;
        };
        if *self == CARGO {
            return manifest.contains_key("workspace");
        }
        let uv = manifest.get("tool").and_then(|tool| tool.get("uv"));
        uv.is_some_and(|uv| uv.get("workspace").is_some())
    }
}
