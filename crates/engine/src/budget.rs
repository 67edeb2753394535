use std::sync::Mutex;

use consort_protocol::AgentId;
use tokio::sync::Notify;

use crate::{lock, store::Store};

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
    /// The part of `spent` that is no known cost.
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

    /// Takes up the account of an interrupted turn. Carrying on from a stop at the budget allows that much again.
    pub async fn carry_on(&self, store: &Store, turn: u32) -> Result<(), consort_journal::Error> {
        self.spend(store.log.cost_since(AgentId::root().as_str(), turn).await?);
        if let Some(run) = store.log.run(ASSUMED_STREAM, Some(turn)).await? {
            self.assume(
                run.records
                    .iter()
                    .filter_map(|sum| sum.parse::<f64>().ok())
                    .sum(),
            );
        }
        let stops = store.log.run(STREAM, Some(turn)).await?;
        self.raise(
            stops
                .and_then(|run| run.records.last()?.parse().ok())
                .unwrap_or(0.0),
        );
        Ok(())
    }

    /// Takes up the account of an agent's interrupted run.
    pub async fn carry_on_as(
        &self,
        store: &Store,
        owner: &AgentId,
        run: u32,
    ) -> Result<(), consort_journal::Error> {
        let costs = store
            .log
            .run(&stream_of(owner), Some(run))
            .await?
            .into_iter()
            .flat_map(|run| run.records);
        for record in costs {
            let (cost, assumed) = record.split_once(' ').unwrap_or((&record, ""));
            self.spend(cost.parse().unwrap_or_default());
            self.assume(assumed.parse().unwrap_or_default());
        }
        Ok(())
    }

    /// Spends a known `cost` and an `assumed` one, and notes them for [`Budget::carry_on_as`].
    pub fn spend_as(&self, store: &Store, owner: &AgentId, run: u32, cost: f64, assumed: f64) {
        self.spend(cost);
        self.assume(assumed);
        let record = if assumed > 0.0 {
            format!("{cost} {assumed}")
        } else {
            cost.to_string()
        };
        store.log.append(&stream_of(owner), run, record);
    }

    /// Counts a sum in place of an unknown cost, and notes it for [`Budget::carry_on`].
    pub fn assume_in_turn(&self, store: &Store, turn: u32, assumed: f64) {
        if assumed > 0.0 {
            self.assume(assumed);
            store.log.append(ASSUMED_STREAM, turn, assumed.to_string());
        }
    }

    fn assume(&self, assumed: f64) {
        let mut account = lock(&self.account);
        account.spent += assumed;
        account.assumed += assumed;
    }

    pub fn spend(&self, cost: f64) {
        lock(&self.account).spent += cost;
    }

    pub fn limit(&self) -> f64 {
        lock(&self.account).limit
    }

    pub fn raise(&self, by: f64) {
        lock(&self.account).limit += by;
    }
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

    /// Notes it for [`Budget::carry_on`].
    pub fn remember(&self, store: &Store, turn: u32) {
        store.log.append(STREAM, turn, self.spent.to_string());
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut account = lock(&self.budget.account);
        account.reservations -= 1;
        account.reserved = if account.reservations == 0 {
            0.0
        } else {
            account.reserved - self.amount
        };
        self.budget.settled.notify_waiters();
    }
}
