//! Which dependencies the user's packages were installed for.
//!
//! Usually those of the user's files. Once a change to the dependencies has landed, that holds no longer, so the
//! earlier manifests are kept on record until the installed packages change.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use consort_toolchains::setup::{
    Install, Update, find_installs, is_dependency_file, is_tied_to_its_place, quote,
};
use consort_worktree::{Snapshot, Worktrees};
use serde::{Deserialize, Serialize};

use crate::{Error, Team, blocking};

#[derive(Serialize, Deserialize)]
struct Record {
    /// As it was when the packages were installed.
    install: Install,
    /// The packages as they were then.
    stamp: String,
}

/// What a snapshot needs beyond the user's packages.
#[derive(Default)]
pub(super) struct Needs {
    pub updates: Vec<Need>,
    /// All of its installs, if they were asked for.
    pub installs: Vec<Install>,
}

pub(super) struct Need {
    pub update: Update,
    /// To be run at the project's root. `None` if the packages are outside the project.
    pub commands: Option<Commands>,
    /// Whether the user's project would need it as well, with these files.
    pub is_users_too: bool,
}

pub(super) struct Commands {
    pub offline: String,
    pub online: String,
}

impl Team {
    fn records_file(&self) -> PathBuf {
        self.settings.trees.join("installs.json")
    }

    /// Whether even a copy of the user's own files may need an install.
    pub(super) fn may_need_install(&self, trees: &Worktrees) -> bool {
        self.records_file().exists() || needs_relinking(trees)
    }

    pub(super) async fn needs_of(
        &self,
        snapshot: &Snapshot,
        with_installs: bool,
    ) -> Result<Needs, Error> {
        let trees = self.require_trees().await?;
        let snapshot = snapshot.clone();
        let file = self.records_file();
        blocking(move || needs(&trees, &file, &snapshot, with_installs)).await
    }

    /// Puts the dependencies of `from` on record wherever `to` has others. Says whether there were any.
    pub(super) async fn record_installs(
        &self,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<bool, Error> {
        let trees = self.require_trees().await?;
        let from = from.clone();
        let to = to.clone();
        let file = self.records_file();
        blocking(move || record(&trees, &file, &from, &to)).await
    }
}

fn needs(
    trees: &Worktrees,
    file: &Path,
    snapshot: &Snapshot,
    with_installs: bool,
) -> Result<Needs, Error> {
    // The files are read before the records, because a landing is put on record before it is written.
    let users = trees.snapshot()?;
    let records = read_records(file, trees.top());
    let differs = trees.differ_in(&users, snapshot, is_dependency_file)?;
    if !differs && records.is_empty() && !with_installs && !needs_relinking(trees) {
        return Ok(Needs::default());
    }
    let installs = installs_in(trees, snapshot)?;
    let current = if differs {
        installs_in(trees, &users)?
    } else {
        installs.clone()
    };
    let mut updates = Vec::new();
    for install in &installs {
        let mut known = records.iter().map(|record| &record.install).chain(&current);
        let made_for = known.find(|old| old.is_same_place(install));
        let update = Update::between(made_for, install, trees.top());
        let is_users_too = update.is_some() && install.stamp(trees.top()).is_some();
        if let Some(update) = update.or_else(|| Update::relinking(install, trees.top())) {
            updates.push(Need {
                commands: commands(trees, &update),
                is_users_too,
                update,
            });
        }
    }
    Ok(Needs { updates, installs })
}

fn needs_relinking(trees: &Worktrees) -> bool {
    let mut folders = trees.prefix().ancestors();
    folders.any(|folder| is_tied_to_its_place(&trees.top().join(folder)))
}

fn commands(trees: &Worktrees, update: &Update) -> Option<Commands> {
    let command = |offline| {
        let command = update.command(trees.top(), offline)?;
        Some(in_folder(trees, update.install(), command))
    };
    Some(Commands {
        offline: command(true)?,
        online: command(false)?,
    })
}

/// An installer's command, for the project's root.
pub(super) fn in_folder(trees: &Worktrees, install: &Install, command: String) -> String {
    let folder = relative(trees.prefix(), &install.folder);
    if command.is_empty() || folder == Path::new(".") {
        return command;
    }
    format!("(cd {} && {command})", quote(&folder.to_string_lossy()))
}

/// The way from one folder to another. It starts with a dot, so that `cd` takes it for no option.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let mut way = PathBuf::from(".");
    way.extend(from.iter().skip(shared).map(|_| Component::ParentDir));
    way.extend(to.iter().skip(shared));
    way
}

fn record(trees: &Worktrees, file: &Path, from: &Snapshot, to: &Snapshot) -> Result<bool, Error> {
    if !trees.differ_in(from, to, is_dependency_file)? {
        return Ok(false);
    }
    let mut records = read_records(file, trees.top());
    let earlier = installs_in(trees, from)?;
    let mut has_changed = false;
    for install in installs_in(trees, to)? {
        let old = earlier.iter().find(|old| old.is_same_place(&install));
        let Some(stamp) = install.stamp(trees.top()) else {
            continue;
        };
        if Update::between(old, &install, trees.top()).is_none() {
            continue;
        }
        has_changed = true;
        if !records.iter().any(|it| it.install.is_same_place(&install)) {
            let install = old.cloned().unwrap_or(Install {
                files: Default::default(),
                ..install
            });
            records.push(Record { install, stamp });
        }
    }
    write_records(file, &records).map_err(|source| consort_worktree::Error::Io {
        path: file.to_owned(),
        source,
    })?;
    Ok(has_changed)
}

fn installs_in(trees: &Worktrees, snapshot: &Snapshot) -> Result<Vec<Install>, Error> {
    let files = trees.read_texts(snapshot, is_dependency_file)?;
    Ok(find_installs(&files, trees.top(), trees.prefix()))
}

/// The records that still hold, because the user has not installed since.
fn read_records(file: &Path, top: &Path) -> Vec<Record> {
    let bytes = fs::read(file).unwrap_or_default();
    let mut records: Vec<Record> = serde_json::from_slice(&bytes).unwrap_or_default();
    records.retain(|record| record.install.stamp(top).as_ref() == Some(&record.stamp));
    records
}

fn write_records(file: &Path, records: &[Record]) -> io::Result<()> {
    if records.is_empty() && !file.exists() {
        return Ok(());
    }
    let draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    fs::write(&draft, serde_json::to_vec(records)?)?;
    draft.persist(file)?;
    Ok(())
}
