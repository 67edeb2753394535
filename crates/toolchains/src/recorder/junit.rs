//! JUnit XML, from CTest, Meson, nextest, Maven and Gradle.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use roxmltree::{Document, Node};

use super::{
    events::Run,
    findings::{Findings, lines_from},
    libtest::from_panic,
};
use crate::{
    TestResult,
    paths::{children, file_name, is_real_folder},
};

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
        // CTest fails for a test that it could not start, yet lists it as skipped.
        if case.result == TestResult::Skipped
            && !case.skip_reason.is_empty()
            && !case.skip_reason.starts_with("SKIP_")
        {
            findings.problem(format!("{} did not run: {}", case.name, case.skip_reason));
        }
        add_program(case, findings);
    }
}

pub(super) fn read_meson(run: &Run, findings: &mut Findings) {
    for case in cases_of_run(run, findings) {
        add_program(case, findings);
    }
}

/// Adds a test that is a program of its own, whose output says why it failed.
fn add_program(case: Case, findings: &mut Findings) {
    let result = match case.result {
        TestResult::Failed(reason) => {
            TestResult::Failed(format!("{reason}\n{}", failure_excerpt(&case.output)))
        }
        result => result,
    };
    findings.test("", &case.name, result);
}

/// The lines that speak of a failure, or else the last ones.
fn failure_excerpt(output: &str) -> String {
    let lines: Vec<&str> = output.lines().collect();
    let signs = ["FAIL", "Failure", "Assertion"];
    lines_from(&lines, 15, |line| {
        signs.iter().any(|sign| line.contains(sign))
    })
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
    for path in children(folder) {
        let name = file_name(&path);
        let holds_no_modules =
            name.starts_with('.') || matches!(name, "build" | "node_modules" | "src" | "target");
        if !holds_no_modules && is_real_folder(&path) {
            find_modules(&path, if is_module { GAP } else { gap - 1 }, modules);
        }
    }
}

fn report_files(module: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for folder in REPORT_FOLDERS {
        for path in children(&module.join(folder)) {
            // Gradle has a folder for each task. TestNG's `junitreports` repeats what Surefire wrote.
            if !is_real_folder(&path) {
                files.push(path);
            } else if folder.starts_with("build") {
                files.extend(children(&path));
            }
        }
    }
    files.retain(|path| {
        let name = file_name(path);
        name.starts_with("TEST-") && name.ends_with(".xml")
    });
    files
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
                case.result = TestResult::Failed(attribute(child, "message"));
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
