//! The server's life, and how it fails a test.

use std::net::TcpStream;
use std::sync::Barrier;

use consort_testkit::{Flavor, Provider, Reply};
use serde_json::Value;

use crate::client::read_until;
use crate::conversation::{opening, reader};

#[test]
fn hundreds_of_scripts_block_at_once() {
    let barrier = Barrier::new(300);
    let provider = Provider::start(move |_| {
        barrier.wait();
        Reply::say("Hi")
    });
    let _sockets: Vec<_> = (0..300)
        .map(|_| opening(Flavor::Compatible).open(&provider, "1.1"))
        .collect();
    provider.wait_for(|requests| {
        requests
            .iter()
            .filter(|request| request.delivered())
            .count()
            == 300
    });
    assert_eq!(provider.peak_concurrency(), 300);
}

#[test]
fn a_connection_serves_one_request_after_another() {
    let provider = reader();
    let mut socket = TcpStream::connect(provider.address()).unwrap();
    for flavor in Flavor::ALL {
        opening(flavor).write(&provider, &mut socket, "1.1");
        read_until(&mut socket, "\r\n0\r\n\r\n");
    }
    assert_eq!(
        (
            provider.requests().len(),
            provider.connections(),
            provider.peak_concurrency()
        ),
        (8, 1, 1)
    );
}

#[tokio::test]
async fn an_async_test_can_wait_and_then_drop_a_provider_whose_script_is_stuck() {
    let never = Barrier::new(2);
    let provider = Provider::start(move |_| {
        never.wait();
        Reply::new()
    });
    let socket = opening(Flavor::Gemini).open(&provider, "1.1");
    provider
        .wait_for_async(|requests| requests.len() == 1)
        .await;
    drop(provider);
    assert_eq!(std::io::read_to_string(socket).unwrap(), "");
}

#[test]
#[should_panic = "Anthropic refused a request (MaxTokens)"]
fn an_unexamined_violation_fails_the_test() {
    let provider = reader();
    assert!(provider.violations().is_empty());
    opening(Flavor::Anthropic)
        .set("/max_tokens", Value::Null)
        .send(&provider);
}

#[test]
#[should_panic = "the script panicked on request 1: only 1 replies"]
fn a_panic_in_the_script_fails_the_test() {
    let provider = Provider::replies([Reply::say("Hi")]);
    assert_eq!(
        [(); 2].map(|()| opening(Flavor::OpenAi).send(&provider).status),
        [200, 400]
    );
}

#[test]
fn the_environment_holds_a_base_url_and_a_key() {
    let provider = reader();
    let origin = format!("http://{}", provider.address());
    let pair = |name: &str, value: &str| (name.to_owned(), value.to_owned());
    assert_eq!(provider.env(Flavor::Ollama), [pair("OLLAMA_HOST", &origin)]);
    assert_eq!(
        provider.env(Flavor::OpenAi),
        [
            pair("OPENAI_BASE_URL", &format!("{origin}/openai/v1")),
            pair("OPENAI_API_KEY", Flavor::OpenAi.key())
        ]
    );
}
