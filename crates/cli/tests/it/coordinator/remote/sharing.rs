//! What one user of a pod leaves for the next.

use consort_testkit::{Reply, Repo};
use serde_json::json;

use super::{configure, servers};
use crate::{
    assert_has,
    coordinator::{
        calls, coordinate, coordinate_incompletely, implement, is_worker, repeat_results, scripted,
        task,
    },
    world::{Gate, World, eventually, is_running, shell, task_of, unique_seconds},
};

fn project() -> Repo {
    Repo::git(&[("a.txt", "alpha\n"), (".gitignore", "build\ndeps\n")])
}

/// Workers who each run one command, one after the other.
fn in_turn(commands: &[&str]) -> World {
    let replies = commands.iter().map(|it| implement(&[format!("RUN {it}")]));
    let world = scripted(project(), replies);
    configure(&world, "");
    world
}

#[test]
fn a_check_never_meets_the_build_of_other_files() {
    let world = in_turn(&["echo x >b.txt", "echo broken >a.txt"]);
    // The guard would keep a build that was left in place.
    let setup = "test -d build || { mkdir build; cat *.txt >build/all; }";
    let check = "! grep broken build/all";

    coordinate_incompletely(
        &world,
        &["--runner", "far", "--setup", setup, "--check", check],
    );

    assert_eq!(world.repo.read("b.txt"), "x\n");
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_set_up_that_reads_no_code_runs_once_in_a_pod_that_is_reused() {
    for confinement in ["sandbox = false", "sandbox = true"] {
        let world = in_turn(&[
            "cat deps >b.txt",
            "echo more >>a.txt; cat deps >c.txt",
            "cat deps >d.txt",
        ]);
        configure(&world, confinement);

        coordinate(
            &world,
            &[
                "--runner",
                "far",
                "--setup",
                "echo $RANDOM$RANDOM >deps",
                "--check",
                "",
            ],
        );

        assert_eq!(world.repo.read("c.txt"), world.repo.read("b.txt"));
        assert_eq!(world.repo.read("d.txt"), world.repo.read("b.txt"));
    }
}

#[test]
fn a_worker_gets_none_of_the_last_ones_ignored_files() {
    let world = in_turn(&[
        "echo tampered >deps; touch build b.txt",
        "cat deps >c.txt; test ! -e build || echo inherited >>c.txt",
    ]);

    coordinate(
        &world,
        &[
            "--runner",
            "far",
            "--setup",
            "echo sound >deps",
            "--check",
            "",
        ],
    );

    assert_eq!(world.repo.read("c.txt"), "sound\n");
    assert_eq!(servers(&world).len(), 1);
}

#[test]
fn a_finished_agents_processes_end_while_the_run_goes_on() {
    for phase in ["implementation", "verification"] {
        let sleep = unique_seconds();
        let command = format!("sleep {sleep} >/dev/null 2>&1 & echo begun");
        let world = World::new(project(), move |request| {
            match (is_worker(request), request.step()) {
                (false, 0) => Reply::tool("Task", task("Go.", json!({ "phase": phase }))),
                (true, 0) => shell(&command),
                (true, _) => {
                    eventually("the process runs", || is_running(&sleep));
                    Reply::say("Done.")
                }
                (false, _) => {
                    eventually("the process ends", || !is_running(&sleep));
                    Reply::say("It has ended.")
                }
            }
        });
        configure(&world, "");

        let ran = coordinate(&world, &["--runner", "far", "--check", ""]);

        assert_has!(ran.stdout, "It has ended.");
    }
}

#[test]
fn verifiers_see_none_of_each_others_changes_and_neither_does_the_user() {
    let (spoilt, has_spoilt) = Gate::pair();
    let (looked, has_looked) = Gate::pair();
    let world = World::new(project(), move |request| {
        let is_spoiler = task_of(request).contains("Spoil");
        match (is_worker(request), request.step()) {
            (false, 0) => {
                let verifier = |prompt| task(prompt, json!({ "phase": "verification" }));
                calls("Task", ["Spoil", "Look"].map(verifier))
            }
            (true, 0) if is_spoiler => shell("sh spoil.sh; echo first $WHERE $(cat a.txt)"),
            (true, _) if is_spoiler => {
                spoilt.open();
                has_looked.wait();
                repeat_results(request)
            }
            (true, 0) => {
                has_spoilt.wait();
                shell("echo second $WHERE $(cat a.txt)")
            }
            _ => {
                looked.open();
                repeat_results(request)
            }
        }
    });
    world.repo.write("spoil.sh", "echo spoilt >a.txt");
    configure(&world, "");

    let ran = coordinate(&world, &["--runner", "far", "--check", ""]);

    assert_has!(ran.stdout, "first far spoilt", "second far alpha");
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
}
