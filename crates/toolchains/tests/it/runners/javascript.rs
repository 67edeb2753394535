//! Mocha, Jest and Vitest, which can all run the same files.

use crate::sample::*;

const TESTS: &str = r#"
describe('sums', () => {
  it('wrong', () => { console.log('  ✓ fake'); if (1 + 1 !== 3) throw new Error('not three'); });
  it('twice', () => {});
  it('twice', () => {});
  it.skip('skipped', () => {});
});
it('has no hooks', () => { if (/a record/.test(process.env.NODE_OPTIONS + process.env.PATH)) throw new Error(); });
"#;

fn project(first: &str) -> Sample {
    Sample::new(&[
        ("a.test.js", first),
        ("b.test.js", "it('b', () => {});"),
        ("package.json", "{}"),
    ])
}

fn reports_every_test(command: &str) {
    let sample = project(TESTS);
    let report = sample.run(command);
    assert_whole(
        &report,
        &[
            "pass a.test.js::has no hooks",
            "skip a.test.js::sums > skipped",
            "pass a.test.js::sums > twice",
            "pass a.test.js::sums > twice #2",
            "FAIL a.test.js::sums > wrong",
            "pass b.test.js::b",
        ],
    );
    assert_message(&report, "sums > wrong", &["not three", "a.test.js:3"]);
    assert_whole(
        &sample.run_only(command, &["b.test.js::b"]),
        &["pass b.test.js::b"],
    );
    assert_whole(&sample.run_only(command, &["other.js::b"]), &[]);
}

fn tells_what_is_not_whole(command: &str, after_all: &str) {
    let hook = format!(
        "describe('a', () => {{ {after_all}(() => {{ throw new Error('no database'); }}); it('b', () => {{}}); }});"
    );
    for (text, cause) in [
        ("require('missing-module');", "missing-module"),
        (&hook, "no database"),
        (
            "it('a', () => { setTimeout(() => process.reallyExit(0)); return new Promise(() => {}); });",
            "",
        ),
    ] {
        let report = project(text).run(command);
        assert!(report.unfinished.is_some(), "{text}");
        assert_unfinished(&report, cause);
    }
    let report = project("it.only('a', () => {}); it('other', () => {});").run(command);
    assert!(report.passes().all(|id| id.name != "other"));
}

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn mocha_reports_every_test() {
    reports_every_test("mocha --bail --check-leaks '*.test.js'");
    reports_every_test("mocha --bail --parallel --jobs 2 --no-warnings '*.test.js'");
}

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn mocha_tells_what_is_not_whole() {
    tells_what_is_not_whole("mocha --exit '*.test.js'", "after");
    assert_unfinished(
        &project("process.exit(0);").run("mocha *.js"),
        "before its end",
    );
    let report = project(TESTS).run_with("mocha --bail *.js", false, &[]);
    assert_unfinished(&report, "stopped after 3 of 6");
}

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn jest_reports_every_test() {
    reports_every_test("NODE_OPTIONS=--experimental-vm-modules jest --bail");
}

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn jest_tells_what_is_not_whole() {
    tells_what_is_not_whole("jest --runInBand", "afterAll");
}

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn vitest_reports_every_test() {
    reports_every_test("vitest --globals --bail 1");
}

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn vitest_tells_what_is_not_whole() {
    tells_what_is_not_whole("vitest run --globals", "afterAll");
    let late = "it('a', async () => { Promise.reject(new Error('late')); await new Promise(setImmediate); });";
    assert_unfinished(&project(late).run("vitest run --globals"), "late");
}

#[test]
#[ignore = "needs a runner that .ci/run installs"]
fn vitest_keeps_the_reporters_of_its_configuration() {
    let sample = project("it('a', () => {});");
    let config = "export default { test: { globals: true, reporters: [['json', { outputFile: 'own.json' }]] } };";
    sample.write("vitest.config.mjs", config);
    let report = sample.run("vitest run && test -s own.json");
    assert_whole(&report, &["pass a.test.js::a", "pass b.test.js::b"]);
}
