//! `consort eval`: evaluations decided by tests.

use std::{
    fs,
    io::{self, Write},
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::{Args, Subcommand};
use consort::{Client, Options, protocol::TurnStatus};
use consort_eval::{
    CancellationToken, Contestant, Kind, MakeSettings, Progress, Report, Resume, RunSettings,
    Status, TaskFile,
};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    args::{RootArgs, SetupArgs},
    failure::{Failure, exit_status},
    text::{inert, table},
};

const BUDGET_USD: f64 = 20.0;

#[derive(Args)]
pub struct EvalArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Turn a repository's commits into tasks whose tests fail before and pass after
    Make(MakeArgs),
    /// Run contestants on tasks, BuffBench files or SWE-bench instances
    Run(Box<RunArgs>),
    /// Report again from stored results
    Report {
        /// A results file, or a task file for its latest run
        file: PathBuf,
        #[command(flatten)]
        output: OutputArgs,
    },
}

#[derive(Args)]
struct MakeArgs {
    /// A folder or a URL
    #[arg(default_value = ".")]
    repo: String,
    /// Write the tasks to this new file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many tasks to make
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: NonZeroUsize,
    /// Go back from this commit, or through a range such as v1..main
    #[arg(long, value_name = "REVISION", default_value = "HEAD")]
    from: String,
    /// How many commits to look at
    #[arg(long, value_name = "N", default_value = "500")]
    max_commits: NonZeroUsize,
    /// What runs the tests [default: the project's test command]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// What prepares each copy, such as 'npm ci'
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// How often the check must fail before a commit and pass after it
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZeroU32,
    /// Have a model write each prompt from the commit's message and tests
    #[arg(long)]
    describe: bool,
    /// What --describe may spend
    #[arg(long, value_name = "USD", default_value_t = BUDGET_USD)]
    max_budget_usd: f64,
    /// With full, checks run outside the sandbox
    #[arg(long, value_name = "MODE")]
    permissions: Option<consort::Mode>,
    #[command(flatten)]
    pace: PaceArgs,
}

#[derive(Args)]
struct PaceArgs {
    /// How many to run at once
    #[arg(short, long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// The time for a task's setup, and for its check
    #[arg(long, value_name = "SECONDS", default_value = "600")]
    check_timeout: NonZeroU64,
}

#[derive(Args)]
#[command(mut_arg("max_budget_usd", |arg| arg.help("Spend of the whole run, judges included [default: 20]")))]
struct RunArgs {
    /// The task file
    tasks: PathBuf,
    /// A mode, an agent, or a control: reference, nothing or tests-only. Repeat it to compare [default: default]
    #[arg(short, long, value_name = "[NAME=]WHO[:MODEL]", value_parser = Contestant::parse)]
    contestant: Vec<Contestant>,
    /// Another agent as a contestant. It gets the prompt on standard input and in $CONSORT_PROMPT
    #[arg(long, num_args = 2, value_names = ["NAME", "COMMAND"])]
    command: Vec<String>,
    /// A model that scores each change from 0 to 10. Repeat it for a panel
    #[arg(long, value_name = "PROVIDER/MODEL")]
    judge: Vec<String>,
    /// Run only this task. Repeat it for more
    #[arg(long, value_name = "ID")]
    task: Vec<String>,
    /// Use this clone in place of each task's repository
    #[arg(long, value_name = "FOLDER")]
    repo: Option<PathBuf>,
    /// How often each contestant attempts each task
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// The time for one attempt
    #[arg(long, value_name = "SECONDS", default_value = "1800")]
    timeout: NonZeroU64,
    /// Spend of one attempt
    #[arg(long, value_name = "USD", default_value = "5")]
    attempt_budget_usd: f64,
    /// Build on an earlier run even if it finished. An unfinished one is resumed anyway
    #[arg(long, group = "earlier")]
    resume: bool,
    /// Build on no earlier run
    #[arg(long, group = "earlier")]
    fresh: bool,
    /// Keep the results in this file, and build on those in it
    #[arg(long, value_name = "FILE", group = "earlier")]
    results: Option<PathBuf>,
    #[command(flatten)]
    pace: PaceArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    root: RootArgs,
    #[command(flatten)]
    setup: SetupArgs,
}

#[derive(Args)]
struct OutputArgs {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write it as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write SWE-bench's predictions file, one for each contestant
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
}

pub async fn eval(options: Options, args: EvalArgs) -> Result<ExitCode, Failure> {
    match args.command {
        Command::Make(args) => make(options, args).await,
        Command::Run(args) => run(*args).await,
        Command::Report { file, output } => {
            let report = consort_eval::stored_report(Client::new(options)?.folders(), &file)?;
            output.check(&[&file, Path::new(&report.file)])?;
            output.write(&report).map(|()| ExitCode::SUCCESS)
        }
    }
}

impl PaceArgs {
    fn jobs(&self) -> NonZeroUsize {
        NonZeroUsize::new(self.jobs.into()).unwrap_or(NonZeroUsize::MIN)
    }
}

fn seconds(count: NonZeroU64) -> Duration {
    Duration::from_secs(count.get())
}

fn cancelled_by_signals() -> io::Result<CancellationToken> {
    let cancel = CancellationToken::new();
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        crate::stalled_output::abandon_after(&[kind])?;
        let (mut signal, cancel) = (signal(kind)?, cancel.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| cancel.cancel()) });
    }
    Ok(cancel)
}

async fn make(options: Options, args: MakeArgs) -> Result<ExitCode, Failure> {
    if let Some(path) = &args.output {
        check_folder(path)?;
        if path.exists() {
            return Err(Failure::usage(format!(
                "{} exists. Remove it, or name another file.",
                path.display()
            )));
        }
    }
    let client = Client::new(Options {
        permissions: args.permissions,
        ..options
    })?;
    let settings = MakeSettings {
        repo: args.repo,
        revision: args.from,
        limit: args.limit,
        max_commits: args.max_commits,
        check: args.check.filter(|check| !check.trim().is_empty()),
        setup: args.setup,
        runs: args.runs,
        jobs: args.pace.jobs(),
        check_timeout: seconds(args.pace.check_timeout),
        describe_usd: args.describe.then_some(args.max_budget_usd),
    };
    let cancel = cancelled_by_signals()?;
    let made =
        consort_eval::make(&client, &settings, &Progress::on_standard_error(), &cancel).await?;
    let mut summary = format!("Tasks made: {}.\n", made.tasks.len());
    summary.extend(
        made.passed_over
            .iter()
            .map(|(reason, count)| format!("Passed over {count}: {reason}.\n")),
    );
    summary.extend(args.describe.then(|| format!("Prompts: {}.\n", made.usage)));
    summary.extend(
        made.sample_failure
            .filter(|_| made.tasks.is_empty())
            .map(|output| format!("\n{output}\n")),
    );
    let _ = write!(io::stderr(), "{}", inert(&summary));
    let lines = json_lines(made.tasks.iter().map(|task| json!(task)));
    match &args.output {
        _ if made.tasks.is_empty() && !cancel.is_cancelled() => {
            return Err(Failure::failed(
                "No commit made a task. If the tests need dependencies, give --setup or --check.",
            ));
        }
        Some(path) if !made.tasks.is_empty() => save(path, &lines)?,
        _ => io::stdout().write_all(lines.as_bytes())?,
    }
    Ok(exit_status(if cancel.is_cancelled() {
        TurnStatus::Interrupted
    } else {
        TurnStatus::Completed
    }))
}

async fn run(args: RunArgs) -> Result<ExitCode, Failure> {
    let client = Client::new(args.setup.clone().options()?)?;
    let file = args.task_file()?;
    args.output
        .check(&[&args.tasks, args.results.as_ref().unwrap_or(&args.tasks)])?;
    let resume = match (&args.results, args.resume, args.fresh) {
        (Some(path), ..) => Resume::File(path.clone()),
        (_, true, _) => Resume::Latest,
        (.., true) => Resume::Never,
        _ => Resume::Unfinished,
    };
    let settings = RunSettings {
        contestants: args.contestants()?,
        judges: args.judge.clone(),
        repeats: args.repeat,
        jobs: args.pace.jobs(),
        budget_usd: client.options().limits.budget_usd.unwrap_or(BUDGET_USD),
        attempt_budget_usd: args.attempt_budget_usd,
        timeout: seconds(args.timeout),
        check_timeout: seconds(args.pace.check_timeout),
        resume,
    };
    let (cancel, progress) = (cancelled_by_signals()?, Progress::on_standard_error());
    file.notes
        .iter()
        .chain(client.warnings())
        .for_each(|note| progress.say(&format!("note: {note}")));
    if args.judge.is_empty()
        && args.output.predictions.is_none()
        && file.tasks.iter().any(|task| task.check.is_none())
    {
        progress.say("note: some tasks have no check. --judge scores their changes, and --predictions saves them.");
    }
    let report = consort_eval::run(&client, &file, &settings, &progress, &cancel).await?;
    drop(progress);
    args.output.write(&report)?;
    if !report.is_finished() {
        let _ = writeln!(
            io::stderr(),
            "The run is unfinished. The same command, without --fresh, does the rest."
        );
    }
    let any = |status| {
        report
            .results
            .iter()
            .any(|attempt| attempt.status == status)
    };
    Ok(exit_status(match () {
        () if cancel.is_cancelled() => TurnStatus::Interrupted,
        () if any(Status::Skipped) => TurnStatus::Limit,
        () if report
            .results
            .iter()
            .all(|attempt| attempt.status == Status::Broken) =>
        {
            TurnStatus::Failed
        }
        () => TurnStatus::Completed,
    }))
}

impl RunArgs {
    fn task_file(&self) -> Result<TaskFile, Failure> {
        let mut file = consort_eval::read_tasks(&self.tasks)?;
        if let Some(id) = self
            .task
            .iter()
            .find(|id| file.tasks.iter().all(|task| task.id != **id))
        {
            let hint =
                consort::protocol::did_you_mean(id, file.tasks.iter().map(|task| task.id.as_str()));
            return Err(Failure::usage(format!(
                "{} has no task `{id}`.{hint}",
                self.tasks.display()
            )));
        }
        file.tasks
            .retain(|task| self.task.is_empty() || self.task.contains(&task.id));
        if let Some(clone) = &self.repo {
            let clone = std::path::absolute(clone)?.to_string_lossy().into_owned();
            file.tasks
                .iter_mut()
                .for_each(|task| task.repo.clone_from(&clone));
        }
        Ok(file)
    }

    fn contestants(&self) -> Result<Vec<Contestant>, Failure> {
        let unnamed =
            (self.contestant.is_empty() && self.command.is_empty()).then(|| "default".to_owned());
        let root = self
            .root
            .id()
            .or(unnamed)
            .map(|id| Contestant::parse(&id))
            .transpose()
            .map_err(Failure::usage)?;
        let command = |pair: &[String]| Contestant {
            name: pair[0].clone(),
            kind: Kind::Command(pair[1].clone()),
        };
        Ok(root
            .into_iter()
            .chain(self.contestant.clone())
            .chain(self.command.chunks_exact(2).map(command))
            .collect())
    }
}

impl OutputArgs {
    /// Refuses, before anything is spent, a file that cannot be made or that would replace an input.
    fn check(&self, inputs: &[&Path]) -> Result<(), Failure> {
        let is_readable = |path: &PathBuf| {
            path.extension()
                .is_some_and(|ending| ending == "json" || ending == "jsonl")
        };
        if !self.predictions.iter().all(is_readable) {
            return Err(Failure::usage(
                "SWE-bench reads predictions only from a name that ends in .json or .jsonl.",
            ));
        }
        let real = |path: &Path| {
            path.canonicalize()
                .or_else(|_| std::path::absolute(path))
                .ok()
        };
        for path in self.html.iter().chain(&self.predictions) {
            check_folder(path)?;
            if inputs.iter().any(|input| real(input) == real(path)) {
                return Err(Failure::usage(format!(
                    "{} holds the tasks or the results. Name another file.",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    fn write(&self, report: &Report) -> Result<(), Failure> {
        if let Some(path) = &self.html {
            save(path, &report.page())?;
        }
        if let Some(path) = &self.predictions {
            save_predictions(report, path)?;
        }
        if self.json {
            return Ok(writeln!(io::stdout(), "{}", json!(report))?);
        }
        let section = |part: consort_eval::Table| {
            format!("{}\n{}{}\n\n", part.title, table(&part.rows, 1), part.note)
        };
        let tables: String = report.tables().into_iter().map(section).collect();
        super::print(&format!(
            "{tables}{}\nResults: {}",
            report.summary(),
            report.file
        ))
        .map(drop)
    }
}

/// SWE-bench reads an array from a `.json` file, and lines from a `.jsonl` one.
fn save_predictions(report: &Report, path: &Path) -> Result<(), Failure> {
    let ending = path.extension().unwrap_or_default().to_string_lossy();
    for (number, standing) in (1..).zip(&report.contestants) {
        let name = standing
            .name
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let own = path.with_extension(format!("{number}-{name}.{ending}"));
        let predictions = report.predictions(&standing.name);
        let text = if ending == "json" {
            json_lines([predictions.into()])
        } else {
            json_lines(predictions)
        };
        save(
            if report.contestants.len() == 1 {
                path
            } else {
                &own
            },
            &text,
        )?;
    }
    Ok(())
}

fn json_lines(values: impl IntoIterator<Item = Value>) -> String {
    values
        .into_iter()
        .map(|value| format!("{value}\n"))
        .collect()
}

fn check_folder(path: &Path) -> Result<(), Failure> {
    let is_usable = !path.is_dir()
        && std::path::absolute(path)?
            .parent()
            .is_some_and(Path::is_dir);
    if is_usable {
        Ok(())
    } else {
        Err(Failure::usage(format!(
            "{} must be a file in a folder that exists.",
            path.display()
        )))
    }
}

fn save(path: &Path, text: &str) -> Result<(), Failure> {
    fs::write(path, text)
        .map_err(|error| Failure::failed(format!("cannot write {}: {error}", path.display())))
}
