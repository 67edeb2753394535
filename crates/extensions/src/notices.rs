//! Tells the user what is doubtful about rules, instruction files, stores, and an agent that runs for the first time.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use consort_common::lock;
use consort_engine::{AgentSpec, Extension, Offer};
use consort_tools::LocalWorkspace;

use crate::Host;

/// Gives each notice once in a conversation.
pub struct Notices {
    host: Arc<dyn Host>,
    workspace: Arc<LocalWorkspace>,
    tool_names: OnceLock<Vec<String>>,
    checked_agents: Mutex<HashSet<String>>,
    given: Mutex<HashSet<String>>,
    /// How often notices have been asked for.
    polls: AtomicUsize,
}

impl Notices {
    /// This checks nothing yet.
    pub fn new(host: Arc<dyn Host>, workspace: Arc<LocalWorkspace>) -> Self {
        Self {
            host,
            workspace,
            tool_names: OnceLock::new(),
            checked_agents: Mutex::default(),
            given: Mutex::default(),
            polls: AtomicUsize::new(0),
        }
    }

    fn tool_names(&self) -> &[String] {
        self.tool_names
            .get_or_init(|| self.host.clone().tool_names(&self.workspace))
    }
}

#[async_trait]
impl Extension for Notices {
    async fn tools(&self, agent: &AgentSpec) -> Offer {
        let config = self.host.config();
        let id = &agent.definition.id;
        let mut offer = Offer::default();
        if let Some(custom) = config.catalog().agents.get(id)
            && lock(&self.checked_agents).insert(id.clone())
        {
            let file = config.display(&custom.path);
            for unknown in custom.unknown_names(self.tool_names(), &config.roster) {
                offer.notices.push(format!("{file}: {}", unknown.message));
            }
        }
        offer
    }

    fn take_notices(&self) -> Vec<String> {
        let config = self.host.config();
        let problems = std::mem::take(&mut *lock(&self.host.shared().instruction_problems));
        let mut notices = Vec::new();
        for mut problem in problems {
            problem.path = config.display(&problem.path).into();
            notices.push(problem.to_string());
        }
        notices.extend(self.host.take_recovery_notices());
        // The first poll comes before the first request, which must not wait for tools to be made.
        let earlier_polls = self.polls.fetch_add(1, Ordering::Relaxed);
        if earlier_polls == 1 {
            notices.extend(config.ineffective_rules(&|| self.tool_names()));
        }
        notices.retain(|notice| lock(&self.given).insert(notice.clone()));
        // There are a dozen polls in a step, and these reports come from before the conversation was opened.
        if earlier_polls == 0 {
            notices.extend(self.workspace.take_untold_put_back());
        }
        notices.extend(self.workspace.take_put_back());
        notices
    }
}
