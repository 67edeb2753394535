//! What a hook does, for each `type`: run a command, post to a URL, ask a model, or call an MCP tool.

use std::{path::Path, time::Duration};

use consort_protocol::ModelRole;
use serde_json::{Map, Value};

use super::Event;
use crate::model_names;

const PROJECT_PLACEHOLDER: &str = "${CLAUDE_PROJECT_DIR}";
/// Given no script, these run their standard input, and evaluate what stands inside its quoted strings.
const INTERPRETERS: [&str; 10] = [
    "sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "ruby", "perl", "php",
];

/// What a hook does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Runs this text with `bash -c`.
    Command(String),
    /// Posts the event.
    Http(HttpAction),
    /// Has a model judge the event.
    Prompt(PromptAction),
    /// Calls a tool of a shared MCP server.
    McpTool(McpToolAction),
}

/// A hook of the type `http`.
#[derive(Clone, Debug, PartialEq)]
pub struct HttpAction {
    /// Where the event goes.
    pub url: String,
    /// Each name with its value, which may hold `$NAME` or `${NAME}`.
    pub headers: Vec<(String, String)>,
    /// The only variables that the headers can read.
    pub allowed_variables: Vec<String>,
}

/// A hook of the type `prompt`.
#[derive(Clone, Debug, PartialEq)]
pub struct PromptAction {
    /// What the model is to judge. `$ARGUMENTS` stands for the event.
    pub prompt: String,
    /// The model that it names, if it names one rather than a role.
    pub model: Option<String>,
    /// Whose model judges if none is named.
    pub role: ModelRole,
    /// Whether the agent goes on after an objection to one of its calls.
    pub continues_on_block: bool,
}

/// A hook of the type `mcp_tool`.
#[derive(Clone, Debug, PartialEq)]
pub struct McpToolAction {
    /// The server's name.
    pub server: String,
    /// The tool's name on that server.
    pub tool: String,
    /// The arguments. In their strings, `${a.b}` stands for that field of the event.
    pub input: Map<String, Value>,
}

/// Why consort does not run a hook.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unrunnable {
    /// Its `type` has this value.
    #[error(
        "its `type` is {0}, and consort supports only \"command\", \"http\", \"prompt\" and \"mcp_tool\""
    )]
    Type(Value),
    /// Its `shell` has this value.
    #[error("its `shell` is {0}, and consort supports only \"bash\"")]
    Shell(Value),
    /// It lacks this field.
    #[error("it has no `{0}`")]
    Missing(&'static str),
    /// A field has the wrong shape.
    #[error("its `{field}` is not {expected}")]
    WrongType {
        /// The field's name.
        field: &'static str,
        /// The shape that it needs.
        expected: &'static str,
    },
    /// Its command cannot be passed to a shell.
    #[error("it holds a NUL character")]
    Nul,
    /// It starts this interpreter with nothing to run but its input.
    #[error("it gives `{0}` no script, so `{0}` would run the event's text as a program")]
    BareInterpreter(String),
    /// Its matcher is no regular expression. This is the parser's message.
    #[error("its `matcher`: {0}")]
    Pattern(String),
    /// It asks a model at an event for which no agent pays.
    #[error(
        "its `type` is \"prompt\", which consort runs only around calls and when an agent stops"
    )]
    NoAgent,
    /// The settings do not list its URL.
    #[error("its `url` is not among the `allowedHttpHookUrls`")]
    UrlNotAllowed,
    /// The settings do not list a variable that it needs.
    #[error("its variable `{0}` is not among the `httpHookAllowedEnvVars`")]
    VariableNotAllowed(String),
    /// The settings rule out the MCP server that it calls.
    #[error("the settings rule out its server `{0}`")]
    ServerNotAllowed(String),
    /// Its project is not trusted, and the user relied on it or it says that it may not be skipped.
    #[error("it waits for `consort trust`")]
    AwaitsTrust,
    /// Its project has never been trusted, so the user may choose to do without it.
    #[error("this project has never been trusted")]
    NeverTrusted,
}

impl Action {
    pub(super) fn parse(entry: &Value, event: Event) -> Result<Self, Unrunnable> {
        let kind = &entry["type"];
        match kind.as_str() {
            None if kind.is_null() => command(entry).map(Self::Command),
            Some("" | "command") => command(entry).map(Self::Command),
            Some("http") => http(entry).map(Self::Http),
            Some("prompt") if event.concerns_an_agent() => prompt(entry).map(Self::Prompt),
            Some("prompt") => Err(Unrunnable::NoAgent),
            Some("mcp_tool") => mcp_tool(entry).map(Self::McpTool),
            _ => Err(Unrunnable::Type(kind.clone())),
        }
    }

    /// The fields that only this type of hook has.
    pub(super) fn fields(&self) -> &'static [&'static str] {
        match self {
            Self::Command(_) => &[
                "command",
                "args",
                "shell",
                "async",
                "asyncRewake",
                "sandbox",
            ],
            Self::Http(_) => &["url", "headers", "allowedEnvVars"],
            Self::Prompt(_) => &["prompt", "model", "continueOnBlock"],
            Self::McpTool(_) => &["server", "tool", "input"],
        }
    }

    pub(super) fn default_timeout(&self) -> Duration {
        match self {
            Self::Prompt(_) => Duration::from_secs(30),
            Self::Command(_) | Self::Http(_) | Self::McpTool(_) => Duration::from_secs(600),
        }
    }

    /// What people know it by. Of a URL that is only the host, since the rest may hold a key.
    pub fn label(&self) -> &str {
        match self {
            Self::Command(command) => command,
            Self::Http(http) => {
                let authority = split_url(&http.url).1;
                authority.rsplit('@').next().unwrap_or(authority)
            }
            Self::Prompt(prompt) => &prompt.prompt,
            Self::McpTool(call) => &call.tool,
        }
    }
}

/// A URL's scheme, its authority, and the rest.
pub(super) fn split_url(url: &str) -> (&str, &str, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (authority, path) = rest.split_at(rest.find(['/', '\\', '?', '#']).unwrap_or(rest.len()));
    (scheme, authority, path)
}

fn required<'a>(entry: &'a Value, field: &'static str) -> Result<&'a str, Unrunnable> {
    match entry[field].as_str() {
        Some(text) if !text.trim().is_empty() => Ok(text),
        _ => Err(Unrunnable::Missing(field)),
    }
}

fn wrong_type(field: &'static str, expected: &'static str) -> Unrunnable {
    Unrunnable::WrongType { field, expected }
}

fn strings(entry: &Value, field: &'static str) -> Result<Vec<String>, Unrunnable> {
    serde_json::from_value::<Option<Vec<String>>>(entry[field].clone())
        .map(Option::unwrap_or_default)
        .map_err(|_| wrong_type(field, "a list of strings"))
}

fn object(entry: &Value, field: &'static str) -> Result<Map<String, Value>, Unrunnable> {
    match &entry[field] {
        Value::Null => Ok(Map::new()),
        Value::Object(fields) => Ok(fields.clone()),
        _ => Err(wrong_type(field, "an object")),
    }
}

fn http(entry: &Value) -> Result<HttpAction, Unrunnable> {
    let url = required(entry, "url")?.trim();
    if !matches!(split_url(url).0, "http" | "https") {
        return Err(wrong_type("url", "an http:// or https:// URL"));
    }
    let mut headers = Vec::new();
    for (name, value) in object(entry, "headers")? {
        let Value::String(value) = value else {
            return Err(wrong_type("headers", "an object of strings"));
        };
        headers.push((name, value));
    }
    Ok(HttpAction {
        url: url.to_owned(),
        headers,
        allowed_variables: strings(entry, "allowedEnvVars")?,
    })
}

fn prompt(entry: &Value) -> Result<PromptAction, Unrunnable> {
    let written = entry["model"].as_str().filter(|name| !name.is_empty());
    let (model, role) = model_names::parse(written.unwrap_or("fast"));
    Ok(PromptAction {
        prompt: required(entry, "prompt")?.to_owned(),
        model,
        role,
        continues_on_block: entry["continueOnBlock"] == true,
    })
}

fn mcp_tool(entry: &Value) -> Result<McpToolAction, Unrunnable> {
    Ok(McpToolAction {
        server: required(entry, "server")?.to_owned(),
        tool: required(entry, "tool")?.to_owned(),
        input: object(entry, "input")?,
    })
}

fn command(entry: &Value) -> Result<String, Unrunnable> {
    let shell = &entry["shell"];
    if !shell.is_null() && shell != "" && shell != "bash" {
        return Err(Unrunnable::Shell(shell.clone()));
    }
    let mut command = required(entry, "command")?.to_owned();
    if !entry["args"].is_null() {
        command = exec_form(&command, &strings(entry, "args")?)?;
    }
    if let Some(interpreter) = bare_interpreter(&command) {
        return Err(Unrunnable::BareInterpreter(interpreter));
    }
    Ok(command)
}

/// Shell text that starts `program` with exactly these arguments. Only the project's placeholder is expanded.
fn exec_form(program: &str, args: &[String]) -> Result<String, Unrunnable> {
    if program.starts_with('-') {
        return Err(wrong_type("command", "the name of a program"));
    }
    let mut text = format!("exec {}", quoted(program)?);
    for arg in args {
        text.push(' ');
        text.push_str(&quoted(arg)?);
    }
    Ok(text)
}

fn quoted(word: &str) -> Result<String, Unrunnable> {
    let mut pieces = Vec::new();
    for piece in word.split(PROJECT_PLACEHOLDER) {
        pieces.push(shlex::try_quote(piece).map_err(|_| Unrunnable::Nul)?);
    }
    Ok(pieces.join("\"$CLAUDE_PROJECT_DIR\""))
}

/// The interpreter that `command` starts with nothing but plain options.
fn bare_interpreter(command: &str) -> Option<String> {
    fn name_of(word: &str) -> &str {
        let name = Path::new(word).file_name().and_then(|name| name.to_str());
        name.unwrap_or(word)
    }
    let is_option = |word: &String| {
        word.starts_with('-') && word.chars().all(|c| c == '-' || c.is_ascii_alphabetic())
    };
    let words = shlex::split(command)?;
    let mut words = words.iter().skip_while(|word| {
        ["exec", "env", "command"].contains(&name_of(word)) || word.contains('=')
    });
    let name = name_of(words.next()?);
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if !INTERPRETERS.contains(&unversioned) {
        return None;
    }
    let reads_input = words.all(|word| is_option(word) || word.is_empty() || word == "/dev/stdin");
    reads_input.then(|| name.to_owned())
}
