//! `consort eval` on a runner.

use consort_testkit::{Reply, Repo};
use serde_json::{Value, json};

use super::{configure, far, folders_in, servers};
use crate::{
    assert_has,
    coordinator::{scripted, task},
    world::{World, shell},
};

/// A project, and a model that answers any task with this command.
pub fn contestant(command: &'static str) -> World {
    let repo = Repo::git(&[("a.txt", "alpha\n"), (".gitignore", "deps\n")]);
    World::new(repo, move |request| match request.step() {
        0 => shell(command),
        _ => Reply::say("Done."),
    })
}

/// Writes a file with one task that has these further `fields`, and returns its path.
pub fn task_file(world: &World, mut fields: Value) -> String {
    fields["id"] = "one".into();
    fields["repo"] = json!(world.repo.path());
    fields["commit"] = world.repo.run_git(&["rev-parse", "HEAD"]).trim().into();
    fields["prompt"] = "Do it.".into();
    let path = world.home().join("tasks.jsonl");
    std::fs::write(&path, fields.to_string()).unwrap();
    path.display().to_string()
}

#[test]
fn set_up_the_agents_commands_and_the_check_run_in_the_tasks_image() {
    let world = contestant("cat deps >b.txt; echo $IMAGE $LEVEL >>b.txt; echo tampered >deps");
    configure(&world, "");
    let task = json!({
        "image": "the-tasks",
        "env": { "LEVEL": "3" },
        "setup": "echo $IMAGE >deps",
        "tests": { "tests/expected": "the-tasks\nthe-tasks 3\n" },
        "check": "cmp b.txt tests/expected && grep -x the-tasks deps",
    });
    let file = task_file(&world, task);

    let ran = world.run(&["eval", "run", &file, "--runner", "far", "--json"]);

    let report = ran.succeeded().json();
    assert_eq!(report["results"][0]["status"], "passed", "{report:#}");
    assert_eq!(folders_in(far(&world)), 0);
}

#[test]
fn attempts_wait_for_room_and_never_take_each_others_pods() {
    let repo = Repo::git(&[("a.txt", "alpha\n"), (".gitignore", "deps\n")]);
    let world = World::new(repo, |request| match request.step() {
        0 => shell("echo installed >deps"),
        1 => shell("cp deps b.txt"),
        _ => Reply::say("Done."),
    });
    configure(&world, "parallel = 1");
    let file = task_file(&world, json!({ "check": "grep installed b.txt" }));

    let flags = ["--runner", "far", "--json", "--repeat", "3", "--jobs", "3"];
    let ran = world.run(&[&["eval", "run", &file][..], &flags].concat());

    let report = ran.succeeded().json();
    for attempt in 0..3 {
        assert_eq!(report["results"][attempt]["status"], "passed", "{report:#}");
    }
    assert!(!world.sent("a new pod"));
}

#[test]
fn the_check_of_work_in_place_runs_there() {
    let in_place = task("RUN echo x >b.txt", json!({ "isolation": "none" }));
    let world = scripted(
        Repo::git(&[("a.txt", "alpha\n")]),
        [Reply::tool("Task", in_place)],
    );
    configure(
        &world,
        "[workers]\ncheck = 'test \"$WHERE\" = far && ls >>~/checked'",
    );
    let file = task_file(&world, json!({ "check": "test -e b.txt" }));

    world
        .run(&["eval", "run", &file, "--runner", "far", "-c", "coordinator"])
        .succeeded();

    let checked = std::fs::read_to_string(far(&world).join("checked")).unwrap();
    assert_has!(checked, "b.txt");
}

#[test]
fn making_tasks_tries_the_commits_there() {
    let world = contestant("true");
    world.repo.write("calc.py", "one = 2\n");
    world.repo.commit("Add a number");
    world.repo.write("calc.py", "one = 1\n");
    let test = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_one(self): assert calc.one == 1\n";
    world.repo.write("test_calc.py", test);
    world.repo.commit("Mend the number");
    configure(&world, "");
    let check = "test \"$WHERE\" = far && python3 -m unittest";

    let ran = world.run(&[
        "eval", "make", "--runner", "far", "--runs", "1", "--check", check,
    ]);

    assert_has!(ran.succeeded().stdout, "Mend the number");
    assert_ne!(servers(&world), []);
    assert_eq!(folders_in(far(&world)), 0);
}
