//! Guessing the test command from a project's files.

use std::fs;
use std::path::Path;

const PYTEST: &str = "python3 -m pytest";

/// The shell command that runs the tests of the project at `root`, to be run there. Nothing is run to find it.
///
/// A project in several languages gets each one's command. All of them run, and the whole fails if one does.
pub fn detect_check(root: &Path) -> Option<String> {
    let has = |name: &str| root.join(name).exists();
    let found = [
        // Without the flag, an old failure would hide new ones in later targets.
        has("Cargo.toml").then(|| match has_line(root, "Cargo.toml", "[workspace") {
            true => "cargo test --workspace --no-fail-fast".into(),
            false => "cargo test --no-fail-fast".into(),
        }),
        has("go.mod").then(|| "go test ./...".into()),
        node(root),
        python(root),
    ];
    match &found.into_iter().flatten().collect::<Vec<String>>()[..] {
        [] => other(root).map(String::from),
        [only] => Some(only.clone()),
        several => Some(format!(
            "failed=0; {} || failed=1; exit $failed",
            several.join(" || failed=1; ")
        )),
    }
}

fn text(root: &Path, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(root.join(name)).unwrap_or_default())
        .trim_start_matches('\u{feff}')
        .into()
}

fn has_line(root: &Path, name: &str, start: &str) -> bool {
    text(root, name).lines().any(|line| line.starts_with(start))
}

fn node(root: &Path) -> Option<String> {
    let package: serde_json::Value = serde_json::from_str(&text(root, "package.json")).ok()?;
    let script = package["scripts"]["test"].as_str()?.trim();
    let only_talks = |step: &str| {
        matches!(
            step.split_whitespace().next(),
            None | Some("echo" | "exit" | "true" | ":")
        )
    };
    if script.split(['&', ';', '|']).all(only_talks) {
        return None;
    }
    let declared = package["packageManager"].as_str().unwrap_or_default();
    let locks = [
        ("pnpm", "pnpm-lock.yaml"),
        ("yarn", "yarn.lock"),
        ("bun", "bun.lock"),
        ("bun", "bun.lockb"),
    ];
    let is_locked = |lock: &str| declared.is_empty() && root.join(lock).exists();
    let manager = locks
        .iter()
        .find(|(name, lock)| declared.starts_with(name) || is_locked(lock));
    // With `CI` set, runners that would watch for changes run once.
    Some(format!(
        "CI=1 {} run test",
        manager.map_or("npm", |(name, _)| name)
    ))
}

fn python(root: &Path) -> Option<String> {
    let tests_in = |dir: &Path| {
        let is_test = |name: &str| {
            name.ends_with(".py") && (name.starts_with("test") || name.ends_with("_test.py"))
        };
        children(dir)
            .into_iter()
            .filter(move |path| is_test(name_of(path)))
    };
    let settings = [
        "pyproject.toml",
        "setup.cfg",
        "tox.ini",
        "requirements.txt",
        "requirements-dev.txt",
    ];
    let likes_pytest = settings
        .iter()
        .any(|name| text(root, name).contains("pytest"));
    if ["pytest.ini", "conftest.py", "tests/conftest.py"]
        .iter()
        .any(|name| root.join(name).exists())
    {
        return Some(PYTEST.into());
    }
    if root.join("manage.py").exists() {
        return Some(
            if likes_pytest {
                PYTEST
            } else {
                "python3 manage.py test"
            }
            .into(),
        );
    }
    let Some(folder) = ["tests", "test", "."]
        .into_iter()
        .find(|folder| tests_in(&root.join(folder)).next().is_some())
    else {
        return likes_pytest.then(|| PYTEST.into());
    };
    let is_unittest = |path: std::path::PathBuf| {
        fs::read_to_string(path).is_ok_and(|text| text.contains("TestCase"))
    };
    let unittest = match folder == "." || root.join(folder).join("__init__.py").exists() {
        true => "python3 -m unittest discover".into(),
        false => format!("python3 -m unittest discover -s {folder}"),
    };
    Some(
        match (
            likes_pytest,
            tests_in(&root.join(folder))
                .map(is_unittest)
                .collect::<Vec<_>>(),
        ) {
            (false, files) if files.contains(&true) => unittest,
            // Such tests need no pytest, which may not be installed.
            (true, files) if !files.contains(&false) => {
                format!(
                    "if python3 -c 'import pytest' 2>/dev/null; then {PYTEST}; else {unittest}; fi"
                )
            }
            _ => PYTEST.into(),
        },
    )
}

fn other(root: &Path) -> Option<&'static str> {
    let make = |target| {
        ["GNUmakefile", "makefile", "Makefile"]
            .iter()
            .any(|name| has_line(root, name, target))
    };
    let by_file = [
        ("gradlew", "./gradlew test"),
        ("pom.xml", "mvn -B test"),
        ("mix.exs", "mix test"),
        ("Package.swift", "swift test"),
        ("build.zig", "zig build test"),
        ("deno.json", "deno test"),
        (".rspec", "bundle exec rspec"),
    ];
    let by_make = [("test:", "make test"), ("check:", "make check")]
        .into_iter()
        .find(|(target, _)| make(target));
    by_make
        .or_else(|| {
            by_file
                .into_iter()
                .find(|(name, _)| root.join(name).exists())
        })
        .map(|(_, command)| command)
}

fn children(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

fn name_of(path: &Path) -> &str {
    let name = path.file_name().unwrap_or_default();
    name.to_str().unwrap_or_default()
}
