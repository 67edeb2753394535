//! Reasoning must come back whole, to the model that wrote it, after the same prefix.

use consort_testkit::Flavor::*;
use consort_testkit::{Provider, Reply, Rule};
use serde_json::{Value, json};

use crate::client::Http;
use crate::conversation::{QUESTION, SYSTEM, advance, opening, reader};
use crate::rules::{check, second, step, table};

const GONE: Value = Value::Null;
const PREFIX_PARTS: [&str; 3] = [SYSTEM, QUESTION, "Reads a file"];

fn routed(model: &str) -> Http {
    second(opening(OpenRouter).model(model))
}

#[test]
fn unsigned_or_altered_reasoning_is_refused() {
    let invalid = "Invalid `signature` in `thinking` block";
    let details = "/messages/2/reasoning_details";
    let entry = step(OpenRouter).get("/messages/2/reasoning_details/0");
    let call = "/contents/1/parts/4/thoughtSignature";
    let signature = step(Gemini).get(call);
    table(
        Rule::Reasoning,
        [
            (
                step(Anthropic),
                "/messages/1/content/0/signature",
                GONE,
                invalid,
            ),
            (
                step(Anthropic),
                "/messages/1/content/0/thinking",
                json!("Other"),
                invalid,
            ),
            (
                step(OpenRouter),
                "/messages/2/reasoning_details/0/signature",
                GONE,
                invalid,
            ),
            (
                step(OpenRouter),
                "/messages/2/reasoning_details/0/text",
                json!("Other"),
                invalid,
            ),
            (
                step(OpenRouter),
                "/messages/2/reasoning_details/-",
                entry.clone(),
                "Duplicate",
            ),
            (step(Compatible), details, json!([entry]), "unsupported"),
            (
                step(OpenAi),
                "/input/1/encrypted_content",
                json!("partial"),
                "invalid_encrypted_content",
            ),
            (
                routed("openai/gpt-6.2-sol"),
                "/messages/2/reasoning_details/1/data",
                json!("partial"),
                "could not be verified",
            ),
            (
                routed("google/gemini-4-neon"),
                details,
                GONE,
                "missing a thought_signature",
            ),
            (step(Gemini), call, GONE, "missing a thought_signature"),
            (step(Gemini), call, json!("AAAA"), "Corrupted"),
            (
                step(Gemini),
                "/contents/1/parts/0/thoughtSignature",
                signature,
                "Corrupted",
            ),
            (
                step(DeepSeek),
                "/messages/2/reasoning_content",
                GONE,
                "must be passed back",
            ),
        ],
    );
    assert_eq!(
        check(
            &step(OpenAi),
            |http| http.set("/input/1/encrypted_content", GONE),
            Rule::Reasoning,
            "not found"
        ),
        404
    );
}

#[test]
fn another_models_reasoning_is_refused() {
    for (flavor, other) in [
        (Anthropic, "claude-sonnet-5-6"),
        (OpenAi, "gpt-6-luna"),
        (Gemini, "gemini-4-carbon"),
        (OpenRouter, "openai/gpt-6.2-sol"),
    ] {
        check(&step(flavor), |http| http.model(other), Rule::Reasoning, "");
    }
}

#[test]
fn a_history_without_its_reasoning_is_accepted() {
    let no_ids = (2..5).fold(step(OpenAi), |http, at| {
        http.set(&format!("/input/{at}/id"), GONE)
    });
    for http in [
        step(Anthropic)
            .set("/messages/1/content/0", GONE)
            .model("claude-sonnet-5-6"),
        no_ids.set("/input/1", GONE),
        step(Gemini).set(
            "/contents/1/parts/4/thoughtSignature",
            json!("skip_thought_signature_validator"),
        ),
        second(opening(Gemini).model("gemini-2.5-flash"))
            .set("/contents/1/parts/4/thoughtSignature", GONE),
        step(DeepSeek).set("/messages/2/reasoning_content", json!("")),
        step(OpenRouter).set("/messages/2/reasoning_details", GONE),
    ] {
        assert_eq!(http.send(&reader()).status, 200, "{:?}", http.flavor);
    }
}

#[test]
fn hidden_reasoning_can_be_replayed() {
    for flavor in [Anthropic, OpenAi, OpenRouter] {
        let provider = Provider::start(|_| {
            Reply::new()
                .hidden_reasoning()
                .call("read", json!({"path": "a"}))
        });
        advance(&provider, opening(flavor)).send(&provider);
        assert_eq!(provider.requests()[1].turns()[0].reasoning, [""]);
    }
}

#[test]
fn responses_items_come_back_together() {
    table(
        Rule::ItemPairing,
        [
            (
                step(OpenAi),
                "/input/1",
                GONE,
                "without its required 'reasoning' item",
            ),
            (
                step(OpenAi),
                "/input/2/id",
                GONE,
                "without its required following item",
            ),
            (
                step(OpenAi),
                "/input/2",
                json!({"role": "user", "content": "Stop"}),
                "without its required following item",
            ),
        ],
    );
}

#[test]
fn claude_refuses_reasoning_after_a_changed_prefix() {
    for changed in PREFIX_PARTS {
        for flavor in [Anthropic, OpenRouter] {
            check(
                &step(flavor),
                |http| http.replace(changed, "Other"),
                Rule::PrefixBinding,
                "bound to a different conversation",
            );
        }
        let older = second(opening(Anthropic).model("claude-opus-4-7")).replace(changed, "Other");
        assert_eq!(older.send(&reader()).status, 200);
    }
}

#[test]
fn unbound_reasoning_is_dropped_and_recorded_where_the_service_drops_it() {
    let dropping = opening(Anthropic)
        .header(
            "anthropic-beta",
            "other-beta, thinking-binding-controls-2026-08-01",
        )
        .set(
            "/thinking/block_binding",
            json!({"prefix_mismatch_behavior": "drop_block"}),
        );
    for (first, path, report) in [
        (dropping, "messages.1.content.0", "/message"),
        (opening(OpenAi), "input[1]", "/response"),
    ] {
        for changed in PREFIX_PARTS {
            let provider = reader();
            let edited = advance(&provider, first.clone()).replace(changed, "Other");
            assert_eq!(
                edited
                    .send(&provider)
                    .last(&format!("{report}/input_transformations/0/path")),
                path
            );
            assert_eq!(provider.drops(), [format!("request 1: {path}")]);

            // Reasoning written after the edit is bound to the edited history, and is kept.
            advance(&provider, edited).send(&provider);
            let kept: Vec<usize> = provider.requests()[3]
                .turns()
                .iter()
                .map(|turn| turn.reasoning.len())
                .collect();
            assert_eq!(kept, [0, 1]);
        }
    }
}
