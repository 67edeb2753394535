//! `consort` with no `-p`: the terminal interface.

use std::process::ExitCode;

use consort::{Options, protocol::Prompt};
use consort_tui::{Launch, Resume};
use tokio::signal::unix::SignalKind;

use crate::{args::RunArgs, failure::Failure, stalled_output};

pub async fn run(options: Options, args: RunArgs) -> Result<ExitCode, Failure> {
    let (agent, text) = (args.root.id(), args.prompt.join(" "));
    let has_prompt = !text.trim().is_empty() || args.params.is_some();
    let prompt = has_prompt.then(|| Prompt {
        text,
        params: args.params.unwrap_or_default(),
        content: Vec::new(),
    });
    let resume = match args.resume {
        Some(id) => Resume::Id(id),
        None if args.continue_latest => Resume::Latest,
        None => Resume::No,
    };
    let options = args.recording.add_to(options)?;
    let recording = options.recording.clone();
    // An interrupt may be meant for the user's editor, and then consort goes on.
    stalled_output::abandon_after(&[SignalKind::terminate(), SignalKind::hangup()])?;
    let status = consort_tui::run(Launch {
        options,
        prompt,
        images: args.image,
        agent,
        resume,
        show: None,
    })
    .await?;
    // The transcript has just said why.
    Ok(
        if recording.is_some_and(|recording| recording.departure().is_some()) {
            ExitCode::FAILURE
        } else {
            status
        },
    )
}
