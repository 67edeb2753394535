//! Sweeps: one prompt over many items, with a worker for each and no lead.
//!
//! The root agent of a sweep is a [`program`] that calls one tool with the turn's prompt and a [`Plan`]. The tool runs a
//! job for each item that is not done. A later turn takes the items as this one's [`Report`] left them.

mod item;
mod tool;

use std::{num::NonZeroUsize, sync::Arc};

use async_trait::async_trait;
use consort_protocol::{
    AgentOutput, Error, Finish, Instruction, ProgramFactory, ProgramInput, Resumption, StepProgram,
    TurnStatus,
};
pub use item::{Item, ItemState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
pub(crate) use tool::Sweep;

/// The id of the root agent, and the name of its tool.
pub const NAME: &str = "sweep";
/// The most items of one sweep.
pub const MAX_ITEMS: usize = 10_000;

/// The params of a sweep's turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// Every item, done or not.
    pub items: Vec<Item>,
    /// Work on no more than this many.
    pub first: Option<NonZeroUsize>,
    /// How many are under way at once.
    pub jobs: Option<NonZeroUsize>,
}

/// The output of a sweep's turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// With `{}` for the item.
    pub prompt: String,
    /// Every item, in the order given.
    pub items: Vec<Item>,
}

impl Report {
    /// The report of a sweep's turn that has finished.
    pub fn of(finish: &Finish) -> Option<Self> {
        match &finish.output {
            AgentOutput::StructuredOutput { value } if is_sweep(finish) => {
                Self::deserialize(value).ok()
            }
            _ => None,
        }
    }

    /// Why the sweep got nowhere, if workers were started and none of them came to its end.
    fn total_failure(&self) -> Option<&str> {
        let mut tried = self
            .items
            .iter()
            .filter(|it| it.state != ItemState::Pending);
        let first = tried.clone().next()?;
        tried
            .all(|item| item.state == ItemState::Failed)
            .then_some(&first.detail)
    }
}

/// The step program of the root agent.
pub fn program() -> ProgramFactory {
    Arc::new(|input| Box::new(Program::Start(input)))
}

enum Program {
    Start(ProgramInput),
    Sweeping,
    /// The output is set. This is the error to end with, if any.
    Reported(Option<String>),
}

#[async_trait]
impl StepProgram for Program {
    async fn next(&mut self, last: Resumption<'_>) -> Result<Option<Instruction>, Error> {
        match std::mem::replace(self, Self::Sweeping) {
            Self::Start(input) => {
                let call = json!({ "prompt": input.prompt, "plan": input.params });
                Ok(Some(Instruction::hidden_call(NAME, call)))
            }
            Self::Sweeping => {
                let report =
                    Report::deserialize(last.value()).map_err(|_| Error::failed(last.text()))?;
                *self = Self::Reported(report.total_failure().map(str::to_owned));
                Ok(Some(Instruction::hidden_call("set_output", json!(report))))
            }
            Self::Reported(None) => Ok(None),
            Self::Reported(Some(cause)) => {
                Err(Error::failed(format!("No worker finished. {cause}")))
            }
        }
    }
}

/// Whether this is the end of a sweep's turn.
pub fn is_sweep(finish: &Finish) -> bool {
    let mut agents = finish.agents.iter();
    agents.any(|agent| agent.agent_id.is_root() && agent.agent_type == NAME)
}

/// Makes a sweep's turn incomplete if an item was tried and is not done. The gate knows only of those with a change.
pub(crate) fn mark_if_incomplete(finish: &mut Finish) {
    if finish.status == TurnStatus::Completed
        && let Some(report) = Report::of(finish)
        && report.items.iter().any(|item| item.state.is_setback())
    {
        finish.status = TurnStatus::Incomplete;
    }
}
