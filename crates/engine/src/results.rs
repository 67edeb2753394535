//! What extensions added to a finished turn's result. To carry such a turn on runs nothing and gives the same result
//! again, so an incomplete turn must not then pass for completed.

use consort_journal::Log;
use consort_protocol::{ChangeReport, CheckReport, Finish, TurnStatus};
use serde::{Deserialize, Serialize};

/// No agent's id starts with `#`. The stream has a run for each turn.
const STREAM: &str = "#results";

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Results {
    status: TurnStatus,
    changes: Vec<ChangeReport>,
    checks: Option<Vec<CheckReport>>,
}

pub(crate) fn store(log: &Log, turn: u32, finish: &Finish) {
    let has_none = finish.changes.is_empty() && finish.checks.is_none();
    if has_none && finish.status == TurnStatus::Completed {
        return;
    }
    let results = Results {
        status: finish.status,
        changes: finish.changes.clone(),
        checks: finish.checks.clone(),
    };
    log.append(STREAM, turn, serde_json::json!(results).to_string());
}

/// Puts the turn's stored results in `finish`, and says whether it had any.
pub(crate) async fn recall(log: &Log, turn: u32, finish: &mut Finish) -> bool {
    let Ok(Some(mut run)) = log.run(STREAM, Some(turn)).await else {
        return false;
    };
    let record = run.records.pop().unwrap_or_default();
    let Ok(results) = serde_json::from_str::<Results>(&record) else {
        return false;
    };
    finish.status = results.status;
    finish.changes = results.changes;
    finish.checks = results.checks;
    true
}
