//! Splitting a commit into hidden tests and a reference change.

use std::collections::BTreeSet;

use consort::finder::is_source;

use super::prompt::Evidence;
use crate::{
    Stop, Task, TestFile,
    git::{Entry, Repository},
    protect::is_test_edit,
};

/// A larger commit is seldom one request.
const MOST_FILES: usize = 40;
const MOST_REFERENCE_BYTES: usize = 100_000;
const MOST_TEST_BYTES: usize = 4 << 20;

/// A commit that looks like a task, and has not been run yet.
pub(super) struct Candidate {
    /// It lacks a prompt and a check.
    pub task: Task,
    pub message: String,
    pub test_patch: String,
    pub evidence: Evidence,
    /// What the tests use and the parent lacks.
    pub new_names: BTreeSet<String>,
}

/// `template` gives the repository, `check` and `setup`. The inner error says why the commit is no task.
pub(super) fn candidate(
    repository: &Repository,
    commit: &str,
    parent: &str,
    template: Task,
) -> Result<Result<Candidate, &'static str>, Stop> {
    let entries = repository.entries(parent, commit)?;
    if entries.len() > MOST_FILES {
        return Ok(Err("too large"));
    }
    let (mut tests, mut others) = (Vec::new(), Vec::new());
    for entry in &entries {
        let is_test = is_test_edit(
            repository,
            entry,
            template.check.as_deref().unwrap_or_default(),
        )?;
        let is_file = entry
            .after
            .as_ref()
            .is_none_or(|(mode, _)| mode.starts_with("100"));
        match str::from_utf8(&entry.path) {
            Ok(path) if is_test && is_file => tests.push((path, entry)),
            Ok(path) if is_file => others.push(path),
            _ => return Ok(Err("changes a link, a submodule or an odd name")),
        }
    }
    let code: Vec<_> = others
        .iter()
        .copied()
        .filter(|path| is_source(path))
        .collect();
    if tests.is_empty() || code.is_empty() {
        return Ok(Err("does not change both code and tests"));
    }
    let message = repository
        .git()
        .line(&["log", "-1", "--format=%B", commit])?;
    if message.starts_with("Revert ") || message.contains("This reverts commit") {
        return Ok(Err("a revert, whose solution is in the history"));
    }
    let patch = |paths: &[&str]| repository.patch(parent, commit, paths);
    let test_paths: Vec<_> = tests.iter().map(|(path, _)| *path).collect();
    let reference = patch(&others)?.filter(|patch| patch.len() <= MOST_REFERENCE_BYTES);
    let (Some(reference), Some(test_patch)) = (reference, patch(&test_paths)?) else {
        return Ok(Err("too large"));
    };

    let mut task = Task {
        id: format!("{commit:.10}"),
        commit: parent.to_owned(),
        reference: Some(reference),
        ..template
    };
    let mut bytes = 0;
    for (path, Entry { after, .. }) in tests {
        let content = after
            .as_ref()
            .map(|(mode, id)| Ok::<_, Stop>((repository.blob(id)?, mode == "100755")))
            .transpose()?;
        bytes += content.as_ref().map_or(0, |(content, _)| content.len());
        task.tests.insert(
            path.to_owned(),
            content.map(|(content, executable)| TestFile::new(content, executable)),
        );
    }
    if bytes > MOST_TEST_BYTES {
        return Ok(Err("too large"));
    }
    let evidence = Evidence::new(&patch(&code)?.unwrap_or_default(), &test_patch);
    let mut new_names = evidence.shared_names();
    new_names.retain(|name| {
        repository
            .git()
            .run(&["grep", "--quiet", "-wFe", name, parent])
            .is_err()
    });
    Ok(Ok(Candidate {
        task,
        message,
        test_patch,
        evidence,
        new_names,
    }))
}
