//! Collecting the hits of one file, within the caps.

use std::io;

use bstr::ByteSlice;
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};

use super::{MAX_COUNTED, Search, flags::Report};
use crate::text::clip;

const LINE_BYTES: usize = 300;

pub(super) struct Line {
    pub text: String,
    /// Its number, if a hit starts on it.
    pub hit: Option<usize>,
}

pub(super) struct FileSink<'a> {
    search: &'a Search,
    matcher: &'a RegexMatcher,
    pub lines: Vec<Line>,
    pub hits: usize,
    pub bytes: usize,
    /// The file's hits beyond those kept, which are only counted.
    pub more: usize,
}

impl<'a> FileSink<'a> {
    pub fn new(search: &'a Search, matcher: &'a RegexMatcher) -> Self {
        Self {
            search,
            matcher,
            lines: Vec::new(),
            hits: 0,
            bytes: 0,
            more: 0,
        }
    }

    fn push(&mut self, text: String, hit: Option<usize>) {
        if self.more == 0 && self.bytes <= self.search.caps.bytes {
            self.bytes += text.len() + 1;
            self.lines.push(Line { text, hit });
        }
    }

    /// Adds one hit, which may span lines, and says whether to go on.
    fn add_hit(&mut self, text: &[u8], first_line: u64) -> bool {
        let max_hits = self
            .search
            .flags
            .max_count
            .unwrap_or(self.search.max_per_file);
        if self.hits >= max_hits.min(self.search.caps.hits + 1)
            || self.bytes > self.search.caps.bytes
        {
            self.more += 1;
            return self.more < MAX_COUNTED;
        }
        self.hits += 1;
        for (line, number) in text.lines().zip(first_line..) {
            // A long line is cut around its match.
            let mut focus = 0;
            if line.len() > LINE_BYTES
                && let Ok(Some(found)) = self.matcher.find(line)
            {
                focus = found.start();
            }
            let shown = clip(line, focus, LINE_BYTES);
            let hit = (number == first_line).then_some(number as usize);
            self.push(format!("{number}:{shown}"), hit);
        }
        true
    }
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let text = found.bytes();
        let line = found.line_number().unwrap_or(1);
        let flags = &self.search.flags;
        Ok(match flags.report {
            Report::Files | Report::FilesWithout => {
                self.hits = 1;
                false
            }
            Report::Counts => {
                self.hits += 1;
                flags.max_count.is_none_or(|most| self.hits < most)
            }
            Report::Matches if !flags.invert => {
                let matcher = self.matcher;
                let mut go_on = true;
                let each = |part: grep_matcher::Match| {
                    let line = line + crate::text::count_newlines(&text[..part.start()]) as u64;
                    go_on = part.is_empty() || self.add_hit(&text[part], line);
                    go_on
                };
                matcher.find_iter(text, each).map_err(io::Error::other)?;
                go_on
            }
            Report::Lines | Report::Matches => self.add_hit(text, line),
        })
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        let line = clip(crate::text::split_ending(context.bytes()).0, 0, LINE_BYTES);
        self.push(
            format!("{}-{line}", context.line_number().unwrap_or(1)),
            None,
        );
        Ok(true)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.push("--".into(), None);
        Ok(true)
    }
}
