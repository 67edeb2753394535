//! Which agent gets which MCP tools.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use consort_conventions::Call;
use consort_engine::{AgentSpec, Context, Extension, Lane, Offer, Prepared, Tool, ToolError};
use consort_mcp::{Hub, Server, Wanted};
use consort_policy::Rule;
use consort_protocol::{ToolCall, ToolSpec};
use consort_tools::Workbench;
use serde_json::Value;

use super::{lock, undoable};
use crate::Client;

/// Whether a tool list has `server/tool`, `server__tool`, `mcp__server__tool` or `mcp__server`.
fn is_listed(server: &Server, tool_names: &[String]) -> bool {
    let plain = server
        .name()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let listed = tool_names
        .iter()
        .filter(|name| consort_mcp::is_tool_name(name));
    let mut owners = listed.filter_map(|name| {
        name.strip_prefix("mcp__")
            .unwrap_or(name)
            .split('/')
            .next()?
            .split("__")
            .next()
    });
    owners.any(|owner| owner == server.name() || owner == plain)
}

/// One conversation's servers.
pub(super) struct Servers {
    client: Client,
    bench: Arc<Workbench>,
    hub: OnceLock<Arc<Hub>>,
}

impl Servers {
    pub fn new(client: &Client, bench: &Arc<Workbench>) -> Self {
        Self {
            client: client.clone(),
            bench: bench.clone(),
            hub: OnceLock::new(),
        }
    }

    /// Whether an agent's `disallowedTools` name the MCP tool that this call leads to.
    fn bars(&self, agent: &str, tool: &str, input: &Value) -> bool {
        let barred = self
            .client
            .0
            .catalog
            .agents
            .get(agent)
            .into_iter()
            .flat_map(|own| &own.barred);
        barred
            .filter(|name| name.starts_with("mcp__"))
            .filter_map(|name| name.parse::<Rule>().ok())
            .any(|rule| {
                Call::all_of(tool, input, Path::new(""))
                    .iter()
                    .any(|call| rule.restricts_tool(&call.tool_name))
            })
    }
}

#[async_trait]
impl Extension for Servers {
    async fn tools(&self, agent: &AgentSpec) -> Offer {
        let (catalog, definition) = (&self.client.0.catalog, &agent.definition);
        let (named, _) = consort_mcp::servers_of(&definition.mcp_servers);
        let mut shared = self.client.shared_servers();
        shared.retain(|server| {
            catalog.is_generalist(&definition.id) || is_listed(server, &definition.tool_names)
        });
        if named.is_empty() && shared.is_empty() {
            return Offer::default();
        }
        let hub = self.hub.get_or_init(|| Arc::new(self.client.hub()));
        *lock(&catalog.hub) = Arc::downgrade(hub);
        let mut offer = hub
            .tools_for(Wanted {
                named: &named,
                shared: &shared,
                tool_names: &definition.tool_names,
            })
            .await;
        offer
            .tools
            .retain(|tool| !self.bars(&definition.id, tool.name(), &Value::Null));
        let tools = offer
            .tools
            .into_iter()
            .map(|tool| Arc::new(Undoable(tool, self.bench.clone())) as _);
        Offer {
            tools: tools.collect(),
            notices: offer.notices,
        }
    }

    async fn before_tool(
        &self,
        tool: &str,
        input: &Value,
        context: &Context,
    ) -> Result<(), ToolError> {
        match self.bars(&context.definition().id, tool, input) {
            true => Err("Refused: your definition bars this tool.".to_owned().into()),
            false => Ok(()),
        }
    }

    async fn close(&self) {
        if let Some(hub) = self.hub.get() {
            hub.shutdown().await;
        }
    }
}

/// A server's tool, whose changes to the project are undone with the turn.
struct Undoable(Arc<dyn Tool>, Arc<Workbench>);

impl Tool for Undoable {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn spec(&self) -> ToolSpec {
        self.0.spec()
    }

    fn prepare(self: Arc<Self>, input: &Value, caller: &Context) -> Result<Prepared, String> {
        let Prepared {
            lane,
            summary,
            mut run,
        } = self.0.clone().prepare(input, caller)?;
        if lane != Lane::Look {
            run = Box::new(move |context| {
                Box::pin(async move { undoable(&self.1, run(context)).await })
            });
        }
        Ok(Prepared { lane, summary, run })
    }

    fn implied_by(&self, agent: &AgentSpec) -> bool {
        self.0.implied_by(agent)
    }

    fn adopt(&self, call: &ToolCall, caller: &Context) -> Option<Value> {
        self.0.adopt(call, caller)
    }
}
