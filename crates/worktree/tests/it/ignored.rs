//! Work that ends up in ignored files.

use std::path::Path;

use consort_worktree::{Error, Tree};

use crate::project::{Project, listing, run_in, write};

const UTIL: &str = "export function twice(value) {\n  return value * 2\n}\nexport const zero = 0\n";

fn project() -> Project {
    Project::new(&[
        (".gitignore", "# built\nlib/\ndist/\n*.log\n"),
        ("web/util.js", UTIL),
        ("web/index.js", "import { twice } from './util.js'\n"),
        ("web/parts/a.js", "export const first = 'alpha'\n"),
        ("web/parts/empty.js", ""),
    ])
}

#[track_caller]
fn tree_after(project: &Project, script: &str) -> Tree {
    let tree = project.open().create("w").unwrap();
    let (passed, output) = run_in(&tree, script);
    assert!(passed, "{output}");
    tree
}

#[track_caller]
fn moves(tree: &Tree) -> Vec<String> {
    match tree.commit("m") {
        Err(Error::MovedToIgnored(moves)) => moves
            .iter()
            .map(|it| format!("{} {}", it.from.display(), it.to.display()))
            .collect(),
        other => {
            other.unwrap();
            Vec::new()
        }
    }
}

#[test]
fn a_move_into_an_ignored_folder_names_both_paths_and_the_rule() {
    let project = project();
    let tree = tree_after(&project, "mkdir web/lib; mv web/util.js web/lib/");

    let message = tree.commit("m").unwrap_err().to_string();

    let cause = "web/util.js was moved to web/lib/util.js, which git ignores because of `lib/` in .gitignore:2.";
    assert!(message.starts_with(cause), "{message}");
}

#[test]
fn every_kind_of_move_is_noticed() {
    let edit = "sed -i s/zero/nothing/ web/lib/*";
    let cases: [(&str, &[&str]); 7] = [
        (
            "git mv web/util.js web/lib/",
            &["web/util.js web/lib/util.js"],
        ),
        (
            "cp web/util.js web/lib/; rm web/util.js",
            &["web/util.js web/lib/util.js"],
        ),
        (
            "mv web/util.js web/lib/h.mjs",
            &["web/util.js web/lib/h.mjs"],
        ),
        (
            &format!("mv web/util.js web/lib/; {edit}"),
            &["web/util.js web/lib/util.js"],
        ),
        (
            &format!("mv web/util.js web/lib/h.js; {edit}"),
            &["web/util.js web/lib/h.js"],
        ),
        (
            "mv web/parts web/lib/",
            &[
                "web/parts/a.js web/lib/parts/a.js",
                "web/parts/empty.js web/lib/parts/empty.js",
            ],
        ),
        (
            "mkdir new; mv web/util.js new/; echo new/ >> .gitignore",
            &["web/util.js new/util.js"],
        ),
    ];
    for (script, expected) in cases {
        let project = project();
        let tree = tree_after(&project, &format!("mkdir web/lib; {script}"));
        assert_eq!(moves(&tree), expected, "{script}");
    }
}

#[test]
fn builds_caches_and_untracking_are_no_moves() {
    for script in [
        "cp -a web dist; rm web/util.js",
        "mkdir dist; cp web/util.js dist/; mv web/util.js web/helpers.js",
        "mkdir dist; cp web/util.js dist/util.js",
        "mkdir -p node_modules/util; mv web/util.js node_modules/util/",
        "mkdir dist; touch dist/CACHEDIR.TAG; mv web/util.js dist/",
        "rm web/parts/empty.js web/util.js; touch empty.log; echo 2 tests passed > run.log",
        "echo util.js >> .gitignore; git rm -q --cached web/util.js",
    ] {
        let project = project();
        assert_eq!(moves(&tree_after(&project, script)), [""; 0], "{script}");
    }

    let project = project();
    write(&project.root, &[("dist/util.js", UTIL)]);
    assert_eq!(moves(&tree_after(&project, "rm web/util.js")), [""; 0]);
}

#[test]
fn a_moved_file_is_kept_with_the_unmerged_work_and_reported_until_it_is_tracked() {
    let project = project();
    let trees = project.open();
    let tree = tree_after(&project, "mkdir lib; mv web/util.js lib/");
    let kept = || project.sh("git show refs/consort/w:lib/util.js");

    assert_eq!(moves(&tree), ["web/util.js lib/util.js"]);
    assert_eq!(kept(), UTIL);
    write(&project.root, &[("other.txt", "new\n")]);
    tree.update(&trees.snapshot().unwrap()).unwrap();
    assert_eq!(moves(&tree), ["web/util.js lib/util.js"]);

    assert!(run_in(&tree, "echo '!/lib/' >> .gitignore").0);
    let change = tree.commit("m").unwrap().unwrap();
    assert_eq!(
        change.files(),
        [".gitignore", "lib/util.js", "web/util.js"].map(Path::new)
    );

    assert!(run_in(&tree, "git checkout -q .gitignore").0);
    trees.release("w").unwrap();
    assert_eq!(kept(), UTIL);
}

#[test]
fn ignored_changes_are_those_outside_caches_and_packages() {
    let project = project();
    let files = [
        ("dist/same", "1"),
        ("dist/rewritten", "1"),
        ("dist/changed", "1"),
        ("node_modules/a/index.js", "1"),
    ];
    write(&project.root, &files);
    let script = "printf 1 > dist/rewritten; printf 2 > dist/changed; echo > new.log; echo > .env; \
        echo 2 > node_modules/a/index.js; mkdir __pycache__ c; touch __pycache__/a c/CACHEDIR.TAG c/a";

    let tree = tree_after(&project, script);

    assert_eq!(
        tree.ignored_changes().unwrap(),
        ["dist/changed", "new.log"].map(Path::new)
    );
}

#[test]
fn what_setup_wrote_does_not_reach_the_next_check() {
    let project = project();
    write(
        &project.root,
        &[("dist/a", "1"), ("node_modules/a/i.js", "1")],
    );
    let trees = project.open();
    let files = trees.snapshot().unwrap();
    let first = trees.check_tree(&files).unwrap();
    first.expect_setup().unwrap();
    let script = "touch dist/b a.log; mv node_modules/a node_modules/b; mkdir web/node_modules; \
        touch web/node_modules/c";
    assert!(run_in(&first, script).0);
    let folder = first.root().to_owned();
    drop(first);

    let second = trees.check_tree(&files).unwrap();
    second.commands().unwrap();

    assert_eq!(second.root(), folder);
    assert_eq!(listing(second.root()), listing(&project.root));
}
