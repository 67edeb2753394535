//! Spending limits of a turn and of single agents, and what the journal keeps so that they survive a resume.

use std::sync::Mutex;

use consort_journal::Log;
use consort_protocol::AgentId;
use tokio::sync::Notify;

use crate::{StoreError, lock};

/// Holds what a turn had spent each time that it met its budget, in a run numbered as the turn is.
const STREAM: &str = "#budget";

/// Holds what was counted for each call of unknown cost, in a run numbered as the turn is.
const ASSUMED_STREAM: &str = "#budget-assumed";

/// Holds the cost of each call that an agent's own budget has paid, in a run numbered as the agent's is.
fn stream_of(owner: &AgentId) -> String {
    format!("{STREAM}:{owner}")
}

/// The money of one turn or one agent. A call's worst cost is set aside before it is made, so parallel calls cannot
/// overshoot.
pub(crate) struct Budget {
    account: Mutex<Account>,
    settled: Notify,
}

struct Account {
    limit: f64,
    spent: f64,
    /// The part of `spent` that was assumed for calls of unknown cost.
    assumed: f64,
    reserved: f64,
    reservations: usize,
}

/// Money set aside for one call, until this is dropped.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    pub amount: f64,
}

/// The budget cannot pay for another call.
pub(crate) struct Exhausted {
    pub limit: f64,
    spent: f64,
    assumed: f64,
}

impl Budget {
    pub fn new(limit: f64) -> Self {
        Self {
            account: Mutex::new(Account {
                limit,
                spent: 0.0,
                assumed: 0.0,
                reserved: 0.0,
                reservations: 0,
            }),
            settled: Notify::new(),
        }
    }

    /// Sets aside `worst`, waiting for calls in flight if need be. A call that is alone may get less, down to `least`.
    pub async fn reserve(&self, least: f64, worst: f64) -> Result<Reservation<'_>, Exhausted> {
        loop {
            let settled = self.settled.notified();
            {
                let mut account = lock(&self.account);
                let free = account.limit - account.spent - account.reserved;
                if account.reservations == 0 && (free < least || free <= 0.0) {
                    return Err(Exhausted {
                        limit: account.limit,
                        spent: account.spent,
                        assumed: account.assumed,
                    });
                }
                if account.reservations == 0 || free >= worst {
                    let amount = worst.min(free);
                    account.reserved += amount;
                    account.reservations += 1;
                    return Ok(Reservation {
                        budget: self,
                        amount,
                    });
                }
            }
            settled.await;
        }
    }

    /// Restores what an interrupted turn has spent. A turn that stopped at its budget may spend that much again.
    pub async fn restore_turn(&self, log: &Log, turn: u32) -> Result<(), StoreError> {
        self.spend(log.cost_since(AgentId::root().as_str(), turn).await?);
        for sum in records(log, ASSUMED_STREAM, turn).await? {
            self.assume(sum.parse().unwrap_or_default());
        }
        if let Some(spent_at_stop) = records(log, STREAM, turn).await?.last() {
            self.raise(spent_at_stop.parse().unwrap_or_default());
        }
        Ok(())
    }

    /// Restores what an agent's interrupted run has spent.
    pub async fn restore_agent(
        &self,
        log: &Log,
        owner: &AgentId,
        run: u32,
    ) -> Result<(), StoreError> {
        for record in records(log, &stream_of(owner), run).await? {
            let (cost, assumed) = record.split_once(' ').unwrap_or((&record, ""));
            self.spend(cost.parse().unwrap_or_default());
            self.assume(assumed.parse().unwrap_or_default());
        }
        Ok(())
    }

    /// Spends a known `cost` and an `assumed` one, and notes them for [`Budget::restore_agent`].
    pub fn charge_agent(&self, log: &Log, owner: &AgentId, run: u32, cost: f64, assumed: f64) {
        self.spend(cost);
        self.assume(assumed);
        let record = if assumed > 0.0 {
            format!("{cost} {assumed}")
        } else {
            cost.to_string()
        };
        log.append(&stream_of(owner), run, record);
    }

    /// Spends a known `cost` and an `assumed` one. [`Budget::restore_turn`] finds the first among the journal's charges,
    /// so only the second is noted here.
    pub fn charge_turn(&self, log: &Log, turn: u32, cost: f64, assumed: f64) {
        if assumed > 0.0 {
            self.assume(assumed);
            log.append(ASSUMED_STREAM, turn, assumed.to_string());
        }
        self.spend(cost);
    }

    fn assume(&self, assumed: f64) {
        let mut account = lock(&self.account);
        account.spent += assumed;
        account.assumed += assumed;
    }

    fn spend(&self, cost: f64) {
        lock(&self.account).spent += cost;
    }

    /// Whether this sum could be set aside now.
    pub fn covers(&self, sum: f64) -> bool {
        let account = lock(&self.account);
        account.limit - account.spent - account.reserved >= sum
    }

    pub fn limit(&self) -> f64 {
        lock(&self.account).limit
    }

    pub fn raise(&self, by: f64) {
        lock(&self.account).limit += by;
    }
}

async fn records(log: &Log, stream: &str, run: u32) -> Result<Vec<String>, StoreError> {
    let run = log.run(stream, Some(run)).await?;
    Ok(run.map(|run| run.records).unwrap_or_default())
}

impl Exhausted {
    /// Such as `spent $0.5000`. An assumed sum is never called spent.
    pub fn use_so_far(&self) -> String {
        let Self { spent, assumed, .. } = self;
        if *assumed > 0.0 {
            format!(
                "been counted ${spent:.4}, of which ${assumed:.4} is assumed for calls of unknown cost"
            )
        } else {
            format!("spent ${spent:.4}")
        }
    }

    /// Journals the stop for [`Budget::restore_turn`].
    pub fn journal(&self, log: &Log, turn: u32) {
        log.append(STREAM, turn, self.spent.to_string());
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut account = lock(&self.budget.account);
        account.reservations -= 1;
        // Starting again from zero keeps rounding errors from adding up.
        account.reserved = if account.reservations == 0 {
            0.0
        } else {
            account.reserved - self.amount
        };
        self.budget.settled.notify_waiters();
    }
}
