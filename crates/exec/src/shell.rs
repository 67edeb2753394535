//! The commands and jobs of one conversation.

mod job;
mod piped;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use consort_common::{LogError, clock, lock};
use consort_secrets::Redactor;
pub use job::Job;
pub use piped::Piped;
use rustix::process::{Pid, Resource};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::command::{Command, LiveOutput};
use crate::environment::{self, Exports, Program};
use crate::invocation::make_private_dir;
use crate::process::{self, GRACE, Group, Mark, ProcessTable, Record, Stdio};
use crate::sandbox::{Lease, Sandboxer, stand_ins};
use crate::{
    Approval, BasicSandbox, Confinement, Guards, Invocation, JobId, JobPort, Outcome, PutBack,
    Settings, Status, Stream, UnknownJob, Unsupported,
};

/// How many commands may be starting at once. A start holds several more files than a running command does.
const MAX_STARTS: usize = 8;
/// The pause between two looks at a job's ports grows from the first to the second, since servers listen early.
const FIRST_PORT_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PORT_PAUSE: Duration = Duration::from_secs(1);

/// Runs the commands of one conversation. Dropping it kills whatever they left running.
pub struct Shell(Arc<Shared>);

struct Shared {
    settings: Arc<Settings>,
    shell: OnceLock<Program>,
    exports: Mutex<Exports>,
    sandboxer: Arc<Sandboxer>,
    state: Mutex<State>,
    record: Mutex<Option<Record>>,
    /// The running unsandboxed commands share it, so that it costs only one open file.
    approval: Mutex<Weak<Approval>>,
    processes: ProcessTable,
    starts: Semaphore,
    foreground: OnceLock<Semaphore>,
    /// What no outcome has told yet.
    port_news: Arc<Mutex<Vec<JobPort>>>,
}

#[derive(Default)]
struct State {
    /// The part of a [`Mark`] that all of this shell's commands share.
    tag: Option<u64>,
    serial: u64,
    /// Finished commands stay too, since they may have left something running.
    by_owner: HashMap<String, Vec<Arc<Command>>>,
    jobs: Vec<Arc<Command>>,
}

impl Shell {
    /// Makes a shell, with no I/O.
    pub fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        Self(Arc::new(Shared {
            sandboxer: Arc::new(Sandboxer::new(settings.clone())),
            settings,
            shell: OnceLock::new(),
            exports: Mutex::default(),
            state: Mutex::default(),
            record: Mutex::default(),
            approval: Mutex::default(),
            processes: ProcessTable::default(),
            starts: Semaphore::new(MAX_STARTS),
            foreground: OnceLock::new(),
            port_news: Arc::default(),
        }))
    }

    /// Changes the environment of later commands.
    pub fn export(&self, changes: Exports) {
        lock(&self.0.exports).extend(changes);
    }

    /// The settings of another shell, with this one's exports in their environment.
    pub fn pass_exports_to(&self, mut settings: Settings) -> Settings {
        let mut variables = settings.env.into_iter().collect();
        environment::apply(&lock(&self.0.exports), &mut variables);
        settings.env = variables.into_iter().collect();
        settings
    }

    /// Runs a command until its shell exits, it becomes a job, or `cancel` fires and its processes are ended.
    ///
    /// `on_output` gets the first megabyte as plain text, line by line as it comes. Dropping the future ends the
    /// command. An error means that it did not run; without a sandbox, a sandboxed command gives
    /// [`io::ErrorKind::Unsupported`].
    pub async fn run(
        &self,
        invocation: Invocation,
        cancel: &CancellationToken,
        on_output: impl FnMut(Stream, &str),
    ) -> io::Result<Outcome> {
        self.run_redacted(invocation, None, cancel, on_output).await
    }

    /// As [`run`](Self::run), with the output redacted as it comes: live, in outcomes and in the spill file.
    pub async fn run_redacted(
        &self,
        mut invocation: Invocation,
        redactor: Option<Redactor>,
        cancel: &CancellationToken,
        mut on_output: impl FnMut(Stream, &str),
    ) -> io::Result<Outcome> {
        let cwd = self.0.settings.project.join(&invocation.cwd);
        invocation.cwd = cwd.components().collect();
        invocation.check()?;
        let command = self.0.register(invocation, redactor);
        let mut unfinished = EndOnDrop(Some((self.0.clone(), command.clone())));
        let (live, mut output) = mpsc::unbounded_channel::<(Stream, String)>();

        let relay = async {
            while let Some((stream, text)) = output.recv().await {
                on_output(stream, &text);
            }
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            () = cancel.cancelled() => {
                self.end(vec![command.clone()]).await;
                Ok(())
            }
            result = self.start_and_wait(&command, live) => result,
            never = relay => never,
        };
        unfinished.disarm();
        result?;
        output.close();
        while let Ok((stream, text)) = output.try_recv() {
            on_output(stream, &text);
        }
        if command.invocation.publishes_ports() {
            self.refresh_ports_of_jobs().await;
        }
        Ok(self.outcome(&command))
    }

    /// A server that a command has just reached must be open to the user too, by the time the model hears of that.
    async fn refresh_ports_of_jobs(&self) {
        let mut jobs = lock(&self.0.state).jobs.clone();
        jobs.retain(|job| *job.status.borrow() == Status::Running);
        for job in jobs {
            refresh_ports(&job, &self.0.port_news).await;
        }
    }

    /// Returns once the command has finished or has become a job.
    async fn start_and_wait(&self, command: &Arc<Command>, live: LiveOutput) -> io::Result<()> {
        if command.invocation.background {
            self.start(command, live).await?;
            self.0.make_job(command);
            return Ok(());
        }
        let _permit = self.0.foreground().acquire().await;
        self.start(command, live).await?;
        if !finishes_before_timeout(command).await {
            self.0.make_job(command);
        }
        Ok(())
    }

    async fn start(&self, command: &Arc<Command>, live: LiveOutput) -> io::Result<()> {
        let _permit = self.0.starts.acquire().await;
        let shared = self.0.clone();
        let started = command.clone();
        let spawn = move |stdio| {
            let (pid, lease) = shared.spawn(&started, stdio)?;
            let writes_git_data = started.invocation.writes_git_data();
            let leftovers = writes_git_data.then(|| EndLeftovers(shared, started.mark));
            Ok((pid, (leftovers, lease)))
        };
        command.start(spawn, live).await
    }

    /// A job's state and its output since the last read, after waiting up to `wait` for it to exit.
    ///
    /// Dropping the future loses no output.
    pub async fn read_job(&self, id: JobId, wait: Option<Duration>) -> Result<Outcome, UnknownJob> {
        let job = self.job(id)?;
        if wait.is_some() {
            finishes_within(&job, wait).await;
        }
        refresh_ports(&job, &self.0.port_news).await;
        Ok(self.outcome(&job))
    }

    /// Ends a job with all that it started, and gives its unread output.
    pub async fn stop_job(&self, id: JobId) -> Result<Outcome, UnknownJob> {
        let job = self.job(id)?;
        self.end(vec![job.clone()]).await;
        Ok(self.outcome(&job))
    }

    /// Ends every process that this owner's commands started. Its jobs can still be read.
    pub async fn end_owner(&self, owner: &str) {
        let commands = lock(&self.0.state).by_owner.get(owner).cloned();
        let Some(commands) = commands else { return };
        let ended: HashSet<Mark> = commands.iter().map(|command| command.mark).collect();
        self.end(commands).await;
        // They are forgotten only now, so that a shutdown meanwhile still waits for them.
        if let Some(commands) = lock(&self.0.state).by_owner.get_mut(owner) {
            commands.retain(|command| !ended.contains(&command.mark));
        }
    }

    /// Ends every process and takes the sandbox down. The shell can be used again afterwards.
    pub async fn shutdown(&self) {
        let commands = self.0.all_commands();
        if !commands.is_empty() {
            self.end(commands).await;
        }
        self.0.close();
    }

    /// Ends what dead shells with the same state folder left running, and says how many processes that was.
    pub async fn reap_orphans(&self) -> usize {
        let records = process::abandoned_records(&self.0.settings.state);
        if records.is_empty() {
            return 0;
        }
        let shared = self.0.clone();
        let reap = move || {
            let found = shared.processes.end(
                &[],
                |mark| records.iter().any(|record| record.tag == mark.tag()),
                GRACE,
            );
            for record in records {
                record.remove();
            }
            tracing::debug!(found, "ended the processes of a killed consort");
            found
        };
        tokio::task::spawn_blocking(reap).await.unwrap_or(0)
    }

    /// What it was made with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Whether commands can be sandboxed here. The first call tries it, which blocks for a few milliseconds.
    pub fn sandbox_support(&self) -> Result<(), Unsupported> {
        self.0.sandboxer.support()
    }

    /// Whether the basic sandbox can be had here, and what it lacks. The first call tries it.
    pub fn basic_sandbox_support(&self) -> Result<BasicSandbox, Unsupported> {
        self.0.sandboxer.basic_support()
    }

    /// What the basic sandbox has put back since the last call. It first looks for changes by running jobs, and blocks.
    pub fn take_put_back(&self) -> Vec<PutBack> {
        self.0.sandboxer.take_put_back()
    }

    /// Where to announce an approved change to the project's files, so that the basic sandbox leaves it in place.
    pub fn guards(&self) -> Guards {
        self.0.guards()
    }

    /// The real place of an absolute path as sandboxed commands see it: their `/tmp` is the scratch folder.
    ///
    /// Other paths come back unchanged, as does one that exists only in the host's `/tmp`. Commands can put symbolic
    /// links in scratch space, so judge the result by its real path.
    pub fn host_path(&self, path: &Path) -> PathBuf {
        self.0.sandboxer.host_path(path)
    }

    fn job(&self, id: JobId) -> Result<Arc<Command>, UnknownJob> {
        let jobs = &lock(&self.0.state).jobs;
        if let Some(job) = jobs.get((id as usize).wrapping_sub(1)) {
            return Ok(job.clone());
        }
        let commands = jobs.iter().map(|job| job.invocation.command.clone());
        Err(UnknownJob {
            id,
            known: (1..).zip(commands).collect(),
        })
    }

    async fn end(&self, commands: Vec<Arc<Command>>) {
        self.0.end_and_settle(commands).await;
    }

    fn outcome(&self, command: &Command) -> Outcome {
        let status = *command.status.borrow();
        let job = command.job.get().copied();
        let mut capture = lock(&command.capture);
        let taken = capture
            .as_mut()
            .map(|capture| capture.take())
            .unwrap_or_default();
        // Only a job can be read again.
        if job.is_none() {
            *capture = None;
        }
        drop(capture);
        let mut outcome = Outcome {
            status,
            job,
            stdout: taken.stdout,
            stderr: taken.stderr,
            spill: taken.spill,
            denial: None,
            stand_ins: Vec::new(),
            profile_to_load: None,
            refused: Vec::new(),
            ports: Vec::new(),
        };
        if let Some(connections) = &command.connections {
            outcome.refused = connections.take_refusals();
        }
        if command.invocation.publishes_ports() {
            outcome.ports = std::mem::take(&mut lock(&self.0.port_news));
        }
        if let Confinement::Sandbox(sandbox) = &command.invocation.confinement {
            let sandboxer = &self.0.sandboxer;
            outcome.denial = sandboxer.explain(&command.invocation, sandbox, &outcome);
            if let Some(denial) = &outcome.denial {
                tracing::debug!(?denial, "the sandbox seems to have stopped a command");
            }
            if sandboxer.shows_views() {
                let Invocation { command, cwd, .. } = &command.invocation;
                let project = &self.0.settings.project;
                outcome.stand_ins = stand_ins::to_blame(&sandbox.views, project, cwd, &outcome);
                outcome.profile_to_load =
                    stand_ins::profile_to_load(&sandbox.views, command, &outcome);
            }
        }
        outcome
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.0.end(&self.0.all_commands(), Duration::ZERO);
        self.0.close();
    }
}

impl Shared {
    fn register(&self, invocation: Invocation, redactor: Option<Redactor>) -> Arc<Command> {
        let mut state = lock(&self.state);
        state.serial += 1;
        let mark = Mark::new(
            *state.tag.get_or_insert_with(Mark::random_tag),
            state.serial,
        );
        let command = Arc::new(Command::new(
            invocation,
            mark,
            &self.settings.scratch,
            redactor,
        ));
        state
            .by_owner
            .entry(command.invocation.owner.clone())
            .or_default()
            .push(command.clone());
        command
    }

    fn make_job(&self, command: &Arc<Command>) {
        let mut state = lock(&self.state);
        state.jobs.push(command.clone());
        command.job.get_or_init(|| state.jobs.len() as JobId);
        drop(state);
        if command.invocation.publishes_ports()
            && let Some(publisher) = self.sandboxer.publisher(command.mark)
        {
            *lock(&command.publisher) = Some(publisher);
            tokio::spawn(publish_ports(command.clone(), self.port_news.clone()));
        }
    }

    /// Room for as many commands as the open-file limit allows, with half of it left to the rest of the program.
    fn foreground(&self) -> &Semaphore {
        self.foreground.get_or_init(|| {
            let files = rustix::process::getrlimit(Resource::Nofile)
                .current
                .unwrap_or(u64::MAX);
            Semaphore::new((files / 6).clamp(1, 1024) as usize)
        })
    }

    fn spawn(&self, command: &Command, stdio: Stdio) -> io::Result<(Pid, Lease)> {
        let Command {
            invocation, mark, ..
        } = command;
        let mut record = lock(&self.record);
        if record.is_none() {
            *record = Some(Record::create(&self.settings.state, mark.tag())?);
        }
        drop(record);
        make_private_dir(&self.settings.scratch)?;
        let shell = self.shell.get_or_init(|| Program::shell(&self.settings));
        let program = shell.running(
            &invocation.command,
            &invocation.cwd,
            invocation.environment,
            &lock(&self.exports),
        );
        match &invocation.confinement {
            Confinement::None => {
                // It must not run a hook that a sandboxed job has planted.
                self.sandboxer.put_back();
                let approval = self.approve_command();
                Ok((process::spawn(&program, stdio, *mark)?, Box::new(approval)))
            }
            Confinement::Sandbox(sandbox) => {
                let connections = command.connections.as_ref();
                self.sandboxer
                    .spawn(program, sandbox, connections, stdio, *mark)
            }
        }
    }

    fn guards(&self) -> Guards {
        Guards::new(self.settings.state.clone(), self.settings.project.clone())
    }

    /// An unsandboxed command has all of the user's rights, so what changes until it is reaped stands.
    fn approve_command(&self) -> Arc<Approval> {
        let mut shared = lock(&self.approval);
        let approval = shared
            .upgrade()
            .unwrap_or_else(|| Arc::new(self.guards().approve_command()));
        *shared = Arc::downgrade(&approval);
        approval
    }

    fn all_commands(&self) -> Vec<Arc<Command>> {
        lock(&self.state)
            .by_owner
            .values()
            .flatten()
            .cloned()
            .collect()
    }

    async fn end_and_settle(self: &Arc<Self>, commands: Vec<Arc<Command>>) {
        let shared = self.clone();
        let ending = commands.clone();
        tokio::task::spawn_blocking(move || shared.end(&ending, GRACE))
            .await
            .log_error("end commands");
        for command in commands {
            command.settle().await;
        }
    }

    fn end(&self, commands: &[Arc<Command>], grace: Duration) {
        if commands.is_empty() {
            return;
        }
        let marks: HashSet<Mark> = commands.iter().map(|command| command.mark).collect();
        let groups: Vec<&dyn Group> = commands
            .iter()
            .map(|command| &**command as &dyn Group)
            .collect();
        self.processes
            .end(&groups, |mark| marks.contains(&mark), grace);
        self.sandboxer.tidy();
    }

    /// Releases what outlives single commands, unless one has been started meanwhile.
    fn close(&self) {
        self.sandboxer.close();
        let mut state = lock(&self.state);
        for commands in state.by_owner.values_mut() {
            commands.retain(|command| !command.is_stopped());
        }
        if state.by_owner.values().all(Vec::is_empty)
            && let Some(record) = lock(&self.record).take()
        {
            record.remove();
        }
    }
}

async fn finishes_within(command: &Command, limit: Option<Duration>) -> bool {
    clock::timeout(limit.unwrap_or(Duration::MAX), command.finished())
        .await
        .is_ok()
}

/// The time for which a connection waits for the user's answer does not count.
async fn finishes_before_timeout(command: &Command) -> bool {
    let limit = command.invocation.timeout;
    let Some(connections) = &command.connections else {
        return finishes_within(command, limit).await;
    };
    tokio::select! {
        biased;
        () = command.finished() => true,
        () = connections.sleep(limit.unwrap_or(Duration::MAX)) => false,
    }
}

/// Keeps the host's ports in step with a job's, until the job ends.
async fn publish_ports(job: Arc<Command>, news: Arc<Mutex<Vec<JobPort>>>) {
    let mut pause = FIRST_PORT_PAUSE;
    loop {
        refresh_ports(&job, &news).await;
        if finishes_within(&job, Some(pause)).await {
            break;
        }
        pause = pause.mul_f32(1.05).min(LONGEST_PORT_PAUSE);
    }
    *lock(&job.publisher) = None;
    lock(&news).retain(|port| Some(&port.job) != job.job.get());
}

async fn refresh_ports(command: &Arc<Command>, news: &Arc<Mutex<Vec<JobPort>>>) {
    if !command.invocation.publishes_ports() {
        return;
    }
    let command = command.clone();
    let news = news.clone();
    let refresh = move || {
        if let Some(publisher) = lock(&command.publisher).as_mut()
            && let Some(&job) = command.job.get()
        {
            for (port, is_open) in publisher.refresh() {
                lock(&news).push(JobPort { job, port, is_open });
            }
        }
    };
    tokio::task::spawn_blocking(refresh)
        .await
        .log_error("look at a job's ports");
}

/// When dropped, ends what a command has left running, which would keep that command's rights.
struct EndLeftovers(Arc<Shared>, Mark);

impl Drop for EndLeftovers {
    fn drop(&mut self) {
        self.0.processes.end(&[], |mark| mark == self.1, GRACE);
    }
}

/// Ends a command whose `run` was dropped.
struct EndOnDrop(Option<(Arc<Shared>, Arc<Command>)>);

impl EndOnDrop {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if let Some((shared, command)) = self.0.take() {
            std::thread::Builder::new()
                .spawn(move || shared.end(&[command], GRACE))
                .log_error("end a dropped command");
        }
    }
}
