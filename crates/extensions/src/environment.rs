//! What the engine is told about the project and the machine.

mod changes;
mod code;
mod git_state;
mod placeholders;
mod sandbox;

pub use sandbox::sandbox_kind;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, atomic::Ordering},
    time::Duration,
};

use async_trait::async_trait;
use code::Code;
pub(crate) use code::CodeRequest;
use consort_common::{LogError, lock};
use consort_config::Consent;
use consort_engine::{Briefing, BriefingRequest, Context, Environment, Extension};
use consort_policy::{Access, Redactor, Rule, SandboxKind};
use consort_protocol::{AgentId, Error, HostRequest, Overwrite, Part, tags};
use consort_team::Team;
use consort_tools::LocalWorkspace;
use futures_util::future::join_all;
pub(crate) use git_state::GitStateRequest;
use placeholders::{
    INSTRUCTIONS, Placeholders, SHORT_TREE, SHORT_TREE_TOKENS, TREE, TREE_TOKENS,
    TREE_TOKENS_BESIDE_CODE,
};
use serde_json::Value;
use tokio::{
    sync::oneshot,
    task::spawn_blocking,
    time::{Instant, timeout_at},
};

use crate::{Host, NestedInstructions};

/// How the part of a prompt begins that holds changes to review.
pub const CHANGES_TO_REVIEW: &str = "<changes_to_review>";

/// How long a first request waits for `git status`, which mostly takes a few milliseconds. Without it, a model's first
/// call is often to ask for it.
const GIT_WAIT: Duration = Duration::from_millis(250);
/// A recorded reply comes at once, and may name a commit that has another hash here, so a replay waits it out.
const GIT_WAIT_IN_REPLAY: Duration = Duration::from_secs(60);

/// The engine's [`Environment`] for the agents that work in one folder: the project, or a copy of it.
pub struct Surroundings {
    host: Arc<dyn Host>,
    workspace: Arc<LocalWorkspace>,
    placeholders: Placeholders,
    /// Values that hold for a whole turn, so that 500 children do not each read the same files.
    turn_cache: Mutex<HashMap<&'static str, String>>,
}

/// The state of the repository, which is being read in the background.
struct PendingGitState {
    text: oneshot::Receiver<String>,
    /// After this, the first request goes out without it.
    deadline: Instant,
}

impl Surroundings {
    /// `copy_team` is given for a lead that works in a copy of its own. There are no checkpoints there, so the team
    /// tells what has changed.
    pub fn new(
        host: Arc<dyn Host>,
        workspace: Arc<LocalWorkspace>,
        copy_team: Option<Arc<Team>>,
    ) -> Self {
        Self {
            placeholders: Placeholders {
                host: host.clone(),
                workspace: workspace.clone(),
                copy_team,
                request_holds_diff: Arc::default(),
            },
            host,
            workspace,
            turn_cache: Mutex::default(),
        }
    }

    pub(crate) fn workspace(&self) -> &LocalWorkspace {
        &self.workspace
    }

    /// A unified diff of what the latest turn changed.
    pub async fn turn_diff(&self) -> String {
        let placeholders = self.placeholders.clone();
        let diff = spawn_blocking(move || placeholders.turn_diff()).await;
        let diff = diff.log_error("find the turn's changes");
        diff.flatten().unwrap_or_default()
    }

    /// This blocks, so it is only for values whose cost is small and bounded.
    fn once_a_turn(&self, name: &'static str) -> String {
        lock(&self.turn_cache)
            .entry(name)
            .or_insert_with(|| self.placeholders.value(name).unwrap_or_default())
            .clone()
    }

    /// Returns `None` outside a repository.
    fn request_git_state(&self, with_commits: bool) -> Option<PendingGitState> {
        let git = self.placeholders.git()?;
        let wait = if self.host.is_replay() {
            GIT_WAIT_IN_REPLAY
        } else if git.is_large() {
            Duration::ZERO
        } else {
            GIT_WAIT
        };
        let (reply, text) = oneshot::channel();
        let request = GitStateRequest {
            git,
            policy: self.workspace.policy.clone(),
            with_commits,
            reply,
        };
        self.host
            .shared()
            .git_states
            .request(request, GitStateRequest::serve);
        Some(PendingGitState {
            text,
            deadline: Instant::now() + wait,
        })
    }

    async fn find_code(&self, request: &BriefingRequest<'_>) -> Code {
        let users_workspace = match &self.placeholders.copy_team {
            Some(team) => team.users_workspace(),
            None => &self.workspace,
        };
        let instructions = NestedInstructions::new(self.host.clone(), users_workspace.clone());
        Code::find(&self.host, &self.workspace, instructions, request).await
    }

    fn describe_project(&self, agent: &AgentId, is_short: bool, code: &Code) -> String {
        // A worker is told of its check by whoever starts it.
        let tests = if agent.is_root() {
            self.describe_tests()
        } else {
            None
        };
        format!(
            "Project: {}\n{}. Today is {}.\n{}{}{}",
            self.root().display(),
            placeholders::system(),
            placeholders::today(),
            self.describe_python().unwrap_or_default(),
            tests.unwrap_or_default(),
            self.describe_files(is_short, code)
        )
    }

    fn describe_files(&self, is_short: bool, code: &Code) -> String {
        if code.focus.is_empty() {
            return self.once_a_turn(if is_short { SHORT_TREE } else { TREE });
        }
        let tokens = if is_short {
            SHORT_TREE_TOKENS
        } else if code.has_code {
            TREE_TOKENS_BESIDE_CODE
        } else {
            TREE_TOKENS
        };
        self.placeholders.plain_tree(&code.focus, tokens)
    }

    fn describe_tests(&self) -> Option<String> {
        let config = self.host.config();
        let detected = consort_toolchains::detect_test_commands(config.root());
        let configured = config
            .settings
            .workers
            .check
            .as_ref()
            .filter(|check| !check.trim().is_empty());
        let all = configured.or(detected.as_ref().map(|commands| &commands.all))?;
        let mut text = format!("Tests: `{all}`");
        if let Some(one) = detected.as_ref().and_then(|commands| commands.one.as_ref()) {
            text += &format!(". One test: `{one}`");
        }
        Some(text + "\n")
    }

    /// The tree leaves an ignored environment out, and a model would find it only by failing to run the tests.
    fn describe_python(&self) -> Option<String> {
        let env = self.host.command_env();
        // A worker's copy gets its own environment later, under the same name.
        let name = consort_toolchains::inactive_python_environment(self.host.config().root(), env)?;
        Some(format!("The project's Python is {name}/bin/python.\n"))
    }
}

#[async_trait]
impl Environment for Surroundings {
    fn root(&self) -> &Path {
        self.workspace.project.root()
    }

    async fn begin_turn(&self, key: &str, label: &str) {
        lock(&self.turn_cache).clear();
        match &self.placeholders.copy_team {
            // What lands from the lead's copy is undone with the turn.
            Some(team) => team.users_workspace().begin_turn(key, label),
            None => self.workspace.begin_turn(key, label),
        }
    }

    async fn placeholder(&self, name: &str) -> Option<String> {
        if name == INSTRUCTIONS {
            return Some(self.once_a_turn(INSTRUCTIONS));
        }
        if !self.is_volatile(name) {
            return self.placeholders.value(name);
        }
        let placeholders = self.placeholders.clone();
        let name = name.to_owned();
        let value = spawn_blocking(move || placeholders.value(&name)).await;
        value.log_error("fill a placeholder")?
    }

    fn is_volatile(&self, name: &str) -> bool {
        !placeholders::STABLE.contains(&name)
    }

    async fn briefing(&self, request: BriefingRequest<'_>) -> Briefing {
        let is_root = request.agent.is_root();
        let is_briefed = request.spec.briefed;
        let is_short = self.host.wants_short_briefing(&request.spec.definition.id);
        // Git is asked first, so that it runs while the code is found and the files are listed.
        let mut git_state = None;
        if is_root && is_briefed {
            git_state = self.request_git_state(request.is_fresh && !is_short);
        }
        let mut code = Code::default();
        if is_root {
            code = self.find_code(&request).await;
        }
        let mut now = String::new();
        if is_briefed && request.is_fresh {
            now = self.describe_project(request.agent, is_short, &code);
        }
        let mut later = None;
        if let Some(PendingGitState { mut text, deadline }) = git_state {
            match timeout_at(deadline, &mut text).await {
                Ok(text) => now += &text.unwrap_or_default(),
                Err(_) => {
                    later =
                        Some(Box::pin(async { in_context(&text.await.unwrap_or_default()) }) as _);
                }
            }
        }
        Briefing {
            now: in_context(&now),
            for_prompt: code.text,
            knowledge: code.knowledge,
            later,
        }
    }

    async fn end_processes(&self, agents: Vec<AgentId>) {
        if let Some(shell) = self.workspace.used_shell() {
            join_all(agents.iter().map(|agent| shell.end_owner(agent.as_str()))).await;
        }
    }

    fn serve(
        &self,
        request: HostRequest,
        permit: &dyn Fn(&Access) -> Result<(), String>,
    ) -> Result<Value, String> {
        let served = self.workspace.serve(request, &|access| Ok(permit(access)?));
        served.map_err(|error| error.to_string())
    }

    async fn overwrite(&self, path: &Path, content: &str, redactor: Redactor) -> Option<Overwrite> {
        let workspace = self.workspace.clone();
        let path = path.to_owned();
        let content = content.to_owned();
        let overwrite =
            spawn_blocking(move || workspace.overwrite(&path, &content, &redactor)).await;
        overwrite.log_error("compare a file with its new content")?
    }

    fn basic_sandbox_terms(&self) -> Option<String> {
        sandbox::terms(&*self.host, &self.workspace.shell)
    }

    fn decide_on_basic_sandbox(&self, is_accepted: bool) -> Result<(), Error> {
        sandbox::decide(&*self.host, is_accepted)
    }

    fn save_rules(&self, rules: &[Rule]) -> Result<(), Error> {
        let config = self.host.config();
        Consent::save_rules(config.folders(), config.root(), rules)
    }

    fn save_rules_everywhere(&self, allow: &[Rule], deny: &[Rule]) -> Result<(), Error> {
        consort_config::SharedRules::save(self.host.config().folders(), allow, deny)
    }
}

#[async_trait]
impl Extension for Surroundings {
    async fn before_turn(&self, root: &Context) {
        let mut latest_first = root.history().iter().rev();
        let request = latest_first.find(|message| message.has_tag(tags::USER_PROMPT));
        let is_diff = |part: &Part| match part {
            Part::Text { text, .. } => text.starts_with(CHANGES_TO_REVIEW),
            _ => false,
        };
        let holds_diff = request.is_some_and(|request| request.content.iter().any(is_diff));
        let flag = &self.placeholders.request_holds_diff;
        flag.store(holds_diff, Ordering::Relaxed);
    }
}

impl consort_policy::Host for Surroundings {
    fn sandbox(&self) -> Result<(), Error> {
        sandbox_kind(&*self.host, &self.workspace.shell).map(drop)
    }

    fn is_sandbox_basic(&self) -> bool {
        let kind = sandbox_kind(&*self.host, &self.workspace.shell);
        kind.is_ok_and(|kind| kind == SandboxKind::Basic)
    }

    fn uncommitted(&self) -> Vec<String> {
        let git = self.placeholders.git();
        git.and_then(|git| git.uncommitted()).unwrap_or_default()
    }
}

fn in_context(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!("<context>\n{text}</context>")
    }
}
