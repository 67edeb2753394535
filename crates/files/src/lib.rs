//! Reading, editing and searching a project's files, synchronously.
//!
//! A [`Project`] turns typed paths into real ones; every other call takes real paths and trusts that the caller has
//! judged them. Whatever walks a tree takes a [`Hidden`] filter, obeys ignore files and follows no symbolic link.
//!
//! An edit has two stages. [`replace`], [`rewrite`] and [`patch`] are pure functions from bytes to bytes, and a
//! [`Draft`] stacks their results in memory. [`Project::apply`] then writes the [`Change`]s, all or none.
//! The text of an [`Error`] is written for a model: the cause, then the next move.
//!
//! ```
//! use consort_files::{Draft, Project, Replacement};
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("a.txt"), "one\r\ntwo\r\n")?;
//! let project = Project::open(folder.path())?;
//! let path = project.resolve("./a.txt")?;
//!
//! let mut draft = Draft::default();
//! draft.replace(&project, &path, &[Replacement::new("one\ntwo", "one\n2")])?;
//! project.apply(draft.changes())?;
//! assert_eq!(std::fs::read(path)?, b"one\r\n2\r\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod apply;
mod attachment;
mod buffers;
mod change;
mod comparison;
mod distance;
mod draft;
mod edit;
mod error;
mod git;
mod list;
mod notebook;
mod pdf;
mod picture;
mod project;
mod read;
mod search;
mod survey;
mod text;
mod tree;
mod walk;

pub use attachment::{Attachment, attached_bytes, check_media, check_parts};
pub use buffers::Buffers;
pub use change::{Change, Diff};
pub use comparison::Comparison;
pub use consort_disk::Hidden;
pub use draft::Draft;
pub use edit::{FilePatch, PatchAction, Replacement, parse_patch, patch, replace, rewrite};
pub use error::{Error, ErrorKind, Result};
pub use git::{Base, Branch, Commit, Git, GitState, History, Revision};
pub use list::{Glob, GlobMatches, Listing};
pub use pdf::{PageRange, Pages, Pdf};
pub use picture::Image;
pub use project::Project;
pub use read::{Content, Excerpt, Fingerprint, MAX_FILE_BYTES, Window, read_start};
pub use search::{Search, SearchOutput};
pub use text::{clip, text_of};
pub use tree::{BYTES_PER_TOKEN, Interest, Tree};
pub use walk::{Cancelled, scan};
