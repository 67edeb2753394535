//! What an agent may have seen of a file through a command or a search, without reading it.
//!
//! Rewriting a file from such a glimpse would lose whatever the user has added since.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use consort_files::{Change, Fingerprint, read_start};
use serde_json::Value;

use crate::Workbench;
use crate::machine::Call;

const FIRST_LOOK: &str = "first look";
const MAX_FILES: usize = 20;
/// How far back the agents' own changes to a file are followed.
const MAX_VERSIONS: usize = 50;

fn key(path: &Path) -> String {
    format!("glimpsed:{}", path.display())
}

/// The note of when the agent could first have seen any file, unless it has one. Call it before looking.
pub(crate) fn first_look(bench: &Workbench, context: &Call) -> Option<(String, Value)> {
    // Only the user's own project has anybody else writing in it.
    let is_due = bench.turn().is_some() && context.knowledge(FIRST_LOOK).is_none();
    is_due.then(|| (FIRST_LOOK.to_owned(), consort_common::now_ms().into()))
}

/// Notes of those of the `named` files that a command's `output` shows whole. It blocks.
pub(crate) fn shown_whole(named: &[PathBuf], output: &str) -> Vec<(String, Value)> {
    let mut notes = Vec::new();
    let room = output.len() as u64 * 2;
    for path in named
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .take(MAX_FILES)
    {
        if path
            .metadata()
            .is_ok_and(|meta| meta.is_file() && meta.len() <= room)
            && let Ok(bytes) = read_start(&path, room)
            && output.contains(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").trim())
        {
            notes.push((key(&path), Fingerprint::of(&bytes).0.into()));
        }
    }
    notes
}

/// Refuses to rewrite a file that the agent has not read, if somebody else changed it after the agent may have seen it.
pub(super) fn check_fresh(
    bench: &Workbench,
    context: &Call,
    change: &Change,
) -> Result<(), String> {
    let first_look = context.knowledge(FIRST_LOOK).and_then(Value::as_u64);
    let (Some(first_look), Some(turn), Some(old)) = (first_look, bench.turn(), &change.old) else {
        return Ok(());
    };
    let path = &change.path;
    if bench.is_scratch(path) {
        return Ok(());
    }
    let is_fresh = match context.knowledge(&key(path)).and_then(Value::as_u64) {
        Some(glimpsed) => {
            let is_glimpsed = |bytes: &Vec<u8>| Fingerprint::of(bytes).0 == glimpsed;
            let earlier = || {
                turn.versions_before(path, old, MAX_VERSIONS)
                    .unwrap_or_default()
            };
            is_glimpsed(old) || earlier().iter().any(is_glimpsed)
        }
        None => {
            let first_look = UNIX_EPOCH + Duration::from_millis(first_look);
            let modified = path.metadata().and_then(|meta| meta.modified());
            !modified.is_ok_and(|time| time > first_look)
                || turn.is_agents_work(path, old).unwrap_or(false)
        }
    };
    if is_fresh {
        return Ok(());
    }
    Err(format!(
        "Nothing was changed: `{}` has changed since you may have seen it. Read it again and redo the edit.",
        bench.project.display(path)
    ))
}
