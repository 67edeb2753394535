//! The words that the engine itself puts before a model.

use std::sync::Arc;

use consort_protocol::{AgentDefinition, AgentId, Message, Part, Prompt, tags};
use serde_json::Value;

use crate::{AgentSpec, Roster, Toolbox};

const NAMES_SHOWN: usize = 100;

pub(crate) const GO_ON: &str = "Continue.";
pub(crate) const GO_ON_AFTER_CUT: &str =
    "Your reply was cut off at the output limit. Go on from where it stopped.";
pub(crate) const END_EXPLICITLY: &str =
    "Continue, or if the work is done, call the tool that ends your turn.";
pub(crate) const SET_OUTPUT: &str =
    "You have not set your output. Set it now, in the shape that was asked for.";
pub(crate) const STOP_REPEATING: &str = "The same call has now failed three times in a row, and will fail again. Try another way, or say what blocks you.";
pub(crate) const OUTCOME_UNKNOWN: &str = "Interrupted; outcome unknown. This call had started when consort stopped, and it \
    was not run again. Check what it did before you repeat it.";
pub(crate) const ASIDE: &str = "The user has a side question. Answer it briefly from what is above, and say so if that is not \
    enough. Call no tool, and promise no action: the work goes on without this exchange.";
pub(crate) const STOPPED_BY_USER: &str = "The user stopped it.";
pub(crate) const NOT_RUN: &str = "Cancelled before it finished.";

pub(crate) fn reminder(text: &str) -> Message {
    Message::user(format!("<system_reminder>{text}</system_reminder>"))
}

/// The message that holds a prompt, its params and its attachments. `None` if it has none of them.
pub(crate) fn request(prompt: &Prompt) -> Option<Message> {
    let has_params = match &prompt.params {
        Value::Null => false,
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    };
    let mut paragraphs = Vec::new();
    if !prompt.text.is_empty() {
        paragraphs.push(prompt.text.clone());
    }
    if has_params {
        paragraphs.push(format!("{:#}", prompt.params));
    }
    let mut content = Vec::new();
    if !paragraphs.is_empty() {
        let text = paragraphs.join("\n\n");
        content.push(Part::text(format!("<user_message>{text}</user_message>")));
    }
    content.extend_from_slice(&prompt.content);
    if content.is_empty() {
        return None;
    }
    let message = Message {
        content,
        ..Message::default()
    };
    Some(message.tagged(tags::USER_PROMPT))
}

pub(crate) fn steering(text: &str, agent: &AgentId) -> Message {
    let note = if agent.is_root() {
        ""
    } else {
        "The user is watching, and says this to you directly:\n"
    };
    Message::user(format!("{note}<user_message>{text}</user_message>")).tagged(tags::USER_PROMPT)
}

/// The text of the latest request in a history.
pub(crate) fn latest_request(history: &[Arc<Message>]) -> String {
    let latest = history
        .iter()
        .rfind(|message| message.has_tag(tags::USER_PROMPT));
    latest
        .map(|message| request_text(message))
        .unwrap_or_default()
}

/// The text that [`request`] or [`steering`] has wrapped.
pub(crate) fn request_text(message: &Message) -> String {
    let text = message.text();
    let inner = text
        .split_once("<user_message>")
        .and_then(|(_, rest)| rest.rsplit_once("</user_message>"));
    inner.map(|(inner, _)| inner.to_owned()).unwrap_or_default()
}

/// Tells a child that inherits its parent's history where its own part begins.
pub(crate) fn handover(child: &AgentDefinition) -> Message {
    let text = format!(
        "The conversation above was your parent's. From here you are its `{}` sub-agent.",
        child.id
    );
    reminder(&text).tagged(tags::SUBAGENT_SPAWN)
}

/// For an agent that is shown its parent's tools or system prompt.
pub(crate) fn own_tools(tools: &Toolbox) -> String {
    if tools.iter().next().is_none() {
        return "You can call no tools. Answer in text.".to_owned();
    }
    format!(
        "You can call only these tools: {}.",
        some_names(tools.names())
    )
}

/// The first of many names, and how many more there are.
pub(crate) fn some_names<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown: Vec<&str> = names.by_ref().take(NAMES_SHOWN).collect();
    let shown = shown.join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}

/// The list of the agents that `parent` may spawn, but for those on demand. It is empty if there are none.
pub(crate) fn spawnable(roster: &Roster, parent: &AgentSpec) -> String {
    let mut lines = Vec::new();
    for child in roster.children_of(&parent.definition) {
        if !parent.on_demand.agents.contains(&child.definition.id) {
            lines.push(agent_line(&child.definition));
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    agent_list(&lines)
}

pub(crate) fn agent_list(lines: &[String]) -> String {
    format!("Agents that you can spawn:\n{}", lines.join("\n"))
}

/// What a parent is told of one child.
pub(crate) fn agent_line(child: &AgentDefinition) -> String {
    let mut line = format!("- {}: {}", child.id, child.spawner_prompt);
    if let Some(params) = &child.input_schema.params {
        line += &format!(" params: {}", shape(params));
    }
    line
}

/// A JSON Schema written like a TypeScript type, which takes far fewer tokens.
fn shape(schema: &Value) -> String {
    let bare = if let Value::Array(values) = &schema["enum"] {
        let values: Vec<String> = values.iter().map(Value::to_string).collect();
        values.join("|")
    } else if let Value::Object(properties) = &schema["properties"] {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let mut fields = Vec::new();
        for (name, field) in properties {
            let is_required = required.iter().any(|required| required == name);
            let mark = if is_required { "" } else { "?" };
            fields.push(format!("{name}{mark}: {}", shape(field)));
        }
        format!("{{{}}}", fields.join(", "))
    } else if schema["items"].is_object() {
        format!("{}[]", shape(&schema["items"]))
    } else if let Some(kind) = schema["type"].as_str() {
        kind.to_owned()
    } else {
        return schema.to_string();
    };
    match schema["description"].as_str() {
        Some(description) => format!("{bare} ({description})"),
        None => bare,
    }
}

pub(crate) fn output_shape(schema: &Value) -> String {
    format!("Before you finish, set your output. It must match this JSON Schema: {schema}")
}
