//! Finds the git hooks that lie outside `.git` and are not tracked. The user's next commit runs them unconfined, and
//! no diff shows a change to them. Tracked hooks stay writable, since a switch of branches must be able to change them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use consort_common::{LogError, lock};
use consort_git::{Config, Git, Repository, read_small};

use super::Policy;
use crate::paths::real;

/// Holds the hooks that were last found, until it expires or a repository's settings change.
#[derive(Debug, Default)]
pub struct HooksCache(Mutex<Option<Found>>);

#[derive(Debug, Default)]
struct Found {
    /// Each repository's file of settings, and when it was last written.
    configs: Vec<(PathBuf, Option<SystemTime>)>,
    hooks: Vec<PathBuf>,
}

impl HooksCache {
    pub fn expire(&self) {
        *lock(&self.0) = None;
    }
}

impl Policy {
    /// The real paths of the untracked hooks of the project and the added folders, or of their folders.
    pub(super) fn untracked_hooks(&self) -> Vec<PathBuf> {
        // The user commits nothing in a worker's tree.
        if self.is_for_worktree() {
            return Vec::new();
        }
        let mut cached = lock(&self.inventory.hooks.0);
        if let Some(found) = &*cached
            && found.configs.iter().all(|(it, time)| written(it) == *time)
        {
            return found.hooks.clone();
        }
        let mut found = Found::default();
        for root in self.settings.roots() {
            let Some(repository) = Repository::containing(root) else {
                continue;
            };
            let config = repository.common_dir.join("config");
            found.configs.push((config.clone(), written(&config)));
            if let Some(folder) = self.hooks_folder(&repository)
                && !root.starts_with(&folder)
                && !folder.starts_with(real(&repository.common_dir))
            {
                found.hooks.extend(self.untracked_in(&folder, &repository));
            }
        }
        cached.insert(found).hooks.clone()
    }

    fn git_env(&self) -> Vec<(OsString, OsString)> {
        let variables = self.variables.iter();
        variables
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// The real path. `.git/hooks` may be a link.
    fn hooks_folder(&self, repository: &Repository) -> Option<PathBuf> {
        let mut named = None;
        if self.may_set_hooks_path(repository) {
            let config = Config::read(&self.git_env(), &repository.top);
            let config = config.log_error("read git's settings")?;
            named = config.hooks_folder(&repository.top, self.settings.home.as_deref());
        }
        let folder = named.unwrap_or_else(|| repository.common_dir.join("hooks"));
        Some(real(&folder))
    }

    /// Spares most projects a call of git.
    fn may_set_hooks_path(&self, repository: &Repository) -> bool {
        let mut files = vec![
            repository.common_dir.join("config"),
            repository.git_dir.join("config.worktree"),
            PathBuf::from("/etc/gitconfig"),
        ];
        if let Some(home) = &self.settings.home {
            files.extend([home.join(".gitconfig"), home.join(".config/git/config")]);
        }
        for (name, value) in self.variables.iter() {
            match name.as_str() {
                "XDG_CONFIG_HOME" => files.push(Path::new(value).join("git/config")),
                "GIT_CONFIG_GLOBAL" | "GIT_CONFIG_SYSTEM" => files.push(value.into()),
                _ => {}
            }
        }
        files.iter().filter_map(|it| read_small(it)).any(|bytes| {
            let text = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
            text.contains("hookspath") || text.contains("[include")
        })
    }

    /// The whole folder if git tracks nothing in it, and otherwise the ignored files directly in it.
    fn untracked_in(&self, folder: &Path, repository: &Repository) -> Vec<PathBuf> {
        let env = self.git_env();
        if !folder.is_dir() {
            // A missing folder that is not ignored may come with another branch.
            let hook = folder.join("pre-commit");
            let arguments = ["check-ignore", "-q", &hook.to_string_lossy()];
            if <Git>::new(&env, &repository.top).run(&arguments).is_ok() {
                return vec![folder.to_owned()];
            }
            return Vec::new();
        }
        // Git fails outside a repository, where nothing is tracked.
        let list = |arguments: &[&str]| <Git>::new(&env, folder).run(arguments).unwrap_or_default();
        if list(&["ls-files", "-z"]).is_empty() {
            return vec![folder.to_owned()];
        }
        let ignored = list(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
        ]);
        ignored
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty() && !name.contains(&b'/'))
            .map(|name| folder.join(OsStr::from_bytes(name)))
            .collect()
    }
}

fn written(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}
