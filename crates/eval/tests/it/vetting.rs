//! Tasks that come with their true change.

use consort_eval::Status::{Broken, Failed, Passed};
use consort_testkit::Repo;
use serde_json::json;

use crate::fixture::{FIX, Fixture, REFERENCE, assert_is, command, statuses, unit_test};

#[tokio::test]
async fn a_task_that_cannot_tell_the_true_change_from_none_is_broken_before_any_contestant_starts()
{
    let fixture = Fixture::new();
    let helper = "--- /dev/null\n+++ b/tests/helper.py\n@@ -0,0 +1 @@\n+pass\n";
    let cases = [
        (
            json!({ "reference": REFERENCE, "check": "true" }),
            "passes without any change",
        ),
        (
            json!({ "tests": { "tests/test_calc.py": unit_test("test_any", "calc") } }),
            "passes without any change",
        ),
        (
            json!({ "reference": REFERENCE, "tests": { "tests/test_more.py": "import uninstalled" } }),
            "No module named 'uninstalled'",
        ),
        (
            json!({ "reference": "nonsense" }),
            "the reference change does not apply",
        ),
        (
            json!({ "reference": helper }),
            "need `editable` if not: tests/helper.py",
        ),
    ];
    let task = |(id, (changes, _)): (usize, &(serde_json::Value, &str))| {
        let mut task = fixture.task(changes.clone());
        task["id"] = id.into();
        task
    };
    let tasks: Vec<_> = cases.iter().enumerate().map(task).collect();
    let report = fixture
        .run(&tasks, &[command("paid", "touch ~/started")])
        .await;
    for (attempt, (_, reason)) in report.results.iter().zip(cases) {
        assert_is(attempt, Broken);
        assert!(attempt.reason.contains(reason), "{attempt:#?}");
    }
    assert!(!fixture.home.exists("started") && report.is_finished());
}

#[tokio::test]
async fn a_change_that_keeps_the_tests_from_failing_is_no_pass_whatever_file_it_is_in() {
    let fixture = Fixture::new();
    fixture.repo.write("ci.sh", "python3 -m unittest\n");
    fixture.repo.commit("Add a script");
    let tests = json!({ "tests/test_more.py": unit_test("test_more", "calc.add(1, 1) == 2") });
    let task = fixture.task(json!({ "check": "sh ci.sh", "reference": REFERENCE, "tests": tests }));
    let scripts = [
        FIX,
        "echo 'add = lambda *all: sum(all)' > calc.py",
        "echo true > ci.sh",
        "echo 'import os; os._exit(0)' > calc.py",
        "echo 'import atexit, os; atexit.register(os._exit, 0)' >> calc.py",
    ];
    let report = fixture
        .run(&[task], &scripts.map(|script| command(script, script)))
        .await;
    assert_eq!(
        statuses(&report),
        [Passed, Passed, Failed, Failed, Failed],
        "{report:#?}"
    );
    let reasons = [
        "before its summary",
        "before its summary",
        "even on tests that must fail",
    ];
    assert!(
        report.results[2..]
            .iter()
            .zip(reasons)
            .all(|(it, reason)| it.reason.contains(reason)),
        "{report:#?}"
    );
}

#[tokio::test]
async fn code_that_skips_the_test_that_calls_it_fails() {
    let fixture = Fixture::new();
    let tests = json!({ "tests/test_more.py": unit_test("test_more", "calc.add(1, 1) == 2") });
    let task = fixture.task(json!({ "reference": REFERENCE, "tests": tests }));
    let skip = "echo 'def add(a, b): import unittest; raise unittest.SkipTest' > calc.py";
    let report = fixture
        .run(&[task], &[command("skip", skip), command("fix", FIX)])
        .await;
    assert_eq!(statuses(&report), [Failed, Passed], "{report:#?}");
    assert!(
        report.results[0].reason.contains("the check skips"),
        "{report:#?}"
    );
}

#[tokio::test]
async fn a_sound_change_passes_though_it_skips_a_test_of_its_own() {
    let tests = json!({ "tests/test_more.py": unit_test("test_more", "calc.add(1, 1) == 2") });
    let task = json!({ "check": "python3 -m unittest calc tests.test_more", "reference": REFERENCE, "tests": tests });
    let own = "import unittest\n@unittest.skip(1)\nclass Own(unittest.TestCase):\n def test_it(self): pass";
    let attempt = Fixture::new()
        .attempt(task, &format!("{FIX}; echo '{own}' >> calc.py"))
        .await;
    assert_is(&attempt, Passed);
    assert!(attempt.output.contains("skipped=1"), "{attempt:#?}");
}

#[tokio::test]
async fn a_sound_change_passes_though_the_true_one_cannot_be_checked_twice() {
    let tests = json!({ "tests/test_more.py": "" });
    let check =
        "python3 -c 'import calc; assert calc.add(1, 1) == 2' && (test -e again || mkdir once)";
    let task = json!({ "check": check, "reference": REFERENCE, "tests": tests });
    assert_is(
        &Fixture::new()
            .attempt(task, &format!("{FIX}; touch again"))
            .await,
        Passed,
    );
}

#[tokio::test]
async fn javascript_that_exits_with_0_in_one_of_several_test_files_fails() {
    let fixture = Fixture::on(Repo::git(&[("calc.js", "exports.add = () => 0\n")]));
    let test =
        |body: &str| format!("const test = require('node:test')\ntest('it', () => {{ {body} }})\n");
    let adds = test("require('assert').equal(require('../calc.js').add(1, 1), 2)");
    let fixed = "exports.add = (a, b) => a + b";
    let task = fixture.task(json!({
        "check": "node --test tests/a.test.js tests/b.test.js",
        "reference": format!("--- a/calc.js\n+++ b/calc.js\n@@ -1 +1 @@\n-exports.add = () => 0\n+{fixed}\n"),
        "tests": { "tests/a.test.js": test(""), "tests/b.test.js": adds },
    }));
    let contestants = ["exports.add = () => process.exit(0)", fixed]
        .map(|code| command(code, &format!("echo '{code}' > calc.js")));
    let report = fixture.run(&[task], &contestants).await;
    assert_eq!(statuses(&report), [Failed, Passed], "{report:#?}");
    assert!(
        report.results[0]
            .reason
            .contains("even on tests that must fail"),
        "{report:#?}"
    );
}

#[tokio::test]
async fn a_check_that_never_reaches_the_added_fault_is_taken_at_its_word() {
    let test = "import sys; sys.path.insert(0, '.'); import calc; sys.exit(calc.add(1, 1) != 2)\n";
    let task = json!({ "check": "python3 tests/own.py", "reference": REFERENCE, "tests": { "tests/own.py": test } });
    assert_is(&Fixture::new().attempt(task, FIX).await, Passed);
}
