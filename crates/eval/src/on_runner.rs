//! A task's copies on a runner. Their files stay here, and each has a pod of its own, of the task's image if it has one.

use std::{path::Path, sync::Arc, time::Duration};

use consort::{Error, Mode};
use consort_policy::{Confinement, Policy};
use consort_runner::{
    Caller, Command, CopySettings, FailedSetup, Files, Ran, RemoteCopy, Role, Runner, Setup, Tests,
};
use consort_worktree::Worktrees;
use tokio_util::sync::CancellationToken;

use crate::{
    StepError, blocking,
    context::RunContext,
    trial::{CommandResult, Trial},
};

impl Caller for RunContext {
    fn stop(&self) -> &CancellationToken {
        &self.cancel
    }

    fn waiting(&self, reason: Option<&str>) {
        if let Some(reason) = reason {
            self.say_once(format!("Waiting for a pod: {reason}"));
        }
    }
}

impl From<consort_runner::Error> for StepError {
    fn from(error: consort_runner::Error) -> Self {
        match error {
            consort_runner::Error::Stopped => Self::Interrupted,
            error => Self::because("the runner failed", error),
        }
    }
}

impl Trial<'_> {
    /// Gives the files at `root` a pod, runs the task's `setup` there, and brings back what that made.
    pub async fn copy_on(
        &self,
        runner: &Runner,
        root: &Path,
        beside: &Path,
    ) -> Result<Arc<RemoteCopy>, StepError> {
        let settings = consort_worktree::Settings {
            root: root.to_owned(),
            dir: beside.join("trees"),
            env: self.context.env.to_vec(),
            hidden: Arc::new(|_| false),
        };
        let trees = blocking(move || Ok(Worktrees::open(settings)?)).await?;
        let trees = trees.ok_or_else(|| StepError::broken("the copy is no repository"))?;
        let policy = self.policy(root)?;
        let mut settings = CopySettings {
            secret: Arc::new(move |path| policy.hides_from_diffs(path)),
            env: self.variables(),
            image: self.task.image.clone(),
            folder_in_image: self.task.workdir.as_ref().map(Into::into),
            ..CopySettings::new(trees, Files::Project, Role::Single)
        };
        if let Some(script) = self.task.setup.clone() {
            let setup = Setup {
                script,
                confinement: Confinement::None,
                timeout: self.context.check_timeout,
                needs_approval: false,
                dependencies: 0,
            };
            settings.setup = Some(Arc::new(move |_| Ok(Some(setup.clone()))));
        }
        let copy = runner.copy(settings);
        let mut lease = copy.lease(self.context).await?;
        if let Some(failed) = lease.failed_setup.take() {
            return Err(self.blame_setup(failed));
        }
        lease.collect(|_| false).await?;
        drop(lease);
        Ok(Arc::new(copy))
    }

    /// Runs a command of the task's on a contestant's code.
    pub async fn check_on(
        &self,
        copy: &RemoteCopy,
        script: &str,
        limit: Duration,
    ) -> Result<CommandResult, StepError> {
        let confinement = match self.context.client.permissions() {
            Mode::Full => Confinement::None,
            _ => Confinement::Project,
        };
        let command = Command {
            timeout: Some(limit),
            confinement,
            tests: Some(Tests::default()),
            wants_whole_output: true,
            ..Command::new(script)
        };
        let Ran {
            outcome,
            whole_output,
            report,
            ..
        } = match copy.run_repeatable(&command, self.context).await? {
            Ok(ran) => ran,
            Err(failed) => return Err(self.blame_setup(failed)),
        };
        let result = self.result_of(outcome, whole_output)?;
        Ok(CommandResult { report, ..result })
    }

    fn blame_setup(&self, failed: FailedSetup) -> StepError {
        match self.result_of(failed.outcome, None) {
            Ok(result) => result.as_failed_setup(),
            Err(error) => error,
        }
    }

    /// It knows which of the copy's files are secret.
    fn policy(&self, root: &Path) -> Result<Policy, Error> {
        let (allow, deny) = self.context.client.rules()?;
        Ok(Policy::new(consort_policy::Settings {
            root: root.to_owned(),
            allow,
            deny,
            ..Default::default()
        }))
    }
}
