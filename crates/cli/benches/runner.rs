//! What a runner costs: for a command, for a small change in a large repository, for checks side by side, and for many
//! workers. Arguments choose among `command`, `traffic`, `checks`, `bare` and `workers`.
//!
//! Under `scripts/cluster/run`, `command` and `checks` use real pods. Otherwise a pod is a server on this machine.
//! `bare` needs real pods: it is `checks` with an image that lacks consort.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use consort::{Client, Options};
use consort_runner::{CopySettings, Files, Role, Unwatched};
use consort_testkit::{Flavor, Provider, Reply, Repo, Request};
use consort_worktree::Worktrees;
use serde_json::json;
use tempfile::TempDir;

const COMMANDS: usize = 100;
const FILES: usize = 50_000;
const CHECKS: usize = 16;
const WORKERS: usize = 500;

fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|it| !it.starts_with('-'))
        .collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|it| it == name);
    let cluster = std::env::var_os("CLUSTER_STATE").map(PathBuf::from);
    let pods = match &cluster {
        Some(state) => real_pods(state, false),
        None => stand_in(""),
    };
    if is_chosen("command") {
        command(&pods);
    }
    if is_chosen("traffic") {
        traffic();
    }
    if is_chosen("checks") {
        compare_checks("checks", &pods);
    }
    if is_chosen("bare")
        && let Some(state) = &cluster
    {
        compare_checks("checks that bring the binary", &real_pods(state, true));
    }
    if is_chosen("workers") {
        workers();
    }
}

/// `CONSORT_BIN` names another build to measure. Its file must be called `consort`.
fn binary() -> PathBuf {
    let named = std::env::var_os("CONSORT_BIN");
    let path = named.map_or_else(|| env!("CARGO_BIN_EXE_consort").into(), PathBuf::from);
    path.canonicalize().unwrap()
}

/// A runner's table, whose link goes through `filter` on its way out.
fn stand_in(filter: &str) -> String {
    let binary = binary();
    let folder = binary.parent().unwrap().display();
    format!("kind = 'command'\ncommand = '{filter} PATH={folder}:$PATH exec bash'")
}

/// The table of a runner whose image has `bash` and `git`, and consort too unless it `is_bare`.
fn real_pods(state: &Path, is_bare: bool) -> String {
    let copy = state.join("consort").display().to_string();
    let image = format!("local.test/bench-{is_bare}:1");
    let more = if is_bare { "" } else { &copy };
    let script = format!(
        "strip -o {copy} {} && host-image {image} bash git {more}",
        binary().display()
    );
    let made = Command::new("bash").args(["-c", &script]).status();
    assert!(made.unwrap().success());
    format!(
        "kind = 'kubernetes'\nimage = '{image}'\ncpu = '10m'\nmemory = '32Mi'\nbinary = '{copy}'"
    )
}

/// A user whose runner `far` has this table.
struct Home(TempDir);

impl Home {
    fn new(table: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::write(
            home.path().join("config.toml"),
            format!("[runners.far]\n{table}"),
        )
        .unwrap();
        Self(home)
    }

    fn env(&self) -> Vec<(String, PathBuf)> {
        let mut env = Vec::new();
        for name in ["HOME", "CONSORT_HOME"] {
            env.push((name.to_owned(), self.0.path().to_owned()));
        }
        for name in ["PATH", "KUBECONFIG"] {
            env.extend(std::env::var_os(name).map(|value| (name.to_owned(), value.into())));
        }
        env
    }

    /// Runs a coordinator with `count` workers, who each follow `script`, and returns its peak memory in kB.
    fn coordinate(
        &self,
        repo: &Repo,
        runner: &str,
        count: usize,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> u64 {
        let provider = Provider::start(move |request| {
            if request.system.starts_with("You are a worker") {
                return script(request);
            }
            if request.step() > 0 {
                return Reply::say("Done.");
            }
            let mut reply = Reply::new();
            for number in 0..count {
                let task = json!({ "description": "A part", "prompt": format!("Part {number}") });
                reply = reply.call("Task", task);
            }
            reply
        });
        let mut consort = repo.command(binary());
        consort
            .env_clear()
            .envs(self.env())
            .envs(provider.env(Flavor::Anthropic));
        consort.args(["--mode", "coordinator", "--check", "", "--runner", runner]);
        consort.args([
            "--max-agents",
            "1000",
            "--max-parallel",
            "1000",
            "--max-budget-usd",
            "1000",
        ]);
        consort
            .args(["-p", "Go."])
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        let log = self.0.path().join("log");
        let mut child = consort
            .stderr(fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let mut peak = 0;
        while child.try_wait().unwrap().is_none() {
            peak = peak.max(peak_memory(child.id()).unwrap_or(0));
            std::thread::sleep(Duration::from_millis(100));
        }
        assert!(
            child.wait().unwrap().success(),
            "{}",
            fs::read_to_string(log).unwrap()
        );
        peak
    }
}

fn peak_memory(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    line.split_whitespace().nth(1)?.parse().ok()
}

fn shell(command: &str) -> Reply {
    Reply::tool("run_terminal_command", json!({ "command": command }))
}

#[track_caller]
fn assert_succeeded(request: &Request) {
    for result in request.last_results() {
        assert!(!result.is_error, "{}", result.text);
    }
}

fn repo_of(files: usize) -> Repo {
    let repo = Repo::git(&[]);
    for file in 0..files {
        let text: String = (0..20)
            .map(|line| format!("line {line} of file {file}\n"))
            .collect();
        repo.write(&format!("{}/{file}.txt", file / 100), text);
    }
    repo.commit("Add files");
    repo
}

/// The time from one of a worker's requests to the next, with a command between them that does nothing.
fn command(pods: &str) {
    let repo = repo_of(200);
    let median = |runner| {
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = times.clone();
        Home::new(pods).coordinate(&repo, runner, 1, move |request| {
            assert_succeeded(request);
            noted.lock().unwrap().push(Instant::now());
            match request.step() {
                COMMANDS => Reply::say("Done."),
                step => shell(&format!("true {step}")),
            }
        });
        let times = times.lock().unwrap();
        let mut steps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        steps.sort();
        steps[steps.len() / 2]
    };
    let here = median("local");
    let there = median("far");
    let added = there.saturating_sub(here);
    println!(
        "command: {here:.1?} here, {there:.1?} there, {added:.1?} added; the target is at most 20 ms"
    );
}

/// What the lead sends for a command, after a file tool has changed one line.
fn traffic() {
    let folder = tempfile::tempdir().unwrap();
    let sent = folder.path().join("sent");
    let home = Home::new(&stand_in(&format!("tee {} |", sent.display())));
    let streams = Arc::new(Mutex::new(Vec::new()));
    let noted = streams.clone();
    home.coordinate(&repo_of(FILES), "far", 1, move |request| {
        assert_succeeded(request);
        noted
            .lock()
            .unwrap()
            .push((fs::read(&sent).unwrap_or_default(), Instant::now()));
        let replacement = json!([{ "old": "line 7 ", "new": "line seven " }]);
        match request.step() {
            0 => shell("true"),
            1 => Reply::tool("read_files", json!({ "paths": ["3/300.txt"] })),
            2 => Reply::tool(
                "str_replace",
                json!({ "path": "3/300.txt", "replacements": replacement }),
            ),
            3 => shell("grep seven 3/300.txt"),
            _ => Reply::say("Done."),
        }
    });
    let streams = streams.lock().unwrap();
    let (first, _) = &streams[1];
    let (before, began) = &streams[3];
    let (after, ended) = &streams[4];
    let change = &after[before.len()..];
    let requests = change
        .windows(6)
        .filter(|bytes| bytes == b"{\"Ask\"")
        .count();
    println!(
        "traffic: {} bytes at first; then {} bytes, {requests} round trips and {:.0?}; the targets are 10 kB and 2",
        first.len(),
        change.len(),
        *ended - *began
    );
}

fn compare_checks(title: &str, pods: &str) {
    let one = checks(pods, 1);
    let many = checks(pods, CHECKS);
    let ratio = many.as_secs_f64() / one.as_secs_f64();
    println!(
        "{title}: one {one:.1?}, {CHECKS} {many:.1?}, ratio {ratio:.2}; the target is at most 2"
    );
}

/// The time for `count` checks that each sleep for 20 seconds, from no pod at all to the last result.
fn checks(pods: &str, count: usize) -> Duration {
    let repo = repo_of(200);
    let home = Home::new(pods);
    let mut options = Options {
        cwd: repo.path().to_owned(),
        env: home
            .env()
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        ..Options::default()
    };
    options.workers.runner = Some("far".to_owned());
    let settings = consort_worktree::Settings {
        root: repo.path().to_owned(),
        dir: home.0.path().join("trees"),
        env: options.env.clone().into_iter().collect(),
        hidden: Arc::new(|_| false),
    };
    let trees = Worktrees::open(settings).unwrap().unwrap();
    let files = Files::Snapshot(trees.snapshot().unwrap());

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let runner = Client::new(options).unwrap().runner().unwrap().unwrap();
        let began = Instant::now();
        let mut running = tokio::task::JoinSet::new();
        for _ in 0..count {
            let copy = runner.copy(CopySettings::new(trees.clone(), files.clone(), Role::Check));
            running.spawn(async move {
                let check = consort_runner::Command {
                    tests: Some(Default::default()),
                    ..consort_runner::Command::new("sleep 20")
                };
                let ran = copy.run_repeatable(&check, &Unwatched::default()).await;
                assert!(ran.unwrap().unwrap().report.is_green());
            });
        }
        running.join_all().await;
        let time = began.elapsed();
        runner.close().await;
        time
    })
}

/// The lead's memory while every worker has a pod. Each makes a file there, and all those are merged.
fn workers() {
    let repo = repo_of(20);
    let table = format!(
        "{}\nparallel = {WORKERS}\nlink_timeout_seconds = 300",
        stand_in("")
    );
    let home = Home::new(&table);
    let gate = open_when_all_have_arrived(home.0.path());
    let began = Instant::now();
    let peak = home.coordinate(&repo, "far", WORKERS, move |request| {
        if request.step() == 0 {
            // They wait in a command, since the budget allows only so many open model calls.
            let command = "mktemp new-XXXXXXXX; mktemp ~/arrived/XXXXXXXX; : <~/gate";
            let input = json!({ "command": command, "timeout_seconds": -1 });
            return Reply::tool("run_terminal_command", input);
        }
        assert_succeeded(request);
        Reply::say("Done.")
    });
    gate.join().unwrap();
    let merged = repo.run_git(&["status", "--short"]).lines().count();
    println!(
        "workers: {merged} of {WORKERS} merged in {:.0?}, with the lead's peak at {} MB; the target is at most 300",
        began.elapsed(),
        peak / 1000
    );
}

/// Makes the pipe `gate` in `home`, which nobody can open until every worker has put a file in `arrived`.
fn open_when_all_have_arrived(home: &Path) -> JoinHandle<fs::File> {
    let arrived = home.join("arrived");
    let gate = home.join("gate");
    fs::create_dir(&arrived).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(&gate)
            .status()
            .unwrap()
            .success()
    );
    std::thread::spawn(move || {
        while fs::read_dir(&arrived).unwrap().count() < WORKERS {
            std::thread::sleep(Duration::from_millis(500));
        }
        fs::File::options()
            .read(true)
            .write(true)
            .open(gate)
            .unwrap()
    })
}
