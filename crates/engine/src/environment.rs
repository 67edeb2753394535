//! What the engine needs from the project and the machine that agents work on.

use std::sync::Arc;

use async_trait::async_trait;
use consort_policy::{Access, Host, Redactor, Rule};
use consort_protocol::{AgentId, Error, HostRequest, Message, Overwrite, Prompt};
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use crate::AgentSpec;

/// The project and machine that a conversation works on. An extension that knows the type can downcast to it.
#[async_trait]
pub trait Environment: Host + std::any::Any + Send + Sync {
    /// The folder that agents work in.
    fn root(&self) -> &std::path::Path;

    /// A turn starts. `key` is the same when an interrupted turn is taken up again.
    async fn begin_turn(&self, key: &str, label: &str);

    /// The text for a prompt placeholder such as `CODEBUFF_PROJECT_ROOT`, or `None` for an unknown name.
    async fn placeholder(&self, name: &str) -> Option<String>;

    /// Whether a placeholder changes as work goes on. Such a change does not renew a system prompt, which would lose
    /// the provider's cache.
    fn is_volatile(&self, name: &str) -> bool;

    /// What an agent is told before its prompt. It is asked for briefed agents, and for any root agent.
    async fn briefing(&self, request: BriefingRequest<'_>) -> Briefing;

    /// Ends the processes that these agents started.
    async fn end_processes(&self, agents: Vec<AgentId>);

    /// Carries out a program's request about a file. `permit` is the permission check.
    fn serve(
        &self,
        request: HostRequest,
        permit: &dyn Fn(&Access) -> Result<(), String>,
    ) -> Result<Value, String>;

    /// What writing `content` to the real `path` would replace, for a request for approval. `None` for a new file.
    async fn overwrite(
        &self,
        _path: &std::path::Path,
        _content: &str,
        _redactor: Redactor,
    ) -> Option<Overwrite> {
        None
    }

    /// What the user would agree to, if only the basic sandbox can be had and they have not decided on it.
    fn basic_sandbox_terms(&self) -> Option<String> {
        None
    }

    /// Keeps the user's answer to those terms.
    fn decide_on_basic_sandbox(&self, _is_accepted: bool) -> Result<(), Error> {
        Ok(())
    }

    /// Keeps rules that the user has chosen to allow always.
    fn save_rules(&self, rules: &[Rule]) -> Result<(), Error>;

    /// Keeps allow and deny rules that the user has chosen for every project.
    fn save_rules_everywhere(&self, _allow: &[Rule], _deny: &[Rule]) -> Result<(), Error> {
        Err(Error::failed(
            "there is no place for the rules of every project",
        ))
    }
}

/// An agent that is about to start a run.
pub struct BriefingRequest<'a> {
    /// Its id.
    pub agent: &'a AgentId,
    /// Its definition, and whether it is briefed.
    pub spec: &'a AgentSpec,
    /// What it is asked, redacted.
    pub prompt: &'a Prompt,
    /// Whether it has yet to be told of this project.
    pub is_fresh: bool,
    /// What it has been told so far.
    pub history: &'a [Arc<Message>],
    /// Its notes so far.
    pub knowledge: &'a Map<String, Value>,
}

/// Facts about the project for an agent that is starting.
#[derive(Default)]
pub struct Briefing {
    /// What is known at once.
    pub now: String,
    /// What concerns this prompt, such as the code that it names. It stands just before the prompt.
    pub for_prompt: String,
    /// What joins the agent's notes, as a tool's would that had shown the same.
    pub knowledge: Map<String, Value>,
    /// What was too slow to wait for. It joins the first request after it is ready.
    pub later: Option<BoxFuture<'static, String>>,
}
