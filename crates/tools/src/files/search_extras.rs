//! What follows a search's hits to save the next call: the code around them, or names like those that were not found.

use std::path::Path;

use consort_common::text::count;
use consort_files::{Search, SearchOutput, Window};
use consort_finder::{Definitions, Symbol, SymbolKind};

use super::excerpts::{ShownLines, whole_text};
use crate::workspace::Scope;

/// For the functions that `-W` asks for.
const ASKED_BYTES: usize = 20_000;
/// A search with few hits also shows the definitions among them, since their reader would ask for those next.
const UNASKED_BYTES: usize = 3000;
const MAX_HITS_FOR_UNASKED: usize = 8;
/// Of nested functions, the outermost with no more lines than this is shown.
const MAX_OUTER_LINES: usize = 80;
const LEAST_NAME_BYTES: usize = 4;
const MAX_NAMES: usize = 6;

/// The definitions around the hits, each under a heading.
pub(super) fn definitions(scope: &Scope<'_>, search: &Search, found: &SearchOutput) -> String {
    let is_asked = search.wants_functions();
    let is_narrow = found.hits <= MAX_HITS_FOR_UNASKED && search.gives_bare_lines();
    let mut room = match (is_asked, is_narrow && scope.call.is_model_call()) {
        (true, _) => ASKED_BYTES,
        (false, true) => UNASKED_BYTES,
        (false, false) => return String::new(),
    };
    let mut text = String::new();
    let mut left_out = 0;
    for hits in found.places.chunk_by(|a, b| a.0 == b.0) {
        let path = &hits[0].0;
        let source = whole_text(scope.project, path).unwrap_or_default();
        // Parsing is exact, but too slow for every search, and for every file of a wide one.
        let definitions = if is_asked && left_out == 0 {
            Definitions::of(path, &source)
        } else {
            Definitions::scanned(path, &source)
        };
        let mut handled_until = 0;
        for (_, line) in hits {
            let symbol = if is_asked {
                enclosing(&definitions, *line)
            } else {
                definitions.all().iter().find(|symbol| symbol.line == *line)
            };
            let Some(symbol) = symbol else {
                continue;
            };
            if *line <= handled_until || symbol.lines.start() == symbol.lines.end() {
                continue;
            }
            match show(scope, path, symbol, room) {
                Some(shown) => {
                    room = room.saturating_sub(shown.len());
                    text.extend(["\n", &shown]);
                }
                None => left_out += 1,
            }
            handled_until = *symbol.lines.end();
        }
    }
    if is_asked && left_out > 0 {
        text += &format!("[No room for {}.]\n", count(left_out, "more definition"));
    }
    text
}

fn enclosing(definitions: &Definitions, line: usize) -> Option<&Symbol> {
    let is_short_function = |symbol: &&Symbol| {
        symbol.kind == SymbolKind::Function && symbol.lines.clone().count() <= MAX_OUTER_LINES
    };
    let outermost = definitions.around(line).find(is_short_function);
    outermost.or_else(|| definitions.around(line).next_back())
}

/// `None` if it does not fit.
fn show(scope: &Scope<'_>, path: &Path, symbol: &Symbol, room: usize) -> Option<String> {
    let window = Window {
        offset: *symbol.lines.start(),
        limit: symbol.lines.clone().count(),
        max_bytes: room,
    };
    let redactor = scope.call.redactor();
    let shown = ShownLines::read(scope.project, path, window, scope.hidden, &redactor)?;
    shown
        .has_line(*symbol.lines.end())
        .then(|| shown.with_heading(""))
}

/// For a search with no hits, the defined names that are most like those in its pattern.
pub(super) fn nearest_names(scope: &Scope<'_>, search: &Search) -> String {
    let mut names = Vec::new();
    for pattern in search.patterns() {
        for alternative in pattern.split('|') {
            names.extend(longest_name(alternative));
        }
    }
    names.truncate(MAX_NAMES);
    if names.is_empty() {
        return String::new();
    }
    let finder = &scope.workspace.finder;
    let mut list = Vec::new();
    for near in finder.nearest_names(&names, search.paths(), scope.hidden, scope.cancelled) {
        let path = scope.project.display(&near.path);
        list.push(format!("{} ({path}:{})", near.name, near.line));
    }
    if list.is_empty() {
        return String::new();
    }
    format!("Nearest names: {}\n", list.join(", "))
}

/// In `def\s+retry_upload\(`, it is `retry_upload`.
fn longest_name(pattern: &str) -> Option<&str> {
    let mut names = Vec::new();
    for (index, part) in pattern.split('\\').enumerate() {
        // The letter after a backslash is a class, such as `\b`.
        let part = if index == 0 {
            part
        } else {
            part.get(1..).unwrap_or(part)
        };
        names.extend(part.split(|c: char| !c.is_alphanumeric() && c != '_'));
    }
    let longest = names.into_iter().max_by_key(|name| name.len());
    longest.filter(|name| name.len() >= LEAST_NAME_BYTES)
}
