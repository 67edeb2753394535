//! Agents written as Markdown for Claude Code or opencode, or as TOML for Codex.

mod limits;

use consort_policy::AgentLimits;
use consort_protocol::{AgentDefinition, Effort, ReasoningOptions};
use serde_json::{Map, Value};

use self::limits::LostLimit;
use crate::{
    Hook, Problem, Reader, Source,
    front_matter::{self, Fields},
    hooks, model_names,
    spelling::same_word,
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
    /// The patterns of its tools, and its `isolation`.
    pub limits: AgentLimits,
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
            agents.push(self.toml_agent(source));
        }
        for folder in FOLDERS {
            for source in self.files(folder, "md", true) {
                let is_readme = source.stem().eq_ignore_ascii_case("readme");
                agents.push(self.markdown_agent(source, !is_readme));
            }
        }
        // Directly in `.agents`, notes lie beside agents.
        for source in self.files(".agents", "md", false) {
            agents.push(self.markdown_agent(source, false));
        }
        agents.into_iter().flatten().collect()
    }

    fn toml_agent(&mut self, source: Source) -> Option<Agent> {
        match toml::from_str(&source.text).map(Fields) {
            Ok(fields) => {
                let prompt = fields.text("developerinstructions").unwrap_or_default();
                self.agent(source, &fields, prompt)
            }
            Err(error) => {
                let before = error.span().map(|span| &source.text[..span.start]);
                let line = before.map(|text| text.matches('\n').count() + 1);
                let message = format!("not valid TOML: {}", error.message());
                self.problems
                    .push(Problem::error(&source.path, line, message));
                None
            }
        }
    }

    /// A file that is not surely meant as an agent is one only if it has a name and a description.
    fn markdown_agent(&mut self, source: Source, is_surely_meant: bool) -> Option<Agent> {
        let problem = match front_matter::split(&source) {
            Ok((Some(fields), body)) => {
                let is_described =
                    fields.get("name").is_some() && fields.get("description").is_some();
                if !is_surely_meant && !is_described {
                    return None;
                }
                let body = body.to_owned();
                return self.agent(source, &fields, body);
            }
            Ok((None, _)) => {
                let message = "not an agent, as it has no front matter; start it with `---`, `name:`, `description:` and `---`";
                Problem::warning(&source.path, Some(1), message)
            }
            Err(problem) => {
                // Notes seldom begin with front matter that has a description.
                if source
                    .text
                    .lines()
                    .any(|line| line.starts_with("description:"))
                {
                    self.problems.push(problem);
                    return None;
                }
                problem
            }
        };
        if is_surely_meant {
            self.problems.push(problem);
        }
        None
    }

    fn agent(&mut self, source: Source, fields: &Fields, system_prompt: String) -> Option<Agent> {
        if fields.flag("disable").or(fields.flag("disabled")) == Some(true) {
            return None;
        }
        let display_name = fields.text("name").unwrap_or_else(|| source.stem());
        let id = id_of(&display_name);
        if id.is_empty() {
            let message = "`name` needs a letter or a digit";
            self.problems.push(Problem::error(
                &source.path,
                source.line_of("name"),
                message,
            ));
            return None;
        }
        let limits = match limits::read(fields) {
            Ok(limits) => limits,
            Err(LostLimit { word, cause }) => {
                let message = format!("left out, as it could hold more than was meant: {cause}");
                self.problems
                    .push(Problem::error(&source.path, source.line_of(&word), message));
                return None;
            }
        };
        let mut warn = |key: &str, message: String| {
            self.problems
                .push(Problem::warning(&source.path, source.line_of(key), message));
        };
        check_fields(fields, &mut warn);
        let (model, role) = model_names::parse(&fields.text("model").unwrap_or_default());
        let mut agent = Agent {
            definition: AgentDefinition {
                id,
                display_name,
                model,
                role,
                max_steps: max_steps(fields, &mut warn),
                reasoning_options: reasoning(fields, &mut warn),
                mcp_servers: own_servers(fields),
                spawner_prompt: fields.text("description").unwrap_or_default(),
                system_prompt,
                read_only: is_read_only(fields),
                ..AgentDefinition::default()
            },
            source: source.clone(),
            takes_any_tool: false,
            spawns_any: false,
            barred: Vec::new(),
            limits,
            skills: fields.list("skills").unwrap_or_default(),
            hooks: Vec::new(),
        };
        agent.choose_tools(fields);
        if let Some(section) = fields.get("hooks") {
            agent.hooks = hooks::parse(section, &source, &mut self.problems);
        }
        for hook in &mut agent.hooks {
            hook.agent = Some(agent.definition.id.clone());
        }
        Some(agent)
    }
}

fn id_of(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase()
}

/// Warns of what is missing or has no effect. `warn` takes a word to find the line by, and the message.
fn check_fields(fields: &Fields, warn: &mut impl FnMut(&str, String)) {
    if fields.get("description").is_none() {
        let message = "there is no `description`, so a lead cannot tell when to use this agent";
        warn("name", message.to_owned());
    }
    if fields
        .get("background")
        .is_some_and(|value| *value != false)
    {
        let message = "`background` has no effect: whoever spawns an agent decides that";
        warn("background", message.to_owned());
    }
}

fn max_steps(fields: &Fields, warn: &mut impl FnMut(&str, String)) -> Option<u32> {
    let keys = ["maxturns", "maxsteps", "steps"];
    let written = keys.into_iter().find_map(|key| fields.text(key))?;
    if let Ok(steps @ 1..) = written.parse::<u32>() {
        return Some(steps);
    }
    let message =
        format!("the limit on turns is ignored, because `{written}` is not a whole number above 0");
    warn(&written, message);
    None
}

fn reasoning(fields: &Fields, warn: &mut impl FnMut(&str, String)) -> Option<ReasoningOptions> {
    let written = fields
        .text("effort")
        .or(fields.text("modelreasoningeffort"))?;
    let Ok(effort) = written.parse::<Effort>() else {
        let message = format!(
            "the effort `{written}` is ignored; use `low`, `medium`, `high`, `xhigh` or `max`"
        );
        warn(&written, message);
        return None;
    };
    Some(ReasoningOptions {
        effort: Some(effort),
        ..ReasoningOptions::default()
    })
}

fn is_read_only(fields: &Fields) -> bool {
    let is_set = |key: &str, mode: &str| fields.text(key).is_some_and(|own| same_word(&own, mode));
    let says_so = fields.get("readonly").is_some() && fields.flag("readonly") != Some(false);
    says_so || is_set("permissionmode", "plan") || is_set("sandboxmode", "read-only")
}

/// The entries of a list of tools.
fn tool_entries(fields: &Fields, key: &str) -> Option<Vec<String>> {
    if fields.get(key).is_some_and(Value::is_object) {
        return None;
    }
    let listed = fields.list(key)?;
    let split = |item: &String| front_matter::items(item, |c| c == ',' || c.is_whitespace());
    Some(listed.iter().flat_map(split).collect())
}

/// `None` if the agent may have any tool.
fn listed_tools(fields: &Fields) -> Option<Vec<String>> {
    let entries = tool_entries(fields, "tools").or_else(|| tool_entries(fields, "allowedtools"))?;
    let means_all = |name: &String| name == "*" || name.eq_ignore_ascii_case("all");
    (!entries.iter().any(means_all)).then_some(entries)
}

impl Agent {
    fn choose_tools(&mut self, fields: &Fields) {
        let listed = listed_tools(fields);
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

        let barred = tool_entries(fields, "disallowedtools")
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

/// opencode's `tools: {bash: false}`, `permission: {edit: deny}` and `permissions: [{action, resource, effect}]`.
fn switched_off(fields: &Fields) -> Vec<String> {
    let entries = |key| {
        fields
            .get(key)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
    };
    let mut names = Vec::new();
    for (tool, is_on) in entries("tools") {
        if front_matter::flag(is_on) == Some(false) {
            names.push(tool.clone());
        }
    }
    let mut deny = |action: &str| {
        names.push(action.to_owned());
        // There, the `edit` permission covers every way to change a file.
        if action == "edit" {
            names.push("write".to_owned());
        }
    };
    for (action, effect) in entries("permission") {
        if effect == "deny" || effect["*"] == "deny" {
            deny(action);
        }
    }
    let rules = fields.get("permissions").and_then(Value::as_array);
    for rule in rules.into_iter().flatten() {
        if rule["effect"] == "deny"
            && let Some(action) = rule["action"].as_str()
        {
            deny(action);
        }
    }
    names
}

/// A map of servers, or a list of such maps.
fn own_servers(fields: &Fields) -> Map<String, Value> {
    let maps = hooks::each(fields.get("mcpservers").unwrap_or(&Value::Null));
    maps.iter()
        .filter_map(Value::as_object)
        .flat_map(Map::clone)
        .collect()
}
