//! A conversation as a value.

use std::{collections::BTreeSet, sync::Arc};

use consort_common::LogError;
use consort_engine::Snapshot;
use consort_journal::Log;
use consort_protocol::{Message, Role, TurnStatus};
use consort_script::likeness;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::{Client, Error, Session, session::SavedOptions};

const VERSION: u32 = 1;

/// Where a conversation stood after a run. It can be stored as JSON, edited, and continued any number of times, on any
/// machine. Only `message_history` is needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunState {
    /// The version of this format.
    #[serde(default)]
    pub version: u32,
    /// The conversation that it was taken from.
    #[serde(default)]
    pub conversation_id: String,
    /// The root agent, which also runs the next turn unless that names another.
    #[serde(default)]
    pub agent_type: String,
    /// The root agent's history. A continuation starts from exactly these messages.
    pub message_history: Vec<Arc<Message>>,
    /// Opaque: what the agent has read, and the conversation's restrictions.
    #[serde(default)]
    pub notes: String,
}

/// Kept as text in the state, since JavaScript would round its numbers.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    /// A digest of the history as it was handed out.
    history: String,
    /// A digest of the content of each tool message.
    results: BTreeSet<String>,
    knowledge: Map<String, Value>,
    restrictions: SavedOptions,
}

impl Session {
    /// Where the conversation stands. A call that is still open is given a result that says so.
    pub async fn state(&self) -> Result<RunState, Error> {
        let Snapshot {
            agent_type,
            messages,
            knowledge,
            ..
        } = self.snapshot().await?;
        let notes = Notes {
            history: digest(&messages),
            results: messages
                .iter()
                .filter(|message| message.rendered.is_some())
                .map(|message| content_digest(message))
                .collect(),
            knowledge,
            restrictions: SavedOptions::of(self.client()).portable(),
        };
        Ok(RunState {
            version: VERSION,
            conversation_id: self.id().to_owned(),
            agent_type,
            message_history: messages,
            notes: serde_json::json!(notes).to_string(),
        })
    }
}

impl Client {
    /// Opens a session whose history is the state's.
    ///
    /// That is the state's own conversation if it is in this project's journal, is free, and still ends where the state
    /// does. Otherwise it is a new conversation, without the task board, the earlier children and pruned output. It
    /// keeps the restrictions and the check against stale writes, but not signed reasoning. Files are not rolled back.
    pub async fn continue_from(&self, state: &RunState) -> Result<Session, Error> {
        if state.version > VERSION {
            let version = state.version;
            return Err(Error::usage(format!(
                "This state has format {version}, which needs a newer consort."
            )));
        }
        let mut notes: Notes = match state.notes.as_str() {
            "" => Notes::default(),
            text => serde_json::from_str(text).map_err(|cause| {
                Error::usage("The state's `notes` are damaged").caused_by(cause)
            })?,
        };
        let history = digest(&state.message_history);
        if let Some((log, unfinished)) = self.unchanged_log(state, &history).await? {
            return Session::open(self, log, unfinished).await;
        }
        if notes.history != history {
            // Pinned notes are restated to the model, and may tell of what the edit took out.
            notes.knowledge.retain(|key, _| !key.starts_with("pin:"));
        }
        let client = notes.restrictions.portable().restore(self, false)?;
        let session = client.session().await?;
        let mut messages = Vec::new();
        for message in &state.message_history {
            let mut message = without_stale_rendering(message, &notes.results);
            let may_be_edited = notes.history != history && message.rendered.is_none();
            if may_be_edited && message.role != Role::Assistant {
                let content = &mut Arc::make_mut(&mut message).content;
                *content = session.check_attachments(std::mem::take(content)).await?;
            }
            messages.push(message);
        }
        if !state.conversation_id.is_empty() {
            self.inherit_checkpoints(&session, &state.conversation_id)
                .await;
        }
        session.begin_from(Snapshot {
            agent_type: state.agent_type.clone(),
            messages,
            knowledge: notes.knowledge,
            ..Snapshot::default()
        });
        Ok(session)
    }

    /// Lets `session` undo the turns of an `earlier` conversation. If the store cannot be used, the first edit says so.
    async fn inherit_checkpoints(&self, session: &Session, earlier: &str) {
        let store = self.0.services.undo.clone();
        let id = session.id().to_owned();
        let earlier = earlier.to_owned();
        let linking = tokio::task::spawn_blocking(move || {
            store
                .continue_conversation(&id, &earlier)
                .log_error("link the conversations' checkpoints");
        });
        linking
            .await
            .log_error("link the conversations' checkpoints");
    }

    /// The state's conversation if it can go on in place, and whether its last turn is unfinished.
    async fn unchanged_log(
        &self,
        state: &RunState,
        history: &str,
    ) -> Result<Option<(Arc<Log>, bool)>, Error> {
        let found = self.journal()?.find(&state.conversation_id).await?;
        let Some(found) = found.filter(|found| found.project == self.root()) else {
            return Ok(None);
        };
        let log = match self.journal()?.resume(&found).await {
            Err(consort_journal::Error::Owned(_)) => return Ok(None),
            other => Arc::new(other?),
        };
        let Some(stored) = Snapshot::of(log.clone()).await? else {
            return Ok(None);
        };
        if stored.agent_type != state.agent_type || digest(&stored.messages) != history {
            return Ok(None);
        }
        Ok(Some((log, !TurnStatus::is_finished_name(&found.status))))
    }
}

/// A model reads `rendered` in place of the content, so it would never see an edit of the content. `results` has the
/// digests of the contents as they were handed out.
fn without_stale_rendering(message: &Arc<Message>, results: &BTreeSet<String>) -> Arc<Message> {
    if message.rendered.is_none() || results.contains(&content_digest(message)) {
        return message.clone();
    }
    Arc::new(Message {
        rendered: None,
        ..Message::clone(message)
    })
}

fn digest(messages: &[Arc<Message>]) -> String {
    let mut hasher = Sha256::new();
    for message in messages {
        hasher.update(likeness(message));
    }
    format!("{:.32x}", hasher.finalize())
}

fn content_digest(message: &Message) -> String {
    let content_only = Message {
        content: message.content.clone(),
        tool_call_id: message.tool_call_id.clone(),
        ..Message::default()
    };
    likeness(&content_only).chars().take(16).collect()
}
