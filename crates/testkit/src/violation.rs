//! Why a request was refused.

use std::fmt;

use serde_json::Value;

use crate::Flavor;

/// A rule that real providers enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The key is missing or wrong, or a login code does not match its challenge.
    Key,
    /// The endpoint, a header or a field is missing, unknown or of the wrong type.
    Shape,
    /// The model's name is not in the service's own form.
    Model,
    /// Each call needs exactly one result, directly after its turn.
    Pairing,
    /// The last message must be the user's or a tool's.
    LastMessage,
    /// A tool's name is malformed or repeated.
    ToolName,
    /// A call's id is malformed or repeated.
    CallId,
    /// A replayed call's arguments are not a JSON object.
    Arguments,
    /// A message or block is empty.
    EmptyContent,
    /// Reasoning is missing, unsigned, altered or another model's.
    Reasoning,
    /// Reasoning is replayed after a different system prompt, tool list or history.
    PrefixBinding,
    /// A Responses item is replayed without the item that it came with.
    ItemPairing,
    /// The model takes no sampling parameters.
    Sampling,
    /// The model cannot be forced to call a tool.
    ForcedTool,
    /// The thinking settings do not suit the model.
    Thinking,
    /// A tool's schema is not accepted.
    Schema,
    /// Cache marks or keys break a limit.
    Cache,
    /// The output cap is missing, misnamed or out of range.
    MaxTokens,
    /// The history has calls and the request has no tools.
    ToolsMissing,
    /// The prompt is larger than the window.
    Overflow,
}

/// A request that the provider refused. The script never saw it.
#[derive(Clone)]
pub struct Violation {
    /// The service that was asked.
    pub flavor: Flavor,
    /// The rule that was broken.
    pub rule: Rule,
    /// The error message that the client got.
    pub message: String,
    /// The request's body, or null if it was not JSON.
    pub body: Value,
}

// Leaves out the body, which can be megabytes.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} refused a request ({:?}): {}",
            self.flavor, self.rule, self.message
        )
    }
}

pub(crate) struct Breach {
    pub rule: Rule,
    pub message: String,
    pub status: u16,
    pub code: Option<&'static str>,
}

pub(crate) type Checked<T = ()> = Result<T, Breach>;

impl Breach {
    pub fn new(rule: Rule, message: impl Into<String>) -> Self {
        Self {
            rule,
            message: message.into(),
            status: 400,
            code: None,
        }
    }

    pub fn coded(self, status: u16, code: &'static str) -> Self {
        Self {
            status,
            code: Some(code),
            ..self
        }
    }
}

/// Returns a 400 unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::violation::refuse!($rule, $($message)+);
        }
    };
}

/// Returns a 400.
macro_rules! refuse {
    ($rule:ident, $($message:tt)+) => {
        return Err($crate::violation::Breach::new($crate::Rule::$rule, format!($($message)+)))
    };
}

pub(crate) use {refuse, require};
