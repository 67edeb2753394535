//! The time, memory and cache hits of sweeps of 50 and 500 files in a real repository.
//!
//! `cargo bench -p consort-cli --bench sweep -- REPOSITORY GLOB CHECK LINES`. The repository is cloned. Each worker
//! reads up to LINES lines of its file, adds a comment to it and reports, with no model latency. So the time is all
//! consort's, git's and the check's.
//!
//! The cache is the test provider's simulation of Anthropic's. What is not cached is mostly each worker's own file.

use std::{
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use consort_testkit::{Flavor, Provider, Reply, Request, SYSTEM_PATH};
use serde_json::{Value, json};

const SIZES: [usize; 2] = [50, 500];
const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);

fn main() {
    let arguments: Vec<_> = std::env::args().filter(|it| it != "--bench").collect();
    let [_, repository, glob, check, lines] = &arguments[..] else {
        println!(
            "Skipped. Give a repository, a glob of 500 or more source files, a check, and the lines to read."
        );
        return;
    };
    println!("items, merged, seconds, peak MB, requests, cached: of all input, of first requests");
    for items in SIZES {
        run(repository, glob, check, lines.parse().unwrap(), items);
    }
}

fn answer(request: &Request, lines: u32) -> Reply {
    let said = request.user_texts().concat();
    let (_, rest) = said.split_once("Add a comment to ").unwrap();
    let (path, _) = rest.split_once("</user_message>").unwrap();
    match request.step() {
        0 => Reply::tool(
            "read_files",
            json!({ "paths": [{ "path": path, "limit": lines }] }),
        ),
        1 => {
            let mark = if path.ends_with(".py") { "#" } else { "//" };
            let command = format!("echo '{mark} Swept.' >> '{path}'");
            Reply::tool("run_terminal_command", json!({ "command": command }))
        }
        _ => Reply::say("I added the comment."),
    }
}

fn run(repository: &str, glob: &str, check: &str, lines: u32, items: usize) {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().join("project");
    let mut clone = Command::new("git");
    clone.args(["clone", "--quiet", repository]).arg(&project);
    assert!(clone.status().unwrap().success());
    let provider = Provider::start(move |request| answer(request, lines));
    let output = folder.path().join("output.json");
    let mut consort = Command::new(env!("CARGO_BIN_EXE_consort"));
    consort
        .current_dir(&project)
        .env_clear()
        .env("PATH", SYSTEM_PATH)
        .envs(provider.env(Flavor::Anthropic))
        .env("HOME", folder.path())
        .env("CONSORT_HOME", folder.path().join("consort"))
        .args(["sweep", "--each", glob, "--first", &items.to_string()])
        .args(["--check", check, "--allow-test-changes"])
        .args(["--max-budget-usd", "1000", "--output-format", "json"])
        .arg("Add a comment to {}")
        .stdout(std::fs::File::create(&output).unwrap())
        .stderr(Stdio::null());

    let start = Instant::now();
    let peak_kb = peak_until_exit(consort.spawn().unwrap());
    let seconds = start.elapsed().as_secs_f64();

    let merged = count_merged(&output);
    assert_eq!(merged, items);
    let requests = provider.requests();
    let mut first_requests = requests.clone();
    first_requests.retain(|request| request.step() == 0);
    println!(
        "{items}, {merged}, {seconds:.1}, {}, {}, {:.1}%, {:.1}%",
        peak_kb / 1024,
        requests.len(),
        percent_cached(&requests),
        percent_cached(&first_requests)
    );
}

fn percent_cached(requests: &[Arc<Request>]) -> f64 {
    let input: u64 = requests.iter().map(|it| it.usage().prompt()).sum();
    let cached: u64 = requests.iter().map(|it| it.usage().cache_read).sum();
    100.0 * cached as f64 / input as f64
}

fn count_merged(output: &Path) -> usize {
    let finish: Value = serde_json::from_slice(&std::fs::read(output).unwrap()).unwrap();
    let items = finish["items"].as_array().unwrap().iter();
    items.filter(|item| item["state"] == "merged").count()
}

/// The process's own peak of resident memory, without its children's. Only Linux tells it.
fn peak_until_exit(mut child: Child) -> u64 {
    let mut peak_kb = 0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()));
        if let Some((_, rest)) = status.unwrap_or_default().split_once("VmHWM:")
            && let Some(number) = rest.split_whitespace().next()
        {
            peak_kb = number.parse().unwrap();
        }
        std::thread::sleep(SAMPLE_INTERVAL);
    }
    peak_kb
}
