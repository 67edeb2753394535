//! `consort demo`: a recorded run on a sample project.

use std::process::ExitCode;

use consort::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct DemoArgs {}

pub async fn demo(_options: Options, _args: DemoArgs) -> Result<ExitCode, Failure> {
    Err(Failure::usage("This build has no `demo` command."))
}
