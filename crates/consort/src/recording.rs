//! Recording a run's model replies, and running the real engine and tools on them again.
//!
//! A recording lists what happened in each turn, in order: what each agent's model was newly shown, what it answered,
//! and when calls began and ended. A replay uses that list three ways. It [compares](compare) each request with the
//! recorded one, gives the recorded reply, and holds every reply, call and merge [back](schedule) until all that came
//! before it has happened again, so that agents race as they did.

mod compare;
mod deck;
mod entry;
mod file;
mod lens;
mod outside;
mod player;
mod schedule;
mod take;
mod volatile;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use consort_engine::{TurnRequest, lock};
use consort_models::StandIns;
use consort_policy::{Mode, Rule};
pub(crate) use deck::Deck;
pub(crate) use player::ORIGIN;

use crate::{Client, Error, Options};

/// A file that model replies are saved to, or taken from. Clones share their place in it.
///
/// ```no_run
/// # async fn example() -> Result<(), consort::Error> {
/// use consort::{Client, Options, Recording, protocol::TurnStatus};
///
/// let options = Options { recording: Some(Recording::replay("tests/fix.jsonl")?), ..Options::from_process()? };
/// let finish = Client::new(options)?.run("fix the failing test").await?;
/// assert_eq!(finish.status, TurnStatus::Completed, "{}", finish.output.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Recording {
    source: Option<Arc<Source>>,
    reel: Option<Arc<file::Reel>>,
    is_loose: bool,
    is_paced: bool,
}

/// A recording that is being replayed.
struct Source {
    /// As the user named it.
    name: String,
    path: PathBuf,
    script: file::Script,
    /// Which of its turns have been begun.
    begun: Mutex<Vec<bool>>,
    departure: Mutex<Option<String>>,
    /// Whether the user has interrupted one of its turns.
    is_abandoned: AtomicBool,
}

/// A turn as it was asked for when it was recorded.
pub struct RecordedTurn {
    /// Its prompt and root agent.
    pub request: TurnRequest,
    /// Whether it belongs to the conversation of the turn before it.
    pub continues: bool,
}

impl Recording {
    /// Saves every turn to `path`. An earlier recording there stays until a model has answered, and any other kind of
    /// file is refused.
    pub fn record(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self {
            source: None,
            reel: None,
            is_loose: false,
            is_paced: false,
        }
        .recording_to(path)
    }

    /// Takes every reply from `path`, which is read now. A turn that leaves the recording fails, and says where.
    pub fn replay(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, script) = (path.as_ref(), file::Script::read(path.as_ref())?);
        let source = Source {
            name: path.display().to_string(),
            path: path
                .canonicalize()
                .map_err(|cause| Error::io("read", path, cause))?,
            begun: Mutex::new(vec![false; script.turns.len()]),
            departure: Mutex::default(),
            is_abandoned: AtomicBool::default(),
            script,
        };
        Ok(Self {
            source: Some(Arc::new(source)),
            reel: None,
            is_loose: false,
            is_paced: false,
        })
    }

    /// Has a replay compare only which tools ran and whether they failed, and no text.
    #[must_use]
    pub fn loosely(self) -> Self {
        Self {
            is_loose: true,
            ..self
        }
    }

    /// Has a replay stream its replies at a speed that a person can follow.
    #[must_use]
    pub fn paced(self) -> Self {
        Self {
            is_paced: true,
            ..self
        }
    }

    /// Saves a replay as a new recording, once all its turns have been replayed. `path` may be the old one's.
    pub fn recording_to(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self {
            reel: Some(Arc::new(file::Reel::new(path.as_ref())?)),
            ..self
        })
    }

    /// Whether replies come from a file.
    pub fn is_replay(&self) -> bool {
        self.source.is_some()
    }

    /// Where the replay first left the recording, if it has.
    pub fn departure(&self) -> Option<String> {
        lock(&self.source.as_ref()?.departure).clone()
    }

    /// Whether every turn replayed so far went as recorded, to its end.
    pub fn is_on_course(&self) -> bool {
        self.departure().is_none()
            && self
                .source
                .as_ref()
                .is_none_or(|source| !source.is_abandoned.load(Ordering::Relaxed))
    }

    /// The same for clones.
    pub(crate) fn identity(&self) -> impl PartialEq {
        (
            self.source.as_ref().map(Arc::as_ptr),
            self.reel.as_ref().map(Arc::as_ptr),
        )
    }

    pub(crate) fn stand_ins(&self) -> Option<StandIns> {
        Some(self.source.as_ref()?.script.models.clone())
    }
}

impl Client {
    /// In a replay, the first recorded turn that has not been begun.
    pub fn recorded_turn(&self) -> Option<RecordedTurn> {
        let source = self.options().recording.as_ref()?.source.as_ref()?;
        let (turns, next) = (
            &source.script.turns,
            lock(&source.begun).iter().position(|begun| !begun)?,
        );
        let (turn, places) = (&turns[next], lens::Places::new(self, None));
        let prompt = turn
            .prompt
            .as_ref()
            .map(|prompt| lens::rewrite(prompt, &|text| places.fill(text)));
        Some(RecordedTurn {
            request: TurnRequest {
                prompt,
                agent: Some(turn.agent_type.clone()),
                ..TurnRequest::default()
            },
            continues: turns[..next]
                .last()
                .is_some_and(|before| before.conversation == turn.conversation),
        })
    }
}

/// The recordings in use that lie in the project. Agents must not see them: a search would find a run's own words, and
/// other words in a replay than in the recording.
pub(crate) fn files_in(options: &Options, root: &Path) -> Vec<PathBuf> {
    let of = |recording: &Recording| {
        [
            recording.source.as_ref().map(|source| source.path.clone()),
            recording.reel.as_ref().map(|reel| reel.path.clone()),
        ]
    };
    options
        .recording
        .iter()
        .flat_map(of)
        .flatten()
        .filter(|path| path.starts_with(root))
        .collect()
}

/// With full permissions, only a deny rule hides a file.
pub(crate) fn denials(mode: Mode, files: &[PathBuf]) -> Vec<Rule> {
    let rule = |path: &PathBuf| {
        let escaped = |c: char| {
            r"\*?[]{}"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        };
        format!(
            "Read(/{})",
            path.to_string_lossy()
                .chars()
                .flat_map(escaped)
                .collect::<String>()
        )
        .parse()
        .ok()
    };
    files
        .iter()
        .filter(|_| mode == Mode::Full)
        .filter_map(rule)
        .collect()
}
