//! Decides what a pruned history holds. This stage needs no model: it cuts old output down to handles.
//!
//! `room` is the number of bytes that messages may take, and the shares below are shares of it.

use std::collections::HashMap;

use consort_protocol::{Message, Part, Role, tags};
use serde_json::json;

use super::text::{CUT_FROM, clip, fair_share, handle_of, recall_marker, text_of};
use crate::{
    agent::begin::FOR_PROMPT,
    history::bytes_of,
    store::{Store, StoredMessage, encode},
};

/// A handle and a first line take about this much, so a cut that saves less is not made.
const LEAST_SAVED_BYTES: usize = 240;
const FIRST_LINE_BYTES: usize = 80;
/// The share for the latest steps, and for the output in them.
const TAIL_PERCENT: usize = 30;
/// The first and the latest request both stay whole, if they fit in this share.
const FIRST_AND_LATEST_PERCENT: usize = 75;
/// Past this share, the longest of the other requests are cut.
const WHOLE_REQUESTS_PERCENT: usize = 40;
/// Past this share, the oldest of the other requests go into the summary.
const KEPT_REQUESTS_PERCENT: usize = 50;
const LEAST_BYTES_OF_A_REQUEST: usize = 600;
/// The share for the context that the history starts with.
const OPENING_CONTEXT_PERCENT: usize = 20;

/// What a pruned history will hold.
pub(super) struct Plan {
    pub head: Vec<Entry>,
    /// The latest steps. They start at a reply, so that no call is parted from its result.
    pub tail: Vec<Entry>,
}

pub(super) enum Entry {
    Kept(StoredMessage),
    Shortened {
        short: Message,
        original: StoredMessage,
    },
    New(Message),
}

impl Entry {
    fn fitted(entry: &StoredMessage, most_bytes: usize) -> Self {
        if cuttable_bytes(&entry.message) <= most_bytes.saturating_add(LEAST_SAVED_BYTES) {
            return Self::Kept(entry.clone());
        }
        Self::Shortened {
            short: shorten(entry, most_bytes),
            original: entry.clone(),
        }
    }

    pub fn store(self, store: &Store) -> StoredMessage {
        match self {
            Self::Kept(stored) => stored,
            Self::Shortened { short: message, .. } | Self::New(message) => store.put(message),
        }
    }

    fn message(&self) -> &Message {
        match self {
            Self::Kept(stored) => &stored.message,
            Self::Shortened { short: message, .. } | Self::New(message) => message,
        }
    }

    fn into_original(self) -> Option<StoredMessage> {
        match self {
            Self::Kept(original) | Self::Shortened { original, .. } => Some(original),
            Self::New(_) => None,
        }
    }
}

/// Where the latest steps begin that fit in their share. The model has not yet seen the last step's results, so that
/// step is always among them.
pub(super) fn tail_start(entries: &[StoredMessage], room: usize) -> usize {
    let budget = room * TAIL_PERCENT / 100;
    let mut start = None;
    let mut bytes = 0;
    for (at, entry) in entries.iter().enumerate().rev() {
        bytes += bytes_of(&entry.message);
        if bytes > budget && start.is_some() {
            break;
        }
        if entry.message.role == Role::Assistant {
            start = Some(at);
        }
    }
    start.unwrap_or(entries.len())
}

impl Plan {
    /// `spawnable` is the list of agents that the agent may spawn.
    pub fn new(entries: &[StoredMessage], tail_from: usize, room: usize, spawnable: &str) -> Self {
        // The list of agents is given only once, so the latest instructions may not be the ones that hold it.
        let needed_instructions = [
            last_instructions_with(entries, ""),
            last_instructions_with(entries, spawnable),
        ];
        let allowances = allowances(entries, tail_from, room);
        let mut plan = Self {
            head: Vec::new(),
            tail: Vec::new(),
        };
        for (at, entry) in entries.iter().enumerate() {
            let is_in_head = at < tail_from;
            let is_old_instructions = is_in_head
                && entry.message.has_tag(tags::INSTRUCTIONS_PROMPT)
                && !needed_instructions.contains(&Some(at));
            if is_old_instructions
                || is_old_step_prompt(entries, at)
                || entry.message.has_tag(tags::PINNED)
            {
                continue;
            }
            let planned = Entry::fitted(entry, allowances[at]);
            if is_in_head {
                plan.head.push(planned);
            } else {
                plan.tail.push(planned);
            }
        }
        plan
    }

    pub fn bytes(&self) -> usize {
        let entries = self.head.iter().chain(&self.tail);
        entries.map(|entry| bytes_of(entry.message())).sum()
    }

    /// The size of what a summary would replace, apart from an earlier summary.
    pub fn summarisable_bytes(&self, room: usize) -> usize {
        let mut bytes = 0;
        for (entry, is_kept) in self.head.iter().zip(self.kept_from_summary(room)) {
            if !is_kept && !entry.message().has_tag(tags::SUMMARY) {
                bytes += bytes_of(entry.message());
            }
        }
        bytes
    }

    /// Takes out of the head what a summary will replace, as it was before it was shortened.
    pub fn take_for_summary(&mut self, room: usize) -> Vec<StoredMessage> {
        let kept = self.kept_from_summary(room);
        let mut dropped = Vec::new();
        for (entry, is_kept) in std::mem::take(&mut self.head).into_iter().zip(kept) {
            if is_kept {
                self.head.push(entry);
            } else if let Some(original) = entry.into_original() {
                dropped.push(original);
            }
        }
        dropped
    }

    /// For each entry of the head, whether it stays beside a summary. Those are the instructions, unread mail, the
    /// opening context and the requests.
    fn kept_from_summary(&self, room: usize) -> Vec<bool> {
        let messages: Vec<&Message> = self.head.iter().map(Entry::message).collect();
        let unread_from = if self.tail.is_empty() {
            after_last_reply(messages.iter().copied())
        } else {
            messages.len()
        };
        let mut kept = Vec::new();
        for (at, message) in messages.iter().enumerate() {
            let is_unread_mail = at >= unread_from && message.has_tag(tags::NOTIFICATION);
            let is_instruction =
                message.has_tag(tags::INSTRUCTIONS_PROMPT) || message.has_tag(tags::SUBAGENT_SPAWN);
            kept.push(is_unread_mail || is_instruction);
        }

        let mut context_bytes = 0;
        let opening_context = messages
            .iter()
            .take_while(|message| message.has_tag(tags::CONTEXT) && !message.has_tag(FOR_PROMPT));
        for (at, message) in opening_context.enumerate() {
            context_bytes += bytes_of(message);
            kept[at] = context_bytes <= room * OPENING_CONTEXT_PERCENT / 100;
        }

        // The first and the latest request always stay. Of the others, the latest stay as far as they fit.
        let requests: Vec<usize> = (0..messages.len())
            .filter(|at| is_request(messages[*at]))
            .collect();
        let mut request_bytes = 0;
        for at in requests.iter().rev() {
            if requests.first() == Some(at) || requests.last() == Some(at) {
                kept[*at] = true;
            } else {
                request_bytes += bytes_of(messages[*at]);
                kept[*at] = request_bytes <= room * KEPT_REQUESTS_PERCENT / 100;
            }
        }
        kept
    }
}

fn last_instructions_with(entries: &[StoredMessage], text: &str) -> Option<usize> {
    entries.iter().rposition(|entry| {
        entry.message.has_tag(tags::INSTRUCTIONS_PROMPT) && entry.message.text().contains(text)
    })
}

fn is_old_step_prompt(entries: &[StoredMessage], at: usize) -> bool {
    let is_last = at + 1 == entries.len();
    // Without a step prompt that follows a reply, two replies would stand side by side.
    let follows_reply = at > 0 && entries[at - 1].message.role == Role::Assistant;
    entries[at].message.has_tag(tags::STEP_PROMPT) && !is_last && !follows_reply
}

/// Whether a message holds the words of the user or the parent.
fn is_request(message: &Message) -> bool {
    message.has_tag(tags::USER_PROMPT) || message.has_tag(tags::FROM_PARENT)
}

/// Whether a message came from the machine or another agent, and so can be fetched again.
fn is_output(message: &Message) -> bool {
    message.role == Role::Tool || (message.has_tag(tags::NOTIFICATION) && !is_request(message))
}

/// The size of a message without a request's attachments, which are never cut.
fn cuttable_bytes(message: &Message) -> usize {
    if is_request(message) {
        message.text().len()
    } else {
        bytes_of(message)
    }
}

/// The index of the first message that no model has read.
fn after_last_reply<'a>(
    mut messages: impl DoubleEndedIterator<Item = &'a Message> + ExactSizeIterator,
) -> usize {
    let last_reply = messages.rposition(|message| message.role == Role::Assistant);
    last_reply.map_or(0, |at| at + 1)
}

/// How many bytes of each message may stay.
fn allowances(entries: &[StoredMessage], tail_from: usize, room: usize) -> Vec<usize> {
    let size = |at: &usize| cuttable_bytes(&entries[*at].message);
    let superseded = superseded(entries);
    let unread_from = after_last_reply(entries.iter().map(|entry| &*entry.message));

    let mut allowed = vec![usize::MAX; entries.len()];
    let mut recent_output = Vec::new();
    let mut requests = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        if is_request(&entry.message) {
            requests.push(at);
        }
        if !is_output(&entry.message) {
            continue;
        }
        if at >= unread_from || (at >= tail_from && !superseded[at]) {
            recent_output.push(at);
        } else {
            allowed[at] = 0;
        }
    }

    let share = fair_share(
        recent_output.iter().map(size).collect(),
        room * TAIL_PERCENT / 100,
    );
    for at in recent_output {
        allowed[at] = share;
    }

    // The latest request is never cut, and the first only if the two do not fit together.
    let latest_bytes = requests.pop().as_ref().map_or(0, size);
    if let Some(first) = requests.first()
        && size(first) + latest_bytes <= room * FIRST_AND_LATEST_PERCENT / 100
    {
        requests.remove(0);
    }
    let share = fair_share(
        requests.iter().map(size).collect(),
        room * WHOLE_REQUESTS_PERCENT / 100,
    );
    for at in requests {
        allowed[at] = share.max(LEAST_BYTES_OF_A_REQUEST);
    }
    allowed
}

/// For each message, whether it is the result of a call that was made again later.
fn superseded(entries: &[StoredMessage]) -> Vec<bool> {
    let mut is_superseded = vec![false; entries.len()];
    let mut latest_result = HashMap::new();
    let mut reply: Option<&Message> = None;
    for (at, entry) in entries.iter().enumerate() {
        let message = &*entry.message;
        if message.role == Role::Assistant {
            reply = Some(message);
        }
        if let Some(reply) = reply
            && let Some(id) = &message.tool_call_id
            && let Some(call) = reply.calls().find(|call| call.tool_call_id == *id)
            && let Some(earlier) = latest_result.insert(encode(&(&call.tool_name, &call.input)), at)
        {
            is_superseded[earlier] = true;
        }
    }
    is_superseded
}

/// A copy of a message with about `most` bytes of its text, and a handle for the rest.
fn shorten(entry: &StoredMessage, most: usize) -> Message {
    let original = &*entry.message;
    let handle = handle_of(entry);
    let marker = recall_marker(handle);
    let whole = text_of(original);
    let text = if most == 0 {
        clip(
            whole.lines().next().unwrap_or_default(),
            FIRST_LINE_BYTES,
            "…",
        ) + &marker
    } else if whole.len() <= most {
        // Only its pictures are too large.
        whole + &marker
    } else {
        clip(&whole, most, &marker)
    };

    let mut short = Message {
        content: Vec::new(),
        rendered: None,
        tags: original.tags.clone(),
        tool_call_id: original.tool_call_id.clone(),
        tool_name: original.tool_name.clone(),
        origin: None,
        ..*original
    };
    if original.role == Role::Tool {
        short.content.push(Part::Json {
            value: json!({ "message": text }),
        });
        short.rendered = Some(text);
    } else {
        short.content.push(Part::text(text));
    }
    let attachments = original
        .content
        .iter()
        .filter(|part| matches!(part, Part::Image { .. } | Part::File { .. }));
    short.content.extend(attachments.cloned());
    let is_first_cut = handle == entry.id;
    if is_first_cut {
        short.tags.push(format!("{CUT_FROM}{handle}"));
    }
    short
}
