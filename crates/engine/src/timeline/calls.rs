//! The spans of tool calls.

use std::collections::{BTreeMap, BTreeSet};

use consort_protocol::{
    ToolCall,
    timeline::{Kind, Span, State},
};

use super::TimelineBuilder;
use crate::{
    on_demand::unwrap_call,
    record::{CallOutcome, CallRef, ReplySource},
    store::BlobId,
};

/// The calls of a run's latest reply, and its calls in the background.
#[derive(Default)]
pub(super) struct Calls {
    reply: BlobId,
    /// When the reply came.
    opened_ms: u64,
    /// When the reply came, or when the latest of its calls ended.
    advanced_ms: u64,
    /// Whether each of its calls waits for the one before.
    is_sequential: bool,
    /// The indexes of its calls that have no result.
    unfinished: BTreeSet<usize>,
    /// The spans of the calls that are known to be under way.
    running: BTreeMap<CallRef, usize>,
}

impl TimelineBuilder {
    pub(super) fn open_calls(&mut self, run: usize, reply: BlobId, source: ReplySource) {
        let now = self.now;
        let count = self.message(reply).map_or(0, |reply| reply.calls().count());
        let calls = &mut self.open_run(run).calls;
        calls.reply = reply;
        calls.opened_ms = now;
        calls.advanced_ms = now;
        calls.is_sequential = source != ReplySource::Model;
        calls.unfinished = (0..count).collect();
    }

    /// The span of a call that is known to be running. It is added if this is the first sign of that.
    pub(super) fn span_of_call(&mut self, run: usize, call: CallRef) -> usize {
        let start = self.open_run(run).calls.advanced_ms;
        self.span_of_call_since(run, call, start)
    }

    fn span_of_call_since(&mut self, run: usize, call: CallRef, start: u64) -> usize {
        if let Some(span) = self.open_run(run).calls.running.get(&call) {
            return *span;
        }
        let made = self
            .message(call.reply)
            .and_then(|reply| reply.calls().nth(call.index));
        let span = self.add_span(Span {
            run,
            kind: Kind::Tool,
            name: made.map(name_of_tool).unwrap_or_default(),
            time: self.since(start),
            reply: Some(call.reply),
            call: Some(call.index),
            ..Span::default()
        });
        self.open_run(run).calls.running.insert(call, span);
        span
    }

    pub(super) fn finish_call(&mut self, run: usize, index: usize, outcome: &CallOutcome) {
        let now = self.now;
        let failed = self
            .message(outcome.result)
            .is_some_and(|result| result.is_error);
        let calls = &mut self.open_run(run).calls;
        let call = CallRef {
            reply: calls.reply,
            index,
        };
        let likely_start = if calls.is_sequential {
            calls.advanced_ms
        } else {
            calls.opened_ms
        };
        calls.unfinished.remove(&index);
        calls.advanced_ms = now;
        let span = self.span_of_call_since(run, call, likely_start);
        if !outcome.detached {
            self.open_run(run).calls.running.remove(&call);
        }

        let span = &mut self.timeline.spans[span];
        // A call that was resumed began with its first attempt.
        let was_resumed = span.state == State::Interrupted;
        let start = match outcome.started_ms {
            Some(started_ms) if !was_resumed => started_ms,
            _ => span.time.start,
        };
        span.time = start.min(now)..now;
        span.state = if failed {
            State::Failed
        } else {
            State::Completed
        };
        span.result = Some(outcome.result);
        span.background = outcome.detached;
        self.timeline.estimated |= outcome.started_ms.is_none();
    }

    pub(super) fn finish_background(&mut self, run: usize, call: CallRef) {
        if let Some(span) = self.open_run(run).calls.running.remove(&call) {
            self.end_span(span, self.now, State::Completed);
        }
    }

    pub(super) fn stop_calls(&mut self, run: usize, at: u64, state: State) {
        // The first call without a result waits for no other, so it has begun.
        let calls = &self.open_run(run).calls;
        if let Some(&index) = calls.unfinished.first() {
            let call = CallRef {
                reply: calls.reply,
                index,
            };
            self.span_of_call(run, call);
        }
        for span in self.open_run(run).calls.running.clone().into_values() {
            self.end_span(span, at, state);
        }
    }

    fn end_span(&mut self, span: usize, at: u64, state: State) {
        let span = &mut self.timeline.spans[span];
        span.time.end = at;
        span.state = state;
    }
}

/// The tool that a call reached.
fn name_of_tool(call: &ToolCall) -> String {
    match unwrap_call(&call.tool_name, &call.input) {
        Some(Ok((name, _))) => name,
        _ => call.tool_name.clone(),
    }
}
