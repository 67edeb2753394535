//! Folders that a turn covers besides the project.

use std::path::PathBuf;

use consort_undo::Turn;

use crate::project::{COMMIT, Project, both_sizes};

fn with_library() -> String {
    format!("echo a > a; mkdir ../lib; cd ../lib; echo one > one; seq 99999 > long; {COMMIT}")
}

fn turn_with(project: &Project, key: &str, folder: &str) -> Turn {
    let folder = project.root.join(folder).canonicalize().unwrap();
    project.turn(key).covering(vec![folder])
}

#[test]
fn one_undo_takes_back_commands_and_edits_in_the_project_and_the_added_folder() {
    both_sizes(&with_library(), |mut project| {
        let long = project.read("../lib/long");
        let turn = turn_with(&project, "1", "../lib");
        let changed = project.run(&turn, "echo b >> a; echo two >> ../lib/one; rm ../lib/long");
        project.edit(&turn, project.base.join("lib/one"), "three\n");
        project.run(&turn, "echo four >> ../lib/one; echo new > ../lib/new");
        let in_base = |name| project.base.join(name);
        assert_eq!(changed, ["lib/long", "lib/one", "project/a"].map(in_base));
        assert_eq!(turn.changes().unwrap().len(), 4);

        project.restart();
        project.undo();
        assert_eq!(project.read("a"), "a\n");
        assert_eq!(project.read("../lib/one"), "one\n");
        assert_eq!(project.read("../lib/long"), long);
        assert!(!project.has("../lib/new"));
        assert!(project.has_nothing_to_undo());

        project.redo();
        assert_eq!(project.read("../lib/one"), "three\nfour\n");
        assert!(!project.has("../lib/long"));
    });
}

#[test]
fn the_users_edits_there_stay_and_a_commit_is_asked_about() {
    let project = Project::new(&with_library());
    let turn = turn_with(&project, "1", "../lib");
    project.run(&turn, "echo two > ../lib/two");
    project.sh("echo mine > ../lib/one");
    project.run(&turn, "echo three > ../lib/three");
    project.sh("cd ../lib; git add three; git commit -qm three");

    let plan = project.plan();
    let in_library = |name| project.base.join("lib").join(name);
    let safe: Vec<PathBuf> = plan.files.into_iter().map(|file| file.path).collect();
    assert_eq!(safe, [in_library("two")]);
    let asked: Vec<PathBuf> = plan.overlaps.into_iter().map(|it| it.path).collect();
    assert_eq!(asked, [in_library("three")]);
}

#[test]
fn an_edit_and_an_undo_beside_a_running_command_are_not_its_work() {
    let project = Project::new(&with_library());
    let job = turn_with(&project, "1", "../lib").before_command().unwrap();
    job.detach().unwrap();
    let turn = turn_with(&project, "2", "../lib");
    project.edit(&turn, project.base.join("lib/one"), "edited\n");

    assert_eq!(project.undo().label, "2");
    assert_eq!(job.finish().unwrap(), [""; 0].map(PathBuf::from));
    assert_eq!(project.read("../lib/one"), "one\n");
    assert!(project.has_nothing_to_undo());
}

#[test]
fn another_handle_records_what_an_unfinished_command_did_there() {
    let mut project = Project::new(&with_library());
    let watch = turn_with(&project, "1", "../lib").before_command().unwrap();
    project.sh("rm ../lib/one");

    project.restart();
    project.undo();
    assert_eq!(project.read("../lib/one"), "one\n");
    drop(watch);
}

#[test]
fn a_folder_around_the_project_is_covered_without_counting_the_project_twice() {
    let project = Project::new("echo a > a; echo top > ../top");
    let project = project.with(|settings| settings.env.retain(|(name, _)| name != "HOME"));
    let turn = turn_with(&project, "1", "..");
    project.run(&turn, "echo b >> a; echo more >> ../top");

    assert_eq!(project.undo().files.len(), 2);
    assert_eq!(project.read("a"), "a\n");
    assert_eq!(project.read("../top"), "top\n");
}

#[test]
fn what_has_no_copy_there_is_unrecoverable() {
    let project = Project::new(&format!("{}; mkdir ../home", with_library()));
    let project = project.with(|settings| settings.max_file_bytes = 1_000);
    let folders = ["home", "lib"].map(|name| project.base.join(name));
    let turn = project.turn("1").covering(folders.into());

    let expected = ["home", "lib/long"].map(|name| project.base.join(name));
    assert_eq!(turn.before_command().unwrap().unrecoverable(), expected);
    assert_eq!(turn.unrecoverable().unwrap(), expected);
}

#[test]
fn a_single_file_outside_the_project_is_undone_once_however_many_commands_saw_it_change() {
    let project = Project::new("echo pinned > ../lock");
    let lock = project.base.join("lock");
    let turn = project.turn("1");
    let watch = || {
        let mut watch = turn.before_command().unwrap();
        watch.cover_file(&lock);
        watch
    };
    let job = watch();
    job.detach().unwrap();
    for version in ["one", "two"] {
        let command = watch();
        project.sh(&format!("echo {version} > ../lock"));
        assert_eq!(command.finish().unwrap(), [lock.as_path()]);
    }
    drop(job);

    project.undo();
    assert_eq!(project.read("../lock"), "pinned\n");
    project.redo();
    assert_eq!(project.read("../lock"), "two\n");

    // The user may have made a change that only a job saw.
    let job = watch();
    job.detach().unwrap();
    project.sh("echo mine > ../lock");
    drop(job);
    assert_eq!(project.questions().len(), 1);
}
