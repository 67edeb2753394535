//! One handle of a database, and the locks by which handles agree on replacing it.

use std::{
    cell::RefCell,
    fs::{self, File},
    ops::Deref,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use crate::{
    Error, Notices, Schema,
    files::{self, AtPath, with_suffix},
    is_damage, locality, salvage, wal,
};

/// A connection that recovers from damage to its files.
pub struct Database {
    connection: Connection,
    /// Which file the connection has open.
    identity: Option<(u64, u64)>,
    generation: u64,
    /// The damage that a statement has met.
    damage: RefCell<Option<String>>,
    location: Location,
}

/// Where a database is, and this handle's locks on it.
struct Location {
    path: PathBuf,
    schema: &'static Schema,
    notices: Notices,
    /// Shared while the connection is in use, and exclusive while the files are made, upgraded or replaced.
    use_lock: File,
    /// Shared by every handle for as long as it lives, so that the first can tell that it is alone.
    open_lock: File,
}

/// What an attempt to connect found.
enum Probe {
    Ready(Connection),
    /// It must be created or upgraded first.
    Unprepared,
    Damaged(String),
}

impl Database {
    /// Opens the database at `path`, whose folder exists. It is created, upgraded or recovered as needed.
    pub fn open(path: &Path, schema: &'static Schema, notices: Notices) -> Result<Self, Error> {
        let location = Location {
            path: path.to_owned(),
            schema,
            notices,
            use_lock: files::open_private(&with_suffix(path, ".gate"))?,
            open_lock: files::open_private(&with_suffix(path, ".handles"))?,
        };
        let is_alone = location.open_lock.try_lock().is_ok();
        if !is_alone {
            location.open_lock.lock_shared().at(path)?;
        }
        location.use_lock.lock_shared().at(path)?;
        let connection = location.connect(is_alone)?;
        let identity = files::identity(path);
        location.use_lock.unlock().at(path)?;
        location.open_lock.lock_shared().at(path)?;
        Ok(Self {
            connection,
            identity,
            generation: 0,
            damage: RefCell::default(),
            location,
        })
    }

    /// Keeps the database from being replaced until [`leave`](Self::leave), and reconnects if it has been.
    pub fn enter(&mut self) -> Result<(), Error> {
        self.location
            .use_lock
            .lock_shared()
            .at(&self.location.path)?;
        if self.is_replaced()
            && let Err(error) = self.reconnect()
        {
            unlock(&self.location.use_lock);
            return Err(error);
        }
        Ok(())
    }

    /// Ends a use, with no transaction open. If a [watched](Self::watch) statement met damage, recovers now and
    /// returns true.
    pub fn leave(&mut self) -> Result<bool, Error> {
        self.location.use_lock.unlock().at(&self.location.path)?;
        let Some(cause) = self.damage.take() else {
            return Ok(false);
        };
        let recovered = self.recover(&cause);
        self.location.use_lock.unlock().at(&self.location.path)?;
        recovered.map(|()| true)
    }

    /// Passes on the outcome of a statement, and notes whether it met damage.
    pub fn watch<T>(&self, outcome: rusqlite::Result<T>) -> rusqlite::Result<T> {
        if let Err(error) = &outcome
            && is_damage(error)
        {
            self.damage.replace(Some(error.to_string()));
        }
        outcome
    }

    /// Does `work`. If that meets damage, recovers the database and does it once more.
    pub fn run<T>(
        &mut self,
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        self.enter()?;
        let mut outcome = self.watch(work(&self.connection));
        if self.leave()? {
            self.enter()?;
            outcome = work(&self.connection);
            self.leave()?;
        }
        Ok(outcome?)
    }

    /// Reads every page, and recovers the database if any is damaged.
    pub fn check(&mut self) -> Result<(), Error> {
        self.enter()?;
        // SQLite keeps no checksum of a page, so a changed byte inside a text can pass.
        let outcome = self.watch(first_problem(&self.connection, "integrity_check"));
        if let Ok(Some(problem)) = &outcome {
            self.damage.replace(Some(problem.clone()));
        }
        if !self.leave()? {
            outcome?;
        }
        Ok(())
    }

    /// Goes up whenever this handle reconnects to a recovered database.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    fn is_replaced(&self) -> bool {
        files::identity(&self.location.path).is_some_and(|now| Some(now) != self.identity)
    }

    fn recover(&mut self, cause: &str) -> Result<(), Error> {
        self.location.use_lock.lock().at(&self.location.path)?;
        // Another handle may have met the same damage first.
        if !self.is_replaced() {
            self.location.replace(cause)?;
        }
        self.reconnect()
    }

    fn reconnect(&mut self) -> Result<(), Error> {
        self.connection = self.location.connect(false)?;
        self.identity = files::identity(&self.location.path);
        self.generation += 1;
        Ok(())
    }
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for Location {
    /// Closing would not release the locks while a child process that another thread is starting shares the files.
    fn drop(&mut self) {
        unlock(&self.use_lock);
        unlock(&self.open_lock);
    }
}

impl Location {
    /// The caller holds `use_lock` shared, and may hold it exclusively afterwards.
    fn connect(&self, is_alone: bool) -> Result<Connection, Error> {
        let mut found = self.probe(is_alone)?;
        if let Probe::Ready(connection) = found {
            return Ok(connection);
        }
        self.use_lock.unlock().at(&self.path)?;
        self.use_lock.lock().at(&self.path)?;
        if !is_alone {
            // Another handle may have prepared or recovered it meanwhile.
            found = self.probe(false)?;
        }
        match found {
            Probe::Ready(connection) => return Ok(connection),
            Probe::Unprepared => self.prepare()?,
            Probe::Damaged(cause) => self.replace(&cause)?,
        }
        let connection = self.plain_connection(&self.path)?;
        self.configure(&connection)?;
        Ok(connection)
    }

    fn probe(&self, is_alone: bool) -> Result<Probe, Error> {
        if !self.path.try_exists().at(&self.path)? {
            return Ok(Probe::Unprepared);
        }
        let mut committed_frames = None;
        // SQLite would delete the log of an empty database, which may hold everything.
        if is_alone || files::size(&self.path) == 0 {
            if let Some(cause) = wal::visible_damage(&self.path) {
                return Ok(Probe::Damaged(cause.to_owned()));
            }
            committed_frames = wal::committed_frames(&self.path);
        }
        match self.inspect(committed_frames) {
            Err(Error::Sqlite(error)) if is_damage(&error) || is_bad_header(&error) => {
                Ok(Probe::Damaged(error.to_string()))
            }
            found => found,
        }
    }

    fn inspect(&self, committed_frames: Option<i64>) -> Result<Probe, Error> {
        let connection = self.plain_connection(&self.path)?;
        let version = self.schema.version_of(&connection)?;
        if let Some(committed) = committed_frames {
            let frames: i64 =
                connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get(1))?;
            if frames < committed {
                return Ok(Probe::Damaged(wal::UNREADABLE_LOG.to_owned()));
            }
        }
        if version < self.schema.steps.len() {
            return Ok(Probe::Unprepared);
        }
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let bytes = number("page_count")? * number("page_size")?;
        if bytes <= self.schema.checked_bytes
            && let Some(problem) = first_problem(&connection, "quick_check")?
        {
            return Ok(Probe::Damaged(problem));
        }
        self.configure(&connection)?;
        Ok(Probe::Ready(connection))
    }

    fn plain_connection(&self, path: &Path) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(self.schema.busy_timeout)?;
        // A checkpoint at exit would make every run wait for the disk, and would write to a damaged file.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(connection)
    }

    /// A database never changes from a rollback journal to a write-ahead log, because the machine that serves a
    /// shared folder sees that folder as local.
    fn configure(&self, connection: &Connection) -> rusqlite::Result<()> {
        let mode =
            || connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0));
        if !self.is_local() && mode()? == "wal" {
            match connection.pragma_update(None, "journal_mode", "DELETE") {
                // Another connection has it open. The next start tries again.
                Err(error)
                    if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {}
                outcome => outcome?,
            }
        }
        // With a log, a commit survives a kill without waiting for the disk.
        let synchronous = if mode()? == "wal" { "NORMAL" } else { "FULL" };
        connection.pragma_update(None, "synchronous", synchronous)?;
        connection.execute_batch(self.schema.pragmas)
    }

    fn is_local(&self) -> bool {
        self.path.parent().is_some_and(locality::is_local)
    }

    /// Creates or upgrades the database.
    fn prepare(&self) -> Result<(), Error> {
        if self.path.exists() {
            return self.schema.upgrade(&self.plain_connection(&self.path)?);
        }
        let (draft, connection) = self.draft()?;
        self.finish_draft(connection)?;
        files::remove(&self.path)?;
        fs::rename(draft, &self.path).at(&self.path)
    }

    /// An empty database under another name, so that no kill leaves half of one in place.
    fn draft(&self) -> Result<(PathBuf, Connection), Error> {
        let path = with_suffix(&self.path, ".new");
        files::remove(&path)?;
        files::open_private(&path)?;
        let connection = Connection::open(&path)?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;")?;
        self.schema.upgrade(&connection)?;
        Ok((path, connection))
    }

    fn finish_draft(&self, connection: Connection) -> rusqlite::Result<()> {
        if self.is_local() {
            connection.pragma_update(None, "journal_mode", "WAL")?;
        }
        connection.close().map_err(|(_, error)| error)
    }

    /// Sets the damaged files aside, and puts what they still hold in their place. On an error they stay.
    fn replace(&self, cause: &str) -> Result<(), Error> {
        let (draft, connection) = self.draft()?;
        let outcome = salvage::recover(&self.path, &draft, &connection, self.schema)?;
        self.finish_draft(connection)?;
        File::open(&draft)
            .and_then(|file| file.sync_all())
            .at(&draft)?;
        let folder = files::set_aside(&self.path, &draft)?;
        tracing::warn!(store = self.schema.name, cause, set_aside_in = %folder.display(), "recovered a damaged database");
        self.notices.add(format!(
            "The {} was damaged ({cause}), so consort set it aside in {} and recovered what it could. {outcome}",
            self.schema.name,
            folder.display()
        ));
        Ok(())
    }
}

impl Schema {
    pub(crate) fn version_of(&self, connection: &Connection) -> Result<usize, Error> {
        let version: i32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let version = version.cast_unsigned();
        if version as usize > self.steps.len() {
            return Err(Error::Newer(version));
        }
        Ok(version as usize)
    }

    fn upgrade(&self, connection: &Connection) -> Result<(), Error> {
        let transaction = connection.unchecked_transaction()?;
        for step in &self.steps[self.version_of(&transaction)?..] {
            transaction.execute_batch(step)?;
        }
        transaction.pragma_update(None, "user_version", self.steps.len() as u32)?;
        Ok(transaction.commit()?)
    }
}

fn unlock(lock: &File) {
    if let Err(error) = lock.unlock() {
        tracing::debug!(%error, "cannot release a database's lock");
    }
}

/// SQLite has no code of its own for a header whose format number is nonsense.
fn is_bad_header(error: &rusqlite::Error) -> bool {
    error.to_string().contains("unsupported file format")
}

/// Runs one of SQLite's checks, and returns the first problem that it finds.
fn first_problem(connection: &Connection, check: &str) -> rusqlite::Result<Option<String>> {
    let report: String =
        connection.query_row(&format!("PRAGMA {check}(1)"), [], |row| row.get(0))?;
    if report == "ok" {
        return Ok(None);
    }
    Ok(Some(report.lines().last().unwrap_or_default().to_owned()))
}
