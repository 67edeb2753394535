use std::sync::Arc;

use consort_protocol::{ToolCall, did_you_mean};
use serde_json::Value;

use crate::{AgentSpec, Context, Prepared, Tool, slips};

/// The tools that a conversation knows.
#[derive(Clone, Default)]
pub struct Toolbox {
    tools: Vec<Arc<dyn Tool>>,
}

impl Toolbox {
    /// Adds a tool, in place of any with the same name.
    pub fn add(&mut self, tool: Arc<dyn Tool>) {
        match self
            .tools
            .iter_mut()
            .find(|known| known.name() == tool.name())
        {
            Some(known) => *known = tool,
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

    /// The tools that an agent's model may call, in a fixed order.
    pub(crate) fn held_by(&self, agent: &AgentSpec, pruned: bool) -> Self {
        let listed = |tool: &dyn Tool| {
            agent
                .definition
                .tool_names
                .iter()
                .any(|name| name == tool.name())
        };
        let held = |tool: &&Arc<dyn Tool>| {
            listed(&***tool) || tool.implied_by(agent) || pruned && tool.follows_pruning()
        };
        Self {
            tools: self.iter().filter(held).cloned().collect(),
        }
    }

    /// These tools and, after them, those of `more` whose names are free.
    pub(crate) fn with(&self, more: &[Arc<dyn Tool>]) -> Self {
        let more = more.iter().filter(|tool| self.get(tool.name()).is_none());
        Self {
            tools: self.iter().chain(more).cloned().collect(),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<dyn Tool>> {
        self.tools.iter()
    }

    /// Finds the tool for a call and has it read the input. Returns the tool's name too, and the input as it was
    /// meant, which is what hooks and the user must see.
    pub(crate) fn prepare(
        &self,
        call: &ToolCall,
        caller: &Context,
    ) -> Result<(String, Value, Prepared), String> {
        if let Some(defect) = &call.defect {
            return Err(defect.clone());
        }
        let prepare = |tool: &Arc<dyn Tool>, input: Value| {
            tool.clone()
                .prepare(&input, caller)
                .map(|prepared| (tool.name().to_owned(), input, prepared))
        };
        if let Some(tool) = self.get(&call.tool_name) {
            return prepare(tool, call.input.clone()).or_else(|error| {
                match caller.is_model_call() {
                    true => prepare(tool, slips::mend(&tool.spec().input_schema, &call.input))
                        .map_err(|_| error),
                    false => Err(error),
                }
            });
        }
        if let Some((tool, input)) = self
            .iter()
            .find_map(|tool| Some((tool, tool.adopt(call, caller)?)))
        {
            return prepare(tool, input);
        }
        let (name, names) = (&call.tool_name, self.names().collect::<Vec<_>>());
        Err(if names.is_empty() {
            format!("You have no tool `{name}`, nor any other. Answer in text.")
        } else {
            format!(
                "You have no tool `{name}`.{} Your tools: {}.",
                did_you_mean(name, self.names()),
                names.join(", ")
            )
        })
    }
}
