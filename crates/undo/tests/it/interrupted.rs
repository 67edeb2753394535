//! Processes that end at a bad moment.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use consort_undo::{Direction, OnOverlap, Store};
use rustix::process::{Signal, getpid, kill_process};

use crate::project::{Project, both_sizes, settings};

/// The project of a test that is running again as its own child, in order to be killed.
fn store_of_parent() -> Option<(Store, std::path::PathBuf)> {
    let settings = settings(Path::new(&std::env::var_os("UNDO_TEST_BASE")?));
    Some((Store::new(settings.clone()), settings.root))
}

fn child(project: &Project) -> std::process::Child {
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("UNDO_TEST_BASE", &project.base)
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

#[test]
fn damage_by_a_killed_process_is_undone_with_its_doubts_told() {
    if let Some((store, root)) = store_of_parent() {
        let turn = store.turn("killed", "killed");
        turn.edit("edited", Some(b"1\n"), Some(b"new")).unwrap();
        std::fs::write(root.join("edited"), "new").unwrap();
        let _watch = turn.before_command().unwrap();
        std::fs::remove_file(root.join("removed")).unwrap();
        std::fs::write(root.join("changed"), "new").unwrap();
        kill_process(getpid(), Signal::KILL).unwrap();
    }
    let project = Project::new("echo 1 > edited; echo 2 > removed; echo 3 > changed");
    let before = project.tree();
    assert_eq!(child(&project).wait().unwrap().signal(), Some(9));
    project.edit(&project.turn("later"), "changed", "newer");
    assert_eq!(project.undo().label, "later");

    let plan = project.plan();
    assert_eq!(
        plan.files
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
        ["restore edited", "create removed"]
    );
    assert!(plan.notes[0].starts_with("removed: consort was stopped"));
    assert!(
        plan.overlaps[0]
            .text
            .starts_with("changed: consort was stopped")
    );
    project.store.apply(plan, OnOverlap::Overwrite).unwrap();
    assert_eq!(project.tree(), before);
    assert!(project.has_nothing_to_undo());
}

#[test]
fn an_undo_that_is_killed_can_be_run_again() {
    if let Some((store, _)) = store_of_parent() {
        store
            .apply(
                store.plan(Direction::Undo).unwrap().unwrap(),
                OnOverlap::Overwrite,
            )
            .unwrap();
        return;
    }
    let project = Project::new(
        "for i in $(seq 1000 1999); do echo $i > f$i; done; echo old > a; echo file > z",
    );
    project.edit(&project.turn("earlier"), "kept", "kept");
    let before = project.tree();
    project.run(&project.turn("1"), "rm f* z; mkdir z; echo agent > a");
    project.sh("echo user > a");
    let after = project.tree();

    let mut undoing = child(&project);
    while !project.has("f1001") && undoing.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    undoing.kill().unwrap();
    undoing.wait().unwrap();
    // On a busy machine the child may have got to the end.
    if project.plan().label == "1" {
        assert!(project.plan().notes[0].contains("cut short"));
        project.undo();
    }
    assert_eq!(project.tree(), before);
    project.redo();
    assert_eq!(project.tree(), after);
}

#[test]
fn a_watch_that_is_dropped_or_forgotten_still_covers_its_command() {
    for end in [drop, std::mem::forget] {
        both_sizes("echo a > a; echo b > b", |mut project| {
            let before = project.tree();
            let watch = project.turn("1").before_command().unwrap();
            project.sh("rm a; echo damaged > b");
            end(watch);
            project.restart();
            project.undo();
            assert_eq!(project.tree(), before);
            assert!(project.has_nothing_to_undo());
        });
    }
}

#[test]
fn a_resumed_turn_is_undone_as_one() {
    let mut project = Project::new("echo a > a");
    let before = project.tree();
    project.edit(&project.turn("1"), "b", "b");
    project.restart();
    project.run(&project.turn("1"), "rm a");
    project.undo();
    assert_eq!(project.tree(), before);
}

#[test]
fn a_failure_part_way_puts_every_file_back() {
    let project = Project::new("echo a > a; mkdir z; echo b > z/b");
    let before = project.tree();
    project.run(
        &project.turn("1"),
        "rm a; echo changed > z/b; echo new > new",
    );
    // Both places where the replacement could get its name are taken.
    let draft = consort_disk::draft_name(&project.root.join("z/b"));
    project.sh(&format!("mkdir -p z/{draft} ../store/drafts/{draft}"));
    let after = project.tree();
    let error = project
        .store
        .apply(project.plan(), OnOverlap::Refuse)
        .unwrap_err();
    assert!(error.to_string().contains("z/b"), "{error}");
    assert_eq!(project.tree(), after);
    project.sh(&format!("rmdir z/{draft}"));
    project.undo();
    assert_eq!(project.tree(), before);
}
