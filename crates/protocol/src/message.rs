//! The entries of an agent's history.

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{SeqAccess, Visitor},
};
use serde_json::Value;

/// Tags that the engine puts on the messages that it writes.
pub mod tags {
    /// A request from the user or the parent agent.
    pub const USER_PROMPT: &str = "USER_PROMPT";
    /// An agent's `instructionsPrompt`.
    pub const INSTRUCTIONS_PROMPT: &str = "INSTRUCTIONS_PROMPT";
    /// An agent's `stepPrompt`.
    pub const STEP_PROMPT: &str = "STEP_PROMPT";
    /// The note that ends an inherited history.
    pub const SUBAGENT_SPAWN: &str = "SUBAGENT_SPAWN";
    /// Facts about the project, such as its git state.
    pub const CONTEXT: &str = "CONTEXT";
    /// A request to go on, after a reply that neither called a tool nor ended the turn.
    pub const NUDGE: &str = "NUDGE";
    /// The result of background work, or a message from another agent.
    pub const NOTIFICATION: &str = "NOTIFICATION";
    /// Beside `NOTIFICATION`, on a message from the agent's parent, which pruning treats as a request.
    pub const FROM_PARENT: &str = "FROM_PARENT";
    /// An extension's reason why the agent may not end yet.
    pub const SENT_BACK: &str = "SENT_BACK";
    /// An extension's reason why the turn is not over, which it may give any number of times.
    pub const UNFINISHED: &str = "UNFINISHED";
    /// What stands in for pruned messages.
    pub const SUMMARY: &str = "SUMMARY";
    /// The facts that are restated after each pruning.
    pub const PINNED: &str = "PINNED";
    /// The reminder to set a structured output.
    pub const OUTPUT_REMINDER: &str = "OUTPUT_REMINDER";
}

/// Who a message is from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A note that a script put in the history. Providers get it as user text.
    System,
    /// The user, a parent agent or the engine.
    #[default]
    User,
    /// The model.
    Assistant,
    /// The result of one tool call.
    Tool,
}

/// One entry of an agent's history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its parts, in order. A plain string reads as one text part.
    #[serde(deserialize_with = "parts_or_text")]
    pub content: Vec<Part>,
    /// On a tool message, the call that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// On a tool message, the tool that was called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    /// On a tool message, the plain text that a model reads in place of the JSON parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rendered: Option<String>,
    /// On a tool message, whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// On a model's reply, the route and model that wrote it. A part's `seal` is sent back only to that model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Labels, such as those in [`tags`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Milliseconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<u64>,
    /// When it leaves the history, if ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_to_live: Option<TimeToLive>,
}

/// The moment at which a short-lived message is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum TimeToLive {
    /// The end of the next model step.
    AgentStep,
    /// The end of the turn.
    UserPrompt,
}

/// A piece of a message. A `seal` is a provider's opaque data, such as a signature, which only the model layer reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Part {
    /// Plain text.
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seal: Option<Value>,
    },
    /// A picture from the user, in base64.
    Image {
        image: String,
        #[serde(default = "png")]
        media_type: String,
    },
    /// A document from the user, in base64.
    File {
        data: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        filename: Option<String>,
        media_type: String,
    },
    /// A model's thinking, as far as it is readable.
    Reasoning {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seal: Option<Value>,
    },
    /// A request to run a tool.
    ToolCall(ToolCall),
    /// A tool's result as scripts see it.
    Json { value: Value },
    /// A picture from a tool, in base64.
    Media { data: String, media_type: String },
}

/// A request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub tool_call_id: String,
    /// The tool's name.
    pub tool_name: String,
    /// A JSON object; `{}` if the call has a [`defect`](Self::defect).
    pub input: Value,
    /// Why the call must not run: its arguments were malformed or cut off. Written for the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<String>,
    /// The provider's opaque data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Value>,
}

impl Part {
    /// A text part with no seal.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text {
            text: text.into(),
            seal: None,
        }
    }
}

impl Message {
    /// A user message of one text part.
    pub fn user(text: impl Into<String>) -> Self {
        Self {
            content: vec![Part::text(text)],
            ..Self::default()
        }
    }

    /// An assistant message of one text part.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self {
            role: Role::Assistant,
            ..Self::user(text)
        }
    }

    /// Adds a tag.
    #[must_use]
    pub fn tagged(mut self, tag: &str) -> Self {
        self.tags.push(tag.to_owned());
        self
    }

    /// Whether it carries `tag`.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    /// Its text parts, joined with nothing between.
    pub fn text(&self) -> String {
        self.content
            .iter()
            .filter_map(|part| match part {
                Part::Text { text, .. } => Some(text.as_str()),
                _ => None,
            })
            .collect()
    }

    /// Its tool calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}

fn png() -> String {
    "image/png".to_owned()
}

fn parts_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Part>, D::Error> {
    deserializer.deserialize_any(PartsOrText)
}

/// Going through a `Value` would be shorter, and would build every message of a long history twice.
struct PartsOrText;

impl<'de> Visitor<'de> for PartsOrText {
    type Value = Vec<Part>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a text or a list of parts")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<Part>, E> {
        Ok(vec![Part::text(text)])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Part>, A::Error> {
        // Most messages have one part, and a list would otherwise start with room for four.
        let mut parts = Vec::with_capacity(1);
        while let Some(part) = list.next_element()? {
            parts.push(part);
        }
        Ok(parts)
    }
}
