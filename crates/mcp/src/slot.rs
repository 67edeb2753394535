//! A server across its lives: started on demand, shared, restarted and ended.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::future::OptionFuture;
use rmcp::{Peer, RoleClient};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Failure, ToolInfo,
    config::Target,
    connection::{self, Listener, Service, Shared},
    lock,
    oauth::Tokens,
    transport::{Process, Stderr},
};

/// How long a remote server that failed is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// How long a remote server has to hear that its session is over.
const FAREWELL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) enum Phase {
    Starting,
    Ready(Peer<RoleClient>, Arc<Listener>),
    /// It never became ready.
    Failed(Failure),
    /// It was ready once.
    Ended(Failure),
}

pub(crate) struct Slot {
    pub target: Target,
    pub tokens: Option<Tokens>,
    /// When it was first wanted. Agents' waits count from here.
    pub born: Instant,
    shared: Arc<Shared>,
    closed: CancellationToken,
    /// The latest list. It outlasts a crash, so that an agent's requests keep their prefix.
    tools: Mutex<Option<Arc<[ToolInfo]>>>,
    life: Mutex<Option<Arc<Life>>>,
    tasks: Mutex<JoinSet<()>>,
}

/// One process or session.
pub(crate) struct Life {
    phase: watch::Sender<Phase>,
    /// When the wait for it began, if a new login earned it a wait of its own.
    pub awaited_since: Instant,
    began: Instant,
    login: Option<String>,
    /// Set for a first life, and by each answered call. A server that only ever crashes is not started again.
    may_restart: AtomicBool,
    pub stop: CancellationToken,
}

impl Life {
    pub fn phase(&self) -> Phase {
        self.phase.borrow().clone()
    }

    /// Waits for the start to succeed or fail.
    pub async fn started(&self) -> Result<(Peer<RoleClient>, Arc<Listener>), Failure> {
        match self
            .reached(|phase| !matches!(phase, Phase::Starting))
            .await
        {
            Phase::Ready(peer, listener) => Ok((peer, listener)),
            _ => Err(self.ended().await),
        }
    }

    /// Waits for its end, and gives the cause.
    pub async fn ended(&self) -> Failure {
        match self
            .reached(|phase| matches!(phase, Phase::Failed(_) | Phase::Ended(_)))
            .await
        {
            Phase::Failed(failure) | Phase::Ended(failure) => failure,
            Phase::Starting | Phase::Ready(..) => unreachable!("the wait is for an end"),
        }
    }

    async fn reached(&self, wanted: impl FnMut(&Phase) -> bool) -> Phase {
        self.phase
            .subscribe()
            .wait_for(wanted)
            .await
            .expect("a life holds its own sender")
            .clone()
    }

    pub fn note_answer(&self) {
        self.may_restart.store(true, Ordering::Relaxed);
    }
}

impl Slot {
    pub fn new(target: Target, shared: Arc<Shared>, closed: CancellationToken) -> Self {
        let tokens = match &target {
            Target::Remote(remote) => Some(Tokens::new(&shared.settings.token_dir, &remote.url)),
            Target::Program(_) => None,
        };
        let (tools, life, tasks) = Default::default();
        Self {
            target,
            tokens,
            born: Instant::now(),
            shared,
            closed,
            tools,
            life,
            tasks,
        }
    }

    pub fn tools(&self) -> Option<Arc<[ToolInfo]>> {
        lock(&self.tools).clone()
    }

    /// The present life, which begins now if there is none or the last may be replaced.
    pub fn life(self: &Arc<Self>) -> Arc<Life> {
        let login = self.tokens.as_ref().and_then(Tokens::login_id);
        let mut current = lock(&self.life);
        let (mut may_restart, mut awaited_since) = (true, self.born);
        if let Some(life) = &*current {
            let rested = self.tokens.is_some() && life.began.elapsed() >= RETRY_AFTER;
            match life.phase() {
                _ if life.login != login => awaited_since = Instant::now(),
                Phase::Ended(_) if life.may_restart.load(Ordering::Relaxed) => may_restart = false,
                Phase::Failed(_) | Phase::Ended(_) if rested => {}
                _ => return life.clone(),
            }
            life.stop.cancel();
        }
        let life = Arc::new(Life {
            phase: watch::Sender::new(Phase::Starting),
            awaited_since,
            began: Instant::now(),
            login,
            may_restart: AtomicBool::new(may_restart),
            stop: self.closed.child_token(),
        });
        let mut tasks = lock(&self.tasks);
        while tasks.try_join_next().is_some() {}
        tasks.spawn(self.clone().live(life.clone()));
        current.insert(life).clone()
    }

    /// As [`life`](Self::life), but one that is on its way out is seen off first.
    pub async fn life_for_call(self: &Arc<Self>) -> Arc<Life> {
        let life = self.life();
        if matches!(life.phase(), Phase::Ready(peer, _) if peer.is_transport_closed() || life.stop.is_cancelled())
        {
            life.ended().await;
            return self.life();
        }
        life
    }

    /// Waits until every life is over. The hub's token must have been cancelled.
    pub async fn join(&self) {
        let mut tasks = std::mem::take(&mut *lock(&self.tasks));
        while tasks.join_next().await.is_some() {}
    }

    async fn live(self: Arc<Self>, life: Arc<Life>) {
        let (stderr, mut process) = (Stderr::default(), None);
        let limit = self.shared.settings.waits.start;
        let stopped = || Failure::broken("it was shut down");
        let starting = timeout(limit, Box::pin(self.start(&stderr, &mut process)));
        let started = match life.stop.run_until_cancelled(starting).await {
            Some(Ok(started)) => started,
            Some(Err(_)) => Err(Failure::broken(format!(
                "it did not start within {limit:?}"
            ))),
            None => Err(stopped()),
        };
        let (phase, failure): (fn(Failure) -> Phase, _) = match started {
            Ok(service) => {
                self.serve(service, &life, &mut process).await;
                (
                    Phase::Ended,
                    if life.stop.is_cancelled() {
                        stopped()
                    } else {
                        Failure::broken("the connection closed")
                    },
                )
            }
            Err(failure) => (Phase::Failed, failure),
        };
        let status = OptionFuture::from(process.map(Process::end))
            .await
            .flatten();
        let failure = failure.map_cause(|cause| match status.filter(|status| !status.success()) {
            Some(status) => stderr.appended_to(format!("its process ended ({status})")),
            None => stderr.appended_to(cause),
        });
        life.phase
            .send_replace(phase(self.target.reinterpret(failure)));
    }

    async fn start(
        &self,
        stderr: &Stderr,
        process: &mut Option<Process>,
    ) -> Result<Service, Failure> {
        let service = connection::open(&self.target, &self.shared, stderr, process).await?;
        self.list_tools(service.peer()).await?;
        Ok(service)
    }

    async fn list_tools(&self, peer: &Peer<RoleClient>) -> Result<(), Failure> {
        let tools = connection::list_tools(peer).await?;
        *lock(&self.tools) = Some(tools);
        Ok(())
    }

    async fn serve(&self, service: Service, life: &Life, process: &mut Option<Process>) {
        let (peer, listener, hang_up) = (
            service.peer().clone(),
            service.service().clone(),
            service.cancellation_token(),
        );
        life.phase
            .send_replace(Phase::Ready(peer.clone(), listener.clone()));
        let follow_tools = async {
            loop {
                listener.tools_changed.notified().await;
                // The list that it gave before is better than none.
                let _ = self.list_tools(&peer).await;
            }
        };
        let mut finished = pin!(service.waiting());
        tokio::select! {
            _ = &mut finished => return,
            // A child of the server may hold its output open. What is already written is still read.
            Some(()) = OptionFuture::from(process.as_mut().map(Process::exited)) => {
                if timeout(FAREWELL, &mut finished).await.is_ok() {
                    return;
                }
            }
            () = life.stop.cancelled() => {}
            () = follow_tools => {}
        }
        hang_up.cancel();
        let _ = timeout(FAREWELL, finished).await;
    }
}
