//! How much of their input requests read from the provider's cache. `--nocapture` shows the figures.

use std::time::Duration;

use consort_testkit::Message;
use serde_json::json;

use super::*;
use crate::world::{read, spawn};

fn percent_cached(requests: &[Arc<Request>]) -> f64 {
    let sum = |count: fn(&Request) -> u64| {
        requests.iter().map(|request| count(request)).sum::<u64>() as f64
    };
    100.0 * sum(|request| request.usage().cache_read) / sum(|request| request.usage().prompt())
}

#[test]
fn fifty_steps_read_nine_tenths_of_their_input_from_the_cache() {
    for flavor in PROTOCOLS {
        let world = scripted(steps(49, reading_step)).on(flavor);

        world.ask("Read.");

        let cached = percent_cached(&world.provider.requests());
        println!(
            "{flavor:?}, 50 steps up to {} tokens: {cached:.1}%",
            world.largest_request()
        );
        assert!(cached >= 90.0, "{flavor:?}: {cached}");
        assert_eq!(world.rewrites("lead"), 0);
        assert_eq!(world.provider.drops(), [""; 0]);
    }
}

/// The lead reads five files, and then spawns these agents.
fn spawning_after_reads(children: &'static [&'static str]) -> World {
    scripted(move |step, request| match (agent_of(request), step) {
        ("lead", ..5) => reading_step(step),
        ("lead", 5) => spawn(children),
        ("lead", _) => Reply::say("Done."),
        _ => Reply::say("Fine.").delay(Duration::from_millis(50)),
    })
}

#[test]
fn an_inheriting_child_reads_its_first_request_from_the_cache() {
    const CHILDREN: [&str; 3] = ["editor", "thinker", "code-reviewer"];
    for flavor in PROTOCOLS {
        let world = spawning_after_reads(&CHILDREN).on(flavor);

        world
            .run(&["-p", "-m", flavor.model(), "Read."])
            .succeeded();

        for child in CHILDREN {
            let first = &world.requests_of(child)[..1];
            let cached = percent_cached(first);
            let usage = first[0].usage();
            println!(
                "{flavor:?}, {child}: {cached:.1}%, {} of {} tokens",
                usage.cache_read,
                usage.prompt()
            );
            assert!(cached >= 95.0, "{flavor:?} {child}: {cached}");
            assert!(
                first[0].extends(&world.requests_of("lead")[5]),
                "{flavor:?} {child}: {cached}"
            );
        }
        assert_eq!(world.provider.drops(), [""; 0]);
    }
}

#[test]
fn a_child_or_a_new_turn_does_not_prune_a_history_that_the_provider_found_small_enough() {
    let world = spawning_after_reads(&["thinker"]);
    let limit = ["-p", "--max-context-tokens", "12300"];

    world.run(&[&limit[..], &["Read."]].concat()).succeeded();
    world
        .run(&[&limit[..], &["-c", "Thanks."]].concat())
        .succeeded();

    assert!(world.requests_of("thinker")[0].extends(&world.requests_of("lead")[5]));
    assert_eq!(world.rewrites("lead"), 0);
    assert!(
        world.largest_request() > 9000,
        "{}",
        world.largest_request()
    );
}

#[test]
fn one_sibling_warms_a_cold_prefix_for_the_others() {
    let world = spawning_after_reads(&["thinker"; 4]);
    world.configure("[agents.thinker]\nmodel = \"anthropic/claude-sonnet-5-5\"\n");

    world.ask("Read.");

    let cached: Vec<f64> = world
        .requests_of("thinker")
        .chunks(1)
        .map(percent_cached)
        .collect();
    println!("four siblings on a cold prefix: {cached:.1?}");
    assert_eq!(cached.len(), 4);
    assert_eq!(cached[0], 0.0);
    assert!(
        cached[1..].iter().all(|cached| *cached >= 95.0),
        "{cached:?}"
    );
}

#[test]
fn every_built_in_agent_only_ever_extends_its_requests() {
    let listed = World::with_replies(project(), [])
        .run(&["agents", "--json"])
        .succeeded()
        .json();
    let mut compared = 0;
    for id in listed["agents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|agent| agent["id"].as_str().unwrap())
    {
        let params = match id {
            "commander" | "read-only-commander" => json!({ "command": "cat f0.txt" }),
            // These ask no model themselves.
            "file-lister" | "glob-matcher" | "directory-lister" | "context-pruner" => continue,
            "editor-multi-prompt" | "code-reviewer-multi-prompt" | "file-explorer" => continue,
            "sweep" => continue,
            _ => json!({}),
        };
        let world = World::new(project(), |request| {
            let is_new_prompt = matches!(request.messages.last(), Some(Message::User(_)));
            if is_new_prompt && request.has_tool("set_output") {
                Reply::tool(
                    "set_output",
                    json!({ "implementationId": "A", "reason": "Best." }),
                )
            } else if is_new_prompt && request.has_tool("read_files") {
                read(&["f0.txt"]).reasoning("Hm.")
            } else if is_new_prompt && request.has_tool("code_search") {
                Reply::tool("code_search", json!({ "pattern": "line 7 " }))
            } else {
                Reply::new().reasoning("Hm.").text("Done.")
            }
        });
        let args = ["-p", "--agent", id, "--params", &params.to_string()];

        world
            .run(&[&args[..], &["Read f0.txt."]].concat())
            .succeeded();
        world
            .repo
            .write("later.txt", "A file that changes the tree.");
        world
            .run(&[&args[..], &["-c", "Again."]].concat())
            .succeeded();

        assert!(world.provider.requests().len() > 1, "{id}");
        assert!(
            world
                .provider
                .requests()
                .windows(2)
                .all(|pair| pair[1].extends(&pair[0])),
            "{id}"
        );
        assert_eq!(world.provider.drops(), [""; 0], "{id}");
        compared += 1;
    }
    assert!(compared >= 15, "{compared}");
}
