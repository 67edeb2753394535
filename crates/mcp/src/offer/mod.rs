//! The tools that one agent gets.

mod entry;
mod search;
mod tools;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use consort_engine::Tool;
use consort_protocol::did_you_mean;
use futures_util::future::join_all;

use crate::{Hub, Server};
use entry::{Entry, selection};
use tools::{CallTool, DirectTool, SearchTool};

/// With more tools than this, an agent gets [`SEARCH_TOOL`] and [`CALL_TOOL`] in their place.
pub const MAX_DIRECT_TOOLS: usize = 40;
/// Likewise for the size of their descriptions and schemas.
pub const MAX_DIRECT_BYTES: usize = 32_000;
/// The name of the tool that finds the others.
pub const SEARCH_TOOL: &str = "search_mcp_tools";
/// The name of the tool that calls one that was found.
pub const CALL_TOOL: &str = "call_mcp_tool";

/// What an agent wants. Of servers with one name, the last counts, and a named one beats a shared one.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    /// Its own servers.
    pub named: &'a [Server],
    /// The project's and the user's.
    pub shared: &'a [Server],
    /// Its `toolNames`. If they name any of a server's tools, it gets only those of that server.
    pub tool_names: &'a [String],
}

/// What an agent gets.
#[derive(Clone, Default)]
pub struct Offer {
    /// In a fixed order. Each is [implied](Tool::implied_by) by whichever agent it is given to.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Sentences for the user. A hub gives each one once.
    pub notices: Vec<String>,
}

/// Whether an entry of `toolNames` has the form of an MCP tool's name.
pub fn is_tool_name(name: &str) -> bool {
    name.contains('/') || name.contains("__")
}

impl Hub {
    /// Starts the servers that are not yet running, and gives the tools of those that are ready in time.
    pub async fn tools_for(&self, wanted: Wanted<'_>) -> Offer {
        let waits = self.shared.settings.waits;
        let mut servers = BTreeMap::new();
        for (list, wait) in [(wanted.shared, waits.shared), (wanted.named, waits.named)] {
            for server in list {
                // An agent that lists one of a shared server's tools has named that server too.
                let listed = wanted
                    .tool_names
                    .iter()
                    .any(|name| selection(server.name(), name).is_some());
                servers.insert(
                    server.name(),
                    (server, if listed { waits.named } else { wait }),
                );
            }
        }
        servers.retain(|_, (server, _)| !server.is_disabled());
        let found = join_all(
            servers
                .values()
                .map(|(server, wait)| self.entries(server, *wait, wanted.tool_names)),
        )
        .await;
        let (entries, notices): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let entries = entry::with_distinct_names(entries.into_iter().flatten().collect());

        let bytes: usize = entries.iter().map(Entry::bytes).sum();
        let tools: Vec<Arc<dyn Tool>> =
            if entries.len() > MAX_DIRECT_TOOLS || bytes > MAX_DIRECT_BYTES {
                let entries: Arc<[Entry]> = entries.into();
                // All that are wanted, ready or not, so that a late one changes no spec.
                let servers = servers.into_keys().collect::<Vec<_>>().join(", ");
                vec![
                    Arc::new(SearchTool {
                        entries: entries.clone(),
                        servers,
                    }),
                    Arc::new(CallTool(entries)),
                ]
            } else {
                entries
                    .into_iter()
                    .map(|entry| Arc::new(DirectTool(entry)) as _)
                    .collect()
            };
        Offer {
            tools,
            notices: notices
                .into_iter()
                .flatten()
                .filter(|notice| self.is_news(notice))
                .collect(),
        }
    }

    async fn entries(
        &self,
        server: &Server,
        wait: Duration,
        tool_names: &[String],
    ) -> (Vec<Entry>, Vec<String>) {
        let name = server.name();
        let link = match self.link(server) {
            Ok(link) => Arc::new(link),
            Err(failure) => return (Vec::new(), vec![failure.explain(name)]),
        };
        // A server that is restarting keeps its tools, and a call waits for it.
        let known = link.slot.tools();
        let mut notices = match link
            .tools(if known.is_some() {
                Duration::ZERO
            } else {
                wait
            })
            .await
        {
            Some(Err(failure)) => vec![failure.explain(name)],
            None if known.is_none() => {
                vec![format!(
                    "MCP server `{name}` has not started after {wait:?}. Its tools will join when it has."
                )]
            }
            Some(Ok(_)) | None => Vec::new(),
        };
        let Some(tools) = link.slot.tools() else {
            return (Vec::new(), notices);
        };
        let mut entries: Vec<Entry> = tools
            .iter()
            .map(|tool| Entry::new(link.clone(), tool.clone()))
            .collect();
        let picks: Vec<&str> = tool_names
            .iter()
            .filter_map(|listed| selection(name, listed))
            .collect();
        for pick in picks
            .iter()
            .filter(|pick| !entries.iter().any(|entry| entry.is_picked_by(pick)))
        {
            let hint = did_you_mean(pick, tools.iter().map(|tool| tool.name.as_str()));
            notices.push(format!("MCP server `{name}` has no tool `{pick}`.{hint}"));
        }
        entries
            .retain(|entry| picks.is_empty() || picks.iter().any(|pick| entry.is_picked_by(pick)));
        (entries, notices)
    }
}
