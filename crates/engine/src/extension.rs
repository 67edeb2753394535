//! The points at which other crates take part in a conversation.

use std::sync::Arc;

use async_trait::async_trait;
use consort_policy::Policy;
use consort_protocol::{AgentId, Error, Event, Finish, Prompt};
use serde_json::Value;

use crate::{
    AgentSpec, Context, Environment, Recorder, Tool, ToolError, ToolOutput, Toolbox, TurnStart,
};

/// Takes part in a conversation at fixed points. Hooks, MCP and file hints are extensions.
///
/// Every future here is dropped if its agent is stopped. Text that it returns is redacted before a model sees it.
#[async_trait]
pub trait Extension: Send + Sync {
    /// More tools for one run of an agent. They are part of its cached prefix, so their order and specs must be stable.
    async fn tools(&self, _agent: &AgentSpec) -> Offer {
        Offer::default()
    }

    /// What records or replays a turn, if this extension does. An error keeps the turn from starting.
    async fn recorder(&self, _turn: &TurnStart<'_>) -> Result<Option<Arc<dyn Recorder>>, Error> {
        Ok(None)
    }

    /// Sees the user's prompt before a turn. It may return context for the model, or refuse the prompt.
    async fn before_prompt(&self, _prompt: &Prompt) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Sees what the user sends the root agent in mid-turn. It may return context for the model.
    fn before_steering(&self, _text: &str) -> Option<String> {
        None
    }

    /// The root agent is about to work: as a turn begins or is carried on, and after a handover. The context belongs
    /// to no tool call, so it cannot remember, detach or start agents. Drop it in [`after_turn`](Self::after_turn).
    async fn before_turn(&self, _root: &Context) {}

    /// What has happened that an agent should know. It is asked before each step, and the text joins that request.
    fn take_news(&self, _agent: &AgentId) -> Option<String> {
        None
    }

    /// Sees a call before it runs, and may refuse it.
    async fn before_tool(
        &self,
        _tool: &str,
        _input: &Value,
        _context: &Context,
    ) -> Result<(), ToolError> {
        Ok(())
    }

    /// Sees a call's output, and may add to it.
    async fn after_tool(
        &self,
        _tool: &str,
        _input: &Value,
        _output: &mut ToolOutput,
        _context: &Context,
    ) {
    }

    /// Sees a model-driven agent about to end. Text that it returns goes to the agent, which then takes another step.
    async fn before_stop(&self, _stopping: Stopping<'_>) -> Option<String> {
        None
    }

    /// The root agent is about to end the turn. Text that it returns goes to the agent, which then takes another
    /// step, as often as the turn's limits allow. `can_go_on` is false if no model would read that text.
    async fn before_finish(&self, _root: &Context, _can_go_on: bool) -> Option<String> {
        None
    }

    /// The turn is over, however it ended. The extension may add to what the front end is told.
    async fn after_turn(&self, _finish: &mut Finish) {}

    /// An agent's history is about to be pruned. `manual` means that the user asked for it.
    async fn before_compaction(&self, _agent: &AgentId, _manual: bool) {}

    /// Sees each event as it is sent. It must not block.
    fn observe(&self, _event: &Event) {}

    /// Notices for the user. The engine collects them after the methods for prompts, tools, stops and compactions.
    fn take_notices(&self) -> Vec<String> {
        Vec::new()
    }

    /// The site of this name, if this extension makes such sites.
    async fn site(&self, _name: &str) -> Option<Result<Arc<Site>, Error>> {
        None
    }

    /// The conversation is being closed: end whatever was started for it.
    async fn close(&self) {}
}

/// Tools that an [`Extension`] gives an agent.
#[derive(Clone, Default)]
pub struct Offer {
    /// Its model may call all of these.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Set if they are too many to declare, so that the model must search for them. It tells the model where they come
    /// from, as in "these MCP servers: a, b", and is part of the cached prefix.
    pub on_demand: Option<String>,
    /// What the user should know, such as that a server did not start.
    pub notices: Vec<String>,
}

/// An agent whose model has ended its turn.
#[derive(Clone, Copy)]
pub struct Stopping<'a> {
    /// Its id.
    pub agent: &'a AgentId,
    /// Its definition's id.
    pub agent_type: &'a str,
    /// The last thing that it said.
    pub last_words: &'a str,
    /// How often an extension has already made it go on in this run.
    pub times_sent_back: usize,
    /// Its history and its budget. The context belongs to no call, so it cannot remember, detach or start agents.
    pub context: &'a Context,
}

/// Where an agent works: the user's project, or an isolated copy of it. Children work where their parent does.
pub struct Site {
    /// Its folder, its processes, and the values of prompt placeholders.
    pub environment: Arc<dyn Environment>,
    /// What may be done there.
    pub policy: Arc<Policy>,
    /// The tools, bound to it.
    pub toolbox: Toolbox,
}
