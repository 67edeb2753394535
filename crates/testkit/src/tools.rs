//! Rules for tool names and schemas.

use serde_json::{Map, Value};

use crate::Tool;
use crate::flavor::Protocol;
use crate::model::Family;
use crate::prompt::Prompt;
use crate::read::string;
use crate::violation::{Checked, require};

/// Checks a tool's declaration and adds it to the prompt.
pub(crate) fn declare(prompt: &mut Prompt, spec: &Value, schema: &Value) -> Checked {
    let name = string(spec, "name")?;
    check_name(prompt, name)?;
    require!(
        prompt.tools.iter().all(|tool| tool.name != name),
        ToolName,
        "tools: Tool names must be unique."
    );
    if !schema.is_null() || prompt.protocol == Protocol::Messages {
        require!(
            schema["type"]
                .as_str()
                .is_some_and(|kind| kind == "object"
                    || (kind == "OBJECT" && prompt.model.is(Family::Gemini))),
            Schema,
            "Invalid schema for function '{name}': schema must be a JSON Schema of 'type: \"object\"', got 'type: {}'.",
            schema["type"]
        );
    }
    if prompt.model.is(Family::Claude) || prompt.model.is(Family::Gpt) {
        for schema in subschemas(schema) {
            check_keywords(prompt, name, schema)?;
        }
    }
    let strict = spec["strict"] == true;
    if prompt.model.is(Family::Claude) {
        let is_plain = |key: &str| {
            key.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        };
        require!(
            properties(schema).all(|(key, _)| (1..=64).contains(&key.len()) && is_plain(key)),
            Schema,
            "tools.{name}.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{{1,64}}$'"
        );
        require!(
            ["anyOf", "oneOf", "allOf"]
                .iter()
                .all(|key| schema.get(key).is_none()),
            Schema,
            "tools.{name}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        );
        if strict {
            let unsupported =
                find_keyword(schema, &["minimum", "maximum", "maxItems"]).unwrap_or_default();
            require!(
                unsupported.is_empty(),
                Schema,
                "tools.{name}: property '{unsupported}' is not supported"
            );
        }
    } else if strict && prompt.model.is(Family::Gpt) {
        require!(
            subschemas(schema).into_iter().all(is_closed),
            Schema,
            "Invalid schema for function '{name}': 'additionalProperties' is required to be false, and 'required' to include every key in properties."
        );
    }
    let description = spec["description"].as_str().unwrap_or_default().to_owned();
    prompt.tool(Tool {
        name: name.to_owned(),
        description,
        schema: schema.clone(),
        is_custom: prompt.protocol == Protocol::Responses && spec["type"] == "custom",
    });
    Ok(())
}

/// The ways in which MCP servers are known to break the dialect, and what OpenAI refuses besides.
fn check_keywords(prompt: &Prompt, name: &str, schema: &Value) -> Checked {
    let holds =
        |keyword: &str, is_right: fn(&Value) -> bool| schema.get(keyword).is_none_or(is_right);
    require!(
        (schema.is_object() || schema.is_boolean() || schema.is_null())
            && holds("required", Value::is_array)
            && ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
                .iter()
                .all(|bound| holds(bound, Value::is_number)),
        Schema,
        "tools.{name}: JSON schema is invalid. It must match JSON Schema draft 2020-12"
    );
    let pattern = schema["pattern"].as_str().unwrap_or_default();
    require!(
        !prompt.model.is(Family::Gpt)
            || ["(?=", "(?!", "(?<=", "(?<!"]
                .iter()
                .all(|look| !pattern.contains(look)),
        Schema,
        "Invalid JSON schema: regex lookaround is not supported."
    );
    Ok(())
}

pub(crate) fn check_name(prompt: &Prompt, name: &str) -> Checked {
    let fits = |limit: usize, extra: &[u8]| {
        (1..=limit).contains(&name.len())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || extra.contains(&byte))
    };
    match prompt.model.family {
        Family::Claude => {
            require!(
                fits(128, b"_-"),
                ToolName,
                "tools.{name}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
            );
        }
        Family::Gemini => {
            require!(
                fits(128, b"_-.:")
                    && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_'),
                ToolName,
                "Invalid function name '{name}'. Must start with a letter or an underscore. Must be alphameric (a-z, A-Z, 0-9), underscores (_), dots (.), colons (:), or dashes (-), with a maximum length of 128."
            );
        }
        _ => {
            require!(
                fits(64, b"_-"),
                ToolName,
                "Invalid tool name '{name}': string does not match pattern. Expected a string that matches the pattern '^[a-zA-Z0-9_-]{{1,64}}$'."
            );
        }
    }
    Ok(())
}

/// The limits that Claude sets on a request's strict tools taken together.
pub(crate) fn check_strict_totals(schemas: &[&Value]) -> Checked {
    require!(
        schemas.len() <= 20,
        Schema,
        "Too many strict tools ({}). The maximum is 20.",
        schemas.len()
    );
    let mut optional = 0;
    let mut unions = 0;
    for schema in schemas.iter().flat_map(|schema| subschemas(schema)) {
        for (name, property) in properties(schema) {
            optional += usize::from(!is_required(schema, name));
            unions += usize::from(property.get("anyOf").is_some() || property["type"].is_array());
        }
    }
    require!(
        optional <= 24,
        Schema,
        "Schemas contain too many optional parameters ({optional}). The limit is 24."
    );
    require!(
        unions <= 16,
        Schema,
        "Schemas contain too many parameters with union types ({unions}). The limit is 16."
    );
    Ok(())
}

/// The first of `keywords` that the schema uses at any depth.
pub(crate) fn find_keyword<'a>(schema: &Value, keywords: &[&'a str]) -> Option<&'a str> {
    let all = subschemas(schema);
    keywords
        .iter()
        .copied()
        .find(|keyword| all.iter().any(|schema| schema.get(keyword).is_some()))
}

fn subschemas(schema: &Value) -> Vec<&Value> {
    let named = ["properties", "$defs"]
        .into_iter()
        .filter_map(|key| schema[key].as_object())
        .flat_map(Map::values);
    let listed = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    std::iter::once(schema)
        .chain(
            named
                .chain(listed)
                .chain(schema.get("items"))
                .flat_map(subschemas),
        )
        .collect()
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"]
        .as_array()
        .is_some_and(|names| names.iter().any(|required| required == name))
}

fn is_closed(schema: &Value) -> bool {
    schema["type"] != "object"
        || (schema["additionalProperties"] == false
            && properties(schema).all(|(name, _)| is_required(schema, name)))
}
