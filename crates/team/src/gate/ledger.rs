//! What the gate has done in one turn. It is journaled, so that a resumed turn keeps its check and reports it all.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, atomic::Ordering},
};

use consort_common::LogError;
use consort_engine::Context;
use consort_journal::Log;
use consort_protocol::{AgentId, ChangeReport, ChangeState};
use consort_worktree::{Change, Snapshot};
use serde::{Deserialize, Serialize};

use super::{in_place::Start, proof::Step, verdict::TestChange};
use crate::{Error, Team, lock, text::headline, work::names};

/// No agent's id starts with `#`. The stream has a run for each turn.
const STREAM: &str = "#gate";
/// The commit of each change that has been held. A later turn may accept it too.
const HELD_STREAM: &str = "#held";

/// A stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// The check that was found in the project's files.
    Detected(String),
    /// An agent began on this branch. `None` is a detached `HEAD`.
    Branch(AgentId, Option<String>),
    /// An agent has a change that has not landed, in place of any earlier such change.
    Opened(Box<Tracked>),
    Moved {
        agent: AgentId,
        state: ChangeState,
        detail: String,
    },
    TestChanges {
        agent: AgentId,
        found: Vec<TestChange>,
        accepted: Option<String>,
    },
    /// The agent's change stays in the queue though the agent has ended, with this allowance.
    Lingers(AgentId, Option<String>),
    /// Of several attempts, this one is wanted.
    Chosen(AgentId),
    /// The change is one of several attempts at the same thing.
    Attempt(AgentId),
    Step(Step),
    Reminded,
    /// The files by which `--until` judges what the turn did to the tests.
    UntilStart(Snapshot),
    /// The command of `--until` if it passed when it was last run.
    UntilMet(Option<String>),
    /// A worker is about to edit the user's files, which were in this state.
    InPlaceStart(Box<Start>),
    /// The check has passed on all that workers have done to the user's files.
    InPlaceProven,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tracked {
    report: ChangeReport,
    commit: String,
}

/// The fold of a turn's records.
#[derive(Default)]
pub(super) struct Facts {
    pub detected: Option<String>,
    pub branches: HashMap<AgentId, Option<String>>,
    changes: Vec<Tracked>,
    attempts: BTreeSet<AgentId>,
    lingering: BTreeMap<AgentId, Option<String>>,
    /// The files and packages whose test changes have been accepted.
    pub accepted_places: BTreeSet<String>,
    pub steps: Vec<Step>,
    pub was_reminded: bool,
    pub until_start: Option<Snapshot>,
    pub until_met: Option<String>,
    /// The user's files before the first edits in place that the check has not passed on yet.
    pub unproven_since: Option<Arc<Start>>,
}

pub(crate) struct Ledger {
    log: Arc<Log>,
    turn: u32,
    facts: Mutex<Facts>,
}

impl Team {
    pub(super) async fn read_ledger(&self, root: &Context) -> Ledger {
        let log = self.settings.log.clone();
        let mut facts = Facts::default();
        // A conversation's first request need not wait for the journal.
        if self.has_history.swap(true, Ordering::Relaxed) {
            let run = log.run(STREAM, Some(root.turn())).await;
            let run = run.log_error("read the gate's ledger").flatten();
            for record in run.map(|run| run.records).unwrap_or_default() {
                if let Some(entry) =
                    serde_json::from_str(&record).log_error("read a record of the ledger")
                {
                    facts.apply(entry);
                }
            }
        }
        Ledger {
            log,
            turn: root.turn(),
            facts: Mutex::new(facts),
        }
    }
}

impl Ledger {
    pub(super) fn record(&self, entry: Record) {
        let mut facts = self.facts();
        self.log
            .append(STREAM, self.turn, serde_json::json!(entry).to_string());
        facts.apply(entry);
    }

    pub(super) fn facts(&self) -> MutexGuard<'_, Facts> {
        lock(&self.facts)
    }

    /// Notes a change that has not landed.
    pub fn open(&self, agent: &AgentId, change: &Change) {
        let is_known = self
            .facts()
            .unlanded(agent)
            .is_some_and(|known| known.commit == change.id());
        if is_known {
            return;
        }
        let report = ChangeReport {
            agent_id: agent.clone(),
            state: ChangeState::Unmerged,
            files: names(change),
            reference: change.reference(),
            detail: "It has not been checked.".to_owned(),
            test_changes: Vec::new(),
            accepted: None,
        };
        let commit = change.id().to_owned();
        self.record(Record::Opened(Box::new(Tracked { report, commit })));
    }

    /// Notes what became of an agent's open change. False if it has none.
    pub fn mark(&self, agent: &AgentId, state: ChangeState, reason: &str) -> bool {
        let is_open = self.facts().unlanded(agent).is_some();
        if is_open {
            self.record(Record::Moved {
                agent: agent.clone(),
                state,
                detail: headline(reason),
            });
        }
        is_open
    }

    /// Notes that the agent's change is one of several attempts. It is dropped if the turn does the work in another way.
    pub fn mark_as_attempt(&self, agent: &AgentId) {
        self.record(Record::Attempt(agent.clone()));
    }

    pub fn mark_as_chosen(&self, agent: &AgentId) {
        self.record(Record::Chosen(agent.clone()));
    }

    pub(super) fn note_held(&self, change: &Change) {
        self.log
            .append(HELD_STREAM, 1, serde_json::json!(change.id()).to_string());
    }

    /// Whether this very change was held, and so has been shown to a lead.
    pub async fn was_held(&self, change: &Change) -> Result<bool, Error> {
        let run = self.log.run(HELD_STREAM, None).await?;
        let record = serde_json::json!(change.id()).to_string();
        Ok(run.is_some_and(|run| run.records.contains(&record)))
    }

    /// The changes that were waiting for others when the turn was interrupted, each with its allowance.
    pub(super) fn lingering(&self) -> BTreeMap<AgentId, Option<String>> {
        self.facts().lingering.clone()
    }

    /// The agent's latest change.
    pub fn change_of(&self, agent: &AgentId) -> Option<ChangeReport> {
        let facts = self.facts();
        let mut reports = facts.changes.iter().map(|one| &one.report);
        reports.rfind(|report| report.agent_id == *agent).cloned()
    }

    pub fn changes(&self) -> Vec<ChangeReport> {
        let facts = self.facts();
        facts.changes.iter().map(|one| one.report.clone()).collect()
    }
}

impl Facts {
    fn unlanded(&mut self, agent: &AgentId) -> Option<&mut Tracked> {
        self.changes
            .iter_mut()
            .find(|one| one.report.agent_id == *agent && one.report.state != ChangeState::Merged)
    }

    fn apply(&mut self, entry: Record) {
        match entry {
            Record::Detected(command) => self.detected = Some(command),
            Record::Branch(agent, branch) => {
                self.branches.insert(agent, branch);
            }
            Record::Opened(change) => {
                self.lingering.remove(&change.report.agent_id);
                match self.unlanded(&change.report.agent_id) {
                    Some(earlier) => *earlier = *change,
                    None => self.changes.push(*change),
                }
            }
            Record::Moved {
                agent,
                state,
                detail,
            } => {
                if state != ChangeState::Unmerged {
                    self.lingering.remove(&agent);
                }
                if let Some(change) = self.unlanded(&agent) {
                    change.report.state = state;
                    change.report.detail = detail;
                    if state == ChangeState::Merged {
                        change.report.reference.clone_from(&change.commit);
                    }
                }
            }
            Record::TestChanges {
                agent,
                found,
                accepted,
            } => {
                if accepted.is_some() {
                    self.accepted_places
                        .extend(found.iter().map(|one| one.place.clone()));
                }
                if let Some(change) = self.unlanded(&agent) {
                    change.report.test_changes = found.iter().map(ToString::to_string).collect();
                    change.report.accepted = accepted;
                }
            }
            Record::Lingers(agent, allowed) => {
                self.lingering.insert(agent, allowed);
            }
            Record::Chosen(agent) => {
                self.attempts.remove(&agent);
            }
            Record::Attempt(agent) => {
                self.attempts.insert(agent);
            }
            Record::Step(step) => {
                if step.is_edit() {
                    self.drop_attempts();
                }
                self.steps.push(step);
            }
            Record::InPlaceStart(start) => self.unproven_since = Some(start.into()),
            Record::InPlaceProven => self.unproven_since = None,
            Record::Reminded => self.was_reminded = true,
            Record::UntilMet(command) => self.until_met = command,
            Record::UntilStart(snapshot) => self.until_start = Some(snapshot),
        }
    }

    fn drop_attempts(&mut self) {
        for agent in std::mem::take(&mut self.attempts) {
            if let Some(change) = self.unlanded(&agent) {
                change.report.state = ChangeState::Dropped;
            }
        }
    }
}
