//! Keeps an agent from rewriting a file that has changed since it saw it, which would lose that change.
//!
//! An agent's notes hold a fingerprint of each file that it has read or written, or that a command has shown it whole.
//! Of any other file it may have seen parts, from its first command or search on, or from the first
//! passages that came with a prompt.

use std::{
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use consort_engine::ToolError;
use consort_files::{Change, Fingerprint, read_start};
use consort_protocol::AgentId;
use consort_undo::Turn;
use serde_json::{Map, Value};

use super::failure;
use crate::{CallContext, LocalWorkspace, workspace::Scope};

/// The note that holds when the agent first ran a command or a search.
const FIRST_LOOK: &str = "first look";
const MAX_FILES: usize = 20;
/// How far back the agents' own changes to a file are followed.
const MAX_VERSIONS: usize = 50;

type Notes = Map<String, Value>;

/// The note for a file as the agent last read or wrote it.
pub fn seen_key(path: &Path) -> String {
    format!("seen:{}", path.display())
}

/// The note for a file as a command last showed it.
fn shown_key(path: &Path) -> String {
    format!("glimpsed:{}", path.display())
}

fn fingerprint(call: &CallContext, key: &str) -> Option<Fingerprint> {
    call.knowledge(key)?.as_u64().map(Fingerprint)
}

pub(super) fn note_read(notes: &mut Notes, path: &Path, content: Fingerprint) {
    notes.insert(seen_key(path), content.0.into());
}

pub(super) fn note_written(notes: &mut Notes, change: &Change) {
    let content = change.new.as_deref().map(|new| Fingerprint::of(new).0);
    notes.insert(seen_key(&change.path), content.into());
}

/// The note of when the agent could first have seen any file, unless it has one. Call this before it looks.
pub(crate) fn first_look(workspace: &LocalWorkspace, call: &CallContext) -> Notes {
    let mut notes = Notes::new();
    if call.knowledge(FIRST_LOOK).is_none() {
        note_first_look(workspace, &mut notes);
    }
    notes
}

pub(super) fn note_first_look(workspace: &LocalWorkspace, notes: &mut Notes) {
    // Only the user's own project has anybody else writing in it.
    if workspace.turn().is_some() {
        notes
            .entry(FIRST_LOOK)
            .or_insert_with(|| consort_common::now_ms().into());
    }
}

/// Notes of those of the `named` files that a command's `output` shows whole. It blocks.
pub(crate) fn shown_whole(named: &[PathBuf], output: &str) -> Notes {
    let mut notes = Notes::new();
    // A file may be longer than its text in the output, which has no carriage returns.
    let max_bytes = output.len() as u64 * 2;
    let existing = named.iter().filter_map(|path| path.canonicalize().ok());
    for path in existing.take(MAX_FILES) {
        let could_fit = path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() <= max_bytes);
        if could_fit
            && let Ok(bytes) = read_start(&path, max_bytes)
            && output.contains(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").trim())
        {
            notes.insert(shown_key(&path), Fingerprint::of(&bytes).0.into());
        }
    }
    notes
}

/// Whether the file has changed since the agent last read or wrote it.
pub(super) fn has_missed_a_change(call: &CallContext, change: &Change) -> bool {
    match (fingerprint(call, &seen_key(&change.path)), &change.old) {
        (Some(seen), Some(old)) => Fingerprint::of(old) != seen,
        _ => false,
    }
}

/// Refuses to write a whole file if that could lose a change that the agent has not seen.
pub(super) fn check_rewrite(
    scope: &Scope<'_>,
    change: &Change,
    last_writer: Option<&AgentId>,
) -> Result<(), ToolError> {
    let call = scope.call;
    let Some(old) = &change.old else {
        return Ok(());
    };
    if let Some(seen) = fingerprint(call, &seen_key(&change.path)) {
        return change.check_fresh(scope.project, seen).map_err(failure);
    }
    if !call.is_model_call() && !call.is_script_call() {
        return Ok(());
    }
    let name = scope.project.display(&change.path);
    if let Some(writer) = last_writer
        && writer != call.agent_id()
    {
        return Err(format!(
            "Nothing was changed: {writer} has written {name}, and you have not seen it. Read it, then edit it."
        )
        .into());
    }
    if let Some(turn) = scope.workspace.turn()
        && !scope.workspace.is_scratch(&change.path)
        && has_changed_since_a_look(call, &turn, &change.path, old)
    {
        return Err(format!(
            "Nothing was changed: `{name}` has changed since you may have seen it. Read it again and redo the edit."
        )
        .into());
    }
    Ok(())
}

/// Whether somebody other than the agents has changed a file after a command or a search may have shown it.
fn has_changed_since_a_look(call: &CallContext, turn: &Turn, path: &Path, content: &[u8]) -> bool {
    let Some(first_look) = call.knowledge(FIRST_LOOK).and_then(Value::as_u64) else {
        return false;
    };
    if let Some(shown) = fingerprint(call, &shown_key(path)) {
        if Fingerprint::of(content) == shown {
            return false;
        }
        let earlier = turn
            .versions_before(path, content, MAX_VERSIONS)
            .unwrap_or_default();
        return earlier
            .iter()
            .all(|version| Fingerprint::of(version) != shown);
    }
    let first_look = UNIX_EPOCH + Duration::from_millis(first_look);
    let modified = path.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time > first_look)
        && !turn.is_agents_work(path, content).unwrap_or(false)
}
