//! Keeps the finder's index current, without making a request wait for it.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use async_trait::async_trait;
use consort_common::LogError;
use consort_engine::{Context, Extension};
use consort_protocol::{Error, Event, Prompt};
use consort_tools::LocalWorkspace;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Host;

/// After this long the first request is out, and the machine is idle until the model answers.
const REFRESH_DELAY: Duration = Duration::from_millis(100);

/// Refreshes the index once a turn.
#[derive(Clone)]
pub struct SearchIndex {
    host: Arc<dyn Host>,
    workspace: Arc<LocalWorkspace>,
    /// Whether this turn has yet to refresh the index.
    is_refresh_due: Arc<AtomicBool>,
    is_closed: Arc<AtomicBool>,
}

impl SearchIndex {
    /// For the index of `workspace`.
    pub fn new(host: Arc<dyn Host>, workspace: Arc<LocalWorkspace>) -> Self {
        Self {
            host,
            workspace,
            is_refresh_due: Arc::default(),
            is_closed: Arc::default(),
        }
    }

    fn refresh_if_due(&self) {
        // The token is taken first, so that a conversation that closes meanwhile still waits for the refresh.
        let token = self.workspace.ahead.token();
        if !self.is_refresh_due.swap(false, Ordering::Relaxed) {
            return;
        }
        let request = IndexRequest {
            workspace: self.workspace.clone(),
            is_closed: self.is_closed.clone(),
            _token: token,
        };
        self.host
            .shared()
            .indexing
            .request(request, IndexRequest::serve);
    }
}

#[async_trait]
impl Extension for SearchIndex {
    async fn before_prompt(&self, _: &Prompt) -> Result<Option<String>, Error> {
        self.is_refresh_due.store(true, Ordering::Relaxed);
        Ok(None)
    }

    async fn before_turn(&self, _: &Context) {
        let this = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(REFRESH_DELAY).await;
            this.refresh_if_due();
        });
    }

    /// Anything from a model shows that the turn's first request is out.
    fn observe(&self, event: &Event) {
        if matches!(
            event,
            Event::Text { .. } | Event::ReasoningDelta { .. } | Event::Usage { .. }
        ) {
            self.refresh_if_due();
        }
    }

    async fn close(&self) {
        self.is_refresh_due.store(false, Ordering::Relaxed);
        self.is_closed.store(true, Ordering::Relaxed);
    }
}

/// A conversation's request for a current index, which lapses when the conversation closes.
pub(crate) struct IndexRequest {
    workspace: Arc<LocalWorkspace>,
    is_closed: Arc<AtomicBool>,
    _token: TaskTrackerToken,
}

impl IndexRequest {
    fn serve(requests: Vec<Self>) {
        let first_open = || {
            requests
                .iter()
                .find(|request| !request.is_closed.load(Ordering::Relaxed))
        };
        let Some(Self { workspace, .. }) = first_open() else {
            return;
        };
        let hidden = |path: &Path| workspace.policy.hides(path);
        // This makes the policy walk the project. Tools wait for that walk, so it must not run at a low priority.
        hidden(workspace.project.root());
        thread::scope(|scope| {
            scope.spawn(|| {
                consort_exec::lower_thread_priority();
                let is_cancelled = || first_open().is_none();
                let refreshed = workspace.finder.refresh(&hidden, &is_cancelled, &|_| {});
                refreshed.log_error("refresh the search index");
            });
        });
    }
}
