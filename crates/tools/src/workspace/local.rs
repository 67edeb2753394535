//! A workspace in this process: the project, the shell and the checkpoints that tools work with.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, Once, OnceLock},
};

use async_trait::async_trait;
use consort_common::LogError;
use consort_disk::State;
use consort_engine::{ToolError, ToolResult, lock};
use consort_exec::{JobId, Outcome, Shell, Status};
use consort_files::{Cancelled, Hidden, Project};
use consort_finder::Finder;
use consort_policy::{Access, Policy};
use consort_protocol::AgentId;
use consort_toolchains::OuterWorkspace;
use consort_undo::{Store, Turn, Watch};
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio_util::task::TaskTracker;

use super::{CallContext, Check, CheckOutcome, SetupCommand, Workspace, scripts};
use crate::{Jobs, ListedJob, files::failure, network::Registries};

/// The user's project or a copy of it, on this machine.
pub struct LocalWorkspace {
    /// The files.
    pub project: Project,
    /// The conversation's shell, at the user's project.
    pub shell: Arc<Shell>,
    /// What is hidden from walks and from the sandbox.
    pub policy: Arc<Policy>,
    /// The jobs of this and of the conversation's other workspaces in this process.
    pub jobs: Arc<Jobs>,
    /// Ranks the files.
    pub finder: Arc<Finder>,
    /// Counts the conversation's work ahead of need, which a process does not wait for before it exits.
    pub ahead: TaskTracker,
    /// Folders that every agent may write to, and whose files are nobody's work.
    scratch: Vec<PathBuf>,
    /// Runs the commands here, if the conversation's shell does not.
    own_shell: Option<LazyLock<Result<OwnShell, ToolError>, MakeShell>>,
    outer_workspaces: OnceLock<Vec<OuterWorkspace>>,
    /// `None` in a worker's tree, whose changes are recorded when they reach the user's files.
    checkpoints: Option<Arc<Checkpoints>>,
    pub(crate) registries: Arc<Registries>,
    /// Who last wrote each file.
    pub(crate) last_writers: Mutex<HashMap<PathBuf, AgentId>>,
}

/// Makes a workspace's shell when it is first needed. It may block for long.
pub type MakeShell = Box<dyn FnOnce() -> Result<OwnShell, ToolError> + Send>;

/// The shell of a workspace, with the folders outside the project that its commands need.
#[derive(Clone)]
pub struct OwnShell {
    /// Runs its commands.
    pub shell: Arc<Shell>,
    /// What sandboxed commands may always write to, even those of a read-only agent.
    pub writable: Vec<PathBuf>,
    /// What is writable whenever the project is, such as the repository around it.
    pub outer: Vec<PathBuf>,
}

struct Checkpoints {
    undo: Arc<Store>,
    turn: Mutex<Arc<Turn>>,
    warmed: Once,
    /// The checkpoints that stay open while a job may still write.
    job_watches: Mutex<HashMap<JobId, Watch>>,
}

/// What a call's blocking work on files needs.
pub(crate) struct Scope<'a> {
    pub workspace: &'a LocalWorkspace,
    pub project: &'a Project,
    pub call: &'a CallContext,
    /// The workspace's, with the consents of the call.
    pub policy: &'a Policy,
    pub hidden: Hidden<'a>,
    pub cancelled: Cancelled<'a>,
}

#[async_trait]
impl Workspace for LocalWorkspace {
    async fn call_tool(self: Arc<Self>, name: &str, input: Value, call: CallContext) -> ToolResult {
        let Some(tool) = crate::workspace_tool(name) else {
            return Err(format!("This workspace has no tool `{name}`.").into());
        };
        (tool.run)(input, self, call).await
    }

    async fn run_check(
        self: Arc<Self>,
        check: Check,
        call: CallContext,
    ) -> Result<CheckOutcome, ToolError> {
        scripts::run_check(&self, check, &call).await
    }

    async fn run_setup(
        self: Arc<Self>,
        command: SetupCommand,
        call: CallContext,
    ) -> Result<Outcome, ToolError> {
        scripts::run_setup(&self, command, &call).await
    }

    async fn close(&self) {
        LocalWorkspace::close(self).await;
    }
}

impl LocalWorkspace {
    /// For the user's project. Does no I/O.
    pub fn new(
        project: Project,
        shell: Shell,
        policy: Arc<Policy>,
        finder: Finder,
        scratch: Vec<PathBuf>,
        undo: Option<Arc<Store>>,
    ) -> Self {
        let checkpoints = undo.map(|undo| {
            Arc::new(Checkpoints {
                turn: Mutex::new(Arc::new(undo.turn("", ""))),
                undo,
                warmed: Once::new(),
                job_watches: Mutex::default(),
            })
        });
        Self {
            project,
            shell: Arc::new(shell),
            policy,
            jobs: Arc::default(),
            finder: Arc::new(finder),
            scratch,
            own_shell: None,
            ahead: TaskTracker::new(),
            outer_workspaces: OnceLock::new(),
            checkpoints,
            registries: Arc::default(),
            last_writers: Mutex::default(),
        }
    }

    /// The same project, jobs and checkpoints under another policy.
    pub fn with_policy(&self, policy: Arc<Policy>) -> Self {
        Self {
            project: self.project.clone(),
            shell: self.shell.clone(),
            policy,
            jobs: self.jobs.clone(),
            finder: self.finder.clone(),
            scratch: self.scratch.clone(),
            own_shell: None,
            ahead: self.ahead.clone(),
            outer_workspaces: OnceLock::new(),
            checkpoints: self.checkpoints.clone(),
            registries: self.registries.clone(),
            last_writers: Mutex::default(),
        }
    }

    /// A workspace with a shell of its own and no checkpoints, at the same project or at an isolated copy.
    pub fn with_own_shell(&self, project: Project, shell: MakeShell) -> Self {
        let is_copy = project.root() != self.project.root();
        let policy = if is_copy {
            Arc::new(self.policy.for_worktree(project.root().to_owned()))
        } else {
            self.policy.clone()
        };
        Self {
            finder: Arc::new(self.finder.for_project(project.clone())),
            project,
            own_shell: Some(LazyLock::new(shell)),
            checkpoints: None,
            ..self.with_policy(policy)
        }
    }

    /// From now on, changes are undone as part of the turn with this key.
    pub fn begin_turn(&self, key: &str, label: &str) {
        if let Some(checkpoints) = &self.checkpoints {
            let added_folders = self.policy.added_folders().to_vec();
            let turn = checkpoints.undo.turn(key, label);
            let turn = turn.covering(added_folders).running();
            *lock(&checkpoints.turn) = Arc::new(turn);
        }
    }

    /// The real paths of the files that edits have written.
    pub fn edited_files(&self) -> Vec<PathBuf> {
        lock(&self.last_writers).keys().cloned().collect()
    }

    /// The checkpoints of the current turn, if undo covers this workspace.
    pub fn turn(&self) -> Option<Arc<Turn>> {
        Some(lock(&self.checkpoints.as_ref()?.turn).clone())
    }

    /// Call this before a landing changes the real `path` between these two states. It checkpoints the change, and
    /// refuses one beneath unsaved work in the user's editor. It may block.
    pub fn before_landing(
        &self,
        path: &Path,
        [before, after]: [State<&[u8]>; 2],
    ) -> io::Result<()> {
        if self.project.has_unsaved_work(path) {
            let reason = "it has unsaved work in the editor; ask the user to save it";
            return Err(io::Error::other(reason));
        }
        match self.turn() {
            Some(turn) => turn.replace(path, before, after).map_err(io::Error::other),
            None => Ok(()),
        }
    }

    /// Lists a job that `agent` has been told is running, or notes that it has been told of the end.
    pub(crate) fn note_job(&self, outcome: &Outcome, agent: &AgentId) {
        let shell = self.used_shell().unwrap_or(&self.shell);
        let Some(id) = outcome.job else { return };
        let Ok(job) = shell.watch_job(id) else { return };
        if outcome.status == Status::Running {
            let is_in_leads_shell = self.own_shell.is_none() || agent.is_root();
            self.jobs.add(ListedJob::new(id, job, is_in_leads_shell));
        } else {
            self.jobs.note_end_seen(&job);
        }
    }

    /// Keeps a command's checkpoint open while it goes on as a job.
    pub(crate) fn keep_job_watch(&self, job: JobId, watch: Watch) {
        if let Some(checkpoints) = &self.checkpoints {
            lock(&checkpoints.job_watches).insert(job, watch);
        }
    }

    pub(crate) fn take_job_watch(&self, job: JobId) -> Option<Watch> {
        lock(&self.checkpoints.as_ref()?.job_watches).remove(&job)
    }

    /// The shell that runs commands here. It may block for long.
    pub fn runner(&self) -> Result<OwnShell, ToolError> {
        let mut own = match self.own_shell.as_deref() {
            Some(own) => own.clone()?,
            None => OwnShell {
                shell: self.shell.clone(),
                writable: Vec::new(),
                outer: self
                    .outer_workspaces()
                    .iter()
                    .flat_map(OuterWorkspace::writable)
                    .collect(),
            },
        };
        own.writable.extend(self.scratch.iter().cloned());
        Ok(own)
    }

    /// The package managers' workspaces above the user's project. With its own shell, this has its own writable folders.
    pub(crate) fn outer_workspaces(&self) -> &[OuterWorkspace] {
        if self.own_shell.is_some() {
            return &[];
        }
        let find = || OuterWorkspace::around(self.project.root());
        self.outer_workspaces.get_or_init(find)
    }

    /// Their lockfiles, which commands may write and checkpoints must therefore cover.
    pub(crate) fn outer_lockfiles(&self) -> impl Iterator<Item = PathBuf> {
        let workspaces = self.outer_workspaces().iter();
        workspaces.filter_map(OuterWorkspace::lockfile)
    }

    /// As [`runner`](Self::runner), but `None` if that shell has not been made, and so has run nothing.
    pub fn used_shell(&self) -> Option<&Shell> {
        let Some(lazy) = &self.own_shell else {
            return Some(&self.shell);
        };
        let own = LazyLock::get(lazy)?.as_ref().ok()?;
        Some(&own.shell)
    }

    /// Ends every process, and closes the checkpoints of jobs.
    pub async fn close(&self) {
        if let Some(shell) = self.used_shell() {
            shell.shutdown().await;
            self.keep_untold_put_back();
        }
        let Some(checkpoints) = &self.checkpoints else {
            return;
        };
        let watches = std::mem::take(&mut *lock(&checkpoints.job_watches));
        if !watches.is_empty() {
            let closing = spawn_blocking(|| drop(watches));
            closing.await.log_error("close the checkpoints of jobs");
        }
    }

    /// Whether listings and searches skip a path: the policy withholds it, or it is only the sandbox's placeholder.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        hides(&self.policy, path)
    }

    pub(crate) fn is_scratch(&self, path: &Path) -> bool {
        !path.starts_with(self.project.root())
            && self.scratch.iter().any(|folder| path.starts_with(folder))
    }

    /// Does `work` on a plain thread, because exit waits for the runtime's blocking tasks.
    pub fn work_ahead<T>(&self, work: impl FnOnce() -> T + Send + 'static) {
        let counted = self.ahead.token();
        std::thread::spawn(move || {
            work();
            drop(counted);
        });
    }

    /// Tests usually follow an edit, so the first snapshot is taken while the model thinks.
    pub(crate) fn expect_commands(&self) {
        if let Some(checkpoints) = &self.checkpoints {
            let undo = checkpoints.undo.clone();
            checkpoints
                .warmed
                .call_once(|| self.work_ahead(move || undo.warm()));
        }
    }

    /// The real path for one that an agent typed, which may be in the sandbox's `/tmp`.
    pub(crate) fn resolve(&self, typed: &str) -> Result<PathBuf, ToolError> {
        let real = self.project.resolve(typed).map_err(failure)?;
        let on_host = self.shell.host_path(&real);
        let added_folders = self.policy.added_folders();
        if on_host == real || added_folders.iter().any(|it| real.starts_with(it)) {
            return Ok(real);
        }
        self.project
            .resolve(&on_host.to_string_lossy())
            .map_err(failure)
    }

    /// As [`resolve`](Self::resolve). No path, or an empty one, means the project's root.
    pub(crate) fn resolve_or_root(&self, typed: Option<&str>) -> Result<PathBuf, ToolError> {
        self.resolve(typed.filter(|typed| !typed.is_empty()).unwrap_or("."))
    }

    /// As [`resolve_or_root`](Self::resolve_or_root), once the caller may read the path.
    pub(crate) async fn readable(
        &self,
        typed: Option<&str>,
        call: &CallContext,
    ) -> Result<PathBuf, ToolError> {
        let path = self.resolve_or_root(typed)?;
        call.permit(Access::Read(path.clone())).await?;
        Ok(path)
    }

    /// Runs a call's blocking work off the async threads.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        call: &CallContext,
        work: impl FnOnce(&Scope<'_>) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let workspace = self.clone();
        let call = call.clone();
        let task = spawn_blocking(move || {
            let consents = call.consents();
            let consenting;
            let policy = if consents.is_empty() {
                &*workspace.policy
            } else {
                consenting = workspace.policy.consenting(&consents);
                &consenting
            };
            work(&Scope {
                workspace: &workspace,
                project: &workspace.project,
                call: &call,
                policy,
                hidden: &|path: &Path| hides(policy, path),
                cancelled: &|| call.stop().is_cancelled(),
            })
        });
        task.await.unwrap_or_else(|_| Err(super::internal_error()))
    }
}

fn hides(policy: &Policy, path: &Path) -> bool {
    let is_dotted = path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    policy.hides(path) || (is_dotted && consort_exec::is_placeholder(path))
}
