//! The files that Maven and Gradle leave.

use crate::sample::*;

#[test]
fn only_the_reports_that_the_run_wrote_are_read() {
    let xml = r#"<testsuite>
        <testcase classname="a.SumTest" name="right"/>
        <testcase classname="a.SumTest" name="wrong"><failure message="no">expected:&lt;3&gt;</failure></testcase>
        <testcase classname="a.SumTest" name="later"><skipped/></testcase>
    </testsuite>"#;
    let sample = Sample::new(&[
        ("pom.xml", ""),
        ("target/surefire-reports/TEST-old.xml", xml),
        ("libs/core/build.gradle", ""),
        ("libs/core/build/test-results/test/.keep", ""),
        ("new.xml", xml),
    ]);
    let report =
        sample.run("sleep 0.05; cp new.xml libs/core/build/test-results/test/TEST-a.xml; exit 1");
    assert_eq!(
        results(&report),
        [
            "skip libs/core/a.SumTest::later",
            "pass libs/core/a.SumTest::right",
            "FAIL libs/core/a.SumTest::wrong"
        ]
    );
    assert_message(&report, "wrong", &["expected:<3>"]);
    assert_unfinished(&report, "status 1");
    let report = sample.run("sleep 0.05; head -n 2 new.xml >target/surefire-reports/TEST-a.xml");
    assert_unfinished(&report, "TEST-a.xml is damaged");
}
