//! The engine's tools: one for each entry, or two for them all.

use std::sync::Arc;

use consort_engine::{AgentSpec, Context, Lane, Prepared, Tool, ToolOutput};
use consort_protocol::{ToolCall, ToolSpec, did_you_mean};
use serde_json::{Value, json};

use super::{CALL_TOOL, SEARCH_TOOL, entry::Entry, search};
use crate::output::{MAX_TEXT_BYTES, clip};

const MATCHES_IN_FULL: usize = 5;
const MATCHES_BY_NAME: usize = 100;

pub(super) struct DirectTool(pub Entry);

impl Tool for DirectTool {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn spec(&self) -> ToolSpec {
        let Entry { name, tool, .. } = &self.0;
        ToolSpec {
            name: name.clone(),
            description: tool.description.clone(),
            input_schema: tool.input_schema.clone(),
        }
    }

    fn prepare(self: Arc<Self>, input: &Value, _: &Context) -> Result<Prepared, String> {
        self.0.prepare(input)
    }

    fn implied_by(&self, _: &AgentSpec) -> bool {
        true
    }

    fn adopt(&self, call: &ToolCall, _: &Context) -> Option<Value> {
        self.0
            .answers_to(&call.tool_name)
            .then(|| call.input.clone())
    }
}

pub(super) struct SearchTool {
    pub entries: Arc<[Entry]>,
    pub servers: String,
}

impl SearchTool {
    fn search(&self, query: &str) -> ToolOutput {
        let ranked = search::rank(&self.entries, query);
        let (best, rest) = ranked.split_at(ranked.len().min(MATCHES_IN_FULL));
        let mut sections: Vec<String> = best
            .iter()
            .map(|Entry { name, tool, .. }| {
                format!(
                    "{name}: {}\nArguments: {}",
                    tool.description, tool.input_schema
                )
            })
            .collect();
        let (heading, others) = match best {
            [] => ("Nothing matches. The tools", self.entries.iter().collect()),
            _ => (
                "Weaker matches (search for a name to see its arguments)",
                rest.to_vec(),
            ),
        };
        if !others.is_empty() {
            let names: Vec<&str> = others
                .iter()
                .take(MATCHES_BY_NAME)
                .map(|entry| entry.name.as_str())
                .collect();
            let more = if others.len() > names.len() {
                format!(", and {} more", others.len() - names.len())
            } else {
                String::new()
            };
            sections.push(format!("{heading}: {}{more}", names.join(", ")));
        }
        let value = best
            .iter()
            .map(|Entry { name, tool, .. }| json!({ "name": name, "description": tool.description, "inputSchema": tool.input_schema }));
        ToolOutput::new(
            value.collect(),
            clip(&sections.join("\n\n"), MAX_TEXT_BYTES),
        )
    }
}

impl Tool for SearchTool {
    fn name(&self) -> &str {
        SEARCH_TOOL
    }

    fn spec(&self) -> ToolSpec {
        let query = json!({ "type": "string", "description": "Keywords for what you want to do, or a tool's name" });
        ToolSpec {
            name: SEARCH_TOOL.to_owned(),
            description: format!(
                "Find tools of these MCP servers, with their arguments, for {CALL_TOOL}: {}.",
                self.servers
            ),
            input_schema: json!({ "type": "object", "properties": { "query": query }, "required": ["query"] }),
        }
    }

    fn prepare(self: Arc<Self>, input: &Value, _: &Context) -> Result<Prepared, String> {
        let query = input["query"]
            .as_str()
            .ok_or("Give `query`, a string of keywords.")?
            .to_owned();
        let summary = query.clone();
        Ok(Prepared {
            lane: Lane::Look,
            summary,
            run: Box::new(|_| Box::pin(async move { Ok(self.search(&query)) })),
        })
    }

    fn implied_by(&self, _: &AgentSpec) -> bool {
        true
    }
}

pub(super) struct CallTool(pub Arc<[Entry]>);

impl CallTool {
    fn find(&self, name: &str) -> Option<&Entry> {
        self.0
            .iter()
            .find(|entry| entry.name == name)
            .or_else(|| self.0.iter().find(|entry| entry.answers_to(name)))
    }
}

impl Tool for CallTool {
    fn name(&self) -> &str {
        CALL_TOOL
    }

    fn spec(&self) -> ToolSpec {
        let properties = json!({ "name": { "type": "string" }, "arguments": { "type": "object", "additionalProperties": true } });
        ToolSpec {
            name: CALL_TOOL.to_owned(),
            description: format!("Call a tool that {SEARCH_TOOL} found."),
            input_schema: json!({ "type": "object", "properties": properties, "required": ["name", "arguments"] }),
        }
    }

    fn prepare(self: Arc<Self>, input: &Value, _: &Context) -> Result<Prepared, String> {
        let name = input["name"]
            .as_str()
            .ok_or("Give `name`, the tool to call, and its `arguments`.")?;
        let entry = self.find(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.0.iter().map(|entry| entry.name.as_str()));
            format!("There is no MCP tool `{name}`.{hint} {SEARCH_TOOL} finds them.")
        })?;
        // Calling without them could do something other than what was meant.
        let mut keys = input
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        if let Some(stray) = keys.find(|key| !matches!(key.as_str(), "name" | "arguments")) {
            return Err(format!(
                "Put `{stray}` inside `arguments`. Nothing was done."
            ));
        }
        let prepared = entry.prepare(&input["arguments"])?;
        Ok(Prepared {
            summary: format!("{} {}", entry.name, prepared.summary)
                .trim_end()
                .to_owned(),
            ..prepared
        })
    }

    fn implied_by(&self, _: &AgentSpec) -> bool {
        true
    }

    fn adopt(&self, call: &ToolCall, _: &Context) -> Option<Value> {
        self.find(&call.tool_name)
            .map(|entry| json!({ "name": entry.name, "arguments": call.input }))
    }
}
