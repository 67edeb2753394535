//! The limits that an agent's own file puts on it, such as `tools: Bash(git log *)`.

use super::rules::Rules;
use super::{Policy, commands};
use crate::rule::Kind;
use crate::{Access, Rule};

/// What an agent and its descendants are held to. Limits only refuse: what they leave is for the policy to judge.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentLimits {
    /// Where one of these is about a kind of access, such as commands, only what they cover is left of that kind.
    pub only: Vec<Rule>,
    /// What any of these may match is refused.
    pub never: Vec<Rule>,
    /// It is read-only, unless it works in a copy of the project.
    pub needs_copy: bool,
}

impl Policy {
    /// Why `limits` refuse an access, if they do.
    pub fn refusal_by(&self, limits: &AgentLimits, access: &Access) -> Option<String> {
        let settings = &self.settings;
        for rule in &limits.never {
            let matches = match access {
                Access::Url { .. } => self.covers(std::slice::from_ref(rule), access),
                // A pattern is tried on what the call then asks for.
                Access::Tool(_) => false,
                _ => rule.may_match(access, &settings.root, settings.home.as_deref()),
            };
            if matches {
                return Some(format!("This agent's file denies `{rule}`."));
            }
        }
        let mut rules = limits.only.clone();
        rules.retain(|rule| is_about(rule, access));
        if rules.is_empty() || self.covers(&rules, access) {
            return None;
        }
        let listed: Vec<_> = rules.iter().map(|rule| format!("`{rule}`")).collect();
        Some(format!("This agent is limited to {}.", listed.join(", ")))
    }

    /// Whether `rules` would allow the access.
    fn covers(&self, rules: &[Rule], access: &Access) -> bool {
        let allowed = Rules::allowing(rules.to_vec());
        match access {
            Access::Command { command, cwd, .. } => {
                commands::is_wholly_allowed(self.files(&allowed), command, cwd)
            }
            Access::Read(path) | Access::Write(path) => {
                let placed = allowed.paths(&self.settings);
                placed.iter().any(|rule| rule.matcher.covers(path))
            }
            Access::Url { host, port, .. } => {
                let mut domains = rules.iter().filter_map(Rule::domain);
                domains.any(|domain| domain.covers(host, *port))
            }
            Access::Named(kind, name) => rules.iter().any(|rule| rule.names(*kind, name)),
            _ => false,
        }
    }
}

fn is_about(rule: &Rule, access: &Access) -> bool {
    match (&rule.kind, access) {
        (Kind::Bash(_), Access::Command { .. })
        | (Kind::Read(_), Access::Read(_))
        | (Kind::Edit(_), Access::Write(_))
        | (Kind::Domain(_), Access::Url { .. }) => true,
        (_, Access::Named(kind, _)) => rule.lists(*kind),
        _ => false,
    }
}
