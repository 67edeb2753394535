//! Renders a reply as the events of one protocol.

mod chat;
mod gemini;
mod messages;
mod responses;

use serde_json::Value;

pub(crate) use responses::reasoned_turn;

use crate::failure::ApiError;
use crate::flavor::Protocol;
use crate::model::Family;
use crate::prompt::{BYTES_PER_TOKEN, Prompt};
use crate::reply::Part;
use crate::signature::digest;
use crate::{Reply, Usage};

/// Everything that a stream is made from.
pub(crate) struct Exchange<'a> {
    pub prompt: &'a Prompt,
    pub body: &'a Value,
    pub reply: &'a Reply,
    pub usage: Usage,
    /// Differs for every reply, and makes its ids unique.
    pub nonce: u64,
    /// An error that takes the place of the terminal events.
    pub error: Option<ApiError>,
}

/// A stream, split where a fault can interrupt it.
pub(crate) struct Events {
    pub content: Vec<String>,
    pub terminal: Vec<String>,
}

impl Exchange<'_> {
    pub fn render(&self) -> Events {
        match self.prompt.protocol {
            Protocol::Messages => messages::render(self),
            Protocol::Responses => responses::render(self),
            Protocol::Gemini => gemini::render(self),
            Protocol::Chat => chat::render(self),
        }
    }

    /// The search's pages, each in the `shape` of its URL and title. Nothing if there was no search.
    fn sources(&self, shape: impl Fn(&str, &str) -> Value) -> Option<Value> {
        let searched = !self.reply.sources.is_empty()
            && crate::request::offers_search(self.prompt.flavor, self.body);
        searched.then(|| {
            self.reply
                .sources
                .iter()
                .map(|(url, title)| shape(url, title))
                .collect()
        })
    }

    fn sign(&self, content: &str, part: usize) -> String {
        self.prompt
            .signer()
            .sign(content, digest((self.nonce, part)))
    }

    fn call_id(&self, chosen: &Option<String>, part: usize) -> String {
        let unique = format!("{:016x}", digest((self.nonce, part)));
        chosen
            .clone()
            .unwrap_or_else(|| match self.prompt.model.family {
                Family::Mistral => unique[..9].to_owned(),
                _ => call_id_prefix(self.prompt) + &unique,
            })
    }

    fn reasoning_tokens(&self) -> u64 {
        let parts = self
            .reply
            .parts
            .iter()
            .filter(|part| matches!(part, Part::Reasoning(_)));
        (parts.map(Part::bytes).sum::<u64>() / BYTES_PER_TOKEN).min(self.usage.output)
    }
}

/// How the ids of this model's calls begin.
fn call_id_prefix(prompt: &Prompt) -> String {
    let kind = if prompt.model.is(Family::Claude) {
        "toolu"
    } else {
        "call"
    };
    format!("{kind}_{:04x}", prompt.signer().issuer as u16)
}

/// Splits text into up to four deltas.
fn deltas(text: &str) -> impl Iterator<Item = &str> {
    let edge = move |piece: usize| text.ceil_char_boundary(text.len() * piece / 4);
    (0..4)
        .map(move |piece| &text[edge(piece)..edge(piece + 1)])
        .filter(|delta| !delta.is_empty())
}

fn data(payload: &Value) -> String {
    format!("data: {payload}\n\n")
}

/// An event that is named after its payload's type.
fn event(payload: &Value) -> String {
    format!(
        "event: {}\n{}",
        payload["type"].as_str().unwrap_or_default(),
        data(payload)
    )
}
