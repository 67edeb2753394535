//! Finding and reading the code for a prompt. It blocks, so it has a thread of its own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use consort_files::Window;
use consort_finder::{CodeQuery, Passage, Suggestion};
use consort_policy::{Access, Verdict};
use consort_protocol::Error;
use consort_tools::{LocalWorkspace, ShownLines};
use tokio::sync::oneshot;

use super::{READ_TOOL, mentions::mentions};
use crate::NestedInstructions;

/// For the passages and the list of other places, which gets what the passages leave. With the words around them, the
/// finder's part stays within 6,000 bytes.
const PASSAGE_BYTES: usize = 5700;
const PLACES_BYTES: usize = 450;
/// For one file that is named with `@`, and for all of them.
const MENTION_BYTES: usize = 32_000;
const ALL_MENTIONS_BYTES: usize = 64_000;
const FOCUSED_FILES: usize = 2;

/// A turn's request for the code that suits its prompt.
pub(crate) struct CodeRequest {
    pub(super) workspace: Arc<LocalWorkspace>,
    pub(super) instructions: NestedInstructions,
    pub(super) text: String,
    pub(super) is_follow_up: bool,
    /// Otherwise places are only named.
    pub(super) may_show_code: bool,
    pub(super) reply: oneshot::Sender<Gathered>,
}

#[derive(Default)]
pub(super) struct Gathered {
    pub shown: Vec<Shown>,
    /// What is worth naming and is not shown, a line for each file.
    pub places: String,
    pub focus: Vec<PathBuf>,
}

pub(super) struct Shown {
    pub path: PathBuf,
    pub lines: ShownLines,
    /// The definition in whose middle the lines begin, or nothing.
    pub within: String,
    /// The instructions that a read of the file would bring, each with the key of its note.
    pub instructions: Vec<(String, String)>,
}

/// The policy asks its host only about commands.
struct NoCommands;

impl consort_policy::Host for NoCommands {
    fn sandbox(&self) -> Result<(), Error> {
        Err(Error::failed("no command is run here"))
    }

    fn uncommitted(&self) -> Vec<String> {
        Vec::new()
    }
}

impl CodeRequest {
    pub fn serve(requests: Vec<Self>) {
        for request in requests {
            if !request.reply.is_closed() {
                let gathered = request.gather();
                request.reply.send(gathered).ok();
            }
        }
    }

    fn gather(&self) -> Gathered {
        let mut gathered = Gathered::default();
        self.add_mentions(&mut gathered);

        let root = self.workspace.project.root();
        let hidden = |path: &Path| self.workspace.policy.hides_by_path(path);
        let query = CodeQuery {
            is_follow_up: self.is_follow_up,
            ..CodeQuery::new(&self.text, PASSAGE_BYTES)
        };
        let suggestion = self.workspace.finder.suggest(&query, &hidden);
        let mut unshown = Vec::new();
        let mut room = PASSAGE_BYTES;
        for passage in &suggestion.passages {
            let path = root.join(&passage.path);
            let is_shown = |line: usize| {
                gathered
                    .shown
                    .iter()
                    .any(|shown| shown.path == path && shown.lines.has_line(line))
            };
            if is_shown(*passage.lines.start()) && is_shown(*passage.lines.end()) {
                continue;
            }
            let window = Window {
                offset: *passage.lines.start(),
                limit: passage.lines.clone().count(),
                max_bytes: PASSAGE_BYTES,
            };
            match self.show(path, window, cut_definitions(passage)) {
                Some(shown) => {
                    room = room.saturating_sub(shown.lines.with_heading(&shown.within).len());
                    gathered.shown.push(shown);
                }
                None => unshown.push(passage),
            }
        }
        unshown.extend(&suggestion.others);
        gathered.places = self.list_places(
            &unshown,
            &suggestion,
            &gathered.shown,
            room.min(PLACES_BYTES),
        );
        for file in suggestion.files.iter().take(FOCUSED_FILES) {
            gathered.focus.push(root.join(file));
        }
        gathered
    }

    fn add_mentions(&self, gathered: &mut Gathered) {
        let mut room = ALL_MENTIONS_BYTES;
        for mention in mentions(&self.workspace.project, &self.text) {
            gathered.focus.push(mention.path.clone());
            let window = Window {
                max_bytes: MENTION_BYTES.min(room),
                ..mention.window
            };
            if room > 0
                && mention.path.is_file()
                && let Some(shown) = self.show(mention.path, window, String::new())
            {
                room = room.saturating_sub(shown.lines.text().len() + 1);
                gathered.shown.push(shown);
            }
        }
    }

    fn show(&self, path: PathBuf, window: Window, within: String) -> Option<Shown> {
        if !self.may_show_code || !self.may_read(&path) {
            return None;
        }
        let LocalWorkspace {
            project, policy, ..
        } = &*self.workspace;
        let hidden = |path: &Path| policy.hides(path);
        let lines = ShownLines::read(project, &path, window, &hidden, &policy.redactor(&[]))?;
        // Such a file could pass what follows for the user's words.
        if lines.text().contains("</context>") {
            return None;
        }
        Some(Shown {
            instructions: self.instructions.for_file(project.root(), &path),
            path,
            lines,
            within,
        })
    }

    /// Nobody is asked, and no mode opens a secret or what lies outside the project: the text may be a pasted issue.
    /// This makes the policy walk the project, which the redactor needs in order to know every secret.
    fn may_read(&self, path: &Path) -> bool {
        let policy = &self.workspace.policy;
        let is_inside = path.starts_with(self.workspace.project.root())
            || policy
                .added_folders()
                .iter()
                .any(|folder| path.starts_with(folder));
        if !is_inside || policy.hides_from_diffs(path) {
            return false;
        }
        let accesses = [
            Access::Tool(READ_TOOL.to_owned()),
            Access::Read(path.to_owned()),
        ];
        let is_allowed =
            |access| matches!(policy.judge(access, true, &NoCommands), Verdict::Allow(_));
        accesses.iter().all(is_allowed)
    }

    /// Lines such as `src/cart.py add_item:10-24 total:40-52`.
    fn list_places(
        &self,
        passages: &[&Passage],
        suggestion: &Suggestion,
        shown: &[Shown],
        max_bytes: usize,
    ) -> String {
        let mut files: Vec<(&str, Vec<String>)> = Vec::new();
        let root = self.workspace.project.root();
        for passage in passages {
            let (name, lines) = match passage.within.last() {
                Some(symbol) => (symbol.name.as_str(), &symbol.lines),
                None => ("lines", &passage.lines),
            };
            let is_shown = shown.iter().any(|shown| {
                shown.path == root.join(&passage.path)
                    && shown.lines.has_line(*passage.lines.start())
                    && shown.lines.has_line(*passage.lines.end())
            });
            if is_shown {
                continue;
            }
            let entry = format!(" {name}:{}-{}", lines.start(), lines.end());
            match files.iter_mut().find(|(path, _)| *path == passage.path) {
                Some((_, entries)) if entries.contains(&entry) => {}
                Some((_, entries)) => entries.push(entry),
                None => files.push((&passage.path, vec![entry])),
            }
        }
        for path in suggestion.files.iter().take(FOCUSED_FILES) {
            let is_shown = shown.iter().any(|shown| shown.path == root.join(path));
            if !is_shown && !files.iter().any(|(listed, _)| listed == path) {
                files.push((path, Vec::new()));
            }
        }
        if let Some(tests) = &suggestion.tests
            && !shown.iter().any(|shown| shown.path == root.join(tests))
        {
            files.retain(|(path, _)| path != tests);
            files.insert(
                files.len().min(FOCUSED_FILES),
                (tests, vec![" (tests)".to_owned()]),
            );
        }
        let mut text = String::new();
        for (path, entries) in files {
            let line = format!(
                "{}{}\n",
                path.replace(char::is_control, "?"),
                entries.concat()
            );
            if text.len() + line.len() <= max_bytes {
                text += &line;
            }
        }
        text
    }
}

/// Such as `Cart.add_item`, for the definitions whose first lines are above the passage.
fn cut_definitions(passage: &Passage) -> String {
    let above = passage
        .within
        .iter()
        .filter(|symbol| symbol.line < *passage.lines.start());
    let names: Vec<_> = above.map(|symbol| symbol.name.as_str()).collect();
    names[names.len().saturating_sub(2)..].join(".")
}
