//! Tool scripts: the body of an async function, in which `await tools.NAME(input)` calls a tool.
//!
//! A script runs until it can only wait, and gives a [`Pause`] with the calls that it has made. Its caller carries those
//! out, and delivers the results one at a time. The same results in the same order lead to the same calls.

#[cfg(feature = "runtime")]
mod thread;

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
#[cfg(feature = "runtime")]
pub use thread::ToolScript;

use crate::Limits;
#[cfg(not(feature = "runtime"))]
pub use crate::without_runtime::ToolScript;

/// What stack traces call the code.
pub(crate) const FILE_NAME: &str = "script";

/// The most calls and timers of one script. It ends a loop that never stops calling.
pub const MAX_CALLS: u32 = 2_000;
/// How much of a result is kept, in UTF-16 code units.
pub const MAX_RESULT_LENGTH: usize = 100_000;
const MAX_CODE_BYTES: usize = 1 << 20;
const MAX_INPUT_LENGTH: usize = 8 << 20;
/// How long a script may wait for nothing but timers, in all.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// What a script starts from.
#[derive(Clone, Debug, Default)]
pub struct Start {
    /// The body of the function.
    pub code: String,
    /// What `Object.keys(tools)` gives.
    pub tool_names: Vec<String>,
    /// What `process.cwd()` gives.
    pub root: PathBuf,
    /// For `Math.random`.
    pub seed: u64,
    /// The script's clock, until the first result comes.
    pub now_ms: u64,
    /// Its time at a stretch, and its memory.
    pub limits: Limits,
}

/// The result of a [`Request`].
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Delivery<'a> {
    /// Requests are numbered from 0, in the order in which the script made them.
    pub number: u32,
    /// What the call's promise gives.
    pub value: &'a Value,
    /// The value's property `text`, or the message of the error.
    pub text: &'a str,
    /// Whether the promise is rejected.
    pub failed: bool,
    /// The script's clock, until the next result comes.
    #[serde(skip)]
    pub now_ms: u64,
}

/// Something that a script waits for.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// A call.
    Tool {
        /// The tool.
        name: String,
        /// Its input, as JSON.
        input: String,
    },
    /// A timer of this many milliseconds.
    Timer(u64),
}

/// Where a script stands once it can only wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    /// What it has asked for since its last pause.
    pub requests: Vec<Request>,
    /// Whether its function has returned. Calls that it did not await may still be open.
    pub has_returned: bool,
    /// Whether it has returned, and no call is open.
    pub is_done: bool,
    /// What it has returned, unless that is `undefined`.
    pub result: Option<Returned>,
}

/// A script's result, as text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Returned {
    /// Its first [`MAX_RESULT_LENGTH`] code units.
    pub start: String,
    /// Its whole length.
    pub length: usize,
    /// False if the script returned a string.
    pub is_json: bool,
}

/// A line that a script wrote to the console.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    /// `debug`, `info`, `warn` or `error`.
    pub level: String,
    /// The line.
    pub text: String,
}

/// Why a script cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ScriptError {
    /// It did not compile, threw an error or met a limit. This is the message, with the lines of its stack.
    #[error("{0}")]
    Failed(String),
    /// The code is too long.
    #[error("The script is larger than 1 MB, the limit for code.")]
    TooLarge,
    /// Its thread could not start.
    #[error("The script engine could not start: {0}")]
    Thread(#[from] std::io::Error),
    /// It has failed before.
    #[error("The script has already ended.")]
    Ended,
}
