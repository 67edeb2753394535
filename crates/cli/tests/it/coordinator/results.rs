//! What a turn's end tells people and programs, and which options outlast it.

use consort_testkit::{Failure, Reply};
use serde_json::json;

use super::{
    COORDINATE, calls, coordinate, coordinate_incompletely, implement, is_worker, lead_results,
    one_file_in_git, scripted, task, unmerged,
};
use crate::{
    assert_has,
    world::{World, write},
};

const NO_BAD: &str = "! grep -r --include=*.txt bad .";

#[test]
fn an_incomplete_turn_gives_its_answer_lists_its_work_and_leaves_nothing_to_resume() {
    let work = implement(&["RUN echo good > b.txt", "RUN echo bad > c.txt"]);
    let world = scripted(one_file_in_git(), [work, Reply::say("All is well.")]);

    let ran = coordinate_incompletely(&world, &["--check", NO_BAD]);

    assert_eq!(ran.stdout, "All is well.\n");
    assert_has!(
        ran.stderr,
        &format!("After the last edit, `{NO_BAD}` passed"),
        "Not merged: the change of worker-2 to c.txt",
        &format!("It is kept at {}", unmerged(&world)[0]),
    );
    assert_eq!(ran.stderr.matches("kept at").count(), 1, "{}", ran.stderr);
    assert!(!ran.stderr.contains("To go on"), "{}", ran.stderr);
    let history = world.run(&["history", "--json"]).json();
    assert_eq!(history[0]["status"], "incomplete");
    let requests = world.provider.requests().len();
    let again = world.run(&["-p", "-c"]).exited(4);
    assert_eq!(again.stdout, ran.stdout);
    assert_has!(again.stderr, "Not merged: the change of worker-2");
    assert_eq!(world.provider.requests().len(), requests);
}

#[test]
fn only_an_unfinished_turn_keeps_until() {
    for (prompt, status) in [(None, 4), (Some("Something else."), 0)] {
        let refusal = Reply::error(Failure::BadKey);
        let world = World::with_replies(one_file_in_git(), [write("b.txt", "b\n"), refusal]);
        world.run(&["--until", "false", "-p", "Go."]).exited(1);

        let args: Vec<_> = ["-p", "-c"].into_iter().chain(prompt).collect();
        world.run(&args).exited(status);

        world.run(&["-p", "-c", "Thanks."]).succeeded();
    }
}

#[test]
fn a_trace_has_a_bar_for_each_run_of_the_check() {
    let handover = Reply::tool("coordinate", json!({}));
    let world = scripted(
        one_file_in_git(),
        [handover, implement(&["RUN echo bad > b.txt"])],
    );
    world.run(&["--check", NO_BAD, "-p", "Go."]).exited(4);

    let trace = world.run(&["trace", "--format", "chrome", "--output", "-"]);

    let trace = trace.succeeded().json();
    let events = trace["traceEvents"].as_array().unwrap();
    let mut checks: Vec<_> = events.iter().filter(|it| it["cat"] == "check").collect();
    checks.retain(|check| check["args"]["input"] == NO_BAD);
    assert_eq!(checks[0]["args"]["state"], "completed");
    assert_eq!(checks[checks.len() - 1]["args"]["state"], "failed");
}

#[test]
fn tools_may_have_other_agents_names_in_any_case() {
    let tools = json!({ "tools": ["Read", "bash", "TodoWrite"] });
    let replies = [calls("Task", [task("RUN echo beta > b.txt", tools)])];
    let world = scripted(one_file_in_git(), replies);

    coordinate(&world, &[]);

    assert_eq!(world.repo.read("b.txt"), "beta\n");
    let requests = world.provider.requests();
    let mut held = requests
        .iter()
        .find(|it| is_worker(it))
        .unwrap()
        .tool_names();
    held.sort_unstable();
    assert_eq!(
        held,
        [
            "background_job",
            "list_directory",
            "read_files",
            "run_terminal_command"
        ]
    );
}

#[test]
fn research_runs_on_the_fast_model_unless_it_inherits() {
    for (input, model) in [
        (json!({ "phase": "research" }), "haiku"),
        (json!({ "phase": "research", "model": "inherit" }), "opus"),
        (json!({ "phase": "verification" }), "opus"),
    ] {
        let world = scripted(
            one_file_in_git(),
            [calls("Task", [task("RUN true", input)])],
        );

        coordinate(&world, &[]);

        let requests = world.provider.requests();
        assert_has!(
            requests.iter().find(|it| is_worker(it)).unwrap().model,
            model
        );
    }
}

#[test]
fn a_tool_that_nobody_knows_starts_no_worker_and_no_teammate() {
    let agents = json!([{ "name": "one" }, { "name": "two", "tools": ["Read", "write_fiel"] }]);
    let reply = Reply::new()
        .call(
            "Task",
            task("Go.", json!({ "tools": ["Read", "Bsah", "Bashh"] })),
        )
        .call("Task", task("Go.", json!({ "tools": ["WebFetch"] })))
        .call(
            "TeamCreate",
            json!({ "team_name": "t", "task": "Go.", "agents": agents }),
        );
    let world = scripted(one_file_in_git(), [reply]);

    world
        .run(&[&COORDINATE[..], &["-p", "Go."]].concat())
        .succeeded();

    let results = lead_results(&world);
    assert_has!(results[0], "no tool `Bsah`", "Did you mean `bash`?");
    assert_has!(results[1], "has none of those tools");
    assert_has!(results[2], "Did you mean `write_file`?");
    assert!(!world.provider.requests().iter().any(|it| is_worker(it)));
}
