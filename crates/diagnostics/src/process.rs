//! A server's process. Dropping it kills the process and all that it started.

use std::{fs, sync::Arc, time::Duration};

use consort_exec::{Confinement, Environment, Invocation, Job, Shell, Status};

use crate::{Error, Installation, Launch, client::Client, connection::Connection, files::Snapshot};

/// How long to wait for the standard error of a server that has closed its output.
const EXIT_WAIT: Duration = Duration::from_millis(500);
const LAST_LINES: usize = 2;

pub(crate) struct Process {
    shell: Shell,
    job: Job,
    confinement: Confinement,
    pub client: Client,
    /// The files as the server knows them.
    pub snapshot: Arc<Snapshot>,
}

impl Process {
    pub async fn start(installation: &Installation, launch: Launch) -> Result<Self, Error> {
        let mut settings = launch.settings;
        let root = settings.project.clone();
        let cache = settings.cache.join("language-servers");
        fs::create_dir_all(&cache).map_err(Error::Start)?;
        installation.adapt(&mut settings.env, &root, &cache);
        let mut confinement = launch.confinement.clone();
        if let Confinement::Sandbox(sandbox) = &mut confinement {
            sandbox.also_writable.push(cache);
        }

        let shell = Shell::new(settings);
        let invocation = Invocation {
            command: format!("exec {}", installation.command_line()),
            cwd: root.clone(),
            owner: installation.definition.name.clone(),
            timeout: None,
            background: true,
            confinement,
            environment: Environment::Unattended,
        };
        let piped = shell.start_piped(invocation).await.map_err(Error::Start)?;
        let client = Client::new(
            Connection::new(piped.input, piped.output),
            installation.definition.clone(),
            &root,
            installation.options(&root),
        );
        Ok(Self {
            shell,
            job: piped.job,
            confinement: launch.confinement,
            client,
            snapshot: Arc::default(),
        })
    }

    /// Whether it still runs, in the sandbox that it would get now, and with the project set up as it is now.
    pub fn fits(&self, launch: &Launch, snapshot: &Snapshot) -> bool {
        self.job.status() == Status::Running
            && self.confinement == launch.confinement
            && snapshot.has_same_setup(&self.snapshot)
    }

    pub async fn last_words(&self) -> String {
        let exit = tokio::time::timeout(EXIT_WAIT, self.job.finished());
        exit.await.ok();
        self.job.last_lines(LAST_LINES).trim().to_owned()
    }

    /// The protocol's own way to end is skipped: a server has nothing to save, and may not be listening.
    pub async fn end(self) {
        drop(self.client);
        self.shell.shutdown().await;
    }
}
