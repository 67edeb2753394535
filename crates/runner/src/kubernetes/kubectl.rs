//! Calls of `kubectl`, which knows every cluster's way to sign in.

use std::{collections::BTreeSet, process::Stdio, sync::Mutex, time::Duration};

use consort_common::{LogError, lock, text::one_line};
use consort_settings::RunnerSettings;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, sync::OnceCell, time::Instant};

use super::{MESSAGE_CHARS, status};
use crate::{Error, Variables, config::given};

const LONGEST_CALL: Duration = Duration::from_secs(60);
const PAUSE_BETWEEN_LISTINGS: Duration = Duration::from_millis(400);

pub(super) struct Kubectl {
    env: Variables,
    context: Option<String>,
    namespace: Option<String>,
    /// The flags that name both. They are fixed at first use, since the user may switch contexts during a run.
    flags: OnceCell<Vec<String>>,
    /// The Jobs whose pods somebody is asking for.
    awaited: Mutex<BTreeSet<String>>,
    /// The latest. It is held while the next is made.
    listing: tokio::sync::Mutex<Option<Listing>>,
}

struct Listing {
    began: Instant,
    ended: Instant,
    /// A failure is kept as its words, since every caller gets it.
    pods: Result<Vec<Value>, String>,
}

struct Awaiting<'a> {
    kubectl: &'a Kubectl,
    job: &'a str,
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        lock(&self.kubectl.awaited).remove(self.job);
    }
}

impl Kubectl {
    pub fn new(table: &RunnerSettings, env: Variables) -> Self {
        Self {
            env,
            context: given(&table.context),
            namespace: given(&table.namespace),
            flags: OnceCell::new(),
            awaited: Mutex::default(),
            listing: tokio::sync::Mutex::default(),
        }
    }

    /// The pod of a Job, if it has one by now. Each call of `kubectl` takes a tenth of a second of a processor, so
    /// one call answers everybody who is asking.
    pub async fn pod_of(&self, job: &str) -> Result<Option<Value>, Error> {
        let asked = Instant::now();
        lock(&self.awaited).insert(job.to_owned());
        let _awaiting = Awaiting { kubectl: self, job };
        let mut latest = self.listing.lock().await;
        let listing = match latest.take() {
            Some(listing) if listing.began > asked => listing,
            earlier => {
                if let Some(earlier) = earlier {
                    tokio::time::sleep_until(earlier.ended + PAUSE_BETWEEN_LISTINGS).await;
                }
                self.list_awaited().await
            }
        };
        let pods = latest.insert(listing).pods.as_ref();
        let mut pods = pods.map_err(|words| Error::Kubectl(words.clone()))?.iter();
        Ok(pods
            .rfind(|pod| pod["metadata"]["labels"]["job-name"] == job)
            .cloned())
    }

    async fn list_awaited(&self) -> Listing {
        let began = Instant::now();
        let jobs = Vec::from_iter(lock(&self.awaited).iter().cloned());
        let selector = format!("--selector=job-name in ({})", jobs.join(","));
        let pods = match self.list("pods", &selector).await {
            Ok(pods) => Ok(pods),
            Err(Error::Cluster(words) | Error::Kubectl(words)) => Err(words),
            Err(error) => Err(error.to_string()),
        };
        Listing {
            began,
            ended: Instant::now(),
            pods,
        }
    }

    /// The time is counted from the Job's start.
    pub async fn set_deadline(&self, job: &str, time: Option<Duration>) -> Result<(), Error> {
        let seconds = time.map(|time| time.as_secs());
        let patch = json!({ "spec": { "activeDeadlineSeconds": seconds } }).to_string();
        let arguments = ["patch", "job", job, "--type=merge", "--patch", &patch];
        self.call(&arguments, "").await.map(drop)
    }

    fn bare(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.env_clear().envs(self.env.iter().cloned());
        command.process_group(0);
        command
    }

    pub async fn command(&self) -> Command {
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

    pub async fn call(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>, Error> {
        let mut command = self.command().await;
        command.args(arguments);
        run(command, input).await
    }

    pub async fn list(&self, kind: &str, selector: &str) -> Result<Vec<Value>, Error> {
        let listing = self
            .call(&["get", kind, selector, "--output=json"], "")
            .await?;
        match serde_json::from_slice::<Value>(&listing).map(|mut list| list["items"].take()) {
            Ok(Value::Array(items)) => Ok(items),
            _ => Err(Error::Unexpected),
        }
    }

    pub async fn delete_job(&self, name: &str) {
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
        return Err(Error::Kubectl("nothing for a minute".to_owned()));
    };
    let output = output?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    // The lines before its verdict are a log of retries.
    let said = String::from_utf8_lossy(&output.stderr);
    let lines = said.lines().filter(|line| !status::is_log_line(line));
    let words = lines.collect::<Vec<_>>().join(" ");
    if status::is_refusal(&words) {
        return Err(cluster_says(&words));
    }
    Err(Error::Kubectl(tidy(&words)))
}

pub(super) fn cluster_says(words: &str) -> Error {
    Error::Cluster(tidy(words))
}

fn tidy(words: &str) -> String {
    one_line(words.trim().trim_end_matches('.'), MESSAGE_CHARS)
}
