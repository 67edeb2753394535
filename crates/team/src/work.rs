//! The work in an agent's tree, until it has landed.

use consort_protocol::{AgentId, ChangeState};
use consort_worktree::{Change, Conflict, Kept, Tree};

use crate::{Team, blocking};

impl Team {
    /// Commits an agent's tree. `None` if it holds nothing that has not landed.
    pub(crate) async fn commit(
        &self,
        agent: &AgentId,
        message: &str,
    ) -> Result<Option<Change>, String> {
        let (trees, name, message) = (
            self.require_trees().await?,
            self.tree_name(agent),
            message.to_owned(),
        );
        blocking(move || {
            trees
                .get(&name)?
                .map_or_else(|| trees.change(&name), |tree| tree.commit(&message))
        })
        .await
    }

    /// An agent's last commit, unless it has landed.
    pub(crate) async fn last_change(&self, agent: &AgentId) -> Result<Option<Change>, String> {
        let trees = self.require_trees().await?;
        let name = self.tree_name(agent);
        blocking(move || trees.change(&name)).await
    }

    pub(crate) async fn tree_of(&self, agent: &AgentId) -> Result<Option<Tree>, String> {
        let trees = self.require_trees().await?;
        let name = self.tree_name(agent);
        blocking(move || trees.get(&name)).await
    }

    /// Notes what became of an agent's change, for the turn's result. False if it has none in this turn.
    pub(crate) fn mark(&self, agent: &AgentId, state: ChangeState, reason: &str) -> bool {
        self.gate()
            .is_some_and(|gate| gate.ledger.mark(agent, state, reason))
    }

    /// Brings the user's latest files into an agent's tree, if it has one.
    pub(crate) async fn catch_up(&self, agent: &AgentId) -> Result<Option<Conflict>, String> {
        let (trees, name) = (self.require_trees().await?, self.tree_name(agent));
        blocking(move || {
            trees
                .get(&name)?
                .map_or(Ok(None), |tree| tree.update(&trees.snapshot()?))
        })
        .await
    }

    /// Commits an agent's work, and says where it is. Empty if there is none.
    pub(crate) async fn keep(&self, agent: &AgentId) -> String {
        match self.commit(agent, "Unfinished work").await {
            Ok(Some(change)) => {
                self.track(agent, &change);
                kept_at(&change)
            }
            Ok(None) => String::new(),
            Err(_) => self
                .locate(agent)
                .await
                .unwrap_or_else(|error| format!("Its work was not found: {error}")),
        }
    }

    /// Lists a change in the turn's result.
    pub(crate) fn track(&self, agent: &AgentId, change: &Change) {
        if let Some(gate) = self.gate() {
            gate.ledger.open(agent, change);
        }
    }

    /// Where work is that cannot be committed, as when it holds conflict markers.
    async fn locate(&self, agent: &AgentId) -> Result<String, String> {
        let (trees, name) = (self.require_trees().await?, self.tree_name(agent));
        let (tree, change) = blocking(move || {
            trees
                .get(&name)
                .and_then(|tree| Ok((tree, trees.change(&name)?)))
        })
        .await?;
        if let Some(change) = &change {
            self.track(agent, change);
        }
        if let Some(change) = &change {
            self.track(agent, change);
        }
        let latest = tree.map(|tree| format!("Its latest files are in {}.", tree.root().display()));
        Ok(latest
            .into_iter()
            .chain(change.as_ref().map(kept_at))
            .collect::<Vec<_>>()
            .join(" "))
    }
}

pub(crate) fn kept_at(change: &Change) -> String {
    format!(
        "The work ({}) is kept at {}; the user can apply it with: consort work apply {}",
        names(change).join(", "),
        change.reference(),
        change.name()
    )
}

/// What a released tree still held after its change had landed.
pub(crate) fn leftovers(kept: &Kept) -> Option<String> {
    let late = kept
        .change
        .iter()
        .map(|change| format!("Some files changed after it had ended. {}", kept_at(change)));
    let aside = kept.folder.iter().map(|folder| {
        format!(
            "Files that are never merged, such as secrets, are kept in {}.",
            folder.display()
        )
    });
    Some(late.chain(aside).collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

pub(crate) fn names(change: &Change) -> Vec<String> {
    change
        .files()
        .iter()
        .map(|path| path.to_string_lossy().into_owned())
        .collect()
}
