//! The rows of `consort doctor` on runners.

use consort::Client;

use super::{Report, Verdict};
use crate::text::say;

impl Report {
    /// Only the chosen runner is tried, since a pod may cost money.
    pub(super) async fn check_runners(&mut self, client: &Client) {
        let runner = match client.runner() {
            Ok(runner) => runner,
            Err(error) => return self.add(Verdict::Problem, "runner", error),
        };
        for name in client.settings().runners.keys() {
            if runner.as_ref().is_none_or(|chosen| chosen.name() != name) {
                let detail = format!("`{name}` is not chosen. To try it, pass --runner {name}");
                self.add(Verdict::Ok, "runner", detail);
            }
        }
        let Some(runner) = runner else { return };
        let name = runner.name();
        say(&format!("consort: trying the runner `{name}`."));
        match runner.try_out().await {
            Ok(trial) => {
                let confined = if runner.is_sandboxed() {
                    "in consort's sandbox"
                } else {
                    "confined only by the runner"
                };
                let detail = format!(
                    "`{name}` is {}. It started in {:.1} s, and ran a command and returned its change in {} ms, {confined}",
                    trial.platform,
                    trial.start.as_secs_f64(),
                    trial.command.as_millis(),
                );
                self.add(Verdict::Ok, "runner", detail);
            }
            Err(error) => self.add(Verdict::Problem, "runner", format!("`{name}`: {error}")),
        }
        runner.close().await;
    }
}
