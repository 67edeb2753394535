//! An agent's state, as a fold over its records.

mod notes;
mod output;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use consort_protocol::Message;
pub(crate) use notes::Notes;
use serde_json::{Map, Value};

use crate::{
    Facts, Flow, History,
    record::{
        CallNote, CallOutcome, CallRef, InnerResult, Record, ReplySource, RunEnd, RunStart,
        SpawnedChild, TokenCount,
    },
    store::{BlobId, LoadedRun, Store, StoredMessage},
};

/// Starts the key of a note that says that a file was changed.
pub(crate) const CHANGED: &str = "changed:";
/// Starts the key of a note that is restated after pruning.
pub(crate) const PIN: &str = "pin:";

/// One run of an agent. Only [`State::apply`] changes it.
pub(crate) struct State {
    /// Which of the agent's runs it is.
    pub run: u32,
    pub start: Arc<RunStart>,
    pub prefix: BlobId,
    /// Shared with running calls, and copied only if it changes while they hold it.
    pub history: Arc<History>,
    pub notes: Arc<Notes>,
    /// Mail that has not yet joined the history.
    pub held_mail: Vec<StoredMessage>,
    pub changed_files: BTreeSet<String>,
    pub count: TokenCount,
    /// The reply whose calls are under way.
    pub open_reply: Option<OpenReply>,
    /// Calls that have their result and still go on.
    pub background_calls: BTreeMap<CallRef, BackgroundCall>,
    /// The model's replies whose calls have all finished.
    pub steps: u32,
    /// The model's replies that were cut off. Each raises the output cap.
    pub cuts: u32,
    /// See [`Facts::prune_at`].
    pub context_limit: Option<u64>,
    /// See [`Facts::successor`].
    pub successor: Option<String>,
    /// Whether the model ended its turn with its latest step.
    pub model_ended_turn: bool,
    pub recent_steps: RecentSteps,
    pub instruction: InstructionProgress,
    pub end: Option<RunEnd>,
}

pub(crate) struct OpenReply {
    pub reply: StoredMessage,
    pub source: ReplySource,
    /// Whether the model stopped before it had finished.
    pub was_cut_off: bool,
    pub calls: Vec<CallState>,
}

#[derive(Default)]
pub(crate) struct CallState {
    pub progress: CallProgress,
    pub finished: Option<FinishedCall>,
}

/// What a call had done before it was interrupted. It is empty for a call that runs for the first time.
#[derive(Clone, Default)]
pub(crate) struct CallProgress {
    pub effect_begun: bool,
    pub children: BTreeMap<String, Vec<SpawnedChild>>,
    pub memos: Map<String, Value>,
    /// The tool and the input, if this is an inner call.
    pub called: Option<(String, Value)>,
    /// The inner calls that it had started, by number.
    pub inner: BTreeMap<u32, Arc<CallProgress>>,
    /// Their results, in the order in which they came.
    pub inner_results: Vec<(u32, Arc<InnerResult>)>,
}

impl CallProgress {
    fn add(&mut self, note: CallNote) {
        match note {
            CallNote::Effect => self.effect_begun = true,
            CallNote::Children(key, children) => {
                self.children.insert(key, children);
            }
            CallNote::Memo(key, value) => {
                self.memos.insert(key, value);
            }
            CallNote::Inner(number, note) => {
                Arc::make_mut(self.inner.entry(number).or_default()).add(*note);
            }
            CallNote::Called(tool_name, input) => self.called = Some((tool_name, input)),
            CallNote::InnerResult(number, result) => self.inner_results.push((number, result)),
        }
    }
}

pub(crate) struct FinishedCall {
    pub result: StoredMessage,
    pub flow: Flow,
    append: Option<StoredMessage>,
    history: Option<History>,
}

pub(crate) struct BackgroundCall {
    /// The reply that holds the call.
    pub reply: Arc<Message>,
    pub source: ReplySource,
    pub progress: CallProgress,
}

/// What the latest model steps were like, to tell when an agent is stuck.
#[derive(Default)]
pub(crate) struct RecentSteps {
    pub was_cut_off: bool,
    /// Steps in a row with neither a call nor an answer.
    pub empty_in_a_row: u32,
    /// Steps in a row that made the same calls, all of which failed.
    pub failures_in_a_row: u32,
    /// The latest reply, if all its calls failed.
    failed_reply: Option<Arc<Message>>,
}

/// How far the program's current instruction has got. An agent without a program has one instruction for its whole run.
#[derive(Default)]
pub(crate) struct InstructionProgress {
    /// Whether a reply has been closed since the instruction was given.
    pub has_closed_reply: bool,
    /// Whether that reply ends the turn.
    pub ends_turn: bool,
    pub wants_pruning: bool,
    /// The results of the program's own calls.
    pub results: Vec<Arc<Message>>,
    /// The replies so far for a `GENERATE_N`.
    pub responses: Vec<String>,
}

impl State {
    pub fn new(run: u32, start: RunStart, store: &Store) -> Self {
        let notes = Notes {
            knowledge: start.knowledge.clone(),
            ..Notes::default()
        };
        Self {
            run,
            prefix: start.prefix,
            history: Arc::new(start.history.resolve(store)),
            notes: Arc::new(notes),
            held_mail: Vec::new(),
            changed_files: BTreeSet::new(),
            count: start.count,
            open_reply: None,
            cuts: 0,
            background_calls: BTreeMap::new(),
            steps: 0,
            context_limit: None,
            successor: None,
            model_ended_turn: false,
            recent_steps: RecentSteps::default(),
            instruction: InstructionProgress::default(),
            end: None,
            start: Arc::new(start),
        }
    }

    /// The state in which a stored run was left.
    pub fn after(run: &LoadedRun, store: &Store) -> Self {
        let mut state = Self::new(run.number, run.start.clone(), store);
        for record in &run.records {
            state.apply(record.clone(), store);
        }
        state
    }

    pub fn apply(&mut self, record: Record, store: &Store) {
        match record {
            Record::Began(_) | Record::Asked => {}
            Record::Held(id) => self.held_mail.push(store.message(id)),
            Record::Appended(id) => {
                self.history_mut().push(store.message(id));
                self.held_mail.retain(|held| held.id != id);
            }
            Record::Unsealed => self.history_mut().unseal(),
            Record::Opened {
                reply,
                source,
                context_tokens,
                unfinished,
            } => {
                self.open(store.message(reply), source, context_tokens, unfinished);
            }
            Record::Noted { call, note } => {
                if let Some(progress) = self.progress_of(call) {
                    progress.add(note);
                }
            }
            Record::Finished { call, outcome } => self.finish_call(call, *outcome, store),
            Record::Closed { ends_turn } => self.close(ends_turn),
            Record::Delivered {
                call,
                message,
                facts,
            } => {
                self.background_calls.remove(&call);
                self.held_mail.push(store.message(message));
                self.apply_facts(*facts);
            }
            Record::Pruned { history, prefix } => {
                self.replace_history(history.resolve(store));
                self.prefix = prefix;
            }
            Record::Yielded { .. } => self.instruction = InstructionProgress::default(),
            Record::Generated(text) => self.instruction.responses.push(text),
            Record::Ended(end) => self.end = Some(end),
        }
    }

    fn history_mut(&mut self) -> &mut History {
        Arc::make_mut(&mut self.history)
    }

    fn replace_history(&mut self, history: History) {
        self.history = Arc::new(history);
        self.count.messages = 0;
    }

    fn open(&mut self, reply: StoredMessage, source: ReplySource, tokens: u64, was_cut_off: bool) {
        if source != ReplySource::Hidden {
            self.history_mut().push(reply.clone());
        }
        self.cuts += u32::from(was_cut_off);
        if tokens > 0 {
            self.count = TokenCount {
                tokens,
                messages: self.history.len(),
            };
        }
        let calls = reply
            .message
            .calls()
            .map(|_| CallState::default())
            .collect();
        self.open_reply = Some(OpenReply {
            reply,
            source,
            was_cut_off,
            calls,
        });
    }

    fn progress_of(&mut self, call: CallRef) -> Option<&mut CallProgress> {
        if let Some(background) = self.background_calls.get_mut(&call) {
            return Some(&mut background.progress);
        }
        let open = self
            .open_reply
            .as_mut()
            .filter(|open| open.reply.id == call.reply)?;
        Some(&mut open.calls.get_mut(call.index)?.progress)
    }

    /// A call's facts take effect at once, for the later calls of the same reply. Its changes to the history wait until
    /// the reply is closed.
    fn finish_call(&mut self, index: usize, outcome: CallOutcome, store: &Store) {
        let flow = outcome.facts.flow;
        self.apply_facts(outcome.facts);
        let Some(open) = &mut self.open_reply else {
            return;
        };
        let Some(call) = open.calls.get_mut(index) else {
            return;
        };
        call.finished = Some(FinishedCall {
            result: store.message(outcome.result),
            flow,
            append: outcome.append.map(|id| store.message(id)),
            history: outcome.history.map(|history| history.resolve(store)),
        });
        if outcome.detached {
            let background = BackgroundCall {
                reply: open.reply.message.clone(),
                source: open.source,
                progress: std::mem::take(&mut call.progress),
            };
            self.background_calls.insert(
                CallRef {
                    reply: open.reply.id,
                    index,
                },
                background,
            );
        }
    }

    fn apply_facts(&mut self, facts: Facts) {
        if facts.prune_at.is_some() {
            self.context_limit = facts.prune_at;
            self.instruction.wants_pruning = true;
        }
        Notes::update(&mut self.notes, &facts);
        if facts.successor.is_some() {
            self.successor = facts.successor;
        }
        for path in facts.changed {
            let key = format!("{CHANGED}{path}");
            Notes::set_knowledge(&mut self.notes, &key, &Value::Bool(true));
            self.changed_files.insert(path);
        }
    }

    fn close(&mut self, ends_turn: bool) {
        let Some(open) = self.open_reply.take() else {
            return;
        };
        let mut calls: Vec<FinishedCall> = open
            .calls
            .into_iter()
            .filter_map(|call| call.finished)
            .collect();
        self.add_results_to_history(&open.reply, open.source, &mut calls);

        let results: Vec<_> = calls.into_iter().map(|call| call.result.message).collect();
        self.instruction = InstructionProgress {
            has_closed_reply: true,
            ends_turn,
            wants_pruning: self.instruction.wants_pruning,
            ..InstructionProgress::default()
        };
        if open.source == ReplySource::Model {
            self.history_mut().expire_step();
            self.model_ended_turn = ends_turn;
            self.steps += 1;
            self.recent_steps
                .add(open.reply.message, &results, open.was_cut_off, ends_turn);
        } else {
            self.instruction.results = results;
        }
    }

    fn add_results_to_history(
        &mut self,
        reply: &StoredMessage,
        source: ReplySource,
        calls: &mut [FinishedCall],
    ) {
        let mut shows_results = source != ReplySource::Hidden;
        let replacement = calls.iter_mut().rev().find_map(|call| call.history.take());
        if let Some(mut history) = replacement {
            // The new history lacks this reply. A program can do without it, but a model must learn what its calls did.
            shows_results = source == ReplySource::Model;
            if shows_results {
                history.push(reply.clone());
                history.unseal();
            }
            self.replace_history(history);
        }
        let history = self.history_mut();
        if shows_results {
            for call in calls.iter() {
                history.push(call.result.clone());
            }
        }
        for message in calls.iter_mut().filter_map(|call| call.append.take()) {
            history.push(message);
        }
    }
}

impl RecentSteps {
    fn add(
        &mut self,
        reply: Arc<Message>,
        results: &[Arc<Message>],
        was_cut_off: bool,
        ends_turn: bool,
    ) {
        self.was_cut_off = was_cut_off;
        if results.is_empty() && !ends_turn {
            self.empty_in_a_row += 1;
        } else {
            self.empty_in_a_row = 0;
        }

        let earlier_failure = self.failed_reply.take();
        let all_failed = !results.is_empty() && results.iter().all(|result| result.is_error);
        if !all_failed {
            self.failures_in_a_row = 0;
            return;
        }
        if earlier_failure.is_some_and(|earlier| has_same_calls(&earlier, &reply)) {
            self.failures_in_a_row += 1;
        } else {
            self.failures_in_a_row = 1;
        }
        self.failed_reply = Some(reply);
    }
}

fn has_same_calls(one: &Message, other: &Message) -> bool {
    let ones = one.calls().map(|call| (&call.tool_name, &call.input));
    let others = other.calls().map(|call| (&call.tool_name, &call.input));
    ones.eq(others)
}
