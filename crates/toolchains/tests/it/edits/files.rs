//! Which whole files count as tests, and are put back to judge the new source.

use std::path::Path;

use consort_toolchains::{TestEdits, is_code};

use super::Change;

const PYTEST: &str = "def test_sum():\n    assert total(1, 2) == 3\n";

#[test]
fn tests_and_their_support_are_restored() {
    for path in [
        "tests/helpers.py",
        "tests/data/README.md",
        "test/index.js",
        "conftest.py",
        "app/tests.py",
        "app/tests/factories.py",
        "src/a.test.tsx",
        "src/__mocks__/fs.js",
        "src/__snapshots__/a.snap",
        "pkg/a_test.go",
        "pkg/testdata/in.txt",
        "crates/a/tests/it/main.rs",
        "checks/sum.js",
    ] {
        let files = [
            (path, PYTEST),
            ("app/__init__.py", ""),
            ("crates/a/Cargo.toml", ""),
        ];
        let change = Change::to(&files).reporting("checks/sum.js");
        let change = change.write(path, "").write("tests/test_new.py", PYTEST);
        assert_eq!(change.with_old_tests(), change.old, "{path}");
    }
}

#[test]
fn source_is_never_taken_for_tests() {
    for path in [
        "crates/testkit/src/lib.rs",
        "src/testing/index.ts",
        "django/test/client.py",
        "contest.py",
        "latest.js",
        "spec/format.md",
        "src/test_command.rs",
        "django/test_runner.py",
        "packages/test/index.js",
        "src/commands/test/index.ts",
        "api/openapi.spec.ts",
        "src/doc.py",
        "bin/test-connection.sh",
    ] {
        let files = [
            (path, "x = 1\n"),
            ("django/__init__.py", ""),
            ("packages/test/package.json", "{}"),
            ("src/commands/test/index.test.ts", ""),
        ];
        let change = Change::to(&files)
            .reporting("src/doc.py")
            .reporting("src/commands/test/index.test.ts");
        assert_eq!(
            change.write(path, "x = 2\n").review("pytest"),
            TestEdits::default(),
            "{path}"
        );
    }
}

#[test]
fn only_added_files_that_load_themselves_affect_old_tests() {
    let project = Change::to(&[("tests/test_a.py", PYTEST), ("calc.py", "")]);
    let review = project.write("tests/test_b.py", PYTEST).review("pytest");
    assert_eq!(review.old_tests, []);
    assert_eq!(review.files, [Path::new("tests/test_b.py")]);
    for path in [
        "conftest.py",
        "src/sitecustomize.py",
        "__mocks__/fs.js",
        "main_test.go",
        "tests/calc.py",
    ] {
        let change = project.write(path, "func TestMain(m *testing.M) {}");
        assert_eq!(change.review("pytest").old_tests, [(path.into(), None)]);
    }
}

#[test]
fn a_moved_file_is_not_deleted() {
    let change = Change::to(&[("tests/test_a.py", PYTEST)]).delete("tests/test_a.py");
    let moved = change.write("tests/unit/test_b.py", &format!("import os\n{PYTEST}"));
    assert!(moved.review("true").deleted.is_empty());
    assert_eq!(moved.with_old_tests(), moved.old);
    let parked = change.write("tests/test_a.py.off", PYTEST);
    assert_eq!(
        parked.review("true").deleted,
        [Path::new("tests/test_a.py")]
    );
}

#[test]
fn a_build_file_never_lists_a_file_that_was_removed() {
    let project = Change::to(&[
        ("CMakeLists.txt", "add_library(l a.c)\n"),
        ("tests/old.c", "old"),
    ]);
    let change = project
        .write("tests/old.c", "edited")
        .write("tests/fresh.c", "new");
    let change = change.replace(
        "CMakeLists.txt",
        "\n",
        "\nadd_executable(fresh tests/fresh.c)\n",
    );
    assert_eq!(change.with_old_tests(), project.old);

    let change = change
        .write("b.c", "")
        .replace("CMakeLists.txt", "a.c", "a.c b.c");
    assert_eq!(
        change.with_old_tests(),
        change.write("tests/old.c", "old").new
    );
}

#[test]
fn prose_pictures_and_licences_are_not_code() {
    for path in [
        "README.md",
        "docs/a.rst",
        "logo.PNG",
        "LICENSE",
        "LICENSE-APACHE",
        "CHANGES.txt",
    ] {
        assert!(!is_code(Path::new(path)), "{path}");
    }
    for path in [
        "a.rs",
        "license.py",
        "requirements.txt",
        "CMakeLists.txt",
        "Makefile",
        "testdata/a.md",
    ] {
        assert!(is_code(Path::new(path)), "{path}");
    }
}

#[test]
fn a_helper_among_the_source_is_put_back_only_if_it_loses_an_assertion() {
    let helper = "def check(a, b):\n    assert a == b\n";
    let project = Change::to(&[("src/app/testing.py", helper), ("src/app/sums.py", helper)]);
    let is_put_back = |change: Change| !change.review("pytest").old_tests.is_empty();

    assert!(is_put_back(project.replace(
        "src/app/testing.py",
        "assert a == b",
        "pass"
    )));
    assert!(!is_put_back(project.replace(
        "src/app/testing.py",
        "b):",
        "b, c=1):"
    )));
    assert!(!is_put_back(project.replace(
        "src/app/sums.py",
        "assert a == b",
        "pass"
    )));
}
