//! What all attempts of a run share: their environment, their folders, and what is hidden from them.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use consort::{Client, Error, Mode};
use consort_exec::Shell;
use tokio_util::sync::CancellationToken;

use crate::{Progress, git::Env, workspace::Workspace};

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// These would lead from a copy back to the user's repository, or share build output between copies.
const REMOVED: [&str; 12] = [
    "PWD",
    "OLDPWD",
    "INIT_CWD",
    "CARGO_TARGET_DIR",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

pub(crate) struct RunContext {
    pub client: Client,
    /// The user's variables, without keys.
    pub env: Env,
    pub workspace: Workspace,
    /// Whether checks, which run a contestant's code, are sandboxed.
    pub confined: bool,
    pub check_timeout: Duration,
    pub cancel: CancellationToken,
    /// Where set-up, agents' commands and checks run, if not on this machine.
    pub runner: Option<consort_runner::Runner>,
    hidden: Vec<PathBuf>,
    progress: Progress,
    said: Mutex<HashSet<String>>,
}

pub(crate) fn without_repository_variables(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Variables {
    variables
        .into_iter()
        .filter(|(name, _)| !REMOVED.iter().any(|removed| name == removed))
        .collect()
}

impl RunContext {
    pub async fn new(
        client: &Client,
        slots: usize,
        check_timeout: Duration,
        cancel: &CancellationToken,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let variables = without_repository_variables(client.command_env().iter().cloned());
        let temporary = variables
            .get(OsStr::new("TMPDIR"))
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute());
        let temporary = temporary.unwrap_or_else(|| "/tmp".into());
        let env = Env::from_iter(variables);
        // A killed run's processes are ended first, because making the workspace removes the folders in which they run.
        shell(client, env.to_vec(), &temporary, &temporary)
            .reap_orphans()
            .await;
        let workspace = Workspace::new(&temporary, slots)
            .map_err(|cause| Error::io("make a folder in", &temporary, cause))?;
        let probe = shell(
            client,
            env.to_vec(),
            workspace.folder.path(),
            workspace.folder.path(),
        );
        let mut confined = client.permissions() != Mode::Full;
        let has_basic = || accepts_basic(client) && probe.basic_sandbox_support().is_ok();
        if confined
            && let Err(problem) = probe.sandbox_support()
            && !has_basic()
        {
            progress.say(&format!("note: checks run unconfined, because {problem}"));
            confined = false;
        }
        tracing::debug!(folder = ?workspace.folder.path(), slots, confined, "an evaluation begins");
        Ok(Self {
            client: client.clone(),
            env,
            workspace,
            confined,
            check_timeout,
            cancel: cancel.clone(),
            runner: client.runner()?,
            hidden: Vec::new(),
            progress: progress.clone(),
            said: Mutex::default(),
        })
    }

    /// Ends the runner's pods.
    pub async fn close(&self) {
        if let Some(runner) = &self.runner {
            runner.close().await;
        }
    }

    /// Tells the user something that many attempts may meet.
    pub fn say_once(&self, text: String) {
        if consort_common::lock(&self.said).insert(text.clone()) {
            self.progress.say(&text);
        }
    }

    /// Hides these places, but for their entries that hold something needed, as a virtual environment on `PATH` is.
    pub fn hide(&mut self, places: impl IntoIterator<Item = PathBuf>) {
        let search = self
            .env
            .iter()
            .filter(|(name, _)| name == "PATH")
            .flat_map(|(_, path)| std::env::split_paths(path));
        let mut needed: Vec<_> = search
            .filter(|folder| folder.is_absolute())
            .filter_map(|folder| folder.canonicalize().ok())
            .collect();
        needed.extend(self.private());
        needed.push(self.workspace.folder.path().to_owned());
        let is_needed = |path: &PathBuf| needed.iter().any(|needed| needed.starts_with(path));
        for place in places
            .into_iter()
            .filter_map(|place| place.canonicalize().ok())
        {
            if is_needed(&place) {
                for entry in fs::read_dir(&place).into_iter().flatten().flatten() {
                    let path = entry.path();
                    if !path.is_symlink() && !is_needed(&path) {
                        self.hidden.push(path);
                    }
                }
            } else if !place.starts_with("/dev") {
                self.hidden.push(place);
            }
        }
        self.hidden.sort();
        self.hidden.dedup_by(|later, kept| later.starts_with(kept));
    }

    /// What an attempt in `slot` may not read. That includes the other slots, which hold other commits and hidden tests.
    pub fn hidden_from(&self, slot: usize) -> Vec<PathBuf> {
        let mut hidden = self.hidden.clone();
        for (other, folder) in self.workspace.slots.iter().enumerate() {
            if other != slot {
                hidden.push(folder.clone());
            }
        }
        hidden
    }

    /// consort's own folders, with saved keys and earlier results.
    pub fn private(&self) -> [PathBuf; 3] {
        let folders = self.client.folders();
        [
            folders.config.clone(),
            folders.data.clone(),
            folders.cache.clone(),
        ]
    }

    pub fn redact(&self, text: &str) -> String {
        // A shorter one, such as a local server's stand-in, would match ordinary words.
        let keys = self.client.secrets().iter().filter(|key| key.len() >= 8);
        keys.fold(text.to_owned(), |text, key| text.replace(key, "[redacted]"))
    }

    /// Redacts only the added lines. The others are the repository's, and must stay for the patch to apply.
    pub fn redact_patch(&self, patch: &str) -> String {
        let mut redacted = String::new();
        for line in patch.split_inclusive('\n') {
            if line.starts_with('+') {
                redacted += &self.redact(line);
            } else {
                redacted += line;
            }
        }
        redacted
    }
}

pub(crate) fn accepts_basic(client: &Client) -> bool {
    client.settings().permissions.sandbox == Some(consort::SandboxKind::Basic)
}

/// A shell for the project at `root`, with its temporary files in `beside`.
pub(crate) fn shell(
    client: &Client,
    env: Vec<(OsString, OsString)>,
    root: &Path,
    beside: &Path,
) -> Shell {
    Shell::new(consort_exec::Settings {
        env,
        project: root.to_owned(),
        scratch: beside.join("tmp"),
        state: client.folders().data.join("evals/processes"),
        cache: beside.join("cache"),
        home: client.folders().home.clone(),
    })
}
