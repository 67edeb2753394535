//! Hooks as people declare them.

mod call;
mod launch;

use std::{path::Path, time::Duration};

pub use call::Call;
use consort_policy::{Access, Named, Rule};
use consort_protocol::did_you_mean;
pub use launch::{Launcher, Response};
use regex::Regex;
use serde_json::Value;

use crate::{
    Problem, Source,
    spelling::{is_slip_for, same_word},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A moment at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are Claude Code's names")]
pub enum Event {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PreCompact,
    Stop,
    SubagentStop,
}

const EVENTS: [(&str, Event); 7] = [
    ("SessionStart", Event::SessionStart),
    ("UserPromptSubmit", Event::UserPromptSubmit),
    ("PreToolUse", Event::PreToolUse),
    ("PostToolUse", Event::PostToolUse),
    ("PreCompact", Event::PreCompact),
    ("Stop", Event::Stop),
    ("SubagentStop", Event::SubagentStop),
];

impl Event {
    /// Its name in settings.
    pub fn name(self) -> &'static str {
        EVENTS[self as usize].0
    }
}

/// A command to run at an [`Event`].
#[derive(Clone, Debug)]
pub struct Hook {
    /// When it runs.
    pub event: Event,
    /// Text for `bash -c`.
    pub command: String,
    /// The agent that declared it, and for which alone it runs.
    pub agent: Option<String>,
    /// Nothing waits for it, so it decides nothing.
    pub detached: bool,
    matcher: Matcher,
    /// Its `if`.
    condition: Option<Rule>,
    timeout: Duration,
}

#[derive(Clone, Debug)]
enum Matcher {
    Any,
    Names(Vec<String>),
    Pattern(Regex),
}

impl Hook {
    /// Whether its matcher takes this tool, agent or trigger.
    pub fn matches(&self, subject: &str) -> bool {
        match &self.matcher {
            Matcher::Any => true,
            Matcher::Names(names) => names.iter().any(|name| name.eq_ignore_ascii_case(subject)),
            Matcher::Pattern(pattern) => pattern.is_match(subject),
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
            .any(|name| condition.names_tool(name))
            || condition.may_match(&access, root, home)
    }

    /// consort's own tools and those of MCP servers cannot be listed here, but have `_` in their names.
    fn misses_every_tool(&self, matcher: &str) -> bool {
        matches!(self.event, Event::PreToolUse | Event::PostToolUse)
            && !matcher.contains('_')
            && !matcher.contains("mcp")
            && !call::NAMES.iter().any(|name| self.matches(name))
    }

    fn new(event: Event, group: &Value, handler: &Value) -> Result<Self, String> {
        if let Some(kind) = handler["type"]
            .as_str()
            .filter(|kind| !["command", ""].contains(kind))
        {
            return Err(format!(
                "it has type `{kind}`, and consort runs only hooks of type `command`"
            ));
        }
        let command = handler["command"]
            .as_str()
            .filter(|command| !command.trim().is_empty());
        let matcher = match group["matcher"].as_str().map(str::trim) {
            None if !group["matcher"].is_null() => {
                return Err("its `matcher` is not a string".to_owned());
            }
            None | Some("" | "*") => Matcher::Any,
            Some(names)
                if names
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-|,; ".contains(c)) =>
            {
                Matcher::Names(
                    names
                        .split(['|', ',', ';', ' '])
                        .map(|name| name.trim().to_owned())
                        .collect(),
                )
            }
            Some(pattern) => Matcher::Pattern(
                Regex::new(pattern).map_err(|error| format!("its `matcher`: {error}"))?,
            ),
        };
        let seconds = handler["timeout"]
            .as_f64()
            .or_else(|| handler["timeout"].as_str()?.trim().parse().ok());
        let timeout = seconds
            .filter(|seconds| *seconds > 0.0)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Self {
            event,
            command: command.ok_or("it has no `command`")?.to_owned(),
            agent: None,
            detached: handler["async"] == true,
            matcher,
            condition: handler["if"].as_str().and_then(|rule| rule.parse().ok()),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }
}

/// Reads the value of a `hooks` key: for each event, a list of `{matcher, hooks: [{type, command, timeout}]}`.
pub fn parse(hooks: &Value, source: &Source, problems: &mut Vec<Problem>) -> Vec<Hook> {
    if !hooks.is_object() && !each(hooks).is_empty() {
        problems.push(Problem::error(
            &source.path,
            source.line_of("hooks"),
            "`hooks` must map each event to a list",
        ));
    }
    let mut found = Vec::new();
    for (name, groups) in hooks.as_object().into_iter().flatten() {
        // What only another agent has is worth no word at every start, but a slip is.
        let doubt = |is_slip: bool, message: String| {
            (if is_slip {
                Problem::error
            } else {
                Problem::warning
            })(&source.path, source.line_of(name), message)
        };
        let Some(&(_, event)) = EVENTS.iter().find(|(known, _)| same_word(name, known)) else {
            let hint = did_you_mean(name, EVENTS.map(|(known, _)| known));
            let is_slip = EVENTS.iter().any(|(known, _)| is_slip_for(name, known));
            problems.push(doubt(
                is_slip,
                format!("consort has no hook event `{name}`.{hint}"),
            ));
            continue;
        };
        for group in each(groups) {
            // A group with one hook may be that hook.
            for handler in each(group.get("hooks").unwrap_or(group)) {
                if let Some(Err(error)) = handler["if"]
                    .as_str()
                    .filter(|rule| !rule.is_empty())
                    .map(str::parse::<Rule>)
                {
                    problems.push(doubt(
                        true,
                        format!("a {name} hook runs whatever its `if` says: {error}"),
                    ));
                }
                match Hook::new(event, group, handler) {
                    Ok(hook) => {
                        let matcher = group["matcher"].as_str().unwrap_or_default();
                        if hook.misses_every_tool(matcher) {
                            let word = matcher.split(['(', '.']).next().unwrap_or_default().trim();
                            let is_slip = !word.is_ascii()
                                || call::NAMES
                                    .iter()
                                    .any(|known| word == *known || is_slip_for(word, known));
                            let message = format!(
                                "the matcher {matcher:?} fits none of {}",
                                call::NAMES.join(", ")
                            );
                            problems.push(doubt(is_slip, message));
                        }
                        found.push(hook);
                    }
                    Err(cause) => {
                        let message = format!("a {name} hook does not run: {cause}");
                        problems.push(Problem::error(&source.path, source.line_of(name), message));
                    }
                }
            }
        }
    }
    found
}

/// The items of a list, or a lone value.
pub(crate) fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}
