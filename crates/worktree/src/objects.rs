//! Reading and writing git's objects, with no index and no working tree.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::disk::{fields, path_from};
use crate::error::Result;
use crate::git::{self, split_entry};
use crate::repo::Repo;

/// The modes of a git tree's entries.
pub(crate) mod mode {
    pub const FILE: &str = "100644";
    pub const EXECUTABLE: &str = "100755";
    pub const SYMLINK: &str = "120000";
    pub const SUBMODULE: &str = "160000";
    pub const FOLDER: &str = "040000";
    /// What a diff gives for the side that lacks the path.
    pub const ABSENT: &str = "000000";
}

/// What a git tree holds under one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub mode: String,
    pub id: String,
}

impl Entry {
    pub fn parse(mode: &str, id: &str) -> Option<Self> {
        if mode == mode::ABSENT {
            return None;
        }
        Some(Self {
            mode: mode.to_owned(),
            id: id.to_owned(),
        })
    }

    pub fn is_regular_file(&self) -> bool {
        self.mode == mode::FILE || self.mode == mode::EXECUTABLE
    }
}

/// A path at which two trees differ. A side that lacks the path has `None`.
pub(crate) struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// New entries for some paths of a tree. `None` removes the file.
pub(crate) type TreeEdits = BTreeMap<PathBuf, Option<Entry>>;

type Folder = BTreeMap<OsString, Entry>;

impl Repo {
    pub fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let mut arguments = vec!["commit-tree", tree];
        if let Some(parent) = parent {
            arguments.extend(["-p", parent]);
        }
        let message = format!("{}\n", message.replace('\0', ""));
        self.plumbing().input(message.as_bytes()).line(&arguments)
    }

    /// The object that each revision names in the user's repository.
    pub fn resolve<const N: usize>(&self, revisions: [&str; N]) -> Result<[Option<String>; N]> {
        let input = revisions.join("\n") + "\n";
        let output = self
            .user_git()
            .input(input.as_bytes())
            .line(&["cat-file", "--batch-check=%(objectname)"])?;
        let mut lines = output.lines();
        // Git answers `NAME missing` for a revision that names nothing.
        Ok(std::array::from_fn(|_| {
            lines
                .next()
                .filter(|line| !line.contains(' '))
                .map(String::from)
        }))
    }

    pub fn differences(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        self.differences_with(&[], from, to)
    }

    /// As [`differences`](Self::differences), with options of `git diff-tree` that leave one path in each record.
    pub fn differences_with(
        &self,
        options: &[&str],
        from: &str,
        to: &str,
    ) -> Result<Vec<Difference>> {
        let arguments = [&["diff-tree", "-r", "-z"], options, &[from, to]].concat();
        let listing = self.plumbing().run(&arguments)?;
        let listing: Vec<_> = fields(&listing).collect();
        parse_differences(&listing)
    }

    /// How each of two commits differs from `base`. One call of git finds both, since a merge is mostly such calls.
    pub fn differences_of_both(
        &self,
        base: &str,
        one: &str,
        other: &str,
    ) -> Result<[Vec<Difference>; 2]> {
        // Git takes the second commit on a line for the parent, and prints the first before its differences.
        let input = format!("{one} {base}\n{other} {base}\n");
        let arguments = ["diff-tree", "-r", "-z", "--always", "--stdin"];
        let listing = self.plumbing().input(input.as_bytes()).run(&arguments)?;
        let listing: Vec<_> = fields(&listing).skip(1).collect();
        let records = listing
            .iter()
            .step_by(2)
            .take_while(|field| field.starts_with(b":"));
        let Some((first, [_commit, second @ ..])) = listing.split_at_checked(2 * records.count())
        else {
            return Err(git::failure(
                &arguments,
                format!("{one} or {other} is missing"),
            ));
        };
        Ok([parse_differences(first)?, parse_differences(second)?])
    }

    /// The paths at which two trees differ.
    pub fn differing_paths(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        let differences = self.differences(from, to)?;
        Ok(differences.into_iter().map(|it| it.path).collect())
    }

    /// The new path of each file that was renamed between two trees, by its old one.
    pub fn renames(&self, from: &str, to: &str) -> Result<BTreeMap<PathBuf, PathBuf>> {
        // These are the options of git's own merge. Empty files are all alike, so none counts as renamed.
        let options = ["-M", "-l7000", "--no-rename-empty", "--diff-filter=R"];
        let arguments = [&["diff-tree", "-r", "-z"][..], &options, &[from, to]].concat();
        let listing = self.plumbing().run(&arguments)?;
        let listing: Vec<_> = fields(&listing).collect();
        let mut renames = BTreeMap::new();
        for [_header, old, new] in listing.as_chunks().0 {
            renames.insert(path_from(old), path_from(new));
        }
        Ok(renames)
    }

    /// The files of a tree, at any depth, whose paths `wanted` picks.
    pub fn entries(
        &self,
        tree: &str,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Entry)>> {
        let listing = self.plumbing().run(&["ls-tree", "-r", "-z", tree])?;
        Ok(parse_listing(&listing, wanted))
    }

    /// The contents of blobs, in order.
    pub fn blobs(&self, ids: &[&str]) -> Result<Vec<Vec<u8>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let input = ids.join("\n") + "\n";
        let arguments = ["cat-file", "--batch=%(objectsize)"];
        let output = self.plumbing().input(input.as_bytes()).run(&arguments)?;
        let mut blobs = Vec::new();
        let mut rest = output.as_slice();
        for id in ids {
            let Some((blob, after)) = split_blob(rest) else {
                return Err(git::failure(&arguments, format!("{id} is missing")));
            };
            blobs.push(blob.to_vec());
            rest = after;
        }
        Ok(blobs)
    }

    /// Stores a blob, and returns its id.
    pub fn write_blob(&self, content: &[u8]) -> Result<String> {
        let git = self.plumbing().input(content);
        git.line(&["hash-object", "-w", "--stdin"])
    }

    /// Stores `tree` with some files set or removed, and returns its id. A file takes the place of a folder at its path,
    /// and the other way round.
    ///
    /// Only the folders above those files are read and written, so the cost does not grow with the project as that of
    /// an index would.
    pub fn edit_tree(&self, tree: &str, edits: &TreeEdits) -> Result<String> {
        if edits.is_empty() {
            return Ok(tree.to_owned());
        }
        let mut folders = self.folders_above(tree, edits)?;
        for (path, entry) in edits {
            set_entry(&mut folders, path, entry.clone());
        }

        // A folder holds the ids of those inside it, which sort after it. We work those ids out ourselves, so that one
        // call of git can store all the folders.
        let mut listings = Vec::new();
        let mut ids = Vec::new();
        while let Some((path, folder)) = folders.pop_last() {
            let is_top = folders.is_empty();
            if folder.is_empty() && !is_top {
                let is_now_a_file = matches!(edits.get(&path), Some(Some(_)));
                if !is_now_a_file {
                    set_entry(&mut folders, &path, None);
                }
                continue;
            }
            write_listing(&folder, &mut listings);
            let id = tree_id(&folder, tree.len());
            if !is_top {
                set_entry(&mut folders, &path, Entry::parse(mode::FOLDER, &id));
            }
            ids.push(id);
        }
        // A partial clone may lack the blobs of files that nobody has touched.
        let arguments = ["mktree", "-z", "--batch", "--missing"];
        let stored = self.plumbing().input(&listings).line(&arguments)?;
        if !stored.lines().eq(&ids) {
            return Err(git::failure(
                &arguments,
                "it gave a tree an unexpected id".to_owned(),
            ));
        }
        Ok(ids.pop().unwrap_or_default())
    }

    /// The entries of each folder above an edited path. One that `tree` lacks is empty.
    fn folders_above(&self, tree: &str, edits: &TreeEdits) -> Result<BTreeMap<PathBuf, Folder>> {
        let mut folders = BTreeMap::new();
        for path in edits.keys() {
            for folder in path.ancestors().skip(1) {
                folders.insert(folder.to_owned(), Folder::new());
            }
        }

        // Git lists the entries of each `FOLDER/`. Names that cannot be arguments are found by listing everything.
        let mut arguments = vec!["ls-tree", "-t", "-z", tree];
        let names = folder_arguments(&folders);
        match &names {
            Some(names) => arguments.extend(names.iter().map(String::as_str)),
            None => arguments.insert(1, "-r"),
        }
        let git = self.plumbing().env("GIT_LITERAL_PATHSPECS", "1");
        let listing = git.run(&arguments)?;
        let is_wanted = |path: &Path| path.parent().is_some_and(|it| folders.contains_key(it));
        for (path, entry) in parse_listing(&listing, is_wanted) {
            set_entry(&mut folders, &path, Some(entry));
        }
        Ok(folders)
    }
}

/// Adds a folder to the input of `git mktree -z --batch`.
fn write_listing(folder: &Folder, input: &mut Vec<u8>) {
    for (name, Entry { mode, id }) in folder {
        let kind = match mode.as_str() {
            mode::FOLDER => "tree",
            mode::SUBMODULE => "commit",
            _ => "blob",
        };
        input.extend(format!("{mode} {kind} {id}\t").bytes());
        input.extend(name.as_bytes());
        input.push(0);
    }
    input.push(0);
}

/// The id that git gives a folder's tree. The length of the repository's ids tells which hash it uses.
fn tree_id(folder: &Folder, id_length: usize) -> String {
    const SHA1_ID_LENGTH: usize = 40;

    let mut entries: Vec<_> = folder.iter().collect();
    // Git sorts a folder as if its name ended in a slash.
    entries.sort_by_cached_key(|(name, entry)| {
        let slash = if entry.mode == mode::FOLDER { "/" } else { "" };
        [name.as_bytes(), slash.as_bytes()].concat()
    });
    let mut body = Vec::new();
    for (name, Entry { mode, id }) in entries {
        body.extend(format!("{} ", mode.trim_start_matches('0')).bytes());
        body.extend(name.as_bytes());
        body.push(0);
        for at in (0..id.len()).step_by(2) {
            body.push(u8::from_str_radix(&id[at..at + 2], 16).unwrap_or_default());
        }
    }
    let object = [format!("tree {}\0", body.len()).into_bytes(), body].concat();
    let digest = if id_length == SHA1_ID_LENGTH {
        Sha1::digest(&object).to_vec()
    } else {
        Sha256::digest(&object).to_vec()
    };
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads the fields of `git diff-tree -z`: a header and a path for each difference.
fn parse_differences(listing: &[&[u8]]) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    for [header, path] in listing.as_chunks().0 {
        let header = String::from_utf8_lossy(header);
        let words: Vec<_> = header.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _status] = words[..] else {
            return Err(git::failure(
                &["diff-tree"],
                format!("it printed `{header}`"),
            ));
        };
        differences.push(Difference {
            path: path_from(path),
            old: Entry::parse(old_mode, old_id),
            new: Entry::parse(new_mode, new_id),
        });
    }
    Ok(differences)
}

/// The arguments that make `git ls-tree` list these folders, unless they are too many or not all text.
fn folder_arguments(folders: &BTreeMap<PathBuf, Folder>) -> Option<Vec<String>> {
    const MAX_FOLDERS: usize = 100;

    if folders.len() > MAX_FOLDERS {
        return None;
    }
    let mut arguments = vec!["--".to_owned()];
    for folder in folders.keys() {
        arguments.push(format!("./{}/", folder.to_str()?));
    }
    Some(arguments)
}

fn set_entry(folders: &mut BTreeMap<PathBuf, Folder>, path: &Path, entry: Option<Entry>) {
    let parent = path.parent().unwrap_or(Path::new(""));
    let name = path.file_name().unwrap_or_default();
    let folder = folders.entry(parent.to_owned()).or_default();
    match entry {
        Some(entry) => folder.insert(name.to_owned(), entry),
        None => folder.remove(name),
    };
}

/// Reads the output of `git ls-tree -z`.
fn parse_listing(listing: &[u8], wanted: impl Fn(&Path) -> bool) -> Vec<(PathBuf, Entry)> {
    let mut entries = Vec::new();
    for (words, path) in fields(listing).filter_map(split_entry) {
        if let [mode, _kind, id] = words[..]
            && wanted(path)
            && let Some(entry) = Entry::parse(mode, id)
        {
            entries.push((path.to_owned(), entry));
        }
    }
    entries
}

/// Splits `SIZE\nCONTENT\n` off the output of `git cat-file --batch`.
fn split_blob(output: &[u8]) -> Option<(&[u8], &[u8])> {
    let line_end = output.iter().position(|&byte| byte == b'\n')?;
    let size = str::from_utf8(&output[..line_end]).ok()?.parse().ok()?;
    let (blob, rest) = output[line_end + 1..].split_at_checked(size)?;
    Some((blob, rest.get(1..)?))
}
