//! Telling new errors from those that were there before.

use std::{
    collections::HashMap,
    hash::Hash,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffOp, DiffTag};

use crate::client::Texts;

/// After this, a diff is still right, but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// An error that a server reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// The file's real path.
    pub path: PathBuf,
    /// Counted from 0.
    pub line: usize,
    /// In the server's own units. It only tells the errors of one line apart.
    pub column: usize,
    /// The server's name or number for this kind of error.
    pub code: Option<String>,
    /// The server's words, which may hold secrets.
    pub message: String,
}

/// The project at one time.
pub(crate) struct State<'a> {
    pub texts: &'a Texts,
    pub errors: Vec<Diagnostic>,
}

/// An error, with what identifies it across an edit.
struct Located<'a> {
    error: Diagnostic,
    /// Its line in the new text, unless the edit changed that line.
    line_now: Option<usize>,
    source: &'a str,
}

/// The errors of `after` that `before` does not have. Each old error accounts for one at most.
pub(crate) fn new_errors(before: State<'_>, after: State<'_>) -> Vec<Diagnostic> {
    let mut old = locate(before.errors, before.texts, after.texts);
    let mut new = locate(after.errors, after.texts, after.texts);
    // On a line that is untouched. The wording may differ, since it can name a line or spell out a type.
    cancel_pairs(&mut old, &mut new, |it| {
        let Diagnostic { path, column, .. } = &it.error;
        let kind = it.error.code.as_ref().unwrap_or(&it.error.message);
        Some((path.clone(), it.line_now?, *column, kind.clone()))
    });
    // On a line that was moved or indented, even to another file.
    cancel_pairs(&mut old, &mut new, |it| {
        Some((it.source, it.error.message.clone()))
    });
    // On a line that was rewritten, and still has the error. One that went from an untouched line was mended.
    old.retain(|it| it.line_now.is_none());
    cancel_pairs(&mut old, &mut new, |it| {
        Some((it.error.path.clone(), it.error.message.clone()))
    });
    new.into_iter().map(|it| it.error).collect()
}

fn locate<'a>(errors: Vec<Diagnostic>, texts: &'a Texts, now: &Texts) -> Vec<Located<'a>> {
    let mut files = HashMap::new();
    let mut located = Vec::new();
    for error in errors {
        let (lines, diff) = files.entry(error.path.clone()).or_insert_with(|| {
            let text = text_of(texts, &error.path);
            let diff = diff_lines(text, text_of(now, &error.path));
            (Vec::from_iter(text.lines()), diff)
        });
        located.push(Located {
            line_now: follow_line(diff, error.line),
            source: lines.get(error.line).map_or("", |line| line.trim()),
            error,
        });
    }
    located
}

fn text_of<'a>(texts: &'a Texts, path: &Path) -> &'a str {
    texts.get(path).map_or("", String::as_str)
}

pub(crate) fn diff_lines(old: &str, new: &str) -> Vec<DiffOp> {
    let old: Vec<_> = old.split_inclusive('\n').collect();
    let new: Vec<_> = new.split_inclusive('\n').collect();
    let deadline = Some(Instant::now() + DIFF_TIME);
    similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline)
}

fn follow_line(diff: &[DiffOp], line: usize) -> Option<usize> {
    let mut kept = diff.iter().filter(|op| op.tag() == DiffTag::Equal);
    let op = kept.find(|op| op.old_range().contains(&line))?;
    Some(op.new_range().start + line - op.old_range().start)
}

/// Removes the pairs of an old and a new error that have the same key.
fn cancel_pairs<'a, Key: Hash + Eq>(
    old: &mut Vec<Located<'a>>,
    new: &mut Vec<Located<'a>>,
    key: impl Fn(&Located<'a>) -> Option<Key>,
) {
    let mut unpaired: HashMap<Option<Key>, Vec<Located<'a>>> = HashMap::new();
    for error in old.drain(..) {
        unpaired.entry(key(&error)).or_default().push(error);
    }
    new.retain(|error| {
        let key = key(error);
        key.is_none() || unpaired.get_mut(&key).and_then(Vec::pop).is_none()
    });
    old.extend(unpaired.into_values().flatten());
}
