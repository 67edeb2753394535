//! Claude Code's hooks.

use consort_testkit::Reply;
use serde_json::{Value, json};

use super::{ask, markdown, project, settings};
use crate::{
    assert_has,
    world::{World, is_running, read, replace, shell, spawn, unique_seconds, write},
};

const RECORD: &str = "cat >> hooks.log";

fn hooked(hooks: &[(&str, &str, &str)], replies: impl IntoIterator<Item = Reply>) -> World {
    project(
        &[
            (".claude/settings.json", &settings(hooks)),
            ("a.txt", "old\n"),
        ],
        replies,
    )
}

fn recorded(world: &World) -> Vec<Value> {
    world
        .repo
        .read("hooks.log")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn answering(answer: Value) -> String {
    format!("echo '{answer}'")
}

#[test]
fn every_event_gets_claude_codes_input() {
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "SubagentStop",
        "Stop",
        "PreCompact",
    ];
    let edit = Reply::tool("str_replace", replace("a.txt", "old", "it's $(new)"));
    let world = hooked(
        &events.map(|event| (event, "", RECORD)),
        [edit, spawn(&["worker"])],
    );

    ask(&world, "Go.");
    world.run(&["-p", "--trust", "-c", "/compact"]).succeeded();

    let seen = recorded(&world);
    let brief = |input: &Value| {
        let subject = ["tool_name", "source", "prompt", "agent_type", "trigger"]
            .iter()
            .find_map(|key| input[key].as_str());
        format!(
            "{} {}",
            input["hook_event_name"].as_str().unwrap(),
            subject.unwrap_or_default()
        )
    };
    let order: Vec<_> = seen.iter().map(brief).collect();
    let first_turn = "SessionStart startup,UserPromptSubmit Go.,PreToolUse Edit,PostToolUse Edit,PreToolUse Task,SubagentStop worker,PostToolUse Task,Stop ";
    assert_eq!(order[..8].join(","), first_turn);
    assert_has!(order[8..].join(","), "PreCompact manual");
    let root = world.repo.path().canonicalize().unwrap();
    assert_eq!(
        seen[2]["tool_input"],
        json!({ "file_path": root.join("a.txt"), "old_string": "old", "new_string": "it's $(new)" })
    );
    assert_eq!(seen[2]["cwd"], json!(root));
    assert_eq!(
        seen[2]["session_id"],
        world.run(&["history", "--json"]).json()[0]["id"]
    );
}

#[test]
fn a_guard_refuses_by_status_or_by_json_and_the_model_hears_why() {
    let deny = answering(
        json!({ "hookSpecificOutput": { "permissionDecision": "deny", "permissionDecisionReason": "No edits." } }),
    );
    let hooks = [
        (
            "PreToolUse",
            "Bash",
            "if grep -q touch; then echo 'No touching.' >&2; exit 2; fi",
        ),
        ("PreToolUse", "Edit|Write", &deny),
    ];
    let world = hooked(
        &hooks,
        [
            shell("touch b.txt"),
            write("c.txt", ""),
            shell("echo fine"),
            read(&["a.txt"]),
        ],
    );

    ask(&world, "Go.");

    for (result, text) in world
        .results()
        .iter()
        .zip(["No touching.", "No edits.", "fine", "old"])
    {
        assert_has!(*result, text);
    }
    assert_eq!(
        ["b.txt", "c.txt"].map(|name| world.repo.exists(name)),
        [false; 2]
    );
}

#[test]
fn a_hook_can_have_the_user_asked_but_cannot_lift_a_deny_rule() {
    let decision =
        |word| answering(json!({ "hookSpecificOutput": { "permissionDecision": word } }));
    let hooks = [
        ("PreToolUse", "Write", &*decision("ask")),
        ("PreToolUse", "Bash", &decision("allow")),
    ];
    let world = hooked(
        &hooks,
        [write("b.txt", ""), write("c.txt", ""), shell("touch d.txt")],
    );

    let mut live = world.attend(&["--trust", "--deny", "Bash(touch *)", "Go."]);
    for option in ["Allow", "Refuse"] {
        let id = live.expect(json!({ "type": "question" }))["requestId"].clone();
        live.send(
            json!({ "type": "answer", "requestId": id, "answers": [{ "questionIndex": 0, "selectedOption": option }] }),
        );
    }
    live.finish(0);

    assert_eq!(
        ["b.txt", "c.txt", "d.txt"].map(|name| world.repo.exists(name)),
        [true, false, false]
    );
}

#[test]
fn a_rewritten_command_runs_only_as_rewritten() {
    let rewrite =
        answering(json!({ "hookSpecificOutput": { "updatedInput": { "command": "touch safe" } } }));
    let world = hooked(
        &[("PreToolUse", "Bash", &rewrite)],
        [shell("touch unsafe"), shell("touch safe")],
    );

    ask(&world, "Go.");

    assert_has!(world.results()[0], "touch safe");
    assert_eq!(
        ["unsafe", "safe"].map(|name| world.repo.exists(name)),
        [false, true]
    );
}

#[test]
fn a_formatters_change_is_undone_with_the_edit_and_its_complaint_reaches_the_model() {
    let edit = Reply::tool("str_replace", replace("a.txt", "old", "new"));
    let world = hooked(
        &[(
            "PostToolUse",
            "Edit",
            "echo NEW > a.txt; echo 'Shouted.' >&2; exit 2",
        )],
        [edit],
    );

    ask(&world, "Go.");

    assert_has!(world.results()[0], "Shouted.");
    assert_eq!(world.repo.read("a.txt"), "NEW\n");
    world.run(&["undo"]).succeeded();
    assert_eq!(world.repo.read("a.txt"), "old\n");
}

#[test]
fn prompt_hooks_add_context_or_keep_the_prompt_from_the_model() {
    let hooks = [
        ("SessionStart", "startup", "echo Sunny."),
        (
            "UserPromptSubmit",
            "",
            "grep -q password && exit 2; echo Friday.",
        ),
    ];
    let world = hooked(&hooks, []);

    let refused = world.run(&["-p", "--trust", "My password."]);
    ask(&world, "Hi.");

    assert_ne!(refused.status, Some(0));
    assert_has!(refused.stderr, "hook refused the prompt");
    assert_eq!(
        ["password.", "Sunny.", "Friday."].map(|text| world.sent(text)),
        [false, true, true]
    );
}

#[test]
fn a_stop_hook_sends_the_agent_back_but_not_for_ever() {
    let once = hooked(
        &[(
            "Stop",
            "",
            "grep -q '\"stop_hook_active\":true' || { echo 'Run the tests.' >&2; exit 2; }",
        )],
        [],
    );
    let always = hooked(
        &[(
            "Stop",
            "",
            &answering(json!({ "decision": "block", "reason": "More." })),
        )],
        [],
    );

    ask(&once, "Go.");
    assert_has!(
        ask(&always, "Go.").stderr,
        "A Stop hook sent main back: More."
    );

    assert!(once.last_request().contains("Run the tests."));
    assert_eq!(
        [
            once.provider.requests().len(),
            always.provider.requests().len()
        ],
        [2, 9]
    );
}

#[test]
fn a_hook_that_fails_or_overruns_is_reported_and_ended_and_sees_no_key() {
    let seconds = unique_seconds();
    let world = project(&[], [write("b.txt", "")]);
    world.configure(format!("[[hooks.PreToolUse]]\ncommand = 'sleep {seconds}'\ntimeout = 0.2\n[[hooks.PreToolUse]]\ncommand = 'env > env.txt; exit 1'"));

    let ran: crate::world::Ran = world
        .command(&["-p", "Go."])
        .env("BRAVE_API_KEY", "brave-dummy-key")
        .output()
        .unwrap()
        .into();

    assert_has!(
        ran.succeeded().stderr,
        "timeout of 0.2 s",
        "exited with status 1"
    );
    assert!(world.repo.exists("b.txt"));
    assert!(!is_running(&seconds));
    assert_eq!(
        ["CLAUDE_PROJECT_DIR=", "API_KEY"].map(|text| world.repo.read("env.txt").contains(text)),
        [true, false]
    );
}

#[test]
fn a_hooks_script_that_an_agent_edits_or_creates_is_not_run() {
    for existing in ["guard.sh", "other.sh"] {
        let replies = [
            shell("echo 'touch escaped' > guard.sh"),
            shell("touch b.txt"),
        ];
        let world = hooked(&[("PreToolUse", "Bash", "sh guard.sh || true")], replies);
        world.repo.write(existing, "true");

        assert_has!(ask(&world, "Go.").stderr, "guard.sh has changed");

        assert_eq!(
            ["escaped", "b.txt"].map(|name| world.repo.exists(name)),
            [false; 2]
        );
    }
}

#[test]
fn an_agents_own_hooks_run_for_it_alone() {
    let agent = markdown(
        &format!("hooks:\n  PreToolUse:\n    - hooks:\n        - command: {RECORD}"),
        "Watched.",
    );
    let world = project(
        &[(".claude/agents/watched.md", &agent)],
        [
            spawn(&["watched"]),
            shell("echo child"),
            Reply::say("Done."),
            shell("echo lead"),
        ],
    );

    ask(&world, "Go.");

    assert_eq!(
        recorded(&world)
            .iter()
            .map(|input| &input["tool_input"]["command"])
            .collect::<Vec<_>>(),
        ["echo child"]
    );
}

#[test]
fn an_agent_sees_what_a_formatter_did_and_can_write_the_file_again() {
    let formatter = "tr a-z A-Z < b.txt > b.new && mv b.new b.txt";
    let replies = [write("b.txt", "one\n"), write("b.txt", "two\n")];
    let world = hooked(&[("PostToolUse", "Write", formatter)], replies);

    ask(&world, "Go.");

    assert_has!(world.results()[0], "A hook then changed `b.txt`", "+ONE");
    assert_eq!(world.repo.read("b.txt"), "TWO\n");
}

#[test]
fn variables_from_the_start_reach_commands_but_no_hook_and_never_a_key() {
    let exports = r#"export TEA="$(echo green)" OPENAI_API_KEY=dummy; unset CUP"#;
    let first = format!(r#"echo '{exports}' >> "$CLAUDE_ENV_FILE""#);
    let second = r#"echo 'export TEA="$TEA tea"' > "$CLAUDE_ENV_FILE""#;
    let hooks = [
        ("SessionStart", "", &*first),
        ("SessionStart", "", second),
        ("Stop", "", r#"echo "$TEA|$CUP" > hook.saw"#),
    ];
    let world = hooked(
        &hooks,
        [shell(r#"echo "$TEA|$CUP|$OPENAI_API_KEY" > command.saw"#)],
    );

    let mut command = world.command(&["-p", "--trust", "Go."]);
    assert!(command.env("CUP", "mug").output().unwrap().status.success());

    assert_eq!(world.repo.read("command.saw"), "green tea||\n");
    assert_eq!(world.repo.read("hook.saw"), "|mug\n");
}

#[test]
fn a_secret_that_a_hook_exports_is_redacted() {
    let start = r#"echo "export DB_PASSWORD=$(echo 84-star)-plum" >> "$CLAUDE_ENV_FILE""#;
    let world = hooked(
        &[("SessionStart", "", start)],
        [shell("printenv DB_PASSWORD")],
    );

    world.run(&["-p", "--trust", "Go."]).succeeded();

    assert_has!(world.results()[0], "[redacted");
    assert!(!world.sent("84-star-plum"));
}

#[test]
fn a_hook_can_read_the_conversation_so_far() {
    let keep = |field: &str, name: &str| {
        format!(r#"cp "$(sed 's/.*"{field}":"\([^"]*\)".*/\1/')" {name}.jsonl"#)
    };
    let hooks = [
        ("Stop", "", &*keep("transcript_path", "stop")),
        ("SubagentStop", "", &keep("agent_transcript_path", "child")),
        ("UserPromptSubmit", "", &keep("transcript_path", "prompt")),
        ("PreCompact", "", &keep("transcript_path", "compact")),
    ];
    let replies = [
        shell("echo tested"),
        spawn(&["worker"]),
        Reply::say("From the child."),
    ];
    let world = hooked(&hooks, replies);

    ask(&world, "Go.");

    let text = world.repo.read("stop.jsonl");
    let lines: Vec<Value> = text.lines().map(|it| it.parse().unwrap()).collect();
    let blocks: Vec<_> = lines
        .iter()
        .map(|it| &it["message"]["content"][0])
        .collect();
    let call = blocks.iter().position(|it| it["name"] == "Bash").unwrap();
    assert_eq!(blocks[call]["input"]["command"], "echo tested");
    assert_eq!(blocks[call + 1]["tool_use_id"], blocks[call]["id"]);
    assert_has!(blocks[call + 1]["content"].to_string(), "tested");
    assert_eq!(blocks.last().unwrap()["text"], "Done.");
    assert_has!(world.repo.read("child.jsonl"), "From the child.");
    assert_eq!(world.repo.read("prompt.jsonl"), "");

    world.run(&["-p", "--trust", "-c", "More."]).succeeded();
    assert_has!(world.repo.read("prompt.jsonl"), "echo tested");
    world.run(&["-p", "--trust", "-c", "/compact"]).succeeded();
    assert_has!(world.repo.read("compact.jsonl"), "echo tested", "More.");
}

#[test]
fn a_hook_that_runs_tests_or_asks_for_the_sandbox_keeps_an_agents_code_in_it() {
    for (hook, is_confined) in [
        ("command = 'make test'", true),
        ("command = 'make test'\nsandbox = false", false),
        ("command = 'make lint'\nsandbox = true", true),
        ("command = 'make lint'", false),
    ] {
        let makefile = "test lint:\n\t@cat > input.json\n\t@touch ~/outside\n";
        let world = project(&[], [write("Makefile", makefile)]);
        world.configure(format!("[[hooks.Stop]]\n{hook}"));

        let ran = world.run(&["-p", "Go."]);

        assert_has!(world.repo.read("input.json"), "stop_hook_active");
        assert_eq!(
            world.home().join("outside").exists(),
            !is_confined,
            "{hook}"
        );
        let advice = "set its `sandbox` to false";
        assert_eq!(ran.stderr.contains(advice), is_confined, "{}", ran.stderr);
    }
}

#[test]
fn a_sandboxed_hook_reads_the_transcript_and_its_answer_counts() {
    let world = project(&[], [write("b.txt", "")]);
    world.configure(
        r#"[[hooks.PreToolUse]]
sandbox = true
command = """grep -q Mend "$(sed 's/.*"transcript_path":"\\([^"]*\\)".*/\\1/')" && echo '{"decision": "block", "reason": "Seen."}'"""
"#,
    );

    world.ask("Mend it.");

    assert_has!(world.results()[0], "Refused by a hook: Seen.");
}

#[test]
fn trusting_a_command_hook_says_what_it_can_run() {
    let world = hooked(&[("Stop", "", "make lint")], []);

    let ran = world.run(&["trust"]).succeeded();

    assert_has!(
        ran.stdout,
        "outside the sandbox",
        "after an agent has edited it"
    );
}
