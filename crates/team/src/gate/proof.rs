//! What ran after a turn's last edit. consort states that itself, whatever the model says.

use std::{collections::HashSet, path::Path};

use consort_common::text::one_line;
use consort_engine::{Context, Lane, ToolOutput};
use consort_protocol::{CheckReport, OutputMode, ToolKind};
use consort_toolchains::{is_code, looks_like_test_run};
use consort_worktree::Git;
use serde::{Deserialize, Serialize};

use super::{Gate, ledger::Record};
use crate::{blocking, text::list};

const COMMAND_CHARS: usize = 200;

/// Something that happened in the user's files. A stored format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Edit(Vec<String>),
    /// Changes were merged, on which this check had run.
    Landing {
        files: Vec<String>,
        check: Option<CheckReport>,
    },
    Command {
        report: CheckReport,
        changed: Vec<String>,
        /// Set if it became a job.
        job: Option<u64>,
        /// Whether its whole text runs tests. The report has only the start of that.
        #[serde(default)]
        runs_tests: bool,
    },
    JobEnded {
        job: u64,
        exit_code: i64,
    },
}

/// What a turn's steps add up to.
#[derive(Default)]
pub(super) struct Proof {
    /// `None` if no file was changed.
    pub checks: Option<Vec<CheckReport>>,
    /// The files of code that were edited with no command after.
    untested: Vec<String>,
    /// How often files were changed.
    pub edits: usize,
    /// The jobs among `checks`, each with its command.
    jobs: Vec<(u64, String)>,
}

impl Step {
    pub fn is_edit(&self) -> bool {
        matches!(self, Self::Edit(_) | Self::Landing { .. })
    }
}

impl Proof {
    /// `ignored` are files that commands changed, and that are nobody's work.
    fn of(steps: &[Step], ignored: &HashSet<String>) -> Self {
        let mut proof = Self::default();
        for step in steps {
            match step {
                Step::Edit(files) => proof.edit(files),
                Step::Landing { files, check } => {
                    proof.edit(files);
                    if let Some(check) = check {
                        proof.run(check.clone());
                    }
                }
                Step::Command {
                    report,
                    changed,
                    job,
                    runs_tests,
                } => {
                    let mut report = report.clone();
                    let mut changed = changed.clone();
                    changed.retain(|file| !ignored.contains(file));
                    if !changed.is_empty() {
                        proof.edit(&changed);
                        if !runs_tests && !looks_like_test_run(&report.command) {
                            continue;
                        }
                        report.summary += "; it also changed files";
                    }
                    if let Some(job) = job {
                        proof.jobs.push((*job, report.command.clone()));
                    }
                    proof.run(report);
                }
                Step::JobEnded { job, exit_code } => {
                    if let Some(index) = proof.jobs.iter().position(|(known, _)| known == job) {
                        let (_, command) = proof.jobs.remove(index);
                        proof.run(ended(command, *exit_code));
                    }
                }
            }
        }
        proof
    }

    fn edit(&mut self, files: &[String]) {
        self.edits += 1;
        self.checks = Some(Vec::new());
        self.jobs.clear();
        for file in files {
            if is_code(Path::new(file)) && !self.untested.contains(file) {
                self.untested.push(file.clone());
            }
        }
    }

    /// Only a command's latest result counts.
    fn run(&mut self, report: CheckReport) {
        self.untested.clear();
        if let Some(checks) = &mut self.checks {
            checks.retain(|earlier| earlier.command != report.command);
            checks.push(report);
        }
    }
}

fn ended(command: String, exit_code: i64) -> CheckReport {
    CheckReport {
        command,
        passed: exit_code == 0,
        summary: format!("exit code {exit_code}"),
    }
}

impl Gate {
    /// Notes a call's edits, or its command. Calls that start agents only repeat what those did.
    pub fn observe_call(&self, output: &ToolOutput, context: &Context) {
        let root = self.root();
        let is_at_home = context.site().environment.root() == root.site().environment.root();
        if !is_at_home || context.lane().has_children() {
            return;
        }
        let changed = output.effects.facts.changed.clone();
        let exit_code = output.value["exitCode"].as_i64();
        let job = output.value["processId"].as_u64();
        let step = match (output.value["command"].as_str(), job, exit_code) {
            // A command that only reads proves nothing.
            (Some(_), ..) if context.lane() == Lane::Look => return,
            (Some(command), job, exit_code) => {
                let runs_tests = looks_like_test_run(command);
                let command = one_line(&context.redactor().redact(command), COMMAND_CHARS);
                let report = match exit_code {
                    Some(exit_code) => ended(command, exit_code),
                    None => CheckReport {
                        command,
                        passed: false,
                        summary: "it was not seen to end".to_owned(),
                    },
                };
                Step::Command {
                    report,
                    changed,
                    job,
                    runs_tests,
                }
            }
            (None, Some(job), Some(exit_code)) => Step::JobEnded { job, exit_code },
            _ if changed.is_empty() => return,
            _ => Step::Edit(changed),
        };
        let tells_nothing = matches!(&step, Step::Command { changed, .. } if changed.is_empty())
            && self.ledger.facts().steps.is_empty();
        if !tells_nothing {
            self.ledger.record(Record::Step(step));
        }
    }

    /// Notes a run of a check in the user's files.
    pub(super) fn note_check(&self, report: CheckReport) {
        self.ledger.record(Record::Step(Step::Command {
            report,
            changed: Vec::new(),
            job: None,
            runs_tests: false,
        }));
    }

    pub(super) async fn proof(&self) -> Proof {
        let steps = self.ledger.facts().steps.clone();
        let mut by_commands = Vec::new();
        for step in &steps {
            if let Step::Command { changed, .. } = step {
                by_commands.extend(changed.iter().map(String::as_str));
            }
        }
        if by_commands.is_empty() {
            return Proof::of(&steps, &HashSet::new());
        }
        let input = by_commands.join("\0");
        let env = self.team.settings.shell.env.clone();
        let root = self.root().site().environment.root().to_owned();
        let asking = blocking(move || {
            let git = Git::new(&env, &root).input(input.as_bytes());
            git.output(&["check-ignore", "-z", "--stdin"])
        });
        // Outside git, every file counts.
        let listed = asking.await.map(|output| output.stdout).unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        Proof::of(&steps, &listed.split('\0').map(str::to_owned).collect())
    }

    /// The one reminder for a lead that would end with code that it has edited and not run.
    pub(super) async fn remind(&self) -> Option<String> {
        let root = self.root();
        let definition = root.definition();
        let runs_commands =
            |name: &String| root.site().toolbox.info(name).kind == ToolKind::Command;
        let can_test = definition.tool_names.iter().any(runs_commands);
        // A further reply would take the place of a structured answer, and a recording may have none.
        if !can_test
            || definition.output_mode == OutputMode::StructuredOutput
            || root.is_at_end_of_replay()
            || self.ledger.facts().was_reminded
        {
            return None;
        }
        let untested = self.proof().await.untested;
        if untested.is_empty() {
            return None;
        }
        self.choose_check().await;
        let command = self.team.check_command()?;
        self.ledger.record(Record::Reminded);
        root.notice("Nothing has run since the last edit, so the lead is reminded to test.");
        Some(format!(
            "No command has run since you edited {}. The project's tests run with `{command}`. Run those that cover \
             your change, or say why not. Then give your whole answer again.",
            list(&untested)
        ))
    }
}
