//! Claude Code's `settings.json`.

use std::path::Path;

use consort_policy::{Rule, RuleError};
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Map, Value};

use crate::{
    Hook, Problem, Reader, Restrictions, Source, hooks,
    restrictions::{self, Origin},
    spelling::{is_slip_for, same_word},
};

const KEYS: [&str; 11] = [
    "permissions",
    "allow",
    "ask",
    "deny",
    "hooks",
    "matcher",
    "type",
    "command",
    "args",
    "timeout",
    "onFailure",
];
/// A broken file with none of these words forbids nothing.
const GUARDS: [&str; 5] = ["deny", "ask", "pretooluse", "userpromptsubmit", "sandbox"];

/// What consort takes from one settings file.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The file.
    pub source: Source,
    /// What needs no approval.
    pub allow: Vec<Rule>,
    /// What always needs approval.
    pub ask: Vec<Rule>,
    /// What is refused.
    pub deny: Vec<Rule>,
    /// What else it forbids.
    pub restrictions: Restrictions,
    /// Its command hooks.
    pub hooks: Vec<Hook>,
    /// Its `env`, which hooks get.
    pub variables: Vec<(String, String)>,
    /// `disableAllHooks`.
    pub disables_hooks: Option<bool>,
}

impl Reader<'_> {
    /// The shared settings, then the local ones. `home` is the user's home folder.
    pub fn settings(&mut self, home: Option<&Path>) -> Vec<Settings> {
        let known = self.problems.len();
        let sources =
            [".claude/settings.json", ".claude/settings.local.json"].map(|name| self.file(name));
        for unreadable in &mut self.problems[known..] {
            unreadable.stops_agents = true;
            unreadable.message.push('.');
        }
        let origin = Origin {
            base: self.base,
            home,
        };
        let parse = |source| Settings::parse(source, origin, &mut self.problems);
        sources.into_iter().flatten().filter_map(parse).collect()
    }
}

impl Settings {
    fn parse(source: Source, origin: Origin, problems: &mut Vec<Problem>) -> Option<Self> {
        let problem = |line, message: String, stops_agents| Problem {
            stops_agents,
            ..Problem::error(&source.path, line, message)
        };
        let has_guards = || {
            let text = source.text.to_ascii_lowercase();
            GUARDS.iter().any(|word| {
                text.split(|c: char| !c.is_alphanumeric())
                    .any(|own| own == *word)
            })
        };
        let syntax = ParseOptions {
            allow_missing_commas: false,
            ..ParseOptions::default()
        };
        let parsed = jsonc_parser::parse_to_ast(&source.text, &CollectOptions::default(), &syntax);
        let root = match parsed.map(|parsed| parsed.value.map_or(Value::Null, gathered)) {
            Ok(root @ (Value::Object(_) | Value::Null)) => Ok(root),
            Ok(_) => Err((1, "it must hold an object".to_owned())),
            Err(error) => Err((
                error.line_display(),
                format!("not valid JSON: {}", error.kind()),
            )),
        };
        let unusable = |(line, cause)| {
            problem(
                Some(line),
                format!("{cause}. None of its rules and hooks is in force."),
                has_guards(),
            )
        };
        let root = root.map_err(|fault| problems.push(unusable(fault))).ok()?;
        if !root["permissions"].is_object() && !hooks::each(&root["permissions"]).is_empty() {
            let message =
                "`permissions` must be an object with the lists `allow`, `ask` and `deny`."
                    .to_owned();
            problems.push(problem(
                source.line_of("permissions"),
                message,
                has_guards(),
            ));
        }
        for (key, place) in strays(&root) {
            problems.push(problem(
                source.line_of(key),
                format!("`{key}` has no effect. Write it as {place}."),
                true,
            ));
        }
        let [allow, ask, deny] = ["allow", "ask", "deny"].map(|kind| {
            let read = |entry: &Value| {
                let text = entry
                    .as_str()
                    .map_or_else(|| entry.to_string(), str::to_owned);
                let skip = |error: RuleError| {
                    let (line, message) = (source.line_of(&text), format!("{kind}: {error}"));
                    problems.push(match kind {
                        // Without an allow rule, the user is only asked more often.
                        "allow" => Problem::warning(&source.path, line, message),
                        _ => problem(line, message, !error.forbids_nothing()),
                    });
                };
                let rule = text.parse::<Rule>().and_then(|rule| {
                    if kind == "allow" {
                        rule.check_as_allow()?;
                    }
                    Ok(rule)
                });
                rule.map_err(skip).ok()
            };
            let entries = hooks::each(&root["permissions"][kind]).iter();
            let is_given = |entry: &&Value| {
                !entry.is_null() && entry.as_str().is_none_or(|text| !text.trim().is_empty())
            };
            entries.filter(is_given).filter_map(read).collect()
        });
        let hooks = hooks::parse(&root["hooks"], &source, problems);
        let mut settings = Self {
            source,
            allow,
            ask,
            deny,
            restrictions: Restrictions::default(),
            hooks,
            variables: variables(&root["env"]),
            disables_hooks: root["disableAllHooks"].as_bool(),
        };
        // Claude Code reads these paths more widely than consort's own rules are read.
        for rules in [&mut settings.deny, &mut settings.ask] {
            let mut wider: Vec<_> = rules.iter().filter_map(Rule::at_any_depth).collect();
            if origin.is_home() {
                wider.extend(rules.iter().filter_map(|rule| rule.slash_from("~/.claude")));
            }
            rules.extend(wider);
        }
        restrictions::read(&root, origin, &mut settings, problems);
        Some(settings)
    }

    /// For a project in `subfolder` of this file's own folder, has its paths start at its own folder. Those of `deny`
    /// and `ask` rules start at the project too.
    pub fn hand_down(&mut self, subfolder: &Path) {
        let levels = subfolder.iter().count();
        for rules in [&mut self.deny, &mut self.ask] {
            let moved: Vec<_> = rules
                .iter()
                .filter_map(|rule| rule.for_subfolder(levels))
                .collect();
            rules.extend(moved);
        }
        self.allow = self
            .allow
            .iter()
            .filter_map(|rule| rule.allowing_in(subfolder))
            .collect();
    }

    /// Whether it holds more than what tightens permissions.
    pub fn needs_trust(&self) -> bool {
        !self.allow.is_empty() || !self.hooks.is_empty() || self.disables_hooks.is_some()
    }
}

/// The entries of `env` that a shell can hold.
fn variables(env: &Value) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for (name, value) in env.as_object().into_iter().flatten() {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_name && !value.is_null() {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            variables.push((name.clone(), text));
        }
    }
    variables
}

/// The value of some JSON, with the usual keys in any case. A key that is given twice, as after pasting a second
/// `"deny"`, has the entries of both.
fn gathered(node: ast::Value<'_>) -> Value {
    match node {
        ast::Value::Array(array) => array.elements.into_iter().map(gathered).collect(),
        ast::Value::Object(object) => {
            let mut whole = Value::Object(Map::new());
            for property in object.properties {
                let name = property.name.as_str().trim();
                let name = KEYS
                    .into_iter()
                    .find(|known| same_word(name, known))
                    .unwrap_or(name);
                join(&mut whole[name], gathered(property.value));
            }
            whole
        }
        plain => plain.into(),
    }
}

fn join(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (fields @ Value::Object(_), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(name, value)| join(&mut fields[name], value));
        }
        (_, Value::Null) => {}
        (earlier, later) => *earlier = later,
    }
}

/// The keys that hold deny rules or guarding hooks where nothing reads them, each with the right place.
fn strays(root: &Value) -> impl Iterator<Item = (&str, &'static str)> {
    const DENY: &str = r#""permissions": {"deny": […]}"#;
    const HOOKS: &str = r#""hooks": {"PreToolUse": […]}"#;
    fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
        value
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !hooks::each(value).is_empty())
    }
    let is_deny = |key: &str| {
        ["denied", "denyList", "disallow"]
            .iter()
            .any(|word| same_word(key, word))
            || is_slip_for(key, "deny")
    };
    let outer = entries(root).filter_map(move |(key, value)| match key.as_str() {
        key if key == "deny"
            || is_deny(key)
            || is_slip_for(key, "permissions") && !value["deny"].is_null() =>
        {
            Some((key, DENY))
        }
        key if key == "PreToolUse"
            || is_slip_for(key, "hooks") && !value["PreToolUse"].is_null() =>
        {
            Some((key, HOOKS))
        }
        _ => None,
    });
    outer.chain(
        entries(&root["permissions"])
            .filter(move |(key, _)| is_deny(key))
            .map(|(key, _)| (key.as_str(), DENY)),
    )
}
