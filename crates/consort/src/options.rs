//! What a client is made from.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, sync::Arc};

use consort_config::{ReadOptions, instructions::Given};
use consort_engine::{AgentSpec, Extension, Tool};
use consort_policy::{Mode, Rule, SandboxKind};
use consort_protocol::Effort;
use consort_settings::{Config, EffortSettings, PermissionSettings};

use crate::{Buffers, Error, LimitSettings, Recording, ToolOverride, WorkerSettings};

/// What a [`Client`](crate::Client) is made from. Whatever is set here beats the configuration files.
#[derive(Clone, Default)]
pub struct Options {
    /// The project's folder.
    pub cwd: PathBuf,
    /// The whole environment. A client never reads the process's own.
    pub env: BTreeMap<OsString, OsString>,
    /// One model, as `provider/model`, for every agent.
    pub model: Option<String>,
    /// How hard the root agent thinks, and with it the agents of the lead role that have no effort of their own.
    pub effort: Option<Effort>,
    /// How much agents may do unasked.
    pub permissions: Option<Mode>,
    /// The weakest sandbox that will do.
    pub sandbox: Option<SandboxKind>,
    /// What needs no approval.
    pub allow: Vec<Rule>,
    /// What is refused in every mode.
    pub deny: Vec<Rule>,
    /// Trust the project, whether or not the user has done so for good.
    pub trust: bool,
    /// What one turn may use.
    pub limits: LimitSettings,
    /// Stop a turn at its budget or step limit even when it is attended, in place of asking for more.
    pub firm_limits: bool,
    /// How isolated workers run.
    pub workers: WorkerSettings,
    /// The project on a runner, where the lead's commands then run too. Undo does not cover what they change.
    pub remote_copy: Option<Arc<consort_runner::RemoteCopy>>,
    /// A command that must pass before a turn is over.
    pub until: Option<String>,
    /// Deliver commits on this new branch, and leave the project's files alone.
    pub branch: Option<String>,
    /// Work in a copy of the project, whose changes reach the project's files through the merge gate.
    pub worktree: bool,
    /// Further folders to work in. A relative path starts at the project's root.
    pub add_dirs: Vec<PathBuf>,
    /// More agents. One with a built-in's id replaces it, and the leads may spawn the others.
    pub agents: Vec<AgentSpec>,
    /// More tools, for the agents that list them.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Handlers that do the work of built-in tools.
    pub overrides: Vec<ToolOverride>,
    /// Code that takes part in every conversation at fixed points.
    pub extensions: Vec<Arc<dyn Extension>>,
    /// More shared MCP servers, each as an entry of `.mcp.json`. They are trusted, and no variable in them is expanded.
    pub mcp_servers: serde_json::Map<String, serde_json::Value>,
    /// An editor's unsaved buffers.
    pub buffers: Option<Arc<dyn Buffers>>,
    /// Texts by path. Prompts list these in place of the project's files, and the file tools read and edit one that
    /// the disk lacks. Instruction files among them count as the project's.
    pub project_files: BTreeMap<String, String>,
    /// Texts by path, in place of the project's instruction files.
    pub knowledge_files: Option<BTreeMap<String, String>>,
    /// Texts by path, beside the user's instruction files.
    pub user_knowledge_files: BTreeMap<String, String>,
    /// One more folder of skills, each in `NAME/SKILL.md`. A relative path starts at the project's root.
    pub skills_dir: Option<PathBuf>,
    /// Saves the model's replies, or takes them from a file in place of any model.
    ///
    /// ```no_run
    /// # async fn example() -> Result<(), consort::Error> {
    /// use consort::{Client, Options, Recording, protocol::TurnStatus};
    ///
    /// let options = Options { recording: Some(Recording::replay("tests/fix.jsonl")?), ..Options::from_process()? };
    /// let finish = Client::new(options)?.run("fix the failing test").await?;
    /// assert_eq!(finish.status, TurnStatus::Completed, "{}", finish.output.text());
    /// # Ok(()) }
    /// ```
    pub recording: Option<Recording>,
}

impl Options {
    /// This process's working folder and environment.
    pub fn from_process() -> Result<Self, Error> {
        let cwd = std::env::current_dir()
            .map_err(|cause| Error::usage("cannot use the current folder").caused_by(cause))?;
        Ok(Self {
            cwd,
            env: std::env::vars_os().collect(),
            ..Self::default()
        })
    }

    /// Whether a client with these options would read the same from the disk, and reach models in the same way.
    pub(crate) fn reads_as(&self, other: &Self) -> bool {
        let denied = |options: &Self| options.deny.iter().map(Rule::to_string).collect::<Vec<_>>();
        self.cwd == other.cwd
            && self.env == other.env
            && self.model == other.model
            && self.trust == other.trust
            && denied(self) == denied(other)
            && self.mcp_servers == other.mcp_servers
            && self.skills_dir == other.skills_dir
            && self.add_dirs == other.add_dirs
            && self.recording == other.recording
    }

    pub(crate) fn for_reading(&self) -> ReadOptions<'_> {
        ReadOptions {
            cwd: &self.cwd,
            env: &self.env,
            trust: self.trust,
            deny: &self.deny,
            mcp_servers: &self.mcp_servers,
            skills_dir: self.skills_dir.as_deref(),
            add_dirs: &self.add_dirs,
        }
    }

    /// The layer of settings that lies over all the files.
    pub(crate) fn settings(&self) -> Config {
        Config {
            permissions: PermissionSettings {
                mode: self.permissions,
                sandbox: self.sandbox,
                allow: self.allow.clone(),
                deny: self.deny.clone(),
                ..PermissionSettings::default()
            },
            effort: EffortSettings {
                lead: self.effort,
                ..EffortSettings::default()
            },
            limits: self.limits,
            workers: self.workers.clone(),
            ..Config::default()
        }
    }

    pub(crate) fn given_files(&self) -> Given<'_> {
        Given {
            project_files: &self.project_files,
            knowledge_files: self.knowledge_files.as_ref(),
            user_knowledge_files: &self.user_knowledge_files,
        }
    }
}
