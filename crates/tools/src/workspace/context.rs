//! What work in a workspace knows of the agent that it is done for, and how it reaches the lead.

use std::sync::{Arc, Mutex};

use consort_engine::{Context, ToolError, lock};
use consort_policy::{Access, Confinement, Policy, Redactor, Rule};
use consort_protocol::{AgentId, Event};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

/// The part of the engine's [`Context`] that can cross to another process.
#[derive(Clone)]
pub struct CallContext {
    lead: Lead,
    stop: CancellationToken,
    preparing: Option<watch::Sender<bool>>,
}

#[derive(Clone)]
enum Lead {
    InProcess(Arc<Context>),
    Remote(Arc<RemoteLead>),
}

struct RemoteLead {
    caller: CallerState,
    /// The caller's, and those that the user has given since.
    consents: Mutex<Vec<Rule>>,
    /// It makes the redactor. That knows no provider's key, so the lead redacts every result again.
    policy: Arc<Policy>,
    requests: mpsc::UnboundedSender<LeadRequest>,
}

/// The calling agent, as it is when a call begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallerState {
    /// Its id.
    pub agent: AgentId,
    /// Whether its model made the call, rather than its program.
    pub is_model_call: bool,
    /// Whether a script that its model wrote made the call.
    pub is_script_call: bool,
    /// The notes that go with its history.
    pub knowledge: Map<String, Value>,
    /// The notes that last for its run.
    pub scratch: Map<String, Value>,
    /// The rules that hold for this call alone.
    pub consents: Vec<Rule>,
}

/// What a call sends to a lead that is not in its process.
#[derive(Debug)]
pub enum LeadRequest {
    /// The call waits for the answer.
    Ask(Question, oneshot::Sender<Result<Grant, ToolError>>),
    /// Output to show while the call runs.
    Progress(String),
    /// Something that the user should know.
    Notice(String),
}

/// What only the lead can decide.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// Whether the call may have this access.
    Permit(Access),
    /// Whether the journal holds that the call is about to do something that must not be done twice.
    BeginEffect,
}

/// The lead's yes to a [`Question`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// How a command must be confined.
    pub confinement: Confinement,
    /// All rules that now hold for this call alone.
    pub consents: Vec<Rule>,
}

impl From<Context> for CallContext {
    fn from(context: Context) -> Self {
        Self {
            stop: context.stop().clone(),
            preparing: None,
            lead: Lead::InProcess(Arc::new(context)),
        }
    }
}

impl CallContext {
    /// For a lead that is reached through the returned requests. `policy` is the workspace's.
    pub fn remote(
        caller: CallerState,
        policy: Arc<Policy>,
    ) -> (Self, mpsc::UnboundedReceiver<LeadRequest>) {
        let (requests, receiver) = mpsc::unbounded_channel();
        let lead = RemoteLead {
            consents: Mutex::new(caller.consents.clone()),
            caller,
            policy,
            requests,
        };
        let context = Self {
            lead: Lead::Remote(Arc::new(lead)),
            stop: CancellationToken::new(),
            preparing: None,
        };
        (context, receiver)
    }

    /// Has the call give up when `stop` fires, in place of its own token.
    #[must_use]
    pub fn with_stop(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    /// Says whenever the call is waiting for a place to run its command in, or is making one ready.
    pub fn watch_preparing(&mut self) -> watch::Receiver<bool> {
        self.preparing.get_or_insert_default().subscribe()
    }

    pub(crate) fn set_preparing(&self, is_preparing: bool) {
        if let Some(preparing) = &self.preparing {
            preparing.send_replace(is_preparing);
        }
    }

    /// Fires when the call should give up.
    pub fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    pub(crate) fn caller_state(&self) -> CallerState {
        match &self.lead {
            Lead::InProcess(context) => CallerState {
                agent: context.agent_id().clone(),
                is_model_call: context.is_model_call(),
                is_script_call: self.is_script_call(),
                knowledge: context.all_knowledge().clone(),
                scratch: context.all_scratch().clone(),
                consents: context.consents(),
            },
            Lead::Remote(lead) => CallerState {
                consents: self.consents(),
                ..lead.caller.clone()
            },
        }
    }

    pub(crate) fn agent_id(&self) -> &AgentId {
        match &self.lead {
            Lead::InProcess(context) => context.agent_id(),
            Lead::Remote(lead) => &lead.caller.agent,
        }
    }

    pub(crate) fn is_model_call(&self) -> bool {
        match &self.lead {
            Lead::InProcess(context) => context.is_model_call(),
            Lead::Remote(lead) => lead.caller.is_model_call,
        }
    }

    pub(crate) fn is_script_call(&self) -> bool {
        match &self.lead {
            Lead::InProcess(context) => context.is_on_behalf_of_model() && !context.is_model_call(),
            Lead::Remote(lead) => lead.caller.is_script_call,
        }
    }

    pub(crate) fn knowledge(&self, key: &str) -> Option<&Value> {
        match &self.lead {
            Lead::InProcess(context) => context.knowledge(key),
            Lead::Remote(lead) => lead.caller.knowledge.get(key),
        }
    }

    pub(crate) fn scratch(&self, key: &str) -> Option<&Value> {
        match &self.lead {
            Lead::InProcess(context) => context.scratch(key),
            Lead::Remote(lead) => lead.caller.scratch.get(key),
        }
    }

    pub(crate) fn consents(&self) -> Vec<Rule> {
        match &self.lead {
            Lead::InProcess(context) => context.consents(),
            Lead::Remote(lead) => lock(&lead.consents).clone(),
        }
    }

    pub(crate) fn redactor(&self) -> Redactor {
        let lead = match &self.lead {
            Lead::InProcess(context) => return context.redactor(),
            Lead::Remote(lead) => lead,
        };
        let consents = self.consents();
        if consents.is_empty() {
            lead.policy.redactor(&[])
        } else {
            lead.policy.consenting(&consents).redactor(&[])
        }
    }

    pub(crate) fn progress(&self, text: &str) {
        match &self.lead {
            Lead::InProcess(context) => context.progress(text),
            Lead::Remote(lead) => lead.send(LeadRequest::Progress(text.to_owned())),
        }
    }

    pub(crate) fn notice(&self, message: &str) {
        match &self.lead {
            Lead::InProcess(context) => context.notice(message),
            Lead::Remote(lead) => lead.send(LeadRequest::Notice(message.to_owned())),
        }
    }

    /// Adds a line to the agent's own log, which front ends show with that agent.
    pub(crate) fn log(&self, level: &str, text: &str) {
        let Lead::InProcess(context) = &self.lead else {
            return self.notice(text);
        };
        context.emit(Event::Log {
            agent_id: context.agent_id().clone(),
            level: level.to_owned(),
            text: context.redactor().redact(text).into_owned(),
        });
    }

    /// Waits without counting toward the agent's idle timeout. `None` if the call should give up.
    pub(crate) async fn wait<T>(&self, event: impl Future<Output = T>) -> Option<T> {
        let event = self.stop.run_until_cancelled(event);
        match &self.lead {
            Lead::InProcess(context) => context.wait(event).await.flatten(),
            Lead::Remote(_) => event.await,
        }
    }

    /// The permission check. It tells how a command must be confined.
    pub(crate) async fn permit(&self, access: Access) -> Result<Confinement, ToolError> {
        Ok(self.ask(Question::Permit(access)).await?.confinement)
    }

    /// Returns once the journal holds that the call is about to do something that must not be done twice.
    pub(crate) async fn begin_effect(&self) -> Result<(), ToolError> {
        self.ask(Question::BeginEffect).await?;
        Ok(())
    }

    pub(crate) async fn ask(&self, question: Question) -> Result<Grant, ToolError> {
        let context = match &self.lead {
            Lead::InProcess(context) => context,
            Lead::Remote(lead) => return lead.ask(question).await,
        };
        let confinement = match question {
            Question::Permit(access) => context.permit(&access).await?,
            Question::BeginEffect => {
                context.begin_effect().await?;
                Confinement::None
            }
        };
        Ok(Grant {
            confinement,
            consents: context.consents(),
        })
    }
}

impl RemoteLead {
    fn send(&self, request: LeadRequest) {
        // A lead that has gone drops the request, and a call that waits for it then stops.
        self.requests.send(request).ok();
    }

    async fn ask(&self, question: Question) -> Result<Grant, ToolError> {
        let (reply, answer) = oneshot::channel();
        self.send(LeadRequest::Ask(question, reply));
        let grant = answer.await.map_err(|_| ToolError::Stopped)??;
        lock(&self.consents).clone_from(&grant.consents);
        Ok(grant)
    }
}
