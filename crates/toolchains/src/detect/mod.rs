//! Finding a project's test command from its files.

mod advice;
mod cmake;
mod meson;
mod node;
mod python;

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

pub use advice::{TestCommands, detect_test_commands};

use crate::{
    edits::{is_code, is_javascript},
    paths::{children, is_real_folder},
    setup::quote,
};

/// Folders whose own folders are the parts of a project.
const CONTAINERS: &[&str] = &[
    "apps", "libs", "modules", "packages", "projects", "services",
];

/// Folders that may have a manifest, but hold no part of the project to test.
const NOT_PARTS: &[&str] = &[
    "bench",
    "benches",
    "benchmark",
    "benchmarks",
    "build",
    "demo",
    "dist",
    "doc",
    "docs",
    "e2e",
    "example",
    "examples",
    "fixtures",
    "fuzz",
    "node_modules",
    "target",
    "testdata",
    "third_party",
    "vendor",
];

/// The shell command that runs the tests of the project at `root`, to be run there. Nothing is run to find it.
///
/// A project in several languages, or with its parts in sub-folders, gets a command for each. All of them run, and the
/// whole fails if one does. Parts that are not installed, or whose tests need a browser, are left out.
pub fn detect_check(root: &Path) -> Option<String> {
    detect(root).0
}

/// The parts of the project that have code among the `changed` files, and for which [`detect_check`] has no command.
/// Each is named as `web/`, or by its language if it is at the top.
pub fn unchecked_parts(root: &Path, changed: &[PathBuf]) -> Vec<String> {
    let mut names = Vec::new();
    for part in detect(root).1 {
        if changed.iter().any(|file| part.has_code_in(file)) {
            names.push(part.name());
        }
    }
    names
}

/// A part with a manifest of its own, whose tests the command does not run.
enum LeftOut {
    Folder(PathBuf),
    /// A package at the top, beside another language.
    JavaScript,
}

impl LeftOut {
    fn name(&self) -> String {
        match self {
            Self::Folder(folder) => format!("{}/", folder.display()),
            Self::JavaScript => "the JavaScript".to_owned(),
        }
    }

    fn has_code_in(&self, file: &Path) -> bool {
        match self {
            Self::Folder(folder) => file.starts_with(folder) && is_code(file),
            Self::JavaScript => is_javascript(file),
        }
    }
}

fn detect(root: &Path) -> (Option<String>, Vec<LeftOut>) {
    let top = Folder {
        root,
        path: PathBuf::new(),
    };
    let parts = top.parts();
    let rust_command = rust(&top);
    let go_command = go(&top);
    let mut node_command = node::command(&top, &parts);
    let python_command = python::command(&top);
    let has_other_language =
        rust_command.is_some() || go_command.is_some() || python_command.is_some();
    if !has_other_language
        && node_command.is_none()
        && let Some(command) = cmake::command(&top)
            .or_else(|| other(&top))
            .or_else(|| meson::command(&top))
    {
        return (Some(command), Vec::new());
    }
    let mut left_out = Vec::new();
    if has_other_language && !node::is_installed(&top) && node_command.take().is_some() {
        left_out.push(LeftOut::JavaScript);
    }

    let languages: [(Option<String>, Detector, &[&str]); 4] = [
        (rust_command, rust_part, &["Cargo.toml"]),
        (go_command, go, &["go.mod"]),
        (node_command, node::part_command, &["package.json"]),
        (python_command, python::part_command, python::MANIFESTS),
    ];
    let mut commands = Vec::new();
    let mut tested = BTreeSet::new();
    let mut untested = BTreeSet::new();
    for (command, detect, manifests) in languages {
        // The root's command is taken to cover the parts in its language.
        if let Some(command) = command {
            commands.push(command);
            continue;
        }
        for part in &parts {
            if let Some(command) = detect(part) {
                commands.push(format!(
                    "(cd {} && {command})",
                    quote(&part.path.to_string_lossy())
                ));
                tested.insert(&part.path);
            } else if manifests.iter().any(|name| part.has(name)) {
                untested.insert(&part.path);
            }
        }
    }
    for folder in untested.difference(&tested) {
        left_out.push(LeftOut::Folder(folder.to_path_buf()));
    }
    let command = match &commands[..] {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(format!(
            "failed=0; {} || failed=1; exit $failed",
            several.join(" || failed=1; ")
        )),
    };
    (command, left_out)
}

/// Finds the test command of one language in a folder.
type Detector = fn(&Folder<'_>) -> Option<String>;

/// The project's root, or a folder in it.
struct Folder<'a> {
    root: &'a Path,
    /// Relative to the root.
    path: PathBuf,
}

impl<'a> Folder<'a> {
    fn join(&self, name: &str) -> PathBuf {
        self.root.join(&self.path).join(name)
    }

    fn has(&self, name: &str) -> bool {
        self.join(name).exists()
    }

    fn text(&self, name: &str) -> String {
        // Reading a pipe would never end.
        if !self.join(name).is_file() {
            return String::new();
        }
        let bytes = fs::read(self.join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned()
    }

    fn has_line(&self, name: &str, start: &str) -> bool {
        self.text(name).lines().any(|line| line.starts_with(start))
    }

    /// The names of the folders in one of its folders, in order.
    fn folders_in(&self, name: &str) -> Vec<String> {
        self.names_in(name, is_real_folder)
    }

    /// The names of the files and links in one of its folders, in order.
    fn files_in(&self, name: &str) -> Vec<String> {
        self.names_in(name, |path| !is_real_folder(path))
    }

    fn names_in(&self, name: &str, is_wanted: fn(&Path) -> bool) -> Vec<String> {
        let mut names = Vec::new();
        for path in children(&self.join(name)) {
            if let Some(name) = path.file_name().and_then(OsStr::to_str)
                && is_wanted(&path)
            {
                names.push(name.to_owned());
            }
        }
        names
    }

    /// The build folder that the user has configured, which holds `mark`. Otherwise `build`, or `spare` if that is taken.
    fn build_folder(&self, mark: &str, spare: &str) -> String {
        let mut names = self.folders_in("").into_iter();
        let configured = names.find(|name| self.has(&format!("{name}/{mark}")));
        let unused = if self.has("build") { spare } else { "build" };
        configured.unwrap_or_else(|| unused.to_owned())
    }

    /// This folder, then each one above it up to the root.
    fn ancestors(&self) -> impl Iterator<Item = Folder<'a>> {
        self.path.ancestors().map(|path| Folder {
            root: self.root,
            path: path.to_owned(),
        })
    }

    /// The folders that may be parts of the project.
    fn parts(&self) -> Vec<Folder<'a>> {
        let may_be_part =
            |name: &String| !name.starts_with(['.', '-']) && !NOT_PARTS.contains(&name.as_str());
        let mut paths = Vec::new();
        for name in self.folders_in("").into_iter().filter(may_be_part) {
            paths.push(self.path.join(&name));
            if CONTAINERS.contains(&name.as_str()) {
                for inner in self.folders_in(&name).into_iter().filter(may_be_part) {
                    paths.push(self.path.join(&name).join(inner));
                }
            }
        }
        let root = self.root;
        let folders = paths.into_iter().map(|path| Folder { root, path });
        // Another repository inside this one is not in its copies.
        folders.filter(|folder| !folder.has(".git")).collect()
    }
}

fn rust(folder: &Folder<'_>) -> Option<String> {
    if !folder.has("Cargo.toml") {
        return None;
    }
    let scope = if folder.has_line("Cargo.toml", "[workspace") {
        " --workspace"
    } else {
        ""
    };
    Some(format!("cargo test{scope} --no-fail-fast"))
}

/// A part that the user has never built may need tools that they lack.
fn rust_part(folder: &Folder<'_>) -> Option<String> {
    if folder.has("target") {
        rust(folder)
    } else {
        None
    }
}

fn go(folder: &Folder<'_>) -> Option<String> {
    if !folder.has("go.mod") {
        return None;
    }
    // A module without code only pins tools, or fences a folder off.
    let is_root = folder.path.as_os_str().is_empty();
    let has_code = is_root
        || folder.has("cmd")
        || folder.has("internal")
        || folder
            .files_in("")
            .iter()
            .any(|name| name.ends_with("_test.go"));
    if !has_code {
        return None;
    }
    Some("go test ./...".to_owned())
}

fn other(folder: &Folder<'_>) -> Option<String> {
    for target in ["test", "check"] {
        let start = format!("{target}:");
        if ["GNUmakefile", "makefile", "Makefile"]
            .iter()
            .any(|name| folder.has_line(name, &start))
        {
            return Some(format!("make {target}"));
        }
    }
    let by_file = [
        // Gradle writes no report for tests that it takes to be up to date.
        ("gradlew", "./gradlew cleanTest test"),
        ("pom.xml", "mvn -B test"),
        ("mix.exs", "mix test"),
        ("Package.swift", "swift test"),
        ("build.zig", "zig build test"),
        ("deno.json", "deno test"),
        (".rspec", "bundle exec rspec"),
    ];
    let (_, command) = by_file.into_iter().find(|(name, _)| folder.has(name))?;
    Some(command.into())
}
