use consort_engine::StartError;

/// Why consort could not do what was asked. Failures during a turn are events instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request or the configuration is at fault. The message says how to mend it.
    #[error("{0}")]
    Invalid(String),
    /// Something could not be read or written.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn io(doing: &str, path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("cannot {doing} {}: {cause}", path.display()))
    }
}

impl From<StartError> for Error {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Invalid(message) => Self::Invalid(message),
            StartError::Journal(message) => Self::Failed(message),
        }
    }
}

impl From<consort_journal::Error> for Error {
    fn from(error: consort_journal::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<consort_worktree::Error> for Error {
    fn from(error: consort_worktree::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
