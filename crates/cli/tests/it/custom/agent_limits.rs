//! A limit in an agent's file binds it and its children, or the agent is left out.

use consort_testkit::{Reply, Repo};

use super::{markdown, project};
use crate::{
    assert_has,
    world::{Ran, World, read, shell, spawn, write},
};

fn with_agent(fields: &str, replies: impl IntoIterator<Item = Reply>) -> World {
    let agent = markdown(fields, "Work.");
    let files = [
        (".claude/agents/narrow.md", agent.as_str()),
        ("a.txt", "alpha\n"),
        ("docs/b.txt", "beta\n"),
    ];
    World::with_replies(Repo::git(&files), replies)
}

fn run(world: &World, more: &[&str]) -> Ran {
    world.run(&[&["-p", "--agent", "narrow", "Go."], more].concat())
}

fn refusals(world: &World) -> Vec<bool> {
    let results = world.results();
    results.iter().map(|it| it.contains("This agent")).collect()
}

#[test]
fn a_command_pattern_binds_in_every_mode() {
    for mode in ["auto", "full"] {
        let commands = [
            "git log --oneline 2>&1 | head -n 1",
            "git log -1 2>/dev/null",
            "echo changed > a.txt",
            "git log -1 > a.txt",
            "git log -1; rm a.txt",
            "git log $(rm a.txt)",
        ];
        let world = with_agent("tools: Bash(git log *), Read", commands.map(shell));

        run(&world, &["--permissions", mode]).succeeded();

        assert_eq!(refusals(&world), [false, false, true, true, true, true]);
        assert_has!(world.results()[2], "limited to `Bash(git log *)`");
        assert_eq!(world.repo.read("a.txt"), "alpha\n");
    }
}

#[test]
fn path_patterns_bind_and_a_tool_that_is_also_listed_whole_is_whole() {
    let replies = [
        read(&["docs/b.txt"]),
        read(&["a.txt"]),
        write("docs/c.txt", ""),
        write("c.txt", ""),
        shell("cat a.txt"),
    ];
    let world = with_agent(
        "tools: Read(docs/**), Write(docs/**), Bash(ls), Bash",
        replies,
    );

    run(&world, &[]).succeeded();

    assert_eq!(refusals(&world), [false, true, false, true, false]);
}

#[test]
fn a_child_is_held_to_its_parents_pattern() {
    let replies = [spawn(&["worker"]), shell("touch c.txt")];
    let world = with_agent("tools: Bash(git log *), Task(worker)", replies);

    run(&world, &[]).succeeded();

    assert!(world.sent("limited to `Bash(git log *)`"));
    assert!(!world.repo.exists("c.txt"));
}

#[test]
fn a_pattern_that_opencode_denies_is_refused() {
    let fields = "permission:\n  bash:\n    '*': allow\n    'rm *': deny";
    let world = with_agent(fields, [shell("ls"), shell("rm a.txt")]);

    run(&world, &[]).succeeded();

    assert_eq!(refusals(&world), [false, true]);
}

#[test]
fn an_agent_with_a_pattern_that_cannot_bind_is_left_out() {
    let world = with_agent("tools: WebSearch(rust)", []);

    assert_has!(world.ask("Go.").stderr, "narrow.md", "left out");
}

#[test]
fn an_isolated_agent_edits_only_a_copy() {
    let in_place = with_agent("isolation: worktree", [write("c.txt", "")]);
    let in_copy = with_agent("isolation: worktree", [write("c.txt", "")]);

    assert_has!(run(&in_place, &[]).stderr, "is read-only here");
    run(&in_copy, &["--worktree"]).succeeded();

    assert!(!in_place.repo.exists("c.txt"));
    assert_eq!(refusals(&in_place), [true]);
    assert_eq!(refusals(&in_copy), [false]);
}

#[test]
fn a_scripts_limit_binds_however_it_is_spelt() {
    for (field, writes) in [
        ("readonly", false),
        ("read_only", false),
        ("readOnyl", false),
        ("readOnlyFiles", true),
    ] {
        let script =
            format!("export default {{ id: 'narrow', {field}: true, toolNames: ['write_file'] }}");
        let world = project(&[(".agents/narrow.ts", &script)], [write("c.txt", "")]);

        run(&world, &["--trust"]).succeeded();

        assert_eq!(world.repo.exists("c.txt"), writes, "{field}");
    }
}
