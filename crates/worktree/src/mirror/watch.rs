//! Which files are opened and which folders are listed, by any process, as the kernel reports it.

use std::collections::HashSet;
use std::path::PathBuf;

pub(super) use platform::Watch;

/// Paths start at the top.
#[derive(Default)]
pub(super) struct Seen {
    pub opened: HashSet<PathBuf>,
    pub listed: HashSet<PathBuf>,
}

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::Seen;

    pub struct Watch {
        events: OwnedFd,
        folders: HashMap<i32, PathBuf>,
    }

    impl Watch {
        /// Watches the entries of these `folders` of `top`.
        pub fn start(top: &Path, folders: Vec<PathBuf>) -> io::Result<Self> {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            let mut watched = HashMap::new();
            for folder in folders {
                let flags = WatchFlags::OPEN | WatchFlags::ACCESS;
                let id = inotify::add_watch(&events, top.join(&folder), flags)?;
                watched.insert(id, folder);
            }
            Ok(Self {
                events,
                folders: watched,
            })
        }

        /// What has happened since the file `mark` was opened. Fails if anything may have been missed.
        pub fn finish(self, mark: &Path) -> io::Result<Seen> {
            let mut seen = Seen::default();
            let mut has_begun = false;
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut reader = inotify::Reader::new(&self.events, &mut buffer);
            loop {
                let event = match reader.next() {
                    Err(Errno::AGAIN) if has_begun => return Ok(seen),
                    Err(Errno::AGAIN) => return Err(io::Error::other("nothing was reported")),
                    event => event?,
                };
                let flags = event.events();
                let Some(folder) = self.folders.get(&event.wd()) else {
                    return Err(io::Error::other("there were too many events"));
                };
                match event.file_name() {
                    Some(name) if !flags.contains(ReadFlags::ISDIR) => {
                        let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                        if !has_begun && path == mark {
                            has_begun = true;
                            seen = Seen::default();
                        }
                        seen.opened.insert(path);
                    }
                    None if flags.contains(ReadFlags::ACCESS) => {
                        seen.listed.insert(folder.clone());
                    }
                    _ => {}
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::path::{Path, PathBuf};

    use super::Seen;

    pub enum Watch {}

    impl Watch {
        pub fn start(_: &Path, _: Vec<PathBuf>) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn finish(self, _: &Path) -> io::Result<Seen> {
            match self {}
        }
    }
}
