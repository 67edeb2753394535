//! What makes a setting invalid, beyond its type.

use std::collections::BTreeMap;

use consort_models::{PROVIDERS, Provider, TokenPrice};
use consort_policy::{Rule, RuleError};
use consort_protocol::did_you_mean;

use crate::{BUILT_IN_LANGUAGE_SERVERS, Config, LanguageServerSettings, Layer, ProviderSettings};

/// A value that its type allows and consort does not.
#[derive(Debug, thiserror::Error)]
pub enum InvalidSetting {
    /// A `[providers.ID]` table names no provider.
    #[error("there is no provider `{0}`.{hint} One of your own needs `protocol` and `base_url`", hint = similar_provider(.0))]
    UnknownProvider(String),
    /// A provider of the user's own has a name that cannot start a model's.
    #[error("[providers.{0:?}] must be named with lower-case letters, digits, `-` and `_`")]
    ProviderName(String),
    /// A built-in provider is given a protocol.
    #[error("`{0}` is built in, so its `protocol` is fixed. Give your own provider another name")]
    BuiltInProtocol(String),
    /// `key_env` is no variable's name. It is not quoted, since it may be the key itself.
    #[error("`key_env` under [providers.{0}] must be the name of a variable, not a key")]
    KeyVariable(String),
    /// A price's model lacks a provider.
    #[error("[prices.{0:?}] must name a model with its provider, as in [prices.\"openai/gpt-5\"]")]
    PriceWithoutProvider(String),
    /// A price is negative or not a number.
    #[error("[prices.{0:?}] must hold sums of 0 USD or more")]
    Price(String),
    /// A budget is not positive.
    #[error("the budget must be more than 0 USD, not {0}")]
    Budget(f64),
    /// A `[diagnostics.servers.NAME]` table names no built-in server, and does not describe one.
    #[error("there is no language server `{0}`.{hint} One of your own needs `command` and `extensions`", hint = did_you_mean(.0, BUILT_IN_LANGUAGE_SERVERS))]
    UnknownLanguageServer(String),
    /// A language server's command is an empty list.
    #[error("`command` under [diagnostics.servers.{0}] must start with a program")]
    LanguageServerCommand(String),
    /// A rule cannot be used to allow.
    #[error(transparent)]
    AllowRule(#[from] RuleError),
}

fn similar_provider(id: &str) -> String {
    did_you_mean(id, PROVIDERS.iter().map(|provider| provider.id))
}

pub(crate) fn providers(tables: &BTreeMap<String, ProviderSettings>) -> Result<(), InvalidSetting> {
    for (id, table) in tables {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        if Provider::find(id).is_some() {
            if table.protocol.is_some() {
                return Err(InvalidSetting::BuiltInProtocol(id.clone()));
            }
        } else if table.protocol.is_none() || table.base_url.is_none() {
            return Err(InvalidSetting::UnknownProvider(id.clone()));
        } else if id.is_empty() || !id.chars().all(is_plain) {
            return Err(InvalidSetting::ProviderName(id.clone()));
        }
        if let Some(variable) = &table.key_env
            && !variable
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err(InvalidSetting::KeyVariable(id.clone()));
        }
    }
    Ok(())
}

pub(crate) fn language_servers(
    tables: &BTreeMap<String, LanguageServerSettings>,
) -> Result<(), InvalidSetting> {
    for (name, table) in tables {
        let is_described = table.command.is_some() && table.extensions.is_some();
        if !is_described && !BUILT_IN_LANGUAGE_SERVERS.contains(&name.as_str()) {
            return Err(InvalidSetting::UnknownLanguageServer(name.clone()));
        }
        if let Some(command) = &table.command
            && command.first().is_none_or(String::is_empty)
        {
            return Err(InvalidSetting::LanguageServerCommand(name.clone()));
        }
    }
    Ok(())
}

impl Config {
    /// Checks what only the combined layers can show: one file may price a model of a provider that another defines.
    pub fn check_combined(&self) -> Result<(), InvalidSetting> {
        for model in self.prices.keys() {
            let (id, _) = model.split_once('/').unwrap_or_default();
            if Provider::find(id).is_none() && !self.providers.contains_key(id) {
                return Err(InvalidSetting::PriceWithoutProvider(model.clone()));
            }
        }
        self.check()
    }
}

pub(crate) fn prices(prices: &BTreeMap<String, TokenPrice>) -> Result<(), InvalidSetting> {
    for (model, price) in prices {
        if !model.contains('/') {
            return Err(InvalidSetting::PriceWithoutProvider(model.clone()));
        }
        if !price.is_valid() {
            return Err(InvalidSetting::Price(model.clone()));
        }
    }
    Ok(())
}

pub(crate) fn budget(budget: &Option<f64>) -> Result<(), InvalidSetting> {
    match *budget {
        Some(usd) if usd.is_nan() || usd <= 0.0 => Err(InvalidSetting::Budget(usd)),
        _ => Ok(()),
    }
}

pub(crate) fn allow_rules(rules: &[Rule]) -> Result<(), InvalidSetting> {
    for rule in rules {
        rule.check_as_allow()?;
    }
    Ok(())
}
