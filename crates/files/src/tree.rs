//! A file tree that fits a budget of tokens.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    path::{Path, PathBuf},
};

use consort_disk::{Entry, Rules, Walker};

use crate::{Hidden, Project, Result};

/// What a [`Tree`] takes a token to be. Paths tokenise worse than prose.
pub const BYTES_PER_TOKEN: usize = 3;
/// Bounds the folder entries read, so that cost follows the budget rather than the repository.
const ENTRIES_PER_TOKEN: usize = 4;
const MIN_ENTRIES: usize = 2000;
/// A folder's further files wait until deeper folders have had their turn.
const EARLY_FILES: usize = 8;
const EARLY_TOP_FILES: usize = 30;
/// How much deeper than it is a folder such as `.github` counts.
const DOTTED_DEPTH: usize = 2;

/// A file tree, indented one space a level. `src/ (+12)` has 12 entries that are not shown, and `src/ (…)` was too
/// costly to count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tree {
    /// One entry a line, folders first.
    pub text: String,
    /// An estimate of the text's size.
    pub tokens: usize,
    /// Whether every entry is shown.
    pub complete: bool,
    /// The regular files shown, most prominent first, each with the index of its line.
    pub files: Vec<(usize, PathBuf)>,
}

/// How much an entry matters to the reader of a [`Tree`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// It is shown before anything else, if its folder is. The files beside it count as those at the top do.
    High,
    /// It waits for its turn.
    Usual,
    /// A folder that is opened only if there is room to spare.
    Low,
}

/// Says how much a real path matters, given whether it is a folder.
type Interests<'a> = &'a dyn Fn(&Path, bool) -> Interest;

/// When a folder adds its next entry: by interest, lateness, remoteness, entries shown and index, lowest first.
type Turn = Reverse<(Interest, bool, usize, usize, usize)>;

struct Node {
    label: String,
    depth: usize,
    /// Its depth as it counts for its turn.
    remoteness: usize,
    /// For a folder, its own interest or the low one of a folder above it.
    interest: Interest,
    /// Entries not yet shown, the next one last.
    waiting: Vec<(Interest, Entry)>,
    /// Whether all of its entries were read.
    counted: bool,
    rules: Rules,
    shown: Vec<usize>,
    shown_files: usize,
}

impl Node {
    fn suffix(&self) -> String {
        match (self.counted, self.waiting.len()) {
            (true, 0) => String::new(),
            (true, count) => format!(" (+{count})"),
            (false, _) => " (…)".into(),
        }
    }

    fn cost(&self) -> usize {
        self.depth + self.label.len() + self.suffix().len() + 1
    }

    /// Whether it holds a file of high interest, or is of high interest for its own sake.
    fn is_at_a_focus(&self) -> bool {
        let mut high = self
            .waiting
            .iter()
            .filter(|(interest, _)| *interest == Interest::High)
            .peekable();
        high.peek().is_none() || high.any(|(_, entry)| !entry.kind.is_dir())
    }

    /// Lower goes first: shallow before deep, and in turns among the folders of one depth.
    fn turn(&self, index: usize) -> Option<Turn> {
        let (next_interest, next) = self.waiting.last()?;
        let interest = match (*next_interest, self.interest) {
            (Interest::High, _) => Interest::High,
            (_, Interest::Low) => Interest::Low,
            _ => Interest::Usual,
        };
        let early = if self.remoteness == 0 && (self.depth == 0 || self.interest == Interest::High)
        {
            EARLY_TOP_FILES
        } else {
            EARLY_FILES
        };
        let late = !next.kind.is_dir() && self.shown_files >= early;
        Some(Reverse((
            interest,
            late,
            self.remoteness,
            self.shown.len(),
            index,
        )))
    }
}

struct Reader<'a> {
    walker: Walker<'a>,
    interests: Interests<'a>,
    effort_left: usize,
    effort_per_folder: usize,
}

impl Reader<'_> {
    fn node(&mut self, name: &str, folder: Option<(&Path, &Rules)>, depth: usize) -> Node {
        let label = name.replace(char::is_control, "?") + if folder.is_some() { "/" } else { "" };
        let mut node = Node {
            label,
            depth,
            remoteness: 0,
            interest: Interest::Usual,
            waiting: Vec::new(),
            counted: folder.is_none(),
            rules: Rules::default(),
            shown: Vec::new(),
            shown_files: 0,
        };
        if let Some((path, rules)) = folder
            && self.effort_left > 0
            && let Ok(folder) = self.walker.list(path, rules, self.effort_per_folder)
        {
            self.effort_left = self.effort_left.saturating_sub(folder.effort);
            node.counted = folder.effort < self.effort_per_folder;
            node.rules = folder.rules;
            for entry in folder.entries {
                let interest = (self.interests)(&entry.path, entry.kind.is_dir());
                node.waiting.push((interest, entry));
            }
            node.waiting.sort_by_key(|(interest, entry)| {
                (*interest != Interest::High, !entry.kind.is_dir())
            });
            node.waiting.reverse();
        }
        node
    }
}

impl Project {
    /// The tree under each of `paths`, or under the root if there are none, in about `max_tokens` together.
    pub fn tree(&self, paths: &[PathBuf], max_tokens: usize, hidden: Hidden) -> Result<Tree> {
        self.tree_by_interest(paths, max_tokens, hidden, &|_, _| Interest::Usual)
    }

    /// As [`tree`](Self::tree), where `interests` says how much a real path matters, given whether it is a folder.
    pub fn tree_by_interest(
        &self,
        paths: &[PathBuf],
        max_tokens: usize,
        hidden: Hidden,
        interests: &dyn Fn(&Path, bool) -> Interest,
    ) -> Result<Tree> {
        let effort = max_tokens
            .saturating_mul(ENTRIES_PER_TOKEN)
            .max(MIN_ENTRIES);
        let walker = self.walker(hidden);
        let mut reader = Reader {
            walker,
            interests,
            effort_left: effort,
            effort_per_folder: effort / 2,
        };
        let root = [self.root().to_owned()];
        let paths = if paths.is_empty() { &root } else { paths };
        let mut layout = Layout::default();
        for path in paths.iter().filter(|path| !hidden(path)) {
            let name = self.display(path);
            if self.require(path, hidden)?.is_dir() {
                layout
                    .nodes
                    .push(reader.node(&name, Some((path, &walker.rules_above(path))), 0));
            } else {
                layout.files.push((layout.nodes.len(), path.clone()));
                layout.nodes.push(reader.node(&name, None, 0));
            }
        }
        let tops = layout.nodes.len();
        layout.grow(&mut reader, max_tokens.saturating_mul(BYTES_PER_TOKEN));
        Ok(layout.render(tops))
    }
}

/// The entries that are to be shown.
#[derive(Default)]
struct Layout {
    nodes: Vec<Node>,
    /// The regular files among them, by index.
    files: Vec<(usize, PathBuf)>,
}

impl Layout {
    /// Has the folders add one entry each in turn, until the text would be longer than `max_bytes`.
    fn grow(&mut self, reader: &mut Reader, max_bytes: usize) {
        let mut spent: usize = self.nodes.iter().map(Node::cost).sum();
        let numbered = self.nodes.iter().enumerate();
        let mut turns: BinaryHeap<_> = numbered
            .filter_map(|(index, node)| node.turn(index))
            .collect();
        while let Some(Reverse((.., index))) = turns.pop() {
            let next = self.nodes.len();
            let parent = &mut self.nodes[index];
            let before = parent.cost();
            let Some((interest, entry)) = parent.waiting.pop() else {
                continue;
            };
            let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
            let folder = entry.kind.is_dir().then_some((&*entry.path, &parent.rules));
            let mut child = reader.node(&name, folder, parent.depth + 1);
            // A folder that is alone in its parent, as a package is in `src`, stands for that parent.
            let is_alone = parent.waiting.is_empty() && parent.shown.is_empty();
            child.remoteness = parent.remoteness + usize::from(!is_alone);
            if name.starts_with('.') {
                child.remoteness += DOTTED_DEPTH;
            }
            child.interest = if parent.interest == Interest::Low {
                Interest::Low
            } else {
                interest
            };
            if child.interest == Interest::High && child.is_at_a_focus() {
                child.remoteness = 0;
            }
            spent = spent - before + parent.cost() + child.cost();
            if spent > max_bytes {
                parent.waiting.push((interest, entry));
                return;
            }
            parent.shown.push(next);
            parent.shown_files += usize::from(!entry.kind.is_dir());
            for turn in [parent.turn(index), child.turn(next)].into_iter().flatten() {
                turns.push(turn);
            }
            self.nodes.push(child);
            if entry.kind.is_file() {
                self.files.push((next, entry.path));
            }
        }
    }

    /// The first `tops` nodes have no parent.
    fn render(self, tops: usize) -> Tree {
        let mut text = String::new();
        let mut line_of = vec![0; self.nodes.len()];
        let mut line = 0;
        let mut pending: Vec<_> = (0..tops).rev().collect();
        while let Some(index) = pending.pop() {
            let node = &self.nodes[index];
            text += &format!(
                "{}{}{}\n",
                " ".repeat(node.depth),
                node.label,
                node.suffix()
            );
            line_of[index] = line;
            line += 1;
            pending.extend(node.shown.iter().rev());
        }
        Tree {
            tokens: text.len().div_ceil(BYTES_PER_TOKEN),
            text,
            complete: self
                .nodes
                .iter()
                .all(|node| node.counted && node.waiting.is_empty()),
            files: self
                .files
                .into_iter()
                .map(|(index, path)| (line_of[index], path))
                .collect(),
        }
    }
}
