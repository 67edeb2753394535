//! The engine extension that decides which agent gets which servers' tools.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use consort_conventions::Call;
use consort_engine::{
    AgentSpec, CallDetails, Context, Extension, Lane, Offer, Prepared, Tool, ToolError, ToolOutput,
    ToolResult,
};
use consort_policy::Rule;
use consort_protocol::{Action, ToolCall, ToolInfo, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use crate::{Failure, Hub, Server, Wanted, call::Unattended, offer::is_listed, servers_of};

/// What [`Servers`] needs to know of the program around it.
#[async_trait]
pub trait Host: Send + Sync {
    /// The servers that are in force and belong to no one agent.
    fn shared_servers(&self) -> Vec<Server>;

    /// Whether this agent gets every shared server without listing it.
    fn takes_every_server(&self, agent: &str) -> bool;

    /// The `disallowedTools` of this agent's definition.
    fn disallowed_tools(&self, agent: &str) -> &[String];

    /// Makes the conversation's hub. It is called at most once, when a server is first wanted.
    fn open_hub(&self) -> Arc<Hub>;

    /// Runs a call that may write to the project, so that its changes are undone with the turn.
    async fn undoable(&self, call: BoxFuture<'static, ToolResult>) -> ToolResult;
}

/// One conversation's servers, as an engine extension.
pub struct Servers {
    host: Arc<dyn Host>,
    hub: OnceLock<Arc<Hub>>,
}

impl Servers {
    /// Does no I/O.
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self {
            host,
            hub: OnceLock::new(),
        }
    }

    /// Calls a tool of a shared server for a hook. No permission is checked, and nobody answers the server's questions.
    pub async fn call(
        &self,
        server: &str,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<ToolOutput, Failure> {
        let shared = self.host.shared_servers();
        let Some(server) = shared.iter().find(|known| known.name() == server) else {
            return Err(Failure::broken(
                "there is no such server, or it is held back",
            ));
        };
        self.hub()
            .call(server, tool, arguments, &Unattended::default())
            .await
    }

    fn hub(&self) -> &Hub {
        self.hub.get_or_init(|| self.host.open_hub())
    }

    /// Whether an agent's `disallowedTools` name the MCP tool that this call leads to.
    fn is_disallowed(&self, agent: &str, tool: &str, action: Option<&Action>) -> bool {
        for name in self.host.disallowed_tools(agent) {
            if name.starts_with("mcp__")
                && let Ok(rule) = name.parse::<Rule>()
            {
                let calls = Call::all_of(
                    tool,
                    ToolInfo::default(),
                    action,
                    &Value::Null,
                    Path::new(""),
                );
                if calls.iter().any(|it| rule.restricts_tool(&it.tool_name)) {
                    return true;
                }
            }
        }
        false
    }
}

#[async_trait]
impl Extension for Servers {
    async fn tools(&self, agent: &AgentSpec) -> Offer {
        let definition = &agent.definition;
        let (named, _) = servers_of(&definition.mcp_servers);
        let mut shared = self.host.shared_servers();
        if !self.host.takes_every_server(&definition.id) {
            shared.retain(|server| is_listed(server, &definition.tool_names));
        }
        if named.is_empty() && shared.is_empty() {
            return Offer::default();
        }
        let wanted = Wanted {
            named: &named,
            shared: &shared,
            tool_names: &definition.tool_names,
        };
        let offer = self.hub().tools_for(wanted).await;
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        for tool in offer.tools {
            if !self.is_disallowed(&definition.id, tool.name(), None) {
                let host = self.host.clone();
                tools.push(Arc::new(Undoable { tool, host }));
            }
        }
        Offer { tools, ..offer }
    }

    async fn before_tool(&self, tool: &str, _: &Value, context: &Context) -> Result<(), ToolError> {
        let action = context.description().and_then(|call| call.action.as_ref());
        if self.is_disallowed(&context.definition().id, tool, action) {
            return Err("Refused: your definition bars this tool.".to_owned().into());
        }
        Ok(())
    }

    async fn close(&self) {
        if let Some(hub) = self.hub.get() {
            hub.shutdown().await;
        }
    }
}

/// A server's tool, whose changes to the project are undone with the turn.
struct Undoable {
    tool: Arc<dyn Tool>,
    host: Arc<dyn Host>,
}

impl Tool for Undoable {
    fn name(&self) -> &str {
        self.tool.name()
    }

    fn spec(&self) -> ToolSpec {
        self.tool.spec()
    }

    fn info(&self) -> ToolInfo {
        self.tool.info()
    }

    fn describe(&self, input: &Value) -> Option<CallDetails> {
        self.tool.describe(input)
    }

    fn prepare(self: Arc<Self>, input: &Value, caller: &Context) -> Result<Prepared, String> {
        let mut prepared = self.tool.clone().prepare(input, caller)?;
        if prepared.lane != Lane::Look {
            let run = prepared.run;
            prepared.run = Box::new(move |context| {
                Box::pin(async move { self.host.undoable(run(context)).await })
            });
        }
        Ok(prepared)
    }

    fn implied_by(&self, agent: &AgentSpec) -> bool {
        self.tool.implied_by(agent)
    }

    fn adopt(&self, call: &ToolCall, caller: &Context) -> Option<Value> {
        self.tool.adopt(call, caller)
    }

    fn shared_guidance(&self) -> Option<String> {
        self.tool.shared_guidance()
    }
}
