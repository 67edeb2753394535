//! `consort acp`: the server for editors and the Node.js SDK.

use std::process::ExitCode;

use consort::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct AcpArgs {}

pub async fn acp(_options: Options, _args: AcpArgs) -> Result<ExitCode, Failure> {
    Err(Failure::usage("This build has no `acp` command."))
}
