//! Merging without a working tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::disk::path_from;
use crate::error::{At, Result};
use crate::git::{self, split_entry};
use crate::lines;
use crate::repo::Repo;

const MAX_CONFLICT_TEXT_BYTES: usize = 16_000;

/// Why two sets of edits cannot both be kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The files, relative to the project's root.
    pub files: Vec<PathBuf>,
    /// Each disputed region with markers, or what else happened to the file. About 16,000 bytes at most.
    pub text: String,
}

/// A merged tree, which holds markers if there is a conflict.
pub(crate) struct Outcome {
    pub tree: String,
    pub conflict: Option<Conflict>,
}

/// A file's mode and blob in the base, the worker's version and the latest one.
type Stages<'a> = [Option<(&'a str, &'a str)>; 3];

/// Merges the commit `worker`, a child of `base`, with the tree `latest`.
///
/// Where a conflict cannot be marked, as in a binary file, the result has the worker's version.
pub(crate) fn merge(repo: &Repo, base: &str, worker: &str, latest: &str) -> Result<Outcome> {
    // With this parent, git finds `base` whatever the history of `latest`.
    let latest = repo.commit(latest, Some(base), "Latest result")?;
    let arguments = ["merge-tree", "--write-tree", "-z", worker, &latest];
    let output = repo.plumbing().output(&arguments)?;
    let mut fields = output.stdout.split(|&byte| byte == 0);
    let tree = String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned();
    match output.status.code() {
        Some(0) => {
            return Ok(Outcome {
                tree,
                conflict: None,
            });
        }
        Some(1) if !tree.is_empty() => {}
        _ => return Err(git::refusal(&arguments, &output)),
    }

    let mut unmerged = BTreeMap::<&Path, Stages>::new();
    for (words, path) in fields.by_ref().map_while(split_entry) {
        let stage = ["1", "2"]
            .iter()
            .position(|stage| *stage == words[2])
            .unwrap_or(2);
        unmerged.entry(path).or_default()[stage] = Some((words[0], words[1]));
    }
    let (mut files, mut text) = (BTreeSet::new(), String::new());
    while let Some(count) = fields
        .next()
        .and_then(|count| str::from_utf8(count).ok()?.parse().ok())
    {
        let paths: Vec<_> = fields.by_ref().take(count).map(path_from).collect();
        let [kind, message] =
            [(); 2].map(|()| String::from_utf8_lossy(fields.next().unwrap_or_default()));
        if kind.starts_with("CONFLICT") && kind != "CONFLICT (contents)" {
            files.extend(paths);
            text += message
                .replace(worker, "your change")
                .replace(&latest, "the latest result")
                .trim_end();
            text.push('\n');
        }
    }

    let mut entries = Vec::new();
    for (path, stages) in unmerged {
        let shown = repo.relative_to_root(path);
        let Some((mode, merged)) = merge_text(repo, stages)? else {
            files.insert(path.into());
            text += &format!("{}: cannot be merged line by line\n", shown.display());
            continue;
        };
        let (mut line, mut counted) = (1, 0);
        for region in merged.conflicts {
            line += merged.text[counted..region.start]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            counted = region.start;
            files.insert(path.into());
            text += &format!(
                "{}:{line}\n{}",
                shown.display(),
                String::from_utf8_lossy(&merged.text[region])
            );
        }
        let blob = repo
            .plumbing()
            .input(&merged.text)
            .line(&["hash-object", "-w", "--stdin"])?;
        entries.extend(git::index_entry(mode, &blob, path));
    }

    if text.len() > MAX_CONFLICT_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_CONFLICT_TEXT_BYTES));
        text += "\n[more conflicts follow]\n";
    }
    let files: Vec<_> = files
        .iter()
        .map(|path| repo.relative_to_root(path))
        .collect();
    let conflict = (!files.is_empty()).then_some(Conflict { files, text });
    Ok(Outcome {
        tree: with_entries(repo, &tree, &entries)?,
        conflict,
    })
}

/// `None` unless both sides have a text file.
fn merge_text<'a>(repo: &Repo, stages: Stages<'a>) -> Result<Option<(&'a str, lines::Merged)>> {
    let [base, Some((worker_mode, _)), Some((latest_mode, _))] = stages else {
        return Ok(None);
    };
    let blobs = repo.blobs(
        &stages
            .iter()
            .flatten()
            .map(|(_, id)| *id)
            .collect::<Vec<_>>(),
    )?;
    let [before @ .., worker, latest] = &blobs[..] else {
        return Ok(None);
    };
    if stages
        .iter()
        .flatten()
        .any(|(mode, _)| !mode.starts_with("100"))
        || blobs.iter().any(|blob| blob.contains(&0))
    {
        return Ok(None);
    }
    let mode = if base.is_some_and(|(mode, _)| mode == worker_mode) {
        latest_mode
    } else {
        worker_mode
    };
    Ok(Some((
        mode,
        lines::merge(before.first().map_or(&[], Vec::as_slice), worker, latest),
    )))
}

pub(crate) fn with_entries(repo: &Repo, tree: &str, entries: &[u8]) -> Result<String> {
    let scratch = tempfile::tempdir_in(&repo.dir).at(&repo.dir)?;
    let git = || {
        repo.plumbing()
            .env("GIT_INDEX_FILE", scratch.path().join("index"))
    };
    git().run(&["read-tree", tree])?;
    git()
        .input(entries)
        .run(&["update-index", "-z", "--index-info"])?;
    git().line(&["write-tree"])
}
