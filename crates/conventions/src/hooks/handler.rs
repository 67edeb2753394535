//! One entry of a `hooks` list: what it does, and how it is run.

use std::time::Duration;

use serde_json::Value;

use super::{Action, Event, Unrunnable};

/// The fields that every type of hook has.
const FIELDS: [&str; 6] = [
    "type",
    "if",
    "timeout",
    "onFailure",
    "once",
    "statusMessage",
];
/// JSON has no comments, so people write them in fields like these.
const NOTES: [&str; 5] = ["description", "comment", "name", "id", "note"];

/// What a hook does, and how it is run.
#[derive(Clone, Debug)]
pub struct Handler {
    /// What it does, or why consort cannot run it as it was declared.
    pub action: Result<Action, Unrunnable>,
    /// Nothing waits for it, so it decides nothing.
    pub detached: bool,
    /// It runs only once in a conversation.
    pub once: bool,
    /// Crashing or overrunning counts as an objection.
    pub blocks_on_failure: bool,
    /// Whether its command runs in the sandbox, if it says so.
    pub sandbox: Option<bool>,
    /// How long it may take.
    pub timeout: Duration,
}

impl Handler {
    /// Also says, in a phrase each, what was not understood. `is_own_group` means that the entry may have a `matcher`.
    pub(super) fn parse(entry: &Value, event: Event, is_own_group: bool) -> (Self, Vec<String>) {
        let action = Action::parse(entry, event);
        let mut doubts = Vec::new();
        let mut timeout = Duration::ZERO;
        let mut may_detach = true;
        if let Ok(action) = &action {
            for field in unknown_fields(entry, &[&FIELDS, action.fields()].concat()) {
                if !(is_own_group && field == "matcher") {
                    doubts.push(format!("consort does not know its field `{field}`"));
                }
            }
            timeout = action.default_timeout();
            may_detach = matches!(action, Action::Command(_));
        }
        match seconds(&entry["timeout"]) {
            Some(Duration::ZERO) => {}
            Some(given) => timeout = given,
            None => doubts.push("its `timeout` is not a number of seconds".to_owned()),
        }
        let once = flag(entry, "once", &mut doubts);
        let is_async = flag(entry, "async", &mut doubts);
        // Nothing can wake an agent that has ended, so the agent waits for such a hook.
        let wakes_agent = flag(entry, "asyncRewake", &mut doubts);
        let mut sandbox = None;
        if !entry["sandbox"].is_null() {
            // A value that is not understood counts as true, which is the safe side.
            sandbox = Some(flag(entry, "sandbox", &mut doubts) || entry["sandbox"] != false);
        }
        let on_failure = &entry["onFailure"];
        if !on_failure.is_null() && on_failure != "block" && on_failure != "continue" {
            doubts.push("its `onFailure` is neither `block` nor `continue`".to_owned());
        }
        let handler = Self {
            action,
            detached: may_detach && is_async && !wakes_agent,
            once,
            sandbox,
            // A hook that was not wholly understood may fail for that very reason.
            blocks_on_failure: on_failure == "block" || !doubts.is_empty(),
            timeout,
        };
        (handler, doubts)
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

fn flag(entry: &Value, name: &str, doubts: &mut Vec<String>) -> bool {
    let value = &entry[name];
    if !value.is_null() && !value.is_boolean() {
        doubts.push(format!("its `{name}` is neither true nor false"));
    }
    value == true
}

/// A missing value is zero.
fn seconds(value: &Value) -> Option<Duration> {
    let seconds = match value {
        Value::Null => 0.0,
        Value::String(text) => text.trim().parse().ok()?,
        other => other.as_f64()?,
    };
    Duration::try_from_secs_f64(seconds).ok()
}
