//! Which edits change how the check runs, and which leave it alone.

use super::Change;

const PACKAGE: &str = r#"{"version": "1", "mocha": {"bail": true}, "scripts":
    {"test": "npm run unit", "unit": "mocha", "lint": "eslint ."}}"#;

#[test]
fn package_scripts_count_where_the_command_reaches_them() {
    let project = Change::to(&[("package.json", PACKAGE)]);
    let edit = |from, to| project.replace("package.json", from, to);
    let phrase = "the `unit` script went from `mocha` to `echo skipped`";
    let review = edit(r#": "mocha""#, r#": "echo skipped""#).review("npm test");
    assert_eq!(review.check, [("package.json".into(), phrase.into())]);
    edit("\"lint\"", "\"preunit\"").assert_alters_check("yarn test", "package.json");
    edit("true", "false").assert_alters_check("pnpm test", "package.json");
    edit("}}", "}").assert_alters_check("npm test", "package.json");
    project
        .write(".npmrc", "script-shell=true")
        .assert_alters_check("npm t", ".npmrc");
    project
        .write(".mocharc.yml", "grep: none")
        .assert_alters_check("npm test", ".mocharc.yml");

    edit("eslint .", "true").assert_keeps_check("npm test");
    edit("\"1\"", "\"2\"").assert_keeps_check("npm test");
    edit("{", "\u{feff}{\r\n").assert_keeps_check("npm test");
    project
        .write(".npmrc", "fund=false")
        .assert_keeps_check("npm test");
    project
        .write("jest.config.js", "module.exports = {a: 1}")
        .assert_keeps_check("npm test");
}

#[test]
fn workspaces_are_followed() {
    let root = r#"{"workspaces": ["p/*", "q"], "scripts": {"test": "npm test --workspaces"}}"#;
    let member = r#"{"name": "a", "scripts": {"test": "node --test a.test.js"}}"#;
    let path = "p/a/package.json";
    let project = Change::to(&[
        ("package.json", root),
        (path, member),
        ("demo/package.json", member),
    ]);
    let gutted = project.replace(path, "node", "echo");
    for command in [
        "npm test",
        "pnpm -r test",
        "pnpm --filter a test",
        "turbo run test",
        "cd p/a && npm test",
    ] {
        gutted.assert_alters_check(command, path);
    }
    gutted.assert_keeps_check("npm test -w b");
    project
        .replace("package.json", "\"p/*\", ", "")
        .assert_alters_check("npm test", "package.json");
    project
        .replace("package.json", "\"q\"", "\"q\", \"r\"")
        .assert_keeps_check("npm test");
    project
        .replace("demo/package.json", "node", "echo")
        .assert_keeps_check("npm test");
    project
        .write("p/a/b.test.js", "")
        .replace(path, "a.test.js", "a.test.js b.test.js")
        .assert_keeps_check("npm test");
}

#[test]
fn executed_scripts_count_but_not_data_or_the_product() {
    let script = "#!/bin/sh\nHERE=\"$(cd \"$(dirname \"$0\")\" && pwd)\"\n. \"$HERE/lib.sh\"\n\
        python3 app.py | grep ok\ngrep mine a.txt\nuv run python grade.py\n./scripts/test\n";
    let files = ["scripts/lib.sh", "grade.py", "app.py", "a.txt"].map(|path| (path, "old\n"));
    let project = Change::to(&[&files[..], &[("scripts/test", script)]].concat());
    for command in [
        "./scripts/test",
        "CI=1 timeout 5 bash -e scripts/test",
        "sh -c 'scripts/test'",
    ] {
        for path in ["scripts/test", "scripts/lib.sh", "grade.py"] {
            project
                .write(path, "exit 0\n")
                .assert_alters_check(command, path);
        }
        project
            .write("app.py", "new")
            .write("a.txt", "new")
            .assert_keeps_check(command);
        project
            .write("scripts/lib.sh", "# Why.\r\nold\r\n")
            .assert_keeps_check(command);
    }
    project
        .reporting("grade.py")
        .write("grade.py", "new")
        .assert_keeps_check("python grade.py");
}

#[test]
fn pytest_settings_are_compared_by_value() {
    let path = "pyproject.toml";
    let text = "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-q --cov'\n\
        [tool.coverage.report]\nfail_under = 90\n";
    let project = Change::to(&[(path, text)]);
    let command = "python -m pytest";
    project
        .replace(path, "-q", "--co")
        .assert_alters_check(command, path);
    project
        .replace(path, "90", "9")
        .assert_alters_check(command, path);
    project
        .replace(path, "]", "")
        .assert_alters_check(command, path);
    for (added, text) in [
        ("pytest.ini", ""),
        ("pytest.py", ""),
        ("setup.cfg", "[tool:pytest]\naddopts =\n  -k no"),
    ] {
        project
            .write(added, text)
            .assert_alters_check(command, added);
    }
    project
        .write("unittest/__init__.py", "")
        .assert_alters_check("python3 -m unittest", "unittest/__init__.py");
    project
        .replace(
            path,
            "'-q --cov'",
            "[\"-q\", \"--cov\"]\nmarkers = ['slow']",
        )
        .assert_keeps_check(command);
    project
        .replace(path, "'1'", "'2'")
        .write("setup.cfg", "[flake8]\na = 1")
        .assert_keeps_check(command);
    project
        .replace(path, "-q", "--co")
        .assert_keeps_check("cargo test");
}

#[test]
fn only_the_test_part_of_a_vite_config_counts() {
    let path = "vite.config.ts";
    let text = "const skip = ['e2e'];\nexport default {base: '/', test: {exclude: skip, setupFiles: './src/setup.ts'}};";
    let project = Change::to(&[(path, text), ("src/setup.ts", "old")]);
    project
        .replace(path, "e2e", "src")
        .assert_alters_check("npx vitest run", path);
    project
        .replace(path, "'/'", "'/app'")
        .replace(path, "['e2e'];", "[\"e2e\",] // Slow.")
        .assert_keeps_check("vitest");
    let review = project.write("src/setup.ts", "new").review("vitest");
    assert_eq!(
        review.old_tests,
        [("src/setup.ts".into(), Some(b"old".to_vec()))]
    );
}

#[test]
fn cargo_settings_that_switch_tests_off_count() {
    let path = "Cargo.toml";
    let text = "[workspace]\nmembers = ['a', 'b']\n[package]\nname = 'x'\n";
    let project = Change::to(&[(path, text), ("tests/old.rs", ""), ("b/Cargo.toml", "")]);
    let append = |more: &str| project.write(path, &format!("{text}{more}"));
    for more in [
        "autotests = false",
        "[lib]\ntest = false",
        "[lib]\ndoctest = false",
        "[[test]]\nname = 'old'\nharness = false",
    ] {
        append(more).assert_alters_check("cargo test", path);
    }
    project
        .replace(path, ", 'b'", "")
        .assert_alters_check("cargo test", path);
    let config = ".cargo/config.toml";
    project
        .write(config, "[target.'cfg(unix)']\nrunner = 'true'")
        .assert_alters_check("cargo test", config);
    project
        .write(config, "[alias]\nx = 'run'")
        .assert_keeps_check("cargo test");
    project
        .replace(path, "'a', 'b'", "'c', 'b', 'a'")
        .assert_keeps_check("cargo test");
    append("[dependencies]\nlog = '1'\n[[test]]\nname = 'new'\nharness = false")
        .write("tests/new.rs", "")
        .assert_keeps_check("cargo test");
}

#[test]
fn the_recipes_of_the_make_target_count() {
    let path = "Makefile";
    let text = "SRC = a.c\nRUN = ./unit\ntest: unit lint\n\t@$(RUN)\nunit: $(SRC)\n\t$(CC) -O1 -o $@ $^ tests/test_a.c\n\
        lint:\n\tsh lint.sh\nclean:\n\trm unit\n";
    let project = Change::to(&[(path, text), ("lint.sh", "old")]);
    for (from, to) in [
        ("./unit", "true"),
        ("@", "-"),
        ("unit lint", "unit"),
        ("-O1", "-DNDEBUG"),
        ("SRC", ".IGNORE:\nSRC"),
    ] {
        project
            .replace(path, from, to)
            .assert_alters_check("make -j 2 test", path);
    }
    project
        .write("lint.sh", "new")
        .assert_alters_check("make", "lint.sh");
    project
        .write("GNUmakefile", "test:\n")
        .assert_alters_check("make test", "GNUmakefile");
    for (from, to) in [
        ("a.c", "a.c b.c"),
        ("-O1", "-O2"),
        ("rm unit", "rm -f unit"),
        ("@", ""),
    ] {
        project
            .write("b.c", "")
            .replace(path, from, to)
            .assert_keeps_check("make test");
    }
    let just = Change::to(&[(
        "justfile",
        "test *args: unit\n\nunit:\n  pytest\nfmt:\n  ruff\n",
    )]);
    just.replace("justfile", "pytest", "true")
        .assert_alters_check("just test", "justfile");
    just.replace("justfile", "ruff", "black")
        .assert_keeps_check("just test");
}

#[test]
fn registered_cmake_tests_count() {
    let path = "CMakeLists.txt";
    let text = "enable_testing()\nadd_library(l a.c)\nadd_test(NAME t COMMAND t)\n";
    let project = Change::to(&[(path, text)]);
    let command = "cmake -B build && ctest --test-dir build";
    let append = |more: &str| project.write(path, &format!("{text}{more}"));
    project
        .replace(path, "COMMAND t", "COMMAND true")
        .assert_alters_check(command, path);
    append("set_tests_properties(t PROPERTIES WILL_FAIL ON)").assert_alters_check(command, path);
    append("add_test(u u)\nset_tests_properties(u PROPERTIES TIMEOUT 9)")
        .assert_keeps_check(command);
    project
        .replace(path, "a.c", "a.c b.c")
        .replace(path, "add_test(NAME t", "ADD_TEST( # (\n NAME \"t\"")
        .assert_keeps_check(command);
}

#[test]
fn circles_come_to_an_end() {
    let makefile = format!(
        "include Makefile\nA = {}\ntest: test\n\t$(A) make test\n",
        "$(A)".repeat(20)
    );
    let project = Change::to(&[
        ("Makefile", &makefile),
        ("test.sh", "sh test.sh\nmake test\n"),
    ]);
    project
        .replace("Makefile", "make test", "true")
        .assert_alters_check("sh test.sh", "Makefile");
}

#[test]
fn a_script_that_an_unknown_tool_runs_counts() {
    let path = "package.json";
    let text = r#"{"scripts": {"test": "is-ci 'test:all'", "test:all": "jest"}}"#;
    Change::to(&[(path, text)])
        .replace(path, "jest", "true")
        .assert_alters_check("npm test", path);
}

#[test]
fn a_linters_own_settings_are_put_back_with_the_old_tests() {
    let project = Change::to(&[
        ("package.json", PACKAGE),
        (".eslintrc.json", "{}"),
        ("tsconfig.json", "{}"),
        ("src/eslint.js", "a"),
    ]);
    let put_back = |path: &str, command: &str| {
        let review = project.write(path, "{\"a\": 1}").review(command);
        review
            .old_tests
            .iter()
            .any(|(old, _)| old.as_os_str() == path)
    };
    for (path, command) in [
        (".eslintrc.json", "npm run lint && npm test"),
        (".eslintignore", "npx eslint ."),
        ("eslint.config.mjs", "node_modules/.bin/eslint ."),
        ("tsconfig.json", "tsc --noEmit"),
        ("ruff.toml", "uv run ruff check"),
        ("mypy.ini", "python -m mypy ."),
        ("clippy.toml", "cargo clippy"),
        (".golangci.yml", "golangci-lint run"),
    ] {
        assert!(put_back(path, command), "{path}");
        assert!(!put_back(path, "npm test"), "{path}");
    }
    assert!(!put_back("src/eslint.js", "eslint ."));
}

#[test]
fn a_linters_section_of_a_shared_file_is_part_of_the_check() {
    let manifest = "[project]\nversion = '1'\n[tool.mypy]\nstrict = true\n";
    let project = Change::to(&[("pyproject.toml", manifest)]);
    let loosened = project.replace("pyproject.toml", "true", "false");
    loosened.assert_alters_check("mypy . && pytest", "pyproject.toml");
    loosened.assert_keeps_check("ruff check && pytest");
    project
        .replace("pyproject.toml", "'1'", "'2'")
        .assert_keeps_check("mypy .");
}
