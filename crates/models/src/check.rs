//! Checks of the providers that are set up, which spend no tokens.

use std::time::Duration;

use consort_protocol::ModelRole;
use futures_util::future::join_all;

use crate::{
    Chosen, Model, Models,
    endpoint::Endpoint,
    explain::advice,
    failure::{Cause, Failure},
    provider::Kind,
};

pub(crate) const LIST_PATIENCE: Duration = Duration::from_secs(3);

/// How one provider answered [`Models::check`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderCheck {
    /// Its id.
    pub provider: String,
    /// Where it was asked.
    pub address: String,
    /// Whether anything answered there. A cloud is not asked, since it has no request that is free.
    pub reachable: bool,
    /// `None` if there is no key, or the answer does not tell.
    pub key_accepted: Option<bool>,
    /// What went wrong, and what to do.
    pub problem: Option<String>,
    /// The roles that it serves.
    pub models: Vec<ModelCheck>,
}

/// The model of one role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelCheck {
    /// The role.
    pub role: ModelRole,
    /// Its model, as `provider/model`.
    pub name: String,
    /// Whether the provider lists it. `None` if the provider gave no list.
    pub listed: Option<bool>,
    /// Its window, if known.
    pub window: Option<u64>,
    /// `" Did you mean …?"` if it is not listed and something like it is; otherwise empty.
    pub suggestion: String,
}

impl ProviderCheck {
    /// Whether nothing was found wrong.
    pub fn is_ok(&self) -> bool {
        self.problem.is_none() && self.models.iter().all(|model| model.listed != Some(false))
    }
}

impl Models {
    /// Asks each provider that is set up for its list of models, which spends no tokens. A role that has no model is
    /// left out: [`choose`](Self::choose) says why.
    pub async fn check(&self) -> Vec<ProviderCheck> {
        let roles: Vec<_> = ModelRole::ALL
            .into_iter()
            .filter_map(|role| Some((role, self.choose(None, role).ok()?)))
            .collect();
        let mut checks = Vec::new();
        for endpoint in &self.endpoints {
            let served: Vec<_> = roles
                .iter()
                .filter(|(_, chosen)| chosen.model.is_at(endpoint))
                .collect();
            if endpoint.is_set_up() || !served.is_empty() {
                checks.push(self.check_endpoint(endpoint, served));
            }
        }
        join_all(checks).await
    }

    /// The models that can be chosen, as `provider/model`: those of each provider that has a key, and of each local
    /// server that is set up. A provider that is slow to list them gives those that were known before.
    pub async fn names(&self) -> Vec<String> {
        let lead = self.choose(None, ModelRole::Lead).ok();
        let mut lists = Vec::new();
        for endpoint in &self.endpoints {
            let serves_lead = lead.as_ref().is_some_and(|lead| lead.model.is_at(endpoint));
            if endpoint.is_set_up() || serves_lead {
                lists.push(listed_names(endpoint));
            }
        }
        join_all(lists).await.concat()
    }

    async fn check_endpoint(
        &self,
        endpoint: &Endpoint,
        served: Vec<&(ModelRole, Chosen)>,
    ) -> ProviderCheck {
        let is_asked = !endpoint.kind.is_cloud();
        let mut failure = match endpoint.address() {
            Err(problem) => Some(Failure::setup(problem)),
            Ok(_) if is_asked => endpoint.refresh().await.err(),
            Ok(_) => endpoint.credential(None).await.err(),
        };
        let has_list = is_asked && failure.is_none();
        // OpenRouter shows its list to anyone.
        if has_list && endpoint.kind == Kind::OpenRouter {
            failure = endpoint.get(&["key"], &[]).await.err();
        }
        let mut models = Vec::new();
        for (role, chosen) in served {
            models.push(self.check_model(*role, &chosen.model, has_list).await);
        }
        let cause = failure.as_ref().map(|failure| failure.cause);
        let key_accepted = match cause {
            _ if !is_asked || !endpoint.has_key() => None,
            None => Some(true),
            Some(Cause::Auth) => Some(false),
            Some(_) => None,
        };
        let answered =
            |failure: &Failure| failure.status.is_some() || failure.cause == Cause::WrongAddress;
        ProviderCheck {
            provider: endpoint.id.clone(),
            address: endpoint.shown_address(),
            reachable: is_asked && failure.as_ref().is_none_or(answered),
            key_accepted,
            problem: failure.map(|failure| {
                format!(
                    "{}. {}",
                    self.summary(endpoint, &failure),
                    advice(endpoint, failure.cause)
                )
            }),
            models,
        }
    }

    async fn check_model(&self, role: ModelRole, model: &Model, has_list: bool) -> ModelCheck {
        let listed = if has_list {
            Some(is_listed(model))
        } else {
            None
        };
        let window = if has_list && model.endpoint.is_ollama() {
            self.ollama_window(model).await
        } else {
            self.limits(model).window
        };
        let suggestion = if listed == Some(false) {
            self.similar_model(model)
        } else {
            String::new()
        };
        ModelCheck {
            role,
            name: model.name().to_owned(),
            listed,
            window,
            suggestion,
        }
    }
}

fn is_listed(model: &Model) -> bool {
    let catalog = model.endpoint.catalog();
    if catalog.listed_facts(&model.id).is_some() {
        return true;
    }
    // OpenRouter lists few of its `:variant` names.
    match model.id.split_once(':') {
        Some((plain, _)) if model.kind() == Kind::OpenRouter => {
            catalog.listed_facts(plain).is_some()
        }
        _ => false,
    }
}

async fn listed_names(endpoint: &Endpoint) -> Vec<String> {
    let provider = &endpoint.id;
    if tokio::time::timeout(LIST_PATIENCE, endpoint.try_refresh())
        .await
        .is_err()
    {
        tracing::debug!(provider, "the list of models did not come in time");
    }
    let mut ids = endpoint.catalog().ids();
    if let Some(configured) = endpoint.configured() {
        ids.extend(configured.model_ids.keys().cloned());
    }
    if ids.is_empty()
        && let Some(provider) = endpoint.built_in
    {
        ids.extend(
            ModelRole::ALL
                .iter()
                .filter_map(|role| provider.default_model(*role))
                .map(str::to_owned),
        );
    }
    ids.sort();
    ids.dedup();
    ids.iter().map(|id| format!("{provider}/{id}")).collect()
}
