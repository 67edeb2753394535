//! The names of failing tests, read from a runner's output.
//!
//! Each reader gives no names if its runner did not run, and `None` if it cannot vouch for a complete list.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Captures, Regex};

type Names = Option<Vec<String>>;

/// The failing tests in the whole output, standard error included, of a check that failed.
///
/// Knows cargo test, nextest, pytest, unittest, go test, jest, vitest, mocha and `node --test`. `None` if the list may
/// be incomplete: no failing test is named, something did not compile or load, the run stopped early, or the names do
/// not add up to the runner's own count. Names are stable between runs, and repeats are numbered.
pub fn failures(output: &str) -> Option<BTreeSet<String>> {
    let output = pattern(r"\x1b\[[0-9;]*[A-Za-z]|\r").replace_all(output, "");
    let output = Output(&output);
    if output.has(r"^error: could not compile|error TS\d+:|: command not found$|: not found$|No module named pytest$") {
        return None;
    }
    let rust = if output.has(r"^ +Summary \[") {
        nextest
    } else {
        cargo
    };
    let readers: [fn(Output) -> Names; 8] = [rust, pytest, unittest, go, jest, vitest, mocha, node];
    let mut counts = BTreeMap::<String, usize>::new();
    for reader in readers {
        reader(output)?
            .into_iter()
            .for_each(|name| *counts.entry(name).or_default() += 1);
    }
    let numbered = |(name, count): (String, usize)| {
        (1..=count).map(move |number| {
            if number == 1 {
                name.clone()
            } else {
                format!("{name} #{number}")
            }
        })
    };
    (!counts.is_empty()).then(|| counts.into_iter().flat_map(numbered).collect())
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?m){text}")).expect("the patterns in this file are valid")
}

#[derive(Clone, Copy)]
struct Output<'a>(&'a str);

impl<'a> Output<'a> {
    fn has(self, text: &str) -> bool {
        pattern(text).is_match(self.0)
    }

    fn matches(self, text: &str) -> Vec<Captures<'a>> {
        pattern(text).captures_iter(self.0).collect()
    }

    /// The first group of each match.
    fn all(self, text: &str) -> Vec<String> {
        self.matches(text)
            .iter()
            .map(|found| found[1].trim().into())
            .collect()
    }

    /// Adds up the numbers that `number` finds in the lines that `line` finds.
    fn total(self, line: &str, number: &str) -> usize {
        let lines = self
            .matches(line)
            .iter()
            .map(|found| &found[0])
            .collect::<Vec<_>>()
            .join("\n");
        Output(&lines)
            .all(number)
            .iter()
            .filter_map(|count| count.parse::<usize>().ok())
            .fold(0, usize::saturating_add)
    }
}

fn counted(names: Vec<String>, count: usize) -> Names {
    (names.len() == count).then_some(names)
}

fn cargo(output: Output) -> Names {
    let crashed =
        output.matches(r"^running \d+ tests?$").len() != output.matches(r"^test result: ").len();
    // Cargo sums up only with `--no-fail-fast`; otherwise it skips the targets after a failing one.
    let targets = output.total(r"^error: \d+ targets? failed.*", r"(\d+)");
    let stopped = output.has(r"^error: test failed") && targets == 0;
    // A target without the usual harness fails without naming a test.
    if crashed || stopped || targets > output.matches(r"^test result: FAILED").len() {
        return None;
    }
    let lists = output.all(r"^failures:\n((?:    .+\n)+)\ntest result");
    let line_number = pattern(r" \(line \d+\)");
    let names = lists
        .iter()
        .flat_map(|list| list.lines())
        .map(|name| line_number.replace(name.trim(), "").into());
    counted(
        names.collect(),
        output.total(r"^test result: .*", r"(\d+) failed"),
    )
}

fn nextest(output: Output) -> Names {
    if output.has(r"\d+/\d+ tests? run") {
        return None;
    }
    let summary = Output(output.0.rsplit_once(" Summary [")?.1);
    let names = summary
        .all(r"^ *(?:TRY \d+ )?(?:FAIL|TIMEOUT|SIG[A-Z]+|ABORT) \[[^\]]*\] (?:\([^)]*\) )?(.+)");
    counted(
        names,
        summary.total(r"tests? run: .*", r"(\d+) (?:failed|timed out)"),
    )
}

fn pytest(output: Output) -> Names {
    const SUMMARY: &str = r"^=* ?(?:\d+ [a-z ]+,? )+in [\d.]+s.*";
    let unfinished = output.has(r"^=+ test session starts") && !output.has(SUMMARY);
    if unfinished
        || output
            .has(r"^!{3,} .* !{3,}$|^INTERNALERROR|^_+ ERROR collecting|^ImportError while loading")
    {
        return None;
    }
    let names = output.all(r"^(?:FAILED|ERROR) ([^\s:]+::[^\s\[]+(?:\[.*?\])?)(?: - .*)?$");
    counted(names, output.total(SUMMARY, r"(\d+) (?:failed|error)"))
}

fn unittest(output: Output) -> Names {
    if output.has(r"^ERROR: (?:.*_FailedTest|setUpClass|setUpModule)") {
        return None;
    }
    let names = output.all(r"^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (.+)");
    counted(
        names,
        output.total(
            r"^FAILED \(.*\)$",
            r"(?:\(|, )(?:failures|errors|unexpected successes)=(\d+)",
        ),
    )
}

fn go(output: Output) -> Names {
    if output.has(r"^FAIL\t.*\[(?:build|setup) failed\]")
        || output.has("^FAIL\t") && output.has(r"^panic: ")
    {
        return None;
    }
    let (mut names, mut pending) = (Vec::new(), Vec::new());
    for found in output.matches(r"^ *--- FAIL: (\S+)|^FAIL\t(\S+)") {
        match found.get(1) {
            Some(test) => pending.push(test.as_str()),
            None if pending.is_empty() => return None,
            None => names.extend(
                pending
                    .drain(..)
                    .map(|test| format!("{} {test}", &found[2])),
            ),
        }
    }
    pending.is_empty().then_some(names)
}

fn jest(output: Output) -> Names {
    if !output.has(r"^Test Suites: ") {
        return (!output.has(r"^ ?FAIL +\S+\n +●")).then(Vec::new);
    }
    if output.has(r"● Test suite failed to run|^Test Suites: .*\d+ of \d+ total") {
        return None;
    }
    let without_repeats =
        pattern(r"(?s)^Summary of all failing tests$.*?^Test Suites: ").replace_all(output.0, "");
    let (mut names, mut file) = (Vec::new(), "");
    for found in Output(&without_repeats).matches(r"^ ?FAIL +(.+?)(?: \([\d.]+ m?s\))?$|^  ● (.+)")
    {
        match found.get(1) {
            Some(name) => file = name.as_str(),
            None if &found[2] == "Console" => {}
            None => names.push(format!("{file} › {}", &found[2])),
        }
    }
    counted(names, output.total(r"^Tests: .*", r"(\d+) failed"))
}

fn vitest(output: Output) -> Names {
    if output.has(r"⎯ (?:Failed Suites|Unhandled Error|Startup Error)") {
        return None;
    }
    counted(
        output.all(r"^ FAIL  (.+ > .+)"),
        output.total(r"^ +Tests  .*", r"(\d+) failed"),
    )
}

fn mocha(output: Output) -> Names {
    let mut names = Vec::new();
    for report in pattern(r"^  \d+ failing$").split(output.0).skip(1) {
        let report = Output(pattern(r"^  \d+ passing").split(report).next()?);
        let titles = report.all(r"^  \d+\) ((?:.*\n)*?.*):$");
        names.extend(
            titles
                .iter()
                .map(|title| title.split_whitespace().collect::<Vec<_>>().join(" ")),
        );
    }
    // A failed hook skips the rest of its suite.
    if names.iter().any(|name| name.contains("\" hook")) {
        return None;
    }
    counted(names, output.total(r"^  \d+ failing$", r"(\d+)"))
}

fn node(output: Output) -> Names {
    let count = output.total(r"^(?:#|ℹ) (?:fail|cancelled) \d+$", r"(\d+)");
    let mut names = output.all(r"^ *not ok \d+ - (.+)");
    names.retain(|name| !name.contains(" # TODO"));
    names.extend(output.all(r"^test at .*\n✖ (.+?)(?: \([\d.]+ms\))?$"));
    // A file that does not load is reported as one test, named by its path.
    let is_file = pattern(r"^\S+\.[cm]?[jt]s$");
    // TAP also lists the suites around a failing test, which the count leaves out.
    let is_complete = names.len() >= count && names.is_empty() == (count == 0);
    (is_complete && !names.iter().any(|name| is_file.is_match(name))).then_some(names)
}
