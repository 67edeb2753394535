//! What a command must be kept from changing.

use crate::project::{COMMIT, both_sizes};

#[test]
fn all_that_has_no_copy_is_listed_unless_a_tool_makes_it() {
    let setup = format!(
        "printf 'data/\\nmany/\\nwide/\\ndist/\\nout/\\n*.bin\\nserver\\n' > .gitignore; {COMMIT}
         mkdir -p data many wide dist/in out/in node_modules fork
         seq 9999 | tee huge a.bin data/set dist/bundle out/in/lib node_modules/x > /dev/null
         seq 99 > fits.bin; echo small > data/notes; touch out/CMakeCache.txt
         printf '\\177ELF' | cat - huge > server
         for i in $(seq 40); do seq 30 > many/$i; seq 99 > wide/$i; done
         git init -q fork; git init -q dist/in"
    );
    both_sizes(&setup, |project| {
        let project = project.with_small_limits();
        let expected = [
            "a.bin",
            "data/set",
            "dist/bundle",
            "fork/.git",
            "huge",
            "many",
            "wide",
        ];
        assert_eq!(project.protected(&project.turn("1")), expected);
        project.round_trip("rm fits.bin data/notes");
    });
}

#[test]
fn what_a_turn_made_is_its_own_to_change_and_undo_leaves_it() {
    both_sizes("echo small > grown; seq 9999 > ../outside", |project| {
        let project = project.with_small_limits();
        project.age();
        let turn = project.turn("1");
        project.run(
            &turn,
            "seq 9999 | tee made >> grown; git init -q clone; mv ../outside moved",
        );
        assert_eq!(project.protected(&turn), ["moved"]);
        assert_eq!(
            project.protected(&project.turn("2")),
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
fn a_file_made_just_before_the_turn_is_not_the_turns_own_once_moved() {
    both_sizes("true", |project| {
        let project = project.with_small_limits();
        std::fs::write(project.root.join("old"), "x".repeat(20_000)).unwrap();
        let turn = project.turn("1");
        project.run(&turn, "mv old moved; seq 9999 > made");
        assert_eq!(project.protected(&turn), ["moved"]);
    });
}

#[test]
fn the_room_for_large_copies_is_not_given_out_again_by_later_snapshots() {
    both_sizes(
        "echo '*.bin' > .gitignore; for i in 1 2 3 4 5; do seq 99 > $i.bin; done",
        |project| {
            let mut project = project.with_small_limits();
            for _ in 0..3 {
                assert_eq!(project.protected(&project.turn("1")).len(), 2);
                project.restart();
            }
        },
    );
}
