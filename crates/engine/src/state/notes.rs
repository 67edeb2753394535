//! What tools have asked an agent to keep.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::Facts;

/// See [`Facts`]. Running calls share the notes, so a write copies them, and one that changes nothing is left out.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub output: Option<Value>,
    pub knowledge: Map<String, Value>,
    pub scratch: Map<String, Value>,
}

impl Notes {
    pub fn update(notes: &mut Arc<Self>, facts: &Facts) {
        if facts.output.is_some() {
            Arc::make_mut(notes).output.clone_from(&facts.output);
        }
        if !facts.scratch.is_empty() {
            Arc::make_mut(notes).scratch.extend(facts.scratch.clone());
        }
        for (key, value) in &facts.knowledge {
            Self::set_knowledge(notes, key, value);
        }
    }

    /// `null` removes the note.
    pub fn set_knowledge(notes: &mut Arc<Self>, key: &str, value: &Value) {
        if notes.knowledge.get(key).unwrap_or(&Value::Null) == value {
            return;
        }
        let knowledge = &mut Arc::make_mut(notes).knowledge;
        if value.is_null() {
            knowledge.shift_remove(key);
        } else {
            knowledge.insert(key.to_owned(), value.clone());
        }
    }
}
