//! A project on disk, and a stand-in for the lead.

use std::{fs, path::PathBuf, sync::Arc};

use consort_engine::{ToolError, ToolResult};
use consort_policy::{Access, Confinement, Policy, Rule};
use consort_protocol::AgentId;
use consort_tools::{
    CallContext, CallerState, Check, Grant, LeadRequest, Question, SetupCommand, StreamWorkspace,
    Workspace, WorkspaceServer, WorkspaceSettings,
};
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::JoinHandle;

/// Smaller than most messages, so that each is split.
const PIPE_BYTES: usize = 64;

pub struct Project {
    _folder: TempDir,
    /// The real path of the folder that holds the project and everything else.
    pub base: PathBuf,
    pub root: PathBuf,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let root = base.join("copy");
        fs::create_dir(&root).unwrap();
        fs::create_dir(base.join("original")).unwrap();
        for (name, text) in files {
            fs::write(root.join(name), text).unwrap();
        }
        Self {
            _folder: folder,
            base,
            root,
        }
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.root.join(name)).ok()
    }

    pub fn settings(&self) -> WorkspaceSettings {
        WorkspaceSettings {
            shell: consort_exec::Settings {
                env: vec![("PATH".into(), std::env::var_os("PATH").unwrap())],
                project: self.root.clone(),
                scratch: self.base.join("scratch"),
                state: self.base.join("state"),
                cache: self.base.join("cache"),
                home: None,
            },
            policy: consort_policy::Settings {
                root: self.base.join("original"),
                ..Default::default()
            },
            outer: Vec::new(),
        }
    }

    pub fn local(&self) -> Lead {
        let workspace = self.settings().open().unwrap();
        let policy = workspace.policy.clone();
        Lead::new(Arc::new(workspace), policy)
    }

    /// The same workspace behind an in-memory pipe, with the task that serves it.
    pub fn streamed(&self) -> (Lead, JoinHandle<()>) {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let serving = tokio::spawn(async {
            let mut server = WorkspaceServer::accept(far).await.unwrap();
            while server.next_note().await.is_some() {}
            server.close().await;
        });
        let settings = self.settings();
        let policy = Arc::new(Policy::new(settings.policy.clone()).for_worktree(self.root.clone()));
        let (workspace, _) = StreamWorkspace::connect(near, &settings, policy.clone()).unwrap();
        (Lead::new(Arc::new(workspace), policy), serving)
    }
}

/// Permits everything but what names `forbidden`, and keeps the calling agent's notes as the engine does.
pub struct Lead {
    pub workspace: Arc<dyn Workspace>,
    pub policy: Arc<Policy>,
    pub caller: CallerState,
    /// What the user consents to whenever a call asks to read.
    pub consents: Vec<Rule>,
    /// Has a call stopped once it has shown output.
    pub stops_at_output: bool,
    pub questions: Vec<Question>,
    pub notices: Vec<String>,
    pub progress: String,
}

impl Lead {
    pub fn new(workspace: Arc<dyn Workspace>, policy: Arc<Policy>) -> Self {
        Self {
            workspace,
            policy,
            caller: CallerState {
                agent: AgentId::root(),
                is_model_call: true,
                is_script_call: false,
                knowledge: Default::default(),
                scratch: Default::default(),
                consents: Vec::new(),
            },
            consents: Vec::new(),
            stops_at_output: false,
            questions: Vec::new(),
            notices: Vec::new(),
            progress: String::new(),
        }
    }

    pub async fn call(&mut self, tool: &str, input: Value) -> ToolResult {
        let output = self
            .run(|workspace, call| workspace.call_tool(tool, input, call))
            .await?;
        let facts = &output.effects.facts;
        self.caller.knowledge.extend(facts.knowledge.clone());
        self.caller.scratch.extend(facts.scratch.clone());
        Ok(output)
    }

    /// What a model reads of a call.
    pub async fn text(&mut self, tool: &str, input: Value) -> String {
        match self.call(tool, input).await {
            Ok(output) => output.text,
            Err(error) => error.to_string(),
        }
    }

    /// Runs an operation, and answers it meanwhile.
    pub async fn run<F: Future + Unpin>(
        &mut self,
        start: impl FnOnce(Arc<dyn Workspace>, CallContext) -> F,
    ) -> F::Output {
        let (call, mut requests) = CallContext::remote(self.caller.clone(), self.policy.clone());
        let mut running = start(self.workspace.clone(), call.clone());
        let result = loop {
            tokio::select! {
                Some(request) = requests.recv() => self.handle(request, &call),
                result = &mut running => break result,
            }
        };
        while let Ok(request) = requests.try_recv() {
            self.handle(request, &call);
        }
        result
    }

    fn handle(&mut self, request: LeadRequest, call: &CallContext) {
        match request {
            LeadRequest::Ask(question, reply) => {
                reply.send(self.answer(&question)).unwrap();
                self.questions.push(question);
            }
            LeadRequest::Notice(message) => self.notices.push(message),
            LeadRequest::Progress(text) => {
                self.progress += &text;
                if self.stops_at_output {
                    call.stop().cancel();
                }
            }
        }
    }

    fn answer(&self, question: &Question) -> Result<Grant, ToolError> {
        if format!("{question:?}").contains("forbidden") {
            return Err("Refused: a rule denies this.".into());
        }
        let consents = match question {
            Question::Permit(Access::Read(_)) => self.consents.clone(),
            _ => Vec::new(),
        };
        Ok(Grant {
            confinement: Confinement::None,
            consents,
        })
    }
}

pub fn check(command: &str) -> Check {
    Check {
        command: command.to_owned(),
        only: Vec::new(),
        keep_going: false,
        may_ask: false,
        confinement: Confinement::None,
        ports: Vec::new(),
    }
}

pub fn setup(script: &str) -> SetupCommand {
    SetupCommand {
        script: script.to_owned(),
        confinement: Confinement::None,
        also_writable: Vec::new(),
        may_ask: false,
        timeout: std::time::Duration::from_secs(600),
    }
}
