//! The spans of tool calls.

use std::collections::{BTreeMap, BTreeSet};

use consort_protocol::timeline::{Kind, Span, State};

use super::Reader;
use crate::{
    record::{CallRef, Outcome, Source},
    store::BlobId,
};

#[derive(Default)]
pub(super) struct Calls {
    /// The latest reply, and when it came.
    reply: BlobId,
    opened: u64,
    /// Whether each of its calls waits for the one before.
    in_order: bool,
    /// When it came, or when the latest of its calls ended.
    moved: u64,
    /// Its calls that have no result.
    unfinished: BTreeSet<usize>,
    /// The spans of the calls that are known to be under way, those in the background too.
    running: BTreeMap<CallRef, usize>,
}

impl Reader {
    pub(super) fn open_calls(&mut self, run: usize, reply: BlobId, source: Source) {
        let (now, count) = (
            self.now,
            self.message(reply).map_or(0, |reply| reply.calls().count()),
        );
        let calls = &mut self.progress(run).calls;
        (calls.reply, calls.opened, calls.moved, calls.in_order) =
            (reply, now, now, source != Source::Model);
        calls.unfinished = (0..count).collect();
    }

    /// The span of a call that has shown that it runs.
    pub(super) fn begun_call(&mut self, run: usize, call: CallRef) -> usize {
        let calls = &self.progress(run).calls;
        let (known, start) = (calls.running.get(&call).copied(), calls.moved);
        known.unwrap_or_else(|| self.begin_call(run, call, start))
    }

    fn begin_call(&mut self, run: usize, call: CallRef, start: u64) -> usize {
        let made = self
            .message(call.reply)
            .and_then(|reply| reply.calls().nth(call.index));
        let span = self.add(Span {
            run,
            kind: Kind::Tool,
            name: made.map(|made| made.tool_name.clone()).unwrap_or_default(),
            time: self.since(start),
            reply: Some(call.reply),
            call: Some(call.index),
            ..Span::default()
        });
        self.progress(run).calls.running.insert(call, span);
        span
    }

    pub(super) fn finish_call(&mut self, run: usize, index: usize, outcome: &Outcome) {
        let (now, failed) = (
            self.now,
            self.message(outcome.result)
                .is_some_and(|result| result.is_error),
        );
        let calls = &mut self.progress(run).calls;
        let (call, likely_start) = (
            CallRef {
                reply: calls.reply,
                index,
            },
            if calls.in_order {
                calls.moved
            } else {
                calls.opened
            },
        );
        let known = calls.running.get(&call).copied();
        calls.unfinished.remove(&index);
        calls.moved = now;
        let span = known.unwrap_or_else(|| self.begin_call(run, call, likely_start));
        if !outcome.detached {
            self.progress(run).calls.running.remove(&call);
        }
        let span = &mut self.timeline.spans[span];
        // A call that was taken up again began with its first attempt.
        let started = outcome
            .started_ms
            .filter(|_| span.state != State::Interrupted);
        span.time = started.unwrap_or(span.time.start).min(now)..now;
        span.state = if failed {
            State::Failed
        } else {
            State::Completed
        };
        (span.result, span.background) = (Some(outcome.result), outcome.detached);
        self.timeline.estimated |= outcome.started_ms.is_none();
    }

    pub(super) fn finish_background(&mut self, run: usize, call: CallRef) {
        if let Some(span) = self.progress(run).calls.running.remove(&call) {
            let span = &mut self.timeline.spans[span];
            (span.time.end, span.state) = (self.now, State::Completed);
        }
    }

    pub(super) fn stop_calls(&mut self, run: usize, at: u64, state: State) {
        // The first call without a result waits for no other, so it has begun.
        let calls = &self.progress(run).calls;
        if let Some(call) = calls.unfinished.first().map(|index| CallRef {
            reply: calls.reply,
            index: *index,
        }) {
            self.begun_call(run, call);
        }
        for span in self.progress(run).calls.running.clone().into_values() {
            let span = &mut self.timeline.spans[span];
            (span.time.end, span.state) = (at, state);
        }
    }
}
