//! Agents from Markdown files and scripts.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use consort_conventions::{Agent, Problem, Template};
use consort_engine::AgentSpec;
use consort_protocol::did_you_mean;
use consort_script::{Loaded, Severity};

use super::{Catalog, skill_prompt};
use crate::roster::is_lead;

/// Whose file something comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// It is in the user's home or configuration folder.
    User,
    /// It is in the project or its repository.
    Project,
}

/// An agent from a file.
#[derive(Clone)]
pub struct CustomAgent {
    /// Its file.
    pub path: PathBuf,
    /// Whose file that is.
    pub owner: Owner,
    /// The agent as its file defines it.
    pub spec: AgentSpec,
    /// Its `disallowedTools`.
    pub barred: Vec<String>,
    /// Whether its file leaves the list of tools open.
    takes_any_tool: bool,
    /// Whether its file leaves the list of children open.
    pub(crate) spawns_any: bool,
}

impl CustomAgent {
    /// The skills that the agent lists become part of its system prompt.
    pub(super) fn from_markdown(
        agent: Agent,
        owner: Owner,
        skills: &BTreeMap<String, Template>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut definition = agent.definition;
        for name in &agent.skills {
            if let Some(skill) = skills.get(name) {
                definition.system_prompt += "\n\n";
                definition.system_prompt += &skill_prompt(skill, "");
            } else {
                let hint = did_you_mean(name, skills.keys().map(String::as_str));
                let message = format!("there is no skill `{name}`.{hint}");
                let line = agent.source.line_of(name);
                problems.push(Problem::warning(&agent.source.path, line, message));
            }
        }
        definition.system_prompt += "\n\n{CODEBUFF_KNOWLEDGE_FILES_CONTENTS}";
        Self {
            path: agent.source.path,
            owner,
            spec: AgentSpec {
                briefed: true,
                limits: Some(Arc::new(agent.limits)),
                ..definition.into()
            },
            barred: agent.barred,
            takes_any_tool: agent.takes_any_tool,
            spawns_any: agent.spawns_any,
        }
    }

    pub(super) fn from_scripts(
        scripts: Loaded,
        owner: Owner,
        problems: &mut Vec<Problem>,
    ) -> Vec<Self> {
        problems.extend(scripts.problems.into_iter().map(script_problem));
        let mut agents = Vec::new();
        for agent in scripts.agents {
            agents.push(Self {
                path: agent.path,
                owner,
                takes_any_tool: is_lead(&agent.definition.id),
                spawns_any: false,
                barred: Vec::new(),
                spec: AgentSpec {
                    program: agent.program,
                    ..agent.definition.into()
                },
            });
        }
        agents
    }

    /// The name by which it is run.
    pub fn id(&self) -> &str {
        &self.spec.definition.id
    }
}

impl Catalog {
    /// Whether this agent comes from the user's own folders, which other machines lack.
    pub fn is_personal(&self, id: &str) -> bool {
        self.agents
            .get(id)
            .is_some_and(|agent| agent.owner == Owner::User)
    }

    /// Whether this agent gets every skill and shared MCP server.
    pub fn is_generalist(&self, id: &str) -> bool {
        match self.agents.get(id) {
            Some(agent) => agent.takes_any_tool,
            None => id.starts_with("base") || matches!(id, "worker" | "teammate"),
        }
    }
}

/// Adds agents by id. A project's agent is meant to replace the user's, but two of one owner are more likely a
/// mistake, and get a warning.
pub(crate) fn insert_agents(
    known: &mut BTreeMap<String, CustomAgent>,
    agents: Vec<CustomAgent>,
    problems: &mut Vec<Problem>,
) {
    for agent in agents {
        let id = agent.id().to_owned();
        if let Some(replaced) = known.get(&id)
            && replaced.owner == agent.owner
        {
            let message = format!(
                "its agent `{id}` is replaced by the one in {}",
                agent.path.display()
            );
            problems.push(Problem::warning(&replaced.path, None, message));
        }
        known.insert(id, agent);
    }
}

fn script_problem(problem: consort_script::Problem) -> Problem {
    let message = match problem.hint {
        Some(hint) => format!("{} {hint}", problem.message),
        None => problem.message,
    };
    let line = problem.line.map(|line| line as usize);
    match problem.severity {
        Severity::Error => Problem::error(&problem.path, line, message),
        Severity::Warning => Problem::warning(&problem.path, line, message),
    }
}
