//! Whether what a set-up command has made still holds for other files.
//!
//! The command's text cannot say that: `npm ci` may build the project. So the mirror watches what the command reads, and
//! keeps its results for files that differ in nothing of that. Where it could not watch, any difference counts.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use consort_common::LogError;
use consort_toolchains::setup::is_dependency_file;

use super::Mirror;
use super::ignored::IgnoredFiles;
use super::watch::{Seen, Watch};
use crate::disk::{self, name_of};
use crate::error::Result;
use crate::objects::Difference;

/// Whoever opens one of these can get at every file through git.
const GITS_FILES: [&str; 2] = [".git/index", ".git/refs/heads/work"];
/// The command opens this first. That shows that its reads are reported, and sets them apart from its sandbox's.
const MARK: &str = ".git/setup-begins";

#[derive(Default)]
pub(super) struct Setup {
    /// The ignored files that the folder came with, once it has had an owner.
    original: Option<IgnoredFiles>,
    /// Those that a new owner is to find.
    expected: IgnoredFiles,
    /// The files for which the results were made. `None` if there are none that can be trusted.
    made_for: Option<Files>,
    running: Option<Run>,
    has_run: bool,
    /// Those of every run, since a tool with a cache reads less the second time.
    inputs: Inputs,
}

/// A git tree, and its folders.
struct Files {
    tree: String,
    folders: BTreeSet<PathBuf>,
}

struct Run {
    files: Files,
    tracked: HashSet<PathBuf>,
    watch: Option<Watch>,
    is_clean: bool,
}

#[derive(Default)]
struct Inputs {
    is_everything: bool,
    seen: Seen,
    /// The command, and the shell scripts that it has read.
    scripts: BTreeSet<String>,
    /// Whether it has read more than manifests, lockfiles and shell scripts.
    has_read_code: bool,
}

impl Mirror {
    /// Takes away what the last owner has added to the ignored files. If it has changed others, set-up is due again.
    ///
    /// With `keeps_builds`, they all stay unless there has been a set-up.
    pub fn hand_over(&mut self, keeps_builds: bool) -> Result<()> {
        let is_first = self.setup.original.is_none();
        if !is_first && keeps_builds && !self.setup.has_run {
            return Ok(());
        }
        let now = self.ignored_files()?;
        if is_first {
            self.setup.original = Some(now.clone());
            self.setup.expected = now;
            return Ok(());
        }
        if !now.has_all_of(&self.setup.expected) {
            self.setup.made_for = None;
        }
        now.remove_added(&self.setup.expected, &self.repo.top)
    }

    /// Whether the last set-up's results are there, and would be the same for the files as they are now.
    pub fn is_set_up(&self) -> Result<bool> {
        let Some(Files { tree, folders }) = &self.setup.made_for else {
            return Ok(false);
        };
        let now = self.tracker()?.write_tree()?;
        let differences = self.repo.differences(tree, &now)?;
        let matters = |it| self.setup.inputs.include(it, folders, &self.repo.top);
        Ok(!differences.iter().any(matters))
    }

    /// `script` in the form in which it must run to be watched, in the folder `prefix` below the top.
    pub fn watched_setup(script: &str, prefix: &Path) -> String {
        let to_top = "../".repeat(prefix.components().count());
        format!(": <{to_top}{MARK}; {script}")
    }

    /// Call this just before `script` [runs](Self::watched_setup). For a new owner, it removes the results of earlier runs.
    pub fn begin_setup(&mut self, script: String, is_new_owner: bool) -> Result<()> {
        self.end_setup(false)?;
        self.setup.made_for = None;
        let top = &self.repo.top;
        if is_new_owner
            && self.setup.has_run
            && let Some(original) = &self.setup.original
        {
            self.ignored_files()?.remove_added(original, top)?;
        }
        self.setup.has_run = true;
        self.setup.inputs.scripts.insert(script);

        let tree = self.tracker()?.write_tree()?;
        let mut tracked = HashSet::new();
        let mut folders = BTreeSet::from([PathBuf::new()]);
        for (path, _) in self.repo.entries(&tree, |_| true)? {
            folders.extend(path.ancestors().skip(1).map(PathBuf::from));
            tracked.insert(path);
        }
        let mut watched = Vec::from_iter(folders.iter().cloned());
        watched.extend([".git", ".git/refs/heads"].map(PathBuf::from));
        disk::write(&top.join(MARK), "")?;
        let watch = Watch::start(top, watched).log_error("watch what set-up reads");
        self.setup.running = Some(Run {
            files: Files { tree, folders },
            tracked,
            watch,
            is_clean: is_new_owner,
        });
        Ok(())
    }

    /// Call this as soon as the command has ended.
    pub fn end_setup(&mut self, has_succeeded: bool) -> Result<()> {
        let Some(run) = self.setup.running.take() else {
            return Ok(());
        };
        let seen = run.watch.map(|watch| watch.finish(Path::new(MARK)));
        match seen.and_then(|seen| seen.log_error("learn what set-up has read")) {
            Some(seen) => self.setup.inputs.add(seen, &run.tracked, &self.repo.top),
            None => self.setup.inputs.is_everything = true,
        }
        // What git does not ignore is undone for the next owner, who then needs it made again.
        if has_succeeded && run.is_clean && self.differing(&self.tracker()?)?.is_empty() {
            self.setup.expected = self.ignored_files()?;
            self.setup.made_for = Some(run.files);
        }
        Ok(())
    }

    fn ignored_files(&self) -> Result<IgnoredFiles> {
        IgnoredFiles::list(&self.tracker()?, &self.lent)
    }
}

impl Inputs {
    fn add(&mut self, seen: Seen, tracked: &HashSet<PathBuf>, top: &Path) {
        let was_opened = |path: &str| seen.opened.contains(Path::new(path));
        self.is_everything |= GITS_FILES.into_iter().any(was_opened);
        self.seen.listed.extend(seen.listed);
        for path in seen.opened.intersection(tracked) {
            if let Some(text) = shell_script(&top.join(path)) {
                self.scripts.insert(text);
            } else if !is_dependency_file(path) {
                self.has_read_code = true;
            }
            self.seen.opened.insert(path.clone());
        }
    }

    /// Whether set-up could have noticed this difference. It ran among these `folders`.
    fn include(&self, difference: &Difference, folders: &BTreeSet<PathBuf>, top: &Path) -> bool {
        let Difference { path, old, new } = difference;
        // Following a link is not reported.
        let is_link = old.iter().chain(new).any(|it| !it.is_regular_file());
        if self.is_everything || is_link || self.seen.opened.contains(path) {
            return true;
        }
        if old.is_some() && new.is_some() {
            return self.names(path);
        }
        // Nor is looking for a file that is not there, which every compiler does.
        if self.has_read_code {
            return true;
        }
        for (entry, parent) in path.ancestors().zip(path.ancestors().skip(1)) {
            let has_come_or_gone =
                entry == path || folders.contains(entry) != top.join(entry).is_dir();
            if has_come_or_gone && (self.seen.listed.contains(parent) || self.names(entry)) {
                return true;
            }
        }
        false
    }

    /// A script can test a file that it names without opening it.
    fn names(&self, path: &Path) -> bool {
        let name = name_of(path);
        self.scripts.iter().any(|script| {
            script.match_indices(name).any(|(start, _)| {
                !script[..start].ends_with(char::is_alphanumeric)
                    && !script[start + name.len()..].starts_with(char::is_alphanumeric)
            })
        })
    }
}

/// The text of the file, if it is a shell script.
fn shell_script(path: &Path) -> Option<String> {
    let extension = path.extension();
    if extension.is_some_and(|it| it != "sh") {
        return None;
    }
    let text = fs::read_to_string(path).ok()?;
    let first_line = text.lines().next().unwrap_or_default();
    let names_a_shell = first_line.starts_with("#!") && first_line.ends_with("sh");
    (extension.is_some() || names_a_shell).then_some(text)
}
