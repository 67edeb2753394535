//! `consort mcp`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use consort::{Client, McpScope, McpServer, Options};
use serde_json::{Map, Value, json};

use super::{keeping_trust, print, print_exactly, shown};
use crate::{
    failure::Failure,
    text::{inert, one_line, table},
};

#[derive(clap::Subcommand)]
pub enum McpCommand {
    /// Add a server: a command after `--`, or a URL
    Add(AddArgs),
    /// Start each server, and say how it is doing
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a server from the nearest file that declares it
    Remove { name: String },
    /// Sign in to a server through the browser
    Login { name: String },
    /// Forget a server's tokens
    Logout { name: String },
}

#[derive(clap::Args)]
pub struct AddArgs {
    /// What its tools' names start with
    name: String,
    /// A URL, or a command and its arguments
    #[arg(required = true, value_name = "URL | COMMAND")]
    target: Vec<String>,
    /// For all your projects, or in this project's .mcp.json
    #[arg(short, long, value_parser = ["user", "project"], default_value = "user")]
    scope: String,
    /// By default, http for a URL and stdio for a command
    #[arg(short, long, value_parser = ["stdio", "http", "sse"])]
    transport: Option<String>,
    /// A variable for the command
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
}

pub async fn mcp(options: Options, command: McpCommand) -> Result<ExitCode, Failure> {
    match command {
        McpCommand::Add(args) => {
            let (scope, config) = (
                if args.scope == "user" {
                    McpScope::User
                } else {
                    McpScope::Project
                },
                args.config()?,
            );
            let (path, client) = keeping_trust(options, |client| {
                client.add_mcp_server(scope, &args.name, config)
            })?;
            let next = if client.held_back().contains(&path) {
                "It starts after `consort trust`."
            } else {
                "`consort mcp list` checks it."
            };
            print(&format!(
                "Added `{}` to {}. {next}",
                args.name,
                shown(&client, &path)
            ))
        }
        McpCommand::Remove { name } => {
            let (path, client) = keeping_trust(options, |client| client.remove_mcp_server(&name))?;
            print(&format!("Removed `{name}` from {}.", shown(&client, &path)))
        }
        McpCommand::List { json } => list(&Client::new(options)?, json).await,
        McpCommand::Login { name } => {
            let login = Client::new(options)?.begin_mcp_login(&name).await?;
            eprintln!("Sign in on this page:\n{}", inert(login.url()));
            if io::stderr().is_terminal() {
                let _ = open::that_detached(login.url());
            }
            login.finish().await?;
            print(&format!("Signed in to `{name}`."))
        }
        McpCommand::Logout { name } => match Client::new(options)?.mcp_logout(&name).await? {
            true => print(&format!("Signed out of `{name}`.")),
            false => print(&format!("You were not signed in to `{name}`.")),
        },
    }
}

async fn list(client: &Client, json: bool) -> Result<ExitCode, Failure> {
    client
        .warnings()
        .iter()
        .for_each(|warning| eprintln!("consort: {}", inert(warning)));
    let servers = client.check_mcp_servers().await;
    let row = |server: &McpServer| {
        vec![
            server.name.clone(),
            shown(client, &server.path),
            one_line(&server.target, 60),
            one_line(&server.state, 400),
        ]
    };
    match json {
        true => print_exactly(&serde_json::to_string_pretty(&servers).map_err(Failure::failed)?),
        false if servers.is_empty() => {
            print("No MCP server is set up. `consort mcp add` adds one.")
        }
        false => print(&table(
            &servers.iter().map(row).collect::<Vec<_>>(),
            usize::MAX,
        )),
    }
}

impl AddArgs {
    fn config(&self) -> Result<Value, Failure> {
        let is_url = ["http://", "https://"]
            .iter()
            .any(|scheme| self.target[0].starts_with(scheme));
        let transport = self
            .transport
            .as_deref()
            .unwrap_or(if is_url { "http" } else { "stdio" });
        let (mut config, key, entries, divider) = match (transport, &self.target[..]) {
            ("stdio", [command, args @ ..]) if self.header.is_empty() => (
                json!({ "command": command, "args": args }),
                "env",
                &self.env,
                '=',
            ),
            ("http" | "sse", [url]) if self.env.is_empty() => (
                json!({ "type": transport, "url": url }),
                "headers",
                &self.header,
                ':',
            ),
            _ => {
                return Err(Failure::usage(
                    "Give a command with any --env, or one URL with any --header.",
                ));
            }
        };
        let pair = |entry: &String| {
            entry
                .split_once(divider)
                .map(|(name, value)| (name.trim().to_owned(), value.trim_start().into()))
        };
        // The entry is not repeated, because it may be a key.
        let malformed =
            || Failure::usage(format!("Each entry of `{key}` must be NAME{divider}VALUE."));
        if !entries.is_empty() {
            config[key] = entries
                .iter()
                .map(pair)
                .collect::<Option<Map<_, _>>>()
                .ok_or_else(malformed)?
                .into();
        }
        Ok(config)
    }
}
