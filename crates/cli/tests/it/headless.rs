//! Input, output and exit statuses of `consort -p`.

use consort_testkit::{Failure, Reply};
use serde_json::json;

use crate::{
    assert_has,
    world::{Gate, Live, Ran, World, one_file, read, shell, task_of, workers},
};

fn delegating() -> World {
    World::with_replies(
        one_file(),
        [
            workers(&["Look."]).text("Delegating."),
            read(&["a.txt"]),
            Reply::say("Looked."),
        ],
    )
}

#[test]
fn text_is_the_answer_alone_with_each_agents_progress_on_standard_error() {
    let ran = delegating().ask("Go.");

    assert_eq!(ran.stdout, "Done.\n");
    assert_has!(
        ran.stderr,
        "[main] Delegating.",
        "[worker-1] read_files a.txt",
        "[worker-1] done"
    );
}

#[test]
fn json_is_one_object() {
    let world = delegating();

    let result = world
        .run(&["-p", "--output-format", "json", "Go."])
        .succeeded()
        .json();

    assert_eq!(result["output"]["type"], json!("lastMessage"));
    assert_eq!(result["text"], json!("Done."));
    assert_eq!(
        result["conversationId"],
        world.run(&["history", "--json"]).json()[0]["id"]
    );
    assert_eq!(result["usage"]["requests"], 4);
    assert!(result["totalCost"].as_f64() > Some(0.0));
}

#[test]
fn stream_json_is_one_event_a_line_from_start_to_finish() {
    let ran = delegating()
        .run(&["-p", "--output-format", "stream-json", "Go."])
        .succeeded();

    let events = ran.events();
    let name = |event: &serde_json::Value| {
        format!("{} {}", event["agentId"], event["type"]).replace('"', "")
    };
    let mut names: Vec<_> = events
        .iter()
        .filter(|event| event["type"] != "usage")
        .map(name)
        .collect();
    names.dedup();
    let expected = "main start, main text, main tool_call, worker-1 subagent_start, worker-1 tool_call, \
        worker-1 tool_result, worker-1 text, worker-1 subagent_finish, main tool_result, main text, main finish";
    assert_eq!(names.join(", ").as_str(), expected);
    assert_eq!(ran.stderr, "");
    let result = events
        .iter()
        .find(|event| event["type"] == "tool_result")
        .unwrap();
    assert_eq!(
        result["output"],
        json!([{ "type": "json", "value": [{ "path": "a.txt", "content": "alpha\n" }] }])
    );
    assert_eq!(result["parentAgentId"], "main");
}

#[test]
fn every_failure_has_its_status_and_a_closing_object_and_no_answer() {
    let world = World::new(one_file(), |request| match task_of(request).as_str() {
        "Fail." => Reply::error(Failure::BadKey),
        _ => read(&["a.txt"]),
    });
    let cases: [(&[&str], _, _); 3] = [
        (&["Fail."], 1, "failed"),
        (&["--agent", "nobody", "Go."], 2, "failed"),
        (&["--max-steps", "1", "Go."], 3, "limit"),
    ];
    for (args, code, status) in cases {
        let run = |format| {
            world
                .run(&[&["-p", "--output-format", format], args].concat())
                .exited(code)
        };

        let text = run("text");
        assert!(text.stdout.is_empty());
        assert!(!text.stderr.is_empty());
        for closing in [
            run("json").json(),
            run("stream-json").events().pop().unwrap(),
        ] {
            assert_eq!(closing["status"], json!(status));
            assert_eq!(closing["output"]["type"], json!("error"));
        }
    }
}

#[test]
fn bad_usage_is_status_2_and_names_its_cause() {
    let world = World::with_replies(one_file(), []);
    let deep = format!("{}1{}", r#"{"a":"#.repeat(70), "}".repeat(70));
    let cases: [(&[&str], _); 8] = [
        (&["-p"], "prompt is empty"),
        (&["-p", "-c"], "no conversation"),
        (&["-p", "--params", "[1]", "Go."], "JSON object"),
        (&["-p", "--params", &deep, "Go."], "64 levels"),
        (&["-p", "--max-budget-usd", "0", "Go."], "more than 0"),
        (&["-p", "--permissions", "yolo", "Go."], "read-only"),
        (
            &["-p", "--input-format", "stream-json", "Go."],
            "--output-format stream-json",
        ),
        (&["-p", "--agent", "commander", "Go."], "command"),
    ];
    for (args, cause) in cases {
        assert_has!(world.run(args).exited(2).stderr, cause);
    }
    assert_has!(
        world
            .run_with_input(&["-p"], vec![b'a'; (8 << 20) + 1])
            .exited(2)
            .stderr,
        "8 MiB"
    );
    assert_has!(
        world.run_with_input(&["-p"], b"H\0i\0").exited(2).stderr,
        "UTF-16"
    );
    assert_eq!(world.provider.requests().len(), 0);
}

#[test]
fn the_prompt_can_be_standard_input() {
    let world = World::with_replies(one_file(), []);

    world
        .run_with_input(&["-p"], "\u{feff}Première ligne\r\nsecond\r\n")
        .succeeded();

    assert_eq!(task_of(&world.last_request()), "Première ligne\nsecond");
}

#[test]
fn a_prompt_that_is_not_utf8_is_refused_and_not_garbled() {
    let world = World::with_replies(one_file(), []);

    assert_has!(
        world
            .run_with_input(&["-p"], b"Rename it to caf\xe9")
            .exited(2)
            .stderr,
        "UTF-8"
    );
}

#[test]
fn open_and_silent_input_does_not_hang_a_prompt_given_as_an_argument() {
    let world = World::with_replies(one_file(), []);

    assert_eq!(
        Live::start(world.command(&["-p", "Go."])).finish(0)["status"],
        "completed"
    );
}

#[test]
fn the_turn_waits_for_a_slow_command_in_a_pipeline() {
    // The command stays silent until consort says on standard error what it does about that.
    let slow = "(until [ -s said ]; do sleep 0.05; done; sleep 1; echo the late diff)";
    for pipeline in [
        format!(r#"{slow} | "$@" 2>said"#),
        format!(r#"{slow} | cat | timeout 60 "$@" 2>said"#),
        format!(r#""$@" 2>said < <{slow}"#),
    ] {
        let world = World::with_replies(one_file(), []);

        let launcher = ["bash", "-c", &pipeline, "bash"];
        let mut command = world.command_under(&launcher, &["-p", "Review this."]);
        Ran::from(command.output().unwrap()).succeeded();

        let task = task_of(&world.provider.requests()[0]);
        assert_eq!(task, "Review this.\n\nthe late diff", "{pipeline}");
    }
}

#[test]
fn a_launchers_pipe_does_not_hang_a_run_although_its_other_children_hold_it_too() {
    let world = World::with_replies(one_file(), []);
    let script = r#"mkfifo pipe; exec 3<>pipe; sleep 600 >&3 2>&3 & "$@" <pipe 3>&-; status=$?; kill $!; exit $status"#;

    let mut command = world.command_under(&["bash", "-c", script, "bash"], &["-p", "Go."]);

    let ran = Ran::from(command.output().unwrap()).succeeded();
    assert_has!(ran.stderr, "silent so far");
}

#[test]
fn what_a_launcher_writes_late_still_reaches_the_model() {
    let world = World::new(one_file(), |request| {
        if request.contains("the late diff") {
            Reply::say("Reviewed.")
        } else {
            shell("sleep 0.2")
        }
    });
    let mut live = Live::start(world.command(&["-p", "Review this."]));
    live.expect(json!({ "type": "tool_call" }));

    live.send(json!("the late diff"));
    live.close_input();

    assert_has!(live.finish(0)["output"].to_string(), "Reviewed.");
}

#[test]
fn an_answer_made_while_a_launcher_is_still_writing_is_not_complete() {
    let (gate, held) = Gate::pair();
    let world = World::new(one_file(), move |request| {
        if request.step() > 0 {
            return Reply::say("Reviewed.");
        }
        held.wait();
        shell("sleep 0.5")
    });
    let mut live = Live::start(world.command(&["-p", "Review this."]));
    live.expect(json!({ "type": "start" }));

    live.send(json!("the first half"));
    gate.open();

    assert_eq!(
        live.expect(json!({ "type": "finish" }))["status"],
        "incomplete"
    );
    let notices = json!(live.seen_of("notice")).to_string();
    assert_has!(notices, "without standard input");
}

#[test]
fn a_root_agent_takes_params_and_may_need_no_model() {
    let world = World::with_replies(one_file(), []);

    let ran = world
        .run(&[
            "-p",
            "--agent",
            "commander",
            "--params",
            r#"{"command": "cat a.txt"}"#,
        ])
        .succeeded();

    assert_eq!(ran.stdout, "alpha\nExit code 0.\n");
    assert_eq!(world.provider.requests().len(), 0);
}

#[test]
fn a_bad_command_is_an_error_event_and_the_turn_goes_on() {
    let (gate, held) = Gate::pair();
    let world = World::new(one_file(), move |_| {
        held.wait();
        Reply::say("Done.")
    });
    let mut live = world.attend(&["Go."]);

    for (command, cause) in [
        (json!("steer"), "not a command"),
        (
            json!({ "type": "steer", "agentId": "mian", "text": "Hi." }),
            "Did you mean `main`?",
        ),
        (
            json!({ "type": "approve", "requestId": 9, "decision": "once" }),
            "id 9",
        ),
    ] {
        live.send(command);
        assert_has!(
            live.expect(json!({ "type": "error" }))["message"].to_string(),
            cause
        );
    }

    gate.open();
    live.finish(0);
}

#[test]
fn a_root_whose_program_throws_says_why() {
    let world = World::with_replies(one_file(), []);

    assert_has!(
        world
            .run(&["-p", "--agent", "code-searcher", "Find it."])
            .exited(1)
            .stderr,
        "No search could be"
    );
}

#[test]
fn a_model_that_never_gives_a_whole_answer_is_a_failure() {
    for reply in [
        Reply::new().reasoning("Hmm."),
        Reply::say("More and ").length_stop(),
    ] {
        let world = World::new(one_file(), move |_| reply.clone());

        assert_has!(world.run(&["-p", "Go."]).exited(1).stderr, "error: ");
    }
}

#[test]
fn a_prompt_may_be_the_name_of_a_subcommand() {
    let world = World::with_replies(one_file(), []);

    world.ask("undo");

    assert_eq!(task_of(&world.last_request()), "undo");
}

#[test]
fn a_subcommand_after_a_flag_is_not_sent_to_a_model() {
    let world = World::with_replies(one_file(), [Reply::say("Nothing to undo.")]);

    assert_has!(
        world.run(&["--trust", "undo"]).exited(2).stderr,
        "`undo` is a command, and goes first"
    );
    assert_has!(
        world
            .run(&["-m", "a/b", "doctor", "--live"])
            .exited(2)
            .stderr,
        "`doctor` is a command, and goes first"
    );
    assert!(!world.sent("undo"));

    world.run(&["--trust", "-p", "undo"]).succeeded();
    assert!(world.sent("undo"));
}
