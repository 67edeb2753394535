//! `/check`, `/until` and `/allow` in an editor.

use consort_testkit::{Reply, Repo};
use serde_json::json;

use super::editor::{Editor, text};
use crate::{
    assert_has,
    world::{Gate, World, eventually, one_file, read, write},
};

#[test]
fn until_and_allow_are_answered_in_mid_turn_and_hold_for_that_turn() {
    let (gate, waiting) = Gate::pair();
    let files = [
        ("a.txt", "alpha\n"),
        (".env", "PASSWORD=hunter2-9f8e7d6c\n"),
    ];
    let world = World::new(Repo::plain(&files), move |request| match request.step() {
        0 => {
            waiting.wait();
            read(&[".env"])
        }
        2 => write("b.txt", "beta\n"),
        _ => Reply::say("Done."),
    });
    let mut editor = Editor::open(&world, &[]);
    let turn = editor.begin_prompt("Go.");
    eventually("the turn runs", || !world.provider.requests().is_empty());

    editor.prompt("/until test -e b.txt");
    editor.prompt("/allow Read(.env)");
    gate.open();

    editor.ends(turn, "end_turn");
    assert!(world.sent("hunter2-9f8e7d6c"));
    assert_has!(editor.said(), "After the last edit, `test -e b.txt` passed");
}

#[test]
fn they_show_what_holds_and_call_no_model() {
    let world = World::with_replies(one_file(), []);
    let mut editor = Editor::open(&world, &["--until", "make"]);

    for command in [
        "/check",
        "/check make test",
        "/until",
        "/until off",
        "/allow 5432",
    ] {
        editor.prompt(command);
    }
    let bad_port = json!({ "prompt": [text("/allow 99999")] });
    editor.fail("session/prompt", bad_port, -32602);

    assert_has!(
        editor.said(),
        "There is no check",
        "checked with `make test`",
        "until `make` passes",
        "A turn ends when the lead does",
        "Port(5432) is allowed"
    );
    assert_eq!(world.provider.requests().len(), 0);
}
