//! Puts a run into the form that a recording holds: with no secret, and nothing that is particular to this machine.

use std::{borrow::Cow, sync::Arc};

use consort_protocol::{AgentDefinition, Message, Part, Role, ToolSpec, tags};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    Recording, RunSetup,
    entry::{Kind, SeenMessage, Traits},
    placeholders::{Placeholders, rewrite},
};

/// How consort's own remarks on the machine and the moment begin.
const AMBIENT: [&str; 7] = [
    "Project: ",
    "Code that the request",
    "The check",
    "Git, as this turn began",
    "A local search suggests",
    "The user has undone",
    "The user has brought back",
];
/// The engine writes these from an agent's definition, which is compared instead.
const DERIVED: [&str; 5] = [
    tags::INSTRUCTIONS_PROMPT,
    tags::STEP_PROMPT,
    tags::SUBAGENT_SPAWN,
    tags::NUDGE,
    tags::OUTPUT_REMINDER,
];
/// The fields of a definition that no request of the agent depends on, or that are compared in another form.
const NOT_TRAITS: [&str; 5] = [
    "displayName",
    "spawnerPrompt",
    "inputSchema",
    "mcpServers",
    "spawnableAgents",
];

pub(super) struct Normalizer {
    pub placeholders: Placeholders,
    setup: RunSetup,
    /// The names of the recordings in the project, which a listing shows in one run and not in another.
    own_files: Vec<String>,
}

impl Normalizer {
    pub fn new(setup: RunSetup, recording: &Recording) -> Self {
        let paths = recording.files_in(&setup.paths.project);
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        Self {
            placeholders: Placeholders::new(&setup.paths),
            own_files: names.map(str::to_owned).collect(),
            setup,
        }
    }

    pub fn project(&self) -> &std::path::Path {
        &self.setup.paths.project
    }

    /// `value` as a recording has it.
    pub fn normalize<T: Serialize + DeserializeOwned>(&self, value: &T) -> T {
        rewrite(value, &self.text_normalizer())
    }

    /// A function that normalizes one text, going by the secrets as they are now.
    pub fn text_normalizer(&self) -> impl Fn(&str) -> String {
        let redactor = (self.setup.redactor)();
        move |text| self.placeholders.insert(&redactor.redact(text))
    }

    /// A message that is new to a model, still to be normalized. `None` if it is not recorded.
    pub fn describe(&self, message: &Message, is_mail: bool) -> Option<SeenMessage> {
        if DERIVED.iter().any(|tag| message.has_tag(tag)) || is_pruned(message) {
            return None;
        }
        let kind = if is_ambient(message) {
            Kind::Context
        } else if is_mail {
            Kind::Mail
        } else if message.has_tag(tags::USER_PROMPT) {
            Kind::Prompt
        } else if message.role == Role::Tool {
            Kind::Result
        } else {
            Kind::Message
        };
        let mut text = match &message.rendered {
            Some(rendered) => rendered.clone(),
            None => message.content.iter().map(spell_out).collect(),
        };
        if kind == Kind::Result {
            // What a language server says, and with which result, depends on the machine.
            text = consort_diagnostics::without_report(&text)
                .split_inclusive('\n')
                .filter(|line| !self.lists_own_file(line))
                .collect();
        }
        Some(SeenMessage {
            kind,
            tool: message.tool_name.clone(),
            failed: message.is_error,
            text,
        })
    }

    fn lists_own_file(&self, line: &str) -> bool {
        let last_word = line.trim_end().rsplit([' ', '\t', '/']).next();
        self.own_files.iter().any(|name| last_word == Some(name))
    }

    /// The parts of an agent that are the same on any machine. The user's own instructions, agents, skills and models
    /// are left out.
    pub fn traits(&self, definition: &AgentDefinition, tools: &[ToolSpec]) -> Traits {
        let setup = &self.setup;
        let mut traits = self.traits_of_fields(definition);
        if setup.agents_with_configured_model.contains(&definition.id) {
            traits.remove("model");
        } else {
            traits.entry("model".to_owned()).or_default();
        }
        for tool in tools {
            if definition.tool_names.contains(&tool.name) && tool.name != "skill" {
                let spec = self.placeholders.insert(&json!(tool).to_string());
                traits.insert(format!("tool {}", tool.name), digest(&spec));
            }
        }
        for child in setup.roster.children_of(definition) {
            let child = &child.definition;
            if !setup.personal_agents.contains(&child.id) {
                let offer = json!([
                    child.spawner_prompt.replace("\r\n", "\n"),
                    child.input_schema.params
                ]);
                traits.insert(format!("child {}", child.id), digest(&offer.to_string()));
            }
        }
        if let Some(limit) = setup.context_tokens {
            traits.insert("context limit".to_owned(), limit.to_string());
        }
        self.normalize(&traits)
    }

    /// The fields of a definition that are set.
    fn traits_of_fields(&self, definition: &AgentDefinition) -> Traits {
        let mut traits = Traits::new();
        let Value::Object(fields) = json!(definition) else {
            return traits;
        };
        let unset = json!(AgentDefinition::default());
        let instructions = &self.setup.instructions;
        for (name, value) in fields {
            if unset[&name] == value {
                continue;
            }
            let text = match value {
                Value::String(text) => text.replace("\r\n", "\n"),
                other => other.to_string(),
            };
            if text.contains("{CODEBUFF_KNOWLEDGE_FILES_CONTENTS}") && !instructions.is_empty() {
                traits.insert("instruction files".to_owned(), instructions.clone());
            }
            if !NOT_TRAITS.contains(&name.as_str()) {
                traits.insert(name, text);
            }
        }
        traits
    }
}

/// How many of these messages would be there in any run. `None` if pruning has changed them.
pub(super) fn count_kept(messages: &[&Arc<Message>]) -> Option<usize> {
    if messages.iter().any(|message| is_pruned(message)) {
        return None;
    }
    let lasting = messages
        .iter()
        .filter(|message| !is_ambient(message) && !message.has_tag(tags::NUDGE));
    Some(lasting.count())
}

/// Whether a message is one of consort's own remarks on the machine and the moment.
pub(super) fn is_ambient(message: &Message) -> bool {
    let is_own = |text: &str| AMBIENT.iter().any(|start| text.starts_with(start));
    message.has_tag(tags::CONTEXT)
        && message
            .text()
            .strip_prefix("<context>\n")
            .is_some_and(is_own)
}

/// Where pruning cuts depends on the length of paths, so what it writes is not compared.
pub(super) fn is_pruned(message: &Message) -> bool {
    message
        .tags
        .iter()
        .any(|tag| tag == tags::SUMMARY || tag == tags::PINNED || tag.starts_with("CUT_FROM:"))
}

fn spell_out(part: &Part) -> Cow<'_, str> {
    match part {
        Part::Text { text, .. } => text.into(),
        Part::Reasoning { .. } => "".into(),
        Part::ToolCall(call) => format!("\n[calls {} {}]", call.tool_name, call.input).into(),
        Part::Json { value } => value.to_string().into(),
        Part::Image { image: data, .. } | Part::File { data, .. } => {
            format!("\n[attached: x{}]", digest(data)).into()
        }
        Part::Media { .. } => "\n[picture]".into(),
    }
}

pub(super) fn digest(text: &str) -> String {
    format!("{:.12x}", Sha256::digest(text))
}
