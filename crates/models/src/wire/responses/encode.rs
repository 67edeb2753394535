//! Writes a Responses request.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{CUSTOM_CALL, decode::Decoder};
use crate::{
    family::Family,
    history::{AssistantPart, Call, Content, DataUrl, Side, fork_turn},
    provider::Kind,
    wire::{JsonText, Outgoing, Prompt, list, text},
};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool<'a> {
    Function {
        name: &'a str,
        description: &'a str,
        parameters: &'a RawValue,
        strict: bool,
    },
    /// With no `format`, its input is any text.
    Custom { name: &'a str, description: &'a str },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Vec<Part<'a>>,
        #[serde(flatten)]
        identity: Identity<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: Arguments<'a>,
        #[serde(flatten)]
        identity: Identity<'a>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
    CustomToolCall {
        call_id: &'a str,
        name: &'a str,
        input: &'a str,
        #[serde(flatten)]
        identity: Identity<'a>,
    },
    CustomToolCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
    AdditionalTools {
        role: &'static str,
        tools: Vec<Tool<'a>>,
    },
    #[serde(untagged)]
    AsReceived(&'a Value),
}

#[derive(Default, Serialize)]
struct Identity<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Arguments<'a> {
    AsReceived(&'a str),
    Compact(JsonText<'a>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        prompt_cache_breakpoint: Option<Value>,
    },
    InputImage {
        image_url: DataUrl<'a>,
        detail: &'static str,
    },
    InputFile {
        filename: &'a str,
        file_data: DataUrl<'a>,
    },
    OutputText {
        text: &'a str,
        annotations: [(); 0],
    },
}

pub(in crate::wire) fn encode(prompt: &Prompt<'_>) -> Outgoing {
    let family = prompt.model.family;
    let reasons = matches!(family, Family::OSeries | Family::Gpt((5.., _)))
        && !prompt.model.unmapped_id().contains("-chat");
    let mut reasoning = None;
    if reasons && let Some(level) = prompt.thinking {
        reasoning = Some(match level.effort() {
            Some(effort) => json!({"effort": effort, "summary": "auto"}),
            None => json!({"summary": "auto"}),
        });
    }
    let mut tools = Vec::new();
    let mut text_fields = HashMap::new();
    for tool in &prompt.tools {
        let name = &*tool.name;
        let description = tool.description;
        if let Some(field) = tool.text_field {
            text_fields.insert(name.to_owned(), field.to_owned());
            tools.push(Tool::Custom { name, description });
        } else {
            tools.push(Tool::Function {
                name,
                description,
                parameters: &tool.schema,
                strict: false,
            });
        }
    }
    let max_output = if prompt.model.takes_output_cap() {
        Some(prompt.max_output)
    } else {
        None
    };
    let mut body = Body {
        model: &prompt.model.id,
        stream: true,
        store: false,
        max_output_tokens: max_output,
        include: reasons.then_some(["reasoning.encrypted_content"]),
        reasoning,
        prompt_cache_key: prompt.cache_key(64),
        tools,
        tool_choice: prompt.forbid_calls.then_some("none"),
        instructions: prompt.system,
        input: input(prompt, &text_fields),
    };
    // A ChatGPT plan takes functions in the input, not in `tools`.
    if prompt.model.kind() == Kind::ChatGpt && !body.tools.is_empty() {
        let tools = std::mem::take(&mut body.tools);
        body.input.insert(
            0,
            Item::AdditionalTools {
                role: "developer",
                tools,
            },
        );
    }
    prompt
        .outgoing(&body, Decoder::new(max_output, text_fields))
        .with_reasoning_options(body.reasoning.is_some())
}

fn input<'a>(prompt: &'a Prompt<'a>, text_fields: &HashMap<String, String>) -> Vec<Item<'a>> {
    // The end of each request is a breakpoint without asking.
    // Only OpenAI's own API is known to take further ones.
    let takes_breakpoints = prompt.model.kind() == Kind::OpenAi
        && matches!(prompt.model.family, Family::Gpt(version) if version >= (5, 6));
    let fork = fork_turn(&prompt.turns, prompt.request.fork_point);
    let mut items = Vec::with_capacity(prompt.turns.len());
    let mut replayed = HashSet::new();
    let mut custom_calls = HashSet::new();
    for (at, turn) in prompt.turns.iter().enumerate() {
        match &turn.side {
            Side::User(content) => {
                let is_marked = takes_breakpoints && fork == Some(at);
                items.push(user_item(content, is_marked));
            }
            Side::Assistant(said) => {
                let first = items.len();
                add_said(said, text_fields, &mut replayed, &mut items);
                for item in &items[first..] {
                    if let Item::CustomToolCall { call_id, .. } = item {
                        custom_calls.insert(*call_id);
                    }
                }
            }
            Side::Results(outcomes) => {
                for outcome in outcomes {
                    let call_id = &*outcome.id;
                    let output = &*outcome.text;
                    items.push(if custom_calls.contains(call_id) {
                        Item::CustomToolCallOutput { call_id, output }
                    } else {
                        Item::FunctionCallOutput { call_id, output }
                    });
                }
            }
        }
    }
    items
}

fn user_item<'a>(content: &'a [Content<'a>], marked: bool) -> Item<'a> {
    let part = |(at, piece): (usize, &'a Content<'a>)| match piece {
        Content::Text(text) => {
            let prompt_cache_breakpoint =
                (marked && at + 1 == content.len()).then(|| json!({"mode": "explicit"}));
            Part::InputText {
                text,
                prompt_cache_breakpoint,
            }
        }
        Content::Image(media) => Part::InputImage {
            image_url: DataUrl(*media),
            detail: "auto",
        },
        Content::Pdf { media, name } => Part::InputFile {
            filename: name,
            file_data: DataUrl(*media),
        },
    };
    Item::Message {
        role: "user",
        content: content.iter().enumerate().map(part).collect(),
        identity: Identity::default(),
    }
}

/// Reasoning and the ids of the items after it need each other, so a turn has all of them or none.
fn add_said<'a>(
    said: &'a [AssistantPart<'a>],
    text_fields: &HashMap<String, String>,
    replayed: &mut HashSet<&'a str>,
    items: &mut Vec<Item<'a>>,
) {
    let is_whole = |said: &'a AssistantPart<'a>| {
        let Some(seal) = said.seal() else {
            return false;
        };
        // The id of a custom call is refused on a function call.
        if let AssistantPart::Call(call) = said
            && seal["type"] == CUSTOM_CALL
            && free_form_input(call, text_fields).is_none()
        {
            return false;
        }
        // Nothing is stored, so an id alone refers to nothing.
        let has_content =
            !text(&seal["encrypted_content"]).is_empty() || !list(&seal["content"]).is_empty();
        (has_content || !matches!(said, AssistantPart::Reasoning { .. }))
            && seal["id"].as_str().is_none_or(|id| replayed.insert(id))
    };
    let whole = said
        .iter()
        .any(|said| matches!(said, AssistantPart::Reasoning { .. }))
        && said.iter().all(is_whole);
    for said in said {
        let field = |name: &str| said.seal()?[name].as_str();
        let mut identity = Identity {
            phase: field("phase"),
            ..Identity::default()
        };
        if whole {
            identity.id = field("id");
            identity.status = field("status");
        }
        items.push(match said {
            AssistantPart::Reasoning { seal, .. } if whole => Item::AsReceived(seal),
            AssistantPart::Reasoning { .. } => continue,
            AssistantPart::Text { text, .. } if text.is_empty() && !whole => continue,
            AssistantPart::Text { text, .. } => Item::Message {
                role: "assistant",
                content: vec![Part::OutputText {
                    text,
                    annotations: [],
                }],
                identity,
            },
            AssistantPart::Call(call) => match free_form_input(call, text_fields) {
                Some(input) => Item::CustomToolCall {
                    call_id: &call.id,
                    name: &call.name,
                    input,
                    identity,
                },
                None => Item::FunctionCall {
                    call_id: &call.id,
                    name: &call.name,
                    arguments: arguments(call),
                    identity,
                },
            },
        });
    }
}

/// The text of a call that goes back as a free-form one. Another model's call does too, so that this model sees only
/// the form that it must write. Its own calls go back as it made them.
fn free_form_input<'a>(
    call: &'a Call<'a>,
    text_fields: &HashMap<String, String>,
) -> Option<&'a str> {
    let field = text_fields.get(&*call.name)?;
    if call.seal.is_some_and(|seal| seal["type"] != CUSTOM_CALL) {
        return None;
    }
    match call.input.as_object()?.len() {
        // A call that was cut off has no input.
        0 => Some(""),
        1 => call.input[field].as_str(),
        _ => None,
    }
}

/// Later reasoning is bound to the model's own spelling, which holds unless a script has changed the input.
fn arguments<'a>(call: &'a Call<'a>) -> Arguments<'a> {
    if let Some(seal) = call.seal
        && let Some(spelling) = seal["arguments"].as_str()
        && serde_json::from_str::<Value>(spelling).is_ok_and(|input| input == *call.input)
    {
        return Arguments::AsReceived(spelling);
    }
    Arguments::Compact(JsonText(&call.input))
}
