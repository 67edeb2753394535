//! Keeps an agent's history within its model's window.
//!
//! Pruning first drops what can be fetched again, leaving handles. Only if that is not enough is the rest summarised.
//! Either way the user's words stay as they were, and pinned notes are restated.

mod pinned;
mod summary;
mod thin;

use std::{collections::HashSet, time::Duration};

use consort_common::now_ms;
use consort_models::Model;
use consort_protocol::{Event, Role};

use super::{Agent, Stop};
use crate::{
    History,
    history::{BYTES_PER_TOKEN, bytes_of},
    prompts,
    record::Record,
    store::{BlobId, Prefix, Stored, digest, encode},
};

/// Shares of the limit, in percent: pruning starts at the first, and aims for the second.
const NEAR_THE_LIMIT: u64 = 90;
const AIM: usize = 55;
/// A rewrite loses the cache, so it must shrink the history to this share at least.
const LEAST_GAIN: usize = 95;
/// With a cold cache, a history is worth pruning from this size, if it shrinks to this share.
const WORTH_PRUNING_COLD: u64 = 30_000;
const COLD_GAIN: usize = 75;
/// After the provider refuses a history, the limit becomes this share of its size.
const AFTER_OVERFLOW: u64 = 70;
const ROUNDS_WITHOUT_PROGRESS: u32 = 3;
/// Starts the tag that names the message from which a shorter one was cut.
const CUT_FROM: &str = "CUT_FROM:";

#[derive(Default)]
pub(super) struct Pruning {
    /// What an overflow has shown of a window that was not known.
    learned_limit: Option<u64>,
    /// The tokens that the last pruning left, if they were still too many.
    irreducible: u64,
    last: Option<Round>,
    futile_rounds: u32,
    /// Digests of the calls that have refilled the context since the agent last got anywhere.
    refilling_calls: HashSet<String>,
}

struct Round {
    steps: u32,
    files_changed: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Full,
    /// The cache has expired, so a rewrite costs nothing extra.
    Cold,
    Asked,
}

impl Agent {
    pub(super) async fn prune_if_needed(&mut self) -> Result<(), Stop> {
        let Ok(model) = self.frame.model() else {
            return Ok(());
        };
        let (limit, size) = (self.context_limit(&model), self.context_tokens());
        let near = |limit: u64| limit * NEAR_THE_LIMIT / 100;
        // When what must stay is over the limit by itself, pruning at every step would only spoil the cache.
        let slack = (self.pruning.irreducible + self.pruning.irreducible / 4)
            .min(near(self.window(&model)));
        if size > near(limit).max(slack) {
            let futile = self.is_futile();
            let pruned = self.prune(limit, Reason::Full).await?;
            self.pruning.irreducible = Some(self.context_tokens().min(size))
                .filter(|left| *left > near(limit))
                .unwrap_or(0);
            if pruned && futile {
                return Err(Stop::Failed(format!(
                    "Stopped, because the context filled up again right after pruning {ROUNDS_WITHOUT_PROGRESS} times, with no \
                     progress. The work needs more than {limit} tokens at once: split it, or use a model with a larger window."
                )));
            }
        } else if self.is_cold(&model, size)
            || self
                .frame
                .tape()
                .is_some_and(|tape| tape.was_pruned(&self.frame.handle.id))
        {
            self.prune(limit, Reason::Cold).await?;
        }
        Ok(())
    }

    /// After the provider has found the history too long. False if it cannot be made shorter.
    pub(super) async fn prune_harder(&mut self) -> Result<bool, Stop> {
        let model = self.frame.model()?;
        let limit = self
            .context_limit(&model)
            .min(self.context_tokens() / 100 * AFTER_OVERFLOW);
        self.pruning.learned_limit = Some(limit);
        self.prune(limit, Reason::Full).await
    }

    /// Summarises the whole history, as the user has asked.
    pub async fn compact(&mut self) -> Result<(), Stop> {
        if self.state.ending.is_none()
            && self
                .state
                .history
                .messages()
                .iter()
                .any(|message| message.role == Role::Assistant)
        {
            let model = self.frame.model()?;
            self.prune(self.context_limit(&model), Reason::Asked)
                .await?;
        }
        Ok(())
    }

    /// How much input the model can take, as far as that is known.
    fn window(&self, model: &Model) -> u64 {
        let sizes = self.frame.tree.shared.models.limits(model);
        let window = sizes
            .window
            .map(|window| window.saturating_sub(sizes.max_output));
        window
            .into_iter()
            .chain(self.pruning.learned_limit)
            .fold(u64::from(u32::MAX), u64::min)
    }

    fn context_limit(&self, model: &Model) -> u64 {
        let param = self.state.opening.params["maxContextLength"]
            .as_u64()
            .filter(|limit| *limit > 0);
        let asked = [
            self.state.context_limit,
            param,
            Some(self.frame.tree.shared.limits.context_tokens),
        ];
        asked
            .into_iter()
            .flatten()
            .fold(self.window(model), u64::min)
    }

    fn is_cold(&self, model: &Model, size: u64) -> bool {
        let settings = &self.frame.spec.definition.compact_context;
        let setting = |name: &str, default: Option<u64>| {
            settings.get(name).map_or(default, |value| value.as_u64())
        };
        // The replies in an inherited history are older than the request with which the parent warmed it.
        let just_forked = self.state.steps == 0 && self.state.opening.fork_point.is_some();
        let just_pruned = self.state.counted == 0 && self.state.steps > 0;
        if just_forked
            || just_pruned
            || size < setting("cacheExpiryMinTokens", Some(WORTH_PRUNING_COLD)).unwrap_or(0)
        {
            return false;
        }
        let life = self
            .frame
            .tree
            .shared
            .models
            .cache_life(model)
            .as_ref()
            .map(Duration::as_millis)
            .map(|ms| ms as u64);
        let last_reply = self
            .state
            .history
            .messages()
            .iter()
            .rev()
            .find(|message| message.origin.is_some());
        let idle = last_reply
            .and_then(|reply| reply.sent_at)
            .map(|then| now_ms().saturating_sub(then));
        idle.zip(setting("cacheExpiryMs", life))
            .is_some_and(|(idle, life)| idle > life)
    }

    /// Counts the rounds in which the context refilled at once, from calls that had filled it before.
    fn is_futile(&mut self) -> bool {
        let (pruning, state) = (&mut self.pruning, &self.state);
        let now = Round {
            steps: state.steps,
            files_changed: state.changed.len(),
        };
        let since = pruning
            .last
            .as_ref()
            .filter(|last| last.files_changed == now.files_changed)
            .map(|last| now.steps - last.steps);
        if since == Some(0) {
            return false;
        }
        let steps = since.filter(|steps| *steps <= 2);
        if steps.is_none() {
            pruning.refilling_calls.clear();
        }
        let replies = state
            .history
            .messages()
            .iter()
            .rev()
            .filter(|message| message.role == Role::Assistant);
        let calls = replies
            .take(steps.unwrap_or(1) as usize)
            .flat_map(|reply| reply.calls());
        let new_calls = calls
            .filter(|call| {
                pruning
                    .refilling_calls
                    .insert(digest(&encode(&(&call.tool_name, &call.input))))
            })
            .count();
        pruning.futile_rounds = if steps.is_some() && new_calls == 0 {
            pruning.futile_rounds + 1
        } else {
            0
        };
        pruning.last = Some(now);
        pruning.futile_rounds >= ROUNDS_WITHOUT_PROGRESS
    }

    /// Returns whether the history changed.
    async fn prune(&mut self, limit: u64, reason: Reason) -> Result<bool, Stop> {
        let (frame, before) = (self.frame.clone(), self.context_tokens());
        let store = frame.store();
        let old: Vec<Stored> = self.state.history.entries().collect();
        // Where the provider counts more tokens than the estimate, as with text that is not English, the room shrinks.
        let estimate = (frame.prefix.bytes() + size_of(&old)) as u64;
        let limit_bytes =
            limit.saturating_mul(estimate.min(before * BYTES_PER_TOKEN as u64)) / before.max(1);
        let room = (limit_bytes as usize)
            .saturating_sub(frame.prefix.bytes())
            .max(limit_bytes as usize / 10);

        let tail_from = match reason {
            Reason::Full => thin::tail_start(&old, room * thin::TAIL / 100),
            Reason::Cold => thin::tail_start(&old, room.min(size_of(&old)) * thin::TAIL / 100),
            Reason::Asked => old.len(),
        };
        let pinned = pinned::Pinned::new(&self.state, room);
        let spawnable = prompts::spawnable(&frame.tree.shared.roster, &frame.spec.definition);
        let mut plan = thin::Plan::new(&old, tail_from, room, &spawnable);
        let (thinned, asked) = (plan.bytes() + pinned.bytes(), reason == Reason::Asked);
        let summarises =
            (asked || thinned > room * AIM / 100) && plan.is_worth_summarising(room, asked);
        let gain = if reason == Reason::Cold {
            COLD_GAIN
        } else {
            LEAST_GAIN
        };
        if !summarises && thinned > size_of(&old) * gain / 100 {
            return Ok(false);
        }

        for extension in &frame.tree.shared.extensions {
            frame
                .handle
                .stop
                .run_until_cancelled(extension.before_compaction(&frame.handle.id, asked))
                .await;
        }
        frame.tree.pass_on_notices();
        if summarises {
            let dropped = plan.take_for_summary(room);
            let task = prompts::latest_request(old.iter().rev().map(|entry| &*entry.message));
            plan.head.push(thin::Entry::New(
                summary::write(&frame, &task, &dropped, room).await?,
            ));
        }
        let mut history = History::default();
        let entries = plan
            .head
            .into_iter()
            .chain(pinned.restate(store).map(thin::Entry::New))
            .chain(plan.tail);
        entries.for_each(|entry| history.push(entry.store(store)));
        history.unseal();
        let prefix = self.prefix_after_pruning();
        self.commit(Record::Pruned {
            history: history.to_ref(),
            prefix,
        });
        drop((old, history));
        store.sweep();
        frame.tree.emit(Event::Compaction {
            agent_id: frame.handle.id.clone(),
            before,
            after: self.context_tokens().min(before),
        });
        Ok(true)
    }

    /// The tools that look back join only now, so that a short conversation never pays for them.
    fn prefix_after_pruning(&self) -> u32 {
        let frame = &self.frame;
        if frame.prefix.pruned || frame.prefix.tools.is_empty() {
            return frame.prefix_id;
        }
        let tools = frame.tree.shared.tool_specs(
            &frame
                .site
                .toolbox
                .held_by(&frame.spec, true)
                .with(&frame.offered),
        );
        frame.store().put_prefix(Prefix {
            tools,
            pruned: true,
            ..Prefix::clone(&frame.prefix)
        })
    }
}

fn size_of(entries: &[Stored]) -> usize {
    entries.iter().map(|entry| bytes_of(&entry.message)).sum()
}

/// The number under which a message is stored whole, however often it has been cut since.
fn handle_of(entry: &Stored) -> BlobId {
    entry
        .message
        .tags
        .iter()
        .find_map(|tag| tag.strip_prefix(CUT_FROM)?.parse().ok())
        .unwrap_or(entry.id)
}

fn gap(handle: BlobId) -> String {
    format!("\n[pruned; recall {handle} brings it back]\n")
}

/// The head and tail of a text, in about `most` bytes.
fn clip(text: &str, most: usize, gap: &str) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let (head, tail) = (
        text.floor_char_boundary(most * 2 / 3),
        text.ceil_char_boundary(text.len() - most / 3),
    );
    format!("{}{gap}{}", &text[..head], &text[tail..])
}
