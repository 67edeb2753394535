//! The `consort` program: it reads the arguments, and hands over to a front end or a subcommand.

mod args;
mod commands;
mod exit;
mod headless;
mod interactive;
mod launcher;
mod log;
mod signals;
mod text;

use std::{io, process::ExitCode};

use args::{Args, ProjectCommand, Subcommand};
use clap::{CommandFactory, Parser, error::ErrorKind};
use consort::{Client, Error, Options, protocol::TurnStatus, undo::Direction};
use consort_common::LogError;
use launcher::Launcher;
use tokio::runtime::Runtime;

/// Agents mostly wait, so more threads would only cost memory. A single one would shorten a step by at most a tenth,
/// and let one busy task hold up the rest.
const MAX_ASYNC_THREADS: usize = 4;
const MAX_BLOCKING_THREADS: usize = 32;

fn main() -> ExitCode {
    let mut args = parse_arguments();
    if let Some(Subcommand::Review(review)) = args.command {
        args = review.into_run();
    }
    if let Some(Subcommand::Sweep(sweep)) = &args.command {
        args.setup = sweep.setup.clone();
        args.run.output_format = sweep.output_format;
    }
    let format = args.run.output_format;
    let report = |error: Error| {
        headless::report_error(format, &error);
        exit::status_of_error(&error)
    };
    // A process can be split only while it has one thread.
    let may_detach = args.command.is_none() && (!args.run.print || args.run.detach);
    let launcher = match may_detach.then(Launcher::split).transpose() {
        Ok(launcher) => launcher,
        Err(cause) => return report(Error::failed("cannot start a process").caused_by(cause)),
    };
    let runtime = match build_runtime() {
        Ok(runtime) => runtime,
        Err(error) => return report(error.into()),
    };
    // An error is reported while the runtime still hears signals, since this write too may block.
    let status = runtime.block_on(run(args, launcher)).unwrap_or_else(report);
    runtime.shutdown_background();
    if signals::was_output_abandoned() {
        return exit::status_of_turn(TurnStatus::Interrupted);
    }
    status
}

/// A misplaced subcommand's own flags are unknown to the parser. The words before them then show the real mistake.
fn parse_arguments() -> Args {
    let words: Vec<_> = std::env::args_os().collect();
    Args::try_parse_from(&words).unwrap_or_else(|error| {
        if error.kind() != ErrorKind::UnknownArgument {
            error.exit();
        }
        (1..words.len())
            .filter_map(|count| Args::try_parse_from(&words[..count]).ok())
            .find(|start| refuse_misplaced_subcommand(start).is_err())
            .unwrap_or_else(|| error.exit())
    })
}

fn build_runtime() -> io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_ASYNC_THREADS))
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
}

async fn run(args: Args, launcher: Option<Launcher>) -> Result<ExitCode, Error> {
    refuse_misplaced_subcommand(&args)?;
    let takes_screen = match &args.command {
        None => launcher.is_some(),
        Some(command) => matches!(command, Subcommand::Demo(_) | Subcommand::Attach(_)),
    };
    let options = args.setup.options()?;
    match &args.command {
        Some(Subcommand::Project(ProjectCommand::Doctor(doctor))) if doctor.live => {
            log::start_in_file(&options)?;
        }
        _ => log::start(&options, takes_screen)?,
    }
    // The usual limit is enough for all but very large trees.
    consort::raise_open_file_limit().log_error("raise the limit on open files");

    match args.command {
        None => match launcher {
            Some(launcher) if !args.run.print => {
                interactive::run(options, args.run, launcher).await
            }
            launcher => {
                let mut options = args.run.recording.add_to(options)?;
                // A detached turn can ask, but its limits hold as they do for any other `-p`.
                options.firm_limits |= args.run.detach;
                with_client(options, async |client| {
                    headless::run(client, args.run, launcher).await
                })
                .await
            }
        },
        Some(Subcommand::Attach(args)) => commands::attach(options, args).await,
        Some(Subcommand::Stop(args)) => commands::stop(options, args).await,
        Some(Subcommand::Review(_)) => unreachable!("`main` has made it a headless run"),
        Some(Subcommand::Sweep(args)) => {
            with_client(options, async |client| commands::sweep(client, &args).await).await
        }
        Some(Subcommand::Init) => commands::init(options),
        Some(Subcommand::Mcp(command)) => commands::mcp(options, command).await,
        Some(Subcommand::Acp(args)) => commands::acp(*args).await,
        Some(Subcommand::Eval(args)) => commands::eval(options, args).await,
        Some(Subcommand::Demo(args)) => commands::demo(options, args).await,
        Some(Subcommand::Completions { shell }) => commands::completions(shell),
        Some(Subcommand::Teammate { socket }) => {
            consort::serve_pane(&socket).await?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Subcommand::ServeRunner { folder }) => {
            consort_runner::serve(tokio::io::stdin(), tokio::io::stdout(), &folder).await?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Subcommand::Project(command)) => {
            with_client(options, async |client| {
                run_on_project(client, command).await
            })
            .await
        }
    }
}

async fn run_on_project(client: &Client, command: ProjectCommand) -> Result<ExitCode, Error> {
    match command {
        ProjectCommand::History(args) => commands::history(client, args).await,
        ProjectCommand::Ps(args) => commands::ps(client, args).await,
        ProjectCommand::Wait(args) => commands::wait(client, args).await,
        ProjectCommand::Usage(args) => commands::usage(client, args).await,
        ProjectCommand::Undo(args) => commands::undo(client, Direction::Undo, args),
        ProjectCommand::Redo(args) => commands::undo(client, Direction::Redo, args),
        ProjectCommand::Rewind(args) => commands::rewind(client, args).await,
        ProjectCommand::Find(args) => commands::find(client, args),
        ProjectCommand::Tasks(args) => commands::tasks(client, args).await,
        ProjectCommand::Work(args) => commands::work(client, args).await,
        ProjectCommand::Agents(args) => commands::agents(client, args),
        ProjectCommand::Trust(args) => commands::trust(client, args),
        ProjectCommand::Trace(args) => commands::trace(client, args).await,
        ProjectCommand::Login(args) => commands::login(client, args).await,
        ProjectCommand::Logout(args) => commands::logout(client, args).await,
        ProjectCommand::Doctor(args) => commands::doctor(client, args).await,
    }
}

/// Runs `work` with a client, and then tells of any damaged store that it recovered.
async fn with_client(
    options: Options,
    work: impl AsyncFnOnce(&Client) -> Result<ExitCode, Error>,
) -> Result<ExitCode, Error> {
    let client = Client::new(options)?;
    let result = work(&client).await;
    // A turn passes these on itself, but there may have been none.
    for notice in client.take_recovery_notices() {
        text::say(&format!("note: {notice}"));
    }
    result
}

/// After a flag, a subcommand's name is read as a prompt, and `consort --trust undo` would set an agent to work.
fn refuse_misplaced_subcommand(args: &Args) -> Result<(), Error> {
    let Some(name) = args.run.prompt.first() else {
        return Ok(());
    };
    let is_meant_as_prompt = args.run.print || std::env::args_os().any(|word| word == "--");
    if is_meant_as_prompt || Args::command().find_subcommand(name).is_none() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "`{name}` is a command, and goes first: `consort {name} …`."
    ))
    .hint("To send it as a prompt, put `--` before it."))
}
