//! The places where workers work, apart from the user's project as it is.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use consort_common::LogError;
use consort_engine::Site;
use consort_exec::Shell;
use consort_files::{Git, Project};
use consort_protocol::AgentId;
use consort_runner::{Files, Role};
use consort_tools::{LocalWorkspace, MakeShell, OwnShell, Workspace};
use consort_worktree::{Kept, Tree, Worktrees};
use tokio::sync::OnceCell;

use crate::{Error, Settings, Team, blocking, lock};

/// How many folders are made ready before writers start, and how many outlive the conversation.
const POOLED_TREES: usize = 3;
/// How the name of a site in a worker's tree starts.
const TREE: &str = "tree:";
/// The user's project, where a read-only agent may write to ignored folders, as builds and tests do.
pub(crate) const TESTING: &str = "testing";

#[derive(Default)]
pub(crate) struct Sites {
    trees: OnceCell<Option<Worktrees>>,
    pool_filled: OnceLock<()>,
    open: Mutex<HashMap<String, OpenSite>>,
}

struct OpenSite {
    site: Arc<Site>,
    /// Where its tools run.
    workspace: Arc<dyn Workspace>,
}

/// `consort work` reads the conversation and the agent back from this.
pub(crate) fn tree_name(conversation: &str, agent: &AgentId) -> String {
    let agent = agent
        .as_str()
        .replace('@', "__")
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    format!("{conversation}-{agent}")
}

impl Settings {
    /// The settings for the shell of another site, with the variables that hooks have set for commands.
    pub(crate) fn command_settings(&self) -> consort_exec::Settings {
        self.workspace.shell.pass_exports_to(self.shell.clone())
    }

    pub(crate) fn of_trees(&self) -> consort_worktree::Settings {
        let policy = self.workspace.policy.clone();
        consort_worktree::Settings {
            root: self.workspace.project.root().to_owned(),
            dir: self.trees.clone(),
            env: self.shell.env.clone(),
            hidden: Arc::new(move |path| policy.hides(path)),
        }
    }

    pub(crate) fn tree_name(&self, agent: &AgentId) -> String {
        tree_name(self.log.id(), agent)
    }

    pub(crate) fn workspace_in(&self, tree: &Tree) -> Result<LocalWorkspace, Error> {
        let project = Project::open(tree.root())?.with_home(self.shell.home.as_deref());
        let tree = tree.clone();
        let settings = self.command_settings();
        let shell: MakeShell = Box::new(move || {
            let (settings, outer) = shell_in_tree(settings, &tree).map_err(|error| {
                format!("The project's dependencies could not be brought in: {error}")
            })?;
            Ok(OwnShell {
                shell: Arc::new(Shell::new(settings)),
                writable: Vec::new(),
                outer,
            })
        });
        Ok(self.workspace.with_own_shell(project, shell))
    }
}

impl Team {
    /// `None` outside git.
    pub(crate) async fn trees(&self) -> Result<Option<Worktrees>, Error> {
        if let Some(copy) = &self.leads_copy {
            return Ok(Some(copy.trees.clone()));
        }
        let settings = self.settings.of_trees();
        self.sites
            .trees
            .get_or_try_init(|| blocking(|| Worktrees::open(settings)))
            .await
            .cloned()
    }

    pub(crate) async fn require_trees(&self) -> Result<Worktrees, Error> {
        self.trees().await?.ok_or(Error::NotInGit)
    }

    /// Implementation follows research, so trees are made ready meanwhile.
    pub(crate) async fn expect_writers(&self) {
        // Most of that work is copying the user's packages, which a runner has no use for.
        if self.runner().is_none()
            && let Ok(Some(trees)) = self.trees().await
        {
            let fill = move || {
                trees
                    .prepare(POOLED_TREES)
                    .log_error("prepare trees for writers")
            };
            self.sites
                .pool_filled
                .get_or_init(|| self.settings.workspace.work_ahead(fill));
        }
    }

    /// The name of an agent's tree, which is unique in the repository and valid in a ref.
    pub(crate) fn tree_name(&self, agent: &AgentId) -> String {
        self.settings.tree_name(agent)
    }

    pub(crate) fn tree_site(&self, agent: &AgentId) -> String {
        format!("{TREE}{}", self.tree_name(agent))
    }

    /// `None` if the name is not one of this crate's.
    pub(crate) async fn site_named(&self, name: &str) -> Option<Result<Arc<Site>, Error>> {
        if let Some(open) = lock(&self.sites.open).get(name) {
            return Some(Ok(open.site.clone()));
        }
        let made = match name.strip_prefix(TREE) {
            Some(tree) => self.make_tree_site(tree).await,
            None if name == TESTING => self.make_testing_site().await,
            None => return None,
        };
        // Another caller may have made the same site meanwhile.
        let keep = |made| {
            let mut open = lock(&self.sites.open);
            open.entry(name.to_owned()).or_insert(made).site.clone()
        };
        Some(made.map(keep))
    }

    async fn make_tree_site(&self, name: &str) -> Result<OpenSite, Error> {
        let trees = self.require_trees().await?;
        let tree_name = name.to_owned();
        let finding = blocking(move || match trees.get(&tree_name)? {
            Some(tree) => Ok(tree),
            None => trees.create(&tree_name),
        });
        let tree = finding.await?;
        let local = Arc::new(self.workspace_in(&tree)?);
        let mut site = self.make_site(&local);
        let mut workspace: Arc<dyn Workspace> = local.clone();
        if self.panes.expects(name) {
            workspace = self.open_pane(&tree, site.policy.clone()).await?;
            consort_tools::bind_tools(&mut site.toolbox, workspace.clone());
        } else if self.runner().is_none() {
            // Dependencies are brought in while the worker reads. Its first command reports a failure.
            let ahead = local.clone();
            local.work_ahead(move || ahead.runner().map(drop));
        }
        if let Some(runner) = self.runner() {
            let files = Files::Tree(tree);
            let remote = self.workspace_on(runner, local, files, Role::Work).await?;
            self.bind(&remote, &mut site);
            workspace = remote;
        }
        Ok(OpenSite {
            site: Arc::new(site),
            workspace,
        })
    }

    async fn make_testing_site(&self) -> Result<OpenSite, Error> {
        let home = &self.settings.workspace;
        let project = home.project.clone();
        let settings = self.settings.command_settings();
        let git_env = self.settings.shell.env.clone();
        let shell: MakeShell = Box::new(move || Ok(testing_shell(&project, settings, git_env)));
        let local = Arc::new(home.with_own_shell(home.project.clone(), shell));
        let mut site = self.make_site(&local);
        let mut workspace: Arc<dyn Workspace> = local.clone();
        // Its agents are read-only, so nothing comes back from the runner into the user's files.
        if let Some(runner) = self.runner()
            && self.trees().await?.is_some()
        {
            let files = match &self.leads_copy {
                Some(copy) => Files::Tree(copy.home.clone()),
                None => Files::Project,
            };
            let remote = self.workspace_on(runner, local, files, Role::Work).await?;
            self.bind(&remote, &mut site);
            workspace = remote;
        }
        Ok(OpenSite {
            site: Arc::new(site),
            workspace,
        })
    }

    fn make_site(&self, workspace: &Arc<LocalWorkspace>) -> Site {
        let tools = self.me.upgrade().map(|team| team.tools());
        (self.settings.make_site)(workspace, &tools.unwrap_or_default())
    }

    pub(crate) fn workspace_in(&self, tree: &Tree) -> Result<LocalWorkspace, Error> {
        self.settings.workspace_in(tree)
    }

    /// Where a worker's tools run, while it works in its tree.
    pub(crate) fn workspace_of(&self, agent: &AgentId) -> Option<Arc<dyn Workspace>> {
        let open = lock(&self.sites.open);
        Some(open.get(&self.tree_site(agent))?.workspace.clone())
    }

    /// Ends a worker's processes. Its tree stays.
    pub(crate) async fn vacate(&self, agent: &AgentId) {
        let open = lock(&self.sites.open).remove(&self.tree_site(agent));
        // A pane must be forgotten before it ends, or its end would dismiss the teammate.
        self.panes.close(&self.tree_name(agent)).await;
        if let Some(open) = open {
            open.workspace.close().await;
        }
    }

    /// Returns a worker's tree to the pool. Work that has not landed stays on its ref.
    pub(crate) async fn release(&self, agent: &AgentId) -> Result<Kept, Error> {
        self.vacate(agent).await;
        let trees = self.require_trees().await?;
        let name = self.tree_name(agent);
        blocking(move || trees.release(&name)).await
    }

    pub(crate) async fn close_sites(&self) {
        let sites = std::mem::take(&mut *lock(&self.sites.open));
        self.panes.close_all().await;
        futures_util::future::join_all(sites.values().map(|open| open.workspace.close())).await;
        if let Some(runner) = self.runner() {
            runner.close().await;
        }
        let mut trees = self.sites.trees.get().cloned().flatten();
        if let Some(copy) = &self.leads_copy {
            self.settings.workspace.close().await;
            trees = Some(copy.trees.clone());
        }
        if let Some(trees) = trees {
            // What is missed now goes when the next conversation ends.
            let cleaning = blocking(move || trees.clean_up(POOLED_TREES));
            cleaning.await.log_error("clean up the trees");
        }
    }
}

/// The settings of a tree's shell, and the folders outside the tree that its commands may write to. It brings in the
/// project's dependencies, and so may block for long.
pub(crate) fn shell_in_tree(
    settings: consort_exec::Settings,
    tree: &Tree,
) -> Result<(consort_exec::Settings, Vec<PathBuf>), consort_worktree::Error> {
    let commands = tree.commands_in(settings.env.clone())?;
    // The policy decides whether the tree itself is writable.
    let mut outer = commands.writable;
    outer.retain(|folder| folder != tree.root());
    Ok((shell_in(settings, tree.root(), commands.env), outer))
}

/// A shell in the user's project that may write only to ignored folders.
fn testing_shell(
    project: &Project,
    settings: consort_exec::Settings,
    git_env: Vec<(OsString, OsString)>,
) -> OwnShell {
    const CARGO_TARGET: &str = "CARGO_TARGET_DIR";

    let git = Git::open(project, git_env);
    let writable = git
        .and_then(|git| git.ignored_folders())
        .unwrap_or_default();
    // A build folder that does not exist yet cannot be made in a read-only project.
    let has_target = writable.contains(&project.root().join("target"))
        || settings.env.iter().any(|(name, _)| name == CARGO_TARGET);
    let mut env = Vec::new();
    if !has_target {
        env.push((
            CARGO_TARGET.into(),
            settings.scratch.join("cargo-target").into(),
        ));
    }
    OwnShell {
        shell: Arc::new(Shell::new(shell_in(settings, project.root(), env))),
        writable,
        outer: Vec::new(),
    }
}

/// Shell settings for another folder, with more variables.
fn shell_in(
    mut settings: consort_exec::Settings,
    root: &Path,
    env: Vec<(OsString, OsString)>,
) -> consort_exec::Settings {
    settings
        .env
        .retain(|(name, _)| env.iter().all(|(new, _)| new != name));
    settings.env.extend(env);
    settings.project = root.to_owned();
    settings
}
