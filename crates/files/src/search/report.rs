//! What a search found, as text within the caps.

use std::path::{Path, PathBuf};

use super::{Caps, MAX_COUNTED, Search, flags::Report, sink::Line};
use crate::{Project, text::clip};

/// Kept free for the closing notes.
const NOTE_BYTES: usize = 300;

/// What a search found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SearchOutput {
    /// Each file's path, then its `12:hit` and `13-context` lines; at the end, what was cut. Never empty.
    pub text: String,
    /// Hits shown. With `-l` or `-c`, a file is one hit.
    pub hits: usize,
    /// Files shown.
    pub files: usize,
    /// Whether there are more hits than shown.
    pub truncated: bool,
    /// The real path and the line of each hit whose line is shown, in order.
    pub places: Vec<(PathBuf, usize)>,
}

pub(super) enum Finding {
    Hits {
        path: PathBuf,
        lines: Vec<Line>,
        count: usize,
        /// The hits beyond `lines`.
        more: usize,
    },
    Unreadable(PathBuf),
}

impl SearchOutput {
    /// `is_complete` says whether every file was searched.
    pub(super) fn new(
        project: &Project,
        search: &Search,
        findings: Vec<Finding>,
        mut is_complete: bool,
    ) -> Self {
        let mut output = Self::default();
        let mut unreadable = Vec::new();
        let mut is_full = false;
        let mut all_hits = 0;
        let mut all_files = 0;
        for finding in findings {
            match finding {
                Finding::Unreadable(path) => unreadable.push(path),
                Finding::Hits {
                    path,
                    lines,
                    count,
                    more,
                } => {
                    all_files += 1;
                    all_hits += if lines.is_empty() { 1 } else { count + more };
                    is_complete &= more < MAX_COUNTED;
                    let name = project.display(&path);
                    let title = match search.flags.report {
                        Report::Counts => format!("{name}:{count}"),
                        _ if output.files > 0 && !lines.is_empty() => format!("\n{name}"),
                        _ => name,
                    };
                    is_full = is_full || !output.add_file(&title, &path, &lines, more, search.caps);
                }
            }
        }
        if is_full {
            output.truncated = true;
            let Self { hits, files, .. } = output;
            let least = if is_complete { "" } else { "at least " };
            output.text += &format!(
                "[Cut after {hits} matches in {files} files, of {least}{all_hits} in {all_files}. \
                 Narrow the pattern or path, or use -l.]\n"
            );
        } else if output.files == 0 {
            output.text += "No matches.\n";
        }
        if let Some(first) = unreadable.first() {
            let first = clip(project.display(first).as_bytes(), 0, 120);
            output.text += &format!(
                "[Files that could not be searched: {}, such as {first}]\n",
                unreadable.len()
            );
        }
        output
    }

    /// Says whether all of it fitted.
    fn add_file(
        &mut self,
        title: &str,
        path: &Path,
        lines: &[Line],
        more: usize,
        caps: Caps,
    ) -> bool {
        if self.hits == caps.hits || !self.add(title, lines.is_empty(), caps) {
            return false;
        }
        self.files += 1;
        for line in lines {
            if !self.add(&line.text, line.hit.is_some(), caps) {
                return false;
            }
            if let Some(number) = line.hit {
                self.places.push((path.to_owned(), number));
            }
        }
        if more == 0 {
            return true;
        }
        self.truncated = true;
        let least = if more < MAX_COUNTED { "" } else { "at least " };
        self.add(&format!("[{least}{more} more in this file]"), false, caps)
    }

    /// Adds a line if the caps allow.
    fn add(&mut self, line: &str, is_hit: bool, caps: Caps) -> bool {
        let fits = self.text.len() + line.len() < caps.bytes - NOTE_BYTES
            && !(is_hit && self.hits == caps.hits);
        if fits {
            self.text.extend([line, "\n"]);
            self.hits += usize::from(is_hit);
        }
        fits
    }
}
