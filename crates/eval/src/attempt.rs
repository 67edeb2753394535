//! One contestant's go at one task, from a clean copy to a status.

use std::{
    cell::RefCell,
    collections::HashMap,
    time::{Duration, Instant},
};

use consort::protocol::Usage;
use serde::{Deserialize, Serialize};

use crate::{
    Judging, Kind, Stop,
    agent::Ending,
    blocking,
    budget::Budget,
    git::Entry,
    lab::Lab,
    rigging::{Pass, Standard},
    tail,
    trial::{OUTPUT_BYTES, Trial},
    vet::Subject,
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

    /// Whether the contestant had its fair go, so that resuming does not repeat it.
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
        (self.status, self.passed, self.reason) = (status, status == Status::Passed, reason.into());
    }

    fn outage(&mut self, reason: String) {
        self.outage = true;
        self.end(Status::Broken, reason);
    }

    fn remark(&mut self, text: &str) {
        self.reason += if self.reason.is_empty() { "" } else { "; " };
        self.reason += text;
    }
}

/// What every attempt of a run is held to.
pub(crate) struct Terms<'a> {
    pub lab: &'a Lab,
    pub budget: &'a Budget,
    pub usd: f64,
    pub timeout: Duration,
    /// The most that each command has said it cost.
    pub dearest: RefCell<HashMap<String, f64>>,
}

/// Sums that differ by less are the same but for rounding.
const ROUNDING_USD: f64 = 1e-9;

const OUT_OF_MONEY: &str = "the run reached --max-budget-usd";

impl Terms<'_> {
    pub async fn attempt(
        &self,
        attempt: &mut Attempt,
        subject: &Subject<'_>,
        kind: &Kind,
        slot: usize,
    ) {
        match self.see_through(attempt, subject, kind, slot).await {
            Ok(()) => {}
            // Ctrl-C reaches git too, which then fails.
            Err(Stop::Broken(reason)) if !self.lab.cancel.is_cancelled() => {
                attempt.end(Status::Broken, reason)
            }
            Err(_) => attempt.end(Status::Skipped, "interrupted"),
        }
        attempt.reason = self.lab.redact(&attempt.reason);
    }

    async fn see_through(
        &self,
        attempt: &mut Attempt,
        subject: &Subject<'_>,
        kind: &Kind,
        slot: usize,
    ) -> Result<(), Stop> {
        let origin = subject.origin.clone()?;
        let mut grant = None;
        if matches!(kind, Kind::Agent { .. } | Kind::Command(_)) {
            // Nothing can hold a command to a sum, so it starts only if what it has been known to cost is left.
            let known = || self.dearest.borrow().get(&attempt.contestant).copied();
            let reserved = self
                .lab
                .cancel
                .run_until_cancelled(self.budget.reserve(known().unwrap_or(self.usd)))
                .await;
            grant = reserved.ok_or(Stop::Interrupted)?;
            grant.take_if(|grant| {
                grant.is_short && grant.usd + ROUNDING_USD < known().unwrap_or_default()
            });
            if grant.is_none() {
                attempt.end(Status::Skipped, OUT_OF_MONEY);
                return Ok(());
            }
        }
        let standard = subject.vetted(self.lab, slot).await?;
        let trial = Trial::new(self.lab, subject.task.clone(), origin, slot).await?;
        let copy = trial.copy().await?;
        let checkout = copy.checkout.clone();
        let start = blocking(move || checkout.start()).await?;

        let began = Instant::now();
        let work = trial
            .work(kind, &copy, grant.as_ref(), self.timeout)
            .await?;
        attempt.seconds = began.elapsed().as_millis() as f64 / 1000.0;
        attempt.answer = tail(&self.lab.redact(&work.answer), OUTPUT_BYTES).to_owned();
        (attempt.cost, attempt.usage, attempt.conversation_id) =
            (work.cost, work.usage, work.conversation_id);
        self.budget.spend(attempt.known_cost());
        if matches!(kind, Kind::Command(_)) {
            let mut dearest = self.dearest.borrow_mut();
            let most = dearest.entry(attempt.contestant.clone()).or_default();
            *most = most.max(attempt.known_cost());
        }
        match work.ending {
            Ending::Interrupted => return Err(Stop::Interrupted),
            Ending::OutOfMoney => {
                self.budget.close();
                attempt.end(Status::Skipped, OUT_OF_MONEY);
                return Ok(());
            }
            _ => drop(grant),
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
        attempt.patch = patch.map(|patch| self.lab.redact_patch(&patch));
        decide(attempt, &trial, &standard, &change).await?;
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

async fn decide(
    attempt: &mut Attempt,
    trial: &Trial<'_>,
    standard: &Standard,
    change: &[Entry],
) -> Result<(), Stop> {
    if !trial.task.judge_commands.is_empty() {
        let copy = trial.copy_with(change.to_vec()).await?;
        for command in &trial.task.judge_commands {
            let ran = trial.check(&copy, command).await?;
            attempt.output += &format!(
                "`{command}` {}\n{}\n",
                ran.ending(),
                tail(&ran.output, OUTPUT_BYTES)
            );
        }
    }
    let Some(check) = &trial.task.check else {
        attempt.end(Status::Unchecked, "");
        return Ok(());
    };
    let (copy, ignored) = trial.stage(change).await?;
    let ran = trial.check(&copy, check).await?;
    let objection = if ran.passed() {
        standard
            .objection(Pass::new(trial, &copy, check, &ran))
            .await?
    } else {
        None
    };
    drop(copy);
    attempt.ignored = ignored;
    attempt.output += tail(&ran.output, OUTPUT_BYTES);
    if let Some(complaint) = ran.missing_tool(check) {
        // It is the machine's fault only if the contestant's change had no part in it.
        let (untouched, _) = trial.stage(&[]).await?;
        if trial
            .check(&untouched, check)
            .await?
            .missing_tool(check)
            .is_some()
        {
            return Err(Stop::Broken(format!("the check cannot run: {complaint}")));
        }
    }
    match objection {
        Some(reason) => attempt.end(Status::Failed, reason),
        None if ran.passed() => attempt.end(Status::Passed, ""),
        None => attempt.end(Status::Failed, format!("the check {}", ran.ending())),
    }
    if !ran.passed() && !attempt.ignored.is_empty() {
        let paths = attempt.ignored.join(", ");
        attempt.remark(&format!(
            "edits that were taken for tests' and left out (see `editable`): {paths:.300}"
        ));
    }
    Ok(())
}
