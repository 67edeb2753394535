//! Parallel workers whose changes are merged only when they pass.
//!
//! A [`Team`] serves one conversation. It gives a coordinator its [tools](Team::tools), and is the engine extension
//! that makes isolated sites. A *job* takes one worker from its prompt to a verdict: its tree is committed and handed to
//! the *gate*, which merges it onto the user's files as they are, checks it, and lands it or sends it back. `Task`,
//! `SendMessage`, teams and [`sweep`]s run jobs, while best-of-n goes to the gate directly. What never lands is [`UnmergedWork`].
//!
//! Nothing here keeps state that a crash could lose. The task board is in the journal, trees are on disk, and each
//! step of a job is remembered by its tool call, which the engine runs again on resume.

mod board;
mod crew;
mod error;
mod gate;
mod job;
mod leads_copy;
mod on_runner;
mod pane;
mod setup;
mod sites;
pub mod sweep;
mod team;
mod text;
mod tools;
mod unmerged;
mod work;

pub use board::read_tasks;
use consort_engine::lock;
pub use consort_worktree::drop_idle_pool;
use error::Error;
pub use leads_copy::set_leads_edits_aside;
pub use pane::{Launcher, serve_pane};
pub use team::{Leniency, MakeSite, Settings, Team};
pub use unmerged::{AppliedWork, UnmergedWork, Work, WorkDiff};

/// Runs blocking work that can fail off the async threads.
async fn blocking<T: Send + 'static, E: Into<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Error> {
    off_thread(work).await?.map_err(Into::into)
}

/// Runs blocking work off the async threads. It fails only if the work panics.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
