//! `--worktree`: the lead works in a copy, and its edits land through the gate.

use consort_testkit::Reply;
use serde_json::json;

use super::{change_of, implement, one_file_in_git, scripted, unmerged};
use crate::{
    assert_has,
    world::{Gate, World, one_file, shell, task_of, write},
};

const NO_BAD: &str = "! grep -r --include=*.txt bad .";
const FLAGS: [&str; 6] = [
    "--worktree",
    "--check",
    NO_BAD,
    "--output-format",
    "json",
    "-p",
];

#[test]
fn edits_stay_in_the_copy_until_they_pass_and_are_then_undone_as_one_turn() {
    let (has_edited, edited) = Gate::pair();
    let (may_end, ending) = Gate::pair();
    let world = World::new(one_file_in_git(), move |request| match request.step() {
        0 => shell("cat a.txt > b.txt; echo bad > c.txt"),
        1 => {
            has_edited.open();
            ending.wait();
            Reply::say("Done.")
        }
        2 => shell("echo good > c.txt"),
        _ => Reply::say("Mended."),
    });
    world.repo.write("a.txt", "uncommitted\n");

    let finish = std::thread::scope(|scope| {
        let running = scope.spawn(|| world.run(&[&FLAGS[..], &["Go."]].concat()));
        edited.wait();
        assert!(!world.repo.path().join("b.txt").exists());
        world.repo.write("mine.txt", "saved meanwhile\n");
        may_end.open();
        running.join().unwrap().succeeded().json()
    });

    assert!(world.sent("Your edits were not merged"));
    assert_eq!(change_of(&finish, "b.txt")["state"], "merged");
    assert_eq!(world.repo.read("b.txt"), "uncommitted\n");
    assert_eq!(world.repo.read("c.txt"), "good\n");
    assert_eq!(unmerged(&world), [""; 0]);

    assert_has!(world.run(&["undo"]).succeeded().stdout, "Undid: Go.");
    assert!(!world.repo.path().join("b.txt").exists());
    assert_eq!(world.repo.read("mine.txt"), "saved meanwhile\n");
    assert_eq!(world.repo.read("a.txt"), "uncommitted\n");
}

#[test]
fn edits_that_fail_are_kept_and_a_continued_conversation_takes_them_up() {
    let world = World::new(one_file_in_git(), |request| match request.step() {
        0 => write("b.txt", "bad\n"),
        _ if task_of(request) == "Mend it." && request.last_results().is_empty() => {
            shell("sed -i s/bad/good/ b.txt; cat a.txt >> b.txt")
        }
        _ => Reply::say("Done."),
    });

    world.run(&[&FLAGS[..], &["Go."]].concat()).exited(4);
    assert!(!world.repo.path().join("b.txt").exists());
    assert_eq!(unmerged(&world).len(), 1);

    world.repo.write("a.txt", "newer\n");
    world.run(&["-c", "-p", "Mend it."]).succeeded();
    assert_eq!(world.repo.read("b.txt"), "good\nnewer\n");
    assert_eq!(unmerged(&world), [""; 0]);
}

#[test]
fn rewound_edits_are_set_aside_and_do_not_land_with_the_next_turn() {
    let world = World::new(one_file_in_git(), |request| {
        match (task_of(request).as_str(), request.last_results().len()) {
            ("Spoil it.", 0) if !request.user_texts().concat().contains("not merged") => {
                write("b.txt", "bad\n")
            }
            ("Add c.", 0) => write("c.txt", "good\n"),
            _ => Reply::say("Done."),
        }
    });
    world.run(&[&FLAGS[..], &["Wait."]].concat()).succeeded();
    world.run(&["-c", "-p", "Spoil it."]).exited(4);

    let ran = world.run(&["rewind"]).succeeded();
    world.run(&["-c", "-p", "Add c."]).succeeded();

    assert_has!(ran.stdout, "unmerged edits are set aside");
    assert_eq!(world.repo.read("c.txt"), "good\n");
    assert!(!world.repo.path().join("b.txt").exists());
    assert_eq!(unmerged(&world).len(), 1);
}

#[test]
fn the_user_is_told_of_stand_ins_outside_the_sandbox() {
    let command = json!({ "command": "echo deployed", "unsandboxed": true });
    let replies = [Reply::tool("run_terminal_command", command)];
    let world = World::with_replies(one_file_in_git(), replies);
    world.repo.write(".env", "PASSWORD=hunter2-9f8e7d6c5b4a\n");

    let allow = ["--allow", "Bash(echo *)"];
    let ran = world.run(&[&allow[..], &FLAGS, &["Go."]].concat());

    assert_has!(ran.stderr, "the secrets in .env are stand-ins");
    assert!(!ran.stderr.contains("never merged"), "{}", ran.stderr);
}

#[test]
fn the_user_is_told_of_edits_that_never_land() {
    let command = "name=env.new; echo TOKEN=9f8e7d6c5b4a3 > .$name";
    let world = World::with_replies(one_file_in_git(), [shell(command)]);

    let ran = world.run(&[&FLAGS[..], &["Go."]].concat());

    assert_has!(ran.stderr, "The edits to .env.new stay in");
    assert!(!world.repo.path().join(".env.new").exists());
}

#[test]
fn workers_land_in_the_users_files_and_the_leads_copy_follows() {
    let replies = [
        implement(&["RUN echo beta > b.txt"]),
        crate::world::read(&["b.txt"]),
    ];
    let world = scripted(one_file_in_git(), replies);

    let flags = [&["--mode", "coordinator"], &FLAGS[..], &["Go."]].concat();
    let finish = world.run(&flags).succeeded().json();

    assert_eq!(world.repo.read("b.txt"), "beta\n");
    assert_has!(finish.to_string(), "beta");
}

#[test]
fn it_needs_git() {
    let world = World::with_replies(one_file(), []);
    let ran = world.run(&["--worktree", "-p", "Go."]).exited(2);
    assert_has!(ran.stderr, "Cannot use --worktree", "git repository");
    assert!(world.provider.requests().is_empty());
}
