//! The tools of coordinators and teammates.

mod accept;
mod best_of;
mod board;
mod messages;
mod task;
mod teams;

use std::sync::Arc;

use consort_engine::Tool;

use crate::Team;

pub(crate) fn all(team: &Arc<Team>) -> Vec<Arc<dyn Tool>> {
    let team = || team.clone();
    vec![
        Arc::new(task::Coordinate),
        Arc::new(task::StartTask(team())),
        Arc::new(messages::SendMessage(team())),
        Arc::new(messages::TaskStop(team())),
        Arc::new(messages::TaskOutput(team())),
        Arc::new(board::TaskCreate(team())),
        Arc::new(board::TaskGet(team())),
        Arc::new(board::TaskList(team())),
        Arc::new(board::TaskUpdate(team())),
        Arc::new(teams::TeamCreate(team())),
        Arc::new(teams::TeamDelete(team())),
        Arc::new(accept::AcceptTestChanges(team())),
        Arc::new(best_of::BestOfN(team())),
    ]
}

/// Our names for the tools in an allow-list, which may use Claude Code's.
fn tool_names(given: Option<Vec<String>>) -> Option<Vec<String>> {
    let ours = |name: String| match name.as_str() {
        "Read" => vec!["read_files".to_owned(), "list_directory".to_owned()],
        "Edit" | "MultiEdit" => vec!["str_replace".to_owned(), "apply_patch".to_owned()],
        "Write" => vec!["write_file".to_owned()],
        "Bash" => vec!["run_terminal_command".to_owned()],
        "Grep" => vec!["code_search".to_owned()],
        "Glob" => vec!["glob".to_owned()],
        _ => vec![name],
    };
    given
        .filter(|names| !names.is_empty() && names.iter().all(|name| name != "*"))
        .map(|names| names.into_iter().flat_map(ours).collect())
}
