//! Keeps an agent's history within its model's window.
//!
//! Pruning first shortens what can be fetched again, and leaves handles by which the model can recall it. Only if that
//! is not enough is the rest summarised. Either way the user's words stay as they were, and pinned notes are restated.

mod pinned;
mod plan;
mod summary;
mod text;
mod thrashing;

use consort_common::now_ms;
use consort_models::Model;
use consort_protocol::{Event, Role};

use self::{
    pinned::PinnedNotes,
    plan::{Entry, Plan},
    thrashing::{MOST_FUTILE_ROUNDS, ThrashDetector},
};
use super::{Agent, RunError};
use crate::{
    History,
    history::{BYTES_PER_TOKEN, bytes_of},
    on_demand::AgentTools,
    prompts,
    record::Record,
    store::{BlobId, Prefix, StoredMessage},
};

/// Pruning starts at this share of the limit.
const START_PERCENT: u64 = 90;
/// If shortening leaves more than this share of the room, the rest is summarised.
const TARGET_PERCENT: usize = 55;
/// A rewrite loses the provider's cache, so it is made only if it leaves at most this share of the history.
const MOST_LEFT_PERCENT: usize = 95;
/// With an expired cache, a history is pruned from this size, if that leaves at most this share of it.
const LEAST_TOKENS_WHEN_EXPIRED: u64 = 30_000;
const MOST_LEFT_WHEN_EXPIRED_PERCENT: usize = 75;
/// After the provider refuses a history, the limit becomes this share of its size.
const AFTER_OVERFLOW_PERCENT: u64 = 70;

/// What an agent has learned from pruning in this process.
#[derive(Default)]
pub(super) struct Pruning {
    /// What an overflow has shown of a window that was not known.
    learned_limit: Option<u64>,
    /// The tokens that the last pruning left, if they were still too many.
    irreducible: u64,
    thrashing: ThrashDetector,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reason {
    Full,
    /// The provider's cache has expired, so a rewrite costs nothing extra.
    CacheExpired,
    UserAsked,
}

impl Agent {
    /// Returns whether the history changed.
    pub(super) async fn prune_if_needed(&mut self) -> Result<bool, RunError> {
        // Without a model, the request that follows reports the error.
        let Ok(model) = self.scope.model() else {
            return Ok(false);
        };
        let limit = self.context_limit(&model);
        let size = self.context_tokens();
        // When what must stay is over the limit by itself, pruning at every step would only spoil the cache.
        let irreducible = self.pruning.irreducible;
        let tolerated = (irreducible + irreducible / 4).min(start_of_pruning(self.window(&model)));
        if size > start_of_pruning(limit).max(tolerated) {
            return self.prune_full_history(limit, size).await;
        }
        let player = self.scope.turn.player();
        if self.has_cache_expired(&model, size)
            || player.is_some_and(|player| player.was_pruned(self.id()))
        {
            return self.prune(limit, Reason::CacheExpired).await;
        }
        Ok(false)
    }

    async fn prune_full_history(&mut self, limit: u64, size: u64) -> Result<bool, RunError> {
        let is_thrashing = self.pruning.thrashing.add_round(&self.state);
        let has_changed = self.prune(limit, Reason::Full).await?;
        let left = self.context_tokens().min(size);
        self.pruning.irreducible = if left > start_of_pruning(limit) {
            left
        } else {
            0
        };
        if has_changed && is_thrashing {
            return Err(RunError::Failed(format!(
                "Stopped, because the context filled up again right after pruning {MOST_FUTILE_ROUNDS} times, with no \
                 progress. The work needs more than {limit} tokens at once: split it, or use a model with a larger window."
            )));
        }
        Ok(has_changed)
    }

    /// Prunes after the provider has found the history too long. Returns false if it cannot be made shorter.
    pub(super) async fn prune_harder(&mut self) -> Result<bool, RunError> {
        let model = self.scope.model()?;
        let limit = self
            .context_limit(&model)
            .min(self.context_tokens() / 100 * AFTER_OVERFLOW_PERCENT);
        self.pruning.learned_limit = Some(limit);
        self.prune(limit, Reason::Full).await
    }

    /// Summarises the whole history, as the user has asked.
    pub async fn compact(&mut self) -> Result<(), RunError> {
        let has_replies = self
            .state
            .history
            .messages()
            .iter()
            .any(|message| message.role == Role::Assistant);
        if self.state.end.is_none() && has_replies {
            let model = self.scope.model()?;
            self.prune(self.context_limit(&model), Reason::UserAsked)
                .await?;
        }
        Ok(())
    }

    /// How much input the model can take, as far as that is known.
    fn window(&self, model: &Model) -> u64 {
        let sizes = self.scope.shared().models.limits(model);
        let mut window = u64::from(u32::MAX);
        if let Some(whole) = sizes.window {
            window = window.min(whole.saturating_sub(sizes.max_output));
        }
        if let Some(learned) = self.pruning.learned_limit {
            window = window.min(learned);
        }
        window
    }

    /// The lowest of the model's window and the limits that the user, a tool and the run's params have set.
    fn context_limit(&self, model: &Model) -> u64 {
        let mut limit = self
            .window(model)
            .min(self.scope.shared().limits.settings.context_tokens());
        if let Some(from_tool) = self.state.context_limit {
            limit = limit.min(from_tool);
        }
        if let Some(from_params @ 1..) = self.state.start.params["maxContextLength"].as_u64() {
            limit = limit.min(from_params);
        }
        limit
    }

    /// Whether the history is large, and was last sent so long ago that the provider no longer caches it.
    fn has_cache_expired(&self, model: &Model, size: u64) -> bool {
        let state = &self.state;
        // The replies in an inherited history are older than the request with which the parent last used the cache.
        let just_forked = state.steps == 0 && state.start.fork_point.is_some();
        let just_pruned = state.count.messages == 0 && state.steps > 0;
        if just_forked || just_pruned {
            return false;
        }
        let settings = &self.scope.spec.definition.compact_context;
        let least_tokens = match settings.get("cacheExpiryMinTokens") {
            Some(tokens) => tokens.as_u64().unwrap_or(0),
            None => LEAST_TOKENS_WHEN_EXPIRED,
        };
        if size < least_tokens {
            return false;
        }
        let life_ms = match settings.get("cacheExpiryMs") {
            Some(life_ms) => life_ms.as_u64(),
            None => self
                .scope
                .shared()
                .models
                .cache_life(model)
                .map(|life| life.as_millis() as u64),
        };
        let Some(life_ms) = life_ms else {
            return false;
        };
        let last_reply = state
            .history
            .messages()
            .iter()
            .rfind(|message| message.origin.is_some());
        let sent_at = last_reply.and_then(|reply| reply.sent_at);
        sent_at.is_some_and(|then| now_ms().saturating_sub(then) > life_ms)
    }

    /// Returns whether the history changed.
    async fn prune(&mut self, limit: u64, reason: Reason) -> Result<bool, RunError> {
        let scope = self.scope.clone();
        let tokens_before = self.context_tokens();
        let old: Vec<StoredMessage> = self.state.history.entries().collect();
        let old_bytes: usize = old.iter().map(|entry| bytes_of(&entry.message)).sum();
        let room = room_for_messages(limit, tokens_before, scope.prefix.bytes(), old_bytes);

        let tail_from = match reason {
            Reason::Full => plan::tail_start(&old, room),
            Reason::CacheExpired => plan::tail_start(&old, room.min(old_bytes)),
            Reason::UserAsked => old.len(),
        };
        let pinned = PinnedNotes::new(&self.state, room);
        let spawnable = prompts::spawnable(&scope.shared().roster, &scope.spec);
        let mut plan = Plan::new(&old, tail_from, room, &spawnable);
        let planned_bytes = plan.bytes() + pinned.bytes();
        let summarises = match reason {
            Reason::UserAsked => plan.summarisable_bytes(room) > 0,
            // A summary must stand in for more than it takes itself.
            _ => {
                planned_bytes > room * TARGET_PERCENT / 100
                    && plan.summarisable_bytes(room) > room / 10
            }
        };
        let most_left_percent = match reason {
            Reason::CacheExpired => MOST_LEFT_WHEN_EXPIRED_PERCENT,
            Reason::Full | Reason::UserAsked => MOST_LEFT_PERCENT,
        };
        if !summarises && planned_bytes > old_bytes * most_left_percent / 100 {
            return Ok(false);
        }

        for extension in &scope.shared().extensions {
            let telling =
                extension.before_compaction(&scope.handle.id, reason == Reason::UserAsked);
            scope.handle.stop.run_until_cancelled(telling).await;
        }
        scope.turn.forward_extension_notices();
        if summarises {
            let dropped = plan.take_for_summary(room);
            let task = prompts::latest_request(self.state.history.messages());
            plan.head.push(Entry::New(
                summary::write(&scope, &task, &dropped, room).await?,
            ));
        }
        if let Some(notes) = pinned.into_message(scope.store()) {
            plan.head.push(Entry::New(notes));
        }
        self.commit_plan(plan);
        drop(old);
        scope.store().sweep();

        let after = self.context_tokens().min(tokens_before);
        tracing::debug!(agent = %self.id(), ?reason, summarises, before = tokens_before, after, "pruned a history");
        scope.turn.emit(Event::Compaction {
            agent_id: self.id().clone(),
            before: tokens_before,
            after,
        });
        Ok(true)
    }

    fn commit_plan(&mut self, plan: Plan) {
        let mut history = History::default();
        for entry in plan.head.into_iter().chain(plan.tail) {
            history.push(entry.store(self.scope.store()));
        }
        history.unseal();
        self.commit(Record::Pruned {
            history: history.to_ref(),
            prefix: self.prefix_after_pruning(),
        });
    }

    /// The tools that recall pruned messages join only now, so that a short conversation never pays for them.
    fn prefix_after_pruning(&self) -> BlobId {
        let scope = &self.scope;
        if scope.prefix.pruned || scope.prefix.tools.is_empty() {
            return scope.prefix_id;
        }
        let tools = AgentTools::new(&scope.site, &scope.spec, &scope.extension_tools, true);
        scope.store().put_prefix(Prefix {
            tools: tools.specs(scope.shared()),
            pruned: true,
            ..Prefix::clone(&scope.prefix)
        })
    }
}

fn start_of_pruning(limit: u64) -> u64 {
    limit * START_PERCENT / 100
}

/// How many bytes of messages fit in `limit` tokens, given that the present request has `tokens`.
fn room_for_messages(limit: u64, tokens: u64, prefix_bytes: usize, message_bytes: usize) -> usize {
    // Where the provider counts more tokens than the estimate, as with text that is not English, the room shrinks.
    let bytes = ((prefix_bytes + message_bytes) as u64).min(tokens * BYTES_PER_TOKEN as u64);
    let limit_bytes = (limit.saturating_mul(bytes) / tokens.max(1)) as usize;
    limit_bytes
        .saturating_sub(prefix_bytes)
        .max(limit_bytes / 10)
}
