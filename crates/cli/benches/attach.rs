//! How long attaching takes, to a lead with 10,000 messages and 200 running agents, and what a stalled terminal costs
//! the turn.

use std::{
    io::Read,
    path::PathBuf,
    process::Command,
    sync::{Arc, RwLock},
    time::{Duration, Instant},
};

use consort_testkit::{Flavor, Provider, Reply, Repo};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;

const AGENTS: usize = 200;
/// Each step adds the lead's message, and a result for each call.
const STEPS: usize = 20;
const CALLS_IN_STEP: usize = 499;
/// Together, the agents say more than a subscriber may leave unread.
const BYTES_OF_AGENT: usize = 100_000;
const RUNS: usize = 5;
const LEAD: &str = "export default { id: 'lead', spawnableAgents: ['helper'], toolNames: ['read_files', 'spawn_agents'] }";
const HELPER: &str = "export default { id: 'helper', toolNames: ['read_files'] }";
const OPTIONS: &str = "-p --trust --agent lead --max-parallel 256 --max-budget-usd 100000 --max-context-tokens 100000000";

struct Rig {
    provider: Provider,
    repo: Repo,
    home: TempDir,
    /// The agents' replies wait while this is locked.
    gate: Arc<RwLock<()>>,
}

fn main() {
    let rig = Rig::new();
    let events = rig.run(&format!("{OPTIONS} --output-format stream-json Read"));
    assert!(!events.contains(r#""type":"compaction""#));
    let results = events.matches(r#""type":"tool_result""#).count();
    assert_eq!(results, STEPS * CALLS_IN_STEP);

    let closed = rig.gate.write().unwrap();
    let id = rig.start_agents("-c");
    let times = std::array::from_fn(|_| {
        let start = Instant::now();
        let _terminal = rig.attach(&id);
        start.elapsed()
    });
    report(
        &format!(
            "attach to {} messages and {AGENTS} agents, until they are drawn (the target is 200 ms)",
            results + STEPS
        ),
        times,
    );
    rig.run(&format!("stop {id}"));
    drop(closed);

    let mut alone = [Duration::ZERO; RUNS];
    let mut beside_stalled = alone;
    for run in 0..RUNS {
        alone[run] = time_turn(false);
        beside_stalled[run] = time_turn(true);
    }
    let megabytes = AGENTS * BYTES_OF_AGENT / 1_000_000;
    report(&format!("stream {megabytes} MB with no terminal"), alone);
    report("the same with a stalled terminal", beside_stalled);
}

/// From the agents' first words to the turn's end, as another client sees it.
fn time_turn(has_stalled_terminal: bool) -> Duration {
    let rig = Rig::new();
    let closed = rig.gate.write().unwrap();
    let id = rig.start_agents("");
    let _terminal = has_stalled_terminal.then(|| {
        let terminal = rig.attach(&id);
        terminal.signal(Signal::STOP);
        terminal
    });
    let start = Instant::now();
    drop(closed);
    assert_eq!(rig.run(&format!("wait {id}")), "Done.\n");
    start.elapsed()
}

impl Rig {
    fn new() -> Self {
        let gate = Arc::new(RwLock::new(()));
        let held = gate.clone();
        let read = |reply: Reply, _| reply.call("read_files", json!({ "paths": ["a.txt"] }));
        let provider = Provider::start(move |request| {
            let prompts = request.user_texts().concat();
            let results = request.tool_results();
            let has_spawned = results
                .last()
                .is_some_and(|last| last.text.contains("Helped."));
            if prompts.contains("Help now") {
                if !results.is_empty() {
                    return Reply::say("Helped.");
                }
                drop(held.read());
                read(Reply::say("word ".repeat(BYTES_OF_AGENT / 5)), 0)
            } else if prompts.contains("Delegate") && !has_spawned {
                let agents = vec![json!({ "agent_type": "helper", "prompt": "Help now" }); AGENTS];
                Reply::tool("spawn_agents", json!({ "agents": agents }))
            } else if !has_spawned && results.len() < STEPS * CALLS_IN_STEP {
                (0..CALLS_IN_STEP).fold(Reply::say("I will read it."), read)
            } else {
                Reply::say("Done.")
            }
        });
        Self {
            provider: provider.window(100_000_000),
            repo: Repo::plain(&[
                (".agents/lead.ts", LEAD),
                (".agents/helper.ts", HELPER),
                ("a.txt", "A line of a file is about this long.\n"),
            ]),
            home: tempfile::tempdir().unwrap(),
            gate,
        }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.repo.command(binary());
        command
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", self.home.path())
            .env("CONSORT_HOME", self.home.path())
            .envs(self.provider.env(Flavor::Compatible))
            .args(words.split_whitespace())
            .args(["-m", Flavor::Compatible.model()]);
        command
    }

    fn run(&self, words: &str) -> String {
        let output = self.command(words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Leaves a turn running in which every agent waits for its model, and returns the conversation's id.
    fn start_agents(&self, flags: &str) -> String {
        let earlier = self.provider.requests().len();
        let id = self.run(&format!("{OPTIONS} --detach {flags} Delegate"));
        self.provider
            .wait_for(|requests| requests.len() > earlier + AGENTS);
        id.trim_end().to_owned()
    }

    /// Returns once the last agent is on the screen.
    fn attach(&self, id: &str) -> Terminal {
        let size = PtySize {
            rows: 40,
            cols: 120,
            ..PtySize::default()
        };
        let pair = native_pty_system().openpty(size).unwrap();
        let mut builder = CommandBuilder::new(binary());
        builder.args(["attach", id]);
        builder.env_clear();
        builder.env("CONSORT_HOME", self.home.path());
        let child = pair.slave.spawn_command(builder).unwrap();
        drop(pair.slave);
        let mut output = pair.master.try_clone_reader().unwrap();
        let rows = size.rows.try_into().unwrap();
        let mut screen = vt100::Parser::new(rows, size.cols.try_into().unwrap(), 0);
        let mut piece = [0; 1 << 16];
        while !screen
            .screen()
            .contents()
            .contains(&format!("helper-{AGENTS}"))
        {
            let length = output.read(&mut piece).unwrap_or(0);
            assert!(length > 0, "it ended with:\n{}", screen.screen().contents());
            screen.process(&piece[..length]);
        }
        Terminal {
            child,
            _master: pair.master,
        }
    }
}

struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    fn signal(&self, signal: Signal) {
        let pid = self.child.process_id().unwrap().cast_signed();
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }
}

/// `CONSORT_BIN` names another build to measure.
fn binary() -> PathBuf {
    std::env::var_os("CONSORT_BIN")
        .map_or_else(|| env!("CARGO_BIN_EXE_consort").into(), PathBuf::from)
}

fn report(what: &str, mut times: [Duration; RUNS]) {
    times.sort();
    println!(
        "{what}: median {:.0?} of {RUNS}, from {:.0?} to {:.0?}",
        times[RUNS / 2],
        times[0],
        times[RUNS - 1]
    );
}
