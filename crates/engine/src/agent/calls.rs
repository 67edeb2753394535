//! Runs the calls of one reply, side by side where their lanes allow it, and gives each exactly one result.

use std::{borrow::Cow, sync::Arc};

use consort_common::now_ms;
use consort_policy::Redactor;
use consort_protocol::{AgentId, CallDescription, Event, Message, Part, Role, ToolCall, ToolKind};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::sync::oneshot;

use super::{Agent, AgentScope, RunError, prepared_call::PreparedCall};
use crate::{
    Context, Flow, Lane, ToolError, ToolOutput, ToolResult,
    context::LiveCall,
    lock, prompts,
    record::{CallOutcome, CallRef, Record, ReplySource, Timed},
    state::{CallProgress, OpenReply},
    store::redact_parts,
};

/// A call of the open reply that has no result yet.
struct OpenCall<'a> {
    key: CallRef,
    /// The call that is meant, which the reply may hold inside another.
    call: Cow<'a, ToolCall>,
    lane: Lane,
    description: Arc<CallDescription>,
    /// `None` once it runs.
    prepared: Option<PreparedCall>,
    started_ms: Option<u64>,
    live: Arc<LiveCall>,
}

/// A call that has returned.
struct Returned {
    key: CallRef,
    result: ToolResult,
    /// The rest of the call, if it goes on in the background.
    background: Option<BoxFuture<'static, ToolResult>>,
}

type RunningCalls = FuturesUnordered<BoxFuture<'static, Returned>>;

impl Agent {
    /// Gives every call of the open reply exactly one result, then closes the reply. If the turn stops first, the
    /// calls without a result stay open for when it is resumed.
    pub(super) async fn run_calls(&mut self) -> Result<(), RunError> {
        let Some(open) = &self.state.open_reply else {
            return Ok(());
        };
        self.run_calls_of(open.reply.message.clone()).await
    }

    /// `reply` is the open reply, maybe with more input than the journal holds.
    pub(super) async fn run_calls_of(&mut self, reply: Arc<Message>) -> Result<(), RunError> {
        let Some(open) = &self.state.open_reply else {
            return Ok(());
        };
        let mut calls = Vec::new();
        for (index, call) in reply.calls().enumerate() {
            if open.calls[index].finished.is_none() {
                calls.push(self.prepare(open, index, call));
            }
        }

        let mut running = RunningCalls::new();
        let mut is_suspended = false;
        loop {
            if !is_suspended {
                self.launch_ready(&mut calls, &running);
            }
            let Some(returned) = running.next().await else {
                break;
            };
            let position = calls.iter().position(|call| call.key == returned.key);
            let call = calls.remove(position.expect("a call is listed until it returns"));
            if !self.finish_call(&call, returned) {
                is_suspended = true;
            }
        }
        if is_suspended {
            return Err(RunError::Stopped);
        }

        self.commit(Record::Closed {
            ends_turn: self.reply_ends_turn(),
        });
        if self.scope.handle.stop.is_cancelled() {
            return Err(RunError::Stopped);
        }
        Ok(())
    }

    fn prepare<'a>(&self, open: &OpenReply, index: usize, call: &'a ToolCall) -> OpenCall<'a> {
        let key = CallRef {
            reply: open.reply.id,
            index,
        };
        let call = self.scope.tools.unwrapped(call);
        let context = self.call_context(key, &call, open.source, &open.calls[index].progress);
        let prepared = PreparedCall::new(&call, &context);
        let lane = match &prepared {
            PreparedCall::Accepted(_, prepared) if open.source == ReplySource::Model => {
                prepared.lane
            }
            // A program's calls run one after another.
            PreparedCall::Accepted(..) => Lane::Change,
            PreparedCall::Rejected(_) => Lane::Look,
        };
        let description = prepared.description(&call, &self.scope);
        OpenCall {
            key,
            call,
            lane,
            description,
            prepared: Some(prepared),
            started_ms: None,
            live: Arc::default(),
        }
    }

    pub(super) fn call_context(
        &self,
        key: CallRef,
        call: &ToolCall,
        source: ReplySource,
        progress: &CallProgress,
    ) -> Context {
        Context {
            source,
            call: key,
            call_id: call.tool_call_id.clone(),
            progress: Arc::new(progress.clone()),
            ..Context::new(&self.scope, &self.state)
        }
    }

    /// Launches each waiting call that conflicts with no earlier call that is still open.
    fn launch_ready(&self, calls: &mut [OpenCall<'_>], running: &RunningCalls) {
        let Some(open) = &self.state.open_reply else {
            return;
        };
        let mut lanes_ahead: Vec<Lane> = Vec::new();
        for call in calls {
            let is_blocked = lanes_ahead
                .iter()
                .any(|lane| lane.conflicts_with(call.lane));
            if !is_blocked && let Some(prepared) = call.prepared.take() {
                call.started_ms = Some(now_ms());
                let description = call.description.clone();
                let is_shown = open.source != ReplySource::Hidden;
                self.scope
                    .announce(&call.call, &prepared, description, is_shown);
                running.push(self.launch(open, call, prepared));
            }
            if !lanes_ahead.contains(&call.lane) {
                lanes_ahead.push(call.lane);
            }
        }
    }

    fn launch(
        &self,
        open: &OpenReply,
        call: &OpenCall<'_>,
        prepared: PreparedCall,
    ) -> BoxFuture<'static, Returned> {
        let key = call.key;
        let (detach, detached) = oneshot::channel();
        *lock(&call.live.detach) = Some(detach);
        // The context is made anew, so that the call sees the notes of the calls that it waited for.
        let mut context = self.call_context(
            key,
            &call.call,
            open.source,
            &open.calls[key.index].progress,
        );
        context.live = call.live.clone();
        let mut work = prepared.run(context);
        let scope = self.scope.clone();
        Box::pin(async move {
            tokio::select! {
                biased;
                Ok(output) = detached => {
                    let timed = work.inspect(move |result| {
                        if !matches!(result, Err(ToolError::Stopped)) {
                            scope.journal_timing(Timed::Background(key));
                        }
                    });
                    Returned { key, result: Ok(output), background: Some(timed.boxed()) }
                }
                result = &mut work => Returned { key, result, background: None },
            }
        })
    }

    /// Reports and journals a call's result. Returns false if the turn was interrupted, so that the call stays open.
    fn finish_call(&mut self, open_call: &OpenCall<'_>, returned: Returned) -> bool {
        let scope = self.scope.clone();
        let call = &open_call.call;
        let stays_open =
            matches!(returned.result, Err(ToolError::Stopped)) && !scope.handle.is_cancelled();
        let mut output = output_of(returned.result);
        let consents = lock(&open_call.live.consents).clone();
        let redactor = scope.shared().redactor_with(&consents);
        let content = scope.report_result(call, open_call.description.kind, &mut output, &redactor);
        if stays_open {
            return false;
        }

        let result = scope.store().put_redacted(Message {
            role: Role::Tool,
            content,
            tool_call_id: Some(call.tool_call_id.clone()),
            tool_name: Some(call.tool_name.clone()),
            rendered: Some(output.text),
            is_error: output.is_error,
            ..Message::default()
        });
        let effects = output.effects;
        // These two are borrowed below, because their messages must stay in memory until the record is applied.
        let append = effects.append.map(|message| scope.store().put(message));
        let history = effects.history;
        let outcome = CallOutcome {
            result: result.id,
            append: append.as_ref().map(|stored| stored.id),
            history: history.as_ref().map(|history| history.to_ref()),
            facts: effects.facts,
            detached: returned.background.is_some(),
            started_ms: open_call.started_ms,
        };
        self.commit(Record::Finished {
            call: open_call.key.index,
            outcome: Box::new(outcome),
        });
        if let Some(work) = returned.background {
            self.background.spawn(open_call.key, work);
        }
        true
    }

    /// Whether the open reply, all of whose calls have finished, ends the agent's turn.
    fn reply_ends_turn(&self) -> bool {
        let Some(open) = &self.state.open_reply else {
            return false;
        };
        let finished = || open.calls.iter().filter_map(|call| call.finished.as_ref());
        if finished().any(|call| call.flow == Flow::EndTurn) {
            return true;
        }
        if open.source != ReplySource::Model || self.scope.ends_explicitly() {
            return false;
        }
        if open.calls.is_empty() {
            return !open.was_cut_off && has_answer(&open.reply.message);
        }
        finished().all(|call| call.flow == Flow::Quiet && !call.result.message.is_error)
    }
}

impl AgentScope {
    /// Tells the front end that a call is about to run. `is_shown` means that it is part of the history.
    pub(super) fn announce(
        &self,
        call: &ToolCall,
        prepared: &PreparedCall,
        description: Arc<CallDescription>,
        is_shown: bool,
    ) {
        let mut input = &call.input;
        let mut summary = String::new();
        if let PreparedCall::Accepted(accepted, prepared) = prepared {
            summary.clone_from(&prepared.summary);
            // Repaired input is shown, but not the input of another tool that stands in for the one that was named.
            if accepted.tool.name() == call.tool_name {
                input = &accepted.input;
            }
        }
        self.handle
            .set_activity(format!("{} {summary}", call.tool_name).trim_end());
        self.turn.emit(Event::ToolCall {
            agent_id: self.handle.id.clone(),
            parent_agent_id: self.parent_id(),
            tool_call_id: call.tool_call_id.clone(),
            tool_name: call.tool_name.clone(),
            input: input.clone(),
            include_tool_call: is_shown,
            summary,
            description,
        });
    }

    /// Redacts a call's output, and tells the front end of it. The value and the pictures are taken out and returned.
    pub(super) fn report_result(
        &self,
        call: &ToolCall,
        kind: ToolKind,
        output: &mut ToolOutput,
        redactor: &Redactor,
    ) -> Vec<Part> {
        let mut content = vec![Part::Json {
            value: output.value.take(),
        }];
        content.append(&mut output.media);
        redact_parts(&mut content, redactor);
        redactor.redact_in_place(&mut output.text);
        // Notes are journaled too, and restated to the model after pruning.
        for note in output.effects.facts.knowledge.values_mut() {
            redactor.redact_json(note);
        }
        self.turn.emit(Event::ToolResult {
            agent_id: self.handle.id.clone(),
            parent_agent_id: self.parent_id(),
            tool_call_id: call.tool_call_id.clone(),
            tool_name: call.tool_name.clone(),
            kind,
            output: content.clone(),
            is_error: output.is_error,
        });
        content
    }

    fn parent_id(&self) -> Option<AgentId> {
        self.handle.parent.as_ref().map(|parent| parent.id.clone())
    }
}

/// A call's output, however it ended.
pub(super) fn output_of(result: ToolResult) -> ToolOutput {
    match result {
        Ok(output) => output,
        Err(ToolError::Failed(message)) => ToolOutput::error(message),
        Err(ToolError::Stopped) => ToolOutput::error(prompts::NOT_RUN),
    }
}

/// Whether a reply has any text besides a leading `<think>` block.
fn has_answer(reply: &Message) -> bool {
    let text = reply.text();
    let answer = match text.trim().strip_prefix("<think>") {
        Some(thinking) => thinking
            .rsplit_once("</think>")
            .map_or("", |(_, after)| after),
        None => &text,
    };
    !answer.trim().is_empty()
}
