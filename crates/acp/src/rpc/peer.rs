use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Fault;
use crate::lock;

const VERSION: &str = "2.0";

type Outcome = Result<Value, Fault>;

/// The way to the client. Messages leave in the order in which they were given, and no sender waits.
#[derive(Clone)]
pub struct Peer(Arc<Link>);

struct Link {
    output: mpsc::Sender<Outgoing>,
    next_id: AtomicU64,
    /// `None` once the client has gone.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<Outcome>>>>,
}

enum Outgoing {
    Line(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

#[derive(Serialize)]
struct Request<'a, P> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    method: &'a str,
    params: P,
}

#[derive(Serialize)]
struct Response {
    jsonrpc: &'static str,
    id: Value,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Body {
    Result(Value),
    Error(Fault),
}

impl Peer {
    /// Writes from a thread of its own, which calls `on_end` when nobody reads any more.
    pub fn new(
        output: impl Write + Send + 'static,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Self {
        let (sender, queue) = mpsc::channel();
        std::thread::spawn(move || {
            let _ = write(&queue, BufWriter::new(output));
            on_end();
        });
        Self(Arc::new(Link {
            output: sender,
            next_id: AtomicU64::new(1),
            waiting: Mutex::new(Some(HashMap::new())),
        }))
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        if let Err(fault) = self.send(&Request {
            jsonrpc: VERSION,
            id: None,
            method,
            params,
        }) {
            eprintln!("error: cannot send {method}: {fault}");
        }
    }

    /// Dropping the future withdraws the request.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, Fault> {
        let gone = || Fault::new(Fault::CANCELLED, "The client has gone.");
        let (id, (sender, response)) = (
            self.0.next_id.fetch_add(1, Ordering::Relaxed),
            oneshot::channel(),
        );
        lock(&self.0.waiting)
            .as_mut()
            .ok_or_else(gone)?
            .insert(id, sender);
        let _open = Open { peer: self, id };
        self.send(&Request {
            jsonrpc: VERSION,
            id: Some(id),
            method,
            params,
        })?;
        let result = response.await.map_err(|_| gone())??;
        serde_json::from_value(result)
            .map_err(|error| Fault::failed(format!("Invalid answer to {method}: {error}")))
    }

    /// Fails every open request, and all later ones.
    pub fn hang_up(&self) {
        lock(&self.0.waiting).take();
    }

    /// Returns once all that was sent is written, or never can be.
    pub async fn flush(&self) {
        let (sender, written) = oneshot::channel();
        let _ = self.0.output.send(Outgoing::Flush(sender));
        let _ = written.await;
    }

    /// An answer that nobody waits for is dropped.
    pub(super) fn deliver(&self, id: &Value, outcome: Outcome) {
        if let Some(sender) = id.as_u64().and_then(|id| self.stop_waiting(id)) {
            let _ = sender.send(outcome);
        }
    }

    pub(super) fn respond(&self, id: Value, outcome: Outcome) {
        let _ = self.send(&Response {
            jsonrpc: VERSION,
            id,
            body: outcome.map_or_else(Body::Error, Body::Result),
        });
    }

    fn stop_waiting(&self, id: u64) -> Option<oneshot::Sender<Outcome>> {
        lock(&self.0.waiting).as_mut()?.remove(&id)
    }

    fn send(&self, message: &impl Serialize) -> Result<(), Fault> {
        let mut line = serde_json::to_vec(message).map_err(Fault::failed)?;
        line.push(b'\n');
        let _ = self.0.output.send(Outgoing::Line(line));
        Ok(())
    }
}

/// Whatever has queued up goes out in one write.
fn write(queue: &mpsc::Receiver<Outgoing>, mut output: impl Write) -> io::Result<()> {
    while let Ok(first) = queue.recv() {
        for outgoing in std::iter::once(first).chain(queue.try_iter()) {
            match outgoing {
                Outgoing::Line(line) => output.write_all(&line)?,
                Outgoing::Flush(written) => _ = written.send(output.flush()?),
            }
        }
        output.flush()?;
    }
    Ok(())
}

/// A request of ours that has no answer yet.
struct Open<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if self.peer.stop_waiting(self.id).is_some() {
            self.peer
                .notify("$/cancel_request", json!({ "requestId": self.id }));
        }
    }
}

/// Gives a client's request exactly one response, even if its handler panics.
pub struct Responder {
    peer: Peer,
    id: Option<Value>,
}

impl Responder {
    pub(super) fn new(peer: Peer, id: Value) -> Self {
        Self { peer, id: Some(id) }
    }

    /// The request's id, as JSON text.
    pub fn key(&self) -> String {
        self.id.as_ref().map(Value::to_string).unwrap_or_default()
    }

    pub fn send(mut self, outcome: Outcome) {
        if let Some(id) = self.id.take() {
            self.peer.respond(id, outcome);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            self.peer
                .respond(id, Err(Fault::failed("consort met an internal error.")));
        }
    }
}
