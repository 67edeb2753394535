//! Who a sandboxed process is: the same user and group, with no capabilities.

use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

use crate::process::vfork::{Failure, Step, check};

pub(super) struct Identity {
    /// The host's, since the sandbox's is read-only.
    proc: OwnedFd,
    uid_map: String,
    gid_map: String,
}

impl Identity {
    pub fn current() -> io::Result<Self> {
        let to_itself = |id: u32| format!("{id} {id} 1");
        Ok(Self {
            proc: super::mounts::open_path(c"/proc")?,
            uid_map: to_itself(rustix::process::geteuid().as_raw()),
            gid_map: to_itself(rustix::process::getegid().as_raw()),
        })
    }

    pub fn enter_new_user_namespace(&self) -> Result<(), Failure<'static>> {
        // SAFETY: the descriptor table is not among the things unshared.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER) }
            .step(c"make a user namespace")?;
        self.map_to_itself()
    }

    /// Gives the calling child its ids in the user namespace that it has just made.
    pub fn map_to_itself(&self) -> Result<(), Failure<'static>> {
        let write = |file: &'static CStr, text: &str| {
            rustix::fs::openat(
                &self.proc,
                file,
                OFlags::WRONLY | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .and_then(|file| rustix::io::write(file, text.as_bytes()))
            .step_on(c"write, in /proc,", file)
        };
        write(c"self/setgroups", "deny")?;
        write(c"self/uid_map", &self.uid_map)?;
        write(c"self/gid_map", &self.gid_map).map(drop)
    }
}

/// Empties the bounding set too, or root would regain its capabilities at exec.
pub(super) fn drop_capabilities() -> Result<(), Failure<'static>> {
    for capability in 0..64 as libc::c_ulong {
        // SAFETY: this call takes no pointers.
        match check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) }) {
            Err(rustix::io::Errno::INVAL) if capability > 0 => break,
            result => result.step(c"drop capabilities")?,
        };
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    rustix::thread::set_capabilities(None, sets).step(c"drop capabilities")
}
