//! Works out which paths the words of a command stand for.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use globset::Glob;

use super::Policy;
use crate::paths;
use crate::shell::{GLOB, Part, Script, UNKNOWN, Word, git, listed};

const MAX_FOLDERS: usize = 16;
/// Directory entries looked at for all of a command's globs together.
const MAX_GLOB_ENTRIES: usize = 20_000;
/// Compiling a glob counts as this many entries.
const GLOB_COST: usize = 50;
const MAX_PATH_BYTES: usize = 4096;

/// The paths that a command's words may stand for. They need not exist, and links are not followed.
#[derive(Debug, Default)]
pub struct NamedPaths {
    /// Those given to programs that are known only to read.
    pub read: Vec<PathBuf>,
    /// All others.
    pub written: Vec<PathBuf>,
}

impl Policy {
    /// What `command` names when it starts in `cwd`. Globs are expanded as the files are now.
    pub fn named_paths(&self, command: &str, cwd: &Path) -> NamedPaths {
        let mut named = NamedPaths::default();
        let Ok(script) = Script::parse(command) else {
            return named;
        };
        let parts = script.all_parts();
        let whereabouts = Whereabouts::new(&parts, cwd, self.settings.home.as_deref());
        let mut add = |word: &Word, writes: bool| {
            let list = if writes {
                &mut named.written
            } else {
                &mut named.read
            };
            for path in whereabouts.resolve(word).unwrap_or_default() {
                if list.len() < MAX_GLOB_ENTRIES {
                    list.push(paths::tidy(&path));
                }
            }
        };
        for redirect in &script.redirects {
            add(&redirect.target, redirect.writes);
        }
        for part in parts {
            let writes = !part.only_reads();
            for (word, _) in part.named_files() {
                add(&word, writes);
                // A program given as an argument, as to `python -c`, has its paths in quotes.
                for quoted in word.text.split(['\'', '"']).skip(1).step_by(2) {
                    add(&Word::new(quoted), writes);
                }
            }
        }
        named
    }
}

/// The folders that a command may be in at some point. Any `cd` may fail or be skipped, so each one only adds to them.
pub struct Whereabouts<'a> {
    pub folders: Vec<PathBuf>,
    /// It may also be somewhere else.
    pub lost: bool,
    home: Option<&'a Path>,
    entries_left: Cell<usize>,
}

impl<'a> Whereabouts<'a> {
    pub fn new(parts: &[&Part], cwd: &Path, home: Option<&'a Path>) -> Self {
        let mut this = Whereabouts {
            folders: vec![cwd.to_owned()],
            lost: false,
            home,
            entries_left: MAX_GLOB_ENTRIES.into(),
        };
        for part in parts {
            let program = part.likely_program();
            let moves = if program == "git" {
                git::split(part).0
            } else {
                part.args()
            };
            let target = if listed("cd pushd", &program) {
                Some(
                    part.args()
                        .iter()
                        .find(|arg| !arg.is_option())
                        .cloned()
                        .unwrap_or_else(|| Word::new("~")),
                )
            } else {
                let pair = moves.windows(2).find(|pair| {
                    listed("git env", &program) && listed("-C --chdir", &pair[0].text)
                });
                pair.map(|pair| pair[1].clone())
            };
            let Some(target) = target else { continue };
            if this.folders.len() >= MAX_FOLDERS {
                this.lost = true;
                break;
            }
            let found = this
                .resolve(&target)
                .filter(|found| target.text != "-" && found.len() <= MAX_FOLDERS);
            this.lost |= found.is_none();
            for folder in found
                .into_iter()
                .flatten()
                .map(|folder| paths::real(&folder))
            {
                if !this.folders.contains(&folder) {
                    this.folders.push(folder);
                }
            }
        }
        this
    }

    /// Every path that `word` may mean, links not followed. Nothing if that is only known when the command runs.
    pub fn resolve(&self, word: &Word) -> Option<Vec<PathBuf>> {
        let text = word.text.as_str();
        let (starts, rest) = match text.strip_prefix(if word.in_home { UNKNOWN } else { '~' }) {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (vec![self.home?.to_owned()], rest)
            }
            Some(_) => return None,
            None if text.starts_with('/') => (vec![PathBuf::from("/")], text),
            None => (self.folders.clone(), text),
        };
        if rest.contains(UNKNOWN) || rest.len() > MAX_PATH_BYTES {
            return None;
        }
        Some(
            rest.split('/')
                .filter(|name| !name.is_empty())
                .fold(starts, |folders, name| {
                    let name = name.replace(GLOB, "*");
                    let is_pattern =
                        word.globs && name.contains(['*', '?', '[']) && self.entries_left.get() > 0;
                    let matches = if is_pattern {
                        self.expand(&folders, &name)
                    } else {
                        Vec::new()
                    };
                    if matches.is_empty() {
                        folders.iter().map(|folder| folder.join(&name)).collect()
                    } else {
                        matches
                    }
                }),
        )
    }

    fn expand(&self, folders: &[PathBuf], pattern: &str) -> Vec<PathBuf> {
        self.entries_left
            .update(|left| left.saturating_sub(GLOB_COST));
        let Ok(glob) = Glob::new(pattern).map(|glob| glob.compile_matcher()) else {
            return Vec::new();
        };
        let entries = folders
            .iter()
            .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        entries
            .take(self.entries_left.get())
            .inspect(|_| self.entries_left.update(|left| left - 1))
            .filter(|entry| {
                pattern.starts_with('.') || !entry.file_name().as_encoded_bytes().starts_with(b".")
            })
            .filter(|entry| glob.is_match(entry.file_name()))
            .map(|entry| entry.path())
            .collect()
    }
}
