//! Installing a project's dependencies in a copy of it.
//!
//! [`find_installs`] sorts a project's manifests and lockfiles into [`Install`]s, one for each folder in which an
//! installer is run. An [`Update`] is the difference between two states of one install. It gives the command that
//! brings the installed packages up to date, and says what a failure of that command means. [`Offline`] lets such a
//! command work from the user's caches where it can neither write to them nor reach a registry.

mod command;
mod install;
mod installer;
mod lockfile;
mod manifest;
mod offline;
mod output;
mod python;
mod update;

use std::{collections::BTreeMap, path::PathBuf};

pub use command::quote;
pub use install::{Install, find_installs, is_tied_to_its_place};
pub use installer::{Installer, files_of_installers, is_dependency_file};
pub use offline::Offline;
pub use output::{lacks_network, missed_cache};
pub(crate) use python::environment_name;
pub use update::Update;

/// The text of files, by their paths from the top of the repository.
pub type Files = BTreeMap<PathBuf, String>;
