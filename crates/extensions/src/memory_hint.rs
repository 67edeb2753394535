//! Where to keep what the user wants remembered.

use std::sync::Arc;

use async_trait::async_trait;
use consort_config::memory;
use consort_engine::Extension;
use consort_protocol::{Error, Prompt};

use crate::Host;

const WORDS: [&str; 3] = ["remember", "memorize", "memorise"];

/// Names the instruction files to a lead whose prompt speaks of remembering. No other request pays for the words, and
/// the lead judges whether anything is meant to last. Its edit is shown and permitted like any other.
pub struct MemoryHint(pub Arc<dyn Host>);

impl MemoryHint {
    fn hint_for(&self, text: &str) -> Option<String> {
        let mut words = text.split(|c: char| !c.is_alphabetic());
        let is_asked = words.any(|word| WORDS.iter().any(|it| word.eq_ignore_ascii_case(it)));
        let files_are_replaced = self.0.given_files().knowledge_files.is_some();
        if !is_asked || files_are_replaced {
            return None;
        }
        let config = self.0.config();
        let project = memory::project_file(config.root());
        Some(format!(
            "If the user wants something kept for later conversations, add one line to {}, or to {} if it holds in all \
             their projects. Say what you wrote.",
            project.file_name().unwrap_or_default().display(),
            memory::user_file(config.folders()).display()
        ))
    }
}

#[async_trait]
impl Extension for MemoryHint {
    async fn before_prompt(&self, prompt: &Prompt) -> Result<Option<String>, Error> {
        Ok(self.hint_for(&prompt.text))
    }

    fn before_steering(&self, text: &str) -> Option<String> {
        self.hint_for(text)
    }
}
