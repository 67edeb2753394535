//! This crate's errors, with messages that say what to do where a worker can do something.

use std::io;
use std::path::{Path, PathBuf};

use crate::IgnoredMove;

const MOVES_SHOWN: usize = 5;

/// The result of this crate's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. A conflict is an outcome, not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Git could not be started, or refused.
    #[error("git {command} failed: {message}")]
    Git {
        /// Git's subcommand.
        command: String,
        /// What it said.
        message: String,
    },
    /// The installed git is too old.
    #[error("isolated workers need git 2.34 or later, and this is {0}")]
    OldGit(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The name cannot be part of a ref.
    #[error("{0:?} cannot name a tree: use 1 to 100 letters, digits, `-` and `_`")]
    BadName(String),
    /// The name has a tree, or work that has not landed.
    #[error("the name {0} already has a tree or unmerged work")]
    NameTaken(String),
    /// Work cannot be delivered to the branch.
    #[error(transparent)]
    Branch(#[from] crate::BranchError),
    /// A parcel names something that no tree can hold.
    #[error("the list of changed files is damaged")]
    DamagedParcel,
    /// The tree was released.
    #[error("the tree {0} has been released")]
    Released(String),
    /// Files, relative to the root, still hold the markers that [`Tree::update`](crate::Tree::update) wrote.
    #[error("conflict markers remain in {}; keep what both sides meant and remove the markers", list(.0))]
    Markers(Vec<PathBuf>),
    /// Files, relative to the root, have got the stand-ins that commands are shown in place of secrets.
    #[error("stand-ins for secrets were copied into {}, where they would pass for real values; take them out", list(.0))]
    StandIns(Vec<PathBuf>),
    /// Tracked files are now at ignored paths, which are relative to the root.
    #[error("{}", describe_moves(.0))]
    MovedToIgnored(Vec<IgnoredMove>),
}

fn describe_moves(moves: &[IgnoredMove]) -> String {
    let mut text = String::new();
    for moved in moves.iter().take(MOVES_SHOWN) {
        text += &format!("{moved}. ");
    }
    if moves.len() > MOVES_SHOWN {
        text += &format!("The same goes for {} more. ", moves.len() - MOVES_SHOWN);
    }
    text + "Ignored files are never merged, so only the deletion would land. Choose a path that git does not \
            ignore, or change the rule. If you meant to delete the file, delete its ignored copy too."
}

fn list(paths: &[PathBuf]) -> String {
    paths
        .iter()
        .map(|path| path.to_string_lossy())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Adds the path to an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io {
            path: path.into(),
            source,
        })
    }
}

impl From<Error> for consort_protocol::Error {
    fn from(error: Error) -> Self {
        Self::wrap(consort_protocol::ErrorKind::Failed, error)
    }
}
