//! The client: consort, set up for one project.

mod catalog;
mod history;
mod services;
mod setup;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use consort_config::{Resolved, keys};
use consort_finder::{Hit, Progress, Query};
use consort_models::{Models, Provider};
use consort_policy::{Mode, Rule};
use consort_protocol::Finish;
use services::Services;
pub(crate) use services::is_key_variable;
pub(crate) use setup::Setup;

use crate::{Error, ErrorKind, Folders, Options};

/// consort, set up for one project. Clones share their connections and journal; separate clients share nothing.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Setup>);

impl Client {
    /// Reads the configuration and the users' agents. It starts no process, opens no connection and writes only caches.
    pub fn new(options: Options) -> Result<Self, Error> {
        let services = Services::read(&options)?;
        Setup::new(services, options, None).map(Self)
    }

    /// A client with some options changed, which shares this one's journal.
    ///
    /// Unless `cwd`, `env`, `model`, `trust`, `deny`, `recording`, `mcp_servers`, `skills_dir` or `add_dirs` change, it reads no
    /// file again and shares the connections too, so it is cheap enough to make for every run.
    pub fn with(&self, change: impl FnOnce(&mut Options)) -> Result<Self, Error> {
        let mut options = self.options().clone();
        change(&mut options);
        if !options.reads_as(self.options()) {
            return self.renewed(options);
        }
        Setup::new(self.0.services.clone(), options, Some(&self.0)).map(Self)
    }

    /// As [`new`](Self::new), but sharing this client's journal and, in the same project, its lock on writes.
    pub fn renewed(&self, options: Options) -> Result<Self, Error> {
        let services = Services::read(&options)?;
        Setup::new(services, options, Some(&self.0)).map(Self)
    }

    /// Runs one request in a new conversation, with nobody to answer questions. [`prompt`](Self::prompt) can do more.
    pub async fn run(&self, prompt: &str) -> Result<Finish, Error> {
        Ok(self.prompt(prompt).await?.finish)
    }

    /// The project's checkpoints.
    pub fn undo(&self) -> &consort_undo::Store {
        &self.0.services.undo
    }

    /// The project's real path.
    pub fn root(&self) -> &Path {
        self.config().root()
    }

    /// The real paths of the further folders that agents work in.
    pub fn added_folders(&self) -> &[PathBuf] {
        &self.config().on_disk.added_folders
    }

    /// What it was made from.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// Where consort keeps its files.
    pub fn folders(&self) -> &Folders {
        self.config().folders()
    }

    /// The providers and their models.
    pub fn models(&self) -> &Models {
        &self.0.services.models
    }

    /// The environment of the processes that consort starts. It holds no key of a provider or a search service.
    pub fn command_env(&self) -> &[(OsString, OsString)] {
        &self.0.services.command_env
    }

    /// The keys of providers and search services, to be kept out of whatever is shown or stored.
    pub fn secrets(&self) -> &[String] {
        &self.0.services.secrets
    }

    /// The permission mode in force.
    pub fn permissions(&self) -> Mode {
        self.config().settings.permissions.mode()
    }

    /// The steps that one agent may take in a turn.
    pub fn step_limit(&self) -> u32 {
        self.config().settings.limits.steps()
    }

    /// What the user should be told about the set-up, though it works.
    pub fn warnings(&self) -> &[String] {
        &self.config().warnings
    }

    /// The one of the [`warnings`](Self::warnings) which says that files wait for trust, if any do.
    pub fn trust_warning(&self) -> Option<String> {
        self.config().on_disk.trust_warning()
    }

    /// Whether the project's declarations are in force.
    pub fn is_trusted(&self) -> bool {
        self.config().catalog().is_trusted()
    }

    /// The project's files that wait for trust.
    pub fn held_back(&self) -> &[PathBuf] {
        &self.config().on_disk.held_back
    }

    /// The project's files that trust covers, sorted. It loads held-back scripts, to learn what they import.
    pub fn declarations(&self) -> Vec<PathBuf> {
        self.config().on_disk.declarations()
    }

    /// What the user must know of the project's hooks before trusting it, if anything.
    pub fn hook_warning(&self) -> Option<&'static str> {
        self.config().catalog().hook_warning()
    }

    /// Trusts the declarations as this client read them, or withdraws trust. It takes effect in later clients.
    pub fn set_trust(&self, trusted: bool) -> Result<(), Error> {
        self.config().on_disk.set_trust(trusted)
    }

    /// The settings in force, from every file and option.
    pub fn settings(&self) -> &consort_settings::Config {
        &self.config().settings
    }

    /// A new handle to the runner that the settings choose, if any. It starts nothing yet.
    pub fn runner(&self) -> Result<Option<consort_runner::Runner>, Error> {
        if let Some(copy) = &self.options().remote_copy {
            return Ok(Some(copy.runner()));
        }
        let env = &self.options().env;
        consort_runner::Runner::chosen(self.settings(), self.root(), env, self.command_env())
    }

    /// The allow rules in force, saved ones too, and the deny rules.
    pub fn rules(&self) -> Result<(Vec<Rule>, Vec<Rule>), Error> {
        Ok((self.0.allow_rules()?, self.0.deny_rules()?))
    }

    /// Sets one string, such as `["models", "lead"]`, in the user's `config.toml` for later clients. Comments stay.
    pub fn save_setting(&self, keys: &[&str], value: &str) -> Result<(), Error> {
        consort_config::save_setting(self.folders(), keys, value)
    }

    /// Saves a provider's key for later clients, in a file that only this user can read. Returns its path.
    pub fn save_key(&self, provider: &Provider, key: &str) -> Result<PathBuf, Error> {
        keys::save(self.folders(), provider.id, key)
    }

    /// Removes a provider's saved key, and returns whether there was one.
    pub fn remove_key(&self, provider: &Provider) -> Result<bool, Error> {
        keys::remove(self.folders(), provider.id)
    }

    /// Whether commands can be sandboxed on this system, or why not.
    pub fn sandbox_support(&self) -> Result<(), String> {
        let shell = self.0.shell("doctor");
        shell
            .sandbox_support()
            .map_err(|unsupported| unsupported.reason)
    }

    /// The sandbox that commands get, or why they get none.
    pub fn sandbox_kind(&self) -> Result<crate::SandboxKind, Error> {
        consort_extensions::sandbox_kind(&*self.0, &self.0.shell("doctor"))
    }

    /// Whether the basic sandbox can be had on this system, and what it lacks.
    pub fn basic_sandbox_support(&self) -> Result<crate::BasicSandbox, crate::Unsupported> {
        self.0.shell("doctor").basic_sandbox_support()
    }

    /// The files that best match a query, by an index that is first brought up to date. It blocks.
    pub fn find(
        &self,
        query: &str,
        limit: usize,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Hit>, Error> {
        let finder = self.0.finder();
        let hidden = self.hidden()?;
        finder
            .refresh(&hidden, &|| false, progress)
            .and_then(|_| finder.search(&Query::new(query, limit), &hidden))
            .map_err(|cause| Error::wrap(ErrorKind::Failed, cause))
    }

    /// Whether agents may not see a real path.
    pub fn hidden(&self) -> Result<impl Fn(&Path) -> bool + Sync + use<>, Error> {
        let policy = self.0.policy("find")?;
        Ok(move |path: &Path| policy.hides(path))
    }

    pub(crate) fn config(&self) -> &Resolved {
        &self.0.config
    }
}
