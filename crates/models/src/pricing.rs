//! Prices that the user gives, and what a budget counts for a call whose cost is unknown.

use std::net::IpAddr;

use consort_common::{LogError, lock};
use consort_protocol::Usage;
use reqwest::Url;
use serde::Deserialize;

use crate::{Model, Models, catalog::Price, check::LIST_PATIENCE, is_loopback, provider::Kind};

/// What a budget counts for a hosted model with no known price: more than all but a few models cost.
pub const ASSUMED_PRICE: TokenPrice = TokenPrice {
    input: 30.0,
    output: 150.0,
    cache_read: Some(3.0),
    cache_write: None,
};

/// The output that a budget counts for a call whose tokens the provider did not report.
const ASSUMED_OUTPUT_TOKENS: u64 = 1000;

/// USD for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenPrice {
    /// Of input.
    pub input: f64,
    /// Of output, reasoning included.
    pub output: f64,
    /// Of input read from the cache. By default, as other input.
    pub cache_read: Option<f64>,
    /// Of input written to the cache. By default, as other input.
    pub cache_write: Option<f64>,
}

impl TokenPrice {
    /// Whether every rate is a finite number, and none is negative.
    pub fn is_valid(&self) -> bool {
        let rates = [
            Some(self.input),
            Some(self.output),
            self.cache_read,
            self.cache_write,
        ];
        rates
            .into_iter()
            .flatten()
            .all(|rate| rate.is_finite() && rate >= 0.0)
    }
}

impl Models {
    /// Whether somebody bills for this model, and consort has no way to learn how much. OpenRouter reports each cost.
    pub fn lacks_price(&self, model: &Model) -> bool {
        self.is_billed(model)
            && model.kind() != Kind::OpenRouter
            && self.facts(model).price.is_none()
    }

    /// Whether a ChatGPT plan pays for this model, so that its calls count as costing nothing.
    pub fn is_paid_by_plan(&self, model: &Model) -> bool {
        model.kind() == Kind::ChatGpt && self.configured_price(model).is_none()
    }

    /// Whether this is the first time that anyone asks, so that the user hears of a missing price once.
    pub fn is_first_price_warning(&self, model: &Model) -> bool {
        !self.learn(model, |learned| {
            std::mem::replace(&mut learned.warned_of_price, true)
        })
    }

    /// As [`worst_cost`](Self::worst_cost), but at the assumed price for a model that [lacks one](Self::lacks_price).
    pub fn worst_assumed_cost(&self, model: &Model, input_tokens: u64) -> Option<f64> {
        if !self.lacks_price(model) {
            return self.worst_cost(model, input_tokens);
        }
        Some(Price::from(ASSUMED_PRICE).worst(input_tokens, self.limits(model).max_output))
    }

    /// Gives what a budget counts, beyond the known cost, for the requests of one call that have none. It is never
    /// shown as a cost. `input_tokens` is the caller's estimate for each request.
    pub fn assume_cost(&self, model: &Model, usage: &Usage, input_tokens: u64) -> f64 {
        let usd = self.assumed_cost(model, usage, input_tokens);
        *lock(&self.assumed_usd) += usd;
        usd
    }

    /// The sum of all that [`assume_cost`](Self::assume_cost) has given.
    pub fn assumed_usd(&self) -> f64 {
        *lock(&self.assumed_usd)
    }

    /// Whether the model counts as billed only because its server, on the user's own network, has not been
    /// [asked](Self::ask_if_free).
    pub fn may_prove_free(&self, model: &Model) -> bool {
        is_on_own_server(model)
            && self.lacks_price(model)
            && !self.learn(model, |learned| learned.asked_server)
    }

    /// Learns from the list of a server on the user's own network whether it runs the model or is a gateway to it.
    pub async fn ask_if_free(&self, model: &Model) {
        if self.may_prove_free(model) {
            let listing = Box::pin(model.endpoint.refresh_once());
            let listed = tokio::time::timeout(LIST_PATIENCE, listing).await;
            listed.log_error("wait for the list of models");
            self.learn(model, |learned| learned.asked_server = true);
        }
    }

    fn assumed_cost(&self, model: &Model, usage: &Usage, input_tokens: u64) -> f64 {
        if usage.unpriced_requests == 0 || !self.is_billed(model) {
            return 0.0;
        }
        let known = self.facts(model).price;
        if known.is_none() && usage.input_tokens > 0 {
            return Price::from(ASSUMED_PRICE).of(usage);
        }
        let price = known.unwrap_or_else(|| ASSUMED_PRICE.into());
        price.worst(input_tokens, ASSUMED_OUTPUT_TOKENS) * usage.unpriced_requests as f64
    }

    pub(crate) fn configured_price(&self, model: &Model) -> Option<Price> {
        let price = self.settings.prices.get(&model.origin);
        price.copied().map(Price::from)
    }

    fn is_billed(&self, model: &Model) -> bool {
        if self.stand_ins.is_some() {
            return false;
        }
        if !is_on_own_server(model) || self.configured_price(model).is_some() {
            return true;
        }
        // Ollama passes `cloud` tags on to its paid service.
        model.id.ends_with("cloud")
            || !(model.endpoint.is_ollama() || self.facts(model).runs_on_server)
    }
}

impl Model {
    /// `provider/id`, the key of its price in the settings.
    pub fn priced_name(&self) -> String {
        self.origin.clone()
    }
}

/// The compatible protocol serves the user's own machines and hosted services alike.
fn is_on_own_server(model: &Model) -> bool {
    model.kind() == Kind::Compatible && model.endpoint.base().is_none_or(is_on_own_network)
}

fn is_on_own_network(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    if is_loopback(url) {
        return true;
    }
    match host.trim_matches(['[', ']']).parse() {
        // 100.64.0.0/10 is where Tailscale puts a user's machines.
        Ok(IpAddr::V4(address)) => {
            address.is_private() || matches!(address.octets(), [100, 64..128, ..])
        }
        Ok(IpAddr::V6(address)) => address.is_unique_local(),
        Err(_) => {
            let private_endings = [".local", ".lan", ".internal", ".home.arpa"];
            !host.contains('.') || private_endings.iter().any(|ending| host.ends_with(ending))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_on_own_network;

    #[test]
    fn only_a_public_address_is_taken_for_a_hosted_service() {
        for host in [
            "localhost",
            "192.168.1.9",
            "100.70.1.2",
            "[fd00::1]",
            "gpu",
            "gpu.local",
        ] {
            assert!(
                is_on_own_network(&format!("http://{host}/v1").parse().unwrap()),
                "{host}"
            );
        }
        for host in ["api.example.com", "203.0.113.9", "[2001:db8::1]"] {
            assert!(
                !is_on_own_network(&format!("https://{host}/v1").parse().unwrap()),
                "{host}"
            );
        }
    }
}
