//! What consort knows of each ecosystem, for the merge gate and for evals alike.

mod report;

pub use report::{Report, TestId, TestResult};
