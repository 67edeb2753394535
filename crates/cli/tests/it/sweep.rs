//! `consort sweep`: one prompt over many items.

mod going_on;
mod items;

use consort_testkit::{Failure, Flavor, Reply, Repo, Request};
use serde_json::{Value, json};

use crate::{
    assert_has,
    terminal::pty::Pty,
    world::{Ran, World, task_of},
};

const CHECK: [&str; 2] = ["--check", "! grep -rq broken src"];

fn project(names: &[&str]) -> Repo {
    let repo = Repo::git(&[("README.md", "A project.\n")]);
    for name in names {
        repo.write(&format!("src/{name}.txt"), "old\n");
    }
    repo.commit("Add files");
    repo
}

fn numbered(count: usize) -> Repo {
    let names: Vec<_> = (0..count).map(|number| format!("{number:03}")).collect();
    project(&Vec::from_iter(names.iter().map(String::as_str)))
}

/// The file in a worker's first prompt, which is `Fix FILE`.
fn file_of(request: &Request) -> String {
    let texts = request.user_texts().join("\n");
    let (_, rest) = texts.split_once("<user_message>Fix ").unwrap();
    rest.split(['<', ' ']).next().unwrap().to_owned()
}

fn rejection() -> Reply {
    Reply::error(Failure::Other(400, "Not today.".to_owned()))
}

/// Adds a line to its file, unless the file's name says otherwise.
fn worker(request: &Request) -> Reply {
    let file = file_of(request);
    if file.contains("error") {
        return rejection();
    }
    if file.contains("fine") || request.step() > 0 {
        return Reply::say("It is fine now.");
    }
    let word = if file.contains("bad") {
        "broken"
    } else {
        "new"
    };
    let replacements = json!([{ "old": "old\n", "new": format!("old\n{word}\n") }]);
    Reply::tool(
        "str_replace",
        json!({ "path": file, "replacements": replacements }),
    )
}

fn arguments<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [
        &["sweep", "--each", "src/*.txt", "Fix {}"],
        &CHECK[..],
        flags,
    ]
    .concat()
}

fn sweep(world: &World, flags: &[&str]) -> Ran {
    world.run(&arguments(flags))
}

fn states(finish: &Value) -> Vec<&str> {
    let items = finish["items"].as_array().unwrap().iter();
    items.map(|item| item["state"].as_str().unwrap()).collect()
}

#[test]
fn each_item_goes_through_the_gate_and_the_table_says_what_became_of_it() {
    let world = World::new(project(&["a", "bad", "error", "fine"]), worker);

    let ran = sweep(&world, &[]).exited(4);

    let rows: Vec<_> = ran
        .stdout
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace().take(3)).join(" "))
        .collect();
    assert_eq!(
        rows,
        [
            "Item Result Notes",
            "src/a.txt merged",
            "src/fine.txt unchanged It",
            "src/bad.txt unmerged worker-2:",
            "src/error.txt failed worker-3:"
        ]
    );
    assert_has!(
        ran.stderr,
        "[4/4]",
        "4 items: 1 merged, 1 unchanged, 1 unmerged, 1 failed."
    );
    assert_eq!(world.repo.read("src/a.txt"), "old\nnew\n");
    assert_eq!(world.repo.read("src/bad.txt"), "old\n");
    assert_has!(world.run(&["work", "show", "worker-2"]).stdout, "+broken");
    assert_eq!(world.requests_of("lead").len(), 0);
    world.run(&["undo"]).succeeded();
    assert_eq!(world.repo.read("src/a.txt"), "old\n");
}

#[test]
fn a_failed_worker_makes_a_sweep_incomplete_and_none_that_finishes_makes_it_fail() {
    let json = ["--output-format", "json"];
    let some = sweep(&World::new(project(&["a", "error"]), worker), &json).exited(4);
    let all = sweep(&World::new(project(&["error"]), worker), &json).exited(1);

    assert_eq!(some.json()["status"], "incomplete");
    assert_eq!(states(&some.json()), ["merged", "failed"]);
    assert_eq!(all.json()["status"], "failed");
    assert_eq!(
        all.stderr.matches("No worker finished").count(),
        1,
        "{}",
        all.stderr
    );
}

#[test]
fn a_sweep_that_gets_nowhere_starts_no_more_workers() {
    let world = World::new(numbered(30), |_| rejection());

    let ran = sweep(&world, &["--jobs", "1"]).exited(1);

    assert_has!(ran.stderr, "10 items in a row", "10 failed, 20 pending");
}

#[test]
fn a_branch_gets_a_commit_for_each_item_and_the_files_stay() {
    let world = World::new(project(&["a", "b"]), worker);

    sweep(&world, &["--branch", "swept", "--first", "1"]).succeeded();
    world.run(&["sweep", "-c"]).succeeded();

    let subjects = world.repo.run_git(&["log", "--format=%s", "HEAD..swept"]);
    assert_eq!(subjects.trim_end(), "Fix src/b.txt\nFix src/a.txt");
    assert_eq!(world.repo.run_git(&["status", "--porcelain"]), "");
}

#[test]
fn only_the_first_request_pays_for_the_shared_prefix() {
    for flavor in [Flavor::Anthropic, Flavor::OpenAi] {
        let world = World::new(numbered(6), |request| {
            worker(request).delay(std::time::Duration::from_millis(200))
        })
        .on(flavor);

        sweep(&world, &[]).succeeded();

        let mut requests = world.provider.requests();
        requests.retain(|request| request.step() == 0);
        assert_eq!(requests.len(), 6);
        for request in &requests[1..] {
            let usage = request.usage();
            assert!(
                usage.prompt() - usage.cache_read < 30,
                "{flavor:?}: {usage:?}"
            );
        }
        assert_has!(requests[0].user_texts()[0], "Project: .\n", "isolated copy");
    }
}

#[test]
fn the_default_limit_on_agents_fits_the_sweep_and_one_that_was_set_binds() {
    let world = World::new(numbered(201), |_| Reply::say("Fine."));
    let flags = ["--permissions", "read-only", "--jobs", "3"];

    assert_has!(sweep(&world, &flags).succeeded().stderr, "201 unchanged");
    assert!(world.provider.peak_concurrency() <= 3);

    let limited = sweep(&world, &[&flags[..], &["--max-agents", "2"]].concat());
    assert_has!(limited.exited(4).stderr, "201 items: 2 unchanged");
}

#[test]
fn outside_git_the_workers_take_turns_in_the_files() {
    let repo = Repo::plain(&[("src/a.txt", "old\n"), ("src/b.txt", "old\n")]);
    let world = World::new(repo, worker);

    let finish = sweep(&world, &["--output-format", "json"])
        .succeeded()
        .json();

    assert_eq!(states(&finish), ["merged", "merged"]);
    assert_eq!(world.repo.read("src/b.txt"), "old\nnew\n");
}

#[test]
fn a_terminal_shows_a_bar_which_the_table_replaces() {
    let (gate, held) = crate::world::Gate::pair();
    let world = World::new(project(&["a", "b"]), move |request| {
        if task_of(request).contains("b.txt") && request.step() == 1 {
            held.wait();
        }
        worker(request)
    });
    let mut pty = Pty::start(world.command(&arguments(&[])), "");

    pty.shows("[############------------] 1/2");
    gate.open();

    let printed = pty.exits(0);
    assert_has!(printed, "src/b.txt  merged", "2 items: 2 merged.");
    assert!(!printed.contains('#'), "{printed}");
}
