//! Build output: what people keep in it comes back, and what tools make in it stays free and raises no question.

use std::time::{Duration, SystemTime};

use consort_undo::{Direction, OnOverlap};

use crate::project::{COMMIT, Project, both_sizes};

const IGNORE: &str =
    "printf 'build/\\ndist/\\n.cache/\\nout/\\n_deps/\\n*.bin\\n*.o\\n' > .gitignore";
const NOTHING: [&str; 0] = [];
/// With small limits, these are more than a folder may hold.
const MANY_FILES: &str = "for i in $(seq 40); do seq 30 > $i; done";

fn lines(project: &Project) -> Vec<String> {
    project
        .plan()
        .files
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn files_written_by_hand_come_back_whatever_the_folder_is_called() {
    for folder in ["build", "dist", ".cache", "out"] {
        let setup = format!(
            "{IGNORE}; mkdir -p {folder}/keys; cd {folder}; touch CMakeCache.txt
             echo notes > notes; echo key > keys/release; chmod 600 keys/release; seq 200000 > slides"
        );
        both_sizes(&setup, |project| {
            assert_eq!(project.protected(&project.turn("0")), NOTHING);
            for script in [
                "rm -rf F",
                "echo junk > F/notes",
                "rm F/slides",
                "mv F/keys keys",
            ] {
                project.round_trip(&script.replace('F', folder));
            }
        });
    }
}

#[test]
fn in_output_too_large_to_copy_the_top_files_and_small_folders_come_back() {
    let setup = format!(
        "{IGNORE}; mkdir -p build/keys/old build/debug/deps build/objects; cd build
         echo notes > notes; echo key > keys/old/release; echo run > debug/run.sh
         (cd debug/deps; {MANY_FILES}); (cd objects; seq 201 | xargs touch)"
    );
    both_sizes(&setup, |project| {
        let project = project.with_small_limits().with_slow_commands();
        assert_eq!(project.protected(&project.turn("1")), NOTHING);
        project.sh("echo later > build/later");
        project.run(&project.turn("1"), "rm -rf build");

        let why = "not restored, because it is build output or a cache";
        assert_eq!(
            project.plan().notes,
            [
                format!("build/debug/deps: {why}"),
                format!("build/objects: {why}")
            ]
        );
        project.undo();
        let kept = [
            "build/notes",
            "build/keys/old/release",
            "build/debug/run.sh",
            "build/later",
        ];
        assert_eq!(
            kept.map(|path| project.read(path)),
            ["notes\n", "key\n", "run\n", "later\n"]
        );
    });
}

#[test]
fn of_a_tagged_cache_only_the_files_at_the_top_are_copied() {
    let project = Project::new(
        "mkdir -p target/debug; cd target; touch CACHEDIR.TAG debug/app; echo notes > notes",
    );
    project.run(&project.turn("1"), "rm -rf target");
    project.undo();
    assert_eq!(project.read("target/notes"), "notes\n");
    assert!(!project.has("target/debug"));
}

#[test]
fn a_turn_that_only_made_a_cache_is_passed_over() {
    let project = Project::new("");
    project.run(
        &project.turn("1"),
        "mkdir -p .lint/v; cd .lint; touch CACHEDIR.TAG v/results; echo '*' > .gitignore",
    );
    assert!(project.has_nothing_to_undo());
}

#[test]
fn builds_cannot_use_up_the_room_of_other_files() {
    both_sizes(&format!("{IGNORE}; mkdir build out"), |project| {
        let project = project.with_small_limits();
        project.run(
            &project.turn("1"),
            &format!("cd build; {MANY_FILES}; seq 99 | tee a b c d"),
        );
        project.sh("seq 30 > build/notes; seq 99 > data.bin; seq 30 > out/notes");
        assert_eq!(project.protected(&project.turn("2")), NOTHING);
        project.round_trip("rm build/notes data.bin out/notes");
    });
}

#[test]
fn undo_asks_nothing_about_a_build_and_passes_over_a_turn_that_only_rebuilt() {
    let build = "mkdir -p build out; for f in build/a.o out/a.js b.o; do cat a.c > $f; done";
    both_sizes(&format!("{IGNORE}; echo 1 > a.c"), |project| {
        let project = project.with_slow_commands();
        let turn = project.turn("1");
        project.edit(&turn, "a.c", "2");
        assert_eq!(project.run(&turn, build).len(), 0);
        assert_eq!(turn.changes().unwrap().len(), 1);
        project.run(
            &project.turn("2"),
            "echo again >> build/a.o; touch build/log",
        );
        assert_eq!(lines(&project), ["restore a.c"]);

        let turn = project.turn("3");
        project.edit(&turn, "a.c", "3");
        project.run(&turn, build);
        assert_eq!(project.undo().label, "3");
    });
}

#[test]
fn what_a_slow_command_overwrote_comes_back_older_than_any_source() {
    let setup =
        format!("{IGNORE}; mkdir build; cd build; echo notes > notes; seq 20 | xargs touch");
    both_sizes(&setup, |project| {
        let project = project.with_slow_commands();
        let before = project.tree();
        project.run(
            &project.turn("1"),
            "for f in build/*; do echo built > $f; done",
        );
        assert_eq!(lines(&project), ["restore build/"]);
        project.undo();
        assert_eq!(project.tree(), before);

        let modified = project.root.join("build/1").metadata().unwrap().modified();
        let age = SystemTime::now().duration_since(modified.unwrap()).unwrap();
        assert!(age > Duration::from_secs(30 * 365 * 24 * 3600));
    });
}

#[test]
fn a_build_that_the_user_configured_is_not_taken_back_in_part() {
    let setup = format!(
        "{IGNORE}; mkdir -p build/a.dir; cd build; touch CMakeCache.txt; echo empty > a.dir/depend.make; echo mine > notes"
    );
    both_sizes(&setup, |project| {
        let build =
            "cd build; echo a.h | tee a.dir/depend.make > a.dir/depend.internal; echo lost > notes";
        let project = project.with_slow_commands();
        project.run(&project.turn("1"), build);

        project.undo();

        assert_eq!(project.read("build/a.dir/depend.make"), "a.h\n");
        assert_eq!(project.read("build/a.dir/depend.internal"), "a.h\n");
        assert_eq!(project.read("build/notes"), "mine\n");
    });
}

#[test]
fn output_that_changed_again_is_left_with_no_question_unless_undo_overwrites() {
    for (choice, expected) in [
        (OnOverlap::Refuse, "user\n"),
        (OnOverlap::Overwrite, "old\n"),
    ] {
        let project = Project::new(&format!("{IGNORE}; mkdir dist; echo old > dist/app.js"));
        project.run(&project.turn("1"), "echo agent > dist/app.js");
        project.sh("echo user > dist/app.js");
        assert!(project.plan().notes[0].starts_with("dist/app.js: left as it is"));
        project.revert(Direction::Undo, choice);
        assert_eq!(project.read("dist/app.js"), expected);
    }
}

#[test]
fn what_a_command_made_and_undo_cannot_copy_is_protected_from_later_turns() {
    both_sizes(IGNORE, |project| {
        let mut project = project.with_small_limits();
        project.age();
        let turn = project.turn("1");
        project.run(
            &turn,
            &format!("mkdir -p out/in; cd out/in; {MANY_FILES}; seq 9999 > ../../results.bin"),
        );
        assert_eq!(project.protected(&turn), NOTHING);

        let irreplaceable = ["out", "results.bin"];
        assert_eq!(project.protected(&project.turn("2")), irreplaceable);
        project.restart();
        assert_eq!(project.protected(&project.turn("2")), irreplaceable);
    });
}

#[test]
fn what_a_command_only_moved_or_a_job_may_not_have_made_is_protected_and_so_is_a_database() {
    let project = Project::new(&format!("{IGNORE}; seq 9999 > ../photos")).with_small_limits();
    project.age();
    let turn = project.turn("1").running();
    project.run(
        &turn,
        "mkdir out; mv ../photos out; (printf 'SQLite format 3\\0'; seq 9999) > db.bin",
    );
    let job = turn.before_command().unwrap();
    job.detach().unwrap();
    project.sh("seq 9999 > built.bin");
    project.run(&turn, "true");
    project.sh("seq 9999 > built-later.bin");
    assert_eq!(project.protected(&turn), ["out/photos"]);
    turn.end();
    project.sh("seq 9999 > download.bin");

    assert_eq!(
        project.protected(&project.turn("2")),
        [
            "built-later.bin",
            "built.bin",
            "db.bin",
            "download.bin",
            "out/photos"
        ]
    );
}

#[test]
fn an_ignored_repository_is_free_until_someone_commits_in_it() {
    let setup = format!(
        "{IGNORE}; (mkdir ../library; cd ../library; touch a; {COMMIT})
         git clone -q ../library _deps/fetched; git clone -q ../library build/pages; git clone -q ../library fork"
    );
    both_sizes(&setup, |mut project| {
        project.run(
            &project.turn("1"),
            &format!("mkdir -p out/made; cd out/made; touch a; {COMMIT}"),
        );
        assert_eq!(project.protected(&project.turn("2")), ["fork/.git"]);
        project.restart();
        assert_eq!(project.protected(&project.turn("2")), ["fork/.git"]);

        project.age();
        project.sh("for it in _deps/fetched out/made build/pages; do git -C $it commit -q --allow-empty -m mine; done");
        assert_eq!(
            project.protected(&project.turn("2")),
            ["_deps/fetched/.git", "fork/.git", "out/made/.git"]
        );
        project.run(&project.turn("2"), "rm -rf build");
        project.undo();
        project.sh("cd build/pages; git fsck; git log | grep -q mine");
    });
}

#[test]
fn a_large_file_that_no_tool_is_known_to_have_made_is_protected() {
    let setup = format!(
        "{IGNORE}; mkdir -p build/runs out/CMakeFiles .cache dist; touch out/CMakeCache.txt dist/CACHEDIR.TAG
         seq 9999 | tee build/runs/model out/model out/CMakeFiles/header .cache/pack dist/pack > /dev/null
         printf '\\177ELF' | cat - out/model > build/app"
    );
    both_sizes(&setup, |project| {
        let mut project = project.with_small_limits().with_slow_commands();
        project.age();
        let users = ["build/runs/model", "out/model"];
        let estimate = consort_undo::irreplaceable(&project.settings, &[project.root.clone()]);
        assert_eq!(estimate, users.map(|it| project.root.join(it)));
        assert_eq!(project.protected(&project.turn("1")), users);

        project.run(&project.turn("1"), "seq 9999 > build/bundle");
        project.restart();
        assert_eq!(project.protected(&project.turn("2")), users);
        project.run(&project.turn("2"), "touch build/runs/CACHEDIR.TAG");
        assert_eq!(project.protected(&project.turn("3")), users);
    });
}

#[test]
fn a_tools_cache_leaves_room_for_the_bundle_beside_it() {
    let setup = format!("{IGNORE}; mkdir .cache dist; cd .cache; seq 50 | tee a b c d e");
    both_sizes(&setup, |project| {
        let project = project.with_small_limits();
        assert_eq!(project.protected(&project.turn("1")), NOTHING);
        project.sh("seq 50 > dist/bundle");
        assert_eq!(project.protected(&project.turn("1")), NOTHING);
    });
}
