//! Signals while nobody reads the output, and a process that was paused.

use std::{
    io::{PipeReader, Write},
    process::{Child, Command, Stdio},
    sync::Mutex,
    time::Duration,
};

use consort_testkit::Reply;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::world::{
    Gate, World, agent_of, eventually, is_running, one_file, unique_seconds, workers,
};

/// Starts consort with both of its streams on one pipe, and waits until that is full.
fn start_unread(mut command: Command, input: &str) -> (Child, PipeReader) {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    let (reader, writer) = std::io::pipe().unwrap();
    command.stdout(writer.try_clone().unwrap());
    command.stderr(writer.try_clone().unwrap());
    if !input.is_empty() {
        command.stdin(Stdio::piped());
    }
    let mut child = command.spawn().unwrap();
    if let Some(stdin) = &mut child.stdin {
        stdin.write_all(input.as_bytes()).unwrap();
    }
    eventually("the pipe is full", || {
        let mut watched = [PollFd::new(&writer, PollFlags::OUT)];
        poll(&mut watched, Some(&Timespec::default())) == Ok(0)
    });
    (child, reader)
}

fn status_after(child: Child, signal: Signal) -> Option<i32> {
    kill_process(Pid::from_child(&child), signal).unwrap();
    let child = Mutex::new(child);
    let status = || child.lock().unwrap().try_wait().unwrap();
    eventually("consort ends", || status().is_some());
    status()?.code()
}

#[test]
fn a_signal_ends_consort_and_its_jobs_though_nobody_reads_its_output() {
    for (format, signal) in [
        ("text", Signal::TERM),
        ("json", Signal::HUP),
        ("stream-json", Signal::INT),
    ] {
        let seconds = unique_seconds();
        let job = json!({ "command": format!("sleep {seconds}"), "process_type": "BACKGROUND" });
        let replies = [
            Reply::tool("run_terminal_command", job),
            Reply::say("word ".repeat(40_000)),
        ];
        let world = World::with_replies(one_file(), replies);
        let args = [
            "-p",
            "--permissions",
            "full",
            "--output-format",
            format,
            "Go.",
        ];
        let (child, _unread) = start_unread(world.command(&args), "");

        assert_eq!(status_after(child, signal), Some(130), "{format}");
        assert!(!is_running(&seconds), "{format}");
    }
}

#[test]
fn a_signal_ends_the_editors_server_though_nobody_reads_its_output() {
    let world = World::with_replies(one_file(), []);
    let request = json!({ "jsonrpc": "2.0", "id": "x".repeat(200_000), "method": "initialize", "params": { "protocolVersion": 1 } });
    let (child, _unread) = start_unread(world.command(&["acp"]), &format!("{request}\n"));

    assert_eq!(status_after(child, Signal::TERM), Some(0));
}

#[test]
fn a_pause_longer_than_every_limit_of_silence_costs_no_childs_answer() {
    let (gate, held) = Gate::pair();
    let world = World::new(one_file(), move |request| {
        match (agent_of(request), request.step()) {
            ("lead", 0) => workers(&["Work."]),
            ("lead", _) => Reply::say("Done."),
            _ => {
                held.wait();
                Reply::say("The worker's answer.")
            }
        }
    });
    world.configure("[limits]\nsilence_seconds = 4\n[models]\nidle_timeout_seconds = 4");
    let mut live = world.attend(&["Go."]);
    eventually("the worker asks", || {
        !world.requests_of("worker").is_empty()
    });

    live.signal(Signal::STOP);
    // The pause is the input here. A longer one gives the same result.
    std::thread::sleep(Duration::from_secs(6));
    gate.open();
    live.signal(Signal::CONT);

    live.finish(0);
    assert!(world.last_request().contains("The worker's answer."));
    assert_eq!(world.requests_of("worker").len(), 1);
}
