//! One run, from its request to its outcome.

use std::{sync::Arc, time::Duration};

use consort::{
    Client, Control, Error, Event, Extension, Options, Session, Turn, TurnRequest, TurnStatus,
    protocol::{AgentId, AgentOutput, ChangeReport, CheckReport, Command, Part, Prompt, Usage},
};
use tokio::{
    sync::{SetOnce, mpsc::UnboundedReceiver},
    time::{MissedTickBehavior, interval},
};

use super::{
    caller::Caller,
    filter::Filter,
    history, off_thread, setup,
    steering::Steering,
    wire::{self, AgentFacts, CostMode, Outcome, Prefix, RunRequest, SnapshotUpdate},
};
use crate::{clients::Clients, rpc::Fault};

pub const CANCEL: Command = Command::Cancel { agent_id: None };
/// A snapshot holds the whole history, so one for each step would cost the square of a run's length.
const BETWEEN_SNAPSHOTS: Duration = Duration::from_secs(1);

/// A fault means that the options or the configuration were refused. Anything later is an outcome.
pub async fn run(
    clients: Arc<Clients>,
    caller: Arc<Caller>,
    mut base: Options,
    mut request: RunRequest,
    mut commands: UnboundedReceiver<Command>,
) -> Result<Outcome, Fault> {
    let control = Arc::new(SetOnce::new());
    if request.filters_files {
        let filter = Filter(caller.clone());
        base.deny
            .extend(filter.rules(request.place.cwd.clone()).await?);
        base.extensions.push(Arc::new(filter));
    }
    let steering = request.steers.then(|| Steering {
        caller: caller.clone(),
        control: control.clone(),
    });
    base.extensions
        .extend(steering.map(|steering| Arc::new(steering) as Arc<dyn Extension>));

    let asking = caller.clone();
    let (mut prepared, mut request) = off_thread(move || {
        Ok((
            setup::prepare(&clients, &asking, base, &mut request)?,
            request,
        ))
    })
    .await?;
    let (client, warnings) = (&prepared.client, std::mem::take(&mut prepared.warnings));
    let earlier = history::with_results(
        request.previous_run.take(),
        std::mem::take(&mut request.extra_tool_results),
    )?;
    let session = match &earlier {
        Some(state) => client.continue_from(state).await?,
        None => client.session().await?,
    };
    request.content = match request
        .content
        .into_iter()
        .map(|part| vetted(&session, part))
        .collect()
    {
        Ok(content) => content,
        Err(error) => {
            session.close().await;
            return Err(Fault::invalid(format!("Invalid `content`: {error}")));
        }
    };
    let ending = (TurnStatus::Interrupted, AgentOutput::error("Interrupted."));
    let mut run = Run {
        caller,
        session,
        warnings,
        ending,
        usage: Usage::default(),
        changes: Vec::new(),
        checks: None,
    };
    run.take_turn(request, &mut commands, &control).await;
    let outcome = run.outcome().await;
    run.session.close().await;
    outcome
}

/// A picture that providers refuse would stay in the history, and fail every run that continues this one.
fn vetted(session: &Session, part: Part) -> Result<Part, Error> {
    let Part::Image { image, .. } = &part else {
        return Ok(part);
    };
    let in_url = image
        .strip_prefix("data:")
        .and_then(|url| url.split_once(";base64,"));
    session.attach_bytes("the picture", None, in_url.map_or(image, |(_, data)| data))
}

struct Run {
    caller: Arc<Caller>,
    session: Session,
    /// Sent after the first event, which callers expect to be `start`.
    warnings: Vec<String>,
    /// Until the turn has ended, that of an interrupted one.
    ending: (TurnStatus, AgentOutput),
    usage: Usage,
    changes: Vec<ChangeReport>,
    checks: Option<Vec<CheckReport>>,
}

impl Run {
    async fn take_turn(
        &mut self,
        request: RunRequest,
        commands: &mut UnboundedReceiver<Command>,
        control: &SetOnce<Control>,
    ) {
        // Before there is a turn, a cancellation is the only command that means anything.
        if std::iter::from_fn(|| commands.try_recv().ok()).any(|command| command == CANCEL) {
            return;
        }
        let wants_snapshots = request.wants_snapshots;
        let started = async {
            self.session
                .start(turn_of(self.session.client(), request)?)
                .await
        };
        match started.await {
            Ok(turn) => {
                let _ = control.set(turn.control());
                self.follow(turn, commands, wants_snapshots).await;
            }
            Err(error) => {
                self.caller.report(error.to_string());
                self.ending = (TurnStatus::Failed, AgentOutput::error(error.to_string()));
            }
        }
    }

    async fn follow(
        &mut self,
        mut turn: Turn,
        commands: &mut UnboundedReceiver<Command>,
        wants_snapshots: bool,
    ) {
        let (control, mut snapshots, mut changed) =
            (turn.control(), interval(BETWEEN_SNAPSHOTS), false);
        snapshots.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                event = turn.next() => {
                    let Some(event) = event else { return };
                    changed |= matches!(event, Event::Start { .. } | Event::Usage { .. } | Event::ToolResult { .. });
                    self.pass_on(event);
                }
                Some(command) = commands.recv() => control.send(command),
                _ = snapshots.tick(), if wants_snapshots && changed => {
                    changed = false;
                    match self.outcome().await {
                        Ok(outcome) => self.caller.tell(wire::SNAPSHOT, SnapshotUpdate { outcome }),
                        Err(fault) => self.caller.report(format!("A snapshot could not be taken: {fault}")),
                    }
                }
            }
        }
    }

    fn pass_on(&mut self, event: Event) {
        match &event {
            Event::Usage { total, .. } => self.usage = *total,
            Event::Finish(finish) => {
                self.ending = (finish.status, finish.output.clone());
                self.usage = finish.usage;
                self.changes.clone_from(&finish.changes);
                self.checks.clone_from(&finish.checks);
            }
            _ => {}
        }
        self.caller.emit(event);
        self.warnings
            .drain(..)
            .for_each(|message| self.caller.emit(Event::Notice { message }));
    }

    async fn outcome(&self) -> Result<Outcome, Fault> {
        let (status, output) = self.ending.clone();
        let (state, root) = (self.session.state().await?, self.session.last_run().await?);
        let steps_remaining = self
            .session
            .client()
            .step_limit()
            .saturating_sub(root.steps);
        let prefix = Prefix::new(&root.system_prompt, &root.tools);
        let agent_state = AgentFacts {
            agent_id: AgentId::root(),
            run_id: AgentId::root(),
            parent_id: None,
            output: root.output,
            context_token_count: root.context_tokens,
        };
        Ok(Outcome {
            output,
            status,
            usage: self.usage,
            changes: self.changes.clone(),
            checks: self.checks.clone(),
            state,
            agent_state,
            prefix,
            steps_remaining,
        })
    }
}

fn turn_of(client: &Client, request: RunRequest) -> Result<TurnRequest, Error> {
    let RunRequest {
        agent,
        cost_mode,
        prompt,
        params,
        content,
        attended,
        ..
    } = request;
    let lead = match cost_mode.filter(|_| agent.as_deref().is_none_or(|agent| agent == "base")) {
        Some(CostMode::Free | CostMode::Lite) => Some("base-fast"),
        Some(CostMode::Max) => Some("base-max"),
        Some(CostMode::Ask) => Some("base-plan"),
        Some(CostMode::Normal | CostMode::Experimental) | None => None,
    };
    let agent = lead.map(str::to_owned).or(agent);
    agent
        .iter()
        .try_for_each(|agent| client.check_agent(agent))?;
    let text = client.expand(&prompt).unwrap_or(prompt);
    Ok(TurnRequest {
        prompt: Some(Prompt {
            text,
            params,
            content,
        }),
        agent,
        attended,
    })
}
