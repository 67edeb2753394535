//! The tool that carries a call of one that is not declared.

use consort_protocol::ToolSpec;
use serde_json::{Value, json};

use super::SEARCH_TOOL;

/// The name of the tool that calls one that is not declared.
pub const CALL_TOOL: &str = "call_tool";
/// Its name when it served only MCP tools. Stored conversations and users' scripts still use it.
const EARLIER_NAME: &str = "call_mcp_tool";

/// `listed` can be called from this description alone, which saves the model a search.
pub(super) fn spec(listed: &[ToolSpec]) -> ToolSpec {
    let mut description = format!("Call a tool that {SEARCH_TOOL} found");
    if listed.is_empty() {
        description += ".";
    } else {
        description += ", or one of these:";
    }
    for tool in listed {
        description += &format!("\n{} {}", tool.name, outline(&tool.input_schema));
    }
    let properties = json!({
        "name": { "type": "string" },
        "arguments": { "type": "object", "additionalProperties": true },
    });
    ToolSpec {
        name: CALL_TOOL.to_owned(),
        description,
        input_schema: json!({ "type": "object", "properties": properties, "required": ["name"] }),
    }
}

/// The names of an object's fields, with the shape of its lists: `{todos:[{task,completed}]}`.
fn outline(schema: &Value) -> String {
    if schema["type"] == "array" {
        return format!("[{}]", outline(&schema["items"]));
    }
    let Value::Object(properties) = &schema["properties"] else {
        return String::new();
    };
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let mut fields = Vec::new();
    for (name, property) in properties {
        let mut field = name.clone();
        if !required.iter().any(|required| required == name) {
            field += "?";
        }
        let inner = outline(property);
        if !inner.is_empty() {
            field += &format!(":{inner}");
        }
        fields.push(field);
    }
    format!("{{{}}}", fields.join(","))
}

/// Why a call of [`CALL_TOOL`] carries no call. The model reads this.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadWrapper {
    #[error("Give `name`, the tool to call, and its `arguments`.")]
    NoName,
    #[error("Put `{0}` inside `arguments`. Nothing was done.")]
    StrayField(String),
    #[error("`arguments` must be a JSON object. Nothing was done.")]
    NotAnObject,
}

/// The name and input of the call that a call of [`CALL_TOOL`] carries. `None` for a call of any other tool.
pub(crate) fn unwrap_call(
    name: &str,
    input: &Value,
) -> Option<Result<(String, Value), BadWrapper>> {
    if name != CALL_TOOL && name != EARLIER_NAME {
        return None;
    }
    Some(carried_call(input))
}

fn carried_call(input: &Value) -> Result<(String, Value), BadWrapper> {
    let name = input["name"].as_str().ok_or(BadWrapper::NoName)?;
    // Calling without such a field could do something other than what was meant.
    for (key, _) in input.as_object().into_iter().flatten() {
        if key != "name" && key != "arguments" {
            return Err(BadWrapper::StrayField(key.clone()));
        }
    }
    let arguments = match &input["arguments"] {
        Value::Null => json!({}),
        // Models often quote an object that has no schema of its own.
        Value::String(quoted) => serde_json::from_str(quoted).unwrap_or_default(),
        given => given.clone(),
    };
    if !arguments.is_object() {
        return Err(BadWrapper::NotAnObject);
    }
    Ok((name.to_owned(), arguments))
}
