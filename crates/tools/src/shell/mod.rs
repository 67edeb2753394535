//! Tools that run commands and follow background jobs.

mod command;
mod failures;
mod grants;
mod job;
pub(crate) mod on_runner;
mod outcome;

pub(crate) use command::RunTerminalCommand;
pub(crate) use job::BackgroundJob;
pub use outcome::describe_outcome;
