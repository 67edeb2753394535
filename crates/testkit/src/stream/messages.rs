//! Anthropic Messages events.

use serde_json::{Value, json};

use super::{Events, Exchange, deltas, event};
use crate::Flavor;
use crate::reply::{Part, Stop};

pub(super) fn render(exchange: &Exchange) -> Events {
    let Exchange { prompt, reply, .. } = exchange;
    let mut message = json!({
        "id": format!("msg_{:016x}", exchange.nonce), "type": "message", "role": "assistant", "model": prompt.model.name,
        "content": [], "stop_reason": null, "stop_sequence": null, "usage": usage(exchange, exchange.usage.output.min(1)),
    });
    if !prompt.drops.is_empty() {
        let dropped = |path| json!({"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"});
        message["input_transformations"] = prompt.drops.iter().map(dropped).collect();
    }
    let mut content = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "ping"}),
    ];
    let search = search_blocks(exchange);
    let mut final_usage = usage(exchange, exchange.usage.output);
    if search.is_some() {
        final_usage["server_tool_use"] = json!({"web_search_requests": 1});
    }
    let parts = reply
        .parts
        .iter()
        .enumerate()
        .map(|(index, part)| block(exchange, part, index));
    for (index, (block, deltas)) in search.into_iter().flatten().chain(parts).enumerate() {
        content
            .push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        content.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        content.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = match reply.stop {
        Stop::Natural if reply.has_calls() => "tool_use",
        Stop::Natural | Stop::Plain => "end_turn",
        Stop::Length => "max_tokens",
        Stop::Refusal => "refusal",
    };
    let terminal = match &exchange.error {
        Some(error) => vec![error.body(Flavor::Anthropic)],
        None => vec![
            json!({
                "type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": null},
                "usage": final_usage,
            }),
            json!({"type": "message_stop"}),
        ],
    };
    Events {
        content: content.iter().map(event).collect(),
        terminal: terminal.iter().map(event).collect(),
    }
}

fn search_blocks(exchange: &Exchange) -> Option<[(Value, Vec<Value>); 2]> {
    let results = exchange
        .sources(|url, title| json!({"type": "web_search_result", "url": url, "title": title}))?;
    let id = format!("srvtoolu_{:016x}", exchange.nonce);
    let query = json!({"type": "input_json_delta", "partial_json": r#"{"query": "scripted"}"#});
    Some([
        (
            json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}),
            vec![query],
        ),
        (
            json!({"type": "web_search_tool_result", "tool_use_id": id, "content": results}),
            Vec::new(),
        ),
    ])
}

fn block(exchange: &Exchange, part: &Part, index: usize) -> (Value, Vec<Value>) {
    match part {
        Part::Text(text) => (
            json!({"type": "text", "text": ""}),
            deltas(text)
                .map(|text| json!({"type": "text_delta", "text": text}))
                .collect(),
        ),
        Part::Reasoning(text) if text.is_empty() => (
            json!({"type": "redacted_thinking", "data": exchange.sign("", index)}),
            Vec::new(),
        ),
        Part::Reasoning(text) => {
            let signature =
                json!({"type": "signature_delta", "signature": exchange.sign(text, index)});
            let thoughts =
                deltas(text).map(|text| json!({"type": "thinking_delta", "thinking": text}));
            (
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                thoughts.chain([signature]).collect(),
            )
        }
        Part::Call {
            id,
            name,
            arguments,
        } => {
            // A call without arguments streams one empty delta and nothing else.
            let pieces =
                [""].into_iter()
                    .chain(deltas(if arguments == "{}" { "" } else { arguments }));
            (
                json!({"type": "tool_use", "id": exchange.call_id(id, index), "name": name, "input": {}}),
                pieces
                    .map(|piece| json!({"type": "input_json_delta", "partial_json": piece}))
                    .collect(),
            )
        }
    }
}

fn usage(exchange: &Exchange, output: u64) -> Value {
    let usage = exchange.usage;
    let mut fields = json!({
        "input_tokens": usage.input, "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read, "output_tokens": output,
    });
    if exchange.prompt.flavor == Flavor::OpenRouter {
        fields["cost"] = super::chat::cost(exchange).into();
    }
    fields
}
