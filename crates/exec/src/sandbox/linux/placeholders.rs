//! Occupies protected paths that do not exist, since a mount needs something to cover.
//!
//! A placeholder is an empty folder, which git ignores. For `.git` it is a link that dangles on the host, where
//! tools would otherwise take the project for a repository. Where git would read it as settings, it is a file.
//!
//! Removing one lifts the mounts on it in every namespace, so each shell that relies on a folder's placeholders
//! holds a shared lock on that folder, and removal takes the exclusive lock.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use consort_common::claim::lock_patiently;
use consort_common::{LogError, placeholder};
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::helper::Helper;
use crate::invocation::failed_to;
use crate::process::vfork;
use crate::sandbox::rules::{Access, Rules, has_placeholder_mode, is_placeholder, sets_nothing};

const JANITOR: &str = include_str!("janitor.sh");

#[derive(Default)]
pub(super) struct Placeholders {
    folders: BTreeMap<PathBuf, Folder>,
    /// Removes the `watched` paths if we die first.
    janitor: Option<Helper>,
    watched: BTreeSet<PathBuf>,
}

struct Folder {
    handle: File,
    /// Each placeholder, and whether we made it. Some file systems do not keep the mode that marks one.
    names: BTreeMap<OsString, bool>,
}

impl Placeholders {
    /// Moves each rule for a missing protected path to the first missing step of its path, and fills that in.
    pub fn fill_in(&mut self, rules: &mut Rules) -> io::Result<()> {
        let protected = rules.paths.keys().filter(|path| rules.is_protected(path));
        let protected: Vec<_> = protected.cloned().collect();
        let mut missing = Vec::new();
        for path in protected {
            // The mode alone decides, in one look: another shell may be removing and remaking a placeholder.
            let is_real_folder = |part: &Path| {
                part.symlink_metadata()
                    .is_ok_and(|it| it.is_dir() && !has_placeholder_mode(&it))
            };
            let parts = path
                .ancestors()
                .take_while(|part| rules.is_in_writable_folder(part));
            let Some(first) = parts
                .filter(|part| !is_real_folder(part))
                .last()
                .map(PathBuf::from)
            else {
                continue;
            };
            rules.paths.remove(&path);
            rules.paths.entry(first.clone()).or_insert(Access::Read);
            // Otherwise it is a file of the user's, which a mount can cover as it is.
            if first.is_dir() || !first.exists() || is_placeholder(&first) {
                missing.push(first);
            }
        }
        self.watch(&missing)?;
        for path in missing {
            let made = self.make(&path, rules.placeholder_files.get(&path).copied());
            if !made.map_err(failed_to("protect", &path))? {
                rules.paths.remove(&path);
            }
        }
        Ok(())
    }

    /// Gives `false` if the path cannot be created, by us or by a command.
    fn make(&mut self, path: &Path, content: Option<&str>) -> io::Result<bool> {
        let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let folder = match self.folders.entry(parent.into()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                entry.insert(Folder {
                    handle: rustix::fs::open(parent, flags, Mode::empty())?.into(),
                    names: BTreeMap::new(),
                })
            }
        };
        lock_shared(&folder.handle)?;
        let made = if name == ".git" {
            rustix::fs::symlinkat(placeholder::TARGET, &folder.handle, name)
        } else if let Some(content) = content {
            make_file(&folder.handle, name, content)
        } else {
            rustix::fs::mkdirat(&folder.handle, name, Mode::from_raw_mode(placeholder::MODE))
        };
        match made {
            Ok(()) | Err(Errno::EXIST) => {
                *folder.names.entry(name.into()).or_default() |= made.is_ok();
            }
            Err(Errno::ROFS) => return Ok(false),
            Err(Errno::ACCESS)
                if folder.handle.metadata()?.uid() != rustix::process::geteuid().as_raw() =>
            {
                return Ok(false);
            }
            Err(errno) => return Err(errno.into()),
        }
        Ok(true)
    }

    /// Has the janitor look after `paths` too, by starting another in its place.
    fn watch(&mut self, paths: &[PathBuf]) -> io::Result<()> {
        if paths.iter().all(|path| self.watched.contains(path)) {
            return Ok(());
        }
        let watched: BTreeSet<_> = self.watched.iter().chain(paths).cloned().collect();
        let arguments = ["-c", JANITOR, placeholder::TARGET]
            .map(OsStr::new)
            .into_iter();
        let arguments = arguments.chain(watched.iter().map(|path| path.as_os_str()));
        let janitor = Helper::start("sh", arguments, |launch| {
            vfork::run(0, &mut || launch.exec())
        })?;
        if let Some(earlier) = self.janitor.replace(janitor) {
            earlier.kill();
        }
        self.watched = watched;
        Ok(())
    }

    /// Gives up the placeholders, and removes those that no other shell relies on.
    pub fn remove(&mut self) {
        self.folders.retain(|path, folder| !folder.try_remove(path));
    }

    /// Leaves what another shell still relies on to the janitor, which waits for the lock.
    pub fn close(&mut self) {
        self.remove();
        let closed = std::mem::take(self);
        if closed.folders.is_empty()
            && let Some(janitor) = closed.janitor
        {
            janitor.kill();
        }
    }
}

impl Folder {
    /// Removes the placeholders in this folder at `path`. Returns false if another shell relies on them.
    fn try_remove(&mut self, path: &Path) -> bool {
        self.unlock();
        if self.handle.try_lock().is_err() {
            // The other shell may remove one, and the user may then make a folder of the same name.
            for is_ours in self.names.values_mut() {
                *is_ours = false;
            }
            return false;
        }
        for (name, is_ours) in &self.names {
            remove_one(&self.handle, &path.join(name), name, *is_ours);
        }
        self.unlock();
        true
    }

    fn unlock(&self) {
        self.handle
            .unlock()
            .log_error("unlock a folder of placeholders");
    }
}

/// The file appears with its content, because the user's own git may read it at any moment.
fn make_file(folder: &File, name: &OsStr, content: &str) -> Result<(), Errno> {
    let draft = format!("consort-{:016x}", fastrand::u64(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(placeholder::MODE & !0o111);
    let mut file = File::from(rustix::fs::openat(folder, &draft, flags, mode)?);
    let made = match file.write_all(content.as_bytes()) {
        Ok(()) => rustix::fs::renameat_with(folder, &draft, folder, name, RenameFlags::NOREPLACE),
        Err(error) => Err(Errno::from_io_error(&error).unwrap_or(Errno::IO)),
    };
    let made = match made {
        Ok(()) => return Ok(()),
        // NFS cannot rename without replacing.
        Err(Errno::INVAL) => rustix::fs::linkat(folder, &draft, folder, name, AtFlags::empty()),
        failure => failure,
    };
    rustix::fs::unlinkat(folder, &draft, AtFlags::empty())?;
    made
}

fn remove_one(folder: &File, path: &Path, name: &OsStr, is_ours: bool) {
    let Ok(found) = path.symlink_metadata() else {
        return;
    };
    let looks_unused = found.is_dir() || found.is_file() && sets_nothing(path, &found);
    if is_placeholder(path) || (is_ours && looks_unused && name != ".git") {
        let flags = if found.is_dir() {
            AtFlags::REMOVEDIR
        } else {
            AtFlags::empty()
        };
        if rustix::fs::unlinkat(folder, name, flags).is_ok() {
            return;
        }
    }
    if found.is_dir() && has_placeholder_mode(&found) {
        // The user has put something in it, so it is an ordinary folder now.
        let ordinary = fs::Permissions::from_mode(found.mode() & 0o6777);
        fs::set_permissions(path, ordinary).log_error("unmark a placeholder");
    }
}

/// Never blocks for long: anyone, a command included, can lock a folder.
fn lock_shared(folder: &File) -> io::Result<()> {
    if !lock_patiently(|| folder.try_lock_shared())? {
        return Err(io::Error::other("another program has locked its folder"));
    }
    Ok(())
}
