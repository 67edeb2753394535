//! The tool that runs a sweep's jobs, a few at a time.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroUsize,
    sync::{Arc, Mutex},
};

use consort_common::text::count;
use consort_engine::{
    BriefingRequest, Context, Lane, Setup, ToolError, ToolOutput, ToolResult, TypedTool,
};
use consort_protocol::{
    AgentId, AgentStatus, ChangeReport, ChangeState, Event, Phase, ToolInfo, ToolKind,
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, json};

use super::{Item, ItemState, MAX_ITEMS, Plan, Report};
use crate::{
    Team,
    job::{Job, MAX_RETURNS, Outcome, WorkerSpec},
    lock,
    text::headline,
    tools::{WORKER, can_isolate},
};

/// Each job has a copy of the project. With more of them, more changes share a run of the check.
const DEFAULT_JOBS: usize = 16;
/// After this many setbacks in a row, the fault is likely not the items', and further ones would only cost money.
const MAX_SETBACKS_IN_A_ROW: usize = 10;

pub(crate) struct Sweep(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub(crate) struct SweepInput {
    /// With {} for the item
    prompt: String,
    plan: Plan,
}

impl TypedTool for Sweep {
    type Input = SweepInput;
    const NAME: &'static str = super::NAME;
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Spawn).verb("Sweep");
    const DESCRIPTION: &'static str =
        "Give one prompt to a worker for each item, and merge the changes that pass the check.";

    fn lane(&self, _: &SweepInput, _: &Context) -> Lane {
        Lane::Delegate
    }

    fn summary(&self, input: &SweepInput) -> String {
        count(input.plan.items.len(), "item")
    }

    async fn run(&self, input: SweepInput, context: Context) -> ToolResult {
        let SweepInput { prompt, plan } = input;
        if plan.items.len() > MAX_ITEMS {
            return Err(format!("A sweep takes at most {MAX_ITEMS} items.").into());
        }
        let run = Run::new(&self.0, &context, &prompt).await?;
        let mut items = plan.items;
        for (index, item) in items.iter().enumerate() {
            run.announce(index, item);
        }
        let mut due: Vec<usize> = (0..items.len())
            .filter(|index| !items[*index].state.is_done())
            .collect();
        // Items that keep failing must not hold up those that were never tried.
        due.sort_by_key(|index| items[*index].state.is_setback());
        due.truncate(plan.first.map_or(usize::MAX, NonZeroUsize::get));
        context.expect_agents(due.len() as u32 * (1 + MAX_RETURNS));

        let jobs = plan.jobs.map_or(DEFAULT_JOBS, NonZeroUsize::get);
        run.work_through(&mut items, &due, jobs).await?;
        run.note_late_landings(&mut items, &due).await;

        let done = items.iter().filter(|item| item.state.is_done()).count();
        let text = format!("{done} of {} are done.", count(items.len(), "item"));
        Ok(ToolOutput::new(json!(Report { prompt, items }), text))
    }
}

/// What the jobs of one sweep have in common.
struct Run<'a> {
    team: &'a Team,
    context: &'a Context,
    template: &'a str,
    spec: WorkerSpec,
    briefing: String,
    /// The items that have ended, by their place among the due. Held changes end together, so the order of the ends would mislead.
    ended: Mutex<BTreeMap<usize, ItemState>>,
}

impl<'a> Run<'a> {
    async fn new(
        team: &'a Team,
        context: &'a Context,
        template: &'a str,
    ) -> Result<Self, ToolError> {
        context.permit_agent(WORKER).await?;
        let phase = if context.is_read_only() {
            Phase::Research
        } else {
            Phase::Implementation
        };
        let spec = WorkerSpec {
            description: String::new(),
            phase,
            isolated: can_isolate(team, phase, context).await?,
            allow_test_changes: false,
        };
        let briefing = shared_briefing(team, &spec, context);
        let briefing = context.remember("briefing", briefing).await?;
        Ok(Self {
            team,
            context,
            template,
            briefing,
            spec,
            ended: Mutex::default(),
        })
    }

    /// Runs the jobs of the `due` items, in order. After an interruption, those that had ended give their outcome at once.
    async fn work_through(
        &self,
        items: &mut [Item],
        due: &[usize],
        jobs: usize,
    ) -> Result<(), ToolError> {
        let mut waiting = due.iter().enumerate();
        let mut running = FuturesUnordered::new();
        let mut is_suspended = false;
        loop {
            while running.len() < jobs
                && let Some((place, &index)) = waiting.next()
            {
                let item = Item::new(items[index].item.clone());
                running.push(async move { (index, self.work_on(place, index, item).await) });
            }
            match running.next().await {
                Some((index, Ok(Some(item)))) => items[index] = item,
                Some((_, Ok(None))) => {}
                // The other jobs must come to rest too.
                Some((_, Err(_))) => is_suspended = true,
                None if is_suspended => return Err(ToolError::Stopped),
                None => return Ok(()),
            }
        }
    }

    /// `None` if the item is not started, because the sweep is getting nowhere.
    async fn work_on(
        &self,
        place: usize,
        index: usize,
        mut item: Item,
    ) -> Result<Option<Item>, ToolError> {
        let naming = async { self.name_worker() };
        let id = match self.context.remember(&format!("{index}/id"), naming).await {
            Ok(id) => id,
            Err(ToolError::Stopped) => return Err(ToolError::Stopped),
            Err(ToolError::Failed(reason)) => {
                self.context.notice(&reason);
                return Ok(None);
            }
        };
        item.agent_id = Some(id.clone());
        item.state = ItemState::Running;
        self.announce(index, &item);

        let outcome = match self.run_job(index, &id, &item).await {
            Ok(outcome) => outcome,
            Err(ToolError::Stopped) => return Err(ToolError::Stopped),
            Err(ToolError::Failed(reason)) => {
                Outcome::new(AgentStatus::Failed, "could not run", reason)
            }
        };
        let gate = self.team.gate();
        let change = gate.and_then(|gate| gate.ledger.change_of(&id));
        conclude(&mut item, outcome, change);
        if item.state == ItemState::Unmerged && !self.spec.isolated {
            item.state = ItemState::Failed;
            item.detail = "Its edits are in your files, and did not pass the check.".to_owned();
        }
        lock(&self.ended).insert(place, item.state);
        self.announce(index, &item);
        Ok(Some(item))
    }

    /// Fails if no further item is to be started.
    fn name_worker(&self) -> Result<AgentId, ToolError> {
        if self.context.is_halted() {
            return Err(ToolError::Stopped);
        }
        let ended = lock(&self.ended);
        let setbacks = ended.values().rev().take_while(|state| state.is_setback());
        if setbacks.count() >= MAX_SETBACKS_IN_A_ROW {
            return Err(format!(
                "{MAX_SETBACKS_IN_A_ROW} items in a row could not be done, so no more are started."
            )
            .into());
        }
        Ok(self.context.name_agent(WORKER))
    }

    async fn run_job(&self, index: usize, id: &AgentId, item: &Item) -> Result<Outcome, ToolError> {
        let prompt = item.fill(self.template);
        let member = self
            .team
            .add_member(id, self.spec.phase, false, self.context)?;
        let job = Job {
            team: self.team,
            context: self.context,
            member: &member,
            agent_type: WORKER.to_owned(),
            spec: WorkerSpec {
                description: item.subject(self.template),
                ..self.spec.clone()
            },
            setup: Setup {
                briefing: Some(self.briefing.clone()),
                ..Setup::default()
            },
            keeps_tree: false,
        };
        job.run(&index.to_string(), prompt, None).await
    }

    /// A change that waited for the check to pass may have landed after its job had ended.
    async fn note_late_landings(&self, items: &mut [Item], due: &[usize]) {
        let Some(gate) = self.team.gate() else { return };
        self.context.wait(gate.drain()).await;
        let mut merged = HashMap::new();
        for change in gate.ledger.changes() {
            merged.insert(change.agent_id, change.state == ChangeState::Merged);
        }
        for &index in due {
            let item = &mut items[index];
            let has_landed = item.agent_id.as_ref().and_then(|id| merged.get(id)) == Some(&true);
            if item.state == ItemState::Unmerged && has_landed {
                item.state = ItemState::Merged;
                item.detail.clear();
                item.reference = None;
                self.announce(index, item);
            }
        }
    }

    fn announce(&self, index: usize, item: &Item) {
        let task = item.to_task(index);
        self.context.emit(Event::Task { task });
    }
}

/// All that a worker is told besides its prompt. It is the same for every worker, so that the provider caches it once.
async fn shared_briefing(
    team: &Team,
    spec: &WorkerSpec,
    context: &Context,
) -> Result<String, ToolError> {
    let environment = &context.site().environment;
    let request = BriefingRequest {
        agent: &WORKER.into(),
        spec: context.roster().require(WORKER)?,
        prompt: &"".into(),
        is_fresh: true,
        history: &[],
        knowledge: &Map::new(),
    };
    let briefing = environment.briefing(request).await;
    // Each worker's copy has a path of its own.
    let root = environment.root().display().to_string();
    let project = briefing.now.replacen(&root, ".", 1);
    let text = format!("{project}\n{}", team.introduction(spec).join("\n"));
    Ok(context.redactor().redact(&text).into_owned())
}

/// Notes how an item's job ended. `change` is what the gate knows of its worker's change.
fn conclude(item: &mut Item, outcome: Outcome, change: Option<ChangeReport>) {
    item.files = outcome.changed;
    item.state = match outcome.status {
        AgentStatus::Completed if item.files.is_empty() => ItemState::Unchanged,
        AgentStatus::Completed => ItemState::Merged,
        _ if outcome.has_worker_finished => ItemState::Unmerged,
        _ => ItemState::Failed,
    };
    if item.state.is_setback() {
        item.detail = headline(&outcome.text);
        if let Some(change) = change.filter(|change| change.state != ChangeState::Merged) {
            if change.state == ChangeState::Held {
                item.state = ItemState::Held;
            }
            if item.state != ItemState::Failed {
                item.detail = change.detail;
            }
            item.files = change.files;
            item.reference = Some(change.reference);
        }
    }
    item.report = outcome.text;
}
