//! `consort sweep`: a headless run of one prompt over many items, with no lead.

mod items;

use std::{num::NonZeroUsize, process::ExitCode};

use consort::{
    Client, Error, ErrorKind, Session, TurnRequest,
    protocol::{ModelRole, Prompt},
};
use consort_session::background::Registry;
use consort_team::sweep::{self, Item, Plan, Report};
use serde_json::json;

use crate::{
    args::{OutputFormat, SetupArgs},
    headless,
};

#[derive(clap::Args)]
pub struct SweepArgs {
    /// What to do for each item, with {} in its place
    prompt: Vec<String>,
    /// The items are these files, or with a final /, these folders [default: the lines of standard input]
    #[arg(long, value_name = "GLOB", conflicts_with = "earlier")]
    each: Vec<String>,
    /// Try this many items, and stop for a look
    #[arg(long, value_name = "N")]
    first: Option<NonZeroUsize>,
    /// Items under way at once [default: 16]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Go on with this folder's latest sweep: every item that is not done
    #[arg(short, long = "continue", group = "earlier")]
    continue_latest: bool,
    /// Go on with the sweep that has this id
    #[arg(short, long, value_name = "ID", group = "earlier")]
    resume: Option<String>,
    /// What goes to standard output
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub output_format: OutputFormat,
    #[command(flatten)]
    pub setup: SetupArgs,
}

pub async fn sweep(client: &Client, args: &SweepArgs) -> Result<ExitCode, Error> {
    let template = args.template(client)?;
    let (session, prompt) = if args.continue_latest || args.resume.is_some() {
        take_up(client, args, template).await?
    } else {
        let template = template.ok_or_else(|| {
            Error::usage("The prompt is empty.")
                .hint("For example: consort sweep --each 'src/**/*.py' 'Add type hints to {}'")
        })?;
        let items = items::read(client, &args.each)?;
        // The root agent needs no model, so the engine would not notice that the workers have none.
        let chosen = client.models().choose(None, ModelRole::Lead);
        chosen.map_err(|error| Error::wrap(ErrorKind::Usage, error))?;
        (client.session().await?, Some(args.prompt(template, items)))
    };
    let request = TurnRequest {
        prompt,
        agent: Some(sweep::NAME.to_owned()),
        attended: false,
    };
    headless::run_sweep(session, request, args.output_format).await
}

/// Opens an earlier sweep. If its turn has ended, the prompt is that of a turn for the items that are left.
async fn take_up(
    client: &Client,
    args: &SweepArgs,
    template: Option<String>,
) -> Result<(Session, Option<Prompt>), Error> {
    let mut id = args.resume.clone();
    if id.is_none() {
        id = client.latest_led_by(sweep::NAME).await?.map(|it| it.id);
    }
    let conversation = client.conversation(id.as_deref()).await?;
    let registry = Registry::new(client.folders());
    registry.require_closed(&conversation.id).await?;
    let session = client.resume(&conversation).await?;
    match next_prompt(&session, args, template).await {
        Ok(prompt) => Ok((session, prompt)),
        Err(error) => {
            session.close().await;
            Err(error)
        }
    }
}

async fn next_prompt(
    session: &Session,
    args: &SweepArgs,
    template: Option<String>,
) -> Result<Option<Prompt>, Error> {
    if session.lead().await?.as_deref() != Some(sweep::NAME) {
        let message = format!("Conversation {} is not a sweep.", session.id());
        return Err(Error::usage(message).hint("Name one with -r. `consort history` lists them."));
    }
    let output = session.last_run().await?.output;
    if let Some(output) = output
        && let Ok(Report { prompt, items }) = serde_json::from_value(output)
    {
        return Ok(Some(args.prompt(template.unwrap_or(prompt), items)));
    }
    if template.is_some() || args.first.is_some() || args.jobs.is_some() {
        return Err(
            Error::usage("This sweep was interrupted, and goes on only as it was begun.")
                .hint("Leave out the prompt, --first and --jobs."),
        );
    }
    Ok(None)
}

impl SweepArgs {
    /// The prompt that was given, with a command or a skill expanded.
    fn template(&self, client: &Client) -> Result<Option<String>, Error> {
        match self.prompt.as_slice() {
            [] => Ok(None),
            [text] if text.trim().is_empty() => Ok(None),
            [text] => Ok(Some(client.expand(text).unwrap_or_else(|| text.clone()))),
            // Joining them would run a prompt made of file names on one file.
            words => Err(Error::usage(format!(
                "A sweep takes one prompt, but {} arguments were given.",
                words.len()
            ))
            .hint("Put the glob and the prompt in quotes, so that the shell leaves them whole.")),
        }
    }

    fn prompt(&self, template: String, items: Vec<Item>) -> Prompt {
        let plan = Plan {
            items,
            first: self.first,
            jobs: self.jobs,
        };
        Prompt {
            text: template,
            params: json!(plan),
            content: Vec::new(),
        }
    }
}
