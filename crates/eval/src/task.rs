//! One piece of work, and what decides it.

use std::{collections::BTreeMap, path::Path};

use base64::{DecodeError, Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// A request against one commit of a repository. It is written as one line of JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// Its name in results.
    pub id: String,
    /// A path or a URL.
    pub repo: String,
    /// Where the contestant starts.
    pub commit: String,
    /// All that the contestant is told.
    pub prompt: String,
    /// The command that must exit with 0. Only BuffBench and SWE-bench tasks may lack one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Prepares each copy, before any change is made to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// On a runner, the container image in which `setup`, an agent's commands and `check` run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The folder in which that image has the project installed, such as `/testbed`. The copy takes its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    /// Variables for `setup`, the contestant and `check`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Files and folders that count as the contestant's work, although they are named like tests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub editable: Vec<String>,
    /// The hidden tests by path. `None` removes a file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tests: BTreeMap<String, Option<TestFile>>,
    /// Hidden tests, as a patch.
    #[serde(default, alias = "test_patch", skip_serializing_if = "Option::is_none")]
    pub test_patch: Option<String>,
    /// The true change, as a patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// A commit that has the true change, for a task without `reference`.
    #[serde(
        default,
        alias = "reference_commit",
        skip_serializing_if = "Option::is_none"
    )]
    pub reference_commit: Option<String>,
    /// Files that judges read as they were at `commit`.
    #[serde(default, alias = "judge_files", skip_serializing_if = "Vec::is_empty")]
    pub judge_files: Vec<String>,
    /// Commands whose output judges read. They decide nothing.
    #[serde(
        default,
        alias = "judge_commands",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub judge_commands: Vec<String>,
}

/// The content of a hidden test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "each of `tests` must be a file's text, {\"base64\": ...} or null"
)]
pub enum TestFile {
    /// An ordinary file in UTF-8.
    Text(String),
    /// Any other.
    Encoded {
        /// Its bytes.
        base64: String,
        /// Whether it can be run.
        #[serde(default)]
        executable: bool,
    },
}

/// What is wrong with a task's fields.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TaskError {
    #[error("`{field}` must be one line of text")]
    NotOneLine { field: &'static str },
    #[error("`workdir` must be the absolute path of the project's folder in the task's `image`")]
    Workdir,
    #[error("`prompt` is empty")]
    EmptyPrompt,
    #[error("`{field}` has a no-break space (U+00A0); type a plain one")]
    NoBreakSpace { field: &'static str },
    #[error("the test {path:?} must be a path from the repository's root, such as tests/a.py")]
    TestPath { path: String },
    #[error("the test {path}: bad base64: {source}")]
    TestContent { path: String, source: DecodeError },
    #[error("the variable {name:?} cannot be set")]
    Variable { name: String },
}

impl TestFile {
    pub(crate) fn new(bytes: Vec<u8>, executable: bool) -> Self {
        match str::from_utf8(&bytes) {
            Ok(text) if !executable => Self::Text(text.to_owned()),
            _ => Self::Encoded {
                base64: BASE64_STANDARD.encode(bytes),
                executable,
            },
        }
    }

    /// Its bytes and git's mode for it.
    pub(crate) fn content(&self) -> Result<(Vec<u8>, &'static str), DecodeError> {
        match self {
            Self::Text(text) => Ok((text.clone().into_bytes(), "100644")),
            Self::Encoded { base64, executable } => {
                let bytes = BASE64_STANDARD.decode(base64)?;
                Ok((bytes, if *executable { "100755" } else { "100644" }))
            }
        }
    }
}

impl Task {
    pub(crate) fn has_hidden_tests(&self) -> bool {
        !self.tests.is_empty() || self.test_patch.is_some()
    }

    pub(crate) fn has_reference(&self) -> bool {
        self.reference.is_some() || self.reference_commit.is_some()
    }

    /// Drops what is blank, and says what is wrong with the rest.
    pub(crate) fn tidy(mut self) -> Result<Self, TaskError> {
        for (name, text) in [
            ("id", &mut self.id),
            ("repo", &mut self.repo),
            ("commit", &mut self.commit),
        ] {
            *text = text.trim().to_owned();
            if text.is_empty() || text.contains(char::is_control) {
                return Err(TaskError::NotOneLine { field: name });
            }
        }
        if self.prompt.trim().is_empty() {
            return Err(TaskError::EmptyPrompt);
        }
        for text in [
            &mut self.check,
            &mut self.setup,
            &mut self.image,
            &mut self.workdir,
            &mut self.test_patch,
            &mut self.reference,
            &mut self.reference_commit,
        ] {
            text.take_if(|text| text.trim().is_empty());
        }
        for text in [&mut self.image, &mut self.workdir].into_iter().flatten() {
            *text = text.trim().to_owned();
        }
        if let Some(folder) = self.workdir.as_deref().map(Path::new)
            && (self.image.is_none() || !folder.is_absolute() || folder.file_name().is_none())
        {
            return Err(TaskError::Workdir);
        }
        for (name, command) in [("check", &mut self.check), ("setup", &mut self.setup)] {
            let Some(command) = command else { continue };
            // The shell would take either for part of a word, and every contestant would fail.
            *command = command.replace("\r\n", "\n");
            if command.contains('\u{a0}') {
                return Err(TaskError::NoBreakSpace { field: name });
            }
        }
        for (path, file) in &self.tests {
            let is_odd =
                |name: &str| matches!(name, "" | "." | "..") || name.eq_ignore_ascii_case(".git");
            if path.split('/').any(is_odd) || path.contains(['\0', '\\']) {
                return Err(TaskError::TestPath { path: path.clone() });
            }
            if let Some(file) = file
                && let Err(source) = file.content()
            {
                return Err(TaskError::TestContent {
                    path: path.clone(),
                    source,
                });
            }
        }
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(TaskError::Variable { name: name.clone() });
            }
        }
        Ok(self)
    }
}
