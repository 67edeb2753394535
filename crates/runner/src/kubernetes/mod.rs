//! Pods as Kubernetes Jobs.
//!
//! A Job outlives a lead that is killed only briefly. Until its pod runs, it has a deadline that the lead keeps moving.
//! From then on, the pod's first process ends when the link does. That does not end a pod with more containers, so
//! its Job keeps the deadline. The cluster deletes a Job that has ended.

mod kubectl;
mod manifest;
mod status;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use consort_common::{LogError, text::one_line};
use consort_settings::RunnerSettings;
use kubectl::{Kubectl, cluster_says};
pub(crate) use manifest::InvalidTemplate;
use manifest::{CONTAINER, Template};
use serde_json::Value;
use status::Progress;
pub(crate) use status::is_log_line;
use tokio::{process::Command, sync::watch};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::{Error, Variables, pod::Delay};

/// How far ahead a Job's deadline is set.
const DEADLINE_AHEAD: Duration = Duration::from_secs(90);
/// How often that is done.
const RENEWAL_PAUSE: Duration = Duration::from_secs(20);
/// A Job that has no pod after this long may have been refused one. A change to the Job then has the cluster try again
/// at once, where it would back off for a minute.
const USUAL_TIME_TO_POD: Duration = Duration::from_secs(4);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After this long, a start that is merely slow is explained too.
const USUAL_START: Duration = Duration::from_secs(20);
/// How long a pod that has its room may take to start.
const LONGEST_START: Duration = Duration::from_secs(20 * 60);
/// So many looks at a Job may fail in a row.
const FAILURES_FORGIVEN: usize = 2;
const MESSAGE_CHARS: usize = 1000;

pub(crate) struct Cluster {
    template: Template,
    kubectl: Arc<Kubectl>,
    /// Of those who wait for a quota on Jobs, only the one who holds this tries again.
    first_in_line: tokio::sync::Mutex<()>,
}

/// Dropping it deletes it.
pub(crate) struct Job {
    /// `None` once it has been deleted.
    kubectl: Option<Arc<Kubectl>>,
    name: String,
    created: Instant,
    /// It looks after the deadline once the pod runs.
    renewals: Option<AbortOnDropHandle<()>>,
    tasks: TaskTracker,
}

impl Cluster {
    pub fn new(table: &RunnerSettings, env: Variables) -> Result<Self, InvalidTemplate> {
        Ok(Self {
            template: Template::new(table)?,
            kubectl: Arc::new(Kubectl::new(table, env)),
            first_in_line: tokio::sync::Mutex::default(),
        })
    }

    /// Waits while a quota allows no more Jobs.
    pub async fn create_job(
        &self,
        image: Option<&str>,
        delay: &watch::Sender<Option<Delay>>,
        tasks: &TaskTracker,
    ) -> Result<Job, Error> {
        let began = Instant::now();
        let mut turn = None;
        loop {
            let words = match self.try_create_job(image, tasks).await {
                Err(Error::Cluster(words)) => words,
                created => return created,
            };
            match status::of_refusal(&words) {
                Progress::NeedsRoom(reason) => {
                    let needs_room = true;
                    delay.send_replace(Some(Delay { reason, needs_room }));
                }
                Progress::Starting(_) if began.elapsed() < LONGEST_START => {}
                _ => return Err(Error::Cluster(words)),
            }
            if turn.is_none() {
                turn = Some(self.first_in_line.lock().await);
            }
            tokio::time::sleep(LONGEST_PAUSE).await;
        }
    }

    async fn try_create_job(&self, image: Option<&str>, tasks: &TaskTracker) -> Result<Job, Error> {
        let name = format!("consort-{:012x}", fastrand::u64(..1 << 48));
        let manifest = self.template.job(&name, image, DEADLINE_AHEAD)?.to_string();
        // Checking the fields costs a download, and only the user's own can be wrong.
        let validate = format!("--validate={}", self.template.is_users);
        let kubectl = self.kubectl.clone();
        let own_tasks = tasks.clone();
        // In a task of its own, so that a Job whose caller has given up meanwhile is still dropped, and so deleted.
        let creating = tasks.spawn(async move {
            let created = Instant::now();
            let arguments = ["create", &validate, "--filename=-"];
            kubectl.call(&arguments, &manifest).await?;
            Ok(Job {
                kubectl: Some(kubectl),
                name,
                created,
                renewals: None,
                tasks: own_tasks,
            })
        });
        creating.await?
    }
}

impl Job {
    fn kubectl(&self) -> &Arc<Kubectl> {
        self.kubectl.as_ref().expect("only deleting takes it")
    }

    /// Waits until the pod runs, and returns the command that gives a shell in it.
    pub async fn shell(&mut self, delay: &watch::Sender<Option<Delay>>) -> Result<Command, Error> {
        let (pod, is_alone) = self.running_pod(delay).await?;
        let renewing = renew(
            self.kubectl().clone(),
            self.name.clone(),
            self.created,
            is_alone,
        );
        self.renewals = Some(AbortOnDropHandle::new(tokio::spawn(renewing)));
        let mut command = self.kubectl().command().await;
        command.args(["exec", "--stdin", "--container", CONTAINER, &pod, "--"]);
        // The pod's first process watches the one with this id, which becomes the server.
        let script = r#"echo $$ >"$CONSORT_RUNNER_FOLDER/link" && exec bash"#;
        command.args(["bash", "-c", script]);
        Ok(command)
    }

    /// The pod's name, and whether consort's container is its only one.
    async fn running_pod(
        &self,
        delay: &watch::Sender<Option<Delay>>,
    ) -> Result<(String, bool), Error> {
        let mut renewed = self.created;
        let mut has_had_room_since = self.created;
        let mut pause = FIRST_PAUSE;
        let mut failures = 0;
        loop {
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.15).min(LONGEST_PAUSE);
            let looking = async {
                let pod = self.kubectl().pod_of(&self.name).await?;
                let due = if pod.is_some() {
                    RENEWAL_PAUSE
                } else {
                    USUAL_TIME_TO_POD
                };
                if renewed.elapsed() > due {
                    let deadline = self.created.elapsed() + DEADLINE_AHEAD;
                    self.kubectl()
                        .set_deadline(&self.name, Some(deadline))
                        .await?;
                    renewed = Instant::now();
                }
                self.progress(pod, has_had_room_since.elapsed() > USUAL_START)
                    .await
            };
            let progress = match looking.await {
                Ok(progress) => progress,
                Err(_) if failures < FAILURES_FORGIVEN => {
                    failures += 1;
                    continue;
                }
                Err(error) => return Err(error),
            };
            failures = 0;
            let (reason, needs_room) = match progress {
                Progress::Running { pod, is_alone } => return Ok((pod, is_alone)),
                // Nothing is wrong with the pod, so another is worth a try.
                Progress::Failed(reason) if reason == status::DELETED => {
                    return Err(Error::Lost(reason));
                }
                Progress::Failed(reason) => return Err(cluster_says(&reason)),
                Progress::NeedsRoom(reason) => {
                    has_had_room_since = Instant::now();
                    (reason, true)
                }
                Progress::Starting(reason) if has_had_room_since.elapsed() > LONGEST_START => {
                    return Err(cluster_says(&reason));
                }
                Progress::Starting(reason) if has_had_room_since.elapsed() > USUAL_START => {
                    (reason, false)
                }
                Progress::Starting(_) => {
                    delay.send_replace(None);
                    continue;
                }
            };
            let reason = one_line(&reason, MESSAGE_CHARS);
            delay.send_replace(Some(Delay { reason, needs_room }));
        }
    }

    /// If the start `is_slow`, the pod's events are read too, which say more than its status.
    async fn progress(&self, pod: Option<Value>, is_slow: bool) -> Result<Progress, Error> {
        let Some(pod) = pod else {
            let mut event = Value::Null;
            if self.created.elapsed() > USUAL_TIME_TO_POD / 2 {
                event = self.latest_event(&self.name).await?;
            }
            return Ok(status::of_job_without_pod(&event));
        };
        let progress = status::of_pod(&pod);
        if is_slow && matches!(progress, Progress::Starting(_)) {
            let name = pod["metadata"]["name"].as_str().unwrap_or_default();
            if let Some(message) = self.latest_event(name).await?["message"].as_str() {
                return Ok(Progress::Starting(message.to_owned()));
            }
        }
        Ok(progress)
    }

    /// `null` if there is none.
    async fn latest_event(&self, object: &str) -> Result<Value, Error> {
        let selector = format!("--field-selector=involvedObject.name={object}");
        let events = self.kubectl().list("events", &selector).await?;
        let time = |event: &Value| event["lastTimestamp"].as_str().map(str::to_owned);
        Ok(events.into_iter().max_by_key(time).unwrap_or_default())
    }

    /// What the cluster says has become of a pod whose link was lost, if it says anything.
    pub async fn fate(&self) -> Option<String> {
        let asking =
            tokio::time::timeout(Duration::from_secs(5), self.kubectl().pod_of(&self.name));
        let Some(pod) = asking.await.ok()?.log_error("ask what became of a pod")? else {
            return Some(status::DELETED.to_owned());
        };
        match status::of_pod(&pod) {
            Progress::Failed(reason) => Some(one_line(&reason, MESSAGE_CHARS)),
            _ => None,
        }
    }

    pub async fn delete(mut self) {
        if let Some(kubectl) = self.kubectl.take() {
            kubectl.delete_job(&self.name).await;
        }
    }
}

/// Keeps a running pod's deadline ahead, or takes it away if the pod ends by itself.
async fn renew(kubectl: Arc<Kubectl>, job: String, created: Instant, is_alone: bool) {
    loop {
        tokio::time::sleep(RENEWAL_PAUSE).await;
        let deadline = (!is_alone).then(|| created.elapsed() + DEADLINE_AHEAD);
        let set = kubectl.set_deadline(&job, deadline).await;
        if set.log_error("move a Job's deadline").is_some() && is_alone {
            return;
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Without a runtime, the Job ends by itself.
        if let Some(kubectl) = self.kubectl.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let name = std::mem::take(&mut self.name);
            let deleting = async move { kubectl.delete_job(&name).await };
            self.tasks.spawn_on(deleting, &runtime);
        }
    }
}
