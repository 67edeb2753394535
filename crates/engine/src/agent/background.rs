//! Calls that have their result and go on. When one ends, its output reaches the agent as a message, exactly once.

use std::collections::BTreeSet;

use consort_protocol::{Message, tags};
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;

use super::{Agent, Stop, calls::Attempt};
use crate::{
    ToolError, ToolOutput, ToolResult, prompts,
    record::{CallRef, Record},
};

#[derive(Default)]
pub(super) struct Background {
    tasks: JoinSet<(CallRef, ToolResult)>,
    running: BTreeSet<CallRef>,
}

impl Background {
    pub fn adopt(&mut self, call: CallRef, rest: BoxFuture<'static, ToolResult>) {
        self.running.insert(call);
        self.tasks.spawn(async move { (call, rest.await) });
    }
}

impl Agent {
    /// Runs again the detached calls that are not running, as after a restart.
    pub(super) fn resume_background(&mut self) {
        for (key, job) in self
            .state
            .detached
            .iter()
            .filter(|(key, _)| !self.background.running.contains(key))
            .collect::<Vec<_>>()
        {
            let Some(call) = job.reply.calls().nth(key.index) else {
                continue;
            };
            let context = self.context(*key, call, job.source, &job.trail);
            let attempt = Attempt::new(&self.frame, call, &context);
            self.background.adopt(*key, attempt.run(context));
        }
    }

    /// Takes the results that are ready, and waits for none.
    pub(super) fn attend_to_background(&mut self) {
        while let Some(ended) = self.background.tasks.try_join_next() {
            self.deliver(ended.ok());
        }
    }

    /// Waits, at no cost, until background work ends or mail comes. False if there is nothing to wait for.
    pub(super) async fn await_news(&mut self) -> Result<bool, Stop> {
        if self.state.detached.is_empty() {
            return Ok(false);
        }
        let handle = self.frame.handle.clone();
        let _waiting = handle.waiting();
        tokio::select! {
            ended = self.background.tasks.join_next() => self.deliver(ended.ok_or(Stop::Told)?.ok()),
            () = handle.bell.notified() => {}
        }
        self.frame.may_request().map(|()| true)
    }

    /// Waits for all background work. An error means that some of it was left for when the turn is carried on.
    pub(super) async fn finish_background(&mut self) -> Result<(), Stop> {
        let handle = self.frame.handle.clone();
        let _waiting = handle.waiting();
        while let Some(ended) = self.background.tasks.join_next().await {
            self.deliver(ended.ok());
        }
        if self.state.detached.is_empty() {
            Ok(())
        } else {
            Err(Stop::Told)
        }
    }

    fn deliver(&mut self, ended: Option<(CallRef, ToolResult)>) {
        let Some((call, result)) = ended else { return };
        self.background.running.remove(&call);
        let output = match result {
            Ok(output) => output,
            Err(ToolError::Failed(reason)) => {
                ToolOutput::error(format!("Background work failed: {reason}"))
            }
            Err(ToolError::Stopped) if self.frame.handle.cancellation().is_none() => return,
            Err(ToolError::Stopped) => {
                ToolOutput::error(format!("Background work: {}", prompts::NOT_RUN))
            }
        };
        let message = Message::user(output.text).tagged(tags::NOTIFICATION);
        let stored = self.frame.store().put(message);
        let mut facts = output.effects.facts;
        let redactor = self.frame.tree.shared.redactor();
        for note in facts.knowledge.values_mut() {
            redactor.redact_json(note);
        }
        self.commit(Record::Delivered {
            call,
            message: stored.id,
            facts: Box::new(facts),
        });
    }
}
