//! Tools that search the text of files.

use std::sync::Arc;

use consort_common::text::count;
use consort_engine::{Lane, ToolError, ToolOutput, ToolResult};
use consort_files::{Search, SearchOutput};
use consort_finder::{Hit, Progress, Query, hints};
use consort_policy::Access;
use consort_protocol::{Action, ToolInfo, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{failure, freshness, search_extras};
use crate::{
    CallContext, LocalWorkspace, lenient,
    overrides::{Override, RunOverride, parse},
    workspace::Scope,
    workspace_tool::WorkspaceTool,
};

/// With its prompt and a small tree, this keeps a picker's one request under 8,000 tokens.
const SHORTLIST_BYTES: usize = 15_000;
const HINT_BYTES: usize = 500;
const SHORTLIST_FILES: usize = 30;
const MAX_SHORTLIST_FILES: usize = 100;

pub(crate) struct CodeSearch;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SearchInput {
    pattern: String,
    /// As in rg: -i -C2 -g '*.ts'. -W adds each hit's whole function
    flags: Option<String>,
    /// A folder or file
    #[serde(alias = "path")]
    cwd: Option<String>,
    /// Per file; default 15
    max_results: Option<usize>,
}

impl SearchInput {
    fn search(&self, workspace: &LocalWorkspace) -> Result<Search, ToolError> {
        let cwd = workspace.resolve_or_root(self.cwd.as_deref())?;
        let flags = self.flags.as_deref().unwrap_or_default();
        let mut search =
            Search::new(&workspace.project, &self.pattern, flags, &cwd).map_err(failure)?;
        if let Some(max_results @ 1..) = self.max_results {
            search.max_per_file = max_results;
        }
        Ok(search)
    }
}

impl WorkspaceTool for CodeSearch {
    type Input = SearchInput;
    const NAME: &'static str = "code_search";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Search)
        .verb("Search")
        .foreign_names(&["Grep"]);
    const DESCRIPTION: &'static str = "Search file contents for a regex.";
    const OVERRIDE: Option<RunOverride> =
        Some(|input, over| Box::pin(override_search(input, over)));

    fn lane(_: &SearchInput) -> Lane {
        Lane::Look
    }

    fn summary(input: &SearchInput) -> String {
        let mut summary = input.pattern.clone();
        for part in input.flags.iter().chain(&input.cwd) {
            summary.extend([" ", part]);
        }
        summary
    }

    fn action(input: SearchInput) -> Option<Action> {
        Some(Action::Search {
            pattern: input.pattern,
            path: input.cwd.unwrap_or_default(),
        })
    }

    async fn run(
        input: SearchInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        let mut search = input.search(workspace)?;
        // A script acts on the hits, and would take a part of them for all.
        let wants_all = call.is_script_call() && input.max_results.is_none();
        if wants_all {
            search.show_all();
        }
        for path in search.paths() {
            call.permit(Access::Read(path.clone())).await?;
        }
        let first_look = freshness::first_look(workspace, call);
        let found = workspace
            .blocking(call, move |scope| {
                let mut found = search_leniently(scope, &search)?;
                if wants_all && found.truncated && !search.has_own_limit() {
                    return Err(
                        "There are too many hits to give them all. Search a folder at a time."
                            .into(),
                    );
                }
                if found.hits > 0 && !scope.call.is_script_call() {
                    found.text += &search_extras::definitions(scope, &search, &found);
                } else if found.hits == 0 && scope.call.is_model_call() {
                    found.text += &search_extras::nearest_names(scope, &search);
                }
                Ok(found)
            })
            .await?;
        let message = format!(
            "Found {} in {}.",
            count(found.hits, "line"),
            count(found.files, "file")
        );
        let value = if found.hits == 0 {
            json!({ "stdout": "", "exitCode": 1, "message": message })
        } else {
            json!({ "stdout": found.text, "exitCode": 0, "message": message })
        };
        let mut output = ToolOutput::new(value, found.text);
        output.effects.facts.knowledge = first_look;
        Ok(output)
    }
}

/// Models often forget to escape a pattern. If theirs is invalid but occurs as plain text, that is what they meant.
fn search_leniently(scope: &Scope<'_>, search: &Search) -> Result<SearchOutput, ToolError> {
    let run = |search: &Search| scope.project.search(search, scope.hidden, scope.cancelled);
    let error = match run(search) {
        Ok(found) => return Ok(found),
        Err(error) => error,
    };
    if scope.call.is_model_call()
        && let Some(plain) = search.as_plain_text()
        && let Ok(mut found) = run(&plain)
        && found.hits > 0
    {
        let remark = "[The pattern is no regular expression, so it was taken as plain text.]\n";
        found.text.insert_str(0, remark);
        return Ok(found);
    }
    Err(failure(error))
}

async fn override_search(json: Value, over: Override) -> ToolResult {
    let search = parse::<SearchInput>(&json)?.search(&over.workspace)?;
    over.hand_over_search(search.paths(), json).await
}

pub(crate) struct ShortlistFiles;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ShortlistInput {
    /// Words and likely identifiers
    query: String,
    #[serde(default, deserialize_with = "lenient::list")]
    directories: Vec<String>,
    limit: Option<usize>,
}

impl WorkspaceTool for ShortlistFiles {
    type Input = ShortlistInput;
    const NAME: &'static str = "shortlist_files";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Search).verb("Find");
    const DESCRIPTION: &'static str =
        "Rank the project's files by how well they match a request, with their best lines.";

    fn lane(_: &ShortlistInput) -> Lane {
        Lane::Look
    }

    async fn run(
        input: ShortlistInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        let mut directories = Vec::new();
        for name in &input.directories {
            directories.push(workspace.readable(Some(name), call).await?);
        }
        let ranking = workspace.blocking(call, move |scope| {
            let query = Query {
                text: &input.query,
                directories: &directories,
                limit: input
                    .limit
                    .unwrap_or(SHORTLIST_FILES)
                    .min(MAX_SHORTLIST_FILES),
            };
            rank(scope, &query).map_err(|error| match error {
                consort_finder::Error::Cancelled => ToolError::Stopped,
                error => ToolError::failed(error),
            })
        });
        let hits = ranking.await?;
        let files: Vec<_> = hits
            .iter()
            .map(|hit| json!({ "path": hit.path, "score": hit.score }))
            .collect();
        Ok(ToolOutput::new(
            json!({ "files": files }),
            shortlist_text(&hits),
        ))
    }
}

fn rank(scope: &Scope<'_>, query: &Query<'_>) -> Result<Vec<Hit>, consort_finder::Error> {
    let finder = &scope.workspace.finder;
    let report = |Progress { done, total }| {
        scope
            .call
            .progress(&format!("Indexed {done} of {total} files\n"));
    };
    finder.refresh(scope.hidden, scope.cancelled, &report)?;
    finder.search(query, scope.hidden)
}

fn shortlist_text(hits: &[Hit]) -> String {
    if hits.is_empty() {
        return "No file matches any of those words.".to_owned();
    }
    let mut text = String::new();
    for hit in hits {
        let mut entry = hints(std::slice::from_ref(hit), HINT_BYTES)
            .trim_end()
            .to_owned();
        for line in &hit.lines {
            entry += &format!("\n {}: {}", line.number, line.text);
        }
        if text.len() + entry.len() < SHORTLIST_BYTES {
            text.extend([&entry, "\n"]);
        }
    }
    text
}
