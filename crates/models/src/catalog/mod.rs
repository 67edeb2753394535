//! Windows and prices: a built-in table, overlaid with what the endpoint in use lists.

mod listing;
mod price;

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use consort_common::lock;
use reqwest::Url;
use serde::{Deserialize, Serialize};

pub(crate) use self::price::Price;
use crate::{Provider, endpoint::Endpoint, failure::Failure, history::digest, provider::Kind};

const REFRESH_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// What is known of one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub images: Option<bool>,
    pub price: Option<Price>,
}

type Table = BTreeMap<String, Facts>;

/// The models of one endpoint. Nothing is read until it is asked for.
pub(crate) struct Catalog {
    provider: &'static Provider,
    /// A local server's list is not kept, since its window changes from launch to launch.
    file: Option<PathBuf>,
    built_in: OnceLock<Table>,
    listed: OnceLock<Mutex<Table>>,
    refresh_started: AtomicBool,
}

impl Catalog {
    pub fn new(provider: &'static Provider, base: Option<&Url>, cache_dir: Option<&Path>) -> Self {
        let file = cache_dir.zip(base).filter(|_| !provider.is_local());
        Self {
            provider,
            file: file.map(|(folder, base)| {
                folder.join(format!(
                    "models-{}-{}.json",
                    provider.id,
                    digest(base.as_str())
                ))
            }),
            built_in: OnceLock::new(),
            listed: OnceLock::new(),
            refresh_started: AtomicBool::new(false),
        }
    }

    pub fn facts(&self, id: &str) -> Facts {
        if self.provider.kind == Kind::Ollama {
            // Ollama passes `cloud` tags on to its paid service.
            return Facts {
                price: (!id.ends_with("cloud")).then(Price::free),
                ..Facts::default()
            };
        }
        let known = self
            .built_in()
            .get(undated(id))
            .cloned()
            .unwrap_or_default();
        let listed = self.listed_facts(id).unwrap_or_default();
        Facts {
            window: listed.window.or(known.window),
            max_output: listed.max_output.or(known.max_output),
            images: listed.images.or(known.images),
            price: listed.price.or(known.price),
        }
    }

    /// The endpoint's own entry for a model.
    pub fn listed_facts(&self, id: &str) -> Option<Facts> {
        let listed = lock(self.listed());
        let alias = || {
            listed
                .iter()
                .find(|(own, _)| undated(own) == id || own.strip_suffix(":latest") == Some(id))
        };
        // llama.cpp answers to any name with the one model that it has.
        let only = || {
            listed
                .first_key_value()
                .filter(|_| self.provider.kind == Kind::Compatible && listed.len() == 1)
        };
        listed
            .get_key_value(id)
            .or_else(alias)
            .or_else(only)
            .map(|(_, facts)| facts.clone())
    }

    /// The ids that the endpoint lists, or the built-in ones while it has listed none.
    pub fn ids(&self) -> Vec<String> {
        let listed = lock(self.listed());
        if listed.is_empty() {
            self.built_in()
        } else {
            &*listed
        }
        .keys()
        .cloned()
        .collect()
    }

    fn built_in(&self) -> &Table {
        self.built_in.get_or_init(|| {
            let own = |(name, facts): (String, Facts)| {
                Some((
                    name.strip_prefix(self.provider.id)?
                        .strip_prefix('/')?
                        .to_owned(),
                    facts,
                ))
            };
            built_in_table().into_iter().filter_map(own).collect()
        })
    }

    fn listed(&self) -> &Mutex<Table> {
        self.listed.get_or_init(|| {
            let saved = self
                .file
                .as_ref()
                .and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
            Mutex::new(saved.unwrap_or_default())
        })
    }

    fn is_fresh(&self) -> bool {
        let age = self
            .file
            .as_ref()
            .and_then(|file| fs::metadata(file).ok()?.modified().ok()?.elapsed().ok());
        age.is_some_and(|age| age < REFRESH_AFTER)
    }

    fn save(&self) -> io::Result<()> {
        let Some((file, folder)) = self
            .file
            .as_ref()
            .and_then(|file| Some((file, file.parent()?)))
        else {
            return Ok(());
        };
        let text = serde_json::to_vec(&*lock(self.listed()))?;
        fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&draft, text)?;
        draft.persist(file)?;
        Ok(())
    }
}

impl Endpoint {
    /// Fetches the list of models now.
    pub async fn refresh(&self) -> Result<(), Failure> {
        let outcome = listing::fetch(self)
            .await
            .map(|table| *lock(self.catalog.listed()) = table);
        // An endpoint that has no list is not asked again today either. A cache that cannot be written costs only that.
        if outcome
            .as_ref()
            .err()
            .is_none_or(|failure| matches!(failure.status, Some(404 | 405 | 501)))
        {
            let _ = self.catalog.save();
        }
        outcome
    }

    pub fn refresh_in_background(self: &Arc<Self>) {
        if self.provider.kind != Kind::Ollama
            && !self.catalog.refresh_started.swap(true, Ordering::Relaxed)
        {
            let endpoint = self.clone();
            tokio::spawn(async move {
                if !endpoint.catalog.is_fresh() {
                    let _ = endpoint.refresh().await;
                }
            });
        }
    }
}

fn built_in_table() -> Table {
    serde_json::from_str(include_str!("built_in.json")).expect("the built-in table is valid")
}

/// The built-in models as `provider/model`.
pub(crate) fn built_in_names() -> Vec<String> {
    built_in_table().into_keys().collect()
}

/// `claude-haiku-4-5` for its snapshot `claude-haiku-4-5-20251001`.
pub(crate) fn undated(id: &str) -> &str {
    let is_date = |word: &str| word.len() == 8 && word.bytes().all(|byte| byte.is_ascii_digit());
    id.rsplit_once('-')
        .filter(|(_, last)| is_date(last))
        .map_or(id, |(name, _)| name)
}
