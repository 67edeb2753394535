//! Connects a conversation to its recording, and gives each turn a [`TurnRecorder`].

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use consort_common::lock;
use consort_engine::{Context, Extension, Recorder, ToolError, TurnHandle, TurnStart};
use consort_journal::Log;
use consort_protocol::{Error, ErrorKind, Event, Prompt, TurnStatus};
use serde_json::Value;

use crate::{
    Recording, RunSetup,
    entry::{Entry, VERSION},
    normalize::{Normalizer, digest},
    player::{Bookmark, TurnPlayer},
    reader::Turn,
    recorder::TurnRecorder,
    recording::Playback,
};

/// The journal's stream for a replayed conversation's [`Bookmark`]. No agent's id starts with `#`.
pub(super) const STREAM: &str = "#replay";

type DescribeSetup = dyn Fn() -> Result<RunSetup, Error> + Send + Sync;

/// Records or replays each turn of one conversation.
pub struct RecordingExtension {
    setup: Arc<DescribeSetup>,
    recording: Recording,
    log: Arc<Log>,
    current: Mutex<Option<Arc<TurnRecorder>>>,
}

impl RecordingExtension {
    /// `setup` is called as each turn starts, on a thread where it may block.
    pub fn new(
        recording: Recording,
        log: Arc<Log>,
        setup: impl Fn() -> Result<RunSetup, Error> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            setup: Arc::new(setup),
            recording,
            log,
            current: Mutex::default(),
        })
    }

    /// The recorder of the running turn.
    pub(super) fn current(&self) -> Option<Arc<TurnRecorder>> {
        lock(&self.current).clone()
    }

    async fn normalizer(&self) -> Result<Arc<Normalizer>, Error> {
        let setup = self.setup.clone();
        let joined = tokio::task::spawn_blocking(move || setup()).await;
        let setup = joined.map_err(|error| Error::wrap(ErrorKind::Internal, error))??;
        Ok(Arc::new(Normalizer::new(setup, &self.recording)))
    }

    async fn bookmark(&self) -> Result<Bookmark, Error> {
        let run = self.log.run(STREAM, None).await?;
        let Some(latest) = run.and_then(|mut run| run.records.pop()) else {
            return Ok(Bookmark::default());
        };
        serde_json::from_str(&latest)
            .map_err(|error| Error::failed("the journal is damaged").caused_by(error))
    }
}

#[async_trait]
impl Extension for RecordingExtension {
    async fn recorder(&self, start: &TurnStart<'_>) -> Result<Option<Arc<dyn Recorder>>, Error> {
        let normalizer = self.normalizer().await?;
        let prompt = normalizer.normalize(&start.prompt.cloned());
        let mut conversation = digest(self.log.id());
        let mut player = None;
        if let Some(playback) = &self.recording.playback {
            let mut bookmark = self.bookmark().await?;
            let Some(turn) = playback.begin_turn(&mut bookmark, prompt.as_ref()) else {
                playback.abort_past_end(&start.turn);
                return Ok(None);
            };
            conversation.clone_from(&bookmark.conversation);
            let handle = start.turn.clone();
            player = Some(TurnPlayer::new(
                &self.recording,
                playback.clone(),
                turn,
                bookmark,
                normalizer.clone(),
                handle,
            ));
        } else if start.is_continued
            && let Some(writer) = &self.recording.writer
        {
            writer.continue_conversation(&conversation)?;
        }

        let recorder = TurnRecorder::new(
            self.recording.clone(),
            player,
            conversation.clone(),
            normalizer,
            start.turn.clone(),
            self.log.clone(),
        );
        if let Some(player) = &recorder.player {
            player.check_start(start.agent_type, prompt.as_ref());
            tokio::spawn(recorder.clone().repeat_user_commands());
        }
        recorder.record(&Entry::Turn {
            conversation,
            agent_type: start.agent_type.to_owned(),
            prompt,
        });
        *lock(&self.current) = Some(recorder.clone());
        Ok(Some(recorder))
    }

    async fn before_tool(&self, _: &str, _: &Value, context: &Context) -> Result<(), ToolError> {
        let Some(recorder) = self.current() else {
            return Ok(());
        };
        let entry = Entry::Call {
            agent: context.agent_id().clone(),
            call: context.call_id().to_owned(),
        };
        context
            .wait(recorder.wait_for(&entry))
            .await
            .ok_or(ToolError::Stopped)?;
        recorder.record(&entry);
        Ok(())
    }

    fn observe(&self, event: &Event) {
        if let Event::Finish(_) = event {
            *lock(&self.current) = None;
        } else if let Some(recorder) = self.current() {
            recorder.observe(event);
        }
    }
}

impl Playback {
    /// Returns the recorded turn that a conversation has come to, and moves its bookmark past that turn.
    fn begin_turn(&self, bookmark: &mut Bookmark, prompt: Option<&Prompt>) -> Option<Arc<Turn>> {
        let mut begun = lock(&self.begun);
        if self.turns_of(&bookmark.conversation).is_empty() {
            let conversation = self.choose_conversation(&begun, prompt)?.to_owned();
            // Another process may have replayed the conversations before this one, and their commands.
            let has_whole_replay = begun[0] || self.file.turns[0].conversation == conversation;
            *bookmark = Bookmark {
                version: VERSION,
                began_ms: if has_whole_replay { self.opened_ms } else { 0 },
                conversation,
                ..Bookmark::default()
            };
        }
        let own = self.turns_of(&bookmark.conversation);
        let next = *own.get(bookmark.turns)?;
        bookmark.turns += 1;
        // Another process may have replayed the earlier ones.
        for index in &own[..bookmark.turns] {
            begun[*index] = true;
        }
        Some(self.file.turns[next].clone())
    }

    fn turns_of(&self, conversation: &str) -> Vec<usize> {
        let turns = &self.file.turns;
        (0..turns.len())
            .filter(|index| turns[*index].conversation == conversation)
            .collect()
    }

    /// The recorded conversation for a new one to follow. Of those that have not been begun, that is the first with the
    /// same prompt, or else the first.
    fn choose_conversation(&self, begun: &[bool], prompt: Option<&Prompt>) -> Option<&str> {
        let mut seen = HashSet::new();
        let mut first_free = None;
        for (turn, is_begun) in self.file.turns.iter().zip(begun) {
            let is_first_turn = seen.insert(&turn.conversation);
            if !is_first_turn || *is_begun {
                continue;
            }
            if turn.prompt.as_ref() == prompt {
                return Some(&turn.conversation);
            }
            first_free.get_or_insert(turn.conversation.as_str());
        }
        first_free
    }

    fn abort_past_end(&self, turn: &TurnHandle) {
        let message = format!(
            "The run left the recording ({}): it has no further turn.",
            self.name
        );
        lock(&self.departure).get_or_insert_with(|| message.clone());
        turn.abort(TurnStatus::Failed, message);
    }
}
