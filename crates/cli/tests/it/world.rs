//! A project, an empty home and a scripted provider, with the real binary run against them.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdin, Command, Output, Stdio},
    sync::{Arc, OnceLock, mpsc},
    time::{Duration, Instant},
};

pub use consort_testkit::is_running;
use consort_testkit::{Flavor, Provider, Reply, Repo, Request};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a test that has already failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct World {
    pub repo: Repo,
    pub provider: Provider,
    pub flavor: Flavor,
    home: TempDir,
}

impl World {
    pub fn new(repo: Repo, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self {
            repo,
            provider: Provider::start(script),
            flavor: Flavor::Anthropic,
            home: TempDir::new().unwrap(),
        }
    }

    /// The model makes these replies in order, and then says "Done.".
    pub fn with_replies(repo: Repo, replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = std::sync::Mutex::new(replies.into_iter().collect::<Vec<_>>().into_iter());
        Self::new(repo, move |_| {
            replies
                .lock()
                .unwrap()
                .next()
                .unwrap_or_else(|| Reply::say("Done."))
        })
    }

    pub fn on(self, flavor: Flavor) -> Self {
        Self { flavor, ..self }
    }

    /// The user's home folder.
    pub fn home(&self) -> PathBuf {
        self.home.path().canonicalize().unwrap()
    }

    pub fn consort_home(&self) -> PathBuf {
        self.home().join("consort")
    }

    pub fn configure(&self, toml: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.consort_home()).unwrap();
        std::fs::write(self.consort_home().join("config.toml"), toml).unwrap();
    }

    /// The binary, with no key.
    pub fn bare(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command
            .current_dir(self.repo.path())
            .env_clear()
            .args(args)
            .stdin(Stdio::null());
        command
            .env("PATH", consort_testkit::SYSTEM_PATH)
            .env("HOME", self.home())
            .env("CONSORT_HOME", self.consort_home());
        // Ollama needs no key, so without this a test could reach a real one on its default port.
        command.envs(self.provider.env(Flavor::Ollama));
        command
    }

    /// The binary, with one provider's key. A local server has no default model, so it is named.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare(args);
        command.envs(self.provider.env(self.flavor));
        if matches!(self.flavor, Flavor::Compatible | Flavor::Ollama) && !args.contains(&"-m") {
            command.args(["-m", self.flavor.model()]);
        }
        command
    }

    /// As [`World::command`], started by another program that takes a command as its last arguments.
    pub fn command_under(&self, launcher: &[&str], args: &[&str]) -> Command {
        let inner = self.command(args);
        let mut command = Command::new(launcher[0]);
        command
            .args(&launcher[1..])
            .arg(inner.get_program())
            .args(inner.get_args());
        command.env_clear().envs(
            inner
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command.current_dir(self.repo.path()).stdin(Stdio::null());
        command
    }

    /// Runs the binary with these bytes as its standard input.
    pub fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let path = self.home().join("input");
        std::fs::write(&path, input).unwrap();
        self.command(args)
            .stdin(std::fs::File::open(path).unwrap())
            .output()
            .unwrap()
            .into()
    }

    /// The journal's database.
    pub fn journal(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.consort_home().join("journal/journal.db")).unwrap()
    }

    /// Whether any request held this text.
    pub fn sent(&self, text: &str) -> bool {
        self.provider
            .requests()
            .iter()
            .any(|request| request.body.to_string().contains(text))
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs one request, which must succeed.
    pub fn ask(&self, prompt: &str) -> Ran {
        self.run(&["-p", prompt]).succeeded()
    }

    /// Starts a headless run that takes commands and gives events.
    pub fn attend(&self, args: &[&str]) -> Live {
        let mut command = self.command(args);
        command.args(["-p", "--input-format", "stream-json"]);
        Live::start(command)
    }

    pub fn last_request(&self) -> Arc<Request> {
        self.provider.requests().pop().expect("a request was made")
    }

    /// The text of every tool result in the last request.
    pub fn results(&self) -> Vec<String> {
        self.last_request()
            .tool_results()
            .iter()
            .map(|result| result.text.clone())
            .collect()
    }

    pub fn requests_of(&self, agent: &str) -> Vec<Arc<Request>> {
        self.provider
            .requests()
            .into_iter()
            .filter(|request| agent_of(request) == agent)
            .collect()
    }
}

/// Names a copy of the binary, for a user who cannot reach the build folder.
pub const BINARY_VARIABLE: &str = "CONSORT_TEST_BINARY";

pub fn binary() -> PathBuf {
    std::env::var_os(BINARY_VARIABLE)
        .map_or_else(|| env!("CARGO_BIN_EXE_consort").into(), PathBuf::from)
}

/// A project with one file, `a.txt`, and no git.
pub fn one_file() -> Repo {
    Repo::plain(&[("a.txt", "alpha\n")])
}

/// Holds a scripted reply back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<OnceLock<()>>);

impl Gate {
    /// One handle for the test and one for its script.
    pub fn pair() -> (Self, Self) {
        let gate = Self::default();
        (gate.clone(), gate)
    }

    pub fn open(&self) {
        self.0.get_or_init(|| ());
    }

    pub fn wait(&self) {
        eventually("the gate opens", || self.0.get().is_some());
    }
}

pub fn read(paths: &[&str]) -> Reply {
    Reply::tool("read_files", json!({ "paths": paths }))
}

pub fn write(path: &str, content: &str) -> Reply {
    Reply::tool("write_file", json!({ "path": path, "content": content }))
}

/// A call that spawns one agent of each type, with no prompt.
pub fn spawn(agent_types: &[&str]) -> Reply {
    let agents: Vec<_> = agent_types
        .iter()
        .map(|agent_type| json!({ "agent_type": agent_type }))
        .collect();
    Reply::tool("spawn_agents", json!({ "agents": agents }))
}

/// Which built-in agent made a request, judged by its prompts.
pub fn agent_of(request: &Request) -> &'static str {
    let inheritors = [
        ("the editor", "editor"),
        ("the reviewer", "code-reviewer"),
        ("the thinker", "thinker"),
    ];
    let by_system = [
        ("You are a worker", "worker"),
        ("You pick the files", "file-picker"),
        ("You turn a request into code searches", "code-searcher"),
        ("A command has been run", "commander"),
    ];
    let texts = request.user_texts();
    for (role, agent) in inheritors {
        let opening = format!("You are now {role}");
        if texts.iter().any(|text| text.contains(&opening)) {
            return agent;
        }
    }
    for (opening, agent) in by_system {
        if request.system.starts_with(opening) {
            return agent;
        }
    }
    "lead"
}

/// The latest request from the user or the parent.
pub fn task_of(request: &Request) -> String {
    let text = request.user_texts().join("\n");
    let task = text
        .rsplit_once("<user_message>")
        .and_then(|(_, rest)| rest.split_once("</user_message>"));
    task.map(|(task, _)| task.to_owned()).unwrap_or_default()
}

pub fn shell(command: &str) -> Reply {
    Reply::tool("run_terminal_command", json!({ "command": command }))
}

pub fn replace(path: &str, old: &str, new: &str) -> Value {
    json!({ "path": path, "replacements": [{ "old": old, "new": new }] })
}

/// A call that spawns one worker for each task.
pub fn workers(tasks: &[&str]) -> Reply {
    let agents: Vec<_> = tasks
        .iter()
        .map(|task| json!({ "agent_type": "worker", "prompt": task }))
        .collect();
    Reply::tool("spawn_agents", json!({ "agents": agents }))
}

/// Waits for something that no event announces.
#[track_caller]
pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A long time to `sleep` for, by which [`is_running`] knows that process from any other.
pub fn unique_seconds() -> String {
    format!("600.{}", fastrand::u64(..))
}

#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "\nstdout: {}\nstderr: {}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// A running binary whose events are read as they come.
pub struct Live {
    child: Child,
    stdin: Option<ChildStdin>,
    events: mpsc::Receiver<Value>,
    patience: Duration,
    /// Every event read so far.
    pub seen: Vec<Value>,
}

impl Live {
    pub fn start(mut command: Command) -> Self {
        let mut child = command
            .args(["--output-format", "stream-json"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = child.stdout.take().unwrap();
        let (sender, events) = mpsc::channel();
        let lines = BufReader::new(stdout)
            .lines()
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str(&line).ok());
        std::thread::spawn(move || {
            for event in lines {
                if sender.send(event).is_err() {
                    return;
                }
            }
        });
        Self {
            stdin: child.stdin.take(),
            child,
            events,
            patience: PATIENCE,
            seen: Vec::new(),
        }
    }

    /// Waits this long for each event.
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    pub fn send(&mut self, command: Value) {
        writeln!(self.stdin.as_ref().unwrap(), "{command}").unwrap();
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// The next event that has all the fields of `pattern`.
    #[track_caller]
    pub fn expect(&mut self, pattern: Value) -> Value {
        loop {
            let Ok(event) = self.events.recv_timeout(self.patience) else {
                panic!("no {pattern} among {:#?}", self.seen)
            };
            self.seen.push(event.clone());
            if pattern
                .as_object()
                .unwrap()
                .iter()
                .all(|(key, value)| event[key] == *value)
            {
                return event;
            }
        }
    }

    /// Answers the next request for approval, and returns it.
    #[track_caller]
    pub fn decide(&mut self, decision: &str) -> Value {
        let request = self.expect(json!({ "type": "approval_request" }));
        self.send(
            json!({ "type": "approve", "requestId": request["requestId"], "decision": decision }),
        );
        request
    }

    /// Returns once the commands sent so far have been carried out, which a refused one after them proves.
    pub fn catch_up(&mut self) {
        self.send(json!({ "type": "cancel", "agentId": "nobody" }));
        self.expect(json!({ "type": "error", "agentId": null }));
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the end, checks the exit status, and returns the closing event.
    #[track_caller]
    pub fn finish(&mut self, status: i32) -> Value {
        let finish = self.expect(json!({ "type": "finish" }));
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{finish}");
        finish
    }

    /// The events of one type among those read so far.
    pub fn seen_of(&self, kind: &str) -> Vec<&Value> {
        self.seen
            .iter()
            .filter(|event| event["type"] == kind)
            .collect()
    }
}

/// As `kill -9`.
impl Drop for Live {
    fn drop(&mut self) {
        // It may have ended already.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Asserts that a text holds each of some pieces.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text: &str = &$text;
        $(assert!(text.contains($piece), "{:?} is not in:\n{text}", $piece);)+
    }};
}
