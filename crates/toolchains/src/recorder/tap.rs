//! TAP on the output, from runners that have no hook: tape, node-tap, Bats, Perl's Test::More and others.

use super::findings::Findings;
use crate::TestResult;

/// One `ok` or `not ok` line.
struct Point<'a> {
    number: usize,
    name: &'a str,
    result: TestResult,
}

/// Reads each stream that has a plan or a version line. Indented subtests count through their parents.
pub(super) fn read(output: &str, findings: &mut Findings) {
    let mut stream = Stream::default();
    for line in output.lines() {
        if line.starts_with("TAP version ") {
            stream.end(findings);
            stream.is_declared = true;
        } else if let Some(count) = parse_plan(line) {
            if stream.plan.is_some() {
                stream.end(findings);
            }
            stream.is_declared = true;
            stream.plan = Some(count);
            // A plan comes before all of its tests, or after them.
            if !stream.points.is_empty() {
                stream.end(findings);
            }
        } else if let Some(point) = parse_point(line, stream.points.len() + 1) {
            if point.number == 1 && stream.plan == Some(stream.points.len()) {
                stream.end(findings);
            }
            stream.points.push(point);
        } else if line.starts_with("Bail out!") && stream.is_declared {
            findings.problem(line);
        } else if line.starts_with([' ', '#'])
            && let Some(point) = stream.points.last_mut()
            && let TestResult::Failed(message) = &mut point.result
        {
            *message += line.trim_start_matches('#').trim();
            *message += "\n";
        }
    }
    stream.end(findings);
}

#[derive(Default)]
struct Stream<'a> {
    is_declared: bool,
    plan: Option<usize>,
    points: Vec<Point<'a>>,
}

impl Stream<'_> {
    fn end(&mut self, findings: &mut Findings) {
        let stream = std::mem::take(self);
        if !stream.is_declared {
            return;
        }
        let count = stream.points.len();
        let is_in_order = stream.points.iter().map(|point| point.number).eq(1..=count);
        if !is_in_order || stream.plan.is_some_and(|plan| plan < count) {
            // Some line is no result, and there is no telling which.
            findings.problem("the TAP output has results that its plan does not account for");
            return;
        }
        match stream.plan {
            None => findings.problem("the TAP output ended without its plan"),
            Some(plan) if plan > count => {
                findings.problem(format!(
                    "the TAP output ended after {count} of {plan} tests"
                ));
            }
            Some(_) => {}
        }
        for point in stream.points {
            let name = if point.name.is_empty() {
                "test"
            } else {
                point.name
            };
            findings.test("", name, point.result);
        }
    }
}

fn parse_plan(line: &str) -> Option<usize> {
    let count = line.strip_prefix("1..")?.split('#').next()?;
    count.trim().parse().ok()
}

fn parse_point(line: &str, next_number: usize) -> Option<Point<'_>> {
    let rest = line.strip_prefix("not ok").or(line.strip_prefix("ok"))?;
    if !rest.is_empty() && !rest.starts_with(' ') {
        return None;
    }
    let rest = rest.trim_start();
    let (first, after) = rest.split_once(' ').unwrap_or((rest, ""));
    let (number, rest) = match first.parse() {
        Ok(number) => (number, after),
        Err(_) => (next_number, rest),
    };
    let (name, comment) = match rest.strip_prefix('#') {
        Some(comment) => ("", comment),
        None => rest.split_once(" #").unwrap_or((rest, "")),
    };
    let comment = comment.trim_start().to_lowercase();
    let is_ok = line.starts_with("ok");
    let result = if comment.starts_with("todo") || (is_ok && comment.starts_with("skip")) {
        TestResult::Skipped
    } else if is_ok {
        TestResult::Passed
    } else {
        TestResult::Failed(String::new())
    };
    Some(Point {
        number,
        name: name.trim_start_matches("- ").trim(),
        result,
    })
}
