use std::{collections::HashMap, sync::Arc};

use consort_protocol::{Message, Part};
use serde::Deserialize;
use serde_json::Value;

/// The messages that a script has read, kept to mend those that it hands back.
///
/// JavaScript rounds long integers, writes `1.0` as `1` and moves numeric keys to the front. A message that changed
/// only in those ways would no longer match its stored self, or the provider's cache.
#[derive(Default)]
pub struct Lent {
    /// By address; holding them keeps the addresses taken.
    messages: HashMap<usize, Arc<Message>>,
    /// Those that JavaScript alters, by what it makes of them.
    fragile: HashMap<String, Arc<Message>>,
    /// Tool messages with a text for the model, by call.
    rendered: HashMap<String, Vec<Arc<Message>>>,
}

impl Lent {
    /// Notes a history that the script is about to read.
    pub fn lend(&mut self, history: &[Arc<Message>]) {
        for message in history {
            if self
                .messages
                .insert(Arc::as_ptr(message) as usize, message.clone())
                .is_some()
            {
                continue;
            }
            if message
                .content
                .iter()
                .flat_map(values)
                .flatten()
                .any(is_fragile)
            {
                self.fragile.insert(likeness(message), message.clone());
            }
            if let (Some(call), Some(_)) = (&message.tool_call_id, &message.rendered) {
                self.rendered
                    .entry(call.clone())
                    .or_default()
                    .push(message.clone());
            }
        }
    }

    /// Mends the input of `set_messages`. What is not a message is left for the tool to refuse.
    pub fn take_back(&self, input: &mut Value) {
        let messages = input
            .get_mut("messages")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for value in messages.filter(|_| !self.fragile.is_empty() || !self.rendered.is_empty()) {
            let Ok(message) = Message::deserialize(&*value) else {
                continue;
            };
            let may_be_fragile = !self.fragile.is_empty()
                && message
                    .content
                    .iter()
                    .flat_map(values)
                    .any(|it| it.is_some());
            if let Some(original) = may_be_fragile
                .then(|| self.fragile.get(&likeness(&message)))
                .flatten()
            {
                *value = serde_json::json!(original);
            } else if self.has_stale_text(&message) {
                // A model reads `rendered` in place of the parts, so it would never see the script's edit.
                value["rendered"] = Value::Null;
            }
        }
    }

    fn has_stale_text(&self, message: &Message) -> bool {
        let originals = message
            .tool_call_id
            .as_ref()
            .and_then(|call| self.rendered.get(call));
        let mut same_text = originals
            .into_iter()
            .flatten()
            .filter(|it| it.rendered == message.rendered)
            .peekable();
        same_text.peek().is_some() && same_text.all(|original| original.content != message.content)
    }
}

/// The free-form JSON in a part.
fn values(part: &Part) -> [Option<&Value>; 2] {
    match part {
        Part::Text { seal, .. } | Part::Reasoning { seal, .. } => [seal.as_ref(), None],
        Part::ToolCall(call) => [call.seal.as_ref(), Some(&call.input)],
        Part::Json { value } => [Some(value), None],
        Part::Image { .. } | Part::File { .. } | Part::Media { .. } => [None, None],
    }
}

fn is_fragile(value: &Value) -> bool {
    match value {
        Value::Number(number) => number
            .as_i64()
            .is_none_or(|whole| whole.unsigned_abs() >= 1 << 53),
        Value::Array(items) => items.iter().any(is_fragile),
        Value::Object(map) => map
            .iter()
            .any(|(key, value)| key.parse::<u32>().is_ok() || is_fragile(value)),
        _ => false,
    }
}

/// A digest that is the same for a message before and after a passage through JavaScript.
pub fn likeness(message: &Message) -> String {
    fn level(value: &mut Value) {
        match value {
            Value::Number(number) => {
                // Reading a decimal may move its last digit. Adding zero turns -0 into 0.
                let float = number.as_f64().unwrap_or_default() + 0.0;
                let is_exact = float.fract() == 0.0 && float.abs() < (1_u64 << 53) as f64;
                *value = if is_exact {
                    format!("\0{float}")
                } else {
                    format!("\0{float:.12e}")
                }
                .into();
            }
            Value::Array(items) => items.iter_mut().for_each(level),
            Value::Object(map) => {
                map.sort_keys();
                map.values_mut().for_each(level);
            }
            _ => {}
        }
    }
    let mut value = serde_json::json!(message);
    level(&mut value);
    crate::disk::digest(value.to_string())
}
