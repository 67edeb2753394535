//! Model lists, in each service's shape.

use serde_json::{Value, json};

use crate::{Flavor, Usage};

pub(crate) const MAX_OUTPUT: u64 = 128_000;

/// USD per million input and output tokens. The first row also prices models that are not listed.
const OPENROUTER: [(&str, f64, f64); 6] = [
    ("anthropic/claude-opus-5.6", 4.0, 20.0),
    ("anthropic/claude-sonnet-5.6", 2.0, 10.0),
    ("anthropic/claude-haiku-5.5", 0.1, 0.5),
    ("openai/gpt-6.2-sol", 2.0, 10.0),
    ("openai/gpt-6-luna", 0.1, 0.5),
    ("google/gemini-4-neon", 3.0, 15.0),
];
const CACHE_READ: f64 = 0.1;
const CACHE_WRITE: f64 = 1.25;

pub(crate) fn openrouter_cost(model: &str, usage: Usage) -> f64 {
    let (_, input, output) = OPENROUTER
        .iter()
        .find(|(id, ..)| *id == model)
        .unwrap_or(&OPENROUTER[0]);
    let weighted = usage.input as f64
        + usage.cache_read as f64 * CACHE_READ
        + usage.cache_write as f64 * CACHE_WRITE;
    (weighted * input + usage.output as f64 * output) / 1e6
}

/// The document at a catalog endpoint, if there is one.
pub(crate) fn document(flavor: Flavor, method: &str, endpoint: &str, window: u64) -> Option<Value> {
    let each =
        |entry: &dyn Fn(&str) -> Value| models(flavor).into_iter().map(entry).collect::<Value>();
    let list = |entry: &dyn Fn(&str) -> Value| json!({"object": "list", "data": each(entry)});
    Some(match (flavor, method, endpoint) {
        (Flavor::Anthropic, "GET", "/v1/models") => json!({
            "data": each(&|id| json!({"type": "model", "id": id, "display_name": id, "max_input_tokens": window, "max_tokens": MAX_OUTPUT})),
            "has_more": false,
        }),
        (Flavor::Gemini, "GET", "/v1beta/models") => json!({"models": each(&|id| json!({
            "name": format!("models/{id}"), "inputTokenLimit": window, "outputTokenLimit": 65_536,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }))}),
        (Flavor::OpenRouter, "GET", "/models") => {
            json!({"data": OPENROUTER.map(|row| openrouter_entry(row, window))})
        }
        (Flavor::OpenRouter, "GET", "/key") => {
            json!({"data": {"label": "dummy", "limit": null, "limit_remaining": null, "usage": 0, "is_free_tier": false}})
        }
        (Flavor::Compatible, "GET", "/models") => list(
            &|id| json!({"id": id, "object": "model", "owned_by": "llamacpp", "meta": {"n_ctx": window, "n_ctx_train": 262_144}}),
        ),
        (Flavor::Groq, "GET", "/models") => list(
            &|id| json!({"id": id, "object": "model", "context_window": window, "max_completion_tokens": 65_536}),
        ),
        (Flavor::OpenAi | Flavor::DeepSeek, "GET", "/models")
        | (Flavor::Ollama, "GET", "/v1/models") => list(&|id| json!({"id": id, "object": "model"})),
        (Flavor::Ollama, "GET", "/api/tags") => {
            json!({"models": each(&|id| json!({"name": id, "model": id}))})
        }
        (Flavor::Ollama, "GET", "/api/ps") => {
            json!({"models": each(&|id| json!({"name": id, "model": id, "context_length": window}))})
        }
        // This is the length that the model was trained for, not the one that it is loaded with.
        (Flavor::Ollama, "POST", "/api/show") => json!({
            "model_info": {"general.architecture": "qwen3moe", "qwen3moe.context_length": 262_144},
            "capabilities": ["completion", "tools"],
        }),
        _ => return None,
    })
}

fn models(flavor: Flavor) -> Vec<&'static str> {
    let others: &[&str] = match flavor {
        Flavor::Anthropic => &["claude-sonnet-5-6", "claude-haiku-5-5"],
        Flavor::OpenAi => &["gpt-6.3-astra", "gpt-6-luna"],
        Flavor::Gemini => &["gemini-4-carbon", "gemini-3.5-flash-lite"],
        Flavor::DeepSeek => &["deepseek-flash"],
        Flavor::Groq => &["openai/gpt-oss-20b"],
        Flavor::OpenRouter | Flavor::Compatible | Flavor::Ollama => &[],
    };
    [&[flavor.wire_model()], others].concat()
}

fn openrouter_entry((id, input, output): (&str, f64, f64), window: u64) -> Value {
    let per_token = |price: f64| {
        format!("{:.12}", price / 1e6)
            .trim_end_matches('0')
            .to_owned()
    };
    json!({
        "id": id, "name": id, "context_length": window, "expiration_date": null,
        "architecture": {"input_modalities": ["text", "image"], "output_modalities": ["text"]},
        "top_provider": {"context_length": window, "max_completion_tokens": MAX_OUTPUT},
        "supported_parameters": ["max_tokens", "reasoning", "tool_choice", "tools"],
        "reasoning": {"mandatory": crate::model::Model::new(id).always_thinks(), "supported_efforts": ["low", "medium", "high"]},
        "pricing": {
            "prompt": per_token(input), "completion": per_token(output),
            "input_cache_read": per_token(input * CACHE_READ), "input_cache_write": per_token(input * CACHE_WRITE),
        },
    })
}
