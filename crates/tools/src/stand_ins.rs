//! Stand-ins for secrets, from the tools' side: they go into workers' trees, and never pass for the real values.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use consort_common::LogError;
use consort_exec::Outcome;
use consort_secrets::{holds_stand_ins, is_unchanged_copy};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::LocalWorkspace;

/// Only this much of a file is searched.
const MAX_BYTES: u64 = 300 * 1024;

/// Gives a worker's tree its copies of the user's `.env` files. It is called before each command, since a command or a
/// reset may have removed one, and the user may have changed theirs.
///
/// Returns the names of those that hold stand-ins, which includes any from before a change of mode or rules.
pub(crate) fn fill_tree(workspace: &LocalWorkspace) -> Vec<String> {
    let mut holders = Vec::new();
    for view in workspace.policy.views_for_tree() {
        if let Some(text) = &view.text {
            refresh(&view.path, text).log_error("copy a file of settings into a tree");
        }
        if read(&view.path).is_some_and(|text| holds_stand_ins(&text)) {
            holders.push(workspace.project.display(&view.path));
        }
    }
    holders
}

/// Writes the copy, unless the worker has changed it.
fn refresh(path: &Path, text: &str) -> io::Result<()> {
    let Some(folder) = path.parent() else {
        return Ok(());
    };
    // A link of the worker's must not lead this write out of its tree.
    if !folder.canonicalize().is_ok_and(|real| real == folder) {
        return Ok(());
    }
    let is_missing = path.symlink_metadata().is_err();
    if is_missing || read(path).is_some_and(|old| old != text && is_unchanged_copy(&old)) {
        write(folder, path, text)?;
    }
    Ok(())
}

fn write(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

/// The start of a regular file.
fn read(path: &Path) -> Option<String> {
    if !fs::symlink_metadata(path).ok()?.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    let file = consort_disk::open_plain(path).ok()?;
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// For the model and the user: which of the files that a command `changed` now hold stand-ins. It may block.
pub(crate) fn describe_copies(workspace: &LocalWorkspace, changed: &[String]) -> Option<String> {
    let root = workspace.project.root();
    let holders: Vec<&str> = changed
        .iter()
        .filter(|name| read(&root.join(name)).is_some_and(|text| holds_stand_ins(&text)))
        .map(String::as_str)
        .collect();
    if holders.is_empty() {
        return None;
    }
    Some(format!(
        "A command wrote stand-ins, not the real secrets, to {}. That is no backup, and would not work outside the sandbox.",
        holders.join(", ")
    ))
}

/// For the model and the user, after a command with no sandbox. Only the sandbox can show the real files in place of
/// the tree's `holders` of stand-ins.
pub(crate) fn describe_tree(holders: &[String]) -> String {
    format!(
        "In this copy of the project, the secrets in {} are stand-ins, also outside the sandbox.",
        holders.join(", ")
    )
}

/// Tells the model how to get the real values, or what a profile sets up.
pub(crate) fn advise(workspace: &LocalWorkspace, outcome: &Outcome) -> Option<String> {
    if let Some(profile) = &outcome.profile_to_load {
        return Some(format!(
            "Commands load no profile, and the user's mentions this one. Try `source {}; …`.",
            consort_toolchains::setup::quote(&profile.to_string_lossy())
        ));
    }
    let first = outcome.stand_ins.first()?;
    let name = |path: &PathBuf| workspace.project.display(path);
    let names: Vec<String> = outcome.stand_ins.iter().map(name).collect();
    let field = if workspace.policy.is_always_hidden(first) {
        "unsandboxed: true".to_owned()
    } else {
        format!("grant: {}", json!(names))
    };
    Some(format!(
        "The secrets in {} are stand-ins in the sandbox. Only if the task needs the real ones, call again with {field}, and the user is asked.",
        names.join(", ")
    ))
}
