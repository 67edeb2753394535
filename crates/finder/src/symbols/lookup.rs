//! Finding definitions by a name, which may be slightly wrong.

use std::path::{Path, PathBuf};

use consort_files::{Cancelled, Hidden};

use super::{Symbol, outline_within, scan, scanned};
use crate::{Finder, Query, index::read_text, role::is_code};

/// The share of letter pairs that two names must have in common.
const LEAST_LIKENESS: f64 = 0.55;
const MAX_NEAR_NAMES: usize = 5;
/// These bound a look through a project for names. The files that the index suggests come first.
const MAX_SCANNED_BYTES: usize = 8 << 20;
const MAX_FILE_BYTES: u64 = 512 << 10;
const MAX_ENTRIES: usize = 20_000;
const SUGGESTED_FILES: usize = 30;

/// All definitions of one file, those inside functions too, in order.
pub struct Definitions(Vec<Symbol>);

/// A definition whose name is like one that was sought.
#[derive(Debug, Clone, PartialEq)]
pub struct NearName {
    /// As the code spells it.
    pub name: String,
    /// The real path of its file.
    pub path: PathBuf,
    /// From 1.
    pub line: usize,
    likeness: f64,
}

impl Definitions {
    /// Parses the file if it can, so that the definitions' extents are exact.
    pub fn of(path: &Path, text: &str) -> Self {
        let mut all = outline_within(path, text, &mut text.len());
        // Parsing leaves out what is local to a function.
        all.extend(scanned(path, text));
        all.sort_by_key(|symbol| symbol.line);
        all.dedup_by_key(|symbol| symbol.line);
        Self(all)
    }

    /// A quick approximation.
    pub fn scanned(path: &Path, text: &str) -> Self {
        Self(scanned(path, text))
    }

    /// In order.
    pub fn all(&self) -> &[Symbol] {
        &self.0
    }

    /// The definitions around a line, outermost first.
    pub fn around(&self, line: usize) -> impl DoubleEndedIterator<Item = &Symbol> {
        self.0
            .iter()
            .filter(move |symbol| symbol.lines.contains(&line))
    }

    /// The definitions of a name such as `send`, `Client.send` or `Client::send`.
    pub fn named(&self, name: &str) -> Vec<&Symbol> {
        let mut parts = name
            .trim()
            .trim_end_matches("()")
            .rsplit(['.', ':', '#', ' '])
            .filter(|part| !part.is_empty());
        let own = parts.next().unwrap_or_default();
        let all: Vec<_> = self.0.iter().filter(|symbol| symbol.name == own).collect();
        let Some(owner) = parts.next() else {
            return all;
        };
        let mut owned = all.clone();
        owned.retain(|symbol| self.around(symbol.line).any(|outer| outer.name == owner));
        // In Go and Rust, a method stands outside its type.
        if owned.is_empty() { all } else { owned }
    }

    /// The names most like `name`, best first.
    pub fn nearest(&self, name: &str) -> Vec<String> {
        let wanted = [folded(name.rsplit(['.', ':']).next().unwrap_or(name))];
        let mut found = Vec::new();
        for symbol in &self.0 {
            found.extend(NearName::of(
                &wanted,
                &symbol.name,
                Path::new(""),
                symbol.line,
            ));
        }
        best(found).into_iter().map(|near| near.name).collect()
    }
}

impl Finder {
    /// The definitions in or under `places` whose names are most like one of `names`, best first. It needs no index,
    /// and reads a bounded amount.
    pub fn nearest_names(
        &self,
        names: &[&str],
        places: &[PathBuf],
        hidden: Hidden,
        cancelled: Cancelled,
    ) -> Vec<NearName> {
        let project = self.project();
        let query = Query {
            text: &names.join(" "),
            directories: places,
            limit: SUGGESTED_FILES,
        };
        let mut suggested = Vec::new();
        for file in self.explain(&query, hidden).unwrap_or_default() {
            suggested.push(project.root().join(file.path));
        }
        let is_elsewhere = |path: &Path| {
            !places
                .iter()
                .any(|place| path.starts_with(place) || place.starts_with(path))
        };
        let skipped = |path: &Path| is_elsewhere(path) || hidden(path);
        let others = project
            .files(MAX_ENTRIES, &skipped)
            .filter(|path| !suggested.contains(path));

        let wanted: Vec<_> = names.iter().map(|name| folded(name)).collect();
        let mut found = Vec::new();
        let mut scanned_bytes = 0;
        for path in suggested
            .iter()
            .cloned()
            .chain(others)
            .filter(|path| is_code(path))
        {
            if scanned_bytes > MAX_SCANNED_BYTES || cancelled() {
                break;
            }
            let text = read_text(&path, MAX_FILE_BYTES).unwrap_or_default();
            scanned_bytes += text.len();
            scan(&path, &text, |name, _, line| {
                found.extend(NearName::of(&wanted, name, &path, line));
            });
        }
        best(found)
    }
}

impl NearName {
    /// `None` unless `name` is like one of the `wanted`, which are folded.
    fn of(wanted: &[String], name: &str, path: &Path, line: usize) -> Option<Self> {
        let own = folded(name);
        let each = wanted
            .iter()
            .map(|wanted| strsim::sorensen_dice(wanted, &own));
        let likeness = each.fold(0.0, f64::max);
        (likeness >= LEAST_LIKENESS).then(|| Self {
            name: name.to_owned(),
            path: path.to_owned(),
            line,
            likeness,
        })
    }
}

/// `retry_upload` and `retryUpload` become the same.
fn folded(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

/// The few that are most alike, each name once.
fn best(mut found: Vec<NearName>) -> Vec<NearName> {
    found.sort_by(|a, b| {
        b.likeness
            .total_cmp(&a.likeness)
            .then_with(|| a.name.cmp(&b.name))
    });
    found.dedup_by(|a, b| a.name == b.name);
    found.truncate(MAX_NEAR_NAMES);
    found
}
