//! Makes the redactor, from what is secret and what has consent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use consort_common::lock;
use consort_git::Repository;

use super::Policy;
use super::survey::Survey;
use crate::secrets::{CommittedCode, Sources};
use crate::{Mode, Redactor};

/// What the policies of a project and of its worktrees learn together.
#[derive(Debug, Default)]
pub struct Learned {
    pub committed: CommittedCode,
    /// The files with secrets that agents have asked to read, which the survey may not know.
    asked_for: Mutex<BTreeSet<PathBuf>>,
}

/// A redactor, which can be used again while what it was made from stays the same.
pub struct Cached {
    sources: Sources,
    stamps: Vec<Option<(SystemTime, u64)>>,
    redactor: Redactor,
}

impl std::fmt::Debug for Cached {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cached").finish_non_exhaustive()
    }
}

impl Policy {
    /// Hides the provider `keys` and the values of secret files that lack consent. Unless the mode is `full`, it also
    /// hides those of secret variables and git's remotes, and whatever has a secret's shape.
    ///
    /// Never walks the project for secret files: it uses the root folder and the latest walk.
    pub fn redactor(&self, keys: &[String]) -> Redactor {
        let mut sources = Sources {
            keys: keys.to_vec(),
            ..Sources::default()
        };
        for policy in [self].into_iter().chain(self.originals()) {
            policy.add_sources(&mut sources);
        }
        let stamp = |path: &PathBuf| {
            let file = path.metadata().ok()?;
            Some((file.modified().ok()?, file.len()))
        };
        let stamps: Vec<_> = sources.files().map(stamp).collect();
        let mut cached = lock(&self.redactor);
        if let Some(cached) = &*cached
            && cached.sources == sources
            && cached.stamps == stamps
        {
            return cached.redactor.clone();
        }

        let learned = self.learned.clone();
        let env = self.variables.clone();
        let root = self
            .originals()
            .last()
            .unwrap_or(self)
            .settings
            .root
            .clone();
        let is_public = Arc::new(move |value: &str| learned.committed.holds(value, &root, &env));
        let redactor = if self.mode() == Mode::Full {
            sources.redactor(&[], false, is_public)
        } else {
            sources.redactor(&self.variables, true, is_public)
        };
        *cached = Some(Cached {
            sources,
            stamps,
            redactor: redactor.clone(),
        });
        redactor
    }

    /// Has the secrets of the file at `path` shown whenever it has consent.
    pub(super) fn note_asked_for(&self, path: &Path) {
        let allowed = self.allowed();
        let files = self.files(&allowed);
        if files.is_secret(path) || files.is_named_by_rule(path) {
            lock(&self.learned.asked_for).insert(path.to_owned());
        }
    }

    fn add_sources(&self, sources: &mut Sources) {
        let allowed = self.allowed();
        let files = self.files(&allowed);
        let survey = if files.guards_reads() {
            self.surveyor.known(files)
        } else {
            Survey::default()
        };
        for path in survey.secrets.into_iter().chain(survey.built) {
            if files.hides(&path, &survey.links) {
                sources.hidden.push(path);
            } else {
                sources.shown.push(path);
            }
        }
        sources.templates.extend(survey.templates);
        if self.mode() == Mode::Full {
            return;
        }
        for path in lock(&self.learned.asked_for).iter() {
            if !files.hides(path, &survey.links) && !sources.shown.contains(path) {
                sources.shown.push(path.clone());
            }
        }
        if let Some(repository) = Repository::containing(&self.settings.root) {
            sources.git_config = Some(repository.common_dir.join("config"));
        }
    }
}
