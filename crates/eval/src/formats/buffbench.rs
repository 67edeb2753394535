//! Codebuff's BuffBench: real commits to rebuild, with no tests that decide them.
//!
//! Eleven of the twelve files in `evals/buffbench` of CodebuffAI/freebuff at `5dcbfb28f6` are known to load, with 428
//! tasks. `eval-saleor-hard.json` was not tried.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::FormatError;
use crate::Task;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File {
    repo_url: String,
    init_command: Option<String>,
    #[serde(default)]
    bin_installs: Vec<Program>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    final_check_commands: Vec<String>,
    eval_commits: Vec<Commit>,
}

#[derive(Deserialize)]
struct Program {
    name: String,
}

/// The first version of the format has `spec` and `fileStates` in place of `id`, `prompt` and `fileDiffs`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    id: Option<String>,
    sha: String,
    parent_sha: String,
    prompt: Option<String>,
    spec: Option<String>,
    #[serde(default)]
    supplemental_files: Vec<String>,
    #[serde(default, alias = "fileStates")]
    file_diffs: Vec<Changed>,
}

/// Its `diff` is left unread, since git cannot apply those. The repository has the same change.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Changed {
    path: String,
    old_path: Option<String>,
}

pub(super) fn tasks(file: File, notes: &mut Vec<String>) -> Result<Vec<Task>, FormatError> {
    for program in &file.bin_installs {
        notes.push(format!(
            "These tasks need `{}` on PATH. Its install script is not run.",
            program.name
        ));
    }
    let mut ids = HashSet::new();
    let mut tasks = Vec::new();
    for commit in file.eval_commits {
        let mut id = commit.id.unwrap_or_else(|| format!("{:.10}", commit.sha));
        // The published files repeat some ids.
        if !ids.insert(id.clone()) {
            id = format!("{id}-{:.10}", commit.sha);
        }
        let changed = commit
            .file_diffs
            .into_iter()
            .map(|changed| changed.old_path.unwrap_or(changed.path));
        let files: BTreeSet<_> = changed.chain(commit.supplemental_files).collect();
        let task = Task {
            id: id.clone(),
            repo: file.repo_url.clone(),
            commit: commit.parent_sha,
            prompt: commit.prompt.or(commit.spec).unwrap_or_default(),
            setup: file.init_command.clone(),
            env: file.env.clone(),
            reference_commit: Some(commit.sha),
            judge_files: files.into_iter().collect(),
            judge_commands: file.final_check_commands.clone(),
            ..Task::default()
        };
        tasks.push(
            task.tidy()
                .map_err(|cause| FormatError::from(cause).at(id))?,
        );
    }
    Ok(tasks)
}
