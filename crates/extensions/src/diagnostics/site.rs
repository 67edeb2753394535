//! What a language server may see and do where an agent works.

use std::{
    any::Any,
    path::{Path, PathBuf},
    sync::Arc,
};

use consort_diagnostics::{Error, Launch, Originals, Site, read_text};
use consort_engine::Context;
use consort_exec::Sandbox;
use consort_policy::{Access, Confinement, Host, Verdict};
use consort_tools::LocalWorkspace;

use crate::Surroundings;

pub(super) struct ServerSite(Arc<Surroundings>);

impl ServerSite {
    /// Where the caller works, if its files are on this machine.
    pub fn of(context: &Context) -> Option<Arc<Self>> {
        let environment: Arc<dyn Any + Send + Sync> = context.site().environment.clone();
        Some(Arc::new(Self(environment.downcast().ok()?)))
    }

    fn workspace(&self) -> &LocalWorkspace {
        self.0.workspace()
    }

    /// The real path and the present text of a file that is about to be edited, if it is one to check.
    pub fn original(&self, typed: &str) -> Option<(PathBuf, Option<String>)> {
        let path = self.workspace().project.resolve(typed).ok()?;
        if !path.starts_with(self.root()) || self.hides(&path) {
            return None;
        }
        let text = read_text(&path).ok()?;
        Some((path, text))
    }

    /// Leaves out the files that are as they were, and those that the edit made secret or too large.
    pub fn only_changed(&self, mut originals: Originals) -> Originals {
        originals
            .retain(|path, old| !self.hides(path) && read_text(path).is_ok_and(|new| new != *old));
        originals
    }
}

impl Site for ServerSite {
    fn root(&self) -> &Path {
        self.workspace().project.root()
    }

    fn hides(&self, path: &Path) -> bool {
        self.workspace().policy.hides_from_diffs(path)
    }

    /// A server runs only where the agent could run the same command unasked, and then with fewer rights.
    fn launch(&self, command: &str) -> Result<Launch, Error> {
        let workspace = self.workspace();
        let access = Access::Command {
            command: command.to_owned(),
            cwd: self.root().to_owned(),
            unsandboxed: false,
        };
        let Verdict::Allow(allowed) = workspace.policy.judge(&access, false, &*self.0) else {
            return Err(Error::NotPermitted);
        };
        let runner = workspace.runner();
        let shell = runner
            .map_err(|error| Error::Start(std::io::Error::other(error)))?
            .shell;

        let mut confinement = consort_exec::Confinement::None;
        if allowed != Confinement::None || self.0.sandbox().is_ok() {
            let paths = workspace.policy.sandbox_paths();
            confinement = consort_exec::Confinement::Sandbox(Sandbox {
                hidden: paths.hidden,
                views: paths.views,
                accepts_basic: self.0.is_sandbox_basic(),
                ..Sandbox::default()
            });
        }
        Ok(Launch {
            settings: shell.pass_exports_to(shell.settings().clone()),
            confinement,
        })
    }
}
