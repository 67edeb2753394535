//! pytest, unittest and Django's runner.

use super::Folder;
use crate::setup::environment_name;

const SETTINGS: &[&str] = &[
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
];

pub(super) const MANIFESTS: &[&str] = &[
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "manage.py",
];

pub(super) fn command(folder: &Folder<'_>) -> Option<String> {
    // By default Poetry keeps its environment outside the project.
    let elsewhere = if folder.has("poetry.lock") {
        "poetry run python"
    } else {
        "python3"
    };
    let python = interpreter(folder).unwrap_or_else(|| elsewhere.into());
    let pytest = format!("{python} -m pytest");
    if ["pytest.ini", "conftest.py", "tests/conftest.py"]
        .iter()
        .any(|name| folder.has(name))
    {
        return Some(pytest);
    }
    let mentions_pytest = SETTINGS
        .iter()
        .any(|name| folder.text(name).contains("pytest"));
    if folder.has("manage.py") {
        return Some(if mentions_pytest {
            pytest
        } else {
            format!("{python} manage.py test")
        });
    }
    let mut places = ["tests", "test", "."].into_iter();
    let Some(place) = places.find(|place| !test_files(folder, place).is_empty()) else {
        return if mentions_pytest { Some(pytest) } else { None };
    };

    let mut unittest = format!("{python} -m unittest discover");
    if place != "." && !folder.has(&format!("{place}/__init__.py")) {
        unittest += &format!(" -s {place}");
    }
    let files = test_files(folder, place);
    let is_unittest = |name: &String| folder.text(&format!("{place}/{name}")).contains("TestCase");
    if !mentions_pytest && files.iter().any(is_unittest) {
        Some(unittest)
    } else if mentions_pytest && !has_pytest(folder, &python) && files.iter().all(is_unittest) {
        // Such tests need no pytest, which may not be installed.
        Some(format!(
            "if {python} -c 'import pytest' 2>/dev/null; then {pytest}; else {unittest}; fi"
        ))
    } else {
        Some(pytest)
    }
}

/// A part counts if it has a manifest, and an environment in which its dependencies may be.
pub(super) fn part_command(folder: &Folder<'_>) -> Option<String> {
    let is_project = MANIFESTS.iter().any(|name| folder.has(name));
    if is_project && interpreter(folder).is_some() {
        command(folder)
    } else {
        None
    }
}

/// The Python of the project's virtual environment, which need not be active. The path is relative, as each copy has its own.
fn interpreter(folder: &Folder<'_>) -> Option<String> {
    for (steps, above) in folder.ancestors().enumerate() {
        if let Some(name) = environment_name(&above.join("")) {
            return Some(format!("{}{name}/bin/python", "../".repeat(steps)));
        }
    }
    None
}

fn has_pytest(folder: &Folder<'_>, python: &str) -> bool {
    python
        .strip_suffix("/python")
        .is_some_and(|bin| folder.has(&format!("{bin}/pytest")))
}

fn test_files(folder: &Folder<'_>, place: &str) -> Vec<String> {
    let mut names = folder.files_in(place);
    names.retain(|name| {
        name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"))
    });
    names
}
