//! A job, for those who watch it without taking its output.

use std::sync::{Arc, Weak};

use consort_common::lock;

use super::{Shared, Shell};
use crate::command::Command;
use crate::{JobId, Status, UnknownJob, sandbox};

/// One of a shell's jobs. It does not keep the job running once the shell is dropped.
#[derive(Clone)]
pub struct Job {
    pub(super) shell: Weak<Shared>,
    pub(super) command: Arc<Command>,
}

impl Shell {
    /// A handle on the job with this number.
    pub fn watch_job(&self, id: JobId) -> Result<Job, UnknownJob> {
        Ok(Job {
            shell: Arc::downgrade(&self.0),
            command: self.job(id)?,
        })
    }
}

impl PartialEq for Job {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.command, &other.command)
    }
}

impl Job {
    /// What it runs.
    pub fn command(&self) -> &str {
        &self.command.invocation.command
    }

    /// Who started it.
    pub fn owner(&self) -> &str {
        &self.command.invocation.owner
    }

    /// Whether and how it has ended.
    pub fn status(&self) -> Status {
        *self.command.status.borrow()
    }

    /// Resolves once it has ended.
    pub async fn finished(&self) {
        self.command.finished().await;
    }

    /// Up to `count` of the last lines of both its outputs, whether or not they have been read.
    pub fn last_lines(&self, count: usize) -> String {
        match lock(&self.command.capture).as_mut() {
            Some(capture) => capture.last_lines(count),
            None => String::new(),
        }
    }

    /// The host's ports at which it can be reached. Only Linux tells. It blocks.
    pub fn ports(&self) -> Vec<u16> {
        if self.status() != Status::Running {
            return Vec::new();
        }
        let mut ports = sandbox::ports_on_host(self.command.mark);
        if let Some(publisher) = lock(&self.command.publisher).as_ref() {
            ports.extend(publisher.open_ports());
        }
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Ends it, with all that it started.
    pub async fn stop(&self) {
        if let Some(shell) = self.shell.upgrade() {
            shell.end_and_settle(vec![self.command.clone()]).await;
        }
    }
}
