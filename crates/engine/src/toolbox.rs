//! The set of tools at a site: finding the tool for a call, and having it describe and prepare that call.

use std::{borrow::Cow, sync::Arc};

use consort_protocol::{
    CallDescription, DescribedMessage, Message, ToolCall, ToolInfo, did_you_mean, summarise_input,
};
use serde_json::Value;

use crate::{
    AgentSpec, CallDetails, Context, EditStyle, Prepared, Tool, input_repair, on_demand, prompts,
};

/// The tools that a conversation knows.
#[derive(Clone, Default)]
pub struct Toolbox {
    tools: Vec<Arc<dyn Tool>>,
}

/// A call that a tool has accepted.
pub(crate) struct AcceptedCall {
    pub tool: Arc<dyn Tool>,
    /// The input as it was meant, which is what hooks and the user must see.
    pub input: Value,
    pub description: Arc<CallDescription>,
}

impl Toolbox {
    /// Adds a tool, in place of any with the same name.
    pub fn add(&mut self, tool: Arc<dyn Tool>) {
        let known = self.names().position(|name| name == tool.name());
        match known {
            Some(index) => self.tools[index] = tool,
            None => self.tools.push(tool),
        }
    }

    /// The names of all tools.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.name())
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.iter().find(|tool| tool.name() == name)
    }

    /// All tools, in the order in which models are told of them.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Tool>> {
        self.tools.iter()
    }

    /// What the tool with this name says about itself. Of an unknown tool nothing is said.
    pub fn info(&self, name: &str) -> ToolInfo {
        self.get(name).map(|tool| tool.info()).unwrap_or_default()
    }

    /// The way of editing that the tool with this name belongs to.
    pub(crate) fn edit_style(&self, name: &str) -> Option<EditStyle> {
        self.get(name)?.edit_style()
    }

    /// The way of editing whose tools an embedding program has taken over, unless it has taken both or neither.
    pub(crate) fn overridden_edit_style(&self) -> Option<EditStyle> {
        let overridden = self.iter().filter(|tool| tool.is_overridden());
        let mut styles = overridden.filter_map(|tool| tool.edit_style());
        let first = styles.next()?;
        styles.all(|style| style == first).then_some(first)
    }

    /// Describes a call without running it, such as a stored one. Its tool need not exist any more.
    pub fn describe(&self, name: &str, input: &Value) -> CallDescription {
        if self.get(name).is_none()
            && let Some(Ok((name, input))) = on_demand::unwrap_call(name, input)
        {
            return self.describe(&name, &input);
        }
        let Some(tool) = self.find(name) else {
            return description(name, ToolInfo::default(), CallDetails::default(), input);
        };
        let details = tool
            .describe(input)
            .or_else(|| tool.describe(&mend(&tool, input)));
        description(name, tool.info(), details.unwrap_or_default(), input)
    }

    /// The tool with this name, which may be the search that every agent can make.
    fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        let own = self.get(name).cloned();
        own.or_else(|| on_demand::search_tool_named(name))
    }

    /// The call that is meant: for a call of [`CALL_TOOL`](crate::CALL_TOOL), the one that it carries.
    pub(crate) fn unwrapped<'a>(&self, call: &'a ToolCall) -> Cow<'a, ToolCall> {
        if call.defect.is_some() || self.get(&call.tool_name).is_some() {
            return Cow::Borrowed(call);
        }
        match on_demand::unwrap_call(&call.tool_name, &call.input) {
            None => Cow::Borrowed(call),
            Some(Ok((tool_name, input))) => Cow::Owned(ToolCall {
                tool_call_id: call.tool_call_id.clone(),
                tool_name,
                input,
                ..ToolCall::default()
            }),
            Some(Err(error)) => Cow::Owned(ToolCall {
                defect: Some(error.to_string()),
                ..call.clone()
            }),
        }
    }

    /// Describes the calls in a stored history.
    pub fn describe_history(&self, history: &[Arc<Message>]) -> Vec<DescribedMessage> {
        let describe = |call: &ToolCall| Arc::new(self.describe(&call.tool_name, &call.input));
        history
            .iter()
            .map(|message| DescribedMessage {
                message: message.clone(),
                calls: message.calls().map(describe).collect(),
            })
            .collect()
    }

    /// The tools that an agent's model may call, in a fixed order.
    pub(crate) fn held_by(&self, agent: &AgentSpec, pruned: bool) -> Self {
        let listed = &agent.definition.tool_names;
        let is_held = |tool: &&Arc<dyn Tool>| {
            listed.iter().any(|name| name == tool.name())
                || tool.implied_by(agent)
                || (pruned && tool.follows_pruning())
        };
        Self {
            tools: self.iter().filter(is_held).cloned().collect(),
        }
    }

    /// The tools whose names pass the test.
    pub(crate) fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let kept = self.iter().filter(|tool| is_kept(tool.name()));
        Self {
            tools: kept.cloned().collect(),
        }
    }

    /// These tools and, after them, those of `more` whose names are free.
    pub(crate) fn with(&self, more: &[Arc<dyn Tool>]) -> Self {
        let more = more.iter().filter(|tool| self.get(tool.name()).is_none());
        Self {
            tools: self.iter().chain(more).cloned().collect(),
        }
    }

    /// Finds the tool for a call and has it read the input. The error is for the model.
    pub(crate) fn prepare(
        &self,
        call: &ToolCall,
        caller: &Context,
    ) -> Result<(Arc<AcceptedCall>, Prepared), String> {
        let call = &*self.unwrapped(call);
        if let Some(defect) = &call.defect {
            return Err(defect.clone());
        }
        if let Some(tool) = &self.find(&call.tool_name) {
            return match accept(tool, call.input.clone(), caller) {
                // If mending does not help, the first error is the one that fits what the model wrote.
                Err(error) if caller.is_on_behalf_of_model() => {
                    accept(tool, mend(tool, &call.input), caller).or(Err(error))
                }
                result => result,
            };
        }
        for tool in self.iter() {
            if let Some(input) = tool.adopt(call, caller) {
                return accept(tool, input, caller);
            }
        }
        Err(self.no_such_tool(&call.tool_name))
    }

    fn no_such_tool(&self, name: &str) -> String {
        if self.tools.is_empty() {
            return format!("You have no tool `{name}`, nor any other. Answer in text.");
        }
        format!(
            "You have no tool `{name}`.{} Your tools: {}.",
            did_you_mean(name, self.names()),
            prompts::some_names(self.names())
        )
    }
}

fn mend(tool: &Arc<dyn Tool>, input: &Value) -> Value {
    input_repair::repair(&tool.spec().input_schema, input)
}

fn accept(
    tool: &Arc<dyn Tool>,
    input: Value,
    caller: &Context,
) -> Result<(Arc<AcceptedCall>, Prepared), String> {
    let prepared = tool.clone().prepare(&input, caller)?;
    let details = CallDetails {
        summary: prepared.summary.clone(),
        action: tool.describe(&input).and_then(|details| details.action),
    };
    let accepted = AcceptedCall {
        description: Arc::new(description(tool.name(), tool.info(), details, &input)),
        tool: tool.clone(),
        input,
    };
    Ok((Arc::new(accepted), prepared))
}

fn description(name: &str, info: ToolInfo, details: CallDetails, input: &Value) -> CallDescription {
    let summary = if details.summary.is_empty() {
        summarise_input(input)
    } else {
        details.summary
    };
    CallDescription {
        kind: info.kind,
        verb: info.verb.unwrap_or(name).to_owned(),
        summary,
        quiet: info.is_quiet,
        action: details.action,
    }
}
