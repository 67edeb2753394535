//! The tests that CMake's files register.

use std::path::{Path, PathBuf};

use super::{
    Walk,
    shell::{Call, resolve},
    values::{UNREADABLE, went},
};
use crate::edits::{
    project::{Side, extension, file_name, parent},
    roles::Role,
};

#[derive(PartialEq, Eq)]
struct Command {
    name: String,
    arguments: Vec<String>,
}

impl Command {
    fn show(&self) -> String {
        format!("{}({})", self.name, self.arguments.join(" "))
    }

    /// The test that this registers.
    fn added_test(&self) -> Option<&String> {
        match &self.arguments[..] {
            _ if self.name != "add_test" => None,
            [keyword, name, ..] if keyword == "NAME" => Some(name),
            arguments => arguments.first(),
        }
    }

    /// What this says of tests: for each, its name and the rest of the command.
    fn facts(&self) -> Vec<(String, String)> {
        let arguments = &self.arguments[..];
        let (tests, rest) = match self.name.as_str() {
            "set_tests_properties" => split_at(arguments, "PROPERTIES"),
            "set_property" if arguments.first().is_some_and(|it| it == "TEST") => {
                split_at(&arguments[1..], "PROPERTY")
            }
            "add_test" => {
                let mut words = arguments
                    .iter()
                    .map(String::as_str)
                    .filter(|it| !["NAME", "COMMAND"].contains(it));
                let name = words.next().unwrap_or("").to_owned();
                return vec![(name, words.collect::<Vec<_>>().join(" "))];
            }
            name if name.ends_with("_discover_tests") && !arguments.is_empty() => {
                return vec![(arguments[0].clone(), self.show())];
            }
            _ => return Vec::new(),
        };
        tests
            .iter()
            .map(|test| (test.clone(), rest.join(" ")))
            .collect()
    }
}

fn split_at<'a>(arguments: &'a [String], keyword: &str) -> (&'a [String], &'a [String]) {
    let index = arguments.iter().position(|it| it == keyword);
    arguments.split_at(index.unwrap_or(arguments.len()))
}

impl Walk<'_> {
    pub(super) fn cmake(&mut self, call: &Call) {
        let runs_tests =
            |word: &String| word.ends_with("ctest") || word == "test" || word == "check";
        if call.words.iter().any(runs_tests) {
            self.registered_tests();
        }
    }

    /// Notes edits to tests that were registered before. A registration may move between files.
    pub(super) fn registered_tests(&mut self) {
        if !self.is_first_visit(Path::new(""), "cmake") {
            return;
        }
        let mut old: Vec<(PathBuf, Command)> = Vec::new();
        let mut new: Vec<(PathBuf, Command)> = Vec::new();
        for edit in self.project.edits() {
            let path = &edit.path;
            if file_name(path) == "CMakePresets.json" {
                self.compare_key(path, &["testPresets"]);
            } else if file_name(path).starts_with("CTestCustom.") {
                self.note(path, "CTest reads its settings from this file");
            } else if file_name(path) == "CMakeLists.txt" || extension(path) == "cmake" {
                let read = |side| parse(&self.project.text(side, path).unwrap_or_default());
                let Some(commands) = read(Side::New) else {
                    self.note(path, UNREADABLE);
                    continue;
                };
                new.extend(commands.into_iter().map(|it| (path.clone(), it)));
                old.extend(
                    read(Side::Old)
                        .into_iter()
                        .flatten()
                        .map(|it| (path.clone(), it)),
                );
            }
        }

        let facts = |commands: &[(PathBuf, Command)]| -> Vec<(String, String)> {
            commands
                .iter()
                .flat_map(|(_, command)| command.facts())
                .collect()
        };
        let old_facts = facts(&old);
        let new_facts = facts(&new);
        for (path, command) in &old {
            for fact in command
                .facts()
                .iter()
                .filter(|fact| !new_facts.contains(fact))
            {
                let now = new_facts
                    .iter()
                    .find(|now| now.0 == fact.0 && !old_facts.contains(now));
                let now = now.map_or("", |(_, rest)| rest);
                self.note(path, went(&format!("the test `{}`", fact.0), &fact.1, now));
            }
            let switches_on =
                |it: &Command| it.name == "enable_testing" || it.show() == "include(CTest)";
            if switches_on(command) && !new.iter().any(|(_, it)| switches_on(it)) {
                self.note(path, format!("`{}` was removed", command.show()));
            }
            if ["add_executable", "add_subdirectory"].contains(&command.name.as_str()) {
                self.dropped_tests(path, command, &new);
            }
        }
        for (path, command) in &new {
            for fact in command
                .facts()
                .iter()
                .filter(|fact| !old_facts.contains(fact))
            {
                let adds = |(_, it): &(PathBuf, Command)| it.added_test() == Some(&fact.0);
                let is_new_test = new.iter().any(adds) && !old.iter().any(adds);
                let is_noted = old_facts
                    .iter()
                    .any(|was| was.0 == fact.0 && !new_facts.contains(was));
                if command.name.starts_with("set_") && !is_new_test && !is_noted {
                    self.note(
                        path,
                        format!("the test `{}` was given `{}`", fact.0, fact.1),
                    );
                }
            }
        }
    }

    /// Notes tests that are still in the project, but that the build no longer names.
    fn dropped_tests(&mut self, path: &Path, command: &Command, new: &[(PathBuf, Command)]) {
        for argument in &command.arguments {
            let Some(mut file) = resolve(parent(path), argument) else {
                continue;
            };
            let name = file_name(&file).to_owned();
            if command.name == "add_subdirectory" {
                file.push("CMakeLists.txt");
            }
            let mut words = new.iter().flat_map(|(_, command)| &command.arguments);
            if words.any(|word| file_name(Path::new(word)) == name) {
                continue;
            }
            let is_test = self.roles.of(&file) == Role::Tests
                || self.roles.test_folder(&file) == Some(parent(&file))
                    && command.name == "add_subdirectory";
            if is_test && self.project.text(Side::New, &file).is_some() {
                self.note(path, format!("`{argument}` is no longer built"));
            }
        }
    }
}

/// The commands of a file, or `None` if a bracket or a quote is left open.
fn parse(text: &str) -> Option<Vec<Command>> {
    let mut commands = Vec::new();
    let mut name = "";
    let mut arguments = Vec::new();
    let mut depth = 0_usize;
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' if is_bracket(&rest[1..]) => 1 + bracket_length(&rest[1..])?,
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '(' => {
                depth += 1;
                1
            }
            ')' => {
                depth = depth.checked_sub(1)?;
                if depth == 0 {
                    commands.push(Command {
                        name: name.to_ascii_lowercase(),
                        arguments: std::mem::take(&mut arguments),
                    });
                }
                1
            }
            _ => {
                let length = if is_bracket(rest) {
                    bracket_length(rest)?
                } else {
                    word_length(rest)?
                };
                if depth == 0 {
                    name = &rest[..length];
                } else {
                    arguments.push(rest[..length].trim_matches('"').to_owned());
                }
                length
            }
        };
        rest = rest[length..].trim_start();
    }
    (depth == 0).then_some(commands)
}

/// Whether the text starts with `[[` or `[=[`, which quote whatever follows.
fn is_bracket(text: &str) -> bool {
    text.strip_prefix('[')
        .is_some_and(|rest| rest.trim_start_matches('=').starts_with('['))
}

fn bracket_length(text: &str) -> Option<usize> {
    let close = format!("]{}]", "=".repeat(text[1..].find('[')?));
    Some(text.find(&close)? + close.len())
}

fn word_length(text: &str) -> Option<usize> {
    let mut is_quoted = false;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | ')' | '#' => return Some(index),
            _ if character.is_whitespace() => return Some(index),
            _ => {}
        }
    }
    (!is_quoted).then_some(text.len())
}
