//! The names in `Task(reviewer, thinker)` and `Skill(deploy *)`.

/// What a rule with names is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    /// A type of agent.
    Agent,
    /// A skill that a model loads.
    Skill,
}

#[derive(Clone, Debug)]
pub struct NamePattern(Vec<String>);

impl NamePattern {
    /// A skill's arguments are dropped: no rule can tell what a model will make of them.
    pub fn parse(text: &str) -> Result<Self, String> {
        let names = text.split(',').filter_map(|item| item.split_whitespace().next());
        let names: Vec<_> = names.map(|name| plain(name.trim_matches(['"', '\'']).trim_start_matches('/'))).collect();
        let is_sound = |name: &String| !name.is_empty() && !name.strip_suffix('*').unwrap_or(name).contains('*');
        match !names.is_empty() && names.iter().all(is_sound) {
            true => Ok(Self(names)),
            false => Err("give names with commas between them. `*` may only end one.".to_owned()),
        }
    }

    pub fn covers(&self, name: &str) -> bool {
        let name = plain(name);
        self.0.iter().any(|own| match own.strip_suffix('*') {
            Some(start) => name.starts_with(start) || start.strip_suffix(':') == Some(&name),
            None => *own == name,
        })
    }
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}
