use std::sync::Arc;

use consort_models::{
    ASSUMED_PRICE, ErrorKind, Model, ModelError, Models, Progress, Reply, Request,
    Stop as StopReason,
};
use consort_protocol::{Event, Message, Usage};
use futures_util::{StreamExt, stream::FuturesUnordered};

use super::{Agent, Frame, Stop, taped::Sight};
use crate::{
    History,
    budget::{Exhausted, Reservation},
    history::{BYTES_PER_TOKEN, bytes_of, json_bytes},
    lock,
    record::{Record, Source},
    state::State,
    store::{BlobId, Prefix},
};

/// Near the end of the budget a call gets a lower output limit, but never one too low to be of use.
const LEAST_OUTPUT_TOKENS: u64 = 2048;

/// How often one step prunes harder and asks again after the provider found the history too long.
const OVERFLOWS: u32 = 3;

/// One model call.
#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub prefix: &'a Prefix,
    pub messages: &'a [Arc<Message>],
    pub sealed_from: usize,
    pub fork_point: Option<usize>,
    pub input_tokens: u64,
    /// A step's reply may call tools, and is shown as it arrives.
    pub is_step: bool,
}

impl Agent {
    /// Prunes if need be. Returns what the next request adds, as it was before that.
    pub(super) async fn prune_for_request(&mut self, mail: &[BlobId]) -> Result<Sight, Stop> {
        let (mut sight, unpruned) = (self.sight(mail), Arc::downgrade(&self.state.history));
        self.prune_if_needed().await?;
        sight.was_pruned = !unpruned.ptr_eq(&Arc::downgrade(&self.state.history));
        Ok(sight)
    }

    pub(super) async fn ask_model(&mut self, mut sight: Sight) -> Result<(), Stop> {
        let mut overflows = 0;
        let reply = loop {
            let step = self.announce(&sight);
            match self
                .frame
                .ask(step, self.question(&self.frame, &self.state.history, true))
                .await?
            {
                Ok(reply) => break reply,
                Err(error) => sight = self.make_room(error, &mut overflows).await?,
            }
        };
        if reply.seals_rejected {
            self.commit(Record::Unsealed);
        }
        if matches!(reply.stop, StopReason::Refusal) {
            return Err(Stop::Failed(
                format!("The model refused to answer. {}", reply.message.text())
                    .trim_end()
                    .to_owned(),
            ));
        }
        let context_tokens = reply
            .context_tokens
            .map_or(0, |input| input.saturating_add(reply.usage.output_tokens));
        let unfinished = matches!(reply.stop, StopReason::Length | StopReason::Paused);
        let stored = self.frame.store().put(reply.message);
        self.commit(Record::Opened {
            reply: stored.id,
            source: Source::Model,
            context_tokens,
            unfinished,
        });
        Ok(())
    }

    /// Gets text replies until there are `count`. Each is journaled as it arrives, and none joins the history.
    pub(super) async fn generate(&mut self, count: usize) -> Result<(), Stop> {
        let (mut sight, mut overflows) = (self.prune_for_request(&[]).await?, 0);
        while let Err(error) = self.generate_missing(count, sight).await? {
            sight = self.make_room(error, &mut overflows).await?;
        }
        Ok(())
    }

    async fn generate_missing(
        &mut self,
        count: usize,
        mut sight: Sight,
    ) -> Result<Result<(), ModelError>, Stop> {
        let (frame, history) = (self.frame.clone(), self.state.history.clone());
        let question = self.question(&frame, &history, false);
        let mut replies: FuturesUnordered<_> = (self.state.instruction.responses.len()..count)
            .map(|_| frame.ask(self.announce(&std::mem::take(&mut sight)), question))
            .collect();
        let mut outcome = Ok(Ok(()));
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(Ok(reply)) => self.commit(Record::Generated(reply.message.text())),
                Ok(Err(error)) => outcome = outcome.map(|_| Err(error)),
                Err(stop) => outcome = Err(stop),
            }
        }
        outcome
    }

    /// Prunes harder if that may cure `error`, so that the request can be made again. Otherwise the error stands.
    async fn make_room(&mut self, error: ModelError, overflows: &mut u32) -> Result<Sight, Stop> {
        *overflows += 1;
        if error.kind != ErrorKind::Overflow
            || *overflows > OVERFLOWS
            || !self.prune_harder().await?
        {
            return Err(error.into());
        }
        Ok(Sight::after_pruning())
    }

    fn question<'a>(&self, frame: &'a Frame, history: &'a History, is_step: bool) -> Question<'a> {
        Question {
            prefix: &frame.prefix,
            messages: history.messages(),
            sealed_from: history.sealed_from(),
            fork_point: self
                .state
                .opening
                .fork_point
                .filter(|point| *point <= history.len()),
            input_tokens: self.context_tokens(),
            is_step,
        }
    }

    pub(super) fn context_tokens(&self) -> u64 {
        self.state.next_request_tokens(&self.frame.prefix)
    }
}

impl State {
    /// What the provider last reported, and an estimate for what came since.
    pub(super) fn next_request_tokens(&self, prefix: &Prefix) -> u64 {
        let messages = self.history.messages();
        let (known, bytes, new) = match messages.get(self.counted..).filter(|_| self.counted > 0) {
            Some(new) => (self.context_tokens, 0, new),
            None => (0, prefix.bytes(), messages),
        };
        known.saturating_add(
            ((bytes + new.iter().map(|message| bytes_of(message)).sum::<usize>()) / BYTES_PER_TOKEN)
                as u64,
        )
    }
}

impl Prefix {
    pub fn bytes(&self) -> usize {
        self.system.len()
            + self
                .tools
                .iter()
                .map(|tool| tool.description.len() + json_bytes(&tool.input_schema))
                .sum::<usize>()
    }
}

impl From<ModelError> for Stop {
    fn from(error: ModelError) -> Self {
        Self::ModelFailed {
            message: error.to_string(),
            status: error.status,
        }
    }
}

impl Frame {
    /// The agent's own model or, if that cannot be reached, its role's.
    pub fn model(&self) -> Result<Arc<Model>, Stop> {
        let (definition, shared) = (&self.spec.definition, &self.tree.shared);
        let named = definition
            .model
            .as_deref()
            .filter(|name| !lock(&shared.missing_models).contains(*name));
        let chosen = shared.models.choose(named, definition.role);
        let chosen = chosen.map_err(|error| Stop::ModelFailed {
            message: error.to_string(),
            status: None,
        })?;
        chosen
            .notice
            .iter()
            .for_each(|notice| self.tree.notice(notice));
        Ok(chosen.model)
    }

    async fn ask(
        &self,
        step: u32,
        question: Question<'_>,
    ) -> Result<Result<Reply, ModelError>, Stop> {
        match self.tape() {
            // Boxed, so that agents with no tape do not carry its size.
            Some(tape) => Box::pin(self.ask_on_tape(&**tape, step, question)).await,
            None => self.ask_model(question).await,
        }
    }

    pub(super) async fn ask_model(
        &self,
        question: Question<'_>,
    ) -> Result<Result<Reply, ModelError>, Stop> {
        let (definition, model) = (&self.spec.definition, self.model()?);
        let outcome = self.ask_one(&model, question).await?;
        if let (Err(error), Some(name)) = (&outcome, &definition.model)
            && error.unknown_model
        {
            lock(&self.tree.shared.missing_models).insert(name.clone());
            if let Some(other) = self
                .model()
                .ok()
                .filter(|other| other.name() != model.name())
            {
                self.tree.notice(&format!(
                    "`{}` uses {} instead. {error}",
                    definition.id,
                    other.name()
                ));
                return self.ask_one(&other, question).await;
            }
        }
        Ok(outcome)
    }

    pub(super) async fn ask_one(
        &self,
        model: &Model,
        question: Question<'_>,
    ) -> Result<Result<Reply, ModelError>, Stop> {
        let definition = &self.spec.definition;
        let call = |max_output| async move {
            let request = Request {
                system: &question.prefix.system,
                tools: &question.prefix.tools,
                messages: question.messages,
                allow_calls: question.is_step,
                sealed_from: question.sealed_from,
                fork_point: question.fork_point,
                cache_key: self.store().log.id(),
                reasoning: definition.reasoning_options.as_ref(),
                provider_options: definition.provider_options.as_ref(),
                max_output,
            };
            let show = &mut |progress: Progress<'_>| self.show(progress, question.is_step);
            let outcome = self
                .tree
                .shared
                .models
                .complete(model, &request, show)
                .await;
            (
                outcome
                    .as_ref()
                    .map_or_else(|error| error.usage, |reply| reply.usage),
                outcome,
            )
        };
        self.pay_for(model, question.input_tokens, call).await
    }

    /// Makes a model call within the turn's limits, and books it. `call` is given a lower output limit if the budget
    /// cannot cover the usual one.
    pub async fn pay_for<T, Call: Future<Output = (Usage, T)>>(
        &self,
        model: &Model,
        input_tokens: u64,
        call: impl FnOnce(Option<u64>) -> Call,
    ) -> Result<T, Stop> {
        let paying = async {
            self.warn_of_missing_price(model);
            let mut watch = self.time_request(model.name());
            let waiting = self.handle.waiting();
            let _slot = self.tree.requests.acquire().await;
            let (_reservations, max_output) = self.reserve(model, input_tokens).await?;
            drop(waiting);
            self.may_request()?;
            watch.sent();
            self.journal(&Record::Asked);
            if !self.tree.flush().await {
                return Err(Stop::Told);
            }
            self.handle.doing("waiting for the model");
            let (usage, outcome) = call(max_output).await;
            watch.answered(usage);
            // Before its slot is free, or the next call could seem to begin before this one's end.
            drop(watch);
            if usage.requests > 0 {
                let assumed = if self.has_chosen_budget() {
                    self.tree
                        .shared
                        .models
                        .assumed_cost(model, &usage, input_tokens)
                } else {
                    0.0
                };
                self.tree.charge(
                    &self.handle,
                    &self.spec.definition.id,
                    model.name(),
                    usage,
                    assumed,
                );
            }
            Ok(outcome)
        };
        self.handle
            .stop
            .run_until_cancelled(paying)
            .await
            .unwrap_or(Err(Stop::Told))
    }

    /// Whether a budget that the user set binds this agent. The default one must not stop work over a guess.
    fn has_chosen_budget(&self) -> bool {
        self.tree.shared.limits.is_budget_chosen || self.handle.budgets().next().is_some()
    }

    fn warn_of_missing_price(&self, model: &Model) {
        let models = &self.tree.shared.models;
        if !models.lacks_price(model) || !models.is_first_price_warning(model) {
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
        self.tree.notice(&format!(
            "{name} has no known price, {effect}. To give its price, set `input` and `output` under [prices.{name:?}] in config.toml."
        ));
    }

    /// Sets money aside for a call. Returns a lower output limit if the budget cannot cover the usual one.
    async fn reserve(
        &self,
        model: &Model,
        input_tokens: u64,
    ) -> Result<(Vec<Reservation<'_>>, Option<u64>), Stop> {
        let models = &self.tree.shared.models;
        let worst_cost = if self.has_chosen_budget() {
            Models::worst_assumed_cost
        } else {
            Models::worst_cost
        };
        // With no price nothing can be set aside, but a cost that the provider reports still counts.
        let [worst, output_cost] =
            [input_tokens, 0].map(|input| worst_cost(models, model, input).unwrap_or_default());
        let max_output = models.limits(model).max_output.max(1);
        let per_token = output_cost / max_output as f64;
        let least = worst - per_token * max_output.saturating_sub(LEAST_OUTPUT_TOKENS) as f64;
        let (mut reservations, mut amount) = (Vec::new(), worst);
        for (owner, budget) in self.handle.budgets() {
            let owner = &owner.id;
            let spent = |exhausted: Exhausted| {
                Stop::Failed(format!(
                    "Stopped, because `{owner}` has {}, and another call could pass its budget of ${}.",
                    exhausted.use_so_far(),
                    exhausted.limit
                ))
            };
            let reservation = budget.reserve(least, amount).await.map_err(spent)?;
            amount = reservation.amount;
            reservations.push(reservation);
        }
        let reservation = loop {
            match self.tree.budget.reserve(least, amount).await {
                Ok(reservation) => break reservation,
                Err(exhausted) => self.ask_for_more_money(exhausted).await?,
            }
        };
        let unaffordable = (reservation.amount < worst)
            .then(|| ((worst - reservation.amount) / per_token).ceil() as u64);
        reservations.push(reservation);
        Ok((
            reservations,
            unaffordable.map(|tokens| max_output.saturating_sub(tokens)),
        ))
    }

    pub(super) fn show(&self, progress: Progress<'_>, is_step: bool) {
        self.handle.touch();
        let agent_id = self.handle.id.clone();
        let hides_reasoning = self
            .spec
            .definition
            .reasoning_options
            .as_ref()
            .is_some_and(|options| options.exclude);
        match progress {
            Progress::Text(text) if is_step => self.tree.emit(Event::Text {
                agent_id,
                text: text.to_owned(),
            }),
            Progress::Reasoning(text) if is_step && !hides_reasoning => {
                let mut ancestor_run_ids: Vec<_> = self
                    .handle
                    .ancestors()
                    .map(|ancestor| ancestor.id.clone())
                    .collect();
                ancestor_run_ids.reverse();
                self.tree.emit(Event::ReasoningDelta {
                    run_id: agent_id,
                    ancestor_run_ids,
                    text: text.to_owned(),
                });
            }
            Progress::Text(_) | Progress::Reasoning(_) => {}
            Progress::Retry {
                attempt,
                delay,
                reason,
            } => {
                self.tree.emit(Event::Retry {
                    agent_id,
                    attempt,
                    delay_ms: delay.as_millis() as u64,
                    message: reason.to_owned(),
                });
            }
            Progress::Notice(message) => self.tree.notice(message),
        }
    }
}

/// Whether a reply says anything besides thinking aloud.
pub(super) fn has_words(reply: &Message) -> bool {
    let text = reply.text();
    let text = text.trim();
    let after_thinking = text
        .strip_prefix("<think>")
        .map(|rest| rest.rsplit_once("</think>").map_or("", |(_, after)| after));
    !after_thinking.unwrap_or(text).trim().is_empty()
}
