//! The tool that describes the tools and agents that a prompt leaves out.

use std::sync::Arc;

use consort_protocol::{ToolCall, ToolInfo, ToolKind, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::rank;
use crate::{Context, Lane, Tool, ToolOutput, ToolResult, TypedTool, prompts, tool_spec};

/// The name of the tool that finds the others.
pub const SEARCH_TOOL: &str = "search_tools";
/// Its name when it served only MCP tools. Stored conversations and users' scripts still use it.
const EARLIER_NAME: &str = "search_mcp_tools";

const MATCHES_IN_FULL: usize = 5;
const MAX_TEXT_BYTES: usize = 50_000;

pub(super) fn spec(sources: &[String], agents: &[String]) -> ToolSpec {
    let mut description = SearchTools::DESCRIPTION.to_owned();
    for source in sources {
        description += &format!(" It finds the tools of {source}.");
    }
    if !agents.is_empty() {
        description += &format!(" It also describes these agents: {}.", agents.join(", "));
    }
    tool_spec::<SearchInput>(SEARCH_TOOL, &description)
}

/// The search, if `name` is one of its names.
pub(crate) fn search_tool_named(name: &str) -> Option<Arc<dyn Tool>> {
    if name != SEARCH_TOOL && name != EARLIER_NAME {
        return None;
    }
    Some(Arc::new(SearchTools))
}

struct SearchTools;

#[derive(Deserialize, JsonSchema)]
struct SearchInput {
    query: String,
}

impl TypedTool for SearchTools {
    type Input = SearchInput;
    const NAME: &'static str = SEARCH_TOOL;
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Other).verb("Find tools");
    const DESCRIPTION: &'static str = "Describe more tools, by name or keywords.";

    fn lane(&self, _: &SearchInput, _: &Context) -> Lane {
        Lane::Look
    }

    fn summary(&self, input: &SearchInput) -> String {
        input.query.clone()
    }

    async fn run(&self, input: SearchInput, context: Context) -> ToolResult {
        Ok(search(&input.query, &context))
    }
}

fn search(query: &str, context: &Context) -> ToolOutput {
    let tools = undeclared_tools(context);
    let specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec()).collect();
    let agents = matching_agents(query, context);

    let mut best = Vec::new();
    for (index, tool) in tools.iter().enumerate() {
        if is_named(tool.as_ref(), query, context) {
            best.push(index);
        }
    }
    let mut weaker = rank::rank(&specs, query);
    weaker.retain(|index| !best.contains(index));
    let has_keywords = query.split_whitespace().count() > best.len() + agents.len();
    if has_keywords {
        let room = MATCHES_IN_FULL.saturating_sub(best.len());
        best.extend(weaker.drain(..weaker.len().min(room)));
    }

    let mut sections = Vec::new();
    let mut values = Vec::new();
    for index in &best {
        let spec = &specs[*index];
        sections.push(format!(
            "{}: {}\nArguments: {}",
            spec.name, spec.description, spec.input_schema
        ));
        values.push(json!(spec));
    }
    for index in &best {
        if let Some(guidance) = tools[*index].shared_guidance()
            && !sections.contains(&guidance)
        {
            sections.push(guidance);
        }
    }
    if !agents.is_empty() {
        sections.push(prompts::agent_list(&agents));
    }
    if sections.is_empty() {
        let names = prompts::some_names(specs.iter().map(|spec| spec.name.as_str()));
        sections.push(format!("Nothing matches. The tools: {names}"));
    } else if !weaker.is_empty() {
        let names = prompts::some_names(weaker.iter().map(|index| specs[*index].name.as_str()));
        sections.push(format!(
            "Weaker matches (search for a name to see its arguments): {names}"
        ));
    }
    ToolOutput::new(values.into(), clipped(sections.join("\n\n")))
}

/// The tools that the agent holds, and that its model's requests do not declare.
fn undeclared_tools(context: &Context) -> Vec<&Arc<dyn Tool>> {
    let scope = &context.scope;
    let withheld = match scope.model() {
        Ok(model) => scope.prefix.withheld_from(&model, &scope.site.toolbox),
        Err(_) => Vec::new(),
    };
    let is_undeclared = |name: &str| !scope.prefix.has_tool(name) || withheld.contains(&name);
    let held = scope.tools.iter();
    held.filter(|tool| is_undeclared(tool.name())).collect()
}

/// Whether a word of the query is the tool's name, in any spelling, or its name without its server's.
fn is_named(tool: &dyn Tool, query: &str, context: &Context) -> bool {
    let own_part = tool.name().split_once("__").map(|(_, own)| own);
    if own_part == Some(query.trim()) {
        return true;
    }
    let mut words = query.split([' ', ',']).take(rank::MAX_QUERY_WORDS);
    words.any(|word| {
        let call = ToolCall {
            tool_name: word.to_owned(),
            ..ToolCall::default()
        };
        word == tool.name() || tool.adopt(&call, context).is_some()
    })
}

/// The lines of the children that are on demand and that the query names. The word "agent" gives all, if it names none.
fn matching_agents(query: &str, context: &Context) -> Vec<String> {
    let spec = &context.scope.spec;
    let mut all = Vec::new();
    let mut named = Vec::new();
    for child in context.roster().children_of(&spec.definition) {
        let id = &child.definition.id;
        if !spec.on_demand.agents.contains(id) {
            continue;
        }
        let line = prompts::agent_line(&child.definition);
        if rank::mentions(query, id) {
            named.push(line.clone());
        }
        all.push(line);
    }
    if named.is_empty() && rank::mentions(query, "agent") {
        return all;
    }
    named
}

fn clipped(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text += "\n[The rest is cut. Search for one name.]";
    }
    text
}
