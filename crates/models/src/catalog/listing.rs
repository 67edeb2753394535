//! Reads the lists of models that providers serve.

use serde_json::Value;

use super::{
    Facts, Table,
    price::{MILLION, Price, Rates},
};
use crate::{
    endpoint::Endpoint,
    failure::{Cause, Failure},
    provider::{Kind, Protocol},
};

/// Where Anthropic, Gemini, OpenRouter, Groq, vLLM and llama.cpp each put the window.
const WINDOW: [&str; 6] = [
    "/max_input_tokens",
    "/inputTokenLimit",
    "/context_length",
    "/context_window",
    "/max_model_len",
    "/meta/n_ctx",
];
const MAX_OUTPUT: [&str; 4] = [
    "/max_tokens",
    "/outputTokenLimit",
    "/top_provider/max_completion_tokens",
    "/max_completion_tokens",
];

/// Only a server that has loaded a model's weights gives these: llama.cpp the first, vLLM and SGLang the second.
const OF_LOADED_WEIGHTS: [&str; 2] = ["/meta/n_ctx_train", "/max_model_len"];
/// The `owned_by` of llama.cpp, llama-swap, LM Studio and Ollama. A gateway gives a maker's name, or its own.
const LOCAL_OWNERS: [&str; 4] = ["llamacpp", "llama-swap", "organization_owner", "library"];

/// Asks the endpoint which models it has.
pub(super) async fn fetch(endpoint: &Endpoint) -> Result<Table, Failure> {
    let kind = endpoint.kind;
    let listing = match endpoint.protocol {
        Protocol::Messages => endpoint.get(&["v1", "models"], &[("limit", "1000")]).await,
        Protocol::Gemini => {
            endpoint
                .get(&["v1beta", "models"], &[("pageSize", "1000")])
                .await
        }
        _ if kind == Kind::Ollama => endpoint.get(&["v1", "models"], &[]).await,
        _ => endpoint.get(&["models"], &[]).await,
    }?;
    let entries = [&listing["data"], &listing["models"], &listing]
        .into_iter()
        .find_map(Value::as_array);
    // Ollama sends `"data": null` when nothing is installed.
    if entries.is_none() && listing.get("data").is_none() {
        return Err(Failure::new(
            Cause::WrongAddress,
            "the answer is no list of models",
        ));
    }
    Ok(entries
        .into_iter()
        .flatten()
        .filter_map(|entry| read_entry(kind, entry))
        .collect())
}

fn read_entry(kind: Kind, entry: &Value) -> Option<(String, Facts)> {
    let id = entry["id"]
        .as_str()
        .or(entry["slug"].as_str())
        .or_else(|| {
            entry["name"]
                .as_str()
                .map(|name| name.trim_start_matches("models/"))
        })?;
    let size = |places: &[&str]| {
        places
            .iter()
            .find_map(|place| entry.pointer(place)?.as_u64().filter(|&size| size > 0))
    };
    let modalities = entry["architecture"]["input_modalities"].as_array();
    let facts = Facts {
        window: size(&WINDOW),
        max_output: size(&MAX_OUTPUT),
        images: modalities.map(|kinds| kinds.iter().any(|kind| kind == "image")),
        // Other servers use the same field with other units.
        price: if kind == Kind::OpenRouter {
            read_price(&entry["pricing"])
        } else {
            None
        },
        runs_on_server: size(&OF_LOADED_WEIGHTS).is_some()
            || LOCAL_OWNERS.iter().any(|owner| entry["owned_by"] == *owner),
    };
    Some((id.to_owned(), facts))
}

fn read_price(pricing: &Value) -> Option<Price> {
    let rates = |tier: &Value, above| {
        // Routers, whose price depends on the model that they pick, say -1.
        let rate = |name: &str| {
            let per_token: f64 = tier[name]
                .as_str()
                .or(pricing[name].as_str())?
                .parse()
                .ok()?;
            if per_token.is_finite() && per_token >= 0.0 {
                Some(per_token * MILLION)
            } else {
                None
            }
        };

        Some(Rates {
            above,
            input: rate("prompt")?,
            output: rate("completion")?,
            cache_read: rate("input_cache_read"),
            cache_write: rate("input_cache_write"),
        })
    };
    let overrides = pricing["overrides"].as_array().into_iter().flatten();
    let long_prompts =
        overrides.filter_map(|tier| rates(tier, tier["min_prompt_tokens"].as_u64()?));
    Some(Price(
        std::iter::once(rates(pricing, 0)?)
            .chain(long_prompts)
            .collect(),
    ))
}
