//! The settings in force, and changes to them: trust, permissions and models.

use std::sync::Arc;

use consort::{Client, Effort, Mode, Options, Recording};
use consort_protocol::{Error, ErrorKind, ModelRole};

use super::{Host, blocking};
use crate::{
    Block, Choice, CommandInfo, Consent, Dialog, FrontEnd, Outcome, Request, SessionEvent, Setup,
    commands, display::TRUST_WARNING,
};

impl Host {
    pub fn setup(&self) -> Setup {
        let client = self.client();
        let commands = client.commands().into_iter().map(|command| CommandInfo {
            name: command.name,
            description: command.description,
            argument_hint: command.argument_hint,
        });
        Setup {
            permissions: client.permissions(),
            model: self.model(ModelRole::Lead).ok(),
            model_override: client.options().model.clone(),
            effort: self.effort(),
            commands: commands.collect(),
            agent_ids: client.agent_ids(),
            warnings: client.warnings().to_vec(),
            is_replay: client
                .options()
                .recording
                .as_ref()
                .is_some_and(Recording::is_replay),
        }
    }

    pub(super) fn announce_setup(&self) {
        self.hub.publish(SessionEvent::SetupChanged(self.setup()));
    }

    /// The name of a role's model.
    pub fn model(&self, role: ModelRole) -> Result<String, Error> {
        model_of(self.client(), role)
    }

    /// What the user should see and settle before the first turn.
    pub(super) async fn introduce(&self) -> Result<Outcome, Error> {
        if self.session.is_none() {
            self.base_client.check_branch().await?;
        }
        let mut outcome = self.warnings();
        if let Some(dialog) = self.trust_dialog() {
            outcome.dialogs.push(dialog);
            if self.front_end == FrontEnd::Editor {
                // There, each answer is followed by the warnings that still hold.
                outcome.blocks.clear();
            } else if let Some(warning) = self.base_client.trust_warning() {
                let told_by_dialog = Block::warning(warning);
                outcome.blocks.retain(|block| *block != told_by_dialog);
            }
        }
        if self.front_end == FrontEnd::Terminal
            && let Err(error) = self.client().models().choose(None, ModelRole::Lead)
        {
            // If nothing is set up at all, the dialog says enough.
            if !error.is_unconfigured() {
                outcome.blocks.push(Block::warning(error.to_string()));
            }
            outcome.dialogs.push(commands::login_dialog());
        }
        if self.front_end == FrontEnd::Terminal {
            outcome.blocks.extend(self.left_running().await);
        }
        self.announce_setup();
        Ok(outcome)
    }

    /// `None` if nothing waits for trust.
    pub fn trust_dialog(&self) -> Option<Dialog> {
        let client = &self.base_client;
        let mut names = Vec::new();
        for path in client.held_back() {
            names.push(
                path.strip_prefix(client.root())
                    .unwrap_or(path)
                    .to_string_lossy(),
            );
        }
        if names.is_empty() {
            return None;
        }
        let trust = |is_lasting| Request::Trust { is_lasting };
        let choices = if self.front_end == FrontEnd::Editor {
            // An editor has no `--trust` for a single conversation, and preselects no button.
            vec![
                Choice::request("Trust them in this conversation", "", trust(false)),
                Choice::request("Trust them until one changes", "", trust(true))
                    .giving(Consent::Always),
                Choice::request("Not now", "", Request::Warnings).giving(Consent::Refused),
            ]
        } else {
            vec![
                Choice::refusal("Not now", "they stay unused; /trust asks again"),
                Choice::request("Trust them", "until one of them changes", trust(true))
                    .giving(Consent::Always),
            ]
        };
        let mut dialog = Dialog::menu("Trust this project?", choices).saying(TRUST_WARNING);
        dialog.body.push(Block::Listing(names.join("\n")));
        if let Some(warning) = client.hook_warning() {
            dialog.body.push(Block::warning(warning));
        }
        dialog.is_warning = true;
        Some(dialog)
    }

    pub(super) async fn trust(&mut self, is_lasting: bool) -> Result<Outcome, Error> {
        self.require_idle()?;
        if is_lasting {
            let client = self.base_client.clone();
            blocking(move || client.set_trust(true)).await?;
        }
        self.reload(|options| options.trust |= !is_lasting).await?;
        Ok(self.warnings())
    }

    pub(super) fn warnings(&self) -> Outcome {
        let warnings = self.base_client.warnings().iter().map(Block::warning);
        Outcome {
            blocks: warnings.collect(),
            ..Outcome::default()
        }
    }

    /// The mode binds a running turn too, from its next call on.
    pub async fn set_permissions(&mut self, mode: Mode) -> Result<Outcome, Error> {
        let change = |options: &mut Options| options.permissions = Some(mode);
        if let Some(session) = self.open_session()
            && self.require_idle().is_err()
        {
            // In `full` mode a recording is guarded by rules that a running turn cannot be given.
            if mode == Mode::Full && self.client().options().recording.is_some() {
                self.require_idle()?;
            }
            session.adopt_permissions(&renew(self.client(), change).await?)?;
        }
        self.reload(change).await?;
        Ok(Outcome::default())
    }

    /// The lead's effort, unless that is left to its model.
    pub fn effort(&self) -> Option<Effort> {
        self.client().root_effort(self.lead())
    }

    pub async fn set_effort(&mut self, effort: Option<Effort>) -> Result<Outcome, Error> {
        self.reload(|options| options.effort = effort).await?;
        let level = self.effort().map_or("its model's default", Effort::name);
        Ok(self.note_change(&format!("The lead's effort is now {level}.")))
    }

    pub async fn set_model(&mut self, role: ModelRole, name: String) -> Result<Outcome, Error> {
        self.try_model(role, Some(name.clone())).await?;
        if self.client().options().model.is_some() {
            self.reload(|options| options.model = Some(name.clone()))
                .await?;
            return Ok(self.note_change(&format!(
                "As with -m, every agent uses {name} until you leave."
            )));
        }
        self.base_client
            .save_setting(&["models", role.name()], &name)?;
        self.reload(|_| ()).await?;
        let used = self.model(role)?;
        if used != name {
            return Ok(Block::warning(format!(
                "Saved, but this project's configuration sets {used}."
            ))
            .into());
        }
        Ok(self.note_change(&format!("The {} model is now {name}.", role.name())))
    }

    pub(super) async fn override_model(&mut self, model: Option<String>) -> Result<Outcome, Error> {
        self.try_model(ModelRole::Lead, model.clone()).await?;
        self.reload(|options| options.model.clone_from(&model))
            .await?;
        Ok(Outcome::default())
    }

    /// Fails if the role would have no usable model under this `-m`.
    async fn try_model(&self, role: ModelRole, model: Option<String>) -> Result<(), Error> {
        let trial = renew(&self.base_client, |options| options.model = model).await?;
        model_of(&trial, role).map(drop)
    }

    /// Reads the configuration again, with a change to the options. The conversation keeps whatever else it inherited.
    /// A running turn keeps the models that it began with.
    pub async fn reload(&mut self, change: impl Fn(&mut Options)) -> Result<(), Error> {
        let base_client = renew(&self.base_client, &change).await?;
        if self.session.is_some() {
            let client = renew(self.client(), &change).await?;
            let earlier = self.next_client.replace(client);
            if let Err(error) = self.adopt_settings().await {
                self.next_client = earlier;
                return Err(error);
            }
        }
        self.base_client = base_client;
        self.announce_setup();
        Ok(())
    }

    /// Gives the conversation the settings that wait for it, unless it is at work.
    pub(super) async fn adopt_settings(&mut self) -> Result<(), Error> {
        if self.require_idle().is_err() {
            return Ok(());
        }
        let Some(client) = self.next_client.clone() else {
            return Ok(());
        };
        self.stop_shell().await;
        let Some(session) = self.session.as_mut().and_then(Arc::get_mut) else {
            return Err(Error::new(
                ErrorKind::Internal,
                "The conversation is in use.",
            ));
        };
        session.reconfigure(&client).await?;
        self.next_client = None;
        Ok(())
    }

    fn note_change(&self, text: &str) -> Outcome {
        if self.hub.is_in_turn() {
            return Outcome::note(format!("{text} That holds from the next turn."));
        }
        Outcome::note(text)
    }
}

fn model_of(client: &Client, role: ModelRole) -> Result<String, Error> {
    match client.models().choose(None, role) {
        Ok(chosen) => Ok(chosen.model.name().to_owned()),
        Err(error) => Err(Error::wrap(ErrorKind::Usage, error)),
    }
}

async fn renew(client: &Client, change: impl FnOnce(&mut Options)) -> Result<Client, Error> {
    let client = client.clone();
    let mut options = client.options().clone();
    change(&mut options);
    blocking(move || client.renewed(options)).await
}
