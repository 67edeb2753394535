//! Rust's test binaries and doctests, as `cargo.sh` recorded them.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use super::{
    events::Run,
    findings::{Findings, error_excerpt, without_colors},
};
use crate::TestResult;

/// Reads the file that libtest's `--logfile` wrote. The run is whole if that names every test of `--list`.
pub(super) fn read_binary(run: &Run, findings: &mut Findings) {
    let place = findings.place(&main_source(run));
    let output = without_colors(&run.file("output"));
    if run.has_file("custom") {
        if run.status != Some(0) {
            findings.problem(format!("{place} failed: {}", error_excerpt(&output)));
        }
        return;
    }

    let list = run.file("list");
    let mut waiting: BTreeSet<&str> = list
        .lines()
        .filter_map(|line| {
            line.strip_suffix(": test")
                .or(line.strip_suffix(": benchmark"))
        })
        .collect();
    let messages = failure_messages(&output);
    // A record is the result, perhaps a reason of several lines, and the name.
    let mut record = String::new();
    for line in run.file("log").lines() {
        record += line;
        let name = line.rsplit(' ').next().unwrap_or_default();
        if !waiting.remove(name) {
            record.push('\n');
            continue;
        }
        let result = if record.starts_with("ok ") {
            TestResult::Passed
        } else if record.starts_with("ignored") {
            TestResult::Skipped
        } else {
            TestResult::Failed(messages.get(name).unwrap_or(&record).clone())
        };
        findings.test(&place, name, result);
        record.clear();
    }
    if let Some(first) = waiting.first() {
        findings.problem(format!(
            "the tests of {place} exited with {} left to run, the first being {first}\n{}",
            waiting.len(),
            error_excerpt(&run.file("errors"))
        ));
    } else if !run.has_file("list") || !run.has_file("log") {
        findings.problem(format!("the tests of {place} left no results"));
    }
}

/// The target's main file, such as `src/lib.rs`, or else its package's folder and its name.
fn main_source(run: &Run) -> PathBuf {
    let package = run.directory();
    let sources = run.file("sources").replace("\\ ", "\0");
    if let Some((_, sources)) = sources.split_once(": ")
        && let Some(first) = sources.split_whitespace().next()
    {
        // The path is relative to the workspace's root, which is at or above the package.
        let first = first.replace('\0', " ");
        for workspace in package.ancestors() {
            let path = workspace.join(&first);
            if path.starts_with(&package) && path.exists() {
                return path;
            }
        }
    }
    let binary = run.file("binary");
    let file = binary.trim_end().rsplit('/').next().unwrap_or_default();
    package.join(file.rsplit_once('-').map_or(file, |(name, _hash)| name))
}

/// What each failing test printed, from its panic on.
fn failure_messages(output: &str) -> HashMap<&str, String> {
    let mut messages = HashMap::new();
    for section in output.split("\n---- ").skip(1) {
        let Some((name, text)) = section.split_once(" stdout ----\n") else {
            continue;
        };
        let text = text.split("\nfailures:\n").next().unwrap_or_default();
        messages.insert(name, from_panic(text));
    }
    messages
}

pub(super) fn from_panic(text: &str) -> String {
    let text = text.find("panicked at ").map_or(text, |at| &text[at..]);
    let mut lines = Vec::new();
    let mut is_in_backtrace = false;
    // What `should_panic` expected comes after the backtrace.
    for line in text.lines() {
        is_in_backtrace = line == "stack backtrace:" || (is_in_backtrace && line.starts_with(' '));
        if !is_in_backtrace && !line.contains("RUST_BACKTRACE") {
            lines.push(line);
        }
    }
    lines.join("\n")
}

/// Reads rustdoc's output. Each doctest is a process of its own, whose output comes only after all the results.
pub(super) fn read_doctests(run: &Run, findings: &mut Findings) {
    let output = without_colors(&run.file("output"));
    let Some(mut doctests) = parse_doctests(&output) else {
        if run.status != Some(0) {
            findings.problem(format!("doctests failed: {}", error_excerpt(&output)));
        }
        return;
    };
    // Those of one item are numbered in the order of their lines, which then need not be in their ids.
    doctests.sort_by_key(|doctest| (doctest.file, doctest.line));
    let messages = failure_messages(&output);
    let directory = run.directory();
    for doctest in doctests {
        let result = match doctest.result {
            "ok" => TestResult::Passed,
            "FAILED" => {
                TestResult::Failed(messages.get(doctest.title).cloned().unwrap_or_default())
            }
            _ => TestResult::Skipped,
        };
        let path = directory.join(Path::new(doctest.file));
        let place = findings.place(&path.canonicalize().unwrap_or(path));
        let name = format!("doctest {}", doctest.item);
        findings.test(place, name.trim_end(), result);
    }
}

struct Doctest<'a> {
    title: &'a str,
    file: &'a str,
    item: &'a str,
    line: usize,
    result: &'a str,
}

/// `None` unless each count of tests is followed by just that many results.
fn parse_doctests(output: &str) -> Option<Vec<Doctest<'_>>> {
    let mut doctests = Vec::new();
    let mut lines = output.lines();
    while let Some(line) = lines.next() {
        let Some(count) = line.strip_prefix("running ") else {
            continue;
        };
        let count: usize = count.split(' ').next()?.parse().ok()?;
        let mut results = lines
            .by_ref()
            .filter(|line| !line.ends_with("has been running for over 60 seconds"));
        for _ in 0..count {
            doctests.push(parse_doctest(results.next()?)?);
        }
        if !results.next()?.is_empty() {
            return None;
        }
        lines.find(|line| line.starts_with("test result: "))?;
    }
    Some(doctests)
}

/// Parses `test src/lib.rs - Version::parse (line 12) - compile fail ... ok`.
fn parse_doctest(text: &str) -> Option<Doctest<'_>> {
    let (title, result) = text.strip_prefix("test ")?.split_once(" ... ")?;
    let title = &title[..=title.rfind(')')?];
    let (start, line) = title.strip_suffix(')')?.rsplit_once("(line ")?;
    let (file, item) = start.split_once(" - ")?;
    let is_known = matches!(result, "ok" | "FAILED") || result.starts_with("ignored");
    if !is_known {
        return None;
    }
    Some(Doctest {
        title,
        file,
        item: item.trim(),
        line: line.parse().ok()?,
        result,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panics_message_keeps_what_follows_its_backtrace() {
        let text = "panicked at a.rs:\nboom\nstack backtrace:\n   0: f\n      at a.rs\nnote: expected `bang`";
        assert_eq!(
            super::from_panic(text),
            "panicked at a.rs:\nboom\nnote: expected `bang`"
        );
    }
}
