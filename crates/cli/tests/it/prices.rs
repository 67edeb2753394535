//! Budgets and models whose price consort does not know.

use consort_testkit::{Flavor, Reply, Usage};
use serde_json::{Value, json};

use crate::{
    assert_has,
    world::{Ran, World, agent_of, one_file, workers},
};

const MODEL: &str = "anthropic/claude-unlisted-1";
const STEPS: usize = 12;

/// Each call is 0.165 USD at the assumed price.
fn step(number: usize) -> Reply {
    let reply = if number < STEPS {
        Reply::tool("code_search", json!({ "pattern": format!("word{number}") }))
    } else {
        Reply::say("Done.")
    };
    reply.usage(Usage {
        input: 5000,
        output: 100,
        ..Usage::default()
    })
}

fn long_task() -> World {
    World::new(one_file(), |request| step(request.step()))
}

fn run(world: &World, more: &[&str]) -> Ran {
    world.run(&[&["-p", "--output-format", "json", "-m", MODEL], more].concat())
}

#[test]
fn a_budget_that_the_user_set_binds_at_a_stated_rate_and_no_cost_is_made_up() {
    let configured = long_task();
    configured.configure("[limits]\nbudget_usd = 1");
    let flag: &[&str] = &["--max-budget-usd", "1", "Go."];
    for (world, args) in [(long_task(), flag), (configured, &["Go."])] {
        let ran = run(&world, args).exited(3);

        let calls = world.provider.requests().len();
        assert!((2..=6).contains(&calls), "{calls}");
        assert_has!(ran.stderr, "no known price", "$30 ", "$150 ", "is assumed");
        assert_eq!(ran.json()["totalCost"], Value::Null);
        assert_eq!(ran.json()["usage"]["knownCost"], 0.0);
    }
}

#[test]
fn what_was_assumed_still_counts_when_the_turn_is_carried_on() {
    let whole = long_task();
    run(&whole, &["--max-budget-usd", "1", "Go."]).exited(3);
    let halted = long_task();
    run(
        &halted,
        &["--max-budget-usd", "1", "--max-steps", "2", "Go."],
    )
    .exited(3);

    assert_has!(run(&halted, &["-c"]).exited(3).stderr, "--max-budget-usd");

    assert_eq!(
        halted.provider.requests().len(),
        whole.provider.requests().len()
    );
}

#[test]
fn an_agents_own_budget_binds_it_too() {
    let world = World::new(one_file(), |request| {
        match (agent_of(request), request.step()) {
            ("lead", 0) => workers(&["Work."]),
            ("lead", _) => Reply::say("Done."),
            (_, number) => step(number),
        }
    });
    world.configure("[agents.worker]\nbudget_usd = 1");

    run(&world, &["Go."]).succeeded();

    assert!(world.requests_of("worker").len() <= 6);
    assert_has!(world.results()[0], "is assumed");
}

#[test]
fn the_default_budget_says_once_that_it_cannot_bind() {
    let world = long_task();

    let ran = run(&world, &["Go."]).succeeded();

    assert_eq!(
        ran.stderr
            .matches("the default budget cannot limit it")
            .count(),
        1
    );
    assert_has!(ran.stderr.lines().next().unwrap(), "no known price");
}

#[test]
fn a_configured_price_is_the_cost() {
    let world = long_task();
    world.configure(format!("[prices.{MODEL:?}]\ninput = 2\noutput = 10"));

    let ran = run(&world, &["--max-budget-usd", "1", "Go."]).succeeded();

    let cost = ran.json()["totalCost"].as_f64().unwrap();
    assert!((cost - 0.011 * (STEPS + 1) as f64).abs() < 1e-9, "{cost}");
    assert!(!ran.stderr.contains("no known price"), "{}", ran.stderr);
}

#[test]
fn an_untrusted_project_cannot_call_a_model_free() {
    let world = long_task();
    let free = format!("[prices.{MODEL:?}]\ninput = 0\noutput = 0");
    world.repo.write(".consort/config.toml", free);

    let ran = run(&world, &["--max-budget-usd", "1", "Go."]).exited(3);

    assert_has!(ran.stderr, "held back");
}

#[test]
fn a_bad_price_is_refused() {
    for (table, cause) in [
        ("[prices.gpt]\ninput = 1\noutput = 1", "with its provider"),
        (
            "[prices.'openai/a']\ninput = -1\noutput = 1",
            "0 USD or more",
        ),
        (
            "[prices.'openai/a']\ninput = nan\noutput = 1",
            "0 USD or more",
        ),
        ("[prices.'openai/a']\ninput = 1", "output"),
    ] {
        let world = long_task();
        world.configure(table);

        assert_has!(run(&world, &["Go."]).exited(2).stderr, cause);
    }
}

#[test]
fn a_server_on_this_machine_is_not_held_to_an_assumed_price() {
    // The first is too small for one call at that price, and the second is not.
    for budget in ["0.01", "100"] {
        let world = long_task().on(Flavor::Compatible);

        let ran = world
            .run(&["-p", "--max-budget-usd", budget, "Go."])
            .succeeded();

        assert!(!ran.stderr.contains("no known price"), "{}", ran.stderr);
    }
}

#[test]
fn a_budget_binds_behind_a_gateway_on_this_machine_unless_the_price_is_zero() {
    const BEHIND: &str = "openai-compatible/qwen3-coder:30b";
    // This flavor's list of models, like a gateway's, has no sign that the server runs them.
    let through_gateway = |world: &World, budget: &str| -> Ran {
        let url = format!("{}/v1", world.provider.base_url(Flavor::Ollama));
        world
            .bare(&["-p", "-m", BEHIND, "--max-budget-usd", budget, "Go."])
            .env("CONSORT_BASE_URL", url)
            .output()
            .unwrap()
            .into()
    };
    for (budget, calls) in [("0.01", 0..=0), ("1", 2..=6)] {
        let world = long_task();

        let ran = through_gateway(&world, budget).exited(3);

        assert!(calls.contains(&world.provider.requests().len()), "{budget}");
        assert_has!(ran.stderr, "no known price", "0 if it is free");
    }

    let free = long_task();
    free.configure(format!("[prices.{BEHIND:?}]\ninput = 0\noutput = 0"));
    through_gateway(&free, "0.01").succeeded();
}
