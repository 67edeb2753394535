//! Installing with no network, from caches that may only be read.
//!
//! Installers write to their caches even when they only take from them: locks, compacted indexes, lists of projects.
//! So each gets a stand-in, with folders of its own as deep as it writes, and links to the user's files below that.

// A cache that only a tool's configuration file names is not found.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::{Install, Installer, python};
use crate::paths::{children, file_name, is_real_folder};

/// What an installer is told to keep it offline.
#[derive(Debug, Default)]
pub struct Offline {
    /// Variables for its command.
    pub variables: Vec<(&'static str, String)>,
    repointed: Vec<RepointedStore>,
}

/// A copy's record of its pnpm store, which names a stand-in while the command runs.
#[derive(Debug)]
struct RepointedStore {
    record: PathBuf,
    stand_in: String,
    store: String,
}

impl Offline {
    /// For commands that can write to the user's caches.
    pub fn new(installs: &[Install]) -> Self {
        let mut offline = Self::default();
        for install in installs {
            let (name, value) = match install.installer {
                Installer::Npm | Installer::Pnpm => ("npm_config_offline", "true"),
                Installer::YarnBerry => ("YARN_ENABLE_NETWORK", "0"),
                Installer::Uv | Installer::Pip => ("UV_OFFLINE", "1"),
                Installer::Cargo => ("CARGO_NET_OFFLINE", "true"),
                Installer::Go => ("GOPROXY", "off"),
                Installer::YarnClassic
                | Installer::Bun
                | Installer::Poetry
                | Installer::Bundler => {
                    continue;
                }
            };
            offline.set(name, value.to_owned());
        }
        offline
    }

    /// Makes stand-ins for the user's caches in the empty folder `private`. Call [`finish`](Self::finish) afterwards.
    ///
    /// `copy` is the top of the copy that the command runs in, and `env` is the user's environment.
    pub fn lend_caches(
        &mut self,
        installs: &[Install],
        copy: &Path,
        env: &[(OsString, OsString)],
        private: &Path,
    ) -> io::Result<()> {
        let user = UserFolders(env);
        for install in installs {
            match install.installer {
                Installer::Npm => {
                    let cache = user.named("npm_config_cache", user.home(".npm"));
                    self.lend("npm_config_cache", cache, private, npm_depth)?;
                }
                Installer::Pnpm => self.lend_pnpm_store(&copy.join(&install.folder), private)?,
                Installer::YarnClassic => {
                    let cache = user.named("YARN_CACHE_FOLDER", user.yarn_cache());
                    self.lend("YARN_CACHE_FOLDER", cache, private, |_| Some(1))?;
                }
                Installer::Bun => {
                    let usual = user.named("BUN_INSTALL", user.home(".bun"));
                    let usual = usual.map(|folder| folder.join("install/cache"));
                    let cache = user.named("BUN_INSTALL_CACHE_DIR", usual);
                    self.lend("BUN_INSTALL_CACHE_DIR", cache, private, bun_depth)?;
                }
                Installer::Uv | Installer::Pip => {
                    let cache = user.named("UV_CACHE_DIR", user.cache("uv"));
                    self.lend("UV_CACHE_DIR", cache.clone(), private, uv_depth)?;
                    if let Some(cache) = cache {
                        lend_uv_archives(install, copy, &cache, &private.join("UV_CACHE_DIR"))?;
                    }
                }
                // These only read their stores, or can do nothing without their registry.
                Installer::YarnBerry
                | Installer::Poetry
                | Installer::Cargo
                | Installer::Go
                | Installer::Bundler => {}
            }
        }
        Ok(())
    }

    /// Makes the copy name the user's caches again. The command's processes must have ended.
    pub fn finish(self) -> io::Result<()> {
        for repointed in &self.repointed {
            replace_in(&repointed.record, &repointed.stand_in, &repointed.store)?;
        }
        Ok(())
    }

    fn set(&mut self, name: &'static str, value: String) {
        self.variables.retain(|(earlier, _)| *earlier != name);
        self.variables.push((name, value));
    }

    /// `depth` says, for each entry of the cache, how many levels of folders are real. `None` leaves the entry out.
    fn lend(
        &mut self,
        variable: &'static str,
        cache: Option<PathBuf>,
        private: &Path,
        depth: fn(&str) -> Option<usize>,
    ) -> io::Result<()> {
        let stand_in = private.join(variable);
        fill(cache.as_deref(), &stand_in, depth)?;
        self.set(variable, stand_in.to_string_lossy().into_owned());
        Ok(())
    }

    /// pnpm records its store in `node_modules`, and starts from nothing if it is given another.
    fn lend_pnpm_store(&mut self, folder: &Path, private: &Path) -> io::Result<()> {
        let parent = private.join("pnpm");
        let parent_name = parent.to_string_lossy().into_owned();
        self.set("npm_config_store_dir", parent_name);
        let record = folder.join("node_modules/.modules.yaml");
        let text = fs::read_to_string(&record).unwrap_or_default();
        let Some(store) = pnpm_store(&text).filter(|store| store.starts_with('/')) else {
            return Ok(());
        };
        // The last folder is the version of the store's format, which pnpm adds by itself.
        let stand_in = parent.join(file_name(Path::new(store)));
        fill(Some(Path::new(store)), &stand_in, pnpm_depth)?;
        let stand_in = stand_in.to_string_lossy().into_owned();
        replace_in(&record, store, &stand_in)?;
        self.repointed.push(RepointedStore {
            record,
            stand_in,
            store: store.to_owned(),
        });
        Ok(())
    }
}

/// The `storeDir` of pnpm's `.modules.yaml`, which may be YAML or JSON.
fn pnpm_store(record: &str) -> Option<&str> {
    let is_padding = |letter: char| " \"',".contains(letter);
    for line in record.lines() {
        if let Some((key, value)) = line.split_once(':')
            && key.trim_matches(is_padding) == "storeDir"
        {
            return Some(value.trim_matches(is_padding));
        }
    }
    None
}

fn npm_depth(name: &str) -> Option<usize> {
    match name {
        "_cacache" => Some(usize::MAX),
        _ => None,
    }
}

fn pnpm_depth(name: &str) -> Option<usize> {
    match name {
        "files" | "index" => Some(1),
        _ => None,
    }
}

/// A scope, such as `@types`, is a folder of packages.
fn bun_depth(name: &str) -> Option<usize> {
    Some(usize::from(name.starts_with('@')))
}

fn uv_depth(name: &str) -> Option<usize> {
    match name.split('-').next() {
        Some("simple" | "wheels" | "flat") => Some(4),
        Some("sdists") => Some(5),
        _ => None,
    }
}

/// uv follows no link to a folder of unpacked files, and all of them are too many to mirror.
fn lend_uv_archives(
    install: &Install,
    copy: &Path,
    cache: &Path,
    stand_in: &Path,
) -> io::Result<()> {
    for bucket in children(cache) {
        if !file_name(&bucket).starts_with("archive-") {
            continue;
        }
        let target = stand_in.join(file_name(&bucket));
        fs::create_dir_all(&target)?;
        for archive in python::wheels_for(install, &copy.join(&install.folder), children(&bucket)) {
            if !target.join(file_name(&archive)).exists() {
                link_files(&archive, &target.join(file_name(&archive)))?;
            }
        }
    }
    Ok(())
}

fn link_files(source: &Path, target: &Path) -> io::Result<()> {
    if !is_real_folder(source) {
        return symlink(source, target);
    }
    fs::create_dir(target)?;
    for child in children(source) {
        link_files(&child, &target.join(child.file_name().unwrap_or_default()))?;
    }
    Ok(())
}

fn fill(cache: Option<&Path>, stand_in: &Path, depth: fn(&str) -> Option<usize>) -> io::Result<()> {
    if stand_in.exists() {
        return Ok(());
    }
    fs::create_dir_all(stand_in)?;
    for entry in cache.map(children).unwrap_or_default() {
        if let Some(depth) = depth(file_name(&entry)) {
            mirror(&entry, stand_in, depth)?;
        }
    }
    Ok(())
}

/// Gives the folder `parent` a counterpart of `source`.
fn mirror(source: &Path, parent: &Path, depth: usize) -> io::Result<()> {
    let name = file_name(source);
    // Locks and marks are opened for writing, and made again if they are missing.
    let is_its_own = name.ends_with(".lock") || name == "tmp" || name.starts_with('.');
    if is_its_own || name.is_empty() {
        return Ok(());
    }
    let target = parent.join(name);
    // npm's contents are half of its cache, and it only adds to them.
    let depth = if name == "content-v2" { 3 } else { depth };
    if depth == 0 || !is_real_folder(source) {
        return symlink(source, target);
    }
    fs::create_dir(&target)?;
    for child in children(source) {
        mirror(&child, &target, depth - 1)?;
    }
    Ok(())
}

/// Does nothing if a link is on the way, which a command may have left to lead us out of the copy.
fn replace_in(file: &Path, from: &str, to: &str) -> io::Result<()> {
    if !file.canonicalize().is_ok_and(|real| real == file) {
        return Ok(());
    }
    let text = fs::read_to_string(file)?.replace(from, to);
    fs::remove_file(file)?;
    fs::write(file, text)
}

/// Where the user's environment puts things.
struct UserFolders<'a>(&'a [(OsString, OsString)]);

impl UserFolders<'_> {
    fn named(&self, variable: &str, usual: Option<PathBuf>) -> Option<PathBuf> {
        let mut variables = self.0.iter().rev();
        let found = variables.find(|(name, _)| name.eq_ignore_ascii_case(variable));
        let folder = found.map(|(_, value)| PathBuf::from(value));
        folder.filter(|folder| folder.is_absolute()).or(usual)
    }

    fn home(&self, path: &str) -> Option<PathBuf> {
        Some(self.named("HOME", None)?.join(path))
    }

    fn cache(&self, name: &str) -> Option<PathBuf> {
        Some(
            self.named("XDG_CACHE_HOME", self.home(".cache"))?
                .join(name),
        )
    }

    fn yarn_cache(&self) -> Option<PathBuf> {
        let of_root = PathBuf::from("/usr/local/share/.cache/yarn");
        let places = [
            self.home("Library/Caches/Yarn"),
            self.cache("yarn"),
            Some(of_root),
        ];
        places.into_iter().flatten().find(|place| place.is_dir())
    }
}
