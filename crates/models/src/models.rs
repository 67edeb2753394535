//! The entry point, and what it knows of each model's sizes and cache.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use consort_common::lock;

use crate::{
    Limits, Model, ModelError, PROVIDERS, Provider, Settings, StandIns,
    api::filled,
    auth::{Source, aws},
    catalog::{Facts, Price},
    endpoint::Endpoint,
    family::Family,
    http::Http,
    ids,
    pacing::CacheWarmups,
    provider::Kind,
    provider::{ANTHROPIC_HEADERS_VARIABLE, key_variables},
    schema_cache::SchemaCache,
    wire::Quirks,
};

/// Room for a large edit. More would only raise what budgets and OpenRouter set aside for each request.
const OUTPUT_CAP: u64 = 32_000;
const UNKNOWN_MODEL_OUTPUT_CAP: u64 = 16_384;
/// The least that every protocol takes.
const SMALLEST_OUTPUT_CAP: u64 = 16;

/// A shorter value of a header, such as `true`, is no secret, and hiding it everywhere would garble ordinary text.
const SHORTEST_SECRET_HEADER: usize = 8;

/// One client's view of the providers: its keys, connections, cool-downs and catalogs.
pub struct Models {
    pub(crate) settings: Arc<Settings>,
    pub(crate) endpoints: Vec<Arc<Endpoint>>,
    pub(crate) warmups: CacheWarmups,
    pub(crate) schemas: SchemaCache,
    pub(crate) stand_ins: Option<StandIns>,
    http: Arc<Http>,
    learned: Mutex<HashMap<String, Learned>>,
    /// The digests of the attachments that each model has refused.
    pub(crate) refused_attachments: Mutex<HashMap<String, Vec<u64>>>,
    pub(crate) last_failure: Mutex<Option<ModelError>>,
    pub(crate) assumed_usd: Mutex<f64>,
}

/// What using a model has shown about it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Learned {
    pub quirks: Quirks,
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub warned_of_window: bool,
    pub warned_of_price: bool,
    /// Its server has been asked whether it runs the model itself.
    pub asked_server: bool,
}

impl Models {
    /// Does no I/O.
    pub fn new(settings: Settings) -> Self {
        let http = Arc::new(Http::new(&settings));
        let settings = Arc::new(settings);
        let mut endpoints = Vec::new();
        for provider in PROVIDERS {
            endpoints.push(Arc::new(Endpoint::new(
                provider.id,
                provider.protocol,
                &settings,
                &http,
            )));
        }
        for (id, configured) in &settings.providers {
            if let Some(protocol) = configured.protocol
                && Provider::find(id).is_none()
            {
                endpoints.push(Arc::new(Endpoint::new(id, protocol, &settings, &http)));
            }
        }

        Self {
            settings,
            endpoints,
            warmups: CacheWarmups::default(),
            stand_ins: None,
            http,
            learned: Mutex::default(),
            refused_attachments: Mutex::default(),
            last_failure: Mutex::default(),
            assumed_usd: Mutex::default(),
            schemas: SchemaCache::default(),
        }
    }

    /// The latest call that failed for good, unless its prompt was too long. It tells an outage from an agent's failure.
    pub fn last_failure(&self) -> Option<ModelError> {
        lock(&self.last_failure).clone()
    }

    /// The model's sizes as now known. A local server's window is known once it has answered.
    pub fn limits(&self, model: &Model) -> Limits {
        let facts = self.facts(model);
        let learned = self.learn(model, |learned| *learned);
        let window = learned.window.or(facts.window);
        let known_cap = learned.max_output.or(facts.max_output);
        let mut max_output = known_cap
            .unwrap_or(UNKNOWN_MODEL_OUTPUT_CAP)
            .min(OUTPUT_CAP);
        if let Some(window) = window {
            max_output = max_output.min(window / 4);
        }
        Limits {
            window,
            max_output: max_output.max(SMALLEST_OUTPUT_CAP),
        }
    }

    /// The most USD that a call can cost: no input read from the cache, all of it written there, and a full reply.
    /// `None` if the price is unknown.
    pub fn worst_cost(&self, model: &Model, input_tokens: u64) -> Option<f64> {
        let price = self.facts(model).price?;
        Some(price.worst(input_tokens, self.limits(model).max_output))
    }

    /// How long the provider keeps a prompt cache that is not used. `None` if that is unknown.
    pub fn cache_life(&self, model: &Model) -> Option<Duration> {
        if model.is_local() || model.kind() == Kind::Groq {
            return None;
        }
        let minutes = match model.family {
            Family::Claude(_) | Family::Gemini(_) => 5,
            Family::Gpt(_) | Family::OSeries => 30,
            _ => return None,
        };
        Some(Duration::from_secs(minutes * 60))
    }

    /// Whether a variable is meant for a provider's key, and so is to be kept from child processes.
    pub fn is_key_variable(&self, name: &str) -> bool {
        self.key_variables().contains(&name)
    }

    fn key_variables(&self) -> Vec<&str> {
        let providers = self.settings.providers.values();
        let mut variables: Vec<_> = providers
            .filter_map(|provider| filled(provider.key_env.as_ref()))
            .collect();
        for variable in key_variables() {
            variables.push(variable);
        }
        variables
    }

    /// `keys`, with the keys and tokens that requests have carried so far. Those grow as commands print them and as they
    /// are renewed, so a redactor must ask each time.
    pub fn with_used_secrets(&self, keys: &[String]) -> Vec<String> {
        let mut secrets = keys.to_vec();
        for secret in self
            .endpoints
            .iter()
            .flat_map(|endpoint| endpoint.auth.used_secrets())
        {
            if !secrets.contains(&secret) {
                secrets.push(secret);
            }
        }
        secrets
    }

    /// Every provider key that is set, saved or [used](Self::with_used_secrets), and the values of the user's headers.
    pub fn secrets(&self) -> Vec<String> {
        let mut variables = self.key_variables();
        variables.retain(|name| *name != ANTHROPIC_HEADERS_VARIABLE);
        let bedrock = self.endpoint(Kind::Bedrock);
        if matches!(bedrock.auth.source, Source::Aws) && self.is_named(bedrock) {
            variables.extend(aws::SECRET_VARIABLES);
        }
        let set = variables
            .iter()
            .filter_map(|name| self.settings.variable(name));
        let saved = self
            .settings
            .keys
            .values()
            .filter_map(|key| filled(Some(key)));
        let given: Vec<String> = set.chain(saved).map(str::to_owned).collect();
        let mut secrets = self.with_used_secrets(&given);
        for (_, value) in self
            .endpoints
            .iter()
            .flat_map(|endpoint| endpoint.user_headers())
        {
            // The token of `Bearer TOKEN` can turn up alone.
            let without_scheme = value
                .strip_prefix("Bearer ")
                .or(value.strip_prefix("Basic "));
            let secret = without_scheme.unwrap_or(value).trim();
            if secret.len() >= SHORTEST_SECRET_HEADER {
                secrets.push(secret.to_owned());
            }
        }
        // Longest first, so that redacting one never leaves part of another.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
        secrets
    }

    /// The connections to providers, for other requests to share.
    pub fn http(&self) -> &Http {
        &self.http
    }

    pub(crate) fn endpoint(&self, kind: Kind) -> &Arc<Endpoint> {
        let mut endpoints = self.endpoints.iter();
        endpoints
            .find(|endpoint| endpoint.kind == kind)
            .expect("each kind has a row")
    }

    pub(crate) fn facts(&self, model: &Model) -> Facts {
        let mut facts = model
            .endpoint
            .catalog()
            .facts(&model.id)
            .or(self.makers_facts(model));
        facts.price = self.configured_price(model).or(facts.price);
        facts
    }

    /// What the maker says of a model that a cloud, a plan or a provider of the user's own serves.
    fn makers_facts(&self, model: &Model) -> Facts {
        let kind = model.kind();
        if !kind.is_cloud() && !matches!(kind, Kind::ChatGpt | Kind::Custom) {
            return Facts::default();
        }
        let mut facts = match ids::at_maker(model.unmapped_id()) {
            Some((maker, id)) => self.endpoint(maker).catalog().built_in_facts(&id),
            None => Facts::default(),
        };
        match kind {
            Kind::ChatGpt => facts.price = Some(Price::free()),
            // Nothing says that a gateway charges what the maker does.
            Kind::Custom => facts.price = None,
            _ => {}
        }
        facts
    }

    /// Reads or changes what has been learned of `model`.
    pub(crate) fn learn<T>(&self, model: &Model, change: impl FnOnce(&mut Learned) -> T) -> T {
        change(lock(&self.learned).entry(model.origin.clone()).or_default())
    }
}
