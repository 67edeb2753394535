//! Folder listings under ignore rules, and the walks built on them.
//!
//! `ignore`'s own walkers probe every folder for every kind of ignore file, cannot go breadth first, and in parallel
//! are unordered and sleep when idle. Only its pattern matching is used.

use std::{
    fs::{self, FileType},
    io,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use bstr::ByteSlice;
use consort_common::lock;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{Project, read::load, text::without_bom};

/// Says which files and folders, by real path, must stay out of a result.
pub type Hidden<'a> = &'a (dyn Fn(&Path) -> bool + Sync);
/// Polled during long work; `true` stops it.
pub type Cancelled<'a> = &'a (dyn Fn() -> bool + Sync);

/// Later files override earlier ones.
const IGNORE_FILES: [&str; 6] = [
    ".git/info/exclude",
    ".gitignore",
    ".ignore",
    ".manicodeignore",
    ".codebuffignore",
    ".consortignore",
];
const MAX_IGNORE_FILE_BYTES: u64 = 4 << 20;
const FILES_BEFORE_THREADS: usize = 256;
const FILES_PER_BATCH: usize = 32;
const MAX_THREADS: usize = 8;

/// The ignore rules in force in a folder, outermost first.
#[derive(Clone, Default)]
pub(crate) struct Rules(Vec<Arc<Gitignore>>);

impl Rules {
    pub fn ignore(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_dir));
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }

    pub fn add_folder(&mut self, folder: &Path) {
        let mut builder = GitignoreBuilder::new(folder);
        for name in IGNORE_FILES {
            let Ok(Some(bytes)) = load(&folder.join(name), name, MAX_IGNORE_FILE_BYTES) else {
                continue;
            };
            for line in without_bom(&bytes.to_str_lossy()).lines() {
                // As in git, a malformed pattern matches nothing.
                _ = builder.add_line(None, line);
            }
        }
        self.0.extend(
            builder
                .build()
                .ok()
                .filter(|rules| !rules.is_empty())
                .map(Arc::new),
        );
    }
}

pub(crate) struct Entry {
    pub path: PathBuf,
    pub kind: FileType,
}

pub(crate) struct Folder {
    /// Sorted by name.
    pub entries: Vec<Entry>,
    pub rules: Rules,
    /// Entries read, ignored ones included. It equals the limit when the listing was cut short.
    pub effort: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Walker<'a> {
    root: &'a Path,
    hidden: Hidden<'a>,
    pub obey_ignore_files: bool,
    /// Leaves out an entry, given whether it is a folder.
    pub skip: &'a (dyn Fn(&Path, bool) -> bool + Sync),
}

impl<'a> Walker<'a> {
    pub fn new(project: &'a Project, hidden: Hidden<'a>) -> Self {
        Self {
            root: project.root(),
            hidden,
            obey_ignore_files: true,
            skip: &|_, _| false,
        }
    }

    /// The rules that `start` inherits from its repository or, outside one, from the project.
    pub fn rules_above(&self, start: &Path) -> Rules {
        let mut rules = Rules::default();
        let inner = if start.starts_with(self.root) {
            self.root
        } else {
            start
        };
        let top = inner
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .unwrap_or(inner);
        let chain: Vec<_> = start
            .ancestors()
            .take_while(|folder| folder.starts_with(top))
            .collect();
        for pair in chain.windows(2).rev().filter(|_| self.obey_ignore_files) {
            rules.add_folder(pair[1]);
            // Whoever names an ignored folder wants to see inside it.
            if rules.ignore(pair[0], true) {
                rules = Rules::default();
            }
        }
        rules
    }

    pub fn list(&self, folder: &Path, inherited: &Rules, limit: usize) -> io::Result<Folder> {
        let mut entries = Vec::new();
        let (mut effort, mut has_rules) = (0, false);
        for entry in fs::read_dir(folder)?.take(limit).flatten() {
            effort += 1;
            let path = entry.path();
            let name = path.as_os_str().as_encoded_bytes();
            let is_git = name.ends_with(b"/.git");
            has_rules |= is_git || name.ends_with(b"ignore");
            if let (false, Ok(kind)) = (is_git, entry.file_type()) {
                entries.push(Entry { path, kind });
            }
        }
        let mut rules = inherited.clone();
        if self.obey_ignore_files && (has_rules || effort == limit) {
            rules.add_folder(folder);
        }
        entries.retain(|Entry { path, kind }| {
            !(rules.ignore(path, kind.is_dir())
                || (self.skip)(path, kind.is_dir())
                || (self.hidden)(path))
        });
        entries.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        Ok(Folder {
            entries,
            rules,
            effort,
        })
    }

    /// `start` and all below it, depth first in name order, reading at most `limit` entries of any folder.
    pub fn descend(
        self,
        start: &Path,
        limit: usize,
    ) -> impl Iterator<Item = Entry> + Send + use<'a> {
        let first = start
            .symlink_metadata()
            .ok()
            .filter(|_| !(self.hidden)(start));
        let first = first.map(|found| {
            (
                Entry {
                    path: start.into(),
                    kind: found.file_type(),
                },
                self.rules_above(start),
            )
        });
        let mut pending: Vec<_> = first.into_iter().collect();
        std::iter::from_fn(move || {
            let (entry, rules) = pending.pop()?;
            if entry.kind.is_dir()
                && let Ok(Folder { entries, rules, .. }) = self.list(&entry.path, &rules, limit)
            {
                for child in entries.into_iter().rev() {
                    let rules = if child.kind.is_dir() {
                        rules.clone()
                    } else {
                        Rules::default()
                    };
                    pending.push((child, rules));
                }
            }
            Some(entry)
        })
    }

    /// The regular files at or below `starts`, each once.
    pub fn files(self, starts: &[PathBuf]) -> impl Iterator<Item = PathBuf> + Send + use<'a> {
        let mut starts = starts.to_vec();
        starts.sort();
        starts.dedup();
        // A start inside another is walked on its own, because the outer walk may ignore it.
        let mut seen = (starts.len() > 1).then(std::collections::HashSet::new);
        let entries = starts
            .into_iter()
            .flat_map(move |start| self.descend(&start, usize::MAX));
        let files = entries
            .filter(|entry| entry.kind.is_file())
            .map(|entry| entry.path);
        files.filter(move |path| seen.as_mut().is_none_or(|seen| seen.insert(path.clone())))
    }
}

/// Visits files, on several threads once they prove to be many, and returns the findings in the files' order.
///
/// After a visitor breaks, the findings are still complete for every file up to some point at or past that file.
pub fn scan<F, T: Send, V: FnMut(F, &mut Vec<T>) -> ControlFlow<()>>(
    mut files: impl Iterator<Item = F> + Send,
    new_visitor: impl Fn() -> V + Sync,
) -> Vec<T> {
    let mut findings = Vec::new();
    let mut visit = new_visitor();
    for _ in 0..FILES_BEFORE_THREADS {
        if files
            .next()
            .is_none_or(|path| visit(path, &mut findings).is_break())
        {
            return findings;
        }
    }
    let queue = Mutex::new((0, files));
    let stop = AtomicBool::new(false);
    let work = |mut visit: V| {
        let mut done = Vec::new();
        while !stop.load(Ordering::Relaxed) {
            let (number, batch): (usize, Vec<_>) = {
                let mut queue = lock(&queue);
                queue.0 += 1;
                (queue.0, queue.1.by_ref().take(FILES_PER_BATCH).collect())
            };
            let (mut found, mut finished) = (Vec::new(), batch.is_empty());
            for path in batch {
                finished |= visit(path, &mut found).is_break();
            }
            stop.fetch_or(finished, Ordering::Relaxed);
            done.push((number, found));
        }
        done
    };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS);
    let mut batches = thread::scope(|scope| {
        let start = |_| {
            thread::Builder::new()
                .spawn_scoped(scope, || work(new_visitor()))
                .ok()
        };
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        let mut batches = work(visit);
        for other in others {
            batches.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        batches
    });
    batches.sort_unstable_by_key(|(number, _)| *number);
    findings.extend(batches.into_iter().flat_map(|(_, found)| found));
    findings
}
