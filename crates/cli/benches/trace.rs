//! How long the trace of 1,000 agents takes to write and to open, when each has inherited a long history.
//!
//! Opening it needs Chromium.

use std::time::{Duration, Instant};

use consort_testkit::{Browser, Flavor, Provider, Reply, Repo};
use serde_json::json;

const AGENTS: usize = 1000;
/// The lead reads this many files before it spawns, and each child reads a longer one.
const FILES: usize = 20;
const RUNS: usize = 5;
const HEIR: &str =
    "export default { id: 'heir', includeMessageHistory: true, toolNames: ['read_files'] }";
const LEAD: &str = "export default { id: 'lead', spawnableAgents: ['heir'], toolNames: ['read_files', 'spawn_agents'] }";

fn main() {
    let provider = Provider::start(|request| {
        let read =
            |file: usize| Reply::tool("read_files", json!({ "paths": [format!("{file}.txt")] }));
        let heirs = vec![json!({ "agent_type": "heir", "prompt": "Look closer." }); AGENTS];
        match (
            request.user_texts().concat().contains("Look closer."),
            request.tool_results().len(),
        ) {
            (false, results) if results < FILES => read(results),
            (false, FILES) => Reply::tool("spawn_agents", json!({ "agents": heirs })),
            (true, FILES) => read(FILES),
            _ => Reply::say("Done."),
        }
    });
    let repo = Repo::plain(&[(".agents/heir.ts", HEIR), (".agents/lead.ts", LEAD)]);
    let home = tempfile::tempdir().unwrap();
    for file in 0..=FILES {
        let length = if file < FILES { 20 } else { 200 };
        let lines =
            (0..length).map(|line| format!("Line {line} of file {file} is about this long.\n"));
        repo.write(&format!("{file}.txt"), lines.collect::<String>());
    }
    let consort = |args: &[&str]| {
        let mut command = repo.command(env!("CARGO_BIN_EXE_consort"));
        command
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .envs(provider.env(Flavor::Anthropic));
        let output = command
            .env("HOME", home.path())
            .env("CONSORT_HOME", home.path())
            .args(args)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    consort(&[
        "-p",
        "--trust",
        "--agent",
        "lead",
        "--max-agents",
        "1000",
        "--max-budget-usd",
        "10000",
        "Ask everyone.",
    ]);

    for name in ["trace.json", "trace.html"] {
        report(&format!("write {name}"), || {
            assert!(consort(&["trace", "-o", name]).contains("1001 agents"));
        });
        println!(
            "{name} has {:.1} MB",
            repo.read_bytes(name).len() as f64 / 1e6
        );
    }
    let mut browser = Browser::start();
    report(
        "open the page until it is drawn (the target is under 2 s)",
        || {
            browser.open(&repo.path().join("trace.html"));
            assert_eq!(browser.text(r#"[data-lane="1"] .name"#), "heir-1");
        },
    );
    browser.keep_screenshot("trace-huge");
    let start = Instant::now();
    for key in ["End", "Enter"] {
        browser.press(key);
    }
    assert!(browser.text("#detail").contains("Look closer."));
    println!(
        "go to the last agent and open its transcript: {:.2?}",
        start.elapsed()
    );
    browser.set_dark(true);
    browser.keep_screenshot("trace-huge-dark");
}

fn report(what: &str, mut work: impl FnMut()) {
    let mut times: [Duration; RUNS] = std::array::from_fn(|_| {
        let start = Instant::now();
        work();
        start.elapsed()
    });
    let first = times[0];
    times.sort();
    println!(
        "{what}: first {first:.2?}, median {:.2?} of {RUNS}",
        times[RUNS / 2]
    );
}
