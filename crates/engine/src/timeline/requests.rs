//! The spans of model calls.

use std::{mem::take, ops::Range};

use consort_protocol::{
    Usage,
    timeline::{Kind, Span, State},
};

use super::Reader;
use crate::store::BlobId;

#[derive(Default)]
pub(super) struct Requests {
    /// When each call was sent that has no span yet, oldest first.
    sent: Vec<u64>,
    /// The span of the latest timed call, until a record says what it gave.
    unclaimed: Option<usize>,
    /// When the user last answered a question about a limit.
    pub user_answered: u64,
}

impl Reader {
    pub(super) fn asked(&mut self, run: usize) {
        let now = self.now;
        self.progress(run).requests.sent.push(now);
    }

    pub(super) fn timed_request(
        &mut self,
        run: usize,
        model: String,
        queued: u64,
        sent: Option<u64>,
        usage: Option<Usage>,
    ) {
        let time = self.since(sent.unwrap_or(u64::MAX));
        let queued = queued.max(self.progress(run).requests.user_answered);
        // A single millisecond is only the clock's tick.
        if queued + 1 < time.start {
            self.add(Span {
                run,
                kind: Kind::Queued,
                time: queued..time.start,
                ..Span::default()
            });
        }
        let Some(sent) = sent else { return };
        let state = match usage {
            None => State::Interrupted,
            Some(usage) if usage.requests == 0 => State::Failed,
            Some(_) => State::Completed,
        };
        let usage = usage.unwrap_or_default();
        if state == State::Completed {
            self.ledger.take(
                &self.timeline.runs[run].agent_type,
                usage.input_tokens.saturating_add(usage.output_tokens),
            );
        }
        let span = self.add(Span {
            run,
            name: model,
            time,
            state,
            usage,
            ..Span::default()
        });
        let requests = &mut self.progress(run).requests;
        let nearest =
            (0..requests.sent.len()).min_by_key(|index| requests.sent[*index].abs_diff(sent));
        nearest.inspect(|index| _ = requests.sent.remove(*index));
        requests.unclaimed = (state == State::Completed).then_some(span);
    }

    /// A model has given `reply`, for which the provider counted `tokens` in and out.
    pub(super) fn answered(&mut self, run: usize, reply: Option<BlobId>, tokens: u64) {
        let requests = &mut self.progress(run).requests;
        if let Some(span) = requests.unclaimed.take() {
            self.timeline.spans[span].reply = reply;
            return;
        }
        let Some(sent) = requests.sent.pop() else {
            return;
        };
        // Before a step, calls that left no record were over. Several replies to a program come side by side.
        let earlier = if reply.is_some() {
            take(&mut requests.sent)
        } else {
            Vec::new()
        };
        let ends = earlier.iter().skip(1).chain([&sent]);
        earlier
            .iter()
            .zip(ends)
            .for_each(|(start, end)| _ = self.untimed(run, *start..*end, State::Completed));
        let span = self.untimed(run, sent..self.now, State::Completed);
        let charge = self
            .ledger
            .take(&self.timeline.runs[run].agent_type, tokens);
        let span = &mut self.timeline.spans[span];
        span.reply = reply;
        (span.name, span.usage) = charge
            .map(|charge| (charge.model, charge.usage))
            .unwrap_or_default();
    }

    pub(super) fn stop_requests(&mut self, run: usize, at: u64, state: State) {
        take(&mut self.progress(run).requests)
            .sent
            .into_iter()
            .for_each(|sent| _ = self.untimed(run, sent..at, state));
    }

    fn untimed(&mut self, run: usize, time: Range<u64>, state: State) -> usize {
        self.add(Span {
            run,
            kind: Kind::Model,
            time,
            state,
            ..Span::default()
        })
    }
}
