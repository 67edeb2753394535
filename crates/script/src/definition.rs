//! Reads an agent's fields as people write them. What is odd but clear is taken, and what is not is dropped with a
//! warning.

use consort_protocol::{
    AgentDefinition, Effort, InputSchema, OutputMode, ReasoningOptions, closest,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Remark, Severity};

/// The fields that make an object with an `id` an agent.
pub(crate) const FIELDS: [&str; 22] = [
    "displayName",
    "model",
    "role",
    "reasoningOptions",
    "providerOptions",
    "toolNames",
    "mcpServers",
    "spawnableAgents",
    "inputSchema",
    "outputMode",
    "outputSchema",
    "spawnerPrompt",
    "includeMessageHistory",
    "inheritParentSystemPrompt",
    "systemPrompt",
    "instructionsPrompt",
    "stepPrompt",
    "handleSteps",
    "windowedFileReads",
    "compactContext",
    "readOnly",
    "maxSteps",
];

/// The fields that take power from an agent, each after a name that stands for it.
const LIMITS: [(&str, &str); 3] = [
    ("readonly", "readOnly"),
    ("maxsteps", "maxSteps"),
    ("maxturns", "maxSteps"),
];

/// Checks a definition's fields. There is no definition only if a remark is an error. `has_steps` says whether the
/// agent has a program, which is no part of the result.
pub fn check(value: Value, has_steps: bool) -> (Option<AgentDefinition>, Vec<Remark>) {
    let mut fields = Fields {
        map: if let Value::Object(map) = value {
            map
        } else {
            Map::new()
        },
        remarks: Vec::new(),
    };
    let Some(id) = fields.id() else {
        let remark = Remark {
            field: Some("id".into()),
            message: "The definition has no `id`.".into(),
            hint: Some("Add one, such as `id: 'my-agent'`.".into()),
            severity: Severity::Error,
        };
        return (None, vec![remark]);
    };
    fields.adopt_misspelt_limits();
    fields.warn_of_misspelt_keys();
    let output_schema = fields.object("outputSchema").map(Value::Object);
    let usual_mode = if output_schema.is_some() {
        OutputMode::StructuredOutput
    } else {
        OutputMode::LastMessage
    };
    let mut definition = AgentDefinition {
        id,
        display_name: fields.text("displayName"),
        model: Some(fields.text("model").trim().to_owned()).filter(|model| !model.is_empty()),
        role: fields
            .choice("role", "lead, fast or review")
            .unwrap_or_default(),
        reasoning_options: fields.reasoning(),
        provider_options: fields.object("providerOptions").map(Value::Object),
        tool_names: fields.names("toolNames"),
        mcp_servers: fields.object("mcpServers").unwrap_or_default(),
        spawnable_agents: fields.names("spawnableAgents"),
        input_schema: fields.input_schema(),
        output_mode: fields
            .choice(
                "outputMode",
                "last_message, all_messages or structured_output",
            )
            .unwrap_or(usual_mode),
        output_schema,
        spawner_prompt: fields.text("spawnerPrompt"),
        include_message_history: fields.flag("includeMessageHistory", false),
        inherit_parent_system_prompt: fields.flag("inheritParentSystemPrompt", false),
        system_prompt: fields.text("systemPrompt"),
        instructions_prompt: fields.text("instructionsPrompt"),
        step_prompt: fields.text("stepPrompt"),
        read_only: fields.flag("readOnly", true),
        max_steps: fields.read("maxSteps", "a whole number above 0", |value| {
            count(&value).filter(|steps| *steps > 0)
        }),
        compact_context: fields.map.remove("compactContext").unwrap_or_default(),
    };
    fields.reconcile(&mut definition, has_steps);
    (Some(definition), fields.remarks)
}

struct Fields {
    map: Map<String, Value>,
    remarks: Vec<Remark>,
}

impl Fields {
    fn warn(&mut self, field: &str, message: String, hint: String) {
        self.remarks.push(Remark {
            field: Some(field.into()),
            message,
            hint: Some(hint),
            severity: Severity::Warning,
        });
    }

    /// Takes a field, and warns if it is there but `convert` makes nothing of it.
    fn read<T>(
        &mut self,
        field: &str,
        expected: &str,
        convert: impl FnOnce(Value) -> Option<T>,
    ) -> Option<T> {
        let converted = convert(self.map.remove(field).filter(|value| !value.is_null())?);
        if converted.is_none() {
            self.warn(
                field,
                format!("The value of `{field}` is ignored."),
                format!("It should be {expected}."),
            );
        }
        converted
    }

    fn id(&mut self) -> Option<String> {
        let given = self.text("id");
        let words = given.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'));
        let id = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        if id != given {
            let hint = "Use lower-case letters, digits and hyphens.".into();
            self.warn("id", format!("The id {given:?} is read as `{id}`."), hint);
        }
        (!id.is_empty()).then_some(id)
    }

    /// A limit binds although its name is a letter off, since the agent would otherwise hold more than was meant.
    fn adopt_misspelt_limits(&mut self) {
        let keys: Vec<_> = self.map.keys().cloned().collect();
        for key in keys {
            let letters = key.to_lowercase().replace(['_', '-'], "");
            for (name, field) in LIMITS {
                if !self.map.contains_key(field)
                    && self.map.get(&key).is_some_and(|value| !value.is_null())
                    && strsim::osa_distance(&letters, name) <= 1
                    && let Some(value) = self.map.remove(&key)
                {
                    self.map.insert(field.to_owned(), value);
                    let message = format!("`{key}` is read as `{field}`.");
                    self.warn(&key, message, format!("Write `{field}`."));
                }
            }
        }
    }

    fn warn_of_misspelt_keys(&mut self) {
        let unknown: Vec<_> = self
            .map
            .keys()
            .filter(|key| !FIELDS.contains(&key.as_str()))
            .cloned()
            .collect();
        for key in unknown {
            let meant = if key == "tools" {
                Some("toolNames")
            } else {
                closest(&key, FIELDS)
            };
            if let Some(meant) = meant
                && !self.map.contains_key(meant)
            {
                self.warn(
                    &key,
                    format!("`{key}` is not a field, and is ignored."),
                    format!("Did you mean `{meant}`?"),
                );
            }
        }
    }

    fn text(&mut self, field: &str) -> String {
        let text = self.read(field, "a string", |value| match value {
            Value::String(text) => Some(text),
            Value::Number(number) => Some(number.to_string()),
            // What `condition && text` leaves.
            Value::Bool(false) => Some(String::new()),
            Value::Array(lines) => Some(strings(lines)?.join("\n")),
            _ => None,
        });
        text.unwrap_or_default()
    }

    fn names(&mut self, field: &str) -> Vec<String> {
        let names = self.read(field, "a list of strings", |value| match value {
            Value::String(text) => Some(text.split(',').map(str::to_owned).collect()),
            Value::Array(items) => strings(items),
            _ => None,
        });
        let mut met = std::collections::HashSet::new();
        let names = names.iter().flatten().map(|name| name.trim());
        names
            .filter(|name| !name.is_empty() && met.insert(*name))
            .map(str::to_owned)
            .collect()
    }

    /// Absent means false; `unclear` is the safe reading of a value that is neither.
    fn flag(&mut self, field: &str, unclear: bool) -> bool {
        let given = self.map.remove(field).unwrap_or_default();
        if given.is_null() {
            return false;
        }
        truth(&given).unwrap_or_else(|| {
            self.warn(
                field,
                format!("`{field}` is read as {unclear}."),
                "It should be true or false.".into(),
            );
            unclear
        })
    }

    fn object(&mut self, field: &str) -> Option<Map<String, Value>> {
        self.read(field, "an object", |value| {
            if let Value::Object(map) = value {
                Some(map)
            } else {
                None
            }
        })
    }

    fn choice<T: DeserializeOwned>(&mut self, field: &str, expected: &str) -> Option<T> {
        self.read(field, expected, |value| {
            let word = value
                .as_str()?
                .trim()
                .to_lowercase()
                .replace(['-', '_', ' '], "");
            let word = match word.as_str() {
                "lastmessage" => "last_message",
                "allmessages" => "all_messages",
                "structuredoutput" | "structured" | "json" => "structured_output",
                "xhigh" | "max" => "high",
                other => other,
            };
            serde_json::from_value(word.into()).ok()
        })
    }

    fn reasoning(&mut self) -> Option<ReasoningOptions> {
        let mut inner = Self {
            map: self.object("reasoningOptions")?,
            remarks: Vec::new(),
        };
        let mut tokens = |field| inner.read(field, "a whole number", |value| count(&value));
        let options = ReasoningOptions {
            max_tokens: tokens("max_tokens").or_else(|| tokens("maxTokens")),
            enabled: inner.read("enabled", "true or false", |value| truth(&value)),
            exclude: inner.flag("exclude", false),
            effort: inner
                .choice::<Effort>("effort", "none, minimal, low, medium, high, xhigh or max"),
        };
        self.remarks.append(&mut inner.remarks);
        Some(options)
    }

    fn input_schema(&mut self) -> InputSchema {
        let mut map = self.object("inputSchema").unwrap_or_default();
        if map.contains_key("properties")
            && !map.contains_key("prompt")
            && !map.contains_key("params")
        {
            let hint = "Write `inputSchema: { params: { type: 'object', ... } }`.".into();
            self.warn(
                "inputSchema",
                "`inputSchema` is read as the schema of the params.".into(),
                hint,
            );
            return InputSchema {
                prompt: None,
                params: Some(Value::Object(map)),
            };
        }
        if let Some(Value::String(description)) = map.get("prompt").cloned() {
            map.insert(
                "prompt".into(),
                serde_json::json!({ "type": "string", "description": description }),
            );
        }
        let mut inner = Self {
            map,
            remarks: Vec::new(),
        };
        let prompt = inner.object("prompt").map(Value::Object);
        let params = inner.object("params").map(Value::Object);
        self.remarks.append(&mut inner.remarks);
        InputSchema { prompt, params }
    }

    /// Settles fields that are each valid but do not go together.
    fn reconcile(&mut self, definition: &mut AgentDefinition, has_steps: bool) {
        let is_structured = definition.output_mode == OutputMode::StructuredOutput;
        if !is_structured && definition.output_schema.take().is_some() {
            let hint = "Set `outputMode: 'structured_output'`, or remove it.".into();
            self.warn(
                "outputSchema",
                "`outputSchema` is ignored in this `outputMode`.".into(),
                hint,
            );
        }
        let has_tool = definition
            .tool_names
            .iter()
            .any(|tool| tool == "set_output");
        if is_structured && !has_steps && !has_tool {
            definition.tool_names.push("set_output".into());
            let message =
                "A structured output needs the `set_output` tool, so the agent is given it.".into();
            self.warn(
                "toolNames",
                message,
                "Add 'set_output' to `toolNames`.".into(),
            );
        }
        if definition.inherit_parent_system_prompt && !definition.system_prompt.trim().is_empty() {
            definition.inherit_parent_system_prompt = false;
            let message =
                "`inheritParentSystemPrompt` is ignored, because the agent has a `systemPrompt`."
                    .into();
            self.warn(
                "inheritParentSystemPrompt",
                message,
                "Move that text to `instructionsPrompt`.".into(),
            );
        }
    }
}

/// Flattens a list of strings, less the gaps that `condition && text` leaves.
fn strings(items: Vec<Value>) -> Option<Vec<String>> {
    let mut flat = Vec::new();
    for item in items {
        match item {
            Value::String(text) => flat.push(text),
            Value::Array(inner) => flat.extend(strings(inner)?),
            Value::Null | Value::Bool(false) => {}
            _ => return None,
        }
    }
    Some(flat)
}

fn truth(value: &Value) -> Option<bool> {
    let word = match value {
        Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    };
    match word.as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn count(value: &Value) -> Option<u32> {
    value
        .as_u64()
        .or_else(|| value.as_str()?.trim().parse().ok())?
        .try_into()
        .ok()
}
