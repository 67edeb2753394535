//! Tells an agent which errors its edits brought in.
//!
//! The text of a file is kept from before an agent's edit until the agent has been told the outcome. A check starts
//! after the last edit of a reply, and its report joins the result of the last call that may change files. So what is
//! broken only between two calls is never reported.

mod servers;
mod site;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use consort_common::{LogError, lock, text::one_line};
use consort_diagnostics::{Error, Findings, Installation, Originals, RunningCheck, report};
use consort_engine::{Context, Extension, Stopping, ToolError, ToolOutput};
use consort_protocol::{AgentId, CallDescription, Event, FileChange, Finish, ToolKind};
use serde_json::Value;
use servers::Servers;
use site::ServerSite;
use tokio::{task::spawn_blocking, time::Instant};

use crate::Host;

/// How many edited files of one language are kept for an agent. A script can edit thousands.
const MAX_FILES: usize = 100;
const NOTICE_WIDTH: usize = 300;

/// Adds the new errors that language servers find to the results of calls.
pub struct Diagnostics {
    servers: Servers,
    patience: Duration,
    is_recorded: bool,
    unreported: Mutex<HashMap<AgentId, Unreported>>,
}

/// An agent's edits, for each server that handles some.
type Unreported = Arc<tokio::sync::Mutex<Vec<Edits>>>;

struct Edits {
    installation: Arc<Installation>,
    originals: Originals,
    check: Option<RunningCheck>,
}

impl Diagnostics {
    /// For a conversation whose lead works in `home`. It looks for no server until a file is edited.
    pub fn new(host: Arc<dyn Host>, home: &Path, is_recorded: bool) -> Self {
        let seconds = host.config().settings.diagnostics.wait_seconds();
        Self {
            servers: Servers::new(host, home),
            patience: Duration::from_secs(seconds.into()),
            is_recorded,
            unreported: Mutex::default(),
        }
    }

    fn unreported(&self, context: &Context) -> Option<Unreported> {
        lock(&self.unreported).get(context.agent_id()).cloned()
    }

    async fn keep_original(&self, typed: &str, context: &Context) -> Option<()> {
        let installation = self.servers.installation_for(Path::new(typed))?;
        let site = ServerSite::of(context)?;
        let typed = typed.to_owned();
        let reading = spawn_blocking(move || site.original(&typed)).await;
        let (path, text) = reading.log_error("read a file before an edit")??;

        let agent = context.agent_id().clone();
        let unreported = lock(&self.unreported).entry(agent).or_default().clone();
        let mut all = unreported.lock().await;
        let is_its = |edits: &Edits| Arc::ptr_eq(&edits.installation, &installation);
        if !all.iter().any(is_its) {
            all.push(Edits {
                installation: installation.clone(),
                originals: Originals::new(),
                check: None,
            });
        }
        let edits = all.iter_mut().find(|edits| is_its(edits))?;
        edits.check = None;
        if edits.originals.len() < MAX_FILES {
            edits.originals.entry(path).or_insert(text);
        }
        Some(())
    }

    /// Starts a check unless one runs, the files are as they were, or every server for workers is taken.
    async fn start(&self, edits: &mut Edits, context: &Context) -> Option<()> {
        if edits.check.is_some() {
            return None;
        }
        let site = ServerSite::of(context)?;
        let originals = edits.originals.clone();
        let comparing = site.clone();
        let changed = spawn_blocking(move || comparing.only_changed(originals)).await;
        edits.originals = changed.log_error("compare edited files")?;
        if edits.originals.is_empty() {
            return None;
        }
        let server = self
            .servers
            .get(&edits.installation, site, context.agent_id())?;
        edits.check = Some(server.check(edits.originals.clone()));
        Some(())
    }

    /// The report on the checks that end in time. Without a `deadline`, each check has its own.
    async fn collect(
        &self,
        all: &mut Vec<Edits>,
        deadline: Option<Instant>,
        context: &Context,
    ) -> Option<String> {
        let mut findings = Vec::new();
        for edits in all.iter_mut() {
            findings.extend(self.finish(edits, deadline, context).await);
        }
        all.retain(|edits| !edits.originals.is_empty());
        if findings.iter().all(|it| it.errors.is_empty()) {
            return None;
        }
        let root = context.site().environment.root();
        report(&findings, root, &context.redactor())
    }

    /// A check that failed, or whose errors a command or an undo may have mended since, is made once more.
    async fn finish(
        &self,
        edits: &mut Edits,
        deadline: Option<Instant>,
        context: &Context,
    ) -> Option<Findings> {
        for _ in 0..2 {
            let check = edits.check.as_mut()?;
            let deadline = deadline.unwrap_or_else(|| check.deadline(self.patience));
            let outcome = check.outcome_by(deadline).await?;
            let server = edits.check.take()?.server().clone();
            match outcome {
                Ok(findings) => {
                    if findings.errors.is_empty() || server.is_current(&findings).await {
                        edits.originals.clear();
                        return Some(findings);
                    }
                }
                Err(Error::NotPermitted | Error::Retired) => edits.originals.clear(),
                Err(error) if server.is_retired() => {
                    edits.originals.clear();
                    self.give_up(&edits.installation, &error, context);
                }
                Err(_) => tracing::warn!(
                    server = edits.installation.definition.name,
                    "a language server failed, and is started again"
                ),
            }
            self.start(edits, context).await;
        }
        None
    }

    fn give_up(&self, installation: &Installation, error: &Error, context: &Context) {
        let name = &installation.definition.name;
        self.servers.give_up(name);
        let cause = one_line(&context.redactor().redact(&error.to_string()), NOTICE_WIDTH);
        context.notice(&format!(
            "Edits are no longer checked by the language server `{name}`, which {cause}"
        ));
    }
}

#[async_trait]
impl Extension for Diagnostics {
    async fn before_tool(&self, _: &str, _: &Value, context: &Context) -> Result<(), ToolError> {
        for edit in context
            .description()
            .map_or(&[][..], CallDescription::edits)
        {
            self.keep_original(&edit.path, context).await;
            if let FileChange::Update {
                move_to: Some(path),
                ..
            } = &edit.change
            {
                self.keep_original(path, context).await;
            }
        }
        Ok(())
    }

    async fn after_tool(&self, _: &str, _: &Value, output: &mut ToolOutput, context: &Context) {
        let Some(unreported) = self.unreported(context) else {
            return;
        };
        let mut all = unreported.lock().await;
        if all.is_empty() {
            return;
        }
        let Some(later) = later_calls(context) else {
            return;
        };
        if later.contains(&ToolKind::Edit) {
            return;
        }
        for edits in all.iter_mut() {
            self.start(edits, context).await;
        }
        if !later.contains(&ToolKind::Command)
            && let Some(report) = self.collect(&mut all, None, context).await
        {
            output.text += &report;
        }
    }

    async fn before_stop(&self, stopping: Stopping<'_>) -> Option<String> {
        // A replay asks no server, and so could not take the further step.
        if self.is_recorded {
            return None;
        }
        let context = stopping.context;
        let unreported = self.unreported(context)?;
        let mut all = unreported.lock().await;
        for edits in all.iter_mut() {
            self.start(edits, context).await;
        }
        let deadline = Instant::now() + self.patience;
        let report = self.collect(&mut all, Some(deadline), context).await?;
        Some(format!(
            "Your edits brought in errors. Fix them, or say why they stay.{report}"
        ))
    }

    async fn after_turn(&self, _: &mut Finish) {
        // The user may edit those files before the next turn, and their errors are not the agent's.
        lock(&self.unreported).remove(&AgentId::root());
    }

    fn observe(&self, event: &Event) {
        if let Event::SubagentFinish { agent_id, .. } = event {
            lock(&self.unreported).remove(agent_id);
            self.servers.release(agent_id);
        }
    }

    async fn close(&self) {
        lock(&self.unreported).clear();
        self.servers.close().await;
    }
}

/// The kinds of the calls that follow this one in a model's reply. `None` if no model reads this call's result.
fn later_calls(context: &Context) -> Option<Vec<ToolKind>> {
    if !context.is_model_call() {
        return None;
    }
    let mut calls = context.history().last()?.calls();
    calls.find(|call| call.tool_call_id == context.call_id())?;
    let toolbox = &context.site().toolbox;
    let described = calls.map(|call| toolbox.describe(&call.tool_name, &call.input));
    Some(described.map(|call| call.kind).collect())
}
