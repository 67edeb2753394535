//! Content search on ripgrep's engine.

mod flags;
mod report;
mod sink;

use std::{
    fs::File,
    io::{self, BufReader, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use flags::{Case, Flags, Report};
use grep_matcher::LineTerminator;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use ignore::{
    overrides::{Override, OverrideBuilder},
    types::{Types, TypesBuilder},
};
use report::Finding;
pub use report::SearchOutput;
use sink::FileSink;

use crate::{Cancelled, Error, ErrorKind, Hidden, MAX_FILE_BYTES, Project, Result, walk::scan};

const READ_BYTES: usize = 64 << 10;
const USUAL_CAPS: Caps = Caps {
    hits: 250,
    bytes: 20_000,
};
/// A search goes on past what it can show, to count the rest, until it has found so much.
const MAX_COUNTED: usize = 5000;
const MAX_COLLECTED_BYTES: usize = 2 << 20;
const MAX_QUERY_BYTES: usize = 64 << 10;
const MAX_CONTEXT_LINES: usize = 200;

/// The most that a search shows.
#[derive(Debug, Clone, Copy)]
struct Caps {
    hits: usize,
    bytes: usize,
}

/// A parsed search.
#[derive(Debug, Clone)]
pub struct Search {
    /// The most hits shown for one file, unless the flags have `-m`; 15 by default.
    pub max_per_file: usize,
    caps: Caps,
    flags: Flags,
    cwd: PathBuf,
    paths: Vec<PathBuf>,
}

impl Search {
    /// Whether the flags limit each file's hits.
    pub fn has_own_limit(&self) -> bool {
        self.flags.max_count.is_some()
    }

    /// Has all hits shown, as far as a search collects them, for a reader that does not pay by the token.
    pub fn show_all(&mut self) {
        self.max_per_file = MAX_COUNTED;
        // A search that stops early has found more than these, so its output says that it was cut.
        self.caps = Caps {
            hits: MAX_COUNTED - 1,
            bytes: MAX_COLLECTED_BYTES,
        };
    }

    /// Parses a regular expression and shell-quoted ripgrep `flags`, to be run in the real folder `cwd`.
    pub fn new(project: &Project, pattern: &str, flags: &str, cwd: &Path) -> Result<Self> {
        if pattern.len() + flags.len() > MAX_QUERY_BYTES {
            let message = format!(
                "Pattern and flags may be at most {MAX_QUERY_BYTES} bytes. Search for a part."
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let mut flags = Flags::parse(flags)?;
        if !pattern.is_empty() {
            flags.patterns.push(pattern.into());
        }
        if flags.patterns.is_empty() {
            return Err(Error::invalid(
                "The pattern is empty. Give text or a regular expression to search for.",
            ));
        }
        let mut paths = flags
            .paths
            .iter()
            .map(|path| project.resolve_from(cwd, path))
            .collect::<Result<Vec<_>>>()?;
        if paths.is_empty() {
            paths.push(cwd.into());
        }
        Ok(Self {
            max_per_file: 15,
            caps: USUAL_CAPS,
            flags,
            cwd: cwd.into(),
            paths,
        })
    }

    /// The real files and folders that will be searched, for the caller to judge.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The regular expressions or texts that it looks for.
    pub fn patterns(&self) -> &[String] {
        &self.flags.patterns
    }

    /// Whether the flags ask for the function around each hit, which is for the caller to show.
    pub fn wants_functions(&self) -> bool {
        self.flags.function_context
    }

    /// Whether it gives matching lines and no others.
    pub fn gives_bare_lines(&self) -> bool {
        let flags = &self.flags;
        let has_context = flags.context > 0 || flags.before.or(flags.after).is_some();
        flags.report == Report::Lines && !flags.invert && !has_context
    }

    /// If the pattern is no regular expression, as `open(` is not, the search for it as text. `|` still means "or".
    pub fn as_plain_text(&self) -> Option<Self> {
        if self.flags.fixed || self.matcher().is_ok() {
            return None;
        }
        let mut plain = self.clone();
        let parts = self
            .flags
            .patterns
            .iter()
            .flat_map(|pattern| pattern.split('|'));
        plain.flags.patterns = parts
            .filter(|part| !part.is_empty())
            .map(String::from)
            .collect();
        plain.flags.fixed = true;
        Some(plain)
    }

    fn matcher(&self) -> Result<RegexMatcher> {
        let flags = &self.flags;
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(flags.case == Case::Insensitive)
            .case_smart(flags.case == Case::Smart);
        builder
            .word(flags.word)
            .whole_line(flags.whole_line)
            .fixed_strings(flags.fixed)
            .multi_line(true)
            .crlf(true);
        let mut patterns = flags.patterns.clone();
        if flags.multiline {
            builder
                .line_terminator(None)
                .dot_matches_new_line(flags.dot_all)
                .fixed_strings(false);
            patterns = patterns
                .iter()
                .map(|pattern| any_line_ending(pattern, flags.fixed))
                .collect();
        }
        builder.build_many(&patterns).map_err(|cause| match cause.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => Error::invalid("The pattern spans lines. Add the flag -U."),
            _ => {
                let cause = cause.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Error::invalid(format!(
                    "Invalid regular expression: {cause}. Fix it, or add -F to search for literal text."
                ))
            }
        })
    }

    fn searcher(&self) -> Searcher {
        let flags = &self.flags;
        let context = |side: Option<usize>| match flags.report {
            Report::Lines => side.unwrap_or(flags.context).min(MAX_CONTEXT_LINES),
            _ => 0,
        };
        SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(if flags.binary {
                BinaryDetection::none()
            } else {
                BinaryDetection::quit(0)
            })
            .heap_limit(Some(MAX_FILE_BYTES as usize))
            .invert_match(flags.invert)
            .multi_line(flags.multiline)
            .before_context(context(flags.before))
            .after_context(context(flags.after))
            .build()
    }

    fn globs(&self) -> Result<Override, ignore::Error> {
        let mut builder = OverrideBuilder::new(&self.cwd);
        for (glob, ignore_case) in &self.flags.globs {
            let anchored = glob.strip_prefix("./").map(|rest| format!("/{rest}"));
            builder
                .case_insensitive(*ignore_case)?
                .add(anchored.as_ref().unwrap_or(glob))?;
        }
        builder.build()
    }

    fn types(&self) -> Result<Types, ignore::Error> {
        let mut builder = TypesBuilder::new();
        if !self.flags.types.is_empty() {
            builder.add_defaults();
        }
        for (name, wanted) in &self.flags.types {
            if *wanted {
                builder.select(name);
            } else {
                builder.negate(name);
            }
        }
        builder.build()
    }

    fn too_deep(&self, path: &Path) -> bool {
        let mut depths = self
            .paths
            .iter()
            .filter_map(|start| Some(path.strip_prefix(start).ok()?.iter().count()));
        self.flags
            .max_depth
            .is_some_and(|most| depths.all(|depth| depth > most))
    }
}

/// Makes the line breaks of a multi-line pattern match CRLF as well.
fn any_line_ending(pattern: &str, literal: bool) -> String {
    const LINE_BREAK: &str = r"(?:\r?\n)";

    let mut result = String::new();
    let mut in_class = false;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character == '\n' && !in_class {
            result.push_str(LINE_BREAK);
        } else if literal {
            if r"\.+*?()|[]{}^$".contains(character) {
                result.push('\\');
            }
            result.push(character);
        } else if character == '\\' {
            match characters.next() {
                Some('n') if !in_class => result.push_str(LINE_BREAK),
                Some(escaped) => result.extend([character, escaped]),
                None => result.push(character),
            }
        } else {
            in_class = character == '[' || in_class && character != ']';
            result.push(character);
        }
    }
    result
}

/// Lets a cancellation interrupt the reading of one huge file. The file is closed at its end.
struct Interruptible<'a> {
    file: Option<File>,
    cancelled: Cancelled<'a>,
}

impl<'a> Interruptible<'a> {
    /// The searcher peeks at a file's start and asks twice for its end, which would double a small file's reads.
    fn open(path: &Path, cancelled: Cancelled<'a>) -> io::Result<BufReader<Self>> {
        Ok(BufReader::with_capacity(
            READ_BYTES,
            Self {
                file: Some(File::open(path)?),
                cancelled,
            },
        ))
    }
}

impl Read for Interruptible<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.cancelled)() {
            return Err(io::Error::other("cancelled"));
        }
        let Some(file) = &mut self.file else {
            return Ok(0);
        };
        let count = file.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            self.file = None;
        }
        Ok(count)
    }
}

impl Project {
    /// Runs a search. Files come in path order, and the output stops at 250 hits or 20,000 bytes.
    pub fn search(
        &self,
        search: &Search,
        hidden: Hidden,
        cancelled: Cancelled,
    ) -> Result<SearchOutput> {
        let matcher = search.matcher()?;
        let globs = search
            .globs()
            .map_err(|cause| Error::invalid(format!("Invalid -g: {cause}.")))?;
        let types = search
            .types()
            .map_err(|cause| Error::invalid(format!("Invalid -t: {cause}. Use -g '*.ext'.")))?;
        for path in &search.paths {
            self.require(path, hidden)
                .map_err(|error| match error.kind {
                    ErrorKind::NotFound if path.to_string_lossy().contains('*') => {
                        Error::invalid(format!(
                            "`{}` was taken as a path. Put -g before each glob.",
                            self.display(path)
                        ))
                    }
                    _ => error,
                })?;
        }
        let skip = |path: &Path, is_dir: bool| {
            globs.matched(path, is_dir).is_ignore()
                || types.matched(path, is_dir).is_ignore()
                || search.too_deep(path)
        };
        let mut walker = self.walker(hidden);
        walker.skip = &skip;
        walker.obey_ignore_files = !search.flags.no_ignore;
        let hits = &AtomicUsize::new(0);
        let bytes = &AtomicUsize::new(0);
        let has_enough = &|| {
            hits.load(Ordering::Relaxed) >= MAX_COUNTED
                || bytes.load(Ordering::Relaxed) > MAX_COLLECTED_BYTES
        };
        let findings = scan(
            walker.files(&search.paths).take_while(|_| !cancelled()),
            || {
                let mut searcher = search.searcher();
                let matcher = matcher.clone();
                move |path: PathBuf, findings: &mut Vec<Finding>| {
                    let mut sink = FileSink::new(search, &matcher);
                    let file = Interruptible::open(&path, cancelled);
                    let searched =
                        file.and_then(|file| searcher.search_reader(&matcher, file, &mut sink));
                    let has_match = sink.hits > 0 || !sink.lines.is_empty();
                    let wants_match = search.flags.report != Report::FilesWithout;
                    if searched.is_err() {
                        findings.push(Finding::Unreadable(path));
                    } else if has_match == wants_match {
                        let kept = if sink.lines.is_empty() { 1 } else { sink.hits };
                        hits.fetch_add(kept, Ordering::Relaxed);
                        bytes.fetch_add(sink.bytes, Ordering::Relaxed);
                        findings.push(Finding::Hits {
                            path,
                            lines: sink.lines,
                            count: sink.hits,
                            more: sink.more,
                        });
                    }
                    if has_enough() {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                }
            },
        );
        if cancelled() {
            return Err(Error::cancelled());
        }
        Ok(SearchOutput::new(self, search, findings, !has_enough()))
    }
}
