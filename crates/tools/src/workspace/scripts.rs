//! The commands that consort runs for itself in a local workspace: checks and set-up.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use consort_common::LogError;
use consort_engine::ToolError;
use consort_exec::{Environment, Invocation, Network, Outcome, Shell, Status};
use consort_toolchains::{Recorder, RecorderSettings, inactive_python_environment, setup::quote};
use tempfile::TempDir;

use super::{CallContext, Check, CheckOutcome, Launch, LocalWorkspace, Purpose, SetupCommand};
use crate::network::NetworkGate;

const CHECK_OWNER: &str = "#check";
const SETUP_OWNER: &str = "#setup";
/// The file in a check's report folder that gets the output of bash's `times`.
const TIMES: &str = "times";

pub(super) async fn run_setup(
    workspace: &Arc<LocalWorkspace>,
    command: SetupCommand,
    call: &CallContext,
) -> Result<Outcome, ToolError> {
    let gate = NetworkGate::new(workspace);
    let asking = if command.may_ask {
        Some(gate.ask_through(call))
    } else {
        None
    };
    let launch = Launch {
        network: Some(Network {
            may_wait: command.may_ask,
            installs: command.may_ask,
            ..gate.network()
        }),
        also_writable: command.also_writable,
        ..Launch::new(Purpose::Setup, command.confinement)
    };
    let ready = workspace
        .blocking(call, |scope| launch.prepare(scope))
        .await?;
    let invocation = Invocation {
        command: command.script,
        cwd: workspace.project.root().to_owned(),
        owner: SETUP_OWNER.to_owned(),
        timeout: Some(command.timeout),
        background: false,
        confinement: ready.confinement,
        environment: Environment::Unattended,
    };
    let outcome = ready.shell.run(invocation, call.stop(), |_, _| {}).await;
    ready.shell.end_owner(SETUP_OWNER).await;
    if let Some(asking) = asking {
        asking.finish().await;
    }
    Purpose::Setup
        .finish(workspace, call, ready.watch, None)
        .await?;
    outcome.map_err(|error| Purpose::Setup.did_not_run(error))
}

pub(super) async fn run_check(
    workspace: &Arc<LocalWorkspace>,
    check: Check,
    call: &CallContext,
) -> Result<CheckOutcome, ToolError> {
    let gate = NetworkGate::new(workspace);
    let asking = check.may_ask.then(|| gate.ask_through(call));
    let network = gate.network_for_tests();
    let preparing = workspace.blocking(call, move |scope| {
        let launch = Launch {
            ports: check.ports.clone(),
            network: Some(network),
            ..Launch::new(Purpose::Check, check.confinement)
        };
        let ready = launch.prepare(scope)?;
        let recording = Recording::start(&check, scope.project.root(), &ready.shell)
            .map_err(|error| Purpose::Check.did_not_run(error))?;
        Ok((ready, recording))
    });
    let (ready, recording) = preparing.await?;
    let invocation = Invocation {
        command: recording.script.clone(),
        cwd: workspace.project.root().to_owned(),
        owner: CHECK_OWNER.to_owned(),
        timeout: None,
        background: false,
        confinement: ready.confinement,
        environment: Environment::User,
    };
    let began = Instant::now();
    let outcome = ready.shell.run(invocation, call.stop(), |_, _| {}).await;
    let time = began.elapsed();
    ready.shell.end_owner(CHECK_OWNER).await;
    if let Some(asking) = asking {
        asking.finish().await;
    }
    Purpose::Check
        .finish(workspace, call, ready.watch, None)
        .await?;
    let outcome = outcome.map_err(|error| Purpose::Check.did_not_run(error))?;
    let reading = workspace.blocking(call, move |_| Ok(recording.read(outcome, time)));
    Ok(CheckOutcome {
        asked_ports: gate.asked_ports(),
        ..reading.await?
    })
}

/// A check's command, wrapped so that it leaves its test report and its processor time in a private folder.
struct Recording {
    script: String,
    recorder: Recorder,
    folder: TempDir,
}

impl Recording {
    fn start(check: &Check, root: &Path, shell: &Shell) -> io::Result<Self> {
        let settings = shell.settings();
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&settings.scratch)?;
        let folder = tempfile::Builder::new()
            .prefix("check-")
            .tempdir_in(&settings.scratch)?;
        let recorder = Recorder::new(RecorderSettings {
            command: &check.command,
            root,
            folder: folder.path(),
            keep_going: check.keep_going,
            only: &check.only,
        })?;
        // A copy's shell has the project's Python active, and a check in the user's files must find the same one.
        let mut script = match inactive_python_environment(root, &settings.env) {
            Some(name) => format!("PATH=\"$PWD/{name}/bin:$PATH\"; "),
            None => String::new(),
        };
        let command = quote(recorder.command());
        let times = quote(&folder.path().join(TIMES).to_string_lossy());
        script += &format!("(eval {command}); status=$?; times >{times}; exit $status");
        Ok(Self {
            script,
            recorder,
            folder,
        })
    }

    fn read(self, outcome: Outcome, time: Duration) -> CheckOutcome {
        let output = format!("{}\n{}", outcome.stdout.trim_end(), outcome.stderr);
        let spilled = outcome
            .spill
            .and_then(|path| fs::read(path).log_error("read a check's whole output"));
        let whole = spilled.as_deref().map(String::from_utf8_lossy);
        let exit_code = match outcome.status {
            Status::Exited(code) => Some(code),
            Status::Running | Status::Signalled(_) | Status::Stopped => None,
        };
        // A check that was killed has written no times.
        let times = fs::read_to_string(self.folder.path().join(TIMES)).unwrap_or_default();
        CheckOutcome {
            status: outcome.status,
            report: self
                .recorder
                .finish(exit_code, whole.as_deref().unwrap_or(&output)),
            output,
            denial: outcome.denial,
            refused: outcome.refused.into_iter().map(|it| it.endpoint).collect(),
            asked_ports: Vec::new(),
            time,
            processor_time: parse_times(&times),
        }
    }
}

/// The sum of the times that bash's `times` prints, such as `0m1.250s 0m0.031s`.
fn parse_times(text: &str) -> Option<Duration> {
    if text.is_empty() {
        return None;
    }
    let mut total = 0.0;
    for time in text.split_whitespace() {
        let (minutes, seconds) = time.strip_suffix('s')?.split_once('m')?;
        // The decimal mark is the user's locale's.
        let seconds: f64 = seconds.replace(',', ".").parse().ok()?;
        total += minutes.parse::<f64>().ok()? * 60.0 + seconds;
    }
    Duration::try_from_secs_f64(total).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_summed_in_any_locale() {
        let printed = "0m0.250s 0m0,250s\n1m1.000s 0m0.500s\n";
        assert_eq!(parse_times(printed), Some(Duration::from_secs(62)));
        assert_eq!(parse_times(""), None);
        assert_eq!(parse_times("killed"), None);
    }
}
