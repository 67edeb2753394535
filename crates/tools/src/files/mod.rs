//! Tools that read, search and edit files.

pub(crate) mod browse;
mod commit;
pub(crate) mod edit;
pub(crate) mod excerpts;
pub(crate) mod freshness;
mod host;
mod markers;
mod overwrite;
pub(crate) mod patch;
pub(crate) mod propose;
pub(crate) mod read;
pub(crate) mod search;
mod search_extras;

use consort_engine::ToolError;
use consort_files::{Error, ErrorKind};

/// A file operation's error as a tool's. Its message is already written for a model.
pub(crate) fn failure(error: Error) -> ToolError {
    if error.kind == ErrorKind::Cancelled {
        ToolError::Stopped
    } else {
        ToolError::Failed(error.message)
    }
}
