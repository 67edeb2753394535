//! Changes to files in a form that can travel, between a project and a [`Mirror`](crate::Mirror) of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::disk::{self, bytes_of, fields, nul_separated};
use crate::error::{At, Error, Result};
use crate::git::{Git, index_entry, split_entry};
use crate::objects::{Entry, TreeEdits, mode};
use crate::repo::Repo;
use crate::worktrees::Worktrees;

/// Some paths with their new state, and the git objects for them. It holds no commit, and so no history.
#[derive(Clone, Debug, Default)]
pub struct Parcel {
    /// The files to write or remove, as records of `git update-index -z --index-info`.
    pub changed: Vec<u8>,
    /// The same for changes that came from the receiver, who need only note that both sides have them.
    pub confirmed: Vec<u8>,
    /// A pack with the contents of the changed files.
    pub pack: Vec<u8>,
}

impl Parcel {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.confirmed.is_empty()
    }
}

/// What became of a mirror's parcel. Paths start at the top of the repository.
#[derive(Debug, Default)]
pub struct Received {
    written: TreeEdits,
    /// The changes that were left out.
    pub refused: Vec<PathBuf>,
}

impl Received {
    /// The files that were written or removed.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.written.keys()
    }
}

impl Worktrees {
    /// How the repository names its objects: `sha1` or `sha256`.
    pub fn object_format(&self) -> &'static str {
        self.repo.object_format()
    }

    /// What takes a mirror from the git tree `from` to `to`, without the paths that `withholds` picks.
    ///
    /// A file that was `received` from that mirror is not sent back, and any other as a difference from its old content.
    pub fn parcel(
        &self,
        from: Option<&str>,
        to: &str,
        received: &Received,
        withholds: &dyn Fn(&Path) -> bool,
    ) -> Result<Parcel> {
        let mut changed = TreeEdits::new();
        match from {
            Some(from) => {
                for difference in self.repo.differences(from, to)? {
                    changed.insert(difference.path, difference.new);
                }
            }
            None => {
                for (path, entry) in self.repo.entries(to, |_| true)? {
                    changed.insert(path, Some(entry));
                }
            }
        }
        changed.retain(|path, entry| is_allowed(path, entry.as_ref()) && !withholds(path));
        let is_echo =
            |path: &PathBuf, entry: &mut Option<Entry>| received.written.get(path) == Some(entry);
        let confirmed: TreeEdits = changed.extract_if(.., is_echo).collect();
        Ok(Parcel {
            pack: pack(&self.repo, &changed, from)?,
            changed: encode(&self.repo, &changed),
            confirmed: encode(&self.repo, &confirmed),
        })
    }

    /// Writes a mirror's changes into the folder `top`, but for those that `refuses` picks.
    ///
    /// The mirror is not trusted: nothing is written outside `top`, through a link or into git's own files, and its
    /// objects stay out of the repository.
    pub fn receive(
        &self,
        parcel: &Parcel,
        top: &Path,
        refuses: &dyn Fn(&Path) -> bool,
    ) -> Result<Received> {
        let mut written = decode(&parcel.changed)?;
        let is_refused = |path: &PathBuf, entry: &mut Option<Entry>| {
            !is_allowed(path, entry.as_ref()) || refuses(path)
        };
        let refused = written.extract_if(.., is_refused);
        let refused = refused.map(|(path, _)| path).collect();

        let repo = &self.repo;
        let quarantine = tempfile::tempdir_in(&repo.dir).at(&repo.dir)?;
        fs::create_dir_all(top).at(top)?;
        let git = || {
            repo.own_git(&repo.dir.join("plumbing"), top)
                .env("GIT_OBJECT_DIRECTORY", quarantine.path())
                .env("GIT_INDEX_FILE", quarantine.path().join("index"))
        };
        write(repo, &git, top, &written, &parcel.pack)?;
        Ok(Received { written, refused })
    }
}

/// Whether this is a file or a link, inside the folder and outside git's own files.
fn is_allowed(path: &Path, entry: Option<&Entry>) -> bool {
    let is_plain =
        |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    let is_file = entry.is_none_or(|it| it.is_regular_file() || it.mode == mode::SYMLINK);
    is_file && path.file_name().is_some() && path.components().all(is_plain)
}

pub(crate) fn encode(repo: &Repo, edits: &TreeEdits) -> Vec<u8> {
    let is_sha256 = repo.object_format() == "sha256";
    let null_id = "0".repeat(if is_sha256 { 64 } else { 40 });
    let mut records = Vec::new();
    // Removals go first, since a file may take the place of a folder.
    for (path, _) in edits.iter().filter(|(_, entry)| entry.is_none()) {
        records.extend(index_entry(mode::ABSENT, &null_id, path));
    }
    for (path, entry) in edits {
        if let Some(entry) = entry {
            records.extend(index_entry(&entry.mode, &entry.id, path));
        }
    }
    records
}

/// It also reads the output of `git ls-files -z --stage`.
pub(crate) fn decode(records: &[u8]) -> Result<TreeEdits> {
    let mut edits = TreeEdits::new();
    for record in fields(records) {
        let (words, path) = split_entry(record).ok_or(Error::DamagedParcel)?;
        let [mode, id, ..] = words[..] else {
            return Err(Error::DamagedParcel);
        };
        edits.insert(path.to_owned(), Entry::parse(mode, id));
    }
    Ok(edits)
}

/// The contents of these files. The receiver must have the git tree `base`'s files of the same names.
pub(crate) fn pack(repo: &Repo, edits: &TreeEdits, base: Option<&str>) -> Result<Vec<u8>> {
    let mut wanted = Vec::new();
    for (path, entry) in edits {
        let Some(entry) = entry else { continue };
        wanted.extend(entry.id.bytes());
        // The name only helps git to find the old content, and it reads lines of limited length.
        let name = bytes_of(path);
        if !name.contains(&b'\n') && name.len() < 1000 {
            wanted.push(b' ');
            wanted.extend(name);
        }
        wanted.push(b'\n');
    }
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut input = base.map_or_else(Vec::new, |base| format!("-{base}\n").into_bytes());
    input.extend(wanted);
    let arguments = ["pack-objects", "--stdout", "--quiet", "--delta-base-offset"];
    repo.plumbing().input(&input).run(&arguments)
}

/// Stores the pack, and makes these edits in the folder `top` and in the index that `git` uses.
pub(crate) fn write<'a>(
    repo: &Repo,
    git: &dyn Fn() -> Git<'a>,
    top: &Path,
    edits: &TreeEdits,
    pack: &[u8],
) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    if !pack.is_empty() {
        let storing = ["index-pack", "--stdin", "--fix-thin"];
        git().input(pack).run(&storing)?;
    }
    let mut files = BTreeSet::new();
    for (path, entry) in edits {
        if entry.is_some() {
            files.insert(path);
        } else if is_file(top, path) {
            disk::remove(&top.join(path))?;
            disk::prune_parents(top, path);
        }
    }
    let records = encode(repo, edits);
    git().input(&records).run(&UPDATE_INDEX)?;
    if !files.is_empty() {
        let writing = ["checkout-index", "-fu", "-z", "--stdin"];
        git().input(&nul_separated(files)).run(&writing)?;
    }
    Ok(())
}

pub(crate) const UPDATE_INDEX: [&str; 4] = ["update-index", "--replace", "-z", "--index-info"];

/// Whether `top` holds a file or a link at `path`, with no link on the way there.
pub(crate) fn is_file(top: &Path, path: &Path) -> bool {
    let found = top.join(path).symlink_metadata();
    found.is_ok_and(|it| it.is_file() || it.is_symlink()) && !disk::is_behind_link(top, path)
}
