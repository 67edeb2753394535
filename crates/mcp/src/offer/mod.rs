//! The tools that one agent gets.

mod entry;
mod tools;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use consort_engine::Offer;
use consort_protocol::did_you_mean;
use futures_util::future::join_all;

use crate::{Hub, Server, Waits};
use entry::{Entry, selection};

/// With more tools than this, an agent gets them on demand.
pub const MAX_DIRECT_TOOLS: usize = 40;
/// Likewise for the size of their descriptions and schemas.
pub const MAX_DIRECT_BYTES: usize = 32_000;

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

impl Hub {
    /// Starts the servers that are not yet running, and gives the tools of those that are ready in time, in a fixed
    /// order. A hub gives each notice once.
    pub async fn tools_for(&self, wanted: Wanted<'_>) -> Offer {
        let servers = wanted.with_waits(self.shared.settings.waits);
        let starts = servers
            .values()
            .map(|(server, wait)| self.entries(server, *wait, wanted.tool_names));
        let mut entries = Vec::new();
        let mut notices = Vec::new();
        for (more_entries, more_notices) in join_all(starts).await {
            entries.extend(more_entries);
            notices.extend(more_notices);
        }
        notices.retain(|notice| self.is_news(notice));
        entry::make_names_distinct(&mut entries);

        let bytes: usize = entries.iter().map(Entry::bytes).sum();
        let is_too_much = entries.len() > MAX_DIRECT_TOOLS || bytes > MAX_DIRECT_BYTES;
        let mut on_demand = None;
        if is_too_much {
            // All that are wanted are named, ready or not, so that a late one changes no spec.
            let names = Vec::from_iter(servers.into_keys()).join(", ");
            on_demand = Some(format!("these MCP servers: {names}"));
        }
        Offer {
            tools: tools::engine_tools(entries, !is_too_much),
            on_demand,
            notices,
        }
    }

    /// The tools of one server that an agent gets, and what the user should know.
    async fn entries(
        &self,
        server: &Server,
        mut wait: Duration,
        tool_names: &[String],
    ) -> (Vec<Entry>, Vec<String>) {
        let name = server.name();
        let link = match self.link(server) {
            Ok(link) => Arc::new(link),
            Err(failure) => return (Vec::new(), vec![failure.explain(name)]),
        };
        // A server that is restarting keeps its tools, and a call waits for it.
        let has_tools = link.slot.tools().is_some();
        if has_tools {
            wait = Duration::ZERO;
        }
        let mut notices = Vec::new();
        match link.tools(wait).await {
            Some(Err(failure)) => notices.push(failure.explain(name)),
            None if !has_tools => notices.push(format!(
                "MCP server `{name}` has not started after {wait:?}. Its tools will join when it has."
            )),
            Some(Ok(_)) | None => {}
        }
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
        for pick in &picks {
            if !entries.iter().any(|entry| entry.is_picked_by(pick)) {
                let hint = did_you_mean(pick, tools.iter().map(|tool| tool.name.as_str()));
                notices.push(format!("MCP server `{name}` has no tool `{pick}`.{hint}"));
            }
        }
        if !picks.is_empty() {
            entries.retain(|entry| picks.iter().any(|pick| entry.is_picked_by(pick)));
        }
        (entries, notices)
    }
}

impl<'a> Wanted<'a> {
    /// The servers that are not disabled, by name, each with how long the agent waits for it.
    fn with_waits(self, waits: Waits) -> BTreeMap<&'a str, (&'a Server, Duration)> {
        let mut servers = BTreeMap::new();
        for server in self.shared {
            // An agent that lists one of a shared server's tools has named that server too.
            let wait = if is_listed(server, self.tool_names) {
                waits.named
            } else {
                waits.shared
            };
            servers.insert(server.name(), (server, wait));
        }
        for server in self.named {
            servers.insert(server.name(), (server, waits.named));
        }
        servers.retain(|_, (server, _)| !server.is_disabled());
        servers
    }
}

/// Whether a tool list has `server/tool`, `server__tool`, `mcp__server__tool` or `mcp__server`.
pub(crate) fn is_listed(server: &Server, tool_names: &[String]) -> bool {
    let mut names = tool_names.iter();
    names.any(|name| selection(server.name(), name).is_some())
}
