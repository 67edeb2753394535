//! The fixed surroundings of one run, which the agent shares with its tool calls.

use std::sync::Arc;

use futures_util::{FutureExt, future::join_all};

use super::RunError;
use crate::{
    AgentSpec, Site, Toolbox,
    budget::Budget,
    conversation::Shared,
    handle::AgentHandle,
    lock,
    on_demand::ExtensionTools,
    record::Record,
    running_turn::RunningTurn,
    state::State,
    store::{BlobId, Prefix, Store, digest, encode},
};

/// It is replaced only when pruning changes the agent's prefix.
pub(crate) struct AgentScope {
    pub turn: Arc<RunningTurn>,
    pub handle: Arc<AgentHandle>,
    pub spec: Arc<AgentSpec>,
    pub site: Arc<Site>,
    pub site_name: Option<String>,
    pub extension_tools: ExtensionTools,
    /// What its model may call. An inherited prefix may show more.
    pub tools: Toolbox,
    pub prefix_id: BlobId,
    pub prefix: Arc<Prefix>,
    pub read_only: bool,
    pub run: u32,
}

impl AgentScope {
    pub fn new(
        turn: &Arc<RunningTurn>,
        handle: Arc<AgentHandle>,
        spec: Arc<AgentSpec>,
        site: Arc<Site>,
        extension_tools: ExtensionTools,
        state: &State,
    ) -> Arc<Self> {
        handle.run.get_or_init(|| state.run);
        if let Some(limit) = turn
            .shared
            .limits
            .agent_budgets_usd
            .get(&spec.definition.id)
        {
            handle.budget.get_or_init(|| Budget::new(*limit));
        }
        if let Some(limits) = &spec.limits {
            handle.limits.get_or_init(|| limits.clone());
        }
        let prefix = turn.shared.store.prefix(state.prefix);
        Arc::new(Self {
            tools: site
                .toolbox
                .held_by(&spec, prefix.pruned)
                .with(&extension_tools.tools),
            turn: turn.clone(),
            handle,
            spec,
            site,
            site_name: state.start.setup.site.clone(),
            extension_tools,
            prefix_id: state.prefix,
            prefix,
            read_only: state.start.read_only,
            run: state.run,
        })
    }

    /// The same scope, with the prefix that `state` has now.
    pub fn with_prefix_of(&self, state: &State) -> Arc<Self> {
        Self::new(
            &self.turn,
            self.handle.clone(),
            self.spec.clone(),
            self.site.clone(),
            self.extension_tools.clone(),
            state,
        )
    }

    pub fn shared(&self) -> &Shared {
        &self.turn.shared
    }

    pub fn store(&self) -> &Store {
        &self.turn.shared.store
    }

    /// Queues a record, together with the charges for the model calls that led to it.
    pub fn journal(&self, record: &Record) {
        let charges = std::mem::take(&mut *lock(&self.handle.pending_charges));
        self.store()
            .log
            .append_paid(self.handle.id.as_str(), self.run, encode(record), charges);
    }

    /// Stores the charges for which no record will come.
    pub fn store_pending_charges(&self) {
        for charge in lock(&self.handle.pending_charges).drain(..) {
            self.store().log.charge(charge);
        }
    }

    /// A seed for the random numbers of this agent's run or call. It is the same after a resume, and in a replay.
    pub fn seed(&self, name: &str) -> u64 {
        let conversation = match self.turn.recorder.get() {
            Some(recorder) => recorder.seed(),
            None => self.store().log.id(),
        };
        let digest = digest(&format!("{conversation} {} {name}", self.handle.id));
        u64::from_str_radix(&digest, 16).unwrap_or_default()
    }

    /// Whether the agent ends its turn only by calling a tool for that.
    pub fn ends_explicitly(&self) -> bool {
        self.tools.iter().any(|tool| tool.demands_explicit_end())
    }

    /// Fails if the agent may make no more model requests.
    pub fn check_not_stopped(&self) -> Result<(), RunError> {
        if self.handle.stop.is_cancelled() || self.turn.halted().is_some() {
            return Err(RunError::Stopped);
        }
        Ok(())
    }

    /// Runs `work`, and drops it if the agent is stopped first.
    pub fn until_stopped<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, RunError>> {
        // This is no `async fn`, which would hold `work` twice.
        let running = self.handle.stop.run_until_cancelled(work);
        running.map(|output| output.ok_or(RunError::Stopped))
    }
}

/// Asks every extension for the tools that it gives to a run of this agent.
pub(super) async fn tools_from_extensions(
    turn: &RunningTurn,
    handle: &AgentHandle,
    spec: &AgentSpec,
) -> ExtensionTools {
    let asking = join_all(
        turn.shared
            .extensions
            .iter()
            .map(|extension| extension.tools(spec)),
    );
    let offers = handle.stop.run_until_cancelled(asking).await;
    let mut tools = ExtensionTools::default();
    for offer in offers.unwrap_or_default() {
        for notice in &offer.notices {
            turn.notice(notice);
        }
        tools.add(offer);
    }
    tools
}
