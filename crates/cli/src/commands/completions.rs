use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::print_exactly;
use crate::{args::Args, failure::Failure};

pub fn completions(shell: Shell) -> Result<ExitCode, Failure> {
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "consort", &mut script);
    print_exactly(&String::from_utf8_lossy(&script))
}
