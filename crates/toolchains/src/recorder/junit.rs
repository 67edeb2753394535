//! JUnit XML, from CTest, nextest, Maven and Gradle.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use roxmltree::{Document, Node};

use super::{events::Run, findings::Findings, libtest::from_panic};
use crate::TestResult;

/// The files that mark a Maven or Gradle project.
const BUILD_FILES: &[&str] = &[
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
];

/// Where those tools put their reports, in each module.
const REPORT_FOLDERS: &[&str] = &[
    "target/surefire-reports",
    "target/failsafe-reports",
    "build/test-results",
];

/// How many folders that are no module may lie between one module and the next, as `services` does in `services/api`.
const GAP: usize = 2;

/// One `testcase` element.
struct Case {
    class: String,
    name: String,
    result: TestResult,
    skip_reason: String,
    output: String,
}

pub(super) fn read_ctest(run: &Run, findings: &mut Findings) {
    for case in cases_of_run(run, findings) {
        let result = match case.result {
            TestResult::Failed(reason) => {
                TestResult::Failed(format!("{reason}\n{}", last_words(&case.output)))
            }
            // CTest fails for a test that it could not start, yet lists it as skipped.
            TestResult::Skipped
                if !case.skip_reason.is_empty() && !case.skip_reason.starts_with("SKIP_") =>
            {
                findings.problem(format!("{} did not run: {}", case.name, case.skip_reason));
                TestResult::Skipped
            }
            result => result,
        };
        findings.test("", &case.name, result);
    }
}

/// The lines that speak of a failure, or else the last ones.
fn last_words(output: &str) -> String {
    const LINES: usize = 15;
    let lines: Vec<&str> = output.lines().collect();
    let is_failure = |line: &&str| {
        ["FAIL", "Failure", "Assertion"]
            .iter()
            .any(|word| line.contains(word))
    };
    let start = lines
        .iter()
        .position(is_failure)
        .unwrap_or(lines.len().saturating_sub(LINES));
    lines[start..lines.len().min(start + LINES)].join("\n")
}

pub(super) fn read_nextest(run: &Run, findings: &mut Findings) {
    for case in cases_of_run(run, findings) {
        let result = match case.result {
            TestResult::Failed(_) if case.output.contains("panicked at ") => {
                TestResult::Failed(from_panic(&case.output))
            }
            // nextest goes by the exit status alone.
            TestResult::Passed
                if case.output.contains("running 1 test")
                    && !case.output.contains("test result: ") =>
            {
                findings.problem(format!("{} exited before its end", case.name));
                continue;
            }
            result => result,
        };
        findings.test(case.class, &case.name, result);
    }
}

/// A runner that failed to build leaves no report, and its status tells.
fn cases_of_run(run: &Run, findings: &mut Findings) -> Vec<Case> {
    if !run.has_file("junit.xml") {
        return Vec::new();
    }
    parse(&run.file("junit.xml")).unwrap_or_else(|error| {
        findings.problem(format!("the report of {} is damaged: {error}", run.runner));
        Vec::new()
    })
}

/// Reads the reports that Maven or Gradle wrote since `started`, and tells whether there were any.
pub(super) fn read_written(root: &Path, started: SystemTime, findings: &mut Findings) -> bool {
    let mut modules = Vec::new();
    find_modules(root, 1, &mut modules);
    let mut found = false;
    for module in modules {
        for path in report_files(&module) {
            let modified = path.metadata().and_then(|data| data.modified());
            if !modified.is_ok_and(|modified| modified > started) {
                continue;
            }
            found = true;
            let bytes = fs::read(&path).unwrap_or_default();
            match parse(&String::from_utf8_lossy(&bytes)) {
                Ok(cases) => {
                    for case in cases {
                        let place = findings.place(&module.join(&case.class));
                        findings.test(place, &case.name, case.result);
                    }
                }
                Err(error) => findings.problem(format!("{} is damaged: {error}", path.display())),
            }
        }
    }
    found
}

fn find_modules(folder: &Path, gap: usize, modules: &mut Vec<PathBuf>) {
    let is_module = BUILD_FILES.iter().any(|name| folder.join(name).exists());
    if is_module {
        modules.push(folder.to_owned());
    } else if gap == 0 {
        return;
    }
    for (path, is_folder) in entries(folder) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let holds_no_modules =
            name.starts_with('.') || matches!(&*name, "build" | "node_modules" | "src" | "target");
        if is_folder && !holds_no_modules {
            find_modules(&path, if is_module { GAP } else { gap - 1 }, modules);
        }
    }
}

fn report_files(module: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for folder in REPORT_FOLDERS {
        for (path, is_folder) in entries(&module.join(folder)) {
            // Gradle has a folder for each task. TestNG's `junitreports` repeats what Surefire wrote.
            if !is_folder {
                files.push(path);
            } else if folder.starts_with("build") {
                files.extend(entries(&path).into_iter().map(|(path, _)| path));
            }
        }
    }
    files.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("TEST-") && name.ends_with(".xml")
    });
    files
}

/// Each entry in order, and whether it is a folder and no link.
fn entries(folder: &Path) -> Vec<(PathBuf, bool)> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        entries.push((
            entry.path(),
            entry.file_type().is_ok_and(|kind| kind.is_dir()),
        ));
    }
    entries.sort();
    entries
}

fn parse(xml: &str) -> Result<Vec<Case>, roxmltree::Error> {
    let document = Document::parse(xml)?;
    let cases = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"));
    Ok(cases.map(parse_case).collect())
}

fn parse_case(node: Node<'_, '_>) -> Case {
    let attribute =
        |node: Node<'_, '_>, name: &str| node.attribute(name).unwrap_or_default().to_owned();
    let mut case = Case {
        class: attribute(node, "classname"),
        name: attribute(node, "name"),
        result: TestResult::Passed,
        skip_reason: String::new(),
        output: String::new(),
    };
    if matches!(node.attribute("status"), Some("disabled" | "notrun")) {
        case.result = TestResult::Skipped;
    }
    for child in node.children() {
        let text = child.text().unwrap_or_default().trim();
        match child.tag_name().name() {
            "failure" | "error" if text.is_empty() => {
                case.result = TestResult::Failed(attribute(child, "message"))
            }
            "failure" | "error" => case.result = TestResult::Failed(text.to_owned()),
            "skipped"
                if case.result == TestResult::Passed || case.result == TestResult::Skipped =>
            {
                case.result = TestResult::Skipped;
                case.skip_reason = attribute(child, "message");
            }
            "system-out" | "system-err" => {
                case.output += text;
                case.output += "\n";
            }
            _ => {}
        }
    }
    case
}
