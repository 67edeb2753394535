//! Finding a task's repository and commit. A repository on this machine is only read.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
};

use consort_worktree::Git;

use crate::{
    Stop, Task,
    fingerprint::digest,
    git::{Env, Repository},
};

/// Where a task starts.
#[derive(Clone)]
pub(crate) struct Origin {
    pub repository: Repository,
    /// The full id.
    pub commit: String,
    /// What a copy's folder is called.
    pub name: String,
}

impl Origin {
    /// The true change as a patch.
    pub fn reference(&self, task: &Task) -> Result<Option<String>, Stop> {
        let (None, Some(name)) = (&task.reference, &task.reference_commit) else {
            return Ok(task.reference.clone());
        };
        let commit = self
            .repository
            .commit(name)
            .ok_or_else(|| missing(&task.repo, name))?;
        self.repository.patch(&self.commit, &commit, &[])
    }
}

pub(crate) struct Origins {
    env: Env,
    /// Where relative paths are looked for, in order.
    bases: Vec<PathBuf>,
    home: Option<PathBuf>,
    clones: PathBuf,
    opened: HashMap<String, Result<Repository, String>>,
    fetched: HashSet<String>,
}

pub(crate) fn is_url(repo: &str) -> bool {
    let is_scp = repo
        .split_once(':')
        .is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    is_scp || repo.contains("://") && !repo.starts_with("file://")
}

fn missing(repo: &str, commit: &str) -> Stop {
    Stop::Broken(format!("{repo} has no commit `{commit}`"))
}

impl Origins {
    pub fn new(env: Env, bases: Vec<PathBuf>, folders: &consort::Folders) -> Self {
        let (home, clones) = (folders.home.clone(), folders.cache.join("evals"));
        Self {
            env,
            bases,
            home,
            clones,
            opened: HashMap::new(),
            fetched: HashSet::new(),
        }
    }

    pub fn locate(&mut self, repo: &str, commit: &str) -> Result<Origin, Stop> {
        if !self.opened.contains_key(repo) {
            let opened = if is_url(repo) {
                self.open_clone(repo)
            } else {
                self.open_folder(repo)
            };
            self.opened
                .insert(repo.to_owned(), opened.map_err(|stop| stop.to_string()));
        }
        let repository = self.opened[repo].clone().map_err(Stop::Broken)?;
        if is_url(repo) {
            self.update(&repository, repo, commit)?;
        }
        let commit = repository
            .commit(commit)
            .ok_or_else(|| missing(repo, commit))?;
        let place = if is_url(repo) {
            repo.into()
        } else {
            repository.dir.to_string_lossy()
        };
        let last = place
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .trim_end_matches('/')
            .rsplit(['/', ':'])
            .next();
        let name = last
            .filter(|name| !name.is_empty() && !name.starts_with('.'))
            .unwrap_or("project")
            .to_owned();
        Ok(Origin {
            repository,
            commit,
            name,
        })
    }

    /// Every folder that may hold later work: the repositories, their working trees, and `cwd` if it is a clone.
    pub fn places<'a>(
        &self,
        cwd: &Path,
        mut origins: impl Iterator<Item = &'a Origin>,
    ) -> Vec<PathBuf> {
        let here = self.repository_around(cwd).ok();
        let here = here.filter(|here| origins.any(|origin| here.commit(&origin.commit).is_some()));
        let mut places = Vec::new();
        for repository in self.opened.values().flatten().chain(&here) {
            let listing = repository
                .git()
                .line(&["worktree", "list", "--porcelain"])
                .unwrap_or_default();
            places.extend(
                listing
                    .lines()
                    .filter_map(|line| line.strip_prefix("worktree "))
                    .map(PathBuf::from),
            );
            places.push(repository.dir.clone());
        }
        places
    }

    fn repository_around(&self, folder: &Path) -> Result<Repository, Stop> {
        let dir = Git::new(&self.env, folder).line(&["rev-parse", "--absolute-git-dir"])?;
        Ok(Repository {
            env: self.env.clone(),
            dir: dir.into(),
        })
    }

    fn open_folder(&self, repo: &str) -> Result<Repository, Stop> {
        let path = repo.strip_prefix("file://").unwrap_or(repo);
        let in_home = path
            .strip_prefix("~/")
            .and_then(|rest| Some(self.home.as_ref()?.join(rest)));
        let mut candidates = in_home
            .into_iter()
            .chain(self.bases.iter().map(|base| base.join(path)));
        let is_root =
            |folder: &PathBuf| folder.join(".git").exists() || folder.join("HEAD").is_file();
        let root = candidates.find(is_root);
        self.repository_around(
            &root.ok_or_else(|| {
                Stop::Broken(format!("{repo} is not the root of a git repository"))
            })?,
        )
    }

    fn open_clone(&self, url: &str) -> Result<Repository, Stop> {
        let repository = Repository {
            env: self.env.clone(),
            dir: self.clones.join(digest(&url)),
        };
        fs::create_dir_all(&repository.dir)?;
        let turn = File::open(&repository.dir)?;
        turn.lock()?;
        repository
            .git()
            .run(&["init", "--quiet", "--bare", "--template="])?;
        Ok(repository)
    }

    /// A full id that is there needs no network. Any other name may have moved.
    fn update(&mut self, clone: &Repository, url: &str, commit: &str) -> Result<(), Stop> {
        let is_id = commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_there = || is_id && clone.commit(commit).is_some();
        let turn = File::open(&clone.dir)?;
        turn.lock()?;
        let fetch = |specs: &[&str]| {
            let mut git = Git::new(&clone.env, &clone.dir).env("GIT_DIR", &clone.dir);
            for (name, value) in clone
                .env
                .iter()
                .filter(|(name, _)| name.to_string_lossy().starts_with("GIT_SS"))
            {
                git = git.env(&name.to_string_lossy(), value);
            }
            let git = git
                .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git")
                .env("GIT_TERMINAL_PROMPT", "0");
            git.run(&[&["fetch", "--quiet", "--no-auto-gc", "--", url][..], specs].concat())
        };
        if !is_there() && self.fetched.insert(url.to_owned()) {
            if let Err(error) = fetch(&[
                "+refs/heads/*:refs/heads/*",
                "+refs/tags/*:refs/tags/*",
                "+HEAD:refs/default",
            ]) {
                self.opened.insert(url.to_owned(), Err(error.to_string()));
                return Err(error.into());
            }
            clone.git().run(&["symbolic-ref", "HEAD", "refs/default"])?;
        }
        if is_id && !is_there() {
            // It is on no branch, as the base of an old pull request may be.
            fetch(&[&format!("{commit}:refs/tasks/{commit}")])?;
        }
        Ok(())
    }
}
