//! The options that the user gave a conversation, which hold when it is continued unless they give others.

use std::{ffi::OsStr, path::PathBuf};

use consort_journal::Log;
use consort_models::Provider;
use consort_policy::{Mode, Rule};
use consort_protocol::ModelRole;
use serde::{Deserialize, Serialize};

use crate::{Client, Error, Options};

/// The journal's stream with a record for each time that the conversation was opened, which is also how a trace finds
/// those times. No agent's id starts with `#`.
pub(crate) const OPENINGS_STREAM: &str = "#restrictions";
/// The stream of the options as they were changed while the conversation was open. Unless its last record is `null`,
/// that beats the other stream's.
const ADJUSTED_STREAM: &str = "#adjusted";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SavedOptions {
    /// The model that was named for every agent.
    model: Option<String>,
    /// Whether that model is local. A history that was kept on this machine must not go to a hosted one by oversight.
    is_local: bool,
    /// The variable that said where the local server was, if one did.
    server_variable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<crate::Effort>,
    /// Whether the project's agents and hooks were in force.
    trusted: bool,
    /// This is restored only if it is stricter than the mode that would apply.
    permissions: Option<Mode>,
    budget_usd: Option<f64>,
    deny: Vec<Rule>,
    pub(super) check: Option<String>,
    setup: Option<String>,
    teammates: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runner: Option<String>,
    branch: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    worktree: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    added_folders: Vec<PathBuf>,
    /// These three were given for one turn, and are restored only while it is unfinished.
    pub(super) until: Option<String>,
    pub(super) accept_failing: Option<bool>,
    pub(super) allow_test_changes: Option<bool>,
}

impl SavedOptions {
    pub fn of(client: &Client) -> Self {
        let options = client.options();
        let local = named_local_provider(client);
        let server_variable = local.map(|provider| provider.base_variable.to_owned());
        Self {
            model: options.model.clone(),
            is_local: local.is_some(),
            server_variable: server_variable.filter(|name| is_set(client, name)),
            effort: options.effort,
            trusted: client.is_trusted(),
            permissions: options.permissions.filter(|mode| *mode < Mode::Full),
            budget_usd: options.limits.budget_usd,
            deny: options.deny.clone(),
            check: options.workers.check.clone(),
            setup: options.workers.setup.clone(),
            teammates: options.workers.teammates.clone(),
            runner: options.workers.runner.clone(),
            branch: options.branch.clone(),
            worktree: options.worktree,
            added_folders: client.added_folders().to_vec(),
            until: options.until.clone(),
            accept_failing: options.workers.accept_failing,
            allow_test_changes: options.workers.allow_test_changes,
        }
    }

    /// The part that may travel in a `RunState`. A state that comes from elsewhere must not name a command to run or
    /// a branch to write, nor loosen the check. It has no budget either, which the embedding program gives each run.
    pub fn portable(self) -> Self {
        Self {
            model: self.model,
            is_local: self.is_local,
            server_variable: self.server_variable,
            trusted: self.trusted,
            permissions: self.permissions,
            deny: self.deny,
            ..Self::default()
        }
    }

    /// `client`, with whatever its options leave open taken from here.
    pub fn restore(self, client: &Client, is_unfinished: bool) -> Result<Client, Error> {
        self.check_restorable(client, is_unfinished)?;
        let given = client.options();
        let mut options = given.clone();
        self.fill_in(&mut options, client, is_unfinished);
        let is_unchanged = options.model == given.model
            && options.effort == given.effort
            && options.permissions == given.permissions
            && options.deny.len() == given.deny.len()
            && options.limits == given.limits
            && options.workers == given.workers
            && options.until == given.until
            && options.branch == given.branch
            && options.worktree == given.worktree
            && options.add_dirs == given.add_dirs;
        if is_unchanged {
            return Ok(client.clone());
        }
        client.with(|own| *own = options)
    }

    pub(super) fn save_as_adjusted(&self, log: &Log) {
        log.append(ADJUSTED_STREAM, 1, self.to_json());
    }

    fn check_restorable(&self, client: &Client, is_unfinished: bool) -> Result<(), Error> {
        if client.options().model.is_none()
            && let Some(model) = &self.model
            && let Some(variable) = &self.server_variable
            && !is_set(client, variable)
        {
            return Err(
                Error::usage(format!("This conversation ran on the local model {model}."))
                    .hint(format!("Set {variable} again, or choose a model with -m.")),
            );
        }
        if is_unfinished && self.trusted && !client.held_back().is_empty() {
            return Err(Error::usage(
                "The interrupted turn ran with the project trusted, and may rely on its agents and hooks.",
            )
            .hint("Pass --trust, or run `consort trust`."));
        }
        Ok(())
    }

    fn fill_in(self, options: &mut Options, client: &Client, is_unfinished: bool) {
        let usual_budget = client.config().settings.limits.budget_usd();
        let budget = self
            .budget_usd
            .filter(|usd| is_unfinished || *usd < usual_budget);
        fill(&mut options.limits.budget_usd, budget);
        let model = self
            .model
            .filter(|model| self.is_local || is_reachable(client, model));
        fill(&mut options.model, model);
        fill(&mut options.effort, self.effort);
        let stricter_mode = self.permissions.filter(|mode| *mode < client.permissions());
        fill(&mut options.permissions, stricter_mode);
        fill(&mut options.workers.check, self.check);
        fill(&mut options.workers.teammates, self.teammates);
        fill(&mut options.workers.runner, self.runner);
        fill(&mut options.workers.setup, self.setup);
        fill(&mut options.branch, self.branch);
        options.worktree |= self.worktree;
        for folder in self.added_folders {
            // A link that has taken the folder's place leads to one that the user never named.
            let is_same = folder.canonicalize().is_ok_and(|real| real == folder);
            if is_same && folder.is_dir() && !client.added_folders().contains(&folder) {
                options.add_dirs.push(folder);
            }
        }
        if is_unfinished {
            fill(&mut options.until, self.until);
            fill(&mut options.workers.accept_failing, self.accept_failing);
            fill(
                &mut options.workers.allow_test_changes,
                self.allow_test_changes,
            );
        }
        // Giving a denied rule as an allow rule lifts it.
        let given: Vec<String> = options
            .deny
            .iter()
            .chain(&options.allow)
            .map(Rule::to_string)
            .collect();
        for rule in self.deny {
            if !given.contains(&rule.to_string()) {
                options.deny.push(rule);
            }
        }
    }

    fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// Records that the conversation is opened with this client's options.
pub(super) fn save(client: &Client, log: &Log) {
    let given = SavedOptions::of(client).to_json();
    if log.agents() > 0 || given != SavedOptions::default().to_json() {
        log.append(OPENINGS_STREAM, 1, given);
    }
}

/// `client`, with whatever its options leave open taken from the conversation.
pub(super) async fn inherit(
    client: &Client,
    log: &Log,
    is_unfinished: bool,
) -> Result<Client, Error> {
    let Some(adjusted) = latest(log, ADJUSTED_STREAM).await? else {
        let saved = latest(log, OPENINGS_STREAM).await?.unwrap_or_default();
        return saved.restore(client, is_unfinished);
    };
    let client = adjusted.restore(client, is_unfinished)?;
    // The adjustments are now among the client's options, and from here on flags that are given again must beat them.
    save(&client, log);
    log.append(ADJUSTED_STREAM, 1, "null".to_owned());
    Ok(client)
}

async fn latest(log: &Log, stream: &str) -> Result<Option<SavedOptions>, Error> {
    let Some(record) = log.setting(stream).await? else {
        return Ok(None);
    };
    serde_json::from_str(&record)
        .map_err(|cause| Error::failed("the journal is damaged").caused_by(cause))
}

fn fill<T>(option: &mut Option<T>, saved: Option<T>) {
    if option.is_none() {
        *option = saved;
    }
}

/// The provider of the model that the options name, if it is a local one.
fn named_local_provider(client: &Client) -> Option<&'static Provider> {
    client.options().model.as_ref()?;
    let chosen = client.models().choose(None, ModelRole::Lead).ok()?;
    chosen
        .model
        .provider()
        .filter(|provider| provider.is_local())
}

/// Whether the client can use this very model, and not only a substitute.
fn is_reachable(client: &Client, model: &str) -> bool {
    let chosen = client.models().choose(Some(model), ModelRole::Lead);
    chosen.is_ok_and(|chosen| chosen.notice.is_none())
}

fn is_set(client: &Client, variable: &str) -> bool {
    let value = client.options().env.get(OsStr::new(variable));
    value.is_some_and(|value| !value.is_empty())
}
