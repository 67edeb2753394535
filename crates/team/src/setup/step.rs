//! One set-up command: offline in the sandbox, then there with the network, and as a last resort outside it, with
//! the user's consent.

use std::{sync::Arc, time::Duration};

use consort_engine::{Context, ToolError};
use consort_exec::{Denial, Status};
use consort_policy::{Access, Confinement, Mode, Verdict};
use consort_toolchains::setup::{Install, Offline, Update, lacks_network, missed_cache, quote};
use consort_tools::{LocalWorkspace, SetupCommand, Workspace, describe_outcome};
use consort_worktree::Tree;

use super::{
    SetupError,
    stale::{Need, Needs},
};
use crate::{Error, Team, blocking, lock, off_thread};

pub(super) const LONGEST_RUN: Duration = Duration::from_secs(30 * 60);
const TAIL_BYTES: usize = 2000;
/// The shell's status for a program that it cannot find.
const NOT_FOUND: Status = Status::Exited(127);

/// The copy that is being set up.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub team: &'a Team,
    pub tree: &'a Tree,
    pub workspace: &'a Arc<LocalWorkspace>,
    pub context: &'a Context,
}

/// A command in two forms: one that stays offline, and one that may use the network.
pub(super) struct Step<'a> {
    offline: &'a str,
    online: &'a str,
    /// The update that this is the installer's command for. `None` if the user has named the command.
    detected: Option<&'a Update>,
    updates: Vec<&'a Update>,
    /// Those whose installers it may run.
    installs: Vec<Install>,
}

/// How a command failed.
pub(super) struct Failure {
    status: Status,
    denial: Option<Denial>,
    /// Whether the proxy refused one of its connections.
    was_refused: bool,
    output: String,
    /// The end of the output, without secrets.
    pub tail: String,
}

impl<'a> Step<'a> {
    pub fn detected(need: &'a Need) -> Option<Self> {
        let commands = need.commands.as_ref()?;
        Some(Self {
            offline: &commands.offline,
            online: &commands.online,
            detected: Some(&need.update),
            updates: vec![&need.update],
            installs: vec![need.update.install().clone()],
        })
    }

    pub fn named(command: &'a str, needs: &'a Needs) -> Self {
        Self {
            offline: command,
            online: command,
            detected: None,
            updates: needs.updates.iter().map(|need| &need.update).collect(),
            installs: needs.installs.clone(),
        }
    }

    pub async fn run(&self, place: Place<'_>) -> Result<(), SetupError> {
        if let Some(fault) = self.detected.and_then(Update::fault) {
            return Err(SetupError::Broken(fault));
        }
        if self.online.is_empty() {
            return Ok(());
        }
        let mut why = "It cannot be run in a sandbox here.".to_owned();
        if let Some(confinement) = self.first_confinement(place).await? {
            let Some(failure) = self.attempt(place, confinement, true).await? else {
                return Ok(());
            };
            self.judge_confined(&failure)?;
            let Some(failure) = self.try_online(place, confinement, failure).await? else {
                return Ok(());
            };
            why = format!("In the sandbox it failed:\n{}", failure.tail);
        }
        self.ask_to_leave(place, &why).await?;
        match self.attempt(place, Confinement::None, false).await? {
            None => Ok(()),
            Some(failure) => Err(self.judge_online(&failure)),
        }
    }

    /// Runs it in the sandbox again, where its connections ask the user. Fails if leaving the sandbox would not help, or
    /// would get around a refusal.
    async fn try_online(
        &self,
        place: Place<'_>,
        confinement: Confinement,
        offline: Failure,
    ) -> Result<Option<Failure>, SetupError> {
        if confinement != Confinement::Project {
            return Ok(Some(offline));
        }
        let key = self.question_key(place);
        if let Some(refusal) = lock(&place.team.setups.refusals).get(&key) {
            return Err(refusal.clone());
        }
        let refuse = |reason: String| {
            let refusal = SetupError::Unavailable(format!("{reason}\n{}", self.change()));
            lock(&place.team.setups.refusals).insert(key.clone(), refusal.clone());
            refusal
        };
        let mut opened_port = None;
        loop {
            let Some(failure) = self.attempt(place, confinement, false).await? else {
                return Ok(None);
            };
            if failure.was_refused {
                return Err(refuse(self.describe(&failure)));
            }
            // A registry on the user's machine is a port of the host, which the proxy does not serve.
            let port = match failure.denial {
                Some(Denial::HostPort(port)) if opened_port.is_none() => port,
                _ => {
                    self.judge_confined(&failure)?;
                    return Ok(Some(failure));
                }
            };
            match place.context.permit(&Access::Port(port)).await {
                Ok(_) => opened_port = Some(port),
                Err(ToolError::Stopped) => return Err(SetupError::Stopped),
                Err(ToolError::Failed(reason)) => {
                    return Err(refuse(format!(
                        "{} needs port {port} of this machine. {reason}",
                        self.name()
                    )));
                }
            }
        }
    }

    /// How the dependencies differ from the user's.
    fn change(&self) -> String {
        if self.updates.is_empty() {
            return "The dependencies are the same as yours.".to_owned();
        }
        let summaries: Vec<_> = self.updates.iter().map(|it| it.summary()).collect();
        summaries.join("\n")
    }

    /// An answer holds for one turn, command and set of dependencies.
    fn question_key(&self, place: Place<'_>) -> (u32, String) {
        let identities: Vec<_> = self.updates.iter().map(|it| it.identity()).collect();
        (
            place.context.turn(),
            format!("{}\n{identities:?}", self.online),
        )
    }

    /// Does what can be done offline.
    pub async fn try_offline(&self, place: Place<'_>) -> Result<(), SetupError> {
        if !self.offline.is_empty()
            && let Some(confinement) = self.first_confinement(place).await?
        {
            self.attempt(place, confinement, true).await?;
        }
        Ok(())
    }

    /// How the offline attempt runs. `None` if there is to be none.
    async fn first_confinement(&self, place: Place<'_>) -> Result<Option<Confinement>, SetupError> {
        place.context.offer_basic_sandbox().await?;
        let site = place.context.site();
        let access = Access::Command {
            command: self.online.to_owned(),
            cwd: site.environment.root().to_owned(),
            unsandboxed: false,
        };
        let is_named = self.detected.is_none();
        let is_read_only = place.context.is_read_only();
        match site.policy.judge(&access, is_read_only, &*site.environment) {
            Verdict::Deny(reason) => Err(SetupError::Unavailable(format!(
                "{} was refused: {reason}",
                self.name()
            ))),
            // Only with full permissions does a rule or the mode let set-up out of the sandbox.
            Verdict::Allow(Confinement::None) => {
                let is_full = site.policy.mode() == Mode::Full;
                if is_full && !is_named {
                    return Ok(Some(Confinement::None));
                }
                Ok(None)
            }
            Verdict::Allow(confinement) => Ok(Some(confinement)),
            Verdict::Ask(request) if request.confinement == Confinement::None => Ok(None),
            // Naming a command is consent to run it in the sandbox.
            Verdict::Ask(request) if is_named => Ok(Some(request.confinement)),
            Verdict::Ask(request) => {
                let mut answers = place.team.setups.answers.lock().await;
                let question = (place.context.turn(), request.action);
                if answers.get(&question) != Some(&true) {
                    place.context.permit(&access).await?;
                    answers.insert(question, true);
                }
                Ok(Some(request.confinement))
            }
        }
    }

    /// Fails if neither the network nor leaving the sandbox would help.
    fn judge_confined(&self, failure: &Failure) -> Result<(), SetupError> {
        let was_hindered = failure.denial.is_some()
            || failure.was_refused
            || missed_cache(&failure.output)
            || lacks_network(&failure.output);
        match self.detected {
            Some(_) if failure.status == NOT_FOUND => {
                Err(SetupError::Unavailable(self.describe(failure)))
            }
            Some(update) => match update.fault_shown_by(&failure.output) {
                Some(fault) => Err(self.blame(&fault, failure)),
                None => Ok(()),
            },
            None if was_hindered => Ok(()),
            None => Err(SetupError::Broken(self.describe(failure))),
        }
    }

    fn judge_online(&self, failure: &Failure) -> SetupError {
        let is_missing = self.detected.is_some() && failure.status == NOT_FOUND;
        if is_missing || lacks_network(&failure.output) {
            return SetupError::Unavailable(self.describe(failure));
        }
        match self
            .detected
            .and_then(|it| it.fault_shown_by(&failure.output))
        {
            Some(fault) => self.blame(&fault, failure),
            None => SetupError::Broken(self.describe(failure)),
        }
    }

    fn blame(&self, fault: &str, failure: &Failure) -> SetupError {
        SetupError::Broken(format!("{fault}\n{}", self.describe(failure)))
    }

    fn describe(&self, failure: &Failure) -> String {
        format!("{} failed:\n{}", self.name(), failure.tail)
    }

    fn name(&self) -> String {
        format!("The set-up command `{}`", self.online)
    }

    /// Asks once a turn for each command and set of dependencies.
    async fn ask_to_leave(&self, place: Place<'_>, why: &str) -> Result<(), SetupError> {
        let context = place.context;
        if context.site().policy.mode() == Mode::Full {
            return Ok(());
        }
        let change = self.change();
        let question = self.question_key(place);
        let answers = context.wait(place.team.setups.answers.lock()).await;
        let mut answers = answers.ok_or(SetupError::Stopped)?;
        let is_allowed = match answers.get(&question) {
            Some(answer) => *answer,
            None => {
                let action = format!("run `{}` outside the sandbox", self.online);
                let reason = format!(
                    "A copy of the project cannot be set up in the sandbox. Outside it, the command and the \
                     packages' install scripts can use the network and change any file.\n{change}"
                );
                context.confirm(action, reason).await?
            }
        };
        answers.insert(question, is_allowed);
        if is_allowed {
            return Ok(());
        }
        let refusal = format!(
            "{} was not permitted to leave the sandbox. To permit it, approve it in an interactive run, or pass \
             --permissions full.\n{change}",
            self.name()
        );
        context.notice(&refusal);
        Err(SetupError::Unavailable(format!("{refusal}\n{why}")))
    }

    async fn attempt(
        &self,
        place: Place<'_>,
        allowed: Confinement,
        is_offline: bool,
    ) -> Result<Option<Failure>, SetupError> {
        // The user's dependencies are brought in first, so that set-up starts from them.
        let workspace = place.workspace.clone();
        off_thread(move || workspace.runner()).await??;
        let tree = place.tree.clone();
        blocking(move || tree.expect_setup()).await?;

        let mut offline = if is_offline {
            Offline::new(&self.installs)
        } else {
            Offline::default()
        };
        let mut caches = None;
        let mut also_writable = Vec::new();
        // Those stand-ins cannot take downloads, so with the network it uses the ones that the sandbox always has.
        if is_offline && allowed != Confinement::None {
            let (lent, folder) = self.lend_caches(place, offline).await?;
            also_writable.push(folder.path().to_owned());
            offline = lent;
            caches = Some(folder);
        }

        let mut script = self.preamble(place, &offline);
        script += if is_offline {
            self.offline
        } else {
            self.online
        };
        tracing::debug!(
            is_offline,
            ?allowed,
            is_detected = self.detected.is_some(),
            "running set-up"
        );
        let command = SetupCommand {
            also_writable,
            may_ask: !is_offline,
            ..setup_command(script, allowed)
        };
        let result = execute(place.workspace.clone(), command, place.context).await;
        blocking(move || {
            drop(caches);
            offline.finish()
        })
        .await?;
        result
    }

    /// The lines that go before the command: its variables, and the removal of packages that it would leave behind.
    fn preamble(&self, place: Place<'_>, offline: &Offline) -> String {
        let mut script = String::new();
        for install in &self.installs {
            for (name, value) in install.installer.variables_in_copy() {
                script += &format!("export {name}={value}\n");
            }
        }
        for (name, value) in &offline.variables {
            script += &format!("export {name}={}\n", quote(value));
        }
        let leftovers = self.detected.map(Update::leftovers).unwrap_or_default();
        for leftover in leftovers {
            let path = place.tree.top().join(leftover);
            // The files that are checked can hold links, and this may run outside the sandbox.
            if path.ancestors().skip(1).any(|folder| folder.is_symlink()) {
                continue;
            }
            script += &format!("rm -rf {}\n", quote(&path.to_string_lossy()));
        }
        script
    }

    /// Makes stand-ins for the user's caches, in a folder that no other command can write to.
    async fn lend_caches(
        &self,
        place: Place<'_>,
        mut offline: Offline,
    ) -> Result<(Offline, tempfile::TempDir), Error> {
        let installs = self.installs.clone();
        let env = place.team.settings.shell.env.clone();
        let tree = place.tree.clone();
        let lending = off_thread(move || {
            let folder = tree.temporary_folder().map_err(std::io::Error::other)?;
            offline.lend_caches(&installs, tree.top(), &env, folder.path())?;
            Ok((offline, folder))
        });
        lending.await?.map_err(Error::Caches)
    }
}

pub(super) fn setup_command(script: String, confinement: Confinement) -> SetupCommand {
    SetupCommand {
        script,
        confinement,
        also_writable: Vec::new(),
        may_ask: false,
        timeout: LONGEST_RUN,
    }
}

/// Runs a command at the root of a workspace, and ends whatever it leaves running. `None` if it succeeds.
pub(super) async fn execute(
    workspace: Arc<dyn Workspace>,
    command: SetupCommand,
    context: &Context,
) -> Result<Option<Failure>, SetupError> {
    let mut running = workspace.run_setup(command, context.clone().into());
    let outcome = match context.wait(&mut running).await {
        Some(outcome) => outcome?,
        // It has been told to stop too, and still has to end its processes.
        None => running.await?,
    };
    tracing::debug!(status = ?outcome.status, "set-up ended");
    let output = match outcome.status {
        Status::Exited(0) => return Ok(None),
        Status::Stopped => return Err(SetupError::Stopped),
        Status::Running => format!(
            "{}\n{}\nStopped after {} minutes.",
            outcome.stdout,
            outcome.stderr,
            LONGEST_RUN.as_secs() / 60
        ),
        Status::Exited(_) | Status::Signalled(_) => describe_outcome(&outcome).text,
    };
    // Secrets are redacted before the cut, which could leave part of a secret.
    let shown = context.redactor().redact(output.trim()).into_owned();
    let start = shown.ceil_char_boundary(shown.len().saturating_sub(TAIL_BYTES));
    Ok(Some(Failure {
        status: outcome.status,
        denial: outcome.denial,
        was_refused: !outcome.refused.is_empty(),
        tail: shown[start..].to_owned(),
        output,
    }))
}
