//! One entry of a `hooks` list: what it runs, and how.

use std::{path::Path, time::Duration};

use serde_json::Value;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const PROJECT_PLACEHOLDER: &str = "${CLAUDE_PROJECT_DIR}";
const FIELDS: [&str; 11] = [
    "type",
    "command",
    "args",
    "shell",
    "if",
    "timeout",
    "onFailure",
    "once",
    "async",
    "asyncRewake",
    "statusMessage",
];
/// JSON has no comments, so people write them in fields like these.
const NOTES: [&str; 5] = ["description", "comment", "name", "id", "note"];
/// Given no script, these run their standard input, and evaluate what stands inside its quoted strings.
const INTERPRETERS: [&str; 10] = [
    "sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "ruby", "perl", "php",
];

/// What a hook runs, and how.
#[derive(Clone, Debug)]
pub struct Handler {
    /// Text for `bash -c`. An error says why consort cannot run the hook as it was declared.
    pub command: Result<String, String>,
    /// Nothing waits for it, so it decides nothing.
    pub detached: bool,
    /// It runs only once in a conversation.
    pub once: bool,
    /// Crashing or overrunning counts as an objection.
    pub blocks_on_failure: bool,
    pub(super) timeout: Duration,
}

impl Handler {
    /// Adds to `doubts` whatever is not understood. `is_own_group` means that the entry may also have a `matcher`.
    pub(super) fn parse(entry: &Value, is_own_group: bool, doubts: &mut Vec<String>) -> Self {
        let command = command_of(entry);
        let known_doubts = doubts.len();
        if command.is_ok() {
            for field in unknown_fields(entry, &FIELDS) {
                if !(is_own_group && field == "matcher") {
                    doubts.push(format!("consort does not know its field `{field}`"));
                }
            }
        }
        let timeout = timeout_of(&entry["timeout"]).unwrap_or_else(|| {
            doubts.push("its `timeout` is not a number of seconds".to_owned());
            DEFAULT_TIMEOUT
        });
        let mut flag = |name: &str| match &entry[name] {
            Value::Null => false,
            Value::Bool(value) => *value,
            _ => {
                doubts.push(format!("its `{name}` is neither true nor false"));
                false
            }
        };
        let once = flag("once");
        let is_async = flag("async");
        // Nothing can wake an agent that has ended, so the agent waits for such a hook.
        let wakes_agent = flag("asyncRewake");
        let on_failure = &entry["onFailure"];
        if !on_failure.is_null() && on_failure != "block" && on_failure != "continue" {
            doubts.push("its `onFailure` is neither `block` nor `continue`".to_owned());
        }
        // A hook that was not wholly understood may fail for that very reason.
        let is_doubted = doubts.len() > known_doubts;
        Self {
            command,
            detached: is_async && !wakes_agent,
            once,
            blocks_on_failure: on_failure == "block" || is_doubted,
            timeout,
        }
    }
}

/// The keys of an object that are neither `known` nor notes for people.
pub(super) fn unknown_fields<'a>(object: &'a Value, known: &[&str]) -> Vec<&'a str> {
    let mut unknown = Vec::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        let name = name.as_str();
        let is_note = NOTES.contains(&name) || name.starts_with(['_', '$', '/', '#']);
        if !value.is_null() && !is_note && !known.contains(&name) {
            unknown.push(name);
        }
    }
    unknown
}

fn timeout_of(value: &Value) -> Option<Duration> {
    let seconds: f64 = match value {
        Value::Null => return Some(DEFAULT_TIMEOUT),
        Value::String(text) => text.trim().parse().ok()?,
        other => other.as_f64()?,
    };
    if seconds == 0.0 {
        return Some(DEFAULT_TIMEOUT);
    }
    Duration::try_from_secs_f64(seconds).ok()
}

fn command_of(entry: &Value) -> Result<String, String> {
    for (field, supported) in [("type", "command"), ("shell", "bash")] {
        let given = &entry[field];
        if !given.is_null() && given != "" && given != supported {
            return Err(format!(
                "its `{field}` is {given}, and consort supports only \"{supported}\""
            ));
        }
    }
    let command = entry["command"].as_str().unwrap_or_default();
    if command.trim().is_empty() {
        return Err("it has no `command`".to_owned());
    }
    let command = match &entry["args"] {
        Value::Null => command.to_owned(),
        args => exec_form(command, args)?,
    };
    if let Some(interpreter) = bare_interpreter(&command) {
        return Err(format!(
            "it gives `{interpreter}` no script, so `{interpreter}` would run the event's text as a program"
        ));
    }
    Ok(command)
}

/// Shell text that starts `program` with exactly these arguments. Only the project's placeholder is expanded.
fn exec_form(program: &str, args: &Value) -> Result<String, String> {
    const NOT_A_LIST: &str = "its `args` is not a list of strings";
    if program.starts_with('-') {
        return Err("its `command` is not the name of a program".to_owned());
    }
    let mut text = format!("exec {}", quoted(program)?);
    for arg in args.as_array().ok_or(NOT_A_LIST)? {
        text.push(' ');
        text.push_str(&quoted(arg.as_str().ok_or(NOT_A_LIST)?)?);
    }
    Ok(text)
}

fn quoted(word: &str) -> Result<String, String> {
    let mut pieces = Vec::new();
    for piece in word.split(PROJECT_PLACEHOLDER) {
        pieces.push(shlex::try_quote(piece).map_err(|_| "it holds a NUL character")?);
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
    let reads_input = words.all(|word| is_option(word) || word.is_empty() || word == "/dev/stdin");
    (INTERPRETERS.contains(&unversioned) && reads_input).then(|| name.to_owned())
}
