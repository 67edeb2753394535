//! Lists a server's tools and calls some of them.
//!
//! ```text
//! drive '{"command": "notes-server"}' search '{"query": "tea"}'   # a server's entry, then tools and their arguments
//! drive URL                                                      # as the client of @modelcontextprotocol/conformance
//! ```
//!
//! With a URL it calls every tool, accepts every form's defaults, and has `curl` play the browser in a login.

// To run one conformance scenario, with Node.js 22:
//   cargo build -p consort-mcp --example drive
//   npx @modelcontextprotocol/conformance client --command target/debug/examples/drive \
//     --scenario auth/scope-step-up

use std::{env, error::Error};

use consort_mcp::{Caller, Failure, Hub, Server, Settings};
use consort_protocol::{Answer, Question};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

const MAX_LOGINS: usize = 3;

type Call = (String, Map<String, Value>);

struct Agreeable(CancellationToken);

impl Caller for Agreeable {
    fn stop(&self) -> &CancellationToken {
        &self.0
    }

    fn progress(&self, text: &str) {
        print!("progress: {text}");
    }

    async fn ask(&self, questions: Vec<Question>) -> Option<Vec<Answer>> {
        Some(vec![Answer {
            selected_option: Some(questions[0].options[0].label.clone()),
            ..Answer::default()
        }])
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = env::args().skip(1).collect();
    let (target, pairs) = args.split_first().ok_or("give a server's entry or a URL")?;
    let (config, calls) = if target.starts_with('{') {
        let calls = pairs
            .chunks_exact(2)
            .map(|pair| Ok((pair[0].clone(), serde_json::from_str(&pair[1])?)));
        (
            serde_json::from_str(target)?,
            Some(calls.collect::<serde_json::Result<Vec<Call>>>()?),
        )
    } else {
        (scenario_entry(target), None)
    };
    let (server, tokens) = (Server::new("server", config)?, tempfile::tempdir()?);
    let hub = Hub::new(Settings {
        child_env: env::vars_os().collect(),
        variables: env::vars_os().collect(),
        root: env::current_dir()?,
        token_dir: tokens.path().into(),
        ..Settings::default()
    });
    let mut outcome = exercise(&hub, &server, calls.clone()).await;
    for _ in 0..MAX_LOGINS {
        if let Err(Failure::NeedsLogin { .. }) = outcome {
            let login = hub.login(&server).await?;
            let mut browser = tokio::process::Command::new("curl")
                .args(["-sL", login.url()])
                .spawn()?;
            login.finish().await?;
            browser.wait().await?;
            outcome = exercise(&hub, &server, calls.clone()).await;
        }
    }
    hub.shutdown().await;
    Ok(outcome?)
}

/// The entry that a user would write, given what the scenario says of its client.
fn scenario_entry(url: &str) -> Value {
    let context: Value =
        serde_json::from_str(&env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_default())
            .unwrap_or_default();
    let is_machine =
        env::var("MCP_CONFORMANCE_SCENARIO").is_ok_and(|name| name.contains("client-credentials"));
    let oauth = json!({
        "clientId": context["client_id"],
        "clientSecret": context["client_secret"],
        "clientMetadataUrl": "https://conformance-test.local/client-metadata.json",
        "grantType": is_machine.then_some("client_credentials"),
    });
    json!({ "url": url, "oauth": oauth })
}

async fn exercise(hub: &Hub, server: &Server, calls: Option<Vec<Call>>) -> Result<(), Failure> {
    let tools = hub
        .status(std::slice::from_ref(server))
        .await
        .remove(0)
        .tools?;
    println!(
        "{} tools: {}",
        tools.len(),
        tools
            .iter()
            .map(|tool| &*tool.name)
            .collect::<Vec<_>>()
            .join(", ")
    );
    let calls = calls.unwrap_or_else(|| {
        tools
            .iter()
            .map(|tool| (tool.name.clone(), ones(&tool.input_schema)))
            .collect()
    });
    for (name, arguments) in calls {
        let output = hub
            .call(
                server,
                &name,
                arguments,
                &Agreeable(CancellationToken::new()),
            )
            .await?;
        println!(
            "== {name} (error: {}, images: {})\n{}",
            output.is_error,
            output.media.len(),
            output.text
        );
    }
    Ok(())
}

/// The number 1 for each required argument.
fn ones(schema: &Value) -> Map<String, Value> {
    let required = schema["required"].as_array().into_iter().flatten();
    required
        .filter_map(|name| Some((name.as_str()?.to_owned(), 1.into())))
        .collect()
}
