//! A site whose commands run on a runner, where it does not matter whether this machine has a sandbox.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use consort_engine::{Briefing, BriefingRequest, Environment};
use consort_policy::{Access, Host, Redactor, Rule};
use consort_protocol::{AgentId, Error, HostRequest, Overwrite};
use serde_json::Value;

use super::RunnerWorkspace;

/// A site as the policy sees it, but that commands count as sandboxed. The runner confines them, or refuses them.
pub struct OnRunner(pub Arc<dyn Environment>);

impl Host for OnRunner {
    fn sandbox(&self) -> Result<(), Error> {
        Ok(())
    }

    fn uncommitted(&self) -> Vec<String> {
        self.0.uncommitted()
    }
}

/// The environment of a site whose commands run in `workspace`.
pub(super) struct RunnerSite {
    pub here: Arc<dyn Environment>,
    pub workspace: Arc<RunnerWorkspace>,
}

impl Host for RunnerSite {
    fn sandbox(&self) -> Result<(), Error> {
        Ok(())
    }

    fn uncommitted(&self) -> Vec<String> {
        self.here.uncommitted()
    }
}

/// It leaves out the offer of the basic sandbox.
#[async_trait]
impl Environment for RunnerSite {
    fn root(&self) -> &Path {
        self.here.root()
    }

    async fn begin_turn(&self, key: &str, label: &str) {
        self.here.begin_turn(key, label).await;
    }

    async fn placeholder(&self, name: &str) -> Option<String> {
        self.here.placeholder(name).await
    }

    fn is_volatile(&self, name: &str) -> bool {
        self.here.is_volatile(name)
    }

    async fn briefing(&self, request: BriefingRequest<'_>) -> Briefing {
        self.here.briefing(request).await
    }

    async fn end_processes(&self, agents: Vec<AgentId>) {
        self.workspace.end_processes(&agents);
        self.here.end_processes(agents).await;
    }

    fn serve(
        &self,
        request: HostRequest,
        permit: &dyn Fn(&Access) -> Result<(), String>,
    ) -> Result<Value, String> {
        self.here.serve(request, permit)
    }

    async fn overwrite(&self, path: &Path, content: &str, redactor: Redactor) -> Option<Overwrite> {
        self.here.overwrite(path, content, redactor).await
    }

    fn save_rules(&self, rules: &[Rule]) -> Result<(), Error> {
        self.here.save_rules(rules)
    }

    fn save_rules_everywhere(&self, allow: &[Rule], deny: &[Rule]) -> Result<(), Error> {
        self.here.save_rules_everywhere(allow, deny)
    }
}
