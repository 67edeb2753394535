//! What a script tells the provider to answer.

use std::time::Duration;

use serde_json::Value;

use crate::{Failure, Usage};

/// A scripted answer, rendered in the protocol of the request. Parts are streamed in the order they are added.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    pub(crate) parts: Vec<Part>,
    /// URL and title.
    pub(crate) sources: Vec<(String, String)>,
    pub(crate) stop: Stop,
    pub(crate) fault: Option<Fault>,
    pub(crate) without_ids: bool,
    pub(crate) usage: Option<Usage>,
    pub(crate) cost: Option<f64>,
    pub(crate) delay: Duration,
    pub(crate) headers: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    /// Empty when the model hides it.
    Reasoning(String),
    Call {
        id: Option<String>,
        name: String,
        arguments: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stop {
    #[default]
    Natural,
    Plain,
    Length,
    Refusal,
}

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Http(Failure),
    Raw { status: u16, body: String },
    InStream(Failure),
    HangBefore,
    HangMidway,
    Cut,
    EndEarly,
}

impl Reply {
    /// A reply with no content yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A reply that starts with text.
    pub fn say(text: impl Into<String>) -> Self {
        Self::new().text(text)
    }

    /// A reply that starts with a tool call.
    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::new().call(name, arguments)
    }

    /// An HTTP error, with the service's own status, body and wording.
    pub fn error(failure: Failure) -> Self {
        Self::new().fault(Fault::Http(failure))
    }

    /// Exactly this status and body. The body of a 200 is served as an event stream.
    pub fn raw(status: u16, body: impl Into<String>) -> Self {
        Self::new().fault(Fault::Raw {
            status,
            body: body.into(),
        })
    }

    /// Accepts the request and never answers.
    pub fn hang() -> Self {
        Self::new().fault(Fault::HangBefore)
    }

    /// Adds text.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.part(Part::Text(text.into()))
    }

    /// Adds reasoning, signed or encrypted where the service does that.
    pub fn reasoning(self, text: impl Into<String>) -> Self {
        self.part(Part::Reasoning(text.into()))
    }

    /// Adds reasoning with no readable text, such as Claude's `redacted_thinking`.
    pub fn hidden_reasoning(self) -> Self {
        self.reasoning("")
    }

    /// Adds a page that one search found. It is sent only if the request offers the service's search tool.
    pub fn source(mut self, url: &str, title: &str) -> Self {
        self.sources.push((url.to_owned(), title.to_owned()));
        self
    }

    /// Adds a tool call. If the request declares a custom tool of that name, the only argument is sent as its text.
    pub fn call(self, name: &str, arguments: Value) -> Self {
        self.raw_call(name, &arguments.to_string())
    }

    /// Adds a tool call with a chosen id.
    pub fn call_with_id(self, id: &str, name: &str, arguments: Value) -> Self {
        self.part(Part::Call {
            id: Some(id.to_owned()),
            name: name.to_owned(),
            arguments: arguments.to_string(),
        })
    }

    /// Adds a call whose arguments need not be JSON. Two services never pass such a call on: Gemini finishes with
    /// `MALFORMED_FUNCTION_CALL`, and Groq sends a `tool_use_failed` error.
    pub fn raw_call(self, name: &str, arguments: &str) -> Self {
        self.part(Part::Call {
            id: None,
            name: name.to_owned(),
            arguments: arguments.to_owned(),
        })
    }

    /// Adds a call that the output cap cuts halfway through its arguments. Gemini leaves the call out.
    pub fn cut_off_call(self, name: &str, arguments: Value) -> Self {
        let whole = arguments.to_string();
        self.raw_call(name, &whole[..whole.floor_char_boundary(whole.len() / 2)])
            .length_stop()
    }

    /// Sends calls without ids, on the protocols where that happens: Chat Completions and Gemini.
    pub fn without_ids(self) -> Self {
        Self {
            without_ids: true,
            ..self
        }
    }

    /// Finishes with `stop` or `end_turn` even if there are calls.
    pub fn plain_stop(self) -> Self {
        Self {
            stop: Stop::Plain,
            ..self
        }
    }

    /// Finishes at the output cap.
    pub fn length_stop(self) -> Self {
        Self {
            stop: Stop::Length,
            ..self
        }
    }

    /// Finishes with a refusal or a content filter.
    pub fn refusal(self) -> Self {
        Self {
            stop: Stop::Refusal,
            ..self
        }
    }

    /// Reports this usage instead of the simulated one.
    pub fn usage(self, usage: Usage) -> Self {
        Self {
            usage: Some(usage),
            ..self
        }
    }

    /// Sets the cost in USD that OpenRouter reports, which otherwise follows its catalog's prices.
    pub fn cost(self, usd: f64) -> Self {
        Self {
            cost: Some(usd),
            ..self
        }
    }

    /// Waits before the first byte.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Adds a response header, such as `retry-after`.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Streams the content, then stays silent with the connection open.
    pub fn then_hang(self) -> Self {
        self.fault(Fault::HangMidway)
    }

    /// Streams the content, then breaks the connection.
    pub fn then_cut(self) -> Self {
        self.fault(Fault::Cut)
    }

    /// Streams the content, then ends the body cleanly without a terminal event.
    pub fn then_end_early(self) -> Self {
        self.fault(Fault::EndEarly)
    }

    /// Streams the content, then an error inside the 200. OpenRouter sends it after the finish reason.
    pub fn then_error(self, failure: Failure) -> Self {
        self.fault(Fault::InStream(failure))
    }

    fn part(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    fn fault(self, fault: Fault) -> Self {
        Self {
            fault: Some(fault),
            ..self
        }
    }

    pub(crate) fn has_calls(&self) -> bool {
        self.parts
            .iter()
            .any(|part| matches!(part, Part::Call { .. }))
    }
}

impl Part {
    pub fn bytes(&self) -> u64 {
        (match self {
            Self::Text(text) | Self::Reasoning(text) => text.len(),
            Self::Call {
                name, arguments, ..
            } => name.len() + arguments.len(),
        }) as u64
    }
}
