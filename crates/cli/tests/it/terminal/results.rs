//! A turn's results, unmerged work, and changing the check.

use consort_testkit::{Reply, Repo};
use serde_json::json;

use crate::world::{Gate, World, agent_of, eventually, write};

#[test]
fn a_check_named_in_mid_turn_refuses_work_which_is_then_applied_and_the_check_is_kept() {
    let (gate, waiting) = Gate::pair();
    let world = World::new(Repo::git(&[("a.txt", "alpha\n")]), move |request| {
        match (agent_of(request), request.step()) {
            ("worker", 0) => {
                waiting.wait();
                write("b.txt", "beta\n")
            }
            (_, 0) => Reply::tool("Task", json!({ "description": "Add b", "prompt": "Go." })),
            _ => Reply::say("Done."),
        }
    });
    let mut pty = world.open(&["--mode", "coordinator", "--check", "true"]);
    pty.enters("Go.");
    eventually("the worker runs", || {
        !world.requests_of("worker").is_empty()
    });

    pty.enters("/check test ! -e b.txt")
        .shows("Changes are checked with `test ! -e b.txt`.");
    gate.open();

    pty.shows("The turn is incomplete")
        .enters("/work")
        .shows("Unmerged work")
        .enters("/work show worker-1")
        .shows("By worker-1 in conversation")
        .enters("/work apply worker-1")
        .shows("No check was run");
    assert_eq!(world.repo.read("b.txt"), "beta\n");
    pty.types("\x04").exits(0);
    world
        .open(&["-c"])
        .enters("/check ")
        .shows("Changes are checked with `test ! -e b.txt`.");
}
