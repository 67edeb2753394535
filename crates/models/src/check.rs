use std::time::Duration;

use consort_protocol::ModelRole;
use futures_util::future::join_all;

use crate::{
    Chosen, Models, Provider,
    endpoint::Endpoint,
    explain::advice,
    failure::{Cause, Failure},
    provider::Kind,
};

const LIST_PATIENCE: Duration = Duration::from_secs(3);

/// How one provider answered [`Models::check`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderCheck {
    /// Which one.
    pub provider: &'static Provider,
    /// Where it was asked.
    pub address: String,
    /// Whether anything answered there.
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
        let checks = self.endpoints.iter().filter_map(|endpoint| {
            let served: Vec<_> = roles
                .iter()
                .filter(|(_, chosen)| chosen.model.kind() == endpoint.provider.kind)
                .collect();
            let set_up = endpoint.key.is_some()
                || (endpoint.moved && endpoint.provider.is_local())
                || !served.is_empty();
            set_up.then(|| self.check_endpoint(endpoint, served))
        });
        join_all(checks.collect::<Vec<_>>()).await
    }

    /// The models that can be chosen, as `provider/model`: those of each provider that has a key, and of each local
    /// server that is set up. A provider that is slow to list them gives those that were known before.
    pub async fn names(&self) -> Vec<String> {
        let lead = self
            .choose(None, ModelRole::Lead)
            .ok()
            .map(|chosen| chosen.model.kind());
        let set_up = self.endpoints.iter().filter(|endpoint| {
            let provider = endpoint.provider;
            endpoint.key.is_some()
                || (provider.is_local() && (endpoint.moved || lead == Some(provider.kind)))
        });
        let lists = set_up.map(|endpoint| async move {
            let _ = tokio::time::timeout(LIST_PATIENCE, endpoint.refresh()).await;
            endpoint
                .catalog
                .ids()
                .into_iter()
                .map(move |id| format!("{}/{id}", endpoint.provider.id))
        });
        join_all(lists.collect::<Vec<_>>())
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    async fn check_endpoint(
        &self,
        endpoint: &Endpoint,
        served: Vec<&(ModelRole, Chosen)>,
    ) -> ProviderCheck {
        let mut failure = endpoint.refresh().await.err();
        let has_list = failure.is_none();
        // OpenRouter shows its list to anyone.
        if has_list && endpoint.provider.kind == Kind::OpenRouter {
            failure = endpoint.get(&["key"], &[]).await.err();
        }
        let mut models = Vec::new();
        for (role, Chosen { model, .. }) in served {
            // OpenRouter lists few of its `:variant` names.
            let plain = model
                .id
                .split(':')
                .next()
                .filter(|_| model.kind() == Kind::OpenRouter);
            let mut ids = std::iter::once(model.id.as_str()).chain(plain);
            let listed =
                has_list.then(|| ids.any(|id| endpoint.catalog.listed_facts(id).is_some()));
            let window = if has_list && endpoint.is_ollama() {
                self.ollama_window(model).await
            } else {
                self.limits(model).window
            };
            let suggestion = if listed == Some(false) {
                self.similar_model(model)
            } else {
                String::new()
            };
            models.push(ModelCheck {
                role: *role,
                name: model.name().to_owned(),
                listed,
                window,
                suggestion,
            });
        }
        let cause = failure.as_ref().map(|failure| failure.cause);
        let key_accepted = match cause {
            None => Some(true),
            Some(Cause::Auth) => Some(false),
            Some(_) => None,
        };
        let answered =
            |failure: &Failure| failure.status.is_some() || failure.cause == Cause::WrongAddress;
        ProviderCheck {
            provider: endpoint.provider,
            address: endpoint.address(),
            reachable: failure.as_ref().is_none_or(answered),
            key_accepted: key_accepted.filter(|_| endpoint.key.is_some()),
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
}
