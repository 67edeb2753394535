//! OpenAI Responses.

mod decode;
mod encode;

pub(super) use self::encode::encode;

/// The type of an item that calls a free-form tool. Such a call's seal has it too.
const CUSTOM_CALL: &str = "custom_tool_call";
