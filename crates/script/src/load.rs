use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use consort_protocol::{AgentDefinition, ProgramFactory};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Limits, Problem, Settings, Severity,
    cache::Slot,
    disk::{Answer, Disk, Query, Seen},
    inspect::{Contents, Exported, Inspection, inspect},
    program::{Script, factory},
    vm,
};

/// Loads agent files.
#[derive(Clone)]
pub struct Scripts {
    settings: Arc<Settings>,
    limits: Limits,
}

/// What [`Scripts::load`] found.
#[derive(Clone, Default)]
pub struct Loaded {
    /// In the order of their files. Two may share an id.
    pub agents: Vec<ScriptAgent>,
    /// In the order of their files.
    pub problems: Vec<Problem>,
    /// Every file that was read, ordered by path. Programs run this code and no other, whatever the disk holds later.
    pub sources: Vec<Source>,
    /// How many files had to be run, because the cache did not hold them.
    pub evaluated: usize,
}

/// An agent from a file.
#[derive(Clone)]
pub struct ScriptAgent {
    /// The file, as it was given.
    pub path: PathBuf,
    /// Its fields.
    pub definition: AgentDefinition,
    /// Its `handleSteps`, if it has one.
    pub program: Option<ProgramFactory>,
}

/// A file that an agent was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Absolute, with links resolved.
    pub path: PathBuf,
    /// The SHA-256 of its bytes, in hexadecimal.
    pub digest: String,
}

/// The cache's entries for the files of one folder.
type Index = BTreeMap<PathBuf, Entry>;

#[derive(Serialize, Deserialize)]
struct Entry {
    fingerprints: Vec<(Query, String)>,
    contents: Contents,
}

impl Entry {
    /// The disk's answers, if they are what they were.
    fn confirm(&self, disk: &Disk) -> Option<Seen> {
        let confirm = |(query, fingerprint): &(Query, String)| {
            let answer = disk.ask(query);
            (answer.fingerprint() == *fingerprint).then(|| (query.clone(), answer))
        };
        self.fingerprints.iter().map(confirm).collect()
    }
}

impl Scripts {
    /// Reads nothing and starts nothing.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            limits: Limits::default(),
        }
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Finds the agents that these files export. It blocks, changes nothing but the cache, and needs no trust.
    pub fn load(&self, paths: &[PathBuf]) -> Loaded {
        let disk = Arc::new(Disk::new(self.settings.read.clone()));
        let mut indexes: HashMap<&Path, (Slot, Index, bool)> = HashMap::new();
        let mut loaded = Loaded::default();
        let mut sources = BTreeMap::new();
        let mut exports = Vec::new();
        for path in paths {
            let folder = path.parent().unwrap_or(path);
            let (_, index, changed) = indexes.entry(folder).or_insert_with(|| {
                let slot = self.index_slot(folder);
                let index = slot.read().unwrap_or_default();
                (slot, index, false)
            });
            let cached = index
                .get(path)
                .and_then(|entry| Some((entry.confirm(&disk)?, entry.contents.clone())));
            let (seen, contents) = cached.unwrap_or_else(|| {
                loaded.evaluated += 1;
                let Inspection {
                    contents,
                    seen,
                    repeatable,
                } = self.evaluate(path, &disk);
                if repeatable {
                    let fingerprints = seen
                        .iter()
                        .map(|(query, answer)| (query.clone(), answer.fingerprint()))
                        .collect();
                    index.insert(
                        path.clone(),
                        Entry {
                            fingerprints,
                            contents: contents.clone(),
                        },
                    );
                    *changed = true;
                }
                (seen, contents)
            });
            for answer in seen.values() {
                if let Answer::Text(text) = answer {
                    sources
                        .entry(text.path.clone())
                        .or_insert_with(|| text.digest.clone());
                }
            }
            loaded.problems.extend(contents.problems);
            let seen = Arc::new(seen);
            exports.extend(
                contents
                    .agents
                    .into_iter()
                    .map(|exported| (path, exported, seen.clone())),
            );
        }
        for (slot, mut index, _) in indexes.into_values().filter(|(.., changed)| *changed) {
            index.retain(|path, _| self.settings.project_root.join(path).exists());
            slot.write(&index);
        }

        let repeated = repeats(
            &exports
                .iter()
                .map(|(_, exported, _)| exported)
                .collect::<Vec<_>>(),
        );
        for ((path, exported, seen), _) in exports
            .into_iter()
            .zip(repeated)
            .filter(|(_, repeated)| !repeated)
        {
            let origin = json!({ "path": exported.module, "keys": exported.keys });
            let program = exported.steps.map(|_| self.program(origin, seen));
            loaded.agents.push(ScriptAgent {
                path: path.clone(),
                definition: exported.definition,
                program,
            });
        }
        loaded.sources = sources
            .into_iter()
            .map(|(path, digest)| Source {
                path: (*path).into(),
                digest,
            })
            .collect();
        loaded
    }

    /// A program from the source of a generator function, as an SDK receives it. A run reports what is wrong with it.
    pub fn program_from_source(&self, source: &str) -> ProgramFactory {
        self.program(json!({ "source": source }), Arc::default())
    }

    fn program(&self, origin: serde_json::Value, seen: Arc<Seen>) -> ProgramFactory {
        factory(Script {
            settings: self.settings.clone(),
            limits: self.limits,
            origin,
            seen,
        })
    }

    fn index_slot(&self, folder: &Path) -> Slot {
        let Settings {
            cache_dir,
            project_root,
            env,
            ..
        } = &*self.settings;
        Slot::new(
            cache_dir,
            "agents",
            &format!("{project_root:?} {folder:?}"),
            &format!("{env:?} {}", self.limits.memory),
        )
    }

    fn evaluate(&self, path: &Path, disk: &Arc<Disk>) -> Inspection {
        let (scripts, own_path, disk) = (self.clone(), path.to_owned(), disk.clone());
        let (sender, receiver) = mpsc::channel();
        // QuickJS cannot be interrupted inside some of its own functions; such a thread is left behind.
        let patience = self.limits.load_time.saturating_mul(5);
        let outcome = vm::spawn(move || {
            sender
                .send(inspect(&own_path, &scripts.settings, scripts.limits, &disk))
                .is_ok()
        })
        .map_err(|error| format!("The script engine could not start: {error}."))
        .and_then(|_| {
            receiver
                .recv_timeout(patience)
                .map_err(|_| "The file did not finish loading.".to_owned())
        });
        outcome.unwrap_or_else(|message| {
            let problem = Problem {
                path: path.to_owned(),
                line: None,
                message,
                hint: None,
                severity: Severity::Error,
            };
            let contents = Contents {
                agents: Vec::new(),
                problems: vec![problem],
            };
            Inspection {
                contents,
                seen: Seen::new(),
                repeatable: false,
            }
        })
    }
}

/// Marks the agents that a file such as `index.ts` only passes on: named exports that equal a default export.
fn repeats(exports: &[&Exported]) -> Vec<bool> {
    let is_default = |exported: &Exported| exported.keys.is_empty() || exported.keys == ["default"];
    let mut originals: HashMap<&str, Vec<&Exported>> = HashMap::new();
    for exported in exports.iter().filter(|exported| is_default(exported)) {
        originals
            .entry(&exported.definition.id)
            .or_default()
            .push(exported);
    }
    let is_repeat = |exported: &Exported| {
        let mut originals = originals
            .get(&*exported.definition.id)
            .into_iter()
            .flatten();
        originals.any(|original| {
            original.definition == exported.definition && original.steps == exported.steps
        })
    };
    exports
        .iter()
        .map(|exported| !is_default(exported) && is_repeat(exported))
        .collect()
}
