//! What a read asks for: whole files, line ranges and definitions.

use std::path::Path;

use consort_files::Window;
use consort_finder::Definitions;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{READ_ERROR, Unread};
use crate::lenient;

/// For a name with several definitions, and for one definition unless a limit is given.
const MAX_DEFINITIONS: usize = 8;
const DEFINITION_LINES: usize = 400;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ReadInput {
    #[serde(alias = "path", deserialize_with = "lenient::list")]
    paths: Vec<Wanted>,
    /// Models often put these beside `paths`.
    #[serde(flatten)]
    #[schemars(skip)]
    lines: Lines,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a path, or {path, symbol?, offset?, limit?}")]
enum Wanted {
    Whole(String),
    Part {
        path: String,
        #[serde(flatten)]
        lines: Lines,
    },
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(super) struct Lines {
    symbol: Option<String>,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

impl ReadInput {
    /// Each path as it was typed, with the lines that are wanted of it.
    pub(super) fn files(&self) -> Vec<(&str, Lines)> {
        let mut files = Vec::new();
        for wanted in &self.paths {
            files.push(match wanted {
                Wanted::Whole(path) => (path.as_str(), self.lines.clone()),
                Wanted::Part { path, lines } => (path.as_str(), lines.clone()),
            });
        }
        files
    }
}

impl Lines {
    pub(super) fn is_whole_file(&self) -> bool {
        self.offset.is_none() && self.limit.is_none()
    }

    /// These lines or, if they name a symbol, those of each of its definitions. `text` gives the file's text, if it has any.
    pub(super) fn ranges(
        self,
        path: &Path,
        text: impl FnOnce() -> Option<String>,
    ) -> Result<Vec<Self>, Unread> {
        let name = self.symbol.as_deref().unwrap_or_default();
        // A model that goes on from a cut definition often repeats its name.
        let goes_on = self.offset.is_some_and(|offset| offset > 1);
        if name.is_empty() || goes_on {
            return Ok(vec![self]);
        }
        // Where there is no text, the read says why.
        let Some(text) = text() else {
            return Ok(vec![self]);
        };
        let definitions = Definitions::of(path, &text);
        let found = definitions.named(name);
        if found.is_empty() {
            let mut reason = format!("No definition of `{name}` was found here.");
            match definitions.nearest(name).join(", ") {
                names if names.is_empty() => reason += " Try code_search with -W.",
                names => reason += &format!(" Nearest names: {names}"),
            }
            return Err(Unread::new(READ_ERROR, reason));
        }
        if found.len() > MAX_DEFINITIONS {
            let lines: Vec<_> = found.iter().map(|symbol| symbol.line.to_string()).collect();
            let reason = format!(
                "`{name}` is defined at lines {}. Give Type.{name} or an offset.",
                lines.join(", ")
            );
            return Err(Unread::new(READ_ERROR, reason));
        }
        let most = self
            .limit
            .filter(|limit| *limit > 0)
            .unwrap_or(DEFINITION_LINES);
        let ranges = found.iter().map(|symbol| Self {
            symbol: None,
            offset: Some(*symbol.lines.start()),
            limit: Some(symbol.lines.clone().count().min(most)),
        });
        Ok(ranges.collect())
    }

    pub(super) fn within(&self, usual: Window) -> Window {
        Window {
            offset: self.offset.unwrap_or(1).max(1),
            limit: self.limit.filter(|limit| *limit > 0).unwrap_or(usual.limit),
            ..usual
        }
    }
}
