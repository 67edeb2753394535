//! The tables of `config.toml`. See the macro `table!` in `layer.rs` for what a declaration can say.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
};

use consort_models::{Protocol, TokenPrice};
use consort_policy::{Mode, Rule, SandboxKind};
use consort_protocol::{Effort, ModelRole};
use serde::{Deserialize, Serialize};

use crate::{checks, layer::table};

table! {
    /// One layer of settings, or several that have been combined.
    pub struct Config {
        /// Which models are used, and how patiently.
        models: ModelSettings,
        /// How hard each role's agents think.
        effort: EffortSettings,
        /// Settings for single agents, by id.
        agents: BTreeMap<String, AgentSettings>,
        /// Settings for single providers, by id.
        providers: BTreeMap<String, ProviderSettings> { check: checks::providers; },
        /// Prices, by `provider/model`.
        prices: BTreeMap<String, TokenPrice> { check: checks::prices; },
        /// What agents may do unasked.
        permissions: PermissionSettings,
        /// What one turn may use.
        limits: LimitSettings,
        /// How isolated workers run.
        workers: WorkerSettings,
        /// Other places where workers' commands and checks can run, by name.
        runners: BTreeMap<String, RunnerSettings>,
        /// How the web is searched.
        search: SearchSettings,
        /// How language servers report on edits.
        diagnostics: DiagnosticSettings,
        /// Hooks in Claude Code's shape. They are read from each file, before the layers are combined.
        hooks: Option<serde_json::Value>,
    }
}

table! {
    /// The table `[models]`.
    pub struct ModelSettings {
        /// The model of the agents that do the work.
        lead: Option<String>,
        /// The model for searches and summaries.
        fast: Option<String>,
        /// The model for reviews.
        review: Option<String>,
        /// How long a call may be silent. By default, this depends on the provider.
        idle_timeout_seconds: Option<NonZeroU64>,
        /// How often a failed call is tried again.
        max_retries: Option<u32>,
    }
}

table! {
    /// The table `[effort]`. It is for agents with no effort of their own. Without it, each model uses its default.
    pub struct EffortSettings {
        /// For the agents that do the work.
        lead: Option<Effort>,
        /// For searches.
        fast: Option<Effort>,
        /// For reviews.
        review: Option<Effort>,
    }
}

table! {
    /// A table `[agents.ID]`.
    pub struct AgentSettings {
        /// The agent's model, in place of its role's.
        model: Option<String>,
        /// How hard it thinks, in place of what its definition or its role says.
        effort: Option<Effort>,
        /// What one such agent and its descendants may spend, in USD.
        budget_usd: Option<f64> { check: checks::budget; },
    }
}

table! {
    /// A table `[providers.ID]`.
    pub struct ProviderSettings {
        /// What a provider of the user's own speaks.
        protocol: Option<Protocol>,
        /// The address of its API.
        base_url: Option<String>,
        /// The variable that holds its key.
        key_env: Option<String>,
        /// A shell command that prints its key.
        key_command: Option<String>,
        /// Headers for every request, by name.
        headers: Option<BTreeMap<String, String>>,
        /// The id to send for a model, such as the name of its deployment.
        model_ids: Option<BTreeMap<String, String>>,
    }
}

table! {
    /// The table `[permissions]`.
    pub struct PermissionSettings {
        /// How much agents may do unasked.
        mode: Option<Mode> { default: Mode = Mode::Auto; untrusted: may_lower; },
        /// The weakest sandbox that will do. Without it, the user is asked where only the basic one can be had.
        sandbox: Option<SandboxKind>,
        /// What needs no approval.
        allow: Vec<Rule> { check: checks::allow_rules; },
        /// What always needs approval.
        ask: Vec<Rule> { untrusted: may_add; },
        /// What is refused in every mode.
        deny: Vec<Rule> { untrusted: may_add; },
    }
}

table! {
    /// What one turn may use, over its whole tree. `None` leaves a limit to the configuration or its default.
    #[derive(Copy, PartialEq)]
    pub struct LimitSettings {
        /// Spend in USD. A model with no known price is bound by it only if it is set.
        budget_usd: Option<f64> { default: f64 = 20.0; untrusted: may_lower; check: checks::budget; },
        /// Steps of one agent.
        steps: Option<NonZeroU32> { default: u32 = 200; untrusted: may_lower; },
        /// Agents started, not counting the root.
        agents: Option<u32> { default: u32 = 200; untrusted: may_lower; },
        /// Levels of agents below the root.
        depth: Option<usize> { default: usize = 4; untrusted: may_lower; },
        /// Model requests in flight.
        parallel: Option<NonZeroUsize> { default: usize = 32; untrusted: may_lower; },
        /// The size in tokens at which a history is pruned, if the model's window is not smaller.
        context_tokens: Option<NonZeroU64> { default: u64 = 200_000; untrusted: may_lower; },
        /// How long a child may show no sign of life before it is stopped.
        silence_seconds: Option<NonZeroU32> { default: u32 = 1800; untrusted: may_lower; },
    }
}

table! {
    /// How isolated workers run. `None` leaves a setting to the configuration or its default.
    #[derive(PartialEq)]
    pub struct WorkerSettings {
        /// The command that must pass before a change is merged. By default, it is the project's test command.
        check: Option<String>,
        /// The command that prepares a worker's or a check's copy. By default, the lockfile's installer runs when a
        /// change touches the dependencies. An empty command turns set-up off.
        setup: Option<String>,
        /// Whether tests that fail before any change are accepted without a question.
        accept_failing: Option<bool> { default: bool = false; },
        /// Whether changes that remove or rewrite tests land without anyone accepting them.
        allow_test_changes: Option<bool> { default: bool = false; },
        /// Where teammates run: `in-process`, which is the default, `tmux` or `iterm2`.
        teammates: Option<String>,
        /// The name of the runner on which commands and checks run. With none, or `local`, they run on this machine.
        runner: Option<String>,
    }
}

table! {
    /// A table `[runners.NAME]`.
    pub struct RunnerSettings {
        /// How it is reached.
        kind: Option<RunnerKind>,
        /// The container image, with the project's toolchain.
        image: Option<String>,
        /// The destination that `ssh` is given.
        host: Option<String>,
        /// A shell command that starts a shell elsewhere, which reads its standard input.
        command: Option<String>,
        /// The context of `kubectl`, if not the current one.
        context: Option<String>,
        /// The namespace, if not the context's.
        namespace: Option<String>,
        /// The processor time that a pod requests.
        cpu: Option<String>,
        /// The memory that a pod requests.
        memory: Option<String>,
        /// A pod template to start from.
        pod: Option<serde_json::Map<String, serde_json::Value>>,
        /// How many copies it holds at once.
        parallel: Option<NonZeroUsize>,
        /// Whether commands run in consort's sandbox there. By default, they do on `ssh` alone.
        sandbox: Option<bool>,
        /// The names of the user's variables that commands get.
        env: Vec<String>,
        /// Secret or ignored files that each copy gets, from the project's root.
        files: Vec<String>,
        /// A consort for the runner's platform, on this machine.
        binary: Option<String>,
        /// How long a link may be silent before it counts as lost.
        link_timeout_seconds: Option<NonZeroU64> { default: u64 = 30; },
    }
}

/// How a runner is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunnerKind {
    /// A Job for each busy copy, through `kubectl`.
    Kubernetes,
    /// One machine, through `ssh`.
    Ssh,
    /// Whatever a command starts.
    Command,
}

table! {
    /// The table `[search]`.
    pub struct SearchSettings {
        /// What searches. By default, it is the first service that is set up, or else the model's provider.
        backend: Option<SearchBackend>,
        /// The address of a SearXNG instance.
        searxng_url: Option<String>,
    }
}

table! {
    /// The table `[diagnostics]`.
    pub struct DiagnosticSettings {
        /// Whether language servers are used at all.
        enabled: Option<bool> { default: bool = true; untrusted: may_lower; },
        /// How long a result waits for the errors of an edit.
        wait_seconds: Option<u32> { default: u32 = 5; untrusted: may_lower; },
        /// How many servers may run at once in workers' copies.
        worker_servers: Option<usize> { default: usize = 2; untrusted: may_lower; },
        /// Servers of the user's own, and changes to the built-in ones, by name.
        servers: BTreeMap<String, LanguageServerSettings> { check: checks::language_servers; },
    }
}

table! {
    /// A table `[diagnostics.servers.NAME]`.
    pub struct LanguageServerSettings {
        /// Whether this server is used.
        enabled: Option<bool> { default: bool = true; },
        /// Its program and arguments.
        command: Option<Vec<String>>,
        /// How the names of its files end, such as `py`.
        extensions: Option<Vec<String>>,
        /// The protocol's id for its language, if that is not the extension.
        language: Option<String>,
        /// Its own settings.
        options: Option<serde_json::Value>,
    }
}

/// The names of the language servers that need no configuration.
pub const BUILT_IN_LANGUAGE_SERVERS: [&str; 4] = [
    "pyright",
    "typescript-language-server",
    "gopls",
    "rust-analyzer",
];

/// What carries out a web search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchBackend {
    /// The model's provider, with the key that it already has.
    Native,
    /// Brave Search.
    Brave,
    /// Exa.
    Exa,
    /// A SearXNG instance.
    Searxng,
}

impl EffortSettings {
    /// The effort that is set for a role.
    pub fn of_role(&self, role: ModelRole) -> Option<Effort> {
        match role {
            ModelRole::Lead => self.lead,
            ModelRole::Fast => self.fast,
            ModelRole::Review => self.review,
        }
    }
}

impl ModelSettings {
    /// The model that is named for a role. A blank name counts as none.
    pub fn of_role(&self, role: ModelRole) -> Option<&str> {
        let name = match role {
            ModelRole::Lead => &self.lead,
            ModelRole::Fast => &self.fast,
            ModelRole::Review => &self.review,
        };
        name.as_deref().filter(|name| !name.trim().is_empty())
    }
}
