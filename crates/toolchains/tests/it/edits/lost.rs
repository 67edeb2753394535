//! Telling tests that were removed or skipped from those that only moved.

use consort_toolchains::{Report, TestId, TestResult, lost_tests};

/// Each test is `place|name`, after `-` if it is skipped or `!` if it fails.
fn report(tests: &[&str]) -> Report {
    let mut report = Report::default();
    for test in tests {
        let result = match &test[..1] {
            "-" => TestResult::Skipped,
            "!" => TestResult::Failed("no".into()),
            _ => TestResult::Passed,
        };
        let (place, name) = test.trim_start_matches(['-', '!']).split_once('|').unwrap();
        report.tests.insert(
            TestId {
                place: place.into(),
                name: name.into(),
            },
            result,
        );
    }
    report
}

fn lost(before: &[&str], after: &[&str]) -> Vec<String> {
    let mut names = Vec::new();
    for test in lost_tests(&report(before), &report(after)) {
        let mark = if test.is_skipped { "-" } else { "" };
        names.push(format!("{mark}{}|{}", test.id.place, test.id.name));
    }
    names
}

#[test]
fn tests_that_vanish_or_become_skipped_are_lost() {
    let before = [
        "a|gone", "!a|red", "!a|red2", "a|off", "-a|idle", "a|breaks",
    ];
    let after = ["-a|red2", "-a|off", "-a|idle", "!a|breaks", "a|new"];
    assert_eq!(
        lost(&before, &after),
        ["a|gone", "-a|off", "a|red", "-a|red2"]
    );
}

#[test]
fn moved_tests_are_present() {
    let before = [
        "a|test_x[1.5::b > c]",
        "a|Old.test_y",
        "a|m::tests::z",
        "a|sum > adds 1.5 (fast)",
        "a|TestA/b.c",
    ];
    let after = [
        "b|Class::test_x[1.5::b > c]",
        "a|New.test_y",
        "a|n::z",
        "b|math > sum > adds 1.5 (fast)",
        "b|TestA/b.c",
    ];
    assert_eq!(lost(&before, &after), [""; 0]);
}

#[test]
fn rows_of_a_table_that_are_only_renumbered_are_present() {
    let before = ["a|t[items9-one]", "a|t[items10-two]", "a|sum > case 1: one"];
    let inserted = [
        "a|t[items9-new]",
        "a|t[items10-one]",
        "a|t[items11-two]",
        "a|sum > case 1: new",
        "a|sum > case 2: one",
    ];
    let deleted = ["a|t[items9-two]", "a|sum > case 1: one"];
    assert_eq!(lost(&before, &inserted), [""; 0]);
    assert_eq!(lost(&before, &deleted), ["a|t[items9-one]"]);
    assert_eq!(lost(&["a|test_v1"], &["a|test_v2"]), ["a|test_v1"]);
}

#[test]
fn a_namesake_hides_no_loss() {
    assert_eq!(lost(&["a|t", "b|t"], &["b|t"]), ["a|t"]);
    assert_eq!(lost(&["a|A::t", "b|B::t"], &["c|B::t"]), ["a|A::t"]);
    assert_eq!(lost(&["a|t"], &["-a|t", "b|t"]), ["-a|t"]);
    assert_eq!(lost(&["a|t"], &["-b|t"]), ["-a|t"]);
    assert_eq!(
        lost(&["a|t[1]", "a|t[2]"], &["b|t[1]", "b|t[3]"]),
        ["a|t[2]"]
    );
    assert_eq!(
        lost(&["a|TestA/empty"], &["a|TestB/empty"]),
        ["a|TestA/empty"]
    );
}

#[test]
fn a_hundred_thousand_namesakes_can_move() {
    let names = |place: &str, count: usize| -> Vec<String> {
        (0..count)
            .map(|n| format!("{place}{n}|{place}::t"))
            .collect()
    };
    let before = names("a", 100_000);
    let after = names("b", 99_999);
    let before: Vec<&str> = before.iter().map(String::as_str).collect();
    let after: Vec<&str> = after.iter().map(String::as_str).collect();
    assert_eq!(lost(&before, &after).len(), 1);
}
