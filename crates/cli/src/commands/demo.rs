//! `consort demo`: a recorded run on a sample project.
//!
//! The sample and the recording are in `crates/cli/demo`. Rewording a prompt or a result does not break the replay, but
//! renaming a tool, changing which steps call a model, or changing the sample can. `cargo run -- demo --record
//! crates/cli/demo/recording.jsonl` refreshes the recording, and with `-m` a model gives new replies.
//!
//! The demo must work without a sandbox or other programs. So new replies may run only `sh` commands, and a verifier
//! needs `isolation: "worktree"`.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use consort::{Client, Error, ErrorKind, Options, Recording, Rule, TurnRequest, WorkerSettings};
use consort_tui::Launch;

use super::{
    print,
    trace::{TraceArgs, trace},
};
use crate::{headless, interactive, text::say};

macro_rules! files {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../demo/tally/", $name)))),+] };
}

const PROJECT: &[(&str, &str)] = files!(
    "README.md",
    "commands/list.sh",
    "commands/total.sh",
    "expenses.txt",
    "lib/ledger.sh",
    "lib/money.sh",
    "tally",
    "test.sh",
    "tests/list.sh",
    "tests/small.txt",
    "tests/total.sh"
);
const RECORDING: &str = include_str!("../../demo/recording.jsonl");
const REQUEST: &str = "tally crashes on expenses.txt. Fix that, and add two commands: `report`, for the sum of each \
                       category, and `export`, for CSV. Test all three.";
const CHECK: &str = "sh test.sh";

/// All that the demo takes from the user's environment, besides any `LC_` variables.
const KEPT_VARIABLES: [&str; 7] = [
    "PATH",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "LANG",
    "TMUX",
    "GIT_EXEC_PATH",
];

const OPENING: &str = "This is a demo. The model's replies are a model-written recording, so no model is called and \
                       nothing is spent. The tools, the merges and the tests are real, on a sample project in a \
                       temporary folder.";
const CLOSING: &str = "
The model's replies in this demo were a model-written recording.
The tools, merges and tests ran on this machine.

To connect a model, do one of these:
  consort login                  sign in to OpenRouter, or paste a provider's key
  export ANTHROPIC_API_KEY=...   or OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY
  consort -m ollama/MODEL        use a model on this machine

Then run `consort` in your own project.";

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Run headless and at full speed, even in a terminal
    #[arg(short, long)]
    print: bool,
    /// Keep the sample project, and write the run's trace beside it
    #[arg(long)]
    keep: bool,
    /// For maintainers: save the run as a new recording. With -m, that model gives the replies
    #[arg(long, value_name = "FILE", hide = true)]
    record: Option<PathBuf>,
}

pub async fn demo(user: Options, args: DemoArgs) -> Result<ExitCode, Error> {
    let mut folder = tempfile::Builder::new().prefix("consort-demo-").tempdir()?;
    let project = folder.path().join("tally");
    // A model is called only to make a new recording.
    let model = if args.record.is_some() {
        user.model
    } else {
        None
    };
    let is_watched = !args.print && args.record.is_none() && has_terminal(&user.env);
    let env = environment(user.env, folder.path(), model.is_some())?;
    unpack(&project, &env)?;

    let recording = match &args.record {
        Some(path) if model.is_some() => Recording::record(path)?,
        Some(path) => built_in_recording(folder.path())?.recording_to(path)?,
        None if is_watched => built_in_recording(folder.path())?.paced(),
        None => built_in_recording(folder.path())?,
    };
    let is_replay = recording.is_replay();
    // The recorded commands only run the sample. With no sandbox, each would ask.
    let run_sample = "Bash(sh *)"
        .parse::<Rule>()
        .map_err(|cause| Error::wrap(ErrorKind::Internal, cause))?;
    let options = Options {
        cwd: project.clone(),
        allow: vec![run_sample],
        sandbox: Some(consort::SandboxKind::Basic),
        workers: WorkerSettings {
            check: Some(CHECK.to_owned()),
            ..WorkerSettings::default()
        },
        recording: Some(recording),
        env,
        model,
        ..Options::default()
    };

    let status = if is_watched {
        let launch = Launch {
            prompt: Some(REQUEST.into()),
            show: Some(OPENING.to_owned()),
            ..Launch::default()
        };
        interactive::open(options.clone(), launch).await?
    } else {
        if is_replay {
            say(&format!("{OPENING}\n\n> {REQUEST}\n"));
        }
        let request = TurnRequest {
            prompt: Some(REQUEST.into()),
            ..TurnRequest::default()
        };
        headless::run_once(&Client::new(options.clone())?, request).await?
    };

    if args.keep {
        folder.disable_cleanup(true);
        print(&format!("\nThe sample project is in {}", project.display()))?;
        if status == ExitCode::SUCCESS {
            let args = TraceArgs::of_latest(folder.path().join("trace.html"));
            trace(&Client::new(options)?, args).await?;
        }
    }
    if is_replay && status != ExitCode::FAILURE {
        print(CLOSING)?;
    }
    Ok(status)
}

fn built_in_recording(folder: &Path) -> Result<Recording, Error> {
    let path = folder.join("recording.jsonl");
    fs::write(&path, RECORDING)?;
    // Loosely, because tools word their results differently from one shell, and one release, to the next.
    Ok(Recording::replay(&path)?.loosely())
}

fn has_terminal(env: &BTreeMap<OsString, OsString>) -> bool {
    let is_dumb = env
        .get(&OsString::from("TERM"))
        .is_some_and(|name| name == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

/// A home of its own, so that the user's configuration, agents, journal and keys are neither read nor changed.
fn environment(
    mut env: BTreeMap<OsString, OsString>,
    folder: &Path,
    needs_keys: bool,
) -> io::Result<BTreeMap<OsString, OsString>> {
    env.retain(|name, _| {
        let name = name.to_string_lossy();
        let reaches_model =
            name.ends_with("_API_KEY") || name.ends_with("_BASE_URL") || name == "OLLAMA_HOST";
        let is_kept = KEPT_VARIABLES.contains(&&*name) || name.starts_with("LC_");
        is_kept || (needs_keys && reaches_model)
    });
    let home = folder.join("home");
    fs::create_dir(&home)?;
    env.extend([
        ("HOME".into(), home.into()),
        ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
    ]);
    Ok(env)
}

fn unpack(project: &Path, env: &BTreeMap<OsString, OsString>) -> Result<(), Error> {
    for (name, text) in PROJECT {
        let path = project.join(name);
        fs::create_dir_all(path.parent().unwrap_or(project))?;
        fs::write(path, text)?;
    }
    let identity = [
        "-c",
        "user.name=consort",
        "-c",
        "user.email=demo@example.invalid",
    ];
    let steps: [&[&str]; 3] = [
        &["init", "--quiet", "--initial-branch=main", "--template="],
        &["add", "."],
        &["commit", "--quiet", "-m", "Add up expenses"],
    ];
    for step in steps {
        let ran = Command::new("git")
            .args(identity)
            .args(step)
            .current_dir(project)
            .env_clear()
            .envs(env)
            .output();
        let ran = ran.map_err(|cause| {
            Error::failed("The demo needs git, which cannot be run").caused_by(cause)
        })?;
        if !ran.status.success() {
            let cause = String::from_utf8_lossy(&ran.stderr);
            return Err(Error::failed(format!(
                "The demo needs git 2.34 or later. `git {}` said: {}",
                step[0],
                cause.trim()
            )));
        }
    }
    Ok(())
}
