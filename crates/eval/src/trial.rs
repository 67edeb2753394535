//! One task in one slot: its copies, its commands and its check.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use consort_exec::{Confinement, Invocation, Sandbox, Shell, Status};
use consort_toolchains::{Recorder, RecorderSettings, Report};

use crate::{
    Stop, Task, blocking,
    copy::{Checkout, Store},
    fingerprint::{is_script, named_files, words},
    git::Entry,
    lab::{Lab, Variables, shell},
    origin::Origin,
    pattern, protect, tail,
    workspace::Folder,
};

/// How much of a command's output is kept.
pub(crate) const OUTPUT_BYTES: usize = 4000;
const TOOLS: &str = "python3?|pytest|tox|uv|node|npm|npx|yarn|pnpm|bun|deno|jest|vitest|mocha|cargo|go|make|mvn|bundle";

pub(crate) struct Trial<'a> {
    pub lab: &'a Lab,
    pub task: Task,
    pub store: Store,
    pub slot: usize,
    folder: Folder,
}

/// A copy whose `setup` has run. Dropping it ends its processes and removes it.
pub(crate) struct Copy {
    shell: Shell,
    pub checkout: Checkout,
    pub folder: Folder,
}

impl Copy {
    pub async fn put(&self, entries: Vec<Entry>) -> Result<(), Stop> {
        let checkout = self.checkout.clone();
        blocking(move || checkout.put(&entries)).await
    }
}

/// A command that has ended.
pub(crate) struct Ran {
    /// `None` if it ran out of time.
    pub code: Option<i32>,
    pub output: String,
    /// What its test runners reported, if it was a check.
    pub report: Report,
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.code == Some(0)
    }

    pub fn ending(&self) -> String {
        self.code.map_or_else(
            || "ran out of time".to_owned(),
            |code| format!("exited with {code}"),
        )
    }

    /// The complaint, if a test runner is missing, or the check's first program, or a script of its outside the copy.
    pub fn missing_tool(&self, check: &str) -> Option<String> {
        let first = check
            .split_whitespace()
            .find(|word| !word.contains('='))
            .filter(|word| !word.contains('/'));
        let tools = first.map_or_else(
            || TOOLS.to_owned(),
            |first| format!("{TOOLS}|{}", regex::escape(&format!("{first:.100}"))),
        );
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
        self.output
            .lines()
            .find(complains)
            .filter(|_| !self.passed())
            .map(str::to_owned)
    }
}

impl<'a> Trial<'a> {
    pub async fn new(lab: &'a Lab, task: Task, origin: Origin, slot: usize) -> Result<Self, Stop> {
        let folder = Folder::new(&lab.workspace.slots[slot], "task-")?;
        let dir = folder.0.join("store");
        let store = blocking(move || Store::new(dir, origin)).await?;
        Ok(Self {
            lab,
            task,
            store,
            slot,
            folder,
        })
    }

    pub async fn copy(&self) -> Result<Copy, Stop> {
        let folder = Folder::new(&self.folder.0, "copy-")?;
        let (store, place) = (self.store.clone(), folder.0.clone());
        let checkout = blocking(move || store.checkout(&place)).await?;
        let mut env: Variables = self.lab.env.iter().cloned().collect();
        // Python would take a file that is replaced within the second, by one of the same size, for unchanged.
        env.insert("PYTHONDONTWRITEBYTECODE".into(), "1".into());
        env.extend(
            self.task
                .env
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        let shell = shell(
            &self.lab.client,
            env.into_iter().collect(),
            &checkout.root,
            &folder.0,
        );
        if let Some(setup) = &self.task.setup {
            let ran = self
                .execute(&shell, setup, Confinement::None, self.lab.check_timeout)
                .await?;
            if !ran.passed() {
                return Err(Stop::Broken(format!(
                    "`setup` {}\n{}",
                    ran.ending(),
                    tail(&ran.output, OUTPUT_BYTES)
                )));
            }
        }
        Ok(Copy {
            shell,
            checkout,
            folder,
        })
    }

    /// The true change, read just as a contestant's is.
    pub async fn reference_change(&self) -> Result<Vec<Entry>, Stop> {
        let (copy, task, store) = (
            self.copy().await?,
            self.task.clone(),
            self.store.repository.clone(),
        );
        blocking(move || {
            let start = copy.checkout.start()?;
            copy.checkout.apply_reference(&task)?;
            let change = store.entries(&start.tree, &copy.checkout.end(&start)?);
            drop(copy);
            change
        })
        .await
    }

    pub async fn hidden_tests(&self) -> Result<Vec<Entry>, Stop> {
        let (store, task) = (self.store.clone(), self.task.clone());
        blocking(move || store.hidden_tests(&task)).await
    }

    /// A new copy with these files in it.
    pub async fn copy_with(&self, entries: Vec<Entry>) -> Result<Copy, Stop> {
        let copy = self.copy().await?;
        copy.put(entries).await?;
        Ok(copy)
    }

    /// A new copy with the change and the hidden tests, and the paths of the edits to tests that it lacks.
    pub async fn stage(&self, change: &[Entry]) -> Result<(Copy, Vec<String>), Stop> {
        let (store, task, change) = (self.store.clone(), self.task.clone(), change.to_vec());
        let plan = move || {
            let (kept, ignored) = protect::admit(&store.repository, &task, &change)?;
            Ok(([kept, store.hidden_tests(&task)?].concat(), ignored))
        };
        let (entries, ignored) = blocking(plan).await?;
        Ok((self.copy_with(entries).await?, ignored))
    }

    /// Runs a command of the task's on a contestant's code.
    pub async fn check(&self, copy: &Copy, command: &str) -> Result<Ran, Stop> {
        let folder = Folder::new(&copy.folder.0, "record-")?;
        let recorder = Recorder::new(RecorderSettings {
            command,
            root: &copy.checkout.root,
            folder: &folder.0,
            keep_going: false,
            only: &[],
        })?;
        let confinement = if self.lab.confined {
            let mut sandbox = self.sandbox(command);
            sandbox.also_writable.push(folder.0.clone());
            Confinement::Sandbox(sandbox)
        } else {
            Confinement::None
        };
        let limit = self.lab.check_timeout;
        let mut ran = self
            .execute(&copy.shell, recorder.command(), confinement, limit)
            .await?;
        ran.report = recorder.finish(ran.code, &ran.output);
        Ok(ran)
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
            .lab
            .hidden_from(self.slot)
            .into_iter()
            .partition(is_named);
        hidden.extend(self.lab.private());
        Sandbox {
            project_writable: true,
            also_writable: needs_tmp.then(|| "/tmp".into()).into_iter().collect(),
            protected,
            hidden,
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
    ) -> Result<Ran, Stop> {
        let (command, cwd, owner) = (command.to_owned(), PathBuf::new(), "eval".to_owned());
        let invocation = Invocation {
            command,
            cwd,
            owner,
            timeout: Some(limit),
            background: false,
            environment: consort_exec::Environment::Unattended,
            confinement,
        };
        let outcome = shell.run(invocation, &self.lab.cancel, |_, _| {}).await?;
        let code = match outcome.status {
            Status::Exited(code) => Some(code),
            Status::Signalled(signal) => Some(128 + signal),
            Status::Stopped => return Err(Stop::Interrupted),
            Status::Running => {
                shell.shutdown().await;
                None
            }
        };
        let whole = outcome
            .spill
            .as_deref()
            .and_then(read_lossy)
            .unwrap_or(outcome.stdout + &outcome.stderr);
        Ok(Ran {
            code,
            output: self.lab.redact(whole.trim_end()),
            report: Report::default(),
        })
    }
}

fn read_lossy(path: &Path) -> Option<String> {
    fs::read(path)
        .ok()
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
