//! How long 40 changes take to land, in lengths of a suite that is slow but idle. Two of them are faulty at first.
//!
//! Each case spends the suite's time in another place, which decides whether running only the failed tests helps.
//!
//! The time runs from launch until all have landed. The suite sleeps for 20 s, and a model call takes 1 s.

use std::time::{Duration, Instant};

use consort_testkit::{Flavor, Provider, Reply, Repo, Request};
use serde_json::json;

const CHANGES: usize = 40;
const FAULTY: [usize; 2] = [11, 29];
const LATENCY: Duration = Duration::from_secs(1);
const SUITE_SECONDS: u32 = 20;

fn main() {
    let unittest = "python3 -m unittest discover";
    let cases = [
        ("a slow test", unittest.to_owned(), SUITE_SECONDS),
        (
            "a slow start",
            format!("sleep {SUITE_SECONDS}; {unittest}"),
            0,
        ),
        (
            "an unknown runner",
            format!("sleep {SUITE_SECONDS}; ! grep -l broken m*.py"),
            0,
        ),
    ];
    for (name, check, slow_test_seconds) in cases {
        let repo = project(slow_test_seconds);
        let time = run(&repo, &check);
        let lengths = time.as_secs_f64() / f64::from(SUITE_SECONDS);
        println!("{name}: {time:.1?}, or {lengths:.1} lengths; the target is at most 5");
    }
}

fn project(slow_test_seconds: u32) -> Repo {
    let repo = Repo::git(&[]);
    let test = |name: &str, body: &str| {
        let class = "class Test(unittest.TestCase):\n    def test_it(self):";
        repo.write(
            &format!("test_{name}.py"),
            format!("import time, unittest\n{class}\n        {body}\n"),
        );
    };
    for number in 0..CHANGES {
        let name = format!("m{number}");
        repo.write(&format!("{name}.py"), "STATE = 'old'\n");
        test(
            &name,
            &format!("import {name}; self.assertLess(len({name}.STATE), 4)"),
        );
    }
    test("slow", &format!("time.sleep({slow_test_seconds})"));
    repo.commit("Add modules");
    repo
}

fn answer(request: &Request) -> Reply {
    let said = request.user_texts().concat();
    let number = said
        .split_once("Edit m")
        .and_then(|(_, rest)| rest.split('.').next()?.parse::<usize>().ok());
    let Some(number) = number else {
        if request.step() > 0 {
            return Reply::say("Done.");
        }
        let mut reply = Reply::new();
        for number in 0..CHANGES {
            let prompt = format!("Edit m{number}.py");
            reply = reply.call("Task", json!({ "description": prompt, "prompt": prompt }));
        }
        return reply;
    };
    if !request.last_results().is_empty() {
        return Reply::say("Done.");
    }
    let is_faulty = FAULTY.contains(&number) && !said.contains("was not merged");
    let state = if is_faulty { "broken" } else { "new" };
    let command = format!("echo \"STATE = '{state}'\" > m{number}.py");
    Reply::tool("run_terminal_command", json!({ "command": command }))
}

fn run(repo: &Repo, check: &str) -> Duration {
    let provider = Provider::start(|request| answer(request).delay(LATENCY));
    let home = tempfile::tempdir().unwrap();
    let mut consort = repo.command(env!("CARGO_BIN_EXE_consort"));
    consort
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .envs(provider.env(Flavor::Anthropic))
        .env("HOME", home.path())
        .env("CONSORT_HOME", home.path().join("consort"))
        .args(["--mode", "coordinator", "--check", check, "-p", "Go."]);

    let start = Instant::now();
    let output = consort.output().unwrap();
    let time = start.elapsed();

    assert!(output.status.success(), "{output:?}");
    for number in 0..CHANGES {
        assert_eq!(repo.read(&format!("m{number}.py")), "STATE = 'new'\n");
    }
    time
}
