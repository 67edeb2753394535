//! What a model's name says about the rules that apply to it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Claude,
    Gpt,
    Gemini,
    Mistral,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub name: String,
    pub family: Family,
    version: (u32, u32),
}

impl Model {
    pub fn new(name: &str) -> Self {
        let bare = name.rsplit('/').next().unwrap_or(name);
        let family = match bare.split('-').next() {
            Some("claude") => Family::Claude,
            Some("gpt") if !bare.starts_with("gpt-oss") => Family::Gpt,
            Some("gemini") => Family::Gemini,
            _ if name.starts_with("mistralai/") => Family::Mistral,
            _ => Family::Other,
        };
        // Longer numbers are dates; a name without a version is an alias of the newest model.
        let mut numbers = bare
            .split(['-', '.'])
            .filter_map(|word| word.trim_end_matches('o').parse().ok());
        let major = numbers.next().unwrap_or(u32::MAX);
        let minor = numbers.next().filter(|minor| *minor < 100).unwrap_or(0);
        Self {
            name: name.to_owned(),
            family,
            version: (major, minor),
        }
    }

    pub fn is(&self, family: Family) -> bool {
        self.family == family
    }

    /// Whether this is `family` at the given version or a later one.
    pub fn since(&self, family: Family, major: u32, minor: u32) -> bool {
        self.is(family) && self.version >= (major, minor)
    }

    /// Claude models that take neither sampling parameters nor a thinking budget.
    pub fn is_adaptive_only(&self) -> bool {
        self.since(Family::Claude, 5, 0)
            || (self.since(Family::Claude, 4, 7) && self.name.contains("opus"))
    }

    /// Claude models that cannot stop thinking, and so cannot be forced to call a tool.
    pub fn always_thinks(&self) -> bool {
        (self.since(Family::Claude, 5, 5) && !self.name.contains("haiku"))
            || (self.since(Family::Claude, 5, 1) && self.name.contains("fable"))
    }

    pub fn binds_reasoning_to_prefix(&self) -> bool {
        self.since(Family::Claude, 5, 1) || self.since(Family::Gpt, 6, 2)
    }

    /// The shortest prefix that is cached, in tokens.
    pub fn cache_minimum(&self) -> u64 {
        match self.family {
            Family::Claude if self.version >= (5, 5) => 512,
            Family::Gemini if self.version < (3, 0) => 2048,
            Family::Claude | Family::Gemini => 4096,
            Family::Gpt => 1024,
            Family::Mistral | Family::Other => 64,
        }
    }
}
