//! `consort doctor`.

mod language_servers;
mod runners;
mod sandbox;

use std::process::{Command, ExitCode};

use consort::{
    Client, Error,
    models::{LiveVerdict, ProviderCheck},
    protocol::{ModelRole, ReasoningOptions, Usage},
};
use consort_session::display::units;

use super::print;
use crate::text::{say, table};

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Also try each role's model with real requests, which spends a few cents, and save a log
    #[arg(long)]
    pub live: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Ok,
    Warning,
    Problem,
}

/// One row of the report.
struct Finding {
    verdict: Verdict,
    subject: String,
    detail: String,
}

#[derive(Default)]
struct Report(Vec<Finding>);

pub async fn doctor(client: &Client, args: DoctorArgs) -> Result<ExitCode, Error> {
    let mut report = Report::default();
    report.check_config(client);
    report.check_stores(client).await;
    report.check_git();
    let remedies = report.check_sandbox(client);
    report.check_language_servers(client);
    report.check_runners(client).await;
    report.check_models(client).await;
    if args.live {
        say(
            "consort: trying each role's model with three real requests. This spends a few cents on each hosted model.",
        );
        report.check_live(client).await;
        tracing::info!("the report:\n{}", report.table());
    }

    print(&(report.table() + &remedies))?;
    if report.has_problem() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

impl Report {
    fn add(&mut self, verdict: Verdict, subject: &str, detail: impl ToString) {
        self.0.push(Finding {
            verdict,
            subject: subject.to_owned(),
            detail: detail.to_string(),
        });
    }

    fn has_problem(&self) -> bool {
        self.0
            .iter()
            .any(|finding| finding.verdict == Verdict::Problem)
    }

    fn table(&self) -> String {
        let mut rows = Vec::new();
        for finding in &self.0 {
            let verdict = match finding.verdict {
                Verdict::Ok => "ok",
                Verdict::Warning => "warning",
                Verdict::Problem => "PROBLEM",
            };
            rows.push(vec![
                verdict.to_owned(),
                finding.subject.clone(),
                finding.detail.clone(),
            ]);
        }
        table(&rows)
    }

    fn check_config(&mut self, client: &Client) {
        let file = client.folders().config_file();
        let mut detail = file.display().to_string();
        if !file.exists() {
            detail += " (none, so defaults apply)";
        }
        self.add(Verdict::Ok, "config", detail);
        for warning in client.warnings() {
            self.add(Verdict::Warning, "config", warning);
        }
    }

    async fn check_stores(&mut self, client: &Client) {
        for store in client.check_stores().await {
            if store.problems.is_empty() {
                self.add(Verdict::Ok, store.name, store.folder.display());
            }
            for problem in store.problems {
                self.add(Verdict::Problem, store.name, problem);
            }
        }
    }

    fn check_git(&mut self) {
        match Command::new("git").arg("--version").output() {
            Ok(output) => {
                let version = String::from_utf8_lossy(&output.stdout);
                self.add(Verdict::Ok, "git", version.trim());
            }
            Err(error) => {
                let detail = format!("{error}. Agents will not be told the git state.");
                self.add(Verdict::Warning, "git", detail);
            }
        }
    }

    async fn check_models(&mut self, client: &Client) {
        for check in client.models().check().await {
            self.add_provider(&check);
        }
        for role in ModelRole::ALL {
            if let Err(error) = client.models().choose(None, role) {
                self.add(Verdict::Problem, "models", error);
                break;
            }
        }
    }

    async fn check_live(&mut self, client: &Client) {
        let models = client.models();
        let mut tried = Vec::new();
        let mut spent = Usage::default();
        for role in ModelRole::ALL {
            // `check_models` has said why a role has no model.
            let Ok(chosen) = models.choose(None, role) else {
                continue;
            };
            let effort = client.role_effort(role);
            let setup = (chosen.model.name().to_owned(), effort);
            if let Some((_, earlier)) = tried.iter().find(|(other, _)| *other == setup) {
                let &(verdict, name) = earlier;
                self.add(
                    verdict,
                    &format!("{} live", role.name()),
                    format!("the same as {name}"),
                );
                continue;
            }
            let reasoning = effort.map(|effort| ReasoningOptions::with_effort(None, effort));
            let (steps, usage) = models.check_live(&chosen.model, reasoning.as_ref()).await;
            // A server of the user's own has no price, and no bill either.
            if usage.cost().is_some() || models.lacks_price(&chosen.model) {
                spent += usage;
            }
            let mut worst = Verdict::Ok;
            for step in steps {
                let verdict = match step.verdict {
                    LiveVerdict::Passed => Verdict::Ok,
                    LiveVerdict::Doubtful => Verdict::Warning,
                    LiveVerdict::Failed => Verdict::Problem,
                };
                worst = worst.max(verdict);
                self.add(
                    verdict,
                    &format!("{} {}", role.name(), step.name),
                    step.detail,
                );
            }
            tried.push((setup, (worst, role.name())));
        }
        if spent.requests > 0 {
            self.add(Verdict::Ok, "spent", units::cost(&spent));
        }
    }

    fn add_provider(&mut self, check: &ProviderCheck) {
        let id = check.provider.as_str();
        let address = &check.address;
        if let Some(problem) = &check.problem {
            self.add(Verdict::Problem, id, problem);
        } else if !check.reachable {
            self.add(
                Verdict::Ok,
                id,
                format!("credentials were found; {address} was not asked"),
            );
        } else if check.key_accepted == Some(true) {
            let detail = format!("{address} answers, and takes the key");
            self.add(Verdict::Ok, id, detail);
        } else {
            self.add(Verdict::Ok, id, format!("{address} answers"));
        }

        for model in &check.models {
            let name = &model.name;
            let (verdict, detail) = match (model.listed, model.window) {
                (Some(true), Some(tokens)) => {
                    (Verdict::Ok, format!("{name}, window {tokens} tokens"))
                }
                (Some(true), None) => (Verdict::Ok, name.clone()),
                (Some(false), _) => (
                    Verdict::Problem,
                    format!("{name} is not in the provider's list.{}", model.suggestion),
                ),
                (None, _) => (Verdict::Warning, format!("{name} could not be checked")),
            };
            self.add(verdict, &format!("{} model", model.role.name()), detail);
        }
    }
}
