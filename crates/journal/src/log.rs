use std::sync::atomic::{AtomicU32, Ordering};

use consort_common::claim::Claim;
use rusqlite::{Connection, params};

use crate::{
    Charge, Error,
    schema::DAMAGED,
    writer::{Fault, Writer, now_ms},
};

/// The sole right to write one conversation.
pub struct Log {
    pub(crate) writer: Writer,
    pub(crate) key: i64,
    id: String,
    fault: Fault,
    owner: Option<Claim>,
    next_blob: AtomicU32,
    next_record: AtomicU32,
    agents: AtomicU32,
}

/// The records of one run of one agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Which of the agent's runs it is.
    pub number: u32,
    /// Its records, oldest first. Never empty.
    pub records: Vec<String>,
}

impl Log {
    pub(crate) fn new(writer: Writer, key: i64, id: String, owner: Claim) -> Self {
        let (next_blob, next_record, agents) = Default::default();
        Self {
            writer,
            key,
            id,
            fault: Fault::default(),
            owner: Some(owner),
            next_blob,
            next_record,
            agents,
        }
    }

    /// Moves the counters past what is stored.
    pub(crate) async fn caught_up(mut self) -> Result<Self, Error> {
        let key = self.key;
        let (blobs, records, agents): (u32, u32, u32) = self
            .writer
            .ask(move |connection| {
                connection.query_row(
                    "SELECT (SELECT coalesce(max(key) - ?2 + 1, 0) FROM blobs WHERE key BETWEEN ?2 AND ?3),
                            coalesce(max(position) + 1, 0), coalesce(1 + sum(agent = '#numbers'), 0)
                     FROM records WHERE conversation = ?1",
                    [key, blob_key(key, 0), blob_key(key, u32::MAX)],
                    |row| row.try_into(),
                )
            })
            .await?;
        (self.next_blob, self.next_record, self.agents) =
            (blobs.into(), records.into(), agents.into());
        Ok(self)
    }

    /// The conversation's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// 0 until the conversation's root has been counted; from then on, the next number for an agent.
    pub fn agents(&self) -> u32 {
        self.agents.load(Ordering::Relaxed)
    }

    /// Queues a blob, and returns its number.
    pub fn put(&self, body: String) -> u32 {
        let number = self.next_blob.fetch_add(1, Ordering::Relaxed);
        let key = blob_key(self.key, number);
        self.write(move |connection| {
            connection
                .prepare_cached("INSERT INTO blobs VALUES (?, ?)")?
                .execute(params![key, body])
        });
        number
    }

    /// Counts one more agent, and returns a number that no earlier one has had.
    pub fn count_agent(&self) -> u32 {
        let number = self.agents.fetch_add(1, Ordering::Relaxed);
        // A number may be remembered long before its agent has a record, or without it ever having one.
        if number > 0 {
            self.append("#numbers", 1, String::new());
        }
        number
    }

    /// Queues a record.
    pub fn append(&self, agent: &str, run: u32, body: String) {
        self.append_paid(agent, run, body, Vec::new());
    }

    /// Queues a record and what it cost. They are stored together or not at all.
    pub fn append_paid(&self, agent: &str, run: u32, body: String, charges: Vec<Charge>) {
        let (key, agent, position) = (
            self.key,
            agent.to_owned(),
            self.next_record.fetch_add(1, Ordering::Relaxed),
        );
        let at_ms = now_ms();
        self.write(move |connection| {
            charges
                .iter()
                .try_for_each(|charge| charge.insert(connection, key).map(drop))?;
            let mut insert =
                connection.prepare_cached("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)")?;
            let rows = insert.execute(params![key, agent, run, position, at_ms, body])?;
            #[cfg(feature = "crash-points")]
            crash_point(connection, position)?;
            Ok(rows)
        });
    }

    /// Queues the conversation's status. The first title that it is given stays.
    pub fn describe(&self, title: &str, status: &str) {
        let (key, title, status) = (self.key, title.to_owned(), status.to_owned());
        self.write(move |connection| {
            connection.execute(
                "UPDATE conversations SET title = iif(title = '', ?, title), status = iif(status = ?, status, ?),
                 updated_ms = ? WHERE key = ?",
                params![title, DAMAGED, status, now_ms(), key],
            )
        });
    }

    /// Waits until everything queued so far is stored.
    pub async fn flush(&self) -> Result<(), Error> {
        self.writer.ask_database(|_| Ok(())).await?;
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// One run of an agent; by default, its latest.
    pub async fn run(&self, agent: &str, number: Option<u32>) -> Result<Option<Run>, Error> {
        read_run(&self.writer, self.key, agent, number).await
    }

    /// The first record of every agent's latest run, with the agent's name, oldest first.
    pub async fn openings(&self) -> Result<Vec<(String, String)>, Error> {
        let key = self.key;
        let sql = "SELECT agent, body, min(position) AS first FROM records
                   WHERE conversation = ?1 AND (agent, run) IN (SELECT agent, max(run) FROM records WHERE conversation = ?1 GROUP BY agent)
                   GROUP BY agent ORDER BY first";
        self.writer
            .ask(move |connection| {
                connection
                    .prepare(sql)?
                    .query_map([key], |row| Ok((row.get(0)?, row.get(1)?)))?
                    .collect()
            })
            .await
    }

    /// The blobs with these numbers, in the same order.
    pub async fn blobs(&self, numbers: Vec<u32>) -> Result<Vec<String>, Error> {
        let key = self.key;
        self.writer
            .ask(move |connection| {
                let snapshot = connection.unchecked_transaction()?;
                let mut select = snapshot.prepare_cached("SELECT body FROM blobs WHERE key = ?")?;
                numbers
                    .iter()
                    .map(|number| select.query_row([blob_key(key, *number)], |row| row.get(0)))
                    .collect()
            })
            .await
    }

    pub(crate) fn write(
        &self,
        write: impl Fn(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    ) {
        self.writer
            .write(&self.fault, move |connection| write(connection).map(drop));
    }
}

impl Drop for Log {
    /// The next owner must see every write, so the lock goes only after them.
    fn drop(&mut self) {
        let owner = self.owner.take();
        self.writer.then(move |_| drop(owner));
    }
}

pub(crate) async fn read_run(
    writer: &Writer,
    key: i64,
    agent: &str,
    number: Option<u32>,
) -> Result<Option<Run>, Error> {
    let agent = agent.to_owned();
    let rows: Vec<(u32, String)> = writer
        .ask(move |connection| {
            let mut select = connection.prepare_cached(
                "SELECT run, body FROM records WHERE conversation = ?1 AND agent = ?2
                 AND run = coalesce(?3, (SELECT max(run) FROM records WHERE conversation = ?1 AND agent = ?2))
                 ORDER BY position",
            )?;
            select.query_map(params![key, agent, number], |row| row.try_into())?.collect()
        })
        .await?;
    let number = rows.first().map(|(number, _)| *number);
    Ok(number.map(|number| Run {
        number,
        records: rows.into_iter().map(|(_, body)| body).collect(),
    }))
}

pub(crate) fn blob_key(conversation: i64, number: u32) -> i64 {
    conversation << 32 | i64::from(number)
}

#[cfg(feature = "crash-points")]
fn crash_point(connection: &Connection, position: u32) -> rusqlite::Result<()> {
    use rustix::process::{Signal, getpid, kill_process};

    if std::env::var("CONSORT_CRASH_AT_RECORD") == Ok((position + 1).to_string()) {
        connection.execute_batch("COMMIT")?;
        let _ = kill_process(getpid(), Signal::KILL);
    }
    Ok(())
}
