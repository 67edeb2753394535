//! Clean copies of a commit, and moving a change from one to another.
//!
//! Changes are recorded in a store outside the copies, so that nothing done to a copy's own `.git` matters.

use std::{
    fs,
    path::{Path, PathBuf},
};

use consort_worktree::Git;

use crate::{
    Stop, Task,
    git::{Entry, Repository, apply, plain_git},
    origin::Origin,
};

/// How many generations of earlier commits a copy has.
const HISTORY: u32 = 100;
/// What running a project leaves behind, whether or not it says so.
const LITTER: [&str; 9] = [
    "**/__pycache__",
    "**/*.pyc",
    "**/.pytest_cache",
    "**/.venv",
    "venv",
    "**/.tox",
    "**/site-packages",
    "**/node_modules",
    "**/.DS_Store",
];

#[derive(Clone)]
pub(crate) struct Store {
    pub repository: Repository,
    origin: Origin,
}

#[derive(Clone)]
pub(crate) struct Checkout {
    pub root: PathBuf,
    store: Store,
    index: PathBuf,
}

/// A copy as its contestant found it.
pub(crate) struct Start {
    pub tree: String,
    /// Pathspecs for what stays out of the change, whatever becomes of `.gitignore`.
    left_out: Vec<u8>,
}

fn init(git: Git<'_>, origin: &Origin, more: &[&str]) -> Result<(), Stop> {
    let format = if origin.commit.len() == 64 {
        "--object-format=sha256"
    } else {
        "--object-format=sha1"
    };
    git.run(
        &[
            &[
                "init",
                "--quiet",
                "--template=",
                "--initial-branch=main",
                format,
            ][..],
            more,
        ]
        .concat(),
    )?;
    Ok(())
}

impl Store {
    pub fn new(dir: PathBuf, origin: Origin) -> Result<Self, Stop> {
        fs::create_dir_all(dir.join("info"))?;
        fs::write(
            dir.join("info/attributes"),
            "* -text -filter -ident -working-tree-encoding\n",
        )?;
        fs::write(
            dir.join("info/exclude"),
            LITTER.map(|glob| format!("/{glob}\n")).concat(),
        )?;
        let repository = Repository {
            env: origin.repository.env.clone(),
            dir,
        };
        init(repository.git(), &origin, &["--bare"])?;
        repository.fetch(&origin.repository, &origin.commit, 1)?;
        Ok(Self { repository, origin })
    }

    /// Makes a copy in `folder`. It has no remote, and no object that the commit does not lead to.
    pub fn checkout(&self, folder: &Path) -> Result<Checkout, Stop> {
        let (root, origin) = (folder.join("project").join(&self.origin.name), &self.origin);
        fs::create_dir_all(&root)?;
        let git = || plain_git(&self.repository.env, &root);
        init(git(), origin, &[])?;
        let own = Repository {
            env: self.repository.env.clone(),
            dir: root.join(".git"),
        };
        own.fetch(&origin.repository, &origin.commit, HISTORY)?;
        git().run(&["reset", "--quiet", "--hard", &origin.commit])?;
        let checkout = Checkout {
            root,
            store: self.clone(),
            index: folder.join("index"),
        };
        checkout.git().run(&["read-tree", &origin.commit])?;
        Ok(checkout)
    }

    /// What a patch would make of the commit.
    fn entries_of(&self, patch: &str) -> Result<Vec<Entry>, Stop> {
        let git = || {
            self.repository
                .git()
                .env("GIT_INDEX_FILE", self.repository.dir.join("patched"))
        };
        git().run(&["read-tree", &self.origin.commit])?;
        apply(git(), &["--cached"], patch)?;
        self.repository
            .entries(&self.origin.commit, &git().line(&["write-tree"])?)
    }

    pub fn hidden_tests(&self, task: &Task) -> Result<Vec<Entry>, Stop> {
        let patched = task
            .test_patch
            .as_deref()
            .map(|patch| self.entries_of(patch))
            .transpose();
        let unfit = |stop| Stop::Broken(format!("the hidden tests do not apply: {stop}"));
        let mut entries = patched.map_err(unfit)?.unwrap_or_default();
        for (path, file) in &task.tests {
            let mut after = None;
            if let Some(file) = file {
                let (bytes, mode) = file.content().map_err(Stop::Broken)?;
                after = Some((mode.to_owned(), self.keep(&bytes)?));
            }
            entries.push(Entry {
                path: path.clone().into_bytes(),
                before: None,
                after,
            });
        }
        Ok(entries)
    }

    pub fn rewritten(
        &self,
        mut entries: Vec<Entry>,
        change: impl Fn(&[u8]) -> Vec<u8>,
    ) -> Result<Vec<Entry>, Stop> {
        for (_, id) in entries.iter_mut().filter_map(|entry| entry.after.as_mut()) {
            *id = self.keep(&change(&self.repository.blob(id)?))?;
        }
        Ok(entries)
    }

    fn keep(&self, bytes: &[u8]) -> Result<String, Stop> {
        Ok(self
            .repository
            .git()
            .input(bytes)
            .line(&["hash-object", "-w", "--stdin"])?)
    }
}

impl Checkout {
    fn git<'a>(&self) -> Git<'a> {
        let store = &self.store.repository;
        let git = plain_git(&store.env, &self.root)
            .env("GIT_DIR", &store.dir)
            .env("GIT_WORK_TREE", &self.root);
        git.env("GIT_INDEX_FILE", &self.index)
    }

    /// Records the files that are not ignored, and gives their tree.
    fn snapshot(&self) -> Result<String, Stop> {
        self.add(&["--all"], &[])?;
        Ok(self.git().line(&["write-tree"])?)
    }

    pub fn start(&self) -> Result<Start, Stop> {
        let tree = self.snapshot()?;
        let status = self.git().run(&[
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--ignored=matching",
        ])?;
        let made = status
            .split(|byte| *byte == 0)
            .filter_map(|line| line.strip_prefix(b"!! "));
        let made = made.map(|path| {
            [
                b":(exclude,literal)",
                path.strip_suffix(b"/").unwrap_or(path),
                b"\0",
            ]
            .concat()
        });
        let litter = LITTER
            .map(|glob| format!(":(exclude,glob){glob}\0:(exclude,glob){glob}/**\0").into_bytes());
        Ok(Start {
            tree,
            left_out: made.chain(litter).flatten().collect(),
        })
    }

    /// The tree as the contestant left it. An edit to an installed test runner, say, is no part of it.
    pub fn end(&self, start: &Start) -> Result<String, Stop> {
        self.add(&["--update"], &[])?;
        self.add(
            &["--all", "--pathspec-from-file=-", "--pathspec-file-nul"],
            &start.left_out,
        )?;
        Ok(self.git().line(&["write-tree"])?)
    }

    fn add(&self, flags: &[&str], input: &[u8]) -> Result<(), Stop> {
        fs::create_dir_all(&self.root)?;
        // Status 1 means that something was left out, such as an unreadable file or an empty repository.
        let added = self
            .git()
            .input(input)
            .output(&[&["add", "--ignore-errors"][..], flags].concat())?;
        if !matches!(added.status.code(), Some(0 | 1)) {
            return Err(Stop::Broken(format!(
                "git add failed: {}",
                String::from_utf8_lossy(&added.stderr).trim()
            )));
        }
        Ok(())
    }

    /// Writes these files, a later entry beating an earlier one. git does it, so no link is followed.
    pub fn put(&self, entries: &[Entry]) -> Result<(), Stop> {
        let start = self.snapshot()?;
        let gone = "0".repeat(start.len());
        let record = |entry: &Entry| {
            let (mode, id) = entry
                .after
                .as_ref()
                .map_or(("0", &gone), |(mode, id)| (mode.as_str(), id));
            [format!("{mode} {id}\t").as_bytes(), &entry.path, b"\0"].concat()
        };
        let records: Vec<u8> = entries.iter().flat_map(record).collect();
        let planned = || {
            self.git()
                .env("GIT_INDEX_FILE", self.index.with_extension("planned"))
        };
        planned().run(&["read-tree", &start])?;
        planned()
            .input(&records)
            .run(&["update-index", "-z", "--index-info"])?;
        self.git().run(&[
            "read-tree",
            "--reset",
            "-u",
            &planned().line(&["write-tree"])?,
        ])?;
        Ok(())
    }

    pub fn apply_reference(&self, task: &Task) -> Result<(), Stop> {
        let patch = self.store.origin.reference(task)?;
        let patch = patch.ok_or_else(|| {
            Stop::Broken("the task has no reference change, or one over 8 MiB".to_owned())
        })?;
        apply(
            plain_git(&self.store.repository.env, &self.root),
            &[],
            &patch,
        )
        .map_err(|stop| Stop::Broken(format!("the reference change does not apply: {stop}")))
    }

    pub fn files(&self) -> Result<Vec<String>, Stop> {
        let listing = self.git().run(&["ls-files", "-z"])?;
        Ok(String::from_utf8_lossy(&listing)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }
}
