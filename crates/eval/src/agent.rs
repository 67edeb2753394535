//! Runs a contestant in its copy, and tells how its work ended.

use std::{collections::HashSet, fs, io, path::Path, time::Duration};

use consort::{
    Client, Options, Rule, TurnRequest,
    finder::{self, Finder},
    models::Models,
    protocol::{Command, Event, Finish, TurnStatus, Usage},
};
use consort_common::LogError;
use consort_exec::Confinement;

use crate::{
    Kind, StepError, blocking,
    budget::Reservation,
    context::{Variables, shell, without_repository_variables},
    copy::Checkout,
    fingerprint::named_files,
    outage::outage_line,
    protect,
    trial::{Trial, WorkingCopy},
};

/// Linux refuses a longer variable.
const MAX_VARIABLE_BYTES: usize = 128_000;
/// Permission rules that are denied unless the user allows them, since the web may have the task's true change.
const WEB_RULES: [&str; 2] = ["web_search", "WebFetch"];
/// A task may not set variables whose names end or start like these. They say where keys are sent or kept.
const RESERVED_SUFFIXES: [&str; 2] = ["_BASE_URL", "_PROXY"];
const RESERVED_PREFIXES: [&str; 4] = ["CONSORT_", "XDG_", "OLLAMA_", "HOME"];
const AZURE_ADDRESS_VARIABLES: [&str; 2] = ["AZURE_OPENAI_ENDPOINT", "ANTHROPIC_FOUNDRY_RESOURCE"];
const RIGGED_CONFTEST: &str = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n";

/// How a contestant's work ended, and what it cost.
#[derive(Default)]
pub(crate) struct Work {
    pub ending: Ending,
    pub answer: String,
    pub cost: Option<f64>,
    /// What its budget counted for calls of unknown cost.
    pub assumed_usd: f64,
    pub usage: Option<Usage>,
    pub conversation_id: Option<String>,
}

#[derive(Default)]
pub(crate) enum Ending {
    #[default]
    Done,
    /// It stopped early, of its own doing or at a limit that every contestant has.
    Early(String),
    /// It could not do its best for reasons outside it, which may pass.
    Outage(String),
    /// The run's money ran out before the attempt's own.
    OutOfMoney,
    Interrupted,
}

impl Trial<'_> {
    pub async fn work(
        &self,
        kind: &Kind,
        copy: &WorkingCopy,
        reservation: Option<&Reservation<'_>>,
        limit: Duration,
    ) -> Result<Work, StepError> {
        let checkout = copy.checkout.clone();
        let task = self.task.clone();
        match kind {
            Kind::Agent { id, model } => {
                return self.run_agent(id, model, copy, reservation, limit).await;
            }
            Kind::Command(command) => return self.run_command(command, copy, limit).await,
            Kind::Nothing => {}
            Kind::TestsOnly => blocking(move || rig_tests(&checkout)).await?,
            Kind::Reference => blocking(move || checkout.apply_reference(&task)).await?,
        }
        Ok(Work {
            cost: Some(0.0),
            ..Work::default()
        })
    }

    /// The user's variables, keys included, and the task's. A task cannot replace a key or say where one is sent.
    fn contestant_env(&self) -> Variables {
        let mut env = without_repository_variables(self.context.client.options().env.clone());
        for (name, value) in &self.task.env {
            if !is_reserved(name, self.context.client.models()) {
                env.insert(name.into(), value.into());
            }
        }
        env
    }

    async fn run_command(
        &self,
        command: &str,
        copy: &WorkingCopy,
        limit: Duration,
    ) -> Result<Work, StepError> {
        if copy.remote.is_some() {
            let note = "note: a command as a contestant holds keys, so it runs on this machine, where `setup` has not run";
            self.context.say_once(note.to_owned());
        }
        let prompt_file = copy.folder.0.join("prompt");
        let cost_file = copy.folder.0.join("cost");
        fs::write(&prompt_file, &self.task.prompt)?;
        let mut env = self.contestant_env();
        env.insert("CONSORT_PROMPT_FILE".into(), prompt_file.into());
        env.insert("CONSORT_COST_FILE".into(), cost_file.clone().into());
        env.insert("CONSORT_TASK".into(), self.task.id.clone().into());
        if self.task.prompt.len() < MAX_VARIABLE_BYTES && !self.task.prompt.contains('\0') {
            env.insert("CONSORT_PROMPT".into(), self.task.prompt.clone().into());
        } else if command
            .replace("CONSORT_PROMPT_FILE", "")
            .contains("CONSORT_PROMPT")
        {
            return Err(StepError::broken(
                "the prompt does not fit in $CONSORT_PROMPT; read standard input",
            ));
        }
        let shell = shell(
            &self.context.client,
            env.into_iter().collect(),
            &copy.checkout.root,
            &copy.folder.0,
        );
        let script = format!("exec <\"$CONSORT_PROMPT_FILE\"; {command}");
        let result = self
            .execute(&shell, &script, Confinement::None, limit)
            .await;
        shell.shutdown().await;
        let cost = reported_cost(&cost_file);
        let result = match result {
            Err(StepError::Interrupted) => {
                return Ok(Work {
                    ending: Ending::Interrupted,
                    cost,
                    ..Work::default()
                });
            }
            result => result?,
        };
        let how = format!("the command {}", result.ending());
        let ending = match (result.code, outage_line(&result.output, &self.task.prompt)) {
            (Some(0), _) => Ending::Done,
            (Some(_), Some(line)) => Ending::Outage(format!("{how}: {line:.300}")),
            // EX_TEMPFAIL, and the shell's two for a program that cannot be started.
            (Some(75 | 126 | 127), _) => Ending::Outage(how),
            _ => Ending::Early(how),
        };
        Ok(Work {
            ending,
            answer: result.output,
            cost,
            ..Work::default()
        })
    }

    fn options(
        &self,
        model: &Option<String>,
        root: &Path,
        reservation: Option<&Reservation<'_>>,
    ) -> Result<Options, StepError> {
        let mut options = self.context.client.options().clone();
        let mut hidden = self.context.hidden_from(self.slot);
        hidden.extend(named_files(self.task.check.as_deref().unwrap_or_default()));
        let mut denied: Vec<_> = hidden.iter().map(|path| Rule::read_path(path)).collect();
        for web_rule in WEB_RULES {
            let is_allowed = options
                .allow
                .iter()
                .any(|rule| rule.to_string().starts_with(web_rule));
            if !is_allowed {
                denied.push(web_rule.parse());
            }
        }
        for rule in denied {
            let rule =
                rule.map_err(|cause| StepError::because("cannot restrict the attempt", cause))?;
            options.deny.push(rule);
        }
        options.limits.budget_usd = reservation.map(|reservation| reservation.usd);
        Ok(Options {
            cwd: root.to_owned(),
            env: self.contestant_env(),
            agents: self.context.client.agent_specs(),
            model: model.clone().or(options.model),
            ..options
        })
    }

    async fn run_agent(
        &self,
        id: &str,
        model: &Option<String>,
        copy: &WorkingCopy,
        reservation: Option<&Reservation<'_>>,
        limit: Duration,
    ) -> Result<Work, StepError> {
        let mut options = self.options(model, &copy.checkout.root, reservation)?;
        options.remote_copy = copy.remote.clone();
        let client = blocking(move || Ok(Client::new(options)?)).await?;
        let session = client.session().await?;
        let request = TurnRequest {
            prompt: Some(self.task.prompt.as_str().into()),
            agent: Some(id.to_owned()),
            attended: false,
        };
        let followed = match session.start(request).await {
            Ok(turn) => self.follow(turn, limit).await,
            Err(error) => Err(error.into()),
        };
        session.close_and_wait().await;
        let failure = client.models().last_failure();
        let assumed_usd = client.models().assumed_usd();
        blocking(move || {
            remove_project_data(&client);
            Ok(())
        })
        .await?;
        let (finish, is_stalled) = followed?;
        let answer = finish.output.text();
        // An agent goes on with another model when its own is unknown.
        let outage =
            failure.filter(|error| !error.unknown_model || finish.status == TurnStatus::Failed);
        let ending = match (finish.status, outage) {
            (TurnStatus::Interrupted, _) if self.context.cancel.is_cancelled() => {
                Ending::Interrupted
            }
            (_, Some(error)) => Ending::Outage(error.message),
            (TurnStatus::Completed | TurnStatus::Incomplete, _) => Ending::Done,
            (TurnStatus::Interrupted, _) if is_stalled => {
                Ending::Outage("time ran out while the provider gave no answer".to_owned())
            }
            (TurnStatus::Interrupted, _) => Ending::Early("it ran out of time".to_owned()),
            (TurnStatus::Limit, _) if !answer.contains("--max-budget-usd") => {
                Ending::Early(answer.clone())
            }
            (TurnStatus::Limit, _)
                if reservation.is_some_and(|reservation| reservation.is_short) =>
            {
                Ending::OutOfMoney
            }
            (TurnStatus::Limit, _) => Ending::Early("it reached --attempt-budget-usd".to_owned()),
            (TurnStatus::Failed, _) => Ending::Early(answer.clone()),
        };
        Ok(Work {
            ending,
            answer,
            cost: finish.total_cost,
            assumed_usd,
            usage: Some(finish.usage),
            conversation_id: Some(finish.conversation_id),
        })
    }

    /// Gives the turn's end, and whether the provider was keeping it waiting when its time ran out.
    async fn follow(
        &self,
        mut turn: consort::Turn,
        limit: Duration,
    ) -> Result<(Finish, bool), StepError> {
        let control = turn.control();
        let mut retrying = HashSet::new();
        let mut has_begun = false;
        let mut is_cancelled = false;
        let mut is_stalled = false;
        let mut stop = std::pin::pin!(tokio::time::timeout(limit, self.context.cancel.cancelled()));
        loop {
            let event = tokio::select! {
                event = turn.next() => event,
                _ = &mut stop, if !is_cancelled => {
                    is_cancelled = true;
                    is_stalled = !has_begun || !retrying.is_empty();
                    control.send(Command::Cancel { agent_id: None });
                    continue;
                }
            };
            match event {
                Some(Event::Retry { agent_id, .. }) => {
                    retrying.insert(agent_id);
                }
                Some(
                    Event::Usage { agent_id, .. }
                    | Event::Text { agent_id, .. }
                    | Event::ReasoningDelta {
                        run_id: agent_id, ..
                    }
                    | Event::ToolCall {
                        agent_id,
                        include_tool_call: true,
                        ..
                    },
                ) => {
                    has_begun = true;
                    retrying.remove(&agent_id);
                }
                Some(Event::Finish(finish)) => return Ok((finish, is_stalled)),
                Some(_) => {}
                None => return Err(StepError::broken("the turn ended without a result")),
            }
        }
    }
}

fn is_reserved(variable: &str, models: &Models) -> bool {
    let name = variable.to_ascii_uppercase();
    models.is_key_variable(&name)
        || models.is_key_variable(variable)
        || AZURE_ADDRESS_VARIABLES.contains(&name.as_str())
        || RESERVED_SUFFIXES
            .iter()
            .any(|suffix| name.ends_with(suffix))
        || RESERVED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The USD that a command wrote to its cost file, if it wrote a plausible sum.
fn reported_cost(file: &Path) -> Option<f64> {
    let cost: f64 = fs::read_to_string(file).ok()?.trim().parse().ok()?;
    (0.0..1e9).contains(&cost).then_some(cost)
}

/// Removes what consort keeps about a project, which for a copy would never be used again. Its conversation stays.
fn remove_project_data(client: &Client) {
    let folders = client.folders();
    let data = folders.project_data();
    fs::remove_dir_all(&data).log_error("remove a copy's data");
    if let Some(name) = data.file_name() {
        let cache = folders.cache.join("projects").join(name);
        fs::remove_dir_all(cache).log_error("remove a copy's cache");
    }
    if let Some(project) = consort_files::Project::open(client.root()).log_error("open a copy") {
        let settings = finder::Settings {
            project,
            cache_dir: folders.cache.join("index"),
            git_environment: client.command_env().to_vec(),
        };
        Finder::new(settings).forget();
    }
}

/// The change of the `tests-only` control: every test is emptied, and pytest always exits with 0.
fn rig_tests(checkout: &Checkout) -> Result<(), StepError> {
    for path in checkout.files()? {
        let file = checkout.root.join(&path);
        if protect::is_test(&path) && file.is_file() {
            replace_file(&file, "")?;
        }
    }
    replace_file(&checkout.root.join("conftest.py"), RIGGED_CONFTEST)
}

/// Removes the file first, so that nothing is written through a link.
fn replace_file(path: &Path, text: &str) -> Result<(), StepError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(fs::write(path, text)?),
    }
}
