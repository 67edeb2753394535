//! The services that the provider imitates, and where each is served.

/// A service that the provider imitates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flavor {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Responses. Its Chat Completions endpoint answers too.
    OpenAi,
    /// Gemini `streamGenerateContent`.
    Gemini,
    /// Chat Completions on a plain server such as llama.cpp. The key is optional.
    Compatible,
    /// Chat Completions with `reasoning_details` and cost. Its Messages endpoint answers too.
    OpenRouter,
    /// Chat Completions that demands `reasoning_content` back.
    DeepSeek,
    /// Chat Completions that refuses unknown fields and checks calls itself.
    Groq,
    /// Chat Completions that drops old messages instead of reporting an overflow. It needs no key.
    Ollama,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    Messages,
    Responses,
    Gemini,
    Chat,
}

impl Flavor {
    /// Every flavor.
    pub const ALL: [Self; 8] = [
        Self::Anthropic,
        Self::OpenAi,
        Self::Gemini,
        Self::Compatible,
        Self::OpenRouter,
        Self::DeepSeek,
        Self::Groq,
        Self::Ollama,
    ];

    /// One flavor for each wire protocol.
    pub const PROTOCOLS: [Self; 4] = [
        Self::Anthropic,
        Self::OpenAi,
        Self::Gemini,
        Self::Compatible,
    ];

    /// A model name that consort routes to this flavor, as `--model` takes it.
    pub fn model(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic/claude-opus-5-6",
            Self::OpenAi => "openai/gpt-6.2-sol",
            Self::Gemini => "google/gemini-4-neon",
            Self::Compatible => "openai-compatible/qwen3-coder",
            Self::OpenRouter => "openrouter/anthropic/claude-opus-5.6",
            Self::DeepSeek => "deepseek/deepseek-v4-pro",
            Self::Groq => "groq/openai/gpt-oss-120b",
            Self::Ollama => "ollama/qwen3-coder:30b",
        }
    }

    /// [`Flavor::model`] as the service itself names it.
    pub fn wire_model(self) -> &'static str {
        self.model().split_once('/').map_or("", |(_, name)| name)
    }

    /// The dummy key that this flavor accepts. Each has its own, so a key sent to the wrong service is refused.
    pub fn key(self) -> &'static str {
        match self {
            Self::Anthropic => "sk-ant-dummy-anthropic",
            Self::OpenAi => "sk-dummy-openai",
            Self::Gemini => "dummy-gemini",
            Self::Compatible => "dummy-compatible",
            Self::OpenRouter => "sk-or-dummy-openrouter",
            Self::DeepSeek => "sk-dummy-deepseek",
            Self::Groq => "gsk_dummy_groq",
            Self::Ollama => "ollama",
        }
    }

    /// The variables that hold the base URL and the key.
    pub(crate) fn variables(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Anthropic => ("ANTHROPIC_BASE_URL", Some("ANTHROPIC_API_KEY")),
            Self::OpenAi => ("OPENAI_BASE_URL", Some("OPENAI_API_KEY")),
            Self::Gemini => ("GEMINI_BASE_URL", Some("GEMINI_API_KEY")),
            Self::Compatible => ("CONSORT_BASE_URL", Some("CONSORT_API_KEY")),
            Self::OpenRouter => ("OPENROUTER_BASE_URL", Some("OPENROUTER_API_KEY")),
            Self::DeepSeek => ("DEEPSEEK_BASE_URL", Some("DEEPSEEK_API_KEY")),
            Self::Groq => ("GROQ_BASE_URL", Some("GROQ_API_KEY")),
            Self::Ollama => ("OLLAMA_HOST", None),
        }
    }

    /// The path of the base URL. Ollama has none, because `OLLAMA_HOST` is usually a bare host.
    pub(crate) fn base_path(self) -> &'static str {
        match self {
            Self::Anthropic => "/anthropic",
            Self::OpenAi => "/openai/v1",
            Self::Gemini => "/gemini",
            Self::Compatible => "/compatible/v1",
            Self::OpenRouter => "/openrouter/api/v1",
            Self::DeepSeek => "/deepseek/v1",
            Self::Groq => "/groq/openai/v1",
            Self::Ollama => "",
        }
    }

    /// Splits a path into its flavor and what follows the base URL.
    pub(crate) fn route(path: &str) -> (Self, &str) {
        let matched = Self::ALL
            .into_iter()
            .find_map(|flavor| Some((flavor, path.strip_prefix(flavor.base_path())?)));
        matched.unwrap_or((Self::Ollama, path))
    }

    /// The protocol spoken at an endpoint, if it is one that generates.
    pub(crate) fn protocol_at(self, endpoint: &str) -> Option<Protocol> {
        match (self, endpoint) {
            (Self::Anthropic, "/v1/messages") | (Self::OpenRouter, "/messages") => {
                Some(Protocol::Messages)
            }
            (Self::OpenAi, "/responses") => Some(Protocol::Responses),
            (Self::Gemini, _) => gemini_model(endpoint).map(|_| Protocol::Gemini),
            (Self::Ollama, "/v1/chat/completions") => Some(Protocol::Chat),
            (Self::Anthropic | Self::Ollama, _) => None,
            (_, "/chat/completions") => Some(Protocol::Chat),
            _ => None,
        }
    }

    pub(crate) fn default_window(self) -> u64 {
        match self {
            Self::Groq | Self::Compatible | Self::Ollama => 131_072,
            _ => 1_000_000,
        }
    }
}

/// Gemini names the model in the path.
pub(crate) fn gemini_model(endpoint: &str) -> Option<&str> {
    endpoint
        .strip_prefix("/v1beta/models/")
        .or(endpoint.strip_prefix("/v1/models/"))?
        .strip_suffix(":streamGenerateContent")
}
