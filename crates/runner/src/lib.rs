//! Runs commands on other machines, in copies of a project whose files stay with the lead.
//!
//! A [`Runner`] starts *pods*: each is one `consort serve-runner` at the far end of a byte stream, in a Kubernetes Job,
//! behind `ssh` or behind any command. A [`RemoteCopy`] stands for some files, such as a worker's tree. Before a command,
//! it takes a [`Lease`] on a pod, and sends whatever that pod lacks. Afterwards it can collect what the command changed.
//! So a pod holds nothing that matters, and another can take its place at any time.
//!
//! ```no_run
//! use consort_runner::{Command, CopySettings, Files, Role, Runner, Unwatched};
//!
//! # async fn example(runner: Runner, trees: consort_worktree::Worktrees) -> Result<(), consort_runner::Error> {
//! let copy = runner.copy(CopySettings::new(trees, Files::Project, Role::Work));
//! let lease = copy.lease(&Unwatched::default()).await?;
//! let ran = lease.run(Command::new("make"), &Unwatched::default()).await?;
//! println!("{}", ran.outcome.stdout);
//! lease.collect(|_| false).await?;
//! # Ok(()) }
//! ```
//!
//! The far end gets commands that the lead has permitted already, and never a key, the journal or a question to answer.

mod boot;
mod command;
mod config;
mod contents;
mod copy;
mod error;
mod kubernetes;
mod lease;
mod link;
mod paths;
mod pod;
mod pool;
mod server;
mod trial;
mod wire;

pub use command::{Approval, Caller, Command, Ran, Tests, Unwatched};
pub use copy::{CopySettings, FailedSetup, Files, FindSetup, RemoteCopy, Setup};
pub use error::Error;
pub use lease::{Collected, Lease};
pub use pool::{Role, Runner};
pub use server::serve;
pub use trial::Trial;

/// Both ends must be the same release.
const VERSION: &str = env!("CARGO_PKG_VERSION");

type Variables = Vec<(std::ffi::OsString, std::ffi::OsString)>;

/// Runs blocking work off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await?
}
