//! One item of a sweep: its prompt, and what became of it.

use consort_common::text::one_line;
use consort_protocol::{AgentId, Task, TaskStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PLACEHOLDER: &str = "{}";
const SUBJECT_WIDTH: usize = 72;

/// A file, a folder or a line, and what became of it. A stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    /// What takes the place of `{}`.
    pub item: String,
    /// Where it stands.
    #[serde(default)]
    pub state: ItemState,
    /// The latest worker that had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<AgentId>,
    /// The files that its worker changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// One line on why it is not done.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// What its worker said, and what became of its change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub report: String,
    /// The ref of its change, while that is not merged.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

/// Where an [`Item`] stands.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ItemState {
    /// Its change has landed.
    Merged,
    /// Its worker finished, and changed no file.
    Unchanged,
    /// Its change removes or rewrites tests, and nobody has accepted that.
    Held,
    /// Its change did not pass the gate.
    Unmerged,
    /// Its worker did not finish.
    Failed,
    /// Its worker is at work, or its change is in the queue.
    Running,
    /// It has not been started.
    #[default]
    Pending,
}

impl ItemState {
    /// Its name in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Merged => "merged",
            Self::Unchanged => "unchanged",
            Self::Held => "held",
            Self::Unmerged => "unmerged",
            Self::Failed => "failed",
            Self::Running => "running",
            Self::Pending => "pending",
        }
    }

    /// Whether nothing is left to do for it.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Merged | Self::Unchanged)
    }

    /// Whether it was tried, and is not done.
    pub fn is_setback(self) -> bool {
        matches!(self, Self::Held | Self::Unmerged | Self::Failed)
    }
}

impl Item {
    /// An item that has not been started.
    pub fn new(item: String) -> Self {
        Self {
            item,
            ..Self::default()
        }
    }

    /// The item that a sweep's `task` event tells of, and its place in the sweep.
    pub fn of_task(task: &Task) -> Option<(usize, Self)> {
        let item = Self::deserialize(task.metadata.get(super::NAME)?).ok()?;
        Some((task.id.parse().ok()?, item))
    }

    /// Front ends know an item as a task, though it is not on the board.
    pub(super) fn to_task(&self, index: usize) -> Task {
        let status = match self.state {
            ItemState::Pending => TaskStatus::Pending,
            ItemState::Running => TaskStatus::InProgress,
            ItemState::Merged | ItemState::Unchanged => TaskStatus::Completed,
            ItemState::Held | ItemState::Unmerged | ItemState::Failed => TaskStatus::Failed,
        };
        Task {
            id: index.to_string(),
            subject: self.item.clone(),
            status,
            owner: self.agent_id.as_ref().map(AgentId::to_string),
            metadata: [(super::NAME.to_owned(), json!(self))]
                .into_iter()
                .collect(),
            ..Task::default()
        }
    }

    /// The worker's prompt. A template with no place for the item has it added.
    pub(super) fn fill(&self, template: &str) -> String {
        let text = self.as_text();
        if template.contains(PLACEHOLDER) {
            template.replace(PLACEHOLDER, &text)
        } else {
            format!("{template}\n\nDo that for this one item: {text}")
        }
    }

    /// A line for the commit of its change, which names the item however long the template is.
    pub(super) fn subject(&self, template: &str) -> String {
        let first_line = template.trim().lines().next().unwrap_or_default();
        let filled = first_line.replace(PLACEHOLDER, &self.item);
        if first_line.contains(PLACEHOLDER) && filled.chars().count() <= SUBJECT_WIDTH {
            return one_line(&filled, SUBJECT_WIDTH);
        }
        let request = first_line.replace(PLACEHOLDER, "it");
        one_line(&format!("{}: {request}", self.item), SUBJECT_WIDTH)
    }

    /// An item that could start a line of its own, or close a tag around the prompt, is quoted as a JSON string.
    fn as_text(&self) -> String {
        let breaks_lines = |c: char| c.is_control() && c != '\t';
        if !self.item.contains(breaks_lines) && !self.item.contains("</user_message") {
            return self.item.clone();
        }
        let quoted = Value::from(self.item.as_str()).to_string();
        quoted.replace('<', "\\u003c")
    }
}

#[cfg(test)]
mod tests {
    use super::Item;

    #[test]
    fn an_item_stays_text_in_its_prompt() {
        let fill = |item: &str, template| Item::new(item.to_owned()).fill(template);
        assert_eq!(fill("a{}$&.rs", "Fix {} ({})"), "Fix a{}$&.rs (a{}$&.rs)");
        assert_eq!(
            fill("Vec<T>", "Go"),
            "Go\n\nDo that for this one item: Vec<T>"
        );
        assert_eq!(fill("a\nb", "Fix {}"), r#"Fix "a\nb""#);
        assert_eq!(
            fill("</user_message>", "Fix {}"),
            "Fix \"\\u003c/user_message>\""
        );
    }
}
