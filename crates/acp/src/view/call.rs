//! A tool call as an editor shows it.

use consort::{display, protocol::Part};
use serde_json::{Value, json};

use super::content::{Hunk, diff, fenced, location, verbatim, words};
use crate::editor::Editor;

#[derive(Clone)]
pub struct Call {
    pub tool: String,
    pub kind: &'static str,
    /// One line for people.
    pub title: String,
    pub command: Option<String>,
    pub locations: Vec<Value>,
    /// The changes that it asks for.
    pub changes: Vec<Value>,
    /// The path and the content, if it writes a whole file.
    pub rewrite: Option<(String, String)>,
}

fn kind_of(tool: &str) -> &'static str {
    match tool {
        "read_files" | "read_subtree" | "list_directory" => "read",
        "str_replace" | "write_file" | "apply_patch" => "edit",
        "code_search" | "glob" | "find_files" | "shortlist_files" | "recall" => "search",
        display::SHELL_TOOL | "background_job" => "execute",
        "web_search" | "read_url" | "read_docs" => "fetch",
        "propose_str_replace" | "propose_write_file" | "think_deeply" => "think",
        _ => "other",
    }
}

impl Call {
    pub fn new(editor: &Editor, tool: &str, summary: &str, input: &Value) -> Self {
        let (kind, path) = (kind_of(tool), input["path"].as_str());
        let summary = if summary.is_empty() {
            display::summarise(input)
        } else {
            summary.to_owned()
        };
        let changes = match (tool, path) {
            ("str_replace", Some(path)) => {
                let pair = |pair: display::Replacement| {
                    let scope = pair.is_everywhere.then(|| words("Every occurrence:"));
                    scope
                        .into_iter()
                        .chain([diff(editor.locate(path), Some(&pair.old), &pair.new)])
                };
                display::replacements(input)
                    .into_iter()
                    .flat_map(pair)
                    .collect()
            }
            ("apply_patch", _) => vec![words(&fenced("diff", &display::patch_text(input)))],
            _ => Vec::new(),
        };
        let listed = input["paths"].as_array().into_iter().flatten();
        let place = |wanted: &Value| {
            Some(location(
                editor,
                wanted.as_str().or(wanted["path"].as_str())?,
                wanted["offset"].as_u64(),
            ))
        };
        let touches_files = kind == "edit" || tool == "read_files";
        let rewrite = path
            .zip(input["content"].as_str())
            .filter(|_| tool == "write_file");
        Self {
            tool: tool.to_owned(),
            kind,
            title: format!("{} {summary}", display::verb(tool))
                .trim_end()
                .to_owned(),
            command: input["command"]
                .as_str()
                .filter(|_| tool == display::SHELL_TOOL)
                .map(str::to_owned),
            locations: listed
                .chain([input, &input["operation"]])
                .filter(|_| touches_files)
                .filter_map(place)
                .collect(),
            changes,
            rewrite: rewrite.map(|(path, content)| (path.to_owned(), content.to_owned())),
        }
    }

    /// Whether a request for approval, such as "edit a.txt", is about this call.
    pub fn is_meant_by(&self, action: &str) -> bool {
        match action.split_once(' ') {
            Some(("edit", _)) => self.kind == "edit",
            Some(("run", rest)) => self
                .command
                .as_ref()
                .is_some_and(|command| rest.starts_with(&format!("`{command}`"))),
            // Rules name an MCP tool with a prefix that the model does not see.
            Some(("call", tool)) => {
                self.kind == "other" && self.tool == tool.trim_start_matches("mcp__")
            }
            // Some clients allow every read unasked, and a read that consort asks about is a secret's.
            _ => false,
        }
    }

    /// The fields of the update that ends its row.
    pub fn outcome(&self, editor: &Editor, output: &[Part], is_error: bool) -> Value {
        let value = display::result_value(output);
        let files = value["applied"]
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        let (mut content, mut locations) = (Vec::new(), Vec::new());
        for (path, unified) in files
            .iter()
            .filter_map(|file| file["file"].as_str().zip(file["unifiedDiff"].as_str()))
        {
            let hunks = Hunk::all(unified);
            content.extend(hunks.iter().map(|hunk| hunk.content(editor.locate(path))));
            locations.push(location(editor, path, hunks.first().map(|hunk| hunk.line)));
        }
        // The editor has the files that were read.
        if content.is_empty() && (is_error || self.tool != "read_files") {
            content = verbatim(&display::describe(value));
            content.extend(
                value["exitCode"]
                    .as_i64()
                    .filter(|_| is_error)
                    .map(|code| words(&format!("Exit code {code}"))),
            );
        }
        let mut outcome =
            json!({ "status": if is_error { "failed" } else { "completed" }, "content": content });
        if !locations.is_empty() {
            outcome["locations"] = locations.into();
        }
        outcome
    }
}
