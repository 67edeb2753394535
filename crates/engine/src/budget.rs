use std::sync::Mutex;

use consort_protocol::AgentId;
use tokio::sync::Notify;

use crate::{lock, store::Store};

/// Holds what a turn had spent each time that it met its budget, in a run numbered as the turn is.
const STREAM: &str = "#budget";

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
    pub spent: f64,
}

impl Budget {
    pub fn new(limit: f64) -> Self {
        Self {
            account: Mutex::new(Account {
                limit,
                spent: 0.0,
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
        self.spend(costs.filter_map(|cost| cost.parse::<f64>().ok()).sum());
        Ok(())
    }

    /// Spends, and notes it for [`Budget::carry_on_as`].
    pub fn spend_as(&self, store: &Store, owner: &AgentId, run: u32, cost: f64) {
        self.spend(cost);
        store.log.append(&stream_of(owner), run, cost.to_string());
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
