//! The user's repository, and git folders of our own that share its objects.
//!
//! Our git folders have none of the user's configuration and switch every conversion off, so a blob holds a file's
//! exact bytes and no filter or merge driver runs.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{self, bytes_of, path_from};
use crate::error::{At, Error, Result};
use crate::git::{self, Git};

const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding !merge\n";
/// What tools make in a project, whether or not it ignores them.
const ALWAYS_IGNORED: &str =
    "\nnode_modules\n__pycache__/\n*.egg-info/\n.venv\n.consort-landing\n.consort-draft-*\n";
const CONFIG: &str = "[core]\nautocrlf = false\nfsmonitor = false\nuntrackedCache = true\nsplitIndex = false\n\
                      [index]\nskipHash = true\n[checkout]\nworkers = 0\n[gc]\nauto = 0\n\
                      [status]\nshowUntrackedFiles = all\n[merge]\ndirectoryRenames = false\n";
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
    /// Secrets.
    pub hidden: Hidden,
}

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

/// A path at which two trees differ.
pub(crate) struct Difference {
    pub path: PathBuf,
    pub old: Entry,
    pub new: Entry,
}

/// All zeros where a tree lacks the path.
pub(crate) struct Entry {
    pub mode: String,
    pub id: String,
}

impl Repo {
    pub fn find(
        Settings {
            root,
            dir,
            env,
            hidden,
        }: Settings,
    ) -> Result<Option<Self>> {
        let root = root.canonicalize().at(&root)?;
        if consort_git::top_of(&root).is_none() {
            return Ok(None);
        }
        let git = || Git::new(&env, &root);
        let ask = [
            "rev-parse",
            "--show-toplevel",
            "--absolute-git-dir",
            "--git-common-dir",
            "--show-object-format",
        ];
        let found = git().output(&ask)?;
        let lines: Vec<_> = found.stdout.split(|&byte| byte == b'\n').collect();
        let [top, git_dir, common_dir, format, _] = lines[..] else {
            let is_outside =
                String::from_utf8_lossy(&found.stderr).contains("not a git repository");
            return if is_outside {
                Ok(None)
            } else {
                Err(git::refusal(&ask, &found))
            };
        };
        let top = path_from(top);
        let Ok(prefix) = root.strip_prefix(&top).map(PathBuf::from) else {
            return Ok(None);
        };
        // A repository of dotfiles, or one that ignores the project, is not the project's.
        let is_home = env
            .iter()
            .any(|(name, value)| name == "HOME" && top == *value);
        if root != top && (is_home || git().output(&["check-ignore", "-q", "."])?.status.success())
        {
            return Ok(None);
        }
        let version = git().line(&["version"])?;
        if version
            .split([' ', '.'])
            .filter_map(|part| part.parse::<u32>().ok())
            .lt([2, 38])
        {
            return Err(Error::OldGit(version));
        }

        let mut config = match format {
            b"sha256" => format!(
                "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n{CONFIG}"
            ),
            _ => CONFIG.into(),
        };
        for setting in disk::fields(
            &git()
                .output(&["config", "-z", "--get-regexp", INHERITED_CONFIG])?
                .stdout,
        ) {
            let setting = String::from_utf8_lossy(setting);
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            let value = value
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            config += &format!(
                "[core]\n{} = \"{value}\"\n",
                key.trim_start_matches("core.")
            );
        }

        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&dir)
            .at(&dir)?;
        let dir = dir.canonicalize().at(&dir)?;
        let common_dir = root.join(path_from(common_dir)).canonicalize().at(&root)?;
        let repo = Self {
            top,
            prefix,
            git_dir: path_from(git_dir),
            common_dir,
            dir,
            env,
            hidden,
            config,
        };
        let _lock = repo.lock("plumbing")?;
        repo.make_git_dir(&repo.dir.join("plumbing"))?;
        Ok(Some(repo))
    }

    pub fn lock(&self, name: &str) -> Result<File> {
        disk::lock_in(&self.dir, name)
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        let path = self.top.join(path);
        path.starts_with(&self.dir) || (self.hidden)(&path)
    }

    pub fn relative_to_root(&self, path: &Path) -> PathBuf {
        let climb =
            |(up, folder)| Some(Path::new(&"../".repeat(up)).join(path.strip_prefix(folder).ok()?));
        self.prefix
            .ancestors()
            .enumerate()
            .find_map(climb)
            .unwrap_or_else(|| path.into())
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

    pub fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let mut arguments = vec!["commit-tree", tree];
        arguments.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
        self.plumbing()
            .input(format!("{}\n", message.replace('\0', "")).as_bytes())
            .line(&arguments)
    }

    /// The object that each revision names in the user's repository.
    pub fn resolve<const N: usize>(&self, revisions: [&str; N]) -> Result<[Option<String>; N]> {
        let input = revisions.join("\n") + "\n";
        let output = self
            .user_git()
            .input(input.as_bytes())
            .line(&["cat-file", "--batch-check=%(objectname)"])?;
        let mut lines = output.lines();
        Ok(revisions.map(|_| {
            lines
                .next()
                .filter(|line| !line.contains(' '))
                .map(String::from)
        }))
    }

    pub fn differences(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        let listing = self.plumbing().run(&["diff-tree", "-r", "-z", from, to])?;
        let difference = |[header, path]: &[&[u8]; 2]| {
            let words: Vec<_> = str::from_utf8(&header[1..])
                .unwrap_or_default()
                .split(' ')
                .collect();
            let [old, new] = [0, 1].map(|side| Entry {
                mode: words[side].into(),
                id: words[side + 2].into(),
            });
            Difference {
                path: path_from(path),
                old,
                new,
            }
        };
        Ok(disk::fields(&listing)
            .collect::<Vec<_>>()
            .as_chunks()
            .0
            .iter()
            .map(difference)
            .collect())
    }

    /// The contents of blobs, in order.
    pub fn blobs(&self, ids: &[&str]) -> Result<Vec<Vec<u8>>> {
        let input: String = ids.iter().flat_map(|id| [id, "\n"]).collect();
        let output = self
            .plumbing()
            .input(input.as_bytes())
            .run(&["cat-file", "--batch=%(objectsize)"])?;
        let mut rest = &output[..];
        let mut next = || {
            let (size, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
            let (blob, after) =
                after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(blob.to_vec())
        };
        ids.iter()
            .map(|id| next().ok_or_else(|| git::failure(&["cat-file"], format!("{id} is missing"))))
            .collect()
    }

    /// Sets or deletes one of our refs in the user's repository. `lock` covers that ref.
    pub fn set_ref(&self, name: &str, commit: Option<&str>, lock: &File) -> Result<()> {
        disk::remove(&self.common_dir.join(name).with_added_extension("lock"))?;
        let git = self.user_git().holding(lock);
        match commit {
            Some(commit) => git.run(&["update-ref", "--no-deref", name, commit]),
            None => git.run(&["update-ref", "--no-deref", "-d", name]),
        }
        .map(drop)
    }

    /// A ref that only keeps `git gc` from removing what we need. Projects that share a repository get their own.
    pub fn pin(&self, name: &str) -> String {
        let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        format!(
            "refs/consort-pins/{:016x}/{name}",
            bytes_of(&self.dir).iter().fold(0xcbf2_9ce4_8422_2325, fnv)
        )
    }
}
