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
    files::{self, At, with_suffix},
    is_damage, locality, salvage, wal,
};

/// A connection that outlives damage to its files.
pub struct Database {
    connection: Connection,
    /// Which file the connection has open.
    identity: Option<(u64, u64)>,
    generation: u64,
    /// The damage that a statement has met.
    damage: RefCell<Option<String>>,
    place: Place,
}

struct Place {
    path: PathBuf,
    schema: &'static Schema,
    notices: Notices,
    /// Shared while the connection is in use, and exclusive while the files are made, upgraded or replaced.
    gate: File,
    /// Shared by every handle for as long as it lives, so that the first can tell that it is alone.
    handles: File,
}

/// What an attempt to connect found.
enum Found {
    Ready(Connection),
    /// It must be created or upgraded first.
    Unprepared,
    Damaged(String),
}

impl Database {
    /// Opens the database at `path`, whose folder exists. It is created, upgraded or recovered as needed.
    pub fn open(path: &Path, schema: &'static Schema, notices: Notices) -> Result<Self, Error> {
        let place = Place {
            path: path.to_owned(),
            schema,
            notices,
            gate: files::open_private(&with_suffix(path, ".gate"))?,
            handles: files::open_private(&with_suffix(path, ".handles"))?,
        };
        let is_alone = place.handles.try_lock().is_ok();
        if !is_alone {
            place.handles.lock_shared().at(path)?;
        }
        place.gate.lock_shared().at(path)?;
        let connection = place.connect(is_alone)?;
        let identity = files::identity(path);
        place.gate.unlock().at(path)?;
        place.handles.lock_shared().at(path)?;
        Ok(Self {
            connection,
            identity,
            generation: 0,
            damage: RefCell::default(),
            place,
        })
    }

    /// Keeps the database from being replaced until [`leave`](Self::leave), and changes over if it has been.
    pub fn enter(&mut self) -> Result<(), Error> {
        self.place.gate.lock_shared().at(&self.place.path)?;
        if self.is_replaced() {
            let changed_over = self.reconnect();
            if changed_over.is_err() {
                let _ = self.place.gate.unlock();
            }
            changed_over?;
        }
        Ok(())
    }

    /// Ends a use, with no transaction open. If a [watched](Self::watch) statement met damage, recovers now and
    /// returns true.
    pub fn leave(&mut self) -> Result<bool, Error> {
        self.place.gate.unlock().at(&self.place.path)?;
        let Some(cause) = self.damage.take() else {
            return Ok(false);
        };
        let recovered = self.recover(&cause);
        self.place.gate.unlock().at(&self.place.path)?;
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
        let outcome = self.watch(first_flaw(&self.connection, "integrity_check"));
        if let Ok(Some(flaw)) = &outcome {
            self.damage.replace(Some(flaw.clone()));
        }
        if !self.leave()? {
            outcome?;
        }
        Ok(())
    }

    /// Goes up whenever this handle changes over to a recovered database.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    fn is_replaced(&self) -> bool {
        files::identity(&self.place.path).is_some_and(|now| Some(now) != self.identity)
    }

    fn recover(&mut self, cause: &str) -> Result<(), Error> {
        self.place.gate.lock().at(&self.place.path)?;
        // Another handle may have met the same damage first.
        if !self.is_replaced() {
            self.place.replace(cause)?;
        }
        self.reconnect()
    }

    fn reconnect(&mut self) -> Result<(), Error> {
        self.connection = self.place.connect(false)?;
        self.identity = files::identity(&self.place.path);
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

impl Drop for Place {
    /// Closing is not enough while a child that another thread is starting shares the files.
    fn drop(&mut self) {
        let _ = self.gate.unlock();
        let _ = self.handles.unlock();
    }
}

impl Place {
    /// The caller holds the gate, and may hold it exclusively afterwards.
    fn connect(&self, is_alone: bool) -> Result<Connection, Error> {
        let mut found = self.look(is_alone)?;
        if let Found::Ready(connection) = found {
            return Ok(connection);
        }
        self.gate.unlock().at(&self.path)?;
        self.gate.lock().at(&self.path)?;
        if !is_alone {
            // Another handle may have seen to it meanwhile.
            found = self.look(false)?;
        }
        match found {
            Found::Ready(connection) => return Ok(connection),
            Found::Unprepared => self.prepare()?,
            Found::Damaged(cause) => self.replace(&cause)?,
        }
        let connection = self.plain_connection(&self.path)?;
        self.configure(&connection)?;
        Ok(connection)
    }

    fn look(&self, is_alone: bool) -> Result<Found, Error> {
        if !self.path.try_exists().at(&self.path)? {
            return Ok(Found::Unprepared);
        }
        let mut committed_frames = None;
        // SQLite would delete the log of an empty database, which may hold everything.
        if is_alone || files::size(&self.path) == 0 {
            if let Some(cause) = wal::outward_damage(&self.path) {
                return Ok(Found::Damaged(cause.to_owned()));
            }
            committed_frames = wal::committed_frames(&self.path);
        }
        match self.inspect(committed_frames) {
            Err(Error::Sqlite(error)) if is_damage(&error) || is_bad_header(&error) => {
                Ok(Found::Damaged(error.to_string()))
            }
            found => found,
        }
    }

    fn inspect(&self, committed_frames: Option<i64>) -> Result<Found, Error> {
        let connection = self.plain_connection(&self.path)?;
        let version = self.schema.version_of(&connection)?;
        if let Some(committed) = committed_frames {
            let frames: i64 =
                connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get(1))?;
            if frames < committed {
                return Ok(Found::Damaged(wal::UNREADABLE_LOG.to_owned()));
            }
        }
        if version < self.schema.steps.len() {
            return Ok(Found::Unprepared);
        }
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let bytes = number("page_count")? * number("page_size")?;
        if bytes <= self.schema.checked_bytes
            && let Some(flaw) = first_flaw(&connection, "quick_check")?
        {
            return Ok(Found::Damaged(flaw));
        }
        self.configure(&connection)?;
        Ok(Found::Ready(connection))
    }

    fn plain_connection(&self, path: &Path) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(self.schema.busy_timeout)?;
        // A checkpoint at exit would make every run wait for the disk, and would write to a damaged file.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(connection)
    }

    /// A database that has a rollback journal keeps it, since the machine that serves a folder sees it as local.
    fn configure(&self, connection: &Connection) -> rusqlite::Result<()> {
        let mode =
            || connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0));
        if !self.is_local() && mode()? == "wal" {
            match connection.pragma_update(None, "journal_mode", "DELETE") {
                // An earlier release has it open. The next start tries again.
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

/// SQLite has no code of its own for a header whose format number is nonsense.
fn is_bad_header(error: &rusqlite::Error) -> bool {
    error.to_string().contains("unsupported file format")
}

fn first_flaw(connection: &Connection, check: &str) -> rusqlite::Result<Option<String>> {
    let report: String =
        connection.query_row(&format!("PRAGMA {check}(1)"), [], |row| row.get(0))?;
    Ok((report != "ok").then(|| report.lines().last().unwrap_or_default().to_owned()))
}
