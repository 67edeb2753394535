//! Deciding whether the project is trusted, and holding back what needs trust if it is not.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use consort_conventions::{Agent, Hook, Problem, Template};
use consort_script::Loaded;

use super::{Catalog, CustomAgent, DeclaredServer, Owner, declared_servers};
use crate::{
    discovery::{Found, ScriptFiles},
    programs,
    trust::{Declarations, Fingerprints, TrustedDigests},
};

const HOOK_WARNING: &str = "Its hooks can run outside the sandbox, and so can the project's code that they start, \
    such as a Makefile, even after an agent has edited it. To confine a hook, set its `sandbox` to true.";

/// What the project asks to be trusted for, and whether it is.
pub(super) struct ProjectTrust {
    pub is_trusted: bool,
    declarations: Declarations,
    /// What the scripts read as they loaded. It is `None` if they were not loaded.
    imports: Option<Declarations>,
    hook_programs: Fingerprints,
    has_unconfined_hooks: bool,
}

impl ProjectTrust {
    /// Compares the project with what the user has `trusted`. It also returns the project's scripts, if they are in
    /// force. `taken_ids` are those of the built-in agents and the user's.
    pub fn decide(
        project: &Found,
        config_files: Declarations,
        taken_ids: &HashSet<String>,
        trusted: Option<&TrustedDigests>,
        root: &Path,
    ) -> (Self, Loaded) {
        let hook_programs = Fingerprints::of(programs::of_hooks(project, root));
        let mut declarations = config_files;
        for settings in &project.settings {
            if settings.needs_trust() {
                declarations.add(&settings.source.path, settings.source.text.as_bytes());
            }
        }
        for file in &project.server_files {
            declarations.add(&file.source.path, file.source.text.as_bytes());
        }
        for agent in &project.agents {
            if needs_trust(agent, taken_ids) {
                declarations.add(&agent.source.path, agent.source.text.as_bytes());
            }
        }
        declarations.add_programs(&hook_programs);
        declarations.add_programs(&Fingerprints::of(programs::of_servers(project, root)));
        // The text of a script counts among the imports.
        for path in &project.scripts.paths {
            declarations.add(path, b"");
        }

        // What a script imports is known only by loading it, which a project that was never trusted does not get.
        let mut imports = None;
        let mut trusted_scripts = None;
        if trusted.is_none_or(|trusted| trusted.covers(&declarations)) {
            let scripts = project.scripts.load();
            let imported = imported_by(&scripts, root);
            if trusted.is_none_or(|trusted| trusted.covers_imports(&imported)) {
                trusted_scripts = Some(scripts);
            }
            imports = Some(imported);
        }
        let trust = Self {
            is_trusted: trusted_scripts.is_some(),
            declarations,
            imports,
            hook_programs,
            has_unconfined_hooks: project
                .all_hooks()
                .any(|hook| !hook.command().is_empty() && hook.handler.sandbox != Some(true)),
        };
        (trust, trusted_scripts.unwrap_or_default())
    }
}

impl Catalog {
    /// Whether the project's declarations are in force.
    pub fn is_trusted(&self) -> bool {
        self.trust.is_trusted
    }

    /// What the user must know of the project's hooks before trusting it, if anything.
    pub fn hook_warning(&self) -> Option<&'static str> {
        self.trust.has_unconfined_hooks.then_some(HOOK_WARNING)
    }

    /// The project's files that its hooks run, as they were when trust was decided.
    pub fn hook_programs(&self) -> &Fingerprints {
        &self.trust.hook_programs
    }

    pub(crate) fn declarations(&self) -> &Declarations {
        &self.trust.declarations
    }

    /// What the project's scripts import. This loads them if they were held back.
    pub(crate) fn imports(&self, root: &Path) -> Declarations {
        match &self.trust.imports {
            Some(imports) => imports.clone(),
            None => imported_by(&self.held_back.scripts.load(), root),
        }
    }
}

/// What an untrusted project declares that is not in force.
#[derive(Default)]
pub struct HeldBack {
    /// Its shared MCP servers.
    pub servers: Vec<DeclaredServer>,
    markdown_agents: Vec<CustomAgent>,
    scripts: ScriptFiles,
}

impl HeldBack {
    /// Takes all that needs trust out of `project`. `has_lapsed` says that an earlier state of it was trusted.
    pub(super) fn take_from(
        project: &mut Found,
        taken_ids: &HashSet<String>,
        has_lapsed: bool,
        skills: &BTreeMap<String, Template>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut markdown_agents = Vec::new();
        for agent in project
            .agents
            .extract_if(.., |agent| needs_trust(agent, taken_ids))
        {
            markdown_agents.push(CustomAgent::from_markdown(
                agent,
                Owner::Project,
                skills,
                problems,
            ));
        }
        hold_back_hooks(&mut project.hooks, has_lapsed);
        for settings in &mut project.settings {
            settings.allow.clear();
            settings.disables_hooks = None;
            hold_back_hooks(&mut settings.hooks, has_lapsed);
        }
        Self {
            servers: declared_servers(std::mem::take(&mut project.server_files)),
            markdown_agents,
            scripts: std::mem::take(&mut project.scripts),
        }
    }

    /// Whether there are TypeScript or JavaScript files among it.
    pub fn has_scripts(&self) -> bool {
        !self.scripts.paths.is_empty()
    }

    /// The agents. This runs the top level of the scripts, which has no effects.
    pub(crate) fn agents(&self, problems: &mut Vec<Problem>) -> Vec<CustomAgent> {
        let mut agents = self.markdown_agents.clone();
        agents.extend(CustomAgent::from_scripts(
            self.scripts.load(),
            Owner::Project,
            problems,
        ));
        agents
    }
}

/// A Markdown agent is only a prompt, unless it replaces another agent, picks a model, or brings programs to run.
fn needs_trust(agent: &Agent, taken_ids: &HashSet<String>) -> bool {
    let definition = &agent.definition;
    taken_ids.contains(&definition.id)
        || definition.model.is_some()
        || !definition.mcp_servers.is_empty()
        || !agent.hooks.is_empty()
}

/// Drops hooks that lack trust. A guard of calls stays, as one that cannot run, so that the user stands in for it.
fn hold_back_hooks(hooks: &mut Vec<Hook>, has_lapsed: bool) {
    hooks.retain_mut(|hook| hook.hold_back(has_lapsed));
}

/// The files that these scripts read as they loaded, and those that their agents' servers run.
fn imported_by(scripts: &Loaded, root: &Path) -> Declarations {
    let mut files = Declarations::default();
    for source in &scripts.sources {
        files.add(&source.path, source.digest.as_bytes());
    }
    for agent in &scripts.agents {
        for config in agent.definition.mcp_servers.values() {
            files.add_programs(&Fingerprints::of(programs::of_server(config, root)));
        }
    }
    files
}
