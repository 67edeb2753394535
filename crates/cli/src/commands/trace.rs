//! `consort trace`: where a conversation's time and money went.

use std::process::ExitCode;

use consort::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct TraceArgs {}

pub async fn trace(_options: Options, _args: TraceArgs) -> Result<ExitCode, Failure> {
    Err(Failure::usage("This build has no `trace` command."))
}
