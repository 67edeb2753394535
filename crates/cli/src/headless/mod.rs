//! `consort -p`: one turn, with no screen.

mod detached;
mod input;
mod output;
mod pipeline;
mod progress;
mod sweep;
mod turn;
mod wait;

use std::process::ExitCode;

use consort::{Client, Error, Recording, Session, TurnRequest, protocol::TurnStatus};
use consort_session::{Target, background::Registry};
use input::LaterInput;
pub use input::read_standard_input;
use output::Output;
pub use output::report_error;
use turn::Conversation;
pub use wait::wait;

use crate::{
    args::{InputFormat, OutputFormat, RunArgs},
    exit::status_of_turn,
    launcher::Launcher,
    text::say,
};

/// With a `launcher`, the turn is left running.
pub async fn run(
    client: &Client,
    args: RunArgs,
    launcher: Option<Launcher>,
) -> Result<ExitCode, Error> {
    let is_attended = args.input_format == InputFormat::StreamJson;
    if is_attended && args.output_format != OutputFormat::StreamJson {
        return Err(Error::usage(
            "--input-format stream-json needs --output-format stream-json, which shows what to answer.",
        ));
    }
    if let Some(id) = &args.root.agent {
        client.check_agent(id)?;
    }
    let mut earlier = match args.conversation() {
        Target::New => None,
        Target::Choose { .. } => {
            return Err(Error::usage("With -p, -r needs a conversation's id.")
                .hint("`consort history` lists them, and -c continues the latest."));
        }
        _ => Some(client.conversation(args.resume.as_deref()).await?),
    };
    if !args.fork
        && let Some(conversation) = &earlier
    {
        let registry = Registry::new(client.folders());
        registry.require_closed(&conversation.id).await?;
    }
    let input = input::read(client, &args, earlier.as_ref())?;
    if args.fork
        && let Some(parent) = &earlier
    {
        earlier = Some(client.fork(parent).await?);
    }

    let session = match &earlier {
        Some(conversation) => client.resume(conversation).await?,
        None if input.prompt.is_some() => client.session().await?,
        None if args.detach => return Err(Error::usage("--detach needs a prompt.")),
        None => return replay_all(client, args.output_format).await,
    };
    let request = TurnRequest {
        prompt: input.prompt,
        agent: args.root.id(),
        attended: is_attended || args.detach,
    };
    if let Some(launcher) = launcher {
        let start = detached::Start {
            request,
            later: input.later,
            format: args.output_format,
        };
        return detached::run(session, start, launcher).await;
    }
    let mut conversation = Conversation::open(client, session);
    let output = Output::new(args.output_format);
    let result = conversation.run_turn(request, input.later, output).await;
    conversation.close().await;

    let status = result?;
    if status.is_finished() && client.recorded_turn().is_some() {
        say("note: The recording has more turns. With no prompt, -p replays them all.");
    }
    Ok(status_of_turn(status))
}

/// Runs each recorded turn as it was asked for, until one leaves the recording. The status is the last turn's.
async fn replay_all(client: &Client, format: OutputFormat) -> Result<ExitCode, Error> {
    let recording = client.options().recording.as_ref();
    let mut current: Option<Conversation> = None;
    let mut result = Ok(TurnStatus::Completed);
    while result.is_ok()
        && recording.is_some_and(Recording::is_on_course)
        && let Some(turn) = client.recorded_turn()
    {
        if !turn.continues
            && let Some(earlier) = current.take()
        {
            earlier.close().await;
        }
        let mut conversation = match current.take() {
            Some(conversation) => conversation,
            None => Conversation::open(client, client.session().await?),
        };
        let later = if turn.request.attended {
            LaterInput::Commands
        } else {
            LaterInput::None
        };
        result = conversation
            .run_turn(turn.request, later, Output::new(format))
            .await;
        current = Some(conversation);
    }
    if let Some(conversation) = current {
        conversation.close().await;
    }
    result.map(status_of_turn)
}

/// Runs a turn of a sweep.
pub async fn run_sweep(
    session: Session,
    request: TurnRequest,
    format: OutputFormat,
) -> Result<ExitCode, Error> {
    let client = session.client().clone();
    let mut conversation = Conversation::open(&client, session);
    let result = conversation
        .run_turn(request, LaterInput::None, Output::new(format))
        .await;
    conversation.close().await;
    result.map(status_of_turn)
}

/// Runs the only turn of a conversation that is then thrown away.
pub async fn run_once(client: &Client, request: TurnRequest) -> Result<ExitCode, Error> {
    let mut conversation = Conversation::open(client, client.session().await?);
    let result = conversation
        .run_turn(request, LaterInput::None, Output::temporary())
        .await;
    conversation.close_and_wait().await;
    result.map(status_of_turn)
}
