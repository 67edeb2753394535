//! Runs a hook, and reads its answer.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use consort_exec::{Confinement, Invocation, Shell, Status};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::{Event, Hook, Response, response::NO_REASON};

const BLOCKING_STATUS: i32 = 2;
const MAX_ANSWER_BYTES: u64 = 4 << 20;

/// Where hooks run: outside the sandbox, and ended with the shell.
#[derive(Clone, Copy)]
pub struct Launcher<'a> {
    /// Starts and ends their processes.
    pub shell: &'a Shell,
    /// `CLAUDE_PROJECT_DIR`, and where they start. In a worker's tree, a relative path would name a script that the
    /// worker can edit.
    pub project: &'a Path,
    /// An existing folder for their input and output, which sandboxed commands cannot write to.
    pub spool: &'a Path,
    /// Further variables, whose names a shell can assign to. A later one beats an earlier one.
    pub variables: &'a [(String, String)],
}

impl Launcher<'_> {
    /// Runs a hook with `input` on its standard input.
    pub async fn run(&self, hook: &Hook, input: &Value) -> Response {
        let command = match &hook.handler.command {
            Ok(command) => command,
            Err(cause) => return Response::of_unsupported(hook.event, cause),
        };
        let mut response = Response::default();
        let failure = match self.output(hook, command, input).await {
            Ok((Status::Exited(code), stdout, stderr)) => {
                // What a hook prints as JSON counts whatever its status, but only success adds plain text.
                let mut malformed = None;
                match Response::parse(hook.event, stdout.trim()) {
                    Ok(answer) => response = answer,
                    Err(cause) => malformed = Some(cause),
                }
                if code != 0 {
                    response.context = None;
                }
                let stderr = stderr.trim();
                match code {
                    0 => malformed,
                    BLOCKING_STATUS => {
                        let is_explained =
                            response.block.as_ref().is_some_and(|it| it != NO_REASON);
                        if !is_explained {
                            let reason = if stderr.is_empty() { NO_REASON } else { stderr };
                            response.block = Some(reason.to_owned());
                        }
                        None
                    }
                    _ => Some(format!("exited with status {code}. {stderr:.500}")),
                }
            }
            Ok((Status::Signalled(signal), ..)) => Some(format!("died of signal {signal}.")),
            Ok(_) => Some(format!(
                "was stopped at its timeout of {} s.",
                hook.handler.timeout.as_secs_f64()
            )),
            Err(error) => Some(format!("could not be run: {error}")),
        };
        if let Some(failure) = failure {
            let event = hook.event.name();
            response.fail(
                hook,
                format!("The {event} hook `{command:.80}` {}", failure.trim_end()),
            );
        }
        response
    }

    /// The shell has no standard input and cuts long output, so both go through files.
    async fn output(
        &self,
        hook: &Hook,
        command: &str,
        input: &Value,
    ) -> io::Result<(Status, String, String)> {
        let (mut question, answer) = (
            NamedTempFile::new_in(self.spool)?,
            NamedTempFile::new_in(self.spool)?,
        );
        question.write_all(inert_json(input).as_bytes())?;
        let quote = |path: &Path| {
            shlex::try_quote(&path.to_string_lossy())
                .map(String::from)
                .map_err(io::Error::other)
        };
        let (from, to, project) = (
            quote(question.path())?,
            quote(answer.path())?,
            quote(self.project)?,
        );
        // In a file, since every user can see a command line.
        let mut exports = NamedTempFile::new_in(self.spool)?;
        for (name, value) in self.variables {
            let value = shlex::try_quote(value).map_err(io::Error::other)?;
            writeln!(exports, "export {name}={value}")?;
        }
        let exports_path = quote(exports.path())?;
        let invocation = Invocation {
            command: format!(
                "exec <{from} >>{to}; . {exports_path}; export CLAUDE_PROJECT_DIR={project}; {command}"
            ),
            cwd: self.project.to_owned(),
            owner: "hooks".to_owned(),
            timeout: None,
            background: false,
            environment: consort_exec::Environment::Unattended,
            confinement: Confinement::None,
        };
        let overrun = CancellationToken::new();
        let mut running = std::pin::pin!(self.shell.run(invocation, &overrun, |_, _| {}));
        let outcome = match consort_common::clock::timeout(hook.handler.timeout, &mut running).await
        {
            Ok(outcome) => outcome?,
            Err(_) => {
                overrun.cancel();
                running.await?
            }
        };
        let mut stdout = Vec::new();
        answer.take(MAX_ANSWER_BYTES).read_to_end(&mut stdout)?;
        Ok((
            outcome.status,
            consort_common::decode::lossy(&stdout).into_owned(),
            outcome.stderr,
        ))
    }
}

/// The event as one line of JSON that a shell cannot run, should a hook's command end in one that reads its input, as
/// `bash $UNSET` does. To a shell, `{` with a space after it opens a group. The group never closes, which is a syntax
/// error before anything is expanded.
fn inert_json(event: &Value) -> String {
    format!("{}\n", event.to_string().replacen('{', "{ ", 1))
}

impl Response {
    /// Notes that `hook` failed. That is an objection if the hook says so, unless it would keep an agent from ending.
    pub fn fail(&mut self, hook: &Hook, notice: String) {
        let is_stop = matches!(hook.event, Event::Stop | Event::SubagentStop);
        if hook.handler.blocks_on_failure && !is_stop && self.block.is_none() {
            self.block = Some(notice.clone());
        }
        self.failed = true;
        self.notice = Some(notice);
    }

    /// A guard that consort cannot run leaves the decision to the user.
    fn of_unsupported(event: Event, cause: &str) -> Self {
        Self {
            ask: Some(format!(
                "consort cannot run this {} hook: {cause}.",
                event.name()
            )),
            ..Self::default()
        }
    }
}
