use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use consort_protocol::{AgentOutput, Message, OutputMode, Part, Role, TimeToLive};
use serde_json::{Map, Value};

use crate::{
    Facts, Flow, History,
    record::{CallRef, Ending, Note, Opening, Outcome, Record, RunRef, Source},
    store::{BlobId, Store, Stored},
};

/// Starts the key of a note that says that a file was changed.
pub(crate) const CHANGED: &str = "changed:";

/// One run of an agent: the sum of its records. Only [`State::apply`] changes it.
pub(crate) struct State {
    pub run: u32,
    pub opening: Arc<Opening>,
    pub prefix: BlobId,
    /// Shared with running calls, and copied only if it changes while they hold it.
    pub history: Arc<History>,
    pub notes: Arc<Notes>,
    pub held: Vec<Stored>,
    pub changed: BTreeSet<String>,
    pub context_tokens: u64,
    /// How much of the history `context_tokens` covers.
    pub counted: usize,
    /// The reply whose calls are under way.
    pub batch: Option<Batch>,
    /// Calls that have their result and still go on.
    pub detached: BTreeMap<CallRef, Detached>,
    pub steps: u32,
    pub context_limit: Option<u64>,
    pub successor: Option<String>,
    pub steps_complete: bool,
    pub last_step: LastStep,
    pub instruction: Progress,
    pub ending: Option<Ending>,
}

/// What tools have asked an agent to keep.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub output: Option<Value>,
    pub knowledge: Map<String, Value>,
    pub scratch: Map<String, Value>,
}

pub(crate) struct Batch {
    pub reply: Stored,
    pub source: Source,
    pub unfinished: bool,
    pub calls: Vec<Call>,
}

#[derive(Default)]
pub(crate) struct Call {
    pub trail: Trail,
    pub done: Option<Done>,
}

/// What a call had done before this process took it up.
#[derive(Clone, Default)]
pub(crate) struct Trail {
    pub effect_begun: bool,
    pub children: BTreeMap<String, Vec<Result<RunRef, String>>>,
    pub memos: Map<String, Value>,
}

pub(crate) struct Detached {
    pub reply: Arc<Message>,
    pub source: Source,
    pub trail: Trail,
}

pub(crate) struct Done {
    pub result: Stored,
    pub flow: Flow,
    append: Option<Stored>,
    history: Option<History>,
}

/// What the latest model steps were like.
#[derive(Default)]
pub(crate) struct LastStep {
    pub unfinished: bool,
    /// Steps in a row with neither a call nor an answer.
    pub idle: u32,
    /// Steps in a row that made the same calls, all of which failed.
    pub repeats: u32,
    failed: Option<Arc<Message>>,
}

/// How far the program's current instruction has got.
#[derive(Default)]
pub(crate) struct Progress {
    pub closed: bool,
    pub ends_turn: bool,
    pub wants_pruning: bool,
    pub results: Vec<Arc<Message>>,
    pub responses: Vec<String>,
}

impl State {
    pub fn begin(run: u32, opening: Opening, store: &Store) -> Self {
        let history = opening.history.resolve(|id| store.message(id).message);
        let notes = Notes {
            knowledge: opening.knowledge.clone(),
            ..Notes::default()
        };
        let (context_tokens, counted) = opening.count;
        Self {
            run,
            prefix: opening.prefix,
            opening: Arc::new(opening),
            history: Arc::new(history),
            notes: Arc::new(notes),
            held: Vec::new(),
            changed: BTreeSet::new(),
            context_tokens,
            counted,
            batch: None,
            detached: BTreeMap::new(),
            steps: 0,
            context_limit: None,
            successor: None,
            steps_complete: false,
            last_step: LastStep::default(),
            instruction: Progress::default(),
            ending: None,
        }
    }

    pub fn apply(&mut self, record: Record, store: &Store) {
        match record {
            Record::Began(_) | Record::Asked => {}
            Record::Held(id) => self.held.push(store.message(id)),
            Record::Appended(id) => {
                Arc::make_mut(&mut self.history).push(store.message(id));
                self.held.retain(|held| held.id != id);
            }
            Record::Unsealed => Arc::make_mut(&mut self.history).unseal(),
            Record::Opened {
                reply,
                source,
                context_tokens,
                unfinished,
            } => {
                let reply = store.message(reply);
                if source != Source::Hidden {
                    Arc::make_mut(&mut self.history).push(reply.clone());
                }
                if context_tokens > 0 {
                    (self.context_tokens, self.counted) = (context_tokens, self.history.len());
                }
                let calls = reply.message.calls().map(|_| Call::default()).collect();
                self.batch = Some(Batch {
                    reply,
                    source,
                    unfinished,
                    calls,
                });
            }
            Record::Noted { call, note } => self.note(call, note),
            Record::Delivered {
                call,
                message,
                facts,
            } => {
                self.detached.remove(&call);
                self.held.push(store.message(message));
                self.learn(*facts);
            }
            Record::Pruned { history, prefix } => {
                self.history = Arc::new(history.resolve(|id| store.message(id).message));
                (self.prefix, self.counted) = (prefix, 0);
            }
            Record::Finished { call, outcome } => self.finish_call(call, *outcome, store),
            Record::Closed { ends_turn } => self.close(ends_turn),
            Record::Yielded { .. } => self.instruction = Progress::default(),
            Record::Generated(text) => self.instruction.responses.push(text),
            Record::Ended(ending) => self.ending = Some(ending),
        }
    }

    fn note(&mut self, call: CallRef, note: Note) {
        let open = self
            .batch
            .as_mut()
            .filter(|batch| batch.reply.id == call.reply)
            .and_then(|batch| batch.calls.get_mut(call.index));
        let detached = self
            .detached
            .get_mut(&call)
            .map(|detached| &mut detached.trail);
        let Some(trail) = detached.or(open.map(|open| &mut open.trail)) else {
            return;
        };
        match note {
            Note::Effect => trail.effect_begun = true,
            Note::Children(key, runs) => drop(trail.children.insert(key, runs)),
            Note::Memo(key, value) => drop(trail.memos.insert(key, value)),
        }
    }

    fn learn(&mut self, facts: Facts) {
        self.context_limit = facts.prune_at.or(self.context_limit);
        self.instruction.wants_pruning |= facts.prune_at.is_some();
        self.successor = facts.successor.or(self.successor.take());
        let changed = facts
            .changed
            .iter()
            .map(|path| (format!("{CHANGED}{path}"), Value::Bool(true)));
        let known = |(key, value): &(String, Value)| {
            self.notes.knowledge.get(key).unwrap_or_default() == value
        };
        let news: Vec<_> = facts
            .knowledge
            .into_iter()
            .chain(changed)
            .filter(|note| !known(note))
            .collect();
        if facts.output.is_some() || !news.is_empty() || !facts.scratch.is_empty() {
            let notes = Arc::make_mut(&mut self.notes);
            notes.output = facts.output.or(notes.output.take());
            notes.scratch.extend(facts.scratch);
            for (key, value) in news {
                if value.is_null() {
                    notes.knowledge.shift_remove(&key)
                } else {
                    notes.knowledge.insert(key, value)
                };
            }
        }
        self.changed.extend(facts.changed);
    }

    /// Notes take effect at once, for the later calls of the same reply. The history waits for the whole batch.
    fn finish_call(&mut self, index: usize, outcome: Outcome, store: &Store) {
        let Outcome {
            result,
            append,
            history,
            facts,
            detached,
            ..
        } = outcome;
        let flow = facts.flow;
        self.learn(facts);
        let Some(Batch {
            reply,
            source,
            calls,
            ..
        }) = &mut self.batch
        else {
            return;
        };
        let Some(call) = calls.get_mut(index) else {
            return;
        };
        call.done = Some(Done {
            result: store.message(result),
            flow,
            append: append.map(|id| store.message(id)),
            history: history.map(|history| history.resolve(|id| store.message(id).message)),
        });
        if detached {
            let job = Detached {
                reply: reply.message.clone(),
                source: *source,
                trail: std::mem::take(&mut call.trail),
            };
            self.detached.insert(
                CallRef {
                    reply: reply.id,
                    index,
                },
                job,
            );
        }
    }

    fn close(&mut self, ends_turn: bool) {
        let Some(Batch {
            reply,
            source,
            unfinished,
            calls,
        }) = self.batch.take()
        else {
            return;
        };
        let mut done: Vec<Done> = calls.into_iter().filter_map(|call| call.done).collect();
        let history = Arc::make_mut(&mut self.history);
        let mut shown = source != Source::Hidden;
        if let Some(new) = done.iter_mut().rev().find_map(|done| done.history.take()) {
            (*history, self.counted) = (new, 0);
            // A model must still learn what its calls did.
            shown = source == Source::Model;
            if shown {
                history.push(reply.clone());
                history.unseal();
            }
        }
        done.iter()
            .filter(|_| shown)
            .for_each(|done| history.push(done.result.clone()));
        done.iter()
            .filter_map(|done| done.append.clone())
            .for_each(|message| history.push(message));

        let results: Vec<_> = done.into_iter().map(|done| done.result.message).collect();
        self.instruction = Progress {
            closed: true,
            ends_turn,
            wants_pruning: self.instruction.wants_pruning,
            ..Progress::default()
        };
        if source == Source::Model {
            history.remove(|message| message.time_to_live == Some(TimeToLive::AgentStep));
            self.steps_complete = ends_turn;
            self.steps += 1;
            self.last_step
                .follow(reply.message, &results, unfinished, ends_turn);
        } else {
            self.instruction.results = results;
        }
    }

    /// What the agent gives back, once it has ended.
    pub fn output(&self, mode: OutputMode) -> AgentOutput {
        let mut value = self.notes.output.clone().unwrap_or_default();
        match &self.ending {
            Some(Ending::Cancelled(reason)) => return AgentOutput::error(reason),
            Some(Ending::Failed { message, status }) => {
                return AgentOutput::Error {
                    message: message.clone(),
                    status_code: *status,
                };
            }
            Some(Ending::Crashed(error)) if value.is_object() || value.is_null() => {
                value["error"] = error.as_str().into()
            }
            _ => {}
        }
        match mode {
            OutputMode::StructuredOutput => AgentOutput::StructuredOutput { value },
            OutputMode::AllMessages => AgentOutput::AllMessages {
                value: self.history.messages().iter().skip(1).cloned().collect(),
            },
            _ if self.own_replies().next().is_none() => {
                AgentOutput::error("The agent ended without a reply.")
            }
            OutputMode::LastMessage | OutputMode::Transcript => AgentOutput::LastMessage {
                value: self.history.closing_messages(),
            },
        }
    }

    /// The messages of this run, from its first reply on.
    pub fn transcript(&self) -> Vec<Arc<Message>> {
        let own = self.history.since(&self.opening.history).iter();
        own.skip_while(|message| message.role != Role::Assistant)
            .cloned()
            .collect()
    }

    /// The last thing that the agent said in this run.
    pub fn last_words(&self) -> String {
        self.own_replies()
            .map(|reply| reply.text())
            .find(|text| !text.trim().is_empty())
            .unwrap_or_default()
    }

    /// The first line of the first failure among the results that the agent's closing words followed.
    pub fn last_failure(&self) -> Option<String> {
        let (last, earlier) = self.history.since(&self.opening.history).split_last()?;
        let results = earlier
            .iter()
            .rev()
            .take_while(|message| last.role == Role::Assistant && message.role == Role::Tool);
        let failure = results.filter(|result| result.is_error).last()?;
        let Some(Part::Json { value }) = failure.content.first() else {
            return None;
        };
        let line = value["errorMessage"]
            .as_str()
            .or(value["message"].as_str())?
            .lines()
            .next()?;
        Some(format!(
            "{}: {}",
            failure.tool_name.as_deref()?,
            &line[..line.floor_char_boundary(200)]
        ))
    }

    /// The assistant messages of this run, latest first.
    fn own_replies(&self) -> impl Iterator<Item = &Arc<Message>> {
        self.history
            .since(&self.opening.history)
            .iter()
            .rev()
            .filter(|message| message.role == Role::Assistant)
    }
}

impl LastStep {
    fn follow(
        &mut self,
        reply: Arc<Message>,
        results: &[Arc<Message>],
        unfinished: bool,
        ends_turn: bool,
    ) {
        let same_calls = |earlier: &Message| {
            let calls = [earlier, &reply]
                .map(|message| message.calls().map(|call| (&call.tool_name, &call.input)));
            let [earlier, now] = calls;
            earlier.eq(now)
        };
        let failed = !results.is_empty() && results.iter().all(|result| result.is_error);
        let repeated = self.failed.as_deref().is_some_and(same_calls);
        *self = Self {
            unfinished,
            idle: if results.is_empty() && !ends_turn {
                self.idle + 1
            } else {
                0
            },
            repeats: if failed && repeated {
                self.repeats + 1
            } else {
                u32::from(failed)
            },
            failed: failed.then_some(reply),
        };
    }
}
