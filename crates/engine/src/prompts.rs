//! The words that the engine itself puts before a model.

use std::fmt::Write;

use consort_protocol::{AgentDefinition, AgentId, Message, Part, Prompt, tags};
use serde_json::Value;

use crate::{Roster, Toolbox};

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
pub(crate) const STOPPED_BY_USER: &str = "The user stopped it.";
pub(crate) const NOT_RUN: &str = "Cancelled before it finished.";

pub(crate) fn reminder(text: &str) -> Message {
    Message::user(format!("<system_reminder>{text}</system_reminder>"))
}

/// `None` if there is nothing to say.
pub(crate) fn request(prompt: &Prompt) -> Option<Message> {
    let params = prompt
        .params
        .as_object()
        .is_none_or(|fields| !fields.is_empty())
        && !prompt.params.is_null();
    let paragraphs = [
        (!prompt.text.is_empty()).then(|| prompt.text.clone()),
        params.then(|| format!("{:#}", prompt.params)),
    ];
    let text = paragraphs
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n\n");
    let text =
        (!text.is_empty()).then(|| Part::text(format!("<user_message>{text}</user_message>")));
    let content: Vec<Part> = text
        .into_iter()
        .chain(prompt.content.iter().cloned())
        .collect();
    (!content.is_empty()).then(|| {
        Message {
            content,
            ..Message::default()
        }
        .tagged(tags::USER_PROMPT)
    })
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
pub(crate) fn latest_request<'a>(latest_first: impl Iterator<Item = &'a Message>) -> String {
    let text = latest_first
        .filter(|message| message.has_tag(tags::USER_PROMPT))
        .map(Message::text)
        .next()
        .unwrap_or_default();
    let inner = text
        .split_once("<user_message>")
        .and_then(|(_, rest)| rest.rsplit_once("</user_message>"));
    inner.map(|(inner, _)| inner.to_owned()).unwrap_or_default()
}

pub(crate) fn handover(child: &AgentDefinition) -> Message {
    let text = format!(
        "The conversation above was your parent's. From here you are its `{}` sub-agent.",
        child.id
    );
    reminder(&text).tagged(tags::SUBAGENT_SPAWN)
}

/// For an agent that is shown its parent's tools or system prompt.
pub(crate) fn own_tools(tools: &Toolbox) -> String {
    match tools.names().collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "You can call no tools. Answer in text.".to_owned(),
        names => format!("You can call only these tools: {names}."),
    }
}

pub(crate) fn spawnable(roster: &Roster, parent: &AgentDefinition) -> String {
    let mut text = String::new();
    for child in roster.children_of(parent).map(|child| &child.definition) {
        let _ = write!(text, "\n- {}: {}", child.id, child.spawner_prompt);
        if let Some(params) = &child.input_schema.params {
            let _ = write!(text, " params: {}", shape(params));
        }
    }
    if text.is_empty() {
        text
    } else {
        format!("Agents that you can spawn:{text}")
    }
}

/// A JSON Schema written like a TypeScript type, which takes far fewer tokens.
fn shape(schema: &Value) -> String {
    let shape_itself = match (
        &schema["enum"],
        &schema["properties"],
        &schema["items"],
        schema["type"].as_str(),
    ) {
        (Value::Array(values), ..) => values
            .iter()
            .map(Value::to_string)
            .collect::<Vec<_>>()
            .join("|"),
        (_, Value::Object(properties), ..) => {
            let required = |name: &str| {
                schema["required"]
                    .as_array()
                    .is_some_and(|names| names.iter().any(|n| n == name))
            };
            let field = |(name, field): (&String, _)| {
                format!(
                    "{name}{}: {}",
                    if required(name) { "" } else { "?" },
                    shape(field)
                )
            };
            format!(
                "{{{}}}",
                properties.iter().map(field).collect::<Vec<_>>().join(", ")
            )
        }
        (_, _, items @ Value::Object(_), _) => format!("{}[]", shape(items)),
        (.., Some(kind)) => kind.to_owned(),
        _ => return schema.to_string(),
    };
    match schema["description"].as_str() {
        Some(description) => format!("{shape_itself} ({description})"),
        None => shape_itself,
    }
}

pub(crate) fn output_shape(schema: &Value) -> String {
    format!("Before you finish, set your output. It must match this JSON Schema: {schema}")
}

/// A stretch of a prompt template.
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// The name between the braces.
    Placeholder(&'a str),
}

/// Splits a template once, so that braces inside the values stay text.
pub(crate) fn pieces(template: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (open, _) in template.match_indices('{') {
        let rest = &template[open + 1..];
        let name = &rest[..rest
            .find(|c: char| !c.is_ascii_uppercase() && c != '_')
            .unwrap_or(rest.len())];
        if (name.starts_with("CODEBUFF_") || name.starts_with("CONSORT_"))
            && rest[name.len()..].starts_with('}')
        {
            pieces.extend([Piece::Text(&template[done..open]), Piece::Placeholder(name)]);
            done = open + name.len() + 2;
        }
    }
    pieces.push(Piece::Text(&template[done..]));
    pieces
}
