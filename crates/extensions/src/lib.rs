//! The built-in parts that plug into the engine for one conversation.
//!
//! | Part | What it does |
//! |---|---|
//! | [`Surroundings`] | Is the engine's `Environment`: it fills placeholders in prompts, and briefs agents on the project, and finds the code for a prompt |
//! | [`SearchIndex`] | Keeps the search index current |
//! | [`NestedInstructions`] | Loads a folder's instruction files when work reaches it |
//! | [`Notices`] | Tells the user what is doubtful about the configuration |
//! | [`AgentMentions`] | Tells the lead which agents the user asks for with `@` |
//! | [`MemoryHint`] | Tells the lead where to keep what the user wants remembered |
//! | [`UndoNotice`] | Tells the lead what the user has undone |
//! | [`Diagnostics`] | Tells agents which errors their edits brought in |
//! | [`JobNews`] | Tells agents that their jobs have ended |
//! | [`UserShell`] | Runs the user's own commands, and shows their output to the lead |
//! | [`skill_tool`], [`codebuff_tools`] | Tools that depend on the configuration |
//! | [`script_tool`] | Runs a model's JavaScript, which calls its other tools |
//!
//! They ask a [`Host`] for what they need to know of the client. Which of them a conversation gets, and in what order,
//! is decided in the crate `consort`.

mod agent_programs;
mod background;
mod codebuff_tools;
mod diagnostics;
mod environment;
pub mod findings;
mod job_news;
mod memory_hint;
mod mentions;
mod nested_instructions;
mod notices;
mod run_script;
mod search_index;
mod skill_tool;
mod undo_notice;
mod user_shell;

use std::{
    ffi::OsString,
    path::Path,
    sync::{Arc, Mutex},
};

pub use agent_programs::agent_program;
use background::Batcher;
pub use codebuff_tools::{codebuff_tools, unavailable_tool};
use consort_config::{Resolved, instructions::Given};
use consort_conventions::Problem;
use consort_tools::LocalWorkspace;
pub use diagnostics::Diagnostics;
pub use environment::{CHANGES_TO_REVIEW, Surroundings, sandbox_kind};
pub use job_news::JobNews;
pub use memory_hint::MemoryHint;
pub use mentions::AgentMentions;
pub use nested_instructions::NestedInstructions;
pub use notices::Notices;
pub use run_script::script_tool;
pub use search_index::SearchIndex;
pub use skill_tool::skill_tool;
pub use undo_notice::UndoNotice;
pub use user_shell::UserShell;

/// The client that a conversation belongs to.
pub trait Host: Send + Sync {
    /// The configuration in force.
    fn config(&self) -> &Resolved;

    /// What the client's conversations share.
    fn shared(&self) -> &Shared;

    /// The texts that the embedding program gives in place of files.
    fn given_files(&self) -> Given<'_>;

    /// The embedding program's folder of skills, relative to the project's root.
    fn skills_dir(&self) -> Option<&Path>;

    /// The environment of the processes that consort starts.
    fn command_env(&self) -> &[(OsString, OsString)];

    /// Whether the model's replies come from a recording.
    fn is_replay(&self) -> bool;

    /// Whether the embedding program may refuse a read, or answer it itself.
    fn may_intercept_reads(&self) -> bool;

    /// Whether an agent's briefing must be as short as possible.
    fn wants_short_briefing(&self, agent_type: &str) -> bool;

    /// The name of every tool that an agent could list. It makes the tools, so it is not cheap.
    fn tool_names(self: Arc<Self>, workspace: &Arc<LocalWorkspace>) -> Vec<String>;

    /// Messages about stores that were found damaged and were recovered. Each is given once.
    fn take_recovery_notices(&self) -> Vec<String>;
}

/// State that all conversations of a client share.
#[derive(Default)]
pub struct Shared {
    git_states: Batcher<environment::GitStateRequest>,
    code: Batcher<environment::CodeRequest>,
    indexing: Batcher<search_index::IndexRequest>,
    /// What was wrong with instruction files, which are read at each turn, until the user is told.
    instruction_problems: Mutex<Vec<Problem>>,
    /// The user's answer, once they have been asked.
    accepts_basic_sandbox: std::sync::OnceLock<bool>,
}
