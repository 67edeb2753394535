//! The settings of the check's other programs, such as linters and type checkers.
//!
//! No list could name them all, but by convention a tool's settings carry its name: `.eslintrc.json`, `ruff.toml`,
//! `tsconfig.json`, or `[tool.mypy]` in a file that several tools share.

use std::path::Path;

use super::{
    Walk,
    values::{self, at, difference},
};
use crate::edits::roles::is_program;
use crate::paths::{file_name, parent};

/// A shorter name would match files by chance.
const SHORTEST_NAME: usize = 3;

impl Walk<'_> {
    /// Looks for edits to the settings of `tool`, which starts in `folder`.
    pub(super) fn tool_settings(&mut self, tool: &str, folder: &Path) {
        // The settings of `golangci-lint` are in `.golangci.yml`.
        let tool = tool.split('-').next().unwrap_or(tool);
        if tool.len() < SHORTEST_NAME || !self.is_first_visit(folder, &format!("{tool} settings")) {
            return;
        }
        for edit in self.project.edits() {
            let path = &edit.path;
            let home = parent(path);
            if !folder.starts_with(home) && !home.starts_with(folder) {
                continue;
            }
            if is_named_after(path, tool, folder.starts_with(home)) {
                self.findings.tool_settings.insert(path.clone());
            } else {
                self.compare_section(path, tool);
            }
        }
    }

    /// A shared file cannot be put back, since the new code may need the rest of it.
    fn compare_section(&mut self, path: &Path, tool: &str) {
        let with_suffix = format!("{tool}Config");
        let sections: &[&[&str]] = match file_name(path) {
            "pyproject.toml" => &[&["tool", tool]],
            "setup.cfg" | "tox.ini" => &[&[tool]],
            "package.json" => &[&[tool], &[&with_suffix]],
            _ => return,
        };
        let Some((old, new)) = values::read_both(self.project, path) else {
            return;
        };
        for keys in sections {
            if let Some(phrase) = difference(&keys.join("."), at(&old, keys), at(&new, keys), &[]) {
                self.note(path, phrase);
            }
        }
    }
}

/// `is_at_top` says that the file is where the tool starts, or above. Further down, a bare name is too often the product's.
fn is_named_after(path: &Path, tool: &str, is_at_top: bool) -> bool {
    let name = file_name(path);
    let undotted = name.trim_start_matches('.');
    // `tsconfig` shares a letter between its two words.
    let is_config = [tool, tool.trim_end_matches('c')].iter().any(|start| {
        let rest = undotted.strip_prefix(start).unwrap_or("");
        rest.trim_start_matches('.').starts_with("config")
    });
    let Some(rest) = undotted.strip_prefix(tool) else {
        return false;
    };
    let ending = rest.split('.').next().unwrap_or("");
    let is_bare = ending.is_empty() && !is_program(path) && (is_at_top || name.starts_with('.'));
    is_config || is_bare || ["rc", "ignore"].contains(&ending)
}
