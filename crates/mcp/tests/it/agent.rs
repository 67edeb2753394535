//! The tools in an agent's hands.

use std::sync::Arc;

use consort::{AgentSpec, Client, Extension, Mode, Options, async_trait};
use consort_engine::{CALL_TOOL, SEARCH_TOOL};
use consort_mcp::{Offer, Server};
use consort_testkit::{Flavor, Provider, Reply, Repo, ToolResult};
use serde_json::{Value, json};

use crate::world::{PIXEL, World, crowded, server};

/// Makes one offer to every agent.
struct Offering(Offer);

#[async_trait]
impl Extension for Offering {
    async fn tools(&self, _: &AgentSpec) -> Offer {
        self.0.clone()
    }
}

/// Has a model make `calls`, one a step, and gives the results that it was sent.
async fn results(
    world: &World,
    server: Server,
    mode: Mode,
    deny: &[&str],
    calls: &[(&str, Value)],
) -> Vec<ToolResult> {
    let replies = calls
        .iter()
        .map(|(name, input)| Reply::tool(name, input.clone()));
    let provider = Provider::replies(replies.chain([Reply::say("Done.")]));
    let repo = Repo::plain(&[("a", "")]);
    let home = (
        "CONSORT_HOME".into(),
        world.folder.path().join("home").into(),
    );
    let keys = provider
        .env(Flavor::Anthropic)
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()));
    let options = Options {
        cwd: repo.path().into(),
        env: keys.chain([home]).collect(),
        model: Some(Flavor::Anthropic.model().into()),
        permissions: Some(mode),
        deny: deny.iter().map(|rule| rule.parse().unwrap()).collect(),
        extensions: vec![Arc::new(Offering(world.offer(&[server], &[]).await))],
        ..Options::default()
    };
    Client::new(options)
        .unwrap()
        .run("Use the server.")
        .await
        .unwrap();
    assert!(
        provider.violations().is_empty(),
        "{:?}",
        provider.violations()
    );
    provider
        .requests()
        .last()
        .unwrap()
        .tool_results()
        .into_iter()
        .cloned()
        .collect()
}

#[tokio::test]
async fn every_spelling_reaches_the_server_and_pictures_reach_the_model() {
    let picture =
        json!({ "content": [{ "type": "image", "data": PIXEL, "mimeType": "image/png" }] });
    let calls = [
        ("s__reply", picture),
        ("mcp__s__echo", json!({ "n": 1 })),
        ("s__grow", json!({})),
    ];
    let results = results(
        &World::new(),
        server("s", &[]),
        Mode::Auto,
        &["mcp__s__grow"],
        &calls,
    )
    .await;
    assert_eq!(
        (results[0].images.len(), &*results[1].text),
        (1, r#"{"n": 1}"#)
    );
    assert!(
        results[2].text.starts_with("Refused"),
        "{}",
        results[2].text
    );
}

#[tokio::test]
async fn read_only_and_unattended_ask_modes_run_only_read_only_tools() {
    for mode in [Mode::ReadOnly, Mode::Ask] {
        let world = World::new();
        let results = results(
            &world,
            server("s", &[]),
            mode,
            &[],
            &[("s__grow", json!({})), ("s__echo", json!({}))],
        )
        .await;
        assert!(
            results[0].text.starts_with("Refused"),
            "{}",
            results[0].text
        );
        assert_eq!(world.logged("call"), ["echo"]);
    }
}

#[tokio::test]
async fn the_search_ranks_and_deny_rules_bind_through_the_call_tool() {
    let world = World::new();
    let calls = [
        (SEARCH_TOOL, json!({ "query": "create an issue" })),
        ("search_mcp_tools", json!({ "query": "list issue" })),
        (
            CALL_TOOL,
            json!({ "name": "s/createIssue", "arguments": { "title": "tea" } }),
        ),
        (CALL_TOOL, json!({ "name": "s__drop", "arguments": {} })),
        (
            CALL_TOOL,
            json!({ "name": "s__list_issues", "arguments": {} }),
        ),
        (CALL_TOOL, json!({ "name": "s__echo", "n": 1 })),
        ("s__echo", json!({})),
    ];
    let results = results(
        &world,
        crowded("s"),
        Mode::Full,
        &["mcp__s__drop", "s__list_issues"],
        &calls,
    )
    .await;
    assert!(
        results[0]
            .text
            .starts_with("s__createIssue: The createIssue tool.\nArguments: {"),
        "{}",
        results[0].text
    );
    assert!(
        results[1].text.starts_with("s__list_issues:"),
        "{}",
        results[1].text
    );
    assert_eq!(results[0].text.matches("Warm the pot.").count(), 1);
    assert_eq!(results[2].text, r#"{"title": "tea"}"#);
    assert_eq!(
        results[3..]
            .iter()
            .map(|result| result.is_error)
            .collect::<Vec<_>>(),
        [true, true, true, false]
    );
    assert_eq!(world.logged("call"), ["createIssue", "echo"]);
}
