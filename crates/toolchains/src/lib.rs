//! What consort knows of each ecosystem, for the merge gate and for evals alike.

mod edits;
mod report;

pub use edits::{FileEdit, LostTest, TestEdits, is_code, lost_tests, review_edits};
pub use report::{Report, TestId, TestResult};
