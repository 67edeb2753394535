//! `consort agents` and `consort init`.

use std::{fmt::Write, process::ExitCode};

use consort::{AgentInfo, Client, Options, Problem, Severity};

use super::{keeping_trust, print, print_exactly, shown};
use crate::{
    failure::Failure,
    text::{one_line, table},
};

const DESCRIPTION_WIDTH: usize = 60;

#[derive(clap::Args)]
pub struct AgentsArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn agents(client: &Client, args: AgentsArgs) -> Result<ExitCode, Failure> {
    let report = client.agents();
    if args.json {
        return print_exactly(&serde_json::to_string_pretty(&report).map_err(Failure::failed)?);
    }
    let row = |agent: &AgentInfo| {
        let place = agent
            .path
            .as_ref()
            .map_or_else(|| "built in".to_owned(), |path| shown(client, path));
        let held = if agent.held_back { " (held back)" } else { "" };
        vec![
            agent.id.clone(),
            place + held,
            one_line(&agent.description, DESCRIPTION_WIDTH),
        ]
    };
    let mut text = table(
        &report.agents.iter().map(row).collect::<Vec<_>>(),
        usize::MAX,
    );
    if report.agents.iter().any(|agent| agent.held_back) {
        text += "\nAn agent that is held back runs once you have read its file and run `consort trust`.\n";
    }
    for problem in report.problems {
        let severity = if problem.severity == Severity::Error {
            "error"
        } else {
            "warning"
        };
        let _ = write!(
            text,
            "\n{severity}: {}",
            Problem {
                path: shown(client, &problem.path).into(),
                ..problem
            }
        );
    }
    print(&text)
}

pub fn init(options: Options) -> Result<ExitCode, Failure> {
    let (files, client) = keeping_trust(options, Client::init)?;
    let mut text = String::new();
    for (path, written) in files {
        let _ = writeln!(
            text,
            "{} {}",
            if written { "Wrote" } else { "Kept " },
            shown(&client, &path)
        );
    }
    let first = if client.held_back().is_empty() {
        ""
    } else {
        "consort trust; "
    };
    print(&format!(
        "{text}Try it: {first}consort --agent change-reviewer \"Review my changes\""
    ))
}
