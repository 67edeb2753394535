use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
};

use consort_common::now_ms;
use consort_policy::{Access, Verdict};
use consort_protocol::{Event, HostRequest, ProgramHost};
use serde_json::Value;

use super::Frame;
use crate::lock;

pub(super) type Answer = Result<Value, String>;

/// Answers a program's requests, and keeps the answers for the journal.
pub(super) struct Host {
    /// Weak, because a script engine may keep its host for longer than the run lasts.
    frame: Weak<Frame>,
    answers: Mutex<Answers>,
}

#[derive(Default)]
struct Answers {
    given: VecDeque<Answer>,
    replaying: bool,
}

impl Host {
    pub fn new(frame: &Arc<Frame>) -> Arc<Self> {
        Arc::new(Self {
            frame: Arc::downgrade(frame),
            answers: Mutex::default(),
        })
    }

    /// Until the answers are next taken, gives these and touches nothing.
    pub fn replay(&self, answers: &[Answer]) {
        *lock(&self.answers) = Answers {
            given: answers.iter().cloned().collect(),
            replaying: true,
        };
    }

    pub fn take_answers(&self) -> Vec<Answer> {
        std::mem::take(&mut *lock(&self.answers)).given.into()
    }

    fn answer(&self, request: HostRequest) -> Answer {
        let frame = self
            .frame
            .upgrade()
            .filter(|frame| !frame.handle.stop.is_cancelled());
        let frame = frame.ok_or("The agent has stopped.")?;
        if request == HostRequest::Now {
            return Ok(now_ms().into());
        }
        let (shared, site) = (&frame.tree.shared, &frame.site);
        let permit =
            |access: &Access| match site
                .policy
                .judge(access, frame.read_only, &*site.environment)
            {
                Verdict::Allow(_) => Ok(()),
                Verdict::Ask(request) => Err(format!(
                    "{} Use a tool, which can ask the user.",
                    request.reason
                )),
                Verdict::Deny(reason) => Err(reason),
            };
        let mut value = site.environment.serve(request, &permit)?;
        shared.redactor().redact_json(&mut value);
        Ok(value)
    }
}

impl ProgramHost for Host {
    fn request(&self, request: HostRequest) -> Answer {
        let mut answers = lock(&self.answers);
        if answers.replaying {
            return answers
                .given
                .pop_front()
                .unwrap_or_else(|| Err("This was not asked before the interruption.".into()));
        }
        let answer = self.answer(request);
        answers.given.push_back(answer.clone());
        answer
    }

    fn log(&self, level: &str, text: &str) {
        if let Some(frame) = self
            .frame
            .upgrade()
            .filter(|_| !lock(&self.answers).replaying)
        {
            let text = frame.tree.shared.redactor().redact(text).into_owned();
            frame.tree.emit(Event::Log {
                agent_id: frame.handle.id.clone(),
                level: level.to_owned(),
                text,
            });
        }
    }
}
