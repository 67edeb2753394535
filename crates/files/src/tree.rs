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
const LEAST_ENTRIES: usize = 2000;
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

struct Node {
    label: String,
    depth: usize,
    /// Its depth as it counts for its turn.
    remoteness: usize,
    /// Entries not yet shown, the next one last.
    waiting: Vec<Entry>,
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

    /// Lower goes first: shallow before deep, and in turns among the folders of one depth.
    fn turn(&self, index: usize) -> Option<Reverse<(bool, usize, usize, usize)>> {
        let early = if self.depth == 0 {
            EARLY_TOP_FILES
        } else {
            EARLY_FILES
        };
        let late = !self.waiting.last()?.kind.is_dir() && self.shown_files >= early;
        Some(Reverse((late, self.remoteness, self.shown.len(), index)))
    }
}

struct Reader<'a> {
    walker: Walker<'a>,
    effort_left: usize,
    effort_per_folder: usize,
}

impl Reader<'_> {
    fn node(&mut self, name: &str, folder: Option<(&Path, &Rules)>, depth: usize) -> Node {
        let label = name.replace(char::is_control, "?") + if folder.is_some() { "/" } else { "" };
        let (waiting, rules, shown) = Default::default();
        let mut node = Node {
            label,
            depth,
            remoteness: 0,
            waiting,
            counted: folder.is_none(),
            rules,
            shown,
            shown_files: 0,
        };
        if let Some((path, rules)) = folder
            && self.effort_left > 0
            && let Ok(folder) = self.walker.list(path, rules, self.effort_per_folder)
        {
            self.effort_left = self.effort_left.saturating_sub(folder.effort);
            node.counted = folder.effort < self.effort_per_folder;
            (node.waiting, node.rules) = (folder.entries, folder.rules);
            node.waiting.sort_by_key(|entry| !entry.kind.is_dir());
            node.waiting.reverse();
        }
        node
    }
}

impl Project {
    /// The tree under each of `paths`, or under the root if there are none, in about `max_tokens` together.
    pub fn tree(&self, paths: &[PathBuf], max_tokens: usize, hidden: Hidden) -> Result<Tree> {
        let effort = max_tokens
            .saturating_mul(ENTRIES_PER_TOKEN)
            .max(LEAST_ENTRIES);
        let walker = self.walker(hidden);
        let mut reader = Reader {
            walker,
            effort_left: effort,
            effort_per_folder: effort / 2,
        };
        let root = [self.root().to_owned()];
        let (mut nodes, mut files) = (Vec::new(), Vec::new());
        for path in if paths.is_empty() { &root } else { paths }
            .iter()
            .filter(|path| !hidden(path))
        {
            let rules = self
                .require(path, hidden)?
                .is_dir()
                .then(|| walker.rules_above(path));
            files.extend(rules.is_none().then(|| (nodes.len(), path.clone())));
            nodes.push(reader.node(
                &self.display(path),
                rules.as_ref().map(|rules| (&**path, rules)),
                0,
            ));
        }
        let tops = nodes.len();
        let mut spent: usize = nodes.iter().map(Node::cost).sum();
        let mut turns: BinaryHeap<_> = nodes
            .iter()
            .enumerate()
            .filter_map(|(index, node)| node.turn(index))
            .collect();
        while let Some(Reverse((.., index))) = turns.pop() {
            let next = nodes.len();
            let parent = &mut nodes[index];
            let before = parent.cost();
            let Some(entry) = parent.waiting.pop() else {
                continue;
            };
            let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
            let mut child = reader.node(
                &name,
                entry.kind.is_dir().then_some((&entry.path, &parent.rules)),
                parent.depth + 1,
            );
            // A folder that is alone in its parent, as a package is in `src`, stands for that parent.
            let is_alone = parent.waiting.is_empty() && parent.shown.is_empty();
            child.remoteness = parent.remoteness
                + usize::from(!is_alone)
                + if name.starts_with('.') {
                    DOTTED_DEPTH
                } else {
                    0
                };
            spent = spent - before + parent.cost() + child.cost();
            if spent > max_tokens.saturating_mul(BYTES_PER_TOKEN) {
                parent.waiting.push(entry);
                break;
            }
            parent.shown.push(next);
            parent.shown_files += usize::from(!entry.kind.is_dir());
            turns.extend(parent.turn(index).into_iter().chain(child.turn(next)));
            nodes.push(child);
            files.extend(entry.kind.is_file().then_some((next, entry.path)));
        }
        let mut text = String::new();
        let mut pending: Vec<_> = (0..tops).rev().collect();
        let (mut lines, mut line) = (vec![0; nodes.len()], 0);
        while let Some(index) = pending.pop() {
            (lines[index], line) = (line, line + 1);
            let node = &nodes[index];
            text += &format!(
                "{}{}{}\n",
                " ".repeat(node.depth),
                node.label,
                node.suffix()
            );
            pending.extend(node.shown.iter().rev());
        }
        let complete = nodes
            .iter()
            .all(|node| node.counted && node.waiting.is_empty());
        let files = files
            .into_iter()
            .map(|(index, path)| (lines[index], path))
            .collect();
        Ok(Tree {
            tokens: text.len().div_ceil(BYTES_PER_TOKEN),
            text,
            complete,
            files,
        })
    }
}
