//! Checkpoints of a project's files, for consort's undo and redo.
//!
//! A [`Store`] keeps, for each [`Turn`], the steps by which agents changed files. A tool's edit is announced with
//! [`Turn::edit`]. A command is bracketed by a [`Watch`]: the project is compared with a catalog of its last known
//! state before and after, and only differences that appear while a command runs become steps. [`Store::plan`] reverts
//! a turn's steps against the files as they are now, merging around later edits, and [`Store::apply`] writes the result.
//!
//! [`Watch::unrecoverable`] lists what has no copy, so that the sandbox can keep the command from changing it.
//!
//! A snapshot starts in `scan`, which has `walk` run `compare` on each folder. `coverage` and `inspect` decide what gets
//! a copy, and `attribute` turns the differences into steps. Going back, `planner` asks `revert` about each path, and
//! `apply` writes the result.
//!
//! Every call blocks. Git is only ever read.
//!
//! ```
//! use consort_undo::{Direction, OnOverlap, Settings, Store};
//! # let home = tempfile::tempdir()?;
//! # let project = tempfile::tempdir()?;
//! let store = Store::new(Settings::new(home.path().join("undo"), project.path()));
//! let notes = project.path().join("notes.txt");
//! std::fs::write(&notes, "only copy")?;
//!
//! let turn = store.turn("conversation-1", "tidy up");
//! let watch = turn.before_command()?;
//! std::fs::remove_file(&notes)?;
//! watch.finish()?;
//!
//! let plan = store.plan(Direction::Undo)?.expect("the turn changed a file");
//! store.apply(plan, OnOverlap::Refuse)?;
//! assert_eq!(std::fs::read_to_string(&notes)?, "only copy");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod added;
mod apply;
mod arrange;
mod attribute;
mod author;
mod catalog;
mod changes;
mod commits;
mod compare;
mod conversation;
mod coverage;
mod database;
mod db;
mod dot_git;
mod error;
mod estimate;
mod git;
mod history;
mod ignored;
mod inspect;
mod notify;
mod objects;
mod outside;
mod plan;
mod planner;
mod prune;
mod recovery;
mod restore;
mod revert;
mod rewind;
mod rules;
mod scan;
mod settings;
mod stamp;
mod state;
mod store;
mod turn;
mod unrecoverable;
mod usage;
mod walk;
mod watch;

pub use apply::{OnOverlap, Report};
pub use changes::{FileChange, Turns};
pub use conversation::Reversal;
pub use db::FORMAT_VERSION;
pub use error::{Error, Limit, Result};
pub use estimate::irreplaceable;
pub use ignored::{is_build_output, is_cache};
pub use plan::{Action, Direction, FilePlan, Overlap, Plan};
pub use settings::{Settings, WriteHook};
pub use store::Store;
pub use turn::Turn;
pub use watch::Watch;
