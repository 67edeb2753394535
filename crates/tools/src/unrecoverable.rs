//! Keeps sandboxed commands from changing what undo could not restore, until the user grants it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use consort_engine::ToolError;
use consort_policy::Access;

use crate::{CallContext, LocalWorkspace};

/// Marks a grant as one to change a path.
pub(crate) const GRANT_PREFIX: &str = "write:";
/// A hint about more paths than this names the folder around them.
const MAX_PATHS_IN_HINT: usize = 3;

impl LocalWorkspace {
    /// What a command that began now could destroy for good. Where no snapshot can be taken, that is the whole project.
    /// A copy of the project has nothing of the kind. It blocks.
    pub(crate) fn unrecoverable(&self) -> Vec<PathBuf> {
        match self.turn().map(|turn| turn.unrecoverable()) {
            None => Vec::new(),
            Some(Ok(paths)) => paths,
            Some(Err(_)) => self.whole_project(),
        }
    }

    /// What a command with no checkpoint could destroy for good.
    pub(crate) fn whole_project(&self) -> Vec<PathBuf> {
        if self.turn().is_none() {
            return Vec::new();
        }
        let mut paths = vec![self.project.root().to_owned()];
        paths.extend_from_slice(self.policy.added_folders());
        paths.extend(self.outer_lockfiles());
        paths
    }
}

/// Asks the user to let `command` change the unrecoverable paths in or around the `wanted` ones, and returns those.
pub(crate) async fn ask(
    workspace: &Arc<LocalWorkspace>,
    call: &CallContext,
    command: &str,
    wanted: &[PathBuf],
) -> Result<Vec<PathBuf>, ToolError> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut paths = workspace
        .blocking(call, |scope| Ok(scope.workspace.unrecoverable()))
        .await?;
    paths.retain(|path| {
        wanted
            .iter()
            .any(|it| it.starts_with(path) || path.starts_with(it))
    });
    if !paths.is_empty() {
        let access = Access::Overwrite {
            command: command.to_owned(),
            paths: paths.clone(),
        };
        call.permit(access).await?;
    }
    Ok(paths)
}

/// What was blocked, in words, and the grants that would allow it.
pub(crate) fn describe(workspace: &LocalWorkspace, paths: &[PathBuf]) -> (String, Vec<String>) {
    let mut names: Vec<_> = paths
        .iter()
        .map(|path| workspace.project.display(path))
        .collect();
    let blocked = match &names[..] {
        [only] if only == "." => {
            "a change to the project, because undo has no checkpoint of it".to_owned()
        }
        [first, .., _] if names.len() > MAX_PATHS_IN_HINT => {
            format!(
                "a change to {first} and {} more, which undo could not restore",
                names.len() - 1
            )
        }
        _ => format!(
            "a change to {}, which undo could not restore",
            names.join(", ")
        ),
    };
    if names.len() > MAX_PATHS_IN_HINT {
        let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
        let folder = paths[0].ancestors().find(holds_all);
        names = Vec::from_iter(folder.map(|folder| workspace.project.display(folder)));
    }
    let grants = names.iter().map(|name| format!("{GRANT_PREFIX}{name}"));
    (blocked, grants.collect())
}
