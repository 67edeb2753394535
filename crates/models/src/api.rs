//! The types that callers pass to a model call and get back from it.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use consort_protocol::{Message, ModelRole, ReasoningOptions, ToolSpec, Usage};
use serde_json::Value;

use crate::Protocol;

/// What the user has set up. It holds keys, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Settings {
    /// The environment: keys, base URLs and proxies. An empty value counts as unset.
    pub env: BTreeMap<String, String>,
    /// The folders that agents can write to. Commands that fetch credentials start no program from them.
    pub writable_folders: Vec<PathBuf>,
    /// Saved keys by provider id. The environment wins.
    pub keys: BTreeMap<String, String>,
    /// Changes to built-in providers, and the user's own providers, by id.
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Where a ChatGPT sign-in is kept. Only the user may be able to read it.
    pub sign_in_dir: Option<PathBuf>,
    /// One model for every agent.
    pub model: Option<String>,
    /// The configured model of each role.
    pub roles: HashMap<ModelRole, String>,
    /// Prices by `provider/id`, in place of those that consort knows.
    pub prices: BTreeMap<String, crate::TokenPrice>,
    /// Where refreshed catalogs are kept.
    pub cache_dir: Option<PathBuf>,
    /// How long a provider may stay silent. The default is 5 minutes, or 15 for the user's own server.
    pub idle_timeout: Option<Duration>,
    /// How often a failed request is sent again. The default is 8, or fewer where waiting seldom helps.
    pub max_retries: Option<u32>,
}

/// How one provider is reached. For a built-in one, whatever is not given stays as it is.
#[derive(Clone, Default)]
pub struct ProviderSettings {
    /// What it speaks. An id that is not built in is a provider only if this is given.
    pub protocol: Option<Protocol>,
    /// Its address. A built-in provider's variable wins.
    pub base_url: Option<String>,
    /// The variable that holds its key.
    pub key_env: Option<String>,
    /// A shell command that prints its key. It runs again when the provider refuses that key.
    pub key_command: Option<String>,
    /// Headers for every request. Their values are treated as keys.
    pub headers: BTreeMap<String, String>,
    /// The id to send for a model, such as the name of its deployment, by the id that the user writes.
    pub model_ids: BTreeMap<String, String>,
}

impl Settings {
    /// The value of the first of these variables that is set.
    pub(crate) fn first_variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variable(name))
    }

    /// The path that a variable gives, or else `default` in the home folder.
    pub(crate) fn path(&self, variable: &str, default: &str) -> Option<PathBuf> {
        match self.variable(variable) {
            Some(path) => Some(path.into()),
            None => Some(Path::new(self.variable("HOME")?).join(default)),
        }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        filled(self.env.get(name))
    }
}

/// A setting without the blanks or byte order mark that pasting brings along, unless that leaves nothing.
pub(crate) fn filled(value: Option<&String>) -> Option<&str> {
    let trimmed = value?.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if trimmed.is_empty() {
        None
    } else {
        Some(trimmed)
    }
}

/// One model call.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The tools on offer.
    pub tools: &'a [ToolSpec],
    /// The names of those that this model is not told of.
    pub withheld_tools: &'a [&'a str],
    /// The names of those whose input is one text. A model that can do so writes it as it is, with no JSON around it.
    pub free_form_tools: &'a [&'a str],
    /// The names of those whose arguments can be as long as a file.
    pub long_input_tools: &'a [&'a str],
    /// The history, in any state.
    pub messages: &'a [Arc<Message>],
    /// `false` keeps the tools in the prompt but forbids calling them.
    pub allow_calls: bool,
    /// Messages before this index go without their seals, because the prefix that those were bound to has changed.
    pub sealed_from: usize,
    /// How many leading messages are shared with a parent. A cache mark goes there.
    pub fork_point: Option<usize>,
    /// Groups the requests that share a cache: the conversation's id.
    pub cache_key: &'a str,
    /// How much the model thinks.
    pub reasoning: Option<&'a ReasoningOptions>,
    /// OpenRouter's routing preferences.
    pub provider_options: Option<&'a Value>,
    /// An output cap in place of the usual one. It is held to the model's maximum.
    pub max_output: Option<u64>,
}

impl Default for Request<'_> {
    fn default() -> Self {
        Self {
            system: "",
            tools: &[],
            withheld_tools: &[],
            free_form_tools: &[],
            long_input_tools: &[],
            messages: &[],
            allow_calls: true,
            sealed_from: 0,
            fork_point: None,
            cache_key: "",
            reasoning: None,
            provider_options: None,
            max_output: None,
        }
    }
}

/// What happens while a call is under way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the thinking.
    Reasoning(&'a str),
    /// The request will be sent again. All text and thinking reported so far is void.
    Retry {
        /// Which retry this is, from 1.
        attempt: u32,
        /// The wait before it.
        delay: Duration,
        /// What went wrong.
        reason: &'a str,
    },
    /// Something that the user should know.
    Notice(&'a str),
}

pub(crate) type OnProgress<'a> = dyn FnMut(Progress<'_>) + Send + 'a;

/// A model's finished turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// The assistant message, with its origin and seals.
    pub message: Message,
    /// What it cost, with any failed attempts that were billed. Token counts are 0 if the server sent none.
    pub usage: Usage,
    /// The input tokens of the last attempt alone, which is the size of the context.
    pub context_tokens: Option<u64>,
    /// Why it ended.
    pub stop: Stop,
    /// The provider refused the history's seals, so they were left out. Move `sealed_from` up to this reply.
    pub seals_rejected: bool,
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The model finished, with or without calls.
    Done,
    /// It reached the output cap or the end of its window.
    Length,
    /// The model or a filter declined.
    Refusal,
    /// The provider paused a long turn; ask again.
    Paused,
}

/// A model's sizes, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Input and output together, if known.
    pub window: Option<u64>,
    /// The room to leave for a reply.
    pub max_output: u64,
}

/// A call that failed for good.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// What the caller can do about it.
    pub kind: ErrorKind,
    /// The provider, the cause and the user's next move. It never holds a key.
    pub message: String,
    /// The HTTP status, or the one named by an error inside a stream.
    pub status: Option<u16>,
    /// What the failed attempts were billed.
    pub usage: Usage,
    /// The provider has no such model, so an agent that named it can fall back on its role's.
    pub unknown_model: bool,
}

/// The kinds of [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The prompt does not fit the window.
    Overflow,
    /// The key was refused.
    Auth,
    /// The account has no credit or quota left.
    OutOfMoney,
    /// The retries are used up.
    Exhausted,
    /// Anything else.
    Other,
}
