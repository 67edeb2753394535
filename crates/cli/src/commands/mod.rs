//! The subcommands, a module for each family.

mod account;
mod acp;
mod agents;
mod completions;
mod demo;
mod doctor;
mod eval;
mod find;
mod mcp;
mod project;
mod records;
mod tasks;
mod trace;
mod work;

pub use account::{LoginArgs, login};
pub use acp::{AcpArgs, acp};
pub use agents::{AgentsArgs, agents, init};
pub use completions::completions;
pub use demo::{DemoArgs, demo};
pub use doctor::doctor;
pub use eval::{EvalArgs, eval};
pub use find::{FindArgs, find};
pub use mcp::{McpCommand, mcp};
pub use project::{TrustArgs, UndoArgs, trust, undo};
pub use records::{HistoryArgs, UsageArgs, history, usage};
pub use tasks::{TasksArgs, tasks};
pub use trace::{TraceArgs, trace};
pub use work::{WorkArgs, work};

use std::path::Path;

use consort::{Client, Options};

use crate::failure::Failure;

/// A path as people would type it here.
fn shown(client: &Client, path: &Path) -> String {
    let in_home =
        || Some(Path::new("~").join(path.strip_prefix(client.folders().home.as_ref()?).ok()?));
    path.strip_prefix(client.root())
        .ok()
        .map(Path::to_owned)
        .or_else(in_home)
        .unwrap_or_else(|| path.to_owned())
        .display()
        .to_string()
}

/// Makes a change to the project's declarations. The user asked for it, so it needs no new trust unless something
/// else was already waiting for that.
fn keeping_trust<T>(
    options: Options,
    change: impl FnOnce(&Client) -> Result<T, consort::Error>,
) -> Result<(T, Client), Failure> {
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

/// Prints a command's whole result, and ends it well.
fn print(text: &str) -> Result<std::process::ExitCode, Failure> {
    print_exactly(&crate::text::inert(text))
}

/// As [`print`], for JSON and whatever else a program reads.
fn print_exactly(text: &str) -> Result<std::process::ExitCode, Failure> {
    use std::io::Write;
    writeln!(std::io::stdout(), "{}", text.trim_end())?;
    Ok(std::process::ExitCode::SUCCESS)
}
