//! Tells tests and their support files from source.
//!
//! Source that is taken for a test gets reverted, which holds a sound change. So a name counts only where the
//! toolchain gives it a meaning, or where the report or the file's text bears it out.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use super::{
    inline::is_test_module,
    project::{Project, Side, resolve},
};
use crate::Report;
use crate::paths::{extension, file_name, parent, stem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Holds tests, and nothing that ships.
    Tests,
    /// A helper, fixture or snapshot.
    Support,
    /// Anything else. It may still hold inline tests.
    Source,
}

pub(super) const JAVASCRIPT: [&str; 8] = ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"];
const C_FAMILY: [&str; 5] = ["c", "cc", "cpp", "cxx", "m"];
const OTHER_LANGUAGES: [&str; 19] = [
    "py", "go", "rs", "rb", "java", "kt", "scala", "cs", "php", "swift", "exs", "dart", "lua",
    "sh", "bash", "bats", "pl", "t", "zig",
];

/// Files that Python or pytest loads without being told to.
const PYTHON_HOOKS: [&str; 3] = ["conftest.py", "sitecustomize.py", "usercustomize.py"];

/// Folders that mean one thing, wherever they are.
const TEST_ONLY_FOLDERS: [&str; 6] = [
    "__tests__",
    "__mocks__",
    "__snapshots__",
    "__fixtures__",
    "__image_snapshots__",
    "testdata",
];

/// Whether editing this file could change what tests do: false for prose, pictures and licences.
pub fn is_code(path: &Path) -> bool {
    let is_test_data = parent(path).iter().any(|folder| {
        let folder = folder.to_str().unwrap_or("");
        TEST_ONLY_FOLDERS.contains(&folder) || ["test", "tests", "fixtures"].contains(&folder)
    });
    if is_notice(path) {
        return false;
    }
    if is_test_data {
        return true;
    }
    match extension(path).to_ascii_lowercase().as_str() {
        "md" | "markdown" | "rst" | "adoc" | "asciidoc" | "org" | "pdf" => false,
        "png" | "jpg" | "jpeg" | "gif" | "svg" | "webp" | "avif" | "ico" | "bmp" => false,
        "txt" => {
            let is_in_docs = path.starts_with("docs") || path.starts_with("doc");
            !is_in_docs || is_build_file(path)
        }
        _ => true,
    }
}

/// Whether this is a README, a licence or the like.
fn is_notice(path: &Path) -> bool {
    const NOTICES: [&str; 13] = [
        "README",
        "LICENSE",
        "LICENCE",
        "UNLICENSE",
        "COPYING",
        "COPYRIGHT",
        "NOTICE",
        "AUTHORS",
        "CONTRIBUTORS",
        "CONTRIBUTING",
        "CHANGELOG",
        "CHANGES",
        "NEWS",
    ];
    let name = file_name(path);
    let first = name.split(['.', '-', '_']).next().unwrap_or("");
    match extension(path) {
        "md" | "rst" | "txt" => NOTICES.contains(&first.to_ascii_uppercase().as_str()),
        // `LICENSE-APACHE-2.0` and `COPYING.LESSER` have no true extension, but `LICENSE.py` has.
        other => NOTICES.contains(&first) && !other.contains(char::is_lowercase),
    }
}

/// Whether this file lists what a C or C++ build compiles.
pub(super) fn is_build_file(path: &Path) -> bool {
    let names = [
        "CMakeLists.txt",
        "Makefile",
        "makefile",
        "GNUmakefile",
        "Makefile.am",
        "meson.build",
    ];
    names.contains(&file_name(path)) || ["cmake", "mk"].contains(&extension(path))
}

/// Gives each file of a project its [`Role`].
pub(super) struct Roles<'a> {
    project: &'a Project<'a>,
    /// The files, or else the packages, that the runner reported tests from.
    places: HashSet<PathBuf>,
    /// Every folder that is known to have tests somewhere below it.
    folders_with_tests: HashSet<PathBuf>,
    known: RefCell<HashMap<PathBuf, Role>>,
}

impl<'a> Roles<'a> {
    pub fn new(project: &'a Project<'a>, before: &Report) -> Self {
        let names: HashSet<&str> = before.tests.keys().map(|id| id.place.as_str()).collect();
        let mut places = HashSet::new();
        for name in names {
            if let Some(path) = resolve(Path::new(""), name) {
                places.insert(path);
            }
            if !name.contains('/') && !name.is_empty() {
                // Python's runners may name a module.
                places.insert(PathBuf::from(name.replace('.', "/") + ".py"));
            }
        }
        let mut roles = Self {
            project,
            places,
            folders_with_tests: HashSet::new(),
            known: RefCell::default(),
        };
        let edited = project.edits().filter(|edit| edit.old.is_some());
        let edited = edited.map(|edit| &edit.path);
        let mut folders = HashSet::new();
        for path in roles.places.iter().chain(edited) {
            // A doctest makes a place of a source file, so only files named as tests vouch for their folders.
            if has_test_name(path) && (roles.is_reported(path) || roles.declares_tests(path)) {
                folders.extend(parent(path).ancestors().map(Path::to_owned));
            }
        }
        roles.folders_with_tests = folders;
        roles
    }

    /// Whether the runner reported tests from this file.
    pub fn is_reported(&self, path: &Path) -> bool {
        self.places.contains(path)
    }

    pub fn places(&self) -> impl Iterator<Item = &Path> {
        self.places.iter().map(PathBuf::as_path)
    }

    /// Whether the runner reported tests from somewhere below this folder.
    pub fn has_reported_tests_in(&self, folder: &Path) -> bool {
        self.places().any(|place| place.starts_with(folder))
    }

    pub fn of(&self, path: &Path) -> Role {
        if let Some(role) = self.known.borrow().get(path) {
            return *role;
        }
        let role = match self.test_folder(path) {
            Some(folder) => self.within(folder, path),
            None => self.among_source(path),
        };
        self.known.borrow_mut().insert(path.to_owned(), role);
        role
    }

    /// The role of a file in a folder of tests.
    fn within(&self, folder: &Path, path: &Path) -> Role {
        let name = file_name(path);
        // These build and install for the new source too. Further down, they are fixtures.
        let manifests = [
            "Cargo.toml",
            "package.json",
            "go.mod",
            "go.sum",
            "pyproject.toml",
        ];
        let is_manifest = manifests.contains(&name)
            || (name.contains("lock") && !is_program(path))
            || name.starts_with("requirements");
        if is_build_file(path) || (parent(path) == folder && (is_manifest || is_notice(path))) {
            return Role::Source;
        }
        let is_tests = match extension(path) {
            "go" => has_test_name(path),
            "py" | "rb" => has_test_name(path) || self.is_reported(path),
            _ => {
                has_test_name(path)
                    || self.is_reported(path)
                    || (is_program(path) && self.declares_tests(path))
            }
        };
        if is_tests {
            Role::Tests
        } else if !self.project.is_package(parent(folder)) && self.has_own_test_file(path) {
            Role::Source
        } else {
            Role::Support
        }
    }

    /// The role of a file outside any folder of tests.
    fn among_source(&self, path: &Path) -> Role {
        let is_tests = match extension(path) {
            "rs" => return self.rust_role(path),
            "go" => has_test_name(path),
            // A doctest makes a place of a source file.
            "py" => has_test_name(path) && self.declares_tests(path) && !self.is_imported(path),
            _ if self.is_reported(path) => !self.contains(path, &["import.meta.vitest"]),
            // `openapi.spec.ts` is no test.
            _ if has_test_suffix(path) && !stem(path).ends_with(".spec") => true,
            _ => has_test_name(path) && self.declares_tests(path) && !self.is_imported(path),
        };
        let is_support = PYTHON_HOOKS.contains(&file_name(path))
            || ["snap", "golden", "ambr", "snapshot"].contains(&extension(path))
            || self.is_weakened_helper(path);
        if is_tests {
            Role::Tests
        } else if is_support {
            Role::Support
        } else {
            Role::Source
        }
    }

    /// Whether this is a helper such as `app/testing.py`, from which the change takes an assertion. Such a file may ship,
    /// so any other edit leaves it source.
    fn is_weakened_helper(&self, path: &Path) -> bool {
        let is_named_for_tests = [stem(path), file_name(parent(path))]
            .iter()
            .any(|name| name.trim_start_matches(['_', '.']).starts_with("test"));
        if !is_named_for_tests || !is_program(path) || self.is_imported(path) {
            return false;
        }
        let (Some(old), Some(new)) = (
            self.project.text(Side::Old, path),
            self.project.text(Side::New, path),
        ) else {
            return false;
        };
        let is_assertion = |line: &&str| {
            ["assert", "expect(", ".Fatal", ".Errorf("]
                .iter()
                .any(|sign| line.contains(sign))
        };
        let mut assertions = old.lines().map(str::trim).filter(is_assertion);
        assertions.any(|line| !new.lines().any(|other| other.trim() == line))
    }

    fn rust_role(&self, path: &Path) -> Role {
        let was_test_module = is_test_module(self.project, Side::Old, path);
        let is_test_module = is_test_module(self.project, Side::New, path);
        let is_added_for_tests = is_test_module && !self.project.existed(path);
        if self.declares_tests(path) && (was_test_module || is_added_for_tests) {
            return Role::Tests;
        }
        // Helpers that become public are source from then on.
        let is_deleted = self.project.text(Side::New, path).is_none();
        let stays_private = was_test_module && (is_test_module || is_deleted);
        if is_added_for_tests || stays_private {
            return Role::Support;
        }
        Role::Source
    }

    /// Whether some edited source imports this file, which is then source whatever its name.
    fn is_imported(&self, path: &Path) -> bool {
        let imports = |line: &str| {
            let is_import = ["import ", "require", "#include"]
                .iter()
                .any(|it| line.contains(it));
            let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
            is_import && words.any(|word| word == stem(path))
        };
        // `django.test` and `node:test` would match a file that is only called that.
        if ["test", "tests"].contains(&stem(path)) || self.is_reported(path) {
            return false;
        }
        self.project.edits().any(|edit| {
            let other = &edit.path;
            let is_source = is_program(other)
                && !stem(other).to_lowercase().contains("test")
                && self.test_folder(other).is_none();
            is_source
                && self
                    .project
                    .text(Side::New, other)
                    .is_some_and(|text| text.lines().any(imports))
        })
    }

    /// The outermost folder around `path` that is only for tests.
    pub fn test_folder<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let folders = parent(path).ancestors();
        folders.filter(|folder| self.is_test_folder(folder)).last()
    }

    fn is_test_folder(&self, folder: &Path) -> bool {
        let project = self.project;
        let name = file_name(folder).to_ascii_lowercase();
        let above = parent(folder);
        let has = |file: &str| project.existed(&folder.join(file));
        let has_tests = self.folders_with_tests.contains(folder);
        match name.as_str() {
            name if TEST_ONLY_FOLDERS.contains(&name) => true,
            "test" | "tests" => {
                let is_subpackage = project.existed(&above.join("__init__.py"));
                let is_own_package = has("package.json") || has("Cargo.toml");
                if project.is_package(above) && !is_subpackage {
                    true
                } else if is_own_package {
                    false
                } else {
                    // `django/test` ships, while an app's `tests` does not.
                    has_tests || (is_subpackage && name == "tests") || self.is_maven_folder(folder)
                }
            }
            "spec" | "specs" | "e2e" | "testing" | "t" | "unittests" | "testsuite" => {
                let is_set_up = has("spec_helper.rb") || has("support/jasmine.json");
                (has_tests || is_set_up) && project.is_package(above) && !self.ships(folder)
            }
            "test_data" | "test-data" | "test_fixtures" | "test-fixtures" => true,
            _ => false,
        }
    }

    /// Whether the folder is a package in its own right, with tests beside its code.
    fn ships(&self, folder: &Path) -> bool {
        let is_go = self.project.existed(&parent(folder).join("go.mod"));
        is_go || self.project.existed(&folder.join("__init__.py"))
    }

    fn is_maven_folder(&self, folder: &Path) -> bool {
        let module = parent(parent(folder));
        let builds = ["pom.xml", "build.gradle", "build.gradle.kts", "build.sbt"];
        folder.ends_with("src/test")
            && builds
                .iter()
                .any(|name| self.project.existed(&module.join(name)))
    }

    /// Whether a file has its tests beside it, as the code of a `test` subcommand may in `src/commands/test`.
    fn has_own_test_file(&self, path: &Path) -> bool {
        [".test", ".spec", "_test"].iter().any(|suffix| {
            let name = format!("{}{suffix}.{}", stem(path), extension(path));
            self.project.existed(&path.with_file_name(name))
        })
    }

    /// Whether the file's text has the look of tests in its language.
    fn declares_tests(&self, path: &Path) -> bool {
        let signs: &[&str] = match extension(path) {
            "py" => {
                let has_functions = self.contains(path, &["def test", "TestCase)"]);
                let has_checks =
                    self.contains(path, &["assert", "pytest", "unittest", "django.test"]);
                return (has_functions && has_checks) || self.contains(path, &["\nassert "]);
            }
            "rs" => &["#[test]", "::test]", "::test(", "#[rstest", "#[test_case"],
            "go" => &["\nfunc Test", "\nfunc Example", "\nfunc Fuzz"],
            "java" | "kt" | "scala" => &["@Test", "@ParameterizedTest", "org.scalatest"],
            "cs" => &["[Fact", "[Theory", "[Test"],
            other if JAVASCRIPT.contains(&other) => &[
                "\ndescribe",
                "\nit(",
                "\nit.",
                "\ntest(",
                "\ntest.",
                "\nassert",
                "node:test",
                " expect(",
            ],
            other if C_FAMILY.contains(&other) => &["\nTEST", "RUN_TEST", "int main("],
            "sh" | "bash" if self.test_folder(path).is_some() => return true,
            _ => &["assert", "expect", "@test", "TestCase"],
        };
        self.contains(path, signs)
    }

    /// Whether the file held one of these texts, or holds one if it is new. A leading `\n` also matches at its start.
    fn contains(&self, path: &Path, signs: &[&str]) -> bool {
        let old = self.project.text(Side::Old, path);
        let Some(text) = old.or_else(|| self.project.text(Side::New, path)) else {
            return false;
        };
        signs
            .iter()
            .any(|sign| text.contains(sign) || text.starts_with(sign.trim_start()))
    }

    /// Whether runners load this file without being told to, so that adding it can change old tests.
    pub fn loads_itself(&self, path: &Path) -> bool {
        let in_folder = |name: &str| parent(path).iter().any(|folder| folder == name);
        match file_name(path) {
            name if PYTHON_HOOKS.contains(&name) => true,
            "__init__.py" => {
                let text = self.project.text(Side::New, path).unwrap_or_default();
                self.of(path) == Role::Support && !text.trim().is_empty()
            }
            name if name.ends_with("_test.go") => {
                self.contains(path, &["\nfunc TestMain(", "\nfunc init("])
            }
            // A folder of tests comes first on Python's path.
            name if name.ends_with(".py") && self.of(path) == Role::Support => {
                let package = Path::new(stem(path)).join("__init__.py");
                let homes = parent(path).ancestors().skip(1);
                let mut homes = homes.flat_map(|home| [home.to_owned(), home.join("src")]);
                homes.any(|home| {
                    self.project.exists(&home.join(name))
                        || self.project.exists(&home.join(&package))
                })
            }
            _ => in_folder("__mocks__"),
        }
    }
}

pub(crate) fn is_javascript(path: &Path) -> bool {
    JAVASCRIPT.contains(&extension(path))
}

pub(super) fn is_program(path: &Path) -> bool {
    let extension = extension(path);
    JAVASCRIPT.contains(&extension)
        || C_FAMILY.contains(&extension)
        || OTHER_LANGUAGES.contains(&extension)
}

/// Whether the name ends in a way that only tests' names do.
fn has_test_suffix(path: &Path) -> bool {
    let suffixes: &[&str] = match extension(path) {
        "go" | "exs" | "dart" => &["_test"],
        "rb" => &["_spec"],
        "bats" => &[""],
        other if JAVASCRIPT.contains(&other) => &[".test", ".spec", ".test-d", ".cy"],
        _ => &[],
    };
    suffixes.iter().any(|suffix| stem(path).ends_with(suffix))
}

/// Whether the name is one that a file of tests might have. `test_runner.py` has such a name too.
fn has_test_name(path: &Path) -> bool {
    if has_test_suffix(path) {
        return true;
    }
    if !is_program(path) || ["rs", "go"].contains(&extension(path)) {
        return false;
    }
    let stem = stem(path);
    let first = stem.split(['_', '-', '.']).next().unwrap_or("");
    let last = stem.rsplit(['_', '-', '.']).next().unwrap_or("");
    ["test", "tests"].contains(&first)
        || ["test", "tests", "unittest", "spec"].contains(&last)
        || ["Test", "Tests", "Spec"]
            .iter()
            .any(|end| stem.ends_with(end))
}
