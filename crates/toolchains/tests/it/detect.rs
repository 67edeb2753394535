//! Which test command a project's files lead to.

use consort_toolchains::detect_check;

use crate::sample::Sample;

#[track_caller]
fn check(files: &[(&str, &str)], expected: &str) {
    let command = detect_check(Sample::new(files).root());
    assert_eq!(command.as_deref().unwrap_or("none"), expected);
}

fn package(script: &str) -> String {
    format!(
        "\u{feff}{{\"scripts\": {{\"test\": {script:?}}}, \"devDependencies\": {{\"tool\": \"1\"}}}}"
    )
}

#[test]
fn each_language_has_its_command() {
    check(&[], "none");
    check(&[("package.json", "[1]")], "none");
    check(
        &[(
            "package.json",
            &package("echo \"Error: no test specified\" && exit 1"),
        )],
        "none",
    );
    check(&[("package.json", &package("jest"))], "npm run test");
    check(
        &[("Cargo.toml", "[workspace]\r\n")],
        "cargo test --workspace --no-fail-fast",
    );
    check(&[("Makefile", "all:\ntest: all\n")], "make test");
    check(
        &[("tests/test_a.py", "def test_a(): pass")],
        "python3 -m pytest",
    );
    check(
        &[("conftest.py", ""), ("poetry.lock", "")],
        "poetry run python -m pytest",
    );
    let unittest = ("test_a.py", "class A(unittest.TestCase)");
    check(&[unittest], "python3 -m unittest discover");
    check(
        &[unittest, ("tox.ini", "pytest")],
        "if python3 -c 'import pytest' 2>/dev/null; then python3 -m pytest; else python3 -m unittest discover; fi",
    );
}

#[test]
fn a_virtual_environment_need_not_be_active() {
    let environment = (".venv/pyvenv.cfg", "");
    check(
        &[environment, ("conftest.py", "")],
        ".venv/bin/python -m pytest",
    );
    check(
        &[environment, ("my site/manage.py", "")],
        "(cd 'my site' && ../.venv/bin/python manage.py test)",
    );
}

#[test]
fn ci_is_set_only_for_a_runner_that_would_watch() {
    let root = package("pnpm -r run test");
    for (script, expected) in [
        ("vitest run", "pnpm run test"),
        ("vitest", "CI=1 pnpm run test"),
    ] {
        check(
            &[
                ("package.json", &root),
                ("pnpm-lock.yaml", ""),
                ("packages/a/package.json", &package(script)),
            ],
            expected,
        );
    }
}

#[test]
fn parts_that_are_not_installed_or_need_a_browser_are_left_out() {
    check(
        &[
            ("apps/a/package.json", &package("jest")),
            ("apps/b/package.json", &package("jest")),
            ("apps/b/yarn.lock", ""),
            ("apps/b/node_modules/tool/index.js", ""),
        ],
        "(cd apps/b && yarn run test)",
    );
    check(
        &[
            ("package.json", &package("npm test --workspaces")),
            ("node_modules/tool/index.js", ""),
            ("admin/package.json", &package("playwright test")),
            ("web/package.json", &package("mocha")),
            ("go.mod", ""),
        ],
        "failed=0; go test ./... || failed=1; (cd web && npm run test) || failed=1; exit $failed",
    );
    check(
        &[("package.json", &package("jest")), ("go.mod", "")],
        "go test ./...",
    );
}

#[test]
fn cmake_builds_with_the_users_options_for_tests() {
    check(
        &[
            ("CMakeLists.txt", "include(CTest)"),
            ("Makefile", "test:"),
            (
                "out/CMakeCache.txt",
                "//Run tests: all\nA_TESTS:BOOL=ON\nSHARED:BOOL=ON\nCMAKE_BUILD_TYPE:STRING=\n",
            ),
        ],
        "cmake -B out -DA_TESTS=ON && cmake --build out -j 4 && ctest --test-dir out --output-on-failure --no-tests=error",
    );
}
