//! Answers a step program's requests for files and the time.
//!
//! The answers are journaled with the program's next instruction, so that it gets the same ones when it is replayed.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
};

use consort_common::now_ms;
use consort_policy::{Access, Verdict};
use consort_protocol::{Error, Event, HostRequest, ProgramHost};
use serde_json::Value;

use super::AgentScope;
use crate::{lock, record::HostAnswer};

pub(super) struct Host {
    /// It is weak, because a script engine may keep its host for longer than the run lasts.
    scope: Weak<AgentScope>,
    answers: Mutex<Answers>,
}

#[derive(Default)]
struct Answers {
    /// Those that were given or, in a replay, those that are still to give.
    queue: VecDeque<HostAnswer>,
    is_replaying: bool,
}

impl Host {
    pub fn new(scope: &Arc<AgentScope>) -> Arc<Self> {
        Arc::new(Self {
            scope: Arc::downgrade(scope),
            answers: Mutex::default(),
        })
    }

    /// Gives these answers, and touches nothing, until [`take_answers`](Self::take_answers) is called.
    pub fn replay(&self, answers: &[HostAnswer]) {
        *lock(&self.answers) = Answers {
            queue: answers.iter().cloned().collect(),
            is_replaying: true,
        };
    }

    pub fn take_answers(&self) -> Vec<HostAnswer> {
        std::mem::take(&mut *lock(&self.answers)).queue.into()
    }

    fn answer(&self, request: HostRequest) -> HostAnswer {
        let scope = self.scope.upgrade();
        let Some(scope) = scope.filter(|scope| !scope.handle.stop.is_cancelled()) else {
            return Err("The agent has stopped.".to_owned());
        };
        if request == HostRequest::Now {
            return Ok(now_ms().into());
        }
        let site = &scope.site;
        let permit = |access: &Access| {
            if let Some(reason) = scope.handle.refusal(&site.policy, access) {
                return Err(reason);
            }
            match site
                .policy
                .judge(access, scope.read_only, &*site.environment)
            {
                Verdict::Allow(_) => Ok(()),
                Verdict::Ask(request) => Err(format!(
                    "{} Use a tool, which can ask the user.",
                    request.reason
                )),
                Verdict::Deny(reason) => Err(reason),
            }
        };
        let mut value = site.environment.serve(request, &permit)?;
        scope.shared().redactor().redact_json(&mut value);
        Ok(value)
    }
}

impl ProgramHost for Host {
    fn request(&self, request: HostRequest) -> Result<Value, Error> {
        let mut answers = lock(&self.answers);
        if answers.is_replaying {
            let recorded = answers.queue.pop_front();
            return recorded
                .unwrap_or_else(|| Err("This was not asked before the interruption.".into()))
                .map_err(Error::failed);
        }
        let answer = self.answer(request);
        answers.queue.push_back(answer.clone());
        answer.map_err(Error::failed)
    }

    fn log(&self, level: &str, text: &str) {
        let Some(scope) = self.scope.upgrade() else {
            return;
        };
        if lock(&self.answers).is_replaying {
            return;
        }
        scope.turn.emit(Event::Log {
            agent_id: scope.handle.id.clone(),
            level: level.to_owned(),
            text: scope.shared().redactor().redact(text).into_owned(),
        });
    }
}
