//! The facts that no pruning may lose, and that no model is trusted to copy.

use consort_protocol::{Message, tags};

use super::{clip, thin::fair_share};
use crate::{
    state::{CHANGED, State},
    store::Store,
};

const PIN: &str = "pin:";
/// Of the room for messages, in percent, what pinned notes may take.
const SHARE: usize = 20;
const LEAST_BYTES_OF_A_NOTE: usize = 300;

pub(super) struct Pinned {
    notes: Vec<String>,
    /// Short notes stay whole, and the long ones share what is left.
    longest: usize,
}

impl Pinned {
    pub fn new(state: &State, room: usize) -> Self {
        let knowledge = &state.notes.knowledge;
        let pins = knowledge
            .iter()
            .filter(|(key, _)| key.starts_with(PIN))
            .filter_map(|(_, note)| note.as_str());
        let files: Vec<&str> = knowledge
            .keys()
            .filter_map(|key| key.strip_prefix(CHANGED))
            .collect();
        let files =
            (!files.is_empty()).then(|| format!("Files changed so far: {}", files.join(", ")));
        let notes: Vec<String> = pins.map(str::to_owned).chain(files).collect();
        let share = fair_share(notes.iter().map(String::len).collect(), room * SHARE / 100);
        Self {
            notes,
            longest: share.max(LEAST_BYTES_OF_A_NOTE),
        }
    }

    pub fn bytes(&self) -> usize {
        self.notes
            .iter()
            .map(|note| note.len().min(self.longest))
            .sum()
    }

    /// A note that is cut is stored whole, so that it can be recalled.
    pub fn restate(self, store: &Store) -> Option<Message> {
        let fitted = |note: String| {
            if note.len() <= self.longest {
                return note;
            }
            let handle = store.put(Message::user(&note)).id;
            clip(&note, self.longest, &super::gap(handle))
        };
        let notes: Vec<String> = self.notes.into_iter().map(fitted).collect();
        let text = format!("<still_true>\n{}\n</still_true>", notes.join("\n\n"));
        (!notes.is_empty()).then(|| Message::user(text).tagged(tags::PINNED))
    }
}
