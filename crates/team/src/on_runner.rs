//! What of a team's work goes to the runner: the commands in workers' copies, and the checks on copies.

use std::sync::{Arc, Weak};

use consort_engine::{Context, Site};
use consort_protocol::AgentId;
use consort_runner::{CopySettings, Files, Role, Runner};
use consort_tools::{LocalWorkspace, RunnerWorkspace};

use crate::{Error, Team, lock};

/// What a worker is told of it.
pub(crate) const NOTE: &str = "Your commands run on another machine, on the same files but without git's history. What \
    they write to ignored paths or outside the project stays there, where only commands can read it.";

impl Team {
    pub(crate) fn runner(&self) -> Option<&Runner> {
        self.settings.runner.as_ref()
    }

    /// A workspace with the files of `local`, or of a snapshot, whose commands run on `runner`.
    pub(crate) async fn workspace_on(
        &self,
        runner: &Runner,
        local: Arc<LocalWorkspace>,
        files: Files,
        role: Role,
    ) -> Result<Arc<RunnerWorkspace>, Error> {
        let trees = self.require_trees().await?;
        let policy = self.settings.workspace.policy.clone();
        let copy = runner.copy(CopySettings {
            // The trees hide nothing with full permissions, but those are no consent to send secrets away.
            secret: Arc::new(move |path| policy.hides_from_diffs(path)),
            setup: self.pod_setup(&trees),
            ..CopySettings::new(trees, files, role)
        });
        Ok(RunnerWorkspace::new(local, Arc::new(copy)))
    }

    /// Makes the commands of the lead's own `site` run on the runner, if the project has a copy there.
    pub fn bind_home(&self, site: &mut Site) {
        if let Some(copy) = self.settings.remote_copy.clone() {
            self.bind(&RunnerWorkspace::new(self.home().clone(), copy), site);
        }
    }

    pub(crate) fn bind(&self, workspace: &Arc<RunnerWorkspace>, site: &mut Site) {
        workspace.bind(site);
        let mut workspaces = lock(&self.runner_workspaces);
        workspaces.retain(|other| other.strong_count() > 0);
        workspaces.push(Arc::downgrade(workspace));
    }

    /// Frees the pod that an agent has had to itself because it is read-only.
    pub(crate) fn see_off(&self, agent: &AgentId) {
        for workspace in lock(&self.runner_workspaces)
            .iter()
            .filter_map(Weak::upgrade)
        {
            workspace.see_off(agent);
        }
    }

    /// Tells the user what runs where, so that nothing runs on this machine unannounced.
    pub(crate) async fn announce_runner(&self, root: &Context) {
        let Some(runner) = self.runner() else { return };
        let name = runner.name();
        if matches!(self.trees().await, Ok(None)) {
            root.notice(&format!(
                "The runner `{name}` takes only projects in git, so everything runs on this machine."
            ));
        } else if self.settings.remote_copy.is_none() {
            root.notice(&format!(
                "Workers' commands and the merge queue's checks run on `{name}`. The lead's commands, and whatever \
                 works directly in your files, run on this machine."
            ));
        }
    }
}
