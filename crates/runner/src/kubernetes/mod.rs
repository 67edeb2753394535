//! Pods as Kubernetes Jobs, through `kubectl`, which knows every cluster's way to sign in.
//!
//! A Job outlives a lead that is killed only briefly. Until its pod runs, it has a deadline that the lead keeps moving.
//! From then on, the pod's first process ends when the link does. The cluster deletes a Job that has ended.

mod manifest;
mod status;

use std::{
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use consort_common::{LogError, text::one_line};
use consort_settings::RunnerSettings;
pub(crate) use manifest::InvalidTemplate;
use manifest::{CONTAINER, Template};
use serde_json::{Value, json};
use status::Progress;
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    sync::{OnceCell, watch},
};
use tokio_util::task::TaskTracker;

use crate::{Error, Variables, config::given, pod::Delay};

/// How far ahead a waiting Job's deadline is set.
const DEADLINE_AHEAD: Duration = Duration::from_secs(90);
/// How often that is done. It also has the cluster try at once to make a pod, where it would back off for a minute.
const RENEWAL_PAUSE: Duration = Duration::from_secs(4);
const FIRST_PAUSE: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After this long, a start that is merely slow is explained too.
const USUAL_START: Duration = Duration::from_secs(20);
/// How long a pod that has its room may take to start.
const LONGEST_START: Duration = Duration::from_secs(20 * 60);
const LONGEST_CALL: Duration = Duration::from_secs(60);
/// So many looks at a Job may fail in a row.
const FAILURES_FORGIVEN: usize = 2;
const MESSAGE_CHARS: usize = 1000;

pub(crate) struct Cluster {
    template: Template,
    kubectl: Arc<Kubectl>,
}

struct Kubectl {
    env: Variables,
    context: Option<String>,
    namespace: Option<String>,
    /// The flags that name both. They are fixed at first use, since the user may switch contexts during a run.
    flags: OnceCell<Vec<String>>,
}

/// Dropping it deletes it.
pub(crate) struct Job {
    /// `None` once it has been deleted.
    kubectl: Option<Arc<Kubectl>>,
    name: String,
    tasks: TaskTracker,
}

impl Cluster {
    pub fn new(table: &RunnerSettings, env: Variables) -> Result<Self, InvalidTemplate> {
        Ok(Self {
            template: Template::new(table)?,
            kubectl: Arc::new(Kubectl {
                env,
                context: given(&table.context),
                namespace: given(&table.namespace),
                flags: OnceCell::new(),
            }),
        })
    }

    pub async fn create_job(&self, image: Option<&str>, tasks: &TaskTracker) -> Result<Job, Error> {
        let name = format!("consort-{:012x}", fastrand::u64(..1 << 48));
        let manifest = self.template.job(&name, image, DEADLINE_AHEAD)?.to_string();
        // Checking the fields costs a download, and only the user's own can be wrong.
        let validate = format!("--validate={}", self.template.is_users);
        let kubectl = self.kubectl.clone();
        let own_tasks = tasks.clone();
        // In a task of its own, so that a Job whose caller has given up meanwhile is still dropped, and so deleted.
        let creating = tasks.spawn(async move {
            let arguments = ["create", &validate, "--filename=-"];
            kubectl.call(&arguments, &manifest).await?;
            Ok(Job {
                kubectl: Some(kubectl),
                name,
                tasks: own_tasks,
            })
        });
        creating.await?
    }
}

impl Job {
    fn kubectl(&self) -> &Kubectl {
        self.kubectl.as_ref().expect("only deleting takes it")
    }

    /// Waits until the pod runs, and returns the command that gives a shell in it.
    pub async fn shell(&self, delay: &watch::Sender<Option<Delay>>) -> Result<Command, Error> {
        let pod = self.running_pod(delay).await?;
        self.set_deadline(None).await?;
        let mut command = self.kubectl().command().await;
        command.args(["exec", "--stdin", "--container", CONTAINER, &pod, "--"]);
        // The pod's first process watches the one with this id, which becomes the server.
        let script = r#"echo $$ >"$CONSORT_RUNNER_FOLDER/link" && exec bash"#;
        command.args(["bash", "-c", script]);
        Ok(command)
    }

    async fn running_pod(&self, delay: &watch::Sender<Option<Delay>>) -> Result<String, Error> {
        let created = Instant::now();
        let mut renewed = created;
        let mut has_had_room_since = created;
        let mut pause = FIRST_PAUSE;
        let mut failures = 0;
        loop {
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.3).min(LONGEST_PAUSE);
            let looking = async {
                if renewed.elapsed() > RENEWAL_PAUSE {
                    self.set_deadline(Some(created.elapsed() + DEADLINE_AHEAD))
                        .await?;
                    renewed = Instant::now();
                }
                self.progress(has_had_room_since.elapsed() > USUAL_START)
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
                Progress::Running { pod } => return Ok(pod),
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
    async fn progress(&self, is_slow: bool) -> Result<Progress, Error> {
        let Some(pod) = self.pod().await? else {
            let event = self.latest_event(&self.name).await?;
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

    async fn pod(&self) -> Result<Option<Value>, Error> {
        let selector = format!("--selector=job-name={}", self.name);
        Ok(self.kubectl().list("pods", &selector).await?.pop())
    }

    /// `null` if there is none.
    async fn latest_event(&self, object: &str) -> Result<Value, Error> {
        let selector = format!("--field-selector=involvedObject.name={object}");
        let events = self.kubectl().list("events", &selector).await?;
        let time = |event: &Value| event["lastTimestamp"].as_str().map(str::to_owned);
        Ok(events.into_iter().max_by_key(time).unwrap_or_default())
    }

    /// The time is counted from the Job's start.
    async fn set_deadline(&self, time: Option<Duration>) -> Result<(), Error> {
        let seconds = time.map(|time| time.as_secs());
        let patch = json!({ "spec": { "activeDeadlineSeconds": seconds } }).to_string();
        let arguments = [
            "patch",
            "job",
            &self.name,
            "--type=merge",
            "--patch",
            &patch,
        ];
        self.kubectl().call(&arguments, "").await.map(drop)
    }

    /// What the cluster says has become of a pod whose link was lost, if it says anything.
    pub async fn fate(&self) -> Option<String> {
        let asking = tokio::time::timeout(Duration::from_secs(5), self.pod());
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

impl Kubectl {
    fn bare(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.env_clear().envs(self.env.iter().cloned());
        command.process_group(0);
        command
    }

    async fn command(&self) -> Command {
        let mut command = self.bare();
        command.args(self.flags.get_or_init(|| self.choose_flags()).await);
        command
    }

    async fn choose_flags(&self) -> Vec<String> {
        let mut context = self.context.clone();
        if context.is_none() {
            // Inside a cluster there is no context, and `kubectl` needs none.
            let mut asking = self.bare();
            asking.args(["config", "current-context"]);
            let current = run(asking, "").await.ok();
            context = current.map(|name| String::from_utf8_lossy(&name).trim().to_owned());
        }
        let context = context.map(|name| format!("--context={name}"));
        let namespace = self
            .namespace
            .iter()
            .map(|name| format!("--namespace={name}"));
        context.into_iter().chain(namespace).collect()
    }

    async fn call(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>, Error> {
        let mut command = self.command().await;
        command.args(arguments);
        run(command, input).await
    }

    async fn list(&self, kind: &str, selector: &str) -> Result<Vec<Value>, Error> {
        let listing = self
            .call(&["get", kind, selector, "--output=json"], "")
            .await?;
        match serde_json::from_slice::<Value>(&listing).map(|mut list| list["items"].take()) {
            Ok(Value::Array(items)) => Ok(items),
            _ => Err(Error::Unexpected),
        }
    }

    async fn delete_job(&self, name: &str) {
        let arguments = ["delete", "job", name, "--wait=false", "--ignore-not-found"];
        self.call(&arguments, "").await.log_error("delete a Job");
    }
}

async fn run(mut command: Command, input: &str) -> Result<Vec<u8>, Error> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().map_err(Error::local("kubectl"))?;
    let running = async {
        if let Some(mut stdin) = child.stdin.take() {
            // If it has ended without reading, its own words say why.
            stdin.write_all(input.as_bytes()).await.ok();
        }
        child.wait_with_output().await
    };
    let Ok(output) = tokio::time::timeout(LONGEST_CALL, running).await else {
        return Err(cluster_says("nothing for a minute"));
    };
    let output = output?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    // The lines before its verdict are a log of retries.
    let said = String::from_utf8_lossy(&output.stderr);
    let lines = said.lines().filter(|line| !status::is_log_line(line));
    Err(cluster_says(&lines.collect::<Vec<_>>().join(" ")))
}

fn cluster_says(words: &str) -> Error {
    Error::Cluster(one_line(words.trim().trim_end_matches('.'), MESSAGE_CHARS))
}
