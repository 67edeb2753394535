//! Runs one turn of an agent that holds the given tools.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use consort_engine::{
    Briefing, BriefingRequest, Conversation, Environment, Limits, Parts, Roster, Site, Tool,
    Toolbox, TurnRequest,
};
use consort_journal::Journal;
use consort_models::Models;
use consort_policy::{Access, Host, Policy, Rule};
use consort_protocol::{AgentDefinition, AgentId, Command, Decision, Event, HostRequest};
use serde_json::Value;

struct NoProject(PathBuf);

impl Host for NoProject {
    fn sandbox(&self) -> Result<(), consort_protocol::Error> {
        Ok(())
    }

    fn uncommitted(&self) -> Vec<String> {
        Vec::new()
    }
}

#[async_trait]
impl Environment for NoProject {
    fn root(&self) -> &Path {
        &self.0
    }

    async fn begin_turn(&self, _: &str, _: &str) {}

    async fn placeholder(&self, _: &str) -> Option<String> {
        None
    }

    fn is_volatile(&self, _: &str) -> bool {
        false
    }

    async fn briefing(&self, _: BriefingRequest<'_>) -> Briefing {
        Briefing::default()
    }

    async fn end_processes(&self, _: Vec<AgentId>) {}

    fn serve(
        &self,
        _: HostRequest,
        _: &dyn Fn(&Access) -> Result<(), String>,
    ) -> Result<Value, String> {
        Err("there are no files".into())
    }

    fn save_rules(&self, _: &[Rule]) -> Result<(), consort_protocol::Error> {
        Ok(())
    }
}

/// The turn's events. The user gives the `decisions` in order, and then refuses.
pub async fn run(
    models: Arc<Models>,
    tools: Vec<Arc<dyn Tool>>,
    deny: &[&str],
    prompt: &str,
    decisions: &[Decision],
) -> Vec<Event> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let mut toolbox = Toolbox::default();
    let mut roster = Roster::default();
    for tool in tools {
        toolbox.add(tool);
    }
    let tool_names = toolbox.names().map(str::to_owned).collect();
    roster.add(
        AgentDefinition {
            id: "researcher".into(),
            tool_names,
            read_only: true,
            ..Default::default()
        }
        .into(),
    );
    let journal = Journal::open(&root).unwrap();
    let log = journal.create(&root).await.unwrap();
    let deny = deny.iter().map(|rule| rule.parse().unwrap()).collect();
    let environment = Arc::new(NoProject(root.clone()));
    let policy = Arc::new(Policy::new(consort_policy::Settings {
        root,
        deny,
        ..Default::default()
    }));
    let conversation = Conversation::new(Parts {
        models,
        roster: Arc::new(roster),
        home: Arc::new(Site {
            environment,
            policy,
            toolbox,
        }),
        extensions: Vec::new(),
        log: Arc::new(log),
        keys: Vec::new(),
        limits: Limits::default(),
        default_agent: "researcher".into(),
    });
    let request = TurnRequest {
        prompt: Some(prompt.into()),
        attended: true,
        ..Default::default()
    };
    let mut turn = conversation.start(request).await.unwrap();
    let mut events = Vec::new();
    let mut decisions = decisions.iter().copied();
    while let Some(event) = turn.next().await {
        if let Event::ApprovalRequest { request_id, .. } = event {
            turn.control().send(Command::Approve {
                request_id,
                decision: decisions.next().unwrap_or(Decision::Deny),
            });
        }
        events.push(event);
    }
    events
}
