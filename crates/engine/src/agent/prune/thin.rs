//! The stage of pruning that needs no model: old output becomes handles.

use std::{collections::HashMap, sync::Arc};

use consort_protocol::{Message, Part, Role, tags};
use serde_json::json;

use super::{clip, handle_of, summary::text_of};
use crate::{
    history::bytes_of,
    store::{Store, Stored, encode},
};

/// A handle takes about this much, so shorter output stays.
const SHORT_OUTPUT: usize = 240;
/// Shares of the room for messages, in percent. Unread output and the latest steps may take the first.
pub(super) const TAIL: usize = 30;
/// The first and the latest request stay whole together up to this.
const FIRST_AND_LATEST: usize = 75;
/// Past this the longest of the other requests are cut, and past the next the oldest go into the summary.
const WHOLE_REQUESTS: usize = 40;
const KEPT_REQUESTS: usize = 50;
const LEAST_BYTES_OF_A_REQUEST: usize = 600;
const OPENING_CONTEXT: usize = 20;

/// What a pruned history will hold.
pub(super) struct Plan {
    pub head: Vec<Entry>,
    /// The latest steps, starting at a reply, so that no call is parted from its result.
    pub tail: Vec<Entry>,
}

pub(super) enum Entry {
    Kept(Stored),
    /// A shorter message in place of the stored one.
    Shortened(Message, Stored),
    New(Message),
}

impl Entry {
    pub fn store(self, store: &Store) -> Stored {
        match self {
            Self::Kept(stored) => stored,
            Self::Shortened(message, _) | Self::New(message) => store.put(message),
        }
    }

    fn message(&self) -> &Message {
        match self {
            Self::Kept(stored) => &stored.message,
            Self::Shortened(message, _) | Self::New(message) => message,
        }
    }

    fn original(&self) -> Option<&Stored> {
        match self {
            Self::Kept(stored) | Self::Shortened(_, stored) => Some(stored),
            Self::New(_) => None,
        }
    }
}

/// Where the latest steps that fit in `budget` begin. The model has not yet seen the last one's results, so it is
/// always among them.
pub(super) fn tail_start(entries: &[Stored], budget: usize) -> usize {
    let (mut start, mut bytes) = (None, 0);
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
    /// `spawnable` is the list of agents, which only one of the instructions holds.
    pub fn new(entries: &[Stored], tail_from: usize, room: usize, spawnable: &str) -> Self {
        let instructions = ["", spawnable].map(|text| {
            let mut messages = entries.iter().map(|entry| &entry.message);
            messages.rposition(|message| {
                message.has_tag(tags::INSTRUCTIONS_PROMPT) && message.text().contains(text)
            })
        });
        let is_stale = |at: usize, message: &Message| {
            // Without it, two replies would stand side by side.
            let follows_reply = at > 0 && entries[at - 1].message.role == Role::Assistant;
            message.has_tag(tags::PINNED)
                || message.has_tag(tags::STEP_PROMPT) && at + 1 != entries.len() && !follows_reply
                || message.has_tag(tags::INSTRUCTIONS_PROMPT)
                    && !instructions.contains(&Some(at))
                    && at < tail_from
        };
        let allowed = allowances(entries, tail_from, room);
        let (mut head, mut tail) = (Vec::new(), Vec::new());
        for (at, entry) in entries
            .iter()
            .enumerate()
            .filter(|(at, entry)| !is_stale(*at, &entry.message))
        {
            let planned = if size_to_cut(&entry.message) <= allowed[at].saturating_add(SHORT_OUTPUT)
            {
                Entry::Kept(entry.clone())
            } else {
                Entry::Shortened(shorten(entry, allowed[at]), entry.clone())
            };
            if at < tail_from {
                head.push(planned)
            } else {
                tail.push(planned)
            }
        }
        Self { head, tail }
    }

    pub fn bytes(&self) -> usize {
        self.head
            .iter()
            .chain(&self.tail)
            .map(|entry| bytes_of(entry.message()))
            .sum()
    }

    /// Whether a summary would stand in for more than it takes itself.
    pub fn is_worth_summarising(&self, room: usize, asked: bool) -> bool {
        let kept = self.kept_from_summary(room);
        let dropped = self
            .head
            .iter()
            .zip(kept)
            .filter(|(entry, kept)| !kept && !entry.message().has_tag(tags::SUMMARY));
        dropped
            .map(|(entry, _)| bytes_of(entry.message()))
            .sum::<usize>()
            > if asked { 0 } else { room / 10 }
    }

    /// Takes out of the head what a summary will stand in for, as it was before it was shortened.
    pub fn take_for_summary(&mut self, room: usize) -> Vec<Stored> {
        let mut kept = self.kept_from_summary(room).into_iter();
        let dropped = self.head.extract_if(.., |_| kept.next() == Some(false));
        dropped
            .filter_map(|entry| entry.original().cloned())
            .collect()
    }

    /// The opening context, the instructions, unread mail and the requests; of very many, the first and the latest.
    fn kept_from_summary(&self, room: usize) -> Vec<bool> {
        let messages: Vec<&Message> = self.head.iter().map(Entry::message).collect();
        let unread_from = if self.tail.is_empty() {
            unread_from(messages.iter().copied())
        } else {
            messages.len()
        };
        let framing = |(at, message): (usize, &&Message)| {
            at >= unread_from && message.has_tag(tags::NOTIFICATION)
                || [tags::INSTRUCTIONS_PROMPT, tags::SUBAGENT_SPAWN]
                    .iter()
                    .any(|tag| message.has_tag(tag))
        };
        let mut kept: Vec<bool> = messages.iter().enumerate().map(framing).collect();

        let mut bytes = 0;
        for (at, message) in messages
            .iter()
            .take_while(|message| message.has_tag(tags::CONTEXT))
            .enumerate()
        {
            bytes += bytes_of(message);
            kept[at] = bytes <= room * OPENING_CONTEXT / 100;
        }
        let requests: Vec<usize> = (0..kept.len())
            .filter(|at| is_request(messages[*at]))
            .collect();
        let mut bytes = 0;
        for at in requests.iter().rev() {
            if [requests.first(), requests.last()].contains(&Some(at)) {
                kept[*at] = true;
            } else {
                bytes += bytes_of(messages[*at]);
                kept[*at] = bytes <= room * KEPT_REQUESTS / 100;
            }
        }
        kept
    }
}

/// Whether a message holds the words of the user or the parent.
fn is_request(message: &Message) -> bool {
    message.has_tag(tags::USER_PROMPT) || message.has_tag(tags::FROM_PARENT)
}

/// Whether a message came from the machine or another agent, and so can be fetched again.
fn is_output(message: &Message) -> bool {
    message.role == Role::Tool || message.has_tag(tags::NOTIFICATION) && !is_request(message)
}

/// A request's attachments are never cut.
fn size_to_cut(message: &Message) -> usize {
    if is_request(message) {
        message.text().len()
    } else {
        bytes_of(message)
    }
}

/// No model has read what came after the last reply.
fn unread_from<'a>(
    mut messages: impl DoubleEndedIterator<Item = &'a Message> + ExactSizeIterator,
) -> usize {
    messages
        .rposition(|message| message.role == Role::Assistant)
        .map_or(0, |at| at + 1)
}

/// How many bytes of each message may stay.
fn allowances(entries: &[Stored], tail_from: usize, room: usize) -> Vec<usize> {
    let places = |is_one: fn(&Message) -> bool| {
        (0..entries.len()).filter(move |at| is_one(&entries[*at].message))
    };
    let size = |at: &usize| size_to_cut(&entries[*at].message);
    let mut allowed = vec![usize::MAX; entries.len()];

    let (superseded, unread_from) = (
        superseded(entries),
        unread_from(entries.iter().map(|entry| &*entry.message)),
    );
    let (fresh, old): (Vec<_>, Vec<_>) = places(is_output)
        .partition(|at| *at >= unread_from || *at >= tail_from && !superseded[*at]);
    let share = fair_share(fresh.iter().map(size).collect(), room * TAIL / 100);
    fresh.iter().for_each(|at| allowed[*at] = share);
    old.iter().for_each(|at| allowed[*at] = 0);

    let mut requests: Vec<usize> = places(is_request).collect();
    let latest = requests.pop().as_ref().map_or(0, size);
    if requests
        .first()
        .is_some_and(|first| size(first) + latest <= room * FIRST_AND_LATEST / 100)
    {
        requests.remove(0);
    }
    let share = fair_share(
        requests.iter().map(size).collect(),
        room * WHOLE_REQUESTS / 100,
    );
    requests
        .iter()
        .for_each(|at| allowed[*at] = share.max(LEAST_BYTES_OF_A_REQUEST));
    allowed
}

/// For each message, whether it is the result of a call that was made again later.
fn superseded(entries: &[Stored]) -> Vec<bool> {
    let (mut flags, mut latest, mut reply) = (
        vec![false; entries.len()],
        HashMap::new(),
        None::<&Arc<Message>>,
    );
    for (at, Stored { message, .. }) in entries.iter().enumerate() {
        if message.role == Role::Assistant {
            reply = Some(message);
        }
        let call = reply.and_then(|reply| {
            reply
                .calls()
                .find(|call| message.tool_call_id.as_ref() == Some(&call.tool_call_id))
        });
        if let Some(earlier) =
            call.and_then(|call| latest.insert(encode(&(&call.tool_name, &call.input)), at))
        {
            flags[earlier] = true;
        }
    }
    flags
}

/// The largest size at which texts can be cut so that they fit in `budget` together.
pub(super) fn fair_share(mut sizes: Vec<usize>, mut budget: usize) -> usize {
    sizes.sort_unstable();
    for (done, size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - done);
        if *size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}

fn shorten(entry: &Stored, most: usize) -> Message {
    let (original, whole, handle) = (&*entry.message, text_of(&entry.message), handle_of(entry));
    let gap = super::gap(handle);
    let text = match most {
        0 => clip(whole.lines().next().unwrap_or_default(), 80, "…") + &gap,
        // Only its pictures are too much.
        _ if whole.len() <= most => whole + &gap,
        _ => clip(&whole, most, &gap),
    };
    let (part, rendered) = match original.role {
        Role::Tool => (
            Part::Json {
                value: json!({ "message": text }),
            },
            Some(text),
        ),
        _ => (Part::text(text), None),
    };
    let attachments = original
        .content
        .iter()
        .filter(|part| matches!(part, Part::Image { .. } | Part::File { .. }));
    let mark = (handle == entry.id).then(|| format!("{}{handle}", super::CUT_FROM));
    Message {
        content: std::iter::once(part).chain(attachments.cloned()).collect(),
        rendered,
        tags: original.tags.iter().cloned().chain(mark).collect(),
        tool_call_id: original.tool_call_id.clone(),
        tool_name: original.tool_name.clone(),
        origin: None,
        ..*original
    }
}
