//! Agents written as Markdown for Claude Code or opencode, or as TOML for Codex.

use consort_protocol::{AgentDefinition, ModelRole, ReasoningOptions};
use serde_json::{Map, Value};

use crate::{
    Hook, Problem, Reader, Source,
    front_matter::{self, Fields},
    hooks,
    spelling::{is_slip_for, same_word},
    tool_names,
};

/// A later folder's agent beats an earlier one's.
const FOLDERS: [&str; 6] = [
    ".config/opencode/agent",
    ".config/opencode/agents",
    ".opencode/agent",
    ".opencode/agents",
    ".claude/agents",
    ".agents/agents",
];

/// An agent that is a prompt and some settings.
#[derive(Clone, Debug)]
pub struct Agent {
    /// Its file.
    pub source: Source,
    /// The system prompt is the file's body. Tools have consort's names.
    pub definition: AgentDefinition,
    /// It lists no tools, and so also gets those of the shared MCP servers.
    pub takes_any_tool: bool,
    /// It holds the tool that spawns, and names no children.
    pub spawns_any: bool,
    /// Tools that it must not be given.
    pub barred: Vec<String>,
    /// Skills whose text belongs in its prompt.
    pub skills: Vec<String>,
    /// Hooks that run for this agent alone.
    pub hooks: Vec<Hook>,
}

impl Reader<'_> {
    /// The Markdown and TOML agents. Of two with one id, the later should win.
    pub fn agents(&mut self) -> Vec<Agent> {
        let mut agents = Vec::new();
        for source in self.files(".codex/agents", "toml", true) {
            let fields = toml::from_str(&source.text).map(Fields).map_err(|error| {
                let line = error
                    .span()
                    .map(|span| source.text[..span.start].matches('\n').count() + 1);
                self.problems.push(Problem::error(
                    &source.path,
                    line,
                    format!("not valid TOML: {}", error.message()),
                ));
            });
            let Ok(fields) = fields else { continue };
            agents.extend(self.agent(
                source,
                &fields,
                fields.text("developerinstructions").unwrap_or_default(),
            ));
        }
        // Directly in `.agents`, notes lie beside agents.
        for (folder, only_agents) in FOLDERS
            .map(|folder| (folder, true))
            .into_iter()
            .chain([(".agents", false)])
        {
            for source in self.files(folder, "md", only_agents) {
                let is_meant = only_agents && !source.stem().eq_ignore_ascii_case("readme");
                match front_matter::split(&source).map(|(fields, body)| (fields, body.to_owned())) {
                    Ok((Some(fields), body))
                        if is_meant
                            || fields.get("name").and(fields.get("description")).is_some() =>
                    {
                        agents.extend(self.agent(source, &fields, body));
                    }
                    Ok(_) if is_meant => {
                        let message = "not an agent, as it has no front matter; start it with `---`, `name:`, `description:` and `---`";
                        self.problems
                            .push(Problem::warning(&source.path, Some(1), message));
                    }
                    Err(problem) if is_meant => self.problems.push(problem),
                    _ => {}
                }
            }
        }
        agents
    }

    fn agent(&mut self, source: Source, fields: &Fields, system_prompt: String) -> Option<Agent> {
        if fields.flag("disable").or(fields.flag("disabled")) == Some(true) {
            return None;
        }
        let display_name = fields.text("name").unwrap_or_else(|| source.stem());
        let words: Vec<_> = display_name
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let id = words.join("-").to_lowercase();
        if id.is_empty() {
            self.problems.push(Problem::error(
                &source.path,
                source.line_of("name"),
                "`name` needs a letter or a digit",
            ));
            return None;
        }
        if let Some((word, cause)) = lost_restriction(fields) {
            let message = format!("left out, as it could hold more than was meant: {cause}");
            self.problems
                .push(Problem::error(&source.path, source.line_of(&word), message));
            return None;
        }
        let mut warn = |key: &str, message: String| {
            self.problems
                .push(Problem::warning(&source.path, source.line_of(key), message))
        };
        if fields.get("description").is_none() {
            warn(
                "name",
                "there is no `description`, so a lead cannot tell when to use this agent"
                    .to_owned(),
            );
        }
        for key in ["isolation", "background"]
            .into_iter()
            .filter(|key| fields.get(key).is_some_and(|value| *value != false))
        {
            warn(
                key,
                format!("`{key}` has no effect: whoever spawns an agent decides that"),
            );
        }
        let steps = ["maxturns", "maxsteps", "steps"]
            .into_iter()
            .find_map(|key| fields.text(key));
        let max_steps = steps
            .as_ref()
            .and_then(|steps| steps.parse().ok())
            .filter(|steps| *steps > 0);
        if let (Some(steps), None) = (&steps, max_steps) {
            warn(
                steps,
                format!(
                    "the limit on turns is ignored, because `{steps}` is not a whole number above 0"
                ),
            );
        }
        let (model, role) = model(fields.text("model"));
        let effort = fields
            .get("effort")
            .or(fields.get("modelreasoningeffort"))
            .cloned();
        let effort = effort.and_then(|effort| serde_json::from_value(effort).ok());
        let mut agent = Agent {
            definition: AgentDefinition {
                id,
                display_name,
                model,
                role,
                reasoning_options: effort.map(|effort| ReasoningOptions {
                    effort: Some(effort),
                    ..Default::default()
                }),
                mcp_servers: own_servers(fields),
                spawner_prompt: fields.text("description").unwrap_or_default(),
                system_prompt,
                read_only: fields
                    .text("permissionmode")
                    .is_some_and(|mode| same_word(&mode, "plan"))
                    || fields
                        .text("sandboxmode")
                        .is_some_and(|mode| same_word(&mode, "read-only")),
                max_steps,
                ..AgentDefinition::default()
            },
            source: Source::default(),
            takes_any_tool: false,
            spawns_any: false,
            barred: Vec::new(),
            skills: fields.list("skills").unwrap_or_default(),
            hooks: Vec::new(),
        };
        agent.choose_tools(fields, &mut warn);
        agent.hooks = hooks::parse(
            fields.get("hooks").unwrap_or(&Value::Null),
            &source,
            &mut self.problems,
        );
        agent
            .hooks
            .iter_mut()
            .for_each(|hook| hook.agent = Some(agent.definition.id.clone()));
        Some(Agent { source, ..agent })
    }
}

impl Agent {
    fn choose_tools(&mut self, fields: &Fields, warn: &mut impl FnMut(&str, String)) {
        let names = |key: &str| {
            let listed = fields
                .list(key)
                .filter(|_| !fields.get(key).is_some_and(Value::is_object))?;
            Some(
                listed
                    .iter()
                    .flat_map(|item| front_matter::items(item, |c| c == ',' || c.is_whitespace()))
                    .collect::<Vec<_>>(),
            )
        };
        let listed = names("tools")
            .or_else(|| names("allowedtools"))
            .filter(|names| {
                !names
                    .iter()
                    .any(|name| name == "*" || name.eq_ignore_ascii_case("all"))
            });
        self.takes_any_tool = listed.is_none();
        let definition = &mut self.definition;
        for entry in listed.unwrap_or_else(|| {
            tool_names::USUAL
                .iter()
                .map(|&name| name.to_owned())
                .collect()
        }) {
            let (name, pattern) = entry.split_once('(').unwrap_or((&entry, ""));
            let own = tool_names::granted_by(name);
            if own == [tool_names::SPAWN] {
                definition
                    .spawnable_agents
                    .extend(front_matter::items(pattern.trim_end_matches(')'), |c| {
                        c == ','
                    }));
            } else if !pattern.is_empty() {
                warn(
                    name,
                    format!("`{entry}` gives all of `{name}`; narrow it with permission rules"),
                );
            }
            for tool in own {
                if !definition.tool_names.contains(&tool) {
                    definition.tool_names.push(tool);
                }
            }
        }
        let shared_servers = fields
            .get("mcpservers")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        definition.tool_names.extend(
            shared_servers
                .filter_map(Value::as_str)
                .map(|server| format!("mcp__{server}")),
        );

        let barred = names("disallowedtools")
            .unwrap_or_default()
            .into_iter()
            .chain(switched_off(fields));
        self.barred = barred
            .flat_map(|entry| tool_names::barred_by(entry.split('(').next().unwrap_or_default()))
            .collect();
        definition
            .tool_names
            .retain(|name| !self.barred.contains(name));
        let spawns = definition
            .tool_names
            .iter()
            .any(|name| name == tool_names::SPAWN);
        definition.spawnable_agents.retain(|_| spawns);
        self.spawns_any = spawns && definition.spawnable_agents.is_empty();
    }
}

/// A limit on the agent that a slip would lift: the word at fault, and the cause.
fn lost_restriction(fields: &Fields) -> Option<(String, String)> {
    let misspelt = |word: &str, known: &[&str]| {
        let meant = known.iter().find(|known| is_slip_for(word, known))?;
        Some((
            word.to_owned(),
            format!("`{word}` is unknown; did you mean `{meant}`?"),
        ))
    };
    let keys = [
        "tools",
        "allowedTools",
        "disallowedTools",
        "permissionMode",
        "sandbox_mode",
    ];
    let barred = fields.list("disallowedtools").unwrap_or_default();
    let unreadable = [
        (
            "disallowedTools",
            fields.get("disallowedtools").is_some_and(Value::is_object),
        ),
        (
            "permission",
            fields
                .get("permission")
                .and_then(Value::as_str)
                .is_some_and(|text| text.contains("deny")),
        ),
        (
            "permissions",
            fields
                .get("permissions")
                .and_then(Value::as_str)
                .is_some_and(|text| text.contains("deny")),
        ),
    ];
    let unreadable = unreadable.into_iter().find(|(_, is_so)| *is_so);
    (fields.0.keys().find_map(|key| misspelt(key, &keys)))
        .or_else(|| {
            barred
                .iter()
                .find_map(|name| misspelt(name, &["Bash", "Edit", "Write", "Read", "WebFetch"]))
        })
        .or_else(|| misspelt(&fields.text("permissionmode")?, &["plan"]))
        .or_else(|| {
            unreadable.map(|(key, _)| {
                (
                    key.to_owned(),
                    format!("`{key}` does not have the expected shape"),
                )
            })
        })
}

/// opencode's `tools: {bash: false}`, `permission: {edit: deny}` and `permissions: [{action, resource, effect}]`.
fn switched_off(fields: &Fields) -> Vec<String> {
    let entries = |key| {
        fields
            .get(key)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
    };
    let tools = entries("tools")
        .filter(|(_, on)| front_matter::flag(on) == Some(false))
        .map(|(name, _)| name.as_str());
    let denied =
        entries("permission").filter(|(_, effect)| **effect == "deny" || effect["*"] == "deny");
    let rules = fields
        .get("permissions")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let ruled_out = rules
        .filter(|rule| rule["effect"] == "deny")
        .filter_map(|rule| rule["action"].as_str());
    let actions = denied.map(|(name, _)| name.as_str()).chain(ruled_out);
    // There, the `edit` permission covers every way to change a file.
    let actions = actions
        .flat_map(|action| [Some(action), (action == "edit").then_some("write")])
        .flatten();
    tools.chain(actions).map(str::to_owned).collect()
}

/// An alias stands for a role, so that it works with whichever provider the user has.
fn model(written: Option<String>) -> (Option<String>, ModelRole) {
    let written = written.unwrap_or_default();
    let name = written.split(['#', '[']).next().unwrap_or_default();
    let model = match name.to_ascii_lowercase().as_str() {
        "haiku" | "fast" => return (None, ModelRole::Fast),
        "review" => return (None, ModelRole::Review),
        "" | "inherit" | "default" | "sonnet" | "opus" | "opusplan" | "lead" => None,
        bare if bare.contains('/') => Some(name.to_owned()),
        bare if bare.starts_with("claude-") => Some(format!("anthropic/{bare}")),
        bare if bare.starts_with("gpt-") => Some(format!("openai/{bare}")),
        _ => Some(name.to_owned()),
    };
    (
        model,
        if name.contains("haiku") {
            ModelRole::Fast
        } else {
            ModelRole::Lead
        },
    )
}

/// A map of servers, or a list of such maps.
fn own_servers(fields: &Fields) -> Map<String, Value> {
    let maps = match fields.get("mcpservers") {
        Some(Value::Array(items)) => items.iter().collect(),
        other => Vec::from_iter(other),
    };
    maps.into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::clone)
        .collect()
}
