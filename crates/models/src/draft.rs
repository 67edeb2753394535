use std::collections::HashSet;

use consort_protocol::{Message, Part, Role, ToolCall, Usage};
use rustc_hash::FxHashSet;
use serde_json::{Map, Value};

use crate::{Model, Progress, Request, Stop, api::OnProgress, history::ToolNames, wire::Findings};

/// The deepest nesting of a tool call's arguments.
pub const MAX_ARGUMENT_DEPTH: usize = 64;

const CUT_OFF: &str = "This call was not run: the reply reached its output limit before the arguments were complete. \
                       Call again with less, splitting large content over several calls.";

/// A reply as it streams in, in terms that all protocols share.
pub(crate) struct Draft<'a, 'b> {
    pub pieces: Vec<Piece>,
    /// Set once the provider has said why the reply ends.
    pub stop: Option<Stop>,
    /// Token counts only.
    pub tokens: Option<Usage>,
    /// USD, where the provider says.
    pub cost: Option<f64>,
    pub findings: Findings,
    /// The bytes held.
    pub size: usize,
    show_reasoning: bool,
    progress: &'a mut OnProgress<'b>,
}

pub(crate) struct Piece {
    pub kind: PieceKind,
    /// Text, thinking or a call's arguments.
    pub text: String,
    pub seal: Option<Value>,
}

#[derive(PartialEq)]
pub(crate) enum PieceKind {
    Text,
    Reasoning,
    Call { id: String, name: String },
}

impl PieceKind {
    pub fn call(id: &str, name: &str) -> Self {
        Self::Call {
            id: id.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl<'a, 'b> Draft<'a, 'b> {
    pub fn new(request: &Request<'_>, progress: &'a mut OnProgress<'b>) -> Self {
        let show_reasoning = !request.reasoning.is_some_and(|options| options.exclude);
        Self {
            pieces: Vec::new(),
            stop: None,
            tokens: None,
            cost: None,
            findings: Findings::default(),
            size: 0,
            show_reasoning,
            progress,
        }
    }

    /// Starts a piece and returns its index.
    pub fn open(&mut self, kind: PieceKind) -> usize {
        self.size += size_of::<Piece>();
        self.pieces.push(Piece {
            kind,
            text: String::new(),
            seal: None,
        });
        self.pieces.len() - 1
    }

    /// The last piece if it is of this kind and not yet sealed, or else a new one.
    pub fn current(&mut self, kind: PieceKind) -> usize {
        match self.pieces.last() {
            Some(last) if last.kind == kind && last.seal.is_none() => self.pieces.len() - 1,
            _ => self.open(kind),
        }
    }

    pub fn append(&mut self, at: usize, more: &str) {
        let piece = &mut self.pieces[at];
        piece.text.push_str(more);
        self.size += more.len();
        match piece.kind {
            _ if more.is_empty() => {}
            PieceKind::Text => (self.progress)(Progress::Text(more)),
            PieceKind::Reasoning if self.show_reasoning => {
                (self.progress)(Progress::Reasoning(more))
            }
            PieceKind::Reasoning | PieceKind::Call { .. } => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.iter().all(|piece| {
            !piece.is_call() && (piece.kind == PieceKind::Reasoning || piece.text.is_empty())
        })
    }
}

impl Piece {
    pub fn is_call(&self) -> bool {
        matches!(self.kind, PieceKind::Call { .. })
    }
}

/// The finished message, with calls that are safe to run or say why they are not.
pub(crate) fn message(
    pieces: Vec<Piece>,
    stop: Stop,
    model: &Model,
    request: &Request<'_>,
) -> Message {
    let last_call = pieces.iter().rposition(Piece::is_call);
    let names = ToolNames::new(request.tools);
    let mut used: FxHashSet<&str> = FxHashSet::default();
    if last_call.is_some() {
        used.extend(
            request
                .messages
                .iter()
                .flat_map(|message| message.calls())
                .map(|call| call.tool_call_id.as_str()),
        );
    }
    let mut new_ids = HashSet::new();
    let part = |(at, Piece { kind, text, seal }): (usize, Piece)| match kind {
        PieceKind::Call { mut id, name } => {
            while id.is_empty() || used.contains(id.as_str()) || !new_ids.insert(id.clone()) {
                id = "call_"
                    .chars()
                    .chain(std::iter::repeat_with(fastrand::alphanumeric).take(20))
                    .collect();
            }
            // Some servers close the JSON of a call that was cut off, so even valid arguments prove nothing.
            let parsed = match stop {
                Stop::Length if last_call == Some(at) => Err(CUT_OFF.to_owned()),
                Stop::Refusal => {
                    Err("This call was not run: the provider stopped the reply.".to_owned())
                }
                _ => arguments(&text),
            };
            let defect = parsed.as_ref().err().cloned();
            let input = Value::Object(parsed.unwrap_or_default());
            Some(Part::ToolCall(ToolCall {
                tool_call_id: id,
                tool_name: names.original(name),
                input,
                defect,
                seal,
            }))
        }
        _ if text.is_empty() && seal.is_none() => None,
        PieceKind::Text => Some(Part::Text { text, seal }),
        PieceKind::Reasoning => Some(Part::Reasoning { text, seal }),
    };
    let content = pieces.into_iter().enumerate().filter_map(part).collect();
    Message {
        role: Role::Assistant,
        content,
        origin: Some(model.origin.clone()),
        ..Message::default()
    }
}

fn arguments(text: &str) -> Result<Map<String, Value>, String> {
    let too_deep = || format!("are nested more than {MAX_ARGUMENT_DEPTH} levels deep");
    let fault = match serde_json::from_str(if text.trim().is_empty() { "null" } else { text }) {
        Ok(Value::Null) => return Ok(Map::new()),
        Ok(value) if depth(&value) > MAX_ARGUMENT_DEPTH => too_deep(),
        Ok(Value::Object(fields)) => return Ok(fields),
        Ok(_) => "are not a JSON object".to_owned(),
        Err(error) if error.to_string().starts_with("recursion limit") => too_deep(),
        Err(error) => format!("are not valid JSON ({error})"),
    };
    Err(format!(
        "This call was not run: its arguments {fault}. Call again with one JSON object that fits the tool's schema."
    ))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
