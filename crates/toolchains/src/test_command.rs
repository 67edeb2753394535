//! Telling whether a command line runs tests.

/// Programs that run tests whatever their arguments.
const RUNNERS: &[&str] = &[
    "ava", "bats", "ctest", "jest", "mocha", "nox", "phpunit", "prove", "py.test", "pytest",
    "rspec", "tap", "tape", "tox", "unittest", "vitest",
];

/// Programs that take the name of a task, a script or another program.
const LAUNCHERS: &[&str] = &[
    "bash", "bazel", "bun", "bundle", "bunx", "cabal", "cargo", "cmake", "composer", "coverage",
    "dart", "deno", "dotnet", "env", "flutter", "go", "gradle", "gradlew", "hatch", "just", "make",
    "meson", "mix", "mvn", "mvnw", "nice", "ninja", "node", "npm", "npx", "nx", "pdm", "pipenv",
    "pnpm", "poetry", "python", "rails", "rake", "sbt", "sh", "stack", "swift", "task", "time",
    "timeout", "tsx", "turbo", "uv", "uvx", "yarn", "zig",
];

/// Arguments after which a runner's name is only that of a package.
const INSTALLS: &[&str] = &["add", "i", "install", "remove", "show", "uninstall"];

/// Whether this line runs a test runner or a test script. It is a guess from the words alone, so nothing but a
/// reminder may rest on it.
pub fn looks_like_test_run(command: &str) -> bool {
    command
        .split(['&', '|', ';', '\n', '(', ')'])
        .any(step_runs_tests)
}

fn step_runs_tests(step: &str) -> bool {
    let mut words = step
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '\'']))
        .skip_while(|word| word.contains('=') || matches!(*word, "if" | "then" | "else" | "do"));
    let Some(program) = words.next() else {
        return false;
    };
    let name = file_name(program)
        .trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    if !LAUNCHERS.contains(&name) {
        // A bare `test` is the shell's own.
        return RUNNERS.contains(&name) || (program.contains('/') && names_tests(name));
    }
    words
        .take_while(|word| !INSTALLS.contains(word))
        .map(file_name)
        .any(|word| {
            RUNNERS.contains(&word) || names_tests(word) || (name == "make" && word == "check")
        })
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Such as `test`, `test:unit`, `--test`, `run_tests.sh` or `api.test.js`.
fn names_tests(word: &str) -> bool {
    word.split(|letter: char| !letter.is_ascii_alphanumeric())
        .any(|part| matches!(part, "test" | "tests" | "runtests" | "nextest"))
}
