//! The copy in which the lead works under `--worktree` and `--branch`.
//!
//! The copy takes the place of the user's project for reads and commands, and catches up after each landing. What the
//! lead edits there is a change like a worker's. Changes land in the user's files or, with a branch, as commits on it.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use consort_common::{LogError, claim::Claim, text::count};
use consort_engine::{Context, Lane, ToolOutput};
use consort_files::Git;
use consort_protocol::{AgentId, ChangeReport, ChangeState};
use consort_secrets::is_unchanged_copy;
use consort_tools::LocalWorkspace;
use consort_worktree::{Snapshot, Tree, Worktrees};

use crate::{Error, Settings, Team, blocking, lock, sites::tree_name, text::path_names};

pub(crate) struct LeadsCopy {
    branch: Option<String>,
    pub trees: Worktrees,
    pub home: Tree,
    users_workspace: Arc<LocalWorkspace>,
    /// Whether the branch was made for the turn that is beginning.
    is_new: AtomicBool,
    has_introduced: AtomicBool,
    /// The branch or the user's files as the latest turn found them, with that turn's number.
    turn_start: Mutex<Option<(u32, Snapshot)>>,
    /// A mark of the copy's files after the latest call or landing that could change them.
    last_seen: Arc<Mutex<Option<String>>>,
}

impl LeadsCopy {
    /// Makes the lead's copy if `settings` ask for one, and puts its workspace in them.
    pub async fn open(settings: &mut Settings) -> Result<Option<Self>, Error> {
        if settings.branch.is_none() && !settings.worktree {
            return Ok(None);
        }
        let of_trees = settings.of_trees();
        let trees = blocking(|| Worktrees::open(of_trees)).await?;
        let trees = trees.ok_or(Error::CopyOutsideGit)?;
        let branch = settings.branch.clone();
        let owner = settings.log.family().to_owned();
        let tree_name = settings.tree_name(&AgentId::root());
        let opening = blocking(move || -> consort_worktree::Result<_> {
            let trees = match branch {
                Some(branch) => trees.delivering_to(&branch, &owner)?,
                None => trees,
            };
            let home = match trees.get(&tree_name)? {
                Some(home) => home,
                None => trees.take_up(&tree_name)?,
            };
            Ok((trees, home))
        });
        let (trees, home) = opening.await?;

        let users_workspace = settings.workspace.clone();
        settings.workspace = Arc::new(settings.workspace_in(&home)?);
        Ok(Some(Self {
            branch: settings.branch.clone(),
            trees,
            home,
            users_workspace,
            is_new: AtomicBool::new(false),
            has_introduced: AtomicBool::new(false),
            turn_start: Mutex::default(),
            last_seen: Arc::default(),
        }))
    }

    /// Tells the user and the lead where the work goes.
    fn introduce(&self, root: &Context) {
        let folder = self.home.root().display();
        let Some(name) = &self.branch else {
            root.notice(&format!(
                "This conversation works in {folder}. Its edits reach your files when a turn ends, if they pass the check."
            ));
            root.inform(&format!(
                "<context>\nYou work in {folder}, a copy of the user's project. Do not commit: your edits are merged into \
                 the user's files when you end, if they pass the check.\n</context>"
            ));
            return;
        };
        root.notice(&format!(
            "Work is committed to the branch {name}, and your files stay as they are."
        ));
        root.inform(&format!(
            "<context>\nYou work in {folder}, a copy of the branch {name}, which lacks the user's uncommitted work. \
             Do not commit: each merged change becomes a commit there, as do your own edits when you end, if they \
             pass the check.\n</context>"
        ));
    }

    /// The files of the lead's copy that have changed since this was last called.
    async fn take_edits(&self) -> Result<Vec<String>, Error> {
        let home = self.home.clone();
        let last_seen = self.last_seen.clone();
        blocking(move || -> consort_worktree::Result<_> {
            let mut last_seen = lock(&last_seen);
            let now = home.mark()?;
            let edited = match last_seen.replace(now.clone()) {
                Some(before) => home.files_between(&before, &now)?,
                None => Vec::new(),
            };
            Ok(path_names(&edited))
        })
        .await
    }
}

/// For a rewind of files: takes the edits that have not landed out of a conversation's copy, so that they do not land with
/// its next turn. They go to the conversation that was `left_behind`, if any. Returns a line that says where they are.
pub async fn set_leads_edits_aside(
    trees: Worktrees,
    conversation: &str,
    left_behind: Option<&str>,
) -> Result<Option<String>, consort_protocol::Error> {
    let name = tree_name(conversation, &AgentId::root());
    let heir = match left_behind {
        Some(id) => tree_name(id, &AgentId::root()),
        None => format!("{name}-rewound-{}", consort_common::now_ms()),
    };
    let line = format!("The lead's unmerged edits are set aside: consort work show {heir}");
    let had_edits = blocking(move || trees.hand_over(&name, &heir)).await?;
    Ok(had_edits.then_some(line))
}

impl Team {
    /// Tells the user of the lead's edits that no landing takes, such as those of a secret file.
    pub(crate) async fn report_withheld_edits(&self, root: &Context) {
        let Some(copy) = &self.leads_copy else { return };
        let home = copy.home.clone();
        let policy = self.settings.workspace.policy.clone();
        let listing = blocking(move || -> consort_worktree::Result<_> {
            let mut files = home.withheld()?;
            // The tree's copy of a `.env` is no edit while it is as consort wrote it.
            for view in policy.views_for_tree() {
                let text = std::fs::read_to_string(&view.path).unwrap_or_default();
                if is_unchanged_copy(&text) {
                    files.retain(|file| home.root().join(file) != view.path);
                }
            }
            Ok(files)
        });
        let files = listing.await.log_error("list withheld edits");
        let files = files.unwrap_or_default();
        if !files.is_empty() {
            root.notice(&format!(
                "The edits to {} stay in {}: secret files, and files outside the project, are never merged.",
                path_names(&files).join(", "),
                copy.home.root().display()
            ));
        }
    }

    /// In the user's project, checkpoints tell what a command has changed. The lead's copy has none.
    pub(crate) async fn note_edits_in_copy(&self, output: &mut ToolOutput, context: &Context) {
        let Some(copy) = &self.leads_copy else { return };
        let is_at_home = context.site().environment.root() == copy.home.root();
        if !is_at_home || context.lane() == Lane::Look || context.lane().has_children() {
            return;
        }
        let changed = &mut output.effects.facts.changed;
        // An error comes up again when the edits are committed.
        let edits = copy.take_edits().await.log_error("list the lead's edits");
        for file in edits.unwrap_or_default() {
            if !changed.contains(&file) {
                changed.push(file);
            }
        }
    }

    /// Whether the lead works in a copy, and not in the user's project.
    pub fn has_leads_copy(&self) -> bool {
        self.leads_copy.is_some()
    }

    /// The user's own project, wherever the lead works.
    pub fn users_workspace(&self) -> &Arc<LocalWorkspace> {
        match &self.leads_copy {
            Some(copy) => &copy.users_workspace,
            None => &self.settings.workspace,
        }
    }

    /// Where the lead works: the user's project, or a copy.
    pub fn home(&self) -> &Arc<LocalWorkspace> {
        &self.settings.workspace
    }

    /// Keeps other processes from clearing the lead's copy away, if it has one.
    pub async fn hold_home(&self) -> Result<Option<Claim>, consort_protocol::Error> {
        let Some(copy) = &self.leads_copy else {
            return Ok(None);
        };
        let trees = copy.trees.clone();
        let home = copy.home.clone();
        Ok(blocking(move || trees.hold(home.name())).await?)
    }

    /// For when the conversation has been closed: frees the lead's copy, unless it holds unmerged work.
    pub async fn leave_home(&self) -> Result<(), consort_protocol::Error> {
        let lead = AgentId::root();
        if self.has_leads_copy() && self.commit(&lead, "Unfinished work").await?.is_none() {
            self.release(&lead).await?;
        }
        Ok(())
    }

    /// How the lead's copy differs from the files that the latest turn began with. `None` if it has no copy. It blocks.
    pub fn diff_of_leads_copy(&self, max_bytes: usize) -> Option<String> {
        let copy = self.leads_copy.as_ref()?;
        let (_, start) = lock(&copy.turn_start).clone()?;
        copy.home
            .diff_from(&start, max_bytes)
            .log_error("diff the lead's copy")
    }

    pub(crate) async fn start_branch(&self) -> Result<(), consort_protocol::Error> {
        let Some(copy) = &self.leads_copy else {
            return Ok(());
        };
        let trees = copy.trees.clone();
        let made = blocking(move || trees.start_branch()).await;
        let is_new = made.map_err(|error| {
            consort_protocol::Error::failed(format!("Cannot use --branch: {error}."))
        })?;
        copy.is_new.fetch_or(is_new, Ordering::Relaxed);
        Ok(())
    }

    /// Readies the lead's copy for a turn, and tells the lead and the user where the work goes.
    pub(crate) async fn begin_in_copy(&self, root: &Context) {
        let Some(copy) = &self.leads_copy else { return };
        if !copy.has_introduced.swap(true, Ordering::Relaxed) {
            copy.introduce(root);
            // Dependencies are brought in while the lead reads.
            let workspace = self.settings.workspace.clone();
            self.settings
                .workspace
                .work_ahead(move || workspace.runner().map(drop));
        }
        if let Some(name) = &copy.branch
            && copy.is_new.swap(false, Ordering::Relaxed)
        {
            let git = Git::open(
                &copy.users_workspace.project,
                self.settings.shell.env.clone(),
            );
            let listing = tokio::task::spawn_blocking(move || git?.uncommitted());
            if let Ok(Some(files)) = listing.await
                && !files.is_empty()
            {
                root.notice(&format!(
                    "The branch {name} starts at HEAD, so your uncommitted work in {} is left out.",
                    count(files.len(), "file")
                ));
            }
        }
        // After a handover it is still the same turn.
        let started_turn = lock(&copy.turn_start).as_ref().map(|(turn, _)| *turn);
        if started_turn == Some(root.turn()) {
            return;
        }
        let trees = copy.trees.clone();
        let start = blocking(move || trees.snapshot())
            .await
            .log_error("read the files that a turn begins with");
        *lock(&copy.turn_start) = start.map(|start| (root.turn(), start));
        self.catch_up_home(root).await;
    }

    /// Brings the branch's latest commits, or the user's latest files, into the lead's copy.
    pub(crate) async fn catch_up_home(&self, root: &Context) {
        let Some(copy) = &self.leads_copy else { return };
        let caught_up = self.catch_up(&AgentId::root()).await;
        // What came with the update is no command's doing.
        copy.take_edits().await.log_error("mark the lead's copy");
        let source = match copy.branch {
            Some(_) => "the branch",
            None => "the user's files",
        };
        match caught_up {
            Ok(None) => {}
            Ok(Some(conflict)) => root.inform(&format!(
                "<context>\nYour own edits conflict with new changes in {source}. Keep what both sides meant, and \
                 remove any conflict markers.\n{}</context>",
                conflict.text
            )),
            Err(error) => root.notice(&format!(
                "The lead's copy is out of date, because {error}."
            )),
        }
    }

    /// However the turn ended, edits of the lead's that have not landed get a ref and a place in its result.
    pub(crate) async fn keep_leads_edits(&self) {
        if self.has_leads_copy() {
            self.keep(&AgentId::root()).await;
        }
    }

    /// Makes the report of each merged change name its commit on the branch.
    pub(crate) async fn point_to_commits(&self, changes: &mut [ChangeReport]) {
        let Some(copy) = &self.leads_copy else { return };
        for change in changes {
            let trees = copy.trees.clone();
            let id = change.reference.clone();
            if change.state == ChangeState::Merged
                && let Some(Some(commit)) = blocking(move || trees.delivered_as(&id))
                    .await
                    .log_error("find a delivered commit")
            {
                change.reference = commit;
            }
        }
    }
}
