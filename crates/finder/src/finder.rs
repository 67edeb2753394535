//! The finder's entry points: refreshing a checkout's index, and searching it.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use consort_files::{Cancelled, Git, Hidden, Project};
use serde::Serialize;

use crate::{
    Error, Hit, Progress, Refreshed, Result,
    index::{Index, Refresh, Store},
    rank::{Ranking, Request},
};

/// Parsing runs at a few megabytes a second; the outlines of further hits are scanned.
const PARSE_BYTES_PER_SEARCH: usize = 16 << 10;

/// What a [`Finder`] needs.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The checkout to search.
    pub project: Project,
    /// A folder for the finder alone, which any number of projects and processes may share.
    pub cache_dir: PathBuf,
    /// The whole environment of `git`.
    pub git_environment: Vec<(OsString, OsString)>,
}

/// What to look for.
#[derive(Debug, Clone, Copy)]
pub struct Query<'a> {
    /// Words, identifiers, paths or a whole issue. Its first sentence counts most.
    pub text: &'a str,
    /// Real paths to stay within; none means the whole project.
    pub directories: &'a [PathBuf],
    /// The most hits wanted.
    pub limit: usize,
}

impl<'a> Query<'a> {
    /// A query over the whole project.
    pub fn new(text: &'a str, limit: usize) -> Self {
        Self {
            text,
            directories: &[],
            limit,
        }
    }
}

/// Why a file ranks where it does.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Explanation {
    /// Relative to the project's root.
    pub path: String,
    /// The name and unweighted value of each signal.
    pub signals: Vec<(&'static str, f32)>,
}

/// Searches one checkout. It holds no state, and the worktrees of a repository start from each other's index.
#[derive(Debug, Clone)]
pub struct Finder {
    settings: Settings,
}

impl Finder {
    /// Does no I/O.
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    /// A finder for another checkout, with the same cache.
    pub fn for_project(&self, project: Project) -> Self {
        Self::new(Settings {
            project,
            ..self.settings.clone()
        })
    }

    /// Indexes what changed, after waiting for any other refresh of this checkout.
    ///
    /// If the process exits meanwhile, the next refresh carries on. `progress` is called from several threads.
    pub fn refresh(
        &self,
        hidden: Hidden,
        cancelled: Cancelled,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Refreshed> {
        let git = self.git();
        let store = &self.store(git.as_ref());
        let project = &self.settings.project;
        let cache = &self.settings.cache_dir;
        let cache = cache.canonicalize().unwrap_or_else(|_| cache.clone());
        // The cache may lie inside the project.
        let hidden = &|path: &Path| path.as_os_str() == cache.as_os_str() || hidden(path);
        let refresh = Refresh {
            store,
            project,
            git: git.as_ref(),
            hidden,
            cancelled,
            progress,
        };
        refresh
            .run()
            .map_err(|cause| self.failure(cause))?
            .ok_or(Error::Cancelled)
    }

    /// The best files, best first, by the index as it stands: [`refresh`](Self::refresh) first.
    pub fn search(&self, query: &Query, hidden: Hidden) -> Result<Vec<Hit>> {
        let ranking = self.rank(query)?;
        Ok(self.hits(&ranking, query.limit, hidden))
    }

    /// The signals of the best files, for fitting their weights.
    pub fn explain(&self, query: &Query, hidden: Hidden) -> Result<Vec<Explanation>> {
        let ranking = self.rank(query)?;
        let project = &self.settings.project;
        let mut reachable = project.reachable(hidden);
        let shown = ranking
            .files
            .into_iter()
            .filter(|file| reachable(&project.root().join(&file.path)));
        Ok(shown
            .take(query.limit)
            .map(|file| Explanation {
                signals: file.signals.named(),
                path: file.path,
            })
            .collect())
    }

    /// The repository that holds the project.
    pub fn git(&self) -> Option<Git> {
        Git::open(
            &self.settings.project,
            self.settings.git_environment.iter().cloned(),
        )
    }

    /// Deletes the indexes of the project's repository, which is about to be removed.
    pub fn forget(&self) {
        self.store(self.git().as_ref()).remove_repository();
    }

    pub(crate) fn project(&self) -> &Project {
        &self.settings.project
    }

    fn store(&self, git: Option<&Git>) -> Store {
        let root = self.settings.project.root();
        Store::new(
            &self.settings.cache_dir,
            &git.map_or_else(|| root.into(), Git::identity),
            root,
        )
    }

    fn index(&self) -> Option<Index> {
        let store = self.store(self.git().as_ref());
        Index::open(&store).or_else(|| store.siblings().iter().find_map(Index::open))
    }

    /// The query's directories, relative to the root. Those outside it stay absolute, and so match nothing.
    fn folders<'a>(&self, query: &Query<'a>) -> Vec<&'a Path> {
        let root = self.settings.project.root();
        let mut folders = Vec::new();
        for folder in query.directories {
            folders.push(match folder.strip_prefix(root) {
                Ok(relative) => relative,
                Err(_) if root.starts_with(folder) => Path::new(""),
                Err(_) => folder,
            });
        }
        folders
    }

    fn rank(&self, query: &Query) -> Result<Ranking> {
        self.rank_request(&Request::parse(query.text), query)
    }

    pub(crate) fn rank_request(&self, request: &Request, query: &Query) -> Result<Ranking> {
        let index = self.index().ok_or(Error::NotIndexed)?;
        Ranking::new(&index, request, &self.folders(query), query.limit)
            .map_err(|cause| self.failure(cause))
    }

    fn hits(&self, ranking: &Ranking, limit: usize, hidden: Hidden) -> Vec<Hit> {
        let mut parse_budget = PARSE_BYTES_PER_SEARCH;
        let project = &self.settings.project;
        let mut reachable = project.reachable(hidden);
        let shown = ranking
            .files
            .iter()
            .filter(|file| reachable(&project.root().join(&file.path)));
        shown
            .take(limit)
            .map(|file| Hit::read(project.root(), file, &ranking.importance, &mut parse_budget))
            .collect()
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::Cache {
            folder: self.settings.cache_dir.clone(),
            cause,
        }
    }
}
