//! Ranked file search and outlines, synchronously and with no model.
//!
//! A [`Finder`] keeps a disposable index of a project's words, paths, definitions and git history.
//! [`Finder::refresh`] brings it up to date, [`Finder::search`] ranks files for a [`Query`], and
//! [`Finder::suggest`] picks the code for a first request, if the match is good. [`hints`] words the [`Hit`]s for
//! a model. [`outline`], [`Definitions`], [`tree_with_symbols`] and [`new_syntax_error`] need no index.
//!
//! ```
//! use consort_files::Project;
//! use consort_finder::{Finder, Query, Settings};
//!
//! let folder = tempfile::tempdir()?;
//! let cache = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("net.py"), "def retry_upload(): ...\n")?;
//! let project = Project::open(folder.path())?;
//! let finder = Finder::new(Settings { project, cache_dir: cache.path().into(), git_environment: Vec::new() });
//!
//! finder.refresh(&|_| false, &|| false, &|_| {})?;
//! let hits = finder.search(&Query::new("where are uploads retried?", 5), &|_| false)?;
//! assert_eq!(hits[0].path, "net.py");
//! assert_eq!(hits[0].symbols[0].name, "retry_upload");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod finder;
mod hit;
mod index;
mod language;
mod passages;
mod rank;
mod role;
mod symbols;
mod syntax;
mod tree;
mod words;

pub use error::{Error, Result};
pub use finder::{Explanation, Finder, Query, Settings};
pub use hit::{Hit, Line, MAX_HINT_BYTES, hints};
pub use index::{Progress, Refreshed};
pub use passages::{CodeQuery, Passage, PassageExplanation, Suggestion};
pub use role::{is_source, is_test};
pub use symbols::{Definitions, NearName, Symbol, SymbolKind, outline};
pub use syntax::new_syntax_error;
pub use tree::{tree_around, tree_with_symbols};
