//! Reads committed content. These commands touch neither the index nor the work tree, so no filter or hook applies.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use crate::Settings;
use crate::db::Db;
use crate::error::{At, Result};
use crate::objects::Content;
use crate::state::{Id, bytes_of};

/// The top folder of the repository that holds `root`.
pub(crate) fn top_of(root: &Path) -> Option<&Path> {
    root.ancestors().find(|folder| folder.join(".git").exists())
}

/// `None` where there is no repository or no git; everything is then copied.
fn start(settings: &Settings, args: &[&str]) -> Option<Child> {
    top_of(&settings.root)?;
    consort_common::git::command(&settings.env)
        .env("GIT_OPTIONAL_LOCKS", "0")
        .arg("--no-replace-objects")
        .args(args)
        .current_dir(&settings.root)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()
}

/// The id of the commit that `name` refers to, if it exists.
pub(crate) fn commit(settings: &Settings, name: &str) -> Option<String> {
    let child = start(
        settings,
        &[
            "rev-parse",
            "--quiet",
            "--verify",
            &format!("{name}^{{commit}}"),
        ],
    )?;
    let output = child
        .wait_with_output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The files of a commit that lie in the project, kept as sorted 64-bit digests to save memory.
#[derive(Default)]
pub(crate) struct Committed {
    digests: Vec<u64>,
    pub files: u64,
}

impl Committed {
    pub fn list(settings: &Settings, commit: &str) -> Self {
        let mut listed = Self::default();
        let Some(mut child) = start(settings, &["ls-tree", "-r", "-t", "-z", commit]) else {
            return listed;
        };
        let records = child
            .stdout
            .take()
            .into_iter()
            .flat_map(|output| BufReader::new(output).split(0));
        // Each record is "<mode> <type> <id>\t<path>".
        for record in records.map_while(std::result::Result::ok) {
            let Some(tab) = record.iter().position(|&byte| byte == b'\t') else {
                continue;
            };
            let path = &record[tab + 1..];
            listed.digests.push(digest(path, b""));
            if let Some(id) = record[..tab]
                .strip_prefix(b"100644 blob ")
                .or(record[..tab].strip_prefix(b"100755 blob "))
            {
                listed.digests.push(digest(path, id));
                listed.files += 1;
            }
        }
        let _ = child.wait();
        listed.digests.sort_unstable();
        listed
    }

    pub fn has_path(&self, relative: &Path) -> bool {
        self.digests
            .binary_search(&digest(bytes_of(relative), b""))
            .is_ok()
    }

    pub fn has_content(&self, relative: &Path, id: Id) -> bool {
        self.digests
            .binary_search(&digest(bytes_of(relative), id.hex().as_bytes()))
            .is_ok()
    }
}

fn digest(path: &[u8], id: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, id).hash(&mut hasher);
    hasher.finish()
}

/// Copies into the store those of `ids` that it lacks and git has. What git lacks too is reported when it is needed.
pub(crate) fn fetch(settings: &Settings, db: &Db, ids: impl Iterator<Item = Id>) -> Result<()> {
    let mut request = String::new();
    for id in ids {
        if !db.has(id)? {
            request.extend([&id.hex(), "\n"]);
        }
    }
    if request.is_empty() {
        return Ok(());
    }
    let Some(mut child) = start(settings, &["cat-file", "--batch=%(objectsize)", "--buffer"])
    else {
        return Ok(());
    };
    let (input, output) = (child.stdin.take(), child.stdout.take());
    let saved = std::thread::scope(|scope| {
        scope.spawn(move || input.map(|mut input| input.write_all(request.as_bytes())));
        output.map_or(Ok(()), |output| save_batch(db, BufReader::new(output)))
    });
    let _ = child.wait();
    saved
}

fn save_batch(db: &Db, mut output: impl BufRead) -> Result<()> {
    let source = PathBuf::from("git cat-file");
    let mut line = String::new();
    while output.read_line(&mut line).at(&source)? > 0 {
        // Other lines are the blank one after each object, and "<id> missing".
        if let Ok(size) = line.trim_end().parse() {
            db.save(Content::read(&mut output, size, &db.dir).at(&source)?)?;
        }
        line.clear();
    }
    Ok(())
}
