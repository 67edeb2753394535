//! One file going from one content to another, and its diff.

use std::{
    hash::Hash,
    ops::Range,
    path::PathBuf,
    time::{Duration, Instant},
};

use bstr::ByteSlice;
use similar::{Algorithm, DiffOp, DiffTag};

use crate::{
    Error, Fingerprint, Project, Result,
    text::{Text, clip, count_newlines, line_start, split_ending},
};

const CONTEXT_LINES: usize = 3;
const MAX_DIFF_LINE_BYTES: usize = 2000;
/// Past this the diff is still correct, but longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

/// One file going from one content to another. `None` is a file that does not exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// The real path.
    pub path: PathBuf,
    /// What has to be there for the change to apply.
    pub old: Option<Vec<u8>>,
    /// What will be there.
    pub new: Option<Vec<u8>>,
    /// For the destination of a move, the file whose mode and owner it takes.
    pub moved_from: Option<PathBuf>,
}

/// A unified diff for reading: endings are LF and very long lines are cut.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Diff {
    /// Headers and hunks; empty when nothing changes.
    pub text: String,
    /// Lines added.
    pub added: usize,
    /// Lines removed.
    pub removed: usize,
}

impl Change {
    /// A change that is not part of a move.
    pub fn new(path: impl Into<PathBuf>, old: Option<Vec<u8>>, new: Option<Vec<u8>>) -> Self {
        Self {
            path: path.into(),
            old,
            new,
            moved_from: None,
        }
    }

    /// Refuses to overwrite a file whose content is no longer the one that was `read`.
    pub fn check_fresh(&self, project: &Project, read: Fingerprint) -> Result<()> {
        match &self.old {
            Some(old) if Fingerprint::of(old) != read => {
                Err(Error::conflict(&project.display(&self.path)))
            }
            _ => Ok(()),
        }
    }

    /// The change as a diff.
    pub fn diff(&self, project: &Project) -> Diff {
        if self.old == self.new {
            return Diff::default();
        }
        let name = project.display(&self.path);
        let label = |side: &str, content: &Option<_>| match content {
            // A file outside the project keeps its full path, as `diff -u` gives it.
            Some(_) if name.starts_with('/') => name.clone(),
            Some(_) => format!("{side}/{name}"),
            None => "/dev/null".into(),
        };
        let text = format!(
            "--- {}\n+++ {}\n",
            label("a", &self.old),
            label("b", &self.new)
        );
        let mut diff = Diff {
            text,
            ..Diff::default()
        };
        let old = Text::decode(self.old.as_deref().unwrap_or_default());
        let new = Text::decode(self.new.as_deref().unwrap_or_default());
        match (old, new) {
            (Some(old), Some(new)) => diff.add_hunks(&old.body, &new.body),
            _ => diff.text.push_str("Binary files differ\n"),
        }
        diff
    }
}

impl Diff {
    fn add_hunks(&mut self, old: &[u8], new: &[u8]) {
        let (head, tail) = common_ends(old, new);
        let skipped = count_newlines(&old[..head]);
        let old: Vec<_> = old[head..old.len() - tail]
            .lines_with_terminator()
            .collect();
        let new: Vec<_> = new[head..new.len() - tail]
            .lines_with_terminator()
            .collect();
        let place = |lines: Range<usize>| {
            format!(
                "{},{}",
                skipped + lines.start + usize::from(!lines.is_empty()),
                lines.len()
            )
        };
        for hunk in similar::group_diff_ops(diff_lines(&old, &new), CONTEXT_LINES) {
            let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else {
                continue;
            };
            let from = place(first.old_range().start..last.old_range().end);
            let to = place(first.new_range().start..last.new_range().end);
            self.text += &format!("@@ -{from} +{to} @@\n");
            for (tag, from, to) in hunk.iter().map(DiffOp::as_tag_tuple) {
                if tag == DiffTag::Equal {
                    self.add_lines(' ', &old[from]);
                } else {
                    self.removed += from.len();
                    self.added += to.len();
                    self.add_lines('-', &old[from]);
                    self.add_lines('+', &new[to]);
                }
            }
        }
    }

    fn add_lines(&mut self, sign: char, lines: &[&[u8]]) {
        for (content, ending) in lines.iter().map(|line| split_ending(line)) {
            self.text.push(sign);
            self.text += &clip(content, 0, MAX_DIFF_LINE_BYTES);
            self.text += if ending.is_empty() {
                "\n\\ No newline at end of file\n"
            } else {
                "\n"
            };
        }
    }
}

/// The bytes of whole lines at the start and at the end that are the same in both, less the context to show.
fn common_ends(old: &[u8], new: &[u8]) -> (usize, usize) {
    let same_head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let first_change = line_start(old, same_head);
    let ends = old[first_change..]
        .iter()
        .rev()
        .zip(new[first_change..].iter().rev());
    let same_tail = ends.take_while(|(a, b)| a == b).count();
    let head = (0..CONTEXT_LINES).fold(first_change, |start, _| {
        line_start(old, start.saturating_sub(1))
    });
    let tail = old[old.len() - same_tail..]
        .lines_with_terminator()
        .take(CONTEXT_LINES + 1);
    (head, same_tail - tail.map(<[u8]>::len).sum::<usize>())
}

pub(crate) fn diff_lines<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        old,
        new,
        Some(Instant::now() + DIFF_TIMEOUT),
    )
}
