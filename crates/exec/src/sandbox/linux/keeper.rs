//! The namespaces that a shell's commands share, held open by their process 1.
//!
//! That process is `cat`, reading a pipe from us. If we die it exits, and the kernel kills every sandboxed process.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, io};

use consort_common::lock;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::thread::ThreadNameSpaceType;

use super::helper::Helper;
use super::mounts::{self, MASK_BLANK, MASK_FILE, MASK_FOLDER};
use super::network::{self, Forwards};
use super::overlays::Overlays;
use super::privileges::Identity;
use crate::Settings;
use crate::process::linux::Launch;
use crate::process::vfork::{self, Failure, Step};
use crate::proxy::Proxy;

const NAMESPACES: libc::c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC;

/// What a command reads in place of a blanked file. It is a comment in each of their formats.
const BLANK_TEXT: &str = "# hidden by the consort sandbox\n";

const DEVICES: &[&CStr] = &[c"null", c"zero", c"full", c"random", c"urandom", c"tty"];
const DEVICE_LINKS: &[(&CStr, &CStr)] = &[
    (c"/dev/fd", c"/proc/self/fd"),
    (c"/dev/stdin", c"/proc/self/fd/0"),
    (c"/dev/stdout", c"/proc/self/fd/1"),
    (c"/dev/stderr", c"/proc/self/fd/2"),
    (c"/dev/ptmx", c"pts/ptmx"),
];

pub(super) struct Keeper {
    process: Helper,
    forwards: Mutex<Forwards>,
    /// Started with the first command that may use it.
    proxy: Mutex<Option<Proxy>>,
    pub overlays: Overlays,
}

impl Keeper {
    pub fn start(mut overlays: Overlays) -> io::Result<Self> {
        let identity = Identity::current()?;
        let spawn = |launch: &Launch| {
            vfork::run(NAMESPACES, &mut || {
                identity.map_to_itself()?;
                network::raise_loopback()?;
                mount(
                    c"proc",
                    c"/proc",
                    c"proc",
                    MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
                    None,
                )
                .step(c"mount a private /proc")?;
                build_dev().step(c"mount a private /dev")?;
                overlays.mount()?;
                launch.prepare()?;
                // SAFETY: the child has its own handlers. This survives exec, and makes the kernel reap orphans.
                unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
                launch.replace()
            })
        };
        let process = Helper::start("cat", [], spawn).map_err(|error| {
            io::Error::other(format!(
                "it needs unprivileged user namespaces and Linux 5.12 or later ({error})"
            ))
        })?;
        tracing::debug!(pid = %process.pid, "made the sandbox's namespaces");
        Ok(Self {
            process,
            forwards: Mutex::default(),
            proxy: Mutex::default(),
            overlays,
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.process.exits_within(Duration::ZERO)
    }

    /// Whether a command has left a process behind, which the kernel has then made the keeper's child.
    pub fn has_orphans(&self) -> bool {
        let children = fs::read(format!("/proc/{0}/task/{0}/children", self.process.pid));
        children.map_or_else(|_| self.is_alive(), |children| !children.is_empty())
    }

    /// Moves the calling child into the namespaces.
    pub fn join(&self) -> Result<(), Failure<'static>> {
        let namespaces = ThreadNameSpaceType::from_bits_retain(NAMESPACES as u32);
        rustix::thread::move_into_thread_name_spaces(self.process.pidfd.as_fd(), namespaces)
            .step(c"join the sandbox")
    }

    /// A socket on the sandbox's network, with which this process can listen or connect there.
    pub fn socket(&self, family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
        // A socket stays in the namespace in which it was made, so a child that shares our descriptors makes it.
        let mut socket = Err(Errno::CHILD);
        let child = vfork::run(libc::CLONE_FILES, &mut || {
            self.join()?;
            socket = socket_with(
                family,
                kind,
                SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
                None,
            );
            Ok(())
        })?;
        crate::process::wait(child, || {});
        Ok(socket?)
    }

    /// Lets commands reach these ports of the host's loopback, for as long as the keeper lives.
    pub fn forward(&self, ports: &[u16]) -> io::Result<()> {
        let mut forwards = lock(&self.forwards);
        for &port in ports {
            forwards.open(port, self)?;
        }
        Ok(())
    }

    /// Starts the proxy if it does not run yet, and hands it to `action`.
    pub fn with_proxy<T>(
        &self,
        settings: &Settings,
        action: impl FnOnce(&Proxy) -> T,
    ) -> io::Result<T> {
        let mut slot = lock(&self.proxy);
        let proxy = match &mut *slot {
            Some(proxy) => proxy,
            empty => {
                let [any_port, _] = network::loopback(0);
                empty.insert(Proxy::start(
                    network::listen_inside(self, any_port)?,
                    settings,
                )?)
            }
        };
        Ok(action(proxy))
    }

    /// Its folder in `/proc`, which has the tables of the sandbox's network.
    pub fn process_folder(&self) -> PathBuf {
        format!("/proc/{}", self.process.pid).into()
    }

    /// Kills every process in the namespaces.
    pub fn end(&self) {
        self.process.kill();
    }
}

/// Replaces `/dev` with one that has no disks and none of the user's terminals.
fn build_dev() -> rustix::io::Result<()> {
    let host = mounts::open_path(c"/dev")?;
    mount(c"tmpfs", c"/dev", c"tmpfs", MountFlags::NOSUID, c"mode=755")?;
    let dev = mounts::open_path(c"/dev")?;
    let create = |dir, name: &CStr, mode| {
        rustix::fs::openat(
            dir,
            name,
            OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC,
            Mode::from_raw_mode(mode),
        )
    };
    for &name in DEVICES {
        let device =
            rustix::fs::openat(&host, name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        mounts::attach(
            &mounts::copy_tree(&device)?,
            &create(dev.as_fd(), name, 0o666)?,
        )?;
    }
    for &(link, target) in DEVICE_LINKS {
        rustix::fs::symlink(target, link)?;
    }
    for (path, kind, options) in [
        (c"/dev/pts", c"devpts", c"ptmxmode=666"),
        (c"/dev/shm", c"tmpfs", c"mode=1777"),
    ] {
        rustix::fs::mkdir(path, Mode::RWXU)?;
        mount(kind, path, kind, MountFlags::NOSUID, options)?;
    }
    rustix::fs::mkdir(MASK_FOLDER, Mode::empty())?;
    // Some test runners stop at a dangling link. A path this short is converted on the stack.
    rustix::fs::mkdir(consort_common::placeholder::TARGET, Mode::RWXU)?;
    create(CWD, MASK_FILE, 0)?;
    rustix::io::write(create(CWD, MASK_BLANK, 0o400)?, BLANK_TEXT.as_bytes()).map(drop)
}
