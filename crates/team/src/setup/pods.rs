//! Set-up on a runner, where a copy starts with none of the user's packages.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use consort_policy::{Access, Confinement, Host, Mode, Policy, Verdict};
use consort_runner::{Error, FindSetup, Setup};
use consort_toolchains::setup::{Files, find_installs, is_dependency_file};
use consort_worktree::Worktrees;

use super::{stale::in_folder, step::LONGEST_RUN};
use crate::Team;

/// For the policy, a pod is a sandbox with nothing of the user's in it.
struct Pod;

impl Host for Pod {
    fn sandbox(&self) -> Result<(), consort_protocol::Error> {
        Ok(())
    }

    fn uncommitted(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Team {
    /// The user's command, or else the project's installers.
    pub(crate) fn pod_setup(&self, trees: &Worktrees) -> Option<FindSetup> {
        if self.is_setup_off() {
            return None;
        }
        let named = self.setup_command().map(str::to_owned);
        let home = self.settings.workspace.clone();
        let trees = trees.clone();
        Some(Arc::new(move |snapshot| {
            let files = trees.read_texts(snapshot, is_dependency_file)?;
            let Some(script) = named.clone().or_else(|| installers(&trees, &files)) else {
                return Ok(None);
            };
            let access = Access::Command {
                command: script.clone(),
                cwd: home.project.root().to_owned(),
                unsandboxed: false,
            };
            let needs_approval = match home.policy.judge(&access, false, &Pod) {
                Verdict::Allow(_) => false,
                // Naming a command is consent to run it.
                Verdict::Ask(_) => named.is_none(),
                Verdict::Deny(reason) => return Err(Error::refused_setup(&script, &reason)),
            };
            let mut dependencies = DefaultHasher::new();
            files.hash(&mut dependencies);
            Ok(Some(Setup {
                script,
                confinement: confinement(&home.policy),
                timeout: LONGEST_RUN,
                needs_approval,
                dependencies: dependencies.finish(),
            }))
        }))
    }
}

fn confinement(policy: &Policy) -> Confinement {
    match policy.mode() {
        Mode::Full => Confinement::None,
        _ => Confinement::Project,
    }
}

fn installers(trees: &Worktrees, files: &Files) -> Option<String> {
    let mut commands = Vec::new();
    for install in find_installs(files, trees.top(), trees.prefix()) {
        let Some(command) = install.command_from_scratch(trees.top()) else {
            continue;
        };
        let mut words = Vec::new();
        for (name, value) in install.installer.variables_in_copy() {
            words.push(format!("{name}={value}"));
        }
        words.push(command);
        commands.push(in_folder(trees, &install, words.join(" ")));
    }
    (!commands.is_empty()).then(|| commands.join(" && "))
}
