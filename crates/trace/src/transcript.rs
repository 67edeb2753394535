//! The texts of a page, which it reads only once something is opened. `assets/data.js` describes them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
};

use consort_protocol::{Message, Part, Role, timeline::Timeline};
use serde::Serialize;
use serde_json::Value;

use crate::describe;

#[derive(Serialize)]
pub(crate) struct Texts<'a> {
    messages: BTreeMap<u32, Shown<'a>>,
    systems: &'a BTreeMap<u32, String>,
    /// By span.
    diffs: BTreeMap<usize, &'a str>,
    /// Inherited histories, as chains that share their starts.
    links: Vec<Link>,
    runs: Vec<Transcript<'a>>,
}

/// The link before, the first message's number, and one past the last's.
type Link = (Option<usize>, u32, u32);

#[derive(Serialize)]
struct Transcript<'a> {
    system: u32,
    /// The last link of what it inherited.
    inherited: Option<usize>,
    messages: &'a [u32],
    reason: &'a str,
}

#[derive(Serialize)]
struct Shown<'a> {
    role: Role,
    /// A tool's name, or the first tag.
    label: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
    parts: Vec<Piece<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Piece<'a> {
    Text(Cow<'a, str>),
    Thought(&'a str),
    Call { name: &'a str, input: &'a Value },
    Attachment(&'a str),
}

impl<'a> Texts<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let (mut links, mut known) = (Vec::new(), HashMap::new());
        let mut link = |link: Link| {
            *known.entry(link).or_insert_with(|| {
                links.push(link);
                links.len() - 1
            })
        };
        let runs = timeline.runs.iter().map(|run| Transcript {
            system: run.system_prompt,
            inherited: run
                .inherited
                .iter()
                .fold(None, |before, ids| Some(link((before, ids.start, ids.end)))),
            messages: &run.messages,
            reason: &run.reason,
        });
        let runs = runs.collect();
        let diffs = timeline
            .spans
            .iter()
            .map(|span| describe::diff(timeline, span))
            .enumerate();
        Self {
            messages: timeline
                .messages
                .iter()
                .map(|(id, message)| (*id, Shown::new(message)))
                .collect(),
            systems: &timeline.system_prompts,
            diffs: diffs
                .filter_map(|(span, diff)| Some((span, diff?)))
                .collect(),
            links,
            runs,
        }
    }
}

/// A request without the tags that mark it for the model.
fn unwrapped(text: &str) -> &str {
    text.strip_prefix("<user_message>")
        .and_then(|rest| rest.strip_suffix("</user_message>"))
        .unwrap_or(text)
}

impl<'a> Shown<'a> {
    fn new(message: &'a Message) -> Self {
        let parts = message.content.iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(Piece::Text(unwrapped(text).into())),
            Part::Reasoning { text, .. } => (!text.is_empty()).then_some(Piece::Thought(text)),
            Part::ToolCall(call) => Some(Piece::Call {
                name: &call.tool_name,
                input: &call.input,
            }),
            Part::Json { value } => message
                .rendered
                .is_none()
                .then(|| Piece::Text(format!("{value:#}").into())),
            Part::Image { media_type, .. } | Part::Media { media_type, .. } => {
                Some(Piece::Attachment(media_type))
            }
            Part::File {
                filename,
                media_type,
                ..
            } => Some(Piece::Attachment(filename.as_ref().unwrap_or(media_type))),
        });
        Self {
            role: message.role,
            label: message
                .tool_name
                .as_ref()
                .or(message.tags.first())
                .map_or("", String::as_str),
            failed: message.is_error,
            parts: message
                .rendered
                .iter()
                .map(|text| Piece::Text(text.into()))
                .chain(parts)
                .collect(),
        }
    }
}
