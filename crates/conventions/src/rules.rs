//! `.claude/rules`: instructions, some of them only for certain files.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::{Problem, Reader, front_matter};

/// One file of instructions.
#[derive(Clone, Debug)]
pub struct RuleFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its text, without front matter.
    pub text: String,
    paths: Vec<GlobMatcher>,
}

impl RuleFile {
    /// Whether it names no `paths`.
    pub fn always_applies(&self) -> bool {
        self.paths.is_empty()
    }

    /// Whether its `paths` match this one, which starts at the project's root.
    pub fn matches(&self, path: &Path) -> bool {
        self.paths.iter().any(|pattern| pattern.is_match(path))
    }
}

impl Reader<'_> {
    /// The rule files, sorted by path.
    pub fn rules(&mut self) -> Vec<RuleFile> {
        let mut rules = Vec::new();
        for source in self.files(".claude/rules", "md", true) {
            let Ok((fields, text)) =
                front_matter::split(&source).map_err(|problem| self.problems.push(problem))
            else {
                continue;
            };
            let mut paths = Vec::new();
            for pattern in fields.unwrap_or_default().list("paths").unwrap_or_default() {
                let pattern = if pattern.contains('/') {
                    pattern
                } else {
                    pattern.replace('\\', "/")
                };
                let anchored = pattern.trim_start_matches("./").trim_start_matches('/');
                let whole = if anchored.ends_with('/') {
                    format!("{anchored}**")
                } else {
                    anchored.to_owned()
                };
                match GlobBuilder::new(&whole)
                    .literal_separator(pattern.contains('/'))
                    .build()
                {
                    Ok(glob) => paths.push(glob.compile_matcher()),
                    Err(error) => self.problems.push(Problem::warning(
                        &source.path,
                        source.line_of(&pattern),
                        error.to_string(),
                    )),
                }
            }
            rules.push(RuleFile {
                text: text.to_owned(),
                path: source.path,
                paths,
            });
        }
        rules
    }
}
