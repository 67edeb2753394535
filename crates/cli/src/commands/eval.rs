//! `consort eval`: evaluations decided by tests.

use std::process::ExitCode;

use consort::Options;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct EvalArgs {}

pub async fn eval(_options: Options, _args: EvalArgs) -> Result<ExitCode, Failure> {
    Err(Failure::usage("This build has no `eval` command."))
}
