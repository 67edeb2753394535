//! What edits, landings and undo share: the [`State`] of a path, and the one [`Writer`] that changes it. Also ignore
//! [`Rules`], and the [`Walker`] that obeys them.
//!
//! ```
//! use consort_disk::{State, Write, Writer};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().canonicalize()?.join("new/a.txt");
//! let write = Write::new(&path, State::Absent, State::File(&b"one"[..], None));
//! Writer::default().write_bytes(&[write])?;
//! assert_eq!(std::fs::read(path)?, b"one");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod draft;
mod rules;
mod state;
mod walk;
mod write;

pub use draft::{draft_name, is_draft};
pub use rules::Rules;
pub use state::{Mode, State, metadata, mode_of, open_plain};
pub use walk::{Entry, Folder, Hidden, Walker};
pub use write::{Error, Write, Writer};
