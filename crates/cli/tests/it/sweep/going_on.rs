//! A sweep goes on after a trial, a kill or an interruption.

use consort_testkit::Reply;
use rustix::process::Signal;

use super::{arguments, file_of, numbered, project, states, sweep, worker};
use crate::{
    assert_has,
    world::{Gate, Live, World, task_of},
};

const GO_ON: [&str; 4] = ["sweep", "-c", "--output-format", "json"];

#[test]
fn a_trial_stops_for_a_look_and_the_rest_can_have_a_better_prompt() {
    let world = World::new(project(&["a", "error", "z"]), |request| {
        if task_of(request) == "Fix src/error.txt gently" {
            return Reply::say("Nothing to do.");
        }
        worker(request)
    });

    let trial = sweep(&world, &["--first", "2"]).exited(4);
    assert_has!(
        trial.stderr,
        "1 pending",
        "To go on with 2 items: consort sweep -r "
    );
    assert_eq!(world.repo.read("src/z.txt"), "old\n");

    let rest = world.run(&[&GO_ON[..], &["Fix {} gently"]].concat());
    assert_eq!(
        states(&rest.succeeded().json()),
        ["merged", "unchanged", "merged"]
    );
    assert_eq!(world.repo.read("src/a.txt"), "old\nnew\n");
    assert!(world.sent("Fix src/z.txt gently"));

    let requests = world.provider.requests().len();
    world.run(&GO_ON).succeeded();
    assert_eq!(world.provider.requests().len(), requests);
}

#[test]
fn after_a_kill_or_an_interruption_only_the_request_in_flight_is_made_again() {
    for signal in [Signal::KILL, Signal::INT] {
        let (gate, held) = Gate::pair();
        let world = World::new(numbered(4), move |request| {
            if file_of(request) == "src/002.txt" && request.step() == 1 {
                held.wait();
            }
            worker(request)
        });
        let mut live = Live::start(world.command(&arguments(&["--jobs", "1"])));
        world.provider.wait_for(|requests| requests.len() == 6);
        live.signal(signal);
        if signal == Signal::INT {
            live.finish(130);
        }
        drop(live);
        gate.open();
        let changed = world.run(&["sweep", "-c", "Another prompt"]).exited(2);
        assert_has!(changed.stderr, "goes on only as it was begun");

        let finish = world.run(&GO_ON).succeeded().json();

        assert_eq!(states(&finish), ["merged"; 4]);
        assert_eq!(world.provider.requests().len(), 4 * 2 + 1);
        for number in 0..4 {
            assert_eq!(
                world.repo.read(&format!("src/00{number}.txt")),
                "old\nnew\n"
            );
        }
    }
}

#[test]
fn a_sweep_killed_at_any_record_lands_each_change_at_most_once() {
    let whole = World::new(numbered(2), worker);
    sweep(&whole, &[]).succeeded();
    let records: u32 = whole
        .journal()
        .query_row("SELECT count(*) FROM records", [], |row| row.get(0))
        .unwrap();

    // The first record is the conversation's options, and the second begins its turn.
    for record in 2..=records {
        let world = World::new(numbered(2), worker);
        let mut killed = world.command(&arguments(&[]));
        killed.env("CONSORT_CRASH_AT_RECORD", record.to_string());
        killed.output().unwrap();

        let finish = world.run(&GO_ON).succeeded().json();

        // A worker whose edit was cut short does not make it again.
        for item in finish["items"].as_array().unwrap() {
            let content = world.repo.read(item["item"].as_str().unwrap());
            let expected = match content.as_str() {
                "old\n" if world.sent("outcome unknown") => "unchanged",
                "old\nnew\n" => "merged",
                _ => panic!("record {record}: {content:?}"),
            };
            assert_eq!(item["state"], expected, "record {record}");
        }
        let booked = &world.run(&["usage", "--json"]).json()["total"]["usage"]["requests"];
        assert_eq!(*booked, 4, "record {record}");
    }
}

#[test]
fn an_ordinary_conversation_is_not_taken_for_a_sweep() {
    let world = World::with_replies(numbered(1), []);
    world.ask("Hello.");

    assert_has!(
        world.run(&["sweep", "-c"]).exited(2).stderr,
        "is not a sweep"
    );
}

#[test]
fn items_that_were_never_tried_come_first_also_after_another_conversation() {
    let world = World::new(project(&["error", "z"]), |request| {
        if task_of(request) == "Hello." {
            return Reply::say("Hi.");
        }
        worker(request)
    });
    sweep(&world, &["--first", "1"]);
    world.ask("Hello.");

    world.run(&["sweep", "-c", "--first", "1"]);

    assert_eq!(world.repo.read("src/z.txt"), "old\nnew\n");
}
