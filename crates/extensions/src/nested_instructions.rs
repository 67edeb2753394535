//! Instruction files that load when work reaches their folder.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use async_trait::async_trait;
use consort_common::lock;
use consort_config::{
    Owner,
    instructions::{self, Collector},
};
use consort_conventions::RuleFile;
use consort_engine::{Context, Extension, ToolOutput};
use consort_protocol::AgentId;
use consort_tools::LocalWorkspace;
use serde_json::Value;

use crate::Host;

/// Appends to a tool's result the instructions for the files that the call touched, once for each agent.
pub struct NestedInstructions {
    host: Arc<dyn Host>,
    workspace: Arc<LocalWorkspace>,
    /// The files of `.claude/rules`, each with the folder at which its `paths` start.
    rules: OnceLock<Vec<(PathBuf, RuleFile)>>,
    /// The instruction files of each folder that work has reached.
    files_by_folder: Mutex<HashMap<PathBuf, Vec<PathBuf>>>,
    /// The length of an agent's history when it was last given the instructions of a path. The calls of one reply
    /// cannot see each other's results, and would otherwise each add the same text.
    given_at: Mutex<HashMap<(AgentId, PathBuf), usize>>,
}

impl NestedInstructions {
    /// This reads nothing yet.
    pub fn new(host: Arc<dyn Host>, workspace: Arc<LocalWorkspace>) -> Self {
        Self {
            host,
            workspace,
            rules: OnceLock::new(),
            files_by_folder: Mutex::default(),
            given_at: Mutex::default(),
        }
    }

    /// The real paths in the project and the added folders that a call touched. A worker's tree is a copy, so its paths are mapped back.
    fn touched_paths(&self, context: &Context) -> Vec<PathBuf> {
        let workplace = context.site().environment.root();
        let mut paths = Vec::new();
        let Some(call) = context.description() else {
            return paths;
        };
        for typed in call.paths() {
            if let Ok(path) = self.workspace.project.resolve_from(workplace, typed) {
                paths.extend(self.in_project(workplace, &path));
            }
        }
        paths
    }

    fn in_project(&self, workplace: &Path, path: &Path) -> Option<PathBuf> {
        let root = self.host.config().root();
        let in_project = root.join(path.strip_prefix(workplace).unwrap_or(path));
        let real = self.workspace.project.resolve(in_project.to_str()?).ok()?;
        self.root_of(&real).is_some().then_some(real)
    }

    /// The instructions for a file that is shown without a call, each with the key of the note that pins it.
    pub(crate) fn for_file(&self, workplace: &Path, path: &Path) -> Vec<(String, String)> {
        match self.in_project(workplace, path) {
            Some(path) => self.instructions_for(&path, |_| true),
            None => Vec::new(),
        }
    }

    /// The project's root if it holds the real `path`, and otherwise the added folder that does.
    fn root_of(&self, path: &Path) -> Option<&Path> {
        let config = self.host.config();
        let added = config.on_disk.added_folders.iter().map(PathBuf::as_path);
        let mut roots = std::iter::once(config.root()).chain(added);
        roots.find(|root| path.starts_with(root))
    }

    /// Each text with the key of its note. `claim` says whether those of a folder or a rule file are to be given.
    fn instructions_for(
        &self,
        path: &Path,
        claim: impl Fn(&Path) -> bool,
    ) -> Vec<(String, String)> {
        let mut found = Vec::new();
        if self.host.given_files().knowledge_files.is_some() {
            return found;
        }
        let config = self.host.config();
        let hidden = |path: &Path| self.workspace.policy.hides_by_path(path);
        let mut collector = Collector::new(&config.on_disk, &hidden);

        let root = self.root_of(path);
        let upwards: Vec<_> = path
            .ancestors()
            .take_while(|folder| Some(*folder) != root)
            .collect();
        for folder in upwards.into_iter().rev() {
            let files = self.files_in(folder);
            if !files.is_empty() && claim(folder) {
                for file in &files {
                    collector.add(file, Owner::Project);
                }
                found.push((self.pin_key(folder), collector.take()));
            }
        }
        for (base, rule) in self.rules.get_or_init(|| collector.rules()) {
            let applies = path.strip_prefix(base).is_ok_and(|path| rule.matches(path));
            if applies && claim(&rule.path) {
                collector.add_rule(rule);
                found.push((self.pin_key(&rule.path), collector.take()));
            }
        }
        lock(&self.host.shared().instruction_problems).append(&mut collector.problems);
        found.retain(|(_, text)| !text.is_empty());
        found
    }

    fn files_in(&self, folder: &Path) -> Vec<PathBuf> {
        lock(&self.files_by_folder)
            .entry(folder.to_owned())
            .or_insert_with(|| instructions::in_folder(folder))
            .clone()
    }

    /// Whether this call is the one to give the agent the instructions of `source`, which is a folder or a rule file.
    fn claim(&self, source: &Path, context: &Context) -> bool {
        if context.knowledge(&self.pin_key(source)).is_some() {
            return false;
        }
        let key = (context.agent_id().clone(), source.to_owned());
        let history_length = context.history().len();
        lock(&self.given_at).insert(key, history_length) != Some(history_length)
    }

    fn pin_key(&self, source: &Path) -> String {
        format!(
            "pin:instructions:{}",
            self.workspace.project.display(source)
        )
    }
}

#[async_trait]
impl Extension for NestedInstructions {
    async fn after_tool(&self, _: &str, _: &Value, output: &mut ToolOutput, context: &Context) {
        if output.is_error || !context.is_model_call() {
            return;
        }
        for path in self.touched_paths(context) {
            for (key, text) in self.instructions_for(&path, |source| self.claim(source, context)) {
                output.text += "\n\nThese instructions apply where you now work:\n";
                output.text += &text;
                // The text is pinned too, so that it outlasts pruning.
                output.effects.facts.knowledge.insert(key, text.into());
            }
        }
    }
}
