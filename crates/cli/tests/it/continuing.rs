//! What a continued conversation keeps, and what its model is told of the time between.

use consort_testkit::Reply;

use crate::{
    assert_has,
    world::{World, one_file, read, write},
};

#[test]
fn the_model_that_was_named_is_kept() {
    let world = World::with_replies(one_file(), []);
    world
        .run(&["-p", "-m", "anthropic/claude-haiku-5-5", "One."])
        .succeeded();

    world.run(&["-p", "-c", "Two."]).succeeded();

    assert_eq!(world.last_request().model, "claude-haiku-5-5");
}

#[test]
fn a_turn_that_began_with_trust_is_not_carried_on_without_the_projects_guards() {
    let world = World::with_replies(one_file(), [read(&["a.txt"]), write("b.txt", "b\n")]);
    let guard = r#"{"hooks": {"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "exit 2"}]}]}}"#;
    world.repo.write(".claude/settings.json", guard);
    world
        .run(&["-p", "--trust", "--max-steps", "1", "Go."])
        .exited(3);

    assert_has!(world.run(&["-p", "-c"]).exited(2).stderr, "Pass --trust");
    world.run(&["-p", "-c", "--trust"]).succeeded();

    assert!(!world.repo.exists("b.txt"));
}

#[test]
fn the_model_is_told_what_the_user_has_undone() {
    let world = World::with_replies(one_file(), [write("b.txt", "b\n"), Reply::say("Made b.")]);
    world.ask("Make b.");
    world.run(&["undo"]).succeeded();

    world.run(&["-p", "-c", "Go on."]).succeeded();

    assert!(
        world
            .last_request()
            .contains("undone the changes made for \"Make b.\", in: b.txt.")
    );
}

#[test]
fn an_unwrapped_paragraph_of_instructions_arrives_whole() {
    let world = World::with_replies(one_file(), []);
    world.repo.write(
        "AGENTS.md",
        format!("\u{feff}{}Never push.\r\n", "Be careful. ".repeat(400)),
    );

    world.ask("Go.");

    assert_has!(
        world.last_request().system,
        ">\nBe careful.",
        "Never push.\n<"
    );
}
