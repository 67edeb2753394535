//! A damaged journal or undo store, and a store on a file system that other machines may share.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use consort_testkit::Reply;
use serde_json::json;

use crate::{
    assert_has,
    world::{Gate, Ran, World, one_file, task_of, write},
};

const PAGE: usize = 4096;

/// A model that writes the file that its prompt names.
fn writing_world() -> World {
    World::new(one_file(), |request| {
        let path = task_of(request).trim().to_owned();
        let is_written = request
            .tool_results()
            .iter()
            .any(|it| it.text.contains(&path));
        if is_written {
            Reply::say("Done.")
        } else {
            write(&path, "new\n")
        }
    })
}

fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        let path = entry.path();
        if entry.file_name() == name {
            Some(path)
        } else if path.to_string_lossy().contains(".damaged-") {
            None
        } else {
            find(&path, name)
        }
    })
}

fn store(world: &World, name: &str) -> PathBuf {
    find(&world.consort_home(), name).unwrap()
}

fn beside(database: &Path, suffix: &str) -> PathBuf {
    format!("{}{suffix}", database.display()).into()
}

/// Moves the write-ahead log into the database, as some weeks of use do.
fn checkpoint(database: &Path) {
    let connection = rusqlite::Connection::open(database).unwrap();
    connection
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
}

fn rewrite(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Zeroes the page at which a table or an index begins.
fn destroy(database: &Path, table: &str) {
    let sql = "SELECT rootpage FROM sqlite_schema WHERE name = ?";
    let connection = rusqlite::Connection::open(database).unwrap();
    let page: u32 = connection
        .query_row(sql, [table], |row| row.get(0))
        .unwrap();
    connection
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    drop(connection);
    let file = File::options().write(true).open(database).unwrap();
    file.write_all_at(&[0; PAGE], u64::from(page - 1) * PAGE as u64)
        .unwrap();
}

#[test]
fn a_damaged_store_is_set_aside_and_work_goes_on() {
    type Harm = fn(&mut Vec<u8>);
    let harms: [(&str, Harm); 6] = [
        ("", |bytes| bytes.truncate(bytes.len() / 2)),
        ("", |bytes| bytes.clear()),
        ("", |bytes| bytes.fill(0)),
        ("", |bytes| bytes[PAGE..].fill(0xa5)),
        ("-wal", |bytes| bytes.fill(0xa5)),
        ("-wal", |bytes| bytes.truncate(bytes.len() / 2)),
    ];
    for name in ["journal.db", "undo.db"] {
        for (suffix, harm) in harms {
            let world = writing_world();
            world.ask("b.txt");
            let database = store(&world, name);
            if suffix.is_empty() {
                checkpoint(&database);
            }
            rewrite(&beside(&database, suffix), harm);
            let damaged = fs::read(beside(&database, suffix)).unwrap();

            let ran = world.ask("c.txt");

            let aside = beside(&database, ".damaged-1");
            assert_has!(ran.stderr, "was damaged", aside.to_str().unwrap());
            assert_eq!(
                fs::read(beside(&aside.join(name), suffix)).unwrap(),
                damaged
            );
            assert_eq!(world.repo.read("c.txt"), "new\n");
            world.run(&["undo"]).succeeded();
            assert!(!world.repo.exists("c.txt"));
            assert!(world.repo.exists("b.txt"));
            assert!(
                !world
                    .run(&["-p", "-c", "d.txt"])
                    .succeeded()
                    .stderr
                    .contains("damaged")
            );
        }
    }
}

#[test]
fn what_was_recovered_can_be_continued_and_undone() {
    let world = writing_world();
    world.ask("b.txt");
    for name in ["journal.db", "undo.db"] {
        let database = store(&world, name);
        checkpoint(&database);
        rewrite(&database, |bytes| bytes[..PAGE].fill(0));
    }

    let listed = world.run(&["history", "--json"]).succeeded();
    let undone = world.run(&["undo"]).succeeded();
    world.run(&["-p", "-c", "c.txt"]).succeeded();

    assert_has!(listed.stderr, "journal was damaged", "can be continued: 1");
    assert_eq!(listed.json()[0]["status"], "completed");
    assert_has!(undone.stderr, "undo store was damaged");
    assert!(!world.repo.exists("b.txt"));
    assert!(world.last_request().contains("b.txt"));
}

#[test]
fn a_conversation_or_a_turn_that_lost_a_part_is_not_used() {
    let world = writing_world();
    world.ask("b.txt");
    destroy(&store(&world, "journal.db"), "blobs");
    destroy(&store(&world, "undo.db"), "steps");

    let continued = world.run(&["-p", "-c", "c.txt"]);
    let undone = world.run(&["undo"]).exited(1);

    assert_ne!(continued.status, Some(0));
    assert_has!(continued.stderr, "set it aside", "cannot be continued");
    assert_has!(undone.stderr, "Turns still on record: 0", "nothing to undo");
    assert!(world.repo.exists("b.txt"));
}

#[test]
fn damage_deep_in_a_large_journal_is_met_in_mid_turn_and_work_goes_on() {
    let world = writing_world();
    world.ask("b.txt");
    let padding = "INSERT INTO blobs VALUES (0, printf('%.*c', 2000000, 'x'))";
    world.journal().execute(padding, []).unwrap();
    destroy(&store(&world, "journal.db"), "charges");

    let ran = world.ask("c.txt");

    assert_has!(ran.stderr, "journal was damaged");
    world.run(&["-p", "-c", "d.txt"]).succeeded();
    assert!(world.last_request().contains("c.txt"));
}

#[test]
fn doctor_reads_both_stores_whole() {
    for (name, index, row) in [
        ("journal.db", "conversations_by_project", "journal"),
        ("undo.db", "steps_by_turn", "undo"),
    ] {
        let world = writing_world();
        world.ask("b.txt");
        destroy(&store(&world, name), index);
        let verdict = || {
            let ran = world.run(&["doctor"]);
            let mut lines = ran.stdout.lines();
            lines
                .find(|line| line.split_whitespace().nth(1) == Some(row))
                .unwrap()
                .to_owned()
        };

        assert_has!(verdict(), "PROBLEM", "was damaged");
        assert!(verdict().starts_with("ok"));
    }
}

#[test]
fn consorts_that_start_together_recover_once_and_lose_no_new_conversation() {
    let world = writing_world();
    world.ask("b.txt");
    for name in ["journal.db", "undo.db"] {
        let database = store(&world, name);
        checkpoint(&database);
        rewrite(&database, |bytes| bytes.fill(0xa5));
    }

    let children = ["1.txt", "2.txt", "3.txt", "4.txt"].map(|path| {
        let mut command = world.command(&["-p", path]);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    });
    let said = children.map(|child| {
        Ran::from(child.wait_with_output().unwrap())
            .succeeded()
            .stderr
    });

    assert_eq!(said.concat().matches("was damaged").count(), 2, "{said:?}");
    let history = world.run(&["history", "--json"]).json();
    assert_eq!(history.as_array().unwrap().len(), 4);
}

#[test]
fn a_running_consort_changes_over_when_another_recovers_the_journal() {
    let (gate, held) = Gate::pair();
    let world = World::new(one_file(), move |request| {
        if task_of(request).contains("Wait") {
            held.wait();
        }
        Reply::say("The answer is 42.")
    });
    let mut live = world.attend(&["Wait."]);
    live.expect(json!({ "type": "start" }));
    crate::world::eventually("the model is asked", || {
        !world.provider.requests().is_empty()
    });
    destroy(&store(&world, "journal.db"), "conversations_by_project");

    assert_has!(world.run(&["doctor"]).stdout, "was damaged");
    gate.open();
    live.finish(0);

    world.run(&["-p", "-c", "Again."]).succeeded();
    assert!(world.last_request().contains("The answer is 42."));
}

/// ramfs stands in for NFS, as it is not among the file systems that are known to be local.
#[test]
#[cfg(target_os = "linux")]
fn no_write_ahead_log_is_used_on_a_file_system_that_may_be_shared() {
    let world = writing_world();
    world.ask("b.txt");
    let script = r#"set -e; cd "$HOME"; mv consort before; mkdir consort; mount -t ramfs none consort
        cp -a before/. consort; (cd "$OLDPWD"; "$@"); cp -a consort after"#;
    let launcher = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
    ];

    let output = world
        .command_under(&launcher, &["-p", "-c", "c.txt"])
        .output();

    Ran::from(output.unwrap()).succeeded();
    assert!(world.last_request().contains("b.txt"));
    for name in ["journal.db", "undo.db"] {
        let database = find(&world.home().join("after"), name).unwrap();
        assert!(!beside(&database, "-wal").exists(), "{name}");
        let connection = rusqlite::Connection::open(database).unwrap();
        let mode =
            connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0));
        assert_eq!(mode.unwrap(), "delete");
    }
}
