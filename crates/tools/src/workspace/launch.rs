//! Running a command under a checkpoint, in a sandbox that lets it change only what that checkpoint can restore.
//!
//! An agent's commands, checks and set-up all start here, so that none of them can escape undo.

use std::{fmt::Display, path::PathBuf, sync::Arc};

use consort_engine::ToolError;
use consort_exec::{JobId, Network, Sandbox, Shell};
use consort_files::Change;
use consort_policy::{Confinement, Policy};
use consort_undo::{FileChange, Watch};

use super::{CallContext, LocalWorkspace, OwnShell, Scope};

/// A command that installs packages can change thousands of files, which no parent wants listed.
const CHANGED_FILES_KEPT: usize = 200;

/// The limits on the diffs that go with a command's result.
const FILES_SHOWN: usize = 20;
const DIFF_BYTES_SHOWN: usize = 64 << 10;

/// What a command has changed.
#[derive(Default)]
pub(crate) struct Edits {
    /// The first of the files.
    pub files: Vec<String>,
    /// The name and the diff of some of them, for people.
    pub diffs: Vec<(String, String)>,
    /// How many files changed in all.
    pub count: usize,
}

/// Why a command is run, which decides what messages call it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Command,
    Check,
    Setup,
}

impl Purpose {
    fn subject(self) -> &'static str {
        match self {
            Self::Command => "The command",
            Self::Check => "The check",
            Self::Setup => "The set-up command",
        }
    }

    pub fn did_not_run(self, cause: impl Display) -> ToolError {
        format!("{} did not run: {cause}", self.subject()).into()
    }

    /// Closes a command's checkpoint, or leaves it open if the command goes on as `job`.
    pub async fn finish(
        self,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
        watch: Option<Watch>,
        job: Option<JobId>,
    ) -> Result<Edits, ToolError> {
        let Some(watch) = watch else {
            return Ok(Edits::default());
        };
        let closing = workspace.blocking(call, move |scope| Ok(close(scope, watch, job)));
        let error = match closing.await? {
            Ok(changed) => return Ok(changed),
            Err(error) => error,
        };
        let culprit = match self {
            Self::Command => "a command",
            Self::Check => "a check",
            Self::Setup => "set-up",
        };
        call.notice(&format!("Undo may miss what {culprit} changed: {error}"));
        Ok(Edits::default())
    }
}

fn close(
    scope: &Scope<'_>,
    watch: Watch,
    job: Option<JobId>,
) -> Result<Edits, consort_undo::Error> {
    if let Some(job) = job {
        watch.detach()?;
        scope.workspace.keep_job_watch(job, watch);
        return Ok(Edits::default());
    }
    let (changed, contents) = watch.finish_with_contents(FILES_SHOWN)?;
    let kept = changed.iter().take(CHANGED_FILES_KEPT);
    Ok(Edits {
        files: kept.map(|path| scope.project.display(path)).collect(),
        diffs: diffs(scope, contents),
        count: changed.len(),
    })
}

fn diffs(scope: &Scope<'_>, contents: Vec<FileChange>) -> Vec<(String, String)> {
    let mut diffs = Vec::new();
    let mut room = DIFF_BYTES_SHOWN;
    for file in contents {
        if scope.workspace.policy.hides_from_diffs(&file.path) {
            continue;
        }
        let name = scope.project.display(&file.path);
        let diff = Change::new(file.path, file.before, file.after).diff(scope.project);
        if diff.text.len() <= room {
            room -= diff.text.len();
            diffs.push((name, diff.text));
        }
    }
    diffs
}

/// A command that has been permitted.
pub(crate) struct Launch {
    pub purpose: Purpose,
    pub confinement: Confinement,
    /// If not, it gets no checkpoint, and the sandbox holds it to reading the project.
    pub may_write: bool,
    /// The files that its text says that it writes.
    pub named_files: Vec<PathBuf>,
    /// Ports of the host that it may reach, besides those that rules allow.
    pub ports: Vec<u16>,
    /// Its way to other hosts, which it gets only if it may write to the project.
    pub network: Option<Network>,
    /// What it may change, although undo could not restore it.
    pub overwritable: Vec<PathBuf>,
    /// Folders outside the project that it may write to, besides the usual ones.
    pub also_writable: Vec<PathBuf>,
    /// The working trees whose git data it may write.
    pub git_writable: Vec<PathBuf>,
}

/// What a command is run with.
pub(crate) struct Ready {
    pub shell: Arc<Shell>,
    pub confinement: consort_exec::Confinement,
    /// For [`Purpose::finish`].
    pub watch: Option<Watch>,
    /// The files of a worker's tree that hold stand-ins for secrets.
    pub stand_ins: Vec<String>,
}

impl Launch {
    /// A command that may write to the project, and has no grants.
    pub fn new(purpose: Purpose, confinement: Confinement) -> Self {
        Self {
            purpose,
            confinement,
            may_write: true,
            named_files: Vec::new(),
            ports: Vec::new(),
            network: None,
            overwritable: Vec::new(),
            also_writable: Vec::new(),
            git_writable: Vec::new(),
        }
    }

    /// Takes the checkpoint, and works out the sandbox. It may block for long.
    pub fn prepare(self, scope: &Scope<'_>) -> Result<Ready, ToolError> {
        let watch = self.take_checkpoint(scope)?;
        let own = scope.workspace.runner()?;
        let stand_ins = crate::stand_ins::fill_tree(scope.workspace);
        let shell = own.shell.clone();
        let confinement = if self.confinement == Confinement::None {
            consort_exec::Confinement::None
        } else {
            consort_exec::Confinement::Sandbox(self.sandbox(
                scope.workspace,
                scope.policy,
                own,
                watch.as_ref(),
            ))
        };
        Ok(Ready {
            shell,
            confinement,
            watch,
            stand_ins,
        })
    }

    fn take_checkpoint(&self, scope: &Scope<'_>) -> Result<Option<Watch>, ToolError> {
        let Some(turn) = scope.workspace.turn() else {
            return Ok(None);
        };
        if !self.may_write {
            return Ok(None);
        }
        match turn.before_command_naming(&self.named_files) {
            Ok(mut watch) => {
                for lockfile in scope.workspace.outer_lockfiles() {
                    watch.cover_file(&lockfile);
                }
                Ok(Some(watch))
            }
            // Such a project never has a checkpoint, so the sandbox protects it until the user allows the change.
            Err(error @ consort_undo::Error::TooLarge(_)) => {
                scope.call.notice(&error.to_string());
                Ok(None)
            }
            Err(error) => {
                tracing::warn!(purpose = ?self.purpose, %error, "no checkpoint could be taken");
                let subject = self.purpose.subject();
                Err(format!(
                    "{subject} did not run, because no checkpoint could be taken for undo: {error}"
                )
                .into())
            }
        }
    }

    pub(super) fn sandbox(
        self,
        workspace: &LocalWorkspace,
        policy: &Policy,
        own: OwnShell,
        watch: Option<&Watch>,
    ) -> Sandbox {
        let mut unrecoverable = match watch {
            Some(watch) => watch.unrecoverable().to_vec(),
            None => workspace.whole_project(),
        };
        unrecoverable.retain(|path| {
            !self.overwritable.contains(path) && !workspace.policy.may_overwrite(path)
        });

        let paths = policy.sandbox_paths();
        let project_writable = matches!(self.confinement, Confinement::Project | Confinement::Git);
        let mut also_writable = own.writable;
        also_writable.retain(|path| path.exists());
        let mut host_ports = Vec::new();
        let mut network = None;
        if project_writable {
            network = self.network;
            for path in own.outer {
                // A file that is opened by itself cannot be replaced, so an open folder around it serves better.
                let is_open = paths.also_writable.iter().any(|it| path.starts_with(it));
                if !(is_open && path.is_file()) {
                    also_writable.push(path);
                }
            }
            also_writable.extend(paths.also_writable);
            host_ports = [paths.host_ports, self.ports].concat();
        }
        also_writable.extend(self.also_writable);
        // The policy has judged by this shell, and confines a command without it only if the user has agreed.
        let accepts_basic = workspace.shell.sandbox_support().is_err();
        let mut protected = paths.protected;
        // The policy leaves a missing one out to spare it a placeholder, and the basic sandbox needs none.
        let servers = workspace.project.root().join(".mcp.json");
        if accepts_basic && !servers.exists() {
            protected.push(servers);
        }
        Sandbox {
            project_writable,
            also_writable,
            protected,
            git_writable: self.git_writable,
            unrecoverable,
            hidden: paths.hidden,
            views: paths.views,
            host_ports,
            network,
            accepts_basic,
        }
    }
}
