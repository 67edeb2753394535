//! Windows and prices: a built-in table, overlaid with what the endpoint in use lists.

mod listing;
mod price;

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use consort_common::{LogError, lock};

use serde::{Deserialize, Serialize};

pub(crate) use self::price::Price;
use crate::{endpoint::Endpoint, failure::Failure, history::digest, provider::Kind};

const REFRESH_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// What is known of one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub images: Option<bool>,
    pub price: Option<Price>,
    /// The server's list shows that it runs the model itself, and so is no gateway.
    #[serde(skip)]
    pub runs_on_server: bool,
}

impl Facts {
    /// These, with whatever they lack taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            window: self.window.or(other.window),
            max_output: self.max_output.or(other.max_output),
            images: self.images.or(other.images),
            price: self.price.or(other.price),
            runs_on_server: self.runs_on_server || other.runs_on_server,
        }
    }
}

type Table = BTreeMap<String, Facts>;

/// The models of one endpoint. Nothing is read until it is asked for.
pub(crate) struct Catalog {
    provider: String,
    kind: Kind,
    /// A local server's list is not kept, since its window changes from launch to launch.
    file: Option<PathBuf>,
    built_in: OnceLock<Table>,
    listed: OnceLock<Mutex<Table>>,
    refresh_started: AtomicBool,
    /// Set when the first refresh has ended, however it went.
    refreshed: tokio::sync::OnceCell<()>,
}

impl Catalog {
    pub fn new(endpoint: &Endpoint) -> Self {
        let mut file = None;
        if !endpoint.kind.is_local()
            && let Some(folder) = &endpoint.settings.cache_dir
            && let Some(base) = endpoint.base()
        {
            let name = format!("models-{}-{}.json", endpoint.id, digest(base.as_str()));
            file = Some(folder.join(name));
        }
        Self {
            provider: endpoint.id.clone(),
            kind: endpoint.kind,
            file,
            built_in: OnceLock::new(),
            listed: OnceLock::new(),
            refresh_started: AtomicBool::new(false),
            refreshed: tokio::sync::OnceCell::new(),
        }
    }

    pub fn facts(&self, id: &str) -> Facts {
        if self.kind == Kind::Ollama {
            // Ollama passes `cloud` tags on to its paid service.
            return Facts {
                price: if id.ends_with("cloud") {
                    None
                } else {
                    Some(Price::free())
                },
                ..Facts::default()
            };
        }
        self.listed_facts(id)
            .unwrap_or_default()
            .or(self.built_in_facts(id))
    }

    pub fn built_in_facts(&self, id: &str) -> Facts {
        self.built_in()
            .get(undated(id))
            .cloned()
            .unwrap_or_default()
    }

    /// The endpoint's own entry for a model.
    pub fn listed_facts(&self, id: &str) -> Option<Facts> {
        let listed = lock(self.listed());
        if let Some(facts) = listed.get(id) {
            return Some(facts.clone());
        }
        // llama.cpp answers to any name with the one model that it has.
        let takes_any_name = self.kind == Kind::Compatible && listed.len() == 1;
        for (own, facts) in listed.iter() {
            let is_alias = undated(own) == id || own.strip_suffix(":latest") == Some(id);
            if is_alias || takes_any_name {
                return Some(facts.clone());
            }
        }
        None
    }

    /// The ids that the endpoint lists, or the built-in ones while it has listed none.
    pub fn ids(&self) -> Vec<String> {
        let listed = lock(self.listed());
        let table = if listed.is_empty() {
            self.built_in()
        } else {
            &*listed
        };
        table.keys().cloned().collect()
    }

    fn built_in(&self) -> &Table {
        self.built_in.get_or_init(|| {
            let prefix = format!("{}/", self.provider);
            let mut own = Table::new();
            for (name, facts) in built_in_table() {
                if let Some(id) = name.strip_prefix(&prefix) {
                    own.insert(id.to_owned(), facts);
                }
            }
            own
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
        let Some(file) = &self.file else {
            return Ok(());
        };
        let folder = file.parent().expect("the file is in the cache folder");
        let text = serde_json::to_vec(&*lock(self.listed()))?;
        fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&draft, text)?;
        draft.persist(file)?;
        Ok(())
    }
}

impl Endpoint {
    /// Fetches the list of models now. The clouds have none that says what an account can call.
    pub async fn refresh(&self) -> Result<(), Failure> {
        match listing::fetch(self).await {
            Ok(table) => {
                *lock(self.catalog().listed()) = table;
                self.catalog().save().log_error("save the list of models");
                Ok(())
            }
            Err(failure) => {
                // An endpoint that has no list is not asked again today either.
                if matches!(failure.status, Some(404 | 405 | 501)) {
                    self.catalog().save().log_error("save the list of models");
                }
                Err(failure)
            }
        }
    }

    /// As [`refresh`](Self::refresh), for callers that can do with the list that they had.
    pub async fn try_refresh(&self) {
        if self.kind.is_cloud() {
            return;
        }
        if let Err(failure) = self.refresh().await {
            let provider = &self.id;
            tracing::debug!(provider, status = failure.status, cause = ?failure.cause, "no list of models came");
        }
    }

    /// Starts a refresh if the list is stale, once in a process.
    pub fn refresh_in_background(self: &Arc<Self>) {
        let has_started = self.catalog().refresh_started.swap(true, Ordering::Relaxed);
        if has_started || self.kind == Kind::Ollama || self.kind.is_cloud() {
            return;
        }
        let endpoint = self.clone();
        tokio::spawn(async move { endpoint.refresh_once().await });
    }

    /// Refreshes a stale list, or waits for the refresh that is under way.
    pub async fn refresh_once(&self) {
        let refresh = || async {
            if !self.catalog().is_fresh() {
                self.try_refresh().await;
            }
        };
        self.catalog().refreshed.get_or_init(refresh).await;
    }
}

// The figures are from the catalog of `@earendil-works/pi-ai` 1.11.0, with some windows from
// litellm 1.115.1.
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
    match id.rsplit_once('-') {
        Some((name, last)) if is_date(last) => name,
        _ => id,
    }
}
