//! The process in a pane.

use std::{
    collections::HashMap,
    io,
    path::Path,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use consort_engine::ToolError;
use consort_exec::Shell;
use consort_files::Project;
use consort_finder::Finder;
use consort_policy::{Access, Confinement, Policy, Redactor};
use consort_protocol::AgentId;
use consort_tools::{Caller, MakeShell, OwnShell, Workbench};
use serde_json::{Map, Value};
use tokio::{
    net::UnixStream,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
};
use tokio_util::sync::CancellationToken;

use super::{
    screen::Screen,
    wire::{self, Allowed, Hello, News, Output, ToLead, ToPane, Wish},
};
use crate::lock;

/// Serves one teammate for the lead that listens on `socket`, until either ends.
pub async fn serve_pane(socket: &Path) -> io::Result<()> {
    let (sender, mut receiver) =
        wire::connect::<ToLead, ToPane>(UnixStream::connect(socket).await?);
    let Some(ToPane::Hello(hello)) = receiver.recv().await else {
        return Err(io::Error::other("the lead did not greet this pane"));
    };
    std::env::set_current_dir(&hello.root)?;
    let (agent, mut screen) = (hello.agent.clone(), Screen::open(&hello));
    let bench = Arc::new(bench(*hello)?);
    let tools = consort_tools::machine_tools(&bench);
    let typing = sender.clone();
    std::thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .filter(|line| !line.trim().is_empty())
            .try_for_each(|line| typing.send(ToLead::Typed(line)).ok())
    });

    let (mut hangup, mut interrupt, mut terminate) = (
        signal(SignalKind::hangup())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let mut calls: HashMap<u64, std::sync::Weak<RemoteCaller>> = HashMap::new();
    loop {
        let message = tokio::select! {
            message = receiver.recv() => message,
            _ = hangup.recv() => None,
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
        };
        let caller = |call| calls.get(&call).and_then(std::sync::Weak::upgrade);
        match message {
            Some(ToPane::Call {
                call,
                tool,
                input,
                knowledge,
            }) => {
                let (agent, sender, redactor) =
                    (agent.clone(), sender.clone(), bench.policy.redactor(&[]));
                let caller = Arc::new(RemoteCaller {
                    call,
                    agent,
                    sender,
                    knowledge,
                    redactor,
                    stop: CancellationToken::new(),
                    asking: Mutex::default(),
                });
                calls.retain(|_, caller| caller.strong_count() > 0);
                calls.insert(call, Arc::downgrade(&caller));
                let running = tools
                    .iter()
                    .find(|known| known.name() == tool)
                    .map(|tool| tool.clone().call(input, caller.clone()));
                tokio::spawn(async move {
                    let result = match running {
                        Some(running) => running.await,
                        None => Err(format!("This pane has no tool `{tool}`.").into()),
                    };
                    caller.tell(News::Done(Output::pack(result)));
                });
            }
            Some(ToPane::Answer { call, answer }) => drop(
                caller(call)
                    .and_then(|caller| lock(&caller.asking).take())
                    .map(|asking| asking.send(answer)),
            ),
            Some(ToPane::Stop { call }) => {
                caller(call).iter().for_each(|caller| caller.stop.cancel())
            }
            Some(ToPane::Show(event)) => screen.show(&event),
            Some(ToPane::Hello(_) | ToPane::Bye) | None => break,
        }
    }
    bench.close().await;
    Ok(())
}

/// The lead judges every access. The policy here only tells walks and the sandbox what to hide.
fn bench(hello: Hello) -> io::Result<Workbench> {
    let Hello {
        root,
        project,
        outer,
        env,
        home,
        temporary,
        state,
        cache,
        mode,
        scratch,
        private,
        allow,
        deny,
        ..
    } = hello;
    let policy = Policy::new(consort_policy::Settings {
        mode,
        root: project,
        home: home.clone(),
        scratch: scratch.clone(),
        private,
        allow,
        deny,
    })
    .with_variables(&env);
    let project = Project::open(&root).map_err(|error| io::Error::other(error.message))?;
    let finder = Finder::new(consort_finder::Settings {
        project: project.clone(),
        cache_dir: cache.join("index"),
        git_environment: env.clone(),
    });
    let shell = Shell::new(consort_exec::Settings {
        env,
        project: root.clone(),
        scratch: temporary,
        state,
        cache,
        home,
    });
    let plain = Workbench::new(
        project.clone(),
        shell,
        Arc::new(policy.for_worktree(root.clone())),
        finder,
        scratch,
        None,
    );
    let (shell, outer) = (
        plain.shell.clone(),
        outer.into_iter().filter(|folder| *folder != root).collect(),
    );
    let own: MakeShell = Box::new(move || {
        Ok(OwnShell {
            shell,
            writable: Vec::new(),
            outer,
        })
    });
    Ok(plain.apart(project, own))
}

/// One call's way to the lead.
struct RemoteCaller {
    call: u64,
    agent: AgentId,
    sender: mpsc::UnboundedSender<ToLead>,
    knowledge: Map<String, Value>,
    redactor: Redactor,
    stop: CancellationToken,
    asking: Mutex<Option<oneshot::Sender<Answer>>>,
}

type Answer = Result<Allowed, Option<String>>;

impl RemoteCaller {
    fn tell(&self, news: News) {
        let _ = self.sender.send(ToLead::Call {
            call: self.call,
            news,
        });
    }

    async fn ask(&self, question: News) -> Result<Confinement, ToolError> {
        let (asking, answer) = oneshot::channel();
        *lock(&self.asking) = Some(asking);
        self.tell(question);
        answer
            .await
            .unwrap_or(Err(None))
            .map(Into::into)
            .map_err(wire::unpack_error)
    }
}

#[async_trait]
impl Caller for RemoteCaller {
    fn agent_id(&self) -> &AgentId {
        &self.agent
    }

    fn is_model_call(&self) -> bool {
        true
    }

    fn knowledge(&self, key: &str) -> Option<&Value> {
        self.knowledge.get(key)
    }

    fn scratch(&self, _: &str) -> Option<&Value> {
        None
    }

    fn redactor(&self) -> Redactor {
        self.redactor.clone()
    }

    fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    fn progress(&self, text: &str) {
        self.tell(News::Progress(text.to_owned()));
    }

    fn notice(&self, message: &str) {
        self.tell(News::Notice(message.to_owned()));
    }

    async fn permit(&self, access: &Access) -> Result<Confinement, ToolError> {
        self.ask(News::Permit(
            Wish::of(access).ok_or_else(|| "A pane cannot ask for that.".to_owned())?,
        ))
        .await
    }

    async fn begin_effect(&self) -> Result<(), ToolError> {
        self.ask(News::BeginEffect).await.map(drop)
    }
}
