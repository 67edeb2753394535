//! The installers, and the files that they read.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::paths::{file_name, parent};

/// A program that installs dependencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Installer {
    /// npm.
    Npm,
    /// pnpm.
    Pnpm,
    /// Yarn 1.
    YarnClassic,
    /// Yarn 2 and later.
    YarnBerry,
    /// Bun.
    Bun,
    /// uv, with its lockfile.
    Uv,
    /// Poetry.
    Poetry,
    /// pip or `uv pip`, with no lockfile.
    Pip,
    /// Cargo.
    Cargo,
    /// Go's modules.
    Go,
    /// Bundler.
    Bundler,
}

/// Installers of one ecosystem read the same manifests, so a folder has only one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ecosystem {
    Node,
    Python,
    Rust,
    Go,
    Ruby,
}

/// What a file is to its installer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Manifest,
    Lockfile,
    /// It can say where packages come from, or override their versions.
    Settings,
}

/// In order of preference, for a folder that has several.
pub(super) const LOCKFILES: [(&str, Installer); 11] = [
    ("pnpm-lock.yaml", Installer::Pnpm),
    ("yarn.lock", Installer::YarnClassic),
    ("bun.lock", Installer::Bun),
    ("bun.lockb", Installer::Bun),
    ("npm-shrinkwrap.json", Installer::Npm),
    ("package-lock.json", Installer::Npm),
    ("uv.lock", Installer::Uv),
    ("poetry.lock", Installer::Poetry),
    ("Cargo.lock", Installer::Cargo),
    ("go.sum", Installer::Go),
    ("Gemfile.lock", Installer::Bundler),
];

impl Installer {
    pub(super) fn ecosystem(self) -> Ecosystem {
        match self {
            Self::Npm | Self::Pnpm | Self::YarnClassic | Self::YarnBerry | Self::Bun => {
                Ecosystem::Node
            }
            Self::Uv | Self::Poetry | Self::Pip => Ecosystem::Python,
            Self::Cargo => Ecosystem::Rust,
            Self::Go => Ecosystem::Go,
            Self::Bundler => Ecosystem::Ruby,
        }
    }

    /// Variables for it in a copy. Packages must not be links into a cache, which a check could then write to.
    pub fn variables_in_copy(self) -> &'static [(&'static str, &'static str)] {
        match self {
            // With `CI`, pnpm asks no question.
            Self::Pnpm => &[
                ("npm_config_package_import_method", "clone-or-copy"),
                ("CI", "true"),
            ],
            Self::Uv | Self::Pip => &[("UV_LINK_MODE", "copy")],
            _ => &[],
        }
    }

    /// The command that makes the lockfile agree with the manifests.
    pub(super) fn lock_command(self) -> &'static str {
        match self {
            Self::Npm => "npm install",
            Self::Pnpm => "pnpm install --no-frozen-lockfile",
            Self::YarnClassic | Self::YarnBerry => "yarn install",
            Self::Bun => "bun install",
            Self::Uv => "uv sync",
            Self::Poetry => "poetry lock",
            Self::Pip => "pip install",
            Self::Cargo => "cargo fetch",
            Self::Go => "go mod tidy",
            Self::Bundler => "bundle install",
        }
    }
}

/// Whether an installer reads a file of this name.
pub fn is_dependency_file(path: &Path) -> bool {
    classify(path).is_some()
}

/// The manifests and lockfiles that an installer may write in `folder`, whether or not they exist.
pub fn files_of_installers(folder: &Path) -> Vec<PathBuf> {
    let manifests = [
        "package.json",
        "pyproject.toml",
        "Cargo.toml",
        "go.mod",
        "Gemfile",
    ];
    let lockfiles = LOCKFILES.iter().map(|(name, _)| *name);
    lockfiles
        .chain(manifests)
        .map(|name| folder.join(name))
        .collect()
}

pub(super) fn classify(path: &Path) -> Option<(Ecosystem, Role)> {
    if path.iter().any(|part| part == "node_modules") {
        return None;
    }
    let name = file_name(path);
    if let Some((_, installer)) = LOCKFILES.iter().find(|(lockfile, _)| *lockfile == name) {
        return Some((installer.ecosystem(), Role::Lockfile));
    }
    match name {
        "package.json" => Some((Ecosystem::Node, Role::Manifest)),
        "pnpm-workspace.yaml" | ".yarnrc.yml" | ".npmrc" => Some((Ecosystem::Node, Role::Settings)),
        "pyproject.toml" => Some((Ecosystem::Python, Role::Manifest)),
        "Cargo.toml" => Some((Ecosystem::Rust, Role::Manifest)),
        "go.mod" => Some((Ecosystem::Go, Role::Manifest)),
        "Gemfile" => Some((Ecosystem::Ruby, Role::Manifest)),
        _ if name.ends_with(".gemspec") => Some((Ecosystem::Ruby, Role::Manifest)),
        _ if is_requirements(path) => Some((Ecosystem::Python, Role::Manifest)),
        _ => None,
    }
}

pub(super) fn is_requirements(path: &Path) -> bool {
    let name = file_name(path);
    let is_named_so = name.contains("requirements") || file_name(parent(path)) == "requirements";
    is_named_so && name.ends_with(".txt")
}
