//! What two runs of a check say of the change between them, and how that is told. Nothing here runs anything.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use consort_common::text::count;
use consort_protocol::CheckReport;
use consort_toolchains::{Report, TestId};
use serde::{Deserialize, Serialize};

use super::runs::{Run, fails};
use crate::text::{bullets, headline, list};

const MESSAGES_SHOWN: usize = 5;

/// How a change stands with the check's tests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The check ran to its end, and passed.
    Green,
    /// It ran to its end, and nothing fails but these tests, which failed before.
    StillRed(Vec<TestId>),
    /// It fails with and without the change, in a way that could hide what the change breaks.
    Unproven,
    /// The change makes these tests fail or, if there are none, keeps the check from running to its end.
    Broken(Vec<TestId>),
}

/// One way in which a change alters what it is judged by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TestChange {
    /// The file or the package. Empty if it is not known.
    pub place: String,
    pub what: String,
}

/// All that is known of a change.
#[derive(Clone)]
pub(crate) struct Verdict {
    pub command: String,
    pub standing: Standing,
    pub test_changes: Vec<TestChange>,
    /// The edited files that hold tests, or say how the check runs.
    pub test_files: Vec<PathBuf>,
    pub after: Arc<Run>,
}

impl Standing {
    /// For the diagnostic log, which must not hold the names of tests, since their parameters can be any text.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Green => "green",
            Self::StillRed(_) => "still red",
            Self::Unproven => "unproven",
            Self::Broken(_) => "broken",
        }
    }
}

impl fmt::Display for TestChange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.place.is_empty() {
            out.write_str(&self.what)
        } else {
            write!(out, "{}: {}", self.place, self.what)
        }
    }
}

impl TestChange {
    /// One for each place, which names its tests after `what`.
    pub fn by_place<'a>(what: &str, tests: impl IntoIterator<Item = &'a TestId>) -> Vec<Self> {
        let mut places = BTreeMap::<&str, Vec<&str>>::new();
        for test in tests {
            places.entry(&test.place).or_default().push(&test.name);
        }
        let changes = places.into_iter().map(|(place, names)| Self {
            place: place.to_owned(),
            what: format!("{} {what}: {}", count(names.len(), "test"), list(&names)),
        });
        changes.collect()
    }
}

/// Compares the reports of the check before and after a change.
pub(super) fn standing(before: &Report, after: &Report) -> Standing {
    if after.is_green() {
        return Standing::Green;
    }
    let was_whole = before.unfinished.is_none();
    let mut broken = Vec::new();
    let mut old = Vec::new();
    let mut has_unknown_failure = false;
    for (id, _) in after.failures() {
        if fails(before, id) || failed_elsewhere(id, before, after) {
            old.push(id.clone());
        } else if was_whole || before.tests.contains_key(id) {
            broken.push(id.clone());
        } else {
            // The earlier run may not have got that far.
            has_unknown_failure = true;
        }
    }
    if !broken.is_empty() {
        return Standing::Broken(broken);
    }
    if after.unfinished.is_some() {
        let stops_sooner = before.passes().any(|id| !after.tests.contains_key(id));
        return if was_whole || stops_sooner {
            Standing::Broken(Vec::new())
        } else {
            Standing::Unproven
        };
    }
    if has_unknown_failure || after.passes().next().is_none() {
        return Standing::Unproven;
    }
    Standing::StillRed(old)
}

/// Whether a failing test has only moved.
fn failed_elsewhere(id: &TestId, before: &Report, after: &Report) -> bool {
    !before.tests.contains_key(id)
        && before
            .failures()
            .any(|(old, _)| old.name == id.name && !after.tests.contains_key(old))
}

impl Verdict {
    pub fn is_broken(&self) -> bool {
        matches!(self.standing, Standing::Broken(_))
    }

    /// For a model. The first line stands alone too.
    pub fn describe(&self) -> String {
        let command = &self.command;
        let mut text = match &self.standing {
            Standing::Green => format!("`{command}` passes."),
            Standing::StillRed(tests) => format!(
                "`{command}` has no new failure. These failed before too: {}.",
                list(tests)
            ),
            Standing::Unproven => format!(
                "`{command}` fails with and without this change, so it proves nothing.\n{}",
                describe_failure(&self.after, None)
            ),
            Standing::Broken(tests) if tests.is_empty() => format!(
                "`{command}` fails with this change:\n{}",
                describe_failure(&self.after, None)
            ),
            Standing::Broken(tests) => format!(
                "`{command}` fails with this change, in {}: {}.\n{}",
                count(tests.len(), "test"),
                list(tests),
                describe_failure(&self.after, Some(tests))
            ),
        };
        if !self.after.flakes.is_empty() {
            text += &format!(" Flaky: {}.", list(&self.after.flakes));
        }
        text
    }
}

/// The failing tests with their messages, or else the end of the output. `only` picks among the tests.
pub(super) fn describe_failure(run: &Run, only: Option<&[TestId]>) -> String {
    let failures: Vec<_> = run
        .report
        .failures()
        .filter(|(id, _)| only.is_none_or(|only| only.contains(id)))
        .collect();
    let (shown, rest) = failures.split_at(failures.len().min(MESSAGES_SHOWN));
    let mut parts: Vec<String> = shown
        .iter()
        .map(|(id, message)| format!("FAILED {id}\n{}", message.trim_end()))
        .collect();
    if !rest.is_empty() {
        let ids: Vec<_> = rest.iter().map(|(id, _)| id).collect();
        parts.push(format!("Also failing: {}.", list(&ids)));
    }
    let shows_tail = failures.is_empty() && !run.tail.is_empty();
    if let Some(reason) = &run.report.unfinished {
        // A reason often ends with lines of the output, which the tail has too.
        let mut lines = reason.lines();
        let mut kept = vec![lines.next().unwrap_or_default()];
        kept.extend(lines.filter(|line| !shows_tail || !run.tail.contains(line)));
        parts.push(kept.join("\n"));
    }
    if shows_tail {
        parts.push(format!("Its output ends:\n{}", run.tail));
    }
    parts.join("\n\n")
}

/// How a run ended, for the statement under a turn.
pub(super) fn summarise(command: &str, report: &Report) -> CheckReport {
    let passed = count(report.passes().count(), "test");
    let failed = report.failures().count();
    let summary = match &report.unfinished {
        Some(reason) if failed == 0 => headline(reason),
        _ if failed > 0 => format!("{passed} passed, {failed} failed"),
        _ if report.tests.is_empty() => "exit code 0".to_owned(),
        _ => format!("{passed} passed"),
    };
    CheckReport {
        command: command.to_owned(),
        passed: report.is_green(),
        summary,
    }
}

/// A run that passes by changed tests counts as passed only if that is accepted.
pub(super) fn note_test_changes(report: &mut CheckReport, found: &[TestChange], is_accepted: bool) {
    report.passed &= is_accepted;
    report.summary += &format!(", but the tests were changed:\n{}", bullets(found));
}

#[cfg(test)]
mod tests {
    use consort_toolchains::TestResult;

    use super::*;

    fn id(name: &str) -> TestId {
        let (place, name) = name.split_once('/').unwrap_or(("", name));
        TestId {
            place: place.to_owned(),
            name: name.to_owned(),
        }
    }

    /// `+a` passes, `-a` fails, and `!` marks a run that did not reach its end.
    fn report(words: &str) -> Report {
        let mut report = Report::default();
        for word in words.split_whitespace() {
            match word.split_at(1) {
                ("+", name) => {
                    report.tests.insert(id(name), TestResult::Passed);
                }
                ("-", name) => {
                    report
                        .tests
                        .insert(id(name), TestResult::Failed(String::new()));
                }
                _ => report.unfinished = Some("It stopped.".to_owned()),
            }
        }
        report
    }

    #[test]
    fn a_change_stands_by_what_the_runs_prove() {
        let cases = [
            ("!", "+a", Standing::Green),
            ("+a", "-a", Standing::Broken(vec![id("a")])),
            ("+a", "+a -new", Standing::Broken(vec![id("new")])),
            ("+a", "+a !", Standing::Broken(vec![])),
            ("+a -b", "+a -b", Standing::StillRed(vec![id("b")])),
            ("+a -b", "-a +b", Standing::Broken(vec![id("a")])),
            ("+a -b", "+a -b !", Standing::Broken(vec![])),
            ("+a -x/b", "+a -y/b", Standing::StillRed(vec![id("y/b")])),
            ("-a", "-a", Standing::Unproven),
            ("!", "!", Standing::Unproven),
            ("+a -b !", "+a -b !", Standing::Unproven),
            ("+a -b !", "-b !", Standing::Broken(vec![])),
            ("+a !", "+a -b", Standing::Unproven),
        ];
        for (before, after, expected) in cases {
            let found = standing(&report(before), &report(after));
            assert_eq!(found, expected, "from `{before}` to `{after}`");
        }
    }
}
