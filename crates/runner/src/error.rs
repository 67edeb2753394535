//! This crate's errors. They reach models and users alike.

use std::{io, path::PathBuf};

use consort_protocol::ErrorKind;

use crate::VERSION;

/// Why a command has no outcome.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller gave up.
    #[error("it was stopped")]
    Stopped,
    /// The link to a pod has ended. Whatever was running there may or may not have finished.
    #[error("the link was lost: {0}")]
    Lost(String),
    /// The stream ended before the far end had answered.
    #[error("no shell answered: {0}")]
    NoAnswer(String),
    /// The cluster has refused something, in its own words.
    #[error("the cluster says: {0}")]
    Cluster(String),
    /// A call of `kubectl` has failed without a refusal, as when the cluster cannot be reached.
    #[error("kubectl says: {0}")]
    Kubectl(String),
    /// A request was refused, and the pod goes on.
    #[error("{0}")]
    Refused(String),
    /// The far end lacks a program.
    #[error("it has no `{0}`. A runner needs bash and git")]
    Lacks(String),
    /// There is no binary for the far end.
    #[error("it is {0}, and there is no consort for that here. {HOW_TO_ADD}")]
    OtherPlatform(String),
    /// The binary that was brought is of no use there.
    #[error("{} does not run there as consort {VERSION}: {said}. {HOW_TO_ADD}", path.display())]
    WrongBinary {
        /// The file on this machine.
        path: PathBuf,
        /// What it printed there.
        said: String,
    },
    /// The two ends may not understand each other.
    #[error("the lead is consort {0}, but the runner has consort {VERSION}")]
    OtherVersion(String),
    /// Something came that is not in the protocol.
    #[error("the other end sent something unexpected")]
    Unexpected,
    /// A copy asks for an image, and the runner has no way to use one.
    #[error(
        "it cannot use the image {0}. That takes the kind `kubernetes`, or a `command` that names $CONSORT_IMAGE"
    )]
    NoImages(String),
    /// Neither the runner nor the copy names an image.
    #[error("it needs an `image`")]
    NoImage,
    /// A program or a file of this machine cannot be used.
    #[error("cannot use {}: {source}", path.display())]
    Local {
        /// Its name.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The files could not be read or written.
    #[error(transparent)]
    Files(#[from] consort_worktree::Error),
    /// The stream or the far end's folder failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Blocking work has panicked.
    #[error("consort met an internal error")]
    Panicked(#[from] tokio::task::JoinError),
}

const HOW_TO_ADD: &str = "Put this version of consort on the runner's PATH, or set the runner's `binary` to a build for it";

impl Error {
    /// For a set-up command that the policy or the user does not allow.
    pub fn refused_setup(script: &str, reason: &str) -> Self {
        let reason = reason.trim_end_matches('.');
        Self::Refused(format!(
            "the set-up command `{script}` may not run. {reason}"
        ))
    }

    pub(crate) fn local(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Local {
            path: path.into(),
            source,
        }
    }
}

impl From<Error> for consort_protocol::Error {
    fn from(error: Error) -> Self {
        Self::wrap(ErrorKind::Failed, error)
    }
}
