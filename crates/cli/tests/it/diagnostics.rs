//! Language servers' errors in the results of edits. The toy server's language is described in its file.

mod runners;

use std::{
    collections::HashSet,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex, OnceLock},
};

use consort_testkit::{Reply, Repo, Request, in_checkout};
use serde_json::{Value, json};

use crate::{
    assert_has,
    coordinator::implement,
    world::{
        Gate, Live, World, agent_of, eventually, is_running, read, replace, shell, task_of,
        unique_seconds, write,
    },
};

const BROKEN: &str = "<new_errors>\nb.toy:2: area is not defined\n</new_errors>";

fn project() -> Repo {
    Repo::git(&[("a.toy", "def area\n"), ("b.toy", "use lost\nuse area\n")])
}

fn renaming() -> Value {
    replace("a.toy", "area", "size")
}

fn rename() -> Reply {
    Reply::tool("str_replace", renaming())
}

/// The settings for the toy server. A busy machine must not make its results late.
fn toy_settings(world: &World, argument: &str, wait_seconds: u32) -> String {
    let script = world.home().join("server.py");
    std::fs::copy(
        in_checkout("crates/diagnostics/tests/it/server.py"),
        &script,
    )
    .unwrap();
    format!(
        "[diagnostics]\nwait_seconds = {wait_seconds}\n\
         [diagnostics.servers.toy]\ncommand = ['python3', {script:?}, '{argument}']\nextensions = ['toy']\n"
    )
}

fn with_toy(world: World, argument: &str) -> World {
    world.configure(toy_settings(&world, argument, 60));
    world
}

fn scripted(replies: impl IntoIterator<Item = Reply>) -> World {
    with_toy(World::with_replies(project(), replies), "plain")
}

#[test]
fn an_edits_result_has_the_new_errors_once() {
    let world = scripted([rename(), write("c.toy", "use size\n")]);
    world.ask("Rename it.");
    let results = world.results();
    assert_eq!(results[0], format!("Edited a.toy (+1 -1)\n{BROKEN}"));
    assert_eq!(results[1], "Created c.toy (+1)");
}

#[test]
fn what_is_broken_only_between_the_calls_of_one_reply_is_not_told() {
    let by_edit = rename().call("str_replace", replace("b.toy", "area", "size"));
    let command = json!({ "command": "sed -i s/area/size/ b.toy" });
    let by_command = rename().call("run_terminal_command", command);
    for reply in [by_edit, by_command] {
        let world = scripted([reply, write("c.toy", "use area\n")]);
        world.ask("Rename it.");
        let results = world.results();
        assert!(
            !results[..2].concat().contains("<new_errors>"),
            "{results:?}"
        );
        assert_has!(results[2], "c.toy:1: area is not defined");
    }
}

#[test]
fn the_errors_come_with_the_last_call_that_could_have_mended_them() {
    let failing = rename().call("str_replace", replace("b.toy", "absent", "size"));
    let command = rename().call("run_terminal_command", json!({ "command": "true" }));
    for reply in [failing, command] {
        let world = scripted([reply]);
        world.ask("Rename it.");
        assert_eq!(world.results()[0], "Edited a.toy (+1 -1)");
        assert_has!(world.results()[1], BROKEN);
    }
}

#[test]
fn a_slow_servers_errors_come_with_a_later_result() {
    let world = World::new(project(), |request| match request.step() {
        0 => rename(),
        _ if request.contains("<new_errors>") => Reply::say("Seen."),
        _ => shell("touch go; sleep 0.2"),
    });
    world.configure(toy_settings(&world, "slow", 0));
    world.ask("Rename it.");
    let results = world.results();
    assert_eq!(results[0], "Edited a.toy (+1 -1)");
    assert_has!(results.last().unwrap(), BROKEN);
}

#[test]
fn an_agent_that_would_end_before_it_has_been_told_is_sent_back() {
    // A call that is rejected has no output to add to.
    let world = scripted([rename().call("str_replace", json!({})), Reply::say("Done.")]);
    world.ask("Rename it.");
    assert_eq!(world.provider.requests().len(), 3);
    assert_has!(world.last_request().user_texts().concat(), BROKEN);
}

#[test]
fn a_server_that_keeps_crashing_is_named_once_and_edits_go_on() {
    let replies = [rename(), write("c.toy", "use x\n")];
    let world = with_toy(World::with_replies(project(), replies), "crash");
    let ran = world.ask("Rename it.");
    assert_eq!(
        world.results(),
        ["Edited a.toy (+1 -1)", "Created c.toy (+1)"]
    );
    let notice = "`toy`, which exited: out of toys";
    assert_eq!(ran.stderr.matches(notice).count(), 1, "{}", ran.stderr);
}

#[test]
fn a_server_cannot_write_to_the_project_in_any_mode_nor_read_what_is_denied() {
    for mode in ["auto", "full"] {
        let probes = "write b.toy\nread private.txt\nread b.toy\n";
        let world = scripted([write("c.toy", probes)]);
        world.repo.write("private.txt", "mine");
        let deny = "Read(private.txt)";
        let arguments = ["-p", "--permissions", mode, "--deny", deny, "Go."];
        world.run(&arguments).succeeded();
        assert_has!(
            world.results()[0],
            "could not write b.toy",
            "could not read private.txt",
            "could read b.toy"
        );
    }
}

#[test]
fn a_secret_in_a_message_does_not_reach_the_model() {
    let secret = "kq83hd72mzp04nv61xw9";
    let world = scripted([read(&["a.toy"]), write("a.toy", "\n")]);
    world.repo.write(".env", format!("API_TOKEN={secret}\n"));
    world.repo.write("a.toy", format!("def {secret}\n"));
    world.repo.write("b.toy", format!("use {secret}\n"));
    world.ask("Empty it.");
    assert_has!(world.results()[1], "b.toy:1: [redacted");
    assert!(!world.sent(secret));
}

#[test]
fn a_server_starts_only_where_its_command_would_run_unasked() {
    let cases: [(&[&str], bool); 3] = [
        (&["--deny", "Bash(python3 *)"], false),
        (&["--permissions", "ask"], false),
        (
            &["--permissions", "ask", "--allow", "Bash(python3 *)"],
            true,
        ),
    ];
    for (flags, is_told) in cases {
        let world = scripted([rename()]);
        let arguments = [&["-p", "--allow", "Edit"], flags, &["--", "Go."]].concat();
        world.run(&arguments).succeeded();
        assert_has!(world.results()[0], "Edited a.toy");
        assert_eq!(world.results()[0].contains(BROKEN), is_told, "{flags:?}");
    }
}

#[test]
fn a_server_that_the_project_declares_or_ships_waits_for_trust() {
    for is_trusted in [false, true] {
        let declared = World::with_replies(project(), [rename()]);
        let settings = toy_settings(&declared, "plain", 60);
        declared.repo.write(".consort/config.toml", settings);

        let shipped = World::with_replies(project(), [rename()]);
        let settings = toy_settings(&shipped, "plain", 60);
        shipped.configure(settings.replace("python3", "toy-server"));
        let program = "node_modules/.bin/toy-server";
        shipped
            .repo
            .write(program, "#!/bin/sh\nexec python3 \"$@\"");
        let executable = std::fs::Permissions::from_mode(0o755);
        std::fs::set_permissions(shipped.repo.path().join(program), executable).unwrap();
        let doctor = shipped.run(&["doctor"]).stdout;
        assert_has!(doctor, "toy waits for `consort trust`");

        for world in [declared, shipped] {
            if is_trusted {
                world.run(&["trust"]).succeeded();
            }
            world.ask("Rename it.");
            assert_eq!(world.results()[0].contains(BROKEN), is_trusted);
        }
    }
}

#[test]
fn an_untrusted_project_can_switch_them_off_and_a_misnamed_server_is_an_error() {
    let world = scripted([rename()]);
    assert_has!(world.run(&["doctor"]).stdout, "toy, at /");
    let off = "diagnostics.enabled = false";
    world.repo.write(".consort/config.toml", off);
    assert_has!(world.run(&["doctor"]).stdout, "switched off");
    world.ask("Rename it.");
    assert_eq!(world.results(), ["Edited a.toy (+1 -1)"]);

    world.configure("diagnostics.servers.pyrigt.enabled = false");
    assert_has!(world.run(&["-p", "Go."]).exited(2).stderr, "pyright");
}

#[test]
fn a_server_starts_with_the_first_edit_and_ends_with_consort_even_after_a_kill() {
    for is_killed in [false, true] {
        let word = unique_seconds();
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (gate, held) = Gate::pair();
        let script = {
            let word = word.clone();
            let seen = seen.clone();
            move |request: &Request| {
                seen.lock().unwrap().push(is_running(&word));
                match request.step() {
                    0 => read(&["a.toy"]),
                    1 => rename(),
                    _ => {
                        held.wait();
                        Reply::say("Done.")
                    }
                }
            }
        };
        let world = with_toy(World::new(project(), script), &word);
        let mut live = Live::start(world.command(&["-p", "Rename it."]));
        live.close_input();
        eventually("the third request", || seen.lock().unwrap().len() == 3);
        assert_eq!(*seen.lock().unwrap(), [false, false, true]);

        if is_killed {
            drop(live);
            gate.open();
            eventually("the server ends", || !is_running(&word));
        } else {
            gate.open();
            live.finish(0);
            assert!(!is_running(&word));
        }
    }
}

#[test]
fn only_two_of_many_workers_have_a_server_and_it_ends_with_its_worker() {
    const WORKERS: usize = 6;
    let word = unique_seconds();
    let have_edited = Mutex::new(HashSet::new());
    let ended = Arc::new(OnceLock::new());
    let script = {
        let word = word.clone();
        let ended = ended.clone();
        move |request: &Request| match (agent_of(request), request.step()) {
            ("worker", 0) => write(&format!("{}.toy", name_of(request)), "use x\n"),
            ("worker", _) => {
                have_edited.lock().unwrap().insert(name_of(request));
                eventually("all have edited", || {
                    have_edited.lock().unwrap().len() == WORKERS
                });
                Reply::say("Done.")
            }
            (_, 0) => implement(&Vec::from_iter(
                (0..WORKERS).map(|it| format!("WRITE w{it}")),
            )),
            _ => {
                eventually("the servers end", || !is_running(&word));
                ended.get_or_init(|| ());
                Reply::say("Done.")
            }
        }
    };
    let world = with_toy(World::new(project(), script), &word);
    let arguments = ["-p", "--mode", "coordinator", "--check", "true", "Go."];
    world.run(&arguments).succeeded();

    let mut requests = world.requests_of("worker");
    requests.retain(|request| request.step() == 1 && request.contains("x is not defined"));
    assert_eq!(requests.len(), 2);
    assert!(ended.get().is_some());
}

fn name_of(worker: &Request) -> String {
    let task = task_of(worker);
    let (_, rest) = task.split_once("WRITE ").unwrap();
    rest[..2].to_owned()
}

#[test]
fn a_recording_replays_with_or_without_the_server() {
    let recorded = scripted([rename()]);
    let file = recorded.home().join("run.jsonl");
    let file = file.to_str().unwrap();
    recorded.run(&["-p", "--record", file, "Go."]).succeeded();
    assert_has!(recorded.results()[0], BROKEN);

    // If a replay started this one, the user would be told of its crash.
    let with_server = with_toy(World::with_replies(project(), []), "crash");
    for world in [with_server, World::with_replies(project(), [])] {
        let ran = world.run(&["-p", "--replay", file]).succeeded();
        assert!(!ran.stderr.contains("language server"), "{}", ran.stderr);
        assert_eq!(world.repo.read("a.toy"), "def size\n");
    }
}
