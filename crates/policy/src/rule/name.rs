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
    pub fn parse(kind: Named, text: &str) -> Result<Self, String> {
        // A skill's arguments are dropped: no rule can tell what a model will make of them.
        let most_words = if kind == Named::Skill { 1 } else { usize::MAX };
        let names = text
            .split(',')
            .flat_map(|item| item.split_whitespace().take(most_words));
        let names: Vec<_> = names
            .map(|name| plain(name.trim_matches(['"', '\'']).trim_start_matches('/')))
            .collect();
        let is_sound = |name: &String| {
            let stem = name.strip_suffix('*').unwrap_or(name);
            !stem.is_empty() && !stem.contains('*')
        };
        match !names.is_empty() && names.iter().all(is_sound) {
            true => Ok(Self(names)),
            false => Err("give names with commas between them. `*` may only end one.".to_owned()),
        }
    }

    pub fn covers(&self, name: &str) -> bool {
        self.0.iter().any(|own| fits(own, name))
    }

    pub fn renamed(&self, rename: impl Fn(&str) -> Option<String>) -> Self {
        Self(
            self.0
                .iter()
                .map(|own| rename(own).map_or_else(|| own.clone(), |name| plain(&name)))
                .collect(),
        )
    }

    pub fn strangers(&self, known: &[&str]) -> Vec<String> {
        self.0
            .iter()
            .filter(|own| !known.iter().any(|name| fits(own, name)))
            .cloned()
            .collect()
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let name = plain(name);
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start) || start.strip_suffix(':') == Some(&name),
        None => pattern == name,
    }
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}
