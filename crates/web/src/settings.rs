use std::{collections::BTreeMap, sync::Arc};

use consort_models::Models;
use serde::{Deserialize, Serialize};

pub(crate) const BRAVE_KEY: &str = "BRAVE_API_KEY";
pub(crate) const EXA_KEY: &str = "EXA_API_KEY";
pub(crate) const CONTEXT7_KEY: &str = "CONTEXT7_API_KEY";
pub(crate) const SEARXNG_URL: &str = "SEARXNG_URL";

/// The variables that hold keys, to be kept from child processes.
pub const KEY_VARIABLES: &[&str] = &[BRAVE_KEY, EXA_KEY, CONTEXT7_KEY];

/// The keys that are set in `env`, to be redacted.
pub fn secrets(env: &BTreeMap<String, String>) -> Vec<String> {
    KEY_VARIABLES
        .iter()
        .filter_map(|name| filled(env.get(*name)))
        .map(str::to_owned)
        .collect()
}

/// What the user has set up. It holds keys, so it has no `Debug`.
#[derive(Clone)]
pub struct Settings {
    /// The environment. An empty value counts as unset.
    pub env: BTreeMap<String, String>,
    /// For native search, and for its proxies and TLS roots.
    pub models: Arc<Models>,
    /// What searches. By default, the first of SearXNG, Brave and Exa that is set up, or else the model's provider.
    pub backend: Option<Backend>,
    /// A SearXNG instance. `SEARXNG_URL` wins.
    pub searxng_url: Option<String>,
    /// Where the hosted services are.
    pub base_urls: BaseUrls,
}

/// What carries out a web search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// The model's provider, with the key that it already has.
    Native,
    /// Brave Search.
    Brave,
    /// Exa.
    Exa,
    /// A SearXNG instance.
    Searxng,
}

/// The origins of the hosted services. The default is the real ones.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct BaseUrls {
    pub brave: String,
    pub exa: String,
    pub context7: String,
}

impl Default for BaseUrls {
    fn default() -> Self {
        Self {
            brave: "https://api.search.brave.com".to_owned(),
            exa: "https://api.exa.ai".to_owned(),
            context7: "https://context7.com".to_owned(),
        }
    }
}

impl Settings {
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        filled(self.env.get(name))
    }

    pub(crate) fn searxng(&self) -> Option<&str> {
        self.variable(SEARXNG_URL)
            .or(filled(self.searxng_url.as_ref()))
    }

    pub(crate) fn chosen_backend(&self) -> Backend {
        let set_up = [
            (Backend::Searxng, self.searxng()),
            (Backend::Brave, self.variable(BRAVE_KEY)),
            (Backend::Exa, self.variable(EXA_KEY)),
        ];
        let first = set_up
            .into_iter()
            .find_map(|(backend, setting)| setting.and(Some(backend)));
        self.backend.or(first).unwrap_or(Backend::Native)
    }
}

fn filled(value: Option<&String>) -> Option<&str> {
    Some(crate::text::trimmed(value?)).filter(|value| !value.is_empty())
}
