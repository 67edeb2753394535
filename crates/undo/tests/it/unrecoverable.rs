//! What a command must be kept from changing.

use consort_undo::Turn;

use crate::project::{COMMIT, Project, both_sizes};

fn with_small_limits(project: Project) -> Project {
    project.with(|settings| {
        settings.small_file_bytes = 100;
        settings.max_file_bytes = 10_000;
        settings.max_bulk_bytes = 1_000;
        settings.max_ignored_folder_bytes = 1_000;
    })
}

fn listed(project: &Project, turn: &Turn) -> Vec<String> {
    let paths = turn.unrecoverable().unwrap();
    let relative = paths
        .iter()
        .map(|path| path.strip_prefix(&project.root).unwrap());
    relative.map(|path| path.display().to_string()).collect()
}

#[test]
fn all_that_has_no_copy_is_listed_unless_a_tool_makes_it() {
    let setup = format!(
        "printf 'data/\\nmany/\\nwide/\\ndist/\\nout/\\n*.bin\\nserver\\n' > .gitignore; {COMMIT}
         mkdir -p data many wide dist/in out node_modules fork
         seq 9999 | tee huge a.bin data/set dist/bundle out/lib node_modules/x > /dev/null
         seq 99 > fits.bin; echo small > data/notes; touch out/CMakeCache.txt
         printf '\\177ELF' | cat - huge > server
         for i in $(seq 40); do seq 30 > many/$i; seq 99 > wide/$i; done
         git init -q fork; git init -q dist/in"
    );
    both_sizes(&setup, |project| {
        let project = with_small_limits(project);
        let expected = ["a.bin", "data/set", "fork/.git", "huge", "many", "wide"];
        assert_eq!(listed(&project, &project.turn("1")), expected);
        project.round_trip("rm fits.bin data/notes");
    });
}

#[test]
fn what_a_turn_made_is_its_own_to_change_and_undo_leaves_it() {
    both_sizes("echo small > grown; seq 9999 > ../outside", |project| {
        let project = with_small_limits(project);
        project.age();
        let turn = project.turn("1");
        project.run(
            &turn,
            "seq 9999 | tee made >> grown; git init -q clone; mv ../outside moved",
        );
        assert_eq!(listed(&project, &turn), ["moved"]);
        assert_eq!(
            listed(&project, &project.turn("2")),
            ["clone/.git", "grown", "made", "moved"]
        );
        assert!(
            project
                .plan()
                .notes
                .iter()
                .any(|note| note.starts_with("made: left in place"))
        );
    });
}

#[test]
fn the_room_for_large_copies_is_not_given_out_again_by_later_snapshots() {
    both_sizes(
        "echo '*.bin' > .gitignore; for i in 1 2 3 4 5; do seq 99 > $i.bin; done",
        |project| {
            let mut project = with_small_limits(project);
            for _ in 0..3 {
                assert_eq!(listed(&project, &project.turn("1")).len(), 2);
                project.restart();
            }
        },
    );
}
