use std::{
    sync::{Arc, OnceLock, mpsc},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use consort_database::Database;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use crate::Error;

/// How long writes that nobody waits for are held, so that those of one step share a commit.
const LINGER: Duration = Duration::from_millis(1);

/// The first failure among one log's writes.
pub(crate) type Fault = Arc<OnceLock<Error>>;

/// It runs a second time if the first met damage, and the database has been recovered.
type Statement = Box<dyn Fn(&Connection) -> rusqlite::Result<()> + Send>;

enum Job {
    Write(Fault, Statement),
    /// Runs once every earlier write is committed.
    Then(Box<dyn FnOnce(&mut Database) + Send>),
}

/// The queue of the one thread that uses the database.
#[derive(Clone)]
pub(crate) struct Writer {
    jobs: mpsc::Sender<Job>,
    thread: Thread,
}

impl Writer {
    pub(crate) fn start(database: Database) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("journal".to_owned())
            .spawn(move || serve(database, &queue));
        thread
            .map(|handle| Self {
                jobs,
                thread: handle.thread().clone(),
            })
            .map_err(|error| Error::Storage(error.to_string()))
    }

    pub(crate) fn write(
        &self,
        fault: &Fault,
        write: impl Fn(&Connection) -> rusqlite::Result<()> + Send + 'static,
    ) {
        // A dead thread is reported by the next `ask`.
        let _ = self.jobs.send(Job::Write(fault.clone(), Box::new(write)));
    }

    /// Runs `job` after all earlier writes, and does not wait for it.
    pub(crate) fn then(&self, job: impl FnOnce(&mut Database) + Send + 'static) {
        let _ = self.jobs.send(Job::Then(Box::new(job)));
        self.thread.unpark();
    }

    /// Runs `query` after all earlier writes.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        query: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.ask_database(|database| database.run(query)).await
    }

    pub(crate) async fn ask_database<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, consort_database::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        self.then(move |database| drop(reply.send(work(database))));
        Ok(answer
            .await
            .map_err(|_| Error::Storage("its thread has stopped".to_owned()))??)
    }
}

fn serve(mut database: Database, queue: &mpsc::Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let (mut faults, mut statements, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for job in batch(first, queue) {
            match job {
                Job::Write(fault, _) if fault.get().is_some() => {}
                Job::Write(fault, statement) => {
                    faults.push(fault);
                    statements.push(statement);
                }
                Job::Then(job) => waiting.push(job),
            }
        }
        if !statements.is_empty()
            && let Err(error) = database.run(|connection| commit(connection, &statements))
        {
            let error = Error::from(error);
            faults
                .iter()
                .for_each(|fault| drop(fault.set(error.clone())));
        }
        for job in waiting {
            job(&mut database);
        }
    }
}

fn batch(first: Job, queue: &mpsc::Receiver<Job>) -> Vec<Job> {
    let (mut jobs, began) = (vec![first], Instant::now());
    loop {
        jobs.extend(queue.try_iter());
        match LINGER.checked_sub(began.elapsed()) {
            Some(left) if jobs.iter().all(|job| matches!(job, Job::Write(..))) => {
                thread::park_timeout(left)
            }
            _ => return jobs,
        }
    }
}

fn commit(connection: &Connection, statements: &[Statement]) -> rusqlite::Result<()> {
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    for statement in statements {
        statement(&transaction)?;
    }
    transaction.commit()
}

/// SQLite has no unsigned numbers.
pub(crate) fn now_ms() -> i64 {
    consort_common::now_ms().cast_signed()
}
