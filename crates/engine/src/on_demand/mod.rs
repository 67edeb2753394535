//! Tools and agents that a model is told of only when it asks.
//!
//! Adding a tool to a request would change its start, and lose the provider's cache. So such a tool is never declared.
//! [`SEARCH_TOOL`] describes it in a result, and [`CALL_TOOL`] carries a call of it for the providers that let a model
//! call only declared tools. The engine unwraps that call first, so permissions, hooks and events see the real tool.

mod call;
mod rank;
mod search;

use std::{collections::HashSet, sync::Arc};

use consort_protocol::{AgentDefinition, ToolSpec};
use serde::Deserialize;

pub use self::call::CALL_TOOL;
pub use self::search::SEARCH_TOOL;
pub(crate) use self::{call::unwrap_call, search::search_tool_named};
use crate::{AgentSpec, Offer, Site, Tool, Toolbox, conversation::Shared};

/// Which of an agent's tools and children its prompt only names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OnDemand {
    /// Tools that it holds.
    pub tools: Vec<String>,
    /// The ids of agents that it may spawn.
    pub agents: Vec<String>,
}

impl OnDemand {
    /// Adds these to the tools and children that a definition lists.
    pub fn grant_to(&self, definition: &mut AgentDefinition) {
        definition.tool_names.extend_from_slice(&self.tools);
        definition.spawnable_agents.extend_from_slice(&self.agents);
    }

    /// Adds another agent's.
    pub fn extend(&mut self, other: &Self) {
        self.tools.extend_from_slice(&other.tools);
        self.agents.extend_from_slice(&other.agents);
    }
}

/// What the extensions have offered to one run.
#[derive(Clone, Default)]
pub(crate) struct ExtensionTools {
    pub tools: Vec<Arc<dyn Tool>>,
    /// The names of those that only a search shows.
    searchable: HashSet<String>,
    /// Where those come from. See [`Offer::on_demand`].
    sources: Vec<String>,
}

impl ExtensionTools {
    pub fn add(&mut self, offer: Offer) {
        if let Some(source) = offer.on_demand {
            self.sources.push(source);
            let names = offer.tools.iter().map(|tool| tool.name().to_owned());
            self.searchable.extend(names);
        }
        self.tools.extend(offer.tools);
    }
}

/// The tools of one run, and how its model is told of them.
pub(crate) struct AgentTools {
    /// All that its model may call.
    pub held: Toolbox,
    /// Those that each request declares.
    declared: Toolbox,
    /// Those that [`CALL_TOOL`] lists with their parameters.
    listed: Toolbox,
    sources: Vec<String>,
    agents: Vec<String>,
}

impl AgentTools {
    pub fn new(site: &Site, spec: &AgentSpec, extensions: &ExtensionTools, pruned: bool) -> Self {
        let held = site.toolbox.held_by(spec, pruned).with(&extensions.tools);
        // Without these two names, nothing could be reached that is not declared.
        if held.get(SEARCH_TOOL).is_some() || held.get(CALL_TOOL).is_some() {
            return Self {
                declared: held.clone(),
                held,
                listed: Toolbox::default(),
                sources: Vec::new(),
                agents: Vec::new(),
            };
        }
        let is_listed = |name: &str| spec.on_demand.tools.iter().any(|listed| listed == name);
        Self {
            declared: held.only(|name| !is_listed(name) && !extensions.searchable.contains(name)),
            listed: held.only(is_listed),
            held,
            sources: extensions.sources.clone(),
            agents: spec.on_demand.agents.clone(),
        }
    }

    /// What each request declares.
    pub fn specs(&self, shared: &Shared) -> Vec<ToolSpec> {
        let mut specs = shared.tool_specs(&self.declared);
        if self.has_any_on_demand() {
            specs.push(search::spec(&self.sources, &self.agents));
            specs.push(call::spec(&shared.tool_specs(&self.listed)));
        }
        specs
    }

    fn has_any_on_demand(&self) -> bool {
        self.listed.iter().next().is_some() || !self.sources.is_empty() || !self.agents.is_empty()
    }
}
