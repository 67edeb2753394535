//! Servers as people declare them.

mod edit;
mod launch;

use std::fmt;

use jsonc_parser::{CollectOptions, ParseOptions, common::Ranged, errors::ParseError};
use serde_json::{Map, Value};

pub use edit::{add_server, remove_server};
pub(crate) use launch::{Launch, Program, Remote, Target};

const KEY: &str = "mcpServers";
const MAX_FILE_BYTES: usize = 4 << 20;

/// A server as it is declared, with its variables not yet expanded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    name: String,
    config: Value,
    is_literal: bool,
}

impl Server {
    /// Checks one entry of an `mcpServers` map, such as `{"command": "npx", "args": ["-y", "server"]}`.
    pub fn new(name: &str, config: Value) -> Result<Self, String> {
        if name.trim().is_empty() {
            return Err("an MCP server has an empty name".to_owned());
        }
        launch::check(&config).map_err(|cause| format!("MCP server `{name}`: {cause}"))?;
        Ok(Self {
            name: name.to_owned(),
            config,
            is_literal: false,
        })
    }

    /// Takes its values as they are, for an entry whose variables another program has already expanded.
    #[must_use]
    pub fn literal(self) -> Self {
        Self {
            is_literal: true,
            ..self
        }
    }

    /// The name that prefixes its tools.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its entry, as written.
    pub fn config(&self) -> &Value {
        &self.config
    }

    /// Whether its entry switches it off. It then still overrides an earlier server of its name.
    pub fn is_disabled(&self) -> bool {
        self.config["disabled"] == true || self.config["enabled"] == false
    }

    /// Its command line or URL as written, for people.
    pub fn target(&self) -> String {
        launch::describe(&self.config)
    }
}

/// Why a file, or one server in it, was left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The line, from 1, if the servers came from text.
    pub line: Option<usize>,
    /// The cause.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "line {line}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

impl From<ParseError> for Problem {
    fn from(error: ParseError) -> Self {
        Self {
            line: Some(error.line_display()),
            message: format!("not valid JSON: {}", error.kind()),
        }
    }
}

/// Reads the text of a `.mcp.json` or `mcp.json`. A bad server is a problem beside the good ones.
pub fn parse(text: &str) -> (Vec<Server>, Vec<Problem>) {
    match entries(text.trim_start_matches('\u{feff}')) {
        Ok(entries) => collect(entries),
        Err(problem) => (Vec::new(), vec![problem]),
    }
}

/// Reads an agent's own `mcpServers`.
pub fn servers_of(map: &Map<String, Value>) -> (Vec<Server>, Vec<Problem>) {
    collect(
        map.iter()
            .map(|(name, config)| (name.clone(), config.clone(), None)),
    )
}

type Entry = (String, Value, Option<usize>);

fn collect(entries: impl IntoIterator<Item = Entry>) -> (Vec<Server>, Vec<Problem>) {
    let (mut servers, mut problems) = (Vec::new(), Vec::new());
    for (name, config, line) in entries {
        match Server::new(&name, config) {
            Ok(server) => servers.push(server),
            Err(message) => problems.push(Problem { line, message }),
        }
    }
    (servers, problems)
}

fn entries(text: &str) -> Result<Vec<Entry>, Problem> {
    use jsonc_parser::ast::Value::{NullKeyword, Object};

    if text.len() > MAX_FILE_BYTES {
        return Err(Problem {
            line: None,
            message: format!("the file is over {} MiB", MAX_FILE_BYTES >> 20),
        });
    }
    let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line = |node: &dyn Ranged| Some(breaks.partition_point(|&at| at < node.start()) + 1);
    let misshapen = |line| Problem {
        line,
        message: format!(r#"expected {{"{KEY}": {{"NAME": {{…}}}}}}"#),
    };
    let mut root =
        match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &syntax())?.value {
            None | Some(NullKeyword(_)) => return Ok(Vec::new()),
            Some(Object(root)) => root,
            Some(other) => return Err(misshapen(line(&other))),
        };
    match root.take(KEY).map(|property| property.value) {
        Some(Object(servers)) => Ok(servers
            .properties
            .into_iter()
            .map(|entry| (line(&entry), entry))
            .map(|(line, entry)| (entry.name.into_string(), entry.value.into(), line))
            .collect()),
        Some(NullKeyword(_)) => Ok(Vec::new()),
        Some(other) => Err(misshapen(line(&other))),
        // Servers under another key, or under none, would otherwise vanish without a word.
        None => match root
            .properties
            .iter()
            .find(|property| matches!(property.value, Object(_)))
        {
            Some(stray) => Err(misshapen(line(stray))),
            None => Ok(Vec::new()),
        },
    }
}

/// JSON with comments and trailing commas. A missing comma is more likely a slip that changes the meaning.
fn syntax() -> ParseOptions {
    ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    }
}
