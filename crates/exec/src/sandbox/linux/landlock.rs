//! Landlock adds what a read-only mount lets through: writes to named pipes and connections to unix sockets.
//!
//! These are raw calls because the child may not allocate, and the rules must name its own mounts.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{
    SYS_landlock_add_rule, SYS_landlock_create_ruleset, SYS_landlock_restrict_self, syscall,
};
use rustix::fs::FileType;

use super::mounts::open_path;
use crate::process::vfork::{Failure, Step, check};

const WRITE_FILE: u64 = 1 << 1;
/// Removing and making entries of each kind, and moving them between folders.
const CHANGE_FOLDER: u64 = 0b11_1111_1111 << 4;
const TRUNCATE: u64 = 1 << 14;
const RESOLVE_UNIX: u64 = 1 << 16;
const ASK_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;

#[repr(C, packed)]
struct PathBeneath {
    allowed: u64,
    fd: i32,
}

pub(super) fn restrict_writes(writable: &[CString]) -> Result<(), Failure<'_>> {
    // SAFETY: asking for the version reads no memory.
    let handled = match unsafe { syscall(SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) }
    {
        // Version 1 would forbid every rename between folders.
        ..2 => return Ok(()),
        2 => WRITE_FILE | CHANGE_FOLDER,
        3..9 => WRITE_FILE | CHANGE_FOLDER | TRUNCATE,
        9.. => WRITE_FILE | CHANGE_FOLDER | TRUNCATE | RESOLVE_UNIX,
    };
    // SAFETY: the kernel accepts the first field of its attribute structure alone, and returns a new descriptor.
    let ruleset = unsafe {
        let fd = syscall(
            SYS_landlock_create_ruleset,
            &raw const handled,
            size_of::<u64>(),
            0,
        );
        OwnedFd::from_raw_fd(check(fd).step(c"make a Landlock ruleset")?)
    };
    for path in writable.iter().map(CString::as_c_str).chain([c"/dev"]) {
        allow(&ruleset, path, handled).step_on(c"add a Landlock rule for", path)?;
    }
    // SAFETY: this call takes no pointers.
    check(unsafe { syscall(SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
        .step(c"apply Landlock")
}

fn allow(ruleset: &OwnedFd, path: &CStr, handled: u64) -> rustix::io::Result<()> {
    let file = open_path(path)?;
    let is_folder = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_dir();
    let rule = PathBeneath {
        allowed: if is_folder {
            handled
        } else {
            handled & !CHANGE_FOLDER
        },
        fd: file.as_raw_fd(),
    };
    // SAFETY: `rule` has the kernel's layout.
    check(unsafe {
        syscall(
            SYS_landlock_add_rule,
            ruleset.as_raw_fd(),
            RULE_PATH_BENEATH,
            &raw const rule,
            0,
        )
    })
    .map(drop)
}
