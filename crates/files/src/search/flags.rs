//! The part of ripgrep's command line that a search understands.

use crate::{Error, Result};

/// Short flags and their long names.
const SHORT: &str = "i=ignore-case S=smart-case s=case-sensitive w=word-regexp x=line-regexp F=fixed-strings \
    v=invert-match U=multiline l=files-with-matches c=count o=only-matching m=max-count A=after-context \
    B=before-context C=context g=glob t=type T=type-not e=regexp u=unrestricted d=max-depth a=text n=line-number \
    N=no-line-number H=with-filename I=no-filename p=pretty .=hidden M=max-columns j=threads P=pcre2 b=byte-offset \
    W=function-context";
const WITH_VALUE: &str =
    "max-count after-context before-context context glob iglob type type-not regexp max-depth";
const IGNORED: &str = "line-number no-line-number with-filename no-filename pretty hidden heading no-heading column \
    no-column trim vimgrep no-messages no-config max-columns-preview stats crlf pcre2 byte-offset sort-files \
    no-require-git no-follow line-buffered";
const IGNORED_WITH_VALUE: &str = "color colors max-columns threads sort context-separator";
const RUNS_A_PROGRAM: &str = "pre pre-glob search-zip z hostname-bin";

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Case {
    #[default]
    Sensitive,
    Insensitive,
    Smart,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Report {
    #[default]
    Lines,
    Matches,
    Files,
    FilesWithout,
    Counts,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Flags {
    pub patterns: Vec<String>,
    pub paths: Vec<String>,
    /// Each with whether it ignores case.
    pub globs: Vec<(String, bool)>,
    /// Each with whether it is wanted.
    pub types: Vec<(String, bool)>,
    pub case: Case,
    pub report: Report,
    pub word: bool,
    pub whole_line: bool,
    pub fixed: bool,
    pub invert: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub no_ignore: bool,
    pub binary: bool,
    pub max_count: Option<usize>,
    pub max_depth: Option<usize>,
    pub before: Option<usize>,
    pub after: Option<usize>,
    pub context: usize,
    /// As in `git grep`.
    pub function_context: bool,
}

fn listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

fn takes_value(name: &str) -> bool {
    listed(WITH_VALUE, name) || listed(IGNORED_WITH_VALUE, name)
}

fn unsupported(flag: &str) -> Error {
    Error::invalid(if listed(RUNS_A_PROGRAM, flag.trim_start_matches('-')) {
        format!("`{flag}` would run a program, which a search never does. Leave it out.")
    } else {
        format!(
            "`{flag}` is not a supported flag. Use -i -S -s -w -x -F -v -U -l -c -o -m -A -B -C -W -g --iglob -t -T -e --no-ignore."
        )
    })
}

impl Flags {
    pub fn parse(text: &str) -> Result<Self> {
        let words = shlex::split(text)
            .ok_or_else(|| Error::invalid("The flags have an unclosed quote."))?;
        let mut words = words.into_iter();
        let mut flags = Self::default();
        while let Some(word) = words.next() {
            let mut value_for = |name: &str, attached: Option<&str>| match attached {
                _ if !takes_value(name) => Ok(String::new()),
                Some(value) => Ok(value.into()),
                None => words
                    .next()
                    .ok_or_else(|| Error::invalid(format!("`{word}` needs a value."))),
            };
            if word == "--" {
                flags.paths.extend(words.by_ref());
            } else if let Some(long) = word.strip_prefix("--") {
                let (name, attached) = long
                    .split_once('=')
                    .map_or((long, None), |(name, value)| (name, Some(value)));
                flags.set(name, value_for(name, attached)?)?;
            } else if let Some(cluster) =
                word.strip_prefix('-').filter(|cluster| !cluster.is_empty())
            {
                for (at, letter) in cluster.char_indices() {
                    let name = SHORT
                        .split(' ')
                        .find_map(|pair| pair.strip_prefix(letter)?.strip_prefix('='));
                    let name = name.ok_or_else(|| unsupported(&format!("-{letter}")))?;
                    let rest = &cluster[at + 1..];
                    let attached = Some(rest.strip_prefix('=').unwrap_or(rest))
                        .filter(|rest| !rest.is_empty());
                    flags.set(name, value_for(name, attached)?)?;
                    if takes_value(name) {
                        break;
                    }
                }
            } else {
                flags.paths.push(word);
            }
        }
        Ok(flags)
    }

    fn set(&mut self, name: &str, value: String) -> Result<()> {
        let number = || {
            value
                .parse()
                .map_err(|_| Error::invalid(format!("`--{name}` needs a number, not `{value}`.")))
        };
        match name {
            "ignore-case" => self.case = Case::Insensitive,
            "smart-case" => self.case = Case::Smart,
            "case-sensitive" => self.case = Case::Sensitive,
            "word-regexp" => (self.word, self.whole_line) = (true, false),
            "line-regexp" => (self.word, self.whole_line) = (false, true),
            "fixed-strings" => self.fixed = true,
            "invert-match" => self.invert = true,
            "multiline" => self.multiline = true,
            "multiline-dotall" => self.dot_all = true,
            "files-with-matches" => self.report = Report::Files,
            "files-without-match" => self.report = Report::FilesWithout,
            "count" => self.report = Report::Counts,
            "only-matching" if self.report == Report::Lines => self.report = Report::Matches,
            "only-matching" => {}
            "no-ignore" | "no-ignore-vcs" | "unrestricted" => self.no_ignore = true,
            "function-context" => self.function_context = true,
            "text" => self.binary = true,
            "max-count" => self.max_count = Some(number()?),
            "max-depth" => self.max_depth = Some(number()?),
            "after-context" => self.after = Some(number()?),
            "before-context" => self.before = Some(number()?),
            "context" => self.context = number()?,
            "glob" | "iglob" => self.globs.push((value, name == "iglob")),
            "type" | "type-not" => self.types.push((value, name == "type")),
            "regexp" => self.patterns.push(value),
            _ if listed(IGNORED, name) || listed(IGNORED_WITH_VALUE, name) => {}
            _ => return Err(unsupported(&format!("--{name}"))),
        }
        Ok(())
    }
}
