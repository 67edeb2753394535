//! A server at one site: started for the first check, started again when it must be, and given up if it keeps failing.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use consort_common::{clock, lock};
use consort_exec::{Confinement, Settings};
use tokio::{
    sync::oneshot,
    task::spawn_blocking,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Findings, Installation, Originals, check::Check, files::Snapshot, process::Process,
};

const TIME_LIMIT: Duration = Duration::from_secs(120);
/// A server is given up after this many failures in a row.
const MAX_FAILURES: u32 = 2;
/// If more files than this have changed on the disk, as after a checkout, the server is started again.
const MAX_CHANGES: usize = 200;

/// The project, or a copy of it, in which a server works. Its methods may block.
pub trait Site: Send + Sync {
    /// Its real path.
    fn root(&self) -> &Path;

    /// Whether a file must stay out of every check.
    fn hides(&self, path: &Path) -> bool;

    /// How this command may run now. It is asked before each check.
    fn launch(&self, command: &str) -> Result<Launch, Error>;
}

/// How a server's process is started.
pub struct Launch {
    /// The settings of the site's commands. The server gets a shell of its own, which they cannot reach into.
    pub settings: Settings,
    /// What it may touch, besides a cache folder.
    pub confinement: Confinement,
}

/// One language server at one site.
pub struct Server {
    installation: Arc<Installation>,
    site: Arc<dyn Site>,
    time_limit: Duration,
    /// Checks take turns.
    state: tokio::sync::Mutex<State>,
    retired: CancellationToken,
    pace: Mutex<Pace>,
}

#[derive(Default)]
struct State {
    process: Option<Process>,
    failures: u32,
}

#[derive(Clone, Copy, Default)]
struct Pace {
    /// When the running check began.
    busy_since: Option<Instant>,
    /// How long the latest check took, or zero if it had to start the server.
    latest: Duration,
}

/// A check that has been asked for. If it is dropped before its turn comes, it is skipped.
pub struct RunningCheck {
    server: Arc<Server>,
    asked_at: Instant,
    outcome: oneshot::Receiver<Result<Findings, Error>>,
}

impl Server {
    /// Starts nothing.
    pub fn new(installation: Arc<Installation>, site: Arc<dyn Site>) -> Self {
        Self {
            installation,
            site,
            time_limit: TIME_LIMIT,
            state: tokio::sync::Mutex::default(),
            retired: CancellationToken::new(),
            pace: Mutex::default(),
        }
    }

    /// Sets how long a check may take before the server counts as hung.
    #[must_use]
    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Begins to look for the errors that the files have now, and would not have with their original texts.
    pub fn check(self: &Arc<Self>, originals: Originals) -> RunningCheck {
        let (mut sender, outcome) = oneshot::channel();
        let server = self.clone();
        tokio::spawn(async move {
            let mut state = tokio::select! {
                biased;
                () = sender.closed() => return,
                state = server.state.lock() => state,
            };
            let outcome = server.take_turn(&mut state, &originals).await;
            sender.send(outcome).ok();
        });
        RunningCheck {
            server: self.clone(),
            asked_at: Instant::now(),
            outcome,
        }
    }

    /// Whether the files are still as they were when `findings` were made.
    pub async fn is_current(&self, findings: &Findings) -> bool {
        let snapshot = self.snapshot().await;
        snapshot.is_ok_and(|snapshot| snapshot == *findings.snapshot)
    }

    /// Whether it has been stopped or given up.
    pub fn is_retired(&self) -> bool {
        self.retired.is_cancelled()
    }

    /// Ends its processes for good.
    pub async fn stop(&self) {
        self.retired.cancel();
        self.state.lock().await.end_process().await;
    }

    async fn take_turn(&self, state: &mut State, originals: &Originals) -> Result<Findings, Error> {
        if self.is_retired() {
            return Err(Error::Retired);
        }
        lock(&self.pace).busy_since = Some(Instant::now());
        let limited = clock::timeout(self.time_limit, self.run(state, originals));
        let outcome = match self.retired.run_until_cancelled(limited).await {
            Some(Ok(outcome)) => outcome,
            Some(Err(_)) => Err(Error::Silent(self.time_limit)),
            None => Err(Error::Retired),
        };
        lock(&self.pace).busy_since = None;
        let mut error = match outcome {
            Ok(findings) => {
                state.failures = 0;
                return Ok(findings);
            }
            Err(error) => error,
        };

        if let (Error::Exited(words), Some(process)) = (&mut error, &state.process)
            && words.is_empty()
        {
            *words = process.last_words().await;
        }
        state.end_process().await;
        if !matches!(error, Error::NotPermitted | Error::Retired) {
            state.failures += 1;
        }
        if state.failures >= MAX_FAILURES {
            self.retired.cancel();
        }
        Err(error)
    }

    async fn run(&self, state: &mut State, originals: &Originals) -> Result<Findings, Error> {
        let began = Instant::now();
        let site = self.site.clone();
        let command = self.installation.command_as_written();
        let launch = spawn_blocking(move || site.launch(&command)).await??;
        let snapshot = Arc::new(self.snapshot().await?);

        let mut changes = Vec::new();
        if let Some(process) = &state.process {
            changes = snapshot.changes_since(&process.snapshot);
            if !process.fits(&launch, &snapshot) || changes.len() > MAX_CHANGES {
                changes.clear();
                state.end_process().await;
            }
        }
        let is_warm = state.process.is_some();
        let process = match &mut state.process {
            Some(process) => process,
            vacant => {
                let process = vacant.insert(Process::start(&self.installation, launch).await?);
                process.client.initialize().await?;
                process
            }
        };
        process.snapshot = snapshot.clone();

        let check = Check {
            client: &mut process.client,
            definition: &self.installation.definition,
            originals,
            snapshot,
            changes,
        };
        let findings = check.run().await?;
        let time = began.elapsed();
        lock(&self.pace).latest = if is_warm { time } else { Duration::ZERO };
        tracing::debug!(
            server = self.installation.definition.name,
            is_warm,
            duration_ms = time.as_millis(),
            new_errors = findings.errors.len(),
            "checked an edit"
        );
        Ok(findings)
    }

    async fn snapshot(&self) -> Result<Snapshot, Error> {
        let installation = self.installation.clone();
        let site = self.site.clone();
        Ok(spawn_blocking(move || Snapshot::take(&installation, &*site)).await?)
    }
}

impl State {
    async fn end_process(&mut self) {
        if let Some(process) = self.process.take() {
            process.end().await;
        }
    }
}

impl RunningCheck {
    /// The server that it was asked of.
    pub fn server(&self) -> &Arc<Server> {
        &self.server
    }

    /// Until when it is worth waiting, given the `patience` for one check. A server that is known to need longer than
    /// that is not waited for, so that it does not slow every edit.
    pub fn deadline(&self, patience: Duration) -> Instant {
        let pace = *lock(&self.server.pace);
        if pace.latest > patience {
            return self.asked_at;
        }
        let since = pace.busy_since.unwrap_or(self.asked_at);
        since.min(self.asked_at) + patience
    }

    /// The outcome, if it comes by the deadline. It is given once.
    pub async fn outcome_by(&mut self, deadline: Instant) -> Option<Result<Findings, Error>> {
        let outcome = timeout_at(deadline, &mut self.outcome).await.ok()?;
        Some(outcome.unwrap_or(Err(Error::Retired)))
    }
}
