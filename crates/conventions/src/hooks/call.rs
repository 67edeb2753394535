//! consort's tool calls, in the terms that hooks are written for.

use std::path::Path;

use consort_files::{FilePatch, PatchAction, parse_patch};
use serde_json::{Value, json};

use super::each;

/// Every name of Claude Code's that a call can have.
pub(super) const NAMES: [&str; 15] = [
    "Bash",
    "Read",
    "Write",
    "Edit",
    "MultiEdit",
    "Grep",
    "Glob",
    "LS",
    "Task",
    "Agent",
    "WebSearch",
    "WebFetch",
    "TodoWrite",
    "AskUserQuestion",
    "Skill",
];

/// Tools that differ from Claude Code's only by name.
const RENAMED: [(&str, &str); 5] = [
    ("web_search", "WebSearch"),
    ("read_url", "WebFetch"),
    ("write_todos", "TodoWrite"),
    ("ask_user", "AskUserQuestion"),
    ("skill", "Skill"),
];

/// A tool call as Claude Code would have made it. One of consort's may be several: a `Read` for each file, say.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Such as `Bash`. A tool that Claude Code lacks keeps its name.
    pub tool_name: String,
    /// Paths in it are absolute.
    pub tool_input: Value,
}

impl Call {
    /// Takes every form of input that the tools take, so that no form slips past a guard. Paths start at `root`.
    pub fn all_of(tool: &str, input: &Value, root: &Path) -> Vec<Self> {
        let call = |name: &str, tool_input| Self {
            tool_name: name.to_owned(),
            tool_input,
        };
        let absolute = |path: &Value| {
            let path = root.join(path.as_str().unwrap_or_default());
            path.components()
                .collect::<std::path::PathBuf>()
                .to_string_lossy()
                .into_owned()
        };
        let file_path = absolute(&input["path"]);
        let calls = match tool {
            "run_terminal_command" => {
                let background = input["process_type"]
                    .as_str()
                    .is_some_and(|kind| kind.eq_ignore_ascii_case("background"));
                vec![call(
                    "Bash",
                    json!({ "command": input["command"], "run_in_background": background }),
                )]
            }
            "read_files" => {
                let read = |wanted: &Value| {
                    call(
                        "Read",
                        json!({ "file_path": absolute(wanted.get("path").unwrap_or(wanted)) }),
                    )
                };
                list(first(input, &["paths", "path"]))
                    .iter()
                    .map(read)
                    .collect()
            }
            "write_file" | "create_plan" => {
                vec![call(
                    "Write",
                    json!({ "file_path": file_path, "content": first(input, &["content", "plan"]) }),
                )]
            }
            "str_replace" => {
                let pairs = list(&input["replacements"]);
                let joined = |names| {
                    pairs
                        .iter()
                        .filter_map(|pair| first(pair, names).as_str())
                        .collect::<Vec<_>>()
                        .join("\n")
                };
                let (old, new) = (
                    &["old", "oldString", "old_str", "old_string"],
                    &["new", "newString", "new_str", "new_string"],
                );
                vec![call(
                    "Edit",
                    json!({ "file_path": file_path, "old_string": joined(old), "new_string": joined(new) }),
                )]
            }
            "apply_patch" => {
                let patches = patches(input);
                let files = patches
                    .iter()
                    .flat_map(|patch| patch.paths().map(move |path| (path, &patch.action)));
                let edit = |(path, action): (&str, &PatchAction)| {
                    let file_path = absolute(&path.into());
                    let diff = match action {
                        PatchAction::Create { diff } => {
                            return call(
                                "Write",
                                json!({ "file_path": file_path, "content": side(diff, '+') }),
                            );
                        }
                        PatchAction::Update { diff, .. } => diff.as_str(),
                        PatchAction::Delete => "",
                    };
                    call(
                        "Edit",
                        json!({ "file_path": file_path, "old_string": side(diff, '-'), "new_string": side(diff, '+') }),
                    )
                };
                files.map(edit).collect()
            }
            "code_search" | "glob" => {
                let search = json!({ "pattern": input["pattern"], "path": absolute(first(input, &["cwd", "path"])) });
                vec![call(if tool == "glob" { "Glob" } else { "Grep" }, search)]
            }
            "list_directory" => vec![call("LS", json!({ "path": file_path }))],
            "spawn_agents" | "spawn_agents_async" => {
                let task = |agent: &Value| {
                    let kind = first(agent, &["agent_type", "agentType", "agent_id"]);
                    call(
                        "Task",
                        json!({ "subagent_type": kind, "description": kind, "prompt": agent["prompt"] }),
                    )
                };
                list(&input["agents"]).iter().map(task).collect()
            }
            // With many MCP tools, all calls go through this one.
            "call_mcp_tool" => {
                let name = input["name"]
                    .as_str()
                    .unwrap_or_default()
                    .replacen('/', "__", 1);
                let name = name
                    .trim_start_matches("mcp__")
                    .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
                let quoted = input["arguments"]
                    .as_str()
                    .and_then(|text| serde_json::from_str(text).ok());
                vec![call(
                    &format!("mcp__{name}"),
                    quoted.unwrap_or_else(|| input["arguments"].clone()),
                )]
            }
            _ => Vec::new(),
        };
        if !calls.is_empty() {
            return calls;
        }
        let renamed = RENAMED
            .iter()
            .find(|(own, _)| *own == tool)
            .map(|(_, name)| (*name).to_owned());
        let of_server =
            (tool.contains("__") && !tool.starts_with("mcp__")).then(|| format!("mcp__{tool}"));
        vec![call(
            renamed.or(of_server).as_deref().unwrap_or(tool),
            input.clone(),
        )]
    }

    /// The names that a matcher may give it.
    pub fn names(&self) -> Vec<&str> {
        match self.tool_name.as_str() {
            "Edit" => vec!["Edit", "MultiEdit"],
            "Task" => vec!["Task", "Agent"],
            name => vec![name],
        }
    }

    /// The agent that it starts, if it stands for a call of `tool` that starts one.
    pub(super) fn agent(&self, tool: &str) -> Option<&str> {
        let named = || {
            first(
                &self.tool_input,
                &["subagent_type", "agent_type", "agentType"],
            )
            .as_str()
            .unwrap_or_default()
        };
        match tool {
            "spawn_agents" | "spawn_agents_async" | "spawn_agent_inline" => Some(named()),
            "Task" => Some("worker"),
            "TeamCreate" => Some("teammate"),
            "best_of_n" => Some("editor"),
            _ => None,
        }
    }

    /// The file or folder that it reads or changes.
    pub fn path(&self) -> Option<&Path> {
        let key = match self.tool_name.as_str() {
            "Read" | "Edit" | "Write" => "file_path",
            "LS" => "path",
            _ => return None,
        };
        self.tool_input[key].as_str().map(Path::new)
    }
}

fn first<'a>(object: &'a Value, names: &[&str]) -> &'a Value {
    names
        .iter()
        .map(|name| &object[name])
        .find(|value| !value.is_null())
        .unwrap_or(&Value::Null)
}

/// A list may come encoded as a string.
fn list(value: &Value) -> Vec<Value> {
    value
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_else(|| each(value).to_vec())
}

fn patches(input: &Value) -> Vec<FilePatch> {
    let field = |name: &str| input["operation"][name].as_str();
    match first(input, &["patch", "input"]).as_str() {
        Some(text) => parse_patch(text).unwrap_or_default(),
        None => Vec::from_iter(
            FilePatch::operation(
                field("type").unwrap_or_default(),
                field("path").unwrap_or_default(),
                field("diff"),
            )
            .ok(),
        ),
    }
}

fn side(diff: &str, mark: char) -> String {
    diff.lines()
        .filter_map(|line| line.strip_prefix(mark))
        .collect::<Vec<_>>()
        .join("\n")
}
