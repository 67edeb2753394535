//! The user's earlier prompts, as the places to which a conversation can be rewound.

use std::sync::Arc;

use consort_journal::{ConversationInfo, Journal, Log};
use consort_policy::Redactor;
use consort_protocol::{AgentId, tags};

use crate::{
    StoreError,
    record::{Record, RunEnd, RunStart, TokenCount},
    store::{Store, decode, encode},
};

/// A turn that began with a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PastTurn {
    /// A later turn has a higher number, and none is used twice.
    pub number: u32,
    /// What the user typed, with markers in place of secrets.
    pub prompt: String,
    /// When it began, in milliseconds since the Unix epoch.
    pub at_ms: i64,
    /// The position of its first record in the journal.
    pub position: u32,
}

impl PastTurn {
    /// The title that it gives a conversation which has none.
    pub fn title(&self) -> String {
        crate::turn::title_of(&self.prompt)
    }
}

/// A conversation's turns, oldest first. Pruning removes none, and a turn that only summarised the history is not one.
pub async fn past_turns(log: &Log) -> Result<Vec<PastTurn>, StoreError> {
    let mut turns = Vec::new();
    for opening in log.openings_of(AgentId::root().as_str()).await? {
        if let Record::Began(start) = decode(&opening.body)?
            && start.turn == opening.run
            && !start.is_compaction()
        {
            turns.push(PastTurn {
                number: opening.run,
                prompt: start.shown_prompt().to_owned(),
                at_ms: opening.at_ms,
                position: opening.position,
            });
        }
    }
    Ok(turns)
}

/// The records, each with its agent and run, that must follow a rewind to before `turn`.
///
/// There are none, unless the conversation began from a [`Snapshot`](crate::Snapshot) and this is its first turn. Only
/// that turn's first record names the snapshot's messages, so they are given a run of their own.
pub async fn records_after_rewind(
    log: Arc<Log>,
    turn: &PastTurn,
) -> Result<Vec<(String, u32, String)>, StoreError> {
    let root = AgentId::root();
    let store = Store::new(log, Redactor::default);
    let openings = store.log.openings_of(root.as_str()).await?;
    if openings.first().map(|first| first.run) != Some(turn.number) {
        return Ok(Vec::new());
    }
    let Some(run) = store.load(&root, Some(turn.number)).await? else {
        return Ok(Vec::new());
    };
    let mut history = run.start.history.resolve(&store);
    // The turn added its context, its request and its instructions, in that order.
    for tag in [tags::INSTRUCTIONS_PROMPT, tags::USER_PROMPT] {
        if history.last().is_some_and(|last| last.has_tag(tag)) {
            history.pop();
        }
    }
    while history
        .last()
        .is_some_and(|last| last.has_tag(tags::CONTEXT))
    {
        history.pop();
    }
    if history.last().is_none() {
        return Ok(Vec::new());
    }
    let start = RunStart {
        prompt: String::new(),
        typed: None,
        history: history.to_ref(),
        // No run has this number, so it is not taken for a turn.
        turn: 0,
        count: TokenCount::default(),
        ..run.start.clone()
    };
    let number = store.highest_run(&root).await? + 1;
    let records = [
        Record::Began(Box::new(start)),
        Record::Ended(RunEnd::Completed),
    ];
    Ok(records
        .iter()
        .map(|record| (root.to_string(), number, encode(record)))
        .collect())
}

/// The kind of agent that led a conversation's latest turn. The conversation need not be open.
pub async fn latest_lead(
    journal: &Journal,
    conversation: &ConversationInfo,
) -> Result<Option<String>, StoreError> {
    let run = journal.peek(conversation, AgentId::root().as_str()).await?;
    let Some(first) = run.and_then(|run| run.records.into_iter().next()) else {
        return Ok(None);
    };
    match decode(&first)? {
        Record::Began(start) => Ok(Some(start.agent_type)),
        _ => Ok(None),
    }
}
