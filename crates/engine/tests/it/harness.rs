//! A conversation with a journal in a temporary folder, and the fake tools that the tests share.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use consort_engine::{
    AgentSpec, Assignment, Briefing, BriefingRequest, Context, Conversation, Environment,
    Extension, Lane, Limits, Parts, Prepared, Roster, Site, Target, Tool, ToolError, ToolOutput,
    ToolResult, Toolbox, Turn, TurnRequest, lock,
};
use consort_journal::{Journal, Log};
use consort_models::Models;
use consort_policy::{Access, Host, Mode, Policy, Rule};
use consort_protocol::{
    AgentDefinition, AgentId, Error, Event, Finish, HostRequest, Instruction, Resumption,
    StepProgram, ToolSpec,
};
use consort_testkit::{Flavor, Provider, Reply, Request};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The root agent is `lead`. It and `helper` hold every tool, may spawn `helper`, and have their id as system prompt.
pub struct Harness {
    pub provider: Provider,
    pub limits: Limits,
    pub extensions: Vec<Arc<dyn Extension>>,
    /// The instructions of the lead's program. Without any, it has no program.
    pub program: Vec<Instruction>,
    pub journal: Journal,
    log: Arc<Log>,
    toolbox: Toolbox,
    root: PathBuf,
    _folder: TempDir,
}

impl Harness {
    pub async fn new(provider: Provider) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let journal = Journal::open(&root.join("journal")).unwrap();
        let log = Arc::new(journal.create(&root).await.unwrap());
        let mut harness = Self {
            provider,
            limits: Limits::default(),
            extensions: Vec::new(),
            program: Vec::new(),
            journal,
            log,
            toolbox: Toolbox::default(),
            root,
            _folder: folder,
        };
        harness.tool("echo", Lane::Look, async |input, _| {
            Ok(ToolOutput::message(
                input["text"].as_str().unwrap_or("nothing"),
            ))
        });
        harness.tool("spawn", Lane::Delegate, spawn);
        harness
    }

    pub async fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::new(Provider::replies(replies)).await
    }

    pub fn tool<Run: Future<Output = ToolResult> + Send + 'static>(
        &mut self,
        name: &'static str,
        lane: Lane,
        run: impl Fn(Value, Context) -> Run + Send + Sync + 'static,
    ) {
        let run = Box::new(move |input, context| run(input, context).boxed());
        self.toolbox.add(Arc::new(FakeTool { name, lane, run }));
    }

    /// Opens the conversation afresh, so that it knows only what the journal holds.
    pub fn open(&self) -> Conversation {
        let mut roster = Roster::default();
        for id in ["lead", "helper"] {
            let definition = AgentDefinition {
                id: id.to_owned(),
                system_prompt: id.to_owned(),
                tool_names: self.toolbox.names().map(str::to_owned).collect(),
                spawnable_agents: vec!["helper".to_owned()],
                ..AgentDefinition::default()
            };
            let mut spec = AgentSpec::from(definition);
            if id == "lead" && !self.program.is_empty() {
                let instructions = self.program.clone();
                spec.program = Some(Arc::new(move |_| {
                    Box::new(FixedProgram(instructions.clone().into_iter()))
                }));
            }
            roster.add(spec);
        }
        let models = Models::new(consort_models::Settings {
            env: self.provider.env(Flavor::Anthropic).into_iter().collect(),
            model: Some(Flavor::Anthropic.model().to_owned()),
            max_retries: Some(0),
            ..Default::default()
        });
        let policy = Policy::new(consort_policy::Settings {
            mode: Mode::Ask,
            root: self.root.clone(),
            ..Default::default()
        });
        Conversation::new(Parts {
            models: Arc::new(models),
            roster: Arc::new(roster),
            home: Arc::new(Site {
                environment: Arc::new(EmptyProject(self.root.clone())),
                policy: Arc::new(policy),
                toolbox: self.toolbox.clone(),
            }),
            extensions: self.extensions.clone(),
            log: self.log.clone(),
            limits: self.limits.clone(),
            default_agent: "lead".to_owned(),
            keys: Vec::new(),
        })
    }

    /// Starts an attended turn.
    pub async fn start(&self, prompt: &str) -> Turn {
        let request = TurnRequest {
            attended: true,
            ..request(prompt)
        };
        self.open().start(request).await.unwrap()
    }

    /// Runs an unattended turn.
    pub async fn run(&self, prompt: &str) -> Finish {
        finish(self.open().start(request(prompt)).await.unwrap()).await
    }

    pub async fn resume(&self) -> Finish {
        finish(self.open().start(TurnRequest::default()).await.unwrap()).await
    }

    pub fn last_request(&self) -> Arc<Request> {
        self.provider.requests().pop().unwrap()
    }

    /// The texts of all tool results in the last request.
    pub fn results(&self) -> Vec<String> {
        self.last_request()
            .tool_results()
            .iter()
            .map(|result| result.text.clone())
            .collect()
    }
}

pub fn request(prompt: &str) -> TurnRequest {
    TurnRequest {
        prompt: Some(prompt.into()),
        ..TurnRequest::default()
    }
}

pub async fn finish(turn: Turn) -> Finish {
    turn.finish().await.unwrap()
}

/// Skips events until `pick` returns a value.
pub async fn wait_for<T>(turn: &mut Turn, pick: impl Fn(Event) -> Option<T>) -> T {
    loop {
        if let Some(value) = pick(turn.next().await.expect("the turn ended first")) {
            return value;
        }
    }
}

/// Interrupts a turn once a call has reached [`hang`].
pub async fn interrupt_when_hanging(mut turn: Turn) -> Finish {
    wait_for(&mut turn, |event| {
        matches!(event, Event::ToolProgress { .. }).then_some(())
    })
    .await;
    turn.control().cancel();
    finish(turn).await
}

/// Reports progress, and then waits until the call is stopped.
pub async fn hang(context: &Context) -> ToolResult {
    context.progress("hanging");
    context.stop().cancelled().await;
    Err(ToolError::Stopped)
}

/// A reply that calls these tools with no input.
pub fn calls(tools: &[&str]) -> Reply {
    let mut reply = Reply::new();
    for tool in tools {
        reply = reply.call(tool, json!({}));
    }
    reply
}

/// A reply that spawns an agent of each of these types.
pub fn spawns(agents: &[&str]) -> Reply {
    Reply::tool("spawn", json!({ "agents": agents }))
}

/// Gives one line for each child: its answer, or why it did not start.
async fn spawn(input: Value, context: Context) -> ToolResult {
    let mut assignments = Vec::new();
    for agent in input["agents"].as_array().unwrap() {
        assignments.push(Assignment::new(
            Target::New(agent.as_str().unwrap().to_owned()),
            "help",
        ));
    }
    let mut lines = Vec::new();
    for report in context.spawn(assignments).await? {
        lines.push(match report {
            Ok(report) => format!("{}: {}", report.id, report.output.text()),
            Err(error) => error.to_string(),
        });
    }
    Ok(ToolOutput::message(lines.join("\n")))
}

/// What tools and extensions have done, in order.
#[derive(Clone, Default)]
pub struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    pub fn add(&self, entry: impl Into<String>) {
        lock(&self.0).push(entry.into());
    }

    pub fn entries(&self) -> Vec<String> {
        lock(&self.0).clone()
    }
}

type RunTool = dyn Fn(Value, Context) -> BoxFuture<'static, ToolResult> + Send + Sync;

struct FakeTool {
    name: &'static str,
    lane: Lane,
    run: Box<RunTool>,
}

impl Tool for FakeTool {
    fn name(&self) -> &str {
        self.name
    }

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.name.to_owned(),
            description: "A fake tool.".to_owned(),
            input_schema: json!({ "type": "object", "properties": {} }),
        }
    }

    fn prepare(self: Arc<Self>, input: &Value, _: &Context) -> Result<Prepared, String> {
        let input = input.clone();
        Ok(Prepared {
            lane: self.lane,
            summary: String::new(),
            run: Box::new(move |context| (self.run)(input, context)),
        })
    }
}

struct FixedProgram(std::vec::IntoIter<Instruction>);

#[async_trait]
impl StepProgram for FixedProgram {
    async fn next(&mut self, _: Resumption<'_>) -> Result<Option<Instruction>, Error> {
        Ok(self.0.next())
    }
}

struct EmptyProject(PathBuf);

impl Host for EmptyProject {
    fn sandbox(&self) -> Result<(), Error> {
        Ok(())
    }

    fn uncommitted(&self) -> Vec<String> {
        Vec::new()
    }
}

#[async_trait]
impl Environment for EmptyProject {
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

    fn save_rules(&self, _: &[Rule]) -> Result<(), Error> {
        Ok(())
    }
}
