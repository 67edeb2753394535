//! OpenAI Responses requests.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    absent_or_in, arguments, blocks, check_cap, image_from_url, list, string, unknown_field,
};
use crate::model::Family;
use crate::prompt::Prompt;
use crate::signature::Verdict;
use crate::stream::reasoned_turn;
use crate::violation::{Breach, Checked, refuse, require};
use crate::{Rule, ToolResult, tools};

const FIELDS: &str = "model instructions input stream store include reasoning max_output_tokens prompt_cache_key \
    prompt_cache_retention prompt_cache_options tools tool_choice parallel_tool_calls text temperature top_p metadata \
    truncation service_tier safety_identifier user stream_options";

pub(super) fn read(prompt: &mut Prompt, body: &Value) -> Checked {
    if let Some(field) = unknown_field(body, FIELDS) {
        refuse!(Shape, "Unknown parameter: '{field}'.");
    }
    check_cap(body, "max_output_tokens", 16)?;
    let effort = &body["reasoning"]["effort"];
    require!(
        effort.is_null() || !prompt.model.is(Family::Gpt) || prompt.model.since(Family::Gpt, 5, 0),
        Thinking,
        "Unsupported parameter: 'reasoning.effort' is not supported with this model."
    );
    require!(
        absent_or_in(effort, "low medium high")
            || (effort == "xhigh" && prompt.model.since(Family::Gpt, 5, 2))
            || (effort == "max" && prompt.model.since(Family::Gpt, 5, 6))
            || (effort == "none" && !prompt.model.since(Family::Gpt, 6, 0)),
        Thinking,
        "Unsupported value: {effort} is not supported with the '{}' model.",
        prompt.model.name
    );
    for tool in list(body, "tools")?
        .iter()
        .filter(|tool| tool["type"] != "web_search")
    {
        if tool["type"] == "custom" {
            declare_custom(prompt, tool)?;
            continue;
        }
        require!(
            tool["type"] == "function",
            Shape,
            "Missing required parameter: 'tools[].type'."
        );
        tools::declare(prompt, tool, &tool["parameters"])?;
    }
    if let Some(instructions) = body["instructions"].as_str() {
        prompt.system(instructions)?;
    }
    if let Some(text) = body["input"].as_str() {
        return prompt.user(text);
    }
    let items = list(body, "input")?;
    let mut reasoned = None;
    let mut custom_calls = HashSet::new();
    for (at, item) in items.iter().enumerate() {
        match item["type"].as_str().unwrap_or("message") {
            "reasoning" => {
                read_reasoning(prompt, item, at, body["store"] == false)?;
                check_follower(item, items.get(at + 1))?;
                reasoned = turn_of(item);
            }
            "message" => {
                check_item_id(item, "message", "msg", reasoned)?;
                read_message(prompt, item)?;
            }
            "function_call" => {
                check_item_id(item, "function_call", "fc", reasoned)?;
                prompt.call(
                    string(item, "call_id")?,
                    string(item, "name")?,
                    arguments(item)?,
                )?;
            }
            "custom_tool_call" => {
                check_item_id(item, "custom_tool_call", "ctc", reasoned)?;
                let id = string(item, "call_id")?;
                let arguments = json!({"input": string(item, "input")?});
                prompt.call(id, string(item, "name")?, arguments)?;
                custom_calls.insert(id);
            }
            "function_call_output" => {
                let id = string(item, "call_id")?;
                require!(
                    !custom_calls.contains(id),
                    Pairing,
                    "No tool output found for custom tool call {id}."
                );
                read_output(prompt, item)?;
            }
            "custom_tool_call_output" => {
                let id = string(item, "call_id")?;
                require!(
                    custom_calls.contains(id),
                    Pairing,
                    "No tool call found for custom tool call output with call_id {id}."
                );
                read_output(prompt, item)?;
            }
            kind => refuse!(Shape, "Invalid value: '{kind}' for 'input[{at}].type'."),
        }
    }
    Ok(())
}

/// Custom tools came with GPT-5. They have none of a function's fields.
fn declare_custom(prompt: &mut Prompt, tool: &Value) -> Checked {
    require!(
        prompt.model.since(Family::Gpt, 5, 0),
        Shape,
        "Invalid value: 'custom'. It is not supported with this model."
    );
    if let Some(field) = unknown_field(tool, "type name description format") {
        refuse!(Shape, "Unknown parameter: 'tools[].{field}'.");
    }
    require!(
        absent_or_in(&tool["format"]["type"], "text grammar"),
        Shape,
        "Invalid value for 'tools[].format.type'. Supported values are: 'text' and 'grammar'."
    );
    tools::declare(prompt, tool, &Value::Null)
}

fn turn_of(item: &Value) -> Option<&str> {
    reasoned_turn(item["id"].as_str()?)
}

fn check_item_id(item: &Value, kind: &str, prefix: &str, reasoned: Option<&str>) -> Checked {
    let Some(id) = item["id"].as_str() else {
        return Ok(());
    };
    require!(
        id.starts_with(prefix) && id.len() <= 64,
        CallId,
        "Invalid 'id': '{id}'. Expected an ID that begins with '{prefix}'."
    );
    require!(
        turn_of(item).is_none_or(|turn| Some(turn) == reasoned),
        ItemPairing,
        "Item '{id}' of type '{kind}' was provided without its required 'reasoning' item."
    );
    Ok(())
}

fn check_follower(reasoning: &Value, next: Option<&Value>) -> Checked {
    require!(
        next.is_some_and(|next| next["id"].is_string() && turn_of(next) == turn_of(reasoning)),
        ItemPairing,
        "Item '{}' of type 'reasoning' was provided without its required following item.",
        string(reasoning, "id")?
    );
    Ok(())
}

fn read_reasoning(prompt: &mut Prompt, item: &Value, at: usize, stateless: bool) -> Checked {
    let id = string(item, "id")?;
    require!(
        item["summary"].is_array(),
        Shape,
        "Missing required parameter: 'input[{at}].summary'."
    );
    let summary: String = list(item, "summary")?
        .iter()
        .filter_map(|part| part["text"].as_str())
        .collect();
    match item["encrypted_content"].as_str() {
        Some(encrypted) => {
            encrypted_reasoning(prompt, &summary, encrypted, id, format!("input[{at}]"))
        }
        None if stateless => {
            let message = format!(
                "Item with id '{id}' not found. Items are not persisted when `store` is set to false."
            );
            Err(Breach {
                status: 404,
                ..Breach::new(Rule::Reasoning, message)
            })
        }
        None => prompt.reasoning(&summary, id),
    }
}

pub(super) fn encrypted_reasoning(
    prompt: &mut Prompt,
    summary: &str,
    encrypted: &str,
    id: &str,
    path: String,
) -> Checked {
    match prompt.verify(encrypted, id)? {
        Verdict::Valid => prompt.reasoning(summary, encrypted),
        Verdict::Moved => {
            prompt.drop_reasoning(summary, encrypted, path);
            Ok(())
        }
        Verdict::Invalid => {
            let message = format!("The encrypted content for item {id} could not be verified.");
            Err(Breach::new(Rule::Reasoning, message).coded(400, "invalid_encrypted_content"))
        }
    }
}

fn read_message(prompt: &mut Prompt, item: &Value) -> Checked {
    let role = string(item, "role")?;
    let content = blocks(
        item,
        "content",
        if role == "assistant" {
            "output_text"
        } else {
            "input_text"
        },
    )?;
    require!(
        !content.is_empty(),
        EmptyContent,
        "Invalid 'content': empty array. Expected an array with minimum length 1."
    );
    for part in &content {
        match (role, string(part, "type")?) {
            ("system" | "developer", "input_text") => prompt.system(string(part, "text")?),
            ("user", "input_text") => prompt.user(string(part, "text")?),
            ("user", "input_image") => prompt.image(image_from_url(string(part, "image_url")?)?),
            ("user", "input_file") => prompt.image(super::document(string(part, "file_data")?)?),
            ("assistant", "output_text") => prompt.assistant(string(part, "text")?),
            ("assistant", "refusal") => prompt.assistant(string(part, "refusal")?),
            (_, kind) => refuse!(
                Shape,
                "Invalid value: '{kind}'. It is not supported in a message with role '{role}'."
            ),
        }?;
    }
    Ok(())
}

fn read_output(prompt: &mut Prompt, item: &Value) -> Checked {
    require!(
        !item["output"].is_null(),
        Shape,
        "Missing required parameter: 'output'."
    );
    let mut result = ToolResult {
        id: string(item, "call_id")?.to_owned(),
        ..ToolResult::default()
    };
    for part in blocks(item, "output", "input_text")? {
        match string(&part, "type")? {
            "input_text" => result.text.push_str(string(&part, "text")?),
            "input_image" => result
                .images
                .push(image_from_url(string(&part, "image_url")?)?),
            kind => refuse!(
                Shape,
                "Invalid value: '{kind}'. Supported values are: 'input_text' and 'input_image'."
            ),
        }
    }
    prompt.result(result)
}
