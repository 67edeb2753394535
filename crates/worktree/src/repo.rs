//! The user's repository, and git folders of our own that share its objects.
//!
//! Our git folders have none of the user's configuration and switch every conversion off, so a blob holds a file's
//! exact bytes and no filter or merge driver runs.

// Only git 2.34 and 2.47, on Linux, have been run.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{self, bytes_of, path_from};
use crate::error::{At, Error, Result};
use crate::git::{self, Git};

/// The oldest git that the tests have been run with, as major and minor version.
const MIN_GIT_VERSION: [u32; 2] = [2, 34];
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding !merge\n";
/// What tools make in a project, whether or not it ignores them.
const ALWAYS_IGNORED: &str =
    "\nnode_modules\n__pycache__/\n*.egg-info/\n.venv\n.consort-landing\n.consort-draft-*\n";
/// Before git 2.36, `fsmonitor = false` would name a program, so the value is empty.
const CONFIG: &str = "[core]\nautocrlf = false\nfsmonitor =\nuntrackedCache = true\nsplitIndex = false\n\
                      [index]\nskipHash = true\n[checkout]\nworkers = 0\n[gc]\nauto = 0\n\
                      [status]\nshowUntrackedFiles = all\n";
const SHA256_CONFIG: &str =
    "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n";
const INHERITED_CONFIG: &str =
    r"^core\.(excludesfile|filemode|ignorecase|precomposeunicode|sharedrepository)$";

/// Says whether a file, given by its absolute path in the user's project, must stay out of snapshots and trees.
pub type Hidden = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// Where a project and its trees are.
#[derive(Clone)]
pub struct Settings {
    /// The project's root, which may be a sub-folder of its repository.
    pub root: PathBuf,
    /// A private folder for this project's trees, outside the project.
    pub dir: PathBuf,
    /// The environment of git, and the one that [`Commands::env`](crate::Commands::env) adjusts.
    pub env: Vec<(OsString, OsString)>,
    /// Picks the files that are secret.
    pub hidden: Hidden,
}

#[derive(Clone)]
pub(crate) struct Repo {
    /// The top of the user's working tree. Paths inside this crate are relative to it.
    pub top: PathBuf,
    /// From `top` to the project's root.
    pub prefix: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    pub dir: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    hidden: Hidden,
    config: String,
}

impl Repo {
    /// `None` if the project has no repository of its own.
    pub fn find(settings: Settings) -> Result<Option<Self>> {
        let Settings {
            root,
            dir,
            env,
            hidden,
        } = settings;
        let root = root.canonicalize().at(&root)?;
        if consort_git::top_of(&root).is_none() {
            return Ok(None);
        }
        let git = || Git::new(&env, &root);
        let arguments = [
            "rev-parse",
            "--show-toplevel",
            "--absolute-git-dir",
            "--git-common-dir",
            "--show-object-format",
        ];
        let found = git().output(&arguments)?;
        let lines: Vec<_> = found.stdout.split(|&byte| byte == b'\n').collect();
        let [top, git_dir, common_dir, object_format, _] = lines[..] else {
            if String::from_utf8_lossy(&found.stderr).contains("not a git repository") {
                return Ok(None);
            }
            return Err(git::refusal(&arguments, &found));
        };
        let top = path_from(top);
        let Ok(prefix) = root.strip_prefix(&top).map(PathBuf::from) else {
            return Ok(None);
        };
        if root != top {
            // A repository of dotfiles, or one that ignores the project, is not the project's.
            let is_home = env
                .iter()
                .any(|(name, value)| name == "HOME" && top == *value);
            if is_home || git().output(&["check-ignore", "-q", "."])?.status.success() {
                return Ok(None);
            }
        }
        check_version(git().line(&["version"])?)?;
        let inherited = git().output(&["config", "-z", "--get-regexp", INHERITED_CONFIG])?;

        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&dir)
            .at(&dir)?;
        let repo = Self {
            top,
            prefix,
            git_dir: path_from(git_dir),
            common_dir: root.join(path_from(common_dir)).canonicalize().at(&root)?,
            dir: dir.canonicalize().at(&dir)?,
            env,
            hidden,
            config: own_config(object_format, &inherited.stdout),
        };
        let _lock = repo.lock("plumbing")?;
        repo.make_git_dir(&repo.dir.join("plumbing"))?;
        Ok(Some(repo))
    }

    /// `sha1` or `sha256`.
    pub fn object_format(&self) -> &'static str {
        if self.config.starts_with(SHA256_CONFIG) {
            "sha256"
        } else {
            "sha1"
        }
    }

    /// A store of objects in `dir`, for a folder that no user's repository stands behind.
    pub fn standalone(
        top: PathBuf,
        dir: PathBuf,
        env: Vec<(OsString, OsString)>,
        object_format: &str,
    ) -> Result<Self> {
        check_version(Git::new(&env, &dir).line(&["version"])?)?;
        let store = dir.join("store");
        fs::create_dir_all(store.join("objects")).at(&store)?;
        let repo = Self {
            top,
            prefix: PathBuf::new(),
            git_dir: store.clone(),
            common_dir: store,
            dir,
            env,
            hidden: Arc::new(|_| false),
            config: own_config(object_format.as_bytes(), b""),
        };
        repo.make_git_dir(&repo.dir.join("plumbing"))?;
        Ok(repo)
    }

    pub fn lock(&self, name: &str) -> Result<File> {
        disk::lock_in(&self.dir, name)
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        let path = self.top.join(path);
        path.starts_with(&self.dir) || (self.hidden)(&path)
    }

    /// Turns a path from the top of the repository into one from the project's root, which may start with `../`.
    pub fn relative_to_root(&self, path: &Path) -> PathBuf {
        for (levels, folder) in self.prefix.ancestors().enumerate() {
            if let Ok(rest) = path.strip_prefix(folder) {
                return Path::new(&"../".repeat(levels)).join(rest);
            }
        }
        path.to_owned()
    }

    pub fn all_relative_to_root<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Vec<PathBuf> {
        paths
            .into_iter()
            .map(|path| self.relative_to_root(path))
            .collect()
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env
            .iter()
            .rev()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_os_str())
    }

    /// Makes the git folder, or brings its settings up to date.
    pub fn make_git_dir(&self, git_dir: &Path) -> Result<()> {
        let mut ignored = disk::read(&self.common_dir.join("info/exclude"))?.unwrap_or_default();
        ignored.extend(ALWAYS_IGNORED.bytes());
        let objects = self.common_dir.join("objects");
        for (name, content) in [
            ("config", self.config.as_bytes()),
            ("info/attributes", ATTRIBUTES.as_bytes()),
            ("info/exclude", &ignored),
            ("objects/info/alternates", bytes_of(&objects)),
        ] {
            if disk::read(&git_dir.join(name))?.as_deref() != Some(content) {
                disk::write(&git_dir.join(name), content)?;
            }
        }
        if !git_dir.join("HEAD").exists() {
            fs::create_dir_all(git_dir.join("refs")).at(git_dir)?;
            disk::write(&git_dir.join("HEAD"), "ref: refs/heads/work\n")?;
        }
        Ok(())
    }

    /// Git as the user has it. Only for commands that read no file's content.
    pub fn user_git<'a>(&self) -> Git<'a> {
        Git::new(&self.env, &self.top)
    }

    pub fn own_git<'a>(&self, git_dir: &Path, work_tree: &Path) -> Git<'a> {
        Git::new(&self.env, work_tree)
            .env("GIT_DIR", git_dir)
            .env("GIT_WORK_TREE", work_tree)
            .env("GIT_OBJECT_DIRECTORY", self.common_dir.join("objects"))
            .env("GIT_SHALLOW_FILE", self.common_dir.join("shallow"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// For commands that work on objects alone.
    pub fn plumbing<'a>(&self) -> Git<'a> {
        let git_dir = self.dir.join("plumbing");
        self.own_git(&git_dir, &git_dir)
    }

    /// Sets or deletes one of our refs in the user's repository. `lock` covers that ref.
    pub fn set_ref(&self, name: &str, commit: Option<&str>, lock: &File) -> Result<()> {
        disk::remove(&self.common_dir.join(name).with_added_extension("lock"))?;
        let git = self.user_git().holding(lock);
        match commit {
            Some(commit) => git.run(&["update-ref", "--no-deref", name, commit])?,
            None => git.run(&["update-ref", "--no-deref", "-d", name])?,
        };
        Ok(())
    }

    /// A ref that only keeps `git gc` from removing what we need. Projects that share a repository get their own.
    pub fn pin(&self, name: &str) -> String {
        format!(
            "refs/consort-pins/{:016x}/{name}",
            fnv1a(bytes_of(&self.dir))
        )
    }
}

fn check_version(version: String) -> Result<()> {
    let numbers = version
        .split([' ', '.'])
        .filter_map(|part| part.parse::<u32>().ok());
    if numbers.lt(MIN_GIT_VERSION) {
        return Err(Error::OldGit(version));
    }
    Ok(())
}

/// The configuration of our git folders. `inherited` is the output of `git config -z` for the settings that they share
/// with the user's.
fn own_config(object_format: &[u8], inherited: &[u8]) -> String {
    let mut config = String::new();
    if object_format == b"sha256" {
        config += SHA256_CONFIG;
    }
    config += CONFIG;
    for setting in disk::fields(inherited) {
        let setting = String::from_utf8_lossy(setting);
        let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
        let key = key.trim_start_matches("core.");
        let value = value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        config += &format!("[core]\n{key} = \"{value}\"\n");
    }
    config
}

/// A hash that, unlike the standard library's, stays the same from one release to the next.
fn fnv1a(bytes: &[u8]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325;
    for byte in bytes {
        hash = (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn git_is_accepted_from_the_version_of_ubuntu_22_04() {
        for version in ["2.34.1", "2.39.5 (Apple Git-154)", "3.0.0"] {
            check_version(format!("git version {version}")).unwrap();
        }
        check_version("git version 2.33.8".to_owned()).unwrap_err();
    }
}
