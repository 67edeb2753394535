//! Project folders for tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// A project in a temporary folder, which is removed on drop. Every method panics on failure.
pub struct Repo {
    root: PathBuf,
    _folder: TempDir,
}

impl Repo {
    /// A folder with these files that is no git repository.
    pub fn plain(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("consort-repo-")
            .tempdir()
            .expect("create a temporary folder");
        let repo = Self {
            root: folder
                .path()
                .canonicalize()
                .expect("resolve the temporary folder"),
            _folder: folder,
        };
        for (path, content) in files {
            repo.write(path, content);
        }
        repo
    }

    /// A git repository with these files in one commit on `main`. It has its own author, so commits need no
    /// user configuration.
    pub fn git(files: &[(&str, &str)]) -> Self {
        let repo = Self::plain(files);
        repo.run_git(&["init", "--quiet", "--initial-branch=main", "--template="]);
        repo.run_git(&["config", "user.name", "test"]);
        repo.run_git(&["config", "user.email", "test@example.invalid"]);
        repo.commit("Start the project");
        repo
    }

    /// The folder, with symbolic links resolved.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Writes a file, creating its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let file = self.root.join(path);
        let written = file
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&file, content));
        written.unwrap_or_else(|error| panic!("write {path}: {error}"));
    }

    /// Reads a UTF-8 file.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.read_bytes(path))
            .unwrap_or_else(|error| panic!("read {path}: {error}"))
    }

    /// Reads a file.
    #[track_caller]
    pub fn read_bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap_or_else(|error| panic!("read {path}: {error}"))
    }

    /// Whether a file or folder exists.
    pub fn exists(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// Commits everything that is not ignored.
    pub fn commit(&self, message: &str) {
        self.run_git(&["add", "--all"]);
        self.run_git(&["commit", "--quiet", "--allow-empty", "--message", message]);
    }

    /// Runs git, which must succeed, and returns its output without the final newline.
    #[track_caller]
    pub fn run_git(&self, args: &[&str]) -> String {
        let output = self.command("git").args(args).output().expect("run git");
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout)
            .trim_end_matches('\n')
            .to_owned()
    }

    /// Runs a shell command, which may fail.
    pub fn sh(&self, script: &str) -> Output {
        self.command("sh")
            .args(["-c", script])
            .output()
            .expect("run sh")
    }

    /// A command that runs in this folder, shielded from the user's git configuration and from any repository
    /// around the folder or named in the environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env(
            "GIT_CEILING_DIRECTORIES",
            self.root.parent().unwrap_or(&self.root),
        );
        command
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        // The user's ignore and attributes files are found without any configuration.
        command.env("GIT_CONFIG_COUNT", "2");
        for (at, key) in ["core.excludesFile", "core.attributesFile"]
            .into_iter()
            .enumerate()
        {
            command
                .env(format!("GIT_CONFIG_KEY_{at}"), key)
                .env(format!("GIT_CONFIG_VALUE_{at}"), "/dev/null");
        }
        for name in [
            "DIR",
            "WORK_TREE",
            "INDEX_FILE",
            "COMMON_DIR",
            "OBJECT_DIRECTORY",
            "CONFIG_PARAMETERS",
        ] {
            command.env_remove(format!("GIT_{name}"));
        }
        command
    }
}
