//! The `_consort/` methods, which the Node.js SDK calls.
//!
//! A run is one request. While it lasts, its events go out and its commands come in as they are, and the engine calls
//! back for what lives in the caller's process. [`wire`] has every message, and the SDK's types are generated from it.

mod caller;
mod files;
mod filter;
mod history;
mod program;
mod run;
mod setup;
mod steering;
mod wire;
mod work;

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex},
};

use consort::{Options, protocol::Command};
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::mpsc;

use self::{
    caller::Caller,
    wire::{RunCommand, RunRequest},
};
use crate::{
    clients::Clients,
    lock,
    rpc::{Fault, Peer},
};

type Answer = BoxFuture<'static, Result<Value, Fault>>;

pub(crate) struct Sdk {
    peer: Peer,
    /// The server's flags, which each request's options are laid over.
    base: Options,
    clients: Arc<Clients>,
    runs: Mutex<HashMap<u64, mpsc::UnboundedSender<Command>>>,
}

impl Sdk {
    pub fn new(peer: Peer, base: Options, clients: Arc<Clients>) -> Self {
        Self {
            peer,
            base,
            clients,
            runs: Mutex::default(),
        }
    }

    /// A run is known as soon as this returns, so a command right behind it is not lost.
    pub fn request(&self, method: &str, params: Value) -> Answer {
        let answer = match method {
            wire::RUN => self.run(params),
            wire::CHECK => self.look_up(params, setup::check),
            wire::LOAD_AGENTS => self.look_up(params, files::load_agents),
            wire::LOAD_SKILLS => self.look_up(params, files::load_skills),
            wire::LOAD_SERVERS => self.look_up(params, files::load_servers),
            wire::VALIDATE_AGENTS => {
                self.look_up(params, |_, request| Ok(files::validate_agents(request)))
            }
            wire::LIST_WORK => Ok(work::list(self.base.clone(), params).boxed()),
            wire::SHOW_WORK => Ok(work::show(self.base.clone(), params).boxed()),
            wire::APPLY_WORK => Ok(work::apply(self.base.clone(), params).boxed()),
            wire::DROP_WORK => Ok(work::drop(self.base.clone(), params).boxed()),
            wire::SCHEMA => self.look_up(params, |_, _: Value| Ok(wire::schema())),
            _ => Err(Fault::unknown_method(method)),
        };
        answer.unwrap_or_else(|fault| std::future::ready(Err(fault)).boxed())
    }

    /// A command for a run that has just ended is dropped.
    pub fn notify(&self, method: &str, params: Value) {
        if method != wire::COMMAND {
            return;
        }
        let named = params["runId"].as_u64().unwrap_or_default();
        let RunCommand { run_id, command } = parse(params).unwrap_or_else(|fault| {
            // It may have been an answer, for which an agent would wait for ever.
            Caller::new(&self.peer, named).report(fault.message);
            RunCommand {
                run_id: named,
                command: run::CANCEL,
            }
        });
        lock(&self.runs)
            .get(&run_id)
            .inspect(|commands| _ = commands.send(command));
    }

    /// Interrupts every run, and waits until its processes have ended.
    pub async fn close(&self) {
        let runs = std::mem::take(&mut *lock(&self.runs));
        runs.values()
            .for_each(|commands| _ = commands.send(run::CANCEL));
        for commands in runs.values() {
            commands.closed().await;
        }
    }

    fn run(&self, params: Value) -> Result<Answer, Fault> {
        let request: RunRequest = parse(params)?;
        let (sender, commands) = mpsc::unbounded_channel();
        let mut runs = lock(&self.runs);
        runs.retain(|_, commands| !commands.is_closed());
        let Entry::Vacant(free) = runs.entry(request.run_id) else {
            return Err(Fault::invalid(format!(
                "Run {} is already under way.",
                request.run_id
            )));
        };
        free.insert(sender);
        let caller = Arc::new(Caller::new(&self.peer, request.run_id));
        Ok(run::run(
            self.clients.clone(),
            caller,
            self.base.clone(),
            request,
            commands,
        )
        .map(|outcome| json(outcome?))
        .boxed())
    }

    fn look_up<P, R>(
        &self,
        params: Value,
        work: fn(Options, P) -> Result<R, Fault>,
    ) -> Result<Answer, Fault>
    where
        P: DeserializeOwned + Send + 'static,
        R: Serialize + 'static,
    {
        let (base, request) = (self.base.clone(), parse(params)?);
        Ok(off_thread(move || json(work(base, request)?)).boxed())
    }
}

/// Fields are named as the SDK's options are, so the error names the option at fault.
fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Fault> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| Fault::invalid(format!("Invalid `{}`: {}", error.path(), error.inner())))
}

fn json(result: impl Serialize) -> Result<Value, Fault> {
    serde_json::to_value(result).map_err(Fault::failed)
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Fault::failed)?
}
