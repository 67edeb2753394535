//! From a server's entry to what is run or reached.

use std::{collections::BTreeMap, ffi::OsStr, path::PathBuf, time::Duration};

use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;

use crate::{Failure, Server, Settings};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// A shorter value is no secret, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 8;

/// A server with its variables expanded.
#[derive(Clone)]
pub(crate) struct Launch {
    pub target: Target,
    /// How long a call may go without a result or progress.
    pub timeout: Duration,
    /// The variables that went into it, by name.
    pub expanded: BTreeMap<String, String>,
}

/// Servers with equal targets share one process or connection.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Target {
    Program(Program),
    Remote(Box<Remote>),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    /// Whether it uses the HTTP+SSE transport of 2024.
    pub legacy: bool,
    pub oauth: OAuth,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub callback_port: u16,
    pub scopes: Vec<String>,
    /// Whether the client's own secret earns the token, with no user.
    pub client_credentials: bool,
}

impl Target {
    /// A login is no cure when the configuration supplies the credentials.
    pub fn reinterpret(&self, failure: Failure) -> Failure {
        match (self, &failure) {
            (Self::Remote(remote), Failure::NeedsLogin { .. }) if !remote.takes_login() => {
                Failure::broken("it refused the credentials in its configuration")
            }
            _ => failure,
        }
    }
}

impl Remote {
    /// Whether its token comes from a user's login rather than from its configuration.
    pub fn takes_login(&self) -> bool {
        !self.headers.contains_key(AUTHORIZATION) && !self.oauth.client_credentials
    }
}

impl Launch {
    pub fn new(server: &Server, settings: &Settings) -> Result<Self, String> {
        let mut expander = Expander {
            settings,
            is_literal: server.is_literal,
            used: BTreeMap::new(),
        };
        let entry = Entry::read(server.config())?;
        let target = match entry.kind {
            Kind::Stdio => Target::Program(expander.program(&entry)?),
            Kind::Http | Kind::Sse => Target::Remote(Box::new(expander.remote(&entry)?)),
        };
        Ok(Self {
            target,
            timeout: entry.timeout,
            expanded: expander.used,
        })
    }

    /// Puts variables' names back in place of their values, since servers quote their keys in errors.
    pub fn conceal(&self, text: String) -> String {
        let secrets = self
            .expanded
            .iter()
            .filter(|(_, value)| value.len() >= SHORTEST_SECRET);
        secrets.fold(text, |text, (name, value)| {
            text.replace(value, &format!("${{{name}}}"))
        })
    }
}

pub(super) fn check(config: &Value) -> Result<(), String> {
    Entry::read(config).map(drop)
}

pub(super) fn describe(config: &Value) -> String {
    let words = Entry::read(config)
        .map(|entry| [vec![entry.address], entry.args].concat())
        .unwrap_or_default();
    let quote = |word: &String| {
        if word.contains(char::is_whitespace) {
            format!("{word:?}")
        } else {
            word.clone()
        }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stdio,
    Http,
    Sse,
}

type Pairs = Vec<(String, String)>;

/// An entry whose shape has been checked.
struct Entry {
    kind: Kind,
    /// The command or the URL.
    address: String,
    args: Vec<String>,
    cwd: Option<String>,
    env: Pairs,
    headers: Pairs,
    params: Pairs,
    timeout: Duration,
    oauth: OAuth,
}

impl Entry {
    fn read(config: &Value) -> Result<Self, String> {
        if !config.is_object() {
            return Err("expected an object with a `command` or a `url`".to_owned());
        }
        let (command, url) = (text(config, "command")?, text(config, "url")?);
        let kind = match text(config, "type")?
            .map(|kind| kind.to_lowercase().replace(['-', '_'], ""))
            .as_deref()
        {
            Some("stdio") => Kind::Stdio,
            Some("http" | "streamablehttp") => Kind::Http,
            Some("sse") => Kind::Sse,
            Some(_) => {
                return Err(format!(
                    "`type` is {}; use \"stdio\", \"http\" or \"sse\"",
                    config["type"]
                ));
            }
            None => match (&command, &url) {
                (Some(_), None) => Kind::Stdio,
                (None, Some(url))
                    if url
                        .split('?')
                        .next()
                        .is_some_and(|path| path.ends_with("/sse")) =>
                {
                    Kind::Sse
                }
                (None, Some(_)) => Kind::Http,
                (Some(_), Some(_)) => {
                    return Err("it has both a `command` and a `url`; add a `type`".to_owned());
                }
                (None, None) => return Err("it needs a `command` or a `url`".to_owned()),
            },
        };
        let address = if kind == Kind::Stdio {
            command.ok_or("it needs a `command`")?
        } else {
            url.ok_or("it needs a `url`")?
        };
        let timeout = match number::<u32>(config, "timeout")?.map(u64::from) {
            None | Some(0) => DEFAULT_TIMEOUT,
            // Some clients count this in seconds and others in milliseconds.
            Some(seconds @ ..1000) => Duration::from_secs(seconds),
            Some(milliseconds) => Duration::from_millis(milliseconds),
        };
        let oauth = &config["oauth"];
        Ok(Self {
            kind,
            address,
            args: list(config, "args")?,
            cwd: text(config, "cwd")?,
            env: pairs(config, "env")?,
            headers: pairs(config, "headers")?,
            params: pairs(config, "params")?,
            timeout,
            oauth: OAuth {
                client_id: text(oauth, "clientId")?,
                client_secret: text(oauth, "clientSecret")?,
                client_metadata_url: text(oauth, "clientMetadataUrl")?,
                callback_port: number(oauth, "callbackPort")?.unwrap_or(0),
                scopes: match oauth["scopes"].as_str() {
                    Some(scopes) => scopes.split_whitespace().map(str::to_owned).collect(),
                    None => list(oauth, "scopes")?,
                },
                client_credentials: oauth["grantType"] == "client_credentials",
            },
        })
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn scalar(value: &Value, place: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("`{place}` must be a string")),
    }
}

fn text(object: &Value, key: &str) -> Result<Option<String>, String> {
    let text = Some(&object[key])
        .filter(|value| !is_blank(value))
        .map(|value| scalar(value, key))
        .transpose()?;
    Ok(text
        .map(|text| text.trim().to_owned())
        .filter(|text| !text.is_empty()))
}

fn number<T: std::str::FromStr>(object: &Value, key: &str) -> Result<Option<T>, String> {
    let parse = |text: String| {
        text.parse()
            .map_err(|_| format!("`{key}` cannot be {text}; give a whole number"))
    };
    text(object, key)?.map(parse).transpose()
}

fn list(object: &Value, key: &str) -> Result<Vec<String>, String> {
    match &object[key] {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(at, item)| scalar(item, &format!("{key}[{at}]")))
            .collect(),
        other if is_blank(other) => Ok(Vec::new()),
        _ => Err(format!("`{key}` must be a list of strings")),
    }
}

fn pairs(object: &Value, key: &str) -> Result<Pairs, String> {
    match &object[key] {
        Value::Object(map) => map
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| Ok((name.clone(), scalar(value, &format!("{key}.{name}"))?)))
            .collect(),
        other if is_blank(other) => Ok(Vec::new()),
        _ => Err(format!("`{key}` must be an object of strings")),
    }
}

struct Expander<'a> {
    settings: &'a Settings,
    is_literal: bool,
    used: BTreeMap<String, String>,
}

impl Expander<'_> {
    fn program(&mut self, entry: &Entry) -> Result<Program, String> {
        Ok(Program {
            command: self.expand(&entry.address)?,
            args: entry
                .args
                .iter()
                .map(|arg| self.expand(arg))
                .collect::<Result<_, _>>()?,
            env: entry
                .env
                .iter()
                .map(|(name, value)| Ok((name.clone(), self.value(value)?)))
                .collect::<Result<_, String>>()?,
            cwd: self
                .settings
                .root
                .join(self.optional(&entry.cwd)?.unwrap_or_default()),
        })
    }

    fn remote(&mut self, entry: &Entry) -> Result<Remote, String> {
        let url = Url::parse(&self.expand(&entry.address)?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url =
            url.ok_or_else(|| format!("`{}` is not an http:// or https:// URL", entry.address))?;
        for (name, value) in &entry.params {
            url.query_pairs_mut().append_pair(name, &self.value(value)?);
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &entry.headers {
            let value = match value.split_once(' ') {
                Some((scheme, rest)) if bare_variable(rest).is_some() => {
                    format!("{scheme} {}", self.value(rest)?)
                }
                _ => self.value(value)?,
            };
            let mut value = HeaderValue::from_str(value.trim()).map_err(|_| {
                format!("the header `{name}` holds a line break or another control character")
            })?;
            value.set_sensitive(true);
            if !value.is_empty() {
                headers.insert(
                    HeaderName::try_from(name)
                        .map_err(|_| format!("`{name}` is not a header name"))?,
                    value,
                );
            }
        }
        let oauth = OAuth {
            client_id: self.optional(&entry.oauth.client_id)?,
            client_secret: self.optional(&entry.oauth.client_secret)?,
            ..entry.oauth.clone()
        };
        Ok(Remote {
            url,
            headers,
            legacy: entry.kind == Kind::Sse,
            oauth,
        })
    }

    fn optional(&mut self, text: &Option<String>) -> Result<Option<String>, String> {
        text.as_deref().map(|text| self.value(text)).transpose()
    }

    /// As [`expand`](Self::expand), and the whole of it may be `$NAME`.
    fn value(&mut self, text: &str) -> Result<String, String> {
        match bare_variable(text).filter(|_| !self.is_literal) {
            Some(name) => self.read(name, None),
            None => self.expand(text),
        }
    }

    /// Replaces `${NAME}` and `${NAME:-default}`. What they yield is not expanded again.
    fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut out = String::new();
        while !self.is_literal
            && let Some((before, rest)) = text.split_once("${")
            && let Some((inside, after)) = rest.split_once('}')
        {
            let (name, default) = inside
                .split_once(":-")
                .map_or((inside, None), |(name, default)| (name, Some(default)));
            out += before;
            out += &if is_variable(name) {
                self.read(name, default)?
            } else {
                format!("${{{inside}}}")
            };
            text = after;
        }
        Ok(out + text)
    }

    fn read(&mut self, name: &str, default: Option<&str>) -> Result<String, String> {
        let value = self
            .settings
            .variables
            .get(OsStr::new(name))
            .filter(|value| default.is_none() || !value.is_empty());
        let Some(value) = value else {
            return default
                .map(str::to_owned)
                .ok_or_else(|| format!("the variable {name} is not set"));
        };
        let value = value
            .to_str()
            .ok_or_else(|| format!("the variable {name} is not UTF-8"))?;
        self.used.insert(name.to_owned(), value.to_owned());
        Ok(value.to_owned())
    }
}

fn bare_variable(text: &str) -> Option<&str> {
    text.strip_prefix('$').filter(|name| is_variable(name))
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
