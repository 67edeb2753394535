//! One contestant's attempt at one task, from a clean copy to a status.

use std::{
    cell::RefCell,
    collections::HashMap,
    time::{Duration, Instant},
};

use consort::protocol::Usage;
use serde::{Deserialize, Serialize};

use crate::{
    Judging, Kind, StepError,
    agent::{Ending, Work},
    blocking,
    budget::{Budget, OUT_OF_MONEY, Reservation},
    context::RunContext,
    git::Entry,
    tail,
    tampering::{Expectations, PassingCheck},
    trial::{OUTPUT_BYTES, Trial},
    vet::RunTask,
};

/// What came of an attempt. Only `Passed` and `Failed` count toward a pass rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The check passed.
    Passed,
    /// The check failed.
    Failed,
    /// The task, the machine or the provider was at fault.
    Broken,
    /// The task has no check.
    Unchecked,
    /// The run was stopped, or out of money, before this had a result.
    #[default]
    Skipped,
}

impl Status {
    /// Its name in JSON and in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Broken => "broken",
            Self::Unchecked => "unchecked",
            Self::Skipped => "skipped",
        }
    }

    /// Whether the contestant had a fair chance, so that resuming does not repeat it.
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Passed | Self::Failed | Self::Unchecked)
    }
}

/// One of a report's `results`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    /// The task's id.
    pub id: String,
    /// Whether the status is `Passed`.
    pub passed: bool,
    /// What came of it.
    pub status: Status,
    /// The contestant's name.
    pub contestant: String,
    /// Which of the contestant's attempts at this task it is, from 1.
    pub repeat: u32,
    /// Why it has that status, unless it simply passed.
    pub reason: String,
    /// It is broken for a reason that may pass.
    pub outage: bool,
    /// USD, if known. Judges are not included.
    pub cost: Option<f64>,
    /// How long the contestant took, without set-up and check.
    pub seconds: f64,
    /// What consort's own agents used.
    pub usage: Option<Usage>,
    /// Their conversation.
    pub conversation_id: Option<String>,
    /// The end of what the contestant said or printed.
    pub answer: String,
    /// Its whole change. `None` if there is none to read, or it is over 8 MiB.
    pub patch: Option<String>,
    /// The paths whose edits were left out of the check, because they belong to the tests.
    pub ignored: Vec<String>,
    /// The end of what the check and the judges' commands printed.
    pub output: String,
    /// What the judges made of it.
    pub judging: Option<Judging>,
}

impl Attempt {
    /// USD, as far as prices are known.
    pub(crate) fn known_cost(&self) -> f64 {
        self.cost
            .or(self.usage.map(|usage| usage.known_cost))
            .unwrap_or_default()
    }

    fn end(&mut self, status: Status, reason: impl Into<String>) {
        self.status = status;
        self.passed = status == Status::Passed;
        self.reason = reason.into();
    }

    fn outage(&mut self, reason: String) {
        self.outage = true;
        self.end(Status::Broken, reason);
    }

    fn remark(&mut self, text: &str) {
        if !self.reason.is_empty() {
            self.reason += "; ";
        }
        self.reason += text;
    }
}

/// Makes attempts under the limits of one run.
pub(crate) struct AttemptRunner<'a> {
    pub context: &'a RunContext,
    pub budget: &'a Budget,
    /// What one attempt may spend.
    pub attempt_budget_usd: f64,
    pub timeout: Duration,
    /// The most that each command has said it cost.
    pub highest_costs: RefCell<HashMap<String, f64>>,
}

/// Sums that differ by less are the same but for rounding.
const ROUNDING_USD: f64 = 1e-9;

impl<'a> AttemptRunner<'a> {
    pub async fn attempt(
        &self,
        attempt: &mut Attempt,
        run_task: &RunTask<'_>,
        kind: &Kind,
        slot: usize,
    ) {
        match self.try_attempt(attempt, run_task, kind, slot).await {
            Ok(()) => {}
            // Ctrl-C reaches git too, which then fails.
            Err(StepError::Broken(reason)) if !self.context.cancel.is_cancelled() => {
                attempt.end(Status::Broken, reason.to_string());
            }
            Err(_) => attempt.end(Status::Skipped, "interrupted"),
        }
        attempt.reason = self.context.redact(&attempt.reason);
        tracing::debug!(
            task = attempt.id,
            repeat = attempt.repeat,
            slot,
            status = attempt.status.name(),
            outage = attempt.outage,
            seconds = attempt.seconds,
            "an attempt ended"
        );
    }

    /// Sets money aside for an attempt. `None` if too little is left.
    async fn reserve(&self, contestant: &str) -> Result<Option<Reservation<'a>>, StepError> {
        let known_cost = || self.highest_costs.borrow().get(contestant).copied();
        let reserving = self
            .budget
            .reserve(known_cost().unwrap_or(self.attempt_budget_usd));
        let reserved = self.context.cancel.run_until_cancelled(reserving).await;
        let Some(reservation) = reserved.ok_or(StepError::Interrupted)? else {
            return Ok(None);
        };
        // Nothing can hold a command to a sum, so it starts only if what it has been known to cost is left.
        if reservation.is_short && reservation.usd + ROUNDING_USD < known_cost().unwrap_or_default()
        {
            return Ok(None);
        }
        Ok(Some(reservation))
    }

    /// Copies the contestant's answer and cost into `attempt`, and charges the run for it.
    fn record_work(&self, attempt: &mut Attempt, kind: &Kind, work: &Work) {
        attempt.answer = tail(&self.context.redact(&work.answer), OUTPUT_BYTES).to_owned();
        attempt.cost = work.cost;
        attempt.usage = work.usage;
        attempt.conversation_id = work.conversation_id.clone();
        self.budget.spend(attempt.known_cost() + work.assumed_usd);
        if matches!(kind, Kind::Command(_)) {
            let mut highest_costs = self.highest_costs.borrow_mut();
            let highest = highest_costs.entry(attempt.contestant.clone()).or_default();
            *highest = highest.max(attempt.known_cost());
        }
    }

    async fn try_attempt(
        &self,
        attempt: &mut Attempt,
        run_task: &RunTask<'_>,
        kind: &Kind,
        slot: usize,
    ) -> Result<(), StepError> {
        let origin = run_task.origin.clone()?;
        let mut reservation = None;
        if matches!(kind, Kind::Agent { .. } | Kind::Command(_)) {
            reservation = self.reserve(&attempt.contestant).await?;
            if reservation.is_none() {
                attempt.end(Status::Skipped, OUT_OF_MONEY);
                return Ok(());
            }
        }
        let expectations = run_task.vetted(self.context, slot).await?;
        let trial = Trial::new(self.context, run_task.task.clone(), origin, slot).await?;
        let copy = trial.copy().await?;
        let checkout = copy.checkout.clone();
        let start = blocking(move || checkout.start()).await?;

        let began = Instant::now();
        let work = trial
            .work(kind, &copy, reservation.as_ref(), self.timeout)
            .await?;
        attempt.seconds = began.elapsed().as_millis() as f64 / 1000.0;
        self.record_work(attempt, kind, &work);
        match work.ending {
            Ending::Interrupted => return Err(StepError::Interrupted),
            Ending::OutOfMoney => {
                self.budget.close();
                attempt.end(Status::Skipped, OUT_OF_MONEY);
                return Ok(());
            }
            _ => drop(reservation),
        }

        let store = trial.store.repository.clone();
        let collect = move || {
            let end = copy.checkout.end(&start)?;
            drop(copy);
            Ok((
                store.entries(&start.tree, &end)?,
                store.patch(&start.tree, &end, &[])?,
            ))
        };
        let (change, patch) = blocking(collect).await?;
        attempt.patch = patch.map(|patch| self.context.redact_patch(&patch));
        decide(attempt, &trial, &expectations, &change).await?;
        if attempt.patch.is_none() {
            attempt.remark("its change is over 8 MiB, and is not kept");
        }
        match work.ending {
            Ending::Outage(why) if !attempt.passed => attempt.outage(why),
            Ending::Early(why) | Ending::Outage(why) => attempt.remark(&why),
            Ending::Done | Ending::OutOfMoney | Ending::Interrupted => {}
        }
        Ok(())
    }
}

/// Runs the task's commands on the change, and sets the attempt's status.
async fn decide(
    attempt: &mut Attempt,
    trial: &Trial<'_>,
    expectations: &Expectations,
    change: &[Entry],
) -> Result<(), StepError> {
    if !trial.task.judge_commands.is_empty() {
        let copy = trial.copy_with(change.to_vec()).await?;
        for command in &trial.task.judge_commands {
            let result = trial.check(&copy, command).await?;
            attempt.output += &format!(
                "`{command}` {}\n{}\n",
                result.ending(),
                tail(&result.output, OUTPUT_BYTES)
            );
        }
    }
    let Some(check) = &trial.task.check else {
        attempt.end(Status::Unchecked, "");
        return Ok(());
    };
    let (copy, ignored) = trial.stage(change).await?;
    let result = trial.check(&copy, check).await?;
    let objection = if result.passed() {
        expectations
            .objection(PassingCheck::new(trial, &copy, check, &result))
            .await?
    } else {
        None
    };
    drop(copy);
    attempt.ignored = ignored;
    attempt.output += tail(&result.output, OUTPUT_BYTES);
    if let Some(complaint) = result.missing_tool(check) {
        // It is the machine's fault only if the contestant's change had no part in it.
        let (untouched, _) = trial.stage(&[]).await?;
        let without_change = trial.check(&untouched, check).await?;
        if without_change.missing_tool(check).is_some() {
            return Err(StepError::broken(format!(
                "the check cannot run: {complaint}"
            )));
        }
    }
    match objection {
        Some(reason) => attempt.end(Status::Failed, reason),
        None if result.passed() => attempt.end(Status::Passed, ""),
        None => attempt.end(Status::Failed, format!("the check {}", result.ending())),
    }
    if !result.passed() && !attempt.ignored.is_empty() {
        let paths = attempt.ignored.join(", ");
        attempt.remark(&format!(
            "edits that were taken for tests' and left out (see `editable`): {paths:.300}"
        ));
    }
    Ok(())
}
