//! The client's methods for the journal: opening, finding and listing conversations.

use std::sync::Arc;

use consort_journal::{ConversationInfo, Grouping, Journal};
use consort_protocol::{Task, TurnStatus, Usage, did_you_mean};

use crate::{Client, Error, Session};

/// How many conversations are searched for a lead, or for an id like a mistyped one.
const MAX_CANDIDATES: u32 = 1000;

impl Client {
    /// Starts a conversation.
    pub async fn session(&self) -> Result<Session, Error> {
        // Checked here too, so that a refusal leaves no empty conversation behind.
        self.config().catalog().check_guards()?;
        let log = self.journal()?.create(self.root()).await?;
        Session::open(self, Arc::new(log), false).await
    }

    /// Takes up an earlier conversation.
    pub async fn resume(&self, conversation: &ConversationInfo) -> Result<Session, Error> {
        let log = self.journal()?.resume(conversation).await?;
        let is_unfinished = !TurnStatus::is_finished_name(&conversation.status);
        Session::open(self, Arc::new(log), is_unfinished).await
    }

    /// This project's conversation with this id or, with none, its latest.
    pub async fn conversation(&self, id: Option<&str>) -> Result<ConversationInfo, Error> {
        let Some(id) = id else {
            let latest = self.latest_conversation().await?;
            return latest
                .ok_or_else(|| Error::usage("This folder has no conversation to continue."));
        };
        let Some(found) = self.journal()?.find(id).await? else {
            let known = self.history(false, MAX_CANDIDATES).await?;
            return Err(Error::usage(format!("There is no conversation `{id}`."))
                .hint(did_you_mean(
                    id,
                    known.iter().map(|known| known.id.as_str()),
                ))
                .hint("`consort history` lists them."));
        };
        if found.project != self.root() {
            let project = found.project.display();
            return Err(
                Error::usage(format!("Conversation {id} belongs to {project}."))
                    .hint("Continue it there."),
            );
        }
        Ok(found)
    }

    /// This project's latest conversation whose last turn an agent of this kind led.
    pub async fn latest_led_by(&self, agent: &str) -> Result<Option<ConversationInfo>, Error> {
        for conversation in self.history(false, MAX_CANDIDATES).await? {
            let lead = consort_engine::latest_lead(self.journal()?, &conversation).await?;
            if lead.as_deref() == Some(agent) {
                return Ok(Some(conversation));
            }
        }
        Ok(None)
    }

    /// This project's conversations, or every project's, latest first.
    pub async fn history(
        &self,
        all_projects: bool,
        limit: u32,
    ) -> Result<Vec<ConversationInfo>, Error> {
        let journal = self.journal()?;
        let project = if all_projects {
            None
        } else {
            Some(self.root())
        };
        let mut conversations = journal.conversations(project, limit).await?;
        for conversation in &mut conversations {
            note_crash(journal, conversation);
        }
        Ok(conversations)
    }

    /// The conversation with this id, of whichever project.
    pub async fn find_conversation(&self, id: &str) -> Result<Option<ConversationInfo>, Error> {
        let mut found = self.journal()?.find(id).await?;
        if let Some(conversation) = &mut found {
            note_crash(self.journal()?, conversation);
        }
        Ok(found)
    }

    /// What all conversations have spent since a time, in milliseconds since the Unix epoch.
    pub async fn spending(
        &self,
        grouping: Grouping,
        since_ms: i64,
    ) -> Result<Vec<(String, Usage)>, Error> {
        Ok(self.journal()?.spending(grouping, since_ms).await?)
    }

    /// The task board of this project's latest conversation.
    pub async fn tasks(&self) -> Result<Vec<Task>, Error> {
        let Some(latest) = self.latest_conversation().await? else {
            return Ok(Vec::new());
        };
        consort_team::read_tasks(self.journal()?, &latest).await
    }

    pub(crate) async fn latest_conversation(&self) -> Result<Option<ConversationInfo>, Error> {
        Ok(self.history(false, 1).await?.pop())
    }

    pub(crate) fn journal(&self) -> Result<&Journal, Error> {
        if let Some(journal) = self.0.journal.get() {
            return Ok(journal);
        }
        let journal = Journal::open(&self.folders().data.join("journal"))?;
        Ok(self.0.journal.get_or_init(|| journal))
    }
}

/// A turn whose process has died was interrupted.
fn note_crash(journal: &Journal, conversation: &mut ConversationInfo) {
    if conversation.status == "running" && !journal.is_owned(conversation) {
        conversation.status = TurnStatus::Interrupted.name().to_owned();
    }
}
