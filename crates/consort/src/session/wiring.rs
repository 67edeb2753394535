//! Puts a conversation together: its tools, its extensions, its team and the engine.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::Arc,
};

use consort_config::{Resolved, instructions::Given};
use consort_engine::{Conversation, Extension, Limits, Parts, Site, Tool};
use consort_extensions::{
    AgentMentions, Diagnostics, JobNews, MemoryHint, NestedInstructions, Notices, SearchIndex,
    Surroundings, UndoNotice, UserShell,
};
use consort_hooks::Hooks;
use consort_journal::Log;
use consort_team::Team;
use consort_tools::LocalWorkspace;

use super::{saved_options, work_notice::WorkNotice};
use crate::{
    Client, Error, Recording, agents,
    client::{Setup, is_key_variable},
    features, recording,
};

/// The parts of a session that are made anew when its client changes.
pub(super) struct Wiring {
    pub conversation: Conversation,
    /// The root agent's surroundings.
    pub surroundings: Arc<Surroundings>,
    pub workspace: Arc<LocalWorkspace>,
    pub team: Arc<Team>,
    pub hooks: Hooks,
}

impl Wiring {
    pub async fn new(
        client: &Client,
        log: &Arc<Log>,
        workspace: LocalWorkspace,
        user_shell: &Arc<UserShell>,
    ) -> Result<Self, Error> {
        let setup = &client.0;
        let workspace = Arc::new(workspace);
        let is_new = log.agents() == 0;
        client.config().catalog().check_guards()?;
        client.check_branch_for(log.family()).await?;

        let servers = features::mcp_servers(client, &workspace);
        let hooks = hooks(client, Some(log), &workspace, servers.as_ref(), !is_new);
        let mut tools = added_tools(client, &workspace, hooks.clone());
        let recorder = recording::extension(client, log);
        if let Some(recorder) = &recorder {
            recorder.wrap_external_tools(&mut tools, &consort_tools::toolbox(&workspace));
        }
        let team = open_team(client, log, &workspace, tools.clone()).await?;

        let copy_team = team.has_leads_copy().then(|| team.clone());
        let surroundings = Arc::new(Surroundings::new(
            setup.clone(),
            team.home().clone(),
            copy_team,
        ));

        // The engine calls the extensions in this order.
        let mut extensions: Vec<Arc<dyn Extension>> = Vec::new();
        // The recorder is first, so that hooks too run in the recorded order.
        if let Some(recorder) = recorder {
            extensions.push(recorder);
        }
        extensions.push(Arc::new(Notices::new(setup.clone(), workspace.clone())));
        extensions.push(Arc::new(AgentMentions(setup.clone())));
        extensions.push(Arc::new(MemoryHint(setup.clone())));
        if let Some(servers) = servers {
            extensions.push(servers.extension);
        }
        extensions.push(Arc::new(NestedInstructions::new(
            setup.clone(),
            workspace.clone(),
        )));
        if hooks.exist() {
            extensions.push(Arc::new(hooks.clone()));
        }
        extensions.push(surroundings.clone());
        extensions.push(user_shell.clone());
        extensions.push(Arc::new(JobNews::new(workspace.jobs.clone())));
        let index = SearchIndex::new(setup.clone(), team.home().clone());
        extensions.push(Arc::new(index));
        extensions.push(team.clone());
        extensions.extend_from_slice(&setup.options.extensions);
        // This follows all that add to a result, as a recording expects, and so also follows a hook that formats.
        let is_recorded = setup.options.recording.is_some();
        let diagnostics = Diagnostics::new(setup.clone(), team.home().project.root(), is_recorded);
        extensions.push(Arc::new(diagnostics));
        if is_new {
            extensions.push(Arc::new(WorkNotice::new(client)));
        }
        // This is last, so that the turn counts as running while the others end it.
        extensions.push(Arc::new(UndoNotice {
            store: setup.services.undo.clone(),
            conversation: log.id().to_owned(),
            workspace: workspace.clone(),
        }));

        let mut home = site(
            client,
            team.home(),
            surroundings.clone(),
            &[team.tools(), tools].concat(),
        );
        team.bind_home(&mut home);
        saved_options::save(client, log);
        let conversation = Conversation::new(Parts {
            models: setup.services.models.clone(),
            roster: setup.config.roster.clone(),
            home: Arc::new(home),
            extensions,
            log: log.clone(),
            limits: Limits {
                settings: setup.config.settings.limits,
                agent_budgets_usd: setup.config.agent_budgets(),
                firm: setup.options.firm_limits,
            },
            default_agent: agents::DEFAULT.to_owned(),
            keys: client.secrets().to_vec(),
        });
        Ok(Self {
            conversation,
            surroundings,
            workspace,
            team,
            hooks,
        })
    }
}

/// The tools that a conversation has beyond those of `consort-tools` and its team.
fn added_tools(
    client: &Client,
    workspace: &Arc<LocalWorkspace>,
    hooks: Hooks,
) -> Vec<Arc<dyn Tool>> {
    let mut tools = features::web_tools(client);
    if let Some(skill) = consort_extensions::skill_tool(client.0.clone(), workspace.clone()) {
        tools.push(skill);
    }
    tools.extend(consort_extensions::codebuff_tools(hooks));
    tools.push(consort_extensions::script_tool());
    tools.extend_from_slice(&client.options().tools);
    tools
}

/// A place where agents work, with the built-in tools bound to its workspace.
fn site(
    client: &Client,
    workspace: &Arc<LocalWorkspace>,
    surroundings: Arc<Surroundings>,
    more_tools: &[Arc<dyn Tool>],
) -> Site {
    let mut toolbox = consort_tools::toolbox(workspace);
    for tool in more_tools {
        toolbox.add(tool.clone());
    }
    for replacement in &client.options().overrides {
        if let Some(built_in) = toolbox.get(replacement.name).cloned() {
            toolbox.add(consort_tools::overridden(
                workspace,
                built_in,
                replacement.handler.clone(),
            ));
        }
    }
    Site {
        environment: surroundings,
        policy: workspace.policy.clone(),
        toolbox,
    }
}

async fn open_team(
    client: &Client,
    log: &Arc<Log>,
    workspace: &Arc<LocalWorkspace>,
    tools: Vec<Arc<dyn Tool>>,
) -> Result<Arc<Team>, Error> {
    let folders = client.folders();
    let workers = &client.config().settings.workers;
    let launcher = match &workers.teammates {
        Some(name) => name.parse()?,
        None => Default::default(),
    };
    let owner = client.clone();
    let settings = consort_team::Settings {
        workspace: workspace.clone(),
        log: log.clone(),
        shell: client.0.shell_settings(log.id()),
        policy: client.0.policy_settings(log.id())?,
        trees: folders.trees(),
        scratchpad: folders.scratchpad(log.id()),
        workers: workers.clone(),
        until: client.options().until.clone(),
        accepted_failures: folders.project_data().join("accepted-failures.txt"),
        branch: client.options().branch.clone(),
        worktree: client.options().worktree,
        launcher,
        runner: client.runner()?,
        remote_copy: client.options().remote_copy.clone(),
        make_site: Box::new(move |workspace, more| {
            let surroundings = Surroundings::new(owner.0.clone(), workspace.clone(), None);
            site(
                &owner,
                workspace,
                Arc::new(surroundings),
                &[more, &tools].concat(),
            )
        }),
    };
    Team::open(settings).await
}

fn hooks(
    client: &Client,
    log: Option<&Arc<Log>>,
    workspace: &Arc<LocalWorkspace>,
    servers: Option<&features::McpServers>,
    resumed: bool,
) -> Hooks {
    let catalog = client.config().catalog();
    let settings = consort_hooks::Settings {
        hooks: catalog.hooks.clone(),
        env: client.0.services.command_env.clone(),
        variables: catalog.hook_variables.clone(),
        models: client.0.services.models.clone(),
        keys: client.secrets().to_vec(),
        servers: servers.map(|servers| servers.for_hooks.clone()),
        root: client.root().to_owned(),
        home: client.folders().home.clone(),
        spool: client.folders().project_data().join("hooks"),
        mode: client.permissions(),
        conversation: log.map_or("", |log| log.id()).to_owned(),
        log: log.map(Arc::downgrade).unwrap_or_default(),
        resumed,
    };
    Hooks::new(settings, client.0.clone(), workspace.clone())
}

impl consort_hooks::Host for Setup {
    fn agent_id(&self, name: &str) -> Option<String> {
        self.config.agent_id(name)
    }

    fn changed_program(&self, needed: Vec<PathBuf>) -> Option<PathBuf> {
        self.config.catalog().hook_programs().first_changed(needed)
    }

    fn withholds_variable(&self, name: &OsStr) -> bool {
        is_key_variable(&self.services.models, name) || self.config.catalog().hides_variable(name)
    }
}

impl consort_extensions::Host for Setup {
    fn config(&self) -> &Resolved {
        &self.config
    }

    fn shared(&self) -> &consort_extensions::Shared {
        &self.services.for_extensions
    }

    fn given_files(&self) -> Given<'_> {
        self.options.given_files()
    }

    fn skills_dir(&self) -> Option<&Path> {
        self.options.skills_dir.as_deref()
    }

    fn command_env(&self) -> &[(OsString, OsString)] {
        &self.services.command_env
    }

    fn is_replay(&self) -> bool {
        self.options
            .recording
            .as_ref()
            .is_some_and(Recording::is_replay)
    }

    fn may_intercept_reads(&self) -> bool {
        !self.options.extensions.is_empty() || !self.options.overrides.is_empty()
    }

    fn wants_short_briefing(&self, agent_type: &str) -> bool {
        agent_type == agents::FAST
    }

    fn tool_names(self: Arc<Self>, workspace: &Arc<LocalWorkspace>) -> Vec<String> {
        let client = Client(self);
        let mut names: Vec<String> = consort_tools::toolbox(workspace)
            .names()
            .map(str::to_owned)
            .collect();
        // An agent may list this tool before there is any skill.
        names.push("skill".to_owned());
        for tool in added_tools(
            &client,
            workspace,
            hooks(&client, None, workspace, None, false),
        ) {
            names.push(tool.name().to_owned());
        }
        // A team's tools exist only in a conversation, but the built-in agents list them all.
        for spec in agents::built_in().iter() {
            names.extend_from_slice(&spec.definition.tool_names);
        }
        names
    }

    fn take_recovery_notices(&self) -> Vec<String> {
        let mut notices = self.services.undo.take_notices();
        if let Some(journal) = self.journal.get() {
            notices.extend(journal.take_notices());
        }
        notices
    }
}
