//! A user's project to test on.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use consort_worktree::{Change, Landing, Merge, Settings, Snapshot, Tree, Worktrees};
use tempfile::TempDir;

pub struct Project {
    pub temp: TempDir,
    pub root: PathBuf,
}

/// The process's environment without the user's git settings or cargo's own variables.
pub fn env() -> Vec<(OsString, OsString)> {
    let kept = [
        "PATH",
        "HOME",
        "CARGO_HOME",
        "RUSTUP_HOME",
        "RUSTUP_TOOLCHAIN",
        "PYENV_ROOT",
    ];
    let mut env: Vec<_> = std::env::vars_os()
        .filter(|(name, _)| kept.iter().any(|kept| name == kept))
        .collect();
    env.extend([
        ("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()),
        ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
    ]);
    env
}

pub fn open(root: &Path, dir: &Path, env: Vec<(OsString, OsString)>) -> Option<Worktrees> {
    let hidden = Arc::new(|path: &Path| path.ends_with(".env"));
    Worktrees::open(Settings {
        root: root.into(),
        dir: dir.into(),
        env,
        hidden,
    })
    .unwrap()
}

/// Whether the script succeeded, and all that it printed.
pub fn attempt(dir: &Path, extra: &[(OsString, OsString)], script: &str) -> (bool, String) {
    let script = format!(
        "exec 2>&1; git() {{ command git -c user.name=t -c user.email=t@t \"$@\"; }}; {script}"
    );
    let mut command = Command::new("sh");
    command
        .args(["-ec", &script])
        .current_dir(dir)
        .env_clear()
        .envs(env())
        .envs(extra.iter().cloned());
    let output = command.output().unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&output.stdout).into(),
    )
}

#[track_caller]
pub fn sh(dir: &Path, script: &str) -> String {
    let (passed, output) = attempt(dir, &[], script);
    assert!(passed, "{script}\n{output}");
    output
}

pub fn run_in(tree: &Tree, script: &str) -> (bool, String) {
    attempt(tree.root(), &tree.commands().unwrap().env, script)
}

pub fn write(dir: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), text).unwrap();
    }
}

#[track_caller]
pub fn read(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap()
}

pub fn listing(dir: &Path) -> String {
    sh(
        dir,
        "find . -name .git -prune -o ! -type d -print | cut -c3- | LC_ALL=C sort | xargs",
    )
    .trim()
    .into()
}

pub fn work(trees: &Worktrees, name: &str, files: &[(&str, &str)]) -> Change {
    let tree = trees.create(name).unwrap();
    write(tree.root(), files);
    tree.commit(name).unwrap().unwrap()
}

#[track_caller]
pub fn merged(trees: &Worktrees, onto: &Snapshot, change: &Change) -> Snapshot {
    match trees.merge(onto, change).unwrap() {
        Merge::Merged(snapshot) => snapshot,
        Merge::Conflict(conflict) => panic!("{}", conflict.text),
    }
}

#[track_caller]
pub fn land(trees: &Worktrees, change: &Change) {
    let now = trees.snapshot().unwrap();
    let landing = trees
        .land(
            &now,
            &merged(trees, &now, change),
            std::slice::from_ref(change),
            |_| Ok(()),
        )
        .unwrap();
    assert!(matches!(landing, Landing::Landed { .. }), "{landing:?}");
}

impl Project {
    pub fn uncommitted(files: &[(&str, &str)]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap().join("project");
        sh(temp.path(), "git init -q project");
        write(&root, files);
        Self { temp, root }
    }

    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self::uncommitted(files);
        project.sh("git add -A; git commit -qm first");
        project
    }

    /// Has a space, as the usual place on macOS does.
    pub fn dir(&self) -> PathBuf {
        self.root.with_file_name("private state")
    }

    pub fn open(&self) -> Worktrees {
        open(&self.root, &self.dir(), env()).unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }

    /// All that must never change.
    pub fn git_state(&self) -> String {
        self.sh("cksum .git/index .git/HEAD .git/config; git branch -av; git stash list; git worktree list; git reflog")
    }
}
