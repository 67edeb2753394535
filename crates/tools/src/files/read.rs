//! The tool that reads text files, notebooks, images and PDFs.

mod input;

use std::{path::Path, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use consort_engine::{Lane, ToolError, ToolOutput, ToolResult};
use consort_files::{Content, ErrorKind, PageRange, Pdf, Window};
use consort_policy::Access;
use consort_protocol::{Action, FileRead, Part, ToolInfo, ToolKind};
use input::{Lines, ReadInput};
use serde_json::{Value, json};

use super::{excerpts, freshness};
use crate::{
    CallContext, LocalWorkspace,
    overrides::{Override, RunOverride, parse},
    workspace::Scope,
    workspace_tool::WorkspaceTool,
};

/// What one call may put before a model.
const CALL_BYTES: usize = 200_000;
const CALL_IMAGES: usize = 8;
const DEFAULT_PAGES: usize = 20;
/// Scripts expect whole files, up to this size.
const SCRIPT_FILE_BYTES: usize = 1 << 20;

// Codebuff's scripts look for these in place of a file's content.
const BLOCKED: &str = "[BLOCKED]";
const OUTSIDE_PROJECT: &str = "[FILE_OUTSIDE_PROJECT]";
const DOES_NOT_EXIST: &str = "[FILE_DOES_NOT_EXIST]";
const TOO_LARGE: &str = "[FILE_TOO_LARGE]";
const READ_ERROR: &str = "[FILE_READ_ERROR]";

pub(crate) struct ReadFiles;

impl WorkspaceTool for ReadFiles {
    type Input = ReadInput;
    const NAME: &'static str = "read_files";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Read)
        .verb("Read")
        .foreign_names(&["Read", "NotebookRead"]);
    const DESCRIPTION: &'static str = "Read files, images and PDFs. Of a big file, ask for a symbol (a definition's name) or lines.";
    const OVERRIDE: Option<RunOverride> = Some(|input, over| Box::pin(run_override(input, over)));

    fn lane(_: &ReadInput) -> Lane {
        Lane::Look
    }

    fn summary(input: &ReadInput) -> String {
        let paths: Vec<_> = input.files().into_iter().map(|(path, _)| path).collect();
        paths.join(", ")
    }

    fn action(input: ReadInput) -> Option<Action> {
        let file = |(path, lines): (&str, Lines)| FileRead {
            path: path.to_owned(),
            line: lines.offset.map(|line| line as u64),
        };
        let files = input.files().into_iter().map(file).collect();
        Some(Action::Read { files })
    }

    async fn run(
        input: ReadInput,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> ToolResult {
        if input.files().is_empty() {
            return Err("Give at least one path.".into());
        }
        let mut requests = Vec::new();
        for (name, lines) in input.files() {
            let path = match workspace.readable(Some(name), call).await {
                Ok(path) => Ok(path),
                Err(ToolError::Failed(reason)) => {
                    Err(Unread::new(refusal_marker(workspace, name), reason))
                }
                Err(ToolError::Stopped) => return Err(ToolError::Stopped),
            };
            requests.push((name.to_owned(), path, lines));
        }
        let reading = workspace.blocking(call, move |scope| {
            let mut results = Results::default();
            for (name, path, lines) in requests {
                let wanted = path.and_then(|path| {
                    let ranges =
                        lines.ranges(&path, || excerpts::whole_text(scope.project, &path))?;
                    Ok((path, ranges))
                });
                match wanted {
                    Ok((path, ranges)) => {
                        for range in &ranges {
                            let file = read(scope, &path, range, &mut results.output);
                            results.add(&name, file);
                        }
                    }
                    Err(unread) => results.add(&name, Err(unread)),
                }
            }
            Ok(results.finish())
        });
        reading.await
    }
}

fn refusal_marker(workspace: &LocalWorkspace, typed: &str) -> &'static str {
    let root = workspace.project.root();
    let is_inside = workspace
        .resolve(typed)
        .is_ok_and(|path| path.starts_with(root));
    if is_inside { BLOCKED } else { OUTSIDE_PROJECT }
}

/// What is shown of one file.
struct Shown {
    content: String,
    /// What the model should know besides, such as that lines were left out.
    note: Option<String>,
}

/// Why a file was not read.
struct Unread {
    /// For scripts.
    marker: &'static str,
    /// For the model.
    reason: String,
}

impl Unread {
    fn new(marker: &'static str, reason: impl Into<String>) -> Self {
        Self {
            marker,
            reason: reason.into(),
        }
    }

    fn result_is_full() -> Self {
        Self::new(
            TOO_LARGE,
            "Not read, because this result is full. Ask for it in another call.",
        )
    }
}

impl From<consort_files::Error> for Unread {
    fn from(error: consort_files::Error) -> Self {
        let marker = match error.kind {
            ErrorKind::NotFound => DOES_NOT_EXIST,
            ErrorKind::TooLarge => TOO_LARGE,
            _ => READ_ERROR,
        };
        Self::new(marker, error.message)
    }
}

/// A call's result, built up file by file. The call fails only if no file was read.
#[derive(Default)]
struct Results {
    output: ToolOutput,
    values: Vec<Value>,
    has_read_any: bool,
}

impl Results {
    fn add(&mut self, name: &str, file: Result<Shown, Unread>) {
        let text = &mut self.output.text;
        if !text.is_empty() {
            text.push('\n');
        }
        text.extend(["==> ", name, " <==\n"]);
        let note = match file {
            Ok(Shown { content, note }) => {
                self.has_read_any = true;
                text.push_str(&content);
                self.values
                    .push(json!({ "path": name, "content": content }));
                note
            }
            Err(Unread { marker, reason }) => {
                self.values.push(json!({ "path": name, "content": marker }));
                Some(reason)
            }
        };
        if !text.ends_with('\n') {
            text.push('\n');
        }
        if let Some(note) = note {
            text.extend(["[", note.trim_matches(['[', ']']), "]\n"]);
        }
    }

    fn finish(self) -> ToolOutput {
        ToolOutput {
            value: self.values.into(),
            is_error: !self.has_read_any,
            ..self.output
        }
    }
}

/// Reads as much of a file as `output` still has room for. An image, and the note that it was read, go to `output`.
fn read(
    scope: &Scope<'_>,
    path: &Path,
    lines: &Lines,
    output: &mut ToolOutput,
) -> Result<Shown, Unread> {
    let for_model = scope.call.is_model_call();
    let mut usual = Window::default();
    if for_model {
        let room = CALL_BYTES.saturating_sub(output.text.len());
        if room == 0 {
            return Err(Unread::result_is_full());
        }
        usual.max_bytes = usual.max_bytes.min(room);
    } else {
        usual.limit = usize::MAX;
        usual.max_bytes = SCRIPT_FILE_BYTES;
    }
    match content(scope, path, lines.within(usual))? {
        Content::Text(mut excerpt) => {
            // A script that wrote back part of a file as the whole would lose the rest.
            let is_cut = lines.is_whole_file() && excerpt.last_line < excerpt.total_lines;
            if is_cut && !for_model {
                return Err(Unread::new(
                    TOO_LARGE,
                    "The file is over 1 MB. Read it by line ranges.",
                ));
            }
            freshness::note_read(
                &mut output.effects.facts.knowledge,
                path,
                excerpt.fingerprint,
            );
            let mut note = excerpt.note();
            if note.is_none() && excerpt.text.is_empty() {
                note = Some("The file is empty.".to_owned());
            }
            // The landmarks of a file that was cut go on to its end, so that the rest can be read by name.
            let last = if is_cut {
                excerpt.total_lines
            } else {
                excerpt.last_line
            };
            if for_model
                && let Some(landmarks) =
                    excerpts::landmarks(scope.project, path, excerpt.first_line, last)
            {
                note = Some(
                    note.map_or_else(|| landmarks.clone(), |note| format!("{note} {landmarks}")),
                );
            }
            let read_more = |window| content(scope, path, window);
            excerpts::redact_range(&mut excerpt, || scope.call.redactor(), read_more);
            let content = excerpt.text;
            Ok(Shown { content, note })
        }
        Content::Image(_) | Content::Pdf(_) if output.media.len() >= CALL_IMAGES => {
            Err(Unread::result_is_full())
        }
        Content::Pdf(pdf) => read_pages(scope, &pdf, lines, usual.max_bytes, output),
        Content::Image(image) => {
            output.media.push(Part::Media {
                data: BASE64_STANDARD.encode(&image.bytes),
                media_type: image.media_type.to_owned(),
            });
            Ok(Shown {
                content: format!("[{}, attached]", image.media_type),
                note: image
                    .scaled_from
                    .map(|(width, height)| format!("Scaled down from {width}x{height} pixels.")),
            })
        }
        Content::Binary { size } => {
            let reason = format!("A binary file of {size} bytes. Inspect it with a command.");
            Err(Unread::new(READ_ERROR, reason))
        }
    }
}

/// A script gets a notebook's JSON, which it may parse or write back.
fn content(scope: &Scope<'_>, path: &Path, window: Window) -> consort_files::Result<Content> {
    if scope.call.is_model_call() {
        scope.project.read_as_cells(path, window, scope.hidden)
    } else {
        scope.project.read(path, window, scope.hidden)
    }
}

/// In a PDF, the offset and the limit count pages.
fn read_pages(
    scope: &Scope<'_>,
    pdf: &Pdf,
    lines: &Lines,
    max_bytes: usize,
    output: &mut ToolOutput,
) -> Result<Shown, Unread> {
    let range = PageRange {
        first: lines.offset.unwrap_or(1),
        count: lines
            .limit
            .filter(|limit| *limit > 0)
            .unwrap_or(DEFAULT_PAGES),
        max_bytes,
    };
    let pages = pdf.pages(range, &scope.call.redactor())?;
    if let Some(document) = pages.document {
        output.media.push(Part::Media {
            data: BASE64_STANDARD.encode(document),
            media_type: "application/pdf".to_owned(),
        });
    }
    Ok(Shown {
        content: pages.text,
        note: pages.note,
    })
}

/// The handler is asked for the permitted paths, and gives each one's whole text, or `null`.
async fn run_override(json: Value, over: Override) -> ToolResult {
    let input: ReadInput = parse(&json)?;
    let mut requests = Vec::new();
    let mut permitted = Vec::new();
    for (name, lines) in input.files() {
        let access = Access::Read(over.workspace.resolve(name)?);
        let mut refusal = None;
        match over.context.permit(&access).await {
            Ok(_) => permitted.push(name),
            Err(ToolError::Failed(reason)) => refusal = Some(reason),
            Err(ToolError::Stopped) => return Err(ToolError::Stopped),
        }
        requests.push((name, lines, refusal));
    }
    let mut found = ToolOutput::default();
    if !permitted.is_empty() {
        found = over.hand_over(json!({ "filePaths": permitted })).await?;
    }
    if found.is_error {
        return Ok(found);
    }
    let mut results = Results::default();
    for (name, lines, refusal) in requests {
        let text = &found.value[name];
        let ranges = match refusal {
            Some(reason) => Err(Unread::new(BLOCKED, reason)),
            None => lines.ranges(Path::new(name), || text.as_str().map(str::to_owned)),
        };
        match ranges {
            Ok(ranges) => {
                for range in &ranges {
                    results.add(name, excerpt_of(text, range, over.context.is_model_call()));
                }
            }
            Err(unread) => results.add(name, Err(unread)),
        }
    }
    Ok(results.finish())
}

/// The wanted lines of a text that a handler gave.
fn excerpt_of(text: &Value, lines: &Lines, for_model: bool) -> Result<Shown, Unread> {
    let Some(text) = text.as_str() else {
        return Err(Unread::new(DOES_NOT_EXIST, "The file does not exist."));
    };
    if !for_model && lines.is_whole_file() {
        return Ok(Shown {
            content: text.to_owned(),
            note: None,
        });
    }
    match Content::of(text.into(), lines.within(Window::default())) {
        Ok(Content::Text(excerpt)) => Ok(Shown {
            note: excerpt.note(),
            content: excerpt.text,
        }),
        Ok(_) => Err(Unread::new(READ_ERROR, "It is not text.")),
        Err(error) => Err(Unread::new(READ_ERROR, error.message)),
    }
}
