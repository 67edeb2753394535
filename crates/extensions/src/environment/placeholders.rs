//! The values of the placeholders in prompts, such as `{CODEBUFF_FILE_TREE_PROMPT}`.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use consort_common::{LogError, lock};
use consort_config::instructions;
use consort_files::{BYTES_PER_TOKEN, Git, Tree};
use consort_finder::{tree_around, tree_with_symbols};
use consort_team::Team;
use consort_tools::LocalWorkspace;

use super::git_state;
use crate::Host;

pub(super) const INSTRUCTIONS: &str = "CODEBUFF_KNOWLEDGE_FILES_CONTENTS";
pub(super) const TREE: &str = "CONSORT_BRIEFING_TREE";
pub(super) const SHORT_TREE: &str = "CONSORT_SHORT_BRIEFING_TREE";
const PROJECT_ROOT: &str = "CODEBUFF_PROJECT_ROOT";
const USER_CWD: &str = "CODEBUFF_USER_CWD";
const SYSTEM_INFO: &str = "CODEBUFF_SYSTEM_INFO_PROMPT";
/// The placeholders whose values do not change as agents work.
pub(super) const STABLE: [&str; 4] = [INSTRUCTIONS, PROJECT_ROOT, USER_CWD, SYSTEM_INFO];

pub(super) const TREE_TOKENS: usize = 500;
/// A model that has been shown the code needs less of the tree.
pub(super) const TREE_TOKENS_BESIDE_CODE: usize = 220;
/// This keeps the fixed prompt of fast mode under 5,000 bytes.
pub(super) const SHORT_TREE_TOKENS: usize = 190;

/// Finds the values by looking at the machine. Every method blocks.
#[derive(Clone)]
pub(super) struct Placeholders {
    pub host: Arc<dyn Host>,
    pub workspace: Arc<LocalWorkspace>,
    pub copy_team: Option<Arc<Team>>,
    /// Whether the turn's request came with changes to review.
    pub request_holds_diff: Arc<AtomicBool>,
}

impl Placeholders {
    /// Returns `None` if there is no placeholder of this name.
    pub fn value(&self, name: &str) -> Option<String> {
        Some(match name {
            INSTRUCTIONS => self.instructions(),
            TREE => self.plain_tree(&[], TREE_TOKENS),
            SHORT_TREE => self.plain_tree(&[], SHORT_TREE_TOKENS),
            "CODEBUFF_FILE_TREE_PROMPT_SMALL" => self.tree_with_symbols(2_500),
            "CODEBUFF_FILE_TREE_PROMPT" => self.tree_with_symbols(10_000),
            "CODEBUFF_FILE_TREE_PROMPT_LARGE" => self.tree_with_symbols(190_000),
            "CODEBUFF_GIT_CHANGES_PROMPT" => self.git_state_and_diff(),
            SYSTEM_INFO => system(),
            PROJECT_ROOT | USER_CWD => self.workspace.project.root().display().to_string(),
            "CODEBUFF_CURRENT_DATE" => today(),
            "CONSORT_CHANGES" => self.changes_to_review(),
            _ => return None,
        })
    }

    pub fn git(&self) -> Option<Git> {
        Git::open(&self.workspace.project, self.host.command_env().to_vec())
    }

    /// This judges by the path alone. The full check walks the project, which a first request cannot wait for.
    fn hides(&self, path: &Path) -> bool {
        self.workspace.policy.hides_by_path(path)
    }

    /// An agent in a copy gets the project's own instructions too, because the folders above a copy are consort's.
    fn instructions(&self) -> String {
        let on_disk = &self.host.config().on_disk;
        let (text, problems) =
            instructions::load(on_disk, self.host.given_files(), &|path| self.hides(path));
        lock(&self.host.shared().instruction_problems).extend(problems);
        self.added_folders() + &text
    }

    /// This stands with the instructions, so that every agent has it and pruning keeps it.
    fn added_folders(&self) -> String {
        let policy = &self.workspace.policy;
        let verb = if policy.is_for_worktree() {
            "read, but not change,"
        } else {
            "work in"
        };
        let mut text = String::new();
        for folder in policy.added_folders() {
            text += &format!(
                "You may also {verb} {}, by its full path.\n",
                folder.display()
            );
        }
        text
    }

    /// The real paths in `focus` and their neighbours come first.
    pub fn plain_tree(&self, focus: &[PathBuf], tokens: usize) -> String {
        if let Some(given) = self.given_tree(tokens) {
            return given;
        }
        let hidden = |path: &Path| self.hides(path);
        describe_tree(tree_around(&self.workspace.project, focus, tokens, &hidden))
    }

    fn tree_with_symbols(&self, tokens: usize) -> String {
        if let Some(given) = self.given_tree(tokens) {
            return given;
        }
        let hidden = |path: &Path| self.workspace.policy.hides(path);
        describe_tree(tree_with_symbols(
            &self.workspace.project,
            &[],
            tokens,
            &hidden,
        ))
    }

    /// The names of the embedding program's `project_files`, if there are any.
    fn given_tree(&self, tokens: usize) -> Option<String> {
        let files = self.host.given_files().project_files;
        if files.is_empty() {
            return None;
        }
        let project = &self.host.config().on_disk.project;
        let mut paths = files
            .keys()
            .filter_map(|name| project.resolve(name).ok())
            .filter(|path| !self.hides(path));
        let mut text = "Files:\n".to_owned();
        while text.len() < tokens * BYTES_PER_TOKEN
            && let Some(path) = paths.next()
        {
            text += &project.display(&path);
            text.push('\n');
        }
        let more = paths.count();
        if more > 0 {
            text += &format!("and {more} more\n");
        }
        Some(text)
    }

    fn git_state_and_diff(&self) -> String {
        let Some(git) = self.git() else {
            return String::new();
        };
        let state = git.state(&|path| self.hides(path));
        git_state::describe(state.as_ref(), true) + &self.uncommitted_diff()
    }
}

fn describe_tree(tree: consort_files::Result<Tree>) -> String {
    let tree = tree.log_error("list the project's files");
    match tree.map(|tree| tree.text).unwrap_or_default().trim_end() {
        "" => "The project has no files yet.\n".to_owned(),
        text => format!("Files:\n{text}\n"),
    }
}

pub(super) fn system() -> String {
    format!(
        "System: {} {}, bash",
        std::env::consts::OS,
        std::env::consts::ARCH
    )
}

pub(super) fn today() -> String {
    chrono::Local::now().date_naive().to_string()
}
