//! What consort knows of each ecosystem, for the merge gate and for evals alike.
//!
//! [`detect_check`] finds a project's test command. A [`Recorder`] wraps any such command so that its runners leave a
//! [`Report`] of each test. [`review_edits`] and [`lost_tests`] say what a change does to the tests themselves, and
//! [`setup`] brings a copy's installed packages up to date. Nothing here runs a command: the caller does.

mod detect;
mod edits;
mod outer_workspace;
mod passing_lines;
mod paths;
mod python;
mod recorder;
mod registries;
mod report;
pub mod setup;
mod test_command;
mod test_counts;

pub use detect::{TestCommands, detect_check, detect_test_commands, unchecked_parts};
pub use edits::{FileEdit, LostTest, TestEdits, is_code, lost_tests, review_edits};
pub use outer_workspace::OuterWorkspace;
pub use passing_lines::without_passing_lines;
pub use python::{inactive_python_environment, is_python_environment, python_environment};
pub use recorder::{Recorder, RecorderSettings};
pub use registries::{DOWNLOAD_HOST_QUERY, REGISTRY_QUERIES, REGISTRY_QUERY_VARIABLES};
pub use report::{Report, TestId, TestResult};
pub use test_command::{looks_like_install, looks_like_test_run};
pub use test_counts::TestCounts;
