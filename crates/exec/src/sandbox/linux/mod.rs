//! Confines commands with namespaces, Landlock and seccomp.
//!
//! A [`Keeper`] holds the user, PID, network and IPC namespaces that a shell's commands share. Each command joins
//! them, builds its own view of the files from a [`Layout`], and gives up the means to change it. All of that happens
//! between `clone` and `exec`, from prepared data, so no helper program is needed.

// Run only on x86-64, on Linux 6.18 (Landlock 7); earlier versions of this code also ran on 7.3.
// The host's unix sockets are covered from the kernel's list as a command starts. One that is not
// on it stays reachable in a writable folder or beside a project in `/tmp`, and before Landlock 9
// anywhere but in the replaced `/tmp` and `/run`. Without Landlock, named pipes are writable too.

pub(super) mod basic;
mod direnv;
mod helper;
mod hidden_from_git;
mod host;
mod index;
mod keeper;
mod landlock;
mod layout;
mod mounts;
mod network;
mod overlays;
mod placeholders;
mod privileges;
mod publish;
mod resolver;
mod seccomp;
mod services;
mod views;

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use consort_common::lock;
use rustix::process::Pid;
use tokio::task::JoinSet;

use super::Plan;
use super::rules::{Access, Rules, real_path};
use crate::environment::{Program, search_path};
use crate::process::linux::{Launch, close_other_files_on_exec};
use crate::process::vfork::{self, Failure, Stack, Step};
use crate::process::{self, Mark, Stdio};
use crate::{Settings, proxy};
use hidden_from_git::{HiddenFromGit, remove_unused_marks};
use index::IndexCopies;
use keeper::Keeper;
use layout::Layout;
use mounts::Mounts;
use overlays::Overlays;
use placeholders::Placeholders;
use privileges::Identity;
pub(crate) use publish::{Publisher, ports_on_host};
use resolver::Resolver;
use views::ViewFiles;

pub(super) struct Backend {
    settings: Arc<Settings>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    keeper: Option<Arc<Keeper>>,
    /// Commands that are starting or whose shell runs.
    leases: usize,
    placeholders: Placeholders,
    /// The leases of commands that write git's data, and their placeholders, which do not wait for other commands to end.
    git_leases: usize,
    git_placeholders: Placeholders,
    indexes: IndexCopies,
    views: ViewFiles,
    /// The entries of the host's `/tmp` that commands have been shown.
    shown_in_tmp: BTreeSet<PathBuf>,
}

/// Keeps the placeholders in place while a command starts and runs.
pub(crate) struct Lease {
    backend: Arc<Backend>,
    resolver: Option<Resolver>,
    services: JoinSet<()>,
    writes_git_data: bool,
    hidden_from_git: Vec<HiddenFromGit>,
}

impl Lease {
    fn new(backend: &Arc<Backend>, rules: &Rules) -> io::Result<Self> {
        for repository in &rules.repositories {
            remove_unused_marks(&backend.settings, &repository.root, &repository.git_dir);
        }
        let mut hidden_from_git = Vec::new();
        for open in &rules.open_repositories {
            hidden_from_git.push(HiddenFromGit::new(open, rules, &backend.settings)?);
        }
        let writes_git_data = !rules.open_repositories.is_empty();
        let mut state = lock(&backend.state);
        state.leases += 1;
        state.git_leases += usize::from(writes_git_data);
        Ok(Self {
            backend: backend.clone(),
            writes_git_data,
            hidden_from_git,
            resolver: None,
            services: JoinSet::new(),
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.hidden_from_git.clear();
        let mut state = lock(&self.backend.state);
        state.leases -= 1;
        state.git_leases -= usize::from(self.writes_git_data);
        drop(state);
        self.backend.tidy();
    }
}

impl Backend {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            state: Mutex::default(),
        }
    }

    /// Takes every step of a real start but the last.
    pub fn probe(self: &Arc<Self>, plan: &Plan<'_>) -> io::Result<()> {
        let project = plan.rules.project.metadata()?;
        let is_anothers = project.uid() != 0 && project.mode() & 0o002 == 0;
        if is_anothers && rustix::process::geteuid().is_root() {
            return Err(io::Error::other(
                "root has no privileges in the sandbox, and another user owns the project",
            ));
        }
        let (keeper, mounts, _lease) = self.prepare(plan)?;
        match process::wait(start(&keeper, &mounts, None)?, || {}) {
            crate::Status::Exited(0) => Ok(()),
            status => Err(io::Error::other(format!(
                "a trial process ended with {status:?}"
            ))),
        }
    }

    pub fn spawn(
        self: &Arc<Self>,
        mut program: Program,
        plan: &Plan<'_>,
        stdio: Stdio,
        mark: Mark,
    ) -> io::Result<(Pid, Lease)> {
        let (keeper, mounts, mut lease) = self.prepare(plan)?;
        keeper.forward(&plan.sandbox.host_ports)?;
        if let Some(connections) = plan.connections {
            lease.services = services::hold(&keeper, connections, &plan.sandbox.host_ports);
        }
        proxy::hide_user_proxies(&mut program.variables);
        if let Some(connections) = plan.connections
            && lease.resolver.is_none()
        {
            let url = keeper.with_proxy(&self.settings, |proxy| proxy.register(connections))?;
            proxy::point_at_proxy(&mut program.variables, &url);
        }
        let launch = Launch::new(&program, stdio, Some(mark))?;
        let pid = start(&keeper, &mounts, Some(&launch))?;
        Ok((pid, lease))
    }

    pub fn publisher(&self, mark: Mark) -> Option<Publisher> {
        Some(Publisher::new(lock(&self.state).keeper.clone()?, mark))
    }

    fn prepare(self: &Arc<Self>, plan: &Plan<'_>) -> io::Result<(Arc<Keeper>, Mounts, Lease)> {
        let mut rules = plan.rules.clone();
        for socket in host::unix_sockets()? {
            rules.set(&socket, Access::Hidden);
        }
        let needed = needed_paths(&self.settings);

        let mut lease = Lease::new(self, &plan.rules)?;
        let mut state = lock(&self.state);
        let keeper = match state.keeper.take().filter(|keeper| keeper.is_alive()) {
            Some(keeper) => keeper,
            None => Arc::new(Keeper::start(Overlays::new(plan.stores, &rules)?)?),
        };
        state.keeper = Some(keeper.clone());
        let mut stores = Vec::new();
        for (store, c_path) in keeper.overlays.in_place() {
            stores.push(c_path.to_owned());
            if plan.sandbox.project_writable && rules.access(store) == Access::Read {
                rules.set(store, Access::Write);
            }
        }
        let views = state
            .views
            .prepare(&plan.sandbox.views, &mut rules, &self.settings)?;
        if lease.writes_git_data {
            state.git_placeholders.fill_in(&mut rules)?;
        } else {
            state.placeholders.fill_in(&mut rules)?;
        }
        let mut replaced = state.indexes.for_rules(&rules, &self.settings.state)?;
        replaced.extend(lease.hidden_from_git.iter().map(HiddenFromGit::replacement));
        lease.resolver = Resolver::for_plan(plan, &keeper, &self.settings);
        if let Some(resolver) = &lease.resolver {
            let file = state
                .views
                .file_with(&resolver.settings(), &self.settings.state)?;
            replaced.push((real_path(resolver::SETTINGS_FILE.as_ref()), file));
        }
        let mut layout = Layout::new(
            &rules,
            &real_path(&self.settings.scratch),
            &needed,
            replaced,
        )?;
        for (path, source) in views {
            layout.replace_mask(&path, source);
        }
        state
            .shown_in_tmp
            .extend(layout.shown_in_tmp.iter().cloned());
        drop(state);
        Ok((keeper, Mounts::new(&layout, stores)?, lease))
    }

    pub fn host_path(&self, path: &Path) -> PathBuf {
        let Ok(rest) = path.strip_prefix(layout::TMP) else {
            return path.into();
        };
        let Some(entry) = layout::entry_in_tmp(path) else {
            let is_replaced = path == Path::new(layout::TMP) && self.settings.project != path;
            return if is_replaced {
                self.settings.scratch.clone()
            } else {
                path.into()
            };
        };
        let is_shown = lock(&self.state).shown_in_tmp.contains(&entry)
            || self.settings.project == Path::new(layout::TMP)
            || needed_paths(&self.settings)
                .iter()
                .any(|needed| needed.starts_with(&entry));
        let in_scratch = self.settings.scratch.join(rest);
        if is_shown || (path.exists() && !in_scratch.exists()) {
            path.into()
        } else {
            in_scratch
        }
    }

    pub fn host_listeners(&self) -> Vec<u16> {
        host::listening_ports()
    }

    pub fn tidy(&self) {
        let mut state = lock(&self.state);
        let has_orphans = || state.keeper.as_ref().is_some_and(|it| it.has_orphans());
        if state.git_leases > 0 || has_orphans() {
            return;
        }
        state.git_placeholders.remove();
        if state.leases == 0 {
            state.placeholders.remove();
            state.indexes.remove_outdated();
        }
    }

    pub fn close(&self) {
        // The lock is not held while it ends, because the keeper cannot exit until every command is reaped.
        let keeper = lock(&self.state).keeper.take();
        if let Some(keeper) = keeper {
            keeper.end();
        }
        let mut state = lock(&self.state);
        if state.leases == 0 && state.keeper.is_none() {
            // Each set would take the other's lock for that of another shell.
            state.git_placeholders.remove();
            state.placeholders.close();
            state.git_placeholders.close();
            state.indexes = IndexCopies::default();
            state.views = ViewFiles::default();
        }
    }
}

/// What must be visible even if it lies in `/tmp` or `/run`.
fn needed_paths(settings: &Settings) -> Vec<PathBuf> {
    let Settings {
        env,
        project,
        scratch,
        cache,
        home,
        ..
    } = settings;
    let mut paths: Vec<_> = search_path(&env.iter().cloned().collect()).collect();
    paths.extend([project, scratch, cache].into_iter().chain(home).cloned());
    paths
}

/// Takes from the calling child, and all that it starts, the means to change its view of the files or to get past it.
fn restrict<'a>(writable: &'a [CString], filter: &seccomp::Filter) -> Result<(), Failure<'a>> {
    rustix::thread::set_no_new_privs(true).step(c"forbid new privileges")?;
    landlock::restrict_writes(writable)?;
    privileges::drop_capabilities()?;
    close_other_files_on_exec().step(c"close inherited files")?;
    filter.install()
}

/// Starts a confined child of ours, which runs `launch` if there is one.
fn start(keeper: &Keeper, mounts: &Mounts, launch: Option<&Launch>) -> io::Result<Pid> {
    let identity = Identity::current()?;
    let filter = seccomp::Filter::new()?;
    let mut confine = || {
        mounts.apply()?;
        // In a user namespace of its own, a command cannot use another's view of the files by way of /proc.
        identity.enter_new_user_namespace()?;
        restrict(mounts.writable(), &filter)?;
        launch.map_or(Ok(()), Launch::exec)
    };

    // Joining a PID namespace moves only later children into it, so a go-between starts the command as our child.
    let mut stack = Stack::new();
    let mut started = None;
    let go_between = vfork::run(0, &mut || {
        keeper.join()?;
        started = Some(vfork::start(
            libc::CLONE_PARENT | libc::CLONE_NEWNS,
            &mut stack,
            &mut confine,
        )?);
        Ok(())
    })?;
    process::wait(go_between, || {});
    vfork::reap_if_failed(
        started.ok_or_else(|| io::Error::other("the sandbox's start was killed"))?,
    )
}
