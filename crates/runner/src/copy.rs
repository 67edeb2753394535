//! Some files of the lead's, on which commands are run in whichever pod can be had.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use consort_common::lock;
use consort_exec::Outcome;
use consort_policy::Confinement;
use consort_worktree::{Hidden, Snapshot, Tree, Worktrees};

use crate::{
    Caller, Command, Error, Lease, Ran, Role, Runner, Variables,
    pool::{Class, Pool, Tenant},
};

/// How many pods in a row may be lost before that is an error.
const ATTEMPTS: usize = 3;

/// Where a copy's files are with the lead.
#[derive(Clone)]
pub enum Files {
    /// In a worker's tree, as it is at each command.
    Tree(Tree),
    /// In the project's own folder, as it is at each command.
    Project,
    /// In a snapshot.
    Snapshot(Snapshot),
}

/// The command that prepares a pod for some files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    /// Bash source text, for the project's root.
    pub script: String,
    /// How it is confined, on a runner that uses consort's sandbox.
    pub confinement: Confinement,
    /// How long it may take.
    pub timeout: Duration,
    /// Whether the caller must [approve](Caller::approve_setup) it first.
    pub needs_approval: bool,
    /// Stands for the files' dependencies. A pod is set up again when they change.
    pub dependencies: u64,
}

/// A set-up command that did not succeed.
#[derive(Clone, Debug)]
pub struct FailedSetup {
    /// Its text.
    pub script: String,
    /// How it ended. It has the status `Running` if it ran out of time.
    pub outcome: Outcome,
}

/// Works out the [`Setup`] for a snapshot. It may block.
pub type FindSetup = Arc<dyn Fn(&Snapshot) -> Result<Option<Setup>, Error> + Send + Sync>;

/// What a [`RemoteCopy`] is made from.
pub struct CopySettings {
    /// The project.
    pub trees: Worktrees,
    /// Which of its files.
    pub files: Files,
    /// What they are for.
    pub role: Role,
    /// Picks the files that must not travel, by their absolute paths in the project.
    pub secret: Hidden,
    /// Prepares each pod.
    pub setup: Option<FindSetup>,
    /// Variables for its commands, besides the runner's.
    pub env: Variables,
    /// An image in place of the runner's.
    pub image: Option<String>,
    /// The folder in which that image has the project already. The files take the place of those there.
    pub folder_in_image: Option<PathBuf>,
}

impl CopySettings {
    /// With no set-up, and no secrets but those that `trees` hides.
    pub fn new(trees: Worktrees, files: Files, role: Role) -> Self {
        Self {
            trees,
            files,
            role,
            secret: Arc::new(|_| false),
            setup: None,
            env: Vec::new(),
            image: None,
            folder_in_image: None,
        }
    }
}

/// Some files of the lead's, on which commands can be run in a pod. Dropping it [releases](Self::release) that pod.
pub struct RemoteCopy {
    pub(crate) pool: Arc<Pool>,
    pub(crate) source: Arc<Source>,
    pub(crate) owner: u64,
    pub(crate) class: Class,
    /// It is held while a pod is sought, so that calls side by side get the same one. True once there has been one.
    has_had_pod: tokio::sync::Mutex<bool>,
    /// Files that the lead has copies of: each with its path here, and its path in the pod.
    pub(crate) aliases: Mutex<Vec<(String, String)>>,
}

/// The lead's side of a copy. Its methods block.
pub(crate) struct Source {
    pub settings: CopySettings,
    /// The project's folder as the first command found it.
    first_snapshot: OnceLock<Snapshot>,
}

impl Runner {
    /// A copy on this runner. It gets a pod when it first needs one.
    pub fn copy(&self, mut settings: CopySettings) -> RemoteCopy {
        if let Some(tenant) = &self.tenant {
            let lender = &tenant.source.settings;
            settings.image.clone_from(&lender.image);
            settings.folder_in_image.clone_from(&lender.folder_in_image);
            settings.env.extend_from_slice(&lender.env);
            settings.setup = lender.setup.clone().or(settings.setup);
        }
        // Outside an image, such a folder is somebody's own.
        let top = settings
            .image
            .as_ref()
            .and(settings.folder_in_image.clone());
        let owner = self.pool.new_owner();
        let family = match &self.tenant {
            Some(tenant) => Some(tenant.id),
            None if settings.role == Role::Single => Some(owner),
            None => None,
        };
        let class = Class {
            family,
            role: settings.role,
            image: settings.image.clone(),
            top,
            prefix: settings.trees.prefix().to_owned(),
            object_format: settings.trees.object_format(),
        };
        let source = Source {
            settings,
            first_snapshot: OnceLock::new(),
        };
        RemoteCopy::new(self.pool.clone(), Arc::new(source), owner, class)
    }
}

impl Source {
    /// The lead's counterpart of the top of the pod's folder.
    pub fn top(&self) -> &Path {
        match &self.settings.files {
            Files::Tree(tree) => tree.top(),
            Files::Project | Files::Snapshot(_) => self.settings.trees.top(),
        }
    }

    /// The git trees of what work is measured against, and of the files as they are.
    pub fn base_and_tree(&self) -> Result<(String, String), Error> {
        let id = |snapshot: &Snapshot| snapshot.content_id().to_owned();
        if let Files::Tree(tree) = &self.settings.files {
            let (base, mark) = tree.base_and_mark()?;
            return Ok((id(&base), mark));
        }
        let now = self.snapshot()?;
        Ok((
            id(self.first_snapshot.get_or_init(|| now.clone())),
            id(&now),
        ))
    }

    /// The git tree of the files, in which at least these `paths` are as they are now.
    pub fn tree_with(&self, paths: &[PathBuf]) -> Result<String, Error> {
        match &self.settings.files {
            Files::Tree(tree) => Ok(tree.mark_paths(paths)?),
            Files::Project | Files::Snapshot(_) => Ok(self.snapshot()?.content_id().to_owned()),
        }
    }

    fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(match &self.settings.files {
            Files::Tree(tree) => tree.snapshot()?,
            Files::Project => self.settings.trees.snapshot()?,
            Files::Snapshot(snapshot) => snapshot.clone(),
        })
    }

    pub fn setup(&self) -> Result<Option<Setup>, Error> {
        match &self.settings.setup {
            Some(find) => find(&self.snapshot()?),
            None => Ok(None),
        }
    }
}

impl RemoteCopy {
    fn new(pool: Arc<Pool>, source: Arc<Source>, owner: u64, class: Class) -> Self {
        Self {
            owner,
            pool,
            source,
            class,
            has_had_pod: tokio::sync::Mutex::default(),
            aliases: Mutex::default(),
        }
    }

    /// Another copy of the same files, which gets a pod of its own.
    #[must_use]
    pub fn twin(&self) -> Self {
        let owner = self.pool.new_owner();
        Self::new(
            self.pool.clone(),
            self.source.clone(),
            owner,
            self.class.clone(),
        )
    }

    /// Its runner, for further copies with this one's image, variables and set-up. Those share pods only with each
    /// other, and closing that runner ends only theirs.
    pub fn runner(&self) -> Runner {
        Runner {
            pool: self.pool.clone(),
            tenant: Some(Tenant {
                id: self.owner,
                source: self.source.clone(),
            }),
        }
    }

    /// The lead's counterpart of the top of the pod's folder.
    pub fn top(&self) -> &Path {
        self.source.top()
    }

    /// The name of its runner.
    pub fn runner_name(&self) -> &str {
        &self.pool.config.name
    }

    /// Waits for a pod that has the files as they are now, and has been set up.
    pub async fn lease(&self, caller: &dyn Caller) -> Result<Lease<'_>, Error> {
        let locking = caller.stop().run_until_cancelled(self.has_had_pod.lock());
        let mut has_had_pod = locking.await.ok_or(Error::Stopped)?;
        let mut attempt = 1;
        loop {
            match Box::pin(self.try_lease(caller)).await {
                Err(error @ Error::Lost(_)) if attempt < ATTEMPTS => {
                    tracing::debug!(%error, attempt, "a pod was lost before its command");
                    attempt += 1;
                }
                Err(error) => return Err(error),
                Ok(mut lease) => {
                    lease.has_moved &= std::mem::replace(&mut *has_had_pod, true);
                    return Ok(lease);
                }
            }
        }
    }

    /// The pod that ran the last command, as it is. `None` if the copy has lost it, and so its jobs.
    pub async fn last_lease(&self) -> Option<Lease<'_>> {
        let hold = self.pool.own_pod(self.owner)?;
        let is_ready = hold.pod.contents.lock().await.owner == Some(self.owner);
        is_ready.then(|| Lease::new(self, hold))
    }

    /// Runs a command that can safely be run twice, and does so in a new pod if one is lost.
    ///
    /// If the set-up fails, the command does not run.
    pub async fn run_repeatable(
        &self,
        command: &Command,
        caller: &dyn Caller,
    ) -> Result<Result<Ran, FailedSetup>, Error> {
        let mut attempt = 1;
        loop {
            caller.preparing(true);
            let mut lease = self.lease(caller).await?;
            caller.preparing(false);
            if let Some(failed) = lease.failed_setup.take() {
                return Ok(Err(failed));
            }
            match lease.run(command.clone(), caller).await {
                Err(Error::Lost(reason)) if attempt < ATTEMPTS => caller.repeating(&reason),
                result => return result.map(Ok),
            }
            attempt += 1;
        }
    }

    /// From now on, commands that name the file `here` get the pod's file `there`.
    pub fn alias(&self, here: &Path, there: &Path) {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        lock(&self.aliases).push((text(here), text(there)));
    }

    /// Ends what these agents' commands have left running.
    pub fn end_processes(&self, agents: Vec<String>) {
        if let Some(hold) = self.pool.own_pod(self.owner) {
            hold.pod.end_processes(Some(agents));
        }
    }

    /// Ends its processes, and frees its pod for others. A later command gets another.
    pub fn release(&self) {
        self.pool.release(self.owner);
    }

    async fn try_lease(&self, caller: &dyn Caller) -> Result<Lease<'_>, Error> {
        let hold = self.pool.acquire(self.owner, &self.class, caller).await?;
        let mut lease = Lease::new(self, hold);
        let pod = lease.shared_pod();
        let mut contents = pod.contents.lock().await;
        lease.has_moved = contents.owner != Some(self.owner);
        self.prepare(&lease, &mut contents, caller).await?;
        // An agent hears of it once and may mend it, but no check may run without it.
        lease.failed_setup = match self.class.role {
            Role::Work => contents.failed_setup.take(),
            Role::Check | Role::Single => contents.failed_setup.clone(),
        };
        Ok(lease)
    }
}

impl Drop for RemoteCopy {
    fn drop(&mut self) {
        self.release();
    }
}
