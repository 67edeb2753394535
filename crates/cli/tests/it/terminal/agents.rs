//! Watching, steering and stopping the tree.

use consort_testkit::{Reply, Repo};
use insta::assert_snapshot;
use serde_json::json;

use super::pty::{DOWN, ESC};
use crate::{
    assert_has,
    world::{
        World, agent_of, eventually, is_running, replace, shell, task_of, unique_seconds, workers,
    },
};

const BROWSE: &str = "\x14";
const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep 0.01; done";

#[test]
fn a_run_of_several_agents_is_shown_live_and_printed_on_exit() {
    let world = World::new(Repo::buggy_shop(), |request| {
        match (agent_of(request), &*task_of(request), request.step()) {
            ("worker", "Mend the boundary", 0) => Reply::tool(
                "str_replace",
                replace("shop/pricing.py", "quantity > BULK", "quantity >= BULK"),
            ),
            ("worker", "Wait for the word", 0) => shell(WAIT_FOR_GO),
            ("worker", ..) => Reply::say("Done."),
            (.., 0) => workers(&["Mend the boundary", "Wait for the word"]),
            _ => Reply::say("Orders of **ten** get the discount.").call(
                "suggest_followups",
                json!({ "followups": [{ "prompt": "Refund order 1043" }] }),
            ),
        }
    });
    let mut pty = world.open(&["orders of ten are overcharged"]);
    assert_snapshot!("running", pty.picture(&["✓ worker-1", "Run until", "±1"]));
    assert_snapshot!(
        "one_child",
        pty.types(BROWSE).types(DOWN).picture(&["main › worker-1"])
    );
    pty.types(ESC).hides("main ›");
    world.repo.write("go", "");
    assert_snapshot!("finished", pty.picture(&["Refund order", "±2"]));

    let printed = pty.enters("/exit").exits(0);
    assert_has!(
        printed,
        "❯ orders of ten",
        "◆ worker-2",
        "Orders of ten get the discount.",
        "To go on: consort -r "
    );
}

#[test]
fn one_child_is_steered_and_another_stopped_while_the_turn_goes_on() {
    let seconds = unique_seconds();
    let sleep = format!("sleep {seconds}");
    let world = World::new(Repo::notes_api(), move |request| {
        match (agent_of(request), &*task_of(request), request.step()) {
            ("worker", "Go astray", _) => shell(&sleep),
            ("worker", "Write notes", 0) => shell(WAIT_FOR_GO),
            ("worker", task, _) => Reply::say(format!("Last told: {task}")),
            (.., 0) => workers(&["Go astray", "Write notes"]),
            _ => Reply::say("Both are accounted for."),
        }
    });
    let mut pty = world.open(&["split the work"]);
    eventually("the stray command runs", || is_running(&seconds));
    pty.shows("Run until")
        .types(BROWSE)
        .types(DOWN)
        .shows("main › worker-1")
        .types("x")
        .shows("■ worker-1");
    eventually("the stray command ends", || !is_running(&seconds));
    pty.types(DOWN).enters("").enters("use British spelling");
    assert_snapshot!(pty.picture(&["❯ use British spelling", "Type to steer this agent"]));

    world.repo.write("go", "");
    pty.shows("Last told: use British spelling")
        .types(ESC)
        .ends_with("Both are accounted for.");
    assert_has!(
        world.results()[0],
        "The user stopped it",
        "Last told: use British spelling"
    );
}

#[test]
fn typing_steers_the_lead_and_esc_interrupts_a_turn_that_can_be_carried_on() {
    let world = World::with_replies(
        Repo::notes_api(),
        [shell(WAIT_FOR_GO), Reply::say("Halfway").then_hang()],
    );
    let mut pty = world.open(&["begin"]);
    pty.shows("Run until")
        .enters("mind the tests")
        .shows("Type to steer");
    drop(pty.until("the words are sent", |seen| {
        seen.text().contains("\n❯ mind the tests")
    }));
    world.repo.write("go", "");
    pty.shows("Halfway");
    assert_eq!(task_of(&world.last_request()), "mind the tests");
    pty.types(ESC)
        .ends_with("/continue carries on")
        .enters("/continue")
        .ends_with("Done.");
}

#[test]
fn a_killed_conversation_comes_back_with_its_childrens_transcripts() {
    let world = World::new(Repo::notes_api(), |request| {
        match (agent_of(request), &*task_of(request), request.step()) {
            ("worker", ..) => Reply::say("There are three routes."),
            (_, "and now?", _) => Reply::say("Still here."),
            (.., 0) => workers(&["Count the routes"])
                .call("read_files", json!({ "paths": ["api/app.py"] })),
            _ => Reply::say("It has `3` routes."),
        }
    });
    world
        .open(&["how many routes?"])
        .ends_with("It has 3 routes.");

    let mut pty = world.open(&["-c"]);
    assert_snapshot!(pty.picture(&["It has 3 routes.", "on main"]));
    pty.types(BROWSE)
        .types(DOWN)
        .shows("There are three routes.")
        .types(ESC)
        .shows("It has 3 routes.");
    pty.enters("/new")
        .hides("It has 3")
        .enters("/history")
        .shows("how many routes?")
        .enters("")
        .shows("It has 3 routes.");
    pty.enters("and now?").ends_with("Still here.");
    assert!(world.last_request().contains("It has `3` routes."));
}

#[test]
fn a_coordinators_phase_board_and_merge_queue_are_shown_as_it_works() {
    let world = World::new(Repo::git(&[("a.txt", "old\n")]), |request| {
        match (agent_of(request), request.step()) {
            ("worker", _) if task_of(request).starts_with("Test it") => Reply::hang(),
            ("worker", 0) => Reply::tool("str_replace", replace("a.txt", "old", "new")),
            ("worker", _) => Reply::say("Edited."),
            (_, 0) => Reply::tool("TaskCreate", json!({ "subject": "Renew a.txt" })),
            (_, 1) => {
                let id = request.last_results()[0].text["Created ".len()..][..36].to_owned();
                Reply::tool(
                    "Task",
                    json!({ "description": "Renew", "prompt": "Edit it.", "task_id": id }),
                )
            }
            _ => Reply::tool(
                "Task",
                json!({ "description": "Verify", "prompt": "Test it.", "phase": "verification" }),
            ),
        }
    });

    let mut pty = world.open(&[
        "--mode",
        "coordinator",
        "--check",
        "grep new a.txt",
        "renew the file",
    ]);

    pty.shows("VERIFICATION")
        .shows("1/1 merged")
        .shows("✓ Renew a.txt")
        .shows("worker-1 +1 −1 in 1 file · Edit it.")
        .hides("isolated copy");
    assert_eq!(world.repo.read("a.txt"), "new\n");
}
