//! One server on a runner, from its start to its end.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use consort_common::{LogError, lock};
use consort_exec::JobId;
use tokio::{
    process::Command,
    sync::{OwnedSemaphorePermit, watch},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{
    Error, Unwatched, VERSION,
    boot::{Booted, boot},
    config::{Config, Transport},
    contents::Contents,
    kubernetes::Job,
    link::Link,
    pool::Class,
    wire::{self, Answer, Opening, Request, ToPod},
};

/// The variable that tells a user's command which image to start.
const IMAGE_VARIABLE: &str = "CONSORT_IMAGE";
/// Nothing of the user's is forwarded, and nobody is there to type a password.
const SSH_OPTIONS: [&str; 5] = [
    "BatchMode=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
];

/// Why a pod has not started yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Delay {
    pub reason: String,
    /// Whether it would help if another pod ended.
    pub needs_room: bool,
}

/// Dropping it ends the server.
pub(crate) struct Pod {
    pub link: Arc<Link>,
    /// The pod's counterpart of the top of the repository.
    pub top: PathBuf,
    /// It is held while the files are being brought in step.
    pub contents: tokio::sync::Mutex<Contents>,
    /// The jobs that were running when they were last heard of, each with its agent.
    pub jobs: Mutex<HashMap<JobId, String>>,
    /// What the user has named for it: the variables and the files' contents.
    pub named_texts: Mutex<Vec<Vec<u8>>>,
    ended: CancellationToken,
    _end_on_drop: DropGuard,
}

/// What a pod is started with.
pub(crate) struct Start<'a> {
    pub config: &'a Config,
    pub class: &'a Class,
    /// It is given back once the pod is gone.
    pub place: OwnedSemaphorePermit,
    pub delay: &'a watch::Sender<Option<Delay>>,
    /// For the work that ends pods.
    pub tasks: &'a TaskTracker,
}

impl Pod {
    pub async fn start(start: Start<'_>) -> Result<Self, Error> {
        let Start { config, class, .. } = start;
        let (program, job) = launch(&start).await?;
        start.delay.send_replace(None);
        let Booted {
            carrier,
            input,
            output,
        } = match boot(program, config).await {
            // A pod can go at any time, and is worth another try. A sign-in that has failed is not.
            Err(Error::NoAnswer(said)) if job.is_some() => return Err(Error::Lost(said)),
            booted => booted?,
        };

        let (sender, outbox) = wire::channel();
        let link = Arc::new(Link::new(sender));
        let ended = CancellationToken::new();
        let end_on_drop = ended.clone().drop_guard();
        start.tasks.spawn({
            let link = link.clone();
            let ended = ended.clone();
            let timeout = config.link_timeout;
            let place = start.place;
            async move {
                let fault = tokio::select! {
                    error = link.read_from(output) => Some(error),
                    Err(error) = outbox.write_to(input, timeout) => Some(error),
                    () = ended.cancelled() => None,
                };
                ended.cancel();
                let said = carrier.finish().await;
                let mut reasons = Vec::new();
                if let Some(fault) = fault {
                    reasons.push(fault.to_string());
                    if let Some(job) = &job {
                        reasons.extend(job.fate().await);
                    }
                } else {
                    reasons.push("the pod was closed".to_owned());
                }
                if !said.is_empty() {
                    reasons.push(said);
                }
                link.end(reasons.join("; "));
                if let Some(job) = job {
                    job.delete().await;
                }
                drop(place);
            }
        });

        let top = greet(&link, config, class).await?;
        tracing::debug!(runner = config.name, role = ?class.role, "a pod has started");
        Ok(Self {
            link,
            top,
            contents: tokio::sync::Mutex::default(),
            jobs: Mutex::default(),
            named_texts: Mutex::default(),
            ended,
            _end_on_drop: end_on_drop,
        })
    }

    /// Ends what the commands of these agents have left running, or with `None` what any has.
    pub fn end_processes(&self, agents: Option<Vec<String>>) {
        lock(&self.jobs).retain(|_, agent| agents.as_ref().is_some_and(|it| !it.contains(agent)));
        let told = self.link.tell(&ToPod::EndProcesses { agents }, Vec::new());
        told.log_error("end processes in a pod");
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub fn end(&self) {
        self.ended.cancel();
    }
}

/// The program that gives a shell in the new pod, and the Job that must be deleted afterwards.
async fn launch(start: &Start<'_>) -> Result<(Command, Option<Job>), Error> {
    let Start { config, class, .. } = start;
    let image = class.image.as_deref().or(config.image.as_deref());
    let refuse_image = || match &class.image {
        Some(image) => Err(Error::NoImages(image.clone())),
        None => Ok(()),
    };
    let local = |name: &str| {
        let mut program = Command::new(name);
        program.env_clear().envs(config.env.iter().cloned());
        program.current_dir(&config.root);
        program
    };
    match &config.transport {
        Transport::Kubernetes(cluster) => {
            let mut job = cluster.create_job(image, start.delay, start.tasks).await?;
            let shell = job.shell(start.delay).await?;
            Ok((shell, Some(job)))
        }
        Transport::Ssh { host } => {
            refuse_image()?;
            let mut ssh = local("ssh");
            for option in SSH_OPTIONS {
                ssh.args(["-o", option]);
            }
            // Toolchains are mostly put on the `PATH` by a profile.
            ssh.args(["-T", "--", host, "bash", "-l"]);
            Ok((ssh, None))
        }
        Transport::Command { command } => {
            let mut shell = local("/bin/sh");
            shell.args(["-c", command]);
            if command.contains(IMAGE_VARIABLE) {
                shell.env(IMAGE_VARIABLE, image.ok_or(Error::NoImage)?);
            } else {
                refuse_image()?;
            }
            Ok((shell, None))
        }
    }
}

/// Returns the folder that the server has made for the files.
async fn greet(link: &Link, config: &Config, class: &Class) -> Result<PathBuf, Error> {
    let opening = Opening {
        role: class.role,
        top: class.top.clone(),
        prefix: class.prefix.clone(),
        object_format: class.object_format.to_owned(),
        is_sandboxed: config.is_sandboxed,
        accepts_basic_sandbox: config.accepts_basic_sandbox,
        link_timeout: config.link_timeout,
    };
    let hello = ToPod::Hello {
        version: VERSION.to_owned(),
        opening: serde_json::to_value(opening).map_err(std::io::Error::from)?,
    };
    link.tell(&hello, Vec::new())?;
    match link.ask(Request::Top, None, &Unwatched::default()).await? {
        (Answer::Top(top), _) => Ok(top),
        _ => Err(Error::Unexpected),
    }
}
