//! Starting children from a tool call, running them, and reporting how they ended.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use consort_protocol::{AgentId, AgentOutput, AgentStatus, Event, Message, OutputMode, Prompt};
use futures_util::future::{BoxFuture, join_all};
use serde_json::{Map, Value};

use crate::{
    AgentSpec, Context, History, PRUNER, Setup, Site, SpawnError, ToolError,
    agent::{Agent, NewRun},
    limits, prompts,
    record::{CallNote, RunEnd, RunRef, SpawnedChild},
    store::{BlobId, LoadedRun},
};

/// Work for one child.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// Who does it.
    pub target: Target,
    /// The request.
    pub prompt: String,
    /// Structured input; `null` for none.
    pub params: Value,
    /// Whether the child takes over its parent's history and system prompt, whatever its definition says.
    pub inline: bool,
}

impl Assignment {
    /// A prompt with no params, for a child with a history of its own.
    pub fn new(target: Target, prompt: impl Into<String>) -> Self {
        Self {
            target,
            prompt: prompt.into(),
            params: Value::Null,
            inline: false,
        }
    }
}

/// Who gets an [`Assignment`].
#[derive(Clone, Debug)]
pub enum Target {
    /// A new agent of this type, which the parent's definition must list.
    New(String),
    /// An earlier child of the same parent that was spawned as [`New`](Self::New), with its context intact.
    Earlier(AgentId),
    /// An agent that the tool chose, so that the parent's definition need not list it. If the parent has had a child
    /// with this id, that child goes on, as it was set up.
    Chosen {
        /// From [`Context::name_agent`], or a name that people chose.
        id: AgentId,
        /// Its definition's id.
        agent_type: String,
        /// How it differs from its definition.
        setup: Box<Setup>,
    },
}

/// How a child's run ended.
pub struct Report {
    /// The id by which it can be given more work.
    pub id: AgentId,
    /// Its definition's id.
    pub agent_type: String,
    /// Its name for people.
    pub name: String,
    /// Never [`AgentStatus::Suspended`].
    pub status: AgentStatus,
    /// What it gives back.
    pub output: AgentOutput,
    /// The messages of its run, if its mode is [`OutputMode::Transcript`].
    pub transcript: Option<Vec<Arc<Message>>>,
    /// The last thing that it said, for when it has no output.
    pub last_words: String,
    /// What its last calls said, if they failed. It may have reported success all the same.
    pub last_failure: Option<String>,
    /// The files that it and its descendants changed.
    pub changed: Vec<String>,
    /// For an inline child, its final history and the notes that go with it.
    pub legacy: Option<(History, Map<String, Value>)>,
}

impl Report {
    /// Whether the user stopped it, rather than a limit or a failure.
    pub fn was_stopped_by_user(&self) -> bool {
        self.status == AgentStatus::Cancelled && self.output.text() == prompts::STOPPED_BY_USER
    }
}

/// Children whose first records are in the journal, and that have not yet run.
pub struct Children<'a> {
    context: &'a Context,
    children: Vec<Child>,
}

struct Child {
    agent: Result<Agent, SpawnError>,
    is_inline: bool,
}

/// A [`Target`] that has been looked up.
struct ResolvedTarget {
    spec: Arc<AgentSpec>,
    /// `None` if the child needs a new id.
    id: Option<AgentId>,
    setup: Setup,
    earlier: Option<LoadedRun>,
    /// The inline pruner needs no permission, and counts toward no limit.
    is_pruner: bool,
    needs_permission: bool,
}

impl Children<'_> {
    /// Their ids, or why they could not start.
    pub fn ids(&self) -> Vec<Result<AgentId, SpawnError>> {
        let id_of = |child: &Child| match &child.agent {
            Ok(agent) => Ok(agent.id().clone()),
            Err(error) => Err(error.clone()),
        };
        self.children.iter().map(id_of).collect()
    }

    /// Runs them side by side, and returns their reports in order. A child that could not start has the reason in its
    /// place.
    pub async fn finish(self) -> Result<Vec<Result<Report, SpawnError>>, ToolError> {
        let parent = &self.context.scope;
        let _paused = parent.handle.pause_idle_timer();
        let is_only_child = self.children.len() == 1;
        let tasks = self.children.into_iter().map(|child| {
            let inline_prefix = child.is_inline.then_some(parent.prefix_id);
            let task = child
                .agent
                .map(|agent| tokio::spawn(run_child(agent, is_only_child, inline_prefix)));
            async { task?.await.map_err(|_| SpawnError::Panicked) }
        });
        let mut reports = Vec::new();
        for result in join_all(tasks).await {
            match result {
                Ok(Some(report)) => reports.push(Ok(report)),
                Ok(None) => return Err(ToolError::Stopped),
                Err(error) => reports.push(Err(error)),
            }
        }
        Ok(reports)
    }
}

impl Context {
    /// Begins children and runs them. A call that spawns more than once uses [`begin`](Self::begin).
    pub async fn spawn(
        &self,
        assignments: Vec<Assignment>,
    ) -> Result<Vec<Result<Report, SpawnError>>, ToolError> {
        self.begin("", assignments).await.finish().await
    }

    /// Begins children. If the call is run again after an interruption, the same key gives the same children, which
    /// go on from where they were.
    pub async fn begin(&self, key: &str, assignments: Vec<Assignment>) -> Children<'_> {
        let inline: Vec<bool> = assignments
            .iter()
            .map(|assignment| assignment.inline)
            .collect();
        let agents = match self.progress.children.get(key) {
            Some(spawned) => join_all(spawned.iter().map(|child| self.restore_child(child))).await,
            None => self.begin_children(key, assignments).await,
        };
        let children = agents
            .into_iter()
            .zip(inline)
            .map(|(agent, is_inline)| Child { agent, is_inline });
        Children {
            context: self,
            children: children.collect(),
        }
    }

    /// Whether [`begin`](Self::begin) had this key before the call was interrupted.
    pub fn has_begun(&self, key: &str) -> bool {
        self.progress.children.contains_key(key)
    }

    /// Lifts the default limit on agents to `count`, for work whose size the user gave. A limit that was set stays.
    pub fn expect_agents(&self, count: u32) {
        let expected = &self.scope.turn.children_expected;
        expected.fetch_max(count, Ordering::Relaxed);
    }

    /// An id that no agent of the conversation has.
    pub fn name_agent(&self, kind: &str) -> AgentId {
        let turn = &self.scope.turn;
        let fresh = turn.shared.new_agent_id(kind);
        match turn.recorder.get() {
            Some(recorder) => recorder.name_child(self.agent_id(), &self.call_id, kind, fresh),
            None => fresh,
        }
    }

    /// The type and set-up of an earlier child of this agent.
    pub async fn child(&self, id: &AgentId) -> Option<(String, Setup)> {
        let run = self.earlier_child(id).await.ok()??;
        Some((run.start.agent_type, run.start.setup))
    }

    async fn earlier_child(&self, id: &AgentId) -> Result<Option<LoadedRun>, SpawnError> {
        match self.scope.store().load(id, None).await? {
            Some(run) if run.start.parent.as_ref() != Some(self.agent_id()) => {
                Err(SpawnError::NotOwnChild(id.clone()))
            }
            run => Ok(run),
        }
    }

    async fn begin_children(
        &self,
        key: &str,
        assignments: Vec<Assignment>,
    ) -> Vec<Result<Agent, SpawnError>> {
        let mut agents = Vec::new();
        let mut spawned = Vec::new();
        for assignment in assignments {
            let agent = self.begin_child(assignment).await;
            spawned.push(match &agent {
                Ok(agent) => Ok(RunRef {
                    agent: agent.id().clone(),
                    run: agent.state.run,
                }),
                Err(error) => Err(error.to_string()),
            });
            agents.push(agent);
        }
        // This follows the children's own first records, so that it never names a run that the journal lacks.
        self.note(CallNote::Children(key.to_owned(), spawned));
        agents
    }

    async fn begin_child(&self, assignment: Assignment) -> Result<Agent, SpawnError> {
        let Assignment {
            target,
            prompt,
            params,
            inline,
        } = assignment;
        let turn = &self.scope.turn;
        let target = self.resolve(target, inline).await?;
        let definition = &target.spec.definition;

        let max_depth = turn.shared.limits.settings.depth();
        if !target.is_pruner && self.scope.handle.ancestors().count() >= max_depth {
            return Err(SpawnError::TooDeep(max_depth));
        }
        limits::check_request(definition, &prompt, &params)?;
        if target.needs_permission {
            self.permit_agent(&definition.id)
                .await
                .map_err(|error| match error {
                    ToolError::Failed(reason) => SpawnError::Refused(reason),
                    ToolError::Stopped => SpawnError::Interrupted,
                })?;
        }
        let site = self.site_for(&target.setup).await?;
        if let Some(id) = &target.id
            && turn.agents().running(id).is_some()
        {
            return Err(SpawnError::StillRunning(id.clone()));
        }
        if !target.is_pruner {
            turn.count_child()?;
        }

        let id = target.id.unwrap_or_else(|| self.name_agent(&definition.id));
        let handle = self.scope.handle.child(id);
        turn.agents().register(&handle, &definition.id);
        let prompt = Prompt {
            text: prompt,
            params,
            content: Vec::new(),
        };
        let run = NewRun {
            setup: target.setup,
            parent: Some(self),
            is_inline: inline,
            earlier: Agent::close_earlier_run(turn, &handle, target.earlier).await,
            ..NewRun::new(target.spec, site, prompt)
        };
        Ok(Agent::begin(turn, handle, run).await)
    }

    async fn resolve(&self, target: Target, is_inline: bool) -> Result<ResolvedTarget, SpawnError> {
        let roster = self.roster();
        let mut resolved = match target {
            Target::New(agent_type) => match roster.get(&agent_type) {
                Some(spec)
                    if is_inline
                        && spec.definition.id == PRUNER
                        && self.definition().id != PRUNER =>
                {
                    ResolvedTarget {
                        is_pruner: true,
                        needs_permission: false,
                        ..ResolvedTarget::new(spec.clone())
                    }
                }
                _ => ResolvedTarget::new(roster.child_of(self.definition(), &agent_type)?),
            },
            Target::Earlier(id) => {
                // A labelled child belongs to the tool that chose it.
                let earlier = self.earlier_child(&id).await?;
                let Some(run) = earlier.filter(|run| run.start.setup.label.is_null()) else {
                    return Err(SpawnError::NeverSpawned(id));
                };
                let spec = roster.child_of(self.definition(), &run.start.agent_type)?;
                ResolvedTarget {
                    id: Some(id),
                    earlier: Some(run),
                    ..ResolvedTarget::new(spec)
                }
            }
            Target::Chosen {
                id,
                agent_type,
                setup,
            } => {
                let earlier = self.earlier_child(&id).await?;
                ResolvedTarget {
                    id: Some(id),
                    setup: *setup,
                    needs_permission: earlier.is_none(),
                    earlier,
                    ..ResolvedTarget::new(roster.require(&agent_type)?.clone())
                }
            }
        };
        if let Some(run) = &resolved.earlier {
            resolved.setup.clone_from(&run.start.setup);
        }
        if resolved.setup.site.is_none() {
            resolved.setup.site.clone_from(&self.scope.site_name);
        }
        Ok(resolved)
    }

    async fn site_for(&self, setup: &Setup) -> Result<Arc<Site>, SpawnError> {
        if setup.site == self.scope.site_name {
            return Ok(self.site().clone());
        }
        Ok(self.scope.turn.shared.site(setup.site.as_deref()).await?)
    }

    async fn restore_child(&self, child: &SpawnedChild) -> Result<Agent, SpawnError> {
        let RunRef { agent: id, run } = match child {
            Ok(run) => run,
            Err(message) => return Err(SpawnError::FailedEarlier(message.clone())),
        };
        let turn = &self.scope.turn;
        let loaded = self.scope.store().load(id, Some(*run)).await;
        let loaded = loaded.inspect_err(|error| turn.journal_failed(error))?;
        let loaded = loaded.ok_or_else(|| SpawnError::Lost(id.clone()))?;

        let handle = self.scope.handle.child(id.clone());
        let agent_type = &loaded.start.agent_type;
        if self.roster().get(agent_type).is_none() {
            handle.cancel(format!("The agent `{agent_type}` is no longer defined."));
        }
        let spec = self.roster().get_or_placeholder(agent_type);
        Ok(Agent::restore(turn, handle, spec, loaded).await)
    }
}

impl ResolvedTarget {
    fn new(spec: Arc<AgentSpec>) -> Self {
        Self {
            spec,
            id: None,
            setup: Setup::default(),
            earlier: None,
            is_pruner: false,
            needs_permission: true,
        }
    }
}

/// Runs a child to its end. Returns `None` if the turn stopped first. `inline_prefix` is the prefix of an inline
/// child's parent. The future is boxed, because children spawn children.
fn run_child(
    mut child: Agent,
    is_only_child: bool,
    inline_prefix: Option<BlobId>,
) -> BoxFuture<'static, Option<Report>> {
    Box::pin(async move {
        if child.state.end.is_none() {
            run_with_events(&mut child, is_only_child).await;
        }
        child.scope.turn.agents().mark_stopped(child.id());
        report_of(child, inline_prefix)
    })
}

async fn run_with_events(child: &mut Agent, only_child: bool) {
    let began = Instant::now();
    let scope = child.scope.clone();
    let turn = &scope.turn;
    let id = &scope.handle.id;
    let definition = &scope.spec.definition;
    let start = child.state.start.clone();
    let parent_agent_id = start.parent.clone().unwrap_or_else(AgentId::root);

    turn.agents().register(&scope.handle, &definition.id);
    tracing::debug!(agent = %id, agent_type = definition.id, parent = %parent_agent_id, run = scope.run, "agent started");
    turn.emit(Event::SubagentStart {
        agent_id: id.clone(),
        agent_type: definition.id.clone(),
        display_name: definition.name().to_owned(),
        only_child,
        parent_agent_id: parent_agent_id.clone(),
        prompt: start.prompt.clone(),
        params: start.params.clone(),
    });

    let result = child.run().await;
    child.end(result).await;

    if let Some(RunEnd::Failed { message, .. } | RunEnd::Crashed(message)) = &child.state.end {
        turn.emit_error(id, message);
    }
    let status = child
        .state
        .end
        .as_ref()
        .map_or(AgentStatus::Suspended, status_of);
    let usage = turn.agents().usage_of(id);
    tracing::debug!(agent = %id, ?status, steps = child.state.steps, duration_ms = began.elapsed().as_millis(), "agent finished");
    turn.emit(Event::SubagentFinish {
        agent_id: id.clone(),
        agent_type: definition.id.clone(),
        display_name: definition.name().to_owned(),
        only_child,
        parent_agent_id,
        status,
        usage,
    });
}

/// Returns `None` if the child has not ended.
fn report_of(child: Agent, inline_prefix: Option<BlobId>) -> Option<Report> {
    let state = &child.state;
    let definition = &child.scope.spec.definition;
    let mut report = Report {
        id: child.id().clone(),
        agent_type: definition.id.clone(),
        name: definition.name().to_owned(),
        status: status_of(state.end.as_ref()?),
        output: child.output(),
        transcript: None,
        last_words: state.last_words(),
        last_failure: state.last_failure(),
        changed: state.changed_files.iter().cloned().collect(),
        legacy: None,
    };
    if definition.output_mode == OutputMode::Transcript {
        report.transcript = Some(state.transcript());
    }
    if let Some(parent_prefix) = inline_prefix {
        let mut history = History::clone(&state.history);
        if parent_prefix != state.prefix {
            history.unseal();
        }
        report.legacy = Some((history, state.notes.knowledge.clone()));
    }
    Some(report)
}

fn status_of(end: &RunEnd) -> AgentStatus {
    match end {
        RunEnd::Completed => AgentStatus::Completed,
        RunEnd::Cancelled(_) => AgentStatus::Cancelled,
        RunEnd::Failed { .. } | RunEnd::Crashed(_) => AgentStatus::Failed,
    }
}
