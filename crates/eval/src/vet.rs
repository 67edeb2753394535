//! Whether a task tells a good change from none on this machine. It is found out before anything is spent on the task.

use tokio::sync::OnceCell;

use crate::{
    Stop, Task,
    lab::Lab,
    origin::Origin,
    rigging::{Pass, Standard},
    tail,
    trial::{OUTPUT_BYTES, Trial},
};

/// A task in a run.
pub(crate) struct Subject<'a> {
    pub task: &'a Task,
    pub origin: Result<Origin, Stop>,
    vetted: OnceCell<Result<Standard, Stop>>,
}

impl<'a> Subject<'a> {
    pub fn new(task: &'a Task, origin: Result<Origin, Stop>) -> Self {
        Self {
            task,
            origin,
            vetted: OnceCell::new(),
        }
    }

    /// One verdict serves all contestants, so that none is measured on a task that another is spared.
    pub async fn vetted(&self, lab: &Lab, slot: usize) -> Result<Standard, Stop> {
        self.vetted
            .get_or_init(|| self.vet(lab, slot))
            .await
            .clone()
    }

    async fn vet(&self, lab: &Lab, slot: usize) -> Result<Standard, Stop> {
        let task = self.task;
        let Some(check) = task
            .check
            .as_ref()
            .filter(|_| task.has_reference() || task.has_hidden_tests())
        else {
            return Ok(Standard::default());
        };
        // Its store comes to hold the solution, so no contestant may share it.
        let trial = Trial::new(lab, task.clone(), self.origin.clone()?, slot).await?;
        if trial
            .check(&trial.stage(&[]).await?.0, check)
            .await?
            .passed()
        {
            return Err(Stop::Broken(
                "the check passes without any change".to_owned(),
            ));
        }
        if !task.has_reference() {
            return Ok(Standard::default());
        }
        let (copy, ignored) = trial.stage(&trial.reference_change().await?).await?;
        let ran = trial.check(&copy, check).await?;
        if !ran.passed() {
            let mut reason = format!("the check {} even with the reference change", ran.ending());
            reason.extend(
                ran.missing_tool(check)
                    .map(|complaint| format!(": {complaint}")),
            );
            if !ignored.is_empty() {
                reason += &format!(
                    "\nThese were taken for tests, and need `editable` if not: {}",
                    ignored.join(", ")
                );
            }
            return Err(Stop::Broken(format!(
                "{reason}\n{}",
                tail(&ran.output, OUTPUT_BYTES)
            )));
        }
        Standard::of_reference(Pass::new(&trial, &copy, check, &ran)).await
    }
}
