//! Where tools, checks and set-up commands run.
//!
//! The lead keeps the loop, the keys, the journal, the budget and approvals. A [`Workspace`] has the files and the
//! processes. Everything that passes between them can be serialised, and the workspace reaches the lead only through a
//! [`CallContext`]. So a workspace is in this process, or at the far end of any byte stream, or has its files here
//! and its processes on a runner.

mod context;
mod launch;
mod local;
mod on_runner;
mod put_back;
mod runner_caller;
mod runner_site;
mod scripts;
mod stream;
mod undoable;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use consort_engine::{ToolError, ToolResult};
use consort_exec::{Denial, Endpoint, Outcome, Status};
use consort_policy::Confinement;
use consort_toolchains::{Report, TestId};
pub use context::{CallContext, CallerState, Grant, LeadRequest, Question};
pub(crate) use launch::{Launch, Purpose};
pub(crate) use local::Scope;
pub use local::{LocalWorkspace, MakeShell, OwnShell};
pub use on_runner::RunnerWorkspace;
pub(crate) use on_runner::describe_setup;
pub use runner_site::OnRunner;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use stream::{
    NoteSender, Notes, StreamError, StreamWorkspace, WorkspaceServer, WorkspaceSettings,
};

/// A project's files, with a shell to run commands on them.
///
/// To give up on an operation, cancel its context's stop token and wait for it to return. Where undo covers the files, a
/// command runs under a checkpoint, and is refused if the undo store cannot take one.
#[async_trait]
pub trait Workspace: Send + Sync {
    /// Runs one call of a file or shell tool.
    async fn call_tool(self: Arc<Self>, name: &str, input: Value, call: CallContext) -> ToolResult;

    /// Runs a check that the lead has permitted, ends whatever it leaves running, and reads its test report.
    async fn run_check(
        self: Arc<Self>,
        check: Check,
        call: CallContext,
    ) -> Result<CheckOutcome, ToolError>;

    /// Runs a set-up command that the lead has permitted, and ends whatever it leaves running. One that passes its
    /// timeout has the status `Running`.
    async fn run_setup(
        self: Arc<Self>,
        command: SetupCommand,
        call: CallContext,
    ) -> Result<Outcome, ToolError>;

    /// Ends every process. Nothing can run here afterwards.
    async fn close(&self);
}

/// A command that runs tests at the workspace's root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// Bash source text.
    pub command: String,
    /// If not empty, the other tests may be left out.
    pub only: Vec<TestId>,
    /// Whether the command's later steps run although tests fail.
    pub keep_going: bool,
    /// How it must be confined.
    pub confinement: Confinement,
    /// Ports of the host that it may reach, besides those that rules allow.
    pub ports: Vec<u16>,
    /// Whether the user is asked when it connects to a service of the host.
    pub may_ask: bool,
}

/// What a check showed. The lead must redact its texts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckOutcome {
    /// How the command ended.
    pub status: Status,
    /// What its test runners reported.
    pub report: Report,
    /// Both of its streams, or their heads and tails if they are long.
    pub output: String,
    /// How the sandbox probably got in its way.
    pub denial: Option<Denial>,
    /// Where it was not let connect.
    pub refused: Vec<Endpoint>,
    /// The ports of the host that the user was asked about, each with whether they agreed.
    pub asked_ports: Vec<(u16, bool)>,
    /// How long it took.
    pub time: Duration,
    /// The processor time that it took, if it came to its end.
    pub processor_time: Option<Duration>,
}

/// A command that installs dependencies or generates files, at the workspace's root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetupCommand {
    /// Bash source text.
    pub script: String,
    /// How it must be confined.
    pub confinement: Confinement,
    /// Folders that it may write to, besides the usual ones.
    pub also_writable: Vec<PathBuf>,
    /// Whether the user is asked about hosts that no rule opens. If not, they are refused.
    pub may_ask: bool,
    /// How long it may take.
    pub timeout: Duration,
}

/// What a model is told of a panic, which has been reported to the user already.
fn internal_error() -> ToolError {
    "The tool met an internal error.".into()
}
