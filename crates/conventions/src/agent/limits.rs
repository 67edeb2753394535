//! The limits in an agent's file. Each one binds, or the agent is left out.

use consort_policy::{AgentLimits, Rule};
use serde_json::Value;

use super::listed_tools;
use crate::{front_matter::Fields, spelling::is_slip_for, tool_names};

/// A limit that consort could not hold the agent to.
pub(super) struct LostLimit {
    /// The word at fault.
    pub word: String,
    pub cause: String,
}

pub(super) fn read(fields: &Fields) -> Result<AgentLimits, LostLimit> {
    if let Some(lost) = mistyped_limit(fields) {
        return Err(lost);
    }
    let isolation = fields.text("isolation");
    let is_off = |mode: &str| mode.eq_ignore_ascii_case("none");
    Ok(AgentLimits {
        only: tool_patterns(&listed_tools(fields).unwrap_or_default())?,
        never: denied_patterns(fields)?,
        needs_copy: isolation.is_some_and(|mode| !is_off(&mode))
            && fields.flag("isolation") != Some(false),
    })
}

/// The rules for entries such as `Bash(git log *)`, but for tools that are also listed whole.
fn tool_patterns(entries: &[String]) -> Result<Vec<Rule>, LostLimit> {
    let mut whole = vec![tool_names::SPAWN.to_owned()];
    let mut narrowed = Vec::new();
    for entry in entries {
        match entry.split_once('(') {
            None => whole.extend(tool_names::granted_by(entry)),
            Some((name, "*)")) => whole.extend(tool_names::granted_by(name)),
            Some((name, _)) => narrowed.push((name, entry)),
        }
    }
    let mut rules = Vec::new();
    for (name, entry) in narrowed {
        let tools = tool_names::granted_by(name);
        if tools.iter().all(|tool| whole.contains(tool)) {
            continue;
        }
        let rule = entry.parse::<Rule>();
        let rule = rule.and_then(|rule| rule.check_as_allow().map(|()| rule));
        rules.push(rule.map_err(|error| LostLimit {
            word: entry.clone(),
            cause: error.to_string(),
        })?);
    }
    Ok(rules)
}

/// The rules for opencode's `permission: {bash: {"git push *": deny}}`. A tool that is denied for `*` is never given.
fn denied_patterns(fields: &Fields) -> Result<Vec<Rule>, LostLimit> {
    let mut rules = Vec::new();
    let actions = fields.get("permission").and_then(Value::as_object);
    for (action, effects) in actions.into_iter().flatten() {
        if effects["*"] == "deny" || tool_names::foreign_tool(action).is_none() {
            continue;
        }
        for (pattern, effect) in effects.as_object().into_iter().flatten() {
            if effect == "deny" {
                let rule = format!("{action}({pattern})").parse::<Rule>();
                rules.push(rule.map_err(|error| LostLimit {
                    word: pattern.clone(),
                    cause: error.to_string(),
                })?);
            }
        }
    }
    Ok(rules)
}

/// A limit on the agent that a typing mistake would lift.
fn mistyped_limit(fields: &Fields) -> Option<LostLimit> {
    const KEYS: &[&str] = &[
        "tools",
        "allowedTools",
        "disallowedTools",
        "permissionMode",
        "sandbox_mode",
        "readonly",
        "isolation",
        "maxTurns",
        "maxSteps",
    ];
    const TOOLS: &[&str] = &["Bash", "Edit", "Write", "Read", "WebFetch"];

    let mut words: Vec<(String, &[&str])> =
        fields.0.keys().map(|key| (key.clone(), KEYS)).collect();
    for tool in fields.list("disallowedtools").unwrap_or_default() {
        words.push((tool, TOOLS));
    }
    if let Some(mode) = fields.text("permissionmode") {
        words.push((mode, &["plan"]));
    }
    if let Some(mode) = fields.text("sandboxmode") {
        words.push((mode, &["read-only"]));
    }
    for (word, known) in words {
        if let Some(meant) = known.iter().find(|known| is_slip_for(&word, known)) {
            let cause = format!("`{word}` is unknown; did you mean `{meant}`?");
            return Some(LostLimit { word, cause });
        }
    }

    let misshapen = |key: &str| LostLimit {
        word: key.to_owned(),
        cause: format!("`{key}` does not have the expected shape"),
    };
    if fields.get("disallowedtools").is_some_and(Value::is_object) {
        return Some(misshapen("disallowedTools"));
    }
    for key in ["permission", "permissions"] {
        // A field that is not valid YAML is read as text.
        if let Some(Value::String(text)) = fields.get(key)
            && text.contains("deny")
        {
            return Some(misshapen(key));
        }
    }
    None
}
