//! The results of a turn, of an undo and of unmerged work, in words.

pub use consort_extensions::findings::{Finding, findings, work_row};
pub use consort_rewind::{OVERLAPS_TITLE, Reverted};
use consort_undo::{Direction, OnOverlap};

use crate::{Client, Error};

/// The usual lead.
pub const DEFAULT_AGENT: &str = crate::agents::DEFAULT;

/// Undoes or redoes the file changes of the latest turn: the conversation's if one is given, else the project's. It blocks.
pub fn revert(
    client: &Client,
    conversation: Option<&str>,
    direction: Direction,
    on_overlap: OnOverlap,
) -> Result<Reverted, Error> {
    consort_rewind::revert(client.undo(), conversation, direction, on_overlap)
}
