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
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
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
    pub(super) fn outcome(&self, said_before: &str, report: Report, verdict: Verdict) -> Outcome {
        let in_place = report.changed.clone();
        let said = format!("{said_before}{}", describe_report(&report));
        let (good, summary, addition, changed) = match verdict {
            Verdict::NothingToMerge if self.charter.phase == Phase::Implementation => (
                true,
                "changed nothing",
                "It changed no file.".to_owned(),
                in_place,
            ),
            Verdict::NothingToMerge | Verdict::Returned(_) => {
                (true, "finished", String::new(), in_place)
            }
            Verdict::Merged { files, note } => (
                true,
                "merged",
                format!("Merged: {}. {note}", files.join(", ")),
                files,
            ),
            Verdict::Unmerged(reason) => (
                false,
                "not merged",
                format!("Not merged. {reason}"),
                Vec::new(),
            ),
            Verdict::Held(text) => (
                false,
                "held",
                format!("Not merged: it is held. {text}"),
                Vec::new(),
            ),
            Verdict::InPlace { note, good } => (
                good,
                "edited in place",
                format!("Any edits of its are in the user's files. {note}"),
                in_place,
            ),
        };
        let (status, summary) = match report.status {
            _ if self.shift.dismissed.is_cancelled() && changed.is_empty() => {
                (AgentStatus::Cancelled, "stopped")
            }
            AgentStatus::Completed => (
                if good {
                    AgentStatus::Completed
                } else {
                    AgentStatus::Failed
                },
                summary,
            ),
            AgentStatus::Failed => (AgentStatus::Failed, "failed"),
            AgentStatus::Cancelled | AgentStatus::Suspended => (AgentStatus::Cancelled, "stopped"),
        };
        Outcome {
            changed,
            ..Outcome::new(
                status,
                summary,
                format!("{said}\n\n{addition}").trim().to_owned(),
            )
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
        let [id, summary, result] = [id.as_str(), &summary, &self.text].map(escape_markup);
        format!(
            "<task-notification>\n<task-id>{id}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>\n<result>{result}</result>\n</task-notification>"
        )
    }
}
