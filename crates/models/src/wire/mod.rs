//! The four protocols. Each has an encoder, which borrows from the transcript, and a decoder, which fills a draft.

mod anthropic;
mod chat;
mod gemini;
mod responses;
mod search;
mod thinking;

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use consort_protocol::{Effort, ToolSpec};
use serde::{Serialize, Serializer};
use serde_json::{Value, value::RawValue};

pub(crate) use self::search::{Findings, can_search};
use self::thinking::Thinking;
use crate::{
    Model, Request,
    catalog::Facts,
    draft::Draft,
    failure::{Cause, Failure},
    family::Family,
    history::{
        self, IdRule, Rules, ToolNames, Turn,
        attachments::{self, Allowance, Carried, Suspect},
    },
    markup,
    provider::{Kind, Protocol},
    schema_cache::SchemaCache,
};

/// Anthropic takes 32 MB in a request and Gemini 20 MB, and the text needs some of that.
const MAX_ATTACHMENT_BYTES: usize = 18_000_000;
/// Anthropic's limit for a model with a window of 200,000 tokens.
const MAX_ATTACHMENTS: usize = 100;

/// What a server has turned out not to take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quirks {
    pub text_only: bool,
    /// It has refused a request with more bytes of attachments than this for its size.
    pub max_attachment_bytes: Option<usize>,
    /// It refuses the levels of effort above `high`.
    pub high_at_most: bool,
    /// It refuses `eager_input_streaming`.
    pub buffered_calls: bool,
    /// Its chat template wants strictly alternating roles.
    pub alternate: bool,
    /// It refuses the options for thinking.
    pub default_reasoning: bool,
    pub no_stream_options: bool,
    /// It refuses Anthropic's beta features, as some gateways and clouds do.
    pub no_betas: bool,
    /// It takes only functions, as some gateways to OpenAI's models do.
    pub no_free_form_tools: bool,
}

/// How one attempt departs from the plain request.
#[derive(Default)]
pub(crate) struct Adjustments {
    pub max_output: u64,
    pub quirks: Quirks,
    pub without_seals: bool,
    /// The digests of the attachments that the model has refused before.
    pub refused_attachments: Vec<u64>,
    pub suspect: Suspect,
    /// The last reply held markup that could not be read.
    pub reminds_of_markup: bool,
}

/// Which of the things that a server may refuse were in a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sent {
    pub seals: bool,
    pub attachments: Carried,
    pub effort_above_high: bool,
    pub reasoning_options: bool,
    pub betas: bool,
    pub free_form_tools: bool,
}

/// An encoded request, and the decoder for its reply.
pub(crate) struct Outgoing {
    pub headers: &'static [(&'static str, &'static str)],
    pub body: Vec<u8>,
    pub decoder: Box<dyn Decode>,
    pub sent: Sent,
}

pub(crate) trait Decode: Send {
    /// Takes the data of one event.
    fn event(&mut self, data: &str, draft: &mut Draft<'_, '_>) -> Result<Flow, Failure>;

    /// Called when the stream is over.
    fn finish(&mut self, _draft: &mut Draft<'_, '_>) {}
}

#[derive(PartialEq)]
pub(crate) enum Flow {
    More,
    End,
}

/// A request made ready for any encoder.
struct Prompt<'a> {
    model: &'a Model,
    request: &'a Request<'a>,
    system: Option<&'a str>,
    tools: Vec<Tool<'a>>,
    turns: Vec<Turn<'a>>,
    attachments: Carried,
    /// There are tools, but they may not be called.
    forbid_calls: bool,
    /// `None` if no option for thinking may be sent.
    thinking: Option<Thinking>,
    max_output: u64,
    window: Option<u64>,
    quirks: Quirks,
}

struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    schema: Arc<RawValue>,
    has_long_input: bool,
    /// If the model writes its input as plain text, the field that this text fills.
    text_field: Option<&'a str>,
}

pub(crate) fn encode(
    model: &Model,
    request: &Request<'_>,
    facts: &Facts,
    adjustments: &Adjustments,
    schemas: &SchemaCache,
) -> Outgoing {
    let kind = model.kind();
    // Ollama ignores `tool_choice`, so the only way to forbid calls is to offer no tools.
    let offered = if kind == Kind::Ollama && !request.allow_calls {
        &[]
    } else {
        request.tools
    };
    let names = ToolNames::new(offered);
    let mut seen = HashSet::new();
    let takes_free_form = model.takes_free_form_tools() && !adjustments.quirks.no_free_form_tools;
    let tools = offered
        .iter()
        .filter(|tool| !request.withheld_tools.contains(&tool.name.as_str()))
        .filter(|tool| seen.insert(&tool.name))
        .map(|tool| Tool {
            name: names.on_wire(&tool.name),
            description: &tool.description,
            schema: schemas.on_wire(&tool.input_schema, model.family),
            has_long_input: request.long_input_tools.contains(&tool.name.as_str()),
            text_field: if takes_free_form {
                text_field(tool, request)
            } else {
                None
            },
        });
    let rules = Rules {
        flatten: offered.is_empty(),
        ..rules(model, request, facts, adjustments)
    };
    let mut turns = history::transcript(request.messages, &names, &rules);
    let allowance = Allowance {
        bytes: adjustments
            .quirks
            .max_attachment_bytes
            .unwrap_or(MAX_ATTACHMENT_BYTES),
        count: MAX_ATTACHMENTS,
        refused: &adjustments.refused_attachments,
        suspect: adjustments.suspect,
    };
    let attachments = attachments::limit(&mut turns, &allowance);
    if adjustments.reminds_of_markup
        && let Some(last) = turns.last_mut()
    {
        last.add_note(markup::REMINDER);
    }
    let prompt = Prompt {
        model,
        request,
        system: Some(request.system).filter(|system| !system.trim_start().is_empty()),
        tools: tools.collect(),
        turns,
        attachments,
        forbid_calls: !request.allow_calls && !offered.is_empty(),
        thinking: thinking(model, request, adjustments.quirks),
        max_output: adjustments.max_output,
        window: facts.window,
        quirks: adjustments.quirks,
    };
    match model.protocol {
        Protocol::Messages => anthropic::encode(&prompt),
        Protocol::Responses => responses::encode(&prompt),
        Protocol::Gemini => gemini::encode(&prompt),
        Protocol::Chat => chat::encode(&prompt),
    }
}

/// The one field of a free-form tool's input.
fn text_field<'a>(tool: &'a ToolSpec, request: &Request<'_>) -> Option<&'a str> {
    if !request.free_form_tools.contains(&tool.name.as_str()) {
        return None;
    }
    match list(&tool.input_schema["required"]) {
        [field] => field.as_str(),
        _ => None,
    }
}

fn thinking(model: &Model, request: &Request<'_>, quirks: Quirks) -> Option<Thinking> {
    if quirks.default_reasoning {
        return None;
    }
    let thinking = Thinking::from(request.reasoning).offered_by(model.family);
    if quirks.high_at_most && thinking.is_above_high() {
        return Some(Thinking::Effort(Effort::High));
    }
    Some(thinking)
}

fn rules<'a>(
    model: &'a Model,
    request: &Request<'_>,
    facts: &Facts,
    adjustments: &Adjustments,
) -> Rules<'a> {
    let protocol = model.protocol;
    let family = model.family;
    let media = facts.images != Some(false) && !adjustments.quirks.text_only;
    Rules {
        origin: &model.origin,
        sealed_from: if adjustments.without_seals {
            usize::MAX
        } else {
            request.sealed_from
        },
        ids: match (protocol, family) {
            (Protocol::Messages | Protocol::Responses | Protocol::Gemini, _) => IdRule::Plain(64),
            (_, Family::Mistral) => IdRule::NineAlphanumerics,
            _ => IdRule::PlainOrOwn(40),
        },
        flatten: false,
        alternate: adjustments.quirks.alternate,
        images: media,
        images_in_results: protocol == Protocol::Messages,
        gifs: protocol != Protocol::Gemini && !matches!(family, Family::Gemini(_)),
        pdfs: media && (protocol != Protocol::Chat || model.kind() == Kind::OpenRouter),
        largest_image: if protocol == Protocol::Messages || matches!(family, Family::Claude(_)) {
            5 << 20
        } else {
            20 << 20
        },
    }
}

impl Prompt<'_> {
    fn outgoing(&self, body: &impl Serialize, decoder: impl Decode + 'static) -> Outgoing {
        let seals = self
            .turns
            .iter()
            .flat_map(Turn::said)
            .any(|said| said.seal().is_some());
        Outgoing {
            headers: &[],
            body: serde_json::to_vec(body).expect("request bodies have only string keys"),
            decoder: Box::new(decoder),
            sent: Sent {
                seals,
                attachments: self.attachments,
                effort_above_high: self.thinking.is_some_and(Thinking::is_above_high),
                reasoning_options: false,
                betas: false,
                free_form_tools: self.tools.iter().any(|tool| tool.text_field.is_some()),
            },
        }
    }

    /// The conversation's key, if there is one, in at most `longest` bytes.
    fn cache_key(&self, longest: usize) -> Option<Cow<'_, str>> {
        match self.request.cache_key {
            "" => None,
            key if key.len() <= longest => Some(key.into()),
            key => Some(history::digest(key).into()),
        }
    }
}

impl Outgoing {
    fn with_reasoning_options(mut self, sent: bool) -> Self {
        self.sent.reasoning_options = sent;
        self
    }
}

/// Anthropic's cache mark.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Ephemeral {}

/// Serialises as a string that holds the value's JSON.
struct JsonText<'a>(&'a Value);

impl Serialize for JsonText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(self.0).map_err(serde::ser::Error::custom)?)
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data).map_err(|error| {
        Failure::new(
            Cause::Transient,
            format!("an event is not valid JSON ({error})"),
        )
    })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A call's arguments, which some servers send as an object rather than as text.
fn arguments(value: &Value) -> Cow<'_, str> {
    if value.is_string() || value.is_null() {
        text(value).into()
    } else {
        value.to_string().into()
    }
}
