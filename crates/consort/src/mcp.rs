//! Running, checking and signing in to MCP servers.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use consort_common::{lock, text::count};
use consort_config::DeclaredServer;
use consort_engine::{ToolOutput, ToolResult};
use consort_mcp::{Hub, Login, Server, Servers, Status};
use consort_tools::LocalWorkspace;
use futures_util::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::runtime::Handle;

use crate::{Client, Error, client::Setup};

/// A shared MCP server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct McpServer {
    /// The name that prefixes its tools.
    pub name: String,
    /// Its command line or URL, as written.
    pub target: String,
    /// The file that declares it; empty for a server given in the options.
    pub path: PathBuf,
    /// How it is doing, for people.
    pub state: String,
}

/// A login that waits for the user's browser.
pub struct McpLogin {
    name: String,
    login: Login,
    hub: Hub,
}

impl McpLogin {
    /// The page for the user to open.
    pub fn url(&self) -> &str {
        self.login.url()
    }

    /// Waits for the browser to come back, and saves the tokens.
    pub async fn finish(self) -> Result<(), Error> {
        let outcome = self.login.finish().await;
        self.hub.shutdown().await;
        outcome.map_err(|failure| Error::failed(failure.explain(&self.name)))
    }
}

impl Client {
    /// The shared servers, as the open conversation knows them. It waits for none.
    pub fn mcp_servers(&self) -> Vec<McpServer> {
        let hub = lock(&self.0.services.last_hub).upgrade();
        self.describe_servers(|server| match &hub {
            Some(hub) if Handle::try_current().is_ok() => {
                match hub.status(std::slice::from_ref(server)).now_or_never() {
                    Some(statuses) => describe(&statuses[0]),
                    None => "starting".to_owned(),
                }
            }
            _ => "not started".to_owned(),
        })
    }

    /// Starts the shared servers that are in force, reports on each, and ends them.
    pub async fn check_mcp_servers(&self) -> Vec<McpServer> {
        let hub = self.0.new_hub();
        let statuses = hub.status(&self.config().shared_servers()).await;
        hub.shutdown().await;
        self.describe_servers(|server| {
            let status = statuses.iter().find(|status| status.name == server.name());
            status.map(describe).unwrap_or_default()
        })
    }

    /// Begins an OAuth login to a shared server, or to an agent's own.
    pub async fn begin_mcp_login(&self, name: &str) -> Result<McpLogin, Error> {
        let server = self.config().server(name)?;
        let hub = self.0.new_hub();
        let login = hub
            .login(&server)
            .await
            .map_err(|failure| Error::failed(failure.explain(name)))?;
        Ok(McpLogin {
            name: name.to_owned(),
            login,
            hub,
        })
    }

    /// Forgets a server's tokens. Returns whether it had any.
    pub async fn mcp_logout(&self, name: &str) -> Result<bool, Error> {
        let server = self.config().server(name)?;
        self.0
            .new_hub()
            .logout(&server)
            .await
            .map_err(|failure| Error::failed(failure.explain(name)))
    }

    /// `state_of` is asked only about servers that may start.
    fn describe_servers(&self, state_of: impl Fn(&Server) -> String) -> Vec<McpServer> {
        let row = |declared: &DeclaredServer, state: String| McpServer {
            name: declared.server.name().to_owned(),
            target: declared.server.target(),
            path: declared.path.clone(),
            state,
        };
        let catalog = self.config().catalog();
        let mut rows = Vec::new();
        for declared in catalog.servers.values() {
            if declared.server.is_disabled() {
                rows.push(row(declared, "disabled".to_owned()));
            } else {
                rows.push(row(declared, state_of(&declared.server)));
            }
        }
        for declared in &catalog.held_back.servers {
            rows.push(row(declared, "held back".to_owned()));
        }
        rows
    }
}

impl Setup {
    fn new_hub(&self) -> Hub {
        let variables = self.config.on_disk.env.iter();
        Hub::new(consort_mcp::Settings {
            child_env: self.services.command_env.iter().cloned().collect(),
            variables: variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            root: self.config.root().to_owned(),
            token_dir: self.config.folders().config.join("mcp-tokens"),
            waits: consort_mcp::Waits::default(),
        })
    }
}

/// Answers what one conversation's servers ask about the client.
pub(crate) struct ServerHost {
    pub setup: Arc<Setup>,
    pub workspace: Arc<LocalWorkspace>,
}

#[async_trait]
impl consort_mcp::Host for ServerHost {
    fn shared_servers(&self) -> Vec<Server> {
        self.setup.config.shared_servers()
    }

    fn takes_every_server(&self, agent: &str) -> bool {
        self.setup.config.catalog().is_generalist(agent) || agent == crate::agents::COORDINATOR
    }

    fn disallowed_tools(&self, agent: &str) -> &[String] {
        match self.setup.config.catalog().agents.get(agent) {
            Some(custom) => &custom.barred,
            None => &[],
        }
    }

    fn open_hub(&self) -> Arc<Hub> {
        let hub = Arc::new(self.setup.new_hub());
        *lock(&self.setup.services.last_hub) = Arc::downgrade(&hub);
        hub
    }

    async fn undoable(&self, call: BoxFuture<'static, ToolResult>) -> ToolResult {
        self.workspace.undoable(call).await
    }
}

pub(crate) struct ServersForHooks(pub Arc<Servers>);

#[async_trait]
impl consort_hooks::ToolServers for ServersForHooks {
    async fn call(
        &self,
        server: &str,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<ToolOutput, Error> {
        let called = self.0.call(server, tool, arguments).await;
        called.map_err(|failure| Error::failed(failure.explain(server)))
    }
}

fn describe(status: &Status) -> String {
    match &status.tools {
        Ok(tools) => format!("ready, {}", count(tools.len(), "tool")),
        Err(failure) => format!("failed: {failure}"),
    }
}
