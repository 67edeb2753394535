//! What no pruning may lose.

use serde_json::json;

use super::*;
use crate::{
    assert_has,
    world::{Gate, shell, spawn, write},
};

#[test]
fn every_request_of_the_user_stays_word_for_word() {
    let world = scripted(|step, _| {
        if step % 7 == 6 {
            Reply::say("Done.")
        } else {
            verbose_step(step)
        }
    });
    let requests = [
        "Task A: tidy up.",
        "Show me before editing.",
        "Task B: rename `x`,\n  but not in \"tests\".",
    ];

    world.run_in_small_context(&[requests[0]]).succeeded();
    for request in &requests[1..] {
        world.run_in_small_context(&["-c", request]).succeeded();
    }

    assert!(!world.last_request().contains("Remark 7:"));
    assert_request_has(&world.last_request(), &requests);
}

#[test]
fn an_old_paste_too_long_to_keep_is_cut_and_short_requests_around_it_stay() {
    let world = scripted(|_, _| Reply::say("Done."));
    let paste = format!(
        "Look at this log: {} Why?",
        "error upon error ".repeat(4000)
    );

    world.run_in_small_context(&[&paste]).succeeded();
    world.run_in_small_context(&["-c", "Use tabs."]).succeeded();
    world.run_in_small_context(&["-c", "Go on."]).succeeded();

    assert_request_has(&world.provider.requests()[0], &[&paste]);
    assert_request_has(
        &world.last_request(),
        &[
            "Look at this log:",
            "[pruned; recall ",
            "Why?",
            "Use tabs.",
            "Go on.",
        ],
    );
    assert!(world.last_request().usage().prompt() < 12_000);
}

#[test]
fn a_failure_that_outlasts_pruning_takes_no_secret_to_the_model_or_the_journal() {
    let world = scripted(|step, _| match step {
        0 => shell("touch ran; echo s3cr3t-$((6 * 7))-v4lue; exit 1"),
        1..14 => verbose_step(step),
        _ => Reply::say("Done."),
    });
    world.repo.write(".env", "TOKEN=s3cr3t-42-v4lue\n");

    world.run_in_small_context(&["Go."]).succeeded();

    assert_request_has(
        &world.last_request(),
        &["failed when it was last run:\n[redacted TOKEN]"],
    );
    let sql = "SELECT count(*) FROM (SELECT body FROM records UNION ALL SELECT body FROM blobs) WHERE instr(body, ?)";
    let stored: u32 = world
        .journal()
        .query_row(sql, ["s3cr3t-42"], |row| row.get(0))
        .unwrap();
    assert_eq!(stored, 0);
    assert!(!world.sent("s3cr3t-42"));
}

#[test]
fn instructions_todos_changes_failures_and_reviews_survive_a_summary() {
    let world = scripted(|step, request| {
        match (agent_of(request), step) {
        ("code-reviewer", _) => Reply::say("Finding: the lock is never released."),
        (_, 0) => write("api/new.txt", "new\n"),
        (_, 1) => shell("python3 -c 'assert False, 6 * 7'").call(
            "write_todos",
            json!({ "todos": [{ "task": "Write it", "completed": true }, { "task": "Ship it", "completed": false }] }),
        ),
        (_, 2) => spawn(&["code-reviewer"]),
        (_, 3) => Reply::say("Done."),
        (_, ..16) => verbose_step(step),
        _ => Reply::say("Done."),
    }
    });
    world.repo.write("AGENTS.md", "Root rule: be brief.");
    world
        .repo
        .write("api/AGENTS.md", "Nested rule: no globals.");

    world
        .run_in_small_context(&["--mode", "max", "Show me before editing."])
        .succeeded();
    world
        .run_in_small_context(&["--mode", "max", "-c", "Go on."])
        .succeeded();

    let last = world.last_request();
    assert!(
        last.tool_results()
            .iter()
            .all(|result| result.name == "read_files")
    );
    assert_request_has(
        &last,
        &[
            "Show me before editing.",
            "Root rule: be brief.",
            "Nested rule: no globals.",
        ],
    );
    assert_request_has(
        &last,
        &[
            "Still to do:\n- Ship it",
            "Files changed so far: api/new.txt",
            "AssertionError: 42",
        ],
    );
    assert_request_has(
        &last,
        &[
            "Finding: the lock is never released.",
            "Agents that you can spawn:",
        ],
    );
    assert!(!last.contains("Write it"));
}

#[test]
fn a_note_too_long_to_restate_can_be_recalled() {
    let world = scripted(|step, request| match step {
        0 => write("api/new.txt", "new\n"),
        1..10 => verbose_step(step),
        10 => recall(handle_in(
            request
                .user_texts()
                .iter()
                .find(|text| text.contains("<still_true>"))
                .unwrap(),
        )),
        _ => Reply::say("Done."),
    });
    world.repo.write(
        "api/AGENTS.md",
        format!(
            "{} The hidden rule. {}",
            "rule\n".repeat(1000),
            "rule\n".repeat(500)
        ),
    );

    world.run_in_small_context(&["Go."]).succeeded();

    assert!(!world.steps_of("lead")[10].contains("The hidden rule."));
    assert_has!(world.results().pop().unwrap(), "The hidden rule.");
}

fn background_task() -> Reply {
    let task = json!({ "description": "Count the herons", "prompt": "Count.", "phase": "research", "run_in_background": true });
    Reply::tool("Task", task)
}

/// The lead starts a child, and works until it has been pruned. Only then does the child report.
fn child_that_reports_after_pruning(start: fn() -> Reply) -> World {
    let gate = Gate::default();
    scripted(move |step, request| match (agent_of(request), step) {
        ("worker", _) => {
            gate.wait();
            Reply::say("There are 41 herons.")
        }
        (_, 0) => start(),
        (_, ..12) => verbose_step(step),
        _ => {
            gate.open();
            Reply::say("Done.")
        }
    })
}

#[track_caller]
fn assert_child_is_remembered(world: &World) {
    let requests = world.steps_of("lead");
    assert!(
        requests[12]
            .tool_results()
            .iter()
            .all(|result| result.name == "read_files")
    );
    assert_request_has(&requests[12], &["worker-1 is running", "Count the herons"]);
    assert_request_has(requests.last().unwrap(), &["There are 41 herons."]);
}

#[test]
fn a_background_task_and_its_result_survive() {
    let world = child_that_reports_after_pruning(background_task);

    world
        .run_in_small_context(&["--mode", "coordinator", "Go."])
        .succeeded();

    assert_child_is_remembered(&world);
}

#[test]
fn an_asynchronous_child_and_its_result_survive() {
    let world = child_that_reports_after_pruning(|| {
        Reply::tool(
            "spawn_agents_async",
            json!({ "agents": [{ "agent_type": "worker", "prompt": "Count the herons" }] }),
        )
    });
    let definition =
        "id: 'boss', toolNames: ['read_files', 'spawn_agents_async'], spawnableAgents: ['worker']";
    world.repo.write(
        ".agents/boss.ts",
        format!("export default {{ {definition} }}"),
    );

    world
        .run_in_small_context(&["--trust", "--agent", "boss", "Go."])
        .succeeded();

    assert_child_is_remembered(&world);
}

#[test]
fn a_parents_message_stays_word_for_word() {
    let gate = Gate::default();
    let order = format!("{} Leave the egrets out.", "Mind this well. ".repeat(40));
    let message = json!({ "to": "worker-1", "message": order });
    let started = Gate::default();
    let world = scripted(move |step, request| match (agent_of(request), step) {
        ("worker", ..14) => {
            started.open();
            gate.wait();
            verbose_step(step)
        }
        ("lead", 0) => background_task(),
        ("lead", 1) => {
            started.wait();
            Reply::tool("SendMessage", message.clone())
        }
        _ => {
            gate.open();
            Reply::say("Done.")
        }
    });

    world
        .run_in_small_context(&["--mode", "coordinator", "Go."])
        .succeeded();

    assert_request_has(world.steps_of("worker").last().unwrap(), &[&order, NOTES]);
}

#[test]
fn steering_stays_word_for_word() {
    let (gate, held) = Gate::pair();
    let world = scripted(move |step, _| {
        held.wait();
        if step < 12 {
            verbose_step(step)
        } else {
            Reply::say("Done.")
        }
    });
    let mut live = world.attend(&["--max-context-tokens", "12000", "Go."]);
    world.provider.wait_for(|requests| !requests.is_empty());

    live.send(json!({ "type": "steer", "text": "Leave f3.txt alone." }));
    live.catch_up();
    gate.open();
    live.close_input();
    live.finish(0);

    assert_request_has(&world.last_request(), &["Leave f3.txt alone.", NOTES]);
    assert!(
        live.seen_of("compaction")
            .iter()
            .any(|event| event["after"].as_u64() < event["before"].as_u64())
    );
}
