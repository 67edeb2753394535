use std::{
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
};

use async_trait::async_trait;
use consort_engine::{Context, Extension, Site, Tool};
use consort_journal::Log;
use consort_protocol::{Event, Task};
use consort_tools::Workbench;

use crate::{
    Launcher,
    board::{Board, Draft},
    check::Checks,
    crew::Crew,
    pane::Panes,
    queue::Queue,
    sites::Sites,
    tools,
};

/// Binds an agent's tools, and these besides, to a workbench.
pub type MakeSite = Box<dyn Fn(&Arc<Workbench>, &[Arc<dyn Tool>]) -> Site + Send + Sync>;

/// What a [`Team`] works with.
pub struct Settings {
    /// The user's project.
    pub bench: Arc<Workbench>,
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
    /// The user's check. Without one, the project's test command is used.
    pub check: Option<String>,
    /// Where teammates run.
    pub launcher: Launcher,
    /// Makes the sites of isolated workers.
    pub make_site: MakeSite,
}

/// The workers, task board and merge queue of one conversation.
pub struct Team {
    pub(crate) me: Weak<Self>,
    pub(crate) settings: Settings,
    pub(crate) board: Board,
    pub(crate) sites: Sites,
    pub(crate) checks: Checks,
    pub(crate) queue: Queue,
    pub(crate) panes: Panes,
    /// Held by the one worker that may edit the user's files directly.
    pub(crate) pen: tokio::sync::Mutex<()>,
    pub(crate) crew: Mutex<Crew>,
}

impl Team {
    /// Reads the board of a conversation that has one, and touches nothing else.
    pub async fn open(settings: Settings) -> Result<Arc<Self>, String> {
        let board = Board::open(settings.log.clone()).await?;
        let (sites, checks, queue, panes, pen, crew) = Default::default();
        Ok(Arc::new_cyclic(|me| Self {
            me: me.clone(),
            settings,
            board,
            sites,
            checks,
            queue,
            panes,
            pen,
            crew,
        }))
    }

    /// The tools of coordinators and teammates.
    pub fn tools(self: &Arc<Self>) -> Vec<Arc<dyn Tool>> {
        tools::all(self)
    }

    /// The task board.
    pub fn tasks(&self) -> Vec<Task> {
        self.board.tasks().all().to_vec()
    }

    /// Changes the board, and tells the front end.
    pub(crate) fn change_board<T>(
        &self,
        context: &Context,
        edit: impl FnOnce(&mut Draft) -> Result<T, String>,
    ) -> Result<T, String> {
        let (value, changed) = self.board.change(edit)?;
        changed
            .into_iter()
            .for_each(|task| context.emit(Event::Task { task }));
        Ok(value)
    }
}

#[async_trait]
impl Extension for Team {
    fn observe(&self, event: &Event) {
        if matches!(event, Event::Start { .. }) {
            self.forget_checks();
        }
        self.update_crew(event);
        self.panes.show(event);
    }

    async fn site(&self, name: &str) -> Option<Result<Arc<Site>, String>> {
        self.site_named(name).await
    }

    async fn close(&self) {
        self.close_sites().await;
    }
}
