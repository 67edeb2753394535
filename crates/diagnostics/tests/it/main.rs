//! Checks against a toy server that runs as a real process, and the search for installed servers.

mod checks;
mod failures;
mod installations;
mod support;
