//! Decides which hosts a sandboxed command reaches, and asks the user while a connection waits.

mod registries;

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use consort_common::address;
use consort_engine::{ToolError, lock};
use consort_exec::{
    Admission, Endpoint, Gate, JobPort, Network, Outcome, Refusal, Services, Shell,
};
use consort_policy::{Access, Connection, Policy, Verdict};
pub(crate) use registries::Registries;

use crate::{CallContext, LocalWorkspace};

/// What a grant for a host starts with.
pub(crate) const GRANT_PREFIX: &str = "network:";

/// The [`Gate`] of one command. It lives as long as the command's processes, which may outlast their call and its turn.
pub(crate) struct NetworkGate {
    policy: Arc<Policy>,
    registries: Arc<Registries>,
    /// Weak, since the shell holds its commands' gates.
    shell: Weak<Shell>,
    /// Through which the user is asked, for as long as the command may ask.
    call: Mutex<Option<CallContext>>,
    /// A test run's connections to other hosts are mostly telemetry, so only its ports are asked about.
    is_for_tests: AtomicBool,
    /// What the user has answered about this command's ports.
    port_answers: Mutex<HashMap<u16, Result<(), String>>>,
    /// The ports of the hosts that the command's call has asked for.
    granted_ports: Mutex<Vec<u16>>,
    /// What the user has answered about this command's connections. It is locked during a question.
    answers: tokio::sync::Mutex<HashMap<(Endpoint, bool), Result<(), String>>>,
}

/// Lets a gate ask the user, until it is dropped.
pub(crate) struct Asking(Arc<NetworkGate>);

impl NetworkGate {
    /// A gate that goes by the rules alone.
    pub fn new(workspace: &LocalWorkspace) -> Arc<Self> {
        Arc::new(Self {
            policy: workspace.policy.clone(),
            registries: workspace.registries.clone(),
            shell: Arc::downgrade(&workspace.shell),
            call: Mutex::default(),
            is_for_tests: AtomicBool::new(false),
            port_answers: Mutex::default(),
            granted_ports: Mutex::default(),
            answers: tokio::sync::Mutex::default(),
        })
    }

    /// The network of a command that is neither an install nor a server.
    pub fn network(self: &Arc<Self>) -> Network {
        Network {
            gate: self.clone(),
            may_wait: false,
            installs: false,
            publishes_ports: false,
            transparent_ports: None,
        }
    }

    /// The network of a test run, whose HTTP mocks would see other requests if proxy variables were set.
    pub fn network_for_tests(self: &Arc<Self>) -> Network {
        self.is_for_tests.store(true, Ordering::Relaxed);
        // Nothing is looked up for an address, so only the variables lead there.
        let mut ports = self.policy.ports_of_named_hosts();
        if let Some(ports) = &mut ports {
            ports.extend(lock(&self.granted_ports).iter());
            ports.sort_unstable();
            ports.dedup();
        }
        Network {
            transparent_ports: ports,
            ..self.network()
        }
    }

    pub fn ask_through(self: &Arc<Self>, call: &CallContext) -> Asking {
        *lock(&self.call) = Some(call.clone());
        Asking(self.clone())
    }

    /// Asks for a host before the command starts. `text` is `HOST` or `HOST:PORT`.
    pub async fn grant(self: &Arc<Self>, text: &str, call: &CallContext) -> Result<(), ToolError> {
        let Some(endpoint) = &Endpoint::parse(text) else {
            return Err(format!(
                "`{text}` is not a host. Write {GRANT_PREFIX}HOST or {GRANT_PREFIX}HOST:PORT."
            )
            .into());
        };
        lock(&self.granted_ports).push(endpoint.port);
        let _asking = self.ask_through(call);
        let permit = |private| async move {
            self.decide(endpoint, private)
                .await
                .map_err(ToolError::from)
        };
        // A name that cannot be found may still be known to the user's proxy.
        let lookup = async {
            let found = call
                .stop()
                .run_until_cancelled(address::resolve(&endpoint.host, true))
                .await;
            found.ok_or(ToolError::Stopped)?.map_err(ToolError::failed)
        };
        let judged = address::judge(&endpoint.host, permit, lookup).await;
        if call.stop().is_cancelled() {
            return Err(ToolError::Stopped);
        }
        judged.map(drop)
    }

    /// The error is for the model.
    async fn decide(&self, endpoint: &Endpoint, private: bool) -> Result<(), String> {
        let mut connection = Connection {
            host: endpoint.host.clone(),
            port: endpoint.port,
            private,
            registries: Vec::new(),
        };
        if self.policy.has_rule_on_registries() {
            connection.registries = self
                .registries
                .get(&self.shell, self.policy.added_folders())
                .await;
        }
        match self.policy.judge_connection(&connection) {
            Verdict::Allow(_) => return Ok(()),
            Verdict::Deny(reason) => return Err(reason),
            Verdict::Ask(_) => {}
        }

        let mut answers = self.answers.lock().await;
        let question = (endpoint.clone(), private);
        if let Some(answer) = answers.get(&question) {
            return answer.clone();
        }
        let call = lock(&self.call).clone();
        let (Some(call), false) = (call, self.is_for_tests.load(Ordering::Relaxed)) else {
            return Err(format!(
                "If the task needs it, call again with grant: [\"{GRANT_PREFIX}{endpoint}\"], and the user is asked."
            ));
        };
        let finding = call.stop().run_until_cancelled(
            self.registries
                .get(&self.shell, self.policy.added_folders()),
        );
        connection.registries = finding
            .await
            .ok_or_else(|| ToolError::Stopped.to_string())?;
        let answer = call.permit(Access::Network(connection)).await;
        let answer = answer.map(drop).map_err(|error| error.to_string());
        answers.insert(question, answer.clone());
        answer
    }

    /// As [`decide`](Self::decide), for a port of this machine.
    async fn decide_port(&self, port: u16) -> Result<(), String> {
        let _one_question = self.answers.lock().await;
        if self.policy.host_ports().contains(&port) {
            return Ok(());
        }
        if let Some(answer) = lock(&self.port_answers).get(&port) {
            return answer.clone();
        }
        let Some(call) = lock(&self.call).clone() else {
            return Err(format!(
                "If the task needs it, call again with grant: [\"{port}\"], and the user is asked."
            ));
        };
        let answer = call.permit(Access::Port(port)).await;
        let answer = answer.map(drop).map_err(|error| error.to_string());
        lock(&self.port_answers).insert(port, answer.clone());
        answer
    }

    /// The ports that the user was asked about, each with whether they agreed.
    pub fn asked_ports(&self) -> Vec<(u16, bool)> {
        let answers = lock(&self.port_answers);
        answers
            .iter()
            .map(|(port, answer)| (*port, answer.is_ok()))
            .collect()
    }
}

impl Gate for NetworkGate {
    fn services(&self) -> Services {
        if lock(&self.call).is_none() {
            return Services::default();
        }
        Services {
            ports: self.policy.service_ports(),
            // Finding and holding these takes milliseconds, which only a test run will not notice.
            of_other_users: self.is_for_tests.load(Ordering::Relaxed),
        }
    }

    fn admit_port<'a>(&'a self, endpoint: &'a Endpoint) -> Admission<'a> {
        Box::pin(async move {
            let decision = self.decide_port(endpoint.port).await;
            decision.map_err(|reason| Refusal {
                endpoint: endpoint.clone(),
                reason,
            })
        })
    }

    fn admit<'a>(&'a self, endpoint: &'a Endpoint, private: bool) -> Admission<'a> {
        Box::pin(async move {
            self.decide(endpoint, private)
                .await
                .map_err(|reason| Refusal {
                    endpoint: endpoint.clone(),
                    reason,
                })
        })
    }
}

impl Asking {
    /// Stops asking. A question that is still open belongs to the call, so this waits for its answer.
    ///
    /// Returns whether there was one, which means that the command gave up waiting.
    pub async fn finish(self) -> bool {
        let gate = self.0.clone();
        drop(self);
        if gate.answers.try_lock().is_ok() {
            return false;
        }
        drop(gate.answers.lock().await);
        true
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        *lock(&self.0.call) = None;
    }
}

/// What a model is told of a command's refused connections and of jobs' ports, a line for each.
pub(crate) fn describe(outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    for Refusal { endpoint, reason } in &outcome.refused {
        lines.push(format!(
            "The sandbox blocked a connection to {endpoint}. {reason}"
        ));
    }
    lines.extend(outcome.ports.iter().map(describe_port));
    lines
}

/// For the model and the user alike.
pub(crate) fn describe_port(&JobPort { job, port, is_open }: &JobPort) -> String {
    if is_open {
        format!("Job {job} can be opened on this machine at http://localhost:{port}")
    } else {
        format!(
            "Job {job} listens on port {port} in the sandbox only, because this machine's port {port} is not free."
        )
    }
}
