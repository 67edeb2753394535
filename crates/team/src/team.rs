//! One conversation's [`Team`]: its settings, its parts, and the engine's hooks into them.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, Weak, atomic::AtomicBool},
};

use async_trait::async_trait;
use consort_engine::{Context, Extension, Site, Tool, ToolError, ToolOutput};
use consort_journal::Log;
use consort_protocol::{Event, Finish, Prompt, Task};
use consort_settings::WorkerSettings;
use consort_tools::{LocalWorkspace, RunnerWorkspace};
use serde_json::Value;

use crate::{
    Launcher,
    board::{Board, BoardError, TaskSet},
    crew::Crew,
    gate::Gate,
    leads_copy::LeadsCopy,
    lock,
    pane::Panes,
    setup::Setups,
    sites::Sites,
    sweep, tools,
};

/// Binds an agent's tools, and these besides, to a workspace.
pub type MakeSite = Box<dyn Fn(&Arc<LocalWorkspace>, &[Arc<dyn Tool>]) -> Site + Send + Sync>;

/// What a [`Team`] works with.
pub struct Settings {
    /// The user's project.
    pub workspace: Arc<LocalWorkspace>,
    /// The conversation's journal.
    pub log: Arc<Log>,
    /// The conversation's shell settings, from which those of other sites are made.
    pub shell: consort_exec::Settings,
    /// The policy's settings, for teammates in processes of their own.
    pub policy: consort_policy::Settings,
    /// A private folder for the project's trees.
    pub trees: PathBuf,
    /// The folder that all workers share.
    pub scratchpad: PathBuf,
    /// The user's settings, such as the check and the set-up command.
    pub workers: WorkerSettings,
    /// A command that must pass before a turn is over.
    pub until: Option<String>,
    /// The file that keeps the names of the failing tests which the user has accepted.
    pub accepted_failures: PathBuf,
    /// The branch to deliver commits on. With one, the team replaces `workspace` by that of the lead's copy.
    pub branch: Option<String>,
    /// Whether the lead works in a copy even with no branch. Its edits then land in the user's files.
    pub worktree: bool,
    /// Where teammates run.
    pub launcher: Launcher,
    /// Where workers' commands and the gate's checks run, if not on this machine.
    pub runner: Option<consort_runner::Runner>,
    /// The project on that runner, if the lead's own commands run there too.
    pub remote_copy: Option<Arc<consort_runner::RemoteCopy>>,
    /// Makes the sites of isolated workers.
    pub make_site: MakeSite,
}

/// What the gate lets through without a question.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leniency {
    /// Tests that fail before any change do not block merges.
    pub accept_failing: bool,
    /// Changes that remove or rewrite tests need nobody's acceptance.
    pub allow_test_changes: bool,
}

impl From<&WorkerSettings> for Leniency {
    fn from(workers: &WorkerSettings) -> Self {
        Self {
            accept_failing: workers.accept_failing(),
            allow_test_changes: workers.allow_test_changes(),
        }
    }
}

/// The workers, task board and merge queue of one conversation.
pub struct Team {
    pub(crate) me: Weak<Self>,
    pub(crate) settings: Settings,
    pub(crate) board: Board,
    pub(crate) sites: Sites,
    pub(crate) setups: Setups,
    /// Those that agents may be working in.
    pub(crate) runner_workspaces: Mutex<Vec<Weak<RunnerWorkspace>>>,
    pub(crate) gate: Mutex<Option<Arc<Gate>>>,
    /// The user's check and `--until`, which they may change in mid-turn.
    pub(crate) check: Mutex<Option<String>>,
    pub(crate) until: Mutex<Option<String>>,
    leniency: Mutex<Leniency>,
    pub(crate) leads_copy: Option<LeadsCopy>,
    /// Whether a turn may have run before.
    pub(crate) has_history: AtomicBool,
    pub(crate) panes: Panes,
    /// Held by the one worker that may edit the user's files directly.
    pub(crate) write_lock: tokio::sync::Mutex<()>,
    pub(crate) crew: Mutex<Crew>,
}

impl Team {
    /// Reads the board of a conversation that has one, and touches nothing else, unless the lead needs a copy.
    pub async fn open(mut settings: Settings) -> Result<Arc<Self>, consort_protocol::Error> {
        let board = Board::open(settings.log.clone()).await?;
        let leads_copy = LeadsCopy::open(&mut settings).await?;
        Ok(Arc::new_cyclic(|me| Self {
            me: me.clone(),
            check: Mutex::new(settings.workers.check.clone()),
            until: Mutex::new(settings.until.clone()),
            leniency: Mutex::new(Leniency::from(&settings.workers)),
            leads_copy,
            has_history: AtomicBool::new(settings.log.agents() > 0),
            settings,
            board,
            sites: Sites::default(),
            setups: Setups::default(),
            runner_workspaces: Mutex::default(),
            gate: Mutex::default(),
            panes: Panes::default(),
            write_lock: tokio::sync::Mutex::default(),
            crew: Mutex::default(),
        }))
    }

    /// The tools of coordinators and teammates.
    pub fn tools(self: &Arc<Self>) -> Vec<Arc<dyn Tool>> {
        tools::all(self)
    }

    /// What the gate lets through without a question.
    pub fn leniency(&self) -> Leniency {
        *lock(&self.leniency)
    }

    /// Changes that, for the running turn too.
    pub fn set_leniency(&self, leniency: Leniency) {
        *lock(&self.leniency) = leniency;
    }

    /// The task board.
    pub fn tasks(&self) -> Vec<Task> {
        self.board.tasks().all().to_vec()
    }

    /// Changes the board, and tells the front end.
    pub(crate) fn change_board<T>(
        &self,
        context: &Context,
        edit: impl FnOnce(&mut TaskSet) -> Result<T, BoardError>,
    ) -> Result<T, BoardError> {
        let (value, changed) = self.board.change(edit)?;
        for task in changed {
            context.emit(Event::Task { task });
        }
        Ok(value)
    }
}

#[async_trait]
impl Extension for Team {
    async fn before_prompt(&self, _: &Prompt) -> Result<Option<String>, consort_protocol::Error> {
        self.start_branch().await?;
        Ok(None)
    }

    async fn before_turn(&self, root: &Context) {
        self.announce_runner(root).await;
        self.begin_in_copy(root).await;
        self.open_gate(root).await;
    }

    async fn before_tool(&self, _: &str, _: &Value, _: &Context) -> Result<(), ToolError> {
        if let Some(gate) = self.gate() {
            gate.choose_check().await;
        }
        Ok(())
    }

    async fn after_tool(&self, _: &str, _: &Value, output: &mut ToolOutput, context: &Context) {
        self.note_edits_in_copy(output, context).await;
        if let Some(gate) = self.gate() {
            gate.observe_call(output, context);
        }
    }

    async fn before_finish(&self, root: &Context, can_go_on: bool) -> Option<String> {
        self.reason_to_go_on(root, can_go_on).await
    }

    async fn after_turn(&self, finish: &mut Finish) {
        self.keep_leads_edits().await;
        self.close_gate(finish).await;
        sweep::mark_if_incomplete(finish);
        self.point_to_commits(&mut finish.changes).await;
    }

    fn observe(&self, event: &Event) {
        self.update_crew(event);
        self.panes.show(event);
        if let Event::SubagentFinish { agent_id, .. } = event {
            self.see_off(agent_id);
        }
    }

    async fn site(&self, name: &str) -> Option<Result<Arc<Site>, consort_protocol::Error>> {
        let site = self.site_named(name).await?;
        Some(site.map_err(Into::into))
    }

    async fn close(&self) {
        self.close_sites().await;
    }
}
