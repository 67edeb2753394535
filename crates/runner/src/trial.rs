//! Trying a runner from end to end, on a sample that holds nothing of the user's.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use consort_common::lock;
use consort_exec::Status;
use consort_worktree::{Git, Worktrees};
use tokio_util::sync::CancellationToken;

use crate::{Caller, Command, CopySettings, Error, Files, Role, Runner, Variables, blocking};

/// Waiting for room is no failure of a run, but somebody is watching a trial.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const SCRIPT: &str = "cp sent.txt returned.txt && uname -sm";

/// What a runner that works has shown.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Its system and processor.
    pub platform: String,
    /// How long it took to get a pod with the files.
    pub start: Duration,
    /// How long a command took there, with its change brought back.
    pub command: Duration,
}

#[derive(Default)]
struct Watcher {
    stop: CancellationToken,
    waiting: Mutex<Option<(Instant, String)>>,
}

impl Caller for Watcher {
    fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    fn waiting(&self, reason: Option<&str>) {
        let mut waiting = lock(&self.waiting);
        let since = waiting.take().map_or_else(Instant::now, |(since, _)| since);
        *waiting = reason.map(|reason| (since, reason.to_owned()));
    }
}

impl Watcher {
    /// Returns the reason for a wait that has lasted too long.
    async fn out_of_patience(&self) -> String {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some((since, reason)) = &*lock(&self.waiting)
                && since.elapsed() > LONGEST_WAIT
            {
                return reason.clone();
            }
        }
    }
}

impl Runner {
    /// Starts a pod, sends it a file, runs a command there and brings its change back.
    pub async fn try_out(&self) -> Result<Trial, Error> {
        let folder = tempfile::tempdir()?;
        let base = folder.path().to_owned();
        let env = self.pool.config.env.clone();
        let trees = blocking(move || sample(&base, env)).await?;
        let returned = trees.top().join("returned.txt");
        let copy = self.copy(CopySettings::new(trees, Files::Project, Role::Single));

        let watcher = Watcher::default();
        let began = Instant::now();
        let lease = tokio::select! {
            lease = copy.lease(&watcher) => lease?,
            reason = watcher.out_of_patience() => return Err(Error::Cluster(reason)),
        };
        let start = began.elapsed();
        let outcome = lease.run(Command::new(SCRIPT), &watcher).await?.outcome;
        if outcome.status != Status::Exited(0) {
            let said = outcome.stderr.trim();
            return Err(Error::Refused(format!("`{SCRIPT}` failed: {said}")));
        }
        lease.collect(|_| false).await?;
        if !fs::read_to_string(returned).is_ok_and(|text| text == SCRIPT) {
            return Err(Error::Refused(
                "a changed file did not come back".to_owned(),
            ));
        }
        Ok(Trial {
            platform: consort_common::text::one_line(outcome.stdout.trim(), 60),
            start,
            command: began.elapsed() - start,
        })
    }
}

fn sample(folder: &Path, env: Variables) -> Result<Worktrees, Error> {
    let root = folder.join("sample");
    fs::create_dir(&root)?;
    fs::write(root.join("sent.txt"), SCRIPT)?;
    Git::new(&env, &root).run(&["init", "--quiet", "--template="])?;
    let settings = consort_worktree::Settings {
        root,
        dir: folder.join("trees"),
        env,
        hidden: Arc::new(|_| false),
    };
    let trees = Worktrees::open(settings)?;
    trees.ok_or_else(|| std::io::Error::other("git made no repository").into())
}
