//! `consort find`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use consort::{
    Client,
    finder::{Hit, Progress},
};

use super::{print, print_exactly};
use crate::{failure::Failure, headless::read_standard_input};

#[derive(clap::Args)]
pub struct FindArgs {
    /// What you are looking for, in words. `-` reads it from standard input
    #[arg(required = true)]
    query: Vec<String>,
    /// How many files to list
    #[arg(long, value_name = "K", default_value_t = 10)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn find(client: &Client, args: FindArgs) -> Result<ExitCode, Failure> {
    let query = if args.query == ["-"] {
        read_standard_input()?
    } else {
        args.query.join(" ")
    };
    if query.trim().is_empty() {
        return Err(Failure::usage(
            "The query is empty. Say what you are looking for.",
        ));
    }
    let is_watched = io::stderr().is_terminal();
    let show = |text: &str| {
        if is_watched {
            eprint!("\r\x1b[K{text}");
        }
    };
    let hits = client.find(&query, args.limit, &|Progress { done, total }| {
        show(&format!("Indexing {done} of {total} files"))
    });
    show("");
    let line = |hit: &Hit| {
        let symbols = hit
            .symbols
            .iter()
            .map(|symbol| format!(" {}:{}", symbol.name, symbol.line));
        format!("{} {}", hit.path, symbols.collect::<String>())
            .trim_end()
            .to_owned()
    };
    match hits? {
        hits if args.json => print_exactly(&serde_json::to_string(&hits).map_err(Failure::failed)?),
        hits if hits.is_empty() => Err(Failure::failed("No file matches any of those words.")),
        hits => print(&hits.iter().map(line).collect::<Vec<_>>().join("\n")),
    }
}
