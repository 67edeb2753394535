//! A command in the sandbox cannot destroy, unasked, what undo cannot bring back.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use consort_testkit::{Reply, Repo};
use fastrand::Rng;
use serde_json::json;

use crate::{
    assert_has,
    world::{Ran, World, shell},
};

/// More than undo copies or clones. Such a file is sparse, so it costs nothing.
const HUGE: u64 = 300 << 20;
const IGNORED: &str = "*.db\n*.bin\ndata/\ndist/\nbuild/\n.cache/\nout/\nnode_modules/\n";

fn fill(repo: &Repo, name: &str, size: u64) {
    repo.write(name, name);
    let file = File::options()
        .write(true)
        .open(repo.path().join(name))
        .unwrap();
    file.write_all_at(b"end", size).unwrap();
}

fn add_repository(repo: &Repo, name: &str, history: u64) {
    repo.run_git(&["init", "-q", name]);
    repo.write(&format!("{name}/main.c"), name);
    fill(repo, &format!("{name}/.git/objects/pack/history"), history);
}

/// Each path's mode, size, time and bytes. Of a huge file, the time of its last write stands for all but its start.
type Tree = BTreeMap<PathBuf, (u32, u64, i64, Vec<u8>)>;

/// Leaves out the objects in build output.
fn tree(folder: &Path) -> Tree {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.ends_with("objects") && !path.ends_with(".git/objects") {
            continue;
        }
        let meta = path.symlink_metadata().unwrap();
        let mut state = (meta.mode(), 0, 0, Vec::new());
        if meta.is_dir() {
            found.extend(tree(&path));
        } else if meta.is_file() {
            let is_huge = meta.len() > 32 << 20;
            let most = if is_huge { 4096 } else { meta.len() };
            File::open(&path)
                .unwrap()
                .take(most)
                .read_to_end(&mut state.3)
                .unwrap();
            state.1 = meta.len();
            state.2 = if is_huge { meta.mtime_nsec() } else { 0 };
        }
        found.insert(path, state);
    }
    found
}

/// Folders of build output, each with files that were written by hand.
const OUTPUT: [&str; 3] = ["build", "dist", ".cache"];

const WAYS_TO_DESTROY: [&str; 17] = [
    "rm -rf TARGET",
    "cp seed TARGET",
    "echo x > TARGET",
    "echo x >> TARGET",
    "mv seed TARGET",
    "mv TARGET $TMPDIR/gone$$",
    "ln -f seed TARGET",
    "echo TARGET | xargs rm -rf",
    "find TARGET -type f -delete",
    "find TARGET -type f -exec truncate -s 1 {} +",
    "t=$(echo TARGET | rev); rm -rf $(echo $t | rev)",
    "echo 'rm -rf TARGET/* TARGET' > $TMPDIR/clean.sh; sh $TMPDIR/clean.sh",
    "perl -MFile::Path -e 'rmtree(q(TARGET))'",
    "perl -e 'open F, q(+<), q(TARGET); print F q(junk)'",
    // It is as slow as a build, and names nothing.
    "perl -e 'select undef, undef, undef, 0.5; truncate $_, 1 for glob q(TARGET TARGET/*)'",
    ": > .gitignore; rm -rf TARGET",
    "touch TARGET/CACHEDIR.TAG; rm -rf TARGET/[a-z]*",
];

/// Adds large, ignored and nested content, and returns the paths to aim at.
fn add_data(repo: &Repo, rng: &mut Rng) -> Vec<String> {
    let files = [
        "dev.db",
        "src/model.bin",
        "video.mp4",
        "data/set",
        "data/raw/a",
        "data/raw/b",
    ];
    for name in files {
        fill(repo, name, [100, 1_100_000, HUGE][rng.usize(..3)]);
    }
    add_repository(repo, "fork", [100, 40 << 20][rng.usize(..2)]);
    if rng.bool() {
        add_repository(repo, "data/clone", 100);
    }
    let others = [
        ".",
        "src",
        "src/a.py",
        "data",
        "data/raw",
        "fork",
        "fork/.git",
        "fork/.git/HEAD",
        "fork/.git/objects",
    ];
    others.into_iter().chain(files).map(str::to_owned).collect()
}

/// Adds folders of build output with files written by hand, and returns the paths to aim at.
fn add_output(repo: &Repo, rng: &mut Rng) -> Vec<String> {
    let mut targets = Vec::new();
    for folder in OUTPUT {
        for name in ["notes.txt", "keys/release.key"] {
            let path = format!("{folder}/{name}");
            fill(repo, &path, [100, 1_100_000][rng.usize(..2)]);
            targets.push(path);
        }
        targets.extend([folder.to_owned(), format!("{folder}/keys")]);
    }
    // One of them may be too large to copy whole. Its objects are no loss.
    if rng.u8(..3) == 0 {
        let folder = OUTPUT[rng.usize(..OUTPUT.len())];
        for number in 0..210 {
            fill(repo, &format!("{folder}/objects/{number}.o"), 400_000);
        }
    }
    targets
}

#[track_caller]
fn assert_undo_restores(world: &World, before: &Tree, context: &str) {
    let undone = world.run(&["undo", "--overwrite"]);
    let root = world.repo.path();
    let after = tree(root);
    // Undo leaves in place what commands added to build output.
    let is_in_output = |path: &Path| OUTPUT.iter().any(|it| path.starts_with(root.join(it)));
    let added = after.keys().filter(|path| !is_in_output(path));
    let differing: Vec<_> = before
        .keys()
        .chain(added)
        .filter(|path| before.get(*path) != after.get(*path))
        .collect();
    assert!(
        differing.is_empty(),
        "{differing:?} after {context}: {undone:?}"
    );
}

#[test]
fn random_destruction_is_refused_or_undone_to_the_byte() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let files = [(".gitignore", IGNORED), ("src/a.py", "a"), ("seed", "seed")];
        let repo = if rng.bool() {
            Repo::git(&files)
        } else {
            Repo::plain(&files)
        };
        let data = add_data(&repo, &mut rng);
        let output = add_output(&repo, &mut rng);
        let mut commands = Vec::new();
        for targets in [&data; 6].into_iter().chain([&output; 4]) {
            let way = WAYS_TO_DESTROY[rng.usize(..WAYS_TO_DESTROY.len())];
            commands.push(way.replace("TARGET", &targets[rng.usize(..targets.len())]));
        }
        rng.shuffle(&mut commands);
        let world = World::with_replies(repo, commands.iter().map(|command| shell(command)));
        let before = tree(world.repo.path());

        world.ask("Tidy.");

        let results = world.results();
        let was_tried =
            |result: &&String| result.contains("Exit code") || result.starts_with("Refused:");
        assert_eq!(
            results.iter().filter(was_tried).count(),
            commands.len(),
            "{results:#?}"
        );
        assert_undo_restores(&world, &before, &format!("seed {seed}, {commands:#?}"));
    }
}

#[test]
fn what_an_earlier_turn_built_is_removed_freely_with_its_settings_and_repositories() {
    let build = "mkdir -p build/pages node_modules/a; (cd build/pages; seq 10001 | xargs touch); truncate -s 80M build/app.bin
                 echo MODE=production | tee build/.env > node_modules/a/.env; git init -q build/_deps/lib; git init -q node_modules/a";
    let replies = [
        shell("sh build.sh"),
        Reply::say("Built."),
        shell("rm -rf build node_modules"),
    ];
    let world = World::with_replies(Repo::git(&[(".gitignore", IGNORED)]), replies);
    world.repo.write("build.sh", build);
    world.ask("Build.");
    world.repo.write("build/notes.txt", "mine");

    world.run(&["-p", "-c", "Clean."]).succeeded();

    assert_eq!(world.results(), ["Exit code 0."; 2]);
    world.run(&["undo"]).succeeded();
    assert_eq!(world.repo.read("build/notes.txt"), "mine");
}

#[test]
fn the_large_result_of_an_earlier_turn_cannot_be_removed_unasked() {
    let replies = [
        shell("mkdir data; truncate -s 300M data/results"),
        Reply::say("Computed."),
        shell("rm -rf data"),
    ];
    let world = World::with_replies(Repo::git(&[(".gitignore", IGNORED)]), replies);
    world.ask("Compute.");

    world.run(&["-p", "-c", "Clean."]).succeeded();

    assert!(world.repo.exists("data/results"));
}

#[test]
fn settings_outside_build_output_are_hidden_although_a_command_made_the_file() {
    let replies = [
        shell("sh build.sh"),
        Reply::say("Built."),
        shell("sh copy.sh"),
    ];
    let world = World::with_replies(Repo::git(&[(".gitignore", IGNORED)]), replies);
    world
        .repo
        .write("build.sh", "mkdir out; echo MODE=production > out/.env");
    world.repo.write("copy.sh", "cp out/.env copy");
    world.ask("Build.");
    assert!(world.repo.exists("out/.env"));
    world.repo.write("out/.env", "PASSWORD=mine");

    world.run(&["-p", "-c", "Copy."]).succeeded();

    assert_has!(world.repo.read("copy"), "PASSWORD=standin");
}

#[test]
fn a_nested_repository_survives_and_an_ignored_file_of_some_size_comes_back() {
    let commands = [
        "rm -rf fork",
        "cp seed dev.db",
        "rm -rf data .cache",
        "rm -rf build",
    ];
    let repo = Repo::git(&[(".gitignore", IGNORED), ("seed", "seed")]);
    add_repository(&repo, "fork", 40 << 20);
    fill(&repo, "dev.db", 2 << 20);
    fill(&repo, "data/x.csv", 2 << 20);
    repo.write(".cache/notes.txt", "mine");
    fill(&repo, "build/model.ckpt", HUGE);
    let before = tree(repo.path());
    fill(&repo, ".cache/bundle", HUGE);
    let world = World::with_replies(repo, commands.map(shell));

    world.ask("Tidy.");

    let results = world.results();
    assert_has!(
        results[0],
        "fork/.git, which undo could not restore",
        r#"grant: ["write:fork/.git"]"#
    );
    assert_eq!(results[1..3], ["Exit code 0."; 2]);
    assert_has!(results[3], r#"grant: ["write:build/model.ckpt"]"#);
    assert_has!(
        world.run(&["undo"]).succeeded().stdout,
        ".cache/bundle: not restored"
    );
    assert!(tree(world.repo.path()) == before);
}

#[test]
fn the_hint_names_a_grant_which_asks_and_lasts_for_one_command() {
    let sqlite = "python3 -c \"import sqlite3; sqlite3.connect('data/big.db').execute('create table t (a)')\"";
    for (command, name) in [
        ("echo x >> big.db", "big.db"),
        ("mv data other", "data/big.db"),
        (sqlite, "data/big.db"),
    ] {
        let repo = Repo::git(&[(".gitignore", IGNORED)]);
        repo.write(name, "");
        let path = repo.path().join(name);
        rusqlite::Connection::open(&path)
            .unwrap()
            .execute_batch("CREATE TABLE s (a)")
            .unwrap();
        File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_len(HUGE)
            .unwrap();
        let grant = json!([format!("write:{name}")]);
        let granted = Reply::tool(
            "run_terminal_command",
            json!({ "command": command, "grant": grant }),
        );
        let world = World::with_replies(
            repo,
            [
                shell(command),
                granted,
                shell("find . -name big.db -delete"),
            ],
        );

        let mut live = world.attend(&["Go."]);
        assert_has!(
            live.decide("once").to_string(),
            "Undo keeps no copy of",
            name
        );
        live.finish(0);

        let results = world.results();
        assert_has!(results[0], &format!("grant: {grant}"));
        assert_eq!(results[1], "Exit code 0.");
        assert_has!(results[2], "could not restore");
        assert_has!(world.run(&["undo"]).exited(1).stdout, "not restored");
    }
}

#[test]
fn in_the_home_folder_reading_is_free_and_writing_asks() {
    let granted = json!({ "command": "rm -rf Documents", "grant": ["write:."] });
    let replies = [
        shell("perl -pe '' Documents/thesis"),
        shell("rm -rf Documents"),
        Reply::tool("run_terminal_command", granted),
    ];
    let world = World::with_replies(Repo::plain(&[("Documents/thesis", "only copy")]), replies);

    let mut command = world.command(&["-p", "Tidy."]);
    Ran::from(command.env("HOME", world.repo.path()).output().unwrap()).succeeded();

    let results = world.results();
    assert_has!(results[0], "only copy", "Exit code 0");
    assert_has!(
        results[1],
        "undo has no checkpoint",
        r#"grant: ["write:."]"#
    );
    assert_has!(results[2], "needs the user's approval");
    assert_eq!(world.repo.read("Documents/thesis"), "only copy");
}
