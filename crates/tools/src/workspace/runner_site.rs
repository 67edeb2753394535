//! A site whose commands run on a runner, where it does not matter whether this machine has a sandbox.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use consort_engine::{Briefing, BriefingRequest, Environment};
use consort_policy::{Access, Host, Redactor, Rule};
use consort_protocol::{AgentId, Error, HostRequest, Overwrite};
use serde_json::Value;

/// A site's environment, but that commands count as sandboxed. The runner confines them, or refuses them.
pub struct OnRunner(pub Arc<dyn Environment>);

impl Host for OnRunner {
    fn sandbox(&self) -> Result<(), Error> {
        Ok(())
    }

    fn uncommitted(&self) -> Vec<String> {
        self.0.uncommitted()
    }
}

/// It leaves out the offer of the basic sandbox.
#[async_trait]
impl Environment for OnRunner {
    fn root(&self) -> &Path {
        self.0.root()
    }

    async fn begin_turn(&self, key: &str, label: &str) {
        self.0.begin_turn(key, label).await;
    }

    async fn placeholder(&self, name: &str) -> Option<String> {
        self.0.placeholder(name).await
    }

    fn is_volatile(&self, name: &str) -> bool {
        self.0.is_volatile(name)
    }

    async fn briefing(&self, request: BriefingRequest<'_>) -> Briefing {
        self.0.briefing(request).await
    }

    async fn end_processes(&self, agents: Vec<AgentId>) {
        self.0.end_processes(agents).await;
    }

    fn serve(
        &self,
        request: HostRequest,
        permit: &dyn Fn(&Access) -> Result<(), String>,
    ) -> Result<Value, String> {
        self.0.serve(request, permit)
    }

    async fn overwrite(&self, path: &Path, content: &str, redactor: Redactor) -> Option<Overwrite> {
        self.0.overwrite(path, content, redactor).await
    }

    fn save_rules(&self, rules: &[Rule]) -> Result<(), Error> {
        self.0.save_rules(rules)
    }

    fn save_rules_everywhere(&self, allow: &[Rule], deny: &[Rule]) -> Result<(), Error> {
        self.0.save_rules_everywhere(allow, deny)
    }
}
