//! Running the lead's commands in a pod, and asking the lead about their connections.

use std::{
    collections::HashMap,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use consort_common::{LogError, lock};
use consort_exec::{
    Admission, Endpoint, Environment, Gate, Invocation, JobId, MAX_SPILL_BYTES, Network, Outcome,
    Refusal, Sandbox, Shell, Status,
};
use consort_policy::Confinement;
use consort_secrets::{Known, Redactor};
use consort_toolchains::{
    Recorder, RecorderSettings, Report, inactive_python_environment, setup::quote,
};
use consort_worktree::ClaimedFolder;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    Command, Ran, Variables,
    wire::{NetworkUse, Opening, Secret, Sender, ToLead},
};

/// The shell of one owner of the pod.
pub(super) struct Commands {
    pub shell: Shell,
    top: PathBuf,
    opening: Arc<Opening>,
    steps: AtomicU64,
}

impl Commands {
    pub fn new(
        folder: &ClaimedFolder,
        top: &Path,
        opening: Arc<Opening>,
        variables: Variables,
    ) -> Self {
        let mut env: Variables = std::env::vars_os().collect();
        if opening.top.is_some() {
            // An image's folder is usually another user's, and git would refuse to work there.
            env.push(("GIT_CONFIG_COUNT".into(), "1".into()));
            env.push(("GIT_CONFIG_KEY_0".into(), "safe.directory".into()));
            env.push(("GIT_CONFIG_VALUE_0".into(), top.into()));
        }
        env.extend(variables);
        let shell = Shell::new(consort_exec::Settings {
            env,
            project: top.join(&opening.prefix).components().collect(),
            scratch: folder.path().join("tmp"),
            // It is shared, so that the next server ends what a killed one has left running.
            state: folder.path().with_file_name("processes"),
            cache: folder.path().join("cache"),
            home: std::env::home_dir(),
        });
        Self {
            shell,
            top: top.to_owned(),
            opening,
            steps: AtomicU64::new(0),
        }
    }

    pub async fn run(
        &self,
        command: Command,
        network: Option<Network>,
        secrets: Vec<Secret>,
        stop: &CancellationToken,
        on_output: impl Fn(&str),
    ) -> io::Result<Ran> {
        let settings = self.shell.settings();
        let root = &settings.project;
        let mut script = command.script.clone();
        let mut environment = Environment::Unattended;
        let mut recording = None;
        if let Some(tests) = &command.tests {
            fs::create_dir_all(&settings.scratch)?;
            let folder = tempfile::tempdir_in(&settings.scratch)?;
            let recorder = Recorder::new(RecorderSettings {
                command: &command.script,
                root,
                folder: folder.path(),
                keep_going: tests.keep_going,
                only: &tests.only,
            })?;
            recorder.command().clone_into(&mut script);
            environment = Environment::User;
            recording = Some((recorder, folder));
        }
        // As in a copy on the lead's machine, the project's own Python is active.
        if let Some(name) = inactive_python_environment(root, &settings.env) {
            let folder = quote(&root.join(name).to_string_lossy());
            script = format!("export VIRTUAL_ENV={folder} PATH={folder}/bin:$PATH; {script}");
        }
        let is_step = command.agent.is_none();
        let owner = match command.agent {
            Some(agent) => agent,
            None => format!("step {}", self.steps.fetch_add(1, Ordering::Relaxed)),
        };
        let invocation = Invocation {
            command: script,
            cwd: command.cwd,
            owner: owner.clone(),
            timeout: command.timeout,
            background: command.background,
            confinement: self.confinement(command.confinement, network),
            environment,
        };

        let began = Instant::now();
        let redactor = Some(redactor_for(secrets));
        let running = self
            .shell
            .run_redacted(invocation, redactor, stop, |_, text| on_output(text));
        let outcome = running.await;
        let time = began.elapsed();
        if is_step {
            self.shell.end_owner(&owner).await;
        }
        let mut outcome = outcome?;
        if is_step {
            outcome.job = None;
        }
        let mut ran = Ran {
            time,
            ..with_whole_output(outcome)
        };
        if let Some((recorder, _folder)) = recording {
            ran.report = read_report(recorder, &ran);
        }
        if !command.wants_whole_output {
            ran.whole_output = None;
        }
        Ok(ran)
    }

    pub async fn read_job(
        &self,
        job: JobId,
        wait: Option<Duration>,
        stop: &CancellationToken,
    ) -> io::Result<Ran> {
        let reading = stop.run_until_cancelled(self.shell.read_job(job, wait));
        let outcome = match reading.await {
            Some(outcome) => outcome,
            None => self.shell.read_job(job, None).await,
        };
        Ok(with_whole_output(outcome.map_err(io::Error::other)?))
    }

    pub async fn stop_job(&self, job: JobId) -> io::Result<Ran> {
        let outcome = self.shell.stop_job(job).await;
        Ok(with_whole_output(outcome.map_err(io::Error::other)?))
    }

    fn confinement(
        &self,
        allowed: Confinement,
        network: Option<Network>,
    ) -> consort_exec::Confinement {
        if !self.opening.is_sandboxed || allowed == Confinement::None {
            return consort_exec::Confinement::None;
        }
        // A read-only agent's changes are never collected, so it too may build here.
        let mut sandbox = Sandbox {
            project_writable: true,
            also_writable: vec![self.top.clone()],
            accepts_basic: self.opening.accepts_basic_sandbox,
            ..Sandbox::default()
        };
        if allowed != Confinement::ReadOnly {
            sandbox.network = network;
        }
        if allowed == Confinement::Git {
            sandbox.git_writable.push(self.top.clone());
        }
        consort_exec::Confinement::Sandbox(sandbox)
    }
}

/// Only the lead knows which shapes may be shown, so it looks for those itself.
fn redactor_for(secrets: Vec<Secret>) -> Redactor {
    let known = secrets.into_iter().map(|Secret { value, label }| Known {
        value,
        label,
        looks_ordinary: false,
    });
    Redactor::by_value(known.collect())
}

fn with_whole_output(outcome: Outcome) -> Ran {
    let read = |path: &PathBuf| {
        let mut bytes = Vec::new();
        let file = consort_disk::open_plain(path)?;
        file.take(MAX_SPILL_BYTES as u64).read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let whole_output = outcome.spill.as_ref().map(read);
    Ran {
        whole_output: whole_output.and_then(|it| it.log_error("read a command's whole output")),
        outcome,
        report: Report::default(),
        time: Duration::ZERO,
    }
}

fn read_report(recorder: Recorder, ran: &Ran) -> Report {
    let Outcome { stdout, stderr, .. } = &ran.outcome;
    let exit_code = match ran.outcome.status {
        Status::Exited(code) => Some(code),
        Status::Running | Status::Signalled(_) | Status::Stopped => None,
    };
    let output = format!("{}\n{stderr}", stdout.trim_end());
    recorder.finish(exit_code, ran.whole_output.as_deref().unwrap_or(&output))
}

/// The connections about which the lead has been asked.
pub(super) struct Questions {
    sender: Sender,
    next: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Option<Refusal>>>>,
}

/// The gate of one request's command.
struct LeadsGate {
    id: u64,
    questions: Arc<Questions>,
}

impl Questions {
    pub fn new(sender: Sender) -> Self {
        Self {
            sender,
            next: AtomicU64::new(0),
            open: Mutex::default(),
        }
    }

    /// A network whose gate is the one that the lead keeps for request `id`.
    pub fn network(self: &Arc<Self>, id: u64, usage: NetworkUse) -> Network {
        let questions = self.clone();
        Network {
            gate: Arc::new(LeadsGate { id, questions }),
            may_wait: usage.may_wait,
            installs: usage.installs,
            publishes_ports: false,
            transparent_ports: usage.transparent_ports,
        }
    }

    pub fn answer(&self, question: u64, refusal: Option<Refusal>) {
        if let Some(waiting) = lock(&self.open).remove(&question) {
            // The connection may have been closed meanwhile.
            waiting.send(refusal).ok();
        }
    }
}

impl Gate for LeadsGate {
    fn admit<'a>(&'a self, endpoint: &'a Endpoint, private: bool) -> Admission<'a> {
        Box::pin(async move {
            let questions = &self.questions;
            let question = questions.next.fetch_add(1, Ordering::Relaxed);
            let (waiting, answer) = oneshot::channel();
            lock(&questions.open).insert(question, waiting);
            let asking = ToLead::Admit {
                id: self.id,
                question,
                endpoint: endpoint.clone(),
                private,
            };
            let sent = questions.sender.send(&asking, Vec::new());
            sent.log_error("ask the lead about a connection");
            match answer.await {
                Ok(None) => Ok(()),
                Ok(Some(refusal)) => Err(refusal),
                Err(_) => Err(Refusal {
                    endpoint: endpoint.clone(),
                    reason: "The lead has gone.".to_owned(),
                }),
            }
        })
    }
}
