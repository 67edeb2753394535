//! How much longer eight independent workers take than one, when each model call takes a second.
//!
//! It times a whole run in a repository of 200 files with no trees yet. Each worker reads, edits, runs a command and is
//! merged.

use std::time::{Duration, Instant};

use consort_testkit::{Flavor, Provider, Reply, Repo};
use serde_json::json;

const LATENCY: Duration = Duration::from_secs(1);
const FILES: usize = 200;
const RUNS: usize = 3;

fn main() {
    let one = median_time(1);
    let eight = median_time(8);
    println!(
        "ratio {:.3}; the target is at most 1.25",
        eight.as_secs_f64() / one.as_secs_f64()
    );
}

fn median_time(workers: usize) -> Duration {
    let mut times: Vec<_> = (0..RUNS).map(|_| run(workers)).collect();
    times.sort();
    let median = times[RUNS / 2];
    println!("{workers} worker(s): median {median:.2?} of {times:.2?}");
    median
}

/// The whole process, from new trees to merged files. Each worker reads a file, edits it, runs a command and reports.
fn run(workers: usize) -> Duration {
    let provider = Provider::start(move |request| {
        let said = request.user_texts().concat();
        let path = said
            .split_once("Edit ")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        let task = |reply: Reply, file| {
            reply.call(
                "Task",
                json!({ "description": "Edit", "prompt": format!("Edit {file}.txt") }),
            )
        };
        match (path, request.step()) {
            (None, 0) => (0..workers).fold(Reply::new(), task),
            (Some(path), 0) => Reply::tool("read_files", json!({ "paths": [path] })),
            (Some(path), 1) => {
                Reply::tool("write_file", json!({ "path": path, "content": "new\n" })).call(
                    "run_terminal_command",
                    json!({ "command": format!("cat {path}") }),
                )
            }
            _ => Reply::say("Done."),
        }
        .delay(LATENCY)
    });
    let repo = Repo::git(&[]);
    let home = tempfile::tempdir().unwrap();
    for file in 0..FILES {
        repo.write(&format!("{file}.txt"), "old\n");
    }
    repo.commit("Add files");
    let mut consort = repo.command(env!("CARGO_BIN_EXE_consort"));
    consort
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .envs(provider.env(Flavor::Anthropic));
    consort
        .env("HOME", home.path())
        .env("CONSORT_HOME", home.path().join("consort"));
    consort.args([
        "-m",
        Flavor::Anthropic.model(),
        "--mode",
        "coordinator",
        "--check",
        "grep -q old 199.txt",
        "-p",
        "Go.",
    ]);

    let start = Instant::now();
    let output = consort.output().unwrap();
    let time = start.elapsed();

    assert!(
        (0..workers).all(|file| repo.read(&format!("{file}.txt")) == "new\n"),
        "{output:?}"
    );
    time
}
