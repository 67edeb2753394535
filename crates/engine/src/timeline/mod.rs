//! Reads a conversation's records as a timeline.
//!
//! An agent's own records outline its spans, and timings make them exact. Either may be missing. The first release
//! stored no timings, and a journal that is still being written or was cut short lacks the ends of things.

mod calls;
mod ledger;
mod redact;
mod requests;

pub use redact::redact_timeline;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use consort_journal::{Contents, Entry};
use consort_protocol::{
    Message, TurnStatus, tags,
    timeline::{Kind, Run, Span, State, Timeline},
};

use crate::{
    StoreError,
    history::HistoryRef,
    record::{CallNote, CallRef, Record, ReplySource, RunEnd, RunStart, TIMINGS, Timed, Timing},
    results::{self, Results},
    store::{BlobId, Prefix, decode},
};

/// The timeline of a conversation, with its secrets still in it. A record in the stream `reopenings` says that a
/// process has opened the conversation afresh.
pub fn read_timeline(contents: Contents, reopenings: &str) -> Result<Timeline, StoreError> {
    let mut builder = TimelineBuilder {
        ledger: ledger::Ledger::new(contents.charges),
        ..TimelineBuilder::default()
    };
    for (id, body) in contents.blobs {
        builder.add_blob(id, &body)?;
    }
    for entry in contents.records {
        if entry.agent == reopenings {
            builder.resume(entry.at_ms);
        } else {
            builder.add_entry(entry)?;
        }
    }
    match contents.owned_at_ms {
        Some(now) => builder.stop_all(now.max(builder.now), State::Running),
        None => builder.stop_all(builder.now, State::Interrupted),
    }
    builder.timeline.unplaced = builder.ledger.into_rest();
    Ok(builder.timeline)
}

/// An agent's id and the number of one of its runs.
type RunKey = (String, u32);

/// Runs and spans are named by their indexes in the timeline.
#[derive(Default)]
struct TimelineBuilder {
    timeline: Timeline,
    ledger: ledger::Ledger,
    /// The time of the latest record. It never goes back, though the system's clock may.
    now: u64,
    /// When the conversation was resumed, if nothing has happened since.
    resumed_at: Option<u64>,
    indexes: HashMap<RunKey, usize>,
    /// The runs that have not ended.
    open: HashMap<usize, OpenRun>,
    /// Those among them that have had a record since the latest pause.
    active: HashSet<usize>,
    /// The messages that belong to some run already.
    assigned: HashSet<BlobId>,
}

/// What an open run has under way.
#[derive(Default)]
struct OpenRun {
    requests: requests::Requests,
    calls: calls::Calls,
}

impl TimelineBuilder {
    fn add_blob(&mut self, id: BlobId, body: &str) -> Result<(), StoreError> {
        if let Ok(message) = serde_json::from_str(body) {
            self.timeline.messages.insert(id, message);
        } else if !body.is_empty() {
            // An empty blob only uses up a number. See `Snapshot::reserve_handles`.
            self.timeline
                .system_prompts
                .insert(id, decode::<Prefix>(body)?.system);
        }
        Ok(())
    }

    fn add_entry(&mut self, entry: Entry) -> Result<(), StoreError> {
        match entry.agent.as_str() {
            TIMINGS => {
                // A later version may time things that this one does not know.
                if let Ok(timing) = decode(&entry.body) {
                    self.add_timing(timing, entry.at_ms);
                }
            }
            results::STREAM => {
                if let Ok(results) = decode(&entry.body) {
                    self.add_results(entry.run, &results);
                }
            }
            stream if stream.starts_with('#') => {}
            _ => self.add_record((entry.agent, entry.run), decode(&entry.body)?, entry.at_ms),
        }
        Ok(())
    }

    fn add_record(&mut self, key: RunKey, record: Record, at_ms: u64) {
        self.advance(at_ms);
        if let Record::Began(start) = record {
            self.begin(key, *start);
            return;
        }
        let Some(run) = self.activate_by_key(&key) else {
            return;
        };
        match record {
            Record::Held(id) | Record::Appended(id) => self.assign(run, id),
            Record::Asked => self.request_sent(run),
            Record::Opened {
                reply,
                source,
                context_tokens,
                ..
            } => {
                if source == ReplySource::Model {
                    self.request_answered(run, Some(reply), context_tokens);
                }
                self.assign(run, reply);
                self.open_calls(run, reply, source);
            }
            Record::Generated(_) => self.request_answered(run, None, 0),
            Record::Noted { call, note } => self.add_note(run, call, note),
            Record::Finished { call, outcome } => {
                self.finish_call(run, call, &outcome);
                self.assign(run, outcome.result);
                if let Some(id) = outcome.append {
                    self.assign(run, id);
                }
                if let Some(history) = &outcome.history {
                    self.assign_rewritten(run, history);
                }
            }
            Record::Delivered { call, message, .. } => {
                self.finish_background(run, call);
                self.assign(run, message);
            }
            Record::Pruned { history, .. } => {
                let summary = self.assign_rewritten(run, &history);
                self.request_answered(run, summary, 0);
            }
            Record::Ended(end) => self.end(run, &end),
            Record::Began(_)
            | Record::Unsealed
            | Record::Closed { .. }
            | Record::Yielded { .. } => {}
        }
    }

    fn add_note(&mut self, run: usize, call: CallRef, note: CallNote) {
        if let CallNote::Inner(_, note) = note {
            return self.add_note(run, call, *note);
        }
        let span = self.span_of_call(run, call);
        let CallNote::Children(_, children) = note else {
            return;
        };
        // Children start together, once the last of them has been set up.
        for child in children.into_iter().flatten() {
            if let Some(&index) = self.indexes.get(&(child.agent.to_string(), child.run)) {
                let child = &mut self.timeline.runs[index];
                child.spawned_by = Some(span);
                child.time = self.now..self.now;
            }
        }
    }

    fn add_timing(&mut self, timing: Timing, at_ms: u64) {
        let Timing::Ended { agent, run, what } = timing else {
            self.resume(at_ms);
            return;
        };
        self.advance(at_ms);
        let run = if matches!(what, Timed::Check { .. }) {
            // Checks serve the whole turn, and outlast the run that started them if the lead hands over.
            self.activate_root()
        } else {
            self.activate_by_key(&(agent.to_string(), run))
        };
        let Some(run) = run else {
            return;
        };
        match what {
            Timed::Check {
                command,
                since_ms,
                passed,
            } => {
                self.add_span(Span {
                    run,
                    kind: Kind::Check,
                    name: command,
                    time: self.since(since_ms),
                    state: if passed {
                        State::Completed
                    } else {
                        State::Failed
                    },
                    background: true,
                    ..Span::default()
                });
            }
            Timed::Request {
                model,
                queued_ms,
                sent_ms,
                usage,
            } => self.add_timed_request(run, model, queued_ms, sent_ms, usage),
            Timed::Background(call) => self.finish_background(run, call),
            Timed::User { since_ms, call } => {
                let within = call.map(|call| self.span_of_call(run, call));
                if within.is_none() {
                    self.open_run(run).requests.user_answered_ms = self.now;
                }
                self.add_span(Span {
                    run,
                    within,
                    kind: Kind::User,
                    time: self.since(since_ms),
                    ..Span::default()
                });
            }
        }
    }

    /// A root that completes may still leave its turn incomplete, which only the turn's results say.
    fn add_results(&mut self, turn: u32, results: &Results) {
        let mut runs = self.timeline.runs.iter_mut();
        if results.status == TurnStatus::Incomplete
            && let Some(root) = runs.rfind(|run| run.parent.is_none() && run.turn == turn)
        {
            root.state = State::Incomplete;
        }
    }

    fn begin(&mut self, key: RunKey, start: RunStart) {
        // The messages at the end of the history that no run has yet are this run's own. The rest are inherited.
        let mut inherited = start.history.ranges();
        let mut messages = Vec::new();
        while let Some(range) = inherited.last_mut() {
            if range.start == range.end {
                inherited.pop();
            } else if self.assigned.insert(range.end - 1) {
                range.end -= 1;
                messages.push(range.end);
            } else {
                break;
            }
        }
        messages.reverse();

        let run = self.timeline.runs.len();
        self.timeline.runs.push(Run {
            agent: key.0.clone(),
            agent_type: start.agent_type,
            parent: start.parent.map(|parent| parent.to_string()),
            turn: start.turn,
            prompt: start.prompt,
            time: self.now..self.now,
            system_prompt: start.prefix,
            inherited,
            messages,
            ..Run::default()
        });
        self.indexes.insert(key, run);
        self.open.insert(run, OpenRun::default());
        self.activate(run);
    }

    fn end(&mut self, run: usize, end: &RunEnd) {
        self.stop(run, self.now, State::Interrupted);
        self.open.remove(&run);
        self.active.remove(&run);
        let run = &mut self.timeline.runs[run];
        run.reason = end.reason().unwrap_or_default().to_owned();
        run.state = match end {
            RunEnd::Completed => State::Completed,
            RunEnd::Cancelled(_) => State::Cancelled,
            RunEnd::Failed { .. } | RunEnd::Crashed(_) => State::Failed,
        };
    }

    fn resume(&mut self, at_ms: u64) {
        self.stop_all(self.now, State::Interrupted);
        self.resumed_at = Some(at_ms.max(self.now));
    }

    fn advance(&mut self, at_ms: u64) {
        if let Some(resumed_at) = self.resumed_at.take()
            && !self.open.is_empty()
        {
            self.timeline.pauses.push(self.now..resumed_at);
            self.now = resumed_at;
        }
        self.now = self.now.max(at_ms);
    }

    /// Gives everything that is under way an end, which later records may move.
    fn stop_all(&mut self, at: u64, state: State) {
        let mut active: Vec<_> = self.active.drain().collect();
        active.sort_unstable();
        for run in active {
            self.stop(run, at, state);
        }
    }

    fn stop(&mut self, run: usize, at: u64, state: State) {
        self.stop_requests(run, at, state);
        self.stop_calls(run, at, state);
        let run = &mut self.timeline.runs[run];
        run.time.end = at;
        run.state = state;
    }

    /// Returns the run's index, unless it is unknown or has ended.
    fn activate_by_key(&mut self, key: &RunKey) -> Option<usize> {
        let run = *self.indexes.get(key)?;
        self.activate(run)
    }

    fn activate_root(&mut self) -> Option<usize> {
        let root = self
            .timeline
            .runs
            .iter()
            .rposition(|run| run.parent.is_none())?;
        self.activate(root)
    }

    /// Marks an open run as active, and with it the ancestors that wait for it. Returns `None` if it has ended.
    fn activate(&mut self, run: usize) -> Option<usize> {
        if !self.open.contains_key(&run) {
            return None;
        }
        if self.active.insert(run)
            && let Some(span) = self.timeline.runs[run].spawned_by
        {
            self.activate(self.timeline.spans[span].run);
        }
        Some(run)
    }

    /// Adds a message to a run's transcript, unless some run has it already.
    fn assign(&mut self, run: usize, id: BlobId) {
        if self.assigned.insert(id) {
            self.timeline.runs[run].messages.push(id);
        }
    }

    /// Of what is new in a rewritten history, only a summary joins the transcript, and is returned. The rest is
    /// shortened copies.
    fn assign_rewritten(&mut self, run: usize, history: &HistoryRef) -> Option<BlobId> {
        let new: Vec<BlobId> = history
            .ids()
            .filter(|id| self.assigned.insert(*id))
            .collect();
        let is_summary = |id: &BlobId| {
            self.message(*id)
                .is_some_and(|message| message.has_tag(tags::SUMMARY))
        };
        let summary = new.into_iter().find(is_summary)?;
        self.timeline.runs[run].messages.push(summary);
        Some(summary)
    }

    fn message(&self, id: BlobId) -> Option<&Message> {
        self.timeline.messages.get(&id)
    }

    fn open_run(&mut self, run: usize) -> &mut OpenRun {
        self.open.entry(run).or_default()
    }

    fn since(&self, start: u64) -> Range<u64> {
        start.min(self.now)..self.now
    }

    fn add_span(&mut self, span: Span) -> usize {
        self.timeline.spans.push(span);
        self.timeline.spans.len() - 1
    }
}
