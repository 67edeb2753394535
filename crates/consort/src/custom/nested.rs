//! Instruction files that load when work reaches their folder.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use async_trait::async_trait;
use consort_conventions::{Call, RuleFile};
use consort_engine::{Context, Extension, ToolOutput};
use consort_protocol::AgentId;
use consort_tools::Workbench;
use serde_json::Value;

use super::{lock, root_of};
use crate::{
    Client,
    instructions::{self, Collector},
};

pub(super) struct NestedInstructions {
    client: Client,
    bench: Arc<Workbench>,
    rules: OnceLock<Vec<(PathBuf, RuleFile)>>,
    /// The instruction files of each folder that work has reached.
    folders: Mutex<HashMap<PathBuf, Vec<PathBuf>>>,
    /// The calls of one reply cannot see each other's notes. This has the length of the history that was last told.
    told: Mutex<HashMap<(AgentId, PathBuf), usize>>,
}

impl NestedInstructions {
    pub fn new(client: &Client, bench: &Arc<Workbench>) -> Self {
        let (rules, folders, told) = Default::default();
        Self {
            client: client.clone(),
            bench: bench.clone(),
            rules,
            folders,
            told,
        }
    }
}

#[async_trait]
impl Extension for NestedInstructions {
    async fn after_tool(
        &self,
        tool: &str,
        input: &Value,
        output: &mut ToolOutput,
        context: &Context,
    ) {
        if output.is_error
            || !context.is_model_call()
            || self.client.0.options.knowledge_files.is_some()
        {
            return;
        }
        let (project, root) = (&self.bench.project, self.client.root());
        let hidden = |path: &Path| self.bench.policy.hides_by_path(path);
        let key = |path: &Path| format!("pin:instructions:{}", project.display(path));
        let is_news = |path: &Path| {
            let (told, now) = (
                (context.agent_id().clone(), path.to_owned()),
                context.history().len(),
            );
            context.knowledge(&key(path)).is_none()
                && lock(&self.told).insert(told, now) != Some(now)
        };
        let mut tell = |path: &Path, text: String| {
            if !text.is_empty() {
                output
                    .text
                    .extend(["\n\nThese instructions apply where you now work:\n", &text]);
                output
                    .effects
                    .facts
                    .knowledge
                    .insert(key(path), text.into());
            }
        };
        let calls = Call::all_of(tool, input, root_of(context));
        // A worker's tree is a copy, so the project's own files speak for it.
        let in_project =
            |path: &Path| root.join(path.strip_prefix(root_of(context)).unwrap_or(path));
        let reached = calls
            .iter()
            .filter_map(|call| project.resolve(in_project(call.path()?).to_str()?).ok());
        for path in reached.filter(|path| path.starts_with(root)) {
            let mut collector = Collector::new(project, self.client.folders(), &hidden);
            let below_root: Vec<_> = path
                .ancestors()
                .take_while(|folder| *folder != root)
                .collect();
            for folder in below_root.into_iter().rev() {
                let files = lock(&self.folders)
                    .entry(folder.to_owned())
                    .or_insert_with(|| instructions::in_folder(folder))
                    .clone();
                if !files.is_empty() && is_news(folder) {
                    files.iter().for_each(|file| collector.add(file, false));
                    tell(folder, collector.take());
                }
            }
            for (base, rule) in self.rules.get_or_init(|| collector.rules()) {
                if path.strip_prefix(base).is_ok_and(|path| rule.matches(path))
                    && is_news(&rule.path)
                {
                    collector.add_rule(rule);
                    tell(&rule.path, collector.take());
                }
            }
            lock(&self.client.0.catalog.instruction_problems).append(&mut collector.problems);
        }
    }
}
