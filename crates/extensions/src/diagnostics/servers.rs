//! The language servers of one conversation: which are installed, and which run where.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use consort_common::lock;
use consort_diagnostics::{
    Availability, Definition, Installation, Machine, Server, Site, definitions,
};
use consort_protocol::AgentId;
use tokio_util::task::TaskTracker;

use crate::Host;

pub(super) struct Servers {
    host: Arc<dyn Host>,
    /// Where the lead works. Servers there last as long as the conversation.
    home: PathBuf,
    known: OnceLock<Vec<Known>>,
    running: Mutex<Vec<Running>>,
    /// The names of the servers that kept failing.
    given_up: Mutex<HashSet<String>>,
    stopping: TaskTracker,
}

struct Known {
    definition: Definition,
    installation: OnceLock<Option<Arc<Installation>>>,
}

struct Running {
    root: PathBuf,
    name: String,
    server: Arc<Server>,
    /// The agents that have used it and have not ended.
    users: HashSet<AgentId>,
}

impl Servers {
    pub fn new(host: Arc<dyn Host>, home: &Path) -> Self {
        Self {
            host,
            home: home.to_owned(),
            known: OnceLock::new(),
            running: Mutex::default(),
            given_up: Mutex::default(),
            stopping: TaskTracker::new(),
        }
    }

    /// The server for a file. Each is looked for once.
    pub fn installation_for(&self, path: &Path) -> Option<Arc<Installation>> {
        for known in self.known.get_or_init(|| self.list()) {
            let definition = &known.definition;
            if definition.handles(path)
                && !lock(&self.given_up).contains(&definition.name)
                && let Some(found) = known.installation.get_or_init(|| self.locate(definition))
            {
                return Some(found.clone());
            }
        }
        None
    }

    fn list(&self) -> Vec<Known> {
        // Recorded replies cannot act on what a server says today.
        if self.host.is_replay() {
            return Vec::new();
        }
        let known = |definition| Known {
            definition,
            installation: OnceLock::new(),
        };
        let definitions = definitions(&self.host.config().settings.diagnostics);
        definitions.into_iter().map(known).collect()
    }

    fn locate(&self, definition: &Definition) -> Option<Arc<Installation>> {
        let config = self.host.config();
        let machine = Machine {
            root: config.root().to_owned(),
            added_folders: config.on_disk.added_folders.clone(),
            is_trusted: config.catalog().is_trusted(),
            env: self.host.command_env().to_vec(),
        };
        match definition.locate(&machine) {
            Availability::Ready(installation) => Some(installation.into()),
            availability => {
                tracing::debug!(
                    server = definition.name,
                    ?availability,
                    "no language server"
                );
                None
            }
        }
    }

    /// The server at a site. `None` for a worker's copy while as many as the settings allow run in others.
    pub fn get(
        &self,
        installation: &Arc<Installation>,
        site: Arc<dyn Site>,
        agent: &AgentId,
    ) -> Option<Arc<Server>> {
        let name = &installation.definition.name;
        let root = site.root().to_owned();
        let mut running = lock(&self.running);
        let mut candidates = running.iter_mut();
        if let Some(found) = candidates.find(|it| it.root == root && it.name == *name) {
            found.users.insert(agent.clone());
            return Some(found.server.clone());
        }
        let in_copies = running.iter().filter(|it| it.root != self.home).count();
        let limit = self.host.config().settings.diagnostics.worker_servers();
        if root != self.home && in_copies >= limit {
            return None;
        }
        let server = Arc::new(Server::new(installation.clone(), site));
        running.push(Running {
            root,
            name: name.clone(),
            server: server.clone(),
            users: HashSet::from([agent.clone()]),
        });
        Some(server)
    }

    pub fn give_up(&self, name: &str) {
        lock(&self.given_up).insert(name.to_owned());
    }

    /// An agent has ended. A server in a copy ends with its last user.
    pub fn release(&self, agent: &AgentId) {
        self.stop_where(|running| {
            running.users.remove(agent);
            running.users.is_empty() && running.root != self.home
        });
    }

    pub async fn close(&self) {
        self.stop_where(|_| true);
        self.stopping.close();
        self.stopping.wait().await;
    }

    fn stop_where(&self, should_stop: impl FnMut(&mut Running) -> bool) {
        for Running { server, .. } in lock(&self.running).extract_if(.., should_stop) {
            self.stopping.spawn(async move { server.stop().await });
        }
    }
}
