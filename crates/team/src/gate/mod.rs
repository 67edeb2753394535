//! The merge gate: what must be proven before a change reaches the user's files.
//!
//! Each turn has one [`Gate`]. It chooses the check as the turn starts, and runs the [`baseline`] beside the workers.
//! A finished change joins the [`queue`], which has it [`judge`]d on the merged files, [`search`]es a failing batch
//! for its culprits, and hands the rest to [`landing`]. The [`ledger`] keeps what a resumed turn must know, and from
//! it come the turn's list of changes and its [`proof`]. [`until`] holds a lead that edits by itself to a command.

mod accepted;
mod baseline;
mod check;
mod commits;
mod execute;
mod in_place;
mod judge;
mod landing;
mod ledger;
mod outside_git;
mod proof;
mod queue;
mod runs;
mod search;
mod settle;
mod slots;
mod submission;
mod until;
mod verdict;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use consort_engine::{Context, ToolError};
use consort_protocol::{Finish, TurnStatus};
pub(crate) use in_place::Start;
pub(crate) use judge::Rigor;
pub(crate) use ledger::Ledger;
pub(crate) use runs::Run;
pub(crate) use submission::{ExpectedChange, Ruling, Submission};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub(crate) use verdict::{Standing, Verdict};

use crate::{Team, lock};

/// The gate of one turn.
pub(crate) struct Gate {
    team: Arc<Team>,
    /// The root agent's context, through which the gate speaks to the user and asks.
    root: Mutex<Context>,
    pub ledger: Ledger,
    checks: check::Checks,
    inbox: submission::Inbox,
    until: until::Until,
    in_place: in_place::InPlace,
    leads_change: commits::LeadsChange,
    /// Held while files are written, so that nobody gives up on a change that is landing.
    landing: tokio::sync::Mutex<()>,
    /// Whether the user wants changes to land on a branch that they have checked out meanwhile.
    branch_answers: Mutex<HashMap<String, bool>>,
    tasks: TaskTracker,
    ended: CancellationToken,
}

impl Gate {
    pub fn root(&self) -> Context {
        lock(&self.root).clone()
    }

    /// Runs `work` in the background, until the turn ends at the latest.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let ended = self.ended.clone();
        self.tasks.spawn(async move {
            ended.run_until_cancelled(work).await;
        });
    }

    /// Ends the work in the background, and adds what the gate knows to the turn's result.
    async fn close(&self, finish: &mut Finish) {
        let landing = self.landing.lock().await;
        self.ended.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        drop(landing);

        finish.changes = self.ledger.changes();
        finish.checks = self.proof().await.checks;
        let is_outstanding = finish
            .changes
            .iter()
            .any(|change| change.state.is_outstanding());
        let is_incomplete = is_outstanding || self.is_until_unmet() || self.has_unproven_edits();
        if finish.status == TurnStatus::Completed && is_incomplete {
            finish.status = TurnStatus::Incomplete;
        }
    }
}

impl Team {
    /// The gate of the running turn. There is none while an interrupted turn is being wound up.
    pub(crate) fn gate(&self) -> Option<Arc<Gate>> {
        lock(&self.gate).clone()
    }

    pub(crate) fn require_gate(&self) -> Result<Arc<Gate>, ToolError> {
        self.gate().ok_or(ToolError::Stopped)
    }

    /// Makes the gate as the root agent starts a turn. After a handover, it gives the gate the new root.
    pub(crate) async fn open_gate(&self, root: &Context) {
        if let Some(gate) = self.gate() {
            *lock(&gate.root) = root.clone();
            gate.brief_coordinator().await;
            return;
        }
        let Some(team) = self.me.upgrade() else {
            return;
        };
        let gate = Arc::new(Gate {
            ledger: self.read_ledger(root).await,
            team,
            root: Mutex::new(root.clone()),
            checks: Default::default(),
            inbox: Default::default(),
            until: Default::default(),
            in_place: Default::default(),
            leads_change: Default::default(),
            landing: Default::default(),
            branch_answers: Mutex::default(),
            tasks: TaskTracker::new(),
            ended: CancellationToken::new(),
        });
        *lock(&self.gate) = Some(gate.clone());
        gate.choose_check_soon();
        gate.begin_until().await;
        gate.requeue_lingering().await;
        gate.brief_coordinator().await;
    }

    pub(crate) async fn close_gate(&self, finish: &mut Finish) {
        let gate = lock(&self.gate).take();
        if let Some(gate) = gate {
            gate.close(finish).await;
        }
    }

    /// Why the root agent may not end the turn yet.
    pub(crate) async fn reason_to_go_on(&self, root: &Context, can_go_on: bool) -> Option<String> {
        let gate = self.gate()?;
        gate.drain().await;
        self.offer_setup(&gate.root()).await;
        if let Some(reason) = gate.hold_to_until(can_go_on).await {
            return Some(reason);
        }
        // The check runs on the lead's edits before they land, so no reminder is due.
        if self.has_leads_copy() {
            let reason = gate.commit_leads_edits(root, can_go_on).await;
            self.report_withheld_edits(root).await;
            self.offer_setup(&gate.root()).await;
            return reason;
        }
        if can_go_on && let Some(reminder) = gate.remind().await {
            return Some(reminder);
        }
        gate.recheck_in_place().await;
        None
    }
}
