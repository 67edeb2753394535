//! A server's tools as the engine sees them.

use std::{collections::HashSet, sync::Arc};

use consort_engine::{AgentSpec, CallDetails, Context, Prepared, Tool};
use consort_protocol::{Action, ToolCall, ToolSpec};
use serde_json::Value;

use super::entry::Entry;

/// A tool for each entry. `are_declared` says whether every request holds them.
pub(super) fn engine_tools(entries: Vec<Entry>, are_declared: bool) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    let mut introduced = HashSet::new();
    for entry in entries {
        let mut description = entry.tool.description.clone();
        // A server's instructions go with the first of its tools, which keeps them in the cached prefix.
        if are_declared
            && introduced.insert(entry.link.name.clone())
            && let Some(instructions) = entry.server_instructions()
        {
            description += &format!("\n\n{instructions}");
        }
        tools.push(Arc::new(ServerTool { entry, description }));
    }
    tools
}

struct ServerTool {
    entry: Entry,
    description: String,
}

impl Tool for ServerTool {
    fn name(&self) -> &str {
        &self.entry.name
    }

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.entry.name.clone(),
            description: self.description.clone(),
            input_schema: self.entry.tool.input_schema.clone(),
        }
    }

    fn describe(&self, input: &Value) -> Option<CallDetails> {
        let action = Action::Mcp {
            tool: self.entry.rule_name(),
            arguments: input.clone(),
        };
        Some(CallDetails {
            action: Some(action),
            ..CallDetails::default()
        })
    }

    fn prepare(self: Arc<Self>, input: &Value, _: &Context) -> Result<Prepared, String> {
        self.entry.prepare(input)
    }

    fn implied_by(&self, _: &AgentSpec) -> bool {
        true
    }

    fn adopt(&self, call: &ToolCall, _: &Context) -> Option<Value> {
        self.entry
            .answers_to(&call.tool_name)
            .then(|| call.input.clone())
    }

    fn shared_guidance(&self) -> Option<String> {
        self.entry.server_instructions()
    }
}
