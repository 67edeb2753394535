//! What a tool is, and what a call of one gives back.
//!
//! A call passes through three stages. Its tool describes it, for people and hooks. Then the tool prepares it, which
//! reads the input and says what the call may run beside. Last it runs, and gives a [`ToolOutput`].

use std::{fmt::Display, future::Future, sync::Arc};

use consort_protocol::{Action, Message, Part, ToolCall, ToolInfo, ToolKind, ToolSpec};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{AgentSpec, Context, EditStyle, History, schema};

/// Something that an agent can call. Most tools implement [`TypedTool`] instead.
pub trait Tool: Send + Sync {
    /// The name by which it is called.
    fn name(&self) -> &str;

    /// What a model is told of it.
    fn spec(&self) -> ToolSpec;

    /// Its kind, its verb and what other agents call it.
    fn info(&self) -> ToolInfo {
        ToolInfo::default()
    }

    /// Tells what a live or a stored call asks for, from its input alone. `None` if the tool cannot read that input.
    fn describe(&self, _input: &Value) -> Option<CallDetails> {
        None
    }

    /// Reads a call's input, and does nothing else. The error tells the model how to mend the call.
    fn prepare(self: Arc<Self>, input: &Value, caller: &Context) -> Result<Prepared, String>;

    /// Whether an agent needs this tool even though its definition does not list it.
    fn implied_by(&self, _agent: &AgentSpec) -> bool {
        false
    }

    /// The input with which this tool stands in for a call to a name that no tool has.
    fn adopt(&self, _call: &ToolCall, _caller: &Context) -> Option<Value> {
        None
    }

    /// The way of editing that it belongs to. See [`AgentSpec::one_edit_style`].
    fn edit_style(&self) -> Option<EditStyle> {
        None
    }

    /// Whether an embedding program does its work, perhaps on files that are elsewhere.
    fn is_overridden(&self) -> bool {
        false
    }

    /// Advice that it shares with other tools, which a search that finds any of them gives once.
    fn shared_guidance(&self) -> Option<String> {
        None
    }

    /// Whether its input is too bulky to store. Only a program's input is left out, which replay gives again.
    fn has_bulky_input(&self) -> bool {
        false
    }

    /// Whether every agent gets this tool once its history has been pruned, and none needs it before.
    fn follows_pruning(&self) -> bool {
        false
    }

    /// Whether an agent that holds this tool ends its turn only by an explicit call.
    fn demands_explicit_end(&self) -> bool {
        false
    }
}

/// A [`Tool`] whose input is a Rust type, from which its schema is derived.
pub trait TypedTool: Send + Sync + 'static {
    /// Its input. The doc comments on the fields are sent to the model.
    type Input: DeserializeOwned + JsonSchema + Send + 'static;
    /// See [`Tool::name`].
    const NAME: &'static str;
    /// What it does and when to use it.
    const DESCRIPTION: &'static str;
    /// See [`Tool::info`].
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Other);
    /// See [`Tool::demands_explicit_end`].
    const DEMANDS_EXPLICIT_END: bool = false;
    /// See [`Tool::has_bulky_input`].
    const HAS_BULKY_INPUT: bool = false;
    /// See [`Tool::follows_pruning`].
    const FOLLOWS_PRUNING: bool = false;

    /// What the call may run beside.
    fn lane(&self, input: &Self::Input, caller: &Context) -> Lane;

    /// The call in a few words, for people.
    fn summary(&self, _input: &Self::Input) -> String {
        String::new()
    }

    /// What the call asks for, in the terms that front ends and hooks understand.
    fn action(&self, _input: Self::Input) -> Option<Action> {
        None
    }

    /// Carries out the call.
    fn run(&self, input: Self::Input, context: Context) -> impl Future<Output = ToolResult> + Send;

    /// See [`Tool::implied_by`].
    fn implied_by(&self, _agent: &AgentSpec) -> bool {
        false
    }

    /// See [`Tool::adopt`].
    fn adopt(&self, _call: &ToolCall, _caller: &Context) -> Option<Value> {
        None
    }
}

impl<T: TypedTool> Tool for T {
    fn name(&self) -> &str {
        T::NAME
    }

    fn spec(&self) -> ToolSpec {
        tool_spec::<T::Input>(T::NAME, T::DESCRIPTION)
    }

    fn info(&self) -> ToolInfo {
        T::INFO
    }

    fn describe(&self, input: &Value) -> Option<CallDetails> {
        // Reading such input a second time would copy a whole history at every step.
        if T::HAS_BULKY_INPUT {
            return Some(CallDetails::default());
        }
        let input = T::Input::deserialize(input).ok()?;
        Some(CallDetails {
            summary: self.summary(&input),
            action: self.action(input),
        })
    }

    fn prepare(self: Arc<Self>, input: &Value, caller: &Context) -> Result<Prepared, String> {
        let input: T::Input = parse_input(input).map_err(|error| error.to_string())?;
        Ok(Prepared {
            lane: self.lane(&input, caller),
            summary: self.summary(&input),
            run: Box::new(move |context| Box::pin(async move { self.run(input, context).await })),
        })
    }

    fn implied_by(&self, agent: &AgentSpec) -> bool {
        TypedTool::implied_by(self, agent)
    }

    fn adopt(&self, call: &ToolCall, caller: &Context) -> Option<Value> {
        TypedTool::adopt(self, call, caller)
    }

    fn demands_explicit_end(&self) -> bool {
        T::DEMANDS_EXPLICIT_END
    }

    fn follows_pruning(&self) -> bool {
        T::FOLLOWS_PRUNING
    }

    fn has_bulky_input(&self) -> bool {
        T::HAS_BULKY_INPUT
    }
}

/// What a model is told of a tool whose input is `I`.
pub fn tool_spec<I: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        input_schema: schema::compact::<I>(),
    }
}

/// Reads a call's input. The error tells the model what is wrong, and what was expected.
pub fn parse_input<I: DeserializeOwned + JsonSchema>(input: &Value) -> Result<I, ToolError> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let expected = schema::compact::<I>();
        format!("Invalid input, so nothing was done: {error}. Expected: {expected}").into()
    })
}

/// What a tool says about one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallDetails {
    /// The call in a few words, for people.
    pub summary: String,
    /// What it asks for.
    pub action: Option<Action>,
}

/// A call that is ready to run.
pub struct Prepared {
    /// What it may run beside.
    pub lane: Lane,
    /// The call in a few words, for people.
    pub summary: String,
    /// Carries it out. After a crash it is run again, unless it had called [`Context::begin_effect`].
    pub run: Box<dyn FnOnce(Context) -> BoxFuture<'static, ToolResult> + Send>,
}

/// Decides which calls of one reply run together. A call waits for the earlier ones that it conflicts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Changes no file.
    Look,
    /// Spawns agents that change no file.
    Consult,
    /// Spawns agents that may change files.
    Delegate,
    /// Runs a command that may change files.
    Run,
    /// Edits files, or must be alone for another reason.
    Change,
    /// Makes [calls of its own](Context::inner_calls), which may do any of these.
    Script,
}

impl Lane {
    /// Whether the call works through other agents or calls, and only repeats what those did.
    pub fn has_children(self) -> bool {
        matches!(self, Self::Consult | Self::Delegate | Self::Script)
    }

    pub(crate) fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Change | Self::Script, _) | (_, Self::Change | Self::Script) => true,
            // This lets tests and a review run side by side.
            (Self::Consult, _) | (_, Self::Consult) => false,
            (Self::Run, _) | (_, Self::Run) => true,
            _ => false,
        }
    }
}

/// How a call ends.
pub type ToolResult = Result<ToolOutput, ToolError>;

/// Why a call has no ordinary output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ToolError {
    /// It failed. The text names the cause and the model's next move.
    #[error("{0}")]
    Failed(String),
    /// The agent or the turn was stopped first. If the turn is resumed, the call is taken up again.
    #[error("The call was stopped.")]
    Stopped,
}

impl ToolError {
    /// A failure, in the words of an error that is already fit for a model.
    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<&str> for ToolError {
    fn from(message: &str) -> Self {
        Self::Failed(message.to_owned())
    }
}

impl From<String> for ToolError {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

/// A call's result, in one form for scripts and one for the model.
#[derive(Default)]
pub struct ToolOutput {
    /// What scripts get.
    pub value: Value,
    /// What the model reads.
    pub text: String,
    /// Pictures, as [`Part::Media`].
    pub media: Vec<Part>,
    /// Whether the call failed.
    pub is_error: bool,
    /// What it does to the agent that called.
    pub effects: Effects,
}

impl ToolOutput {
    /// A result with no effect on the agent.
    pub fn new(value: Value, text: impl Into<String>) -> Self {
        Self {
            value,
            text: text.into(),
            ..Self::default()
        }
    }

    /// A result whose value is `{message}`.
    pub fn message(text: impl Into<String>) -> Self {
        let text = text.into();
        Self::new(json!({ "message": text }), text)
    }

    /// A failure whose value is `{errorMessage}`.
    pub fn error(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            is_error: true,
            ..Self::new(json!({ "errorMessage": text }), text)
        }
    }

    /// Sets what the call means for the turn.
    #[must_use]
    pub fn with_flow(mut self, flow: Flow) -> Self {
        self.effects.facts.flow = flow;
        self
    }
}

/// What a call does to the agent that made it. It is journaled with the result.
#[derive(Default)]
pub struct Effects {
    /// A message for the end of the history.
    pub append: Option<Message>,
    /// A history in place of the present one.
    pub history: Option<History>,
    /// The rest.
    pub facts: Facts,
}

/// The [`Effects`] that leave the history alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// What the call means for the turn.
    pub flow: Flow,
    /// The agent's new structured output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// Files that the call changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// Notes that go wherever the history goes: to later turns and to children that inherit it. `null` removes one.
    /// A text whose key starts with `pin:` is restated to the model after its history is pruned.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub knowledge: Map<String, Value>,
    /// Notes that last for this run.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub scratch: Map<String, Value>,
    /// What a hook has for the model, about a call whose result the model does not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// Has the history pruned now if it is near its limit, which from now on is at most this many tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prune_at: Option<u64>,
    /// The kind of agent that takes the turn over from the root, with its history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<String>,
}

/// What a call means for the agent's turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    /// The model must see the result, so another step follows.
    #[default]
    Continue,
    /// The result is no reason for another step.
    Quiet,
    /// The turn ends after this step.
    EndTurn,
}
