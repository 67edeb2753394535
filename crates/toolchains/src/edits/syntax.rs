//! Syntax trees, and edits to the text behind them.

use std::ops::Range;

use tree_sitter::{Language, Node, Parser, Tree};

/// Trees are followed by recursion only this far, so that no input can overflow the stack.
pub(super) const MAX_DEPTH: usize = 100;

pub(super) fn parse(language: impl Into<Language>, text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&language.into()).ok()?;
    parser.parse(text, None)
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// The node and all below it, in the order of the text.
pub(super) fn descendants(node: Node<'_>) -> Vec<Node<'_>> {
    let mut found = Vec::new();
    let mut stack = vec![node];
    while let Some(node) = stack.pop() {
        found.push(node);
        let first = stack.len();
        stack.extend(node.children(&mut node.walk()));
        stack[first..].reverse();
    }
    found
}

/// The text of a node's field, or nothing.
pub(super) fn field<'t>(node: Node<'_>, name: &str, text: &'t str) -> &'t str {
    match node.child_by_field_name(name) {
        Some(child) => &text[child.byte_range()],
        None => "",
    }
}

/// A node's tokens, without comments and trailing commas, so that formatting makes no difference.
pub(super) fn tokens<'t>(node: Node<'_>, text: &'t str) -> Vec<&'t str> {
    let mut tokens = Vec::new();
    let mut skip_until = 0;
    for node in descendants(node) {
        if node.start_byte() < skip_until {
            continue;
        }
        if node.kind().ends_with("comment") {
            skip_until = node.end_byte();
        } else if node.child_count() == 0 {
            let token = &text[node.byte_range()];
            if [")", "]", "}"].contains(&token) && tokens.last() == Some(&",") {
                tokens.pop();
            }
            tokens.push(token);
        }
    }
    tokens
}

/// Replacements in a text.
#[derive(Default)]
pub(super) struct Patch(Vec<(Range<usize>, String)>);

impl Patch {
    pub fn replace(&mut self, range: Range<usize>, text: impl Into<String>) {
        self.0.push((range, text.into()));
    }

    pub fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.replace(at..at, text);
    }

    /// The patched text, or `None` if there is nothing to replace. A replacement inside another is dropped.
    pub fn apply(mut self, text: &str) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        self.0
            .sort_by_key(|(range, _)| (range.start, !range.is_empty(), usize::MAX - range.end));
        let mut patched = String::new();
        let mut done = 0;
        for (range, replacement) in self.0 {
            if range.start >= done {
                patched.push_str(&text[done..range.start]);
                patched.push_str(&replacement);
                done = range.end;
            }
        }
        patched.push_str(&text[done..]);
        Some(patched)
    }
}
