//! A command for a pod, what comes of it, and who waits for it.

use std::{path::PathBuf, pin::Pin, time::Duration};

use consort_exec::{Network, Outcome};
use consort_policy::{Confinement, Redactor};
use consort_toolchains::{Report, TestId};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::Error;

/// A command that the lead has permitted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    /// Bash source text.
    pub script: String,
    /// Where it starts: from the project's root, or by its absolute path with the lead.
    pub cwd: PathBuf,
    /// How long to wait for it. An [agent's](Self::agent) then becomes a job, and any other is ended.
    pub timeout: Option<Duration>,
    /// Whether it is a job from the start.
    pub background: bool,
    /// The agent whose command it is. With none it is a step: what it leaves running is ended with it.
    pub agent: Option<String>,
    /// How it is confined, on a runner that uses consort's sandbox.
    pub confinement: Confinement,
    /// Its way out of that sandbox. The gate stays with the lead, and is asked about each connection.
    #[serde(skip)]
    pub network: Option<Network>,
    /// Set if its test report is wanted.
    pub tests: Option<Tests>,
    /// Whether output that is too long for an outcome comes back too.
    pub wants_whole_output: bool,
}

/// How a check's tests run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tests {
    /// If not empty, the other tests may be left out.
    pub only: Vec<TestId>,
    /// Whether the command's later steps run although tests fail.
    pub keep_going: bool,
}

impl Command {
    /// A step at the project's root, which may write there, with no time limit.
    pub fn new(script: impl Into<String>) -> Self {
        Self {
            script: script.into(),
            cwd: PathBuf::new(),
            timeout: None,
            background: false,
            agent: None,
            confinement: Confinement::Project,
            network: None,
            tests: None,
            wants_whole_output: false,
        }
    }
}

/// What a command or a job has shown. The lead must redact its texts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    /// Its state and output. Its `spill` is a file of the pod.
    pub outcome: Outcome,
    /// What that file holds, if that was asked for.
    pub whole_output: Option<String>,
    /// What its test runners reported, if that was asked for.
    pub report: Report,
    /// How long it took in the pod.
    pub time: Duration,
}

/// An answer that may take as long as a person does.
pub type Approval<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

/// Whoever waits for a command.
pub trait Caller: Sync {
    /// Fires when the caller gives up.
    fn stop(&self) -> &CancellationToken;

    /// Gets the command's output as it comes.
    fn output(&self, _text: &str) {}

    /// Says which of the named variables and files hold secrets. The pod takes those out of the output before it cuts that.
    fn redactor(&self) -> Redactor {
        Redactor::default()
    }

    /// Hears when a [repeatable](crate::RemoteCopy::run_repeatable) command lacks a pod that is ready, and when it has one.
    fn preparing(&self, _is_preparing: bool) {}

    /// Hears why there is no pod yet whenever that changes, and `None` when the wait is over.
    fn waiting(&self, _reason: Option<&str>) {}

    /// Hears why a pod was lost, when its command is about to be run again in another.
    fn repeating(&self, _reason: &str) {}

    /// Asks whether a set-up that [needs approval](crate::Setup::needs_approval) may run.
    fn approve_setup<'a>(&'a self, script: &'a str) -> Approval<'a> {
        Box::pin(async move { Err(Error::refused_setup(script, "Nobody can be asked.")) })
    }

    /// The way out of the sandbox for a set-up command.
    fn setup_network(&self) -> Option<Network> {
        None
    }
}

/// A caller who only wants the result, unless this token fires.
#[derive(Default)]
pub struct Unwatched(pub CancellationToken);

impl Caller for Unwatched {
    fn stop(&self) -> &CancellationToken {
        &self.0
    }
}
