//! An agent's side of a [`Tape`].

use std::{sync::Arc, time::Duration};

use consort_models::{ErrorKind, ModelError, Progress, Reply};
use consort_protocol::{Message, Usage};
use tokio::time::timeout;

use super::{Agent, Frame, Stop, model::Question};
use crate::{
    Asking, News, Tape,
    record::Record,
    store::{BlobId, Stored},
};

/// How often an agent that waits for recorded mail asks whether to give up.
const MAIL_TICK: Duration = Duration::from_millis(100);

/// What a request adds to the ones before. It is empty without a tape.
#[derive(Default)]
pub(super) struct Sight {
    news: Vec<News>,
    earlier: Option<Vec<Arc<Message>>>,
    pub was_pruned: bool,
}

impl Sight {
    pub fn after_pruning() -> Self {
        Self {
            was_pruned: true,
            ..Self::default()
        }
    }
}

impl Agent {
    /// The mail for the next request. In a replay, that is what the recorded request held: early mail is kept back,
    /// and late mail is awaited.
    pub(super) async fn due_mail(&mut self) -> Result<Vec<Stored>, Stop> {
        let (tape, handle) = (
            self.frame.tape().filter(|tape| tape.is_replay()).cloned(),
            self.frame.handle.clone(),
        );
        loop {
            self.attend_to_background();
            let Some(tape) = &tape else {
                return Ok([self.state.held.clone(), handle.take_mail()].concat());
            };
            // The journal has these already.
            handle
                .take_mail()
                .iter()
                .for_each(|mail| self.apply(Record::Held(mail.id)));
            let (held, has_background_work) = (&self.state.held, !self.state.detached.is_empty());
            let waiting: Vec<&Message> = held.iter().map(|mail| &*mail.message).collect();
            if let Some(due) = tape.due_mail(&handle.id, &waiting, has_background_work) {
                return Ok(due.into_iter().map(|place| held[place].clone()).collect());
            }
            let _waiting = handle.waiting();
            match has_background_work {
                true => {
                    _ = timeout(MAIL_TICK, self.await_news())
                        .await
                        .unwrap_or(Ok(true))?
                }
                false => _ = timeout(MAIL_TICK, handle.bell.notified()).await,
            }
            self.frame.may_request()?;
        }
    }

    /// The messages that follow the last reply, and any before it that a program has rewritten since.
    pub(super) fn sight(&self, mail: &[BlobId]) -> Sight {
        if self.frame.tape().is_none() {
            return Sight::default();
        }
        let entries: Vec<Stored> = self.state.history.entries().collect();
        let last_reply = entries
            .iter()
            .rposition(|entry| entry.message.origin.is_some());
        let (mut news, mut earlier) = (Vec::new(), Vec::new());
        for (place, Stored { id, message }) in entries.iter().cloned().enumerate() {
            match last_reply.is_none_or(|last| place > last || id > entries[last].id) {
                true => news.push(News {
                    message,
                    is_mail: mail.contains(&id),
                }),
                false => earlier.push(message),
            }
        }
        Sight {
            news,
            earlier: self.frame.spec.program.is_some().then_some(earlier),
            was_pruned: false,
        }
    }

    /// Tells the tape of a request, and returns its number.
    pub(super) fn announce(&self, sight: &Sight) -> u32 {
        let frame = &self.frame;
        let asking = Asking {
            agent: &frame.handle.id,
            introduction: (self.state.steps == 0)
                .then(|| (&frame.spec.definition, &frame.prefix.tools[..])),
            news: &sight.news,
            earlier: sight.earlier.as_deref(),
            pruned: sight.was_pruned.then(|| self.state.history.messages()),
        };
        frame.tape().map_or(0, |tape| tape.ask(asking))
    }
}

impl Frame {
    pub fn tape(&self) -> Option<&Arc<dyn Tape>> {
        self.tree.tape.get()
    }

    /// Gets a step's outcome from the tape or from a model, and tells the tape of it.
    pub(super) async fn ask_on_tape(
        &self,
        tape: &dyn Tape,
        step: u32,
        question: Question<'_>,
    ) -> Result<Result<Reply, ModelError>, Stop> {
        let (agent, definition) = (&self.handle.id, &self.spec.definition);
        let outcome = if tape.is_replay() {
            self.may_request()?;
            self.journal(&Record::Asked);
            let (_waiting, show) = (self.handle.waiting(), &mut |progress: Progress<'_>| {
                self.show(progress, question.is_step)
            });
            self.handle
                .stop
                .run_until_cancelled(tape.reply(agent, step, show))
                .await
                .flatten()
                .ok_or(Stop::Told)
        } else {
            self.ask_model(question).await
        };
        if let Ok(model) = self.model() {
            let wanted = definition
                .model
                .as_deref()
                .unwrap_or(definition.role.name());
            tape.served_by(wanted, &model, self.tree.shared.models.limits(&model));
        }
        match &outcome {
            Ok(outcome) => tape.answered(agent, step, outcome.as_ref()),
            // Such as a spent budget, which a replay would not meet by itself.
            Err(Stop::Failed(message) | Stop::ModelFailed { message, .. }) => {
                let (message, usage) = (message.clone(), Usage::default());
                let error = ModelError {
                    kind: ErrorKind::Other,
                    message,
                    status: None,
                    usage,
                    unknown_model: false,
                };
                tape.answered(agent, step, Err(&error));
            }
            Err(Stop::Told | Stop::Crashed(_)) => {}
        }
        outcome
    }
}
