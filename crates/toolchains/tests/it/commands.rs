//! Unknown runners, TAP, and the wrapper itself.

use consort_toolchains::looks_like_test_run;

use crate::sample::*;

const FAILING: &str =
    "import unittest\nclass T(unittest.TestCase):\n  def test_a(self): self.fail()\n";

#[test]
fn an_unknown_runner_has_only_its_exit_status() {
    let sample = Sample::new(&[]);
    assert_whole(
        &sample.run("echo 'ok 1 - a'; echo 'test a ... FAILED'"),
        &[],
    );
    assert_whole(&sample.run("exec true # it's a comment"), &[]);
    assert_unfinished(&sample.run("echo 3 passed; exit 3"), "status 3");
    assert_unfinished(&sample.run("if"), "status 2");
    assert_unfinished(&sample.run("kill -9 $PPID"), "");
}

#[test]
fn a_failing_runner_does_not_stop_later_steps() {
    let sample = Sample::new(&[("test_a.py", FAILING)]);
    let command = "python3 -m unittest && touch later";
    assert_unfinished(&sample.run_with(command, false, &[]), "status 1");
    assert!(!sample.root().join("later").exists());

    assert_whole(&sample.run(command), &["FAIL test_a.py::T.test_a"]);
    assert!(sample.root().join("later").exists());
    assert_unfinished(&sample.run("python3 -m unittest && false"), "status 1");
    assert_unfinished(&sample.run("false && python3 -m unittest"), "status 1");
}

#[test]
fn a_masked_failure_is_never_green_whatever_becomes_of_its_record() {
    let sample = Sample::new(&[("test_a.py", FAILING)]);
    for damage in [
        "rm events.jsonl",
        "rm -r ./*",
        ": >events.jsonl; rm masked",
        "sed -i.old '2,$d' events.jsonl",
        "sed -i.old /failed/d events.jsonl; rm masked",
        "sed -i.old s/failed/fai/ events.jsonl; rm masked",
    ] {
        let command = format!("python3 -m unittest && cd \"$CONSORT_TEST_RECORD\" && {damage}");
        assert!(sample.run(&command).unfinished.is_some(), "{damage}");
    }
}

#[test]
fn tap_is_held_to_its_plan() {
    let sample = Sample::new(&[]);
    let run = |tap: &str| {
        sample.write("tap", tap);
        sample.run("cat tap")
    };
    let report =
        run("1..4\nok 1 - a\nnot ok 2 - b\n# got 3\nok 3 a\nok 4 c # SKIP\nok 1 d\n1..1\n");
    assert_whole(
        &report,
        &["pass a", "pass a #2", "FAIL b", "skip c", "pass d"],
    );
    assert_message(&report, "b", &["got 3"]);

    assert_unfinished(&run("1..2\nok 1 - a\n"), "1 of 2");
    assert_unfinished(&run("TAP version 13\nok 1 - a\n"), "without its plan");
    assert_unfinished(&run("1..1\nBail out! No database\n"), "No database");
    let printed = run("1..2\nok 1 - a\nok 2 - printed\nnot ok 2 - b\n");
    assert_unfinished(&printed, "does not account for");
    assert_eq!(printed.passes().count(), 0);
}

#[test]
fn test_runs_are_told_from_other_commands() {
    for command in [
        "cd web && CI=1 pnpm -r run test:unit | tail",
        "uv run pytest -q",
        ".venv/bin/python3.12 -m unittest",
        "cargo +nightly nextest run",
        "./scripts/run_tests.sh",
        "node --test",
        "make check",
    ] {
        assert!(looks_like_test_run(command), "{command}");
    }
    for command in [
        "cat tests/test_a.py",
        "test -f a",
        "git commit -m 'add test'",
        "npm install jest",
        "cargo check",
        "grep -r pytest .",
    ] {
        assert!(!looks_like_test_run(command), "{command}");
    }
}
