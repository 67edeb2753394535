//! Hooks that are commands. They are ended with the conversation's shell.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::{self, DirBuilder},
    io::{self, Read, Write},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::Path,
    pin::pin,
    time::Duration,
};

use consort_common::{clock, decode};
use consort_conventions::{Event, Hook, programs_of};
use consort_exec::{Confinement, Environment, Exports, Invocation, Outcome, Status};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio_util::sync::CancellationToken;

use super::{Failure, MAX_ANSWER_BYTES, NotStarted};
use crate::{
    Hooks, Response,
    response::{Malformed, NO_REASON},
};

const BLOCKING_STATUS: i32 = 2;
const ENVIRONMENT_TIMEOUT: Duration = Duration::from_secs(60);
/// A shell sets these for itself.
const SHELLS_OWN: [&str; 4] = ["_", "PWD", "OLDPWD", "SHLVL"];

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::unreachable(error)
    }
}

impl Hooks {
    /// Runs `command` with `input` on its standard input, and puts what it answers in `response`.
    pub(super) async fn run_command(
        &self,
        hook: &Hook,
        command: &str,
        input: &Value,
        response: &mut Response,
    ) -> Result<(), Failure> {
        // An agent that could edit a hook's script could run anything outside the sandbox, or switch a guard off.
        if let Some(folder) = &hook.folder
            && let Some(path) = self.0.host.changed_program(programs_of(command, folder))
        {
            return Err(NotStarted::Changed(self.0.workspace.project.display(&path)).into());
        }
        self.make_spool()?;
        // The sandbox is opened to this hook's files alone, since another's are read as shell text outside it.
        let mut sandbox_folder = None;
        let mut spool = self.0.settings.spool.as_path();
        if self.is_sandboxed(hook).await? {
            sandbox_folder = Some(TempDir::new_in(spool)?);
        }
        if let Some(own) = &sandbox_folder {
            spool = own.path();
        }
        // The shell has no standard input and cuts long output, so both go through files.
        let stdin = file_in(spool, &inert_json(input))?;
        let stdout = file_in(spool, "")?;
        let folder = self.folder_of(hook);
        // In a file, since every user can see a command line.
        let exports = file_in(spool, &self.exports()?)?;
        let mut script = format!(
            "exec <{} >>{}; . {}; export CLAUDE_PROJECT_DIR={}; ",
            quote_path(stdin.path())?,
            quote_path(stdout.path())?,
            quote_path(exports.path())?,
            quote_path(folder)?,
        );
        let mut environment_file = None;
        if hook.event == Event::SessionStart && sandbox_folder.is_none() {
            let file = environment_file.insert(self.spool_file("")?);
            script += &format!("export CLAUDE_ENV_FILE={}; ", quote_path(file.path())?);
        }
        script += command;

        let limit = hook.handler.timeout;
        let outcome = if sandbox_folder.is_some() {
            let transcript = Path::new(input["transcript_path"].as_str().unwrap_or_default());
            let mut folders = vec![spool.to_owned()];
            folders.extend(transcript.parent().map(Path::to_owned));
            self.execute_in_sandbox(hook, script, folder, folders)
                .await?
        } else {
            self.execute(script, folder, limit, Confinement::None)
                .await?
        };
        let (code, stderr) = exit_of(outcome, limit)?;
        // Through the open file, because a sandboxed command could put a link at its path.
        let answer = Response::parse(hook.event, &read_start(stdout.as_file())?);
        let verdict = judge(code, stderr.trim(), answer, response);
        if let Some(file) = environment_file {
            response.environment_script = read_start(&fs::File::open(file.path())?)?;
        }
        verdict
    }

    /// Runs what the SessionStart hooks wrote to `CLAUDE_ENV_FILE`, and gives later commands the variables that it sets.
    ///
    /// Hooks never get them. A `PATH` that leads into the project would let an agent choose what a hook runs.
    pub(crate) async fn apply_environment_script(&self, script: &str) {
        match self.evaluate(script).await {
            Ok(mut changes) => {
                changes.retain(|name, _| !self.0.host.withholds_variable(name));
                tracing::debug!(variables = changes.len(), "hooks changed the environment");
                for (name, value) in &changes {
                    if let Some(value) = value {
                        self.0.workspace.policy.note_variable(name, value);
                    }
                }
                self.0.workspace.shell.export(changes);
            }
            Err(failure) => self.tell_user(format!(
                "The script that a SessionStart hook wrote to CLAUDE_ENV_FILE {failure}"
            )),
        }
    }

    /// The variables that a script changes, each with its new value unless it is unset.
    async fn evaluate(&self, script: &str) -> Result<Exports, Failure> {
        let script = self.spool_file(script)?;
        let before = self.spool_file("")?;
        let after = self.spool_file("")?;
        let command = format!(
            "command -p env -0 >{}; . {}; status=$?; command -p env -0 >{}; exit $status",
            quote_path(before.path())?,
            quote_path(script.path())?,
            quote_path(after.path())?,
        );
        let root = &self.0.settings.root;
        let running = self.execute(command, root, ENVIRONMENT_TIMEOUT, Confinement::None);
        let (code, stderr) = exit_of(running.await?, ENVIRONMENT_TIMEOUT)?;
        let mut old = parse_environment(&fs::read(before.path())?);
        let new = parse_environment(&fs::read(after.path())?);
        let has_left_early = new.is_empty();
        if has_left_early || (code != 0 && !stderr.is_empty()) {
            return Err(Failure::Status { code, stderr });
        }
        let mut changes = Exports::new();
        for (name, value) in new {
            if old.remove(&name).as_ref() != Some(&value) {
                changes.insert(name, Some(value));
            }
        }
        for name in old.into_keys() {
            changes.insert(name, None);
        }
        Ok(changes)
    }

    /// Runs shell text to its end.
    pub(super) async fn execute(
        &self,
        command: String,
        cwd: &Path,
        limit: Duration,
        confinement: Confinement,
    ) -> Result<Outcome, Failure> {
        let invocation = Invocation {
            command,
            cwd: cwd.to_owned(),
            owner: "hooks".to_owned(),
            timeout: None,
            background: false,
            environment: Environment::Initial,
            confinement,
        };
        let overrun = CancellationToken::new();
        let mut running = pin!(self.0.workspace.shell.run(invocation, &overrun, |_, _| {}));
        match clock::timeout(limit, &mut running).await {
            Ok(outcome) => Ok(outcome?),
            Err(_) => {
                overrun.cancel();
                Ok(running.await?)
            }
        }
    }

    /// Shell text that sets the variables of the settings.
    fn exports(&self) -> io::Result<String> {
        let mut text = String::new();
        for (name, value) in &self.0.settings.variables {
            text += &format!("export {name}={}\n", quote(value)?);
        }
        Ok(text)
    }

    pub(crate) fn make_spool(&self) -> Result<(), NotStarted> {
        let path = &self.0.settings.spool;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        made.map_err(|source| NotStarted::Spool {
            path: path.clone(),
            source,
        })
    }

    fn spool_file(&self, text: &str) -> io::Result<NamedTempFile> {
        file_in(&self.0.settings.spool, text)
    }
}

fn file_in(folder: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

/// The exit status and standard error of a command that had `limit` to run in.
fn exit_of(outcome: Outcome, limit: Duration) -> Result<(i32, String), Failure> {
    match outcome.status {
        Status::Exited(code) => Ok((code, outcome.stderr)),
        Status::Signalled(signal) => Err(Failure::Signal(signal)),
        _ => Err(Failure::Timeout(limit)),
    }
}

/// What a hook prints as JSON counts whatever its status, but only success adds text for the model.
fn judge(
    code: i32,
    stderr: &str,
    answer: Result<Response, Malformed>,
    response: &mut Response,
) -> Result<(), Failure> {
    if code == 0 {
        *response = answer?;
        return Ok(());
    }
    *response = answer.unwrap_or_default();
    response.context = None;
    if code != BLOCKING_STATUS {
        let stderr = stderr.to_owned();
        return Err(Failure::Status { code, stderr });
    }
    let is_explained = response.block.as_ref().is_some_and(|it| it != NO_REASON);
    if !is_explained {
        let reason = if stderr.is_empty() { NO_REASON } else { stderr };
        response.block = Some(reason.to_owned());
    }
    Ok(())
}

/// Reads the output of `env -0`.
fn parse_environment(listing: &[u8]) -> BTreeMap<OsString, OsString> {
    let mut variables = BTreeMap::new();
    for entry in listing.split(|byte| *byte == 0) {
        let Some(equals) = entry.iter().position(|byte| *byte == b'=') else {
            continue;
        };
        let name = OsStr::from_bytes(&entry[..equals]);
        if !SHELLS_OWN.iter().any(|own| name == *own) {
            let value = OsStr::from_bytes(&entry[equals + 1..]);
            variables.insert(name.to_owned(), value.to_owned());
        }
    }
    variables
}

fn read_start(file: &fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_ANSWER_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(decode::lossy(&bytes).into_owned())
}

fn quote(word: &str) -> io::Result<String> {
    let quoted = shlex::try_quote(word).map_err(io::Error::other)?;
    Ok(quoted.into_owned())
}

fn quote_path(path: &Path) -> io::Result<String> {
    quote(&path.to_string_lossy())
}

/// The event as one line of JSON that a shell cannot run, should a hook's command end in one that reads its input, as
/// `bash $UNSET` does. To a shell, `{` with a space after it opens a group. The group never closes, which is a syntax
/// error before anything is expanded.
fn inert_json(event: &Value) -> String {
    format!("{}\n", event.to_string().replacen('{', "{ ", 1))
}
