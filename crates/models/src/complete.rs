//! One model call, from its first attempt to its last.

use std::{sync::Arc, time::Duration};

use consort_common::clock::timeout;
use consort_protocol::Usage;
use reqwest::Method;
use tokio::time::sleep;

use crate::{
    Model, ModelError, Models, Progress, Reply, Request, Source,
    api::OnProgress,
    draft::{self, Draft},
    endpoint::Endpoint,
    exchange,
    failure::{Cause, Failure},
    http,
    provider::Kind,
    wire::{self, Quirks, Sent, Shape},
};

const HOSTED_IDLE: Duration = Duration::from_secs(5 * 60);
/// A local server may read a long prompt for minutes before its first byte.
const LOCAL_IDLE: Duration = Duration::from_secs(15 * 60);
const RETRIES: u32 = 8;
/// For failures that are slow, billed, or unlikely to pass by themselves.
const FEW_RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
const NOTABLE_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
const LEAST_USEFUL_CAP: u64 = 256;

impl Models {
    /// Asks `model` for its next turn, retrying what may pass. Dropping the future cancels the call.
    pub async fn complete(
        &self,
        model: &Model,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        Ok(self.call(model, request, None, progress).await?.0)
    }

    /// With `max_searches`, the provider may search the web, and its sources come back too.
    pub(crate) async fn call(
        &self,
        model: &Model,
        request: &Request<'_>,
        max_searches: Option<u32>,
        progress: &mut OnProgress<'_>,
    ) -> Result<(Reply, Vec<Source>), ModelError> {
        self.may_call()?;
        let shape = Shape {
            max_output: self
                .limits(model)
                .max_output
                .min(request.max_output.unwrap_or(u64::MAX)),
            quirks: self.learn(model, |learned| learned.quirks),
            ..Shape::default()
        };
        let endpoint = self.endpoint(model.kind());
        let (usage, sent) = (Usage::default(), Sent::default());
        Call {
            models: self,
            endpoint,
            model,
            request,
            max_searches,
            shape,
            sent,
            usage,
            retries: 0,
            repairs: 0,
            cap_lowered: false,
        }
        .run(progress)
        .await
        .inspect_err(|error| {
            if error.kind != crate::ErrorKind::Overflow {
                *consort_common::lock(&self.last_failure) = Some(error.clone());
            }
        })
    }
}

struct Call<'a> {
    models: &'a Models,
    endpoint: &'a Arc<Endpoint>,
    model: &'a Model,
    request: &'a Request<'a>,
    max_searches: Option<u32>,
    shape: Shape,
    /// What the latest attempt held.
    sent: Sent,
    usage: Usage,
    retries: u32,
    repairs: u32,
    cap_lowered: bool,
}

impl Call<'_> {
    async fn run(
        mut self,
        progress: &mut OnProgress<'_>,
    ) -> Result<(Reply, Vec<Source>), ModelError> {
        loop {
            self.wait_for_cool_down(progress).await;
            let failure = match self.attempt(progress).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let delay = if self.repair(&failure, progress) {
                self.repairs += 1;
                Duration::ZERO
            } else if let Some(delay) = self.delay(&failure) {
                self.retries += 1;
                delay
            } else {
                return Err(self.give_up(&failure).await);
            };
            let reason = self.models.summary(self.endpoint, &failure);
            progress(Progress::Retry {
                attempt: self.retries + self.repairs,
                delay,
                reason: &reason,
            });
            if failure.cause != Cause::Busy {
                self.wait(delay, progress).await;
            }
        }
    }

    async fn attempt(
        &mut self,
        progress: &mut OnProgress<'_>,
    ) -> Result<(Reply, Vec<Source>), Failure> {
        let Self {
            models,
            endpoint,
            model,
            request,
            ..
        } = *self;
        models.guard_ollama(model, request, false).await?;
        let facts = models.facts(model);
        let worth_caching = self.max_searches.is_none()
            && facts.price.as_ref().is_some_and(|price| !price.is_free());
        let warming = if worth_caching {
            Some(models.warmth.enter(model, request).await)
        } else {
            None
        };

        let mut outgoing = wire::encode(model, request, &facts, &self.shape, &models.schemas);
        if let Some(most) = self.max_searches {
            outgoing = outgoing.with_search(model, most);
        }
        self.sent = outgoing.sent;
        let path: Vec<&str> = outgoing.path.iter().map(AsRef::as_ref).collect();
        let mut post = endpoint.request(Method::POST, endpoint.url(&path, outgoing.query)?)?;
        for (name, value) in [("content-type", "application/json")]
            .iter()
            .chain(outgoing.headers)
        {
            post = post.header(*name, *value);
        }
        let idle = models.settings.idle_timeout.unwrap_or(if self.is_local() {
            LOCAL_IDLE
        } else {
            HOSTED_IDLE
        });
        let response = timeout(idle, post.body(outgoing.body).send()).await;
        let response = response
            .map_err(|_| exchange::stalled(idle))?
            .map_err(Failure::from_transport)?;
        if !response.status().is_success() {
            return Err(Failure::from_response(response).await);
        }
        endpoint.refresh_in_background();
        models.guard_ollama(model, request, true).await?;

        let mut draft = Draft::new(request, progress);
        let started = || {
            warming
                .into_iter()
                .for_each(|warming| warming.reply_started())
        };
        let outcome =
            exchange::read(response, &mut *outgoing.decoder, &mut draft, idle, started).await;
        let Draft {
            pieces,
            tokens,
            cost,
            findings,
            ..
        } = draft;
        if outcome.is_ok() || tokens.is_some() {
            self.bill(tokens, cost, findings.fee(model));
        }
        let stop = outcome?;
        let context_tokens = tokens
            .map(|tokens| tokens.input_tokens)
            .filter(|&count| count > 0);
        if self.repairs > 0 {
            models.learn(model, |learned| learned.quirks = self.shape.quirks);
        }
        models.warn_of_window(model, request, context_tokens, progress);
        let message = draft::message(pieces, stop, model, request);
        let reply = Reply {
            message,
            usage: self.usage,
            context_tokens,
            stop,
            seals_rejected: self.shape.without_seals,
        };
        Ok((reply, findings.into_sources()))
    }

    fn is_local(&self) -> bool {
        self.model.provider().is_local() || self.endpoint.base.as_ref().is_ok_and(http::is_loopback)
    }

    fn bill(&mut self, tokens: Option<Usage>, reported: Option<f64>, search_fee: f64) {
        let price = self.models.facts(self.model).price;
        // Without token counts even a known price says nothing, unless it is zero.
        let computed = price.and_then(|price| {
            if price.is_free() {
                Some(0.0)
            } else {
                Some(price.of(&tokens?))
            }
        });
        let cost = reported
            .filter(|cost| *cost >= 0.0)
            .or(computed.map(|cost| cost + search_fee));
        self.usage += Usage {
            requests: 1,
            known_cost: cost.unwrap_or(0.0),
            unpriced_requests: cost.is_none().into(),
            ..tokens.unwrap_or_default()
        };
    }

    /// Changes the request in a way that answers `failure`, if there is one. Each change is tried once.
    fn repair(&mut self, failure: &Failure, progress: &mut OnProgress<'_>) -> bool {
        let once = |flag: &mut bool| !std::mem::replace(flag, true);
        let name = self.model.name();
        if let Some(cap) = self
            .lower_cap(failure)
            .filter(|cap| (LEAST_USEFUL_CAP..self.shape.max_output).contains(cap))
            && once(&mut self.cap_lowered)
        {
            if failure.cause == Cause::OutOfMoney {
                progress(Progress::Notice(&format!(
                    "Credit is low, so this reply of {name} is capped at {cap} tokens."
                )));
            }
            self.shape.max_output = cap;
            return true;
        }
        let Shape {
            quirks,
            without_seals,
            without_media,
            ..
        } = &mut self.shape;
        let Quirks {
            text_only,
            alternate,
            default_reasoning,
            no_stream_options,
        } = quirks;
        match failure.cause {
            Cause::BadSeal => return self.sent.seals && once(without_seals),
            // llama.cpp answers a bad request with a 500.
            Cause::Passing if self.model.provider().is_local() => {}
            Cause::Refused | Cause::NoSuchModel => {}
            _ => return false,
        }
        if self.sent.media
            && failure.mentions(&[
                "image",
                "multimodal",
                "vision",
                "pdf",
                "content must be a string",
            ])
        {
            progress(Progress::Notice(&format!(
                "{name} refused an attachment, so it gets a note in place of each."
            )));
            // One broken picture says nothing about the next conversation's.
            let never = failure.mentions(&[
                "support",
                "multimodal",
                "vision",
                "unknown variant",
                "must be a string",
            ]) && !failure.mentions(&[
                "valid image",
                "invalid_image",
                "formats",
                "image_format",
                "media_type",
                "pdf",
            ]);
            return once(if never { text_only } else { without_media });
        }
        (failure.mentions(&["must alternate", "after role 'tool'"]) && once(alternate))
            || (failure.mentions(&["stream_options"]) && once(no_stream_options))
            || (self.sent.reasoning_options
                && failure.mentions(&["reasoning", "thinking", "effort"])
                && once(default_reasoning))
    }

    /// The output cap that `failure` asks for. A window or a maximum that it names is remembered.
    fn lower_cap(&self, failure: &Failure) -> Option<u64> {
        let named = |phrases: &[&str]| {
            phrases
                .iter()
                .find_map(|phrase| failure.number_after(phrase))
        };
        match failure.cause {
            Cause::OutOfMoney => {
                return named(&["can only afford"]).map(|affordable| affordable / 10 * 9);
            }
            // The cap counts towards a minute's allowance. What is left of that depends on the prompt.
            Cause::Refused if failure.mentions(&["request too large for"]) => {
                let excess = named(&[", requested"])?.checked_sub(named(&["): limit"])?)?;
                return self
                    .shape
                    .max_output
                    .checked_sub(excess)
                    .map(|room| room / 10 * 9);
            }
            Cause::Overflow => {
                let window = named(&["maximum context length is", "\"n_ctx\":"])
                    .filter(|&window| window > 0)?;
                self.models
                    .learn(self.model, |learned| learned.window = Some(window));
                // The cap counts towards what was requested, and may be all that does not fit.
                let prompt = named(&["you requested about", "you requested"])?
                    .checked_sub(self.shape.max_output)?;
                window
                    .checked_sub(prompt)?
                    .checked_sub(self.models.limits(self.model).max_output)?;
            }
            Cause::Refused
                if failure.mentions(&[
                    "max_tokens",
                    "max_output_tokens",
                    "max_completion_tokens",
                ]) =>
            {
                let over = format!("{} >", self.shape.max_output);
                let most = named(&[
                    &over,
                    "at most",
                    "less than or equal to `",
                    "less than or equal to",
                    "<=",
                    "[1,",
                ])?;
                self.models.learn(self.model, |learned| {
                    learned.max_output = Some(most.max(LEAST_USEFUL_CAP))
                });
            }
            _ => return None,
        }
        // A compatible server is sent no cap, so the same request would fail again.
        (self.model.kind() != Kind::Compatible).then(|| self.models.limits(self.model).max_output)
    }

    /// How long to wait before trying again, if that is worth it. A busy provider makes every request wait.
    fn delay(&self, failure: &Failure) -> Option<Duration> {
        let by_default = match failure.cause {
            Cause::Passing | Cause::Unreachable if self.model.provider().is_local() => FEW_RETRIES,
            Cause::Busy | Cause::Passing | Cause::Unreachable => RETRIES,
            Cause::Stalled | Cause::BadSample => FEW_RETRIES,
            _ => return None,
        };
        let backoff = FIRST_BACKOFF
            .saturating_mul(2u32.saturating_pow(self.retries))
            .min(LONGEST_BACKOFF);
        let delay = failure
            .retry_after
            .unwrap_or_else(|| backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
        if delay > LONGEST_WAIT {
            return None;
        }
        if failure.cause == Cause::Busy {
            self.endpoint.cool_down.extend(delay);
        }
        (self.retries < self.models.settings.max_retries.unwrap_or(by_default)).then_some(delay)
    }

    async fn wait_for_cool_down(&self, progress: &mut OnProgress<'_>) {
        while let Some(left) = self.endpoint.cool_down.remaining() {
            // Spread out, so that the waiting requests do not all trip the limit again together.
            let spread = left.min(LONGEST_BACKOFF).mul_f64(fastrand::f64() / 10.0);
            self.wait(left + spread, progress).await;
        }
    }

    async fn wait(&self, delay: Duration, progress: &mut OnProgress<'_>) {
        if delay > NOTABLE_WAIT {
            let (title, seconds) = (self.endpoint.provider.title, delay.as_secs());
            progress(Progress::Notice(&format!(
                "{title} asked for a pause. Waiting {seconds} s."
            )));
        }
        sleep(delay).await;
    }

    async fn give_up(&self, failure: &Failure) -> ModelError {
        // Only the server itself knows which names to suggest.
        if failure.cause == Cause::NoSuchModel && self.model.provider().is_local() {
            let _ = self.endpoint.refresh().await;
        }
        self.models
            .error(self.model, failure, self.retries, self.usage)
    }
}
