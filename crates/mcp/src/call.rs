//! One call to a server.

use std::{sync::Arc, time::Duration};

use consort_engine::{Context, ToolOutput};
use consort_protocol::{Answer, Question};
use rmcp::{
    ErrorData, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, ClientRequest, InputRequest, InputResponses,
        ProgressNotificationParam, ServerResult,
    },
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Map, Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Failure, ToolInfo,
    config::{Launch, Target},
    connection::Signal,
    elicit, output,
    slot::{Life, Slot},
};

/// How long a server has to take in the news that a call is cancelled.
const CANCEL_WAIT: Duration = Duration::from_millis(300);
/// How long to wait to learn why a connection closed. Over HTTP, one call's stream can close while the session lives.
const END_WAIT: Duration = Duration::from_secs(3);
const MAX_PROGRESS_BYTES: usize = 500;
/// How often one call is sent to a server that keeps asking for more.
const MAX_ROUNDS: usize = 10;
/// The pause before a round in which the server asked for nothing but time.
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// Whoever makes a call. An agent's [`Context`] is one.
pub trait Caller: Sync {
    /// Fires when the call should give up.
    fn stop(&self) -> &CancellationToken;

    /// Takes a line of progress.
    fn progress(&self, text: &str);

    /// Puts the server's questions to the user. `None` means that nobody is there.
    fn ask(&self, questions: Vec<Question>) -> impl Future<Output = Option<Vec<Answer>>> + Send;
}

impl Caller for Context {
    fn stop(&self) -> &CancellationToken {
        self.stop()
    }

    fn progress(&self, text: &str) {
        self.progress(text);
    }

    async fn ask(&self, questions: Vec<Question>) -> Option<Vec<Answer>> {
        self.ask_user(questions).await.ok().flatten()
    }
}

/// A server under one of the names that it was declared with.
pub(crate) struct Link {
    pub name: String,
    pub slot: Arc<Slot>,
    pub launch: Launch,
}

impl Link {
    /// Its tools, or `None` if it is still starting `wait` after its launch.
    pub async fn tools(&self, wait: Duration) -> Option<Result<Arc<[ToolInfo]>, Failure>> {
        let life = self.slot.life();
        let started = timeout_at(life.awaited_since + wait, life.started())
            .await
            .ok()?;
        Some(
            started
                .map(|_| self.slot.tools().unwrap_or_default())
                .map_err(|failure| self.conceal(failure)),
        )
    }

    pub fn conceal(&self, failure: Failure) -> Failure {
        failure.map_cause(|cause| self.launch.conceal(cause))
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        caller: &impl Caller,
    ) -> Result<ToolOutput, Failure> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let life = self.slot.life_for_call().await;
        let mut outcome = self.exchange(&life, request.clone(), caller).await;
        let renewable =
            matches!(&self.slot.target, Target::Remote(remote) if remote.oauth.client_credentials);
        if renewable && matches!(outcome, Err(Failure::NeedsLogin { .. })) {
            // The token has run out, so the call was not carried out. A new session earns a new one.
            life.stop.cancel();
            outcome = self
                .exchange(&*self.slot.life_for_call().await, request, caller)
                .await;
        }
        let outcome =
            outcome.map_err(|failure| self.conceal(self.slot.target.reinterpret(failure)));
        if let (
            Err(Failure::NeedsLogin {
                challenge: Some(challenge),
            }),
            Some(tokens),
        ) = (&outcome, &self.slot.tokens)
        {
            // Without it a login still works, with the server's default scopes.
            let _ = tokens
                .update(|saved| saved.challenge = Some(challenge.clone()))
                .await;
        }
        outcome
    }

    /// From protocol 2026-07-28, a server asks its questions in a result, and the call is sent again with the answers.
    async fn exchange(
        &self,
        life: &Life,
        mut request: CallToolRequestParams,
        caller: &impl Caller,
    ) -> Result<ToolOutput, Failure> {
        for _ in 0..MAX_ROUNDS {
            let asked = match self.round(life, request.clone(), caller).await? {
                Ok(ServerResult::InputRequiredResult(asked)) => asked,
                Ok(ServerResult::CreateTaskResult(_)) => {
                    return Ok(ToolOutput::error(
                        "This tool runs as a task, which consort does not support.",
                    ));
                }
                Ok(result) => return Ok(output::of(json!(result))),
                Err(error) => {
                    return Ok(ToolOutput::error(output::clip(
                        &error.message,
                        output::MAX_TEXT_BYTES,
                    )));
                }
            };
            let mut answers = InputResponses::new();
            for (key, question) in asked.input_requests.into_iter().flatten() {
                let InputRequest::Elicitation(form) = question else {
                    return Ok(ToolOutput::error(
                        "This tool needs sampling or roots, which consort does not offer.",
                    ));
                };
                answers.insert(
                    key,
                    elicit::answer(&self.name, &json!(form.params), caller).await,
                );
            }
            if answers.is_empty() {
                sleep(ROUND_PAUSE).await;
            }
            request.input_responses = Some(answers).filter(|answers| !answers.is_empty());
            request.request_state = asked.request_state;
        }
        Ok(ToolOutput::error(format!(
            "The server still had no result after {MAX_ROUNDS} rounds of input."
        )))
    }

    /// Sends the call once, and returns the server's result or error.
    async fn round(
        &self,
        life: &Life,
        request: CallToolRequestParams,
        caller: &impl Caller,
    ) -> Result<Result<ServerResult, ErrorData>, Failure> {
        let cancelled = || Failure::broken("the call was cancelled");
        let (peer, listener) = caller
            .stop()
            .run_until_cancelled(life.started())
            .await
            .ok_or_else(cancelled)??;
        let mut signals = listener.subscribe();
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(request));
        let answer = match peer
            .send_request_with_option(request, PeerRequestOptions::no_options())
            .await
        {
            Ok(mut handle) => {
                match caller
                    .stop()
                    .run_until_cancelled(self.follow(&mut handle, &mut signals, caller))
                    .await
                {
                    Some(Some(answer)) => answer,
                    unanswered => {
                        let _ = timeout(CANCEL_WAIT, handle.cancel(None)).await;
                        let silence = self.launch.timeout;
                        let late = format!(
                            "no result or progress for {silence:?}, so the call was cancelled; it may have had effects"
                        );
                        return Err(if unanswered.is_some() {
                            Failure::Broken(late)
                        } else {
                            cancelled()
                        });
                    }
                }
            }
            Err(error) => Err(error),
        };
        let answer = match answer {
            Ok(result) => Ok(result),
            Err(ServiceError::McpError(error)) => Err(error),
            Err(ServiceError::TransportClosed) => {
                let warn =
                    |cause| format!("the call has no result, and may have had effects: {cause}");
                let cause = timeout(END_WAIT, life.ended()).await;
                return Err(cause
                    .unwrap_or_else(|_| Failure::broken("the connection closed"))
                    .map_cause(warn));
            }
            Err(error) => return Err(Failure::of(&error)),
        };
        life.note_answer();
        Ok(answer)
    }

    /// Waits for the answer, relaying progress and questions. `None` means that the server fell silent.
    async fn follow(
        &self,
        handle: &mut RequestHandle<RoleClient>,
        signals: &mut mpsc::Receiver<Signal>,
        caller: &impl Caller,
    ) -> Option<Result<ServerResult, ServiceError>> {
        let mut heard = Instant::now();
        loop {
            tokio::select! {
                biased;
                answer = &mut handle.rx => return Some(answer.unwrap_or(Err(ServiceError::TransportClosed))),
                () = sleep_until(heard + self.launch.timeout) => return None,
                Some(signal) = signals.recv() => match signal {
                    Signal::Progress(progress) if progress.progress_token != handle.progress_token => continue,
                    Signal::Progress(progress) => caller.progress(&describe(progress)),
                    Signal::Question(request, reply) => _ = reply.send(elicit::answer(&self.name, &request, caller).await),
                },
            }
            heard = Instant::now();
        }
    }
}

fn describe(
    ProgressNotificationParam {
        progress,
        total,
        message,
        ..
    }: ProgressNotificationParam,
) -> String {
    let count = total.map_or_else(
        || progress.to_string(),
        |total| format!("{progress}/{total}"),
    );
    format!(
        "{}\n",
        output::clip(&message.unwrap_or(count), MAX_PROGRESS_BYTES)
    )
}
