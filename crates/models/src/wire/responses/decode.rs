//! Reads a Responses stream.

use std::collections::HashMap;

use consort_protocol::Usage;
use serde_json::{Map, Value, json};

use super::CUSTOM_CALL;
use crate::{
    Stop,
    draft::{Draft, PieceKind},
    failure::{Cause, Failure},
    wire::{Decode, Flow, arguments, count, list, parse, text},
};

/// Deltas only show progress. What an item holds is settled when it is done, and llama.cpp numbers no events, so
/// nothing here relies on `output_index`.
#[derive(Default)]
pub(super) struct Decoder {
    /// The pieces that deltas are going to.
    text: Option<usize>,
    reasoning: Option<usize>,
    /// Calls that have begun and are not yet done, as id and name.
    unfinished: Vec<(String, String)>,
    any_done: bool,
    refused: bool,
    max_output: Option<u64>,
    /// The field that each free-form tool's text fills, by the tool's name.
    text_fields: HashMap<String, String>,
}

impl Decode for Decoder {
    fn event(&mut self, data: &str, draft: &mut Draft<'_, '_>) -> Result<Flow, Failure> {
        if data == "[DONE]" {
            return Ok(Flow::End);
        }
        let event: Value = parse(data)?;
        let item = &event["item"];
        let delta = text(&event["delta"]);
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => {
                let at = *self.text.get_or_insert_with(|| draft.open(PieceKind::Text));
                draft.append(at, delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                let at = *self
                    .reasoning
                    .get_or_insert_with(|| draft.open(PieceKind::Reasoning));
                draft.append(at, delta);
            }
            "reasoning_summary_part.added" => {
                if let Some(at) = self.reasoning {
                    draft.append(at, "\n\n");
                }
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                draft.size += delta.len();
            }
            "output_item.added" if matches!(text(&item["type"]), "function_call" | CUSTOM_CALL) => {
                draft.size += data.len();
                self.unfinished.push((
                    text(&item["call_id"]).to_owned(),
                    text(&item["name"]).to_owned(),
                ));
            }
            "output_item.done" => self.settle(item, draft),
            ending @ ("completed" | "incomplete" | "failed") => {
                return self.end(ending, &event["response"], draft);
            }
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(Failure::from_error(None, &event));
            }
            _ => {}
        }
        Ok(Flow::More)
    }
}

impl Decoder {
    pub fn new(max_output: Option<u64>, text_fields: HashMap<String, String>) -> Self {
        Self {
            max_output,
            text_fields,
            ..Self::default()
        }
    }

    fn settle(&mut self, item: &Value, draft: &mut Draft<'_, '_>) {
        self.any_done = true;
        let mut seal: Map<_, _> = ["id", "status", "phase"]
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), item.get(name)?.clone())))
            .collect();
        let (streamed, kind) = match text(&item["type"]) {
            "message" => (self.text.take(), PieceKind::Text),
            "reasoning" => {
                seal = item.as_object().cloned().unwrap_or_default();
                draft.size += text(&item["encrypted_content"]).len();
                (self.reasoning.take(), PieceKind::Reasoning)
            }
            "function_call" | CUSTOM_CALL => (
                None,
                PieceKind::call(text(&item["call_id"]), text(&item["name"])),
            ),
            _ => return,
        };
        let at = streamed.unwrap_or_else(|| draft.open(kind));
        if draft.pieces[at].is_call() {
            self.unfinished
                .retain(|(id, _)| id != text(&item["call_id"]));
        }
        if item["type"] == CUSTOM_CALL {
            draft.append(at, &self.free_form_arguments(item));
            seal.insert("type".to_owned(), CUSTOM_CALL.into());
        } else if draft.pieces[at].is_call() {
            let spelling = arguments(&item["arguments"]);
            draft.append(at, &spelling);
            if serde_json::from_str::<Value>(&spelling)
                .is_ok_and(|input| spelling != input.to_string().as_str())
            {
                seal.insert("arguments".to_owned(), spelling.into());
            }
        }
        for part in list(&item["summary"]).iter().chain(list(&item["content"])) {
            self.refused |= part["type"] == "refusal";
            if streamed.is_none() {
                draft.append(at, part["text"].as_str().unwrap_or(text(&part["refusal"])));
            }
        }
        draft.pieces[at].seal = Some(seal.into());
    }

    /// A free-form call's text as JSON arguments, which is how the history holds it for every model.
    fn free_form_arguments(&self, item: &Value) -> String {
        let input = text(&item["input"]);
        match self.text_fields.get(text(&item["name"])) {
            Some(field) => json!({ field: input }).to_string(),
            None => input.to_owned(),
        }
    }

    fn end(
        &mut self,
        ending: &str,
        response: &Value,
        draft: &mut Draft<'_, '_>,
    ) -> Result<Flow, Failure> {
        let usage = &response["usage"];
        draft.tokens = usage.is_object().then(|| Usage {
            input_tokens: count(&usage["input_tokens"]),
            cache_read_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
            output_tokens: count(&usage["output_tokens"]),
            ..Usage::default()
        });
        if ending == "failed" {
            return Err(match &response["error"] {
                Value::Null => Failure::new(
                    Cause::Transient,
                    "the response failed, with no reason given",
                ),
                error => Failure::from_error(None, error),
            });
        }
        if !self.any_done {
            for item in list(&response["output"]) {
                self.settle(item, draft);
            }
        }
        let stop = match (ending, text(&response["incomplete_details"]["reason"])) {
            ("incomplete", "content_filter") => Stop::Refusal,
            ("incomplete", _) => Stop::Length,
            // llama.cpp calls a capped reply complete.
            _ if self
                .max_output
                .is_some_and(|cap| usage["output_tokens"] == cap) =>
            {
                Stop::Length
            }
            _ if !self.unfinished.is_empty() => {
                return Err(Failure::new(
                    Cause::Transient,
                    "a tool call was left unfinished",
                ));
            }
            _ if self.refused => Stop::Refusal,
            _ => Stop::Done,
        };
        if let Some((id, name)) = self.unfinished.pop() {
            draft.open(PieceKind::Call { id, name });
        }
        draft.stop = Some(stop);
        Ok(Flow::End)
    }
}
