//! What a model is told of tests: how to run them, and the part of their output that matters.

use consort_toolchains::{detect_test_commands, without_passing_lines};

use crate::sample::Sample;

fn one_test(name: &str, text: &str) -> Option<String> {
    detect_test_commands(Sample::new(&[(name, text)]).root())?.one
}

#[test]
fn each_known_runner_has_a_command_for_one_test() {
    for (name, expected) in [
        ("Cargo.toml", "cargo test -q --no-fail-fast NAME"),
        ("go.mod", "go test ./... -run NAME"),
        ("pytest.ini", "python3 -m pytest -q FILE -k NAME"),
    ] {
        assert_eq!(one_test(name, "").unwrap(), expected);
    }
    for (script, expected) in [
        (
            "TZ=UTC jest --config a.js",
            Some("npm run test -- FILE -t NAME"),
        ),
        ("vitest run && tsc", Some("npx vitest run FILE -t NAME")),
        (
            "node --test",
            Some("node --test --test-name-pattern=NAME FILE"),
        ),
        ("mocha test/*.js", Some("npx mocha FILE -g NAME")),
        ("./check.sh", None),
    ] {
        let manifest = format!(r#"{{"scripts": {{"test": "{script}"}}}}"#);
        assert_eq!(one_test("package.json", &manifest).as_deref(), expected);
    }
}

#[test]
fn a_project_of_several_languages_has_no_command_for_one_test() {
    let sample = Sample::new(&[("Cargo.toml", ""), ("go.mod", "")]);
    assert_eq!(detect_test_commands(sample.root()).unwrap().one, None);
}

#[test]
fn many_passing_lines_become_a_count_and_everything_else_stays() {
    let kept = "tests/test_b.py ..F. [ 90%]\ntest a::c ... FAILED\n--- FAIL: TestB (0.00s)\nprinted\n1 failed, 40 passed";
    for passing in [
        "tests/test_a.py ..s.   [ 40%]\n",
        "tests/test_a.py::test_b[x] PASSED [ 40%]\n",
        "test a::b ... ok\n",
        "    --- PASS: TestA/b (0.00s)\n",
        "  ✓ adds (2 ms)\n",
    ] {
        assert_eq!(
            without_passing_lines(&(passing.repeat(20) + kept)).unwrap(),
            format!("[20 lines of passing tests and progress are left out.]\n{kept}")
        );
        assert_eq!(without_passing_lines(&(passing.repeat(3) + kept)), None);
    }
}
