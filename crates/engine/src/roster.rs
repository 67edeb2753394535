//! The agents that a conversation can run, and which of them may spawn which.

use std::{collections::HashMap, sync::Arc};

use consort_policy::AgentLimits;
use consort_protocol::{AgentDefinition, ProgramFactory};

use crate::{OnDemand, RosterError};

/// The id of the agent that any agent may run inline, outside every limit on agents.
pub const PRUNER: &str = "context-pruner";

/// An agent that can be run: its definition and, maybe, the program that drives it.
#[derive(Clone, Default)]
pub struct AgentSpec {
    /// Its model, prompts, tools and children.
    pub definition: AgentDefinition,
    /// Without one, its model runs until it ends its turn.
    pub program: Option<ProgramFactory>,
    /// Whether it gets the environment's briefing before its prompt.
    pub briefed: bool,
    /// The tools and children that its prompt only names.
    pub on_demand: OnDemand,
    /// Whether its model is offered only the edit tools of that model's [style](crate::EditStyle). It may call all.
    pub one_edit_style: bool,
    /// What its file holds it to, beyond the list of its tools.
    pub limits: Option<Arc<AgentLimits>>,
}

impl From<AgentDefinition> for AgentSpec {
    fn from(definition: AgentDefinition) -> Self {
        Self {
            definition,
            ..Self::default()
        }
    }
}

/// The agents that a conversation knows.
#[derive(Clone, Default)]
pub struct Roster {
    agents: Vec<Arc<AgentSpec>>,
    aliases: HashMap<String, String>,
    /// The effort of whichever agent is the root, in place of its own.
    pub root_effort: Option<consort_protocol::Effort>,
}

impl Roster {
    /// Adds an agent, in place of any with the same id.
    pub fn add(&mut self, spec: AgentSpec) {
        self.agents
            .retain(|known| known.definition.id != spec.definition.id);
        self.agents.push(Arc::new(spec));
    }

    /// Lets `alias` name the agent `id`, unless an agent has that id itself.
    pub fn alias(&mut self, alias: &str, id: &str) {
        self.aliases.insert(alias.to_owned(), id.to_owned());
    }

    /// Every agent, in the order added.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<AgentSpec>> {
        self.agents.iter()
    }

    /// Looks up `name`, `name@version` or `publisher/name@version`. `_` counts as `-`.
    pub fn get(&self, id: &str) -> Option<&Arc<AgentSpec>> {
        let exact = |id: &str| self.agents.iter().find(|spec| spec.definition.id == id);
        if let Some(spec) = exact(id) {
            return Some(spec);
        }
        let name = id.rsplit('/').next()?.split('@').next()?.replace('_', "-");
        exact(&name).or_else(|| exact(self.aliases.get(&name)?))
    }

    /// As [`get`](Self::get), with an error for an unknown id.
    pub fn require(&self, id: &str) -> Result<&Arc<AgentSpec>, RosterError> {
        self.get(id).ok_or_else(|| RosterError::Unknown {
            id: id.to_owned(),
            available: ids_of(self.iter()),
        })
    }

    /// The agent `id`, or a placeholder if it is no longer defined. A placeholder is enough to close an open run.
    pub(crate) fn get_or_placeholder(&self, id: &str) -> Arc<AgentSpec> {
        if let Some(spec) = self.get(id) {
            return spec.clone();
        }
        let definition = AgentDefinition {
            id: id.to_owned(),
            ..AgentDefinition::default()
        };
        Arc::new(definition.into())
    }

    /// The agents that `parent` may spawn.
    pub fn children_of<'a>(
        &'a self,
        parent: &'a AgentDefinition,
    ) -> impl Iterator<Item = &'a Arc<AgentSpec>> {
        parent.spawnable_agents.iter().filter_map(|id| self.get(id))
    }

    /// The agent `id`, if `parent` may spawn it.
    pub fn child_of(
        &self,
        parent: &AgentDefinition,
        id: &str,
    ) -> Result<Arc<AgentSpec>, RosterError> {
        let Some(spec) = self.get(id) else {
            return Err(RosterError::Unknown {
                id: id.to_owned(),
                available: ids_of(self.children_of(parent)),
            });
        };
        let is_listed = self
            .children_of(parent)
            .any(|child| Arc::ptr_eq(child, spec));
        // As in Codebuff, the main leads may spawn any specialist, though they are told of only a few.
        let is_main_lead = matches!(parent.id.as_str(), "base" | "base-max");
        let is_specialist = !spec.definition.spawner_prompt.is_empty();
        if is_listed || (is_main_lead && is_specialist) {
            return Ok(spec.clone());
        }
        Err(RosterError::NotSpawnable {
            parent: parent.id.clone(),
            id: id.to_owned(),
            available: ids_of(self.children_of(parent)),
        })
    }
}

fn ids_of<'a>(agents: impl Iterator<Item = &'a Arc<AgentSpec>>) -> Vec<String> {
    agents.map(|spec| spec.definition.id.clone()).collect()
}
