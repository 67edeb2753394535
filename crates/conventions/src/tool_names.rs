//! Other agents' names for consort's tools.

const READ: &[&str] = &["read_files", "list_directory"];
const EDIT: &[&str] = &["str_replace", "apply_patch"];

/// Claude Code's and opencode's names, in lower case. Some stand for nothing that an agent needs here.
const FOREIGN: &[(&str, &[&str])] = &[
    ("read", READ),
    ("notebookread", READ),
    ("ls", &["list_directory"]),
    ("list", &["list_directory"]),
    ("grep", &["code_search"]),
    ("glob", &["glob"]),
    ("edit", EDIT),
    ("multiedit", EDIT),
    ("patch", EDIT),
    ("notebookedit", &[]),
    ("write", &["write_file"]),
    ("bash", &["run_terminal_command"]),
    ("shell", &["run_terminal_command"]),
    ("bashoutput", &[]),
    ("killbash", &[]),
    ("killshell", &[]),
    ("webfetch", &["read_url"]),
    ("websearch", &["web_search"]),
    ("todowrite", &["write_todos"]),
    ("todoread", &[]),
    ("askuserquestion", &["ask_user"]),
    ("question", &["ask_user"]),
    ("skill", &["skill"]),
    ("task", &[SPAWN]),
    ("agent", &[SPAWN]),
    ("exitplanmode", &[]),
];

pub(crate) const SPAWN: &str = "spawn_agents";

/// What an agent that lists no tools holds, besides those of MCP servers.
pub(crate) const USUAL: &[&str] = &[
    "read_files",
    "code_search",
    "glob",
    "list_directory",
    "str_replace",
    "write_file",
    "apply_patch",
    "run_terminal_command",
    "web_search",
    "read_url",
    "skill",
];

/// consort's tools for another agent's, whatever the case of its name. `None` if no known agent has such a tool.
pub fn foreign_tool(name: &str) -> Option<&'static [&'static str]> {
    FOREIGN
        .iter()
        .find(|(foreign, _)| name.eq_ignore_ascii_case(foreign))
        .map(|(_, own)| *own)
}

/// The names that [`foreign_tool`] knows.
pub fn foreign_tool_names() -> impl Iterator<Item = &'static str> {
    FOREIGN.iter().map(|(name, _)| *name)
}

/// consort's names for a tool. A name that is not foreign stays as it is.
pub(crate) fn granted_by(name: &str) -> Vec<String> {
    match foreign_tool(name) {
        Some(own) => own.iter().map(|&own| own.to_owned()).collect(),
        None => vec![name.to_owned()],
    }
}

/// As [`granted_by`], but a patch can also create files.
pub(crate) fn barred_by(name: &str) -> Vec<String> {
    let patch = name
        .eq_ignore_ascii_case("write")
        .then(|| "apply_patch".to_owned());
    granted_by(name).into_iter().chain(patch).collect()
}
