//! One task in one slot: its copies, its commands and its check.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use consort_common::LogError;
use consort_exec::{Confinement, Invocation, Outcome, Sandbox, Shell, Status};
use consort_runner::RemoteCopy;
use consort_toolchains::{Recorder, RecorderSettings, Report};

use crate::{
    StepError, Task, blocking,
    context::{RunContext, Variables, shell},
    copy::{Checkout, Store},
    fingerprint::{is_script, named_files, words},
    git::Entry,
    origin::Origin,
    pattern, protect, tail,
    workspace::Folder,
};

/// How much of a command's output is kept.
pub(crate) const OUTPUT_BYTES: usize = 4000;
const TOOLS: &str = "python3?|pytest|tox|uv|node|npm|npx|yarn|pnpm|bun|deno|jest|vitest|mocha|cargo|go|make|mvn|bundle";

pub(crate) struct Trial<'a> {
    pub context: &'a RunContext,
    pub task: Task,
    pub store: Store,
    pub slot: usize,
    folder: Folder,
}

/// A copy whose `setup` has run. Dropping it ends its processes and removes it.
pub(crate) struct WorkingCopy {
    shell: Shell,
    /// On a runner, the task's commands run here, and not in `shell`.
    pub remote: Option<Arc<RemoteCopy>>,
    pub checkout: Checkout,
    pub folder: Folder,
}

impl WorkingCopy {
    pub async fn put(&self, entries: Vec<Entry>) -> Result<(), StepError> {
        let checkout = self.checkout.clone();
        blocking(move || checkout.put(&entries)).await
    }
}

/// A command that has ended.
pub(crate) struct CommandResult {
    /// `None` if it ran out of time.
    pub code: Option<i32>,
    pub output: String,
    /// What its test runners reported, if it was a check.
    pub report: Report,
}

impl CommandResult {
    pub fn passed(&self) -> bool {
        self.code == Some(0)
    }

    pub fn ending(&self) -> String {
        match self.code {
            Some(code) => format!("exited with {code}"),
            None => "ran out of time".to_owned(),
        }
    }

    pub fn as_failed_setup(&self) -> StepError {
        let output = tail(&self.output, OUTPUT_BYTES);
        StepError::broken(format!("`setup` {}\n{output}", self.ending()))
    }

    /// The line of output that shows that the check could not start: a test runner, the check's first program or a
    /// script outside the copy is missing.
    pub fn missing_tool(&self, check: &str) -> Option<String> {
        if self.passed() {
            return None;
        }
        let first = check
            .split_whitespace()
            .find(|word| !word.contains('='))
            .filter(|word| !word.contains('/'));
        let mut tools = TOOLS.to_owned();
        if let Some(program) = first {
            tools += "|";
            tools += &regex::escape(&format!("{program:.100}"));
        }
        let complaint = pattern(&format!(
            r"(: ({tools}): (command )?not found|No module named '?(pytest|tox|nox)'?)$"
        ));
        let is_lost = |(place, word): &(usize, &str)| {
            let path = Path::new(word);
            path.is_absolute() && (*place == 0 || is_script(path)) && !path.exists()
        };
        let lost: Vec<_> = words(check).enumerate().filter(is_lost).collect();
        let complains = |line: &&str| {
            complaint.is_match(line) || lost.iter().any(|(_, path)| line.contains(path))
        };
        self.output.lines().find(complains).map(str::to_owned)
    }
}

impl<'a> Trial<'a> {
    pub async fn new(
        context: &'a RunContext,
        task: Task,
        origin: Origin,
        slot: usize,
    ) -> Result<Self, StepError> {
        let folder = Folder::new(&context.workspace.slots[slot], "task-")?;
        let dir = folder.0.join("store");
        let store = blocking(move || Store::new(dir, origin)).await?;
        Ok(Self {
            context,
            task,
            store,
            slot,
            folder,
        })
    }

    pub async fn copy(&self) -> Result<WorkingCopy, StepError> {
        let folder = Folder::new(&self.folder.0, "copy-")?;
        let store = self.store.clone();
        let place = folder.0.clone();
        let checkout = blocking(move || store.checkout(&place)).await?;
        let mut env: Variables = self.context.env.iter().cloned().collect();
        env.extend(self.variables());
        let shell = shell(
            &self.context.client,
            env.into_iter().collect(),
            &checkout.root,
            &folder.0,
        );
        let mut remote = None;
        if let Some(runner) = &self.context.runner {
            let copying = Box::pin(self.copy_on(runner, &checkout.root, &folder.0));
            remote = Some(copying.await?);
        } else if let Some(setup) = &self.task.setup {
            let result = self
                .execute(&shell, setup, Confinement::None, self.context.check_timeout)
                .await?;
            if !result.passed() {
                return Err(result.as_failed_setup());
            }
        }
        if remote.is_none() && self.task.image.is_some() {
            let note =
                "note: with no --runner, tasks run on this machine, and not in their `image`";
            self.context.say_once(note.to_owned());
        }
        Ok(WorkingCopy {
            shell,
            remote,
            checkout,
            folder,
        })
    }

    /// What the task's commands get besides the environment of the machine that they run on.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        // Python would take a file that is replaced within the second, by one of the same size, for unchanged.
        let mut variables = vec![("PYTHONDONTWRITEBYTECODE".into(), "1".into())];
        for (name, value) in &self.task.env {
            variables.push((name.into(), value.into()));
        }
        variables
    }

    /// The true change, read just as a contestant's is.
    pub async fn reference_change(&self) -> Result<Vec<Entry>, StepError> {
        let copy = self.copy().await?;
        let task = self.task.clone();
        let store = self.store.repository.clone();
        blocking(move || {
            let start = copy.checkout.start()?;
            copy.checkout.apply_reference(&task)?;
            let change = store.entries(&start.tree, &copy.checkout.end(&start)?);
            drop(copy);
            change
        })
        .await
    }

    pub async fn hidden_tests(&self) -> Result<Vec<Entry>, StepError> {
        let store = self.store.clone();
        let task = self.task.clone();
        blocking(move || store.hidden_tests(&task)).await
    }

    /// A new copy with these files in it.
    pub async fn copy_with(&self, entries: Vec<Entry>) -> Result<WorkingCopy, StepError> {
        let copy = self.copy().await?;
        copy.put(entries).await?;
        Ok(copy)
    }

    /// A new copy with the change and the hidden tests, and the paths of the edits to tests that it lacks.
    pub async fn stage(&self, change: &[Entry]) -> Result<(WorkingCopy, Vec<String>), StepError> {
        let store = self.store.clone();
        let task = self.task.clone();
        let change = change.to_vec();
        let plan = move || {
            let (kept, ignored) = protect::admit(&store.repository, &task, &change)?;
            Ok(([kept, store.hidden_tests(&task)?].concat(), ignored))
        };
        let (entries, ignored) = blocking(plan).await?;
        Ok((self.copy_with(entries).await?, ignored))
    }

    /// Runs a command of the task's on a contestant's code.
    pub async fn check(
        &self,
        copy: &WorkingCopy,
        command: &str,
    ) -> Result<CommandResult, StepError> {
        let limit = self.context.check_timeout;
        if let Some(remote) = &copy.remote {
            return Box::pin(self.check_on(remote, command, limit)).await;
        }
        let folder = Folder::new(&copy.folder.0, "record-")?;
        let recorder = Recorder::new(RecorderSettings {
            command,
            root: &copy.checkout.root,
            folder: &folder.0,
            keep_going: false,
            only: &[],
        })?;
        let confinement = if self.context.confined {
            let mut sandbox = self.sandbox(command);
            sandbox.also_writable.push(folder.0.clone());
            Confinement::Sandbox(sandbox)
        } else {
            Confinement::None
        };
        let mut result = self
            .execute(&copy.shell, recorder.command(), confinement, limit)
            .await?;
        result.report = recorder.finish(result.code, &result.output);
        Ok(result)
    }

    /// A hidden place that the command names stays, since its tests may be there. So does the host's `/tmp` if the
    /// task may need it. Otherwise each check has its own, or those that run side by side would spoil each other's files.
    fn sandbox(&self, command: &str) -> Sandbox {
        let mut texts = self
            .task
            .setup
            .iter()
            .chain(self.task.env.values())
            .map(String::as_str)
            .chain([command]);
        let needs_tmp = texts.any(|text| text.contains("/tmp") || !named_files(text).is_empty());
        let is_named = |path: &PathBuf| command.contains(&*path.to_string_lossy());
        let (protected, mut hidden): (Vec<_>, Vec<_>) = self
            .context
            .hidden_from(self.slot)
            .into_iter()
            .partition(is_named);
        hidden.extend(self.context.private());
        Sandbox {
            project_writable: true,
            also_writable: if needs_tmp {
                vec!["/tmp".into()]
            } else {
                Vec::new()
            },
            protected,
            hidden,
            accepts_basic: crate::context::accepts_basic(&self.context.client),
            ..Sandbox::default()
        }
    }

    /// Whatever the command leaves running lasts as long as `shell`.
    pub async fn execute(
        &self,
        shell: &Shell,
        command: &str,
        confinement: Confinement,
        limit: Duration,
    ) -> Result<CommandResult, StepError> {
        let invocation = Invocation {
            command: command.to_owned(),
            cwd: PathBuf::new(),
            owner: "eval".to_owned(),
            timeout: Some(limit),
            background: false,
            environment: consort_exec::Environment::Unattended,
            confinement,
        };
        let outcome = shell
            .run(invocation, &self.context.cancel, |_, _| {})
            .await?;
        if outcome.status == Status::Running {
            shell.shutdown().await;
        }
        let whole_output = outcome.spill.as_deref().and_then(read_lossy);
        self.result_of(outcome, whole_output)
    }

    /// A command that is still running has run out of time.
    pub fn result_of(
        &self,
        outcome: Outcome,
        whole_output: Option<String>,
    ) -> Result<CommandResult, StepError> {
        let code = match outcome.status {
            Status::Exited(code) => Some(code),
            Status::Signalled(signal) => Some(128 + signal),
            Status::Stopped => return Err(StepError::Interrupted),
            Status::Running => None,
        };
        tracing::debug!(
            task = self.task.id,
            slot = self.slot,
            ?code,
            "a command of an attempt ended"
        );
        let whole = whole_output.unwrap_or(outcome.stdout + &outcome.stderr);
        Ok(CommandResult {
            code,
            output: self.context.redact(whole.trim_end()),
            report: Report::default(),
        })
    }
}

fn read_lossy(path: &Path) -> Option<String> {
    let bytes = fs::read(path).log_error("read a command's whole output")?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
