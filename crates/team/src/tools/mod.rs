//! The tools of coordinators and teammates.

mod accept;
mod best_of;
mod board;
mod messages;
mod names;
mod task;
mod teams;

use std::sync::Arc;

use consort_engine::Tool;

pub(crate) use task::{WORKER, can_isolate};

use crate::{Team, sweep::Sweep};

pub(crate) fn all(team: &Arc<Team>) -> Vec<Arc<dyn Tool>> {
    let team = || team.clone();
    vec![
        Arc::new(task::Coordinate),
        Arc::new(task::StartTask(team())),
        Arc::new(messages::SendMessage(team())),
        Arc::new(messages::TaskStop(team())),
        Arc::new(messages::TaskOutput(team())),
        Arc::new(board::TaskCreate(team())),
        Arc::new(board::TaskGet(team())),
        Arc::new(board::TaskList(team())),
        Arc::new(board::TaskUpdate(team())),
        Arc::new(teams::TeamCreate(team())),
        Arc::new(teams::TeamDelete(team())),
        Arc::new(accept::AcceptTestChanges(team())),
        Arc::new(best_of::BestOfN(team())),
        Arc::new(Sweep(team())),
    ]
}
