//! Takes a Bash command apart into the programs that it would run and the files that it redirects.

mod effects;
pub mod git;
pub mod git_effects;
mod parse;
mod reader;
mod sed;
mod word;
mod wrappers;

use std::borrow::Cow;

pub use effects::{Reach, active_parts, is_read_only};
pub use parse::syntax_tree;
pub use word::{GLOB, UNKNOWN, Word};

/// Longer commands are refused. Linux passes no longer argument to a shell.
pub const MAX_COMMAND_BYTES: usize = 128 * 1024;
/// Commands whose syntax nests deeper are refused. Each `&&` or `||` is one level.
pub const MAX_COMMAND_DEPTH: usize = 200;

const SYSTEM_FOLDERS: [&str; 4] = [
    "/bin/",
    "/usr/bin/",
    "/usr/local/bin/",
    "/opt/homebrew/bin/",
];

/// Everything that a command's text reveals.
#[derive(Debug, Default)]
pub struct Script {
    pub parts: Vec<Part>,
    pub redirects: Vec<Redirect>,
    /// Why it may run commands that `parts` lacks.
    pub unclear: Option<&'static str>,
    /// It has syntax, such as functions or arithmetic, whose effect no command pattern describes.
    pub has_complex_syntax: bool,
    /// It has syntax that a plain `sh` takes for something else.
    bash_only: bool,
    /// It nests too deeply, or parsing it took too many steps.
    past_limit: bool,
}

/// One simple command.
#[derive(Debug, Default)]
pub struct Part {
    /// Leading `NAME=value` words.
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    /// The commands that this one runs in turn.
    pub inner: Vec<Part>,
    /// Where in `words` the inner command starts, if it is the rest of them.
    pub inner_at: Option<usize>,
    /// It does nothing but run `inner`.
    pub transparent: bool,
}

#[derive(Debug)]
pub struct Redirect {
    pub target: Word,
    pub writes: bool,
}

/// Why a command is not analysed. The messages are for a model.
#[derive(Debug, thiserror::Error)]
pub enum LimitError {
    #[error("The command is longer than {} KiB. Put it in a file.", MAX_COMMAND_BYTES / 1024)]
    TooLong,
    #[error("The command is too involved to check (over {MAX_COMMAND_DEPTH} levels). Split it.")]
    TooDeep,
}

impl Script {
    /// Text that is not valid Bash is no error. It makes the script [unclear](Self::unclear).
    pub fn parse(command: &str) -> Result<Script, LimitError> {
        if command.len() > MAX_COMMAND_BYTES {
            return Err(LimitError::TooLong);
        }
        let mut script = Script::default();
        script.parts = parse::commands(command, &mut script, 0);
        if script.past_limit {
            return Err(LimitError::TooDeep);
        }
        Ok(script)
    }

    /// Every part, wrapped ones included.
    pub fn all_parts(&self) -> Vec<&Part> {
        let mut all = Vec::new();
        let mut pending: Vec<&Part> = self.parts.iter().rev().collect();
        while let Some(part) = pending.pop() {
            all.push(part);
            pending.extend(part.inner.iter().rev());
        }
        all
    }

    fn mark_unclear(&mut self, why: &'static str) {
        self.unclear.get_or_insert(why);
    }
}

impl Part {
    /// The program's name, when it is certainly the usual program of that name.
    pub fn program(&self) -> Option<&str> {
        let text = self.words.first()?.literal()?;
        let name = SYSTEM_FOLDERS
            .iter()
            .find_map(|folder| text.strip_prefix(folder))
            .unwrap_or(text);
        (!name.contains('/')).then_some(name)
    }

    /// The name that the program may have, whatever its folder and case.
    pub fn likely_program(&self) -> Cow<'_, str> {
        let name = self
            .words
            .first()
            .and_then(|word| word.text.rsplit('/').next())
            .unwrap_or_default();
        if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            name.to_ascii_lowercase().into()
        } else {
            name.into()
        }
    }

    pub fn args(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// How many leading words a rule must spell out to have named every program that this runs.
    pub fn words_to_spell(&self) -> usize {
        match (self.inner_at, self.inner.first()) {
            (_, None) => 0,
            (Some(at), Some(inner)) => {
                (self.assignments.len() + at).saturating_add(inner.words_to_spell().max(1))
            }
            (None, Some(_)) => usize::MAX,
        }
    }

    /// The command as one line, for messages.
    pub fn shown(&self) -> String {
        self.assignments
            .iter()
            .chain(&self.words)
            .map(Word::shown)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// Whether `name` is among the space-separated `names`.
pub fn listed(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|known| known == name)
}
