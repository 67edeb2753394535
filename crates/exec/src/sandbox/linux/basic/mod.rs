//! The basic sandbox, for systems without user namespaces. `docs/reference/basic-sandbox.md` says what it lacks.
//!
//! Landlock confines files, signals and access to other processes. It judges TCP only by port and unix sockets hardly
//! at all, so seccomp hands each connection to a [`supervisor`]. Landlock cannot close a path inside a writable folder
//! either, so a [`Guard`] puts such paths back afterwards.

// The tests take user namespaces and `pidfd_getfd` away with seccomp. Nothing has run under Yama.
// To try this sandbox by hand on a machine that has user namespaces:
//   unshare --user --map-current-user --keep-caps \
//     sh -c 'echo 0 >/proc/sys/user/max_user_namespaces && exec bash'

mod approved;
mod filter;
mod guard;
mod lacks;
mod paths;
mod ruleset;
mod snapshot;
mod sockets;
mod stores;
mod supervisor;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, Once, OnceLock};

use consort_common::{LogError, lock};
use rustix::process::{Pid, PidfdGetfdFlags};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::helper::Helper;
use crate::connections::Connections;
use crate::environment::Program;
use crate::process::linux::Launch;
use crate::process::vfork::{self, Step, check};
use crate::process::{self, Mark, Stdio};
use crate::proxy::{self, Proxy};
use crate::sandbox::Plan;
use crate::sandbox::packages::Packages;
use crate::sandbox::rules::Rules;
use crate::{BasicSandbox, PutBack, Settings};
use guard::Guard;
pub(crate) use guard::Lease;
use paths::Paths;
use ruleset::Ruleset;
pub(crate) use sockets::Publisher;
use sockets::Sockets;
use supervisor::Supervisor;

pub(in crate::sandbox) struct Basic {
    settings: Arc<Settings>,
    /// Set by the probe.
    kernel: OnceLock<Kernel>,
    sockets: Arc<Sockets>,
    guard: Arc<Guard>,
    /// Started with the first command that may use it.
    proxy: Mutex<Option<(Proxy, SocketAddr)>>,
    stores_seeded: Once,
}

/// What this system lets the sandbox do.
#[derive(Clone, Copy)]
struct Kernel {
    landlock_version: u32,
    /// Whether we can borrow a command's socket. Docker's default profile forbids it.
    lends_sockets: bool,
}

impl Basic {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            guard: Arc::new(Guard::new(&settings)),
            settings,
            kernel: OnceLock::new(),
            sockets: Arc::default(),
            proxy: Mutex::default(),
            stores_seeded: Once::new(),
        }
    }

    /// Confines a trial process, and finds out how closely it can be supervised.
    pub fn probe(&self, plan: &Plan<'_>) -> io::Result<BasicSandbox> {
        let landlock_version = ruleset::version()?;
        let paths = Paths::new(&plan.rules, &self.settings);
        paths.check_project()?;
        let trial = Helper::start("cat", [], |launch| {
            Ok(start(&paths, landlock_version, launch)?.0)
        })?;
        let memory = File::open(format!("/proc/{}/mem", trial.pid));
        let input = rustix::process::pidfd_getfd(&trial.pidfd, 0, PidfdGetfdFlags::empty());
        trial.kill();
        memory.map_err(|error| {
            io::Error::other(format!(
                "consort may not inspect its own commands, as under kernel.yama.ptrace_scope 2 or 3 ({error})"
            ))
        })?;
        let kernel = *self.kernel.get_or_init(|| Kernel {
            landlock_version,
            lends_sockets: input.is_ok(),
        });
        Ok(BasicSandbox {
            lacks: lacks::on(kernel),
        })
    }

    pub fn spawn(
        &self,
        mut program: Program,
        plan: &Plan<'_>,
        packages: &Packages,
        stdio: Stdio,
        mark: Mark,
    ) -> io::Result<(Pid, Lease)> {
        let kernel = *self.kernel.get().ok_or(io::ErrorKind::Unsupported)?;
        let mut paths = Paths::new(&plan.rules, &self.settings);
        for file in stores::plain_yarn_settings(&self.settings) {
            paths.show_blank(&file);
        }
        let seeding = stores::adapt(&mut program, &self.settings, plan.sandbox, packages);
        if let Some(seeding) = seeding {
            self.stores_seeded.call_once(|| {
                run_quietly(&seeding, &paths, kernel, mark).log_error("fill the stand-in stores");
            });
        }
        self.sockets.grant(&plan.sandbox.host_ports);
        proxy::hide_user_proxies(&mut program.variables);
        let mut proxy_address = None;
        if let Some(connections) = plan.connections {
            let (url, address) = self.proxy_for(connections)?;
            proxy::point_at_proxy(&mut program.variables, &url);
            proxy_address = Some(address);
        }

        let launch = Launch::new(&program, stdio, Some(mark))?;
        let command = program.arguments.last().map(|it| it.to_string_lossy());
        let lease = self
            .guard
            .watch(paths.guarded(), command.unwrap_or_default().into_owned());
        let (pid, listener) = start(&paths, kernel.landlock_version, &launch)?;
        let listener = Arc::new(listener);
        lease.follow(listener.clone());
        let supervisor = Supervisor {
            listener,
            mark,
            lends_sockets: kernel.lends_sockets,
            rules: paths.enforced,
            proxy_address,
            sockets: self.sockets.clone(),
            gate: plan
                .connections
                .map(|it| (Arc::downgrade(it), tokio::runtime::Handle::current())),
        };
        let guard = self.guard.clone();
        // Without a supervisor the command's connections would wait for ever.
        if let Err(error) = supervisor.start(move || guard.put_back()) {
            rustix::process::kill_process_group(pid, rustix::process::Signal::KILL).ok();
            process::wait(pid, || {});
            return Err(error);
        }
        Ok((pid, lease))
    }

    /// The proxy's URL for one command, and its address. Its passwords keep the host's other programs out.
    fn proxy_for(&self, connections: &Arc<Connections>) -> io::Result<(String, SocketAddr)> {
        let mut slot = lock(&self.proxy);
        let (proxy, address) = match &mut *slot {
            Some(started) => started,
            empty => {
                let socket = tokio::net::TcpSocket::new_v4()?;
                socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
                let address = socket.local_addr()?;
                let proxy = Proxy::start(socket.listen(1024)?, &self.settings)?;
                empty.insert((proxy, address))
            }
        };
        Ok((proxy.register(connections), *address))
    }

    /// Whether commands have been found to need this sandbox, and can have it.
    pub fn is_in_use(&self) -> bool {
        self.kernel.get().is_some()
    }

    /// The part of `rules` that the kernel enforces here.
    pub fn enforced(&self, rules: &Rules) -> Rules {
        Paths::new(rules, &self.settings).enforced
    }

    pub fn publisher(&self, mark: Mark) -> Publisher {
        Publisher::new(self.sockets.clone(), mark)
    }

    pub fn foreign_listeners(&self) -> Vec<u16> {
        self.sockets.foreign_ports()
    }

    pub fn put_back(&self) {
        self.guard.put_back();
    }

    pub fn take_put_back(&self) -> Vec<PutBack> {
        self.guard.take_reports()
    }

    pub fn close(&self) {
        self.guard.put_back();
        self.sockets.revoke_grants();
        *lock(&self.proxy) = None;
    }
}

/// Runs a program of ours to its end, confined and with no connections.
fn run_quietly(program: &Program, paths: &Paths, kernel: Kernel, mark: Mark) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let stdio = [
        null.try_clone()?.into(),
        null.try_clone()?.into(),
        null.into(),
    ];
    let launch = Launch::new(program, stdio, Some(mark))?;
    // Once the listener is closed, the calls that it would have judged fail.
    let (pid, _) = start(paths, kernel.landlock_version, &launch)?;
    process::wait(pid, || {});
    Ok(())
}

/// Starts a confined child. Also returns the descriptor on which its supervised calls arrive.
fn start(paths: &Paths, landlock_version: u32, launch: &Launch) -> io::Result<(Pid, OwnedFd)> {
    let ruleset = Ruleset::new(&paths.enforced, landlock_version)?;
    let filter = filter::new(landlock_version)?;
    let capabilities = capabilities_for(&paths.enforced.project)?;
    let mut listener = None;
    // The child shares our descriptors until it has made the listener, which is how we come to hold that.
    let pid = vfork::run(libc::CLONE_FILES, &mut || {
        // This also keeps root from regaining its capabilities at exec.
        rustix::thread::set_no_new_privs(true).step(c"forbid new privileges")?;
        rustix::thread::set_capabilities(None, capabilities).step(c"drop capabilities")?;
        super::landlock::restrict_self(ruleset.as_fd())?;
        listener = Some(filter.install_with_listener()?);
        stop_sharing_files().step(c"close inherited files")?;
        launch.exec()
    })?;
    let listener = listener.ok_or_else(|| io::Error::other("the sandbox's start was killed"))?;
    Ok((pid, listener))
}

/// Container profiles forbid `unshare`, but this call can do the same.
fn stop_sharing_files() -> rustix::io::Result<()> {
    let flags = libc::CLOSE_RANGE_UNSHARE | libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: this copies the calling child's table of descriptors, and sets a flag on the copies.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags) }).map(drop)
}

/// None, except for root in another user's project, as is usual in containers. Landlock binds root all the same.
fn capabilities_for(project: &Path) -> io::Result<CapabilitySets> {
    let mut kept = CapabilitySet::empty();
    if rustix::process::geteuid().is_root() && project.metadata()?.uid() != 0 {
        let held = rustix::thread::capabilities(None)?.permitted;
        kept = held & (CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER);
    }
    Ok(CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sandbox;

    /// A newer kernel treats a ruleset of an older version as the older kernel did.
    #[test]
    fn under_landlock_2_no_file_outside_can_be_emptied() {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let root = folder.path().canonicalize().unwrap();
        let settings = Settings {
            env: vec![("PATH".into(), "/usr/bin:/bin".into())],
            project: root.join("project"),
            scratch: root.join("scratch"),
            state: root.join("state"),
            cache: root.join("cache"),
            home: None,
        };
        std::fs::create_dir(&settings.project).unwrap();
        std::fs::write(root.join("outside"), "kept").unwrap();
        let sandbox = Sandbox {
            project_writable: true,
            ..Sandbox::default()
        };
        let paths = Paths::new(&Rules::new(&settings, &sandbox), &settings);
        let script = "perl -MFcntl -e 'truncate(q(../outside), 0); sysopen(F, q(../outside), O_RDONLY | O_TRUNC)'; \
                      echo long >inside; echo a >inside";
        let mut program = Program::shell(&settings);
        program.arguments.extend(["-c".into(), script.into()]);
        let kernel = Kernel {
            landlock_version: 2,
            lends_sockets: true,
        };

        run_quietly(&program, &paths, kernel, Mark::new(Mark::random_tag(), 1)).unwrap();

        let read = |name| std::fs::read_to_string(root.join(name)).unwrap();
        assert_eq!(read("outside"), "kept");
        assert_eq!(read("project/inside"), "a\n");
        assert!(lacks::on(kernel).concat().contains("can signal"));
    }
}
