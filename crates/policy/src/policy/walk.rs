//! The survey's walk through the project, one depth at a time.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::thread;

use consort_disk::{Rules, Walker};

use super::files::Files;
use super::survey::Survey;
use super::sweep;
use crate::paths;

/// With fewer folders to list, a thread costs more than it saves.
const FOLDERS_PER_THREAD: usize = 100;
/// How far a deny rule's glob is followed outside the project's walk.
const MAX_GLOB_ENTRIES: usize = 20_000;

/// What some folders of one depth hold.
#[derive(Default)]
struct Listed {
    survey: Survey,
    /// The folders to enter next, with the rules that they inherit.
    inner: Vec<(PathBuf, Rules)>,
    passed_over: Vec<PathBuf>,
}

/// Also gives the folders that it met.
pub fn walk(files: Files, above: &[PathBuf]) -> (Survey, Vec<PathBuf>) {
    let root = &files.settings.root;
    // Only git's rules count: a folder that is ignored just for agents must still be searched in full.
    let home = files.settings.home.as_ref();
    let mut rules = Rules::of_git(home.map(|home| home.join(".config/git/ignore")));
    rules.add_folders_above(root, consort_git::top_of(root).unwrap_or(root));

    let mut survey = Survey::default();
    let mut met = Vec::new();
    let mut passed_over = Vec::new();
    let mut waiting = vec![(root.clone(), rules)];
    while !waiting.is_empty() {
        let parts = list_in_parallel(files, &waiting);
        met.extend(waiting.drain(..).map(|(folder, _)| folder));
        for part in parts {
            survey.absorb(part.survey);
            waiting.extend(part.inner);
            passed_over.extend(part.passed_over);
        }
    }
    passed_over.sort();
    met.extend_from_slice(&passed_over);
    survey.absorb(sweep::beyond_the_walk(files, passed_over, above));
    survey.denied.extend(denied_elsewhere(files));
    (survey.sorted(), met)
}

fn walker(root: &Path) -> Walker<'_> {
    Walker::new(root, consort_git::top_of, &|_| false)
}

fn list_in_parallel(files: Files, folders: &[(PathBuf, Rules)]) -> Vec<Listed> {
    if folders.len() <= FOLDERS_PER_THREAD {
        return vec![list(files, folders)];
    }
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let share = folders.len().div_ceil(threads).max(FOLDERS_PER_THREAD);
    thread::scope(|scope| {
        let running: Vec<_> = folders
            .chunks(share)
            .map(|part| scope.spawn(move || list(files, part)))
            .collect();
        running
            .into_iter()
            .map(|thread| thread.join().expect("listing does not panic"))
            .collect()
    })
}

fn list(files: Files, folders: &[(PathBuf, Rules)]) -> Listed {
    let walker = walker(&files.settings.root);
    let mut listed = Listed::default();
    for (folder, inherited) in folders {
        let Ok(found) = walker.list(folder, inherited, usize::MAX) else {
            continue;
        };
        for (entries, is_ignored) in [(found.entries, false), (found.ignored, true)] {
            for entry in entries {
                if entry.kind.is_dir() {
                    let path = entry.path.clone();
                    let is_private = files.settings.private.contains(&path);
                    if is_ignored || is_private || path.ends_with("node_modules") {
                        listed.passed_over.push(path);
                    } else {
                        listed.inner.push((path, found.rules.clone()));
                    }
                }
                listed
                    .survey
                    .inspect(entry.path, entry.kind.is_symlink(), files);
            }
        }
    }
    listed
}

/// Deny rules also reach into ignored folders and out of the project.
fn denied_elsewhere(files: Files) -> Vec<PathBuf> {
    let mut denied = Vec::new();
    for matcher in files.deny_rules().iter().map(|rule| &rule.matcher) {
        for base in &matcher.bases {
            if !matcher.has_glob() {
                denied.push(paths::real(base));
            } else if *base != files.settings.root {
                let below = everything_at(base).into_iter();
                denied.extend(below.filter(|path| matcher.covers(path)));
            }
        }
    }
    denied
}

/// `base` and what lies below it, `.git` included, up to the limit.
fn everything_at(base: &Path) -> Vec<PathBuf> {
    let mut walker = walker(base);
    walker.obey_ignore_files = false;
    let mut found = Vec::new();
    if base.exists() {
        found.push(base.to_owned());
    }
    let mut waiting = found.clone();
    while found.len() < MAX_GLOB_ENTRIES
        && let Some(folder) = waiting.pop()
    {
        let room = MAX_GLOB_ENTRIES - found.len();
        let Ok(listing) = walker.list(&folder, &Rules::default(), room) else {
            continue;
        };
        // `.git` goes in first, and so is entered last.
        for entry in listing.ignored.into_iter().chain(listing.entries) {
            if entry.kind.is_dir() {
                waiting.push(entry.path.clone());
            }
            found.push(entry.path);
        }
    }
    found
}
