//! Evaluations of coding agents, decided by tests.
//!
//! [`make`] draws [`Task`]s from a repository's history, and [`read_tasks`] reads them, BuffBench files or SWE-bench
//! instances. [`run`] lets each [`Contestant`] attempt each task and gives a [`Report`].
//!
//! An attempt uses two copies of the task's commit. The contestant works in the first. Its change, less any edits to
//! tests, is then put into the second with the hidden tests, and the check runs there. So nothing that a contestant
//! leaves behind but that change has a say in the result.

mod agent;
mod ask;
mod attempt;
mod budget;
mod contestant;
mod context;
mod copy;
mod error;
mod fingerprint;
mod formats;
mod git;
mod judge;
mod make;
mod on_runner;
mod origin;
mod outage;
mod progress;
mod protect;
mod report;
mod results;
mod run;
mod stats;
mod tampering;
mod task;
mod trial;
mod vet;
mod workspace;

pub use attempt::{Attempt, Status};
pub use contestant::{Contestant, Kind};
pub use formats::{TaskFile, read_tasks};
pub use judge::{Judging, Scores, Verdict};
pub use make::{Made, MakeSettings, make};
pub use progress::Progress;
pub use report::{Comparison, Report, Standing, Table};
pub use results::{Resume, stored_report};
pub use run::{RunSettings, run};
pub use stats::{Mean, Paired, Rate};
pub use task::{Task, TestFile};
pub use tokio_util::sync::CancellationToken;

use crate::error::StepError;

/// Runs blocking work off the thread that drives all attempts.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StepError> + Send + 'static,
) -> Result<T, StepError> {
    consort::blocking(move || Ok(work())).await?
}

/// The last `bytes` of a text, or a little less.
fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the patterns in this crate are valid")
}
