//! The lead's end of the stream to one pod: requests and their answers.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use consort_common::{LogError, lock};
use consort_exec::{Endpoint, Gate, Refusal};
use tokio::{
    io::AsyncBufRead,
    sync::{mpsc, watch},
};

use crate::{
    Caller, Error,
    wire::{Answer, Attachments, Reader, Request, Sender, ToLead, ToPod},
};

pub(crate) struct Link {
    sender: Sender,
    next_id: AtomicU64,
    routes: Mutex<HashMap<u64, mpsc::UnboundedSender<Update>>>,
    /// By request. A gate is needed for as long as its command's processes live.
    gates: Mutex<HashMap<u64, Arc<dyn Gate>>>,
    /// Why the link has ended, once it has.
    ending: watch::Sender<Option<String>>,
}

enum Update {
    Output(String),
    Answer(Answer, Attachments),
}

impl Link {
    pub fn new(sender: Sender) -> Self {
        Self {
            sender,
            next_id: AtomicU64::new(0),
            routes: Mutex::default(),
            gates: Mutex::default(),
            ending: watch::Sender::new(None),
        }
    }

    /// Sends a message that has no answer.
    pub fn tell(&self, message: &ToPod, attachments: Attachments) -> Result<(), Error> {
        Ok(self.sender.send(message, attachments)?)
    }

    /// Makes a request. If the caller stops, the pod is told so, and still answers.
    pub async fn ask(
        &self,
        request: Request,
        gate: Option<Arc<dyn Gate>>,
        caller: &dyn Caller,
    ) -> Result<(Answer, Attachments), Error> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (route, mut updates) = mpsc::unbounded_channel();
        lock(&self.routes).insert(id, route);
        if let Some(gate) = gate {
            lock(&self.gates).insert(id, gate);
        }
        let mut open = OpenRequest {
            link: self,
            id,
            needs_stop: true,
        };
        self.tell(&ToPod::Ask { id, request }, Vec::new())?;
        loop {
            let update = tokio::select! {
                biased;
                () = caller.stop().cancelled(), if open.needs_stop => {
                    open.stop();
                    continue;
                }
                Some(update) = updates.recv() => update,
                reason = self.ended() => return Err(Error::Lost(reason)),
            };
            match update {
                Update::Output(text) => caller.output(&text),
                Update::Answer(answer, attachments) => {
                    open.needs_stop = false;
                    return match answer {
                        Answer::Refused(reason) => Err(Error::Refused(reason)),
                        answer => Ok((answer, attachments)),
                    };
                }
            }
        }
    }

    /// For when the pod's processes have been ended.
    pub fn forget_gates(&self) {
        lock(&self.gates).clear();
    }

    /// Fails every open and later request.
    pub fn end(&self, reason: String) {
        self.ending.send_replace(Some(reason));
    }

    async fn ended(&self) -> String {
        let mut ending = self.ending.subscribe();
        // The sender is `self`, so the channel stays open.
        let reason = ending.wait_for(Option::is_some).await;
        reason.ok().and_then(|it| it.clone()).unwrap_or_default()
    }

    /// Passes on what the pod sends, until that fails.
    pub async fn read_from(&self, mut reader: Reader<impl AsyncBufRead + Unpin>) -> io::Error {
        loop {
            let (id, update) = match reader.frame().await {
                Err(error) => return error,
                Ok((ToLead::Output { id, text }, _)) => (id, Update::Output(text)),
                Ok((ToLead::Answer { id, answer }, attachments)) => {
                    (id, Update::Answer(answer, attachments))
                }
                Ok((
                    ToLead::Admit {
                        id,
                        question,
                        endpoint,
                        private,
                    },
                    _,
                )) => {
                    self.admit(id, question, endpoint, private);
                    continue;
                }
            };
            if let Some(route) = lock(&self.routes).get(&id) {
                // Its caller may have gone.
                route.send(update).ok();
            }
        }
    }

    fn admit(&self, id: u64, question: u64, endpoint: Endpoint, private: bool) {
        let gate = lock(&self.gates).get(&id).cloned();
        let sender = self.sender.clone();
        tokio::spawn(async move {
            // The pod's text is shown to the user and written into rules, so it is checked here too.
            let checked = Endpoint::new(&endpoint.host, endpoint.port);
            let refusal = match (gate, checked) {
                (Some(gate), Some(endpoint)) => gate.admit(&endpoint, private).await.err(),
                _ => Some(Refusal {
                    endpoint,
                    reason: "This command has no network.".to_owned(),
                }),
            };
            let sent = sender.send(&ToPod::Admission { question, refusal }, Vec::new());
            sent.log_error("tell a pod about a connection");
        });
    }
}

/// Stops a request whose future is dropped, so that it does not go on unseen.
struct OpenRequest<'a> {
    link: &'a Link,
    id: u64,
    needs_stop: bool,
}

impl OpenRequest<'_> {
    fn stop(&mut self) {
        if std::mem::take(&mut self.needs_stop) {
            let told = self.link.tell(&ToPod::Stop { id: self.id }, Vec::new());
            told.log_error("stop a command in a pod");
        }
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        self.stop();
        lock(&self.link.routes).remove(&self.id);
    }
}
