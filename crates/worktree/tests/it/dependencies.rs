//! Tests in a tree find the project's installed packages, and run the tree's own code.

use std::path::Path;

use consort_toolchains::{Recorder, RecorderSettings, Report, detect_check};
use consort_worktree::Tree;

use crate::project::{Project, env, listing, open, read, run_in, sh, write};

fn check(tree: &Tree) -> (Report, String) {
    let folder = tempfile::tempdir().unwrap();
    let recorder = Recorder::new(RecorderSettings {
        command: &detect_check(tree.root()).unwrap(),
        root: tree.root(),
        folder: folder.path(),
        keep_going: true,
        only: &[],
    })
    .unwrap();
    let (passed, output) = run_in(tree, &format!("BASH=bash; {}", recorder.command()));
    let report = recorder.finish(Some(i32::from(!passed)), &output);
    assert_eq!(report.unfinished, None, "{output}");
    (report, output)
}

fn failures(report: &Report) -> Vec<&str> {
    report.failures().map(|(id, _)| id.name.as_str()).collect()
}

/// The check passes in a fresh tree, and fails in just this test after an edit that only the tree has.
#[track_caller]
fn assert_tests_see_the_edit(project: &Project, edit: (&str, &str), failing: &str) -> Tree {
    let tree = project.open().create("w").unwrap();
    let (report, output) = check(&tree);
    assert!(report.is_green(), "{output}");
    write(tree.root(), &[edit]);
    let (report, output) = check(&tree);
    assert_eq!(failures(&report), [failing], "{output}");
    assert_eq!(
        tree.commit("m").unwrap().unwrap().files(),
        [Path::new(edit.0)]
    );
    tree
}

const PYTHON: [(&str, &str); 3] = [
    ("pyproject.toml", ""),
    ("src/calc/__init__.py", "ANSWER = 42\n"),
    (
        "tests/test_calc.py",
        "import unittest, calc\nclass T(unittest.TestCase):\n  def test_it(self): self.assertEqual(calc.ANSWER, 42)\n",
    ),
];
const PYTHON_EDIT: (&str, &str) = ("src/calc/__init__.py", "ANSWER = 'wrong'\n");

#[test]
fn python_imports_the_trees_code_through_an_editable_install() {
    let finder = "import sys, importlib.util as u\nMAPPING = {'calc': '$PWD/src/calc'}\nclass F:\n  \
        def find_spec(n, p=None, t=None): return u.spec_from_file_location(n, MAPPING[n] + '/__init__.py') \
        if n in MAPPING else None\nsys.meta_path.append(F)";
    let by_finder = format!(
        "echo \"{finder}\" > $site/__editable___calc.py; echo import __editable___calc > $site/c.pth"
    );
    for install in ["echo $PWD/src > $site/calc.pth", &by_finder] {
        let project = Project::new(&PYTHON);
        project.sh(&format!(
            r#"python3 -m venv --without-pip venv; site=$(echo venv/lib/*/site-packages); {install}
            printf '#!%s\nimport calc; print(calc.ANSWER)\n' $PWD/venv/bin/python > venv/bin/calc; chmod +x venv/bin/calc
            venv/bin/calc"#
        ));
        let tree = assert_tests_see_the_edit(&project, PYTHON_EDIT, "T.test_it");
        assert_eq!(run_in(&tree, "calc"), (true, "wrong\n".into()));
        assert_eq!(project.sh("venv/bin/calc"), "42\n");
    }
}

#[test]
fn an_environment_outside_the_project_imports_the_trees_code_too() {
    let project = Project::new(&PYTHON[1..]);
    project.sh("python3 -m venv --without-pip ../v; echo $PWD/src > $(echo ../v/lib/*/site-packages)/calc.pth");
    let outside = project.root.with_file_name("v");
    let mut env = env();
    env.push(("VIRTUAL_ENV".into(), outside.clone().into()));
    let tree = open(&project.root, &project.dir(), env)
        .unwrap()
        .create("w")
        .unwrap();
    write(tree.root(), &[PYTHON_EDIT]);
    let script = format!(
        "{}/bin/python -c 'import calc; print(calc.ANSWER)'",
        outside.display()
    );
    assert_eq!(run_in(&tree, &script), (true, "wrong\n".into()));
}

/// Makes an environment with an editable install in a folder whose name has `$id`, as Poetry and Hatch work it out.
fn with_managed_environment(project: &Project, folder: &str) -> Tree {
    let home = project.root.with_file_name("home");
    project.sh(&format!(
        "{PATH_ID}; v={}/{folder}; python3 -m venv --without-pip $v
        echo $PWD/src > $(echo $v/lib/*/site-packages)/calc.pth",
        home.display()
    ));
    let mut env = env();
    env.retain(|(name, _)| name != "HOME");
    env.push(("HOME".into(), home.into()));
    let trees = open(&project.root, &project.dir(), env).unwrap();
    let tree = trees.create("w").unwrap();
    write(tree.root(), &[PYTHON_EDIT]);
    tree
}

const PATH_ID: &str = "id=$(python3 -c 'import base64, hashlib, os; \
    print(base64.urlsafe_b64encode(hashlib.sha256(os.getcwdb()).digest())[:8].decode())')";
const PRINT_ANSWER: &str = "bin/python -c 'import calc; print(calc.ANSWER)'";

#[test]
fn poetrys_environment_for_the_project_is_active_in_the_tree() {
    let project = Project::new(&PYTHON);
    let tree = with_managed_environment(&project, ".cache/pypoetry/virtualenvs/calc-$id-py3");

    let script = format!("\"$VIRTUAL_ENV\"/{PRINT_ANSWER}");
    assert_eq!(run_in(&tree, &script), (true, "wrong\n".into()));
}

#[test]
fn hatch_finds_a_copy_of_its_environment_under_the_trees_path() {
    let project = Project::new(&PYTHON);
    let tree = with_managed_environment(&project, ".local/share/hatch/env/virtual/calc/$id/calc");

    let script = format!(
        "{PATH_ID}; PYTHONPATH= \"$HATCH_DATA_DIR\"/env/virtual/calc/$id/calc/{PRINT_ANSWER}"
    );
    assert_eq!(run_in(&tree, &script), (true, "wrong\n".into()));
}

#[test]
fn node_resolves_workspaces_to_the_tree() {
    let test =
        "require('node:test')('answers', () => require('assert').equal(require('outer')(), 42))";
    let project = Project::new(&[
        (
            "package.json",
            r#"{"workspaces": ["packages/*"], "scripts": {"test": "node --test packages/app/a.test.js"}}"#,
        ),
        ("packages/lib/index.js", "module.exports = 42"),
        ("packages/app/a.test.js", test),
    ]);
    write(
        &project.root,
        &[(
            "packages/app/node_modules/outer/index.js",
            "module.exports = () => require('lib')",
        )],
    );
    project.sh(
        "mkdir node_modules; ln -s ../packages/lib node_modules/lib; ln -s $PWD/packages/lib node_modules/absolute",
    );
    let tree = assert_tests_see_the_edit(
        &project,
        ("packages/lib/index.js", "module.exports = 0"),
        "answers",
    );
    assert_eq!(
        read(tree.root(), "node_modules/absolute/index.js"),
        "module.exports = 0"
    );
}

#[test]
fn cargo_reuses_outside_packages_and_builds_the_trees_own_code() {
    let source = "#[test] fn answers() { assert_eq!(outer::ANSWER, 42) }";
    let project = Project::uncommitted(&[("src/lib.rs", source), (".gitignore", "/target\n")]);
    let outer = project.root.with_file_name("vendored");
    let package =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let config = format!(
        "[source.crates-io]\nreplace-with = 'v'\n[source.v]\ndirectory = '{}'",
        outer.display()
    );
    let manifest = package("tiny") + "[lib]\ndoctest = false\n[dependencies]\nouter = '1'";
    write(
        &project.root,
        &[("Cargo.toml", &manifest), (".cargo/config.toml", &config)],
    );
    write(
        &outer,
        &[
            ("outer/Cargo.toml", &package("outer")),
            ("outer/src/lib.rs", "pub const ANSWER: u8 = 42;"),
        ],
    );
    write(
        &outer,
        &[("outer/.cargo-checksum.json", r#"{"files": {}}"#)],
    );
    let trees = project.open();
    project.sh("cargo generate-lockfile");
    // The edit is older than the user's build, which would therefore pass for current.
    let tree = trees.create("w").unwrap();
    write(tree.root(), &[("src/lib.rs", &source.replace("42", "43"))]);
    project.sh("cargo test");

    let (report, output) = check(&tree);
    assert_eq!(failures(&report), ["answers"], "{output}");
    assert!(!output.contains("Compiling outer"), "{output}");
    trees.release("w").unwrap();
    let (report, output) = check(&trees.create("next").unwrap());
    assert!(report.is_green(), "{output}");
    assert!(!output.contains("Compiling outer"), "{output}");
}

#[test]
fn damage_reaches_neither_the_user_nor_the_folders_next_owner() {
    let project = Project::new(&[(".gitignore", "gen.h\nvendor/\n")]);
    let big = "x".repeat(300_000);
    let files = [
        ("gen.h", "1"),
        ("node_modules/a/b.node", &big),
        ("node_modules/a/i.js", "1"),
        ("vendor/v", "1"),
    ];
    write(&project.root, &files);
    let trees = project.open();
    let script = "for f in gen.h node_modules/a/*; do echo 2 > $f; done; rm -r vendor/; touch node_modules/extra";
    assert!(run_in(&trees.create("w").unwrap(), script).0);
    assert!(trees.release("w").unwrap().change.is_none());

    let next = trees.create("next").unwrap();
    next.commands().unwrap();
    assert_eq!(listing(next.root()), listing(&project.root));
    for root in [&project.root, next.root()] {
        for (name, text) in files {
            assert!(read(root, name) == text, "{name}");
        }
    }
}

#[test]
fn build_output_looks_old_and_huge_files_are_named_as_missing() {
    let project = Project::new(&[(".gitignore", "*.o\ndata/\n"), ("a.c", ""), ("data/x", "")]);
    let tree = project.open().create("w").unwrap();
    write(&project.root, &[("a.o", "")]);
    for name in ["data/x", "stray"] {
        std::fs::File::create(project.root.join(name))
            .unwrap()
            .set_len(100 << 20)
            .unwrap();
    }
    assert_eq!(
        tree.commands().unwrap().missing,
        [Path::new("data"), Path::new("stray")]
    );
    sh(tree.root(), "test a.c -nt a.o; test -f a.o");
}

#[test]
fn links_that_a_check_leaves_behind_are_not_written_through() {
    let lock = "[[package]]\nname = \"outer\"\nsource = \"registry\"\n";
    let project = Project::new(&[
        ("Cargo.toml", ""),
        ("Cargo.lock", lock),
        (".gitignore", "target\n"),
    ]);
    write(
        &project.root,
        &[
            ("target/debug/.fingerprint/outer-1/lib", ""),
            ("../outside/only", ""),
        ],
    );
    let trees = project.open();
    let outside = project.root.with_file_name("outside");
    for link in ["target", "target/debug"] {
        let tree = trees.check_tree(&trees.snapshot().unwrap()).unwrap();
        sh(
            tree.root(),
            &format!(
                "mkdir -p target; rm -rf {link}; ln -s {} {link}",
                outside.display()
            ),
        );
        tree.commands().unwrap();
        assert_eq!(listing(&outside), "only");
    }
}

#[test]
fn a_build_folder_that_ignores_itself_is_not_copied_file_by_file() {
    let project = Project::new(&[("a.c", "")]);
    let configure = "mkdir -p build; echo '*' > build/.gitignore; echo $PWD > build/build.ninja";
    project.sh(&format!("{configure}; touch build/users-own"));
    let trees = project.open();
    let files = trees.snapshot().unwrap();
    // Once a check has configured its own, git ignores those files in its tree too.
    sh(trees.check_tree(&files).unwrap().root(), configure);

    let tree = trees.check_tree(&files).unwrap();

    let expected = format!("{}\n", tree.root().display());
    assert_eq!(read(tree.root(), "build/build.ninja"), expected);
    assert!(!tree.root().join("build/users-own").exists());
}
