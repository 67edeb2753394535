//! Edits as pure functions of a file's bytes.
//!
//! Each kind of edit becomes an `Edit`: old lines, new lines, and which of the new are old ones kept. `Matcher` finds
//! the old lines in the file, and `Edit::weave` writes the new ones with the file's own bytes for those kept.

mod envelope;
mod hunks;
mod indent;
mod matcher;
mod miss;
mod placeholder;
mod replace;
mod weave;

pub use envelope::{FilePatch, PatchAction, parse_patch};
pub(crate) use hunks::added_file;
pub use hunks::patch;
pub(crate) use replace::reweave;
pub use replace::{Replacement, replace, rewrite};
