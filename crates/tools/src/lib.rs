//! The tools of consort's agents, a module for each family.
//!
//! Every result has two forms: the JSON that Codebuff's scripts expect, and compact text for the model.
//!
//! A tool that touches files or processes is a `WorkspaceTool`. It runs in a [`Workspace`], which may be in another
//! process than its agent, and asks the lead's permission check for each path and command. Any other tool is a
//! `TypedTool`. To add a tool, implement one of the two in its family's module, and add it to that trait's list below.
//!
//! - The input's doc comments and `DESCRIPTION` go to the model. `INFO` and `action` tell front ends and hooks what a
//!   call does. A tool that only reads has the lane `Lane::Look`.
//! - Ask before touching a path: `workspace.readable` asks to read one, and `call.permit` asks for anything else. Work
//!   on files inside `workspace.blocking`. Call `begin_effect` before anything that must not be repeated after a crash.
//! - An agent holds the tools in its `toolNames`, and those whose `implied_by` says so. The built-in agents' lists are
//!   in `agents.toml`. Put a rare tool in `onDemand.tools` there, since a test limits the default prompt to 7,000
//!   bytes.
//! - Agent files and rules are read before any tool exists. So a name that Claude Code has for the tool also needs a
//!   row in `crates/conventions/src/tool_names.rs` and `crates/policy/src/rule/tool.rs`.

mod agents;
mod files;
mod history;
mod jobs;
pub mod lenient;
mod network;
mod overrides;
mod shell;
mod stand_ins;
mod unrecoverable;
mod user;
mod workspace;
mod workspace_tool;

use std::sync::Arc;

pub use agents::describe as describe_report;
use consort_engine::{Tool, Toolbox};
pub use files::{excerpts::ShownLines, freshness::seen_key};
pub use jobs::{Jobs, ListedJob};
pub use overrides::{Handler, overridable_tools, overridden};
pub use shell::describe_outcome;
pub use workspace::{
    CallContext, CallerState, Check, CheckOutcome, Grant, LeadRequest, LocalWorkspace, MakeShell,
    NoteSender, Notes, OnRunner, OwnShell, Question, RunnerWorkspace, SetupCommand, StreamError,
    StreamWorkspace, Workspace, WorkspaceServer, WorkspaceSettings,
};
use workspace_tool::{BoundTool, Definition, define};

/// The tools that run in a workspace, in the order in which models are told of them.
static WORKSPACE_TOOLS: &[Definition] = &[
    define::<files::read::ReadFiles>(),
    define::<files::search::CodeSearch>(),
    define::<files::browse::GlobFiles>(),
    define::<files::browse::ListDirectory>(),
    define::<files::browse::ReadSubtree>(),
    define::<files::search::ShortlistFiles>(),
    define::<files::edit::StrReplace>(),
    define::<files::edit::WriteFile>(),
    define::<files::patch::ApplyPatch>(),
    define::<files::propose::ProposeStrReplace>(),
    define::<files::propose::ProposeWriteFile>(),
    define::<shell::RunTerminalCommand>(),
    define::<shell::BackgroundJob>(),
];

/// The tools that run beside their agent. Models are told of them after the others.
fn agent_tools() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(agents::SpawnAgents),
        Arc::new(agents::SpawnAgentInline),
        Arc::new(agents::SpawnAgentsAsync),
        Arc::new(user::AskUser),
        Arc::new(user::WriteTodos),
        Arc::new(user::SuggestFollowups),
        Arc::new(history::Recall),
        Arc::new(history::SetOutput),
        Arc::new(history::SetMessages),
        Arc::new(history::AddMessage),
        Arc::new(history::EndTurn),
        Arc::new(history::TaskCompleted),
    ]
}

/// Every tool of this crate, for agents that work in `workspace`.
pub fn toolbox(workspace: &Arc<impl Workspace + 'static>) -> Toolbox {
    let mut toolbox = Toolbox::default();
    bind_tools(&mut toolbox, workspace.clone());
    for tool in agent_tools() {
        toolbox.add(tool);
    }
    toolbox
}

/// Makes the file and shell tools of `toolbox` run in `workspace`.
pub fn bind_tools(toolbox: &mut Toolbox, workspace: Arc<dyn Workspace>) {
    for definition in WORKSPACE_TOOLS {
        bind_tool(toolbox, definition, workspace.clone());
    }
}

/// A tool that an embedding program carries out itself stays with that program.
fn bind_tool(
    toolbox: &mut Toolbox,
    definition: &'static Definition,
    workspace: Arc<dyn Workspace>,
) {
    let present = toolbox.get(definition.name);
    if !present.is_some_and(|tool| tool.is_overridden()) {
        toolbox.add(Arc::new(BoundTool {
            definition,
            workspace,
        }));
    }
}

fn workspace_tool(name: &str) -> Option<&'static Definition> {
    WORKSPACE_TOOLS.iter().find(|tool| tool.name == name)
}
