use consort_protocol::Part;
use serde_json::Value;

/// The tool that runs commands.
pub const SHELL_TOOL: &str = "run_terminal_command";

/// Whether a tool's calls get a row. What the others do is shown in better ways, unless they fail.
pub fn has_row(tool: &str) -> bool {
    const UNSEEN: [&str; 8] = [
        "spawn_agents",
        "spawn_agent_inline",
        "write_todos",
        "suggest_followups",
        "end_turn",
        "task_completed",
        "set_messages",
        "add_message",
    ];
    !UNSEEN.contains(&tool)
}

/// What a tool does in a word or two, or else its name.
pub fn verb(tool: &str) -> &str {
    match tool {
        SHELL_TOOL => "Run",
        "read_files" | "read_subtree" => "Read",
        "str_replace" => "Edit",
        "write_file" => "Write",
        "apply_patch" => "Patch",
        "propose_str_replace" | "propose_write_file" => "Propose",
        "code_search" => "Search",
        "glob" | "find_files" | "shortlist_files" => "Find",
        "list_directory" => "List",
        "web_search" => "Search the web",
        "read_docs" => "Read docs",
        "read_url" => "Fetch",
        "background_job" => "Job",
        "ask_user" => "Ask",
        "set_output" => "Report",
        "spawn_agents" | "spawn_agent_inline" => "Spawn",
        name => name,
    }
}

/// The JSON of a tool's result, or `null`.
pub fn result_value(output: &[Part]) -> &Value {
    let json = output.iter().find_map(|part| {
        if let Part::Json { value } = part {
            Some(value)
        } else {
            None
        }
    });
    json.unwrap_or(&Value::Null)
}

/// A result's JSON as text for people.
pub fn describe(value: &Value) -> String {
    let field = |name: &str| {
        value[name]
            .as_str()
            .map(str::trim_end)
            .filter(|text| !text.is_empty())
    };
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(describe).collect::<Vec<_>>().join("\n"),
        _ if value["answers"].is_array() => {
            let parts = |answer: &Value| {
                ["selectedOption", "selectedOptions", "otherText"].map(|key| describe(&answer[key]))
            };
            let words = value["answers"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(parts);
            words
                .filter(|text| !text.is_empty())
                .collect::<Vec<_>>()
                .join("\n")
        }
        _ if value["skipped"] == true => "Skipped".to_owned(),
        _ if value["stdout"].is_string() => [field("stdout"), field("stderr")]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n"),
        _ => match ["errorMessage", "content", "message"]
            .into_iter()
            .find_map(field)
        {
            Some(text) => {
                field("path").map_or_else(|| text.to_owned(), |path| format!("{path}\n{text}"))
            }
            None if value.get("value").is_some() => describe(&value["value"]),
            None => format!("{value:#}"),
        },
    }
}

/// A call's input in a line, since stored calls have no summary.
pub fn summarise(input: &Value) -> String {
    const OF_TOOLS: [&str; 8] = [
        "command",
        "path",
        "paths",
        "pattern",
        "query",
        "url",
        "question",
        "questions",
    ];
    const OF_AGENTS: [&str; 4] = ["searchQueries", "patterns", "prompts", "directories"];
    let mut names = OF_TOOLS.into_iter().chain(OF_AGENTS);
    match input {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(summarise).collect::<Vec<_>>().join(", "),
        _ => names
            .find_map(|name| input.get(name))
            .map(summarise)
            .unwrap_or_default(),
    }
}

/// What a child agent was asked: its prompt, else its params.
pub fn assignment(prompt: &str, params: &Value) -> String {
    match summarise(params) {
        _ if !prompt.is_empty() || params.is_null() => prompt.to_owned(),
        summary if summary.is_empty() => params.to_string(),
        summary => summary,
    }
}

fn text<'a>(value: &'a Value, names: &[&str]) -> &'a str {
    names
        .iter()
        .find_map(|name| value[name].as_str())
        .unwrap_or_default()
}

/// What an `apply_patch` call asks for.
pub fn patch_text(input: &Value) -> String {
    [
        text(input, &["patch", "input"]),
        text(&input["operation"], &["diff"]),
    ]
    .concat()
}

/// One of the changes that a `str_replace` call asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    /// The text to find.
    pub old: String,
    /// What takes its place.
    pub new: String,
    /// Whether every occurrence is meant.
    pub is_everywhere: bool,
}

/// What a `str_replace` call asks for.
pub fn replacements(input: &Value) -> Vec<Replacement> {
    // The tool also takes its list as JSON text, or one bare item.
    let given = &input["replacements"];
    let list = given
        .as_str()
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_else(|| given.clone());
    let replacement = |pair: &Value| Replacement {
        old: text(pair, &["old", "oldString", "old_str", "old_string"]).to_owned(),
        new: text(pair, &["new", "newString", "new_str", "new_string"]).to_owned(),
        is_everywhere: pair["allowMultiple"] == true || pair["replace_all"] == true,
    };
    list.as_array()
        .map_or(std::slice::from_ref(&list), Vec::as_slice)
        .iter()
        .map(replacement)
        .collect()
}
