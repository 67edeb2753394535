//! What consort itself states under a turn, whatever the model said.

use consort_common::text::{count, one_line};
use consort_protocol::{ChangeReport, ChangeState, CheckReport, Finish, TurnStatus};
use consort_team::Work;

const MAX_NAMED_FILES: usize = 3;

const MOST_COMMANDS: usize = 4;
const COMMAND_WIDTH: usize = 120;
const DETAIL_WIDTH: usize = 300;
const DESCRIPTION_WIDTH: usize = 60;

/// One statement about a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Whether the user may have to act on it.
    pub is_warning: bool,
    /// A line, and any details on indented lines below it.
    pub text: String,
}

/// Which commands ran after the last edit, which changes touched tests, and which are not merged.
pub fn findings(finish: &Finish) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(checks) = &finish.checks {
        findings.extend(commands(checks));
    }
    for change in &finish.changes {
        if !change.test_changes.is_empty() {
            findings.push(test_changes(change));
        }
        if change.state != ChangeState::Merged {
            findings.push(unmerged(change));
        }
    }
    if finish.status == TurnStatus::Incomplete {
        findings.push(incomplete(finish));
    }
    findings
}

fn commands(checks: &[CheckReport]) -> Vec<Finding> {
    if checks.is_empty() {
        return vec![Finding {
            is_warning: true,
            text: "No command ran after the last edit.".to_owned(),
        }];
    }
    let (earlier, latest) = checks.split_at(checks.len().saturating_sub(MOST_COMMANDS));
    let mut findings = Vec::new();
    if !earlier.is_empty() {
        let failed = earlier.iter().filter(|check| !check.passed).count();
        findings.push(Finding {
            is_warning: failed > 0,
            text: format!(
                "After the last edit, {} ran before those below, and {failed} failed.",
                count(earlier.len(), "command")
            ),
        });
    }
    for check in latest {
        let command = one_line(&check.command, COMMAND_WIDTH);
        let verb = if check.passed { "passed" } else { "failed" };
        let mut text = format!("After the last edit, `{command}` {verb}");
        if !check.summary.is_empty() {
            text += &format!(" ({})", one_line(&check.summary, DETAIL_WIDTH));
        }
        findings.push(Finding {
            is_warning: !check.passed,
            text: text + ".",
        });
    }
    findings
}

fn test_changes(change: &ChangeReport) -> Finding {
    let mut text = format!("{} changed tests or the check:", change.agent_id);
    for entry in &change.test_changes {
        text += &format!("\n  {}", one_line(entry, DETAIL_WIDTH));
    }
    match &change.accepted {
        Some(reason) => text += &format!("\n  Accepted: {}", one_line(reason, DETAIL_WIDTH)),
        None => text += "\n  Nobody has accepted this.",
    }
    Finding {
        is_warning: true,
        text,
    }
}

fn unmerged(change: &ChangeReport) -> Finding {
    let label = match change.state {
        ChangeState::Held => "Held, and not merged",
        ChangeState::Dropped => "Left out",
        ChangeState::Unmerged | ChangeState::Merged => "Not merged",
    };
    let mut text = format!(
        "{label}: the change of {} to {}.",
        change.agent_id,
        some_files(&change.files)
    );
    if !change.detail.is_empty() {
        text += &format!(" {}", one_line(&change.detail, DETAIL_WIDTH));
    }
    let reference = &change.reference;
    if let Some(id) = reference.strip_prefix(consort_worktree::REFS) {
        text += &format!("\n  It is kept at {reference}.\n  To read it: consort work show {id}");
    }
    Finding {
        is_warning: change.state.is_outstanding(),
        text,
    }
}

fn incomplete(finish: &Finish) -> Finding {
    let outstanding = finish
        .changes
        .iter()
        .filter(|change| change.state.is_outstanding())
        .count();
    let text = if outstanding == 0 && consort_team::sweep::is_sweep(finish) {
        "The sweep is incomplete: an item is not done, or the command of --until has not passed."
            .to_owned()
    } else if outstanding == 0 {
        "The turn is incomplete: the check or the command of --until has not passed.".to_owned()
    } else {
        format!(
            "The turn is incomplete, with {} not merged. `consort work apply ID` applies one, unchecked.",
            count(outstanding, "change")
        )
    };
    Finding {
        is_warning: true,
        text,
    }
}

/// A row of a list of unmerged work: the id, the description and the files.
pub fn work_row(work: &Work) -> [String; 3] {
    let mut description = one_line(&work.description, DESCRIPTION_WIDTH);
    if work.running {
        description += " (running)";
    }
    [work.id.clone(), description, some_files(&work.files)]
}

/// The first few names, and how many more there are.
pub fn some_files(files: &[String]) -> String {
    let shown = files.len().min(MAX_NAMED_FILES);
    let names = one_line(&files[..shown].join(", "), usize::MAX);
    match files.len() - shown {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use consort_protocol::{AgentId, AgentOutput, Usage};
    use serde_json::{Value, json};

    use super::*;

    fn lines(status: TurnStatus, changes: Value, checks: Value) -> String {
        let finish = Finish {
            agent_id: AgentId::root(),
            conversation_id: String::new(),
            status,
            output: AgentOutput::error(""),
            usage: Usage::default(),
            total_cost: None,
            agents: Vec::new(),
            changes: serde_json::from_value(changes).unwrap(),
            checks: serde_json::from_value(checks).unwrap(),
        };
        let texts: Vec<_> = findings(&finish).into_iter().map(|it| it.text).collect();
        texts.join("\n")
    }

    #[test]
    fn only_a_turn_that_changed_files_says_that_nothing_ran() {
        assert_eq!(lines(TurnStatus::Completed, json!([]), json!(null)), "");
        assert_eq!(
            lines(TurnStatus::Completed, json!([]), json!([])),
            "No command ran after the last edit."
        );
    }

    #[test]
    fn later_commands_do_not_hide_an_earlier_failure() {
        let mut checks = vec![json!({ "command": "make test", "passed": false, "summary": "" })];
        checks.resize(5, json!({ "command": "ls", "passed": true, "summary": "" }));

        let text = lines(TurnStatus::Completed, json!([]), checks.into());

        assert_eq!(
            text.lines().next(),
            Some("After the last edit, 1 command ran before those below, and 1 failed.")
        );
    }

    #[test]
    fn test_changes_and_unmerged_work_are_listed() {
        let changes = json!([
            { "agentId": "worker-1", "state": "merged", "files": ["a"], "ref": "0f0f",
              "testChanges": ["removes test_old"], "accepted": "The feature\nis gone." },
            { "agentId": "worker-2", "state": "unmerged", "files": ["b", "c"],
              "ref": "refs/consort/12-worker-2", "detail": "It fails the check." },
        ]);
        let checks = json!([{ "command": "make", "passed": true, "summary": "3 tests passed" }]);

        assert_eq!(
            lines(TurnStatus::Incomplete, changes, checks),
            "After the last edit, `make` passed (3 tests passed).\n\
             worker-1 changed tests or the check:\n  removes test_old\n  Accepted: The feature is gone.\n\
             Not merged: the change of worker-2 to b, c. It fails the check.\n  \
             It is kept at refs/consort/12-worker-2.\n  To read it: consort work show 12-worker-2\n\
             The turn is incomplete, with 1 change not merged. `consort work apply ID` applies one, unchecked."
        );
    }
}
