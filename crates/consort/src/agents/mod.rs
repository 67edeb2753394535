//! The built-in agents. Each is a table in `agents.toml`, prompt files beside it and, for a few, a step program.

use consort_engine::{AgentSpec, OnDemand, Roster};
use consort_protocol::AgentDefinition;
use serde::Deserialize;

pub(crate) const DEFAULT: &str = "base";
pub(crate) const FAST: &str = "base-fast";
pub(crate) const COORDINATOR: &str = "coordinator";

macro_rules! prompts {
    ($($name:literal),+) => { &[$((concat!("{", $name, ".md}"), include_str!(concat!("prompts/", $name, ".md")))),+] };
}

/// A prompt in `agents.toml` pulls these in by `{name.md}`.
const PROMPTS: &[(&str, &str)] = prompts!(
    "base",
    "base-fast",
    "base-plan",
    "worker",
    "editor",
    "code-reviewer",
    "thinker",
    "file-picker",
    "code-searcher",
    "commander",
    "researcher-web",
    "researcher-docs",
    "base-max",
    "coordinator",
    "teammate",
    "selector",
    "conduct"
);

#[derive(Deserialize)]
struct Table {
    agent: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    /// Codebuff's ids that resolve to this agent.
    #[serde(default)]
    aliases: Vec<String>,
    #[serde(default)]
    briefed: bool,
    /// The id of an earlier entry that this one builds on.
    extends: Option<String>,
    #[serde(default, rename = "onDemand")]
    on_demand: OnDemand,
    #[serde(flatten)]
    definition: AgentDefinition,
}

pub(crate) fn built_in() -> Roster {
    let table: Table =
        toml::from_str(include_str!("agents.toml")).expect("the built-in agents are valid");
    let mut roster = Roster::default();
    for entry in table.agent {
        let mut definition = entry.definition;
        let mut briefed = entry.briefed;
        let mut on_demand = entry.on_demand;
        on_demand.grant_to(&mut definition);
        include_prompts(&mut definition.system_prompt);
        include_prompts(&mut definition.instructions_prompt);
        if let Some(base) = entry.extends.and_then(|id| roster.get(&id)) {
            briefed = base.briefed;
            on_demand.extend(&base.on_demand);
            extend(&mut definition, &base.definition);
        }
        for alias in &entry.aliases {
            roster.alias(alias, &definition.id);
        }
        roster.add(AgentSpec {
            program: consort_extensions::agent_program(&definition.id),
            definition,
            briefed,
            on_demand,
            one_edit_style: true,
            limits: None,
        });
    }
    roster
}

fn include_prompts(prompt: &mut String) {
    for (placeholder, text) in PROMPTS {
        if prompt.contains(placeholder) {
            *prompt = prompt.replace(placeholder, text.trim_end());
        }
    }
}

/// Gives an agent the tools and children of its base, and that one's system prompt if it has none.
fn extend(definition: &mut AgentDefinition, base: &AgentDefinition) {
    definition.tool_names.extend_from_slice(&base.tool_names);
    definition
        .spawnable_agents
        .extend_from_slice(&base.spawnable_agents);
    if definition.system_prompt.is_empty() {
        definition.system_prompt.clone_from(&base.system_prompt);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_prompt_file_that_an_agent_names_is_pulled_in() {
        for spec in super::built_in().iter() {
            let prompts = [
                &spec.definition.system_prompt,
                &spec.definition.instructions_prompt,
            ];
            assert!(
                !prompts.iter().any(|prompt| prompt.contains(".md}")),
                "{}",
                spec.definition.id
            );
        }
    }
}
