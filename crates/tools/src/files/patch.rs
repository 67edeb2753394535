//! The tool that applies a patch to several files.

use std::{path::PathBuf, sync::Arc};

use consort_engine::{EditStyle, Lane, ToolError, ToolOutput, ToolResult};
use consort_files::{Draft, FilePatch, PatchAction, Project, parse_patch};
use consort_protocol::{Action, FileChange, FileEdit, ToolInfo, ToolKind};
use consort_secrets::MARKER_START;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    commit::{Basis, Committed, Edit, EditedFile},
    failure,
};
use crate::{
    CallContext, LocalWorkspace,
    overrides::{Override, RunOverride, parse},
    workspace_tool::WorkspaceTool,
};

pub(crate) struct ApplyPatch;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PatchInput {
    #[serde(alias = "input")]
    #[schemars(required)]
    patch: Option<String>,
    /// Codebuff's form, for one file.
    #[schemars(skip)]
    operation: Option<Operation>,
}

#[derive(Deserialize)]
struct Operation {
    r#type: String,
    path: String,
    diff: Option<String>,
}

impl PatchInput {
    fn has_marker(&self) -> bool {
        let diff = self
            .operation
            .as_ref()
            .and_then(|operation| operation.diff.as_ref());
        self.patch
            .iter()
            .chain(diff)
            .any(|text| text.contains(MARKER_START))
    }

    fn patches(&self) -> Result<Vec<FilePatch>, ToolError> {
        match (&self.patch, &self.operation) {
            (Some(text), None) => parse_patch(text).map_err(failure),
            (None, Some(Operation { r#type, path, diff })) => {
                let patch = FilePatch::operation(r#type, path, diff.as_deref()).map_err(failure)?;
                Ok(vec![patch])
            }
            _ => Err(
                "Give `patch`, which starts with the line `*** Begin Patch`, or one `operation`."
                    .into(),
            ),
        }
    }
}

impl WorkspaceTool for ApplyPatch {
    type Input = PatchInput;
    const NAME: &'static str = "apply_patch";
    const INFO: ToolInfo =
        ToolInfo::new(ToolKind::Edit)
            .verb("Patch")
            .foreign_names(&["Edit", "MultiEdit", "patch"]);
    const DESCRIPTION: &'static str = "Add, change, move or delete several files at once, all or none:\n*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@ def nearby():\n context\n-old\n+new\n*** Add File: c.py\n+line\n*** Delete File: d.py\n*** End Patch";
    const EDIT_STYLE: Option<EditStyle> = Some(EditStyle::Patch);
    const OVERRIDE: Option<RunOverride> = Some(|input, over| Box::pin(run_override(input, over)));

    fn lane(_: &PatchInput) -> Lane {
        Lane::Change
    }

    fn summary(input: &PatchInput) -> String {
        let patches = input.patches().unwrap_or_default();
        let paths: Vec<_> = patches.into_iter().map(|patch| patch.path).collect();
        paths.join(", ")
    }

    fn action(input: PatchInput) -> Option<Action> {
        let edit = |patch: FilePatch| FileEdit {
            path: patch.path,
            change: match patch.action {
                PatchAction::Create { diff } => FileChange::Add { diff },
                PatchAction::Update { diff, move_to } => FileChange::Update { diff, move_to },
                PatchAction::Delete => FileChange::Delete,
            },
        };
        let files = input.patches().ok()?.into_iter().map(edit).collect();
        Some(Action::Edit { files })
    }

    async fn run(
        input: PatchInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        let mut patches = input.patches()?;
        let mut paths = Vec::new();
        for patch in &mut patches {
            paths.push(resolve_for_patch(workspace, &mut patch.path)?);
            if let PatchAction::Update {
                move_to: Some(destination),
                ..
            } = &mut patch.action
            {
                paths.push(resolve_for_patch(workspace, destination)?);
            }
        }
        let edit = Edit {
            paths,
            basis: Basis::Span,
            has_marker: input.has_marker(),
        };
        let make = move |project: &Project, draft: &mut Draft| draft.patch(project, &patches);
        let Committed { mut output, files } = edit.commit(workspace, call, make).await?;
        let entry = |file: &EditedFile| json!({ "file": file.name, "action": file.action, "unifiedDiff": file.diff });
        let applied: Vec<_> = files.iter().map(entry).collect();
        output.value = json!({ "message": output.text, "applied": applied });
        Ok(output)
    }
}

/// The real path for one that a patch will resolve again. One in the sandbox's `/tmp` is rewritten to the file that it
/// means.
pub(super) fn resolve_for_patch(
    workspace: &LocalWorkspace,
    typed: &mut String,
) -> Result<PathBuf, ToolError> {
    let real = workspace.resolve(typed)?;
    let is_mapped = workspace
        .project
        .resolve(typed)
        .is_ok_and(|unmapped| unmapped != real);
    if is_mapped {
        *typed = real.to_string_lossy().into_owned();
    }
    Ok(real)
}

/// The handler takes one file at a time, so a patch that fails halfway stays half applied.
async fn run_override(json: Value, over: Override) -> ToolResult {
    let mut operations = Vec::new();
    for FilePatch { path, action } in parse::<PatchInput>(&json)?.patches()? {
        over.permit_write(&path).await?;
        operations.push(match action {
            PatchAction::Create { diff } => json!({ "type": "create_file", "path": path, "diff": diff }),
            PatchAction::Delete => json!({ "type": "delete_file", "path": path }),
            PatchAction::Update { diff, move_to: None } => json!({ "type": "update_file", "path": path, "diff": diff }),
            PatchAction::Update { .. } => {
                return Err("Nothing was changed: files cannot be moved here. Add one and delete the other.".into());
            }
        });
    }
    over.context.begin_effect().await?;
    let total = operations.len();
    let mut texts = Vec::new();
    let mut last = ToolOutput::default();
    for (done, operation) in operations.into_iter().enumerate() {
        last = match over.hand_over(json!({ "operation": operation })).await {
            Err(ToolError::Failed(reason)) => ToolOutput::error(reason),
            other => other?,
        };
        texts.push(std::mem::take(&mut last.text));
        if last.is_error {
            if total > 1 {
                texts.push(format!(
                    "Only the first {done} of the patch's {total} files were changed."
                ));
            }
            break;
        }
    }
    last.text = texts.join("\n");
    Ok(last)
}
