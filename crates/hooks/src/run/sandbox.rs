//! Hooks in the sandbox. A hook that runs the project's tests runs whatever an agent has written there.

use std::path::{Path, PathBuf};

use consort_common::LogError;
use consort_conventions::Hook;
use consort_exec::{Confinement, Outcome, Status};
use consort_policy::{Mode, active_parts};
use consort_toolchains::looks_like_test_run;
use tokio::task::spawn_blocking;

use super::{Failure, NotStarted};
use crate::Hooks;

impl Hooks {
    /// Whether a hook's command runs in the sandbox. Unless the hook says, it does if it only runs tests: any other
    /// may be there to reach the desktop or the network.
    pub(super) async fn is_sandboxed(&self, hook: &Hook) -> Result<bool, Failure> {
        let is_wanted = hook.handler.sandbox.unwrap_or_else(|| {
            self.0.workspace.policy.mode() != Mode::Full && only_runs_tests(hook.command())
        });
        if !is_wanted {
            return Ok(false);
        }
        let shell = self.0.workspace.shell.clone();
        let support = spawn_blocking(move || shell.sandbox_support()).await;
        match support.map_err(Failure::unreachable)? {
            Ok(()) => Ok(true),
            Err(_) if hook.handler.sandbox.is_none() => Ok(false),
            Err(cause) => Err(NotStarted::NoSandbox(cause.into()).into()),
        }
    }

    /// As [`execute`](Self::execute), in the sandbox. The hook's own files are in `folders`.
    pub(super) async fn execute_in_sandbox(
        &self,
        hook: &Hook,
        script: String,
        cwd: &Path,
        folders: Vec<PathBuf>,
    ) -> Result<Outcome, Failure> {
        let workspace = self.0.workspace.clone();
        let confined = spawn_blocking(move || workspace.confine(folders)).await;
        let (sandbox, checkpoint) = confined
            .map_err(Failure::unreachable)?
            .map_err(|error| NotStarted::NoSandbox(error.to_string().into()))?;
        let confinement = Confinement::Sandbox(sandbox);
        let outcome = self
            .execute(script, cwd, hook.handler.timeout, confinement)
            .await;
        let closing = spawn_blocking(move || drop(checkpoint));
        closing.await.log_error("finish a checkpoint");
        let outcome = outcome?;
        let was_stopped = outcome.denial.is_some() || !outcome.refused.is_empty();
        if was_stopped && outcome.status != Status::Exited(0) {
            self.tell_user(format!(
                "The sandbox refused something to the hook `{:.80}`. To run it outside, set its `sandbox` to false.",
                hook.command()
            ));
        }
        Ok(outcome)
    }
}

fn only_runs_tests(command: &str) -> bool {
    looks_like_test_run(command)
        && active_parts(command).is_some_and(|parts| {
            !parts.is_empty() && parts.iter().all(|part| looks_like_test_run(part))
        })
}

#[cfg(test)]
mod tests {
    use super::only_runs_tests;

    #[test]
    fn a_hook_that_does_more_than_run_tests_is_told_apart() {
        for command in [
            "make test",
            "npm test >&2 || exit 2",
            r#"cd "$CLAUDE_PROJECT_DIR" && pytest -q 2>&1 | tail -20"#,
        ] {
            assert!(only_runs_tests(command), "{command}");
        }
        for command in [
            "notify-send done",
            "npm test || notify-send failed",
            "grep -q pytest log || exit 2",
            "echo 'run; pytest'",
        ] {
            assert!(!only_runs_tests(command), "{command}");
        }
    }
}
