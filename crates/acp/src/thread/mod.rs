//! One conversation that an editor has open. Its requests take their turns in the order of arrival.

mod aside;
mod asking;
mod commands;
mod prompt;
mod settings;
mod turn;

use std::sync::{Arc, Mutex, Weak};

use consort::{Client, Options, Session};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use self::settings::{Change, Settings};
use crate::{
    blocking,
    editor::Editor,
    lock,
    opening::Opening,
    rpc::{Fault, Responder},
    view::{Severity, View},
};

pub struct Thread {
    editor: Arc<Editor>,
    settings: Mutex<Settings>,
    queue: Mutex<Queue>,
    /// Reaches the latest turn while it runs.
    asides: Mutex<Option<mpsc::UnboundedSender<aside::Aside>>>,
    /// `None` once it is closed.
    open: tokio::sync::Mutex<Option<Open>>,
    closing: CancellationToken,
    /// Keeps its entry in [`Clients`](crate::clients::Clients).
    _entry: Arc<Client>,
}

struct Queue {
    /// Ends when the latest request has been answered.
    latest: Option<oneshot::Receiver<()>>,
    /// Lives as long as some prompt is unanswered.
    prompting: Weak<()>,
    /// Stops the prompts that have arrived since the last cancellation.
    stop: CancellationToken,
}

/// What the request at the head of the queue works with.
struct Open {
    session: Session,
    view: View,
    /// Whether a turn has settled trust and shown the set-up's warnings.
    is_introduced: bool,
    has_title: bool,
}

/// A place in the queue. Dropping it lets the next request begin.
struct Ticket {
    earlier: Option<oneshot::Receiver<()>>,
    _later: oneshot::Sender<()>,
}

impl Thread {
    pub fn new(
        editor: Arc<Editor>,
        entry: Arc<Client>,
        session: Session,
        lead: Option<String>,
        how: Opening,
        closing: CancellationToken,
    ) -> Arc<Self> {
        let settings = Mutex::new(Settings::new(session.client(), lead));
        let queue = Mutex::new(Queue {
            latest: None,
            prompting: Weak::new(),
            stop: closing.child_token(),
        });
        let view = View::new(editor.clone(), how == Opening::New);
        let open = Some(Open {
            session,
            view,
            is_introduced: false,
            has_title: false,
        })
        .into();
        Arc::new(Self {
            editor,
            settings,
            queue,
            asides: Mutex::default(),
            open,
            closing,
            _entry: entry,
        })
    }

    pub fn id(&self) -> &str {
        self.editor.session_id()
    }

    /// Answers the request that opened it. A history goes before the answer, and the rest after it, when the editor
    /// knows the session.
    pub async fn greet(self: Arc<Self>, how: Opening, responder: Responder) {
        let mut open = self.open.lock().await;
        let Some(Open { session, view, .. }) = open.as_mut() else {
            return responder.send(Err(closed()));
        };
        if how == Opening::Load
            && let Err(error) = view.replay(session).await
        {
            view.notice(
                Severity::Error,
                &format!("Part of the history cannot be shown: {error}"),
            );
        }
        let mut result = lock(&self.settings).describe();
        if how == Opening::New {
            result["sessionId"] = self.id().into();
        }
        responder.send(Ok(result));
        commands::announce(&self.editor, session.client());
        self.clone().list_models(session.client().clone());
    }

    /// Providers may be slow to list their models, so nothing waits for this.
    fn list_models(self: Arc<Self>, client: Client) {
        tokio::spawn(async move {
            let names = self
                .closing
                .run_until_cancelled(client.models().names())
                .await;
            if let Some(names) = names.filter(|names| !names.is_empty()) {
                let mut settings = lock(&self.settings);
                settings.models = names;
                self.editor
                    .update("config_option_update", settings.options());
            }
        });
    }

    /// What stops a prompt that arrives now.
    pub fn stop_token(&self) -> CancellationToken {
        lock(&self.queue).stop.child_token()
    }

    /// Stops the running prompt, and those that wait behind it.
    pub fn cancel(&self) {
        std::mem::replace(&mut lock(&self.queue).stop, self.closing.child_token()).cancel();
    }

    pub fn prompt(
        self: Arc<Self>,
        params: Value,
        stop: CancellationToken,
        responder: Responder,
    ) -> impl Future<Output = ()> {
        let prompting = {
            let mut queue = lock(&self.queue);
            let prompting = queue.prompting.upgrade().unwrap_or_default();
            queue.prompting = Arc::downgrade(&prompting);
            prompting
        };
        let aside = self.send_aside(&params);
        let ticket = aside.is_none().then(|| self.ticket());
        async move {
            if let Some(aside) = aside
                && let Ok(outcome) = aside.await
            {
                drop(prompting);
                return responder.send(outcome.map(|()| json!({ "stopReason": turn::ENDED })));
            }
            let mut ticket = ticket.unwrap_or_else(|| self.ticket());
            let outcome = match self.enter(&mut ticket).await.as_mut() {
                Some(open) if !stop.is_cancelled() => self.obey(open, params, &stop).await,
                _ => Ok(turn::CANCELLED),
            };
            self.editor.resume_reads();
            // The protocol wants this reason whatever the cancellation led to.
            let outcome = if stop.is_cancelled() {
                Ok(turn::CANCELLED)
            } else {
                outcome
            };
            drop(prompting);
            responder.send(outcome.map(|reason| json!({ "stopReason": reason })));
        }
    }

    /// It holds from the next turn.
    pub fn set_mode(&self, params: &Value) -> Result<Value, Fault> {
        let mut settings = lock(&self.settings);
        settings.set_mode(&params["modeId"])?;
        self.editor
            .update("config_option_update", settings.options());
        Ok(json!({}))
    }

    pub fn set_option(
        self: Arc<Self>,
        params: Value,
        responder: Responder,
    ) -> impl Future<Output = ()> {
        let is_busy = lock(&self.queue).prompting.strong_count() > 0;
        let change = Change::read(&params).and_then(|change| match change {
            Change::Mode => {
                lock(&self.settings).set_mode(&params["value"])?;
                self.editor.update(
                    "current_mode_update",
                    json!({ "currentModeId": params["value"] }),
                );
                Ok(None)
            }
            // To accept it would show a restriction that the running agents are not under.
            _ if is_busy => Err(Fault::invalid(
                "That cannot change during a turn. Stop the turn, or wait for its end.",
            )),
            change => Ok(Some((change, self.ticket()))),
        });
        async move {
            let apply = async {
                let Some((change, mut ticket)) = change? else {
                    return Ok(());
                };
                let mut open = self.enter(&mut ticket).await;
                self.reconfigure(open.as_mut().ok_or_else(closed)?, |options| {
                    change.apply(options)
                })
                .await
            };
            responder.send(apply.await.map(|()| lock(&self.settings).options()));
        }
    }

    /// Stops whatever runs at once. The future ends when the conversation's processes have.
    pub fn close(self: Arc<Self>) -> impl Future<Output = ()> {
        self.closing.cancel();
        let mut ticket = self.ticket();
        async move {
            if let Some(open) = self.enter(&mut ticket).await.take() {
                open.session.close().await;
            }
        }
    }

    fn ticket(&self) -> Ticket {
        let (_later, answered) = oneshot::channel();
        Ticket {
            earlier: lock(&self.queue).latest.replace(answered),
            _later,
        }
    }

    async fn enter(&self, ticket: &mut Ticket) -> tokio::sync::MutexGuard<'_, Option<Open>> {
        if let Some(earlier) = ticket.earlier.take() {
            let _ = earlier.await;
        }
        self.open.lock().await
    }

    /// Reads the set-up again, with a change to the options.
    async fn reconfigure(
        &self,
        open: &mut Open,
        change: impl FnOnce(&mut Options),
    ) -> Result<(), Fault> {
        let mut options = open.session.client().options().clone();
        change(&mut options);
        let is_other_model = options.model != open.session.client().options().model;
        let client = blocking(|| Client::new(options)).await?;
        if is_other_model {
            client
                .models()
                .choose(None, consort::protocol::ModelRole::Lead)
                .map_err(Fault::invalid)?;
        }
        open.session.reconfigure(&client).await?;
        lock(&self.settings).follow(&client);
        Ok(())
    }
}

fn closed() -> Fault {
    Fault::new(Fault::NOT_FOUND, "The session was closed.")
}
