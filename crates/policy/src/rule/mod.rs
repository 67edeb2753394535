//! Allow and deny rules, in Claude Code's syntax.

mod command;
mod compound;
mod domain;
mod name;
mod path;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use consort_protocol::{closest, did_you_mean};
use serde::{Deserialize, Serialize};

use command::glob_matches;
pub use command::{CommandPattern, Match};
use compound::CompoundPattern;
pub use domain::DomainPattern;
use name::NamePattern;
pub use name::Named;
pub use path::{PathMatcher, PathPattern};

use crate::shell::Script;
use crate::{Access, Settings};

const KINDS: [&str; 6] = ["Bash", "Read", "Edit", "Write", "Port", "WebFetch"];
const MAX_RULE_BYTES: usize = 4096;
/// The rule that stands for a command's leaving the sandbox.
const UNSANDBOXED: &str = "dangerouslyDisableSandbox:true";
/// Claude Code's rules can match a call by these fields of its input, which consort's tools lack.
const PARAMETERS: [&str; 4] = ["run_in_background:", "timeout:", "model:", "isolation:"];
/// Claude Code's switches, which stand among the deny rules under their own names.
const NO_READS_OUTSIDE: &str = "permissions.blockReadsOutsideWorkingDirectories";
const NO_WRITES_OUTSIDE: &str = "permissions.blockWritesOutsideWorkingDirectories";
/// Text pasted from a web page or a chat may hold these, unseen.
const INVISIBLE: [char; 4] = ['\u{feff}', '\u{200b}', '\u{2060}', '\u{ad}'];
/// Claude Code's names for consort's tools.
const TOOL_ALIASES: [(&str, &[&str]); 10] = [
    ("LS", &["list_directory"]),
    ("TodoWrite", &["write_todos"]),
    ("AskUserQuestion", &["ask_user"]),
    ("Grep", &["code_search"]),
    ("Glob", &["glob"]),
    ("WebFetch", &["read_url"]),
    ("WebSearch", &["web_search"]),
    ("Skill", &["skill"]),
    ("Task", SPAWNERS),
    ("Agent", SPAWNERS),
];
const SPAWNERS: &[&str] = &[
    "spawn_agents",
    "spawn_agent_inline",
    "spawn_agents_async",
    "Task",
    "TeamCreate",
];

/// A pattern of accesses, such as `Bash(git log *)`, `Read(.env)`, `Edit(src/**)`, `Port(5432)` or a tool's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    text: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Bash(CommandPattern),
    Compound(CompoundPattern),
    /// Any command that does not run in the sandbox.
    Unsandboxed,
    /// Any path that is neither in the project nor in scratch space.
    Outside {
        writes: bool,
    },
    Read(PathPattern),
    Edit(PathPattern),
    /// Without a number, every port.
    Port(Option<u16>),
    Domain(DomainPattern),
    Tool(String),
    Names(Named, NamePattern),
}

/// Text that is not a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{rule}` is not a permission rule: {problem}")]
pub struct RuleError {
    rule: String,
    problem: String,
}

impl RuleError {
    /// Whether the text could forbid nothing here: it is an exception, or is about a tool that consort does not have.
    pub fn forbids_nothing(&self) -> bool {
        let Some((name, inside)) = self.rule.split_once('(') else {
            return false;
        };
        let known = || {
            KINDS
                .into_iter()
                .chain(TOOL_ALIASES.map(|(alias, _)| alias))
        };
        let is_foreign_tool = name.starts_with(char::is_uppercase)
            && name.chars().all(|c| c.is_ascii_alphabetic())
            && !name.ends_with("Edit")
            && !known().any(|known| known.eq_ignore_ascii_case(name))
            && closest(name, known()).is_none();
        is_foreign_tool || inside.starts_with('!') && ["Read", "Edit"].contains(&name)
    }
}

impl Rule {
    /// The name in a rule that is only a tool's name, unless it is one of Claude Code's that stand for consort's.
    pub fn own_tool_name(&self) -> Option<&str> {
        let Kind::Tool(name) = &self.kind else {
            return None;
        };
        (aliased(name).is_empty() && self.implied().is_empty()).then_some(name)
    }

    /// Fails for a form that only deny and ask rules can have.
    pub fn check_as_allow(&self) -> Result<(), RuleError> {
        let problem = match &self.kind {
            Kind::Compound(_) => {
                "an allow rule matches one command. Write a rule for each command."
            }
            Kind::Unsandboxed | Kind::Outside { .. } => "it can only restrict.",
            Kind::Tool(name) if name == "*" || name.trim_end_matches('*').contains('*') => {
                "in an allow rule, `*` may only end a tool's name."
            }
            _ => return Ok(()),
        };
        Err(RuleError {
            rule: excerpt(&self.text),
            problem: problem.to_owned(),
        })
    }

    /// Whether it is about every command that runs outside the sandbox.
    pub fn is_about_leaving_sandbox(&self) -> bool {
        matches!(self.kind, Kind::Unsandboxed)
    }

    /// The rules for commands and files that a deny rule such as `B*` stands for. They keep its text.
    pub(crate) fn implied(&self) -> Vec<Rule> {
        let Kind::Tool(pattern) = &self.kind else {
            return Vec::new();
        };
        let names = ["Bash", "Read", "Edit", "Write"].into_iter();
        let kinds = names
            .filter(|name| glob_matches(pattern, name))
            .flat_map(parse);
        let rule = |kind| Rule {
            text: self.text.clone(),
            kind,
        };
        kinds.map(rule).collect()
    }

    /// For a path that is one name below the project's root, such as `secrets/**`, the rule for that name at any depth.
    pub fn at_any_depth(&self) -> Option<Rule> {
        let (kind, pattern) = self.path_pattern()?;
        format!("{kind}(./**/{})", pattern.lone_name()?)
            .parse()
            .ok()
    }

    /// For a path that starts with one slash, the rule for that path below `folder`, which is written as rules do.
    pub fn slash_from(&self, folder: &str) -> Option<Rule> {
        let (kind, pattern) = self.path_pattern()?;
        format!("{kind}({folder}/{})", pattern.after_slash()?)
            .parse()
            .ok()
    }

    /// This allow rule for a project in `subfolder` of the folder that it was written for. An edit that it would allow
    /// outside the project is left to ask, since undo does not reach there.
    pub fn allowing_in(&self, subfolder: &Path) -> Option<Rule> {
        let (Kind::Edit(pattern), false) = (&self.kind, subfolder.as_os_str().is_empty()) else {
            return self
                .for_subfolder(subfolder.iter().count())
                .or_else(|| Some(self.clone()));
        };
        let Some(rest) = pattern.below_root() else {
            return Some(self.clone());
        };
        let folder = Path::new(rest.strip_suffix("**").unwrap_or(rest));
        let inside = match Path::new(rest).strip_prefix(subfolder) {
            Ok(inside) => inside.to_str()?,
            Err(_) if subfolder.starts_with(folder) => "**",
            Err(_) if rest.starts_with("**/") => rest,
            Err(_) => return None,
        };
        format!("Edit(./{inside})").parse().ok()
    }

    fn path_pattern(&self) -> Option<(&'static str, &PathPattern)> {
        match &self.kind {
            Kind::Read(pattern) => Some(("Read", pattern)),
            Kind::Edit(pattern) => Some(("Edit", pattern)),
            _ => None,
        }
    }

    /// This rule for a project so many folders below the one that it was written for, if that differs.
    pub fn for_subfolder(&self, levels: usize) -> Option<Rule> {
        let (kind, pattern) = self.path_pattern()?;
        let rest = pattern.below_root().filter(|_| levels > 0)?;
        format!("{kind}({}{rest})", "../".repeat(levels))
            .parse()
            .ok()
    }

    /// False only if it is certain that this rule does not match a command, a read or a write.
    pub fn may_match(&self, access: &Access, root: &Path, home: Option<&Path>) -> bool {
        match (&self.kind, access) {
            (Kind::Bash(pattern), Access::Command { command, .. }) => !Script::parse(command)
                .is_ok_and(|script| {
                    script.unclear.is_none()
                        && script
                            .all_parts()
                            .iter()
                            .all(|part| pattern.denies(part) == Match::No)
                }),
            (Kind::Compound(_) | Kind::Unsandboxed, Access::Command { .. }) => true,
            (Kind::Read(pattern), Access::Read(path))
            | (Kind::Edit(pattern), Access::Write(path)) => {
                let settings = Settings {
                    root: root.into(),
                    home: home.map(Into::into),
                    ..Settings::default()
                };
                let matcher = pattern.place(&settings, true);
                let path = crate::paths::tidy(path);
                matcher.covers(&path) || matcher.floating && !path.starts_with(root)
            }
            (Kind::Tool(_), Access::Tool(name)) => self.restricts_tool(name),
            (_, Access::Named(kind, name)) => self.names(*kind, name),
            (Kind::Domain(_), Access::Tool(name)) => name == "read_url",
            (Kind::Read(_), Access::Tool(name)) => ["code_search", "glob"].contains(&name.as_str()),
            _ => false,
        }
    }

    /// Whether this is the name of `tool`, or of the MCP server that offers it.
    pub fn names_tool(&self, tool: &str) -> bool {
        let Kind::Tool(name) = &self.kind else {
            return false;
        };
        let name = name.as_str();
        let is_server = || {
            name.starts_with("mcp__")
                && tool
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.starts_with("__"))
        };
        name == tool
            || name
                .strip_suffix('*')
                .is_some_and(|prefix| tool.starts_with(prefix))
            || is_server()
            || aliased(name).contains(&tool)
    }

    /// As [`names_tool`](Self::names_tool), for a deny or ask rule: `*` may stand anywhere, and in Claude Code's names too.
    pub fn restricts_tool(&self, tool: &str) -> bool {
        let Kind::Tool(pattern) = &self.kind else {
            return false;
        };
        let mut aliases = TOOL_ALIASES
            .iter()
            .filter(|(_, tools)| tools.contains(&tool));
        self.names_tool(tool)
            || glob_matches(pattern, tool)
            || aliases.any(|(alias, _)| glob_matches(pattern, alias))
    }

    /// The same rule, where `id_of` gives the id for each other name of an agent that it lists.
    #[must_use]
    pub fn with_agent_ids(&self, id_of: impl Fn(&str) -> Option<String>) -> Rule {
        let Kind::Names(Named::Agent, pattern) = &self.kind else {
            return self.clone();
        };
        Rule {
            text: self.text.clone(),
            kind: Kind::Names(Named::Agent, pattern.renamed(id_of)),
        }
    }

    /// Whether it is like `Task(name)`, or like `Skill(name)`.
    pub fn lists(&self, kind: Named) -> bool {
        matches!(self.kind, Kind::Names(own, _) if own == kind)
    }

    /// The names that it lists and that fit none of `known`.
    pub fn strangers(&self, known: &[&str]) -> Vec<String> {
        if let Kind::Names(_, pattern) = &self.kind {
            pattern.strangers(known)
        } else {
            Vec::new()
        }
    }

    pub(crate) fn names(&self, kind: Named, name: &str) -> bool {
        matches!(&self.kind, Kind::Names(own, pattern) if *own == kind && pattern.covers(name))
    }

    pub(crate) fn covers_port(&self, port: u16) -> bool {
        matches!(self.kind, Kind::Port(named) if named.is_none_or(|named| named == port))
    }

    pub(crate) fn domain(&self) -> Option<&DomainPattern> {
        if let Kind::Domain(pattern) = &self.kind {
            Some(pattern)
        } else {
            None
        }
    }

    pub(crate) fn command(&self) -> Option<&CommandPattern> {
        if let Kind::Bash(pattern) = &self.kind {
            Some(pattern)
        } else {
            None
        }
    }
}

fn aliased(name: &str) -> &'static [&'static str] {
    TOOL_ALIASES
        .iter()
        .find(|(alias, _)| alias.eq_ignore_ascii_case(name))
        .map_or(&[], |(_, tools)| tools)
}

fn parse(text: &str) -> Result<Kind, String> {
    if text.len() > MAX_RULE_BYTES {
        return Err(format!("it is longer than {MAX_RULE_BYTES} bytes."));
    }
    let (name, inside) = match text.split_once('(') {
        Some((name, rest)) => (
            name.trim_end(),
            Some(
                rest.strip_suffix(')')
                    .ok_or("it must end with `)`.")?
                    .trim(),
            ),
        ),
        None => (text, None),
    };
    if inside.is_some_and(starts_another_rule) {
        return Err("it holds several rules. Give each one by itself.".to_owned());
    }
    if inside == Some("") {
        return Err(format!(
            "the parentheses are empty. `{name}` alone matches every use."
        ));
    }
    let pattern = inside.filter(|inside| *inside != "*");
    let is_parameter = |inside: &str| {
        // `Bash(timeout:*)` is the program of that name.
        PARAMETERS.iter().any(|start| inside.starts_with(start)) && inside != "timeout:*"
    };
    if inside.is_some_and(is_parameter) {
        return Err("consort cannot match a call by that field of its input.".to_owned());
    }
    if inside.is_none() && [NO_READS_OUTSIDE, NO_WRITES_OUTSIDE].contains(&name) {
        return Ok(Kind::Outside {
            writes: name == NO_WRITES_OUTSIDE,
        });
    }
    match name.to_ascii_lowercase().as_str() {
        "bash" if inside == Some(UNSANDBOXED) => Ok(Kind::Unsandboxed),
        "bash" => match CompoundPattern::parse(inside.unwrap_or("*"))? {
            Some(compound) => Ok(Kind::Compound(compound)),
            None => CommandPattern::parse(inside.unwrap_or("*")).map(Kind::Bash),
        },
        "read" => PathPattern::parse(inside.unwrap_or("//**")).map(Kind::Read),
        "grep" | "glob" if pattern.is_some() => {
            PathPattern::parse(inside.unwrap_or_default()).map(Kind::Read)
        }
        "webfetch" if pattern.is_some() => {
            DomainPattern::parse(inside.unwrap_or_default()).map(Kind::Domain)
        }
        word @ ("task" | "agent" | "skill") if let Some(names) = pattern => {
            let kind = if word == "skill" {
                Named::Skill
            } else {
                Named::Agent
            };
            NamePattern::parse(kind, names).map(|names| Kind::Names(kind, names))
        }
        "edit" | "write" | "multiedit" | "notebookedit" => {
            PathPattern::parse(inside.unwrap_or("**")).map(Kind::Edit)
        }
        "port" => match inside.map(str::parse) {
            None => Ok(Kind::Port(None)),
            Some(Ok(port @ 1..)) => Ok(Kind::Port(Some(port))),
            Some(_) => Err("a port is a number from 1 to 65535.".to_owned()),
        },
        _ if pattern.is_none() && !aliased(name).is_empty() => Ok(Kind::Tool(name.to_owned())),
        _ if inside.is_some() => {
            let hint = did_you_mean(name, KINDS.into_iter().chain(["Task", "Agent", "Skill"]));
            Err(format!(
                "only Bash, Read, Edit, Write, Port, WebFetch, Task and Skill take a pattern.{hint}"
            ))
        }
        _ => tool(name),
    }
}

/// As in `Bash(rm *), Read(.env)`, which would otherwise be one rule that matches nothing.
fn starts_another_rule(inside: &str) -> bool {
    inside
        .split(')')
        .skip(1)
        .filter_map(|rest| rest.split_once('('))
        .any(|(between, _)| {
            let name = between.trim_start_matches([',', ';', '"', '\'', ' ', '\t', '\r', '\n']);
            KINDS
                .iter()
                .chain(TOOL_ALIASES.iter().map(|(alias, _)| alias))
                .any(|known| *known == name)
        })
}

fn tool(name: &str) -> Result<Kind, String> {
    // `.env` and `*.log` are paths that lack their `Read`.
    if name.is_empty()
        || name.trim_start_matches('*').starts_with('.')
        || !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.*".contains(c))
    {
        return Err(
            "write a tool's name, `Bash(command)`, `Read(path)`, `Edit(path)` or `Port(number)`."
                .to_owned(),
        );
    }
    // Tools may have any name, so only a near miss of a kind of rule counts as a slip.
    if name.len() <= 5
        && !name.contains('*')
        && name.starts_with(char::is_uppercase)
        && closest(name, KINDS).is_some()
    {
        return Err(format!(
            "no tool has that name.{}",
            did_you_mean(name, KINDS)
        ));
    }
    Ok(Kind::Tool(name.to_owned()))
}

/// The start of `text`, on one line, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 80;
    let line = text.lines().next().unwrap_or_default();
    let line = &line[..line.floor_char_boundary(LONGEST)];
    if line.len() < text.len() {
        format!("{line}…")
    } else {
        line.to_owned()
    }
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        // A rule pasted from a web page may hold no-break spaces, with which it would match nothing.
        let text = text
            .replace(INVISIBLE, "")
            .replace(['\u{a0}', '\u{202f}'], " ");
        let text = text.trim();
        let kind = parse(text).map_err(|problem| RuleError {
            rule: excerpt(text),
            problem,
        })?;
        Ok(Rule {
            text: text.to_owned(),
            kind,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Rule {}

impl TryFrom<String> for Rule {
    type Error = RuleError;

    fn try_from(text: String) -> Result<Self, RuleError> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> String {
        rule.text
    }
}
