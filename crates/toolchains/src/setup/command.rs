//! The command that carries out an [`Update`].
//!
//! A copy starts with the user's packages, so each command changes only what differs, and leaves tracked files alone.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    Files, Install, Installer, Update,
    install::has_node_packages,
    python,
    update::{declared_in, locked_in, node_requests},
};
use crate::paths::parent;

impl Update {
    /// The shell command to run in the install's folder, or in a copy of it. It may be empty.
    ///
    /// `top` is the user's repository. `None` if the packages lie outside it, where an install would reach the user's.
    /// To keep the command `offline`, also give it the variables of [`Offline`](super::Offline).
    pub fn command(&self, top: &Path, offline: bool) -> Option<String> {
        let (command, if_locked, if_offline) = match self.new.installer {
            Installer::Uv | Installer::Poetry | Installer::Pip => {
                return python::command(self, &top.join(&self.new.folder), offline);
            }
            Installer::Npm => ("npm install --no-save --no-audit", "", ""),
            Installer::Pnpm if self.new.lockfile().is_none() => {
                ("pnpm install --no-frozen-lockfile", "", "")
            }
            Installer::Pnpm => ("pnpm install", " --frozen-lockfile", ""),
            Installer::YarnClassic => ("yarn install", " --frozen-lockfile", " --offline"),
            Installer::YarnBerry => ("yarn install", " --immutable", ""),
            Installer::Bun => ("bun install --backend=copyfile", " --frozen-lockfile", ""),
            // `cargo fetch` also wants the packages of other platforms, which no build has put in the cache.
            Installer::Cargo if offline => ("cargo tree --workspace --depth 0", " --locked", ""),
            Installer::Cargo => ("cargo fetch", " --locked", ""),
            // Unlike `go mod download`, this needs only what the tests import, and holds go.sum to it.
            Installer::Go => ("go list -deps -test -f '{{/**/}}' ./...", "", ""),
            Installer::Bundler if self.new.lockfile().is_some() => {
                ("BUNDLE_FROZEN=true bundle install", "", " --local")
            }
            Installer::Bundler => ("bundle install", "", " --local"),
        };
        let mut command = command.to_owned();
        if self.new.lockfile().is_some() {
            command += if_locked;
        }
        if offline {
            command += if_offline;
        }
        Some(command)
    }

    /// The folders of dropped packages that the installer would leave in place, from the top of the repository.
    ///
    /// Bun never removes a package, and Yarn 1 not the last one. Both put back whatever is still needed.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        if !matches!(self.new.installer, Installer::Bun | Installer::YarnClassic) {
            return Vec::new();
        }
        let dropped = &node_names(&self.old) - &node_names(&self.new.files);
        let folders: BTreeSet<_> = self.new.manifests().map(|(path, _)| parent(path)).collect();
        let mut leftovers = Vec::new();
        for name in dropped.iter().filter(|name| is_package_name(name)) {
            leftovers.extend(folders.iter().map(|it| it.join("node_modules").join(name)));
        }
        leftovers
    }
}

impl Install {
    /// The shell command that installs everything in a copy with no packages, on a machine with no caches.
    ///
    /// `top` is the user's repository. `None` if a build fetches what it needs, if the user has never installed these
    /// packages, or if no file says what to install.
    pub fn command_from_scratch(&self, top: &Path) -> Option<String> {
        match self.installer {
            Installer::Cargo | Installer::Go | Installer::Pip => None,
            Installer::Uv if self.lockfile().is_some() => Some("uv sync --frozen".to_owned()),
            Installer::Uv => Some("uv sync".to_owned()),
            Installer::Poetry => {
                Some("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install".to_owned())
            }
            _ if self.is_installed(top) => Update::between(None, self, top)?.command(top, false),
            _ => None,
        }
    }

    fn is_installed(&self, top: &Path) -> bool {
        self.installer == Installer::Bundler || has_node_packages(&top.join(&self.folder))
    }
}

/// The packages that Node's manifests and text lockfiles name.
fn node_names(files: &Files) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for path in files.keys() {
        if path.ends_with("package.json") {
            let requests = node_requests(declared_in(files, path));
            names.extend(requests.into_iter().map(|(name, _)| name));
        } else if path.ends_with("yarn.lock") || path.ends_with("bun.lock") {
            for package in locked_in(files, path).keys() {
                // A scope begins with `@` too.
                if let Some((end, _)) = package.match_indices('@').find(|(at, _)| *at > 0) {
                    names.insert(package[..end].to_owned());
                }
            }
        }
    }
    names
}

fn is_package_name(name: &str) -> bool {
    let parts: Vec<_> = name.split('/').collect();
    let expected = if name.starts_with('@') { 2 } else { 1 };
    parts.len() == expected
        && parts
            .iter()
            .all(|it| !it.is_empty() && !it.starts_with('.'))
}

/// `text` as one word of a shell command.
pub fn quote(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    if !text.is_empty() && text.bytes().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
