//! Set-up: installing dependencies and running generators in a copy of the project.
//!
//! A copy starts with the user's installed packages. [`stale`] knows which dependencies those were installed for, and
//! so what a snapshot needs besides. Each [`step`] that follows from that runs in the sandbox if it can. When a landing
//! has left the user's own install behind, the [`offer`] is to run the same in their project. On a runner, [`pods`]
//! start with nothing installed.

mod offer;
mod pods;
mod stale;
mod step;

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use consort_engine::{Context, ToolError};
use consort_protocol::AgentId;
use consort_tools::LocalWorkspace;
use consort_worktree::{Snapshot, Tree};
use step::{Place, Step};

use crate::{
    Error, Team, blocking, lock,
    text::{list_at_most, path_names},
};

const FILES_SHOWN: usize = 5;

/// Why a copy could not be set up. The texts are for a model.
#[derive(Clone, Debug)]
pub(crate) enum SetupError {
    /// The files are at fault.
    Broken(String),
    /// It was not permitted, or there is no network.
    Unavailable(String),
    Stopped,
}

impl From<Error> for SetupError {
    fn from(error: Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<ToolError> for SetupError {
    fn from(error: ToolError) -> Self {
        match error {
            ToolError::Failed(reason) => Self::Unavailable(reason),
            ToolError::Stopped => Self::Stopped,
        }
    }
}

/// What a conversation remembers of set-up.
#[derive(Default)]
pub(crate) struct Setups {
    /// The user's answers, by turn and question. It is held during a question, so that nobody asks the same meanwhile.
    answers: tokio::sync::Mutex<HashMap<(u32, String), bool>>,
    /// By turn and question, the commands that were refused a connection, so that the user is not asked again.
    refusals: Mutex<HashMap<(u32, String), SetupError>>,
    /// By a snapshot's content, the ignored files that the user's command made differently from the user's own.
    generated: Mutex<HashMap<String, BTreeSet<PathBuf>>>,
    /// What landings have put out of date since the user was last told.
    outdated: Mutex<offer::Outdated>,
}

impl Team {
    /// Makes a check's copy, which holds the files of `snapshot`, ready for the check's command.
    pub(crate) async fn set_up_check(
        &self,
        tree: &Tree,
        workspace: &Arc<LocalWorkspace>,
        snapshot: &Snapshot,
        context: &Context,
    ) -> Result<(), SetupError> {
        let place = Place {
            team: self,
            tree,
            workspace,
            context,
        };
        self.set_up(place, snapshot).await?;
        if self.setup_command().is_some() {
            let tree = tree.clone();
            let changed = blocking(move || tree.ignored_changes()).await?;
            let content = snapshot.content_id().to_owned();
            lock(&self.setups.generated).insert(content, changed.into_iter().collect());
        }
        Ok(())
    }

    /// Makes a worker's copy ready once it holds the user's latest files. Returns what to add to its prompt.
    pub(crate) async fn set_up_worker(
        &self,
        agent: &AgentId,
        context: &Context,
    ) -> Result<String, ToolError> {
        let trees = self.require_trees().await?;
        let is_named = self.setup_command().is_some();
        let is_needed = is_named || self.may_need_install(&trees);
        // A pod is set up before its first command.
        if self.is_setup_off() || !is_needed || self.runner().is_some() {
            return Ok(String::new());
        }
        self.site_named(&self.tree_site(agent)).await.transpose()?;
        let Some(tree) = self.tree_of(agent).await? else {
            return Ok(String::new());
        };
        let snapshot = blocking(move || trees.snapshot()).await?;
        let workspace = Arc::new(self.workspace_in(&tree)?);
        let place = Place {
            team: self,
            tree: &tree,
            workspace: &workspace,
            context,
        };
        let result = self.set_up(place, &snapshot).await;
        workspace.close().await;
        match result {
            Ok(()) => Ok(String::new()),
            Err(SetupError::Stopped) => Err(ToolError::Stopped),
            Err(SetupError::Broken(reason) | SetupError::Unavailable(reason)) => {
                Ok(format!("\n\nYour copy is not fully set up. {reason}"))
            }
        }
    }

    /// What to tell a worker whose change passes in its own copy, and fails in the check's.
    pub(crate) async fn explain_copies(
        &self,
        agent: &AgentId,
        context: &Context,
    ) -> Result<String, ToolError> {
        const START: &str = "But this passes in your copy, and fails only in the check's, which has your change, the \
            packages that it declares, and none of the ignored files that you made or altered.";
        let changed = self.ignored_changes(agent).await?;
        if changed.is_empty() {
            return Ok(format!("{START} Mend the cause, and test."));
        }
        let names = list_files(&changed);
        context.notice(&format!(
            "The change of {agent} passes in its own copy, and fails only in the check's. If it needs ignored files \
             that it made ({names}), name the command that makes them with --setup."
        ));
        Ok(format!(
            "{START} Those are: {names}. If the change needs them, say which command makes them: the user can name \
             it with --setup. Otherwise mend the cause, and test."
        ))
    }

    /// The ignored files that a worker has made or altered.
    pub(crate) async fn ignored_changes(&self, agent: &AgentId) -> Result<Vec<PathBuf>, Error> {
        match self.tree_of(agent).await? {
            Some(tree) => blocking(move || tree.ignored_changes()).await,
            None => Ok(Vec::new()),
        }
    }

    async fn set_up(&self, place: Place<'_>, snapshot: &Snapshot) -> Result<(), SetupError> {
        if self.is_setup_off() {
            return Ok(());
        }
        let named = self.setup_command();
        let needs = self.needs_of(snapshot, named.is_some()).await?;
        for need in &needs.updates {
            let Some(step) = Step::detected(need) else {
                if named.is_none() {
                    place.context.notice(&format!(
                        "Changed Python dependencies are not installed for checks, because the project holds no \
                         virtual environment. Make one in .venv, or name a command with --setup.\n{}",
                        need.update.summary()
                    ));
                }
                continue;
            };
            if named.is_none() {
                step.run(place).await?;
            } else if let Err(SetupError::Stopped) = step.try_offline(place).await {
                // The user's command has the last word, but it may be a generator that installs nothing.
                return Err(SetupError::Stopped);
            }
        }
        match named {
            Some(command) => Step::named(command, &needs).run(place).await,
            None => Ok(()),
        }
    }

    /// The command that the user has named.
    fn setup_command(&self) -> Option<&str> {
        let command = self.settings.workers.setup.as_deref().map(str::trim);
        command.filter(|command| !command.is_empty())
    }

    fn is_setup_off(&self) -> bool {
        self.settings.workers.setup.is_some() && self.setup_command().is_none()
    }
}

fn list_files(files: &[PathBuf]) -> String {
    list_at_most(&path_names(files), FILES_SHOWN)
}
