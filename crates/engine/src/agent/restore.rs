//! Rebuilds an agent from its records, to resume its run or to close it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Agent, AgentScope, RunError, program::RunningProgram, scope::tools_from_extensions};
use crate::{
    AgentSpec,
    handle::AgentHandle,
    on_demand::ExtensionTools,
    record::{Record, Timing},
    running_turn::RunningTurn,
    state::State,
    store::LoadedRun,
};

impl Agent {
    /// Restores a run as it was left. Its program is led through the recorded results to the same point.
    pub async fn restore(
        turn: &Arc<RunningTurn>,
        handle: Arc<AgentHandle>,
        spec: Arc<AgentSpec>,
        run: LoadedRun,
    ) -> Self {
        let shared = &turn.shared;
        let has_ended = run
            .records
            .iter()
            .any(|record| matches!(record, Record::Ended(_)));
        if handle.id.is_root() && !has_ended {
            shared.store.append_timing(&Timing::Resumed);
        }

        // A run that will only be closed needs no site, tools, budget or program.
        let mut site = shared.home.clone();
        if !has_ended && !handle.is_cancelled() {
            match shared.site(run.start.setup.site.as_deref()).await {
                Ok(own) => site = own,
                Err(error) => handle.cancel(error.to_string()),
            }
        }
        let will_run = !has_ended && !handle.is_cancelled();
        let spec = run.start.setup.apply_to(spec);
        let extension_tools = if will_run {
            tools_from_extensions(turn, &handle, &spec).await
        } else {
            ExtensionTools::default()
        };
        let state = State::new(run.number, run.start, &shared.store);
        let scope = AgentScope::new(turn, handle, spec, site, extension_tools, &state);
        let mut agent = Self::new(scope, state);
        if will_run {
            restore_budget(&agent.scope).await;
            agent.program = RunningProgram::start(&agent.scope, &agent.state.start);
        }

        for record in run.records {
            if let Record::Yielded { digest, answers } = &record
                && let Some(program) = &mut agent.program
            {
                program
                    .replay(&agent.scope, &agent.state, digest, answers)
                    .await;
            }
            agent.apply(record);
        }
        agent
    }

    /// The final state of the run before `next`, if there was one. A run that was left open is ended first: each of its
    /// calls gets a result that says what finished and what was cut short, and nothing is run.
    pub async fn close_earlier_run(
        turn: &Arc<RunningTurn>,
        next: &AgentHandle,
        run: Option<LoadedRun>,
    ) -> Option<State> {
        let run = run?;
        let handle = AgentHandle::new(
            next.id.clone(),
            next.parent.clone(),
            CancellationToken::new(),
        );
        handle.cancel("It was cut short when the run was interrupted.".to_owned());
        let spec = turn.shared.roster.get_or_placeholder(&run.start.agent_type);
        let mut agent = Self::restore(turn, handle, spec, run).await;
        agent.end(Err(RunError::Stopped)).await;
        Some(agent.state)
    }
}

async fn restore_budget(scope: &AgentScope) {
    if let Some(budget) = scope.handle.budget.get()
        && let Err(error) = budget
            .restore_agent(&scope.store().log, &scope.handle.id, scope.run)
            .await
    {
        scope.turn.journal_failed(&error);
    }
}
