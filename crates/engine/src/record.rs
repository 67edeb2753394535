//! What the journal holds of a run. These types are a stored format: change them only with a migration.

use std::sync::Arc;

use consort_protocol::{AgentId, ModelRole, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Facts, history::HistoryRef, store::BlobId};

/// One change to an agent's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// Always first. It holds the whole starting state, so earlier runs need not be read.
    Began(Box<RunStart>),
    /// Mail that arrived when it could not yet join the history.
    Held(BlobId),
    /// A message joins the history.
    Appended(BlobId),
    /// A model call is about to be made.
    Asked,
    /// The provider rejected the signatures of earlier reasoning, so that reasoning is not sent again.
    Unsealed,
    /// A reply, whose calls now await results.
    Opened {
        reply: BlobId,
        source: ReplySource,
        /// The size of the request and the reply; 0 if no provider counted it.
        context_tokens: u64,
        /// Whether the model stopped before it had finished.
        unfinished: bool,
    },
    /// A call has done something that it must find again if it is run again.
    Noted { call: CallRef, note: CallNote },
    /// A call of the open reply has its result.
    Finished {
        call: usize,
        outcome: Box<CallOutcome>,
    },
    /// A call that went on in the background has ended, and this message will say how.
    Delivered {
        call: CallRef,
        message: BlobId,
        facts: Box<Facts>,
    },
    /// The history was pruned.
    Pruned { history: HistoryRef, prefix: BlobId },
    /// Every call has its result, and the results join the history.
    Closed { ends_turn: bool },
    /// The program gave its next instruction, of which this is a digest.
    Yielded {
        digest: String,
        /// The answers to the requests that it made to its host on the way.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        answers: Vec<HostAnswer>,
    },
    /// One reply for a `GENERATE_N`.
    Generated(String),
    /// The run is over. A run in a halted turn has no such record, and can be resumed.
    Ended(RunEnd),
}

/// The answer to a program's request about a file or the clock. The program throws the error's text.
pub(crate) type HostAnswer = Result<Value, String>;

/// A child's run, or the message that said why it could not start.
pub(crate) type SpawnedChild = Result<RunRef, String>;

/// The state in which a run starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunStart {
    pub agent_type: String,
    pub parent: Option<AgentId>,
    pub prompt: String,
    /// What the user typed, if the prompt is something else, such as the text that a command stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typed: Option<String>,
    pub params: Value,
    pub read_only: bool,
    pub prefix: BlobId,
    pub history: HistoryRef,
    /// How many leading messages came from the parent, or are shared with siblings.
    pub fork_point: Option<usize>,
    pub knowledge: Map<String, Value>,
    /// The run with which the user's turn began. It differs from this one after a handover.
    pub turn: u32,
    #[serde(default)]
    pub count: TokenCount,
    pub setup: Setup,
}

/// The size that a provider last reported for the start of a history.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "(u64, usize)", into = "(u64, usize)")]
pub(crate) struct TokenCount {
    pub tokens: u64,
    /// How many leading messages those tokens cover. It is 0 once the history has been rewritten.
    pub messages: usize,
}

impl From<(u64, usize)> for TokenCount {
    fn from((tokens, messages): (u64, usize)) -> Self {
        Self { tokens, messages }
    }
}

impl From<TokenCount> for (u64, usize) {
    fn from(count: TokenCount) -> Self {
        (count.tokens, count.messages)
    }
}

impl RunStart {
    /// The prompt as the user knows it.
    pub fn shown_prompt(&self) -> &str {
        self.typed.as_deref().unwrap_or(&self.prompt)
    }

    /// Whether the root's run only summarises the history. The journal stores that as the prompt.
    pub fn is_compaction(&self) -> bool {
        self.prompt == crate::turn::COMPACT
    }
}

/// How one agent differs from its definition. It holds for that agent's later runs too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// Where it works, if not where its parent does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Of its definition's tools, the only ones that it keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// Replaces its definition's system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// Replaces the environment's briefing. Siblings with the same one share it in the provider's cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub briefing: Option<String>,
    /// Replaces its definition's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Replaces its definition's role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<ModelRole>,
    /// Replaces its definition's limit on steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    /// Bars it from changing anything.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Whatever the tool that spawned it wants to find again.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub label: Value,
}

/// Names one call of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CallRef {
    pub reply: BlobId,
    pub index: usize,
}

/// What a call has done so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallNote {
    /// It is about to do something that must not be done twice.
    Effect,
    /// It has begun these children, or could not.
    Children(String, Vec<SpawnedChild>),
    /// It has computed this value.
    Memo(String, Value),
    /// Its [inner call](crate::InnerCalls) of this number has done something.
    Inner(u32, Box<CallNote>),
    /// It is an inner call that has started, with this tool and input.
    Called(String, Value),
    /// Its inner call of this number has ended.
    InnerResult(u32, Arc<InnerResult>),
}

/// How an [inner call](crate::InnerCalls) ended, with its secrets redacted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InnerResult {
    /// What scripts get.
    pub value: Value,
    /// What a model would have read.
    pub text: String,
    /// Whether the call failed.
    pub is_error: bool,
    /// What it would have done to its agent.
    pub facts: Facts,
    /// When it ended, in milliseconds since the Unix epoch.
    pub at_ms: u64,
}

/// Who wrote a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReplySource {
    Model,
    Program,
    /// A program, which keeps the call and its result out of the history.
    Hidden,
}

/// Names one run of an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunRef {
    pub agent: AgentId,
    pub run: u32,
}

/// A call's result and its effects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallOutcome {
    pub result: BlobId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub append: Option<BlobId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<HistoryRef>,
    pub facts: Facts,
    /// Whether the call goes on in the background.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub detached: bool,
    /// When the call was launched. The first release did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_ms: Option<u64>,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunEnd {
    Completed,
    Cancelled(String),
    Failed {
        message: String,
        status: Option<u16>,
    },
    /// Its program raised this error.
    Crashed(String),
}

impl RunEnd {
    /// Why the run did not complete, if it did not.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Completed => None,
            Self::Cancelled(reason)
            | Self::Failed {
                message: reason, ..
            }
            | Self::Crashed(reason) => Some(reason),
        }
    }
}

/// The stream of [`Timing`]s. It is apart from the agents' records, because only traces read it.
pub(crate) const TIMINGS: &str = "#times";

/// Something that happened at the moment when it was journaled.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Timing {
    /// A turn that was left open is taken up again.
    Resumed,
    Ended {
        agent: AgentId,
        run: u32,
        what: Timed,
    },
}

/// Something that has just ended.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Timed {
    /// A model call. One that was cut short has no usage, and may never have been sent.
    Request {
        model: String,
        queued_ms: u64,
        sent_ms: Option<u64>,
        usage: Option<Usage>,
    },
    /// A wait for the user.
    User {
        since_ms: u64,
        call: Option<CallRef>,
    },
    /// A call in the background, whose agent may not take the result until later.
    Background(CallRef),
    /// A run of a check, which may serve the calls of several agents, or none.
    Check {
        command: String,
        since_ms: u64,
        passed: bool,
    },
}

/// The [label](Setup::label) of a run, from its first record.
pub fn read_label(first_record: &str) -> Option<Value> {
    match serde_json::from_str(first_record).ok()? {
        Record::Began(start) => Some(start.setup.label),
        _ => None,
    }
}

impl Record {
    /// The prefix that must be loaded before the record can be applied.
    pub fn prefix_id(&self) -> Option<BlobId> {
        match self {
            Self::Began(start) => Some(start.prefix),
            Self::Pruned { prefix, .. } => Some(*prefix),
            _ => None,
        }
    }

    /// The messages that must be loaded before the record can be applied.
    pub fn message_ids(&self) -> Vec<BlobId> {
        match self {
            Self::Began(start) => start.history.ids().collect(),
            Self::Pruned { history, .. } => history.ids().collect(),
            Self::Held(id)
            | Self::Appended(id)
            | Self::Delivered { message: id, .. }
            | Self::Opened { reply: id, .. } => vec![*id],
            Self::Finished { outcome, .. } => {
                let history = outcome.history.iter().flat_map(HistoryRef::ids);
                history
                    .chain(outcome.append)
                    .chain([outcome.result])
                    .collect()
            }
            Self::Asked
            | Self::Unsealed
            | Self::Noted { .. }
            | Self::Closed { .. }
            | Self::Yielded { .. }
            | Self::Generated(_)
            | Self::Ended(_) => Vec::new(),
        }
    }
}
