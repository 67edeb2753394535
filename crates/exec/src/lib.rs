//! Runs shell commands for one conversation, confined or not.
//!
//! A [`Shell`] takes an [`Invocation`] and gives an [`Outcome`]. A command that outlives its timeout, or starts in the
//! background, is a job, which can be read and stopped. Every process is ended with its owner or with the shell.
//! The caller decides each command's [`Confinement`]; `docs/reference/sandbox.md` says what a [`Sandbox`] protects.
//!
//! ```
//! use consort_exec::{Confinement, Invocation, Settings, Shell, Status};
//! use tokio_util::sync::CancellationToken;
//!
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//! let dir = tempfile::tempdir()?;
//! let shell = Shell::new(Settings {
//!     env: vec![("PATH".into(), "/usr/bin:/bin".into())],
//!     project: dir.path().into(),
//!     scratch: dir.path().join("scratch"),
//!     state: dir.path().join("state"),
//!     cache: dir.path().join("cache"),
//!     home: None,
//! });
//! let invocation = Invocation {
//!     command: "echo hello".into(),
//!     cwd: dir.path().into(),
//!     owner: "lead".into(),
//!     timeout: None,
//!     background: false,
//!     confinement: Confinement::None,
//!     environment: consort_exec::Environment::Unattended,
//! };
//! let outcome = shell.run(invocation, &CancellationToken::new(), |_, _| {}).await?;
//! assert_eq!((outcome.status, outcome.stdout.as_str()), (Status::Exited(0), "hello\n"));
//! shell.shutdown().await;
//! # Ok(()) }
//! ```

mod approval;
mod command;
mod connections;
mod environment;
mod invocation;
mod network;
mod outcome;
mod output;
mod process;
mod proxy;
mod relay;
mod sandbox;
mod shell;

pub use approval::{Approval, Guards};
pub use environment::Exports;
pub use invocation::{Confinement, Environment, Invocation, MAX_COMMAND_BYTES, Sandbox, Settings};
pub use network::{Admission, Endpoint, Gate, JobPort, Network, Refusal, Services};
pub use outcome::{
    BasicSandbox, Denial, JobId, Outcome, PutBack, Status, Stream, UnknownJob, Unsupported,
};
pub use output::{MAX_OUTPUT_BYTES, MAX_SPILL_BYTES};
pub use process::{lower_thread_priority, raise_open_file_limit};
pub use sandbox::{full_sandbox_remedies, is_placeholder};
pub use shell::{Job, Piped, Shell};
