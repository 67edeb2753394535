//! Opens a repository's data to one command, and keeps all that decides what git runs read-only.

// A hook that the command runs has the same rights. It can delete git's data, or add steps to a
// rebase that the user later continues outside the sandbox.

use std::path::{Path, PathBuf};

use consort_common::LogError;
use consort_git::{Config, Repository};

use super::rules::{Access, Rules, real_path};
use crate::{Sandbox, Settings};

/// In every git folder, a linked worktree's too.
const CONTROL_FOLDERS: [&str; 2] = ["info", "modules"];
/// `remotes` and `branches` are an old way to configure remotes, and `objects/info` holds the alternates.
const SHARED_CONTROL_FOLDERS: [&str; 5] =
    ["hooks", "worktrees", "remotes", "branches", "objects/info"];
/// Git stops at a `commondir` that is empty or a folder. This one names its own folder, and so changes nothing.
pub(super) const SAME_FOLDER: &str = ".\n";

/// A repository whose data a command may write.
#[derive(Clone)]
pub(super) struct OpenRepository {
    pub repository: Repository,
    pub config: Config,
}

/// Applies [`Sandbox::git_writable`] to `rules`, except within the real `protected` paths.
pub(super) fn open(
    rules: &mut Rules,
    settings: &Settings,
    sandbox: &Sandbox,
    protected: &[PathBuf],
) {
    let mut opened = Vec::new();
    for top in &sandbox.git_writable {
        // A repository that neither holds the project nor lies in it is that of an added folder.
        let is_projects = top.starts_with(&rules.project) || rules.project.starts_with(top);
        let root = if is_projects { &rules.project } else { top };
        let Some(repository) = Repository::of_project(top, root) else {
            continue;
        };
        let dirs = [&repository.common_dir, &repository.git_dir];
        let is_closed = |dir: &&PathBuf| {
            !rules.access(dir).is_readable() || protected.iter().any(|path| dir.starts_with(path))
        };
        if dirs.iter().any(is_closed) {
            continue;
        }
        let config = Config::read(&settings.env, &repository.top);
        let Some(config) = config.log_error("read git's settings") else {
            continue;
        };
        for dir in dirs {
            rules.paths.insert(dir.clone(), Access::Write);
            rules.unrecoverable.retain(|path| path != dir);
        }
        opened.push(OpenRepository { repository, config });
    }
    // One git folder can lie in another, so nothing is closed until all are open.
    for open in &opened {
        close_controls(rules, open, settings.home.as_deref());
    }
    rules.open_repositories = opened;
}

fn close_controls(rules: &mut Rules, open: &OpenRepository, home: Option<&Path>) {
    let Repository {
        top,
        git_dir,
        common_dir,
    } = &open.repository;
    rules.protect_file(&common_dir.join("config"), "");
    for name in SHARED_CONTROL_FOLDERS {
        rules.protect(&common_dir.join(name));
    }
    for dir in [common_dir, git_dir] {
        rules.protect_file(&dir.join("commondir"), SAME_FOLDER);
        rules.protect_file(&dir.join("config.worktree"), "");
        for name in CONTROL_FOLDERS {
            rules.protect(&dir.join(name));
        }
    }
    if git_dir != common_dir {
        rules.protect_file(&git_dir.join("gitdir"), "");
        // These are the main working tree's.
        for path in [common_dir.join("HEAD"), common_dir.join("index")] {
            if path.exists() {
                rules.protect(&path);
            }
        }
    }
    if top.join(".git").is_file() {
        rules.protect(&top.join(".git"));
    }
    for file in open.config.included_files(home) {
        rules.protect_file(&file, "");
    }
    // Hooks in the working tree are the project's own files, which a switch of branches must be able to change.
    if let Some(hooks) = open.config.hooks_folder(top, home)
        && real_path(&hooks).starts_with(common_dir)
    {
        rules.protect(&hooks);
    }
}
