//! Listing a folder, and finding files by a glob.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use consort_disk::Rules;

use crate::{Cancelled, Error, Hidden, Project, Result};

const MAX_LISTED: usize = 1000;
const MAX_GLOB_BYTES: usize = 4096;

/// The names in one folder, sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// Folders, and links to folders.
    pub directories: Vec<String>,
    /// Everything else.
    pub files: Vec<String>,
    /// Names left out past the first 1,000.
    pub omitted: usize,
}

/// A parsed glob. Without a `/` it matches names at any depth; `./*.rs` matches in one folder.
#[derive(Debug, Clone)]
pub struct Glob {
    base: PathBuf,
    matcher: GlobMatcher,
    depth: usize,
    matches_folders: bool,
}

/// The files that a [`Glob`] matches.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GlobMatches {
    /// The first matches in path order, as [`Project::display`] gives them.
    pub files: Vec<String>,
    /// All matches, those past the limit included.
    pub count: usize,
}

impl Glob {
    /// Parses `pattern`, which is absolute or relative to the real path `cwd`.
    pub fn new(project: &Project, pattern: &str, cwd: &Path) -> Result<Self> {
        if pattern.is_empty() || pattern.len() > MAX_GLOB_BYTES {
            return Err(Error::invalid(format!(
                "Give a glob of 1 to {MAX_GLOB_BYTES} bytes, such as `src/**/*.rs`."
            )));
        }
        // Folders named like `[id]` are common in web projects, so one that exists is taken literally.
        let is_literal = |prefix: &&str| {
            let name = prefix
                .trim_end_matches('/')
                .rsplit('/')
                .next()
                .unwrap_or_default();
            !name.contains(['*', '?', '[', '{', '\\']) || cwd.join(prefix).is_dir()
        };
        let prefixes = pattern
            .match_indices('/')
            .map(|(slash, _)| &pattern[..=slash]);
        let prefix = prefixes.take_while(is_literal).last().unwrap_or_default();
        let rest = match &pattern[prefix.len()..] {
            "" => "**".into(),
            name if !pattern.contains('/') => format!("**/{name}"),
            rest => rest.into(),
        };
        let glob = GlobBuilder::new(&rest)
            .literal_separator(true)
            .empty_alternates(true)
            .build();
        let glob = glob.map_err(|cause| {
            Error::invalid(format!(
                "`{pattern}` is not a valid glob: {}.",
                cause.kind()
            ))
        })?;
        // Unlike a single matcher, a set reports a pattern that is too complex instead of panicking.
        globset::GlobSet::new([&glob])
            .map_err(|_| Error::invalid("The glob is too complex. Simplify it."))?;
        let depth = if rest.contains("**") {
            usize::MAX
        } else {
            rest.split('/').count()
        };
        Ok(Self {
            base: project.resolve_from(cwd, prefix)?,
            matcher: glob.compile_matcher(),
            depth,
            matches_folders: false,
        })
    }

    /// As [`new`](Self::new), for a glob that matches folders and no files. `*/` matches those in `cwd`, as in a shell.
    pub fn of_folders(project: &Project, pattern: &str, cwd: &Path) -> Result<Self> {
        let mut pattern = pattern.trim_end_matches('/').to_owned();
        if !pattern.contains('/') {
            pattern.insert_str(0, "./");
        }
        Ok(Self {
            matches_folders: true,
            ..Self::new(project, &pattern, cwd)?
        })
    }

    /// The real folder that will be walked, for the caller to judge.
    pub fn base(&self) -> &Path {
        &self.base
    }
}

impl Project {
    /// Lists a folder. Ignored entries are included, as `ls` would show them; hidden ones and `.git` are not.
    pub fn list_directory(&self, path: &Path, hidden: Hidden) -> Result<Listing> {
        self.require_folder(path, hidden)?;
        let mut walker = self.walker(hidden);
        walker.obey_ignore_files = false;
        let folder = walker.list(path, &Rules::default(), usize::MAX);
        let entries = folder
            .map_err(|cause| Error::io("list", &self.display(path), &cause))?
            .entries;
        let mut listing = Listing::default();
        for entry in &entries {
            let is_dir = entry.kind.is_dir() || entry.kind.is_symlink() && entry.path.is_dir();
            let names = if is_dir {
                &mut listing.directories
            } else {
                &mut listing.files
            };
            let name = entry.path.file_name().unwrap_or_default();
            names.push(name.to_string_lossy().into_owned());
        }
        listing.directories.truncate(MAX_LISTED);
        listing
            .files
            .truncate(MAX_LISTED - listing.directories.len());
        listing.omitted = entries.len().saturating_sub(MAX_LISTED);
        Ok(listing)
    }

    /// Counts the files that match, and names the first `limit`.
    pub fn glob(
        &self,
        glob: &Glob,
        limit: usize,
        hidden: Hidden,
        cancelled: Cancelled,
    ) -> Result<GlobMatches> {
        self.require_folder(&glob.base, hidden)?;
        let base_depth = glob.base.iter().count();
        let deepest_folder = glob.depth - usize::from(!glob.matches_folders);
        let too_deep =
            |path: &Path, is_dir: bool| is_dir && path.iter().count() - base_depth > deepest_folder;
        let mut walker = self.walker(hidden);
        walker.skip = &too_deep;
        let mut matches = GlobMatches::default();
        for entry in walker.descend(&glob.base, usize::MAX) {
            if cancelled() {
                return Err(Error::cancelled());
            }
            if entry.kind.is_dir() == glob.matches_folders
                && entry.path != glob.base
                && entry
                    .path
                    .strip_prefix(&glob.base)
                    .is_ok_and(|rest| glob.matcher.is_match(rest))
            {
                matches.count += 1;
                if matches.count <= limit {
                    matches.files.push(self.display(&entry.path));
                }
            }
        }
        Ok(matches)
    }
}
