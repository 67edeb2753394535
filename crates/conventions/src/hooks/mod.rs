//! Hooks as people declare them.

mod call;
mod handler;
mod launch;
mod response;

use std::path::{Path, PathBuf};

pub use call::Call;
use consort_policy::{Access, Named, Rule};
use consort_protocol::did_you_mean;
use fancy_regex::Regex;
pub use handler::Handler;
pub use launch::Launcher;
pub use response::Response;
use serde_json::Value;

use crate::{
    Problem, Source,
    spelling::{is_slip_for, same_word},
};

/// A moment at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are Claude Code's names")]
pub enum Event {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    Stop,
    SubagentStop,
}

const EVENTS: [(&str, Event); 8] = [
    ("SessionStart", Event::SessionStart),
    ("UserPromptSubmit", Event::UserPromptSubmit),
    ("PreToolUse", Event::PreToolUse),
    ("PostToolUse", Event::PostToolUse),
    ("PostToolUseFailure", Event::PostToolUseFailure),
    ("PreCompact", Event::PreCompact),
    ("Stop", Event::Stop),
    ("SubagentStop", Event::SubagentStop),
];

/// Claude Code's further events whose hooks can object to something that consort does too.
const OTHER_GUARDS: [&str; 6] = [
    "UserPromptExpansion",
    "PostToolBatch",
    "PermissionRequest",
    "TaskCreated",
    "TaskCompleted",
    "TeammateIdle",
];

impl Event {
    /// Its name in settings.
    pub fn name(self) -> &'static str {
        EVENTS[self as usize].0
    }

    /// Whether its hooks can keep something from happening.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::UserPromptSubmit | Self::PreToolUse)
    }
}

/// A command to run at an [`Event`].
#[derive(Clone, Debug)]
pub struct Hook {
    /// When it runs.
    pub event: Event,
    /// What it runs.
    pub handler: Handler,
    /// The agent that declared it, and for which alone it runs.
    pub agent: Option<String>,
    /// The folder of the project's file that declared it. A hook of the user's has none, and runs in the project.
    pub folder: Option<PathBuf>,
    matcher: Matcher,
    /// Its `if`.
    condition: Option<Rule>,
}

#[derive(Clone, Debug)]
enum Matcher {
    Any,
    Names(Vec<String>),
    Pattern(Regex),
}

impl Matcher {
    fn parse(matcher: &Value) -> Result<Self, String> {
        let text = match matcher {
            Value::Null => "",
            Value::String(text) => text.trim(),
            _ => return Err("its `matcher` is not a string".to_owned()),
        };
        if text.is_empty() || text == "*" {
            return Ok(Self::Any);
        }
        if text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-|,; ".contains(c))
        {
            let names = text.split(['|', ',', ';', ' ']).map(str::to_owned);
            return Ok(Self::Names(names.collect()));
        }
        Regex::new(text)
            .map(Self::Pattern)
            .map_err(|error| format!("its `matcher`: {error}"))
    }
}

impl Hook {
    /// Its text for `bash -c`, which is empty if consort cannot run it.
    pub fn command(&self) -> &str {
        self.handler.command.as_deref().unwrap_or_default()
    }

    /// Whether its answer can keep something from happening.
    pub fn is_guard(&self) -> bool {
        self.event.is_guard() && !self.handler.detached
    }

    /// Whether its matcher takes this tool, agent or trigger.
    pub fn matches(&self, subject: &str) -> bool {
        match &self.matcher {
            Matcher::Any => true,
            Matcher::Names(names) => names.iter().any(|name| name.eq_ignore_ascii_case(subject)),
            Matcher::Pattern(pattern) => pattern.is_match(subject).unwrap_or(true),
        }
    }

    /// Whether its `if` may hold for a call of consort's `tool` by an agent that works in `root`. `id_of` gives
    /// the id for an agent's name or alias.
    pub fn concerns(
        &self,
        call: &Call,
        tool: &str,
        root: &Path,
        home: Option<&Path>,
        id_of: impl Fn(&str) -> Option<String>,
    ) -> bool {
        let Some(condition) = &self.condition else {
            return true;
        };
        if condition.lists(Named::Agent) {
            let fits = |id| {
                condition.with_agent_ids(&id_of).may_match(
                    &Access::Named(Named::Agent, id),
                    root,
                    home,
                )
            };
            // An earlier child is named by its own id, which says nothing of its type.
            return call
                .agent(tool)
                .is_some_and(|name| id_of(name).is_none_or(fits));
        }
        let access = match (
            call.tool_name.as_str(),
            call.path(),
            call.tool_input["command"].as_str(),
        ) {
            ("Bash", _, Some(command)) => Access::Command {
                command: command.to_owned(),
                cwd: root.to_owned(),
                unsandboxed: false,
            },
            ("Skill", ..) => Access::Named(
                Named::Skill,
                call.tool_input["name"].as_str().unwrap_or_default().into(),
            ),
            ("Edit" | "Write", Some(path), _) => Access::Write(path.to_owned()),
            (_, Some(path), _) => Access::Read(path.to_owned()),
            _ => Access::Tool(tool.to_owned()),
        };
        [tool, &call.tool_name]
            .iter()
            .any(|name| condition.restricts_tool(name))
            || [root]
                .into_iter()
                .chain(self.folder.as_deref())
                .any(|start| {
                    let wider = condition.at_any_depth();
                    [condition]
                        .into_iter()
                        .chain(&wider)
                        .any(|rule| rule.may_match(&access, start, home))
                })
    }

    /// consort's own tools and those of MCP servers cannot be listed here, but have `_` in their names.
    fn misses_every_tool(&self, matcher: &str) -> bool {
        matches!(
            self.event,
            Event::PreToolUse | Event::PostToolUse | Event::PostToolUseFailure
        ) && !matcher.contains('_')
            && !matcher.contains("mcp")
            && !call::NAMES.iter().any(|name| self.matches(name))
    }
}

/// Reads the value of a `hooks` key: for each event, a list of `{matcher, hooks: [{type, command, timeout}]}`.
pub fn parse(hooks: &Value, source: &Source, problems: &mut Vec<Problem>) -> Vec<Hook> {
    if !hooks.is_object() && !each(hooks).is_empty() {
        let message = "`hooks` must map each event to a list.";
        let problem = Problem::error(&source.path, source.line_of("hooks"), message);
        let text = hooks.to_string();
        let holds_guard = EVENTS
            .iter()
            .any(|(name, event)| event.is_guard() && text.contains(name));
        problems.push(problem.stopping_if(holds_guard));
    }
    let mut found = Vec::new();
    for (name, groups) in hooks.as_object().into_iter().flatten() {
        let mut section = Section {
            name,
            source,
            problems,
        };
        let Some(event) = section.event(groups) else {
            continue;
        };
        for group in each(groups) {
            found.extend(section.group(event, group));
        }
    }
    found
}

/// The hooks under one event's name.
struct Section<'a> {
    name: &'a str,
    source: &'a Source,
    problems: &'a mut Vec<Problem>,
}

impl Section<'_> {
    fn error(&self, message: String) -> Problem {
        Problem::error(&self.source.path, self.source.line_of(self.name), message)
    }

    /// What only another agent has is worth no word at every start.
    fn warning(&self, message: String) -> Problem {
        Problem::warning(&self.source.path, self.source.line_of(self.name), message)
    }

    fn event(&mut self, groups: &Value) -> Option<Event> {
        let name = self.name;
        if let Some((_, event)) = EVENTS.iter().find(|(known, _)| same_word(name, known)) {
            return Some(*event);
        }
        let hint = did_you_mean(name, EVENTS.map(|(known, _)| known));
        let message = format!("consort has no hook event `{name}`.{hint}");
        let problem = match EVENTS.iter().find(|(known, _)| is_slip_for(name, known)) {
            Some((_, meant)) => {
                let loses_guard = meant.is_guard() && !each(groups).is_empty();
                self.error(message).stopping_if(loses_guard)
            }
            None if OTHER_GUARDS.contains(&name) && !each(groups).is_empty() => self.error(message),
            None => self.warning(message),
        };
        self.problems.push(problem);
        None
    }

    fn group(&mut self, event: Event, group: &Value) -> Vec<Hook> {
        // A group with one hook may be that hook.
        let Some(entries) = group.get("hooks") else {
            return Vec::from_iter(self.hook(event, group, None));
        };
        for field in handler::unknown_fields(group, &["matcher", "hooks"]) {
            let message = format!(
                "`{field}` has no effect beside the list of {} hooks. A hook's own fields go inside it.",
                self.name
            );
            let loses_guard = event.is_guard() && ["command", "onFailure"].contains(&field);
            self.problems
                .push(self.error(message).stopping_if(loses_guard));
        }
        let entries = each(entries).iter();
        entries
            .filter_map(|entry| self.hook(event, entry, Some(group)))
            .collect()
    }

    fn hook(&mut self, event: Event, entry: &Value, group: Option<&Value>) -> Option<Hook> {
        let name = self.name;
        let mut doubts = Vec::new();
        let mut handler = Handler::parse(entry, group.is_none(), &mut doubts);
        let matcher_field = &group.unwrap_or(entry)["matcher"];
        let matcher = Matcher::parse(matcher_field).unwrap_or_else(|cause| {
            handler.command = Err(cause);
            Matcher::Any
        });
        let condition = condition_of(&entry["if"]).unwrap_or_else(|cause| {
            doubts.push(format!("it runs whatever its `if` says: {cause}"));
            None
        });
        let hook = Hook {
            event,
            handler,
            agent: None,
            folder: None,
            matcher,
            condition,
        };

        if let Err(cause) = &hook.handler.command {
            // The user can stand in for a guard of calls. There is nobody to ask before a prompt.
            let asks = hook.is_guard() && event == Event::PreToolUse;
            let outcome = if asks {
                " Each call that it guards asks instead."
            } else {
                ""
            };
            let problem = self.error(format!("a {name} hook does not run: {cause}.{outcome}"));
            self.problems
                .push(problem.stopping_if(hook.is_guard() && !asks));
            return asks.then_some(hook);
        }
        for doubt in doubts {
            self.problems
                .push(self.error(format!("a {name} hook runs, but {doubt}")));
        }
        self.check_matcher(&hook, matcher_field.as_str().unwrap_or_default());
        Some(hook)
    }

    fn check_matcher(&mut self, hook: &Hook, matcher: &str) {
        if !hook.misses_every_tool(matcher) {
            return;
        }
        let word = matcher.split(['(', '.']).next().unwrap_or_default().trim();
        let is_meant = |known: &&str| word == *known || is_slip_for(word, known);
        let message = format!(
            "the matcher {matcher:?} fits none of {}.",
            call::NAMES.join(", ")
        );
        let problem = if !word.is_ascii() || call::NAMES.iter().any(is_meant) {
            self.error(message).stopping_if(hook.is_guard())
        } else {
            self.warning(message)
        };
        self.problems.push(problem);
    }
}

fn condition_of(rule: &Value) -> Result<Option<Rule>, String> {
    match rule {
        Value::Null => Ok(None),
        Value::String(text) if text.is_empty() => Ok(None),
        Value::String(text) => text
            .parse::<Rule>()
            .map(Some)
            .map_err(|error| error.to_string()),
        _ => Err("it is not a string".to_owned()),
    }
}

/// The items of a list, or a lone value.
pub(crate) fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}
