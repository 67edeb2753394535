//! Adds the caller's own tool results to the history that a run starts from.

use std::sync::Arc;

use consort::{
    RunState,
    protocol::{Message, Part, Role, ToolCall},
};
use serde_json::json;

use crate::rpc::Fault;

/// Providers take a result only after its call, so one that answers no open call is given a call of its own.
pub fn with_results(
    earlier: Option<RunState>,
    results: Vec<Message>,
) -> Result<Option<RunState>, Fault> {
    if results.is_empty() {
        return Ok(earlier);
    }
    let mut state = earlier.unwrap_or_default();
    let history = &mut state.message_history;
    for mut result in results {
        let (Role::Tool, Some(id), Some(tool_name)) =
            (result.role, &result.tool_call_id, result.tool_name.clone())
        else {
            return Err(Fault::invalid(
                "Each of `extraToolResults` needs `role: 'tool'`, `toolCallId` and `toolName`.",
            ));
        };
        let is_call = |message: &Arc<Message>| message.calls().any(|call| call.tool_call_id == *id);
        let is_answered = history
            .iter()
            .any(|message| message.tool_call_id.as_ref() == Some(id));
        let is_open = !is_answered
            && history
                .iter()
                .rfind(|message| message.role != Role::Tool)
                .is_some_and(is_call);
        if !is_open {
            let is_taken = is_answered || history.iter().any(is_call);
            let tool_call_id = if is_taken {
                format!("{id}_{}", history.len())
            } else {
                id.clone()
            };
            result.tool_call_id = Some(tool_call_id.clone());
            let call = ToolCall {
                tool_call_id,
                tool_name,
                input: json!({}),
                ..ToolCall::default()
            };
            let content = vec![Part::ToolCall(call)];
            history.push(Arc::new(Message {
                role: Role::Assistant,
                content,
                ..Message::default()
            }));
        }
        history.push(Arc::new(result));
    }
    Ok(Some(state))
}
