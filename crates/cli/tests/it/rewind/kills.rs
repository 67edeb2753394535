//! Whatever is killed, the files and the history agree when the conversation is next opened.

use std::{fs, process::Stdio};

use consort_testkit::{Reply, Repo};

use super::{after_adding, go_on, prompts};
use crate::{
    assert_has,
    world::{Ran, World, eventually, shell},
};

const SEED: u64 = 20;
const STEPS: usize = 16;
/// A rewind stores its intent, the fork that keeps the talk, and the cut.
const RECORDS_OF_REWIND: u32 = 3;
const RECORDS_OF_TURN: u32 = 14;

/// Runs the binary, which kills itself once the latest conversation has `records` more.
fn run_killed(world: &World, args: &[&str], records: u32) -> Ran {
    let sql = "SELECT max(position) + 1 FROM records WHERE conversation =
               (SELECT key FROM conversations WHERE status != '' ORDER BY updated_ms DESC LIMIT 1)";
    let stored: u32 = world
        .journal()
        .query_row(sql, [], |row| row.get(0))
        .unwrap();
    let mut command = world.command(args);
    command.env("CONSORT_CRASH_AT_RECORD", (stored + records).to_string());
    command.output().unwrap().into()
}

/// Takes a turn that changes nothing, and checks that the files have just what the prompts before it added.
#[track_caller]
fn assert_agreement(world: &World, story: &str) -> Vec<String> {
    go_on(world, &["-c"], "Look.");
    let prompts = prompts(world);
    let mut added: Vec<_> = prompts
        .iter()
        .filter_map(|prompt| prompt.strip_prefix("Add "))
        .collect();
    let listed = world.repo.read("all.txt");
    assert_eq!(Vec::from_iter(listed.lines()), added, "{story}");

    let mut files = Vec::new();
    for entry in fs::read_dir(world.repo.path()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        files.push(name.trim_end_matches(".txt").to_owned());
    }
    files.sort();
    added.push("all");
    added.sort_unstable();
    assert_eq!(files, added, "{story}");
    prompts
}

#[test]
fn a_rewind_that_is_killed_is_given_up_before_its_first_write_and_finished_after_it() {
    for records in 1..=RECORDS_OF_REWIND {
        let world = after_adding(&["one", "two"]);

        assert_eq!(run_killed(&world, &["rewind"], records).status, None);

        let prompts = assert_agreement(&world, &format!("record {records}"));
        let is_given_up = records == 1;
        assert_eq!(prompts.contains(&"Add two".to_owned()), is_given_up);
        assert_eq!(world.last_request().contains("Add two"), is_given_up);
        let listed = world.run(&["history", "--json"]).json();
        assert_eq!(listed.as_array().unwrap().len() == 1, is_given_up);
    }
}

#[test]
fn the_same_command_finishes_a_killed_rewind_and_goes_no_further() {
    let world = after_adding(&["one", "two"]);
    assert_eq!(run_killed(&world, &["rewind"], 2).status, None);

    assert_has!(world.run(&["rewind"]).succeeded().stdout, "before: Add two");

    assert_eq!(assert_agreement(&world, ""), ["Add one", "Look."]);
}

#[test]
fn a_rewind_that_is_killed_among_its_writes_is_finished() {
    let replies = [
        Reply::say("Hello."),
        shell("mkdir a; cd a; seq 400 | xargs touch"),
        Reply::say("Made."),
        shell("mkdir b; cd b; seq 400 | xargs touch"),
    ];
    let world = World::with_replies(Repo::plain(&[("keep.txt", "")]), replies);
    world.ask("Hello.");
    go_on(&world, &["-c"], "Make a.");
    go_on(&world, &["-c"], "Make b.");

    let mut rewind = world.command(&["rewind", "2", "--overwrite"]);
    let mut rewind = rewind.stdout(Stdio::null()).spawn().unwrap();
    eventually("a file goes", || {
        !world.repo.exists("a/1") || !world.repo.exists("b/99")
    });
    rewind.kill().unwrap();
    rewind.wait().unwrap();

    go_on(&world, &["-c"], "Look.");
    assert_eq!(prompts(&world), ["Hello.", "Look."]);
    assert_eq!(fs::read_dir(world.repo.path()).unwrap().count(), 1);
    world.run(&["redo"]).succeeded();
    for folder in ["a", "b"] {
        let files = fs::read_dir(world.repo.path().join(folder)).unwrap();
        assert_eq!(files.count(), 400);
    }
}

#[test]
fn an_undo_after_a_killed_redo_never_says_that_there_is_nothing_to_undo() {
    let make = shell("mkdir a; cd a; seq 1500 | xargs touch");
    let world = World::with_replies(Repo::plain(&[("keep.txt", "")]), [make]);
    world.ask("Make a.");
    world.run(&["undo", "--overwrite"]).succeeded();
    let mut redo = world.command(&["redo"]);
    let mut redo = redo.stdout(Stdio::null()).spawn().unwrap();
    eventually("the folder is back", || world.repo.exists("a"));
    redo.kill().unwrap();
    redo.wait().unwrap();

    let undo = world.run(&["undo", "--overwrite"]);

    // The redo may have ended before the kill.
    if world.repo.exists("a") {
        assert_has!(undo.stderr, "cut short", "consort redo");
    } else {
        undo.succeeded();
    }
}

#[test]
fn random_turns_rewinds_forks_and_kills_leave_files_and_history_agreeing() {
    let mut random = fastrand::Rng::with_seed(SEED);
    let world = after_adding(&["first"]);
    let mut history = assert_agreement(&world, "");
    let mut story = String::new();
    // Each kind of step comes up whatever the seed.
    let mut kinds: Vec<_> = (0..STEPS).map(|step| step % 8).collect();
    random.shuffle(&mut kinds);

    for (step, kind) in kinds.into_iter().enumerate() {
        let prompt = format!("Add n{step}");
        let turns = random.usize(1..history.len().min(6));
        // After a kill undo cannot tell a command's changes from the user's, and would ask.
        let rewind = ["rewind", &turns.to_string(), "--overwrite"];
        match kind {
            0 | 1 => {
                story += &format!("{prompt}; ");
                go_on(&world, &["-c"], &prompt);
            }
            2 => {
                story += &format!("fork and {prompt}; ");
                go_on(&world, &["--fork"], &prompt);
            }
            3 | 4 => {
                let records = random.u32(1..=RECORDS_OF_TURN);
                story += &format!("{prompt} killed at {records}; ");
                run_killed(&world, &["-p", "-c", &prompt], records);
                world.run(&["-p", "-c"]).succeeded();
            }
            5 => {
                story += &format!("rewind {turns}; ");
                world.run(&rewind).succeeded();
            }
            _ => {
                let records = random.u32(1..=RECORDS_OF_REWIND);
                story += &format!("rewind {turns} killed at {records}; ");
                assert_eq!(run_killed(&world, &rewind, records).status, None);
            }
        }
        let before = std::mem::replace(&mut history, assert_agreement(&world, &story));
        if kind == 5 {
            let kept = &history[..history.len() - 1];
            assert_eq!(kept, &before[..before.len() - turns], "{story}");
        }
    }
}
