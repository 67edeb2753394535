//! What a runner may ask of, and tell, the call that waits for it.

use std::sync::{Arc, Mutex};

use consort_engine::{ToolError, lock};
use consort_exec::Network;
use consort_policy::Access;
use consort_runner::{Approval, Caller, Error};
use consort_secrets::{Redactor, StreamRedactor};
use tokio_util::sync::CancellationToken;

use super::{CallContext, RunnerWorkspace};
use crate::network::NetworkGate;

/// A call that waits for a runner.
pub(crate) struct Waiter<'a> {
    workspace: &'a RunnerWorkspace,
    call: &'a CallContext,
    /// For set-up.
    pub gate: Arc<NetworkGate>,
    /// Set if the output is shown as it comes. A secret, such as a private key, may span its pieces.
    shown: Option<Mutex<StreamRedactor>>,
}

impl RunnerWorkspace {
    pub(crate) fn caller<'a>(&'a self, call: &'a CallContext) -> Waiter<'a> {
        Waiter {
            workspace: self,
            call,
            gate: NetworkGate::new(&self.local),
            shown: None,
        }
    }
}

impl Waiter<'_> {
    pub fn showing_output(mut self) -> Self {
        self.shown = Some(Mutex::new(self.call.redactor().stream()));
        self
    }

    /// Shows what was held back in case it began a secret.
    pub fn show_rest(&self) {
        self.show(StreamRedactor::finish);
    }

    fn show(&self, take: impl FnOnce(&mut StreamRedactor) -> String) {
        let Some(stream) = &self.shown else { return };
        let text = take(&mut lock(stream));
        if !text.is_empty() {
            self.call.progress(&text);
        }
    }
}

impl Caller for Waiter<'_> {
    fn stop(&self) -> &CancellationToken {
        self.call.stop()
    }

    fn output(&self, text: &str) {
        self.show(|stream| stream.push(text));
    }

    fn redactor(&self) -> Redactor {
        self.call.redactor()
    }

    fn preparing(&self, is_preparing: bool) {
        self.call.set_preparing(is_preparing);
    }

    fn waiting(&self, reason: Option<&str>) {
        let name = self.workspace.runner_name();
        match reason {
            Some(reason) => {
                let text = format!("Waiting for a pod on `{name}`: {reason}");
                self.call.log("waiting", &text);
            }
            None => self
                .call
                .log("info", &format!("No longer waiting for `{name}`")),
        }
    }

    fn repeating(&self, reason: &str) {
        let name = self.workspace.runner_name();
        self.call.notice(&format!(
            "The runner `{name}` lost a check's pod ({reason}), so the check runs again in a new one."
        ));
    }

    fn approve_setup<'a>(&'a self, script: &'a str) -> Approval<'a> {
        Box::pin(async move {
            let access = Access::Command {
                command: script.to_owned(),
                cwd: self.workspace.local.project.root().to_owned(),
                unsandboxed: false,
            };
            match self.call.permit(access).await {
                Ok(_) => Ok(()),
                Err(ToolError::Stopped) => Err(Error::Stopped),
                Err(ToolError::Failed(reason)) => Err(Error::refused_setup(script, &reason)),
            }
        })
    }

    fn setup_network(&self) -> Option<Network> {
        Some(Network {
            may_wait: true,
            installs: true,
            ..self.gate.network()
        })
    }
}
