//! Runs one hook, whatever its type, and applies one rule to every way in which it can fail.

mod command;
mod http;
mod mcp_tool;
mod prompt;
mod sandbox;

use std::{io, path::PathBuf, time::Duration};

use consort_common::clock;
use consort_conventions::{Action, Hook, Unrunnable};
use consort_engine::Context;
use consort_policy::Redactor;
use serde_json::Value;

use crate::{Hooks, Response, response::Malformed};

const MAX_ANSWER_BYTES: usize = 4 << 20;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// How a hook failed. It reads as the end of a sentence that starts with the hook's name.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("exited with status {code}. {stderr:.500}")]
    Status { code: i32, stderr: String },
    #[error("died of signal {0}.")]
    Signal(i32),
    #[error("was stopped at its timeout of {} s.", .0.as_secs_f64())]
    Timeout(Duration),
    #[error("could not be run: {0}")]
    Unreachable(#[source] Cause),
    #[error("answered with HTTP {0}.")]
    HttpStatus(reqwest::StatusCode),
    #[error("answered with more than 4 MiB.")]
    TooLong,
    #[error("reported an error: {0:.500}")]
    ToolError(String),
    #[error("got no verdict from its model.")]
    NoVerdict,
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    NotStarted(#[from] NotStarted),
}

/// Why consort itself kept a hook from running. A guard then refuses, whatever its `onFailure`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotStarted {
    #[error("{0} has changed since it was trusted. Read it, run `consort trust`, and start again.")]
    Changed(String),
    #[error("cannot create {}: {source}", path.display())]
    Spool { path: PathBuf, source: io::Error },
    #[error("the turn can make no more model calls.")]
    NoBudget,
    #[error("it is to run in the sandbox, which cannot be had: {0}")]
    NoSandbox(#[source] Cause),
}

impl Failure {
    fn unreachable(cause: impl Into<Cause>) -> Self {
        Self::Unreachable(cause.into())
    }
}

impl Hooks {
    /// Runs a hook on an event. `agent` is the one that the event is about, and pays for a model call.
    pub(crate) async fn run(
        &self,
        hook: &Hook,
        input: &Value,
        agent: Option<&Context>,
    ) -> Response {
        let event = hook.event.name();
        let action = match &hook.handler.action {
            Ok(action) => action,
            Err(cause) => return self.skip(hook, cause),
        };
        let limit = hook.handler.timeout;
        // A command may print an answer and still fail, so the answer is collected apart from the outcome.
        let mut response = Response::default();
        let outcome = match action {
            Action::Command(text) => self.run_command(hook, text, input, &mut response).await,
            Action::Http(http) => within(limit, self.post(hook.event, http, input))
                .await
                .map(|answer| response = answer),
            Action::McpTool(call) => within(limit, self.call_tool(hook.event, call, input))
                .await
                .map(|answer| response = answer),
            Action::Prompt(prompt) => self
                .ask_model(hook, prompt, input, agent)
                .await
                .map(|answer| response = answer),
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::NotStarted(cause)) => {
                let notice = format!("A {event} hook was not run: {cause}");
                if hook.event.is_guard() {
                    response.block = Some(notice.clone());
                }
                response.fail(hook, notice);
            }
            Err(failure) => {
                let notice = format!("The {event} hook `{:.80}` {failure}", action.label());
                response.fail(hook, notice.trim_end().to_owned());
            }
        }
        tracing::debug!(
            event,
            failed = response.failed,
            blocks = response.block.is_some(),
            asks = response.ask.is_some(),
            halts = response.halt.is_some(),
            "a hook ran"
        );
        if let Some(notice) = response.notice.take() {
            self.tell_user(notice);
        }
        response
    }

    /// The answer for a hook that consort cannot run. A guard leaves the decision to the user.
    fn skip(&self, hook: &Hook, cause: &Unrunnable) -> Response {
        let reason = format!(
            "consort cannot run this {} hook: {cause}.",
            hook.event.name()
        );
        let mut response = Response::default();
        if *cause == Unrunnable::NeverTrusted {
            response.is_untrusted_guard = true;
        } else if hook.event.is_guard() {
            response.ask = Some(reason);
        } else {
            response.failed = true;
            self.tell_user(reason);
        }
        response
    }

    fn redactor(&self) -> Redactor {
        self.0.workspace.policy.redactor(&self.keys())
    }

    /// The providers' keys, with the tokens that have been fetched since the start.
    fn keys(&self) -> Vec<String> {
        let settings = &self.0.settings;
        settings.models.with_used_secrets(&settings.keys)
    }

    /// The event as it may leave this machine.
    fn redacted(&self, input: &Value) -> Value {
        let mut input = input.clone();
        let policy = self.0.workspace.policy.without_consents();
        policy.redactor(&self.keys()).redact_json(&mut input);
        input
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    clock::timeout(limit, work)
        .await
        .unwrap_or(Err(Failure::Timeout(limit)))
}
