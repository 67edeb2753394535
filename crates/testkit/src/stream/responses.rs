//! OpenAI Responses events.

use serde_json::{Value, json};

use super::{Events, Exchange, deltas, event};
use crate::Flavor;
use crate::reply::{Part, Stop};

/// The reply that an item id belongs to, if that reply had reasoned by then. Such items must be replayed together.
pub(crate) fn reasoned_turn(id: &str) -> Option<&str> {
    id.split_once('_')?.1.strip_prefix("0r")?.get(..16)
}

pub(super) fn render(exchange: &Exchange) -> Events {
    let Exchange {
        prompt,
        reply,
        usage,
        ..
    } = exchange;
    let mut response = json!({
        "id": format!("resp_{:016x}", exchange.nonce), "object": "response", "status": "in_progress",
        "model": prompt.model.name, "error": null, "incomplete_details": null, "output": [], "usage": null,
    });
    if !prompt.drops.is_empty() {
        response["input_transformations"] = prompt
            .drops
            .iter()
            .map(|path| json!({"type": "reasoning_dropped", "path": path}))
            .collect();
    }
    let mut events = Vec::from(
        ["created", "in_progress"]
            .map(|name| json!({"type": format!("response.{name}"), "response": response})),
    );
    if citations(exchange).is_some() {
        let id = format!("ws_{:016x}", exchange.nonce);
        let item = json!({"id": id, "type": "web_search_call", "status": "completed", "action": {"type": "search"}});
        events.extend(
            ["added", "done"]
                .map(|name| json!({"type": format!("response.output_item.{name}"), "item": item})),
        );
    }
    response["output"] = (0..reply.parts.len())
        .map(|index| stream_item(exchange, index, &mut events))
        .collect();
    let content = events.len();

    let status = match (&exchange.error, reply.stop) {
        (Some(error), _) => {
            events.push(json!({"type": "error", "error": error.body(Flavor::OpenAi)["error"]}));
            response["error"] = json!({"code": error.code, "message": error.message});
            "failed"
        }
        (None, Stop::Natural | Stop::Plain) => "completed",
        (None, stop) => {
            response["incomplete_details"] = json!({"reason": if stop == Stop::Length { "max_output_tokens" } else { "content_filter" }});
            "incomplete"
        }
    };
    response["status"] = status.into();
    if exchange.error.is_none() {
        response["usage"] = json!({
            "input_tokens": usage.prompt(),
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output, "output_tokens_details": {"reasoning_tokens": exchange.reasoning_tokens()},
            "total_tokens": usage.prompt() + usage.output,
        });
    }
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    let mut numbered = events.into_iter().enumerate().map(|(number, mut payload)| {
        payload["sequence_number"] = number.into();
        event(&payload)
    });
    Events {
        content: numbered.by_ref().take(content).collect(),
        terminal: numbered.collect(),
    }
}

fn citations(exchange: &Exchange) -> Option<Value> {
    exchange.sources(|url, title| json!({"type": "url_citation", "url": url, "title": title}))
}

/// The text of a call of a custom tool: its only argument, or arguments that are not JSON as they are.
fn custom_input(exchange: &Exchange, part: &Part) -> Option<String> {
    let Part::Call {
        name, arguments, ..
    } = part
    else {
        return None;
    };
    let mut tools = exchange.prompt.tools.iter();
    if !tools.any(|tool| tool.is_custom && tool.name == *name) {
        return None;
    }
    let Ok(Value::Object(fields)) = serde_json::from_str(arguments) else {
        return Some(arguments.clone());
    };
    match Vec::from_iter(fields.values())[..] {
        [Value::String(text)] => Some(text.clone()),
        _ => None,
    }
}

/// Streams one output item and returns its final form.
fn stream_item(exchange: &Exchange, index: usize, events: &mut Vec<Value>) -> Value {
    let parts = &exchange.reply.parts;
    let reasoned = parts[..=index]
        .iter()
        .any(|part| matches!(part, Part::Reasoning(_)));
    let id = |kind: &str| {
        format!(
            "{kind}_0{}{:016x}{index:04x}",
            if reasoned { 'r' } else { 'p' },
            exchange.nonce
        )
    };
    let status = if exchange.reply.stop == Stop::Length && index + 1 == parts.len() {
        "incomplete"
    } else {
        "completed"
    };
    let custom_input = custom_input(exchange, &parts[index]);
    let (done, streamed_field, empty, kind, text) = match &parts[index] {
        Part::Text(text) => {
            let annotations = citations(exchange).unwrap_or(json!([]));
            let content =
                json!([{"type": "output_text", "annotations": annotations, "text": text}]);
            let item = json!({"id": id("msg"), "type": "message", "status": status, "role": "assistant", "content": content});
            (item, "content", json!([]), "output_text", text)
        }
        Part::Reasoning(text) => {
            let summary = if text.is_empty() {
                json!([])
            } else {
                json!([{"type": "summary_text", "text": text}])
            };
            let mut item = json!({"id": id("rs"), "type": "reasoning", "summary": summary});
            if exchange.body["include"]
                .as_array()
                .is_some_and(|names| names.contains(&json!("reasoning.encrypted_content")))
            {
                item["encrypted_content"] = exchange.sign(&id("rs"), index).into();
            }
            (item, "summary", json!([]), "reasoning_summary_text", text)
        }
        Part::Call {
            id: chosen,
            name,
            arguments,
        } => {
            let (prefix, item_type, field, kind, text) = match &custom_input {
                Some(input) => (
                    "ctc",
                    "custom_tool_call",
                    "input",
                    "custom_tool_call_input",
                    input,
                ),
                None => (
                    "fc",
                    "function_call",
                    "arguments",
                    "function_call_arguments",
                    arguments,
                ),
            };
            let item = json!({
                "id": id(prefix), "type": item_type, "status": status,
                "call_id": exchange.call_id(chosen, index), "name": name, field: text,
            });
            (item, field, json!(""), kind, text)
        }
    };
    let streamed = Streamed {
        field: streamed_field,
        empty,
        kind,
        text,
    };
    add_events(&done, streamed, index, events);
    done
}

/// The part of an item that arrives in deltas.
struct Streamed<'a> {
    field: &'a str,
    /// What the field holds before them.
    empty: Value,
    /// What their events are named after.
    kind: &'a str,
    text: &'a str,
}

fn add_events(done: &Value, streamed: Streamed<'_>, index: usize, events: &mut Vec<Value>) {
    let Streamed {
        field: streamed_field,
        empty,
        kind,
        text,
    } = streamed;
    let mut added = done.clone();
    added[streamed_field] = empty;
    if let Some(status) = added.get_mut("status") {
        *status = "in_progress".into();
    }
    if let Some(Value::String(encrypted)) = added.get_mut("encrypted_content") {
        encrypted.truncate(20);
    }
    events
        .push(json!({"type": "response.output_item.added", "output_index": index, "item": added}));
    let progress = |name: String, field: &str, value: Value| {
        let mut payload = json!({"type": format!("response.{name}"), "item_id": done["id"], "output_index": index, field: value});
        if done[streamed_field].is_array() {
            payload[format!("{streamed_field}_index")] = 0.into();
        }
        payload
    };
    // Text and summaries stream inside a part, which has its own start and end.
    let part = done[streamed_field].get(0);
    let part_kind = if streamed_field == "summary" {
        "reasoning_summary_part"
    } else {
        "content_part"
    };
    if let Some(mut part) = part.cloned() {
        part["text"] = "".into();
        events.push(progress(format!("{part_kind}.added"), "part", part));
    }
    events
        .extend(deltas(text).map(|delta| progress(format!("{kind}.delta"), "delta", delta.into())));
    if !text.is_empty() {
        let field = if part.is_some() {
            "text"
        } else {
            streamed_field
        };
        events.push(progress(format!("{kind}.done"), field, text.into()));
    }
    events.extend(part.map(|part| progress(format!("{part_kind}.done"), "part", part.clone())));
    events.push(json!({"type": "response.output_item.done", "output_index": index, "item": done}));
}
