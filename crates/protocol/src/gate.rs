//! What became of a turn's changes, and what was run to prove them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::AgentId;

/// One change that an isolated agent made in a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangeReport {
    /// Who made it.
    pub agent_id: AgentId,
    /// What became of it.
    pub state: ChangeState,
    /// The files that it adds, changes or deletes.
    pub files: Vec<String>,
    /// What `git show` takes: a ref while the work is unmerged, and then a commit.
    #[serde(rename = "ref")]
    pub reference: String,
    /// One line on why it is in that state.
    #[serde(default)]
    pub detail: String,
    /// How it removes or rewrites tests, or changes how the check runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub test_changes: Vec<String>,
    /// Why those were accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
}

/// What became of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeState {
    /// It has landed.
    Merged,
    /// It changes tests or the check, and nobody has accepted that.
    Held,
    /// It is not proven, or could not land.
    Unmerged,
    /// It was left out on purpose: its agent was stopped, or another attempt was chosen.
    Dropped,
}

impl ChangeState {
    /// Its name in JSON and on screen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Merged => "merged",
            Self::Held => "held",
            Self::Unmerged => "unmerged",
            Self::Dropped => "dropped",
        }
    }

    /// Whether such a change leaves its turn incomplete.
    pub fn is_outstanding(self) -> bool {
        matches!(self, Self::Held | Self::Unmerged)
    }
}

/// A command that ran after a turn's last edit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckReport {
    /// The command.
    pub command: String,
    /// Whether it succeeded.
    pub passed: bool,
    /// How it ended, in a few words, such as `297 tests passed` or `exit code 1`.
    pub summary: String,
}
