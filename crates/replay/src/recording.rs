//! A recording as its user holds it: which file is replayed, which is written, and how far the replay has got.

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
use consort_protocol::Error;

use crate::{
    Paths,
    placeholders::{Placeholders, rewrite},
    reader::RecordingFile,
    writer::RecordingWriter,
};

/// A file that model replies are saved to, or taken from. Clones share their place in it.
#[derive(Clone)]
pub struct Recording {
    pub(crate) playback: Option<Arc<Playback>>,
    pub(crate) writer: Option<Arc<RecordingWriter>>,
    pub(crate) is_loose: bool,
    pub(crate) is_paced: bool,
}

/// A recording that is being replayed.
pub(crate) struct Playback {
    /// As the user named it.
    pub(crate) name: String,
    path: PathBuf,
    pub(crate) file: RecordingFile,
    /// When it was opened, in milliseconds since the Unix epoch.
    pub(crate) opened_ms: u64,
    /// Which of its turns have been begun.
    pub(crate) begun: Mutex<Vec<bool>>,
    /// Where the replay first left the recording.
    pub(crate) departure: Mutex<Option<String>>,
    /// Whether the user has interrupted one of its turns.
    pub(crate) is_abandoned: AtomicBool,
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
            playback: None,
            writer: None,
            is_loose: false,
            is_paced: false,
        }
        .recording_to(path)
    }

    /// Takes every reply from `path`, which is read now. A turn that leaves the recording fails, and says where.
    pub fn replay(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let file = RecordingFile::read(path)?;
        let playback = Playback {
            name: path.display().to_string(),
            path: path
                .canonicalize()
                .map_err(|cause| Error::io("read", path, cause))?,
            begun: Mutex::new(vec![false; file.turns.len()]),
            opened_ms: consort_common::now_ms(),
            departure: Mutex::default(),
            is_abandoned: AtomicBool::default(),
            file,
        };
        Ok(Self {
            playback: Some(Arc::new(playback)),
            writer: None,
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
            writer: Some(Arc::new(RecordingWriter::new(path.as_ref())?)),
            ..self
        })
    }

    /// Whether replies come from a file.
    pub fn is_replay(&self) -> bool {
        self.playback.is_some()
    }

    /// Where the replay first left the recording, if it has.
    pub fn departure(&self) -> Option<String> {
        lock(&self.playback.as_ref()?.departure).clone()
    }

    /// Whether every turn replayed so far went as recorded, to its end.
    pub fn is_on_course(&self) -> bool {
        self.departure().is_none()
            && self
                .playback
                .as_ref()
                .is_none_or(|playback| !playback.is_abandoned.load(Ordering::Relaxed))
    }

    /// The models that the replayed run used, which stand in for real ones.
    pub fn stand_ins(&self) -> Option<StandIns> {
        Some(self.playback.as_ref()?.file.models.clone())
    }

    /// In a replay, the first recorded turn that has not been begun, with this machine's paths in its prompt.
    pub fn next_turn(&self, paths: &Paths) -> Option<RecordedTurn> {
        let playback = self.playback.as_ref()?;
        let turns = &playback.file.turns;
        let next = lock(&playback.begun).iter().position(|begun| !begun)?;
        let turn = &turns[next];
        let placeholders = Placeholders::new(paths);
        let prompt = turn
            .prompt
            .as_ref()
            .map(|prompt| rewrite(prompt, &|text| placeholders.fill(text)));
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

    /// The files of this recording that lie under `root`. Agents must not see them: a search would find the run's own
    /// words, and would find other words in the replay.
    pub fn files_in(&self, root: &Path) -> Vec<PathBuf> {
        let mut files = Vec::new();
        if let Some(playback) = &self.playback {
            files.push(playback.path.clone());
        }
        if let Some(writer) = &self.writer {
            files.push(writer.path.clone());
        }
        files.retain(|path| path.starts_with(root));
        files
    }
}

/// A recording equals its clones, and nothing else.
impl PartialEq for Recording {
    fn eq(&self, other: &Self) -> bool {
        self.playback.as_ref().map(Arc::as_ptr) == other.playback.as_ref().map(Arc::as_ptr)
            && self.writer.as_ref().map(Arc::as_ptr) == other.writer.as_ref().map(Arc::as_ptr)
    }
}

/// With full permissions, only a deny rule hides a file.
pub fn deny_rules(mode: Mode, files: &[PathBuf]) -> Vec<Rule> {
    if mode != Mode::Full {
        return Vec::new();
    }
    files
        .iter()
        .filter_map(|path| Rule::read_path(path).ok())
        .collect()
}
