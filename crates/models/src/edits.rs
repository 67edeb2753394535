//! The way of editing files that a model has been trained on.

use crate::{Model, Protocol, family::Family};

/// A way to edit files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditStyle {
    /// By giving an old and a new text, or a whole file.
    Replace,
    /// By a patch in OpenAI's format.
    Patch,
}

impl Model {
    /// How its maker's own agent has it edit.
    pub fn edit_style(&self) -> EditStyle {
        match self.family {
            Family::Gpt((5.., _)) => EditStyle::Patch,
            _ => EditStyle::Replace,
        }
    }

    /// Whether it can write a tool's input as plain text. OpenAI calls those custom tools.
    pub(crate) fn takes_free_form_tools(&self) -> bool {
        self.protocol == Protocol::Responses && matches!(self.family, Family::Gpt((5.., _)))
    }
}
