//! What the recorder reads from Meson.

use crate::sample::*;

const BUILD: &str = "project('sums')
sh = find_program('sh')
test('wrong', sh, args: ['-c', 'echo not three; exit 1'])
test('right', sh, args: ['-c', 'true'])
test('skipped', sh, args: ['-c', 'exit 77'])
";

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn meson_reports_every_test_under_the_detected_command() {
    let sample = Sample::new(&[("meson.build", BUILD)]);
    let command = consort_toolchains::detect_check(sample.root()).unwrap();
    let report = sample.run(&command);
    assert_whole(
        &report,
        &["pass sums:right", "skip sums:skipped", "FAIL sums:wrong"],
    );
    assert_message(&report, "sums:wrong", &["not three"]);

    // The second run finds the build folder configured.
    let slow = "test('slow', sh, args: ['-c', 'sleep 30'], timeout: 1)";
    sample.write(
        "meson.build",
        &format!("project('sums')\nsh = find_program('sh')\n{slow}\n"),
    );
    assert_whole(&sample.run(&command), &["FAIL sums:slow"]);
}
