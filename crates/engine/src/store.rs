//! Reads and writes messages, prefixes and records in the journal.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use consort_common::now_ms;
use consort_journal::Log;
use consort_policy::Redactor;
use consort_protocol::{AgentId, Message, Part, Role, ToolSpec, tags};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::StoreError;
use crate::{
    lock,
    record::{Record, RunStart, TIMINGS, Timing},
};

/// The number under which the journal holds a message or a prefix.
pub(crate) type BlobId = u32;

/// Like a system prompt, these messages are an agent's own instructions, which a password such as `worker` must not
/// garble. What fills their placeholders has been redacted in full.
const FROM_DEFINITIONS: [&str; 5] = [
    tags::INSTRUCTIONS_PROMPT,
    tags::STEP_PROMPT,
    tags::SUBAGENT_SPAWN,
    tags::NUDGE,
    tags::OUTPUT_REMINDER,
];

/// A message and the number under which the journal holds it.
#[derive(Clone)]
pub(crate) struct StoredMessage {
    pub id: BlobId,
    pub message: Arc<Message>,
}

/// What every request of an agent starts with.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// Whether the history has been pruned, so that `tools` includes those that recall pruned messages.
    pub pruned: bool,
    /// A digest of the system prompt without its volatile parts.
    pub basis: String,
    /// Whether a model gets only the edit tools of its own style. All are kept, since the model may change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_edit_style: bool,
}

/// One run, read back.
pub(crate) struct LoadedRun {
    pub number: u32,
    pub start: RunStart,
    /// The records after the first.
    pub records: Vec<Record>,
    /// Keeps the messages that the records name in memory, for [`Store::message`].
    pub _messages: Vec<Arc<Message>>,
}

/// The journal in the engine's terms. A message is written once, and is in memory once however many histories hold it.
///
/// A model is sent only what is stored here, so this is where secrets are taken out.
pub(crate) struct Store {
    pub log: Arc<Log>,
    redactor: Box<dyn Fn() -> Redactor + Send + Sync>,
    messages: Mutex<HashMap<BlobId, Weak<Message>>>,
    prefixes: Mutex<Vec<(BlobId, Arc<Prefix>)>>,
}

impl Store {
    pub fn new(log: Arc<Log>, redactor: impl Fn() -> Redactor + Send + Sync + 'static) -> Self {
        Self {
            log,
            redactor: Box::new(redactor),
            messages: Mutex::default(),
            prefixes: Mutex::default(),
        }
    }

    /// A model's own words stay as they are: it has seen them, and providers refuse a reply that was changed.
    pub fn put(&self, mut message: Message) -> StoredMessage {
        if message.role != Role::Assistant {
            let mut redactor = (self.redactor)();
            if FROM_DEFINITIONS.iter().any(|tag| message.has_tag(tag)) {
                redactor = redactor.sparing_ordinary();
            }
            redact_parts(&mut message.content, &redactor);
            if let Some(text) = &mut message.rendered {
                redactor.redact_in_place(text);
            }
        }
        self.put_redacted(message)
    }

    /// For a call's result, which is redacted with the consents that the user gave to that call.
    pub fn put_redacted(&self, mut message: Message) -> StoredMessage {
        message.sent_at.get_or_insert_with(now_ms);
        let id = self.log.put(encode(&message));
        StoredMessage {
            id,
            message: self.share(id, message),
        }
    }

    /// A message that the caller holds: one that it has just put, or one of a [`LoadedRun`] run.
    pub fn message(&self, id: BlobId) -> StoredMessage {
        StoredMessage {
            id,
            message: self
                .cached(id)
                .expect("a record's messages are held while it is applied"),
        }
    }

    pub fn put_prefix(&self, mut prefix: Prefix) -> BlobId {
        let redactor = (self.redactor)().sparing_ordinary();
        redactor.redact_in_place(&mut prefix.system);
        let mut prefixes = lock(&self.prefixes);
        if let Some((id, _)) = prefixes.iter().find(|(_, known)| **known == prefix) {
            return *id;
        }
        let id = self.log.put(encode(&prefix));
        prefixes.push((id, Arc::new(prefix)));
        id
    }

    /// A prefix that was put, or that a loaded run names.
    pub fn prefix(&self, id: BlobId) -> Arc<Prefix> {
        self.cached_prefix(id)
            .expect("a run's prefix is loaded with it")
    }

    pub fn append(&self, agent: &AgentId, run: u32, record: &Record) {
        self.log.append(agent.as_str(), run, encode(record));
    }

    pub fn append_timing(&self, timing: &Timing) {
        self.log.append(TIMINGS, 1, encode(timing));
    }

    pub async fn flush(&self) -> Result<(), StoreError> {
        Ok(self.log.flush().await?)
    }

    /// See [`Log::highest_run`].
    pub async fn highest_run(&self, agent: &AgentId) -> Result<u32, StoreError> {
        Ok(self.log.highest_run(agent.as_str()).await?)
    }

    /// One run of an agent; by default, its latest.
    pub async fn load(
        &self,
        agent: &AgentId,
        run: Option<u32>,
    ) -> Result<Option<LoadedRun>, StoreError> {
        let Some(run) = self.log.run(agent.as_str(), run).await? else {
            return Ok(None);
        };
        let mut records: Vec<Record> = run
            .records
            .iter()
            .map(|body| decode(body))
            .collect::<Result<_, _>>()?;
        let Some(Record::Began(start)) = records.first().cloned() else {
            return Err(StoreError::NoStart(agent.clone()));
        };
        self.load_prefixes(&records).await?;
        let messages = self.load_messages(&records).await?;
        records.remove(0);
        Ok(Some(LoadedRun {
            number: run.number,
            start: *start,
            records,
            _messages: messages,
        }))
    }

    async fn load_prefixes(&self, records: &[Record]) -> Result<(), StoreError> {
        for id in records.iter().filter_map(Record::prefix_id) {
            if self.cached_prefix(id).is_none() {
                let prefix = self.read_blob(id).await?;
                lock(&self.prefixes).push((id, Arc::new(prefix)));
            }
        }
        Ok(())
    }

    async fn load_messages(&self, records: &[Record]) -> Result<Vec<Arc<Message>>, StoreError> {
        let mut messages = Vec::new();
        let mut missing = Vec::new();
        for id in records.iter().flat_map(Record::message_ids) {
            match self.cached(id) {
                Some(message) => messages.push(message),
                None => missing.push(id),
            }
        }
        missing.sort_unstable();
        missing.dedup();
        let bodies = self.log.blobs(missing.clone()).await?;
        for (id, body) in missing.into_iter().zip(bodies) {
            messages.push(self.share(id, decode(&body)?));
        }
        Ok(messages)
    }

    /// Any message of the conversation, whether or not a history still holds it.
    pub async fn recall(&self, id: BlobId) -> Option<Message> {
        // The number comes from a model, and may name nothing or something that is no message.
        self.read_blob(id).await.ok()
    }

    /// Removes the cache's entries for messages that no history holds any more.
    pub fn sweep(&self) {
        lock(&self.messages).retain(|_, message| message.strong_count() > 0);
    }

    async fn read_blob<T: DeserializeOwned>(&self, id: BlobId) -> Result<T, StoreError> {
        decode(&self.log.blobs(vec![id]).await?[0])
    }

    fn cached(&self, id: BlobId) -> Option<Arc<Message>> {
        lock(&self.messages).get(&id)?.upgrade()
    }

    fn cached_prefix(&self, id: BlobId) -> Option<Arc<Prefix>> {
        lock(&self.prefixes)
            .iter()
            .find(|(known, _)| *known == id)
            .map(|(_, prefix)| prefix.clone())
    }

    fn share(&self, id: BlobId, message: Message) -> Arc<Message> {
        let mut messages = lock(&self.messages);
        let slot = messages.entry(id).or_default();
        if let Some(shared) = slot.upgrade() {
            return shared;
        }
        let message = Arc::new(message);
        *slot = Arc::downgrade(&message);
        message
    }
}

pub(crate) fn redact_parts(parts: &mut [Part], redactor: &Redactor) {
    for part in parts {
        match part {
            Part::Text { text, .. } => redactor.redact_in_place(text),
            Part::Json { value } => redactor.redact_json(value),
            Part::Image { .. } | Part::File { .. } | Part::Media { .. } => {}
            Part::Reasoning { .. } | Part::ToolCall(_) => {}
        }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the engine's types have only string keys")
}

pub(crate) fn decode<T: DeserializeOwned>(body: &str) -> Result<T, StoreError> {
    serde_json::from_str(body).map_err(|error| StoreError::Undecodable(Arc::new(error)))
}

/// A short, stable fingerprint.
pub(crate) fn digest(text: &str) -> String {
    format!("{:.16x}", Sha256::digest(text))
}
