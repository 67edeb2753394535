//! Tool calls that another call makes, as a script does.
//!
//! An inner call passes the same checks and lanes as a call of the agent's own, and its result stays out of the history.
//! What it does is journaled in notes of the outer call. When that is run again after an interruption, it gets the
//! recorded results in the recorded order, and only then does anything run.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use consort_common::now_ms;
use consort_protocol::{Part, ToolCall, ToolKind};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::Value;

use super::{calls::output_of, prepared_call::PreparedCall, program::checked_call};
use crate::{
    Context, Facts, Flow, Lane, ToolError, ToolOutput, ToolResult,
    context::LiveCall,
    lock,
    record::{CallNote, InnerResult},
    state::{Notes, PIN},
};

/// How many calls run at once. Each may hold a process, or a worker's copy of the project.
const MAX_RUNNING: usize = 32;

const NOT_AS_BEFORE: &str =
    "It no longer makes the calls that it made before the interruption, so it cannot go on.";

/// The calls that one call makes. Each has a number, from 0 in the order in which they were added.
pub struct InnerCalls {
    outer: Context,
    added: u32,
    /// Those that have no result yet.
    open: BTreeMap<u32, OpenCall>,
    running: FuturesUnordered<BoxFuture<'static, (u32, ToolResult)>>,
    /// The results from before an interruption that have yet to be given again.
    recorded: VecDeque<(u32, Arc<InnerResult>)>,
    /// Whether some call is suspended, so that no other starts.
    is_suspended: bool,
    /// The agent's notes, as inner calls see them.
    notes: Arc<Notes>,
    /// Results whose facts are not yet in `notes`.
    unapplied: Vec<Arc<InnerResult>>,
    facts: Facts,
}

enum OpenCall {
    Tool(Box<OpenToolCall>),
    /// Its time is taken when it starts.
    Timer(Option<Duration>),
}

struct OpenToolCall {
    call: ToolCall,
    stage: Stage,
    lane: Lane,
    kind: ToolKind,
    live: Arc<LiveCall>,
}

enum Stage {
    Added,
    Prepared(PreparedCall),
    Running,
    /// It has given up, and stays open for when the turn is resumed.
    Suspended,
}

impl Context {
    /// Lets this call make calls of its own, to the tools that its caller may call. Use it once in a call, and add
    /// the same calls whenever the same results have come in the same order.
    pub fn inner_calls(&self) -> InnerCalls {
        InnerCalls {
            outer: self.clone(),
            added: 0,
            open: BTreeMap::new(),
            running: FuturesUnordered::new(),
            recorded: self.progress.inner_results.iter().cloned().collect(),
            is_suspended: false,
            notes: self.notes.clone(),
            unapplied: Vec::new(),
            facts: Facts::default(),
        }
    }
}

impl InnerCalls {
    /// The tools that can be called by their own names.
    pub fn tool_names(&self) -> Vec<String> {
        let tools = self.outer.scope.tools.iter();
        let callable = tools.filter(|tool| !tool.info().is_bookkeeping);
        callable.map(|tool| tool.name().to_owned()).collect()
    }

    /// A seed for random numbers, which is the same in a resumed turn and in a replay.
    pub fn seed(&self) -> u64 {
        self.outer.scope.seed(&self.outer.call_id)
    }

    /// Whether the next result is one from before an interruption.
    pub fn is_replaying(&self) -> bool {
        !self.recorded.is_empty()
    }

    /// Adds a call. It starts once [`next`](Self::next) is awaited and no earlier call is in its way.
    pub fn add(&mut self, tool_name: String, input: Value) {
        self.insert_tool_call(self.added, tool_name, input);
        self.added += 1;
    }

    /// Adds a call that only waits, and so has a place in the order of the results.
    pub fn add_timer(&mut self, time: Duration) {
        self.open.insert(self.added, OpenCall::Timer(Some(time)));
        self.added += 1;
    }

    /// The next call to end, and its result. `None` if no call is open.
    pub async fn next(&mut self) -> Result<Option<(u32, Arc<InnerResult>)>, ToolError> {
        if let Some((number, result)) = self.recorded.pop_front() {
            let was_open = self.open.remove(&number);
            self.take_facts(&result);
            if !was_open.is_some_and(|open| self.is_as_before(number, &open)) {
                return Err(NOT_AS_BEFORE.into());
            }
            return Ok(Some((number, result)));
        }
        loop {
            if !self.is_suspended {
                self.launch_ready();
            } else if !self.open.values().any(OpenCall::is_running_tool) {
                return Err(ToolError::Stopped);
            }
            let Some((number, result)) = self.running.next().await else {
                return Ok(None);
            };
            if let Some(result) = self.finish_call(number, result) {
                return Ok(Some((number, result)));
            }
        }
    }

    /// Gives up the calls that never began, which need no result.
    pub fn drop_waiting(&mut self) {
        let begun = &self.outer.progress.inner;
        self.open
            .retain(|number, open| open.has_begun() || begun.contains_key(number));
    }

    /// Lets the open calls end, and gives what all calls together mean for the agent. An error means that some are
    /// left for when the turn is resumed.
    pub async fn finish(mut self) -> Result<Facts, ToolError> {
        self.open
            .retain(|_, open| matches!(open, OpenCall::Tool(_)));
        // Calls from before an interruption may have children, which must be ended even if nobody added them again.
        let progress = self.outer.progress.clone();
        for (number, inner) in progress.inner.range(self.added..) {
            if let Some((tool_name, input)) = inner.called.clone() {
                self.insert_tool_call(*number, tool_name, input);
            }
        }
        for (number, result) in std::mem::take(&mut self.recorded) {
            self.open.remove(&number);
            self.take_facts(&result);
        }
        while !self.open.is_empty() {
            self.next().await?;
        }
        Ok(self.facts)
    }

    fn insert_tool_call(&mut self, number: u32, tool_name: String, input: Value) {
        let id = format!("{}.{number}", self.outer.call_id);
        let call = checked_call(id, tool_name, input);
        let open = OpenToolCall {
            call: self.outer.scope.tools.unwrapped(&call).into_owned(),
            stage: Stage::Added,
            lane: Lane::Look,
            kind: ToolKind::Other,
            live: Arc::default(),
        };
        self.open.insert(number, OpenCall::Tool(Box::new(open)));
    }

    /// Only the tool is compared, because the journal has the input with its secrets redacted.
    fn is_as_before(&self, number: u32, open: &OpenCall) -> bool {
        let inner = self.outer.progress.inner.get(&number);
        match (open, inner.and_then(|inner| inner.called.as_ref())) {
            (OpenCall::Tool(open), Some((tool_name, _))) => open.call.tool_name == *tool_name,
            (OpenCall::Timer(_), None) => true,
            _ => false,
        }
    }

    /// Launches each waiting call that conflicts with no earlier call that is still open.
    fn launch_ready(&mut self) {
        if self.outer.is_cancelled() {
            self.drop_waiting();
        }
        let mut open_calls = std::mem::take(&mut self.open);
        let mut lanes_ahead: Vec<Lane> = Vec::new();
        let mut calls_ahead = 0;
        for (number, open) in &mut open_calls {
            let open = match open {
                OpenCall::Tool(open) => open,
                OpenCall::Timer(time) => {
                    if let Some(time) = time.take() {
                        self.start_timer(*number, time);
                    }
                    continue;
                }
            };
            if matches!(open.stage, Stage::Added) {
                self.prepare(*number, open);
            }
            let is_blocked = lanes_ahead
                .iter()
                .any(|lane| lane.conflicts_with(open.lane));
            if !is_blocked && calls_ahead < MAX_RUNNING {
                self.launch(*number, open);
            }
            calls_ahead += 1;
            if !lanes_ahead.contains(&open.lane) {
                lanes_ahead.push(open.lane);
            }
        }
        self.open = open_calls;
    }

    fn start_timer(&self, number: u32, time: Duration) {
        let outer = self.outer.clone();
        let waiting = async move {
            let waited = outer.wait(tokio::time::sleep(time)).await;
            let result = waited.map(|()| ToolOutput::default());
            (number, result.ok_or(ToolError::Stopped))
        };
        self.running.push(waiting.boxed());
    }

    fn prepare(&self, number: u32, open: &mut OpenToolCall) {
        let mut prepared = PreparedCall::new(&open.call, &self.context_for(number, open));
        if let PreparedCall::Accepted(accepted, ready) = &prepared {
            if accepted.tool.info().is_bookkeeping || ready.lane == Lane::Script {
                let name = accepted.tool.name();
                prepared = PreparedCall::Rejected(format!("A script cannot call `{name}`."));
            } else {
                open.lane = ready.lane;
            }
        }
        open.stage = Stage::Prepared(prepared);
    }

    fn context_for(&self, number: u32, open: &OpenToolCall) -> Context {
        let progress = self.outer.progress.inner.get(&number);
        Context {
            inner: Some(number),
            call_id: open.call.tool_call_id.clone(),
            notes: self.notes.clone(),
            accepted: None,
            progress: progress.cloned().unwrap_or_default(),
            live: open.live.clone(),
            ..self.outer.clone()
        }
    }

    /// Does nothing if the call is running already.
    fn launch(&mut self, number: u32, open: &mut OpenToolCall) {
        let Stage::Prepared(prepared) = std::mem::replace(&mut open.stage, Stage::Running) else {
            return;
        };
        // Running calls share the notes, so updating them for each of many reads would copy them each time.
        if open.lane != Lane::Look {
            for result in self.unapplied.drain(..) {
                Notes::update(&mut self.notes, &result.facts);
            }
        }
        let context = self.context_for(number, open);
        if context.progress.called.is_none() {
            let mut input = open.call.input.clone();
            context.redactor().redact_json(&mut input);
            context.note(CallNote::Called(open.call.tool_name.clone(), input));
        }
        let scope = &self.outer.scope;
        let description = prepared.description(&open.call, scope);
        open.kind = description.kind;
        scope.announce(&open.call, &prepared, description, false);
        let work = prepared.run(context).map(move |result| (number, result));
        self.running.push(work.boxed());
    }

    /// Reports and journals a call's result. `None` if it has none, because it was stopped or is no longer wanted.
    fn finish_call(&mut self, number: u32, result: ToolResult) -> Option<Arc<InnerResult>> {
        let mut open = self.open.remove(&number)?;
        let stays_open = matches!(result, Err(ToolError::Stopped)) && !self.outer.is_cancelled();
        let mut output = output_of(result);
        if let OpenCall::Tool(open) = &mut open {
            if stays_open {
                open.stage = Stage::Suspended;
            }
            let scope = &self.outer.scope;
            let redactor = scope.shared().redactor_with(&lock(&open.live.consents));
            let content = scope.report_result(&open.call, open.kind, &mut output, &redactor);
            if let Some(Part::Json { value }) = content.into_iter().next() {
                output.value = value;
            }
        }
        if stays_open {
            self.is_suspended = true;
            self.open.insert(number, open);
            return None;
        }
        let result = Arc::new(InnerResult {
            value: output.value,
            text: output.text,
            is_error: output.is_error,
            facts: output.effects.facts,
            at_ms: now_ms(),
        });
        self.outer
            .note(CallNote::InnerResult(number, result.clone()));
        self.take_facts(&result);
        Some(result)
    }

    fn take_facts(&mut self, result: &Arc<InnerResult>) {
        let facts = &result.facts;
        self.facts.changed.extend_from_slice(&facts.changed);
        self.facts.scratch.extend(facts.scratch.clone());
        self.facts.remarks.extend_from_slice(&facts.remarks);
        if facts.flow == Flow::EndTurn {
            self.facts.flow = Flow::EndTurn;
        }
        if facts.successor.is_some() {
            self.facts.successor.clone_from(&facts.successor);
        }
        // The model has not seen this result. So it gets no pin, and what it saw of a file earlier still counts.
        for (key, note) in &facts.knowledge {
            let is_new = !key.starts_with(PIN) && self.outer.knowledge(key).is_none();
            if is_new || note.is_null() {
                self.facts.knowledge.insert(key.clone(), note.clone());
            }
        }
        if !facts.knowledge.is_empty() || !facts.scratch.is_empty() {
            self.unapplied.push(result.clone());
        }
    }
}

impl OpenCall {
    fn has_begun(&self) -> bool {
        matches!(self, Self::Tool(open) if matches!(open.stage, Stage::Running | Stage::Suspended))
    }

    fn is_running_tool(&self) -> bool {
        matches!(self, Self::Tool(open) if matches!(open.stage, Stage::Running))
    }
}
