//! Runs users' hooks at the engine's fixed points.
//!
//! `consort-conventions` reads [`Hook`]s from files. [`Hooks`] is the engine extension that runs them for one
//! conversation: it picks those that an event concerns, runs them side by side, and acts on their answers. It runs
//! whatever it is given, so the caller decides what is trusted. `docs/reference/conventions.md` is the manual.

mod approval;
mod dispatch;
mod extension;
mod lifecycle;
mod response;
mod rewrites;
mod run;
mod tool_use;
mod transcript;

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
};

use approval::Waiver;
use async_trait::async_trait;
use consort_common::lock;
use consort_conventions::Hook;
use consort_engine::ToolOutput;
use consort_journal::Log;
use consort_models::Models;
use consort_policy::Mode;
use consort_protocol::{AgentId, Error};
use consort_tools::LocalWorkspace;
pub use response::Response;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

/// What [`Hooks`] is made from.
pub struct Settings {
    /// The hooks that are in force.
    pub hooks: Vec<Hook>,
    /// The environment of commands, which holds no provider key.
    pub env: Vec<(OsString, OsString)>,
    /// Further variables for their commands. A later one beats an earlier one.
    pub variables: Vec<(String, String)>,
    /// The models that judge for `prompt` hooks, and the connections that `http` hooks use.
    pub models: Arc<Models>,
    /// The keys of providers, which are redacted along with the project's secrets.
    pub keys: Vec<String>,
    /// The conversation's MCP servers, unless consort was built without them.
    pub servers: Option<Arc<dyn ToolServers>>,
    /// The project's root.
    pub root: PathBuf,
    /// The user's home folder, for `~` in a hook's `if`.
    pub home: Option<PathBuf>,
    /// A folder for their input and output, which sandboxed commands cannot write to. It is made when first needed.
    pub spool: PathBuf,
    /// The conversation's permissions.
    pub mode: Mode,
    /// The conversation's id.
    pub conversation: String,
    /// Its journal, from which a transcript is written when no agent is at hand.
    pub log: Weak<Log>,
    /// Whether the conversation has been open before.
    pub resumed: bool,
}

/// What hooks need to know of the program around them.
pub trait Host: Send + Sync {
    /// The id of the agent that has this name or alias.
    fn agent_id(&self, name: &str) -> Option<String>;

    /// A program of the project's hooks that is not as it was when the user trusted it. `needed` are the programs
    /// that are about to run, and one of them that did not exist then counts too.
    fn changed_program(&self, needed: Vec<PathBuf>) -> Option<PathBuf>;

    /// Whether no command may get this variable.
    fn withholds_variable(&self, name: &OsStr) -> bool;
}

/// The MCP servers whose tools hooks can call.
#[async_trait]
pub trait ToolServers: Send + Sync {
    /// Calls a tool of a shared server, which is started if need be.
    async fn call(
        &self,
        server: &str,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<ToolOutput, Error>;
}

/// The hooks of one conversation, as an engine extension. Clones share their state.
#[derive(Clone)]
pub struct Hooks(Arc<State>);

struct State {
    settings: Settings,
    host: Arc<dyn Host>,
    workspace: Arc<LocalWorkspace>,
    /// Set once the SessionStart hooks have run.
    started: OnceCell<()>,
    /// What they have for the model, until a prompt takes it there.
    start_context: Mutex<Vec<String>>,
    waiver: tokio::sync::Mutex<Waiver>,
    notices: Mutex<Vec<String>>,
    /// Commands and other inputs that hooks have asked for. A call that follows one is not rewritten again.
    suggested: Mutex<HashSet<String>>,
    /// What PreToolUse hooks have for the model, by agent and input, until the call has a result.
    pending_context: Mutex<HashMap<(AgentId, String), Vec<String>>>,
    /// The agents that a PreToolUse hook has told to stop in this turn, each with the reason.
    halted: Mutex<HashMap<AgentId, String>>,
    /// The hooks marked `once` that have run.
    ran_once: Mutex<HashSet<String>>,
}

impl Hooks {
    /// Does no I/O.
    pub fn new(
        mut settings: Settings,
        host: Arc<dyn Host>,
        workspace: Arc<LocalWorkspace>,
    ) -> Self {
        settings
            .variables
            .retain(|(name, _)| !host.withholds_variable(name.as_ref()));
        Self(Arc::new(State {
            settings,
            host,
            workspace,
            started: OnceCell::new(),
            start_context: Mutex::default(),
            waiver: tokio::sync::Mutex::default(),
            notices: Mutex::default(),
            suggested: Mutex::default(),
            pending_context: Mutex::default(),
            halted: Mutex::default(),
            ran_once: Mutex::default(),
        }))
    }

    /// Whether any hook is in force.
    pub fn exist(&self) -> bool {
        !self.0.settings.hooks.is_empty()
    }

    /// Where a hook starts: beside the project's file that declares it, or else in the project.
    fn folder_of<'a>(&'a self, hook: &'a Hook) -> &'a Path {
        hook.folder.as_deref().unwrap_or(&self.0.settings.root)
    }

    fn tell_user(&self, notice: String) {
        lock(&self.0.notices).push(notice);
    }
}
