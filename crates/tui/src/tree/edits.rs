//! How much an agent has edited, for its row in its parent's transcript, which shows none of its diffs.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    render::{Spans, diff, text::span, units::count},
    theme::{BAD, DIM, GOOD},
};

#[derive(Default)]
pub struct Edits {
    files: HashSet<String>,
    added: usize,
    removed: usize,
}

impl Edits {
    pub fn add(&mut self, tool: &str, result: &Value) {
        let edits = match tool {
            "str_replace" | "write_file" => std::slice::from_ref(result),
            "apply_patch" => result["applied"]
                .as_array()
                .map(Vec::as_slice)
                .unwrap_or_default(),
            _ => &[],
        };
        for (file, text) in edits
            .iter()
            .filter_map(|edit| edit["file"].as_str().zip(edit["unifiedDiff"].as_str()))
        {
            let (added, removed) = diff::tally(text);
            (self.added, self.removed) = (self.added + added, self.removed + removed);
            self.files.insert(file.to_owned());
        }
    }

    pub fn tally(&self) -> Spans {
        if self.files.is_empty() {
            return Vec::new();
        }
        let removed = (self.removed > 0).then(|| span(format!(" −{}", self.removed), BAD));
        let files = span(format!(" in {} · ", count(self.files.len(), "file")), DIM);
        [
            Some(span(format!("+{}", self.added), GOOD)),
            removed,
            Some(files),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
