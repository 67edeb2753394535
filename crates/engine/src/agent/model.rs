//! Asking an agent's model for a reply, and asking again with a shorter history if it was too long.

use std::{sync::Arc, time::Instant};

use consort_models::{EditStyle, ErrorKind, Model, ModelError, Progress, Reply, Request, Stop};
use consort_protocol::{AgentId, Event, Message, ReasoningOptions, ToolKind, Usage};
use futures_util::{StreamExt, stream::FuturesUnordered};

use super::{Agent, AgentScope, RunError, recording::StepInput};
use crate::{
    History, Toolbox,
    history::{BYTES_PER_TOKEN, bytes_of, json_bytes},
    lock,
    record::{Record, ReplySource},
    state::State,
    store::{BlobId, Prefix},
};

/// How often one step prunes harder and asks again after the provider found the history too long.
const MOST_OVERFLOWS: u32 = 3;

/// What one model call is given.
#[derive(Clone, Copy)]
pub(super) struct ModelCall<'a> {
    pub prefix: &'a Prefix,
    pub messages: &'a [Arc<Message>],
    pub sealed_from: usize,
    pub fork_point: Option<usize>,
    pub input_tokens: u64,
    /// A step's reply may call tools, and is shown as it arrives.
    pub is_step: bool,
    /// Whether the agent's effort applies. It does not to a summary.
    pub is_own_work: bool,
    /// How many of the agent's replies have been cut off.
    pub cuts: u32,
}

/// What the provider answered. Its error may be curable, unlike a [`RunError`] around it.
pub(super) type ModelResult = Result<Reply, ModelError>;

impl Agent {
    /// Prunes the history if it is near its limit.
    pub(super) async fn prune_for_request(
        &mut self,
        mail: Vec<BlobId>,
    ) -> Result<StepInput, RunError> {
        let mut input = self.step_input(mail);
        input.was_pruned = self.prune_if_needed().await?;
        Ok(input)
    }

    /// Gets a reply, and opens it.
    pub(super) async fn ask_model(&mut self, mut input: StepInput) -> Result<(), RunError> {
        let mut overflows = 0;
        let reply = loop {
            let step = self.record_request(input);
            let call = self.model_call(&self.scope, &self.state.history, true);
            match self.scope.get_reply(step, call).await? {
                Ok(reply) => break reply,
                Err(error) => input = self.recover_from_overflow(error, &mut overflows).await?,
            }
        };
        if reply.seals_rejected {
            self.commit(Record::Unsealed);
        }
        if reply.stop == Stop::Refusal {
            let message = format!("The model refused to answer. {}", reply.message.text());
            return Err(RunError::Failed(message.trim_end().to_owned()));
        }
        let context_tokens = reply
            .context_tokens
            .map_or(0, |input| input.saturating_add(reply.usage.output_tokens));
        let stored = self.scope.store().put(reply.message);
        self.commit(Record::Opened {
            reply: stored.id,
            source: ReplySource::Model,
            context_tokens,
            unfinished: matches!(reply.stop, Stop::Length | Stop::Paused),
        });
        Ok(())
    }

    /// Gets text replies until there are `count`. Each is journaled as it arrives, and none joins the history.
    pub(super) async fn generate(&mut self, count: usize) -> Result<(), RunError> {
        let mut input = self.prune_for_request(Vec::new()).await?;
        let mut overflows = 0;
        while let Some(error) = self.generate_missing(count, input).await? {
            input = self.recover_from_overflow(error, &mut overflows).await?;
        }
        Ok(())
    }

    /// Asks for all missing replies at once, and waits for all. Returns the provider's last error, if it gave any.
    async fn generate_missing(
        &mut self,
        count: usize,
        mut input: StepInput,
    ) -> Result<Option<ModelError>, RunError> {
        let scope = self.scope.clone();
        let history = self.state.history.clone();
        let call = self.model_call(&scope, &history, false);
        let mut replies = FuturesUnordered::new();
        for _ in self.state.instruction.responses.len()..count {
            // Only the first request shows the model anything new.
            let step = self.record_request(std::mem::take(&mut input));
            replies.push(scope.get_reply(step, call));
        }
        let mut model_error = None;
        let mut run_error = None;
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(Ok(reply)) => self.commit(Record::Generated(reply.message.text())),
                Ok(Err(error)) => model_error = Some(error),
                Err(error) => run_error = Some(error),
            }
        }
        match run_error {
            Some(error) => Err(error),
            None => Ok(model_error),
        }
    }

    /// Prunes harder if that may cure `error`, so that the request can be made again. Otherwise the error stands.
    async fn recover_from_overflow(
        &mut self,
        error: ModelError,
        overflows: &mut u32,
    ) -> Result<StepInput, RunError> {
        *overflows += 1;
        let may_be_cured = error.kind == ErrorKind::Overflow && *overflows <= MOST_OVERFLOWS;
        if may_be_cured && self.prune_harder().await? {
            return Ok(StepInput::after_pruning());
        }
        Err(error.into())
    }

    fn model_call<'a>(
        &self,
        scope: &'a AgentScope,
        history: &'a History,
        is_step: bool,
    ) -> ModelCall<'a> {
        let fork_point = self.state.start.fork_point;
        ModelCall {
            prefix: &scope.prefix,
            messages: history.messages(),
            sealed_from: history.sealed_from(),
            fork_point: fork_point.filter(|point| *point <= history.len()),
            input_tokens: self.context_tokens(),
            is_step,
            is_own_work: true,
            cuts: self.state.cuts,
        }
    }

    pub(super) fn context_tokens(&self) -> u64 {
        self.state.next_request_tokens(&self.scope.prefix)
    }
}

impl State {
    /// What the provider last reported, and an estimate for what came since.
    pub(super) fn next_request_tokens(&self, prefix: &Prefix) -> u64 {
        let messages = self.history.messages();
        let bytes_in = |messages: &[Arc<Message>]| {
            messages
                .iter()
                .map(|message| bytes_of(message))
                .sum::<usize>()
        };
        let is_counted = (1..=messages.len()).contains(&self.count.messages);
        if !is_counted {
            return ((prefix.bytes() + bytes_in(messages)) / BYTES_PER_TOKEN) as u64;
        }
        let new_tokens = bytes_in(&messages[self.count.messages..]) / BYTES_PER_TOKEN;
        self.count.tokens.saturating_add(new_tokens as u64)
    }
}

impl Prefix {
    /// About how much of a request it takes.
    pub fn bytes(&self) -> usize {
        let tools = self
            .tools
            .iter()
            .map(|tool| tool.description.len() + json_bytes(&tool.input_schema));
        self.system.len() + tools.sum::<usize>()
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    /// The tools that `model` is not told of, because it is offered its own way to edit.
    pub fn withheld_from(&self, model: &Model, toolbox: &Toolbox) -> Vec<&str> {
        if !self.one_edit_style {
            return Vec::new();
        }
        let replacing = self.tools_of_style(EditStyle::Replace, toolbox);
        let patching = self.tools_of_style(EditStyle::Patch, toolbox);
        // The other way would go past the program, to this machine's files.
        let style = toolbox.overridden_edit_style();
        match style.unwrap_or(model.edit_style()) {
            EditStyle::Replace if !replacing.is_empty() => patching,
            EditStyle::Patch if !patching.is_empty() => replacing,
            _ => Vec::new(),
        }
    }

    fn tools_of_style(&self, style: EditStyle, toolbox: &Toolbox) -> Vec<&str> {
        let names = self.tools.iter().map(|tool| tool.name.as_str());
        names
            .filter(|name| toolbox.edit_style(name) == Some(style))
            .collect()
    }
}

impl AgentScope {
    /// The agent's own model or, if that cannot be reached, its role's.
    pub fn model(&self) -> Result<Arc<Model>, RunError> {
        let shared = self.shared();
        let definition = &self.spec.definition;
        let named = definition
            .model
            .as_deref()
            .filter(|name| !lock(&shared.missing_models).contains(*name));
        let chosen = shared
            .models
            .choose(named, definition.role)
            .map_err(|error| RunError::Model {
                message: error.to_string(),
                status: None,
            })?;
        if let Some(notice) = &chosen.notice {
            self.turn.notice(notice);
        }
        Ok(chosen.model)
    }

    /// Gets a reply from the agent's model, or from a recording. `step` is the recorder's number for the request.
    async fn get_reply(&self, step: u32, call: ModelCall<'_>) -> Result<ModelResult, RunError> {
        match self.turn.recorder.get() {
            // It is boxed, so that agents with no recorder do not carry its size.
            Some(recorder) => Box::pin(self.get_recorded_reply(&**recorder, step, call)).await,
            None => self.call_own_model(call).await,
        }
    }

    /// Calls the agent's model. If its provider does not know that model, this calls the role's model instead.
    pub(super) async fn call_own_model(
        &self,
        call: ModelCall<'_>,
    ) -> Result<ModelResult, RunError> {
        let definition = &self.spec.definition;
        let model = self.model()?;
        let result = self.call_model(&model, call).await?;
        if let Err(error) = &result
            && error.unknown_model
            && let Some(name) = &definition.model
        {
            lock(&self.shared().missing_models).insert(name.clone());
            if let Ok(fallback) = self.model()
                && fallback.name() != model.name()
            {
                self.turn.notice(&format!(
                    "`{}` uses {} instead. {error}",
                    definition.id,
                    fallback.name()
                ));
                return self.call_model(&fallback, call).await;
            }
        }
        Ok(result)
    }

    pub(super) async fn call_model(
        &self,
        model: &Model,
        call: ModelCall<'_>,
    ) -> Result<ModelResult, RunError> {
        let send = |affordable_cap| async move {
            let show = &mut |progress: Progress<'_>| self.show(progress, call.is_step);
            self.send(model, call, affordable_cap, show).await
        };
        let cap = self.output_cap(model, call);
        self.pay_for(model, call.input_tokens, cap, send).await
    }

    pub(super) fn output_cap(&self, model: &Model, call: ModelCall<'_>) -> u64 {
        let reasoning = self.reasoning(call);
        let models = &self.shared().models;
        models.output_cap(model, reasoning.as_ref(), call.cuts, call.input_tokens)
    }

    /// Makes a call that has been paid for, with `cap` as its output limit.
    pub(super) async fn send(
        &self,
        model: &Model,
        call: ModelCall<'_>,
        cap: u64,
        show: &mut (dyn for<'a> FnMut(Progress<'a>) + Send),
    ) -> (Usage, ModelResult) {
        let definition = &self.spec.definition;
        let reasoning = self.reasoning(call);
        let reasoning = reasoning.as_ref();
        let long_input_tools = &self.edit_tools(call.prefix);
        let toolbox = &self.site.toolbox;
        let request = Request {
            system: &call.prefix.system,
            tools: &call.prefix.tools,
            withheld_tools: &call.prefix.withheld_from(model, toolbox),
            free_form_tools: &call.prefix.tools_of_style(EditStyle::Patch, toolbox),
            long_input_tools,
            messages: call.messages,
            allow_calls: call.is_step,
            sealed_from: call.sealed_from,
            fork_point: call.fork_point,
            cache_key: self.store().log.family(),
            reasoning,
            provider_options: definition.provider_options.as_ref(),
            max_output: Some(cap),
        };
        let began = Instant::now();
        let result = self.shared().models.complete(model, &request, show).await;
        log_model_call(&self.handle.id, model, began, &result);
        let usage = match &result {
            Ok(reply) => reply.usage,
            Err(error) => error.usage,
        };
        (usage, result)
    }

    fn reasoning(&self, call: ModelCall<'_>) -> Option<ReasoningOptions> {
        if !call.is_own_work {
            return None;
        }
        let own = self.spec.definition.reasoning_options.as_ref();
        match self.shared().roster.root_effort {
            Some(effort) if self.handle.id.is_root() => {
                Some(ReasoningOptions::with_effort(own, effort))
            }
            _ => own.cloned(),
        }
    }

    /// The tools of `prefix` that write files.
    fn edit_tools<'a>(&self, prefix: &'a Prefix) -> Vec<&'a str> {
        let names = prefix.tools.iter().map(|tool| tool.name.as_str());
        names
            .filter(|name| self.site.toolbox.info(name).kind == ToolKind::Edit)
            .collect()
    }

    /// Passes the progress of a model call on to the front end.
    pub(super) fn show(&self, progress: Progress<'_>, is_step: bool) {
        self.handle.reset_idle_timer();
        let agent_id = self.handle.id.clone();
        let reasoning = self.spec.definition.reasoning_options.as_ref();
        let hides_reasoning = reasoning.is_some_and(|options| options.exclude);
        match progress {
            Progress::Text(text) if is_step => self.turn.emit(Event::Text {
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
                self.turn.emit(Event::ReasoningDelta {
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
            } => self.turn.emit(Event::Retry {
                agent_id,
                attempt,
                delay_ms: delay.as_millis() as u64,
                message: reason.to_owned(),
            }),
            Progress::Notice(message) => self.turn.notice(message),
        }
    }
}

fn log_model_call(agent: &AgentId, model: &Model, began: Instant, result: &ModelResult) {
    let duration_ms = began.elapsed().as_millis();
    match result {
        Ok(reply) => tracing::debug!(
            %agent,
            model = model.name(),
            input_tokens = reply.usage.input_tokens,
            cached_tokens = reply.usage.cache_read_tokens,
            output_tokens = reply.usage.output_tokens,
            duration_ms,
            stop = ?reply.stop,
            "model call finished"
        ),
        // The provider's message is left out, because it may quote the request.
        Err(error) => tracing::warn!(
            %agent,
            model = model.name(),
            duration_ms,
            kind = ?error.kind,
            status = error.status,
            "model call failed"
        ),
    }
}
