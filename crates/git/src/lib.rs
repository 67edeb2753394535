//! Finds a repository, and runs git in one that is not trusted.
//!
//! [`Repository`] reads a few small files and starts no process. [`Git`] is one call of git, with hooks, transports and
//! redirecting variables switched off.
//!
//! ```no_run
//! use consort_git::{Git, Repository};
//!
//! let env: Vec<_> = std::env::vars_os().collect();
//! let repository = Repository::containing("/project/src".as_ref()).expect("a repository");
//! let head = <Git>::new(&env, &repository.top).line(&["rev-parse", "HEAD"])?;
//! # Ok::<(), consort_git::Error>(())
//! ```

mod config;
mod repository;
mod run;

pub use config::Config;
pub use repository::{Repository, is_top, read_small, top_of};
pub use run::{Error, Git};
