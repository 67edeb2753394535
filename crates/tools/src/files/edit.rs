//! The tools that edit one file.

use std::sync::Arc;

use consort_engine::{EditStyle, Lane, ToolResult};
use consort_files::{Draft, Project, Replacement};
use consort_protocol::{Action, FileChange, TextReplacement, ToolInfo, ToolKind};
use consort_secrets::MARKER_START;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::commit::{Basis, Edit, one_file_result};
use crate::{
    CallContext, LocalWorkspace, lenient,
    overrides::{Override, RunOverride, parse},
    workspace_tool::WorkspaceTool,
};

pub(crate) struct StrReplace;

/// A model is shown one flat replacement, as Claude's own edit tools have. Codebuff's list is taken too.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "GivenInput")]
#[schemars(with = "GivenInput")]
pub(crate) struct ReplaceInput {
    pub(super) path: String,
    replacements: Vec<Pair>,
}

#[derive(Deserialize, JsonSchema)]
struct GivenInput {
    path: String,
    #[serde(alias = "old", alias = "oldString", alias = "old_str")]
    #[schemars(required)]
    old_string: Option<String>,
    #[serde(alias = "new", alias = "newString", alias = "new_str")]
    #[schemars(required)]
    new_string: Option<String>,
    #[serde(default, alias = "allowMultiple", deserialize_with = "lenient::flag")]
    replace_all: bool,
    #[serde(default, alias = "edits", deserialize_with = "given_list")]
    #[schemars(skip)]
    replacements: Option<Vec<Pair>>,
}

fn given_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Pair>>, D::Error> {
    lenient::list(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pair {
    #[serde(alias = "oldString", alias = "old_str", alias = "old_string")]
    old: String,
    #[serde(alias = "newString", alias = "new_str", alias = "new_string")]
    new: String,
    #[serde(default, alias = "replace_all", deserialize_with = "lenient::flag")]
    allow_multiple: bool,
}

#[derive(Debug, thiserror::Error)]
enum BadReplacement {
    #[error("give both `old_string` and `new_string`")]
    Incomplete,
    #[error("give `old_string` and `new_string`, or `replacements`, and not both")]
    BothForms,
}

impl TryFrom<GivenInput> for ReplaceInput {
    type Error = BadReplacement;

    fn try_from(given: GivenInput) -> Result<Self, BadReplacement> {
        let replacements = match (given.old_string, given.new_string, given.replacements) {
            (None, None, Some(list)) => list,
            (_, _, Some(list)) if !list.is_empty() => return Err(BadReplacement::BothForms),
            (Some(old), Some(new), _) => vec![Pair {
                old,
                new,
                allow_multiple: given.replace_all,
            }],
            _ => return Err(BadReplacement::Incomplete),
        };
        Ok(Self {
            path: given.path,
            replacements,
        })
    }
}

impl ReplaceInput {
    pub(super) fn into_replacements(self) -> Vec<Replacement> {
        let replacement = |pair: Pair| Replacement {
            old: pair.old,
            new: pair.new,
            allow_multiple: pair.allow_multiple,
        };
        self.replacements.into_iter().map(replacement).collect()
    }
}

impl WorkspaceTool for StrReplace {
    type Input = ReplaceInput;
    const NAME: &'static str = "str_replace";
    const INFO: ToolInfo =
        ToolInfo::new(ToolKind::Edit)
            .verb("Edit")
            .foreign_names(&["Edit", "MultiEdit", "patch"]);
    const DESCRIPTION: &'static str = "Replace exact text in a file. old_string must occur once: keep it as short as is unique, without line numbers.";
    const EDIT_STYLE: Option<EditStyle> = Some(EditStyle::Replace);
    const OVERRIDE: Option<RunOverride> =
        Some(|input, over| Box::pin(override_replace(input, over)));

    fn lane(_: &ReplaceInput) -> Lane {
        Lane::Change
    }

    fn summary(input: &ReplaceInput) -> String {
        input.path.clone()
    }

    fn action(input: ReplaceInput) -> Option<Action> {
        let replacement = |pair: Pair| TextReplacement {
            old: pair.old,
            new: pair.new,
            everywhere: pair.allow_multiple,
        };
        let replacements = input.replacements.into_iter().map(replacement).collect();
        Some(Action::edit(
            input.path,
            FileChange::Replace { replacements },
        ))
    }

    async fn run(
        input: ReplaceInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        let name = input.path.clone();
        let path = workspace.resolve(&name)?;
        let replacements = input.into_replacements();
        let has_marker =
            |pair: &Replacement| pair.old.contains(MARKER_START) || pair.new.contains(MARKER_START);
        let edit = Edit {
            paths: vec![path.clone()],
            basis: Basis::Span,
            has_marker: replacements.iter().any(has_marker),
        };
        let make = move |project: &Project, draft: &mut Draft| {
            draft.replace(project, &path, &replacements).map(drop)
        };
        one_file_result(&name, edit.commit(workspace, call, make).await)
    }
}

async fn override_replace(mut json: Value, over: Override) -> ToolResult {
    let input: ReplaceInput = parse(&json)?;
    // Codebuff's releases differ in what they call the two texts.
    let in_both_spellings = |pair: &Pair| {
        json!({
            "old": pair.old, "new": pair.new, "oldString": pair.old, "newString": pair.new,
            "allowMultiple": pair.allow_multiple,
        })
    };
    json["replacements"] = input.replacements.iter().map(in_both_spellings).collect();
    over.hand_over_edit(&input.path, json).await
}

pub(crate) struct WriteFile;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct WriteInput {
    pub(super) path: String,
    pub(super) content: String,
}

impl WorkspaceTool for WriteFile {
    type Input = WriteInput;
    const NAME: &'static str = "write_file";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Edit)
        .verb("Write")
        .foreign_names(&["Write"]);
    const DESCRIPTION: &'static str =
        "Create a file, with its folders, or replace all of its content.";
    const EDIT_STYLE: Option<EditStyle> = Some(EditStyle::Replace);
    const OVERRIDE: Option<RunOverride> = Some(|input, over| Box::pin(override_write(input, over)));

    fn lane(_: &WriteInput) -> Lane {
        Lane::Change
    }

    fn summary(input: &WriteInput) -> String {
        input.path.clone()
    }

    fn action(WriteInput { path, content }: WriteInput) -> Option<Action> {
        Some(Action::edit(path, FileChange::Write { content }))
    }

    async fn run(
        input: WriteInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        let path = workspace.resolve(&input.path)?;
        let edit = Edit {
            paths: vec![path.clone()],
            basis: Basis::WholeFile,
            has_marker: input.content.contains(MARKER_START),
        };
        let make = move |project: &Project, draft: &mut Draft| {
            draft.rewrite(project, &path, &input.content).map(drop)
        };
        one_file_result(&input.path, edit.commit(workspace, call, make).await)
    }
}

async fn override_write(json: Value, over: Override) -> ToolResult {
    let path: String = parse(&json["path"])?;
    over.hand_over_edit(&path, json).await
}
