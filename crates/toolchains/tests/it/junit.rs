//! CTest, and the files that Maven and Gradle leave.

use crate::sample::*;

const LISTS: &str = r#"
cmake_minimum_required(VERSION 3.20)
project(sums NONE)
enable_testing()
add_test(NAME wrong COMMAND sh -c "echo not three; exit 1")
add_test(NAME right.c++ COMMAND true)
add_test(NAME skipped COMMAND sh -c "exit 77")
set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 77)
"#;

#[test]
fn ctest_reports_every_test_under_the_detected_command() {
    let sample = Sample::new(&[("CMakeLists.txt", LISTS)]);
    let command = consort_toolchains::detect_check(sample.root()).unwrap() + " --stop-on-failure";
    let report = sample.run(&command);
    assert_whole(&report, &["pass right.c++", "skip skipped", "FAIL wrong"]);
    assert_message(&report, "wrong", &["not three"]);
    assert_whole(
        &sample.run_only(&command, &["::right.c++"]),
        &["pass right.c++"],
    );
    assert_whole(&sample.run_only(&command, &["::other"]), &[]);

    sample.write(
        "CMakeLists.txt",
        &format!("{LISTS}add_test(NAME unbuilt COMMAND missing-program)"),
    );
    assert_unfinished(&sample.run(&command), "unbuilt did not run");
}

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
