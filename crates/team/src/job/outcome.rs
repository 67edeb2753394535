//! How a job ended, in words for the coordinator.

use consort_common::text::escape_markup;
use consort_engine::Report;
use consort_protocol::{AgentId, AgentStatus, Phase};
use consort_tools::describe_report;
use serde::{Deserialize, Serialize};

use super::Job;

/// How a job ended.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub status: AgentStatus,
    /// What the worker said, and what became of its change.
    pub text: String,
    /// One line.
    pub summary: String,
    /// The user's files that it changed.
    pub changed: Vec<String>,
    /// Whether the worker came to its end, whatever became of its change.
    #[serde(default)]
    pub has_worker_finished: bool,
}

/// What became of a worker's edits after one round. A stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RoundResult {
    NothingToMerge,
    Merged {
        files: Vec<String>,
        note: String,
    },
    /// The worker's next prompt.
    Returned(String),
    Unmerged(String),
    /// It changes the tests, and waits for a review.
    Held(String),
    /// Work in the user's files themselves, and whether the check is content with it.
    InPlace {
        note: String,
        good: bool,
    },
}

impl Job<'_> {
    pub(super) fn outcome(
        &self,
        said_before: &str,
        report: Report,
        verdict: RoundResult,
    ) -> Outcome {
        let said = format!("{said_before}{}", describe_report(&report));
        let text = format!("{said}\n\n{}", self.describe(&verdict));
        let (mut status, mut summary) = match report.status {
            AgentStatus::Completed => self.conclude(&verdict),
            AgentStatus::Failed => (AgentStatus::Failed, "failed"),
            AgentStatus::Cancelled | AgentStatus::Suspended => (AgentStatus::Cancelled, "stopped"),
        };
        let changed = match verdict {
            RoundResult::Merged { files, .. } => files,
            RoundResult::Unmerged(_) | RoundResult::Held(_) => Vec::new(),
            RoundResult::NothingToMerge
            | RoundResult::Returned(_)
            | RoundResult::InPlace { .. } => report.changed,
        };
        if self.member.dismissed.is_cancelled() && changed.is_empty() {
            status = AgentStatus::Cancelled;
            summary = "stopped";
        }
        Outcome {
            changed,
            has_worker_finished: report.status == AgentStatus::Completed,
            ..Outcome::new(status, summary, text.trim().to_owned())
        }
    }

    /// The status and summary of a job whose worker has finished.
    fn conclude(&self, verdict: &RoundResult) -> (AgentStatus, &'static str) {
        match verdict {
            RoundResult::NothingToMerge if self.spec.phase == Phase::Implementation => {
                (AgentStatus::Completed, "changed nothing")
            }
            RoundResult::NothingToMerge | RoundResult::Returned(_) => {
                (AgentStatus::Completed, "finished")
            }
            RoundResult::Merged { .. } => (AgentStatus::Completed, "merged"),
            RoundResult::Unmerged(_) => (AgentStatus::Failed, "not merged"),
            RoundResult::Held(_) => (AgentStatus::Failed, "held"),
            RoundResult::InPlace { good: true, .. } => (AgentStatus::Completed, "edited in place"),
            RoundResult::InPlace { good: false, .. } => (AgentStatus::Failed, "edited in place"),
        }
    }

    /// What to add to the worker's own report.
    fn describe(&self, verdict: &RoundResult) -> String {
        match verdict {
            RoundResult::NothingToMerge if self.spec.phase == Phase::Implementation => {
                "It changed no file.".to_owned()
            }
            RoundResult::NothingToMerge | RoundResult::Returned(_) => String::new(),
            RoundResult::Merged { files, note } => format!("Merged: {}. {note}", files.join(", ")),
            RoundResult::Unmerged(reason) => format!("Not merged. {reason}"),
            RoundResult::Held(text) => format!("Not merged: it is held. {text}"),
            RoundResult::InPlace { note, .. } => {
                format!("Any edits of its are in the user's files. {note}")
            }
        }
    }
}

impl Outcome {
    pub fn new(status: AgentStatus, summary: &str, text: String) -> Self {
        Self {
            status,
            text,
            summary: summary.to_owned(),
            changed: Vec::new(),
            has_worker_finished: false,
        }
    }

    /// The message by which a background worker reports.
    pub fn notification(&self, id: &AgentId, description: &str) -> String {
        let status = match self.status {
            AgentStatus::Completed => "completed",
            AgentStatus::Failed => "failed",
            AgentStatus::Cancelled | AgentStatus::Suspended => "stopped",
        };
        let summary = format!(
            "{}: {}",
            description.split_whitespace().collect::<Vec<_>>().join(" "),
            self.summary
        );
        let id = escape_markup(id.as_str());
        let summary = escape_markup(&summary);
        let result = escape_markup(&self.text);
        format!(
            "<task-notification>\n<task-id>{id}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>\n<result>{result}</result>\n</task-notification>"
        )
    }
}
