//! Adding users' agents to the built-in ones, and deciding who may spawn them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use consort_engine::{AgentSpec, Roster};
use consort_protocol::ReasoningOptions;
use consort_settings::Config;

use crate::CustomAgent;

/// Whether an agent of this id takes the user's requests.
pub(crate) fn is_lead(id: &str) -> bool {
    id.starts_with("base") || id == "coordinator"
}

/// Adds the agents from files, and lets the leads spawn them.
pub(crate) fn with_custom_agents(
    mut roster: Roster,
    agents: &BTreeMap<String, CustomAgent>,
) -> Roster {
    if agents.is_empty() {
        return roster;
    }
    let mut specialists = Vec::new();
    for spec in roster.iter() {
        if !spec.definition.spawner_prompt.is_empty() {
            specialists.push(spec.definition.id.clone());
        }
    }
    for mut lead in spawning_leads(&roster) {
        allow_spawning(&mut lead, agents.keys());
        roster.add(lead);
    }
    for (id, agent) in agents {
        let mut spec = agent.spec.clone();
        if agent.spawns_any {
            let others = specialists.iter().filter(|specialist| *specialist != id);
            spec.definition.spawnable_agents.extend(others.cloned());
        }
        if agent.spawns_any || is_lead(id) {
            allow_spawning(&mut spec, agents.keys());
        }
        roster.add(spec);
    }
    roster
}

/// Adds the agents of the embedding program, and lets the leads spawn those that replace none.
pub(crate) fn with_given_agents(mut roster: Roster, agents: &[AgentSpec]) -> Roster {
    let mut new_ids = BTreeSet::new();
    for agent in agents {
        let id = &agent.definition.id;
        if roster.iter().all(|known| known.definition.id != *id) {
            new_ids.insert(id.clone());
        }
    }
    if !new_ids.is_empty() {
        for mut lead in spawning_leads(&roster) {
            lead.definition
                .spawnable_agents
                .extend(new_ids.iter().cloned());
            roster.add(lead);
        }
    }
    for agent in agents {
        roster.add(agent.clone());
    }
    roster
}

/// Applies the `model` of each `[agents.ID]` table, and warns of a table that names no agent.
pub(crate) fn assign_models(roster: &mut Roster, settings: &Config, warnings: &mut Vec<String>) {
    for (id, agent) in &settings.agents {
        let mut spec = match roster.require(id) {
            Ok(spec) => AgentSpec::clone(spec),
            Err(unknown) => {
                warnings.push(format!(
                    "[agents.{id}] in the configuration has no effect. {unknown}"
                ));
                continue;
            }
        };
        if agent.model.is_some() {
            spec.definition.model.clone_from(&agent.model);
            roster.add(spec);
        }
    }
}

/// Gives each agent the effort of its `[agents.ID]` table or, if it has none of its own, that of its role.
pub(crate) fn assign_efforts(roster: &mut Roster, settings: &Config) {
    let mut changed = Vec::new();
    for spec in roster.iter() {
        let definition = &spec.definition;
        let own = definition.reasoning_options.as_ref();
        let says_how_much = own.is_some_and(|own| {
            own.effort.is_some() || own.max_tokens.is_some() || own.enabled == Some(false)
        });
        let mut effort = settings
            .agents
            .get(&definition.id)
            .and_then(|agent| agent.effort);
        if !says_how_much {
            effort = effort.or(settings.effort.of_role(definition.role));
        }
        if let Some(effort) = effort {
            let mut spec = AgentSpec::clone(spec);
            spec.definition.reasoning_options = Some(ReasoningOptions::with_effort(own, effort));
            changed.push(spec);
        }
    }
    for spec in changed {
        roster.add(spec);
    }
}

/// Copies of the leads that have children.
fn spawning_leads(roster: &Roster) -> Vec<AgentSpec> {
    let mut leads = Vec::new();
    for spec in roster.iter() {
        if is_lead(&spec.definition.id) && !spec.definition.spawnable_agents.is_empty() {
            leads.push(AgentSpec::clone(spec));
        }
    }
    leads
}

/// Adds to an agent's children those of `ids` that it does not list yet, other than itself.
fn allow_spawning<'a>(spec: &mut AgentSpec, ids: impl Iterator<Item = &'a String>) {
    let definition = &mut spec.definition;
    let listed: HashSet<String> = definition.spawnable_agents.iter().cloned().collect();
    for id in ids {
        // A user's agent is described up front, even in the place of a built-in one.
        spec.on_demand.agents.retain(|other| other != id);
        if *id != definition.id && !listed.contains(id) {
            definition.spawnable_agents.push(id.clone());
        }
    }
}
