use consort_worktree::{detect_check, failures};

use crate::project::write;

#[test]
fn the_test_command_is_detected() {
    let check = |files: &[(&str, &str)], expected: Option<&str>| {
        let dir = tempfile::tempdir().unwrap();
        write(dir.path(), files);
        assert_eq!(detect_check(dir.path()).as_deref(), expected, "{files:?}");
    };
    let package = (
        "package.json",
        "\u{feff}{\"scripts\": {\"test\": \"jest\"}}",
    );
    check(&[], None);
    check(
        &[(
            "package.json",
            r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#,
        )],
        None,
    );
    check(&[package], Some("CI=1 npm run test"));
    check(
        &[package, ("pnpm-lock.yaml", "")],
        Some("CI=1 pnpm run test"),
    );
    check(
        &[("Cargo.toml", "[workspace]\r\n")],
        Some("cargo test --workspace --no-fail-fast"),
    );
    check(
        &[("tests/test_a.py", "def test_a(): pass")],
        Some("python3 -m pytest"),
    );
    check(
        &[("test_a.py", "class A(unittest.TestCase)")],
        Some("python3 -m unittest discover"),
    );
    let either = "if python3 -c 'import pytest' 2>/dev/null; then python3 -m pytest; else python3 -m unittest discover; fi";
    check(
        &[
            ("test_a.py", "class A(unittest.TestCase)"),
            ("tox.ini", "pytest"),
        ],
        Some(either),
    );
    check(
        &[("test_a.py", "def test_a(): pass"), ("tox.ini", "pytest")],
        Some("python3 -m pytest"),
    );
    check(&[("Makefile", "all:\ntest: all\n")], Some("make test"));
    let both = "failed=0; go test ./... || failed=1; CI=1 npm run test || failed=1; exit $failed";
    check(&[package, ("go.mod", "")], Some(both));
}

const CARGO: &str = "running 2 tests\n\nfailures:\n    a::b\n    src/lib.rs - f (line 3)\n\n\
                     test result: FAILED. 0 passed; 2 failed; 0 ignored\nerror: test failed, to rerun pass `--lib`\n";

#[test]
fn failing_tests_are_named() {
    let cases: [(&str, &[&str]); 8] = [
        (
            &format!("{CARGO}{CARGO}error: 2 targets failed:\n"),
            &["a::b", "a::b #2", "src/lib.rs - f", "src/lib.rs - f #2"],
        ),
        (
            "        FAIL [   0.004s] c a\n     Summary [   0.1s] 2 tests run: 1 passed, 1 failed\n        FAIL [   0.004s] (1/2) c a\n",
            &["c a"],
        ),
        (
            "\x1b[31mFAILED\x1b[0m t.py::a[x - y] - assert [1]\r\nERROR t.py::b\r\n=== 1 failed, 2 passed, 1 error in 0.1s ===\r\n",
            &["t.py::a[x - y]", "t.py::b"],
        ),
        (
            "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/x (0.00s)\nFAIL\nFAIL\tm/p\t0.1s\n",
            &["m/p TestA", "m/p TestA/x"],
        ),
        (
            "FAIL a.test.js (5.1 s)\n  ● s › t\n\nSummary of all failing tests\nFAIL a.test.js\n  ● s › t\n\n\
             Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 total\n",
            &["a.test.js › s › t"],
        ),
        (
            " FAIL  a.test.ts > s > t\n Test Files  1 failed (1)\n      Tests  1 failed | 1 passed (2)\n",
            &["a.test.ts > s > t"],
        ),
        (
            "  1) t\n\n  0 passing (3ms)\n  1 failing\n\n  1) s\n       t:\n     Error: no\n",
            &["s t"],
        ),
        (
            "✖ t (1.2ms)\nℹ fail 1\n\n✖ failing tests:\n\ntest at a.js:1:1\n✖ t (1.2ms)\n",
            &["t"],
        ),
    ];
    for (output, expected) in cases {
        assert_eq!(
            Vec::from_iter(failures(output).unwrap_or_default()),
            expected,
            "{output}"
        );
    }
}

#[test]
fn an_incomplete_list_is_not_given() {
    for output in [
        "make: *** [test] Error 1\n",
        CARGO,
        &format!("{CARGO}running 1 test\nerror: 2 targets failed:\n"),
        "error: could not compile `a`\n--- FAIL: TestA (0.00s)\nFAIL\tm\t0.1s\n",
        "FAILED t.py::a\n!!!!! stopping after 1 failures !!!!!\n1 failed in 0.1s\n",
        "[cut]\nFAILED t.py::a\n=== 2 failed in 0.1s ===\n",
        "--- FAIL: TestA (0.00s)\nFAIL\tm\t0.1s\nFAIL\tm/b [build failed]\n",
        "--- FAIL: TestA (0.00s)\npanic: boom\nFAIL\tm\t0.1s\n",
        "FAIL a.js\n  ● Test suite failed to run\nTest Suites: 1 failed, 1 total\nTests: 1 failed, 1 total\n",
        "  1 failing\n\n  1) s\n       \"before all\" hook for \"t\":\n",
        "not ok 1 - /p/a.test.js\n# fail 1\n",
    ] {
        assert_eq!(failures(output), None, "{output}");
    }
}
