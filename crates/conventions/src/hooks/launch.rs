//! Runs a hook, and reads its answer.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use consort_exec::{Confinement, Invocation, Shell, Status};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::{Event, Hook};

const BLOCKING_STATUS: i32 = 2;
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const MAX_CONTEXT_BYTES: usize = 20_000;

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
}

/// What a hook answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    /// It objects, for this reason.
    pub block: Option<String>,
    /// It wants the user asked, for this reason.
    pub ask: Option<String>,
    /// It wants the agent to stop, for this reason.
    pub halt: Option<String>,
    /// Fields that it wants changed in the tool's input.
    pub updated_input: Option<Value>,
    /// Text for the model.
    pub context: Option<String>,
    /// It crashed, overran or could not be run, and the notice says which.
    pub failed: bool,
    /// Text for the user.
    pub notice: Option<String>,
}

impl Launcher<'_> {
    /// Runs a hook with `input` on its standard input. One that fails or overruns decides nothing.
    pub async fn run(&self, hook: &Hook, input: &Value) -> Response {
        let failure = match self.output(hook, input).await {
            Ok((Status::Exited(0), stdout, _)) => return Response::of(hook.event, stdout.trim()),
            Ok((Status::Exited(BLOCKING_STATUS), _, stderr)) => {
                let reason = Some(stderr.trim())
                    .filter(|reason| !reason.is_empty())
                    .unwrap_or("It gave no reason.");
                return Response {
                    block: Some(reason.to_owned()),
                    ..Response::default()
                };
            }
            Ok((Status::Exited(code), _, stderr)) => {
                format!("exited with status {code}. {:.500}", stderr.trim())
            }
            Ok((Status::Signalled(signal), ..)) => format!("died of signal {signal}."),
            Ok(_) => format!(
                "was stopped at its timeout of {} s.",
                hook.timeout.as_secs_f64()
            ),
            Err(error) => format!("could not be run: {error}"),
        };
        let notice = format!(
            "The {} hook `{:.80}` {}",
            hook.event.name(),
            hook.command,
            failure.trim_end()
        );
        Response {
            notice: Some(notice),
            failed: true,
            ..Response::default()
        }
    }

    /// The shell has no standard input and cuts long output, so both go through files.
    async fn output(&self, hook: &Hook, input: &Value) -> io::Result<(Status, String, String)> {
        let (mut question, answer) = (
            NamedTempFile::new_in(self.spool)?,
            NamedTempFile::new_in(self.spool)?,
        );
        question.write_all(format!("{input}\n").as_bytes())?;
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
        let invocation = Invocation {
            command: format!(
                "exec <{from} >>{to}; export CLAUDE_PROJECT_DIR={project}; {}",
                hook.command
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
        let outcome = match tokio::time::timeout(hook.timeout, &mut running).await {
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

impl Response {
    fn of(event: Event, stdout: &str) -> Self {
        let text = |text: &str| {
            Some(text[..text.floor_char_boundary(MAX_CONTEXT_BYTES)].to_owned())
                .filter(|text| !text.is_empty())
        };
        let Ok(answer @ Value::Object(_)) = serde_json::from_str(stdout) else {
            let is_context = matches!(event, Event::SessionStart | Event::UserPromptSubmit);
            let notice = (!is_context
                && ["\"permissionDecision\"", "\"decision\""]
                    .iter()
                    .any(|key| stdout.contains(key)))
            .then(|| {
                format!(
                    "A {} hook decided nothing, as its output is not one JSON object.",
                    event.name()
                )
            });
            return Self {
                context: text(stdout).filter(|_| is_context),
                notice,
                ..Self::default()
            };
        };
        let field = |value: &Value| value.as_str().and_then(text);
        let specific = &answer["hookSpecificOutput"];
        let reason = || {
            let given = [
                &specific["permissionDecisionReason"],
                &answer["reason"],
                &answer["stopReason"],
            ];
            given
                .into_iter()
                .find_map(field)
                .unwrap_or_else(|| "It gave no reason.".to_owned())
        };
        let decisions = [
            &specific["permissionDecision"],
            &answer["permissionDecision"],
            &answer["decision"],
        ];
        let decided = |word: &str| {
            decisions
                .iter()
                .filter_map(|it| it.as_str())
                .any(|it| it.eq_ignore_ascii_case(word))
        };
        Self {
            block: (decided("deny") || decided("block")).then(reason),
            ask: decided("ask").then(reason),
            halt: (answer["continue"] == false).then(reason),
            updated_input: specific
                .get("updatedInput")
                .filter(|input| input.is_object())
                .cloned(),
            context: field(&specific["additionalContext"]),
            failed: false,
            notice: field(&answer["systemMessage"]),
        }
    }
}
