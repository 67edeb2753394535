//! Why a check has no result.

use std::{io, time::Duration};

/// Why a check has no result. Each message completes a sentence that starts with the server's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The mode or a rule keeps the server from running unasked.
    #[error("may not run here")]
    NotPermitted,
    /// It has failed too often, or has been stopped.
    #[error("is no longer used")]
    Retired,
    /// Its process could not be started.
    #[error("could not be started: {0}")]
    Start(#[source] io::Error),
    /// It has closed its input or output. The text is the end of its standard error.
    #[error("exited{}{}", if .0.is_empty() { "" } else { ": " }, .0)]
    Exited(String),
    /// A check passed its time limit.
    #[error("did not answer in {} seconds", .0.as_secs())]
    Silent(Duration),
    /// It passed a limit on what it may send.
    #[error("sent too much")]
    Flood,
    /// What it wrote is not the protocol.
    #[error("does not speak the Language Server Protocol")]
    Garbled,
    /// It answered a request with an error.
    #[error("refused `{method}`: {message}")]
    Refused {
        /// The request.
        method: &'static str,
        /// The server's words.
        message: String,
    },
    /// Work on another thread panicked, or the runtime is shutting down.
    #[error("could not be asked: {0}")]
    Internal(#[from] tokio::task::JoinError),
}
