//! `consort work`, and the notice of unmerged work.

use consort_testkit::{Reply, Repo};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{COORDINATE, calls, is_worker, obey, one_file_in_git, repeat_results, task, unmerged};
use crate::{
    assert_has,
    world::{Gate, Live, World, eventually, task_of},
};

/// Its edits to `lines.txt` fail [`CHECK`].
const EDIT: &str = "RUN sed -i 1s/one/bad/ lines.txt; echo new > 'new file.txt'";
const CHECK: &str = "! grep bad lines.txt";
const LINES: &str = "one\ntwo\nthree\nfour\n";

/// The lead gives one task to a worker if its prompt is `Go.`.
fn delegate(request: &consort_testkit::Request, prompt: &str) -> Reply {
    if request.step() == 0 && task_of(request).contains("Go.") {
        let described = json!({ "description": "Rename the first line" });
        calls("Task", [task(prompt, described)])
    } else {
        repeat_results(request)
    }
}

fn with_refused_work() -> World {
    let world = super::world(Repo::git(&[("lines.txt", LINES)]), |request| {
        delegate(request, EDIT)
    });
    super::coordinate_incompletely(&world, &["--check", CHECK]);
    world
}

fn listed(world: &World) -> Vec<Value> {
    let list = world.run(&["work", "--json"]).succeeded().json();
    list.as_array().unwrap().clone()
}

#[track_caller]
fn field_of_only_work(world: &World, field: &str) -> String {
    let all = listed(world);
    assert_eq!(all.len(), 1, "{all:?}");
    all[0][field].as_str().unwrap().to_owned()
}

/// A run whose worker has edited `a.txt`, and whose next reply waits for the gate.
fn run_stalled_after_edit() -> (World, Live, Gate) {
    let (gate, waiting) = Gate::pair();
    let world = World::new(one_file_in_git(), move |request| {
        if !is_worker(request) {
            return delegate(request, "RUN echo beta > a.txt");
        }
        if request.step() > 0 {
            waiting.wait();
        }
        obey(request)
    });
    let live = world.attend(&[&COORDINATE[..], &["--check", "true", "Go."]].concat());
    eventually("the worker has edited", || {
        let requests = world.provider.requests();
        requests.iter().any(|it| is_worker(it) && it.step() > 0)
    });
    (world, live, gate)
}

fn kill(world: &World, live: Live, gate: &Gate) {
    live.signal(Signal::KILL);
    drop(live);
    gate.open();
    assert_eq!(unmerged(world), [""; 0]);
}

#[test]
fn refused_work_is_listed_and_shown() {
    let world = with_refused_work();

    let work = listed(&world).remove(0);
    let conversation = world.run(&["history", "--json"]).json()[0]["id"].take();
    let id = format!("{}-worker-1", conversation.as_str().unwrap());
    assert_eq!(work["id"], id.as_str());
    assert_eq!(work["conversation"], conversation);
    assert_eq!(work["agent"], "worker-1");
    assert_eq!(work["description"], "Rename the first line");
    assert_eq!(work["files"], json!(["lines.txt", "new file.txt"]));
    assert_eq!(work["ref"], unmerged(&world)[0].as_str());
    assert!(
        field_of_only_work(&world, "time")
            .parse::<chrono::DateTime<chrono::Utc>>()
            .is_ok()
    );
    assert_has!(world.run(&["work"]).succeeded().stdout, &id, "lines.txt");
    for name in [&id[..5], "worker-1", &unmerged(&world)[0]] {
        let shown = world.run(&["work", "show", name]).succeeded().stdout;
        assert_has!(shown, "Rename the first line", "-one\n+bad\n");
    }
    let unknown = world.run(&["work", "show", "worker-7"]).exited(2);
    assert_has!(unknown.stderr, "There is no unmerged work `worker-7`");
}

#[test]
fn applied_work_joins_later_edits_and_can_be_undone() {
    let world = with_refused_work();
    world.repo.write("lines.txt", LINES.replace("four", "mine"));

    let said = world.run(&["work", "apply", "worker-1"]).succeeded().stdout;

    assert_has!(said, "No check was run");
    assert_eq!(world.repo.read("lines.txt"), "bad\ntwo\nthree\nmine\n");
    assert_eq!(world.repo.read("new file.txt"), "new\n");
    assert_eq!(listed(&world), [json!(null); 0]);
    world.run(&["undo"]).succeeded();
    assert_eq!(world.repo.read("lines.txt"), "one\ntwo\nthree\nmine\n");
    assert!(!world.repo.exists("new file.txt"));
    assert!(world.repo.sh(said.lines().last().unwrap()).status.success());
    assert_eq!(field_of_only_work(&world, "agent"), "worker-1");
}

#[test]
fn work_that_conflicts_changes_no_file_and_stays() {
    let world = with_refused_work();
    world.repo.write("lines.txt", LINES.replace("one", "mine"));

    let refused = world.run(&["work", "apply", "worker-1"]).exited(1);

    assert_has!(refused.stderr, "Nothing was applied", "lines.txt:1", "mine");
    assert_eq!(world.repo.read("lines.txt"), LINES.replace("one", "mine"));
    assert!(!world.repo.exists("new file.txt"));
    assert_eq!(field_of_only_work(&world, "agent"), "worker-1");
}

#[test]
fn dropped_work_stays_away_until_the_printed_command_brings_it_back() {
    let world = with_refused_work();
    let commit = field_of_only_work(&world, "commit");

    let said = world.run(&["work", "drop", "worker-1"]).succeeded().stdout;

    assert_eq!(listed(&world), [json!(null); 0]);
    assert_eq!(world.repo.read("lines.txt"), LINES);
    assert!(world.repo.sh(said.lines().last().unwrap()).status.success());
    assert_eq!(field_of_only_work(&world, "commit"), commit);
}

#[test]
fn work_whose_ref_the_user_deleted_does_not_come_back() {
    let world = with_refused_work();

    world
        .repo
        .run_git(&["update-ref", "-d", &unmerged(&world)[0]]);

    assert_eq!(listed(&world), [json!(null); 0]);
}

#[test]
fn work_of_a_killed_run_is_listed_and_still_lands_on_resume() {
    let (world, live, gate) = run_stalled_after_edit();
    assert_eq!(
        listed(&world),
        [json!(null); 0],
        "a running tree is left alone"
    );
    kill(&world, live, &gate);

    assert_eq!(
        field_of_only_work(&world, "description"),
        "Rename the first line"
    );
    let kept = format!("{}:a.txt", field_of_only_work(&world, "ref"));
    assert_eq!(world.repo.run_git(&["show", &kept]).trim(), "beta");

    world.run(&["-p", "-c"]).succeeded();
    assert_eq!(world.repo.read("a.txt"), "beta\n");
    assert_eq!(listed(&world), [json!(null); 0]);
}

#[test]
fn a_killed_run_can_be_resumed_after_its_work_was_applied() {
    let (world, live, gate) = run_stalled_after_edit();
    kill(&world, live, &gate);

    world.run(&["work", "apply", "worker-1"]).succeeded();
    world.run(&["-p", "-c"]).succeeded();

    assert_eq!(world.repo.read("a.txt"), "beta\n");
    assert_eq!(listed(&world), [json!(null); 0]);
}

#[test]
fn only_the_next_conversation_tells_of_a_killed_runs_work() {
    let (world, live, gate) = run_stalled_after_edit();
    kill(&world, live, &gate);

    let first = world.run(&["-p", "Hello."]).succeeded().stderr;
    let second = world.run(&["-p", "Hello."]).succeeded().stderr;

    assert_has!(
        first,
        "unmerged work",
        &field_of_only_work(&world, "id"),
        "consort work"
    );
    assert!(!second.contains("unmerged"), "{second}");
}

#[test]
fn a_project_with_no_work_or_no_git_has_an_empty_list() {
    for repo in [one_file_in_git(), Repo::plain(&[("a.txt", "")])] {
        let world = World::with_replies(repo, []);

        assert_eq!(listed(&world), [json!(null); 0]);
        assert_has!(world.run(&["work"]).succeeded().stdout, "no unmerged work");
        world.run(&["work", "drop", "x"]).exited(2);
    }
}
