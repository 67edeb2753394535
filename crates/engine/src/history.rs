use std::sync::Arc;

use consort_protocol::{Message, Part, Role, tags};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::{BlobId, Stored};

/// An agent's messages, as references to stored ones. Cloning it copies no message.
#[derive(Clone, Default)]
pub struct History {
    ids: Vec<BlobId>,
    messages: Vec<Arc<Message>>,
    /// Providers bind reasoning to all that came before it. Before this index that has changed, so none is sent.
    sealed_from: usize,
}

/// A history as the journal holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HistoryRef {
    /// Runs of consecutive ids: the first, and one past the last.
    spans: Vec<(BlobId, BlobId)>,
    sealed_from: usize,
}

impl HistoryRef {
    pub(crate) fn ids(&self) -> impl Iterator<Item = BlobId> {
        self.spans.iter().flat_map(|(first, end)| *first..*end)
    }

    pub(crate) fn ranges(&self) -> Vec<std::ops::Range<BlobId>> {
        self.spans.iter().map(|(first, end)| *first..*end).collect()
    }

    pub(crate) fn resolve(&self, message: impl Fn(BlobId) -> Arc<Message>) -> History {
        History {
            ids: self.ids().collect(),
            messages: self.ids().map(message).collect(),
            sealed_from: self.sealed_from,
        }
    }
}

impl History {
    /// The messages, oldest first.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    pub(crate) fn len(&self) -> usize {
        self.messages.len()
    }

    pub(crate) fn sealed_from(&self) -> usize {
        self.sealed_from
    }

    pub(crate) fn last(&self) -> Option<&Message> {
        self.messages.last().map(Arc::as_ref)
    }

    pub(crate) fn entries(&self) -> impl DoubleEndedIterator<Item = Stored> {
        self.ids
            .iter()
            .zip(&self.messages)
            .map(|(id, message)| Stored {
                id: *id,
                message: message.clone(),
            })
    }

    pub(crate) fn push(&mut self, stored: Stored) {
        self.ids.push(stored.id);
        self.messages.push(stored.message);
    }

    pub(crate) fn pop(&mut self) -> Option<Arc<Message>> {
        self.ids.pop();
        self.sealed_from = self.sealed_from.min(self.ids.len());
        self.messages.pop()
    }

    /// Gives up the reasoning of every message so far.
    pub(crate) fn unseal(&mut self) {
        self.sealed_from = self.len();
    }

    pub(crate) fn remove(&mut self, unwanted: impl Fn(&Message) -> bool) {
        if self.messages.iter().any(|message| unwanted(message)) {
            let entries = self.ids.drain(..).zip(self.messages.drain(..));
            (self.ids, self.messages) = entries.filter(|(_, message)| !unwanted(message)).unzip();
            self.unseal();
        }
    }

    /// A history of `messages`, which refers to this one's wherever they are the same.
    pub(crate) fn rewritten(
        &self,
        messages: Vec<Message>,
        store: impl Fn(Message) -> Stored,
    ) -> Self {
        let (mut new, mut cursor) = (Self::default(), 0);
        for message in messages {
            match (cursor..self.len())
                .chain(0..cursor)
                .find(|at| *self.messages[*at] == message)
            {
                Some(at) => {
                    new.push(Stored {
                        id: self.ids[at],
                        message: self.messages[at].clone(),
                    });
                    cursor = at + 1;
                }
                // What was derived from the old content no longer describes it.
                None => new.push(store(Message {
                    rendered: None,
                    origin: None,
                    ..message
                })),
            }
        }
        let same_start = new.ids.iter().zip(&self.ids).all(|(new, old)| new == old);
        new.sealed_from = if same_start {
            self.sealed_from.min(new.len())
        } else {
            new.len()
        };
        new
    }

    pub(crate) fn to_ref(&self) -> HistoryRef {
        let spans = self
            .ids
            .chunk_by(|one, next| one + 1 == *next)
            .map(|run| (run[0], run[0] + run.len() as BlobId));
        HistoryRef {
            spans: spans.collect(),
            sealed_from: self.sealed_from,
        }
    }

    /// The messages after the longest start that this history shares with `earlier`.
    pub(crate) fn since(&self, earlier: &HistoryRef) -> &[Arc<Message>] {
        &self.messages[earlier
            .ids()
            .zip(&self.ids)
            .take_while(|(old, new)| old == *new)
            .count()..]
    }

    /// The final run of assistant messages and the tool messages after it.
    pub(crate) fn closing_messages(&self) -> Vec<Arc<Message>> {
        let Some(last) = self
            .messages
            .iter()
            .rposition(|message| message.role == Role::Assistant)
        else {
            return Vec::new();
        };
        let in_run = |message: &&Arc<Message>| {
            message.role == Role::Assistant || message.has_tag(tags::NUDGE)
        };
        let first = last + 1
            - self.messages[..=last]
                .iter()
                .rev()
                .take_while(in_run)
                .count();
        let closing = self.messages[first..]
            .iter()
            .filter(|message| matches!(message.role, Role::Assistant | Role::Tool));
        closing.cloned().collect()
    }
}

/// Code averages nearer four, so estimates err on the high side.
pub(crate) const BYTES_PER_TOKEN: usize = 3;
const BYTES_FOR_A_PICTURE: usize = 1600 * BYTES_PER_TOKEN;
const BYTES_AROUND_A_PART: usize = 24;

/// About how much of a request a message takes, not counting reasoning.
pub(crate) fn bytes_of(message: &Message) -> usize {
    let parts = message.content.iter().map(|part| match part {
        Part::Text { text, .. } => text.len(),
        Part::Reasoning { .. } => 0,
        Part::ToolCall(call) => call.tool_name.len() + json_bytes(&call.input),
        Part::Json { value } => message
            .rendered
            .as_ref()
            .map_or_else(|| json_bytes(value), String::len),
        Part::Image { .. } | Part::Media { .. } => BYTES_FOR_A_PICTURE,
        Part::File { data, .. } => data.len(),
    });
    parts.map(|bytes| bytes + BYTES_AROUND_A_PART).sum()
}

pub(crate) fn json_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(json_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| key.len() + 4 + json_bytes(field))
            .sum(),
        _ => 5,
    }
}
