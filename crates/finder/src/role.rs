//! What a file is for, judged by widespread naming conventions.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::language::{Language, extension};

const OTHER_CODE: &str = "astro bash clj cs css cu dart el erl ex exs fs gql graphql hs jl kt kts less lua m ml mm nim php \
    pl proto ps1 pxd pyx r rb scala scss sh sol sql svelte swift tf vue zig zsh";
const PROSE: &str = "adoc md mdc mdx org rst tex txt";
const SETTINGS: &str =
    "cfg cmake conf gradle html ini json jsonc mk mod nix properties toml xml yaml yml";
const TEST_FOLDERS: &str =
    "test tests __tests__ __mocks__ __snapshots__ e2e fixtures testdata test_data cassettes";
const EXAMPLE_FOLDERS: &str =
    "example examples sample samples demo demos bench benches benchmark benchmarks";
const DOCUMENT_FOLDERS: &str = "doc docs";
const GENERATED_FOLDERS: &str =
    "vendor vendored _vendor third_party extern node_modules dist generated";
const GENERATED_ENDINGS: &str =
    ".min.js .min.css .map .pb.go _pb2.py .lock .lockb -lock.json -lock.yaml .sum .snap";
const RECORD_NAMES: &str =
    "changelog changes history news license licence copying authors contributors whats-new";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    Source,
    Test,
    Prose,
    Example,
    Settings,
    /// Vendored or written by a tool.
    Generated,
    /// Data, binary and empty files, licences and change logs.
    Data,
}

pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

pub(crate) fn is_code(path: &Path) -> bool {
    Language::of(path).is_some() || is_listed(OTHER_CODE, &extension(path))
}

/// A file's name up to its extension. A leading dot starts no extension.
pub(crate) fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.rsplit_once('.') {
        Some((stem, _)) if !stem.is_empty() => stem,
        _ => name,
    }
}

/// For a name like `test_cart`, `cart.spec` or `CartTest`, what it tests.
pub(crate) fn tested(stem: &str) -> Option<&str> {
    let endings = [
        "_test", "_tests", ".test", ".spec", "_spec", "-test", "Test", "Tests",
    ];
    let by_ending = endings.iter().find_map(|ending| stem.strip_suffix(ending));
    by_ending.or_else(|| {
        ["test_", "test-", "Test"]
            .iter()
            .find_map(|start| stem.strip_prefix(start))
    })
}

/// Whether a folder of this name seldom holds what a request is about.
pub(crate) fn is_side_folder(name: &str) -> bool {
    let lists = [EXAMPLE_FOLDERS, DOCUMENT_FOLDERS, GENERATED_FOLDERS];
    name.starts_with('.') || lists.iter().any(|list| is_listed(list, name))
}

/// Whether a path from the project's root is named as tests and their data are.
pub fn is_test(path: &str) -> bool {
    Role::of(path) == Role::Test
}

/// Whether a path from the project's root is named as the project's own code is.
pub fn is_source(path: &str) -> bool {
    Role::of(path) == Role::Source
}

impl Role {
    pub fn of(path: &str) -> Self {
        let lower = path.to_ascii_lowercase();
        let stem = stem(path);
        let ending = extension(path.as_ref());
        let is_code = is_code(path.as_ref());
        let is_under = |folders| {
            lower
                .rsplit('/')
                .skip(1)
                .any(|folder| is_listed(folders, folder))
        };
        let has_generated_ending = GENERATED_ENDINGS
            .split(' ')
            .any(|ending| lower.ends_with(ending));
        if has_generated_ending || is_under(GENERATED_FOLDERS) {
            Self::Generated
        } else if is_under(TEST_FOLDERS)
            || is_code && (tested(stem).is_some() || is_listed("tests conftest", stem))
        {
            Self::Test
        } else if !is_code && is_listed(RECORD_NAMES, &stem.to_ascii_lowercase()) {
            Self::Data
        } else if is_listed(PROSE, &ending) && stem != "CMakeLists" {
            Self::Prose
        } else if is_under(EXAMPLE_FOLDERS) {
            Self::Example
        } else if is_code {
            Self::Source
        } else if ending.is_empty() || stem == "CMakeLists" || is_listed(SETTINGS, &ending) {
            Self::Settings
        } else {
            Self::Data
        }
    }
}
