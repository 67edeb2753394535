//! What a file defines. Parsing is exact; scanning lines is many times faster and needs no grammar.

mod extent;
mod lookup;
mod parse;
mod scan;

use std::{ops::RangeInclusive, path::Path};

use bstr::ByteSlice;
use consort_files::text_of;
use serde::Serialize;

pub(crate) use extent::is_comment;
pub use lookup::{Definitions, NearName};
pub(crate) use scan::scan;

use crate::language::Language;

const MAX_NAME_BYTES: usize = 80;
const MAX_SCAN_BYTES: usize = 4 << 20;

/// A definition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Symbol {
    /// Without its type or module.
    pub name: String,
    /// What it is.
    pub kind: SymbolKind,
    /// The line of its name, from 1.
    pub line: usize,
    /// All of its lines, with the comments and decorators above it.
    #[serde(skip)]
    pub lines: RangeInclusive<usize>,
}

/// What a [`Symbol`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SymbolKind {
    /// A function or method.
    Function,
    /// A class, struct, enum, trait, interface or alias.
    Type,
    /// A constant or variable outside any function.
    Value,
    /// A macro.
    Macro,
}

/// A file's definitions in order. Files with no grammar, or over 256 KB, get an approximate outline of their first 4 MB.
pub fn outline(path: &Path, bytes: &[u8]) -> Vec<Symbol> {
    let text = text_of(&bytes[..bytes.len().min(MAX_SCAN_BYTES)]).unwrap_or_default();
    let text = text.to_str_lossy();
    outline_within(path, &text, &mut text.len())
}

/// Parses if that many bytes are left of `parse_budget`, and scans otherwise.
pub(crate) fn outline_within(path: &Path, text: &str, parse_budget: &mut usize) -> Vec<Symbol> {
    if text.len() <= *parse_budget
        && let Some(language) = Language::of(path)
    {
        *parse_budget -= text.len();
        if let Some(symbols) = parse::definitions(language, text) {
            return symbols;
        }
    }
    scanned(path, text)
}

fn scanned(path: &Path, text: &str) -> Vec<Symbol> {
    let lines: Vec<_> = text.lines().collect();
    let mut symbols = Vec::new();
    scan(path, text, |name, kind, line| {
        symbols.push(Symbol {
            name: name.into(),
            kind,
            line,
            lines: extent::start(&lines, line - 1) + 1..=extent::end(&lines, line - 1) + 1,
        });
    });
    symbols
}
