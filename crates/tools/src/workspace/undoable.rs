//! Checkpoints around programs that are no commands of an agent, such as hooks and MCP servers.

use std::path::PathBuf;

use consort_common::LogError;
use consort_engine::ToolError;
use consort_exec::Sandbox;
use consort_policy::Confinement;
use consort_undo::Watch;
use tokio::task::spawn_blocking;

use super::{Launch, Purpose};
use crate::{LocalWorkspace, network::NetworkGate};

impl LocalWorkspace {
    /// The sandbox that a check would get, for a user's program, and the checkpoint to drop once that has ended. With no
    /// checkpoint, the project is not writable. Both this and the drop may block for long.
    pub fn confine(
        &self,
        also_writable: Vec<PathBuf>,
    ) -> Result<(Sandbox, Option<Watch>), ToolError> {
        let mut watch = self
            .turn()
            .and_then(|turn| turn.before_command().log_error("take a checkpoint"));
        if let Some(watch) = &mut watch {
            for lockfile in self.outer_lockfiles() {
                watch.cover_file(&lockfile);
            }
        }
        let launch = Launch {
            network: Some(NetworkGate::new(self).network_for_tests()),
            also_writable,
            ..Launch::new(Purpose::Check, Confinement::Project)
        };
        let sandbox = launch.sandbox(self, &self.policy, self.runner()?, watch.as_ref());
        Ok((sandbox, watch))
    }

    /// Runs a user's program that may write to the project, so that its changes are undone with the turn. It runs even
    /// where no checkpoint can be taken, as it would for the user.
    pub async fn undoable<T>(&self, work: impl Future<Output = T>) -> T {
        let turn = self.turn();
        // A formatter is given the files that were edited, and may be slow.
        let edited = self.edited_files();
        let watch = spawn_blocking(move || {
            turn?
                .before_command_naming(&edited)
                .log_error("take a checkpoint")
        })
        .await;
        let outcome = work.await;
        spawn_blocking(move || drop(watch))
            .await
            .log_error("finish a checkpoint");
        outcome
    }
}
