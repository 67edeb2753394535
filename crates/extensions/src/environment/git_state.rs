//! The state of the user's repository, in words for a model.

use std::{path::Path, sync::Arc};

use consort_files::{Git, GitState};
use consort_policy::Policy;
use tokio::sync::oneshot;

const MAX_COMMITS: usize = 3;

/// A turn's request for that text.
pub(crate) struct GitStateRequest {
    pub git: Git,
    pub policy: Arc<Policy>,
    pub with_commits: bool,
    pub reply: oneshot::Sender<String>,
}

impl GitStateRequest {
    /// Asks git once. A file that any of the requests' policies hides is left out for all.
    pub fn serve(requests: Vec<Self>) {
        let hidden = |path: &Path| {
            requests
                .iter()
                .any(|request| request.policy.hides_by_path(path))
        };
        let state = requests.first().and_then(|first| first.git.state(&hidden));
        for request in requests {
            let text = describe(state.as_ref(), request.with_commits);
            request.reply.send(text).ok();
        }
    }
}

pub(super) fn describe(state: Option<&GitState>, with_commits: bool) -> String {
    let Some(state) = state else {
        return String::new();
    };
    let branch = state.branch.as_deref().unwrap_or("no branch");
    let mut text = format!("Git, as this turn began: on {branch}, ");
    if state.status.is_empty() {
        text += "clean.\n";
    } else {
        text += &format!("with changes:\n{}\n", state.status.join("\n"));
    }
    if state.status_omitted > 0 {
        text += &format!("and {} more\n", state.status_omitted);
    }
    if with_commits && !state.commits.is_empty() {
        let latest = &state.commits[..state.commits.len().min(MAX_COMMITS)];
        text += &format!("Latest commits:\n{}\n", latest.join("\n"));
    }
    text
}
