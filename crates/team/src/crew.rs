//! Who is at work in this process.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use consort_engine::{Context, ToolOutput};
use consort_protocol::{AgentId, Event, Phase};
use tokio_util::sync::CancellationToken;

use crate::{Team, job::Outcome, lock};

/// A background call that the engine refuses to run again never shows up.
const TIME_TO_RESUME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Crew {
    at_work: HashMap<AgentId, Member>,
    /// The latest result of each worker that this process has run.
    results: HashMap<AgentId, Outcome>,
    /// The workers and teams whose background calls this process has taken up.
    detached: HashSet<String>,
    phase: Option<Phase>,
}

/// A worker or teammate whose work is not over, though it may be between runs.
#[derive(Clone)]
pub(crate) struct Member {
    pub phase: Phase,
    pub is_teammate: bool,
    /// False while its place is being made ready.
    pub has_run: bool,
    /// Fires when it is told to stop.
    pub dismissed: CancellationToken,
    /// Set before that.
    pub why_dismissed: Option<String>,
}

/// Keeps a member listed as at work.
pub(crate) struct Shift<'a> {
    team: &'a Team,
    pub id: AgentId,
    pub dismissed: CancellationToken,
}

/// The note that is true while a worker or team works in the background.
pub(crate) fn background_key(name: &str) -> String {
    format!("background:{name}")
}

impl Team {
    pub(crate) fn update_crew(&self, event: &Event) {
        match event {
            Event::Start { .. } => {
                let mut crew = lock(&self.crew);
                crew.phase = None;
                crew.detached.clear();
            }
            Event::SubagentStart { agent_id, .. } => {
                lock(&self.crew)
                    .at_work
                    .get_mut(agent_id)
                    .into_iter()
                    .for_each(|member| member.has_run = true);
                self.board.pulse.send_replace(());
            }
            _ => {}
        }
    }

    /// Lets the call of a worker or team go on in the background.
    pub(crate) async fn detach(&self, id: &AgentId, mut output: ToolOutput, context: &Context) {
        lock(&self.crew).detached.insert(id.to_string());
        self.board.pulse.send_replace(());
        output
            .effects
            .facts
            .scratch
            .insert(background_key(id.as_str()), true.into());
        context.detach(output).await;
    }

    /// On resume, a call about a background worker or teammate may start before the call that runs it.
    pub(crate) async fn await_resumed(&self, id: &AgentId, context: &Context) {
        for name in [id.as_str()]
            .into_iter()
            .chain(id.as_str().split_once('@').map(|(_, team)| team))
        {
            if context
                .scratch(&background_key(name))
                .is_some_and(|note| *note == true)
            {
                let resumed = self.wait_until(context, || lock(&self.crew).detached.contains(name));
                let _ = tokio::time::timeout(TIME_TO_RESUME, resumed).await;
            }
        }
    }

    pub(crate) fn start_shift(
        &self,
        id: &AgentId,
        phase: Phase,
        is_teammate: bool,
        context: &Context,
    ) -> Result<Shift<'_>, String> {
        let mut crew = lock(&self.crew);
        if crew.at_work.contains_key(id) {
            return Err(format!("`{id}` is already at work."));
        }
        let dismissed = CancellationToken::new();
        crew.at_work.insert(
            id.clone(),
            Member {
                phase,
                is_teammate,
                has_run: false,
                dismissed: dismissed.clone(),
                why_dismissed: None,
            },
        );
        drop(crew);
        self.enter(phase, context);
        Ok(Shift {
            team: self,
            id: id.clone(),
            dismissed,
        })
    }

    pub(crate) fn member(&self, id: &AgentId) -> Option<Member> {
        lock(&self.crew).at_work.get(id).cloned()
    }

    pub(crate) fn members(&self) -> Vec<AgentId> {
        let mut ids: Vec<_> = lock(&self.crew).at_work.keys().cloned().collect();
        ids.sort();
        ids
    }

    pub(crate) fn has_teammates(&self) -> bool {
        let crew = lock(&self.crew);
        crew.at_work.values().any(|member| member.is_teammate)
    }

    pub(crate) fn result_of(&self, id: &AgentId) -> Option<Outcome> {
        lock(&self.crew).results.get(id).cloned()
    }

    /// Waits until `ready` holds. It is tried whenever the board or the crew changes. False if the call should give up.
    pub(crate) async fn wait_until(&self, context: &Context, ready: impl Fn() -> bool) -> bool {
        let mut pulse = self.board.pulse.subscribe();
        context
            .wait(async { while !ready() && pulse.changed().await.is_ok() {} })
            .await
            .is_some()
    }

    /// Stops a member, whether it is running, idle or waiting to be merged.
    pub(crate) fn dismiss(&self, id: &AgentId, reason: &str, context: &Context) -> bool {
        let mut crew = lock(&self.crew);
        let Some(member) = crew.at_work.get_mut(id) else {
            return false;
        };
        member.why_dismissed = Some(reason.to_owned());
        member.dismissed.cancel();
        drop(crew);
        let _ = context.cancel(id, reason);
        self.board.pulse.send_replace(());
        true
    }

    fn enter(&self, phase: Phase, context: &Context) {
        if lock(&self.crew).phase.replace(phase) != Some(phase) {
            context.emit(Event::Phase { phase });
        }
    }
}

impl Shift<'_> {
    /// When the last researcher reports, the coordinator has the findings to read.
    pub fn end(self, result: Option<&Outcome>, context: &Context) {
        let mut crew = lock(&self.team.crew);
        crew.results
            .extend(result.map(|result| (self.id.clone(), result.clone())));
        let was_research = crew
            .at_work
            .remove(&self.id)
            .is_some_and(|member| member.phase == Phase::Research);
        if was_research && crew.at_work.is_empty() {
            drop(crew);
            self.team.enter(Phase::Synthesis, context);
        }
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        lock(&self.team.crew).at_work.remove(&self.id);
        self.team.board.pulse.send_replace(());
    }
}
