use consort_conventions::{Agent, Severity};
use consort_protocol::{Effort, ModelRole};

use crate::read;

const CLEAN: &str = "---\nname: auditor\ndescription: Finds flaws\ntools: Read, Grep\nmodel: haiku\nmaxTurns: 3\n---\nAudit.\n\nTwice.\n";

fn agent(path: &str, text: &str) -> Agent {
    let (mut agents, problems) = read(&[(path, text)], |reader| reader.agents());
    assert_eq!(problems, [], "{text}");
    agents.pop().expect(text)
}

fn claude(fields: &str) -> Agent {
    agent(
        ".claude/agents/a.md",
        &format!("---\ndescription: d\n{fields}\n---\nBody"),
    )
}

#[test]
fn a_file_as_people_save_it_loads_like_the_clean_one() {
    let clean = agent(".claude/agents/a.md", CLEAN).definition;
    assert_eq!(
        clean.tool_names,
        ["read_files", "list_directory", "code_search"]
    );
    assert_eq!(
        (clean.role, clean.max_steps, clean.system_prompt.as_str()),
        (ModelRole::Fast, Some(3), "Audit.\n\nTwice.")
    );
    let variants = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!(
            "\n{}",
            CLEAN
                .replace('\n', " \n")
                .replace("Audit. \n \n", "Audit.\n\n")
        ),
        CLEAN.replace("Read, Grep", "\n\t- Read\n\t- Grep"),
        CLEAN.replace("Read, Grep", "[\"Read\", Grep]"),
        CLEAN.replace("Read, Grep", "read grep"),
        CLEAN.replace("maxTurns: 3", "max_turns: '3'\nskills:\nhooks:\ncolor:"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(": ", ":"),
    ];
    for text in variants {
        assert_eq!(
            agent(".claude/agents/a.md", &text).definition,
            clean,
            "{text:?}"
        );
    }
}

#[test]
fn a_description_that_is_not_yaml_is_plain_text() {
    let description =
        "Use when: the user says \"audit\". <example>Context: a bug\\nuser: 'help'</example>";
    let loaded = agent(
        ".claude/agents/a.md",
        &CLEAN.replace("Finds flaws", description),
    )
    .definition;
    assert_eq!(
        (loaded.spawner_prompt.as_str(), loaded.tool_names.len()),
        (description, 3)
    );
}

#[test]
fn barred_tools_are_gone_in_each_dialect() {
    let can_edit = |agent: Agent| {
        agent
            .definition
            .tool_names
            .iter()
            .any(|name| ["write_file", "str_replace", "apply_patch"].contains(&&**name))
    };
    assert!(can_edit(claude("")));
    for fields in [
        "tools: []",
        "disallowedTools: Write, Edit",
        "disallowedTools: Write; Edit",
        "disallowedTools: “Write”, “Edit”",
        "allowed-tools: Read",
        "tools:\n  write: 'false'\n  edit: no",
        "tools:\n  write: false\n  edit: false",
        "permission:\n  edit: deny",
        "permissions:\n  - action: edit\n    resource: '*'\n    effect: deny",
    ] {
        assert!(!can_edit(claude(fields)), "{fields}");
    }
    assert_eq!(
        claude("tools: Task(worker, thinker), Bash")
            .definition
            .spawnable_agents,
        ["worker", "thinker"]
    );
}

#[test]
fn a_slip_never_gives_an_agent_more_than_was_meant() {
    assert!(claude("permissionMode: Plan").definition.read_only);
    let cases = [
        ("tool: Read", "did you mean `tools`?"),
        ("disallowedTool: Bash", "did you mean `disallowedTools`?"),
        ("disallowedTools: Wirte", "did you mean `Write`?"),
        ("isolaton: worktree", "did you mean `isolation`?"),
        ("maxTurn: 3", "did you mean `maxTurns`?"),
        ("permissionMode: plan.", "did you mean `plan`?"),
        (
            "permission:\n  edit: deny\n   bash: deny",
            "`permission` does not have the expected shape",
        ),
    ];
    for (fields, cause) in cases {
        let text = format!("---\ndescription: d\n{fields}\n---\nBody");
        let (agents, problems) = read(&[(".claude/agents/a.md", &text)], |reader| reader.agents());
        assert_eq!(
            (agents.len(), problems[0].line, problems[0].severity),
            (0, Some(3), Severity::Error),
            "{fields}"
        );
        assert!(problems[0].message.ends_with(cause), "{}", problems[0]);
    }
}

#[test]
fn a_codex_agent_is_read_from_toml() {
    let text = "name = \"pr_explorer\"\ndescription = \"d\"\nmodel = \"gpt-5\"\nsandbox_mode = \"read-only\"\ndeveloper_instructions = \"Look.\"";
    let found = agent(".codex/agents/x.toml", text).definition;
    assert_eq!(
        (
            found.id.as_str(),
            found.model.as_deref(),
            found.read_only,
            found.system_prompt.as_str()
        ),
        ("pr-explorer", Some("openai/gpt-5"), true, "Look.")
    );
}

#[test]
fn a_broken_file_is_named_and_hides_no_other() {
    let files = [
        (".claude/agents/a.md", "---\nname: a\nNo end."),
        (".claude/agents/README.md", "Our agents."),
        (".agents/notes.md", "---\ntitle: Notes\n---"),
        (".codex/agents/b.toml", "name = \"b\"\ndescription = "),
        (".claude/agents/deep/c.md", CLEAN),
    ];
    let (agents, problems) = read(&files, |reader| reader.agents());
    assert_eq!(
        agents
            .iter()
            .map(|agent| &agent.definition.id)
            .collect::<Vec<_>>(),
        ["auditor"]
    );
    let places: Vec<_> = problems
        .iter()
        .map(|found| {
            (
                found.path.file_name().unwrap().to_str().unwrap(),
                found.line,
                found.severity,
            )
        })
        .collect();
    assert_eq!(
        places,
        [
            ("b.toml", Some(2), Severity::Error),
            ("a.md", Some(1), Severity::Error)
        ]
    );
}

#[test]
fn no_effort_is_dropped_without_a_word() {
    for (written, effort, warnings) in [
        ("High", Some(Effort::High), 0),
        ("xhigh", Some(Effort::Xhigh), 0),
        ("max", Some(Effort::Max), 0),
        ("lots", None, 1),
    ] {
        let text = format!("---\ndescription: d\neffort: {written}\n---\nBody");

        let (agents, problems) = read(&[(".claude/agents/a.md", &text)], |reader| reader.agents());

        let options = agents[0].definition.reasoning_options.as_ref();
        assert_eq!(options.and_then(|options| options.effort), effort);
        assert_eq!(problems.len(), warnings, "{written}");
    }
}
