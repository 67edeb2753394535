//! A command that its caller talks to.

use std::io;
use std::sync::Arc;

use tokio::net::unix::pipe;
use tokio::sync::mpsc;

use super::{Job, Shell};
use crate::Invocation;
use crate::process::Stdio;

/// A running command whose standard input and output belong to the caller.
pub struct Piped {
    /// Its standard input.
    pub input: pipe::Sender,
    /// Its standard output.
    pub output: pipe::Receiver,
    /// Its status and its standard error.
    pub job: Job,
}

impl Shell {
    /// Starts a command that runs until it exits or is ended, whatever its timeout. It gets no job number.
    pub async fn start_piped(&self, invocation: Invocation) -> io::Result<Piped> {
        invocation.check()?;
        let (input, stdin) = pipe::pipe()?;
        let (stdout, output) = pipe::pipe()?;
        let stdin = stdin.into_blocking_fd()?;
        let stdout = stdout.into_blocking_fd()?;

        let command = self.0.register(invocation, None);
        let shared = self.0.clone();
        let started = command.clone();
        let spawn = move |[_, _, stderr]: Stdio| shared.spawn(&started, [stdin, stdout, stderr]);
        let (live, _) = mpsc::unbounded_channel();
        command.start(spawn, live).await?;
        let job = Job {
            shell: Arc::downgrade(&self.0),
            command,
        };
        Ok(Piped { input, output, job })
    }
}
