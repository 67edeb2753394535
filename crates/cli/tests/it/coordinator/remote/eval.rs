//! `consort eval run` on a runner.

use consort_testkit::{Reply, Repo};
use serde_json::{Value, json};

use super::{configure, far, folders_in};
use crate::world::{World, shell};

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
