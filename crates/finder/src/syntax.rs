//! Syntax errors that an edit brought in.
//!
//! A grammar can reject valid code. Of 1,600 sampled files in Rust, TypeScript, JavaScript, Python, Go and Java, that
//! happened to one.

use std::path::Path;

use bstr::ByteSlice;
use consort_files::{clip, text_of};
use serde::de::IgnoredAny;
use tree_sitter::Node;

use crate::{
    language::{Language, MAX_PARSE_BYTES, extension},
    role::is_listed,
};

const LINE_BYTES: usize = 160;
/// Their readers accept comments and trailing commas.
const LENIENT_JSON_NAMES: [&str; 7] = [
    "tsconfig",
    "jsconfig",
    ".eslintrc",
    ".devcontainer",
    "deno.",
    "turbo.",
    "wrangler.",
];
const LENIENT_JSON_FOLDERS: &str = ".vscode .devcontainer .zed";

struct SyntaxError {
    /// Both from 0.
    row: usize,
    column: usize,
    what: String,
}

/// Names the line and text of a syntax error in `new`, unless `old` had one too: then the grammar may be at fault.
///
/// Quiet for files over 256 KB and for other languages than Rust, TypeScript, JavaScript, Python, Go, Java, C, C++
/// and JSON.
pub fn new_syntax_error(path: &Path, old: Option<&[u8]>, new: &[u8]) -> Option<String> {
    let language = Language::of(path);
    // Macros make much valid C unparsable, so only a file that parsed before is evidence.
    let is_unproven = old.is_none() && matches!(language, Some(Language::C | Language::Cpp));
    let is_huge = new.len().max(old.map_or(0, <[u8]>::len)) > MAX_PARSE_BYTES;
    if is_unproven || is_huge || language.is_none() && !is_strict_json(path) {
        return None;
    }
    // The outer `None` is "cannot tell".
    let check = |text: &[u8]| match language {
        Some(language) => language
            .parse(text)
            .map(|tree| first_error(tree.root_node())),
        None => Some(json_error(text)),
    };
    let text = text_of(new)?;
    let SyntaxError { row, column, what } = check(&text)??;
    if let Some(old) = old
        && check(&text_of(old)?)?.is_some()
    {
        return None;
    }
    let (row, line) = text
        .lines()
        .enumerate()
        .take(row + 1)
        .filter(|(_, line)| !line.trim().is_empty())
        .last()?;
    let shown = clip(line, column.min(line.len()), LINE_BYTES);
    Some(format!(
        "Syntax error at line {} ({what}): {}",
        row + 1,
        shown.trim()
    ))
}

fn is_strict_json(path: &Path) -> bool {
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    extension(path) == "json"
        && !LENIENT_JSON_NAMES
            .iter()
            .any(|start| name(path).starts_with(start))
        && !path
            .parent()
            .is_some_and(|folder| is_listed(LENIENT_JSON_FOLDERS, &name(folder)))
}

fn json_error(text: &[u8]) -> Option<SyntaxError> {
    if text.trim().is_empty() {
        return None;
    }
    let error = serde_json::from_slice::<IgnoredAny>(text).err()?;
    let what = error.to_string().split(" at line ").next()?.into();
    Some(SyntaxError {
        row: error.line().saturating_sub(1),
        column: error.column(),
        what,
    })
}

/// The innermost error on the path to the first one; an outer error often spans much that is sound.
fn first_error(root: Node<'_>) -> Option<SyntaxError> {
    if !root.has_error() {
        return None;
    }
    let mut node = root;
    while let Some(inner) = node.children(&mut node.walk()).find(Node::has_error) {
        node = inner;
    }
    let what = if node.is_missing() {
        format!("missing `{}`", node.kind())
    } else {
        "unexpected or unfinished".into()
    };
    // An error node starts with whatever complete items came before the trouble.
    let is_stray =
        |child: &Node<'_>| !child.is_named() || child.child_count() == 0 && !child.is_extra();
    let start = node
        .children(&mut node.walk())
        .find(is_stray)
        .unwrap_or(node)
        .start_position();
    Some(SyntaxError {
        row: start.row,
        column: start.column,
        what,
    })
}
