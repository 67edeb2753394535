//! The facts that no pruning may lose, and that no model is trusted to copy.

use consort_protocol::{Message, tags};

use super::text::{clip, fair_share, recall_marker};
use crate::{
    state::{CHANGED, PIN, State},
    store::Store,
};

/// The share of the room for messages that pinned notes may take.
const NOTES_PERCENT: usize = 20;
const LEAST_BYTES_OF_A_NOTE: usize = 300;

pub(super) struct PinnedNotes {
    notes: Vec<String>,
    /// Short notes stay whole, and the long ones share what is left.
    most_bytes_each: usize,
}

impl PinnedNotes {
    pub fn new(state: &State, room: usize) -> Self {
        let mut notes = Vec::new();
        let mut changed_files = Vec::new();
        for (key, note) in &state.notes.knowledge {
            if let Some(path) = key.strip_prefix(CHANGED) {
                changed_files.push(path);
            } else if key.starts_with(PIN)
                && let Some(text) = note.as_str()
            {
                notes.push(text.to_owned());
            }
        }
        if !changed_files.is_empty() {
            notes.push(format!(
                "Files changed so far: {}",
                changed_files.join(", ")
            ));
        }
        let share = fair_share(
            notes.iter().map(String::len).collect(),
            room * NOTES_PERCENT / 100,
        );
        Self {
            notes,
            most_bytes_each: share.max(LEAST_BYTES_OF_A_NOTE),
        }
    }

    pub fn bytes(&self) -> usize {
        self.notes
            .iter()
            .map(|note| note.len().min(self.most_bytes_each))
            .sum()
    }

    /// The message that restates the notes. A note that is cut is stored whole, so that it can be recalled.
    pub fn into_message(mut self, store: &Store) -> Option<Message> {
        if self.notes.is_empty() {
            return None;
        }
        for note in &mut self.notes {
            if note.len() > self.most_bytes_each {
                let handle = store.put(Message::user(note.as_str())).id;
                *note = clip(note, self.most_bytes_each, &recall_marker(handle));
            }
        }
        let text = format!("<still_true>\n{}\n</still_true>", self.notes.join("\n\n"));
        Some(Message::user(text).tagged(tags::PINNED))
    }
}
