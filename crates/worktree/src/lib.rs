//! Isolated copies of a project for consort's workers, and the merging of their work.
//!
//! [`Worktrees`] records the user's current files as a [`Snapshot`] and gives each worker a [`Tree`] that starts from
//! it. The tree's edits are committed as a [`Change`], which is merged onto a snapshot in memory, checked in a tree of
//! its own, and landed in the user's files.
//!
//! Every call blocks. The user's repository gains objects and refs under `refs/consort/` and `refs/consort-pins/`;
//! its index, `HEAD`, stash and list of worktrees are never written, nor any branch but a new one that work is
//! [delivered to](Worktrees::delivering_to).
//!
//! ```no_run
//! use consort_worktree::{Merge, Settings, Worktrees};
//!
//! let settings = Settings {
//!     root: "project".into(),
//!     dir: "state/trees".into(),
//!     env: std::env::vars_os().collect(),
//!     hidden: std::sync::Arc::new(|path| path.ends_with(".env")),
//! };
//! let trees = Worktrees::open(settings)?.expect("a git repository");
//! let tree = trees.create("docs")?;
//! std::fs::write(tree.root().join("NOTES.md"), "new\n")?;
//! let change = tree.commit("Add notes")?.expect("a file changed");
//!
//! let now = trees.snapshot()?;
//! match trees.merge(&now, &change)? {
//!     Merge::Merged(merged) => {
//!         trees.land(&now, &merged, &[change], |_| Ok(()))?;
//!     }
//!     Merge::Conflict(_) => {
//!         // The worker finds the conflict marked in its files.
//!         tree.update(&now)?;
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod branch;
mod change;
mod contents;
mod dependencies;
mod disk;
mod error;
mod filters;
mod git;
mod landing;

mod merge;
mod mirror;
mod moves;
mod objects;
mod parcel;
mod pool;
mod repo;
mod slot;
mod snapshot;
mod stand_ins;
mod temporary;
mod tracker;
mod tree;
mod unmerged;
mod worktrees;

pub use branch::BranchError;
pub use change::{Change, REFS};
pub use contents::Edit;
pub use dependencies::Commands;
pub use error::{Error, Result};
pub use git::Git;
pub use landing::{Content, FileChange, Kind, Landing};
pub use merge::Conflict;
pub use mirror::Mirror;
pub use moves::IgnoredMove;
pub use parcel::{Parcel, Received};
pub use pool::drop_idle_pool;
pub use repo::{Hidden, Settings};
pub use snapshot::Snapshot;
pub use temporary::{ClaimedFolder, TemporaryFolder};
pub use tree::{Kept, Tree};
pub use unmerged::Details;
pub use worktrees::{Merge, Worktrees};
