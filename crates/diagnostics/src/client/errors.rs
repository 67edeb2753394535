//! The three ways to learn a file's errors.
//!
//! A server that answers requests for them says when it is done. Of one that only publishes them, that is guessed from
//! its silence.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};
use url::Url;

use super::{Client, list, number, uri};
use crate::{Diagnostic, Error};

/// The command by which typescript-language-server passes a request to the compiler.
const TSSERVER_REQUEST: &str = "typescript.tsserverRequest";
/// Some servers publish a file's syntax errors first, and its type errors a moment later.
const SILENCE_AFTER_ALL: Duration = Duration::from_millis(500);
/// Some publish nothing for a file whose errors have not changed.
const SILENCE_AFTER_SOME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Answers {
    pub errors: Vec<Diagnostic>,
    /// The files that the server would not check, such as one that is in no package.
    pub refused: Vec<PathBuf>,
}

impl Client {
    /// The errors in these open documents.
    pub async fn errors_in(&mut self, paths: &[PathBuf]) -> Result<Answers, Error> {
        while self.is_loading {
            self.listen().await?;
        }
        let commands = list(&self.capabilities["executeCommandProvider"]["commands"]);
        let has_tsserver = commands.iter().any(|it| it == TSSERVER_REQUEST);
        if !has_tsserver {
            self.await_publications(paths).await?;
        }
        let mut answers = Answers::default();
        for path in paths {
            let errors = if has_tsserver {
                self.ask_tsserver(path).await
            } else if self.answers_pulls {
                self.pull(path).await
            } else {
                let document = self.documents.get(path);
                Ok(document.map(|it| it.errors.clone()).unwrap_or_default())
            };
            match errors {
                Ok(errors) => answers.errors.extend(errors),
                Err(Error::Refused { .. }) => answers.refused.push(path.clone()),
                Err(error) => return Err(error),
            }
        }
        Ok(answers)
    }

    async fn pull(&mut self, path: &Path) -> Result<Vec<Diagnostic>, Error> {
        let params = json!({ "textDocument": { "uri": uri(path) } });
        let report = self.request("textDocument/diagnostic", params).await?;
        Ok(errors_among(path, &report["items"]))
    }

    async fn ask_tsserver(&mut self, path: &Path) -> Result<Vec<Diagnostic>, Error> {
        let mut errors = Vec::new();
        for command in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
            let arguments = json!([command, { "file": uri(path) }]);
            let params = json!({ "command": TSSERVER_REQUEST, "arguments": arguments });
            let response = self.request("workspace/executeCommand", params).await?;
            // The server outlives its compiler, and then has no errors for any file.
            if response["type"] == "noServer" {
                return Err(Error::Exited("its compiler has stopped".to_owned()));
            }
            for item in list(&response["body"]) {
                if item["category"] == "error" {
                    errors.push(Diagnostic {
                        path: path.to_owned(),
                        line: number(&item["start"]["line"]).saturating_sub(1),
                        column: number(&item["start"]["offset"]),
                        code: code_of(item),
                        message: item["text"].as_str().unwrap_or_default().to_owned(),
                    });
                }
            }
        }
        Ok(errors)
    }

    /// Returns at once for a server that answers requests, or as soon as it says that it does.
    async fn await_publications(&mut self, paths: &[PathBuf]) -> Result<(), Error> {
        while !self.answers_pulls {
            if !self.in_progress.is_empty() {
                self.listen().await?;
                continue;
            }
            let mut documents = paths.iter().filter_map(|path| self.documents.get(path));
            let silence = if documents.all(|document| document.is_published) {
                SILENCE_AFTER_ALL
            } else {
                SILENCE_AFTER_SOME
            };
            if !self.listen_until(self.last_activity + silence).await? {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn take_publication(&mut self, params: &Value) {
        let url = params["uri"].as_str().and_then(|it| Url::parse(it).ok());
        let Some(path) = url.and_then(|url| url.to_file_path().ok()) else {
            return;
        };
        let Some(document) = self.documents.get_mut(&path) else {
            return;
        };
        if let Some(version) = params["version"].as_i64()
            && version < document.version
        {
            return;
        }
        document.errors = errors_among(&path, &params["diagnostics"]);
        document.is_published = true;
        self.last_activity = tokio::time::Instant::now();
    }
}

/// Leaves out warnings and hints.
fn errors_among(path: &Path, diagnostics: &Value) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for item in list(diagnostics) {
        if item["severity"].as_u64().is_none_or(|level| level == 1) {
            let start = &item["range"]["start"];
            errors.push(Diagnostic {
                path: path.to_owned(),
                line: number(&start["line"]),
                column: number(&start["character"]),
                code: code_of(item),
                message: item["message"].as_str().unwrap_or_default().to_owned(),
            });
        }
    }
    errors
}

fn code_of(item: &Value) -> Option<String> {
    let code = &item["code"];
    (!code.is_null()).then(|| code.to_string())
}
