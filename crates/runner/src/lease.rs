//! The use of a pod for one call: running a command there, and bringing back what it changed.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use consort_common::lock;
use consort_exec::{Gate, JobId, Status};
use consort_toolchains::TestResult;
use tokio_util::sync::CancellationToken;

use crate::{
    Caller, Command, Error, FailedSetup, Files, Ran, RemoteCopy, Unwatched, blocking,
    paths::{is_plain, translate},
    pod::Pod,
    pool::Hold,
    wire::{self, Answer, NetworkUse, Request, Secret},
};

/// A pod that holds a copy's files. Nobody else gets it until this is dropped.
pub struct Lease<'a> {
    copy: &'a RemoteCopy,
    hold: Hold,
    /// Whether the copy's earlier commands ran in another pod, so that their ignored files and jobs are gone.
    pub has_moved: bool,
    /// The set-up, if it has just failed.
    pub failed_setup: Option<FailedSetup>,
}

/// The files that commands have changed, by their absolute paths with the lead.
#[derive(Debug, Default)]
pub struct Collected {
    /// Those that have been written or removed here.
    pub written: Vec<PathBuf>,
    /// Those that were refused.
    pub refused: Vec<PathBuf>,
    /// Those that are too large to travel.
    pub too_large: Vec<PathBuf>,
}

impl<'a> Lease<'a> {
    pub(crate) fn new(copy: &'a RemoteCopy, hold: Hold) -> Self {
        Self {
            copy,
            hold,
            has_moved: false,
            failed_setup: None,
        }
    }

    pub(crate) fn pod(&self) -> &Pod {
        &self.hold.pod
    }

    pub(crate) fn shared_pod(&self) -> Arc<Pod> {
        self.hold.pod.clone()
    }

    /// Whether this is a lease for that copy.
    pub fn is_of(&self, copy: &RemoteCopy) -> bool {
        self.copy.owner == copy.owner
    }

    /// Runs a command, in one round trip.
    pub async fn run(&self, mut command: Command, caller: &dyn Caller) -> Result<Ran, Error> {
        let mut pairs = lock(&self.copy.aliases).clone();
        pairs.push(self.tops());
        for (here, there) in pairs.iter().filter(|(_, there)| is_plain(there)) {
            command.script = translate(&command.script, here, there);
        }
        if command.cwd.is_absolute() {
            let Ok(inside) = command.cwd.strip_prefix(self.copy.top()) else {
                let folder = command.cwd.display();
                return Err(Error::Refused(format!(
                    "it has only the project, and not {folder}"
                )));
            };
            command.cwd = self.pod().top.join(inside);
        }
        let mut gate = None;
        let mut network = None;
        if let Some(given) = command.network.take()
            && self.copy.pool.config.is_sandboxed
        {
            gate = Some(given.gate);
            network = Some(NetworkUse {
                may_wait: given.may_wait,
                installs: given.installs,
                transparent_ports: given.transparent_ports,
            });
        }
        let agent = command.agent.clone();
        let request = Request::Run {
            command: Box::new(command),
            network,
            secrets: self.named_secrets(caller),
        };
        let ran = self.ask(request, gate, caller).await?;
        if ran.outcome.status == Status::Running
            && let Some(job) = ran.outcome.job
            && let Some(agent) = agent
        {
            lock(&self.pod().jobs).insert(job, agent);
        }
        Ok(ran)
    }

    /// The caller knows more secrets than these, but no other may travel.
    fn named_secrets(&self, caller: &dyn Caller) -> Vec<Secret> {
        let texts = lock(&self.pod().named_texts);
        let mut secrets = Vec::new();
        if texts.is_empty() {
            return secrets;
        }
        let redactor = caller.redactor();
        for text in texts.iter() {
            for finding in redactor.find(text) {
                secrets.push(Secret {
                    value: String::from_utf8_lossy(&text[finding.range]).into_owned(),
                    label: finding.label.to_owned(),
                });
            }
        }
        secrets
    }

    /// A job's state and its new output, after waiting up to `wait` for it to end.
    pub async fn read_job(
        &self,
        job: JobId,
        wait: Option<Duration>,
        caller: &dyn Caller,
    ) -> Result<Ran, Error> {
        self.ask(Request::ReadJob { job, wait }, None, caller).await
    }

    /// Ends a job, and gives its unread output.
    pub async fn stop_job(&self, job: JobId, caller: &dyn Caller) -> Result<Ran, Error> {
        self.ask(Request::StopJob { job }, None, caller).await
    }

    /// Writes what commands have changed into the lead's files, in one round trip. Ignored files stay in the pod, as
    /// does everything if the files are a snapshot.
    ///
    /// `refuses` picks, by their absolute paths with the lead, the files that must not change. It may block.
    pub async fn collect(
        &self,
        refuses: impl Fn(&Path) -> bool + Send + 'static,
    ) -> Result<Collected, Error> {
        if matches!(self.copy.source.settings.files, Files::Snapshot(_)) {
            return Ok(Collected::default());
        }
        let pod = self.pod();
        let mut contents = pod.contents.lock().await;
        let unwatched = Unwatched::default();
        let (Answer::Changes { too_large }, attachments) =
            pod.link.ask(Request::Changes, None, &unwatched).await?
        else {
            return Err(Error::Unexpected);
        };
        let top = self.copy.source.top();
        let mut collected = Collected {
            too_large: too_large.iter().map(|path| top.join(path)).collect(),
            ..Collected::default()
        };
        let parcel = wire::detach(attachments)?;
        if parcel.is_empty() {
            return Ok(collected);
        }

        // The pod reports a change once, so it must not be used again unless this one has been taken in.
        let out_of_step = EndUnlessDisarmed(Some(pod));
        let source = self.copy.source.clone();
        let receiving = blocking(move || {
            let top = source.top();
            let trees = &source.settings.trees;
            Ok(trees.receive(&parcel, top, &|path| refuses(&top.join(path)))?)
        });
        let received = receiving.await?;
        collected.written = received.paths().map(|path| top.join(path)).collect();
        collected.refused = received.refused.iter().map(|it| top.join(it)).collect();
        self.copy.catch_up(pod, &mut contents, received).await?;
        out_of_step.disarm();
        Ok(collected)
    }

    /// The top of the files here and in the pod.
    fn tops(&self) -> (String, String) {
        let here = self.copy.source.top().to_string_lossy().into_owned();
        (here, self.pod().top.to_string_lossy().into_owned())
    }

    async fn ask(
        &self,
        request: Request,
        gate: Option<Arc<dyn Gate>>,
        caller: &dyn Caller,
    ) -> Result<Ran, Error> {
        let (here, there) = self.tops();
        let translating = Translating {
            caller,
            here,
            there,
        };
        let pod = self.pod();
        let (Answer::Ran(mut ran), _) = pod.link.ask(request, gate, &translating).await? else {
            return Err(Error::Unexpected);
        };
        if let Some(job) = ran.outcome.job
            && ran.outcome.status != Status::Running
        {
            lock(&pod.jobs).remove(&job);
        }
        let mut texts = vec![&mut ran.outcome.stdout, &mut ran.outcome.stderr];
        texts.extend(&mut ran.whole_output);
        for result in ran.report.tests.values_mut() {
            if let TestResult::Failed(message) = result {
                texts.push(message);
            }
        }
        for text in texts {
            *text = translating.for_lead(text);
        }
        Ok(*ran)
    }
}

/// Passes on a command's output with the lead's paths in it.
struct Translating<'a> {
    caller: &'a dyn Caller,
    here: String,
    there: String,
}

impl Translating<'_> {
    fn for_lead(&self, text: &str) -> String {
        translate(text, &self.there, &self.here)
    }
}

impl Caller for Translating<'_> {
    fn stop(&self) -> &CancellationToken {
        self.caller.stop()
    }

    fn output(&self, text: &str) {
        self.caller.output(&self.for_lead(text));
    }
}

struct EndUnlessDisarmed<'a>(Option<&'a Pod>);

impl EndUnlessDisarmed<'_> {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for EndUnlessDisarmed<'_> {
    fn drop(&mut self) {
        if let Some(pod) = self.0 {
            pod.end();
        }
    }
}
