//! Checking a worker that edits the user's files themselves.

use consort_engine::{Report, ToolError};
use consort_protocol::AgentStatus;
use consort_worktree::python_environment;

use super::{Job, Verdict};
use crate::{
    blocking,
    check::{Judgement, Run},
};

impl Job<'_> {
    pub(super) async fn check_in_place(&self) -> Result<Option<Run>, ToolError> {
        match self.team.check(self.context).await {
            Ok(Some(mut check)) => {
                // As in a worker's copy, the project's own Python goes first.
                let settings = &self.team.settings;
                let is_active = settings
                    .shell
                    .env
                    .iter()
                    .any(|(name, _)| name == "VIRTUAL_ENV");
                if let Some(name) =
                    python_environment(settings.bench.project.root()).filter(|_| !is_active)
                {
                    check
                        .command
                        .insert_str(0, &format!("PATH=\"$PWD/{name}/bin:$PATH\"; "));
                }
                let turn = self.team.settings.bench.turn();
                let watch = blocking(move || turn.map(|turn| turn.before_command()).transpose())
                    .await
                    .ok();
                let run = check.run(&self.team.settings.bench, self.context).await;
                let _ =
                    blocking(move || watch.flatten().map(|watch| watch.finish()).transpose()).await;
                run.map(Some)
            }
            Ok(None) | Err(ToolError::Failed(_)) => Ok(None),
            Err(stopped) => Err(stopped),
        }
    }

    pub(super) async fn settle_in_place(
        &self,
        report: &Report,
        before: Option<&Run>,
        may_return: bool,
    ) -> Result<Verdict, ToolError> {
        let after = if report.status == AgentStatus::Completed {
            self.check_in_place().await?
        } else {
            None
        };
        let Some((after, check)) = after.zip(self.team.check(self.context).await.ok().flatten())
        else {
            return Ok(Verdict::InPlace {
                note: "It is unchecked.".to_owned(),
                good: true,
            });
        };
        Ok(match check.compare(before, &after) {
            Judgement::Good(note) => Verdict::InPlace { note, good: true },
            Judgement::Bad(reason) if may_return => {
                Verdict::Returned(format!("{reason}\n\nMend the cause, and test."))
            }
            Judgement::Bad(note) | Judgement::Unclear(note) => {
                Verdict::InPlace { note, good: false }
            }
        })
    }
}
