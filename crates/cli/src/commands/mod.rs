//! The subcommands, a module for each family.

mod account;
mod acp;
mod agents;
mod background;
mod completions;
mod demo;
mod doctor;
mod eval;
mod find;
mod mcp;
mod project;
mod records;
mod review;
mod rewind;
mod sweep;
mod tasks;
mod trace;
mod work;

pub use account::{LoginArgs, LogoutArgs, login, logout};
pub use acp::{AcpArgs, acp};
pub use agents::{AgentsArgs, agents, init};
pub use background::{AttachArgs, PsArgs, StopArgs, WaitArgs, attach, ps, stop, wait};
pub use completions::completions;
pub use demo::{DemoArgs, demo};
pub use doctor::{DoctorArgs, doctor};
pub use eval::{EvalArgs, eval};
pub use find::{FindArgs, find};
pub use mcp::{McpCommand, mcp};
pub use project::{TrustArgs, UndoArgs, trust, undo};
pub use records::{HistoryArgs, UsageArgs, history, usage};
pub use review::ReviewArgs;
pub use rewind::{RewindArgs, rewind};
pub use sweep::{SweepArgs, sweep};
pub use tasks::{TasksArgs, tasks};
pub use trace::{TraceArgs, trace};
pub use work::{WorkArgs, work};

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use consort::{Client, Error, ErrorKind, Options};
use consort_common::LogError;
use consort_session::display::short_path;
use serde::Serialize;

use crate::text::{inert, say};

/// Makes a change to the project's declarations. The user asked for it, so it needs no new trust unless something
/// else was already waiting for that.
fn keeping_trust<T>(
    options: Options,
    change: impl FnOnce(&Client) -> Result<T, Error>,
) -> Result<(T, Client), Error> {
    let options = Options {
        trust: false,
        ..options
    };
    let before = Client::new(options.clone())?;
    let outcome = change(&before)?;
    let after = Client::new(options.clone())?;
    if before.held_back().is_empty() && !after.held_back().is_empty() {
        after.set_trust(true)?;
        return Ok((outcome, Client::new(options)?));
    }
    Ok((outcome, after))
}

/// Names a page to visit, and opens it if someone is at the terminal.
fn offer_page(invitation: &str, url: &str) {
    say(&format!("{invitation}\n{url}"));
    if io::stderr().is_terminal() {
        open::that_detached(url).log_error("open a browser");
    }
}

/// Prints a command's whole result for a person, and gives the status for success.
fn print(text: &str) -> Result<ExitCode, Error> {
    print_exactly(&inert(text))
}

/// As [`print`], for what a program reads.
fn print_exactly(text: &str) -> Result<ExitCode, Error> {
    writeln!(io::stdout(), "{}", text.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

fn print_json(value: &impl Serialize) -> Result<ExitCode, Error> {
    print_exactly(&serde_json::to_string(value).map_err(internal)?)
}

fn print_indented_json(value: &impl Serialize) -> Result<ExitCode, Error> {
    print_exactly(&serde_json::to_string_pretty(value).map_err(internal)?)
}

fn internal(cause: serde_json::Error) -> Error {
    Error::wrap(ErrorKind::Internal, cause)
}
