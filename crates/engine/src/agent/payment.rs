//! Keeps model calls within the turn's limits: requests in flight, budgets, and the user's consent to pass a limit.

use consort_models::{ASSUMED_PRICE, CHATGPT_USAGE_URL, Model};
use consort_protocol::{TurnStatus, Usage};

use super::{AgentScope, RunError};
use crate::{
    approvals::Approval,
    budget::{Exhausted, Reservation},
    record::Record,
};

/// Near the end of the budget a call gets a lower output limit, but never one too low to be of use.
const LEAST_OUTPUT_TOKENS: u64 = 2048;

/// Money set aside for one call, in every budget that binds its agent.
struct Allowance<'a> {
    _reservations: Vec<Reservation<'a>>,
    /// The output limit that the money covers.
    max_output: u64,
}

/// A limit of the turn that the user may raise.
#[derive(Clone, Copy)]
enum Limit {
    Steps,
    /// The budget, which was this sum when it ran out.
    Budget(f64),
}

/// What becomes of a call that the turn's budget cannot pay for.
#[derive(Clone, Copy)]
enum WhenSpent {
    /// The user may raise the budget. If they do not, the turn halts.
    Ask,
    /// Only the call fails.
    Fail,
}

impl AgentScope {
    /// Makes a model call within the turn's limits, and counts its cost. `call` is given the output limit `cap`, or a
    /// lower one if the budget cannot cover that.
    pub async fn pay_for<T, Call: Future<Output = (Usage, T)>>(
        &self,
        model: &Model,
        input_tokens: u64,
        cap: u64,
        call: impl FnOnce(u64) -> Call,
    ) -> Result<T, RunError> {
        let paying = async {
            self.ask_if_free_when_short(model, input_tokens, cap).await;
            self.warn_of_missing_price(model);
            self.warn_of_plan(model);
            let mut timer = self.time_request(model.name());
            let paused = self.handle.pause_idle_timer();
            let _slot = self.turn.request_slots.acquire().await;
            let allowance = self
                .reserve(model, input_tokens, cap, WhenSpent::Ask)
                .await?;
            drop(paused);
            self.check_not_stopped()?;

            timer.sent();
            self.journal(&Record::Asked);
            self.turn.flush().await.map_err(|_| RunError::Stopped)?;
            self.handle.set_activity("waiting for the model");
            let (usage, value) = call(allowance.max_output).await;
            timer.answered(usage);
            // The timer ends before the slot is free, or a trace could show the next call begin before this one's end.
            drop(timer);
            if self.ask_if_free(model, &usage).await {
                self.warn_of_missing_price(model);
            }
            self.charge(model, usage, input_tokens);
            Ok(value)
        };
        self.until_stopped(paying).await?
    }

    /// As [`pay_for`](Self::pay_for), for a side question: it journals only the cost, and never holds up the turn.
    pub(super) async fn pay_aside<T, Call: Future<Output = (Usage, T)>>(
        &self,
        model: &Model,
        input_tokens: u64,
        cap: u64,
        call: impl FnOnce(u64) -> Call,
    ) -> Result<(Usage, T), RunError> {
        self.ask_if_free_when_short(model, input_tokens, cap).await;
        let allowance = self
            .reserve(model, input_tokens, cap, WhenSpent::Fail)
            .await?;
        let (usage, value) = call(allowance.max_output).await;
        self.ask_if_free(model, &usage).await;
        if usage.requests > 0 {
            let assumed = self.assumed_cost(model, &usage, input_tokens);
            self.turn.charge_aside(model.name(), usage, assumed);
        }
        Ok((usage, value))
    }

    /// A first request waits to learn whether its model is free only if the budget would otherwise hold it back.
    async fn ask_if_free_when_short(&self, model: &Model, input_tokens: u64, cap: u64) {
        let models = &self.shared().models;
        if !self.has_chosen_budget() || !models.may_prove_free(model) {
            return;
        }
        let worst = self.worst_cost(model, input_tokens, cap);
        let own_budgets_cover = self.handle.budgets().all(|(_, it)| it.covers(worst));
        if !own_budgets_cover || !self.turn.budget.covers(worst) {
            models.ask_if_free(model).await;
        }
    }

    /// Learns whether a call that has been made was free, if a budget needs to know. Returns whether it had to ask.
    async fn ask_if_free(&self, model: &Model, usage: &Usage) -> bool {
        let models = &self.shared().models;
        let must_ask =
            usage.requests > 0 && self.has_chosen_budget() && models.may_prove_free(model);
        if must_ask {
            models.ask_if_free(model).await;
        }
        must_ask
    }

    fn assumed_cost(&self, model: &Model, usage: &Usage, input_tokens: u64) -> f64 {
        if !self.has_chosen_budget() {
            return 0.0;
        }
        self.shared().models.assume_cost(model, usage, input_tokens)
    }

    fn charge(&self, model: &Model, usage: Usage, input_tokens: u64) {
        if usage.requests == 0 {
            return;
        }
        let assumed = self.assumed_cost(model, &usage, input_tokens);
        self.turn.charge(
            &self.handle,
            &self.spec.definition.id,
            model.name(),
            usage,
            assumed,
        );
    }

    /// Whether a budget that the user set binds this agent. The default one must not stop work over an assumed price.
    fn has_chosen_budget(&self) -> bool {
        self.shared().limits.settings.budget_usd.is_some() || self.handle.budgets().next().is_some()
    }

    fn warn_of_plan(&self, model: &Model) {
        let models = &self.shared().models;
        if !models.is_paid_by_plan(model)
            || !self.has_chosen_budget()
            || !models.is_first_price_warning(model)
        {
            return;
        }
        let name = model.priced_name();
        self.turn.notice(&format!(
            "Your ChatGPT plan pays for {name}, so your budget does not limit it. Set a limit for consort at {CHATGPT_USAGE_URL}, or give a price under [prices.{name:?}] in config.toml."
        ));
    }

    fn warn_of_missing_price(&self, model: &Model) {
        let models = &self.shared().models;
        if !models.lacks_price(model)
            || models.may_prove_free(model)
            || !models.is_first_price_warning(model)
        {
            return;
        }
        let name = model.priced_name();
        let rate = format!(
            "${} for a million input tokens and ${} for a million output tokens",
            ASSUMED_PRICE.input, ASSUMED_PRICE.output
        );
        let effect = if self.has_chosen_budget() {
            format!("so your budget counts it at a high rate: {rate}")
        } else {
            format!(
                "so the default budget cannot limit it. One that you set with --max-budget-usd counts it at {rate}"
            )
        };
        self.turn.notice(&format!(
            "{name} has no known price, {effect}. To give its price, set `input` and `output` under [prices.{name:?}] in config.toml, to 0 if it is free."
        ));
    }

    /// The cost of a call that uses its whole output limit. With no price it is 0 and nothing is set aside, but a cost
    /// that the provider reports still counts.
    fn worst_cost(&self, model: &Model, input_tokens: u64, cap: u64) -> f64 {
        let models = &self.shared().models;
        let cost = models.worst_cost_with_cap(model, input_tokens, cap, self.has_chosen_budget());
        cost.unwrap_or_default()
    }

    async fn reserve(
        &self,
        model: &Model,
        input_tokens: u64,
        cap: u64,
        when_spent: WhenSpent,
    ) -> Result<Allowance<'_>, RunError> {
        let worst = self.worst_cost(model, input_tokens, cap);
        let cost_per_token = (worst - self.worst_cost(model, input_tokens, 0)) / cap as f64;
        let least = self.worst_cost(model, input_tokens, cap.min(LEAST_OUTPUT_TOKENS));

        // Each budget may grant less than the one before, and the call must fit in the least of them.
        let mut granted = worst;
        let mut reservations = Vec::new();
        for (owner, budget) in self.handle.budgets() {
            let reservation = budget.reserve(least, granted).await.map_err(|exhausted| {
                RunError::Failed(format!(
                    "Stopped, because `{}` has {}, and another call could pass its budget of ${}.",
                    owner.id,
                    exhausted.use_so_far(),
                    exhausted.limit
                ))
            })?;
            granted = reservation.amount;
            reservations.push(reservation);
        }
        let reservation = loop {
            let exhausted = match self.turn.budget.reserve(least, granted).await {
                Ok(reservation) => break reservation,
                Err(exhausted) => exhausted,
            };
            match when_spent {
                WhenSpent::Ask => self.ask_for_more_money(exhausted).await?,
                WhenSpent::Fail => return Err(RunError::Failed(over_budget(&exhausted))),
            }
        };
        let shortfall = worst - reservation.amount;
        reservations.push(reservation);

        let mut max_output = cap;
        if shortfall > 0.0 {
            let unaffordable_tokens = (shortfall / cost_per_token).ceil() as u64;
            max_output = cap.saturating_sub(unaffordable_tokens);
        }
        Ok(Allowance {
            _reservations: reservations,
            max_output,
        })
    }

    pub(super) async fn ask_for_more_steps(&self, taken: u32) -> Result<(), RunError> {
        let action = format!(
            "Take up to {} more steps",
            self.shared().limits.settings.steps()
        );
        let reason = format!(
            "`{}` has taken {taken} steps, its limit (--max-steps).",
            self.handle.id
        );
        self.ask_to_pass(Limit::Steps, action, reason).await
    }

    async fn ask_for_more_money(&self, exhausted: Exhausted) -> Result<(), RunError> {
        exhausted.journal(&self.store().log, self.turn.number());
        let action = format!(
            "Spend up to ${} more",
            self.shared().limits.settings.budget_usd()
        );
        let reason = over_budget(&exhausted);
        self.ask_to_pass(Limit::Budget(exhausted.limit), action, reason)
            .await
    }

    /// Halts the turn, unless the user agrees to go on.
    async fn ask_to_pass(
        &self,
        limit: Limit,
        action: String,
        reason: String,
    ) -> Result<(), RunError> {
        tracing::debug!(agent = %self.handle.id, reason, "met a limit");
        let turn = &self.turn;
        if turn.shared.limits.firm {
            turn.halt(TurnStatus::Limit, reason, None);
            return Err(RunError::Stopped);
        }
        let head = self
            .time_user_wait(None, turn.approvals.join(&self.handle))
            .await;
        let head = head.map_err(|_| RunError::Stopped)?;
        self.check_not_stopped()?;
        let was_raised_meanwhile = matches!(limit, Limit::Budget(sum) if turn.budget.limit() > sum);
        if was_raised_meanwhile {
            return Ok(());
        }

        let approval = Approval {
            action,
            reason: reason.clone(),
            ..Approval::default()
        };
        let ruling = self.time_user_wait(None, head.ask_approval(approval)).await;
        let ruling = ruling.map_err(|_| RunError::Stopped)?;
        if !ruling.is_some_and(|ruling| ruling.decision.allows()) {
            turn.halt(TurnStatus::Limit, reason, None);
        } else if let Limit::Budget(_) = limit {
            turn.budget.raise(turn.shared.limits.settings.budget_usd());
        }
        self.check_not_stopped()
    }
}

fn over_budget(exhausted: &Exhausted) -> String {
    let rounded = (exhausted.limit * 1e6).round() / 1e6;
    format!(
        "This turn has {}, and another call could pass its budget of ${rounded} (--max-budget-usd).",
        exhausted.use_so_far()
    )
}
