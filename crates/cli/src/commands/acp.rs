//! `consort acp`: the server for editors and the Node.js SDK.

use std::{io, process::ExitCode};

use consort::{Client, Options};
use consort_acp::Launch;
use tokio::signal::unix::{SignalKind, signal};

use super::{LoginArgs, login};
use crate::{
    args::{RootArgs, SetupArgs},
    failure::Failure,
};

#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
pub struct AcpArgs {
    #[command(flatten)]
    root: RootArgs,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(subcommand)]
    instead: Option<Instead>,
}

#[derive(clap::Subcommand)]
enum Instead {
    /// As `consort login`. To sign in, an editor can only add arguments to the command that it was given
    #[command(hide = true)]
    Login(LoginArgs),
}

pub async fn acp(_: Options, args: AcpArgs) -> Result<ExitCode, Failure> {
    let launch = Launch {
        options: args.setup.options()?,
        agent: args.root.id(),
    };
    if let Some(Instead::Login(args)) = args.instead {
        return login(&Client::new(launch.options)?, args).await;
    }
    let [interrupt, terminate, hangup] = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ]
    .map(signal);
    let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
    let stop = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
    };
    consort_acp::serve(launch, io::stdin(), io::stdout(), stop).await?;
    Ok(ExitCode::SUCCESS)
}
