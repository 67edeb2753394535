//! Parts of files as a model is shown them: the exact text, with the line numbers around it.

use std::path::Path;

use consort_files::{Content, Excerpt, Hidden, Project, Window, text_of};
use consort_finder::{Definitions, SymbolKind};
use consort_secrets::Redactor;
use serde_json::{Map, Value};

use super::freshness;
use crate::LocalWorkspace;

/// More than a private key has.
const LINES_BEFORE_RANGE: usize = 200;
/// In a shorter excerpt, a model can count lines from the first.
const LEAST_LINES_FOR_LANDMARKS: usize = 40;
const LEAST_LINES_BETWEEN_LANDMARKS: usize = 12;
const MAX_LANDMARKS: usize = 80;

/// Lines of a text file, for a model that did not ask for them with a read.
pub struct ShownLines {
    name: String,
    /// Its text is redacted as far as the lines above it matter.
    excerpt: Excerpt,
}

impl ShownLines {
    /// `None` unless the file is text. The caller has judged that it may be read.
    pub fn read(
        project: &Project,
        path: &Path,
        window: Window,
        hidden: Hidden,
        redactor: &Redactor,
    ) -> Option<Self> {
        let read = |window| project.read_as_cells(path, window, hidden);
        let Ok(Content::Text(mut excerpt)) = read(window) else {
            return None;
        };
        redact_range(&mut excerpt, || redactor.clone(), read);
        let name = project.display(path).replace(char::is_control, "?");
        Some(Self { name, excerpt })
    }

    /// The lines alone.
    pub fn text(&self) -> &str {
        &self.excerpt.text
    }

    /// Whether a line is among them.
    pub fn has_line(&self, line: usize) -> bool {
        (self.excerpt.first_line..=self.excerpt.last_line).contains(&line)
    }

    fn is_whole_file(&self) -> bool {
        self.excerpt.first_line == 1 && self.excerpt.last_line == self.excerpt.total_lines
    }

    /// The lines under a heading. `within` names what they are part of, or is empty.
    pub fn with_heading(&self, within: &str) -> String {
        let Excerpt {
            first_line,
            last_line,
            total_lines,
            ..
        } = self.excerpt;
        let mut text = format!("==> {} <== ", self.name);
        if self.is_whole_file() {
            text += "whole file";
        } else {
            text += &format!("lines {first_line}-{last_line} of {total_lines}");
        }
        if !within.is_empty() {
            text += &format!(", in {within}");
        }
        if self.excerpt.cut_lines > 0 {
            text += ", long lines cut at `…`";
        }
        text.extend(["\n", self.text()]);
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text
    }

    /// Whether an agent's notes say that it last read or wrote another version of the file at `path`.
    pub fn differs_from_seen(&self, path: &Path, notes: &Map<String, Value>) -> bool {
        let seen = notes.get(&freshness::seen_key(path));
        seen.is_some_and(|seen| seen.as_u64() != Some(self.excerpt.fingerprint.0))
    }

    /// Adds to an agent's notes that it has seen this of the file at `path`, so that a later rewrite loses no change.
    pub fn note_seen(
        &self,
        workspace: &LocalWorkspace,
        path: &Path,
        notes: &mut Map<String, Value>,
    ) {
        if self.is_whole_file() {
            freshness::note_read(notes, path, self.excerpt.fingerprint);
        } else {
            freshness::note_first_look(workspace, notes);
        }
    }
}

/// The engine redacts every result, but the middle of a private key is known only by lines above the range. `read`
/// reads the excerpt's file.
pub(super) fn redact_range(
    excerpt: &mut Excerpt,
    redactor: impl FnOnce() -> Redactor,
    read: impl Fn(Window) -> consort_files::Result<Content>,
) {
    if excerpt.first_line <= 1 {
        return;
    }
    let offset = excerpt.first_line.saturating_sub(LINES_BEFORE_RANGE).max(1);
    let above = Window {
        offset,
        limit: excerpt.first_line - offset,
        max_bytes: usize::MAX,
    };
    let mut stream = redactor().stream();
    if let Ok(Content::Text(above)) = read(above) {
        stream.push(&above.text);
    }
    excerpt.text = stream.push(&excerpt.text) + &stream.finish();
}

/// A text file's whole text, with any unsaved work.
pub(super) fn whole_text(project: &Project, path: &Path) -> Option<String> {
    let bytes = project.load(path).ok()??;
    Some(String::from_utf8_lossy(&text_of(&bytes)?).into_owned())
}

/// Where definitions start between two lines, to cite and to go on from. A number on every line would cost a fifth
/// more, and would have to be taken off again for an edit.
pub(super) fn landmarks(
    project: &Project,
    path: &Path,
    first: usize,
    last: usize,
) -> Option<String> {
    let length = last.saturating_sub(first);
    if length < LEAST_LINES_FOR_LANDMARKS {
        return None;
    }
    let spacing = LEAST_LINES_BETWEEN_LANDMARKS.max(length / MAX_LANDMARKS);
    let mut list = String::new();
    let mut next = first + LEAST_LINES_BETWEEN_LANDMARKS;
    for symbol in Definitions::scanned(path, &whole_text(project, path)?).all() {
        if symbol.kind != SymbolKind::Value && (next..=last).contains(&symbol.line) {
            list += &format!(" {}:{}", symbol.name, symbol.line);
            next = symbol.line + spacing;
        }
    }
    (!list.is_empty()).then(|| format!("Defined at lines:{list}"))
}
