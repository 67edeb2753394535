//! What well-known programs do with their arguments.

use super::{Part, Script, Word, git, listed, sed};

/// No argument makes these write a file or run a program.
const NEVER_WRITE: &str = ": true false echo pwd cd sleep seq cat head tail wc ls stat du df grep egrep fgrep tr cut \
    paste join comm cmp diff nl tac rev fold column expand od hexdump strings basename dirname realpath readlink \
    which type whoami id uname nproc printenv ps jq md5sum sha1sum sha256sum sha512sum shasum cksum exit";
/// These never open a file that an argument names.
const OPEN_NOTHING: &str = ": true false echo printf pwd sleep seq tr basename dirname exit";
/// These change every file that they name.
const WRITERS: &str = "rm rmdir unlink shred mv touch mkdir tee truncate chmod chown chgrp patch";
const HARMLESS_VARIABLES: &str = "CI LANG LC_ALL LC_COLLATE TZ TERM COLUMNS NO_COLOR FORCE_COLOR CARGO_TERM_COLOR \
    RUST_BACKTRACE RUST_LOG PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE";

/// Which files a program reads, given a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    /// None that the command does not name.
    Named,
    Unknown,
    /// All that lie below it.
    Everything,
}

/// Whether it is certain that `command` writes no file. False for any program that is not known.
pub fn is_read_only(command: &str) -> bool {
    Script::parse(command).is_ok_and(|script| {
        script.unclear.is_none()
            && !script.has_complex_syntax
            && !script.redirects.iter().any(|redirect| redirect.writes)
            && script.all_parts().into_iter().all(Part::only_reads)
    })
}

/// The simple commands in `command` that may do more than read. `None` if its text does not show them all.
pub fn active_parts(command: &str) -> Option<Vec<String>> {
    let script = Script::parse(command).ok()?;
    if script.unclear.is_some() {
        return None;
    }
    let mut parts = script.all_parts();
    parts.retain(|part| !part.only_reads());
    Some(parts.into_iter().map(Part::shown).collect())
}

/// Whether an assignment cannot change what a program does to files. Programs rarely read lower-case variables.
pub(super) fn is_harmless_assignment(word: &Word, exported: bool) -> bool {
    let name = word.text.split('=').next().unwrap_or_default();
    let local = name
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && !["proxy", "config", "path"]
            .iter()
            .any(|special| name.contains(special));
    listed(HARMLESS_VARIABLES, name) || local && !exported
}

impl Part {
    pub fn has_harmless_assignments(&self) -> bool {
        self.assignments
            .iter()
            .all(|word| is_harmless_assignment(word, !self.words.is_empty()))
    }

    fn has_option(&self, short: &str, long: &str) -> bool {
        self.args().iter().any(|arg| arg.has_option(short, long))
    }

    fn operands(&self) -> impl DoubleEndedIterator<Item = &Word> {
        self.args().iter().filter(|arg| !arg.is_option())
    }

    /// Whether this part writes nothing, leaving aside the commands that it wraps.
    pub fn only_reads(&self) -> bool {
        if !self.has_harmless_assignments() {
            return false;
        }
        let Some(program) = self.program() else {
            return self.words.is_empty();
        };
        let args = self.args();
        match program {
            _ if self.transparent || listed(NEVER_WRITE, program) => true,
            "printf" => args
                .first()
                .is_some_and(|format| !format.is_option() && !format.may_hide_option()),
            _ if args.iter().any(Word::may_hide_option) => false,
            "git" => git::only_reads(self),
            "sed" => sed::only_prints(args),
            "find" => !args
                .iter()
                .any(|arg| listed("-delete -fls -fprint -fprint0 -fprintf", &arg.text)),
            "sort" => !self.has_option("oT", "output compress-program temporary-directory"),
            "rg" => !self.has_option("", "pre hostname-bin"),
            "tree" => !self.has_option("oR", ""),
            "file" => !self.has_option("C", "compile"),
            "test" => !self.has_option("v", ""),
            "date" => {
                !self.has_option("s", "set") && self.operands().all(|arg| arg.text.starts_with('+'))
            }
            "uniq" => {
                self.operands().count() <= 1
                    && args.iter().all(|arg| !arg.globs && arg.text != "--")
            }
            "awk" => args.iter().all(|arg| {
                let known = !arg.is_option() || arg.text.starts_with("-F") || arg.text == "-v";
                known && !arg.text.contains(['>', '|', '@', '\\']) && !arg.text.contains("system")
            }),
            "command" => args.first().is_some_and(|arg| listed("-v -V", &arg.text)),
            "env" => args.is_empty(),
            "set" => args.iter().all(|arg| {
                listed(
                    "-e -u -x -o -eu -eo -ex -eux -euo -euxo pipefail",
                    &arg.text,
                )
            }),
            _ => false,
        }
    }

    /// Whether it opens no file at all: it prints its arguments, or filters its input.
    pub fn is_filler(&self) -> bool {
        let args = self.args();
        if !self.only_reads() || args.iter().any(|arg| arg.literal().is_none()) {
            return false;
        }
        let Some(program) = self.program() else {
            return true;
        };
        let count_options = if program == "grep" {
            "-A -B -C -m"
        } else {
            "-n -c"
        };
        let is_count = |at: usize| {
            at > 0
                && listed(count_options, &args[at - 1].text)
                && args[at].text.trim_start_matches('+').parse::<u64>().is_ok()
        };
        let operands = (0..args.len())
            .filter(|at| !args[*at].is_option() && !is_count(*at))
            .count();
        let short_options_only = args.iter().all(|arg| !arg.text.starts_with("--"));
        match program {
            "head" | "tail" => short_options_only && operands == 0,
            "cat" | "wc" | "sort" | "uniq" => {
                short_options_only && args.iter().all(Word::is_option)
            }
            "grep" => short_options_only && operands == 1 && !self.has_option("rRdef", ""),
            _ => program == "set" || listed(OPEN_NOTHING, program),
        }
    }

    /// Whether it may open a file whose name is known only when it runs.
    pub fn opens_computed_file(&self) -> bool {
        let files = self.named_files();
        files.iter().any(|(it, _)| it.is_computed() && !it.in_home)
    }

    /// How far it reads into the folders that it is given, in a command that may have such a part.
    pub fn reach(&self, opens_computed_files: bool) -> Reach {
        let recursion = "recursive dereference-recursive directories";
        match &*self.likely_program() {
            "rg" | "diff" => Reach::Everything,
            "grep" | "egrep" | "fgrep" if self.has_option("rRd", recursion) => Reach::Everything,
            // What it finds may be opened, as by `xargs cat`.
            "find" if opens_computed_files => Reach::Everything,
            "git" => Reach::Unknown,
            program if self.only_reads() || listed(WRITERS, program) => Reach::Named,
            _ => Reach::Unknown,
        }
    }

    /// The arguments whose content it is known to destroy.
    pub fn destroyed_files(&self) -> Vec<&Word> {
        let destroys = |part: &Part| listed("rm unlink shred truncate", &part.likely_program());
        let has = |words: &str| self.args().iter().any(|arg| listed(words, &arg.text));
        if self.likely_program() == "find" && (has("-delete") || self.inner.iter().any(destroys)) {
            // A search of the whole project by name is how people clear `*.pyc` away.
            let is_narrowed = |start: &Word| {
                listed(". ./", &start.text) && has("-name -iname -path -regex -empty")
            };
            let starts = self
                .args()
                .iter()
                .take_while(|arg| !arg.is_option() && !listed("( !", &arg.text));
            return starts.filter(|start| !is_narrowed(start)).collect();
        }
        if destroys(self) {
            self.operands().collect()
        } else {
            Vec::new()
        }
    }

    /// The arguments that may be files, each with whether the program is known to change it.
    pub fn named_files(&self) -> Vec<(Word, bool)> {
        let program = self.likely_program();
        if self.transparent || listed(OPEN_NOTHING, &program) {
            return Vec::new();
        }
        let in_place = listed("sed perl", &program) && self.has_option("i", "in-place");
        let changes_all = in_place || listed(WRITERS, &program) || git::discards(self).is_some();
        let copies = listed("cp ln install rsync", &program);
        let last_operand = self.args().iter().rposition(|arg| !arg.is_option());
        let mut files = Vec::new();
        for (index, arg) in self.args().iter().enumerate() {
            if !arg.is_option() {
                let is_destination = copies && last_operand == Some(index);
                files.push((arg.clone(), changes_all || is_destination));
            }
            // `--file=x`, `of=x`, curl's `@x` and git's `HEAD:x`.
            if let Some((key, value)) = arg.text.rsplit_once(['=', '@', ':'])
                && !value.is_empty()
            {
                let file = Word {
                    text: value.to_owned(),
                    ..arg.clone()
                };
                files.push((file, listed("of --output", key)));
            }
        }
        files
    }
}
