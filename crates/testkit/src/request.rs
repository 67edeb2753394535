//! An accepted request, in terms that are the same for every protocol.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use serde_json::Value;

use crate::{Flavor, Route};

/// A tool offered to the model.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// The name on the wire.
    pub name: String,
    /// The description, or empty.
    pub description: String,
    /// The JSON schema of its input.
    pub schema: Value,
    /// Whether it is one of OpenAI's custom tools, whose input is plain text and has no schema.
    pub is_custom: bool,
}

/// One entry of a history. Protocols group blocks differently, so each user block stands alone.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// A block of user text.
    User(String),
    /// An image from the user.
    Image(Image),
    /// Adjacent assistant messages.
    Assistant(Turn),
    /// The answer to a call.
    Result(ToolResult),
}

/// What the assistant said in one turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    /// Its text blocks, joined.
    pub text: String,
    /// The text of each replayed reasoning block that was kept; empty for an opaque one.
    pub reasoning: Vec<String>,
    /// Its calls.
    pub calls: Vec<Call>,
}

/// A replayed tool call.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Its id. Only Gemini allows an empty one.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The parsed arguments. A custom tool's text is given as `{input}`.
    pub arguments: Value,
}

/// The answer to a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The name of the tool that was called.
    pub name: String,
    /// Its text blocks, joined.
    pub text: String,
    /// The error flag. Chat Completions and Responses have none, so there it is always false.
    pub is_error: bool,
    /// Images inside the result.
    pub images: Vec<Image>,
}

/// An inline image.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The decoded bytes.
    pub data: Vec<u8>,
}

/// Tokens billed. The three input counts do not overlap. A token is four bytes of content; an image is 1,000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input: u64,
    /// Input read from the cache.
    pub cache_read: u64,
    /// Input written to the cache, where the service bills that.
    pub cache_write: u64,
    /// Output, reasoning included.
    pub output: u64,
}

impl Usage {
    /// All input tokens.
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }
}

/// A request that broke no rule.
pub struct Request {
    /// Its place in [`Provider::requests`](crate::Provider::requests).
    pub index: usize,
    /// The service that was asked.
    pub flavor: Flavor,
    /// What it came through. Then `model` and `body` are as the route passed them on.
    pub route: Option<Route>,
    /// The model's name on the wire.
    pub model: String,
    /// The headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The body as sent.
    pub body: Value,
    /// The system prompt's blocks, joined by newlines.
    pub system: String,
    /// The tools on offer.
    pub tools: Vec<Tool>,
    /// The history that the model sees.
    pub messages: Vec<Message>,
    /// What the service discarded without an error: unbound reasoning, or Ollama's oldest messages.
    pub drops: Vec<String>,
    /// A digest of each block as it was sent.
    pub(crate) blocks: Vec<u64>,
    pub(crate) input_usage: Usage,
    pub(crate) final_usage: OnceLock<Usage>,
    /// Set when the exchange ends, to whether the whole reply went out.
    pub(crate) outcome: OnceLock<bool>,
}

impl Request {
    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .get(&name.to_ascii_lowercase())
            .map(String::as_str)
    }

    /// The names of the tools on offer, in order.
    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// Whether a tool is on offer.
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    /// Whether the service's own web search is on offer.
    pub fn offers_search(&self) -> bool {
        offers_search(self.flavor, &self.body)
    }

    /// Every block of user text, in order.
    pub fn user_texts(&self) -> Vec<&str> {
        let texts = self.messages.iter().filter_map(|message| match message {
            Message::User(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Every assistant turn, in order.
    pub fn turns(&self) -> Vec<&Turn> {
        let turns = self.messages.iter().filter_map(|message| match message {
            Message::Assistant(turn) => Some(turn),
            _ => None,
        });
        turns.collect()
    }

    /// Every tool result, in order.
    pub fn tool_results(&self) -> Vec<&ToolResult> {
        results(&self.messages)
    }

    /// The results that follow the last assistant turn.
    pub fn last_results(&self) -> Vec<&ToolResult> {
        results(
            self.messages
                .rsplit(|message| matches!(message, Message::Assistant(_)))
                .next()
                .unwrap_or_default(),
        )
    }

    /// Every image, whether the user's or a tool's.
    pub fn images(&self) -> Vec<&Image> {
        let images = self.messages.iter().flat_map(|message| match message {
            Message::Image(image) => std::slice::from_ref(image),
            Message::Result(result) => &result.images,
            _ => &[],
        });
        images.collect()
    }

    /// The number of assistant turns, which is 0 in an agent's first request unless it inherits a history.
    pub fn step(&self) -> usize {
        self.turns().len()
    }

    /// Whether the system prompt or any message holds `text`. Tool descriptions are not searched.
    pub fn contains(&self, text: &str) -> bool {
        self.system.contains(text)
            || self.messages.iter().any(|message| match message {
                Message::User(said) | Message::Result(ToolResult { text: said, .. }) => {
                    said.contains(text)
                }
                Message::Image(_) => false,
                Message::Assistant(turn) => {
                    turn.text.contains(text)
                        || turn.reasoning.iter().any(|thought| thought.contains(text))
                        || turn.calls.iter().any(|call| holds(&call.arguments, text))
                }
            })
    }

    /// What this request was billed. Until the script has answered, that is the input alone.
    pub fn usage(&self) -> Usage {
        *self.final_usage.get().unwrap_or(&self.input_usage)
    }

    /// Whether a complete reply was handed to the connection. False after a scripted error, cut or hang.
    pub fn delivered(&self) -> bool {
        self.outcome.get() == Some(&true)
    }

    /// Whether the exchange is over, because the reply ended or the client left.
    pub fn ended(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// Whether `earlier`'s tools, system prompt and messages are a prefix of these. Cache marks are ignored.
    pub fn extends(&self, earlier: &Request) -> bool {
        self.tools == earlier.tools
            && self.system == earlier.system
            && self.blocks.starts_with(&earlier.blocks)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("index", &self.index)
            .field("model", &self.model)
            .field("tools", &self.tool_names())
            .field("messages", &self.messages)
            .finish_non_exhaustive()
    }
}

pub(crate) fn offers_search(flavor: Flavor, body: &Value) -> bool {
    body["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|tool| match flavor {
            Flavor::Anthropic => {
                tool["type"] == "web_search_20250305" && tool["name"] == "web_search"
            }
            Flavor::OpenAi => tool["type"] == "web_search",
            Flavor::Gemini => tool["googleSearch"].is_object(),
            Flavor::OpenRouter => tool["type"] == "openrouter:web_search",
            _ => false,
        })
}

fn results(messages: &[Message]) -> Vec<&ToolResult> {
    let results = messages.iter().filter_map(|message| match message {
        Message::Result(result) => Some(result),
        _ => None,
    });
    results.collect()
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        _ => false,
    }
}
